"""Voxels in a mask."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import nibabel as nib
import numpy as np

from fwerbayes.spaces.base import Geometry, Space
from fwerbayes.topology import Neighbours

_ALIGNED = 2
MM_PER_UNIT = {"mm": 1.0, "micron": 1e-3, "meter": 1e3}


def spatial_unit(image: Any) -> str:
    """NIfTI's name for the unit of an image's affine. An image that does not say is in mm."""
    is_nifti = isinstance(image.header, nib.Nifti1Header)
    return {1: "meter", 3: "micron"}.get(
        int(image.header["xyzt_units"]) % 8 if is_nifti else 0, "mm"
    )


def in_mm(affine: np.ndarray, unit: str, power: int = 1) -> np.ndarray:
    """With a `power` of -1, from mm back to the unit."""
    return np.vstack([np.asarray(affine[:3], np.float64) * MM_PER_UNIT[unit] ** power, affine[3]])


def grid_shift(shape: tuple[int, ...], affine: np.ndarray, reference: np.ndarray) -> float:
    """How far a grid's corners lie from the reference's; 0 for rounding, a hundredth of a voxel."""
    corners = np.array([(*corner, 1) for corner in np.ndindex(2, 2, 2)]) * (*shape, 1)
    shift = float(np.linalg.norm(corners @ (affine - reference).T, axis=1).max())
    return shift if shift > 0.01 * nib.affines.voxel_sizes(reference).min() else 0.0


def is_oblique(affine: np.ndarray) -> bool:
    """Whether the grid is at an angle to the axes x, y and z."""
    return bool(np.count_nonzero(affine[:3, :3]) > 3)


@dataclass(frozen=True, eq=False)
class Volume(Space):
    """The true voxels of `mask`, in C order. `codes` are NIfTI's qform and sform codes.

    The affines lead to millimetres, and images go back to the `unit` that they came in.
    """

    kind = "volume"
    noun = "voxel"
    suffix = ".nii.gz"

    affine: np.ndarray
    codes: tuple[int, int] = (0, _ALIGNED)
    qform: np.ndarray | None = None
    coverage: np.ndarray | None = None
    unit: str = "mm"

    @classmethod
    def like(cls, image: Any, mask: np.ndarray, coverage: np.ndarray | None = None) -> Self:
        """A space with the geometry of a nibabel image."""
        unit, header = spatial_unit(image), image.header
        affine = in_mm(image.affine, unit)
        if not isinstance(header, nib.Nifti1Header) or not (
            header["qform_code"] or header["sform_code"]
        ):
            return cls(mask, affine, coverage=coverage, unit=unit)
        codes = int(header["qform_code"]), int(header["sform_code"])
        qform = in_mm(header.get_qform(), unit) if all(codes) else None
        return cls(mask, affine, codes, qform, coverage, unit)

    @property
    def voxel_sizes(self) -> np.ndarray:
        return nib.affines.voxel_sizes(self.affine)

    def neighbours(self, connectivity: int) -> Neighbours:
        return Neighbours.of_lattice(self.mask, connectivity)

    def _nifti(self, volume: np.ndarray) -> Any:
        kind = nib.Nifti1Image if max(volume.shape) < 2**15 else nib.Nifti2Image
        affine = in_mm(self.affine, self.unit, -1)
        image = kind(volume, affine)
        qform = affine if self.qform is None else in_mm(self.qform, self.unit, -1)
        image.set_qform(qform, self.codes[0])
        image.set_sform(affine, self.codes[1])
        image.header.set_xyzt_units(self.unit)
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
        # A sheared voxel holds less than the product of its sides.
        first, second, third = self.affine[:3, :3]
        volume = sizes * abs(first @ np.cross(second, third))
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
        if self.unit != "mm":
            arrays["unit"] = ("name",), np.array([self.unit])
        return arrays

    @classmethod
    def from_geometry(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        codes = int(arrays["codes"][0]), int(arrays["codes"][1])
        mask, unit = arrays["mask"].astype(bool), str(arrays.get("unit", ["mm"])[0])
        return cls(mask, arrays["affine"], codes, arrays.get("qform"), arrays.get("coverage"), unit)
