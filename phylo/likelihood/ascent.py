"""From a starting tree to a local optimum, and out of it again."""

from collections.abc import Collection

import numpy as np

from phylo.likelihood.edges import edge_splits
from phylo.likelihood.fitting import fit, fit_lengths
from phylo.likelihood.kernels.branches import order_edges
from phylo.likelihood.kernels.climbing import climb
from phylo.likelihood.kernels.memory import MAX_RADIUS
from phylo.likelihood.workspace import Workspace

_MIN_MARGIN = 15.0
# A move is given up when it is behind by this share of the log-likelihood per taxon.
_MARGIN_SHARE = 0.04
_ROUGH = 0.1

# The splits of trees that no move improves.
Optima = Collection[frozenset[int]]


def _round(space: Workspace, score: float, radius: int) -> float:
    m = space.memory
    margin = max(_MARGIN_SHARE * abs(score) / m.n_taxa, _MIN_MARGIN)
    order_edges(m, m.order[-1])
    for start, stop in space.stretches():
        score = climb(m, start, stop, score, margin, radius)
    return score


def rearrange(space: Workspace, score: float, optima: Optima = ()) -> float:
    """Interchanges until none gains, then regrafts, and so on until no untried move gains."""
    radius = 1
    while not (optima and space.splits() in optima):
        reached = _round(space, score, radius)
        if reached > score:
            score, radius = fit_lengths(space, _ROUGH, 1), 1
        elif radius == MAX_RADIUS:
            break
        else:
            radius = MAX_RADIUS
    return score


def ascend(space: Workspace, tolerance: float, fitted: bool = False) -> float:
    """Fit and rearrange in turn, until every move has been tried on the final tree.

    `fitted` says that the present tree needs no fitting.
    """
    score = space.score() if fitted else fit(space, _ROUGH)
    while True:
        space.memory.untried[:] = True
        before, score = score, rearrange(space, score)
        fitted &= score == before
        if score <= before + _ROUGH / 2:
            return score if fitted or tolerance >= _ROUGH else fit(space, tolerance)
        score = fit(space, _ROUGH)


def climb_anew(space: Workspace, optima: Optima, known: Collection[int] = ()) -> float:
    """Rearrange under the present model, with regrafts only near splits that are not `known`."""
    m = space.memory
    new = np.array([split not in known for split in edge_splits(m.ends)[0]])
    m.untried[:] = np.isin(m.ends, m.ends[new]).any(axis=1, keepdims=True)
    return rearrange(space, fit_lengths(space, 1.0, 5), optima)


def shake(space: Workspace, rng: np.random.Generator) -> None:
    """Climb on randomly reweighted sites, which moves just the branches that are in doubt.

    This is the ratchet of Nixon (1999) and Vos (2003).
    """
    m = space.memory
    weights = m.weights.copy()
    m.weights[:] = rng.gamma(np.maximum(weights, 0))
    for p, part in enumerate(space.parts):
        if part.model.variable_only:
            m.weights[space.rows(p)][0] = -m.weights[space.rows(p)].sum()
    m.untried[:] = True
    score = _round(space, fit_lengths(space, _ROUGH, 1), 1)
    _round(space, score, MAX_RADIUS)
    m.weights[:] = weights
