"""Branch lengths and model parameters by maximum likelihood, on a fixed topology."""

import numpy as np

from phylo.likelihood.edges import edge_splits
from phylo.likelihood.kernels.branches import order_edges, smooth
from phylo.likelihood.kernels.memory import MAX_LENGTH, Memory
from phylo.likelihood.kernels.model_steps import (
    differentiate,
    improve_models,
    leave_plateaus,
    nudge,
)
from phylo.likelihood.parameters import FOR_INVARIANT, FOR_SHAPE
from phylo.likelihood.workspace import State, Workspace

_MAX_ROUNDS = 200
_NEARLY_MAX = 0.9 * MAX_LENGTH
# Starts for +I+G: the share of the constant sites that are invariable, and the gamma shape.
_RATE_STARTS = (0.02, 0.5), (0.5, 1.0), (0.85, 4.0)
# Branches beside one of no length can trade their lengths only where one of them is long.
_NO_LENGTH, _LONG = 1e-5, 0.1
# Past this many changes a site, a branch holds little trace of its length.
_SATURATED, _ANY_LENGTH = 1.0, (0.01, 3.0)
_FIRST_PATIENCE, _PATIENCE, _ROUGH = 4, 12, 0.05


def fit_lengths(space: Workspace, tolerance: float, max_rounds: int = _MAX_ROUNDS) -> float:
    """Go over the branches until a round gains less than `tolerance`. Returns the score."""
    m, score = space.memory, -np.inf
    order_edges(m, m.order[-1])
    for _ in range(max_rounds):
        before = score
        for start, stop in space.edge_batches():
            score = smooth(m, start, stop, tolerance / 10)
        if score - before < tolerance:
            break
    return float(score)


def informations(space: Workspace) -> np.ndarray:
    """For each part, an estimate of the Fisher information of its coordinates."""
    m, width = space.memory, space.memory.coordinates.shape[1]
    for start, stop in space.pass_batches(width):
        nudge(m, space.fitter, start, stop)
    differentiate(m, space.fitter)
    return space.fitter.information.reshape(-1, width, width)


def fit(space: Workspace, tolerance: float) -> float:
    """Fit everything, until a round gains less than `tolerance`. Returns the score."""
    m, score = space.memory, fit_lengths(space, tolerance, 1)
    free_rates = space.parts[0].model.rate is None and not m.fixed.all()
    for number in range(_MAX_ROUNDS):
        informations(space)
        improve_models(m, space.fitter, number, free_rates, tolerance)
        before, score = score, fit_lengths(space, tolerance, 1)
        if score - before >= tolerance:
            continue
        if free_rates and m.lengths.max() > _NEARLY_MAX:
            # A step in the rates stretches every branch. One at its upper bound cannot follow,
            # which spoils the step of the other parameters, so they go on alone.
            free_rates = False
        elif leave_plateaus(m, space.fitter) < tolerance / 100:
            break
    return space.score()


def _restart_rates(space: Workspace, parts: list[int], share: float, shape: float) -> None:
    m, state = space.memory, space.state()
    for p in parts:
        rows, kinds = space.rows(p), space.layouts[p].kinds
        constant = m.weights[rows] @ (m.invariable[rows] > 0) / max(space.sizes[p], 1)
        invariant = max(share * constant, 1e-3)
        state.coordinates[p, kinds.index(FOR_INVARIANT)] = np.log(invariant / (1 - invariant))
        state.coordinates[p, kinds.index(FOR_SHAPE)] = np.log(shape)
    space.set_values(state)


def fit_fully(space: Workspace, tolerance: float) -> float:
    """`fit` from several starts, because +I+G often has more than one maximum."""
    score, m = fit(space, tolerance), space.memory
    both = {FOR_SHAPE, FOR_INVARIANT}
    parts = [p for p, layout in enumerate(space.layouts) if both <= set(layout.kinds)]
    best, best_scores = space.state(), m.part_scores.copy()
    for start in _RATE_STARTS if parts else ():
        _restart_rates(space, parts, *start)
        reached = fit(space, max(tolerance, 0.002))
        worse = m.part_scores < best_scores
        if worse.any() and not worse.all():
            mixed = space.state()
            mixed.coordinates[worse] = best.coordinates[worse]
            space.set_values(mixed)
            reached = fit(space, tolerance)
        if reached > score:
            score = fit(space, tolerance)
            best, best_scores = space.state(), m.part_scores.copy()
        space.set_values(best)
    return score


def _restarts(space: Workspace, edges: np.ndarray, *, model_too: bool) -> None:
    """Keep the best of fits from random lengths for a mask of edges, until several gain nothing."""
    m, rng = space.memory, np.random.default_rng(0)
    best, score, idle, patience = space.state(), space.score(), 0, _PATIENCE
    # In the order of their splits, so that the way in which the tree was written plays no part.
    chosen = sorted(np.flatnonzero(edges).tolist(), key=edge_splits(m.ends)[0].__getitem__)
    # Whole fits are dear, so for moderate lengths most wait until a second maximum has shown.
    if model_too and m.lengths.max() < _ANY_LENGTH[1]:
        patience = _FIRST_PATIENCE
    while idle < patience:
        start, idle = State(*map(np.copy, best)), idle + 1
        if model_too:
            low, high = np.log(_ANY_LENGTH)
            start.lengths[chosen] = np.exp(rng.uniform(low, high, len(chosen)))
            for row, layout in zip(start.coordinates, space.layouts, strict=True):
                row[: len(layout.kinds)] = layout.start()
        else:
            mean = start.lengths[chosen].mean()
            start.lengths[chosen] = rng.exponential(mean, len(chosen)).clip(1e-4, 1.0)
        space.set_values(start)
        if model_too or fit_lengths(space, _ROUGH) > score + _ROUGH:
            reached = fit(space, _ROUGH / 5)
            patience = _PATIENCE if abs(reached - score) > _ROUGH else patience
            if reached > score + _ROUGH:
                best, score, idle = space.state(), reached, 0
    space.set_values(best)


def _touching(m: Memory, edges: np.ndarray) -> np.ndarray:
    """A mask of edges, widened by those that share a node with them."""
    return np.asarray(np.isin(m.ends, m.ends[edges]).any(axis=1))


def seek_other_maxima(space: Workspace) -> bool:
    """Fit again from other starts, where a fit shows signs of several maxima. Did that gain?

    On a tree that the data contradict, inner branches shrink to nothing, and the maxima differ in
    which of their neighbours take up the long distances. A saturated branch can also trade its
    length against the variation in rate. The best maximum is likely to be found, but not certain.
    """
    m, first = space.memory, space.score()
    collapsed = (m.ends >= m.n_taxa).all(axis=1) & (m.lengths < _NO_LENGTH) & ~m.fixed
    near = _touching(m, collapsed)
    if (m.lengths[near] > _LONG).any():
        _restarts(space, _touching(m, near) & ~m.fixed, model_too=False)
    saturated = (m.lengths > _SATURATED) & ~m.fixed
    if saturated.any():
        _restarts(space, _touching(m, _touching(m, saturated) | near) & ~m.fixed, model_too=True)
    return space.score() > first + _ROUGH / 2
