"""Read text tables as people save them, and write them so that text stays text."""

import csv
import io
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, listing, read_text

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat")
_MISSING = frozenset(("", "n/a", "na", "nan", "#n/a", "null", "."))
_ID_NAME = re.compile(r"(participant|subject|subj|sub|sbj)s?(id|label|code|number|no|name)?|id")
_NUMBER = re.compile(r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def is_table_file(source: Any) -> bool:
    is_path = isinstance(source, str | os.PathLike)
    return is_path and os.fspath(source).lower().endswith(TABLE_SUFFIXES)


def id_column(table: pd.DataFrame) -> Any:
    """The column that identifies subjects, or None. BIDS's is first choice, a plain "id" last."""
    plain = {name: re.sub(r"[\W_]", "", str(name).lower()) for name in table.columns}
    found = [name for name, text in plain.items() if _ID_NAME.fullmatch(text)]
    return min(
        found, key=lambda name: {"participantid": 0, "id": 2}.get(plain[name], 1), default=None
    )


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def _split(text: str, separator: str, path: str) -> list[tuple[int, list[str]]]:
    """The rows that are not empty, each with its line number."""
    if separator == " ":
        text = "\n".join(line.strip() for line in text.replace("\t", " ").split("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
    return [(line, cells) for line, cells in rows if any(cells)]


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


def _cells(path: str) -> tuple[list[list[str]], str]:
    """The table's cells, without comments, titles and empty rows or columns."""
    text = read_text(path).replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")
    text = re.sub(r"\A\"?sep=.\"?$|^#(?!N/A)(?=\s|#).*$", "", text, flags=re.MULTILINE)
    separator = _separator(text)
    rows = _split(text, separator, path)
    if not rows:
        raise InputError(f"{path} is empty. Give a table with a row for each observation.")
    filled = [sum(map(bool, cells)) for _, cells in rows]
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    if Counter(filled).most_common(1)[0][0] > 1:
        while filled[0] == 1 and rows[0][1][0] and not is_number(rows[0][1][0]):
            rows, filled = rows[1:], filled[1:]
    used = max(i + 1 for _, cells in rows for i, cell in enumerate(cells[:width]) if cell)
    for line, cells in rows:
        if len(cells) < used or any(cells[width:]):
            raise InputError(
                f"{path}, line {line} has {len(cells)} values, but most lines have {width}: "
                f"{listing(cells, 4)}. Remove titles and notes, write n/a for a missing value, "
                "and quote values that hold the separator."
            )
    columns = zip(*(cells[:used] for _, cells in rows), strict=True)
    return [list(column) for column in columns if any(column)], separator


def _typed(column: list[str], name: Any, path: str, commas_are_decimal: bool) -> Any:
    present = [cell for cell in column if not is_missing(cell)]
    if not all(map(is_number, present)):
        return pd.Series([None if is_missing(cell) else cell for cell in column], dtype=object)
    with_comma = [cell for cell in present if "," in cell]
    dotted = any("." in cell for cell in present)
    if with_comma and (dotted or not commas_are_decimal):
        raise InputError(
            f"{path}: in the column {name!r}, the comma in {with_comma[0]!r} could mark decimals "
            "or thousands. Write numbers with a decimal point and no thousands separator."
        )
    numbers = np.array([np.nan if is_missing(c) else float(c.replace(",", ".")) for c in column])
    whole = all(cell.lstrip("+-").isdigit() and len(cell) < 16 for cell in column)
    return numbers.astype(np.int64) if whole else numbers


def read_table(source: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a table with tabs, semicolons, commas or spaces, and with or without a header.

    Columns of numbers become numeric. Ids stay text, so that 01 keeps its zero.
    """
    path = os.fspath(source)
    if Path(path).suffix.lower() in (".xls", ".xlsx", ".ods"):
        raise InputError(f"{path} is a spreadsheet. Save it as CSV (UTF-8) and give that file.")
    columns, separator = _cells(path)
    top = [column[0] for column in columns]
    numbered = [str(i) for i in range(len(top))]
    names: list[Any] = list(range(len(top)))
    if (
        not all(is_number(cell) or is_missing(cell) for cell in top)
        or (len(top) > 2 and top == numbered)
        or top == ["", *numbered[:-1]]
    ):
        names, columns = list(top), [column[1:] for column in columns]
        if not names[0]:  # The row names of pandas and R.
            if all(cell.isdigit() for cell in columns[0]):
                names, columns = names[1:], columns[1:]
            else:
                names[0] = "row" if id_column(pd.DataFrame(columns=names)) else "id"
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(
            f"{path} has several columns named {listing(repeated)}. Give each column its own "
            "name in the first row."
        )
    if not columns or not columns[0]:
        raise InputError(f"{path} has a header but no rows. Add a row for each observation.")
    commas_are_decimal = separator == ";" or any(
        "," in cell and is_number(cell) and not _THOUSANDS.fullmatch(cell)
        for column in columns
        for cell in column
    )
    identifier = id_column(pd.DataFrame(columns=names))
    return pd.DataFrame(
        {
            name: pd.Series([None if is_missing(cell) else cell for cell in column], dtype=object)
            if name == identifier
            else _typed(column, name, path, commas_are_decimal)
            for name, column in zip(names, columns, strict=True)
        }
    )


def retyped(part: pd.DataFrame) -> pd.DataFrame:
    """Some rows of a table that was read: text in the other rows no longer decides their types."""
    part = part.copy()
    for name, values in part.select_dtypes(exclude=["number", "bool"]).items():
        if name != id_column(part):
            cells = [cell if isinstance(cell, str) else "" for cell in values]
            if not any("," in cell for cell in cells):
                part[name] = _typed(cells, name, "", False)
    return part


def numeric_matrix(frame: pd.DataFrame, name: str) -> np.ndarray:
    """The table as numbers, with NaN for what is missing."""
    for column, values in frame.select_dtypes(exclude=["number", "bool"]).items():
        text = values[pd.to_numeric(values, errors="coerce").isna() & values.notna()]
        words = [value for value in text if not is_number(str(value))] or list(text)
        if words:
            raise InputError(
                f"In {name}, the column {column!r} holds {words[0]!r}, which is not a number. "
                "Correct the value, or remove the column."
            )
    dtype = np.float32 if (frame.dtypes == np.float32).all() else np.float64
    return frame.to_numpy(dtype, na_value=np.nan)
