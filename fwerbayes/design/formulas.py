"""Designs from a formula over a table."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelMatrix, ModelSpec, model_matrix
from formulaic.errors import DataMismatchWarning
from formulaic.formula import SimpleFormula
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Factor, Term

from fwerbayes.design.covariates import checked_columns, is_coded
from fwerbayes.design.matrix import Design, Rows
from fwerbayes.design.partition import NEGLIGIBLE, DesignSpace
from fwerbayes.design.terms import Terms, Variable
from fwerbayes.errors import InputError, listing
from fwerbayes.provenance import FormulaUsed, GroupSizes

MAX_FORMULA_LENGTH = 100_000
MAX_COLUMNS = 20_000
# What ten crossed factors give.
MAX_CROSSED_TERMS = 1024
# What users of R expect, and formulaic lacks.
_FUNCTIONS = {"sqrt": np.sqrt, "log1p": np.log1p}
_INTERCEPT = Term([Factor("1", eval_method="literal")])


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


def _check_own_power(node: ASTNode) -> None:
    """A term crossed with itself is only itself, so its square would be lost without a word."""
    symbol, names = node.operator.symbol, [getattr(part, "token", None) for part in node.args]
    if names[1:] and names[0] and (symbol == "**" or (symbol in "*:" and names[0] == names[1])):
        raise InputError(
            f"In a formula, {names[0]}{symbol}{names[1]} is only {names[0]}. For its power, write "
            f"I({names[0]}**{names[1] if symbol == '**' else 2})."
        )


def _check_crossing(formula: str) -> None:
    """Count the terms before formulaic lists them, which for 22 crossed factors takes hours."""
    pending, nodes = [DefaultFormulaParser(include_intercept=False).get_ast(formula)], []
    while pending:
        if isinstance(node := pending.pop(), ASTNode):
            _check_own_power(node)
            nodes.append(node)
            pending += node.args
    counts: dict[int, int] = {}
    for node in reversed(nodes):
        sizes, symbol = [counts.get(id(part), 1) for part in node.args], node.operator.symbol
        count = sum(sizes) * (symbol != ":") + math.prod(sizes) * (symbol in (":", "*"))
        if symbol in ("**", "^") and str(power := getattr(node.args[1], "token", "")).isdigit():
            # formulaic goes through every ordered choice of terms.
            count = sum(math.comb(sizes[0], k + 1) for k in range(min(int(power), sizes[0])))
            count = count if sizes[0] ** min(int(power), 64) < 10**6 else MAX_COLUMNS + 1
        counts[id(node)] = count
        crossed = symbol != "+" and count > max(MAX_CROSSED_TERMS, 4 * max(sizes))
        if crossed or count > MAX_COLUMNS:
            raise InputError(
                f"The formula {formula[:200]!r} has too many terms. The limit is "
                f"{MAX_CROSSED_TERMS:,} from one product, which is ten crossed factors, and "
                f"{MAX_COLUMNS:,} in all. Write + where you need no interaction."
            )


def _terms(formula: str, rows: Rows) -> list[Term]:
    if len(formula) > MAX_FORMULA_LENGTH:
        raise InputError(f"The formula is longer than {MAX_FORMULA_LENGTH:,} characters.")
    response, tilde, right = formula.rpartition("~")
    if tilde and response.strip() in rows.table:
        raise InputError(
            f"The formula {formula!r} has the column {response.strip()!r} on its left, but the "
            "response is always the data. Give only the right-hand side."
        )
    _check_crossing(right)
    parsed = Formula(right)
    if not isinstance(parsed, SimpleFormula):
        raise InputError(f"The formula {formula!r} has several parts. Give one sum of terms.")
    if not parsed:
        raise InputError(f"The formula {formula!r} has no terms. For the mean, leave it out.")
    return list(parsed)


def _evaluate(terms: list[Term], table: pd.DataFrame) -> ModelMatrix:
    """A factor loses a level to the terms before it, so their order matters."""
    formula = SimpleFormula(terms, _ordering="none")
    return model_matrix(formula, table, na_action="ignore", context=_FUNCTIONS)


def _variables(terms: list[Term], table: pd.DataFrame) -> dict[str, Variable]:
    variables = {}
    # In the formula's order, which the methods paragraph follows. A set's changes between runs.
    for factor in dict.fromkeys(f for term in terms if term.degree for f in term.factors):
        alone = _evaluate([Term([factor])], table)
        kind, state = alone.model_spec.encoder_state.get(factor.expr, (None, {}))
        variables[factor.expr] = Variable(values := alone.to_numpy(float))
        if kind is Factor.Kind.CATEGORICAL:
            examples = _evaluate([_INTERCEPT, Term([factor])], table).iloc[
                values.argmax(axis=0), 1:
            ]
            levels = list(state["categories"])
            variables[factor.expr] = Variable(values, levels, examples.to_numpy(float))
    return variables


def _centre(
    terms: list[Term], table: pd.DataFrame, values: dict[str, np.ndarray]
) -> tuple[list[Term], pd.DataFrame]:
    """Replace some factors with new columns that hold their centred values."""
    columns = {f"{name}\0": column[:, 0] - column.mean() for name, column in values.items()}
    swaps = {name: Factor(f"{name}\0", eval_method="lookup") for name in values}
    swapped = [Term([swaps.get(factor.expr, factor) for factor in term.factors]) for term in terms]
    return swapped, table.assign(**columns)


def _holds(term: Term, column: Any) -> bool:
    return any(_is_factor_of(factor.expr, column) for factor in term.factors)


def _is_factor_of(expression: str, column: Any) -> bool:
    """Whether it is the column as it stands, or as in C(group)."""
    plain = expression.replace("`", "")
    return plain == column or plain.startswith((f"C({column})", f"C({column},"))


def _coded_terms(
    spec: ModelSpec, order: np.ndarray, variables: dict[str, Variable], centred: list[str]
) -> Terms:
    """`order` lists the columns of `spec` as they stand in the design."""
    blocks, position, start = defaultdict(list), np.argsort(order), 0
    for term, scoped_terms, _ in spec.structure:
        for scoped in scoped_terms:
            block = {part.factor.expr: part.reduced for part in scoped.factors}
            width = math.prod(variables[name].columns(cut).shape[1] for name, cut in block.items())
            blocks[str(term)].append((block, position[start : start + width]))
            start += width
    return Terms(variables, dict(blocks), tuple(spec.column_names[i] for i in order), centred)


def formula_design(formula: str, rows: Rows, center: bool) -> Design:
    subject = rows.subject
    with _evaluating(formula, rows):
        given = _terms(formula, rows)
        table = checked_columns(formula, rows)
        variables = _variables(given, table)
        _check_factors(variables, given, rows)
        # The subjects come last, so that the other terms are coded as they are without them.
        terms = sorted(given, key=lambda term: _holds(term, subject))
        named = _evaluate(terms, table)
        continuous = [name for name, variable in variables.items() if variable.is_continuous]
        grouping = [t for t in terms if not any(f.expr in continuous for f in t.factors)]
        has_mean = bool(grouping) and _spans_constant(_evaluate(grouping, table).to_numpy(float))
        centred = sorted(continuous) if center and has_mean else []
        terms, table = _centre(terms, table, {name: variables[name].values for name in centred})
        final = _evaluate(terms, table) if centred else named
    order = np.array([i for term in given for i in named.model_spec.term_indices[term]], np.intp)
    coded = _coded_terms(named.model_spec, order, variables, centred)
    values, within, own = final.to_numpy(float)[:, order], None, np.empty(0, np.intp)
    for term in given:
        if term.degree == 1 and _holds(term, subject) and str(term) in coded.blocks:
            ((block, own),) = coded.blocks[str(term)]
            within = _within_subjects(variables, variables[next(iter(block))])
            if all(block.values()):
                # Weights of 0 on these columns then mean the average subject, not the first.
                values[:, own] -= values[:, own].mean(axis=0)

    def without_subjects(matrix: np.ndarray) -> np.ndarray:
        return np.where(np.isin(np.arange(order.size), own), 0, matrix.mean(axis=0))

    def level_mean(levels: Mapping[str, Any]) -> np.ndarray:
        at = table.assign(**levels)
        with _evaluating(formula, rows):
            matrix = final.model_spec.get_model_matrix(at, context=_FUNCTIONS)
        at_level = matrix.to_numpy(float)[:, order]
        return at_level.mean(axis=0) if subject in levels else without_subjects(at_level)

    fitted = [term for term in given if term.degree and str(term) in coded.blocks]
    return Design(
        values,
        coded.columns,
        terms={str(term): partial(coded.test, str(term), within) for term in fitted},
        meanings=dict(coded.column_meanings()),
        mean=without_subjects(values) if has_mean else None,
        levels={
            column: variable.levels
            for name, variable in variables.items()
            for column in table
            if variable.levels and _is_factor_of(name, column)
        },
        level_mean=level_mean,
        tested=tuple(str(term) for term in fitted if not _holds(term, subject)),
        subject_columns=tuple(own.tolist()),
        crossed_with_subjects={
            str(term): np.concatenate([positions for _, positions in coded.blocks[str(term)]])
            for term in fitted
            if term.degree > 1 and _holds(term, subject)
        },
        coded={
            name: coded.columns.index(name)
            for name in continuous
            if name in table and name in coded.columns and is_coded(table[name])
        },
        facts=(FormulaUsed(formula.strip(), tuple(centred)), *_group_sizes(variables, rows)),
    )


def _group_sizes(variables: dict[str, Variable], rows: Rows) -> list[GroupSizes]:
    has_ids = rows.subject is not None and rows.subject in rows.table
    ids = rows.table[rows.subject].to_numpy() if has_ids else np.arange(len(rows.table))
    return [
        GroupSizes(
            name,
            tuple(
                (str(level), len(set(ids[has_level > 0])))
                for level, has_level in zip(variable.levels, variable.values.T, strict=True)
            ),
            "subjects" if has_ids else "observations",
        )
        for name, variable in variables.items()
        if variable.levels and not _is_factor_of(name, rows.subject)
    ]


def _within_subjects(variables: dict[str, Variable], subjects: Variable) -> set[str]:
    """The variables that change within some subject."""
    first_row = subjects.values.argmax(axis=0)[subjects.values.argmax(axis=1)]
    return {name for name, v in variables.items() if (v.values != v.values[first_row]).any()}


def _spans_constant(matrix: np.ndarray) -> bool:
    basis = DesignSpace(matrix).basis
    return bool(np.abs(basis @ basis.sum(axis=0) - 1).max() < NEGLIGIBLE)


def _check_factors(variables: dict[str, Variable], terms: list[Term], rows: Rows) -> None:
    widths = {name: variable.values.shape[1] for name, variable in variables.items()}
    if sum(math.prod(widths.get(f.expr, 1) for f in t.factors) for t in terms) > MAX_COLUMNS:
        raise InputError(f"The formula gives more than {MAX_COLUMNS:,} columns. Use fewer terms.")
    for name, variable in variables.items():
        if variable.levels is not None and len(variable.levels) < 2:
            raise InputError(
                f"In {rows.name}, {name} has only one value, {listing(variable.levels)}, for the "
                "observations that are analysed. Take it out of the formula."
            )
        undefined = np.flatnonzero(~np.isfinite(variable.values).all(axis=1))
        if undefined.size:
            labels = listing((rows.labels[row] for row in undefined), 4)
            raise InputError(
                f"{name} is not a finite number for {labels} in {rows.name}. "
                "Correct the values, or use another transform."
            )
