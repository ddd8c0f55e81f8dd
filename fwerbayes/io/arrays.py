"""Read arrays and tables of measures into observations."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError
from fwerbayes.io.cells import LARGE_MISSING_CODES, check_codes
from fwerbayes.io.observations import (
    SUGGESTED_COVERAGE,
    Inventory,
    Observations,
    least_count,
    precision_of,
)
from fwerbayes.io.regions import read_region
from fwerbayes.io.tables import numeric_matrix
from fwerbayes.spaces import Columns, Space


def unmasked(data: Any) -> np.ndarray:
    """With NaN for what a masked array hides. A plain array is not copied."""
    return np.ma.filled(data.astype(float), np.nan) if np.ma.isMA(data) else np.asarray(data)


def as_matrix(data: Any) -> np.ndarray:
    try:
        matrix = unmasked(data)
    except ValueError:
        raise InputError("The rows of the data differ in length. Give a full matrix.") from None
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.size:
        raise InputError(
            f"The data have the shape {matrix.shape} and the type {matrix.dtype}. Give numbers "
            "as (observations x elements), or wrap volumes in a nibabel image."
        )
    return matrix


def read_array(
    matrix: np.ndarray, space: Space, mask: Any, zeros: str, name: str, *, min_coverage: float = 1.0
) -> Observations:
    """The matrix's columns are the elements of the `space`."""
    asked = np.ones(matrix.shape[1], bool) if mask is None else read_region(space, mask, "mask")
    n_finite, n_present = np.zeros((2, asked.size), np.int32)

    def is_absent(values: np.ndarray) -> np.ndarray:
        return ~np.isfinite(values) | ((values == 0) & (zeros == "missing"))

    for rows in np.array_split(matrix, matrix.size // 2**18 + 1):
        flags = np.isfinite(rows)
        n_finite += len(rows) if flags.all() else flags.sum(axis=0, dtype=np.int32)
        if zeros == "missing":
            n_present -= (rows == 0).sum(axis=0, dtype=np.int32)
    n_present += n_finite
    least = least_count(min_coverage, len(matrix))
    finite, covered = asked & (n_finite >= least), asked & (n_present >= least)
    kept, has_gaps = np.flatnonzero(covered), bool((n_present[covered] < len(matrix)).any())
    if not kept.size:
        worst = int(np.argmin([np.isfinite(row).sum() for row in matrix]))
        raise InputError(
            f"Every column of {name} has a missing value; row {worst + 1} has the most. "
            "Fill them in, leave those rows out, or lower min_coverage."
        )

    def values(start: int, stop: int) -> np.ndarray:
        chosen = slice(start, stop) if kept.size == asked.size else kept[start:stop]
        block = np.array(matrix[:, chosen], np.float64, order="C")
        return np.where(is_absent(block), np.nan, block) if has_gaps else block

    left_out = {
        "NaN or infinite": int((asked & ~finite).sum()),
        "zero in some row": int((finite & ~covered).sum()),
    }
    lost = asked & ~covered
    return Observations(
        space.subset(covered),
        len(matrix),
        values,
        precision_of(matrix.dtype),
        sources=(name,),
        left_out=left_out,
        gaps=tuple(is_absent(matrix[:, lost]).sum(axis=1).tolist()),
        to_gain=int(np.sum(n_present[lost] >= least_count(SUGGESTED_COVERAGE, len(matrix)))),
        has_gaps=has_gaps,
    )


def open_array(matrix: np.ndarray, space: Space, name: str, reading: dict[str, Any]) -> Inventory:
    """`reading` has the options of `read_array`."""

    def read(keep: np.ndarray) -> Observations:
        return read_array(matrix if keep.all() else matrix[keep], space, name=name, **reading)

    return Inventory((name,), (len(matrix),), read)


def measures_matrix(frame: pd.DataFrame, name: str) -> tuple[np.ndarray, Columns]:
    if frame.empty:
        raise InputError(f"{name} holds no measures. Give a column of numbers for each region.")
    matrix = as_matrix(numeric_matrix(frame, name))
    for i in np.flatnonzero(np.isin(matrix, LARGE_MISSING_CODES).any(axis=0)):
        check_codes(matrix[:, i], partial(_cell, frame.iloc[:, i], name), LARGE_MISSING_CODES)
    labels = np.asarray(frame.columns)
    labels = labels if labels.dtype.kind == "i" else np.array([*map(str, labels)])
    return matrix, Columns(np.ones(labels.size, bool), labels)


def _cell(values: pd.Series, name: str, row: int) -> str:
    return f"In {name}, the column {values.name!r} holds {values.iloc[row]} in row {row + 1}"
