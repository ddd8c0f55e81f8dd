"""Read an effect map and its standard errors, which come without their model."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, check_positive
from fwerbayes.models.base import Estimate, Study
from fwerbayes.spaces import Space, read_observations
from fwerbayes.spaces.images import is_path
from fwerbayes.spaces.tables import is_table_file


def _is_table(source: Any) -> bool:
    return is_table_file(source) or isinstance(source, pd.Series | pd.DataFrame)


def _read(source: Any, role: str, mask: Any = None, mesh: Any = None) -> tuple[Study, np.ndarray]:
    if isinstance(source, pd.Series):
        source = source.to_frame().T.reset_index(drop=True)
    elif isinstance(source, np.ndarray | list | tuple) and np.asarray(source, object).ndim == 1:
        source = source if any(map(is_path, source[:1])) else [source]
    data = read_observations(source, mask=mask, zeros="data", mesh=mesh)
    if data.count != 1:
        raise InputError(
            f"The {role} ({data.sources[0]}) has {data.count} rows or maps. Give one map, or fit "
            "a model to them with fb.fit and give that."
        )
    study = Study(data.space, data.sources, data.left_out)
    return study, data.columns(0, data.space.n_elements)[0]


def values_at(space: Space, source: Any, role: str) -> np.ndarray:
    """One value for each element, from a number or a map. Tables are matched by column name."""
    if isinstance(source, Real):
        return np.full(space.n_elements, check_positive(role, source))
    if space.kind == "columns" and _is_table(source):
        study, values = _read(source, role)
        named = pd.Series(values, study.space.element_labels())
        return named.reindex(space.element_labels()).to_numpy()
    try:
        return space.values_of(source)
    except InputError as error:
        raise InputError(f"{role} must be a number or a map. {error}") from None


def read_maps(
    effect: Any, standard_error: Any, df: float | None, mask: Any, mesh: Any
) -> tuple[Study, Estimate]:
    """An element whose standard error is 0 is background."""
    if standard_error is None:
        raise InputError(
            "Give the result of fb.fit or fb.fit_timeseries, or an effect map together with "
            "standard_error."
        )
    study, effects = _read(effect, "effect map", mask, mesh)
    errors = values_at(study.space, standard_error, "standard_error")
    if (errors < 0).any():
        raise InputError(
            f"standard_error holds {np.nanmin(errors):.4g}, but a standard error is never "
            "negative. Check that the two maps are not swapped."
        )
    kept = np.isfinite(errors) & (errors > 0)
    if isinstance(standard_error, Real) and mask is None and study.space.kind != "columns":
        # With one standard error for all, only the effect map shows where the background is.
        kept &= effects != 0
    if not kept.any():
        raise InputError("No element has both an effect and a standard error above 0. Check both.")
    lost = ~kept if mask is not None else ~kept & (effects != 0)
    left_out = {**study.left_out, "without a standard error": int(lost.sum())}
    study = replace(study, space=study.space.subset(kept), left_out=left_out)
    kind, degrees = ("z", ()) if df is None else ("t", (check_positive("df", df),))
    effects, errors = effects[kept], errors[kept]
    return study, Estimate("c1", "the given map", kind, degrees, effects / errors, effects, errors)
