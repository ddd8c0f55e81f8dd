"""Tables in memory, and those that are matched to the observations."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, listing
from fwerbayes.io.images import is_path
from fwerbayes.io.matching import file_columns, match_rows
from fwerbayes.io.observations import Observations
from fwerbayes.io.tables import id_column, numeric_matrix, retyped
from fwerbayes.io.vest import names_file, read_matrix
from fwerbayes.provenance import RowsMatched


@dataclass(frozen=True, eq=False)
class Table:
    """A user's table, and a name for messages."""

    frame: pd.DataFrame
    name: str

    @classmethod
    def read(cls, source: Any, role: str) -> "Table":
        if is_path(source):
            return cls(read_matrix(source), os.fspath(source))
        try:
            frame = pd.DataFrame(source)
        except (TypeError, ValueError):
            raise InputError(f"Cannot use {role}. Give a DataFrame, a matrix or a file.") from None
        if frame.columns.has_duplicates:
            raise InputError(f"In {role}, several columns have the same name. Rename them.")
        return cls(frame, role)

    def column(self, name: str) -> Any:
        """The label of a BIDS column, however it was capitalised; None if it is absent."""
        plain = {str(label).strip().lower().replace(" ", "_"): label for label in self.frame}
        return plain.get(name)

    def numbers(self, labels: list[Any], remedy: str) -> np.ndarray:
        values = numeric_matrix(self.frame[labels], self.name).astype(np.float64)
        for row, column in np.argwhere(~np.isfinite(values))[:1]:
            raise InputError(
                f"In {self.name}, row {row + 1} has no value for {labels[column]!r}. {remedy}."
            )
        return values

    def per_scan(self, n_scans: int, prefix: str, remedy: str) -> pd.DataFrame:
        """The table as regressors, with a row for each scan."""
        if len(self.frame) != n_scans:
            raise InputError(
                f"There are {len(self.frame)} rows in {self.name}, but {n_scans} scans in its "
                f"run. {remedy}."
            )
        labels = list(self.frame)
        names = [c if isinstance(c, str) else f"{prefix}{i}" for i, c in enumerate(labels, 1)]
        return pd.DataFrame(self.numbers(labels, "Fill it in, or remove the column"), columns=names)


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
        order, matched_by = match_rows(frame, data, name)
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


def read_contrast_files(given: Any, reserved: Collection[str]) -> Any:
    """The contrasts with each file's table in its place. `reserved` names are never files."""
    if isinstance(given, Mapping):
        return {name: read_contrast_files(item, reserved) for name, item in given.items()}
    if isinstance(given, list | tuple):
        return [read_contrast_files(item, reserved) for item in given]
    return Table.read(given, "") if names_file(given) and given not in reserved else given
