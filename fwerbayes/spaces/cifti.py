"""CIFTI: the cortex's vertices and the subcortex's voxels in one file, or parcels of them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import nibabel as nib
import numpy as np
from nibabel.cifti2 import BrainModelAxis, Cifti2Header, Cifti2Image, ParcelsAxis, ScalarAxis

from fwerbayes.errors import InputError
from fwerbayes.spaces.images import reading
from fwerbayes.spaces.meshes import Mesh, structure_name
from fwerbayes.spaces.places import Places
from fwerbayes.spaces.surface import Surface


def _brain_axis(image: Any, name: str) -> Any:
    with reading(name):
        axes = [image.header.get_axis(index) for index in range(image.ndim)]
    if [isinstance(axis, BrainModelAxis | ParcelsAxis) for axis in axes] != [False, True]:
        raise InputError(
            f"{name} is not a series of maps. Give a dscalar, dtseries, pscalar or ptseries file."
        )
    return axes[1]


def _scalars(maps: np.ndarray, axis: Any) -> Any:
    names = ScalarAxis([f"#{number + 1}" for number in range(len(maps))])
    image = Cifti2Image(maps, Cifti2Header.from_axes((names, axis)))
    dense = isinstance(axis, BrainModelAxis)
    intent = "ConnDenseScalar" if dense else "ConnParcelScalr"
    image.nifti_header.set_intent(intent, name=intent)
    return image


def _places(axis: Any, meshes: Sequence[Mesh]) -> Places:
    labels, codes = np.unique(axis.name, return_inverse=True)
    structures = np.array([structure_name(label) for label in labels])[codes]
    n_vertices = {structure_name(label): count for label, count in axis.nvertices.items()}
    lattice = None if axis.affine is None else (axis.voxel, axis.affine)
    return Places.of(structures, axis.vertex, n_vertices, meshes, lattice)


class Cifti(Surface):
    """Dense files. Voxels touch as in one volume, across the borders of structures."""

    kind = "cifti"
    noun = "grayordinate"
    suffix = ".dscalar.nii"

    @classmethod
    def like(cls, image: Any, name: str, meshes: Sequence[Mesh]) -> Any:
        axis = _brain_axis(image, name)
        template = _scalars(np.zeros((1, len(axis)), np.uint8), axis).to_bytes()
        if isinstance(axis, BrainModelAxis):
            return cls.whole(_places(axis, meshes), template)
        if meshes:
            raise InputError(f"{name} holds parcels, which form no clusters. Leave the mesh out.")
        return Parcels.of(len(axis), template)

    @cached_property
    def _axis(self) -> Any:
        return Cifti2Image.from_bytes(self.template).header.get_axis(1)

    def _maps(self, image: Any, name: str) -> np.ndarray | None:
        if not isinstance(image, nib.Cifti2Image):
            return None
        if _brain_axis(image, name) != self._axis:
            raise InputError(
                f"{name} lists other {self.noun}s than the first image. Bring it to the same ones, "
                "for example with wb_command -cifti-create-dense-from-template."
            )
        return np.asarray(image.dataobj)

    def _wrap(self, maps: np.ndarray) -> Any:
        return _scalars(maps, self._axis)


class Parcels(Cifti):
    """Parcellated files, whose elements have names and no neighbours."""

    kind = "parcels"
    noun = "parcel"
    suffix = ".pscalar.nii"

    @classmethod
    def of(cls, count: int, template: bytes) -> Self:
        return cls.whole(Places.of_surfaces({"": count}, []), template)

    def element_labels(self) -> np.ndarray:
        return self._axis.name[self.mask]

    def describe_clusters(self, peaks: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        return {"parcel": self.element_labels()[peaks], "size": sizes.astype(np.int64)}
