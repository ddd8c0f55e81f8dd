"""Tell the measures in a table of data from the columns that name its rows."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from fwerbayes.errors import InputError
from fwerbayes.io import ids

_REPEAT_HEADERS = ("ses", "session", "sessionid", "run", "visit", "timepoint", "wave")
# Fewer whole numbers than this follow one another by chance.
_LEAST_RUN = 6


def _is_label(header: Any, values: pd.Series) -> bool:
    if ids.is_id_column(header, values) or ids.plain(header) in _REPEAT_HEADERS:
        return True
    if ids.is_text(values):
        # Such as "12 mm" and #DIV/0! are measures gone wrong.
        return values.notna().any() and values.dropna().astype(str).str.match(r"[^\W\d]").all()
    may_number = ids.is_row_names(header) or ids.plain(header) in ids.NUMBER_HEADERS
    if may_number and ids.is_whole(values) and values.is_unique:
        return True
    is_long = isinstance(header, str) and len(values) >= _LEAST_RUN
    return is_long and ids.is_running_number(values.sort_values())


def _numbers_rows(header: Any, values: pd.Series, table: pd.DataFrame | None) -> bool:
    """Whether the first column has the row names of pandas or R, or the participants' ids."""
    if not (ids.is_whole(values) or ids.is_text(values)):
        return False
    if ids.is_row_names(header) or (header in ("X", "index") and values.is_unique):
        return True
    own, known = set(map(ids.id_key, values)), _known_ids(table)
    # Small whole numbers that repeat may well be counts.
    return len(own) >= _LEAST_RUN and (own == known or (values.is_unique and own < known))


def _known_ids(table: pd.DataFrame | None) -> set[str]:
    if table is None:
        return set()
    if (column := ids.subject_column(table)) is not None:
        return set(map(ids.id_key, table[column]))
    return set() if table.index.name is None else set(map(ids.id_key, table.index))


def _index_holds_ids(values: pd.Series, table: pd.DataFrame | None) -> bool:
    """Whether an index without a name is more than pandas' row numbers."""
    if not ids.is_whole(values) or values.min() == 0:
        return False
    return set(map(ids.id_key, values)) == _known_ids(table)


def _reordered(frame: pd.DataFrame, table: pd.DataFrame | None) -> list[Any]:
    """The columns that the participants table has too, with the same values in another order."""
    if table is None or frame.columns.has_duplicates:
        return []
    return [
        header
        for header in frame.columns.intersection(table.columns)
        if isinstance(header, str)
        and ids.is_whole(own := frame[header])
        and own.is_unique
        and set(own) == set(table[header])
        and list(own) != list(table[header])
    ]


def _label_columns(frame: pd.DataFrame, table: pd.DataFrame | None, named: Collection[Any]) -> list:
    if frame.columns.has_duplicates and any(dtype.kind != "f" for dtype in frame.dtypes):
        raise InputError("Several columns of the data have the same name. Rename them.")
    labels = []
    for i, (header, dtype) in enumerate(frame.dtypes.items() if frame.shape[1] > 1 else ()):
        # There may be a column for each of 100,000 vertices, so most are judged by their type.
        suspect = dtype.kind != "f" or (isinstance(header, str) and ids.may_announce_ids(header))
        if (
            header in named
            or (suspect and _is_label(header, frame.iloc[:, i]))
            or (not i and _numbers_rows(header, frame.iloc[:, 0], table))
        ):
            labels.append(header)
    return labels


def split_labels(
    frame: pd.DataFrame, table: pd.DataFrame | None, named: Collection[Any]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table's measures; and the columns that name its rows, with the ids first.

    The participants `table`, and the columns `named` by the user, help to tell ids from numbers.
    """
    labels = _label_columns(frame, table, named)
    found = frame[labels]
    for level, header in enumerate(frame.index.names):
        values = pd.Series(frame.index.get_level_values(level), frame.index)
        is_label = ids.is_text(values) or (
            _index_holds_ids(values, table) if header is None else ids.is_whole(values)
        )
        if is_label and (header := "id" if header is None else header) not in found:
            found.insert(0, header, values)

    def only_counts(values: pd.Series) -> bool:
        return ids.is_running_number(values) and values.iloc[0] in (0, 1)

    announced = [c for c, values in found.items() if c in named or ids.is_id_column(c, values)]
    if not announced and (announced := _reordered(frame, table)[:1]):
        # Whatever it measures, it shows that position would be wrong.
        found = found.assign(**{announced[0]: frame[announced[0]]})
    found = found[[c for c, values in found.items() if c in announced or not only_counts(values)]]
    naming = announced or [c for c, values in found.items() if values.is_unique]
    if not naming:
        # With no ids beside it, a column of text is more likely a mistake than a label.
        return frame.drop(columns=[c for c in labels if not ids.is_text(frame[c])]), found[[]]
    return frame.drop(columns=labels), found[[*naming, *(c for c in found if c not in naming)]]
