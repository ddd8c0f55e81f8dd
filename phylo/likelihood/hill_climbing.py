"""From a starting tree to a local optimum, and out of it again."""

from collections.abc import Collection

import numpy as np

from phylo.likelihood.edges import edge_splits
from phylo.likelihood.fitting import fit, fit_lengths
from phylo.likelihood.fusing import fuse
from phylo.likelihood.kernels.branches import order_edges
from phylo.likelihood.kernels.climbing import climb
from phylo.likelihood.kernels.memory import MAX_RADIUS
from phylo.likelihood.workspace import State, Workspace

_MIN_MARGIN = 15.0
# A move is given up when it is behind by this share of the log-likelihood per taxon.
_MARGIN_SHARE, _RAPID_SHARE = 0.04, 0.017
_ROUGH = 0.1
# A donor's region must gain more than further fitting of lengths could. Otherwise its arbitrary
# choice among equally good trees would enter every replicate, and pass for support.
_CLEAR_GAIN = 0.3

# The splits of trees that no move improves.
Optima = Collection[frozenset[int]]


def _round(space: Workspace, score: float, radius: int) -> float:
    m = space.memory
    margin = max((_RAPID_SHARE if m.rapid else _MARGIN_SHARE) * abs(score) / m.n_taxa, _MIN_MARGIN)
    order_edges(m, m.order[-1])
    for start, stop in space.edge_batches():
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


def hill_climb(space: Workspace, tolerance: float, fitted: bool = False) -> float:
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


def rapid_climb(space: Workspace, donor: State) -> float:
    """`hill_climb` for one of many replicates whose tree alone is wanted, in under half the time.

    The model stays as it was fitted to the whole data: resampling moves its optimum by a few units
    of log-likelihood, but alike for all good trees. A branch whose interchanges are far behind is
    left alone until a move touches it. What that misses is made up by regions of a good tree.
    """
    m = space.memory
    m.rapid, score = True, fit_lengths(space, 1.0, 2)
    while score < (reached := _round(space, score, 1)):
        score = reached
    rearrange(space, fit_lengths(space, _ROUGH, 1))
    deficits = dict(zip(edge_splits(m.ends)[0], m.deficits.tolist(), strict=True))
    fuse(space, donor, _CLEAR_GAIN)
    m.deficits[:] = [deficits.get(split, 0.0) for split in edge_splits(m.ends)[0]]
    m.untried[:] = True  # A move can open the way for another that is far from it.
    return rearrange(space, fit_lengths(space, _ROUGH, 1))


def reclimb(space: Workspace, optima: Optima, known: Collection[int] = ()) -> float:
    """Rearrange under the present model, with regrafts only near splits that are not `known`."""
    m = space.memory
    new = np.array([split not in known for split in edge_splits(m.ends)[0]])
    m.untried[:] = np.isin(m.ends, m.ends[new]).any(axis=1, keepdims=True)
    return rearrange(space, fit_lengths(space, 1.0, 5), optima)


def ratchet(space: Workspace, rng: np.random.Generator) -> None:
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
