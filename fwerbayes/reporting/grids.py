"""Voxels turned to face right, front and top, over an anatomical background."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from scipy import ndimage

from fwerbayes.io.images import ImageFile
from fwerbayes.spaces import Volume

_ALIGNED, _MNI = 2, 4
_ANATOMY_MM = 2.05
_MAX_ANATOMY_VOXELS = 2**23
_PLAIN_GREY = 0.7


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Brightness from 0 (outside the head) to 1, with a name for captions."""

    values: np.ndarray
    affine: np.ndarray
    name: str

    @classmethod
    def of(cls, source: Any, name: str) -> Self:
        opened = ImageFile.open(source, "background")
        values = np.nan_to_num(opened.single_volume().astype(np.float32), posinf=0).clip(0)
        bright = np.quantile(values[values > 0][::7], 0.99) if values.any() else 1
        return cls((values / bright).clip(0, 1), opened.image.affine, name)

    def at(self, positions: np.ndarray) -> np.ndarray:
        indices = apply_affine(np.linalg.pinv(self.affine), positions)
        return ndimage.map_coordinates(self.values, indices.T, order=1)

    def corners(self) -> np.ndarray:
        """Of the box around the head, in mm."""
        box = ndimage.find_objects((self.values > 0.1).view(np.uint8))
        ends = np.array([(side.start, side.stop) for side in box[0]]) if box else np.zeros((3, 2))
        return apply_affine(self.affine, [ends[range(3), end] for end in np.ndindex(2, 2, 2)])


@cache
def _template() -> Anatomy:
    from nilearn.datasets import load_mni152_template

    return Anatomy.of(load_mni152_template(resolution=1), "the MNI152 template")


def standard_anatomy(space: Volume) -> Anatomy | None:
    """The MNI template, if the header says so, or leaves it open and the mask has its shape."""
    code, size = space.codes[1] or space.codes[0], space.n_elements * space.voxel_sizes.prod()
    if code != _MNI and (code != _ALIGNED or size < 8e5):
        return None
    inside = _template().at(apply_affine(space.affine, np.argwhere(space.mask)[::5])) > 0.1
    return _template() if inside.mean() > (0.5 if code == _MNI else 0.85) else None


@dataclass(frozen=True, eq=False)
class Grid:
    """`elements` holds each voxel's element, or -1. `anatomy` has the same box, more finely."""

    elements: np.ndarray
    affine: np.ndarray
    anatomy: np.ndarray
    background: str = ""

    @classmethod
    def of(
        cls, voxels: np.ndarray, numbers: np.ndarray, affine: np.ndarray, anatomy: Anatomy | None
    ) -> Self:
        """For the elements with these `numbers`, at the indices `voxels` of any orientation."""
        axes = nib.io_orientation(affine)
        turn = np.eye(4) if np.isnan(axes).any() else nib.orientations.inv_ornt_aff(axes, (1, 1, 1))
        affine = (np.eye(4) if np.isnan(axes).any() else affine) @ turn
        voxels = np.rint(apply_affine(np.linalg.inv(turn), voxels)).astype(np.intp)
        shown = voxels
        if anatomy is not None:
            corners = apply_affine(np.linalg.inv(affine), anatomy.corners())
            if np.ptp(np.vstack([voxels, corners]), axis=0).prod() < _MAX_ANATOMY_VOXELS:
                shown = np.vstack([voxels, corners.astype(np.intp)])
        low = shown.min(axis=0) - 1
        elements = np.full(shown.max(axis=0) - low + 2, -1, np.int32)
        elements[tuple((voxels - low).T)] = numbers
        affine = affine @ nib.affines.from_matvec(np.eye(3), low)
        if anatomy is None:
            return cls(elements, affine, (elements >= 0) * np.float32(_PLAIN_GREY))
        return cls(elements, affine, _sampled(anatomy, elements.shape, affine), anatomy.name)

    @property
    def lengths(self) -> np.ndarray:
        """The sides of the box in mm."""
        return voxel_sizes(self.affine) * self.elements.shape

    def voxel_of(self, element: int) -> np.ndarray:
        return np.argwhere(self.elements == element)[0]


def _sampled(anatomy: Anatomy, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    finer = np.ceil(voxel_sizes(affine) / _ANATOMY_MM).astype(int)
    finer = finer if (finer * shape).prod() <= _MAX_ANATOMY_VOXELS else np.ones(3, int)
    step = nib.affines.from_matvec(np.diag(1 / finer), 0.5 / finer - 0.5)
    mapping = (np.linalg.pinv(anatomy.affine) @ affine @ step)[:3]
    return ndimage.affine_transform(anatomy.values, mapping, 0, tuple(finer * shape), order=1)
