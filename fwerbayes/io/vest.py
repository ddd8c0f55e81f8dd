"""Matrices in files: FSL's VEST format (.mat, .con, .fts, .grp) and plain tables."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, read_text
from fwerbayes.io.tables import SPREADSHEET_SUFFIXES, TABLE_SUFFIXES, is_number, read_table

MATRIX_SUFFIXES = (".mat", ".con", ".fts", ".grp", ".fsgd", *SPREADSHEET_SUFFIXES, *TABLE_SUFFIXES)
_MATRIX = re.compile(r"^\s*/matrix\b", re.IGNORECASE | re.MULTILINE)


def names_file(source: object) -> bool:
    """Whether a value is a path, as opposed to a formula, an expression or a column's name."""
    if not isinstance(source, str):
        return isinstance(source, os.PathLike)
    return source.lower().endswith(MATRIX_SUFFIXES) or os.path.isfile(source)  # noqa: PTH113


def _count(header: str, keys: str, path: str) -> int | None:
    found = re.search(rf"^\s*/({keys})\b(.*)$", header, re.IGNORECASE | re.MULTILINE)
    if found and not re.fullmatch(r"\d{1,9}", found[2].strip()):
        raise InputError(f"{path}: /{found[1]} is {found[2].strip()!r}. Give a whole number.")
    return int(found[2]) if found else None


def _parse(header: str, body: str, path: str) -> pd.DataFrame:
    lines = [line.split() for line in body.split("\n") if line.strip()]
    tokens = [token for line in lines for token in line]
    for token in tokens:
        if not is_number(token) or "," in token or "inf" in token.lower():
            raise InputError(
                f"{path} holds {token!r} after /Matrix. Give only finite numbers, with decimal "
                "points, separated by spaces."
            )
    width = _count(header, "NumWaves", path) or (len(lines[0]) if lines else 1)
    rows = _count(header, "NumPoints", path) or _count(header, "NumContrasts", path)
    if not tokens or len(tokens) != width * (rows or len(tokens) // width):
        raise InputError(
            f"{path} has {len(tokens)} numbers after /Matrix, but its header promises "
            f"{rows or 'whole'} rows of {width}. Correct the header or the rows."
        )
    matrix = pd.DataFrame(np.array(tokens, float).reshape(-1, width))
    named = re.findall(r"^\s*/ContrastName(\d{1,9})(.*)$", header, re.IGNORECASE | re.MULTILINE)
    # If a number is repeated, its first name holds.
    names = {int(number) - 1: name.strip().strip('"').strip() for number, name in named[::-1]}
    return matrix.set_axis([names.get(row, "") for row in range(len(matrix))])


def read_vest_or_table(source: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a VEST file or a table. A VEST file's index holds its rows' names, or ""."""
    path = os.fspath(Path(source).expanduser())
    if not path.lower().endswith(SPREADSHEET_SUFFIXES):
        parts = _MATRIX.split(read_text(path), maxsplit=1)
        if len(parts) == 2:
            return _parse(parts[0], parts[1], path)
        if parts[0].lstrip().lower().startswith(("/num", "/contrastname")):
            raise InputError(f"{path} has no /Matrix line. Put one before the numbers.")
    return read_table(path)
