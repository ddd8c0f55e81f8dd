"""The pool of equally good trees, which differ once unsupported branches are collapsed.

A row of the pool holds a tree's half-edges, and then three tables by node, numbered as in a
`Tree`: its parent; a hash of its split, or 0 if the branch's minimum length is zero; and that
hash again, or 0 if an equally good move removes the branch. The row ends with a hash of the tree.
"""

import numpy as np

from phylo.parsimony.fitch import list_nodes, must_change, refresh, tree_length
from phylo.parsimony.lanes import entry, inner, scrambled
from phylo.parsimony.moves import best_move, branch_at, reconnect
from phylo.parsimony.workspace import (
    BEST,
    CURSOR,
    FIRM,
    LENGTH,
    MAX_KEPT,
    MAX_TIED_MOVES,
    N_KEPT,
    N_MET,
    N_SWAPPED,
    N_TIED,
    PARENTS,
    ROW,
    SPLITS,
    WORK,
    Space,
    opened,
)

PAUSED, FINISHED, SHORTER = range(3)


@inner
def _describe(s: Space, row: int) -> int:
    """Write the present tree into the row that starts here. Returns its hash."""
    n, key = s.n_taxa, 0
    root, node_of, clades = 2 * n - 3, s.stack, s.saved
    for half in range(4 * n - 6):
        s.pool[row + half] = s.back[half]
    for taxon in range(n):
        node_of[taxon], clades[taxon] = taxon, scrambled(taxon + 1)
        s.pool[row + SPLITS * n + taxon] = s.pool[row + FIRM * n + taxon] = 0
    for i in range(list_nodes(s) - 1, -1, -1):
        half, node = s.order[i], root - i
        a, b = s.back[s.turn[half]], s.back[s.turn[s.turn[half]]]
        node_of[half], clades[half] = node, clades[a] + clades[b]
        s.pool[row + PARENTS * n + node_of[a]] = s.pool[row + PARENTS * n + node_of[b]] = node
        split = clades[half] if i and must_change(s, half) else 0
        s.pool[row + SPLITS * n + node] = s.pool[row + FIRM * n + node] = split
        key += scrambled(split)
    s.pool[row + PARENTS * n], s.pool[row + PARENTS * n + root] = root, -1
    s.at[WORK] += n
    return key


@inner
def keep(s: Space) -> None:
    """Add the present tree to the pool, if it is new, as short as any so far, and has room."""
    if s.at[LENGTH] < s.at[BEST]:
        s.at[BEST], s.at[N_KEPT], s.at[N_MET] = s.at[LENGTH], 0, 0
    if s.at[LENGTH] > s.at[BEST]:
        return
    s.at[N_MET] += 1
    count, width = s.at[N_KEPT], ROW * s.n_taxa
    if count < s.at[MAX_KEPT]:
        key = s.pool[(count + 1) * width - 1] = _describe(s, count * width)
        for number in range(count):
            if s.pool[(number + 1) * width - 1] == key:
                return
        s.at[N_KEPT] += 1


@entry
def keep_tree(memory: np.ndarray) -> None:
    """`keep`, for half-edges that were written from outside."""
    s = opened(memory)
    refresh(s)
    s.at[LENGTH] = tree_length(s)
    keep(s)


@inner
def _keep_neighbours(s: Space, half: int, budget: int) -> None:
    for i in range(s.at[N_TIED]):
        if i == MAX_TIED_MOVES or s.at[N_KEPT] == s.at[MAX_KEPT] or s.at[WORK] >= budget:
            break
        near, far = reconnect(s, half, branch_at(s, s.tied[2 * i]), branch_at(s, s.tied[2 * i + 1]))
        keep(s)
        reconnect(s, half, near, far)


@entry
def swap_kept(memory: np.ndarray, reach: int, budget: int, work: int) -> int:
    """Rearrange each kept tree in turn, and keep the results that are as short.

    Once the work done reaches `budget`, this finishes with the tree in hand.
    """
    s = opened(memory)
    n, stop = s.n_taxa, s.at[WORK] + work
    while s.at[N_SWAPPED] < s.at[N_KEPT]:
        row = s.at[N_SWAPPED] * ROW * n
        if s.at[CURSOR] == 0:
            if s.at[N_SWAPPED] and s.at[WORK] >= budget:
                break
            for half in range(4 * n - 6):
                s.back[half], s.marks[half] = s.pool[row + half], 0
            s.at[LENGTH] = s.at[BEST]
            refresh(s)
        for half in range(s.at[CURSOR], 4 * n - 6):
            if s.back[half] < half:
                if best_move(s, half, reach):
                    return SHORTER
                _keep_neighbours(s, half, budget)
                if s.at[WORK] >= stop:
                    s.at[CURSOR] = half + 1
                    return PAUSED
        for i in range(list_nodes(s)):
            if s.marks[s.order[i]] or s.marks[s.back[s.order[i]]]:
                s.pool[row + FIRM * n + 2 * n - 3 - i] = 0
        s.at[N_SWAPPED], s.at[CURSOR] = s.at[N_SWAPPED] + 1, 0
    return FINISHED
