"""CIFTI: the cortex's vertices and the subcortex's voxels in one file, or parcels of them."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import nibabel as nib
import numpy as np
from nibabel.cifti2 import BrainModelAxis, Cifti2Header, Cifti2Image, ParcelsAxis, ScalarAxis

from fwerbayes.errors import InputError
from fwerbayes.spaces.images import is_path, reading
from fwerbayes.spaces.meshes import Mesh, structure_name
from fwerbayes.spaces.places import Places
from fwerbayes.spaces.surface import Surface

_BRAIN_MAP = re.compile(
    rb'<MatrixIndicesMap[^>]*AppliesToMatrixDimension="1".*?</MatrixIndicesMap>', re.DOTALL
)


def _brain_axis(image: Any, name: str) -> Any:
    with reading(name):
        axes = [image.header.get_axis(index) for index in range(image.ndim)]
    if [isinstance(axis, BrainModelAxis | ParcelsAxis) for axis in axes] != [False, True]:
        raise InputError(
            f"{name} is not a series of maps. Give a dscalar, dtseries, pscalar or ptseries file."
        )
    return axes[1]


def _as_nifti(source: Any) -> tuple[Any, bytes | None]:
    """A CIFTI file as the NIfTI-2 image that holds it, and the XML that lists its places."""
    if not is_path(source):
        return None, None
    try:
        image = nib.Nifti2Image.from_filename(Path(source).expanduser())
    except Exception:  # The ordinary way of opening it will say what is wrong.
        return None, None
    xml = b"".join(getattr(extension, "content", b"") for extension in image.header.extensions)
    found = _BRAIN_MAP.search(xml)
    return image, found[0] if found and len(image.shape) == 6 else None


def _header(count: int, axis: Any) -> Any:
    return Cifti2Header.from_axes((ScalarAxis([f"#{i + 1}" for i in range(count)]), axis))


def _scalars(maps: np.ndarray, axis: Any, header: Any = None) -> Any:
    image = Cifti2Image(maps, _header(len(maps), axis) if header is None else header)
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

    @cached_property
    def _header_of_one_map(self) -> Any:
        return _header(1, self._axis)

    @cached_property
    def _matching_xml(self) -> set[bytes]:
        return set()

    def read(self, source: Any, role: str) -> tuple[np.ndarray, str]:
        """Parsing the list of places takes 100 times as long as the rest, so do it only once."""
        image, xml = _as_nifti(source)
        if xml in self._matching_xml and image.shape[-1] == self.places.count:
            with reading(os.fspath(source)):
                maps = np.asarray(image.dataobj).copy()
            return maps.reshape(-1, self.places.count), os.fspath(source)
        found = super().read(source, role)
        if xml:
            self._matching_xml.add(xml)
        return found

    def _maps(self, image: Any, name: str) -> np.ndarray | None:
        if not isinstance(image, nib.Cifti2Image):
            return None
        if _brain_axis(image, name) != self._axis:
            raise InputError(
                f"{name} lists other {self.noun}s than the first image. Bring it to the same ones, "
                "for example with wb_command -cifti-create-dense-from-template."
            )
        return np.asarray(image.dataobj).copy()  # A copy, so that no file stays open.

    def _wrap(self, maps: np.ndarray) -> Any:
        return _scalars(maps, self._axis, self._header_of_one_map if len(maps) == 1 else None)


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
