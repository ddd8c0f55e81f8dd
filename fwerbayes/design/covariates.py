"""The columns of a table that a formula reads."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.io import cells
from fwerbayes.io.ids import id_key, is_text, is_whole
from fwerbayes.io.rows import Rows

# In backticks, in Q("..."), or a word that is not a function's name.
_NAMES = re.compile(r"""`([^`]*)`|Q\(\s*(['"])(.*?)\2|([\w.]++)(?!\s*\()""")
# More sites or scanners than this are rare, and so many values are more likely ages.
_MOST_CODES = 30


def _is_wrapped(formula: str, function: str, column: Any) -> bool:
    return bool(re.search(rf"\b{function}\(\s*`?{re.escape(str(column))}`?\s*[,)]", formula))


def formula_columns(formula: str, columns: Iterable[Any]) -> dict[Any, bool]:
    """The columns that a formula names, and whether each may be read as numbers.

    formulaic's own list misses the arguments of poly and the like.
    """
    named = set()
    for quoted, _, argument, word in _NAMES.findall(formula):
        named |= {quoted or argument or word, word.partition(".")[0]}
    return {c: not _is_wrapped(formula, "C", c) for c in columns if c in named}


def _checked(formula: str, rows: Rows, column: Any) -> pd.Series:
    values, where = rows.complete(column), rows.where(column)
    if column == rows.subject:
        # sub-01 and sub-1 are one subject, and get one column.
        return (
            values.map(str).astype(object).groupby(values.map(id_key).to_numpy()).transform("first")
        )
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.remove_unused_categories()
        if is_text(values.cat.categories):
            cells.check_spellings(cells.tidied(values.astype(object)), where)
        return values
    values = values.infer_objects()
    if pd.api.types.is_numeric_dtype(values):
        if not _is_wrapped(formula, "I", column):
            # Sites may well be numbered 1, 2 and 99.
            is_factor = _is_wrapped(formula, "C", column)
            codes = [code for code in cells.MISSING_CODES if not is_factor or code < -1]
            remedy = "" if is_factor else f"If it is a value, write I({column})."
            cells.check_codes(values.to_numpy(float), where, codes, remedy)
        return values.astype(np.int64 if values.dtype.kind in "biu" else np.float64)
    values = cells.tidied(values)
    if not _is_wrapped(formula, "C", column):
        cells.check_groups(values, where, f"Write C({column}) if these are groups.")
    cells.check_spellings(values, where)
    return values


def checked_columns(formula: str, rows: Rows) -> pd.DataFrame:
    used = {name: _checked(formula, rows, name) for name in formula_columns(formula, rows.table)}
    return pd.DataFrame(used, index=rows.table.index)


def is_coded(values: pd.Series) -> bool:
    """Whether a covariate has so few whole values that they may stand for groups."""
    return is_whole(values) and 2 < values.nunique() <= min(_MOST_CODES, len(values) / 3)
