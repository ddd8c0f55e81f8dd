"""CIFTI: the cortex's vertices and the subcortex's voxels in one file, or parcels of them."""

from functools import cached_property
from typing import Any

import numpy as np
from nibabel.cifti2 import BrainModelAxis, Cifti2Header, Cifti2Image, ScalarAxis

from fwerbayes.spaces.surface import Surface


def _header(count: int, axis: Any) -> Any:
    return Cifti2Header.from_axes((ScalarAxis([f"#{i + 1}" for i in range(count)]), axis))


def scalar_image(maps: np.ndarray, axis: Any, header: Any = None) -> Any:
    image = Cifti2Image(maps, _header(len(maps), axis) if header is None else header)
    dense = isinstance(axis, BrainModelAxis)
    intent = "ConnDenseScalar" if dense else "ConnParcelScalr"
    image.nifti_header.set_intent(intent, name=intent)
    return image


class Cifti(Surface):
    """Dense files. Voxels touch as in one volume, across the borders of structures."""

    kind = "cifti"
    noun = "grayordinate"
    suffix = ".dscalar.nii"

    @cached_property
    def axis(self) -> Any:
        return Cifti2Image.from_bytes(self.template).header.get_axis(1)

    @cached_property
    def _header_of_one_map(self) -> Any:
        return _header(1, self.axis)

    def _wrap(self, maps: np.ndarray) -> Any:
        return scalar_image(maps, self.axis, self._header_of_one_map if len(maps) == 1 else None)


class Parcels(Cifti):
    """Parcellated files, whose elements have names and no mesh."""

    kind = "parcels"
    noun = "parcel"
    suffix = ".pscalar.nii"

    def element_labels(self) -> np.ndarray:
        return self.axis.name[self.mask]

    def describe_clusters(self, peaks: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        return {"parcel": self.element_labels()[peaks], "size": sizes.astype(np.int64)}
