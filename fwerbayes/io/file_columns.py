"""Columns of a table that hold the names of the observations' files."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.io.ids import is_text
from fwerbayes.io.labels import IMAGE_EXTENSION, absolute_parts, path_parts

NO_ROW = -1
_FILE_COLUMN = re.compile(r"(input)?(file|image|img|map)?_?(name|path)?s?", re.IGNORECASE)


def file_columns(table: pd.DataFrame) -> list[Any]:
    return [
        name
        for name, values in table.items()
        if is_text(values)
        and (
            any(IMAGE_EXTENSION.search(str(value)) for value in values[:20])
            or (str(name).lower() not in ("", "name") and _FILE_COLUMN.fullmatch(str(name)))
        )
    ]


def rows_of_files(values: pd.Series, files: Sequence[str]) -> np.ndarray:
    """For each file, the row whose path shares the longest ending with it and with no other."""
    rows_ending = defaultdict(list)
    for row, parts in enumerate(map(path_parts, values)):
        for start in range(len(parts)):
            rows_ending[parts[start:]].append(row)
    best = []
    for parts in map(absolute_parts, files):
        ending = next((e for i in range(len(parts)) if (e := parts[i:]) in rows_ending), ())
        found = rows_ending.get(ending, [])
        best.append((found[0] if len(found) == 1 else NO_ROW, len(ending)))
    counts, longest = Counter(best), dict(sorted(best))
    return np.array(
        [row if counts[row, n] == 1 and n == longest[row] else NO_ROW for row, n in best]
    )
