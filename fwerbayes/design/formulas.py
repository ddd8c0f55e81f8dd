"""Designs from a formula over a table."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from formulaic import Formula, ModelMatrix, model_matrix
from formulaic.errors import DataMismatchWarning
from formulaic.formula import SimpleFormula
from formulaic.parser.types import Factor, Term

from fwerbayes.design.matrix import Design, Rows
from fwerbayes.design.partition import NEGLIGIBLE, DesignSpace
from fwerbayes.errors import InputError, listing
from fwerbayes.io.tables import id_column, is_number
from fwerbayes.provenance import FormulaUsed

MAX_FORMULA_LENGTH = 100_000
MAX_COLUMNS = 20_000
# In backticks, in Q("..."), or a word that is not a function's name.
_NAMES = re.compile(r"""`([^`]*)`|Q\(\s*(['"])(.*?)\2|([\w.]++)(?!\s*\()""")
# Such as (3.5), $40, >89 or 12 kg.
_NUMBER_LIKE = re.compile(r"\W*\d")


@contextmanager
def _evaluating(formula: str, rows: Rows) -> Iterator[None]:
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", DataMismatchWarning)  # A value outside the levels.
            yield
    except InputError:
        raise
    except Exception as error:  # A formula may run any Python.
        detail = str(error).strip().split("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(
            f"Cannot use the formula {formula[:200]!r}: {detail[:300]}. The columns of {rows.name} "
            f"are {listing(rows.table.columns, 20)}. Put a name with spaces or signs in backticks."
        ) from None


def _checked(rows: Rows, column: Any, is_factor: bool) -> pd.Series:
    """Refuse a column that would silently mean something else than the user thinks."""
    values = rows.complete(column)
    if column == id_column(rows.table):
        return values.map(str).astype(object)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.remove_unused_categories()
    values = values.infer_objects()
    if pd.api.types.is_numeric_dtype(values):
        return values.astype(np.int64 if values.dtype.kind in "biu" else np.float64)
    values = values.map(lambda value: normalize("NFC", " ".join(str(value).split()))).astype(object)
    numeric = sum(bool(_NUMBER_LIKE.match(value)) for value in values)
    words = [value for value in values if not is_number(value)]
    is_mixed = 0 < 2 * len(words) < len(values)
    if not is_factor and (is_mixed or (2 * numeric > len(values) and values.nunique() > 5)):
        odd = (words or list(values))[0]
        raise InputError(
            f"In {rows.name}, the column {column!r} looks like numbers, but holds the text "
            f"{odd!r} for {rows.labels[list(values).index(odd)]}. Make every value a plain "
            f"number, or write C({column}) if these are groups."
        )
    spellings = defaultdict(set)
    for value in values:
        spellings[normalize("NFKC", value).casefold()].add(value)
    for variants in spellings.values():
        if len(variants) > 1:
            raise InputError(
                f"In {rows.name}, the column {column!r} holds {listing(sorted(variants))}, which "
                "differ only in case or form. Spell each group in one way."
            )
    return values


def _terms(formula: str, rows: Rows) -> list[Term]:
    if len(formula) > MAX_FORMULA_LENGTH:
        raise InputError(f"The formula is longer than {MAX_FORMULA_LENGTH:,} characters.")
    response, tilde, right = formula.rpartition("~")
    if tilde and response.strip() in rows.table:
        raise InputError(
            f"The formula {formula!r} has the column {response.strip()!r} on its left, but the "
            "response is always the data. Give only the right-hand side."
        )
    parsed = Formula(right)
    if not isinstance(parsed, SimpleFormula):
        raise InputError(f"The formula {formula!r} has several parts. Give one sum of terms.")
    return list(parsed)


def _evaluate(terms: list[Term], table: pd.DataFrame) -> ModelMatrix:
    return model_matrix(SimpleFormula(terms), table, na_action="ignore", context={})


def _factor_facts(terms: list[Term], table: pd.DataFrame) -> dict[str, Any]:
    """For each factor, its levels as a list or its values as an array."""
    facts: dict[str, Any] = {}
    for factor in {factor for term in terms if term.degree for factor in term.factors}:
        matrix = _evaluate([Term([factor])], table)
        kind, state = matrix.model_spec.encoder_state.get(factor.expr, (None, {}))
        is_categorical = kind is Factor.Kind.CATEGORICAL
        facts[factor.expr] = list(state["categories"]) if is_categorical else matrix.to_numpy(float)
    return facts


def _continuous(facts: dict[str, Any]) -> list[str]:
    return [
        name
        for name, values in facts.items()
        if not isinstance(values, list)
        and values.shape[1] == 1
        and not np.isin(values, (0, 1)).all()
    ]


def _meanings(
    matrix: ModelMatrix, facts: dict[str, Any], centred: list[str]
) -> Iterator[tuple[str, str]]:
    """What each term and each column estimates."""
    spec = matrix.model_spec

    def where(factor: str) -> str:
        if isinstance(facts[factor], list):
            return f"{factor} = {facts[factor][0]}"
        return f"the mean of {factor}" if factor in centred else f"{factor} = 0"

    for term, positions in spec.term_indices.items():
        own = [factor.expr for factor in term.factors if factor.expr in facts]
        wider = [[f.expr for f in t.factors] for t in spec.terms if t.degree > term.degree > 0]
        partners = sorted({f for fs in wider if set(own) <= set(fs) for f in fs} - set(own))
        at = f", at {' and '.join(map(where, partners))}" if partners else ""
        kind = "interaction of" if len(own) > 1 else "effect of"
        yield str(term), f"any {kind} {' and '.join(own)}{at}"
        for name in (spec.column_names[position] for position in positions):
            if len(own) != 1:
                yield name, f"the interaction {name}{at}" if own else "the intercept"
            elif not isinstance(facts[own[0]], list):
                yield name, f"the change per unit of {name}{at}"
            elif name.startswith(f"{own[0]}[T.") and "," not in own[0]:
                level = name.removeprefix(f"{own[0]}[T.")[:-1]
                yield name, f"{own[0]} {level} minus {facts[own[0]][0]}{at}"


def _used_columns(formula: str, rows: Rows) -> pd.DataFrame:
    """Only these are checked. formulaic's own list misses the arguments of poly and the like."""
    named = set()
    for quoted, _, argument, word in _NAMES.findall(formula):
        named |= {quoted or argument or word, word.partition(".")[0]}
    plain = formula.replace("`", "")
    used = {
        name: _checked(rows, name, f"C({name}" in plain) for name in rows.table if name in named
    }
    return pd.DataFrame(used, index=rows.table.index)


def _centre(
    terms: list[Term], table: pd.DataFrame, values: dict[str, np.ndarray]
) -> tuple[list[Term], pd.DataFrame]:
    """Replace some factors with new columns that hold their centred values."""
    columns = {f"{name}\0": column[:, 0] - column.mean() for name, column in values.items()}
    swaps = {name: Factor(f"{name}\0", eval_method="lookup") for name in values}
    swapped = [Term([swaps.get(factor.expr, factor) for factor in term.factors]) for term in terms]
    return swapped, table.assign(**columns)


def formula_design(formula: str, rows: Rows, center: bool) -> Design:
    with _evaluating(formula, rows):
        terms = _terms(formula, rows)
        table = _used_columns(formula, rows)
        facts = _factor_facts(terms, table)
        _check_factors(facts, terms, rows)
        named = _evaluate(terms, table)
        continuous = _continuous(facts)
        grouping = [t for t in terms if not any(f.expr in continuous for f in t.factors)]
        has_mean = bool(grouping) and _spans_constant(_evaluate(grouping, table).to_numpy(float))
        centred = sorted(continuous) if center and has_mean else []
        terms, table = _centre(terms, table, {name: facts[name] for name in centred})
        final = _evaluate(terms, table) if centred else named

    def level_mean(factor: str, level: Any) -> np.ndarray:
        with _evaluating(formula, rows):
            matrix = final.model_spec.get_model_matrix(table.assign(**{factor: level}), context={})
        return matrix.to_numpy(float).mean(axis=0)

    spec, values, subjects = named.model_spec, final.to_numpy(float), id_column(rows.table)
    columns = {term: list(found) for term, found in spec.term_indices.items() if found}
    return Design(
        values,
        tuple(spec.column_names),
        terms={str(term): found for term, found in columns.items()},
        meanings=dict(_meanings(named, facts, centred)),
        mean=values.mean(axis=0) if has_mean else None,
        levels=_levels(facts, table),
        level_mean=level_mean,
        tested=tuple(
            str(t) for t in columns if t.degree and subjects not in spec.term_variables[t]
        ),
        facts=(FormulaUsed(formula.strip(), tuple(centred)),),
    )


def _spans_constant(matrix: np.ndarray) -> bool:
    basis = DesignSpace(matrix).basis
    return bool(np.abs(basis @ basis.sum(axis=0) - 1).max() < NEGLIGIBLE)


def _levels(facts: dict[str, Any], table: pd.DataFrame) -> dict[str, list[Any]]:
    """The levels of the columns that the formula treats as factors, as in group or C(group)."""
    return {
        column: levels
        for name, levels in facts.items()
        for column in table
        if isinstance(levels, list)
        and (name == column or name.startswith((f"C({column})", f"C({column},")))
    }


def _check_factors(facts: dict[str, Any], terms: list[Term], rows: Rows) -> None:
    widths = {name: len(v) if isinstance(v, list) else v.shape[1] for name, v in facts.items()}
    if sum(np.prod([float(widths.get(f.expr, 1)) for f in t.factors]) for t in terms) > MAX_COLUMNS:
        raise InputError(f"The formula gives more than {MAX_COLUMNS:,} columns. Use fewer terms.")
    for name, values in facts.items():
        if isinstance(values, list) and len(values) < 2:
            raise InputError(
                f"In {rows.name}, {name} has only one value, {listing(values)}, for the "
                "observations that are analysed. Take it out of the formula."
            )
        if isinstance(values, list):
            continue
        undefined = np.flatnonzero(~np.isfinite(values).all(axis=1))
        if undefined.size:
            labels = listing((rows.labels[row] for row in undefined), 4)
            raise InputError(
                f"{name} is not a finite number for {labels} in {rows.name}. "
                "Correct the values, or use another transform."
            )
