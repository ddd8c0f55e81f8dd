"""Read arrays and tables of measures into observations."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError
from fwerbayes.io.cells import LARGE_MISSING_CODES, check_codes
from fwerbayes.io.ids import (
    id_key,
    is_id_column,
    is_row_names,
    is_running_number,
    is_text,
    is_whole,
    may_announce_ids,
    plain,
    subject_column,
)
from fwerbayes.io.observations import Observations, precision_of
from fwerbayes.io.regions import read_region
from fwerbayes.io.tables import numeric_matrix
from fwerbayes.spaces import Columns, Space

_REPEAT_HEADERS = ("ses", "session", "sessionid", "run", "visit", "timepoint", "wave")


def as_matrix(data: Any) -> np.ndarray:
    """An array is not copied."""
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
    return matrix


def read_array(matrix: np.ndarray, space: Space, mask: Any, zeros: str, name: str) -> Observations:
    """The matrix's columns are the elements of the `space`."""
    asked = np.ones(matrix.shape[1], bool) if mask is None else read_region(space, mask, "mask")
    finite, covered = asked.copy(), asked.copy()
    for rows in np.array_split(matrix, matrix.size // 2**18 + 1):
        finite &= np.isfinite(rows).all(axis=0)
        if zeros == "missing":
            covered &= rows.all(axis=0)
    kept = np.flatnonzero(finite & covered)
    if not kept.size:
        worst = int(np.argmin([np.isfinite(row).sum() for row in matrix]))
        raise InputError(
            f"Every column of {name} has a missing value; row {worst + 1} has the most. "
            "Fill them in or leave those rows out."
        )

    def values(start: int, stop: int) -> np.ndarray:
        chosen = slice(start, stop) if kept.size == asked.size else kept[start:stop]
        return np.array(matrix[:, chosen], np.float64, order="C")

    left_out = {
        "NaN or infinite": int((asked & ~finite).sum()),
        "zero in some row": int((finite & ~covered).sum()),
    }
    lost = matrix[:, asked & ~(finite & covered)]
    gaps = (~np.isfinite(lost) | ((lost == 0) & (zeros == "missing"))).sum(axis=1)
    space, precision = space.subset(finite & covered), precision_of(matrix.dtype)
    return Observations(space, len(matrix), values, precision, (name,), left_out, (*gaps.tolist(),))


def _is_label(header: Any, values: pd.Series, known_ids: Collection[str]) -> bool:
    """Whether a column names or describes its rows, and so is no measure."""
    if is_id_column(header, values) or plain(header) in _REPEAT_HEADERS:
        return True
    if is_text(values):
        return values.notna().any() and values.dropna().astype(str).str.match(r"[^\W\d]").all()
    if not isinstance(header, str) or not is_whole(values) or values.nunique() < 6:
        return False
    consecutive = values.is_unique and is_running_number(values.sort_values())
    # Small whole numbers that repeat may well be counts.
    may_be_ids = bool(known_ids) and (values.is_unique or values.nunique() == len(known_ids))
    return consecutive or (may_be_ids and all(id_key(v) in known_ids for v in values.unique()))


def split_labels(
    frame: pd.DataFrame, table: pd.DataFrame | None, named: Collection[Any]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table's measures, and the columns that name its rows.

    The participants `table`, and the columns `named` by the user, help to tell ids from numbers.
    """
    column = None if table is None else subject_column(table)
    known_ids = set() if table is None or column is None else set(map(id_key, table[column]))
    first = frame.columns[:1]
    numbering = [
        c for c in first if is_row_names(c) or (c in ("X", "index") and frame[c].is_unique)
    ]
    if frame.columns.has_duplicates and not all(dtype.kind == "f" for dtype in frame.dtypes):
        raise InputError("Several columns of the data have the same name. Rename them.")
    numbering = [c for c in numbering if is_whole(frame[c]) or is_text(frame[c])]
    # A table may have a column for each of 100,000 vertices, so most are judged by their type.
    suspects = [
        (header, frame.iloc[:, i])
        for i, (header, dtype) in enumerate(frame.dtypes.items())
        if dtype.kind != "f"
        or not i
        or header in named
        or (isinstance(header, str) and may_announce_ids(header))
    ]
    labels = [
        header
        for header, values in suspects
        if header in (*named, *numbering)
        or (frame.shape[1] > 1 and _is_label(header, values, known_ids if header in first else ()))
    ]
    # Row numbers name nothing.
    ids = frame[[c for c in labels if c in named or _names_rows(c, frame[c])]]
    for level, header in enumerate(frame.index.names):
        values = pd.Series(frame.index.get_level_values(level), frame.index)
        if header not in ids and (is_text(values) or (header is not None and is_whole(values))):
            ids.insert(level, "id" if header is None and "id" not in ids else header, values)
    is_naming = [c in named or is_id_column(c, v) or v.is_unique for c, v in ids.items()]
    if not any(is_naming):
        # With no ids beside it, a column of text is more likely a mistake than a label.
        labels = [c for c in labels if c not in ids or not is_text(frame[c])]
        ids = ids[[]]
    order = np.argsort(np.logical_not(is_naming), kind="stable")[: ids.shape[1]]
    return frame.drop(columns=labels), ids.iloc[:, order]


def _names_rows(header: Any, values: pd.Series) -> bool:
    is_count = is_running_number(values) and values.iloc[0] in (0, 1)
    return is_id_column(header, values) or not is_count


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
