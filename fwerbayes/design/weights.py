"""Contrasts that are given as numbers: vectors, matrices and files of them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.design.matrix import Design
from fwerbayes.design.partition import NEGLIGIBLE, Contrast
from fwerbayes.errors import InputError, listing
from fwerbayes.io.ids import is_row_names
from fwerbayes.io.rows import Table
from fwerbayes.io.tables import is_number, numeric_matrix


def _in_words(row: np.ndarray, design: Design) -> str:
    used = np.flatnonzero(row)
    if used.size == 1 and abs(row[used[0]]) == 1 and design.columns[used[0]] in design.meanings:
        meaning = design.meanings[design.columns[used[0]]]
        return meaning if row[used[0]] > 0 else f"the opposite of: {meaning}"
    parts = [
        f"{'-' if row[i] < 0 else '+'} {'' if abs(row[i]) == 1 else f'{abs(row[i]):.4g} '}"
        + design.columns[i]
        for i in used[:12]
    ]
    return "the estimate of " + " ".join(parts).removeprefix("+ ") + " ..." * (used.size > 12)


def _by_name(frame: pd.DataFrame, design: Design, source: str) -> pd.DataFrame:
    """Put named weights in the design's order. Names that say nothing leave them in their own."""
    given = [str(name).casefold() for name in frame.columns]
    wanted = [name.casefold() for name in design.columns]
    if len(given) == len(wanted) and set(frame.columns) == set(design.columns):
        return frame[list(design.columns)]
    if sorted(given) == sorted(wanted):
        return frame.iloc[:, [given.index(name) for name in wanted]]
    levels = {str(level).casefold() for own in design.levels.values() for level in own}
    misplaced = (
        name in wanted or (name in levels and not is_number(name))
        for name, column in zip(given, wanted, strict=False)
        if name != column and f"{name}]" not in column
    )
    if any(misplaced):
        raise InputError(
            f"{source} has weights for {listing(frame.columns)}, but the design's columns are "
            f"{listing(design.columns)}. Use those names, or an expression such as 'a - b'."
        )
    return frame


def of_weights(weights: Any, design: Design, source: str = "A contrast") -> Contrast:
    if isinstance(weights, pd.Series):
        weights = _by_name(weights.to_frame().T, design, source).iloc[0]
    elif isinstance(weights, pd.DataFrame):
        weights = _by_name(weights, design, source)
    try:
        array = np.atleast_1d(np.asarray(weights, np.float64))
    except (TypeError, ValueError):
        raise InputError(
            f"{source} is {str(weights)[:80]}. Give a vector, a matrix with rows of one length, "
            "an expression or a file."
        ) from None
    if array.ndim > 2 or array.shape[-1] != len(design.columns) or not np.isfinite(array).all():
        fault = f"the shape {array.shape}" if np.isfinite(array).all() else "a missing value"
        raise InputError(
            f"{source} has {fault}. Give one weight for each of the design's "
            f"{len(design.columns)} columns: {listing(design.columns)}."
        )
    if array.ndim == 1:
        return Contrast("", array[None], "t", _in_words(array, design))
    rows = "; ".join(_in_words(row, design).removeprefix("the estimate of ") for row in array[:6])
    return Contrast("", array, "F", f"any of: {rows}" + "; ..." * (len(array) > 6))


def _lists_f_tests(frame: pd.DataFrame, name: str, n_earlier: int, n_columns: int) -> bool:
    """PALM keeps F tests, like t contrasts, in a bare CSV file."""
    if name.lower().endswith((".fts", ".con")):
        return name.lower().endswith(".fts")
    is_bare = not any(isinstance(label, str) and label for label in [*frame, *frame.index])
    fits = is_bare and frame.shape[1] == n_earlier and frame.isin((0, 1)).all(axis=None)
    if fits and n_earlier == n_columns:
        raise InputError(
            f"{name} could hold t contrasts over the {n_columns} columns, or F tests over the "
            f"{n_earlier} contrasts before it. End its name in .con for the first, or in .fts."
        )
    return bool(fits)


def of_file(file: Table, design: Design, earlier: list[Contrast]) -> Iterator[Contrast]:
    frame, name = file.frame, file.name
    frame = frame.drop(columns=[*filter(is_row_names, frame)])
    if frame.shape[1] > 1 and frame.iloc[:, 0].map(lambda cell: isinstance(cell, str)).all():
        frame = frame.set_index(frame.columns[0])
    frame = _by_name(frame, design, name)
    matrix = numeric_matrix(frame, name)
    t_rows = np.array([contrast.weights[0] for contrast in earlier if contrast.kind == "t"])
    if not _lists_f_tests(frame, name, len(t_rows), len(design.columns)):
        for label, row in zip(frame.index, matrix, strict=True):
            named = label if isinstance(label, str) else ""
            yield replace(of_weights(row, design, f"A row of {name}"), name=named)
        return
    if matrix.shape[1] != len(t_rows) or not np.isin(matrix, (0, 1)).all():
        raise InputError(
            f"{name} needs a 0 or 1 for each of the {len(t_rows)} t contrasts before it, and has "
            f"{matrix.shape[1]} columns. Give it after its .con file."
        )
    for number, row in enumerate(matrix, 1):
        yield replace(of_weights(t_rows[row > 0], design), name=f"f{number}")


def of_numbers(weights: Any, design: Design, source: str = "A contrast") -> Contrast:
    """Refuse FSL's 1 -1 where a formula has made those columns an intercept and a difference."""
    contrast = of_weights(weights, design, source)
    for factor, levels in design.levels.items() if design.columns[0] == "Intercept" else ():
        coded = rf"(C\()?`?{re.escape(factor)}`?\)?\[T\.[^]]*\]"
        own = [i for i, column in enumerate(design.columns) if re.fullmatch(coded, column)]
        for row in contrast.weights if own else ():
            if row[0] and abs(row[0] + row[own].sum()) < NEGLIGIBLE and contrast.kind == "t":
                raise InputError(
                    f"{source} has the weights of a difference between groups, but its columns are "
                    f"{listing(design.columns)}. Write the levels, as in '{levels[0]} - "
                    f"{levels[1]}', or start the formula with 0 + to give each group a column."
                )
    return contrast
