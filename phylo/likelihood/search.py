"""From a starting tree to a local optimum, and out of it again."""

import numpy as np

from phylo.likelihood.fitting import fit, fit_lengths
from phylo.likelihood.kernels.branches import order_edges
from phylo.likelihood.kernels.climbing import MIN_GAIN, climb
from phylo.likelihood.kernels.memory import MAX_RADIUS
from phylo.likelihood.workspace import Workspace

_MIN_MARGIN = 15.0
# A move is given up when it is behind by this share of the log-likelihood per taxon.
_MARGIN_SHARE = 0.04
_ROUGH = 0.1


def _round(space: Workspace, score: float, radius: int) -> float:
    m = space.memory
    margin = max(_MARGIN_SHARE * abs(score) / m.n_taxa, _MIN_MARGIN)
    order_edges(m, m.order[-1])
    for start, stop in space.stretches():
        score = climb(m, start, stop, score, margin, radius)
    return score


def rearrange(space: Workspace, score: float, radius: int = MAX_RADIUS) -> float:
    """Interchanges until none gains, then regrafts, and so on until no untried move gains."""
    reach = 1
    while True:
        reached = _round(space, score, reach)
        if reached > score:
            score, reach = fit_lengths(space, _ROUGH, 1), 1
        elif reach == radius:
            return score
        else:
            reach = radius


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


def ratchet(space: Workspace, score: float, rng: np.random.Generator) -> float:
    """Climb on randomly reweighted sites and back, and keep the result if it is better.

    The weights shake just the branches that the data leave in doubt (Nixon 1999; Vos 2003).
    """
    m, before = space.memory, space.state()
    weights = m.weights.copy()
    m.weights[:] = rng.gamma(np.maximum(weights, 0))
    for p, part in enumerate(space.parts):
        if part.model.variable_only:
            m.weights[space.rows(p)][0] = -m.weights[space.rows(p)].sum()
    m.untried[:] = True
    _round(space, fit_lengths(space, _ROUGH, 1), MAX_RADIUS)
    _round(space, space.score(), 1)
    m.weights[:] = weights
    m.untried[:] = True
    rearrange(space, fit_lengths(space, _ROUGH, 2))
    reached = fit_lengths(space, _ROUGH / 10)
    if reached > score + MIN_GAIN:
        return reached
    space.restore(before)
    return score
