"""Triangle meshes, from GIFTI, FreeSurfer, nilearn or plain arrays."""

import os
import re
from collections.abc import Mapping, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.io.images import is_path, load_image, reading
from fwerbayes.spaces.meshes import LEFT, RIGHT, Mesh, vertex_areas

MAX_TRIANGLES_AT_A_VERTEX = 128
_SIDES = {"l": LEFT, "lh": LEFT, "left": LEFT, "r": RIGHT, "rh": RIGHT, "right": RIGHT}
_NO_STRUCTURE = ("", "invalid", "unknown", "other")


def structure_name(label: object) -> str:
    """GIFTI's spelling of a name such as "left", "lh" or "CIFTI_STRUCTURE_CORTEX_LEFT"."""
    text = re.sub(r"(?i)^CIFTI_STRUCTURE_", "", str(label).strip())
    if text.lower() in _NO_STRUCTURE:
        return ""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", text)
    return _SIDES.get(text.lower(), "".join(word.capitalize() for word in words))


def structure_in_name(path: Any) -> str:
    """By FreeSurfer's lh. or BIDS's hemi-L. A name with both sides, as in lh-rh, says nothing."""
    found = re.findall(r"(?<![a-z])(?:hemi-([lr])|([lr])h)(?![a-z])", Path(path).name.lower())
    sides = {"".join(side) for side in found}
    return _SIDES[sides.pop()] if len(sides) == 1 else ""


def gifti_structure(image: Any, name: str) -> str:
    """By the metadata, or else the name, which nibabel does not keep with a GIFTI image."""
    labels = (part.meta.get("AnatomicalStructurePrimary", "") for part in (image, *image.darrays))
    return next(filter(None, map(structure_name, labels)), "") or structure_in_name(name)


def _is_table_of_threes(array: Any) -> bool:
    if isinstance(array, list | tuple):
        return all(isinstance(row, Sized) and len(row) == 3 for row in array[:2])
    return isinstance(array, np.ndarray)


def _is_array_pair(source: Any) -> bool:
    pair = isinstance(source, tuple | list) and len(source) == 2
    return pair and all(map(_is_table_of_threes, source))


def _unpack(source: Any) -> tuple[Any, Any, str, str]:
    """The coordinates, the triangles, the structure and a name for messages."""
    if hasattr(source, "coordinates") and hasattr(source, "faces"):
        return source.coordinates, source.faces, "", "the mesh"
    if _is_array_pair(source):
        return source[0], source[1], "", "the mesh"
    if is_path(source) and not re.search(r"\.(gii|nii|mg[hz])(\.gz)?$", str(source), re.I):
        name = os.fspath(source)
        try:
            with reading(name):
                coordinates, triangles = nib.freesurfer.read_geometry(Path(name).expanduser())
        except InputError:
            if not Path(name).expanduser().exists():
                raise
            raise InputError(f"{name} is not a GIFTI or FreeSurfer surface. Give one.") from None
        return coordinates, triangles, structure_in_name(name), name
    image, name = load_image(source, "mesh")
    found: list[Any] = [
        image.get_arrays_from_intent(intent) if isinstance(image, nib.GiftiImage) else []
        for intent in ("pointset", "triangle")
    ]
    if not all(found):
        raise InputError(f"{name} holds no vertices and triangles. Give a .surf.gii as the mesh.")
    return found[0][0].data, found[1][0].data, gifti_structure(image, name), name


def _checked(coordinates: Any, triangles: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    try:
        points, corners = np.asarray(coordinates, np.float64), np.asarray(triangles, np.float64)
    except (TypeError, ValueError):
        points = corners = np.empty(0)
    if points.shape[1:] != (3,) or corners.shape[1:] != (3,) or not np.isfinite(points).all():
        raise InputError(f"Give {name} as finite (vertices x 3) coordinates and (triangles x 3).")
    wrong = ~((corners >= 0) & (corners < len(points)) & (corners == np.round(corners)))
    if wrong.any() or not corners.size:
        raise InputError(
            f"The triangles of {name} name vertices that it lacks ({corners[wrong][:1]}). "
            f"Number its vertices from 0 to {len(points) - 1}."
        )
    meeting = np.bincount(corners.astype(np.intp).ravel())
    if meeting.max() > MAX_TRIANGLES_AT_A_VERTEX:
        raise InputError(
            f"In {name}, {meeting.max():,} triangles meet at vertex {meeting.argmax()}, and the "
            f"limit is {MAX_TRIANGLES_AT_A_VERTEX}. Resample the data to a regular mesh."
        )
    return points, corners.astype(np.int32)


def _read_areas(source: Any, n_vertices: int) -> np.ndarray:
    name = "The areas"
    if not isinstance(source, np.ndarray | list):
        image, name = load_image(source, "areas")
        with reading(name):
            source = image.agg_data() if isinstance(image, nib.GiftiImage) else image.get_fdata()
    areas = np.asarray(source, np.float64).ravel(order="F")
    if areas.size != n_vertices or not (np.isfinite(areas) & (areas >= 0)).all():
        raise InputError(f"{name} must hold {n_vertices:,} areas, none negative or missing.")
    return areas


def read_mesh(source: Any, *, areas: Any = None) -> Mesh:
    """Read a triangle mesh, to give as the `mesh` of an analysis.

    Parameters
    ----------
    source : path, image, nilearn mesh or tuple
        A GIFTI or FreeSurfer surface, or (coordinates, triangles).
    areas : path, image or array, optional
        Each vertex's area in mm², in place of the mesh's own: a group's mean mesh is smoother,
        and so smaller, than any subject's.

    Returns
    -------
    Mesh
        With `coordinates`, `triangles` and `areas`.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> fb.spaces.read_mesh(([(0, 0, 0), (3, 0, 0), (0, 2, 0)], [(0, 1, 2)])).areas
    array([1., 1., 1.])

    References
    ----------
    Winkler AM, Sabuncu MR, Yeo BTT, et al. (2012). Measuring and comparing brain cortical surface
    area and other areal quantities. NeuroImage 61:1428-1443.
    """
    if not isinstance(source, Mesh):
        coordinates, triangles, structure, name = _unpack(source)
        points, corners = _checked(coordinates, triangles, name)
        source = Mesh(points, corners, vertex_areas(points, corners), structure, name)
        if not source.areas.any():
            raise InputError(f"Every triangle of {name} has an area of 0. Check its coordinates.")
    return source if areas is None else replace(source, areas=_read_areas(areas, source.areas.size))


def read_meshes(source: Any) -> list[Mesh]:
    """The meshes in one source, a sequence of them, or a mapping from structures to them."""
    if isinstance(getattr(source, "parts", None), Mapping):  # nilearn's PolyMesh
        source = source.parts
    if source is None:
        return []
    if not isinstance(source, Mapping):
        several = isinstance(source, tuple | list) and not _is_array_pair(source)
        return [read_mesh(item) for item in (source if several else [source])]
    meshes = []
    for label, item in source.items():
        mesh, structure = read_mesh(item), structure_name(label)
        check_structure(mesh.structure, mesh.name, structure, f"the key {label!r}")
        meshes.append(replace(mesh, structure=structure))
    return meshes


def check_structure(structure: str, name: str, expected: str, reference: str) -> None:
    """Left and right often have the same number of vertices, so only their labels can tell."""
    if structure and expected and structure != expected:
        raise InputError(
            f"{name} is of {structure}, but {reference} is of {expected}. "
            "Give files of the same hemisphere."
        )
