"""From a model's parameters to transition matrices."""

import math

import numpy as np

from phylo.compiled import Pointer, inlined, inner, kernel
from phylo.compiled.float_lanes import WIDTH, at, larger, load, spread, store
from phylo.likelihood.kernels.memory import (
    EIGENVECTORS,
    FREQUENCIES,
    INVARIANT_ODDS,
    NEAR,
    RATE,
    SHAPE,
    Memory,
)

# The logarithms of the gamma categories' rates are tabulated against the logarithm of the shape.
GAMMA_FIRST, GAMMA_STEP, GAMMA_ROWS = math.log(0.009), 0.025, 472
_MIN_CATEGORY_RATE = 1e-12
_MAX_SWEEPS = 50


@inlined
def _rotate(
    matrix: Pointer, first: int, second: int, step: int, count: int, c: float, s: float
) -> None:
    for k in range(count):
        x, y = matrix[first + k * step], matrix[second + k * step]
        matrix[first + k * step] = c * x - s * y
        matrix[second + k * step] = s * x + c * y


@inner
def _diagonalize(m: Memory, p: int) -> None:
    """Jacobi's method on `m.symmetric`. For four states it is done before LAPACK has started."""
    n, rows = m.parts[p].n_states, m.parts[p].n_rows
    a, vectors = at(m.symmetric, 0), at(m.eigenvectors, p * m.eigenvectors.shape[1])
    for i in range(n * rows):
        vectors[i] = 1.0 if i % (rows + 1) == 0 else 0.0
    for _ in range(_MAX_SWEEPS):
        rotated = False
        for i in range(n):
            for j in range(i + 1, n):
                if abs(a[i * rows + j]) > 1e-18:
                    theta = (a[j * rows + j] - a[i * rows + i]) / (2 * a[i * rows + j])
                    t = math.copysign(1.0, theta) / (abs(theta) + math.sqrt(theta * theta + 1))
                    c = 1 / math.sqrt(t * t + 1)
                    _rotate(a, i * rows, j * rows, 1, n, c, t * c)
                    _rotate(a, i, j, rows, n, c, t * c)
                    _rotate(vectors, i * rows, j * rows, 1, n, c, t * c)
                    a[i * rows + j] = a[j * rows + i] = 0.0
                    rotated = True
        if not rotated:
            break
    for i in range(n):
        m.eigenvalues[p, i] = a[i * rows + i] if a[i * rows + i] < -1e-11 else 0.0


@inner
def _decompose(m: Memory, p: int) -> None:
    """The spectrum of the part's rate matrix, scaled to one expected change per unit of length."""
    part = m.parts[p]
    n, rows = part.n_states, part.n_rows
    values = at(m.values, p * m.values.shape[1] + FREQUENCIES)
    pi, a = at(m.frequencies, p * m.frequencies.shape[1]), at(m.symmetric, 0)
    summed = 0.0
    for i in range(n):
        summed += values[i]
    for i in range(n):
        pi[i] = values[i] / summed
        a[i * rows + i] = 0.0
    column, mean_rate = n, 0.0
    for i in range(n):
        for j in range(i + 1, n):
            a[i * rows + j] = a[j * rows + i] = values[column] * math.sqrt(pi[i] * pi[j])
            a[i * rows + i] -= values[column] * pi[j]
            a[j * rows + j] -= values[column] * pi[i]
            mean_rate += 2 * values[column] * pi[i] * pi[j]
            column += 1
    for i in range(n * rows):
        a[i] /= mean_rate
    _diagonalize(m, p)
    vectors = at(m.eigenvectors, p * m.eigenvectors.shape[1])
    projectors = at(m.projectors, p * m.projectors.shape[1])
    basis = at(m.matrices, (m.n_edges + EIGENVECTORS) * m.matrices.shape[1] + part.first_matrix)
    for k in range(n):
        for i in range(n):
            for c in range(part.n_rates):
                basis[(c * rows + k) * rows + i] = vectors[k * rows + i] * math.sqrt(pi[i])
        for i in range(n):
            for j in range(n):
                projectors[(k * rows + i) * rows + j] = (
                    basis[k * rows + i] * basis[k * rows + j] / pi[i]
                )


@inlined
def _gamma_rate(m: Memory, p: int, c: int) -> float:
    """By cubic interpolation in the table."""
    place = (math.log(m.values[p, SHAPE]) - GAMMA_FIRST) / GAMMA_STEP
    place = min(max(place, 1.0), GAMMA_ROWS - 3.0)
    x, y = (
        place - int(place),
        at(m.gamma_table, m.parts[p].first_gamma + c * GAMMA_ROWS + int(place) - 1),
    )
    outer = x * (x - 1) * ((x + 1) * y[3] - (x - 2) * y[0]) / 6
    middle = (x + 1) * (x - 2) * ((x - 1) * y[1] - x * y[2]) / 2
    return math.exp(outer + middle)


@inner
def _spread_rates(m: Memory, p: int) -> None:
    """The categories' weights and rates, with a mean that allows for invariable sites."""
    n, first = m.parts[p].n_rates, m.parts[p].first_category
    whole = mean = 0.0
    for c in range(n):
        weight = m.category_weights[p, c] = m.values[p, first + 2 * c] if first else 1.0
        rate = m.values[p, first + 2 * c + 1] if first else _gamma_rate(m, p, c)
        m.rates[p, c] = max(rate, _MIN_CATEGORY_RATE)
        whole, mean = whole + weight, mean + weight * m.rates[p, c]
    whole *= 1 + m.values[p, INVARIANT_ODDS]
    for c in range(n):
        m.category_weights[p, c] /= whole
        m.rates[p, c] *= m.values[p, RATE] * whole / mean


@inner
def _weigh_invariable(m: Memory, p: int) -> None:
    part, odds = m.parts[p], m.values[p, INVARIANT_ODDS]
    shared = at(m.tips, m.n_taxa * m.tips.shape[1] + part.first_tip)
    for block in range(part.n_blocks if odds > 0 else 0):
        summed = spread(0.0)
        for i in range(part.n_states):
            summed += m.frequencies[p, i] * load(shared, block * part.n_rows + i)
        store(at(m.invariable, part.first_pattern), block, summed * (odds / (1 + odds)))


@inner
def update_models(m: Memory) -> None:
    """Put `m.coordinates` into effect."""
    for p in range(m.parts.shape[0]):
        new_matrix = m.frequencies[p, 0] == 0
        stop = m.parts[p].first_category or m.values.shape[1]
        for column in range(m.values.shape[1]):
            if m.sources[p, column] >= 0:
                value = math.exp(m.coordinates[p, m.sources[p, column]])
                new_matrix |= FREQUENCIES <= column < stop and value != m.values[p, column]
                m.values[p, column] = value
        if new_matrix:
            _decompose(m, p)
        _spread_rates(m, p)
        _weigh_invariable(m, p)
    for node in range(m.spare):
        m.facing[node] = -1
    for matrix in range(m.matrices.shape[0]):
        m.matrix_lengths[matrix] = -1.0


@kernel
def set_models(m: Memory) -> None:
    update_models(m)


@inner
def transition(m: Memory, matrix: int, length: float) -> int:
    """Make `matrix` hold the transition probabilities over `length`, and return its number."""
    if m.matrix_lengths[matrix] == length:
        return matrix
    m.matrix_lengths[matrix] = length
    decays = at(m.decays, 0)
    for p in range(m.parts.shape[0]):
        part = m.parts[p]
        rows, size = part.n_rows, part.n_rows * part.n_rows // WIDTH
        projectors = at(m.projectors, p * m.projectors.shape[1])
        out = at(m.matrices, matrix * m.matrices.shape[1] + part.first_matrix)
        for c in range(part.n_rates):
            # Adding the identity last keeps short branches exact.
            for k in range(part.n_states):
                decays[k] = math.expm1(m.eigenvalues[p, k] * m.rates[p, c] * length)
            for piece in range(size):
                summed = spread(0.0)
                for k in range(part.n_states):
                    summed += decays[k] * load(projectors, k * size + piece)
                store(out, piece, summed)
            for i in range(rows):
                out[i * rows + i] += 1.0
            for piece in range(size):
                store(out, piece, larger(load(out, piece), 0.0))
            out = at(out, rows * rows)
    return matrix


@kernel
def tabulate(m: Memory, lengths: np.ndarray, out: np.ndarray) -> None:
    for row in range(lengths.shape[0]):
        matrix = transition(m, m.n_edges + NEAR, lengths[row])
        for column in range(out.shape[1]):
            out[row, column] = m.matrices[matrix, column]
