"""Voxels turned to face right, front and top, over an anatomical background."""

from dataclasses import dataclass
from typing import Self

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from scipy import ndimage

from fwerbayes.io.anatomy import Anatomy

_ANATOMY_MM = 2.05
_MAX_ANATOMY_VOXELS = 2**23
_PLAIN_GREY = 0.7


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
