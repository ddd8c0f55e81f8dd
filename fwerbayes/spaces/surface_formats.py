"""Data on vertices as GIFTI, as FreeSurfer overlays and as nilearn's surface images."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import nibabel as nib
import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.spaces.images import ImageFile
from fwerbayes.spaces.meshes import (
    LEFT,
    RIGHT,
    Mesh,
    check_structure,
    gifti_structure,
    read_meshes,
    structure_name,
)
from fwerbayes.spaces.places import Places
from fwerbayes.spaces.surface import Surface, is_nilearn_surface

_NOT_DATA = {nib.nifti1.intent_codes.code[intent] for intent in ("pointset", "triangle")}
_HEMISPHERES = {"left": LEFT, "right": RIGHT}


def _gifti_maps(image: Any, name: str) -> np.ndarray:
    if image.get_arrays_from_intent("node index"):
        raise InputError(f"{name} lists only some vertices. Save it with a value for every one.")
    arrays = [array.data for array in image.darrays if array.intent not in _NOT_DATA]
    if not arrays:
        raise InputError(f"{name} holds no maps. If it is a surface, give it as the mesh.")
    if len({len(array) for array in arrays}) > 1:
        raise InputError(f"The maps in {name} differ in length. Give maps on one mesh.")
    return np.concatenate([array.reshape(len(array), -1).T for array in arrays])


def _gifti(maps: np.ndarray, structure: str) -> Any:
    meta = nib.gifti.GiftiMetaData({"AnatomicalStructurePrimary": structure} if structure else {})
    # GIFTI has no float64.
    arrays = [nib.gifti.GiftiDataArray(values.astype(np.float32)) for values in maps]
    return nib.GiftiImage(darrays=arrays, meta=meta)


def one_surface(n_vertices: int, structure: str, meshes: Sequence[Mesh]) -> Places:
    structure = structure or (meshes[0].structure if meshes else "")
    return Places.of_surfaces({structure: n_vertices}, meshes)


class Gifti(Surface):
    """One hemisphere, with a data array for each map."""

    kind = "gifti"
    suffix = ".func.gii"

    @classmethod
    def like(cls, image: Any, name: str, meshes: Sequence[Mesh]) -> Self:
        count = _gifti_maps(image, name).shape[1]
        return cls.whole(one_surface(count, gifti_structure(image), meshes))

    def _maps(self, image: Any, name: str) -> np.ndarray | None:
        if not isinstance(image, nib.GiftiImage):
            return None
        check_structure(gifti_structure(image), name, self.places.names[0], "the analysis")
        return _gifti_maps(image, name)

    def _wrap(self, maps: np.ndarray) -> Any:
        return _gifti(maps, str(self.places.names[0]))


class Overlay(Surface):
    """FreeSurfer's way: an MGH volume whose voxels are the vertices."""

    kind = "overlay"
    suffix = ".mgz"
    _format: Any = nib.MGHImage

    @classmethod
    def like(cls, image: Any, name: str, meshes: Sequence[Mesh]) -> Self:
        shape = ImageFile.open(image).shape
        if 1 not in shape:
            raise InputError(f"{name} is a volume, which needs no mesh. Leave the mesh out.")
        template = cls._format(np.zeros(shape, np.float32), image.affine).to_bytes()
        return cls.whole(one_surface(math.prod(shape), "", meshes), template)

    @cached_property
    def _blank(self) -> Any:
        return self._format.from_bytes(self.template)

    def _maps(self, image: Any, name: str) -> np.ndarray | None:
        if not isinstance(image, nib.spatialimages.SpatialImage):
            return None
        return np.array([volume.ravel(order="F") for volume in ImageFile.open(image).volumes()])

    def _wrap(self, maps: np.ndarray) -> Any:
        shape = (*self._blank.shape, len(maps)) if len(maps) > 1 else self._blank.shape
        return self._format(maps.astype(np.float32).T.reshape(shape, order="F"), self._blank.affine)


class NiftiOverlay(Overlay):
    """The same in a NIfTI file."""

    kind = "nifti_overlay"
    suffix = ".nii.gz"
    _format = nib.Nifti2Image


class Hemispheres(Surface):
    """nilearn's SurfaceImage: one or both hemispheres, with their meshes."""

    kind = "hemispheres"
    suffix = ".func.gii"

    @classmethod
    def like(cls, image: Any, name: str, meshes: Sequence[Mesh]) -> Self:
        parts = sorted(image.data.parts.items())
        n_vertices = {structure_name(side): len(values) for side, values in parts}
        return cls.whole(Places.of_surfaces(n_vertices, meshes or read_meshes(image.mesh)))

    def _sides(self) -> dict[str, np.ndarray]:
        """The places of each hemisphere, which follow one another."""
        names = self.places.names[self.places.structures]
        found = {side: np.flatnonzero(names == name) for side, name in _HEMISPHERES.items()}
        return {side: places for side, places in found.items() if places.size}

    def _maps(self, image: Any, name: str) -> np.ndarray | None:
        if not is_nilearn_surface(image):
            return None
        parts = image.data.parts
        if {side: len(values) for side, values in parts.items()} != {
            side: places.size for side, places in self._sides().items()
        }:
            raise InputError(f"The hemispheres of {name} differ from the data's. Resample it.")
        return np.concatenate([parts[side] for side in sorted(parts)]).reshape(self.mask.size, -1).T

    def _wrap(self, maps: np.ndarray) -> Any:
        from nilearn.surface import InMemoryMesh, SurfaceImage

        meshes, data, triangles = {}, {}, self.places.triangles
        for side, places in self._sides().items():
            faces = triangles[np.isin(triangles[:, 0], places)] - places[0]
            meshes[side] = InMemoryMesh(self.places.positions[places], faces)
            data[side] = maps[0, places] if len(maps) == 1 else maps[:, places].T
        return SurfaceImage(meshes, data)

    def write(self, image: Any, path: Path) -> None:
        """GIFTI holds one hemisphere, so the name gets hemi-L or hemi-R."""
        stem = path.name.removesuffix(self.suffix)
        for side, values in image.data.parts.items():
            half = _gifti(values.reshape(len(values), -1).T, _HEMISPHERES[side])
            half.to_filename(path.with_name(f"{stem}_hemi-{side[0].upper()}{self.suffix}"))
