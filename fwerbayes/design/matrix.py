"""Design matrices, and what their columns mean."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fwerbayes.design.partition import Contrast
from fwerbayes.errors import InputError
from fwerbayes.io.cells import LARGE_MISSING_CODES, check_codes
from fwerbayes.io.rows import Rows
from fwerbayes.provenance import Fact


@dataclass(frozen=True, eq=False)
class Design:
    """A matrix with named columns. A formula adds the rest.

    terms: gives each term's test. meanings: what each column estimates, in words.
    mean: the weights that give the mean over all observations, where the design has one.
    levels: each factor's levels. level_mean: the weights that give the mean at some of them.
    tested: the terms to test when no contrast is given.
    subject_columns: those of the subjects' own term. The others are the design without that term.
    crossed_with_subjects: the columns of each term such as time:subject.
    coded: the position of each covariate of a few whole numbers, which may be a factor's codes.
    """

    matrix: np.ndarray
    columns: tuple[str, ...]
    terms: Mapping[str, Callable[[], Contrast]] = field(default_factory=dict)
    meanings: Mapping[str, str] = field(default_factory=dict)
    mean: np.ndarray | None = None
    levels: Mapping[str, list[Any]] = field(default_factory=dict)
    level_mean: Callable[[Mapping[str, Any]], np.ndarray] | None = None
    tested: tuple[str, ...] = ()
    subject_columns: tuple[int, ...] = ()
    crossed_with_subjects: Mapping[str, np.ndarray] = field(default_factory=dict)
    coded: Mapping[str, int] = field(default_factory=dict)
    facts: tuple[Fact, ...] = ()


def matrix_design(rows: Rows) -> Design:
    """The numbers as they are. Columns without names are x1, x2, ..."""
    remedy = "A design matrix holds numbers; for groups, give this as the table, with a formula"
    matrix, given = rows.numbers(remedy), rows.used
    for position in np.flatnonzero(np.isin(matrix, LARGE_MISSING_CODES).any(axis=0)):
        check_codes(matrix[:, position], rows.where(given[position]), LARGE_MISSING_CODES)
    if not matrix.any():
        raise InputError(f"{rows.name} has no column that is not all zeros. Check the design.")
    names = [name if isinstance(name, str) else f"x{i + 1}" for i, name in enumerate(given)]
    only_mean = matrix.shape[1] == 1 and np.all(matrix == 1)
    return Design(matrix, tuple(names), meanings={names[0]: "the mean"} if only_mean else {})
