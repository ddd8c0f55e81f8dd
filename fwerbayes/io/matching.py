"""Match the rows of a table to the observations."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, listing
from fwerbayes.io.observations import Observations
from fwerbayes.io.tables import id_column

Words = tuple[str, ...]
# The word before a key, or its distance from the name's start or end; and any word that follows
# it with no separator, so that sub-1a is not taken for sub-1.
Place = tuple[str | int, str]

_WORD = r"[^\W\d_]+|\d+"
_EXTENSION = re.compile(r"\.(nii|img|hdr|mgz|mgh|gii|head|brik|mnc)(\.gz|\.bz2)?$", re.IGNORECASE)
_FILE_COLUMN = re.compile(r"(input)?(file|image|img|map)?_?(name|path)?s?", re.IGNORECASE)
_SUBJECT_WORDS = ("sub", "subj", "subject", "participant")
_REPEAT_WORDS = ("ses", "vis", "time", "tp", "run", "cond", "wave", "scan", "task")
_RENAME = "Correct the table, or add a column that holds each image's file name."


def _words(text: str) -> Words:
    """Runs of letters and of digits, with no regard to case or leading zeros."""
    runs = re.findall(_WORD, text.casefold())
    return tuple(run.lstrip("0") or "0" if run.isdigit() else run for run in runs)


def _key(value: Any) -> Words:
    words = _words(re.sub(r"^(\d+)\.0$", r"\1", str(value)))
    return words[1:] if len(words) > 1 and words[0] in _SUBJECT_WORDS else words


def _parts(path: Any) -> tuple[str, ...]:
    """A path's folders and stem, last first."""
    parts = PurePosixPath(_EXTENSION.sub("", str(path)).replace("\\", "/")).parts
    return tuple(part for part in parts[::-1] if part != "..")


def file_columns(table: pd.DataFrame) -> list[Any]:
    text = table.select_dtypes(exclude=["number", "bool"])
    return [
        name
        for name, values in text.items()
        if any(_EXTENSION.search(str(value)) for value in values)
        or (str(name).lower() not in ("", "name") and _FILE_COLUMN.fullmatch(str(name)))
    ]


def _by_file(values: pd.Series, files: Sequence[str]) -> list[int | None]:
    """For each file, the one row whose path shares the longest ending with it."""
    rows_ending = defaultdict(list)
    for row, value in enumerate(values):
        parts = _parts(value)
        for length in range(1, len(parts) + 1):
            rows_ending[parts[:length]].append(row)
    rows = []
    for file in files:
        parts = _parts(os.path.abspath(file))  # noqa: PTH100
        endings = (parts[:length] for length in range(len(parts), 0, -1))
        found = next((rows_ending[ending] for ending in endings if ending in rows_ending), [])
        rows.append(found[0] if len(found) == 1 else None)
    return rows


def _distinguishing(files: Sequence[str]) -> list[str]:
    """The paths without the folders that they all share."""
    paths = [_parts(os.path.abspath(file))[::-1] for file in files]  # noqa: PTH100
    while all(len(path) > 1 and path[0] == paths[0][0] for path in paths):
        paths = [path[1:] for path in paths]
    return ["/".join(path) for path in paths]


def _readings(files: Sequence[str], keys: set[Words]) -> dict[Place, list[Words | None]]:
    """For each place in the file names, which key each file has there."""
    lengths = sorted({len(key) for key in keys if key}, reverse=True)
    readings: dict[Place, list[Words | None]] = defaultdict(lambda: [None] * len(files))
    for index, path in enumerate(_distinguishing(files)):
        words = _words(path)
        runs_on = [
            bool(after) for after in re.findall(rf"(?:{_WORD})(?=([^\W_]?))", path.casefold())
        ]
        for start in range(len(words)):
            key = next((k for n in lengths if (k := words[start : start + n]) in keys), None)
            if key:
                stop = start + len(key)
                anchors: list[str | int] = [start, stop - len(words) - 1, *words[start - 1 : start]]
                for anchor in anchors:
                    readings[anchor, words[stop] if runs_on[stop - 1] else ""][index] = key
    return readings


def _subjects(files: Sequence[str], keys: list[Words], name: str, column: Any) -> list[Words]:
    """Which subject each file belongs to."""
    rows = Counter(keys)
    readings = _readings(files, set(keys))
    labelled = {place: found for place, found in readings.items() if place[0] in _SUBJECT_WORDS}

    def misfits(reading: list[Words | None]) -> list[str]:
        counts = Counter(reading)
        return [f for f, key in zip(files, reading, strict=True) if counts[key] > rows[key or ()]]

    candidates = list((labelled or readings).values()) or [[None] * len(files)]
    fitting = {tuple(reading) for reading in candidates if not misfits(reading)}
    if len(fitting) > 1:
        raise InputError(
            f"The column {column!r} of {name} matches the file names in more than one way, "
            f"as in {files[0]}. {_RENAME}"
        )
    if not fitting:
        fewest = min(map(misfits, candidates), key=len)
        raise InputError(
            f"The column {column!r} of {name} has no row of its own for "
            f"{listing(fewest, 3)}. {_RENAME} To match by "
            "position, remove the column."
        )
    return [key or () for key in fitting.pop()]


def _repeat_readings(table: pd.DataFrame, files: Sequence[str]) -> Iterator[tuple[list, list]]:
    """Values of columns such as the session, in the rows and in the file names."""
    for column, values in table.items():
        keys, title = [_words(str(value)) for value in values], str(column).lower()
        numeric = all(word.isdigit() for key in keys for word in key)
        for (place, _), reading in _readings(files, set(keys)).items():
            word = place if isinstance(place, str) and place not in _SUBJECT_WORDS else None
            announced = word and (title.startswith(word) or title.startswith(_REPEAT_WORDS))
            if None not in reading and (announced or not numeric):
                yield keys, reading


def _by_id(table: pd.DataFrame, column: Any, files: Sequence[str], name: str) -> list[int]:
    if table[column].isna().all():
        raise InputError(f"The column {column!r} of {name} is empty. Fill it in, or remove it.")
    keys = [_key(value) for value in table[column]]
    subjects = _subjects(files, keys, name, column)
    rows_of = defaultdict(list)
    for row, key in enumerate(keys):
        rows_of[key].append(row)
    choices = [rows_of[subject] for subject in subjects]
    if max(map(len, choices)) > 1:
        for values, reading in _repeat_readings(table.drop(columns=column), files):
            pairs = zip(choices, reading, strict=True)
            narrowed = [[row for row in rows if values[row] == value] for rows, value in pairs]
            if all(narrowed) and all(
                len(set(c)) >= n for c, n in Counter(map(tuple, narrowed)).items()
            ):
                choices = narrowed
    if max(map(len, choices)) == 1:
        return [rows[0] for rows in choices]
    if len(table) == len(files) and all(row in rows for row, rows in enumerate(choices)):
        return list(range(len(table)))
    unclear = next(file for file, rows in zip(files, choices, strict=True) if len(rows) > 1)
    raise InputError(f"Several rows of {name} fit {unclear}. {_RENAME}")


def _by_given_ids(values: pd.Series, ids: Sequence[str], name: str) -> list[int]:
    """A subject's repeated rows are taken in order."""
    rows_of = defaultdict(list)
    for row, value in enumerate(values):
        rows_of[_key(value)].append(row)
    needed = Counter(map(_key, ids))
    wrong = [label for label in ids if len(rows_of[_key(label)]) != needed[_key(label)]]
    if wrong:
        raise InputError(
            f"{name} does not have one row for each row that the data have for "
            f"{listing(dict.fromkeys(wrong), 3)}. Correct the ids, or add or remove rows."
        )
    return [rows_of[_key(label)].pop(0) for label in ids]


def subject_keys(ids: Any) -> np.ndarray:
    """Ids as they are compared: sub-01, 01 and 1 are one subject."""
    return np.array([" ".join(_key(value)) or str(value) for value in ids])


def match_rows(
    table: pd.DataFrame, data: Observations, name: str
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The table's row for each observation, and the columns that decided it, if any."""
    column, files, unmatched = id_column(table), data.files or (), None
    for listed in file_columns(table) if files else []:
        rows = _by_file(table[listed], files)
        counts = Counter(rows)
        lost = [f for f, row in zip(files, rows, strict=True) if row is None or counts[row] > 1]
        if not lost:
            return np.array(rows), (str(listed),)
        unmatched = f"The column {listed!r} of {name} has no row of its own for {listing(lost, 3)}."
    if column is not None and files:
        return np.array(_by_id(table, column, files, name)), (str(column),)
    if unmatched:
        raise InputError(f"{unmatched} Correct the table, or leave the file out.")
    if column is not None and data.ids:
        return np.array(_by_given_ids(table[column], data.ids, name)), (str(column),)
    if len(table) != data.count:
        beyond = f", so {files[len(table)]} has none" if len(table) < len(files) else ""
        raise InputError(
            f"{name} has {len(table)} rows, but the data have {data.count} observations{beyond}. "
            "Give one row for each observation, in the same order."
        )
    return np.arange(data.count), ()
