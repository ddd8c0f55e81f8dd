"""Steps towards the best model parameters. Given the tree, all parts can take theirs at once."""

import math

from phylo.compiled import inner, kernel
from phylo.likelihood.kernels.directions import (
    HIGH,
    LOW,
    NUDGE,
    Fitter,
    choose_step,
    correct_information,
    estimate_information,
)
from phylo.likelihood.kernels.evaluation import score_across
from phylo.likelihood.kernels.memory import MAX_LENGTH, MIN_LENGTH, Memory
from phylo.likelihood.kernels.substitution import update_models


@inner
def _evaluate(m: Memory) -> None:
    update_models(m)
    score_across(m, 0)


@inner
def _set_origin(m: Memory, f: Fitter) -> None:
    _evaluate(m)
    for p in range(m.parts.shape[0]):
        f.scores[p] = f.best[p] = m.part_scores[p]
        for j in range(m.coordinates.shape[1]):
            f.origin[p, j] = m.coordinates[p, j]


@kernel
def nudge(m: Memory, f: Fitter, start: int, stop: int) -> None:
    """Score the patterns with each of some coordinates a little higher."""
    for j in range(start, stop):
        for p in range(m.parts.shape[0]):
            f.origin[p, j] = m.coordinates[p, j]
            m.coordinates[p, j] += NUDGE
        _evaluate(m)
        for p in range(m.parts.shape[0]):
            m.coordinates[p, j] = f.origin[p, j]
        for pattern in range(m.weights.shape[0]):
            f.slopes[j, pattern] = m.pattern_scores[pattern]


@kernel
def differentiate(m: Memory, f: Fitter) -> None:
    """The gradient and the information, once every coordinate has been nudged."""
    _set_origin(m, f)
    for p in range(m.parts.shape[0]):
        estimate_information(m, f, p)


@inner
def _go(m: Memory, f: Fitter, p: int, reach: float) -> None:
    for j in range(m.parts[p].n_free):
        m.coordinates[p, j] = f.origin[p, j] + reach * f.steps[p, j]


@inner
def _search_lines(m: Memory, f: Fitter, tolerance: float) -> None:
    for _ in range(6):
        for p in range(m.parts.shape[0]):
            _go(m, f, p, f.reach[p])
        _evaluate(m)
        promising = False
        for p in range(m.parts.shape[0]):
            reach, rise = f.reach[p], f.rises[p]
            if m.part_scores[p] > f.best[p]:
                f.best[p], f.best_reach[p] = m.part_scores[p], reach
            # The top of the parabola with the slope at the origin and the value here.
            curvature = max(rise * reach - (m.part_scores[p] - f.scores[p]), 1e-12) / (
                reach * reach
            )
            top = f.reach[p] = min(max(rise / (2 * curvature), reach / 10), 1.0)
            promising |= f.scores[p] + (rise - curvature * top) * top - f.best[p] > tolerance / 10
        if not promising:
            break
    for p in range(m.parts.shape[0]):
        _go(m, f, p, f.best_reach[p])


@kernel
def improve_models(m: Memory, f: Fitter, number: int, free_rates: bool, tolerance: float) -> None:
    """The step of round `number`, after `differentiate`. The mean rate of the sites stays 1."""
    tree_length = mean_rate = 0.0
    for edge in range(m.n_edges):
        tree_length += m.lengths[edge]
    for p in range(m.parts.shape[0]):
        correct_information(m, f, p, number, tree_length)
        choose_step(m, f, p, free_rates)
        f.reach[p], f.best_reach[p] = 1.0, 0.0
    _search_lines(m, f, tolerance)
    if free_rates:
        for p in range(m.parts.shape[0]):
            mean_rate += f.shares[p] * math.exp(m.coordinates[p, 0])
        for p in range(m.parts.shape[0]):
            m.coordinates[p, 0] -= math.log(mean_rate)
        for edge in range(m.n_edges):
            if m.lengths[edge] > MIN_LENGTH:
                m.lengths[edge] = min(max(m.lengths[edge] * mean_rate, MIN_LENGTH), MAX_LENGTH)
    update_models(m)


@kernel
def leave_plateaus(m: Memory, f: Fitter) -> float:
    """Try coordinates that have gone far out at places further in. Returns the gain."""
    gain, started = 0.0, False
    for j in range(1, m.coordinates.shape[1]):
        for distance in (0.0, 0.6, 2.0):
            outside = False
            for p in range(m.parts.shape[0]):
                here = f.steps[p, j] = m.coordinates[p, j]
                if j < m.parts[p].n_free:
                    low, high = f.ranges[f.kinds[p, j], LOW], f.ranges[f.kinds[p, j], HIGH]
                    f.steps[p, j] = min(max(here, low - distance), high + distance)
                outside |= f.steps[p, j] != here
            if not outside:
                break
            if not started:
                _set_origin(m, f)
                started = True
            for p in range(m.parts.shape[0]):
                m.coordinates[p, j] = f.steps[p, j]
            _evaluate(m)
            for p in range(m.parts.shape[0]):
                if m.part_scores[p] > f.best[p]:
                    gain += m.part_scores[p] - f.best[p]
                    f.best[p], f.origin[p, j] = m.part_scores[p], m.coordinates[p, j]
                m.coordinates[p, j] = f.origin[p, j]
    if started:
        update_models(m)
    return gain
