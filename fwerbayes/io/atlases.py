"""Read an atlas, and find the region of each analysed element."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.cifti2 import BrainModelAxis, LabelAxis

from fwerbayes.errors import InputError, listing
from fwerbayes.io import atlas_names
from fwerbayes.io.atlas_names import Names, as_text, read_names
from fwerbayes.io.images import ImageFile, is_nilearn_surface, is_path, load_image, reading
from fwerbayes.io.meshes import gifti_structure, structure_in_name, structure_name
from fwerbayes.io.spheres import nearest_voxels, positions_mm, sample_nearest
from fwerbayes.spaces import Space, Surface, Volume
from fwerbayes.spaces.cifti import Cifti, Parcels

UNLABELLED = "unlabelled"
_NONE = -1
_HEMISPHERES = ("left", "right")


@dataclass(frozen=True, eq=False)
class _Labels:
    """A volume with its `affine`, or a value for each vertex of a `structure` ("" if unstated)."""

    source: str
    values: np.ndarray
    names: Names
    affine: np.ndarray | None = None
    structure: str = ""

    def named(self, values: np.ndarray) -> np.ndarray:
        """A label that has no name keeps its number. Workbench calls the background "???"."""
        present, codes = np.unique(values, return_inverse=True)
        names = {0: ""} | self.names | {_NONE: ""} | ({} if self.affine is None else {0: ""})
        words = [names.get(value, str(value)) for value in present.tolist()]
        return np.array([UNLABELLED if w in ("", "???") else w for w in words], object)[codes]


def _whole(values: Any, name: str) -> np.ndarray:
    values = np.asarray(values)
    if values.dtype.kind != "f":
        return values.astype(np.int32)
    values = np.nan_to_num(values)
    labels = np.rint(values)
    # Scaled integer files are a little off.
    if np.abs(values - labels).max() > 0.01:
        raise InputError(
            f"{name} holds values that are not whole numbers, so it is not a label image. If it "
            "was resampled, give the original: it may lie on any grid."
        )
    return labels.astype(np.int32)


def _most_probable(opened: ImageFile) -> np.ndarray:
    """The number, from 1, of the volume that is highest at each voxel."""
    highest, labels = np.zeros(opened.shape, np.float32), np.zeros(opened.shape, np.int32)
    for number, volume in enumerate(opened.volumes(), 1):
        higher = volume > highest
        highest[higher], labels[higher] = volume[higher], number
    return labels


def _volume(image: Any, name: str, names: Any) -> _Labels:
    opened = ImageFile.open(image, "atlas")
    several = opened.n_volumes > 1
    values = _most_probable(opened) if several else _whole(opened.single_volume(), name)
    if names is None and image.get_filename():
        names = atlas_names.names_beside(Path(image.get_filename()))
    largest = opened.n_volumes if several else int(values.max())
    known = {} if names is None else read_names(names, largest, several)
    return _Labels(name, values, known, opened.affine)


def _annotation(path: Path, side: str) -> _Labels:
    with reading(str(path)):
        values, _, names = nib.freesurfer.read_annot(path)
    named = dict(enumerate(map(as_text, names)))
    return _Labels(
        str(path), values, named, structure=structure_in_name(path) or structure_name(side)
    )


def _gifti(image: Any, name: str, side: str) -> _Labels:
    if len(image.darrays) != 1 or not image.labeltable.labels:
        raise InputError(f"{name} is not one map of labels. Give a .label.gii with a single map.")
    names = {int(label.key): as_text(label.label or "") for label in image.labeltable.labels}
    structure = gifti_structure(image, name) or structure_name(side)
    return _Labels(name, _whole(image.darrays[0].data, name), names, structure=structure)


def _cifti(image: Any, name: str) -> Iterator[_Labels]:
    table, axis = (image.header.get_axis(index) for index in (0, image.ndim - 1))
    if not (isinstance(table, LabelAxis) and isinstance(axis, BrainModelAxis) and len(table) == 1):
        raise InputError(f"{name} is not one map of labels. Give a .dlabel.nii with a single map.")
    with reading(name):
        values = _whole(image.dataobj, name)[0]
    names = {int(key): as_text(words) for key, (words, _) in table.label[0].items()}
    for structure, count in axis.nvertices.items():
        rows, spread = axis.name == structure, np.full(count, _NONE)
        spread[axis.vertex[rows]] = values[rows]
        yield _Labels(name, spread, names, structure=structure_name(structure))
    if axis.volume_mask.any():
        volume = np.zeros(axis.volume_shape, np.int32)
        volume[tuple(axis.voxel[axis.volume_mask].T)] = values[axis.volume_mask]
        yield _Labels(name, volume, names, axis.affine)


def _vertex_arrays(sides: Mapping[str, Any], names: Any) -> Iterator[_Labels]:
    labels = {side: _whole(values, "the atlas").ravel() for side, values in sides.items()}
    largest = max(int(values.max()) for values in labels.values())
    known = {} if names is None else read_names(names, largest)
    for side, values in labels.items():
        yield _Labels("the atlas", values, known, structure=structure_name(side))


def _is_names(source: Any) -> bool:
    if is_path(source):
        return Path(source).suffix.lower() in (".tsv", ".csv", ".txt", ".xml")
    return isinstance(source, Mapping | list | tuple | pd.DataFrame | pd.Series | np.ndarray)


def _from_mapping(source: Mapping[str, Any]) -> Iterator[_Labels]:
    if "maps" in source:
        yield from _parts(source["maps"], atlas_names.nilearn_names(source))
    elif "map_left" in source:
        sides = {side: source[f"map_{side}"] for side in _HEMISPHERES}
        yield from _vertex_arrays(sides, source.get("labels"))
    elif source and set(source) <= set(_HEMISPHERES):
        yield from (part for side, each in source.items() for part in _parts(each, side=side))
    else:
        raise InputError(
            f"The atlas has the keys {listing(source, 4)}. Give a nilearn atlas with 'maps', or "
            "files under 'left' and 'right'."
        )


def _parts(source: Any, names: Any = None, side: str = "") -> Iterator[_Labels]:
    suffix = Path(source).suffix.lower() if is_path(source) else ""
    if isinstance(source, Mapping):
        yield from _from_mapping(source)
    elif isinstance(source, tuple | list) and len(source) in (1, 2):
        if len(source) == 2 and not _is_names(source[1]):
            yield from _from_mapping(dict(zip(_HEMISPHERES, source, strict=True)))
        else:
            yield from _parts(*source)
    elif is_nilearn_surface(source):
        yield from _vertex_arrays(source.data.parts, names)
    elif suffix == ".xml":
        yield from _parts(atlas_names.xml_image(Path(source).expanduser()), source)
    elif suffix == ".annot":
        yield _annotation(Path(source).expanduser(), side)
    else:
        image, name = load_image(source, "atlas")
        if isinstance(image, nib.GiftiImage):
            yield _gifti(image, name, side)
        elif isinstance(image, nib.Cifti2Image):
            yield from _cifti(image, name)
        else:
            yield _volume(image, name, names)


def _at_voxels(part: _Labels, space: Space) -> tuple[np.ndarray, np.ndarray]:
    """Which elements are voxels, and their labels. A mesh may be inflated, so vertices get none."""
    assert part.affine is not None
    if isinstance(space, Surface):
        chosen = space.grayordinates.is_voxel[space.mask]
        points = space.grayordinates.positions[space.mask][chosen]
    else:
        chosen, points = np.ones(space.n_elements, bool), np.asarray(positions_mm(space))
    if len(points) and nearest_voxels(part.values.shape, part.affine, points).max() < 0:
        raise InputError(f"{part.source} lies wholly outside the data. Give one in their space.")
    return chosen, sample_nearest(part.values, part.affine, points)


def _at_vertices(part: _Labels, space: Surface, alone: bool) -> tuple[np.ndarray, np.ndarray]:
    listed = space.grayordinates
    structures = listed.names[listed.structures]
    surfaces = set(structures[~listed.is_voxel])
    if not (part.structure and all(surfaces)) and not (alone and len(surfaces) == 1):
        raise InputError(
            f"Either {part.source} or the data do not say which hemisphere they are of. Give the "
            "file of the data's one hemisphere, or two as atlas=(left, right)."
        )
    rows = ~listed.is_voxel & (
        (structures == part.structure) | (structures == "") | (not part.structure)
    )
    count = int(rows.sum())
    if isinstance(space, Cifti) and count:
        sizes = {structure_name(name): size for name, size in space.axis.nvertices.items()}
        count = sizes[structures[rows][0]]
    if count and count != part.values.size:
        raise InputError(
            f"{part.source} has {part.values.size:,} vertices, but the data's mesh has {count:,}. "
            "Give the atlas on the data's mesh."
        )
    return rows[space.mask], part.values[listed.vertices[rows & space.mask]]


class Atlas:
    """Named regions of a volume, of surfaces, or of both."""

    def __init__(self, source: Any) -> None:
        self._parts: list[_Labels] = (
            source._parts if isinstance(source, Atlas) else [*_parts(source)]
        )

    def regions(self, space: Space) -> np.ndarray:
        """The name of each element's region."""
        if not isinstance(space, Volume | Surface) or isinstance(space, Parcels):
            raise InputError(
                f"An atlas labels voxels or vertices, not {space.nouns}. Leave it out."
            )
        regions, fits = np.full(space.n_elements, UNLABELLED, object), False
        for part in self._parts:
            if part.affine is not None:
                chosen, labels = _at_voxels(part, space)
            elif isinstance(space, Surface):
                chosen, labels = _at_vertices(part, space, alone=len(self._parts) == 1)
            else:
                continue
            regions[chosen], fits = part.named(labels), fits or bool(chosen.any())
        if not fits:
            held = listing({part.structure or "a volume or surface": 0 for part in self._parts})
            raise InputError(
                f"{self._parts[0].source} labels {held}, where the data have no {space.nouns}. "
                "Give a label image for volumes, or a label file of the data's own surface."
            )
        return regions
