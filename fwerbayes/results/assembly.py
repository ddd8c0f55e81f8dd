"""Put an analysis's arrays and its provenance into a Result."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from fwerbayes.distributions import to_z
from fwerbayes.io.memory import return_freed_memory
from fwerbayes.models.base import Estimate, Study
from fwerbayes.provenance import Fact, has_known_distribution, to_record
from fwerbayes.results.findings import encodable
from fwerbayes.results.result import Result
from fwerbayes.results.variable import Variable
from fwerbayes.results.variables import VARIABLES
from fwerbayes.sentences import sentence

_LIBRARIES = ("fwerbayes", "numpy", "scipy", "numba", "nibabel", "xarray")
# Values in one variable: 70 contrasts at 2 mm.
_MANY_VALUES = 2**24


def _is_narrowed(name: str, values: Any, n_contrasts: int) -> bool:
    """A p-value keeps its digits: rounding could carry it across alpha."""
    if not isinstance(values, np.ndarray) or values.dtype != np.float64 or name.startswith("p_"):
        return False
    is_large = n_contrasts > 1 and values.size * n_contrasts > _MANY_VALUES
    return is_large and 1e-25 < np.abs(values).max() < 1e35


def compact(maps: Mapping[str, Any], n_contrasts: int) -> dict[str, Any]:
    """One contrast's maps, as float32 if there are so many contrasts that memory matters."""
    return {
        name: values.astype(np.float32) if _is_narrowed(name, values, n_contrasts) else values
        for name, values in maps.items()
    }


def _stacked(rows: Sequence[ArrayLike | None]) -> np.ndarray:
    """One row for each contrast, filled up with NaN where a row is short or absent."""
    arrays = [None if row is None else np.asarray(row) for row in rows]
    present = [array for array in arrays if array is not None]
    if len(present) == len(rows) and len({array.shape for array in present}) == 1:
        return np.stack(present)
    shape = map(max, zip(*(array.shape for array in present), strict=True))
    is_narrow = all(array.dtype == np.float32 for array in present)
    stacked = np.full((len(rows), *shape), np.nan, np.float32 if is_narrow else np.float64)
    for position, array in enumerate(arrays):
        if array is not None:
            place: Any = (position, *map(slice, array.shape))
            stacked[place] = array
    return stacked


def _text(values: Any) -> np.ndarray:
    return np.array([*map(encodable, values)], dtype=object)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _coordinates(study: Study, estimates: Sequence[Estimate]) -> dict[str, Any]:
    degrees = np.array([(*estimate.df, np.nan, np.nan)[:2] for estimate in estimates], float)
    labels = study.space.element_labels()
    coordinates = {
        "contrast": _text(estimate.name for estimate in estimates),
        "description": ("contrast", _text(estimate.description for estimate in estimates)),
        "kind": ("contrast", _text(estimate.kind for estimate in estimates)),
        "df1": ("contrast", degrees[:, 0]),
        "df2": ("contrast", degrees[:, 1]),
        "df_varies": ("contrast", [estimate.element_df is not None for estimate in estimates]),
        "element": labels if labels.dtype.kind in "iu" else _text(labels),
    }
    if study.design is not None:
        coordinates["observation"] = _text(study.design.index)
        coordinates["regressor"] = _text(study.design.columns)
        coordinates["design"] = ("observation", "regressor"), study.design.to_numpy(float)
    return coordinates


def z_scores(estimate: Estimate) -> np.ndarray:
    estimate = estimate.parametric or estimate
    own = estimate.element_df
    df: Any = estimate.df if own is None else (*estimate.df[:-1], own)
    return to_z(estimate.stat, estimate.kind, df)


def _shared_maps(estimate: Estimate, has_z: bool) -> dict[str, Any]:
    """What every method reports. Pseudo-t has no distribution to give it a z."""
    return {
        "stat": estimate.stat,
        "z": z_scores(estimate) if has_z else None,
        "effect": estimate.effect,
        "standard_error": (estimate.parametric or estimate).standard_error,
        "cohens_d": estimate.cohens_d,
        "n": estimate.counts,
        "df": estimate.element_df,
        "between_variance": estimate.between_variance,
    }


def _fact_records(study: Study, facts: Sequence[Fact]) -> list[dict[str, Any]]:
    of_study = dict.fromkeys(study.facts, True)
    every = of_study | {fact: False for fact in facts if fact not in of_study}
    return [to_record(fact, sentence(fact)) | {"of_study": flag} for fact, flag in every.items()]


def revised(
    result: Result,
    arrays: Mapping[str, np.ndarray] | None = None,
    *,
    facts: Sequence[Fact] = (),
    options: Mapping[str, Any] | None = None,
) -> Result:
    """With new values for some variables and options, and further facts."""
    data = result.dataset.copy()
    added = [to_record(fact, sentence(fact)) | {"of_study": False} for fact in facts]
    for name, values in (arrays or {}).items():
        data.variables[name].values = values
    data.attrs.update(
        facts=json.dumps(result.record("facts") + added, default=_plain),
        options=json.dumps(result.options | dict(options or {})),
    )
    return Result(data, result.space)


def build_result(
    method: str,
    study: Study,
    estimates: list[Estimate],
    variables: Sequence[dict[str, Any]],
    options: Mapping[str, Any],
    facts: Sequence[Fact] = (),
    *,
    declared: Mapping[str, Variable] | None = None,
    list_all_clusters: bool = False,
) -> Result:
    """`variables` has a dict for each estimate, and both lose their maps, to spare memory.

    `options` must hold `alpha` and `alternative`, and whatever else can change the numbers.
    `facts` join those of the study, and `declared` adds to `VARIABLES`.
    With `list_all_clusters`, the default tables list every cluster of the map `cluster`,
    whether or not anything in it survives.
    """
    has_z = has_known_distribution([*study.facts, *facts])
    for position, row in enumerate(variables):
        row.update(compact(_shared_maps(estimates[position], has_z) | row, len(variables)))
        estimates[position] = estimates[position].within(np.empty(0, np.intp))
    names = dict.fromkeys(name for row in variables for name in row if row[name] is not None)
    known = VARIABLES | dict(declared or {})
    arrays = {}
    for name in names:
        stacked = _stacked([row.pop(name, None) for row in variables])
        arrays[name] = known[name].dims, stacked, {"long_name": known[name].meaning}
        return_freed_memory(stacked.nbytes)
    records = {
        "options": dict(options),
        "variables": {name: asdict(known[name]) for name in known if name in names},
        "sources": study.sources,
        "left_out": {cause: count for cause, count in study.left_out.items() if count},
        "facts": _fact_records(study, facts),
        "versions": {name: import_module(name).__version__ for name in _LIBRARIES},
    }
    attributes = {name: json.dumps(record, default=_plain) for name, record in records.items()}
    attributes |= {"method": method, "table_lists": "all" if list_all_clusters else "surviving"}
    return Result(xr.Dataset(arrays, _coordinates(study, estimates), attributes), study.space)
