"""Recognise what kind of data a user gave."""

import glob
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, read_text
from fwerbayes.io.afni import split_selector
from fwerbayes.io.arrays import as_matrix, measures_matrix, open_array
from fwerbayes.io.connectomes import open_matrices, open_stack
from fwerbayes.io.ids import is_text
from fwerbayes.io.images import exists, is_nilearn_surface, is_path, open_map
from fwerbayes.io.labels import IMAGE_EXTENSION, natural_key
from fwerbayes.io.matrices import Matrix, is_matrix_file, is_numpy_file, is_pconn, load_numpy
from fwerbayes.io.measures import split_labels
from fwerbayes.io.observations import Inventory, Observations, check_observation_count
from fwerbayes.io.regions import read_region
from fwerbayes.io.surface_files import surface_space
from fwerbayes.io.surfaces import open_surfaces, space_of_meshes
from fwerbayes.io.tables import read_table
from fwerbayes.io.volumes import open_volumes
from fwerbayes.spaces import Columns, Space, Volume


def _is_image(source: Any) -> bool:
    in_memory = isinstance(source, nib.filebasedimages.FileBasedImage) or is_nilearn_surface(source)
    return is_path(source) or in_memory


def _is_matrix(item: Any) -> bool:
    is_nested = isinstance(item, list | tuple) and any(isinstance(row, list) for row in item[:1])
    return is_nested or getattr(item, "ndim", 0) > 1


def expand_pattern(source: Any) -> list[Any]:
    """The files that a pattern matches, with sub-2 before sub-10."""
    if not is_path(source) or exists(source) or not re.search(r"[*?[]", os.fspath(source)):
        return [source]
    pattern, selector = split_selector(source)
    # A folder such as "study [old]" is no set of letters.
    readings = pattern, pattern.replace("[", "[[]")
    matches = next(filter(None, (glob.glob(p, recursive=True) for p in readings)), [])  # noqa: PTH207
    if not matches:
        raise InputError(f"No file matches {source}. Check the pattern.")
    # A pattern such as con_* also catches the other file of a pair, and BIDS's sidecars.
    whole = {re.sub(r"\.(img|HEAD|nii)(\.gz)?$", "", path) for path in matches} - {*matches}
    matches = [p for p in matches if re.sub(r"\.(hdr|BRIK|json)(\.gz)?$", "", p) not in whole]
    return [path + f"[{selector}]" * bool(selector) for path in sorted(matches, key=natural_key)]


def listed_images(source: Any) -> list[Any]:
    """The images in a text file that has one path on each line; or else the source itself."""
    if not (is_path(source) and os.fspath(source).lower().endswith(".txt") and exists(source)):
        return [source]
    lines = [*filter(None, map(str.strip, read_text(Path(source).expanduser()).split("\n")))]
    return lines if lines and all(map(IMAGE_EXTENSION.search, lines)) else [source]


def is_second_level_model(data: Any) -> bool:
    return hasattr(data, "compute_contrast") and type(data).__name__ == "SecondLevelModel"


def _masked_space(mask: Any) -> Space:
    image, name = open_map(mask, "model's mask")
    whole = surface_space(image, name, None) or Volume.like(image, np.ones(image.shape[:3], bool))
    return whole.subset(read_region(whole, image, "mask"))


def _open_second_level(model: Any, reading: dict[str, Any]) -> Inventory:
    if getattr(model, "masker_", None) is None:
        raise InputError("The nilearn model is not fitted. Call its fit method first.")
    images = model.second_level_input_
    if isinstance(images, pd.DataFrame):
        images = images.sort_values("subject_label")["effects_map_path"]
    images = [images] if _is_image(images) else list(images)
    if not all(map(_is_image, images)):
        raise InputError(
            "The nilearn model was fitted on first-level models, which hold no single effect. "
            "Fit it on each subject's contrast image, or give those images directly."
        )
    space = _masked_space(model.masker_.mask_img_)
    # The masker applies the model's own smoothing and resampling.
    matrix = np.vstack([model.masker_.transform(image) for image in images])
    found = open_array(matrix, space, "a nilearn second-level model", reading)
    if len(images) != len(matrix) or not all(map(is_path, images)):
        return found
    paths = tuple(map(os.fspath, images))
    return replace(found, sources=paths, sizes=(1,) * len(paths), on_disk=True)


def open_observations(
    data: Any,
    *,
    mask: Any = None,
    zeros: str = "auto",
    mesh: Any = None,
    min_coverage: float = 1.0,
    table: pd.DataFrame | None = None,
    id_columns: Collection[Any] = (),
    has_adjacency: bool = False,
) -> Inventory:
    """Open volumes, maps on surfaces, an array, a table or a fitted nilearn second-level model.

    The participants `table` and `id_columns` help to tell the ids in a table of measures. A matrix
    for each observation is a connectome, unless the user `has_adjacency` for its cells.
    """
    if isinstance(data, Observations):  # Read once, and fitted several times.
        return Inventory(data.sources[:1], (data.count,), data.take)
    reading = {"mask": mask, "zeros": zeros, "min_coverage": min_coverage}
    if is_second_level_model(data):
        if mesh is not None:
            raise InputError("A nilearn model brings its own geometry. Leave the mesh out.")
        return _open_second_level(data, reading)
    if isinstance(data, Mapping):
        raise InputError("The data are a dict. Give a list of images, or a DataFrame of measures.")
    name, ids = "the data table" if isinstance(data, pd.DataFrame) else "an array", None
    if isinstance(data, pd.Series) and not is_text(data):
        data = data.to_frame()
    elif not isinstance(data, pd.DataFrame | np.ndarray) or (data.ndim < 2 and is_text(data)):
        data = [data] if _is_image(data) or not np.iterable(data) else list(data)
        if not data:
            raise InputError(
                "No data were given. Check that the pattern or list names some images."
            )
        check_observation_count(len(data))
        if any(map(_is_image, data)):
            data = data if data[1:] else listed_images(data[0])
            sources = [match for source in data for match in expand_pattern(source)]
            if is_pconn(sources[0]) or (sources[1:] and is_matrix_file(sources[0])):
                found = open_matrices(sources, reading, has_adjacency)
                return replace(found, globbed=len(sources) > len(data))
            if sources[1:] or not is_matrix_file(sources[0]):
                found = _open_images(sources, mesh, reading)
                return replace(found, globbed=len(sources) > len(data))
            name = os.fspath(sources[0])
            data = load_numpy(name) if is_numpy_file(name) else read_table(name, measures=True)
        elif _is_matrix(data[0]):
            return open_matrices(data, reading, has_adjacency)
    if isinstance(data, np.ndarray) and data.ndim > 2:
        return open_stack(Matrix(name, data), reading, has_adjacency)
    space: Space
    if isinstance(data, pd.DataFrame):
        check_observation_count(len(data))
        measures, ids = split_labels(data, table, id_columns)
        matrix, space = measures_matrix(measures, name)
    else:
        matrix = as_matrix(data)
        space = Columns(np.ones(matrix.shape[1], bool), np.arange(matrix.shape[1]))
    space = space if mesh is None else space_of_meshes(mesh, matrix.shape[1])
    return replace(open_array(matrix, space, name, reading), ids=ids)


def _open_images(sources: list[Any], mesh: Any, reading: dict[str, Any]) -> Inventory:
    first = open_map(sources[0], "image at position 1")
    if surface := surface_space(*first, mesh):
        return open_surfaces(sources, first, surface, **reading)
    return open_volumes(sources, **reading)


def read_observations(
    data: Any, *, mask: Any = None, zeros: str = "auto", mesh: Any = None
) -> Observations:
    """All the observations of whatever `open_observations` takes."""
    found = open_observations(data, mask=mask, zeros=zeros, mesh=mesh)
    return found.read(np.ones(found.count, bool))
