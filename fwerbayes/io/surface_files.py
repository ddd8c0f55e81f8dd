"""The formats of maps on surfaces: which space a file lies on, and its values there."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.cifti2 import BrainModelAxis, ParcelsAxis

from fwerbayes.errors import InputError
from fwerbayes.io.images import ImageFile, is_nilearn_surface, is_path, open_map, reading
from fwerbayes.io.meshes import (
    check_structure,
    gifti_structure,
    read_meshes,
    structure_in_name,
    structure_name,
)
from fwerbayes.spaces import Mesh, Surface
from fwerbayes.spaces.cifti import Cifti, Parcels, scalar_image
from fwerbayes.spaces.grayordinates import Grayordinates
from fwerbayes.spaces.surface_formats import Gifti, Hemispheres, NiftiOverlay, Overlay

_LONGEST_LINE = 4096
_NOT_DATA = {nib.nifti1.intent_codes.code[intent] for intent in ("pointset", "triangle")}
_BRAIN_MAP = re.compile(
    rb'<MatrixIndicesMap[^>]*AppliesToMatrixDimension="1".*?</MatrixIndicesMap>', re.DOTALL
)


def _map_structure(image: Any, name: str) -> str:
    # In a map's name, LH and RH may be initials, or the hands of HCP's motor task.
    return gifti_structure(image, re.sub("(?<!hemi-)[LR]H", "X", name))


def _brain_axis(image: Any, name: str) -> Any:
    with reading(name):
        axes = [image.header.get_axis(index) for index in range(image.ndim)]
    if [isinstance(axis, BrainModelAxis | ParcelsAxis) for axis in axes] != [False, True]:
        raise InputError(
            f"{name} is not a series of maps. Give a dscalar, dtseries, pscalar or ptseries file."
        )
    return axes[1]


def _as_nifti(source: Any) -> tuple[Any, bytes | None]:
    """A CIFTI file as the NIfTI-2 image that holds it, and the XML that lists its grayordinates."""
    if not is_path(source):
        return None, None
    try:
        image = nib.Nifti2Image.from_filename(Path(source).expanduser())
    except Exception:  # The ordinary way of opening it will say what is wrong.
        return None, None
    xml = b"".join(getattr(extension, "content", b"") for extension in image.header.extensions)
    found = _BRAIN_MAP.search(xml)
    return image, found[0] if found and len(image.shape) == 6 else None


def _gifti_maps(image: Any, name: str) -> np.ndarray:
    if image.get_arrays_from_intent("node index"):
        raise InputError(f"{name} lists only some vertices. Save it with a value for every one.")
    arrays = [array.data for array in image.darrays if array.intent not in _NOT_DATA]
    if not arrays:
        raise InputError(f"{name} holds no maps. If it is a surface, give it as the mesh.")
    if len({len(array) for array in arrays}) > 1:
        raise InputError(f"The maps in {name} differ in length. Give maps on one mesh.")
    return np.concatenate([array.reshape(len(array), -1).T for array in arrays])


def one_surface(n_vertices: int, structure: str, meshes: Sequence[Mesh]) -> Grayordinates:
    structure = structure or (meshes[0].structure if meshes else "")
    return Grayordinates.of_surfaces({structure: n_vertices}, meshes)


def _cifti_space(image: Any, name: str, meshes: Sequence[Mesh]) -> Surface:
    axis = _brain_axis(image, name)
    template = scalar_image(np.zeros((1, len(axis)), np.uint8), axis).to_bytes()
    if isinstance(axis, ParcelsAxis):
        if meshes:
            raise InputError(f"{name} holds parcels, which form no clusters. Leave the mesh out.")
        return Parcels.whole(Grayordinates.of_surfaces({"": len(axis)}, []), template)
    labels, codes = np.unique(axis.name, return_inverse=True)
    structures = np.array([structure_name(label) for label in labels])[codes]
    n_vertices = {structure_name(label): count for label, count in axis.nvertices.items()}
    lattice = None if axis.affine is None else (axis.voxel, axis.affine)
    listed = Grayordinates.of(structures, axis.vertex, n_vertices, meshes, lattice)
    return Cifti.whole(listed, template)


def _is_overlay(shape: tuple[int, ...], is_mgh: bool) -> bool:
    """Whether a volume is too long for a line of voxels, or has a standard mesh's vertices.

    A subdivided icosahedron has 10 k² + 2. FreeSurfer folds long overlays, as in 27307 x 1 x 6.
    """
    count = math.prod(shape)
    is_icosahedral = count >= 642 and 10 * math.isqrt(count // 10) ** 2 + 2 == count
    if max(shape) == count:
        return is_icosahedral or count > _LONGEST_LINE or (is_mgh and shape[0] == count)
    return 1 in shape and (is_icosahedral or max(shape) > _LONGEST_LINE) and sorted(shape)[1] < 20


def surface_space(image: Any, name: str, mesh: Any) -> Surface | None:
    """The space of all the vertices or grayordinates of an image; None for a volume."""
    meshes = read_meshes(mesh)
    if is_nilearn_surface(image):
        parts = sorted(image.data.parts.items())
        n_vertices = {structure_name(side): len(values) for side, values in parts}
        return Hemispheres.whole(
            Grayordinates.of_surfaces(n_vertices, meshes or read_meshes(image.mesh))
        )
    if isinstance(image, nib.GiftiImage):
        count = _gifti_maps(image, name).shape[1]
        return Gifti.whole(one_surface(count, _map_structure(image, name), meshes))
    if isinstance(image, nib.Cifti2Image):
        return _cifti_space(image, name, meshes)
    shape = ImageFile.open(image).shape
    kind = Overlay if isinstance(image, nib.MGHImage) else NiftiOverlay
    if not meshes and not _is_overlay(shape, kind is Overlay):
        return None
    if 1 not in shape:
        raise InputError(f"{name} is a volume, which needs no mesh. Leave the mesh out.")
    template = kind.image_class(np.zeros(shape, np.float32), image.affine).to_bytes()
    return kind.whole(one_surface(math.prod(shape), structure_in_name(name), meshes), template)


def check_hemisphere(space: Surface, structure: str, name: str) -> None:
    check_structure(structure, name, space.grayordinates.names[0], "the analysis")


class SurfaceReader:
    """Reads images as (maps x grayordinates), if they lie on a space."""

    def __init__(self, space: Surface) -> None:
        self.space, self._count = space, space.mask.size
        self._matching_xml: set[bytes] = set()

    def _unchecked(self, image: Any, name: str) -> np.ndarray:
        space = self.space
        if isinstance(space, Gifti) and isinstance(image, nib.GiftiImage):
            check_hemisphere(space, _map_structure(image, name), name)
            return _gifti_maps(image, name)
        if isinstance(space, Overlay) and isinstance(image, nib.spatialimages.SpatialImage):
            check_hemisphere(space, structure_in_name(name), name)
            return np.array([volume.ravel(order="F") for volume in ImageFile.open(image).volumes()])
        if isinstance(space, Hemispheres) and is_nilearn_surface(image):
            parts = dict(sorted(image.data.parts.items()))
            sizes = {side: positions.size for side, positions in space.sides().items()}
            if {side: len(values) for side, values in parts.items()} != sizes:
                raise InputError(f"The hemispheres of {name} differ from the data's. Resample it.")
            return np.concatenate([*parts.values()]).reshape(self._count, -1).T
        if isinstance(space, Cifti) and isinstance(image, nib.Cifti2Image):
            if _brain_axis(image, name) != space.axis:
                raise InputError(
                    f"{name} lists other {space.nouns} than the first image. Bring it to the same "
                    "ones, for example with wb_command -cifti-create-dense-from-template."
                )
            return np.asarray(image.dataobj).copy()  # A copy, so that no file stays open.
        raise InputError(f"{name} is not in the data's format ({space.suffix}). Convert it.")

    def maps(self, image: Any, name: str) -> np.ndarray:
        with reading(name):
            maps = self._unchecked(image, name)
        if maps.shape[1] != self._count:
            raise InputError(
                f"{name} has {maps.shape[1]:,} values in each map, not {self._count:,}. "
                "Resample all files to the same mesh."
            )
        if maps.dtype.kind not in "biuf":
            raise InputError(f"{name} holds colours or complex numbers. Give real numbers.")
        return maps

    def read(self, source: Any, role: str) -> tuple[np.ndarray, str]:
        """The maps of an image or file, and its name."""
        # Parsing CIFTI's XML takes 100 times as long as the rest, so it is done only once.
        image, xml = _as_nifti(source if isinstance(self.space, Cifti) else None)
        if xml in self._matching_xml and image.shape[-1] == self._count:
            with reading(name := os.fspath(source)):
                return np.asarray(image.dataobj).reshape(-1, self._count).copy(), name
        image, name = open_map(source, role)
        maps = self.maps(image, name)
        self._matching_xml |= {xml} if xml else set()
        return maps, name
