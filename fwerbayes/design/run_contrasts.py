"""Contrasts over runs whose designs need not have the same columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.design.contrasts import read_contrasts
from fwerbayes.design.events import RunDesign
from fwerbayes.design.matrix import Design
from fwerbayes.design.partition import Contrast, DesignSpace, orthonormal
from fwerbayes.errors import InputError
from fwerbayes.provenance import Fact, RunsLeftOut

# A run whose standard error is this many times another's, as when its only event of a condition
# is in the last seconds, would drown the average.
_USELESS = 100.0


def stacked_design(designs: Sequence[RunDesign]) -> pd.DataFrame:
    """The runs' designs, one below the other. Each run still has its own coefficients."""
    frame = pd.concat([design.matrix for design in designs]).fillna(0.0)
    numbered = [
        (r, s + 1) for r, design in enumerate(designs, 1) for s in range(len(design.matrix))
    ]
    return frame.set_axis([f"run {run} scan {scan}" for run, scan in numbered])


def _over_columns(given: Any, columns: list[str], conditions: list[str]) -> list[Contrast]:
    """Weights may be given for all columns, or for the conditions alone."""

    def read(names: list[str]) -> list[Contrast]:
        meanings = {name: f"{name} against the baseline" for name in conditions}
        unit = dict(zip(names, np.eye(len(names))[:, None], strict=True))
        terms = {
            name: partial(Contrast, name, unit[name], "t", meanings[name]) for name in meanings
        }
        design = Design(np.empty((0, len(names))), tuple(names), terms, meanings, tested=(*terms,))
        return read_contrasts(given, design)

    try:
        return read(columns)
    except InputError as error:
        try:
            short = read(conditions)
        except InputError:
            raise error from None
    widen = np.array([[name == column for column in columns] for name in conditions])
    return [replace(contrast, weights=contrast.weights @ widen) for contrast in short]


def _independent_rows(weights: np.ndarray) -> np.ndarray:
    rows = weights[weights.any(axis=1)]
    if len(rows) == 1:
        return rows
    used = rows.any(axis=0)
    basis = orthonormal((rows[:, used] / np.linalg.norm(rows, axis=1, keepdims=True)).T)
    return basis.T @ np.eye(used.size)[used]


def _run_weights(rows: pd.DataFrame, design: RunDesign, span: DesignSpace) -> np.ndarray | None:
    """The (basis columns x effects) that estimate the rows in one run; None if it cannot."""
    own = rows.reindex(columns=design.matrix.columns, fill_value=0.0).to_numpy()
    if np.count_nonzero(own) < np.count_nonzero(rows) or not span.is_estimable(own):
        return None
    parts = [span.partition(Contrast("", row[None], "t", "")) for row in own]
    return span.basis.T @ np.hstack([part.tested * part.effect_scale for part in parts])


@dataclass(frozen=True, eq=False)
class RunContrasts:
    """`weights` maps, for each run, the positions of the contrasts that it can estimate."""

    contrasts: list[Contrast]
    weights: list[dict[int, np.ndarray]]
    facts: list[Fact]

    @classmethod
    def read(
        cls, given: Any, designs: Sequence[RunDesign], spans: Sequence[DesignSpace]
    ) -> "RunContrasts":
        columns = list(dict.fromkeys(name for design in designs for name in design.matrix))
        conditions = list(dict.fromkeys(name for design in designs for name in design.conditions))
        if any(design.conditions != conditions for design in designs):
            # Which run lacks a condition must not change what a vector of weights means.
            conditions.sort()
            columns = conditions + [name for name in columns if name not in conditions]
        found = cls(_over_columns(given, columns, conditions), [{} for _ in designs], [])
        for position, contrast in enumerate(found.contrasts):
            if not contrast.weights.any():
                raise InputError(
                    f"The contrast {contrast.name!r} is all zeros, so it tests nothing."
                )
            rows = pd.DataFrame(_independent_rows(contrast.weights), columns=columns)
            found._add(
                position, [_run_weights(rows, *run) for run in zip(designs, spans, strict=True)]
            )
        return found

    def _add(self, position: int, by_run: list[np.ndarray | None]) -> None:
        name = self.contrasts[position].name
        errors = np.array([np.inf if own is None else np.linalg.norm(own) for own in by_run])
        if np.isinf(errors).all():
            raise InputError(
                f"No run can estimate the contrast {name!r}. Each lacks one of its conditions, or "
                "cannot tell it from the other columns. Compare conditions that share a run, and "
                "leave a baseline that fills all the remaining time out of the events."
            )
        useful = errors <= _USELESS * errors.min()
        for weights, own, used in zip(self.weights, by_run, useful, strict=True):
            if own is not None and used:
                weights[position] = own
        if not useful.all():
            self.facts.append(RunsLeftOut(name, tuple((np.flatnonzero(~useful) + 1).tolist())))
