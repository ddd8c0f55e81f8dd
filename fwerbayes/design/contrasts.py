"""Contrasts in the forms that users give them."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.design import expressions
from fwerbayes.design.matrix import Design
from fwerbayes.design.partition import NEGLIGIBLE, Contrast
from fwerbayes.errors import InputError, check_count, listing
from fwerbayes.io.ids import is_row_names
from fwerbayes.io.rows import Table
from fwerbayes.io.tables import is_number, numeric_matrix

MAX_CONTRASTS = 10_000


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


def _of_weights(weights: Any, design: Design, source: str = "A contrast") -> Contrast:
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
        raise InputError(
            f"{source} has the shape {array.shape} or a missing value. Give one weight for each "
            f"of the design's {len(design.columns)} columns: {listing(design.columns)}."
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


def _of_file(file: Table, design: Design, earlier: list[Contrast]) -> Iterator[Contrast]:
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
            yield replace(_of_weights(row, design, f"A row of {name}"), name=named)
        return
    if matrix.shape[1] != len(t_rows) or not np.isin(matrix, (0, 1)).all():
        raise InputError(
            f"{name} needs a 0 or 1 for each of the {len(t_rows)} t contrasts before it, and has "
            f"{matrix.shape[1]} columns. Give it after its .con file."
        )
    for number, row in enumerate(matrix, 1):
        yield replace(_of_weights(t_rows[row > 0], design), name=f"f{number}")


def _known_names(design: Design) -> dict[str, Callable[[], np.ndarray]]:
    """Columns, and levels, which stand for their means."""
    names: dict[str, Callable[[], np.ndarray]] = {}
    counts = Counter(str(level) for levels in design.levels.values() for level in levels)
    for factor, levels in design.levels.items():
        assert design.level_mean
        for level in levels:
            names[f"{factor}[{level}]"] = partial(design.level_mean, factor, level)
            if counts[str(level)] == 1 and not is_number(str(level)):
                names[str(level)] = names[f"{factor}[{level}]"]
    for position, name in enumerate(design.columns):
        names[name] = partial(lambda i: np.eye(1, len(design.columns), i)[0], position)
    return names


def _of_expression(text: str, design: Design) -> Contrast:
    """A term of one column stands for its test, unless the text also names one of its interactions.

    So -age is the opposite of age, and in sex * age the men's slope is age + sex[T.M]:age.
    """
    tests = {term: test() for term, test in design.terms.items() if term in text}
    single = {term: test.weights[0] for term, test in tests.items() if test.kind == "t"}
    averaged = {term: weights.copy for term, weights in single.items()}
    # A term's own column comes before those of its interactions.
    own = {term: np.arange(w.size) == np.flatnonzero(w)[0] for term, w in single.items()}
    plain = {term: (single[term] * own[term]).copy for term in single}
    known = _known_names(design)
    rows = expressions.parse(text, plain | known, design.columns)
    if not any((rows * single[term] * ~own[term]).any() for term in single):
        rows = expressions.parse(text, known | averaged, design.columns)
    contrast = _of_weights(rows[0] if len(rows) == 1 else rows, design)
    for term, weights in single.items():
        for sign, words in (1, ""), (-1, "the opposite of: "):
            if np.array_equal(rows, [sign * weights]):
                return replace(contrast, description=words + tests[term].description)
    if contrast.kind == "t" and design.levels and not any(name in text for name in design.columns):
        return replace(contrast, description=f"{text}, in means averaged over all else")
    return contrast


def _pairwise(factor: str, design: Design) -> Iterator[Contrast]:
    if factor not in design.levels or not design.level_mean:
        raise InputError(
            f"pairwise({factor}) needs a factor of the formula, and its factors are: "
            f"{listing(design.levels) or 'none'}. Write C({factor}) in the formula if its levels "
            "are numbers."
        )
    levels = design.levels[factor]
    check_count("The number of pairs", len(levels) * (len(levels) - 1) // 2, most=MAX_CONTRASTS)
    means = {level: design.level_mean(factor, level) for level in levels}
    for first, second in itertools.combinations(levels, 2):
        weights, words = means[second] - means[first], f"{factor} {second} minus {first}"
        yield Contrast(f"{second} - {first}", weights[None], "t", words)


def _of_text(text: str, design: Design) -> Contrast:
    numbers = [re.split(r"[\s,]+", row.strip(" []")) for row in text.split(";") if row.strip()]
    if text not in design.columns and numbers and all(map(is_number, sum(numbers, []))):  # noqa: RUF017
        return _of_weights(numbers if ";" in text else numbers[0], design, f"The contrast {text!r}")
    if (
        design.mean is not None
        and text.lower() in ("intercept", "mean")
        and text not in design.terms
    ):
        return Contrast(text, design.mean[None], "t", "the mean over all observations")
    spelled = {frozenset(term.split(":")): term for term in design.terms}
    term = spelled.get(frozenset(part.strip() for part in text.split(":")))
    term = term or next((t for t in design.terms if t == f"C({text})"), None)
    return replace(design.terms[term]() if term else _of_expression(text, design), name=text)


def _each(given: Any, design: Design, earlier: list[Contrast]) -> list[Contrast]:
    if isinstance(given, str) and (pairs := re.fullmatch(r"\s*pairwise\((.*)\)\s*", given)):
        return list(_pairwise(pairs[1].strip(), design))
    if isinstance(given, Table):
        return list(_of_file(given, design, earlier))
    return [
        _of_text(given.strip(), design) if isinstance(given, str) else _of_weights(given, design)
    ]


def _items(given: Any, design: Design) -> Iterator[tuple[str, Any]]:
    if given is None and not design.tested and len(design.columns) > 1 and design.mean is None:
        raise InputError(
            f"Say what to test: give contrasts over the columns {listing(design.columns)}."
        )
    if given is None:
        default = design.tested or ("mean" if len(design.columns) > 1 else [1.0],)
        yield from (("", item) for item in default)
    elif isinstance(given, Mapping):
        yield from ((str(name), item) for name, item in given.items())
    elif isinstance(given, list | tuple) and any(
        isinstance(i, str | Table | Mapping) for i in given
    ):
        for item in given:
            yield from _items(item, design)
    else:
        yield "", given


def check_not_fitted_by_subject(contrasts: Sequence[Contrast], design: Design) -> None:
    """How subjects differ in an effect is its error. A term that fits that leaves none."""
    for term, columns in design.crossed_with_subjects.items():
        for contrast in contrasts:
            if (np.abs(contrast.weights[:, columns]) > NEGLIGIBLE).any():
                raise InputError(
                    f"The term {term} fits each subject's own {contrast.name!r}, so no variation "
                    "between subjects is left to test it by. Give the subjects a plain term, as in "
                    "'group * time + subject'; effects may then still differ between them."
                )


def read_contrasts(given: Any, design: Design) -> list[Contrast]:
    """With none given, every term of a formula is tested, or the design's only column."""
    contrasts: list[Contrast] = []
    for name, item in _items(given, design):
        found = _each(item, design, contrasts)
        for number, contrast in enumerate(found, 1):
            own = name if len(found) == 1 else f"{name}: {contrast.name or number}"
            unnamed = contrast.name or f"c{len(contrasts) + 1}"
            contrasts.append(replace(contrast, name=own if name else unnamed))
    check_count("The number of contrasts", len(contrasts), most=MAX_CONTRASTS)
    counts = Counter(contrast.name for contrast in contrasts)
    return [
        replace(contrast, name=f"{contrast.name} (c{number})")
        if counts[contrast.name] > 1
        else contrast
        for number, contrast in enumerate(contrasts, 1)
    ]
