"""Read arrays and tables of measures into observations."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError
from fwerbayes.io.observations import Observations, precision_of
from fwerbayes.io.regions import read_region
from fwerbayes.io.tables import id_column, numeric_matrix
from fwerbayes.spaces import Columns, Space


def read_array(
    data: Any,
    mask: Any,
    zeros: str,
    name: str = "an array",
    space: Space | None = None,
) -> Observations:
    """The array is not copied. With a `space`, its columns are that space's elements."""
    try:
        matrix = np.ma.filled(data.astype(float), np.nan) if np.ma.isMA(data) else np.asarray(data)
    except ValueError:
        raise InputError("The rows of the data differ in length. Give a full matrix.") from None
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.size:
        raise InputError(
            f"The data have the shape {matrix.shape} and the type {matrix.dtype}. Give numbers "
            "as (observations x elements), or wrap volumes in a nibabel image."
        )
    space = space or Columns(np.ones(matrix.shape[1], bool), np.arange(matrix.shape[1]))
    asked = np.ones(matrix.shape[1], bool) if mask is None else read_region(space, mask)
    finite, covered = asked.copy(), asked.copy()
    for row in matrix:
        finite &= np.isfinite(row)
        if zeros == "missing":
            covered &= row != 0
    kept = np.flatnonzero(finite & covered)
    if not kept.size:
        worst = int(np.argmin([np.isfinite(row).sum() for row in matrix]))
        raise InputError(
            f"Every column of {name} has a missing value; row {worst + 1} has the most. "
            "Fill them in or leave those rows out."
        )

    def columns(start: int, stop: int) -> np.ndarray:
        chosen = slice(start, stop) if kept.size == asked.size else kept[start:stop]
        return np.array(matrix[:, chosen], np.float64, order="C")

    left_out = {
        "NaN or infinite": int((asked & ~finite).sum()),
        "zero in some row": int((finite & ~covered).sum()),
    }
    space, precision = space.subset(finite & covered), precision_of(matrix.dtype)
    return Observations(space, len(matrix), columns, precision, (name,), left_out=left_out)


def read_frame(frame: pd.DataFrame, mask: Any, zeros: str, name: str) -> Observations:
    """A table of measures. An id column, or an index of names, identifies the rows."""
    identifier, ids = id_column(frame), None
    if identifier is not None:
        ids, frame = tuple(map(str, frame[identifier])), frame.drop(columns=identifier)
    elif id_column(frame.index.to_frame()) or pd.api.types.is_string_dtype(frame.index):
        ids = tuple(map(str, frame.index))
    labels = np.asarray(frame.columns)
    labels = labels if labels.dtype.kind == "i" else np.array([*map(str, labels)])
    space = Columns(np.ones(labels.size, bool), labels)
    return replace(read_array(numeric_matrix(frame, name), mask, zeros, name, space), ids=ids)
