"""Branch lengths and model parameters by maximum likelihood, on a fixed topology."""

import math
from itertools import pairwise

import numpy as np

from phylo.likelihood.kernels.branches import order_edges, smooth
from phylo.likelihood.kernels.memory import MAX_LENGTH, MIN_LENGTH
from phylo.likelihood.kernels.pruning import score_at
from phylo.likelihood.kernels.substitution import set_models
from phylo.likelihood.parameters import BOUNDS
from phylo.likelihood.workspace import Workspace

_MAX_ROUNDS = 200
_NUDGE = 1e-6
_MAX_STEP = 2.0
_MEMORY = 4

# A part's position and gradient in each round so far.
History = list[tuple[np.ndarray, np.ndarray]]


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


def _part_scores(space: Workspace) -> np.ndarray:
    m = space.memory
    space.check()
    set_models(m)
    score_at(m, 0)
    return m.part_scores.copy()


def _pattern_slopes(space: Workspace) -> tuple[np.ndarray, np.ndarray]:
    """The parts' scores, and each pattern's derivatives. All parts are nudged at once."""
    m = space.memory
    slopes = np.empty((m.coordinates.shape[1], m.weights.size))
    for j, row in enumerate(slopes):
        kept = m.coordinates[:, j].copy()
        m.coordinates[:, j] += _NUDGE
        _part_scores(space)
        row[:], m.coordinates[:, j] = m.pattern_scores, kept
    scores = _part_scores(space)
    return scores, (slopes - m.pattern_scores) / _NUDGE


def _site_slopes(space: Workspace, p: int, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The derivatives of a part's patterns, and their weights."""
    own = slopes[:, space.rows(p)]
    if space.parts[p].model.variable_only:
        own = own - own[:, :1]
    return own, np.maximum(space.memory.weights[space.rows(p)], 0)


def informations(space: Workspace) -> np.ndarray:
    """For each part, an estimate of the Fisher information of its coordinates."""
    slopes = _pattern_slopes(space)[1]
    each = (_site_slopes(space, p, slopes) for p in range(len(space.parts)))
    return np.array([(own * weights) @ own.T for own, weights in each])


def _corrected(information: np.ndarray, history: History) -> np.ndarray:
    """BFGS updates, from how the gradient changed over the last rounds, lengths and all."""
    for (start, slope), (end, next_slope) in pairwise(history[-_MEMORY:]):
        step, change = end - start, slope - next_slope
        expected = information @ step
        bend, expected_bend = step @ change, step @ expected
        if 0.05 * expected_bend < bend < 20 * expected_bend:
            information = information + np.outer(change, change) / bend
            information -= np.outer(expected, expected) / expected_bend
    return information


def _direction(
    space: Workspace, p: int, slopes: np.ndarray, history: History
) -> tuple[np.ndarray, float]:
    """A scoring step within the bounds, and the slope along it.

    The outer product of the sites' gradients stands for the information (Berndt et al. 1974).
    Under a wrong model that is several times too large, which the history corrects.
    """
    m, part, kinds = space.memory, space.parts[p], space.layouts[p].kinds
    own, weights = _site_slopes(space, p, slopes[: len(kinds)])
    gradient, position = own @ weights, m.coordinates[p, : len(kinds)]
    history.append((position.copy(), gradient))
    history[-1][0][0] += math.log(m.lengths.sum())
    low, high = BOUNDS[kinds].T
    free = np.where(gradient > 0, position < high, position > low)
    free[0] &= part.model.rate is None and not m.fixed.all()
    gradient = gradient * free
    information = _corrected((own * weights) @ own.T, history) * np.outer(free, free)
    # The added diagonal keeps a step short where the likelihood is nearly flat.
    step = np.linalg.solve(information + np.diag(np.abs(gradient) / _MAX_STEP + 1e-5), gradient)
    step = np.clip(position + step / max(np.abs(step).max() / _MAX_STEP, 1), low, high) - position
    return step * free, float(gradient @ step)


def _move_scale_to_lengths(space: Workspace) -> None:
    """Keep the mean rate of the sites at 1."""
    m = space.memory
    if all(part.model.rate is None for part in space.parts) and not m.fixed.all():
        mean = space.shares @ np.exp(m.coordinates[:, 0])
        m.coordinates[:, 0] -= np.log(mean)
        inside = m.lengths > MIN_LENGTH
        m.lengths[inside] = np.clip(m.lengths[inside] * mean, MIN_LENGTH, MAX_LENGTH)
    set_models(m)


def _improve_models(space: Workspace, tolerance: float, histories: list[History]) -> None:
    """One step for each part."""
    m = space.memory
    scores, slopes = _pattern_slopes(space)
    origin, steps, rises = m.coordinates.copy(), np.zeros_like(m.coordinates), np.zeros_like(scores)
    for p, history in enumerate(histories):
        step, rises[p] = _direction(space, p, slopes, history)
        steps[p, : step.size] = step
    best, best_reach, reach = scores.copy(), np.zeros_like(scores), np.ones_like(scores)
    for _ in range(6):
        m.coordinates[:] = origin + reach[:, None] * steps
        reached = _part_scores(space)
        best_reach, best = np.where(reached > best, reach, best_reach), np.maximum(reached, best)
        # The top of the parabola with the slope at the origin and the value here.
        bend = np.maximum(rises * reach - (reached - scores), 1e-12) / reach**2
        top = np.clip(rises / (2 * bend), reach / 10, 1)
        if not (scores + rises * top - bend * top**2 - best > tolerance / 10).any():
            break
        reach = top
    m.coordinates[:] = origin + best_reach[:, None] * steps
    _move_scale_to_lengths(space)


def fit(space: Workspace, tolerance: float) -> float:
    """Fit everything, until a round gains less than `tolerance`. Returns the score."""
    score = fit_lengths(space, tolerance, 1)
    histories: list[History] = [[] for _ in space.parts]
    for _ in range(_MAX_ROUNDS):
        _improve_models(space, tolerance, histories)
        before, score = score, fit_lengths(space, tolerance, 1)
        if score - before < tolerance:
            break
    return score
