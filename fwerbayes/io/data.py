"""Recognise what kind of data a user gave."""

import glob
import os
import re
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, check_choice
from fwerbayes.io.arrays import read_array, read_frame
from fwerbayes.io.images import is_nilearn_surface, is_path, open_map
from fwerbayes.io.observations import Observations
from fwerbayes.io.regions import read_region
from fwerbayes.io.surface_files import surface_space
from fwerbayes.io.surfaces import read_surfaces, read_vertex_array
from fwerbayes.io.tables import is_table_file, read_table
from fwerbayes.io.volumes import read_volumes
from fwerbayes.spaces import Space, Volume


def _is_image(source: Any) -> bool:
    in_memory = isinstance(source, nib.filebasedimages.FileBasedImage) or is_nilearn_surface(source)
    return is_path(source) or in_memory


def expand_pattern(source: Any) -> list[Any]:
    """The files that a pattern matches, with sub-2 before sub-10."""
    if not is_path(source) or Path(source).exists() or not re.search(r"[*?[]", os.fspath(source)):
        return [source]
    matches = glob.glob(os.fspath(Path(source).expanduser()))  # noqa: PTH207
    if not matches:
        raise InputError(f"No file matches {source}. Check the pattern.")
    return sorted(matches, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(20), path))


def is_second_level_model(data: Any) -> bool:
    return hasattr(data, "compute_contrast") and type(data).__name__ == "SecondLevelModel"


def _masked_space(mask: Any) -> Space:
    image, name = open_map(mask, "model's mask")
    whole = surface_space(image, name, None) or Volume.like(image, np.ones(image.shape[:3], bool))
    return whole.subset(read_region(whole, image))


def _read_second_level(model: Any, mask: Any, zeros: str) -> Observations:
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
    data = np.vstack([model.masker_.transform(image) for image in images])
    return read_array(data, mask, zeros, "a nilearn second-level model", space)


def _read_numbers(data: Any, mask: Any, zeros: str, mesh: Any, name: str) -> Observations:
    if mesh is not None:
        return read_vertex_array(data, mask, zeros, mesh, name)
    if isinstance(data, pd.DataFrame):
        return read_frame(data, mask, zeros, name)
    return read_array(data, mask, zeros, name)


def read_observations(
    data: Any, *, mask: Any = None, zeros: str = "auto", mesh: Any = None
) -> Observations:
    """Read volumes, maps on surfaces, an array, a table or a fitted nilearn second-level model."""
    check_choice("zeros", zeros, ("auto", "data", "missing"))
    if isinstance(data, Observations):  # Read once, and fitted several times.
        return data
    if is_second_level_model(data):
        if mesh is not None:
            raise InputError("A nilearn model brings its own geometry. Leave the mesh out.")
        return _read_second_level(data, mask, zeros)
    if isinstance(data, pd.DataFrame):
        return _read_numbers(data, mask, zeros, mesh, "the data table")
    if isinstance(data, np.ndarray) and data.dtype.kind not in "OU":
        return _read_numbers(data, mask, zeros, mesh, "an array")
    sources = [data] if _is_image(data) or not np.iterable(data) else list(data)
    if not sources:
        raise InputError("No data were given. Check that the pattern or list names some images.")
    if not any(map(_is_image, sources)):
        return _read_numbers(sources, mask, zeros, mesh, "an array")
    sources = [match for source in sources for match in expand_pattern(source)]
    only = os.fspath(sources[0]) if len(sources) == 1 and is_path(sources[0]) else ""
    if is_table_file(only):
        return _read_numbers(read_table(only), mask, zeros, mesh, only)
    first = open_map(sources[0], "image at position 1")
    if surface := surface_space(*first, mesh):
        return read_surfaces(sources, first, surface, mask, zeros)
    return read_volumes(sources, mask, zeros)
