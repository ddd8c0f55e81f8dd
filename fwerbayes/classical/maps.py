"""Read a statistic map that comes without its model."""

from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.classical.headers import identify
from fwerbayes.distributions import SIGNED_KINDS, to_z
from fwerbayes.errors import InputError
from fwerbayes.models.base import Estimate, Study
from fwerbayes.spaces import Space, Volume, read_observations
from fwerbayes.spaces.images import ImageFile
from fwerbayes.spaces.meshes import read_meshes
from fwerbayes.spaces.surface import open_map
from fwerbayes.spaces.surface_data import surface_format
from fwerbayes.spaces.tables import is_table_file, read_table

# A whole map has values that are nearer to 0 than this z; a thresholded one has none.
_GAP = 1.0
_ENOUGH_TO_TELL = 10

# What was read, its values, and whether some places had none.
_Map = tuple[Study, np.ndarray, bool]


def is_single_map(path: str) -> bool:
    """Whether a file holds one map, as opposed to a series of observations."""
    if not Path(path).expanduser().is_file():
        return False
    if is_table_file(path):
        return len(read_table(path)) == 1
    image, name = open_map(path, "map")
    if surface := surface_format(image, False):
        return len(surface.like(image, name, []).maps(image, name)) == 1
    return ImageFile.open(image).n_volumes == 1


def _whole_space(source: Any, image: Any, name: str, mesh: Any) -> Space:
    if surface := surface_format(image, mesh is not None):
        return surface.like(image, name, read_meshes(mesh))
    return Volume.like(image, np.ones(ImageFile.open(source, "map").shape, bool))


def _read_image(source: Any, whole: Space, name: str, mask: Any) -> _Map:
    """Without a mask, 0 is background. Within one it is a value, and counts as a test."""
    values = whole.values_of(source)
    asked = (values != 0) & ~np.isnan(values) if mask is None else whole.select(mask)
    kept = asked & np.isfinite(values)
    if not kept.any():
        raise InputError(f"{name} holds no values to test. Check the map and any mask.")
    lost = int(asked.sum() - kept.sum())
    study = Study(whole.subset(kept), (name,), {"NaN or infinite": lost})
    return study, values[kept], bool(lost or (mask is None and not kept.all()))


def _read_numbers(source: Any, name: str, mask: Any, mesh: Any) -> _Map:
    if isinstance(source, pd.Series):
        source = pd.DataFrame([source.to_numpy()], columns=source.index)
    elif isinstance(source, np.ndarray | list | tuple):
        if not all(isinstance(value, Real) for value in np.asarray(source, object).flat[:1]):
            raise InputError("Give one map at a time: an image, its path or an array of numbers.")
        source = source if np.asarray(source, object).ndim > 1 else [source]
    data = read_observations(source, mask=mask, zeros="data", mesh=mesh)
    if data.count != 1:
        raise InputError(
            f"{name} has {data.count} rows. Give one row of statistics, or fit a model to the "
            "rows with fb.fit and give that."
        )
    study = Study(data.space, data.sources, data.left_out)
    return study, data.columns(0, data.space.n_elements)[0], False


def _check_values(estimate: Estimate, name: str, has_gaps: bool, kind_given: bool) -> None:
    stat, kind = estimate.stat, estimate.kind
    are_shares = stat.size >= _ENOUGH_TO_TELL and stat.min() >= 0 and stat.max() <= 1
    if are_shares and kind == "z" and not kind_given:
        raise InputError(
            f"{name} holds only values from 0 to 1, like p-values. Adjust those with fb.adjust, "
            "or give kind='z' if they are z scores."
        )
    if kind not in SIGNED_KINDS and stat.min() < -1e-6:
        raise InputError(
            f"{name} holds {stat.min():.4g}, but {kind} values are never negative. Check kind "
            "and df."
        )
    weakest = np.abs(stat).min()
    if has_gaps and stat.size >= _ENOUGH_TO_TELL and to_z(weakest, kind, estimate.df) > _GAP:
        raise InputError(
            f"{name} looks thresholded: its weakest value is {weakest:.4g}, so the number of "
            "tests is unknown. Give the whole map, or a mask of all that was searched, with 0 "
            "for the values that were removed."
        )


def read_map(source: Any, kind: Any, df: Any, mask: Any, mesh: Any) -> tuple[Study, Estimate]:
    """`source` is an image or its path, a flat array, a Series or a table with one row."""
    is_table, kind_given = is_table_file(source), kind is not None
    if is_table or isinstance(source, np.ndarray | list | tuple | pd.Series | pd.DataFrame):
        name = str(source) if is_table else "The map"
        (kind, df), origin = identify(None, name, kind, df)
        study, stat, has_gaps = _read_numbers(source, name, mask, mesh)
    else:
        image, name = open_map(source, "map")
        (kind, df), origin = identify(getattr(image, "header", None), name, kind, df)
        whole = _whole_space(source, image, name, mesh)
        study, stat, has_gaps = _read_image(source, whole, name, mask)
    estimate = Estimate("c1", origin, kind, df, stat)
    _check_values(estimate, name, has_gaps, kind_given)
    return study, estimate
