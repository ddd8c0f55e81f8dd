"""Branch and bound (Hendy and Penny 1982)."""

import numpy as np

from phylo.compiled import inlined, kernel
from phylo.parsimony.converse import has_forbidden
from phylo.parsimony.fitch import attach, detach, link
from phylo.parsimony.moves import insertion_cost, start_triplet
from phylo.parsimony.sets import steps
from phylo.parsimony.ties import keep
from phylo.parsimony.workspace import (
    NEVER,
    Workspace,
)

# Past this many binary trees for each place in the pool, only shorter trees are sought.
_TIES_PER_PLACE = 100
_TAXON, _TO_COME, _LENGTH, _BRANCH = range(4)


def plan(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A row for each taxon, in an order that makes partial trees long early.

    It holds the taxon, the least that the later taxa add, and room for the state of the search.
    """
    n = columns.shape[1]
    apart = np.array([weights @ (columns & columns[:, [taxon]] == 0) for taxon in range(n)])
    order = [int(apart.sum(axis=1).argmax())]
    while len(order) < n:
        nearest = apart[order].min(axis=0)
        nearest[order] = -1
        order.append(int(nearest.argmax()))
    ordered = columns[:, order]
    seen = np.bitwise_or.accumulate(ordered, axis=1)
    levels = np.zeros((n, 4), np.int64)
    levels[:, _TAXON] = order
    # A state that no earlier taxon has costs a step wherever its taxon goes.
    new_states = weights @ (ordered[:, 1:] & seen[:, :-1] == 0)
    levels[:-1, _TO_COME] = np.cumsum(new_states[::-1])[::-1]
    return levels


@inlined
def _next_branch(s: Workspace, levels: np.ndarray, level: int) -> int:
    """The next branch on which this level's taxon stays within the bound, or -1."""
    enough_ties = s.n_met >= _TIES_PER_PLACE * s.max_kept
    before = levels[level - 1, _LENGTH]
    room = s.best - enough_ties - before - levels[level, _TO_COME]
    for branch in range(levels[level, _BRANCH], s.n_taxa + 3 * (level - 2)):
        if s.back[branch] < branch:
            s.work += 1
            cost = insertion_cost(s, levels[level, _TAXON], branch, room)
            if cost <= room:
                levels[level, _LENGTH], levels[level, _BRANCH] = before + cost, branch + 1
                return branch
    return -1


@kernel
def branch_and_bound(s: Workspace, levels: np.ndarray, resume: bool, work: int) -> bool:
    """Keep each tree that is as short as the best so far. Returns whether all were tried."""
    n, stop, level = s.n_taxa, s.work + work, s.cursor
    if not resume:
        a, b, c = levels[0, _TAXON], levels[1, _TAXON], levels[2, _TAXON]
        start_triplet(s, a, b, c)
        levels[2, _LENGTH] = steps(s, a, b, NEVER) + steps(s, c, s.back[c], NEVER)
        level, levels[3, _BRANCH] = 3, n
    while s.work < stop:
        branch = _next_branch(s, levels, level) if level < n else -1
        if branch >= 0:
            node = n + 3 * (level - 2)
            link(s.back, node, levels[level, _TAXON])
            attach(s, node, branch)
            level += 1
            if level < n:
                levels[level, _BRANCH] = n
            elif not (s.forbidden and has_forbidden(s)):
                s.length = levels[n - 1, _LENGTH]
                keep(s)
        elif level == 3:
            return True
        else:
            level -= 1
            detach(s, n + 3 * (level - 2))
    s.cursor = level
    return False
