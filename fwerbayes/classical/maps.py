"""Read a statistic map that comes without its model."""

from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from fwerbayes.classical.headers import identify
from fwerbayes.errors import InputError
from fwerbayes.glm.distributions import SIGNED_KINDS, to_z
from fwerbayes.glm.model import Estimate, Study
from fwerbayes.spaces import Volume, read_observations
from fwerbayes.spaces.images import ImageFile, is_path, load_image
from fwerbayes.spaces.tables import TABLE_SUFFIXES

# A whole map has values that are nearer to 0 than this z; a thresholded one has none.
_GAP = 1.0
_ENOUGH_TO_TELL = 10


def _read_volume(opened: ImageFile, mask: Any) -> tuple[Study, np.ndarray, bool]:
    """Without a mask, 0 is background. Within one it is a value, and counts as a test."""
    values = opened.single_volume()
    whole = Volume.like(opened.image, np.ones(opened.shape, bool))
    if mask is None:
        asked = (values != 0) & ~np.isnan(values)
    else:
        asked = whole.select(mask).reshape(opened.shape)
    kept = asked & np.isfinite(values)
    if not kept.any():
        raise InputError(f"{opened.name} holds no values to test. Check the map and any mask.")
    lost = int(asked.sum() - kept.sum())
    study = Study(Volume.like(opened.image, kept), (opened.name,), {"NaN or infinite": lost})
    return study, values[kept].astype(np.float64), bool(lost or (mask is None and not kept.all()))


def _read_other(source: Any, name: str, mask: Any, mesh: Any) -> tuple[Study, np.ndarray, bool]:
    if isinstance(source, pd.Series):
        source = source.to_frame().T.reset_index(drop=True)
    elif isinstance(source, np.ndarray | list | tuple):
        if np.asarray(source, object).ndim > 2 or any(
            map(is_path, source[:1] if np.ndim(source) else ())
        ):
            raise InputError("Give one map: a file, a nibabel image or a flat array of values.")
        source = np.atleast_2d(source)
    data = read_observations(source, mask=mask, zeros="data", mesh=mesh)
    if data.count != 1:
        raise InputError(
            f"{name} has {data.count} rows or maps. Give one statistic map, or fit a model to "
            "them with fb.fit and give that."
        )
    study = Study(data.space, data.sources, data.left_out)
    return study, data.columns(0, data.space.n_elements)[0], False


def _check_values(estimate: Estimate, name: str, has_gaps: bool) -> None:
    stat, kind = estimate.stat, estimate.kind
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
    image, name = None, "The map"
    if is_path(source) and str(source).lower().endswith(TABLE_SUFFIXES):
        name = str(source)
    elif is_path(source) or isinstance(source, nib.filebasedimages.FileBasedImage):
        image, name = load_image(source, "map")
    elif not isinstance(source, np.ndarray | list | tuple | pd.Series | pd.DataFrame):
        raise InputError(
            f"A {type(source).__name__} cannot be corrected. Give the result of fb.fit or "
            "fb.fit_timeseries, or a statistic map."
        )
    (kind, df), origin = identify(getattr(image, "header", None), name, kind, df)
    if isinstance(image, nib.spatialimages.SpatialImage) and mesh is None:
        study, stat, has_gaps = _read_volume(ImageFile.open(source, "map"), mask)
    else:
        study, stat, has_gaps = _read_other(source, name, mask, mesh)
    estimate = Estimate("c1", origin, kind, df, stat)
    _check_values(estimate, name, has_gaps)
    return study, estimate
