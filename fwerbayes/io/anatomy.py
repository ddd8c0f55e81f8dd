"""The anatomical image that lies behind a map."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from fwerbayes.errors import InputError
from fwerbayes.io.images import ImageFile
from fwerbayes.spaces import Space, Volume

# NIfTI's codes for the space of an affine.
_ALIGNED, _MNI = 2, 4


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
        return cls((values / bright).clip(0, 1), opened.affine, name)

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


def _standard(space: Volume) -> Anatomy | None:
    """The MNI template, if the header says so, or leaves it open and the mask has its shape."""
    code, size = space.codes[1] or space.codes[0], space.n_elements * space.voxel_sizes.prod()
    if code != _MNI and (code != _ALIGNED or size < 8e5):
        return None
    inside = _template().at(apply_affine(space.affine, np.argwhere(space.mask)[::5])) > 0.1
    return _template() if inside.mean() > (0.5 if code == _MNI else 0.85) else None


def read_anatomy(space: Space, background: Any) -> Anatomy | None:
    """From an image, from "auto" for the template where that fits, or from None."""
    if isinstance(background, str) and background == "auto":
        return _standard(space) if isinstance(space, Volume) else None
    if background is not None and not isinstance(space, Volume):
        raise InputError("A background image is for volumes only. Leave it out.")
    return None if background is None else Anatomy.of(background, "the given background")
