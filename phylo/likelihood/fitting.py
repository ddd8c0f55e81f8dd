"""Branch lengths and model parameters by maximum likelihood, on a fixed topology."""

import numpy as np

from phylo.likelihood.edges import edge_splits
from phylo.likelihood.kernels.branches import order_edges, smooth
from phylo.likelihood.kernels.scoring import differentiate, improve_models, leave_plateaus, nudge
from phylo.likelihood.parameters import FOR_INVARIANT, FOR_SHAPE
from phylo.likelihood.workspace import Workspace

_MAX_ROUNDS = 200
# Starts for +I+G: the share of the constant sites that are invariable, and the gamma shape.
_RATE_STARTS = (0.02, 0.5), (0.5, 1.0), (0.85, 4.0)
# Branches beside one of no length can trade their lengths only where one of them is long.
_NO_LENGTH, _LONG = 1e-5, 0.1
_PATIENCE, _ROUGH = 12, 0.05


def fit_lengths(space: Workspace, tolerance: float, max_rounds: int = _MAX_ROUNDS) -> float:
    """Go over the branches until a round gains less than `tolerance`. Returns the score."""
    m, score = space.memory, -np.inf
    order_edges(m, m.order[-1])
    for _ in range(max_rounds):
        before = score
        for start, stop in space.stretches():
            score = smooth(m, start, stop, tolerance / 10)
        if score - before < tolerance:
            break
    return float(score)


def informations(space: Workspace) -> np.ndarray:
    """For each part, an estimate of the Fisher information of its coordinates."""
    m, width = space.memory, space.memory.coordinates.shape[1]
    for start, stop in space.portions(width):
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
        if score - before < tolerance and leave_plateaus(m, space.fitter) < tolerance / 100:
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


def reshare_lengths(space: Workspace) -> bool:
    """Try other lengths around inner branches that have none. Returns whether that gained.

    A tree that the data contradict has several maxima, which differ in the branches that take up
    the long distances. The starts are random, so the best maximum is likely but not certain.
    """
    m, rng = space.memory, np.random.default_rng(0)
    best, first = space.state(), space.score()
    flat = (m.ends >= m.n_taxa).all(axis=1) & (m.lengths < _NO_LENGTH) & ~m.fixed
    near = np.isin(m.ends, m.ends[flat]).any(axis=1)
    if not (m.lengths[near] > _LONG).any():
        return False
    near = np.isin(m.ends, m.ends[near]).any(axis=1) & ~m.fixed
    # In the order of their splits, so that the way in which the tree was written plays no part.
    edges = sorted(np.flatnonzero(near).tolist(), key=edge_splits(m.ends)[0].__getitem__)
    score, idle = first, 0
    while idle < _PATIENCE:
        lengths = best.lengths.copy()
        lengths[edges] = rng.exponential(lengths[edges].mean(), len(edges)).clip(1e-4, 1.0)
        space.set_values(best._replace(lengths=lengths))
        idle += 1
        if fit_lengths(space, _ROUGH) > score + _ROUGH:
            score, idle = fit(space, _ROUGH), 0
            best = space.state()
    space.set_values(best)
    space.score()
    return score > first
