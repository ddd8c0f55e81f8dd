"""Contrasts in the forms that users give them."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from fwerbayes.design import expressions
from fwerbayes.design.matrix import Design
from fwerbayes.design.partition import NEGLIGIBLE, Contrast
from fwerbayes.design.weights import of_file, of_numbers, of_weights
from fwerbayes.errors import InputError, check_count, listing
from fwerbayes.io.rows import Table
from fwerbayes.io.tables import is_number

MAX_CONTRASTS = 10_000


def _known_names(design: Design, text: str) -> dict[str, Callable[[], np.ndarray]]:
    """Columns; and levels, or cells such as patient:post, which stand for their means."""
    cells: dict[str, dict[str, Any]] = {}
    counts = Counter(str(level) for levels in design.levels.values() for level in levels)
    for factor, levels in design.levels.items():
        for level in levels:
            cells[f"{factor}[{level}]"] = {factor: level}
            if counts[str(level)] == 1 and not is_number(str(level)):
                cells[str(level)] = {factor: level}
    named = "|".join(map(re.escape, sorted(filter(text.__contains__, cells), key=len)[::-1]))
    for found in re.findall(rf"(?:{named})(?::(?:{named}))+", text) if named else ():
        at = [pair for part in found.split(":") for pair in cells.get(part, {}).items()]
        if len(dict(at)) == found.count(":") + 1:
            cells[found] = dict(at)
    level_mean: Any = design.level_mean
    names = {name: partial(level_mean, at) for name, at in cells.items()}
    for position, name in enumerate(design.columns):
        names[name] = partial(lambda i: np.eye(1, len(design.columns), i)[0], position)
    return {**names}


def _compared_levels(text: str, design: Design) -> dict[str, str]:
    """Levels that the text compares. In "drug - placebo", drug is no term, even if one is so named.

    Each comes with its full name.
    """
    found: dict[str, str] = {}
    for factor, levels in design.levels.items():
        own = [
            level
            for level in map(str, levels)
            if re.search(rf"(?<![\w.\[]){re.escape(level)}(?![\w.\[])", text)
        ]
        shared = [level for level in own if level in design.terms and own[1:]]
        found |= {level: f"{factor}[{level}]" for level in shared}
    return found


def _of_expression(text: str, design: Design) -> Contrast:
    """A term of one column stands for its test, unless the text also names one of its interactions.

    So -age is the opposite of age, and in sex * age the men's slope is age + sex[T.M]:age.
    """
    levels = _compared_levels(text, design)
    tests = {t: test() for t, test in design.terms.items() if t in text and t not in levels}
    single = {term: test.weights[0] for term, test in tests.items() if test.kind == "t"}
    averaged = {term: weights.copy for term, weights in single.items()}
    # A term's own column comes before those of its interactions.
    own = {term: np.arange(w.size) == np.flatnonzero(w)[0] for term, w in single.items()}
    plain = {term: (single[term] * own[term]).copy for term in single}
    known = _known_names(design, text)
    known |= {level: known[name] for level, name in levels.items()}
    rows = expressions.parse(text, plain | known, design.columns)
    if not any((rows * single[term] * ~own[term]).any() for term in single):
        rows = expressions.parse(text, known | averaged, design.columns)
    contrast = of_weights(rows[0] if len(rows) == 1 else rows, design)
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
    means = {level: design.level_mean({factor: level}) for level in levels}
    for first, second in itertools.combinations(levels, 2):
        weights, words = means[second] - means[first], f"{factor} {second} minus {first}"
        yield Contrast(f"{second} - {first}", weights[None], "t", words)


def _factors_in(term: str, bare: bool) -> frozenset[str]:
    """A term in any order and spacing. If `bare`, with group for C(group)."""
    parts = re.sub(r"[\s`]", "", term).replace("^", "**").split(":")
    return frozenset(re.sub(r"^C\(([^,]*).*\)$", r"\1", p) if bare else p for p in parts)


def _of_text(text: str, design: Design) -> Contrast:
    numbers = [re.split(r"[\s,]+", row.strip(" []")) for row in text.split(";") if row.strip()]
    if text not in design.columns and numbers and all(map(is_number, sum(numbers, []))):  # noqa: RUF017
        return of_numbers(numbers if ";" in text else numbers[0], design, f"The contrast {text!r}")
    if (
        design.mean is not None
        and text.lower() in ("intercept", "mean")
        and text not in design.terms
    ):
        return Contrast(text, design.mean[None], "t", "the mean over all observations")
    spelled = {_factors_in(term, bare): term for bare in (True, False) for term in design.terms}
    term = text if text in design.terms else spelled.get(_factors_in(text, bare=False))
    return replace(design.terms[term]() if term else _of_expression(text, design), name=text)


def _each(given: Any, design: Design, earlier: list[Contrast]) -> list[Contrast]:
    if isinstance(given, str) and (pairs := re.fullmatch(r"\s*pairwise\((.*)\)\s*", given)):
        return list(_pairwise(pairs[1].strip(), design))
    if isinstance(given, Table):
        return list(of_file(given, design, earlier))
    return [
        _of_text(given.strip(), design) if isinstance(given, str) else of_numbers(given, design)
    ]


def _are_numbers(values: Collection[Any]) -> bool:
    return bool(values) and all(isinstance(value, Real) for value in values)


def _check_name(name: str, item: Any, design: Design) -> None:
    """On the command line, patient=control would give the controls' mean the name patient."""
    for levels in design.levels.values() if isinstance(item, str) else ():
        if name != item.strip() and {name, item.strip()} <= set(map(str, levels)):
            raise InputError(
                f"The contrast {item!r} is named {name!r}, which is another level. To compare the "
                f"two, write '{name} - {item.strip()}'."
            )


def _items(given: Any, design: Design) -> Iterator[tuple[str, Any]]:
    if given is None and not design.tested and len(design.columns) > 1 and design.mean is None:
        raise InputError(
            f"Say what to test: give contrasts over the columns {listing(design.columns)}."
        )
    if given is None:
        default = design.tested or ("mean" if len(design.columns) > 1 else [1.0],)
        yield from (("", item) for item in default)
    elif isinstance(given, Mapping) and design.columns[1:] and _are_numbers(given.values()):
        yield "", " ".join(f"{weight:+} * {name}" for name, weight in given.items())
    elif isinstance(given, Mapping):
        for name, item in given.items():
            _check_name(str(name), item, design)
            yield str(name), item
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
