"""`fit(each=)`: every score's own design, from the formula that they share."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from fwerbayes.design.contrasts import MAX_CONTRASTS
from fwerbayes.design.covariates import formula_columns
from fwerbayes.design.exchangeability import Exchangeability
from fwerbayes.design.matrix import Design
from fwerbayes.design.partition import DesignSpace
from fwerbayes.errors import InputError, check_count, listing
from fwerbayes.fitting.tables import Tables, is_formula
from fwerbayes.io.rows import Table
from fwerbayes.models.linear.scores import Score
from fwerbayes.models.linear.welch import group_df
from fwerbayes.provenance import EachScore, Fact

# From tables and a formula to the design, its rules and their facts.
Planner = Callable[[Tables, Any], tuple[Design, Exchangeability, list[Fact]]]


def _terms(name: Any, table: Table) -> Iterator[tuple[str, str]]:
    """Each column with its term: from a name, a list with commas, C(name), I(name) or a pattern."""
    known = [column for column in table.frame if isinstance(column, str)]
    if name in known:
        yield name, f"`{name}`"
    elif "," in str(name):
        for part in filter(None, map(str.strip, str(name).split(","))):
            yield from _terms(part, table)
    elif wrapped := re.fullmatch(r"([CI])\(`?(.*?)`?\)", str(name)):
        yield from ((c, f"{wrapped[1]}({term})") for c, term in _terms(wrapped[2], table))
    elif matches := [column for column in known if fnmatchcase(column, str(name))]:
        yield from ((column, f"`{column}`") for column in matches)
    else:
        raise InputError(
            f"each={name!r} is not a column of {table.name}, which has {listing(known, 20)}."
        )


def score_terms(each: Any, table: Table | None, design: Any, contrasts: Any) -> dict[str, str]:
    """The columns that `each` asks for, in its order, and how each joins the formula."""
    if each is None:
        return {}
    if table is None or not (design is None or is_formula(design)):
        raise InputError(
            "each= adds columns of a table to a formula. Give the table, and the covariates as a "
            "formula and not as a matrix."
        )
    if contrasts is not None:
        raise InputError("With each=, the scores are what is tested. Leave the contrasts out.")
    given = [each] if isinstance(each, str) or not np.iterable(each) else each
    terms = [pair for name in given for pair in _terms(name, table)]
    names = [name for name, _ in terms]
    check_count("The number of scores in each=", len(names), most=MAX_CONTRASTS)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"each= has {listing(repeated)} more than once. Give each score once.")
    if fitted := formula_columns(design or "", names):
        raise InputError(
            f"{listing(fitted)} is in the formula and in each=. The formula holds only the "
            "covariates that all scores share, so take it out of one of them."
        )
    if unusable := [name for name in names if "`" in name]:
        raise InputError(f"A formula cannot hold the column {listing(unusable)}. Rename it.")
    return dict(terms)


def _score(name: str, term: str, formula: str, tables: Tables, plan: Planner) -> Score:
    own, rows = tables.having(name)
    design, rules = plan(own, f"{formula} + {term}")[:2]
    # A score that the subjects' term absorbs may have no columns left.
    tests = [
        t for text, t in design.terms.items() if text.replace("`", "") == term.replace("`", "")
    ]
    span, asked = DesignSpace(design.matrix), tests[0]() if tests else None
    if not asked or not asked.weights.any() or not span.is_estimable(asked.weights):
        raise InputError(
            f"It is constant, or a combination of the terms in {formula!r}, so it has no effect of "
            "its own. Leave it out, or take out of the formula the term that holds it."
        )
    if span.df < 1:
        raise InputError(
            f"Its {rows.size} observations leave no degrees of freedom. Leave it out, or use fewer "
            "covariates."
        )
    if rules.variance_groups is not None:
        group_df(span.basis, rules.variance_groups)
    return Score(replace(asked, name=name), rules, rows)


def read_scores(
    terms: dict[str, str], formula: str | None, tables: Tables, plan: Planner
) -> tuple[list[Score], EachScore]:
    scores = []
    for name, term in terms.items():
        try:
            scores.append(_score(name, term, formula or "1", tables, plan))
        except InputError as error:
            raise InputError(f"Cannot test the score {name!r}. {error}") from None
    everyone = np.arange(len(tables.names))
    lacking = [tuple(np.setdiff1d(everyone, each.rows).tolist()) for each in scores]
    return scores, EachScore(tuple(terms), tuple(lacking))
