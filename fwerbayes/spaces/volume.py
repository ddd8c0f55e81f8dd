"""Voxels in a mask."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import nibabel as nib
import numpy as np

from fwerbayes.spaces.base import Geometry, Space
from fwerbayes.topology import Neighbours

_ALIGNED = 2


@dataclass(frozen=True, eq=False)
class Volume(Space):
    """The true voxels of `mask`, in C order. `codes` are NIfTI's qform and sform codes."""

    kind = "volume"
    noun = "voxel"
    suffix = ".nii.gz"

    affine: np.ndarray
    codes: tuple[int, int] = (0, _ALIGNED)
    qform: np.ndarray | None = None
    coverage: np.ndarray | None = None

    @classmethod
    def like(cls, image: Any, mask: np.ndarray, coverage: np.ndarray | None = None) -> Self:
        """A space with the geometry of a nibabel image."""
        affine, header = np.array(image.affine, np.float64), image.header
        if not isinstance(header, nib.Nifti1Header) or not (
            header["qform_code"] or header["sform_code"]
        ):
            return cls(mask, affine, coverage=coverage)
        codes = int(header["qform_code"]), int(header["sform_code"])
        qform = header.get_qform() if all(codes) else None
        return cls(mask, affine, codes, qform, coverage)

    @property
    def voxel_sizes(self) -> np.ndarray:
        return nib.affines.voxel_sizes(self.affine)

    def neighbours(self, connectivity: int) -> Neighbours:
        return Neighbours.of_lattice(self.mask, connectivity)

    def _nifti(self, volume: np.ndarray) -> Any:
        kind = nib.Nifti1Image if max(volume.shape) < 2**15 else nib.Nifti2Image
        image = kind(volume, self.affine)
        image.set_qform(self.affine if self.qform is None else self.qform, self.codes[0])
        image.set_sform(self.affine, self.codes[1])
        image.header.set_xyzt_units("mm")
        return image

    def image(self, values: np.ndarray, background: float = 0.0) -> Any:
        """Float64 values stay float64; with a second axis they make a 4D image."""
        dtype = np.float64 if values.dtype == np.float64 else np.float32
        volume = np.full(self.mask.shape + values.shape[1:], background, dtype, order="F")
        volume[self.mask] = values
        return self._nifti(volume)

    def coverage_image(self) -> Any:
        return None if self.coverage is None else self._nifti(self.coverage.astype(np.float32))

    def describe_clusters(self, peaks: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        x, y, z = nib.affines.apply_affine(self.affine, np.argwhere(self.mask)[peaks]).T
        volume = sizes * self.voxel_sizes.prod()
        return {"size": sizes.astype(np.int64), "volume_mm3": volume, "x": x, "y": y, "z": z}

    def geometry(self) -> Geometry:
        grid, matrix = ("i", "j", "k"), ("affine_row", "affine_column")
        arrays: Geometry = {
            "mask": (grid, self.mask.astype(np.uint8)),
            "affine": (matrix, self.affine),
            "codes": (("form",), np.array(self.codes)),
        }
        if self.qform is not None:
            arrays["qform"] = matrix, self.qform
        if self.coverage is not None:
            arrays["coverage"] = grid, self.coverage
        return arrays

    @classmethod
    def from_geometry(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        codes = int(arrays["codes"][0]), int(arrays["codes"][1])
        mask = arrays["mask"].astype(bool)
        return cls(mask, arrays["affine"], codes, arrays.get("qform"), arrays.get("coverage"))
