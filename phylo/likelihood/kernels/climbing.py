"""Hill climbing by interchanges of neighbours (NNI) and by pruning and regrafting (SPR)."""

import math

from phylo.compiled import inner, kernel
from phylo.likelihood.kernels.branches import optimize_edge
from phylo.likelihood.kernels.memory import CARRIED, MAX_LENGTH, MIN_LENGTH, Memory
from phylo.likelihood.kernels.moves import advance, move, score_regraft, surround, third_edge
from phylo.likelihood.kernels.pruning import across, carry, matrix_of, move_root, other_edges

MIN_GAIN = 1e-3
_CLOSE, _NEAR_MISS = 3.0, 0.3
_LENGTH_TOLERANCE = 0.01
_INTERCHANGE = 2  # The column of `Memory.untried` after those for an edge's two ends.


@inner
def _allowed(m: Memory, first: int, second: int) -> bool:
    """Whether the taxa behind two slots may form one clade."""
    if not m.constrained:
        return True
    for side in range(m.forbidden.shape[0]):
        differences = 0
        for word in range(m.listed.shape[0]):
            new = m.members[first, word] | m.members[second, word]
            differences |= new ^ m.forbidden[side, word]
        if differences == 0:
            return False
    for clade in range(m.clades.shape[0]):
        both = only_new = only_old = neither = 0
        for word in range(m.listed.shape[0]):
            new = (m.members[first, word] | m.members[second, word]) & m.listed[word]
            old = m.clades[clade, word]
            both |= new & old
            only_new |= new & ~old
            only_old |= old & ~new
            neither |= m.listed[word] & ~(new | old)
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
def _fit_wider(m: Memory, edge: int, score: float) -> float:
    """Fit the lengths within two edges of `edge`, and put them back unless that beats `score`."""
    count = 0
    for end in range(2):
        for near in other_edges(m, m.ends[edge, end], edge):
            node = across(m, near, m.ends[edge, end])
            for far in other_edges(m, node, near):
                if node >= m.n_taxa:
                    m.ring[count], m.ring_lengths[count] = far, m.lengths[far]
                    optimize_edge(m, far, _LENGTH_TOLERANCE)
                    count += 1
            optimize_edge(m, near, _LENGTH_TOLERANCE)
    reached = optimize_edge(m, edge, _LENGTH_TOLERANCE)
    for place in range(0 if reached > score + MIN_GAIN else count):
        move_root(m, m.ring[place])
        m.lengths[m.ring[place]] = m.ring_lengths[place]
    return reached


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
    if interchange and -MIN_GAIN < score - reached < _NEAR_MISS and m.lengths[moved] > 1e-5:
        reached = _fit_wider(m, moved, score)
    if reached > score + MIN_GAIN:
        for edge in edges:
            _reopen(m, edge)
            m.deficits[edge] = 0.0
        return reached
    if interchange:
        m.deficits[moved] = min(m.deficits[moved], score - reached)
    move(m, hub, target, moved, kept, left)
    for place in range(5):
        m.lengths[edges[place]] = saved[place]
    return score


@inner
def _note_candidate(m: Memory, score: float, first: int, target: int, node: int) -> None:
    """Keep `m.candidates` the best so far, in order."""
    row = m.candidates.shape[0] - 1
    if score <= m.candidate_scores[row]:
        return
    while row and score > m.candidate_scores[row - 1]:
        m.candidate_scores[row] = m.candidate_scores[row - 1]
        for column in range(3):
            m.candidates[row, column] = m.candidates[row - 1, column]
        row -= 1
    m.candidate_scores[row] = score
    m.candidates[row, 0], m.candidates[row, 1], m.candidates[row, 2] = first, target, node


@inner
def _scan_regrafts(m: Memory, hub: int, stem: int, floor: float, firm: float, radius: int) -> None:
    """Find the best places two or more edges away, at unfitted lengths.

    The walk turns back where the score falls below `floor`, and does not start across a branch
    whose deficit is above `firm`.
    """
    surround(m, hub)
    subtree, carried = across(m, stem, hub), False
    for row in range(m.candidates.shape[0]):
        m.candidate_scores[row] = -math.inf
    for first in other_edges(m, hub, stem):
        node, onward, depth, height = hub, first, -1, 0
        promising = m.deficits[first] <= firm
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
                if not carried:
                    carry(m, m.spare + CARRIED, subtree, matrix_of(m, stem))
                    carried = True
                score = score_regraft(m, beyond, depth, m.lengths[onward] / 2)
                _note_candidate(m, score, first, onward, node)
                promising = score > floor and depth + 1 < radius


@inner
def _try_regrafts(
    m: Memory, hub: int, stem: int, score: float, margin: float, radius: int
) -> float:
    """Fit the best place, and the next best if they are close, as around a polytomy."""
    _scan_regrafts(m, hub, stem, score - 2 * margin, margin if m.rapid else math.inf, radius)
    for row in range(m.candidates.shape[0]):
        if m.candidate_scores[row] > score - (_CLOSE if row else margin):
            moved, target, node = m.candidates[row, 0], m.candidates[row, 1], m.candidates[row, 2]
            kept = third_edge(m, hub, stem, moved)
            reached = _try_move(m, hub, kept, moved, target, node, score, margin / 2)
            if reached > score:
                return reached
    return score


@inner
def _try_interchanges(m: Memory, hub: int, edge: int, score: float, margin: float) -> float:
    node = across(m, edge, hub)
    if node < m.n_taxa or (m.rapid and m.deficits[edge] > margin):
        return score
    kept, stem = other_edges(m, hub, edge)
    m.deficits[edge] = math.inf
    for target in other_edges(m, node, edge):
        surround(m, hub)
        if _allowed(m, across(m, stem, hub), across(m, target, node)):
            reached = _try_move(m, hub, kept, edge, target, node, score, margin / 2)
            if reached > score:
                return reached
    return score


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
                score = _try_regrafts(m, hub, edge, score, margin, radius)
            else:
                score = _try_interchanges(m, hub, edge, score, margin)
    return score
