"""Hill climbing by interchanges of neighbours (NNI) and by pruning and regrafting (SPR)."""

import math

from phylo.likelihood.kernels.branches import optimize_edge
from phylo.likelihood.kernels.linking import inner, kernel
from phylo.likelihood.kernels.memory import MAX_LENGTH, MIN_LENGTH, Memory
from phylo.likelihood.kernels.moves import advance, move, score_regraft, surround, third_edge
from phylo.likelihood.kernels.pruning import across, other_edges

MIN_GAIN = 1e-3
_LENGTH_TOLERANCE = 0.01
_INTERCHANGE = 2  # The column of `Memory.untried` after those for an edge's two ends.


@inner
def _allowed(m: Memory, first: int, second: int) -> bool:
    """Whether the taxa behind two slots may form one clade."""
    for split in range(m.constraints.shape[0]):
        both = only_new = only_old = neither = 0
        for word in range(m.everyone.shape[0]):
            new, old = m.members[first, word] | m.members[second, word], m.constraints[split, word]
            both |= new & old
            only_new |= new & ~old
            only_old |= old & ~new
            neither |= m.everyone[word] & ~(new | old)
        if both != 0 and only_new != 0 and only_old != 0 and neither != 0:
            return False
    return True


@inner
def _reopen(m: Memory, edge: int) -> None:
    """Moves within two edges of a changed one are worth another try."""
    for end in range(2):
        for side in range(3 if m.ends[edge, end] >= m.n_taxa else 0):
            node = across(m, m.edges[m.ends[edge, end], side], m.ends[edge, end])
            for onward in range(3 if node >= m.n_taxa else 1):
                for kind in range(3):
                    m.untried[m.edges[node, onward], kind] = True


@inner
def _try_move(
    m: Memory, hub: int, kept: int, moved: int, target: int, node: int, score: float, margin: float
) -> float:
    """Make a move and fit the five lengths around it. Undo it unless it beats `score`."""
    stem = third_edge(m, hub, kept, moved)
    interchange = node == across(m, moved, hub)
    aside = third_edge(m, node, moved, target) if interchange else stem
    edges = (moved, stem, target, aside, kept)
    saved = (
        m.lengths[moved],
        m.lengths[stem],
        m.lengths[target],
        m.lengths[aside],
        m.lengths[kept],
    )
    left = move(m, hub, kept, moved, target, node)
    if not interchange:
        m.lengths[kept] = min(saved[4] + saved[0], MAX_LENGTH)
        m.lengths[moved] = m.lengths[target] = max(saved[2] / 2, MIN_LENGTH)
    reached, before = -math.inf, -math.inf
    for step in range(20):
        reached = optimize_edge(m, edges[step % 5], _LENGTH_TOLERANCE)
        if step == (0 if interchange else 2) and reached < score - margin:
            break
        if step % 5 == 4:
            # Go round again only while that could still make up the difference.
            if reached > score + MIN_GAIN or score - reached > min(reached - before, margin / 4):
                break
            before = reached
        elif step == 0:
            before = reached
    if reached > score + MIN_GAIN:
        for edge in edges:
            _reopen(m, edge)
        return reached
    move(m, hub, target, moved, kept, left)
    for place in range(5):
        m.lengths[edges[place]] = saved[place]
    return score


@inner
def _best_regraft(
    m: Memory, hub: int, stem: int, floor: float, radius: int
) -> tuple[float, int, int, int]:
    """The best place two or more edges away, at unfitted lengths: score, first edge, edge, end.

    The walk turns back where the score falls below `floor`.
    """
    surround(m, hub)
    subtree, best = across(m, stem, hub), (-math.inf, -1, -1, -1)
    for first in other_edges(m, hub, stem):
        node, onward, depth, height = hub, first, -1, 0
        promising = True
        while True:
            beyond = across(m, onward, node)
            if promising and beyond >= m.n_taxa:
                for below in other_edges(m, beyond, onward):
                    m.trail[height, 0], m.trail[height, 1] = beyond, onward
                    m.trail[height, 2], m.trail[height, 3] = below, depth + 1
                    height += 1
            if not height:
                break
            height -= 1
            node, onward, depth = m.trail[height, 0], m.trail[height, 2], m.trail[height, 3]
            beyond = across(m, onward, node)
            promising = (depth > 0 or beyond >= m.n_taxa) and _allowed(m, subtree, beyond)
            if promising:
                advance(m, hub, stem, node, m.trail[height, 1], onward, depth)
            if promising and depth > 0:
                half = m.lengths[onward] / 2
                score = score_regraft(m, subtree, stem, beyond, depth, half, half)
                if score > best[0]:
                    best = (score, first, onward, node)
                promising = score > floor and depth + 1 < radius
    return best


@kernel
def climb(m: Memory, start: int, stop: int, score: float, margin: float, radius: int) -> float:
    """Try the untried moves at a stretch of `m.order`: SPR, or NNI if `radius` is 1.

    A move is given up once it is more than `margin` behind.
    """
    for place in range(start, stop):
        edge = m.order[place]
        for end in range(2):
            hub, kind = m.ends[edge, end], end if radius > 1 else _INTERCHANGE
            if hub < m.n_taxa or not m.untried[edge, kind]:
                continue
            m.untried[edge, kind] = False
            if radius > 1:
                rough, moved, target, node = _best_regraft(m, hub, edge, score - 2 * margin, radius)
                if rough > score - margin:
                    kept = third_edge(m, hub, edge, moved)
                    score = _try_move(m, hub, kept, moved, target, node, score, margin / 2)
                continue
            node = across(m, edge, hub)
            if node < m.n_taxa:
                continue
            kept, stem = other_edges(m, hub, edge)
            for target in other_edges(m, node, edge):
                surround(m, hub)
                if _allowed(m, across(m, stem, hub), across(m, target, node)):
                    before = score
                    score = _try_move(m, hub, kept, edge, target, node, score, margin / 2)
                    if score > before:
                        m.untried[edge, kind] = True
                        break
    return score
