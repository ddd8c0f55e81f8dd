"""Moves of the models' parameters, and with them of the length of the whole tree.

Given the branch lengths, each part's likelihood depends on its own coordinates alone. So all parts
propose at once, for one pass over the tree, and then each is accepted or refused in turn.
"""

import math

from phylo.bayesian.kernels.state import (
    INDEPENDENT,
    LENGTH_POWER,
    LENGTH_RATE,
    SCORE,
    SHAPE_RATE,
    SINGLE,
    TREE_LENGTH,
    WALK,
    Chain,
    accepts,
    gamma,
    normal,
    uniform,
)
from phylo.compiled import inlined, inner, kernel
from phylo.likelihood.kernels.evaluation import score_across
from phylo.likelihood.kernels.memory import Memory
from phylo.likelihood.kernels.substitution import update_models
from phylo.likelihood.parameters import FOR_SHAPE, FOR_SPEEDS, SHARES

_DEGREES = 6.0  # Of the t distribution from which independent proposals come.
_BEST_ACCEPTANCE = 0.25
# Beyond this a rate matrix loses its precision. The priors put less than 1e-7 there.
_LIMIT = 18.0


@inner
def _log_prior(m: Memory, c: Chain, p: int) -> float:
    """The density of a part's coordinates: exponential for the shape, flat Dirichlet for shares."""
    density = m.coordinates[p, 0]
    for kind in range(FOR_SHAPE, FOR_SPEEDS + 1):
        whole, count = 1.0, 1
        for j in range(m.parts[p].n_free):
            if c.kinds[p, j] == kind:
                density += m.coordinates[p, j]
                whole, count = whole + math.exp(m.coordinates[p, j]), count + 1
        density -= count * math.log(whole) if kind >= SHARES else c.numbers[SHAPE_RATE] * whole
    return density


@inlined
def _log_scale_prior(m: Memory, c: Chain, mean_rate: float) -> float:
    """The rest of the density, for a tree that is `mean_rate` times as long as it is stored.

    The parts' shares of all change have a flat Dirichlet prior. The power holds the Jacobians.
    """
    power = m.n_edges + c.numbers[LENGTH_POWER] - m.parts.shape[0]
    return power * math.log(mean_rate) - c.numbers[LENGTH_RATE] * c.numbers[TREE_LENGTH] * mean_rate


@inner
def _propose(m: Memory, c: Chain, p: int, move: int) -> float:
    """Change a part's coordinates, and return the logarithm of the Hastings ratio."""
    first, n, width = c.first_free, m.parts[p].n_free, m.coordinates.shape[1]
    if move == SINGLE:
        j = first + int(uniform(c) * (n - first))
        m.coordinates[p, j] += c.roots[p, j * width + j] * normal(c) * math.exp(1 + normal(c))
        return 0.0
    before = after = 0.0
    for i in range(first, n if move == INDEPENDENT else 0):
        offset = math.log(c.numbers[TREE_LENGTH]) if i == 0 else 0.0
        m.coordinates[p, i] = c.centres[p, i] - offset
        residual = c.saved[p, i] - m.coordinates[p, i]
        for j in range(first, i):
            residual -= c.roots[p, i * width + j] * c.whitened[j]
        c.whitened[i] = residual / c.roots[p, i * width + i]
        before += c.whitened[i] ** 2
    size = c.scales[p] if move == WALK else math.sqrt(_DEGREES / 2 / gamma(c, _DEGREES / 2))
    for j in range(first, n):
        z = size * normal(c)
        after += z * z
        for i in range(j, n):
            m.coordinates[p, i] += c.roots[p, i * width + j] * z
    if move == WALK:
        return 0.0
    return (_DEGREES + n - first) / 2 * math.log((_DEGREES + after) / (_DEGREES + before))


@inlined
def _restore(m: Memory, c: Chain, p: int) -> None:
    for j in range(m.parts[p].n_free):
        m.coordinates[p, j] = c.saved[p, j]


@inner
def _propose_all(m: Memory, c: Chain, move: int) -> None:
    for p in range(m.parts.shape[0]):
        for j in range(m.parts[p].n_free):
            c.saved[p, j] = m.coordinates[p, j]
        c.ratios[p] = -math.inf
        if m.parts[p].n_free > c.first_free:
            ratio = -_log_prior(m, c, p) + _propose(m, c, p, move)
            c.ratios[p] = ratio + _log_prior(m, c, p)
        for j in range(m.parts[p].n_free):
            if not abs(m.coordinates[p, j]) < _LIMIT:
                c.ratios[p] = -math.inf
                _restore(m, c, p)


@kernel
def move_models(m: Memory, c: Chain, n_steps: int, learning_rate: float) -> None:
    """A `learning_rate` above 0 tunes the steps of the random walk; it is for the warm-up."""
    score_across(m, m.edges[c.place[0], c.place[1]])
    for p in range(m.parts.shape[0]):
        c.scores[p] = m.part_scores[p]
    mean_rate = 1.0
    for _ in range(n_steps):
        chance = uniform(c)
        move = INDEPENDENT if chance < 0.5 else WALK if chance < 0.8 else SINGLE
        _propose_all(m, c, move)
        update_models(m)
        score_across(m, 0)
        for p in range(m.parts.shape[0]):
            rate = mean_rate + c.shares[p] * (
                math.exp(m.coordinates[p, 0]) - math.exp(c.saved[p, 0])
            )
            prior = _log_scale_prior(m, c, rate) - _log_scale_prior(m, c, mean_rate)
            accepted = accepts(c, move, m.part_scores[p] - c.scores[p] + prior + c.ratios[p])
            if accepted:
                c.scores[p], mean_rate = m.part_scores[p], rate
            else:
                _restore(m, c, p)
            if move == WALK:
                c.scales[p] *= math.exp(learning_rate * (accepted - _BEST_ACCEPTANCE))
    if c.first_free == 0:
        mean_rate = 0.0  # Summed afresh, so that rounding errors do not add up.
        for p in range(m.parts.shape[0]):
            mean_rate += c.shares[p] * math.exp(m.coordinates[p, 0])
    c.numbers[SCORE] = 0.0
    for p in range(m.parts.shape[0]):
        m.coordinates[p, 0] -= math.log(mean_rate)
        c.numbers[SCORE] += c.scores[p]
    for edge in range(m.n_edges):
        m.lengths[edge] *= mean_rate
    c.numbers[TREE_LENGTH] *= mean_rate
    update_models(m)
