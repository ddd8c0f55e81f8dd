"""Designs, and the tables that describe the observations."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, listing
from fwerbayes.io.matching import file_columns, pair_rows
from fwerbayes.io.vest import names_file, read_matrix
from fwerbayes.provenance import Fact, RowsMatched
from fwerbayes.spaces import Observations
from fwerbayes.spaces.tables import id_column, numeric_matrix, retyped


@dataclass(frozen=True, eq=False)
class Design:
    """A matrix with named columns. A formula adds the rest.

    terms: each term's columns. meanings: what each column estimates, in words.
    mean: the weights that give the mean over all observations, where the design has one.
    levels: each factor's levels. level_mean: the weights that give the mean of a factor's level.
    tested: the terms to test when no contrast is given.
    """

    matrix: np.ndarray
    columns: tuple[str, ...]
    terms: Mapping[str, list[int]] = field(default_factory=dict)
    meanings: Mapping[str, str] = field(default_factory=dict)
    mean: np.ndarray | None = None
    levels: Mapping[str, list[Any]] = field(default_factory=dict)
    level_mean: Callable[[str, Any], np.ndarray] | None = None
    tested: tuple[str, ...] = ()
    facts: tuple[Fact, ...] = ()


@dataclass(frozen=True, eq=False)
class Rows:
    """A table with a row for each observation. `order` gives their places in `source`."""

    table: pd.DataFrame
    name: str
    source: pd.DataFrame
    order: np.ndarray
    matched_by: tuple[str, ...]
    labels: list[str]

    @classmethod
    def read(cls, source: Any, data: Observations, role: str) -> "Rows":
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else f"the {role}"
        frame = _as_frame(source, name)
        order, matched_by = pair_rows(frame, data, name)
        table = frame.iloc[order].reset_index(drop=True)
        if len(table) < len(frame) and names_file(source):
            table = retyped(table)
        labels = list(data.files or data.ids or [f"row {row + 1}" for row in order])
        identifier = id_column(table)
        rows = cls(table, name, frame, order, matched_by, labels)
        if identifier is not None:
            ids = [str(value) for value in rows.complete(identifier)]
            labels[:] = (
                [f"{i} ({f})" for i, f in zip(ids, labels, strict=True)] if data.files else ids
            )
        return rows

    @property
    def measures(self) -> pd.DataFrame:
        """The table without the columns that only identify its rows."""
        naming = [id_column(self.table), *file_columns(self.table)]
        return self.table[[name for name in self.table if name not in naming]]

    @property
    def matched(self) -> RowsMatched:
        return RowsMatched(self.name, self.matched_by, len(self.source) - len(self.table))

    def complete(self, column: Any) -> pd.Series:
        """A column that has a value for every observation."""
        values = self.table[column]
        absent = np.flatnonzero(values.isna() | values.isin([np.inf, -np.inf, "n/a", "N/A", ""]))
        if absent.size:
            raise InputError(
                f"In {self.name}, the column {column!r} has no value for "
                f"{listing((self.labels[row] for row in absent), 4)}. Fill it in, or leave out "
                "the data of those observations."
            )
        return values

    def numbers(self) -> np.ndarray:
        for column in self.measures:
            self.complete(column)
        return numeric_matrix(self.measures, self.name).astype(np.float64)


def _as_frame(source: Any, name: str) -> pd.DataFrame:
    if isinstance(source, str | os.PathLike):
        if not names_file(source):
            raise InputError(f"There is no file {source}. Check the path.")
        return read_matrix(source)
    try:
        is_named = isinstance(source, pd.DataFrame | pd.Series | Mapping)
        frame = pd.DataFrame(source if is_named else np.asarray(source))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Cannot use {name} ({error}). Give a table or matrix with a row for each observation."
        ) from None
    if frame.columns.has_duplicates:
        repeated = listing(frame.columns[frame.columns.duplicated()])
        raise InputError(f"{name} has several columns named {repeated}. Rename them.")
    if id_column(frame) is None and id_column(pd.DataFrame(columns=frame.index.names)):
        return frame.reset_index()
    return frame


def matrix_design(rows: Rows) -> Design:
    """The numbers as they are. Columns without names are x1, x2, ..."""
    matrix, given = rows.numbers(), rows.measures.columns
    if not matrix.any():
        raise InputError(f"{rows.name} has no column that is not all zeros. Check the design.")
    names = [name if isinstance(name, str) else f"x{i + 1}" for i, name in enumerate(given)]
    only_mean = matrix.shape[1] == 1 and np.all(matrix == 1)
    return Design(matrix, tuple(names), meanings={names[0]: "the mean"} if only_mean else {})
