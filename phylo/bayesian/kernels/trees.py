"""Moves of branch lengths and of the topology, on a tour around the tree.

Neighbouring moves share nearly all their partials, so a tour costs far less than moves at random
places. It is valid too: the place and the order of the edges at each node are auxiliary variables
that are drawn uniformly, and a step of the tour only permutes the places.
"""

import math

import numpy as np

from phylo.bayesian.kernels.state import (
    LENGTH,
    LENGTH_POWER,
    LENGTH_RATE,
    NNI,
    SCORE,
    SPR,
    TREE_LENGTH,
    Chain,
    accepts,
    gamma,
    normal,
    uniform,
)
from phylo.compiled import inlined, inner, kernel
from phylo.likelihood.kernels.branches import fill_sum_table, score_and_derivatives
from phylo.likelihood.kernels.evaluation import score_across
from phylo.likelihood.kernels.memory import Memory
from phylo.likelihood.kernels.moves import move, third_edge
from phylo.likelihood.kernels.pruning import across, other_edges

_GO_ON = 0.5  # The chance that a pruned subtree travels one edge further.
_FITTED_SHARE = 0.8


@inlined
def _prior_change(c: Chain, added: float) -> float:
    growth = math.log1p(added / c.numbers[TREE_LENGTH])
    return c.numbers[LENGTH_POWER] * growth - c.numbers[LENGTH_RATE] * added


@inlined
def _fitted_gamma(c: Chain, length: float, slope: float, curvature: float) -> tuple[float, float]:
    """The shape and rate of the gamma density that bends here as the posterior does."""
    changes = max(-length * length * curvature, 0.0)
    rate = changes / length - slope + c.numbers[LENGTH_RATE]
    return changes + 1, max(rate, (changes + 1) / (4 * length + 0.1))


@inner
def _log_gamma_density(x: float, shape: float, rate: float) -> float:
    return shape * math.log(rate * x) - rate * x - math.log(x) - math.lgamma(shape)


@inner
def _move_length(m: Memory, c: Chain, edge: int) -> None:
    """Mostly a nearly independent draw; at times a multiple, which works where that fit is poor."""
    fill_sum_table(m, edge)
    old = m.lengths[edge]
    score, slope, curvature = score_and_derivatives(m, old)
    fitted = uniform(c) < _FITTED_SHARE
    shape, rate = _fitted_gamma(c, old, slope, curvature)
    new = gamma(c, shape) / rate if fitted else old * math.exp(2 * normal(c) / math.sqrt(shape))
    reached, slope, curvature = score_and_derivatives(m, new)
    ratio = math.log(new / old)
    if fitted:
        ratio = -_log_gamma_density(new, shape, rate)
        shape, rate = _fitted_gamma(c, new, slope, curvature)
        ratio += _log_gamma_density(old, shape, rate)
    else:
        back = _fitted_gamma(c, new, slope, curvature)[0]
        ratio += (math.log(back / shape) - (back - shape) * ratio * ratio / 4) / 2
    if accepts(c, LENGTH, reached - score + _prior_change(c, new - old) + ratio):
        m.lengths[edge], score = new, reached
        c.numbers[TREE_LENGTH] += new - old
    c.numbers[SCORE] = score


@inlined
def _either_edge(m: Memory, c: Chain, node: int, entry: int) -> int:
    first, second = other_edges(m, node, entry)
    return first if uniform(c) < 0.5 else second


@inner
def _move_subtree(m: Memory, c: Chain, hub: int, stem: int) -> None:
    """Extending SPR (Lakner et al. 2008): the subtree walks away, and at a tip it must stop."""
    moved = _either_edge(m, c, hub, stem)
    kept, node = third_edge(m, hub, stem, moved), across(m, moved, hub)
    if node < m.n_taxa:
        return
    target, kind = _either_edge(m, c, node, moved), NNI
    while across(m, target, node) >= m.n_taxa and uniform(c) < _GO_ON:
        node, kind = across(m, target, node), SPR
        target = _either_edge(m, c, node, target)
    free_stops = int(across(m, kept, hub) >= m.n_taxa) - int(across(m, target, node) >= m.n_taxa)
    old, stretch = m.lengths[moved], 0.5 * normal(c)
    left = move(m, hub, kept, moved, target, node)
    m.lengths[moved] = old * math.exp(stretch)
    reached, added = score_across(m, moved), m.lengths[moved] - old
    ratio = free_stops * math.log(1 - _GO_ON) + stretch + _prior_change(c, added)
    if accepts(c, kind, reached - c.numbers[SCORE] + ratio):
        c.numbers[SCORE] = reached
        c.numbers[TREE_LENGTH] += added
    else:
        move(m, hub, target, moved, kept, left)
        m.lengths[moved] = old


@kernel
def start_tour(m: Memory, c: Chain) -> None:
    for node in range(m.n_taxa, m.spare):
        if uniform(c) < 0.5:
            m.edges[node, 0], m.edges[node, 1] = m.edges[node, 1], m.edges[node, 0]
    pick = int(uniform(c) * 2 * m.n_edges)
    inside = pick - m.n_taxa
    c.place[0], c.place[1] = (pick, 0) if inside < 0 else (m.n_taxa + inside // 3, inside % 3)
    c.numbers[TREE_LENGTH] = 0.0
    for edge in range(m.n_edges):
        c.numbers[TREE_LENGTH] += m.lengths[edge]
    c.numbers[SCORE] = score_across(m, m.edges[c.place[0], c.place[1]])


@kernel
def tour(m: Memory, c: Chain, n_steps: int) -> None:
    """Go on around the tree. A whole tour passes each edge twice."""
    node, side = c.place[0], c.place[1]
    for _ in range(n_steps):
        edge = m.edges[node, side]
        if node >= m.n_taxa:
            _move_subtree(m, c, node, edge)
        if uniform(c) < 0.5:
            _move_length(m, c, edge)
        node, side = across(m, edge, node), 0
        if node >= m.n_taxa:
            side = 1 if m.edges[node, 0] == edge else 2 if m.edges[node, 1] == edge else 0
    c.place[0], c.place[1] = node, side


@kernel
def record(m: Memory, c: Chain, parents: np.ndarray, lengths: np.ndarray) -> None:
    """Write the tree as a `Tree` holds it, drawn from the neighbour of the first taxon."""
    root, count = m.spare - 1, 1
    m.trail[0, 0], m.trail[0, 1] = across(m, m.edges[0, 0], 0), -1
    parents[root], lengths[root] = -1, np.nan
    for done in range(m.n_taxa - 2):
        node = m.trail[done, 0]
        for side in range(3):
            edge = m.edges[node, side]
            if edge == m.trail[done, 1]:
                continue
            child = across(m, edge, node)
            if child >= m.n_taxa:
                m.trail[count, 0], m.trail[count, 1] = child, edge
                child, count = root - count, count + 1
            parents[child], lengths[child] = root - done, m.lengths[edge]
