"""Tables in memory, and those that are matched to the observations."""

import os
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, listing
from fwerbayes.io import cells
from fwerbayes.io.file_columns import NO_ROW, file_columns
from fwerbayes.io.ids import is_row_names, is_text, names_subjects, plain, subject_column
from fwerbayes.io.matching import POSITION, Matcher
from fwerbayes.io.observations import Inventory
from fwerbayes.io.tables import MEND_NUMBER, MISSING, numeric_matrix, retyped
from fwerbayes.io.vest import names_file, read_vest_or_table
from fwerbayes.provenance import RowsMatched


@dataclass(frozen=True, eq=False)
class Table:
    """A user's table, and a name for messages."""

    frame: pd.DataFrame
    name: str
    from_file: bool = False

    @classmethod
    def read(cls, source: Any, role: str) -> Self:
        """`role` is what messages call a table that is not a file."""
        if isinstance(source, str | os.PathLike):
            if not names_file(source):
                raise InputError(f"There is no file {source}. Check the path.")
            return cls(read_vest_or_table(source), os.fspath(source), from_file=True)
        try:
            is_named = source is None or isinstance(source, pd.DataFrame | pd.Series | Mapping)
            is_records = isinstance(source, list) and any(
                isinstance(r, Mapping) for r in source[:1]
            )
            frame = pd.DataFrame(source if is_named or is_records else np.asarray(source))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Cannot use {role} ({error}). Give a table, a matrix or a file."
            ) from None
        if frame.columns.has_duplicates:
            repeated = listing(frame.columns[frame.columns.duplicated()])
            raise InputError(f"In {role}, several columns are named {repeated}. Rename them.")
        return cls(frame, role)

    def with_index(self) -> tuple[pd.DataFrame, list[Any]]:
        """The table with its index as columns, unless that only counts rows; and their names."""
        index, frame, added = self.frame.index, self.frame.reset_index(drop=True), []
        is_count = index.equals(pd.RangeIndex(len(index))) and index.name is None
        # The index of a VEST file holds the names of contrasts.
        for level, header in enumerate([] if is_count or self.from_file else index.names):
            header = "the index" + "'" * level if header is None else header
            if header not in frame:
                frame[header] = index.get_level_values(level)
                added.append(header)
        for header in frame.columns[frame.dtypes == np.dtype(object)]:
            if not all(isinstance(cell, Hashable) for cell in frame[header]):
                frame[header] = frame[header].astype(str)
        return frame, added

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
    """A table with a row for each observation. `order` gives their positions in `source`.

    `used` are the columns that the analysis reads. `subject` is the column that says whose each
    row is, and `labels` is what to call each row. `n_unmatched` rows of `source` have no data.
    """

    table: pd.DataFrame
    source: Table
    order: np.ndarray
    matched_by: tuple[Any, ...]
    used: list[Any]
    subject: Any
    labels: list[str]
    id_column: Any = None
    n_unmatched: int = 0

    @classmethod
    def matched_to(
        cls,
        source: Table,
        data: Inventory,
        *,
        used: Mapping[Any, bool] | None = None,
        match: Any = None,
        drop: bool = False,
        ordered: bool = False,
    ) -> Self:
        """`used` says of each column that is read whether it may be read as numbers.

        Without it, the table is a matrix: all its columns are read but those that name its rows.
        """
        frame, index = source.with_index()
        subject = subject_column(frame)
        if used is None:
            naming = [*index, *file_columns(frame), *filter(is_row_names, frame), match]
            plainly_ids = names_subjects(subject) or plain(subject) == "id"
            naming += [subject] if subject and (plainly_ids or is_text(frame[subject])) else []
            read = {column: True for column in frame if column not in naming}
        else:
            read = {column: numeric for column, numeric in used.items() if column in frame}
        measured = [column for column, numeric in read.items() if numeric]
        matcher = Matcher(frame, source.name, data, read, measured, index, drop, ordered)
        order, matched_by, id_column = matcher.rows(match)
        if not matched_by and match != POSITION:
            _check_same_index(source, data)
        if used is None:
            ids = [c for c in matched_by if is_text(frame[c]) or c == subject]
            # A list of labels may be the ids themselves.
            read = {c: True for c in read if c not in ids} or dict.fromkeys(source.frame, True)
        labels = data.names if data.labels else [f"row {row + 1}" for row in order]
        table = frame.reindex(order).reset_index(drop=True)
        if subject is not None:
            ids = [str(value) for value in frame[subject].astype(object).reindex(order).fillna("")]
            pairs = zip(ids, labels, strict=True)
            labels = [f"{i} ({f})" if i and data.files else i or f for i, f in pairs]
        n_unmatched = len(frame) - np.unique(order[order != NO_ROW]).size
        matched = cls(table, source, order, matched_by, list(read), subject, labels)
        return replace(matched, id_column=id_column, n_unmatched=n_unmatched)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def matched(self) -> RowsMatched:
        return RowsMatched(self.name, tuple(map(str, self.matched_by)), self.n_unmatched)

    def _absent(self, column: Any) -> np.ndarray:
        values = self.table[column]
        absent = values.isna() | values.isin([np.inf, -np.inf])
        if is_text(values):
            # In a DataFrame, NA may be a group.
            absent |= values.astype(str).str.strip().str.lower().isin(MISSING - {"na", "null"})
        return absent.to_numpy()

    @property
    def incomplete_columns(self) -> list[Any]:
        return [column for column in self.used if self._absent(column)[self.order != NO_ROW].any()]

    @property
    def is_complete(self) -> np.ndarray:
        """Which observations have a row, with a value in every column that is used."""
        has_ids = self.subject is not None and self.table[self.subject].notna().any()
        needed = [*self.used, *[self.subject] * bool(has_ids)]
        return ~np.any([self.order == NO_ROW, *map(self._absent, needed)], axis=0)

    def take(self, keep: np.ndarray) -> Self:
        order, frame = self.order[keep], self.source.with_index()[0]
        table = frame.iloc[order].reset_index(drop=True)
        if self.source.from_file and np.unique(order).size < len(frame):
            table = retyped(table)
        labels = [label for label, kept in zip(self.labels, keep, strict=True) if kept]
        return replace(self, table=table, order=order, labels=labels)

    def complete(self, column: Any) -> pd.Series:
        """A column that has a value for every observation."""
        absent = np.flatnonzero(self._absent(column))
        if absent.size:
            raise InputError(
                f"In {self.name}, the column {column!r} has no value for "
                f"{listing((self.labels[row] for row in absent), 4)}. Fill it in, or leave out "
                "those observations with missing='drop'."
            )
        return self.table[column]

    def where(self, column: Any) -> cells.Where:
        return partial(self._cell, column)

    def _cell(self, column: Any, row: int) -> str:
        value = str(self.table[column][row]).removesuffix(".0")
        return f"In {self.name}, the column {column!r} holds {value!r} for {self.labels[row]}"

    def numbers(self, remedy: str = MEND_NUMBER) -> np.ndarray:
        """The used columns."""
        for column in self.used:
            self.complete(column)
        return numeric_matrix(self.table[self.used], self.name, remedy).astype(np.float64)


def _check_same_index(source: Table, data: Inventory) -> None:
    """pandas would align two tables by their row numbers, where we would go by position."""
    ours, theirs = source.frame.index, None if data.ids is None else data.ids.index
    if (
        theirs is not None
        and not ours.equals(theirs)
        and ours.sort_values().equals(theirs.sort_values())
    ):
        raise InputError(
            f"The index of {source.name} runs {listing(ours, 3)}, and that of the data "
            f"{listing(theirs, 3)}, so it is unclear which rows go together. Give both an id "
            "column, or sort both by their index, or give match='position'."
        )


def read_contrast_files(given: Any, reserved: Collection[str]) -> Any:
    """The contrasts with each file's table in its place. `reserved` names are never files."""
    if isinstance(given, Mapping):
        return {name: read_contrast_files(item, reserved) for name, item in given.items()}
    if isinstance(given, list | tuple):
        return [read_contrast_files(item, reserved) for item in given]
    return Table.read(given, "") if names_file(given) and given not in reserved else given
