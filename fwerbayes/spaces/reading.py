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
from fwerbayes.spaces.base import Observations
from fwerbayes.spaces.columns import read_array, read_frame
from fwerbayes.spaces.images import ImageFile, is_path
from fwerbayes.spaces.tables import TABLE_SUFFIXES, read_table
from fwerbayes.spaces.volume import Volume, in_mask
from fwerbayes.spaces.volume_data import read_volumes


def _is_image(source: Any) -> bool:
    return is_path(source) or isinstance(source, nib.filebasedimages.FileBasedImage)


def _expanded(source: Any) -> list[Any]:
    """The files that a pattern matches, with sub-2 before sub-10."""
    if not is_path(source) or Path(source).exists() or not re.search(r"[*?[]", os.fspath(source)):
        return [source]
    matches = glob.glob(os.fspath(Path(source).expanduser()))  # noqa: PTH207
    if not matches:
        raise InputError(f"No file matches {source}. Check the pattern.")
    return sorted(matches, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(20), path))


def is_second_level_model(data: Any) -> bool:
    return hasattr(data, "compute_contrast") and type(data).__name__ == "SecondLevelModel"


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
    region = ImageFile.open(model.masker_.mask_img_, "model's mask")
    space = Volume.like(region.image, in_mask(region.single_volume()))
    # The masker applies the model's own smoothing and resampling.
    data = np.vstack([model.masker_.transform(image) for image in images])
    return read_array(data, mask, zeros, "a nilearn second-level model", space)


def read_observations(
    data: Any, *, mask: Any = None, zeros: str = "auto", mesh: Any = None
) -> Observations:
    """Read images, an array, a table or a fitted nilearn second-level model."""
    check_choice("zeros", zeros, ("auto", "data", "missing"))
    if is_second_level_model(data):
        return _read_second_level(data, mask, zeros)
    if isinstance(data, pd.DataFrame):
        return read_frame(data, mask, zeros, "the data table")
    if isinstance(data, np.ndarray) and data.dtype.kind not in "OU":
        return read_array(data, mask, zeros)
    sources = [data] if _is_image(data) or not np.iterable(data) else list(data)
    if not sources:
        raise InputError("No data were given. Check that the pattern or list names some images.")
    if not any(map(_is_image, sources)):
        return read_array(sources, mask, zeros)
    sources = [match for source in sources for match in _expanded(source)]
    only = os.fspath(sources[0]) if len(sources) == 1 and is_path(sources[0]) else ""
    if only.lower().endswith(TABLE_SUFFIXES):
        return read_frame(read_table(only), mask, zeros, only)
    return read_volumes(sources, mask, zeros)
