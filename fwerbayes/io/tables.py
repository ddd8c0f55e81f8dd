"""Read text tables as people save them."""

import csv
import io
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, listing, read_text
from fwerbayes.io.ids import is_id_column, is_text, may_announce_ids

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat")
SPREADSHEET_SUFFIXES = (".xls", ".xlsx", ".ods")
MISSING = frozenset(("", "n/a", "na", "nan", "#n/a", "null", "."))
MEND_NUMBER = "Correct the value, or remove the column"
_NUMBER = re.compile(r"[+-]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|inf(?:inity)?)", re.I)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def is_table_file(source: Any) -> bool:
    is_path = isinstance(source, str | os.PathLike)
    return is_path and os.fspath(source).lower().endswith(TABLE_SUFFIXES)


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def is_missing(text: str) -> bool:
    return text.lower() in MISSING


def _separator(text: str) -> str:
    """The first separator that most lines hold."""
    lines = [re.sub(r'"[^"]*"', "x", line).strip() for line in text.split("\n", 200)[:200]]
    lines = [line for line in lines if line]
    for separator in "\t;|, ":
        if 2 * sum(separator in line for line in lines) > len(lines):
            # One column of numbers with decimal commas, under a plain name.
            if separator == "," and "," not in lines[0] and all(map(is_number, lines[1:])):
                break
            return separator
    return "\t"


def _split(text: str, separator: str, path: str) -> pd.DataFrame:
    """The rows that are not empty, indexed by their numbers. A short row ends in nulls."""
    if separator == " ":
        text = "\n".join(line.strip() for line in text.replace("\t", " ").split("\n"))
    widest = max(line.count(separator) for line in text.split("\n")) + 1
    try:
        cells = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            names=range(widest),
            index_col=False,
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            engine="python",  # The other cannot tell a short row from empty cells.
        )
    except (pd.errors.ParserError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}. Check its quotes.") from None
    cells = pd.DataFrame(_strip(cells.to_numpy()), cells.index + 1, dtype=object)
    return cells[cells.to_numpy().astype(bool).any(axis=1)]


_strip = np.frompyfunc(lambda cell: cell.strip() if isinstance(cell, str) else None, 1, 1)


def _are_row_numbers(column: np.ndarray) -> bool:
    return list(column) == [str(row + 1) for row in range(len(column))]


def _cells(path: str) -> tuple[np.ndarray, str]:
    """The table's cells as text, without comments, titles and empty rows or columns."""
    if Path(path).suffix.lower() in SPREADSHEET_SUFFIXES:
        raise InputError(f"{path} is a spreadsheet. Save it as CSV (UTF-8) and give that file.")
    text = read_text(path).replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")
    if re.search(r"^\s*GroupDescriptorFile\b", text[:2000], re.IGNORECASE | re.MULTILINE):
        variables = re.search(r"(?im)^\s*Variables[ \t]+(.*\S)", text)
        slopes = f" * ({' + '.join(variables[1].split())})" if variables else ""
        raise InputError(
            f"{path} is an FSGD file. Save its Input lines as a table, with columns for the id, "
            f"the group and each variable, and give the formula 'group{slopes}'."
        )
    text = re.sub(r"\A\"?sep=.\"?$|^#(?!N/A)(?=\s|#).*$", "", text, flags=re.MULTILINE)
    separator = _separator(text)
    rows = _split(text, separator, path) if text.strip() else pd.DataFrame()
    if rows.empty:
        raise InputError(f"{path} is empty. Give a table with a row for each observation.")
    cells, lines = rows.to_numpy(), rows.index
    counts = cells.astype(bool).sum(axis=1)
    if np.bincount(counts).argmax() > 1:
        while counts[0] == 1 and cells[0, 0] and not is_number(cells[0, 0]):
            cells, lines, counts = cells[1:], lines[1:], counts[1:]
    filled = cells.astype(bool)
    if separator == "\t" and filled[0, 0] and not np.ptp(counts) and not is_number(cells[0, 0]):
        # Every row is complete, so any further tabs only align the columns.
        return cells[filled].reshape(len(cells), -1), separator
    lengths = pd.notna(cells).sum(axis=1)
    width = np.bincount(lengths).argmax()
    if lengths[0] == width - 1 and _are_row_numbers(cells[1:, 0]) and not is_number(cells[0, 0]):
        # R's write.table gives its row names no header, not even an empty one.
        cells = np.vstack([["", *cells[0, :-1]], cells[1:]])
        filled, lengths = cells.astype(bool), pd.notna(cells).sum(axis=1)
    used = np.flatnonzero(filled[:, :width].any(axis=0))
    for row in np.flatnonzero((lengths <= used.max(initial=0)) | filled[:, width:].any(axis=1))[:1]:
        raise InputError(
            f"{path}, line {lines[row]} has {lengths[row]} values, but most lines have {width}: "
            f"{listing(cells[row, : lengths[row]], 4)}. Remove titles and notes, write n/a for a "
            "missing value, and quote values that hold the separator."
        )
    return cells[:, used], separator


def _typed(column: Any, name: Any, path: str, commas_are_decimal: bool) -> Any:
    """Numbers, if every cell is one or is missing. Ids stay text, so that 01 keeps its zero."""
    cells = [None if cell.lower() in MISSING else cell for cell in column]
    present = [cell for cell in cells if cell is not None]
    # Past 15 digits, floats lose the last.
    too_long = present and all(cell.isdigit() and len(cell) > 15 for cell in present)
    if not all(map(_NUMBER.fullmatch, present)) or too_long:
        return pd.array(cells, object)
    with_comma = [cell for cell in present if "," in cell]
    if with_comma and (not commas_are_decimal or any("." in cell for cell in present)):
        raise InputError(
            f"{path}: in the column {name!r}, the comma in {with_comma[0]!r} could mark decimals "
            "or thousands. Write numbers with a decimal point and no thousands separator."
        )
    numbers = np.array([float(cell.replace(",", ".")) if cell else np.nan for cell in cells])
    if may_announce_ids(name) and is_id_column(name, pd.Series(numbers)):
        return pd.array(cells, object)
    whole = all(cell.lstrip("+-").isdigit() and len(cell) < 16 for cell in column)
    return numbers.astype(np.int64) if whole else numbers


def _frame(cells: np.ndarray, names: list[Any], path: str, separator: str) -> pd.DataFrame:
    commas_are_decimal = separator == ";" or any(
        "," in cell and is_number(cell) and not _THOUSANDS.fullmatch(cell) for cell in cells.flat
    )
    columns = zip(names, cells.T, strict=True)
    return pd.DataFrame({n: _typed(column, n, path, commas_are_decimal) for n, column in columns})


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _with_header(cells: np.ndarray, path: str, separator: str) -> pd.DataFrame:
    # Tables that were joined with cat repeat their header.
    names, body = list(cells[0]), cells[(cells != cells[0]).any(axis=1)]
    if not len(body):
        raise InputError(f"{path} has a header but no rows. Add a row for each observation.")
    texts = [i for i, name in enumerate(names) if not is_number(name) and not is_missing(name)]
    if texts and all(_shape(names[i]) in map(_shape, body[:, i]) for i in texts):
        raise InputError(
            f"The first row of {path}, {listing(names, 3)}, looks like the rows below it. Add a "
            "row that names the columns."
        )
    if not names[0]:  # The row names of pandas and R.
        is_numbered = all(cell.isdigit() for cell in body[:, 0])
        # pandas adds such a column each time that a table is read and saved.
        unnamed = f"Unnamed: 0.{len(names)}" if "Unnamed: 0" in names else "Unnamed: 0"
        names[0] = unnamed if is_numbered or "id" in names else "id"
    if (index := pd.Index(names)).has_duplicates:
        raise InputError(
            f"{path} has several columns named {listing(index[index.duplicated()].unique())}. "
            "Give each column its own name in the first row."
        )
    return _frame(body, names, path, separator)


def _has_header(top: list[str]) -> bool:
    """pandas numbers the columns that have no names."""
    numbered = [str(i) for i in range(len(top))]
    is_numbered = (len(top) > 2 and top == numbered) or top == ["", *numbered[:-1]]
    return is_numbered or not all(is_number(cell) or is_missing(cell) for cell in top)


def _could_be_names(matrix: np.ndarray) -> bool:
    """Whether the first row of numbers is unlike the rest, as labels or times of columns are."""
    top, body = matrix[0], matrix[1:]
    if len(body) < 3 or len(set(top)) < len(top) or np.isnan(top).any():
        return False
    steps = np.diff(matrix, axis=1)
    low, high = np.fmin.reduce(body), np.fmax.reduce(body)
    apart = np.maximum(low - top, top - high) > 2 * (high - low)
    whole: Any = (matrix % 1 == 0).all(axis=1)
    even = np.isclose(steps, steps[:, :1]).all(axis=1) & (len(top) > 2)
    rising = (steps > 0).all(axis=1) & (len(top) > 7)
    likenesses = np.array([whole, even, rising])
    only_top = likenesses[:, 0] & ~likenesses[:, 1:].any(axis=1)
    # A lone number is whole by chance, so it must lie apart too.
    return bool((len(top) > 1 and only_top.any()) or (whole[0] and 2 * apart.sum() > len(top)))


def read_table(source: str | os.PathLike[str], *, measures: bool = False) -> pd.DataFrame:
    """Read a table with tabs, semicolons, commas or spaces, or a bare matrix of numbers.

    The columns of a table of `measures` may have numbers for names, as an atlas's regions do.
    """
    path = os.fspath(Path(source).expanduser())
    cells, separator = _cells(path)
    if _has_header(list(cells[0])):
        return _with_header(cells, path, separator)
    frame = _frame(cells, list(range(cells.shape[1])), path, separator)
    is_numeric = measures and not any(is_text(values) for _, values in frame.items())
    with np.errstate(invalid="ignore"):
        if is_numeric and _could_be_names(frame.to_numpy(float)):
            raise InputError(
                f"The first row of {path}, {listing(cells[0], 3)}, could name the columns or be an "
                "observation. Give the file a header with a letter in it, such as an id column's."
            )
    return frame


def retyped(part: pd.DataFrame) -> pd.DataFrame:
    """Some rows of a table that was read: text in the other rows no longer decides their types."""
    part = part.copy()
    for name, values in part.items():
        cells = (
            [cell if isinstance(cell, str) else "" for cell in values] if is_text(values) else []
        )
        if cells and not any("," in cell for cell in cells):
            part[name] = _typed(cells, name, "", False)
    return part


def numeric_matrix(frame: pd.DataFrame, name: str, remedy: str = MEND_NUMBER) -> np.ndarray:
    """The table as numbers, with NaN for what is missing."""
    for column, values in frame.select_dtypes(exclude=["number", "bool"]).items():
        text = values[pd.to_numeric(values, errors="coerce").isna() & values.notna()]
        words = [value for value in text if not is_number(str(value))] or list(text)
        if words:
            raise InputError(
                f"In {name}, the column {column!r} holds {words[0]!r}, which is not a number. "
                f"{remedy}."
            )
    dtype = np.float32 if (frame.dtypes == np.float32).all() else np.float64
    return frame.to_numpy(dtype, na_value=np.nan)
