"""The direction in which a part's coordinates should move: Newton's, with an estimated curvature.

The outer product of the sites' gradients stands for the information (Berndt et al. 1974). Under a
wrong model that is several times too large, which BFGS updates from the last rounds correct.
"""

import math
from dataclasses import dataclass

import numpy as np

from phylo.compiled import Struct, inner
from phylo.compiled.float_lanes import at, larger, load, spread, store, total
from phylo.likelihood.kernels.memory import Memory

NUDGE = 1e-6
N_REMEMBERED = 4
_MAX_STEP = 2.0

# Columns of `Fitter.ranges`: the bounds, and the range in which the likelihood responds.
LOWEST, HIGHEST, LOW, HIGH = range(4)


@dataclass(eq=False)
class Fitter(Struct):
    """Unless noted, arrays are by (part, coordinate) or by part."""

    kinds: np.ndarray
    ranges: np.ndarray  # (kind, 4)
    shares: np.ndarray  # of the sites
    slopes: np.ndarray  # (coordinate, pattern): nudged scores, and then derivatives
    information: np.ndarray  # (part, coordinate * coordinate)
    gradient: np.ndarray
    positions: np.ndarray  # (part, round * coordinate), in a ring
    gradients: np.ndarray  # likewise
    scratch: np.ndarray  # (3, coordinate)

    # The line search.
    origin: np.ndarray
    steps: np.ndarray
    rises: np.ndarray  # the slope along the step
    scores: np.ndarray  # at the origin
    reach: np.ndarray
    best: np.ndarray
    best_reach: np.ndarray


@inner
def estimate_information(m: Memory, f: Fitter, p: int) -> None:
    """Also the gradient. It needs the nudged scores, and `m.pattern_scores` without a nudge."""
    part, width = m.parts[p], m.coordinates.shape[1]
    first = part.first_pattern
    scores, weights = at(m.pattern_scores, first), at(m.weights, first)
    for i in range(part.n_free):
        own = at(f.slopes, i * f.slopes.shape[1] + first)
        of_varying = own[0] - scores[0] if part.n_excluded else 0.0
        summed = spread(0.0)
        for block in range(part.n_blocks):
            store(own, block, (load(own, block) - load(scores, block) - of_varying) / NUDGE)
            summed += load(own, block) * larger(load(weights, block), 0.0)
        f.gradient[p, i] = total(summed)
        for j in range(i + 1):
            other, summed = at(f.slopes, j * f.slopes.shape[1] + first), spread(0.0)
            for block in range(part.n_blocks):
                summed += load(own, block) * load(other, block) * larger(load(weights, block), 0.0)
            f.information[p, i * width + j] = f.information[p, j * width + i] = total(summed)


@inner
def _update(m: Memory, f: Fitter, p: int, old: int, new: int) -> None:
    """One BFGS update, from two places in the rings."""
    n, width = m.parts[p].n_free, m.coordinates.shape[1]
    step, change, expected = at(f.scratch, 0), at(f.scratch, width), at(f.scratch, 2 * width)
    curvature = expected_curvature = 0.0
    for i in range(n):
        step[i] = f.positions[p, new + i] - f.positions[p, old + i]
        change[i] = f.gradients[p, old + i] - f.gradients[p, new + i]
    for i in range(n):
        expected[i] = 0.0
        for j in range(n):
            expected[i] += f.information[p, i * width + j] * step[j]
        curvature, expected_curvature = (
            curvature + step[i] * change[i],
            expected_curvature + step[i] * expected[i],
        )
    for i in range(n if 0.05 * expected_curvature < curvature < 20 * expected_curvature else 0):
        for j in range(n):
            gained = (
                change[i] * change[j] / curvature - expected[i] * expected[j] / expected_curvature
            )
            f.information[p, i * width + j] += gained


@inner
def correct_information(m: Memory, f: Fitter, p: int, number: int, tree_length: float) -> None:
    """Learn from how the gradient has changed up to round `number`, branch lengths and all."""
    width = m.coordinates.shape[1]
    now = number % N_REMEMBERED * width
    for i in range(m.parts[p].n_free):
        f.positions[p, now + i], f.gradients[p, now + i] = m.coordinates[p, i], f.gradient[p, i]
    f.positions[p, now] += math.log(tree_length)
    for old in range(max(number + 1 - N_REMEMBERED, 0), number):
        _update(m, f, p, old % N_REMEMBERED * width, (old + 1) % N_REMEMBERED * width)


@inner
def _solve(m: Memory, f: Fitter, p: int) -> None:
    """Gaussian elimination, which needs no pivots here, of the information and `f.steps`."""
    n, width = m.parts[p].n_free, m.coordinates.shape[1]
    a, x = at(f.information, p * width * width), at(f.steps, p * width)
    for i in range(n):
        a[i * width + i] = max(a[i * width + i], 1e-9)
        for row in range(n):
            factor = a[row * width + i] / a[i * width + i] if row != i else 0.0
            x[row] -= factor * x[i]
            for j in range(i, n):
                a[row * width + j] -= factor * a[i * width + j]
    for i in range(n):
        x[i] /= a[i * width + i]


@inner
def choose_step(m: Memory, f: Fitter, p: int, free_rate: bool) -> None:
    """Fill in a part's `steps`, within the bounds, and its `rises`."""
    n, width = m.parts[p].n_free, m.coordinates.shape[1]
    for i in range(n):
        kind, slope, here = f.kinds[p, i], f.gradient[p, i], m.coordinates[p, i]
        free = here < f.ranges[kind, HIGHEST] if slope > 0 else here > f.ranges[kind, LOWEST]
        if not free or (i == 0 and not free_rate):
            slope = f.gradient[p, i] = 0.0
            for j in range(n):
                f.information[p, i * width + j] = f.information[p, j * width + i] = 0.0
        # The added diagonal keeps a step short where the likelihood is nearly flat.
        f.information[p, i * width + i] += abs(slope) / _MAX_STEP + 1e-5
        f.steps[p, i] = slope
    _solve(m, f, p)
    longest, f.rises[p] = _MAX_STEP, 0.0
    for i in range(n):
        longest = max(longest, abs(f.steps[p, i]))
    for i in range(n):
        kind, here = f.kinds[p, i], m.coordinates[p, i]
        if f.steps[p, i] != 0:
            there = here + f.steps[p, i] * _MAX_STEP / longest
            f.steps[p, i] = min(max(there, f.ranges[kind, LOWEST]), f.ranges[kind, HIGHEST]) - here
        f.rises[p] += f.gradient[p, i] * f.steps[p, i]
