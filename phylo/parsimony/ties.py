"""The pool of equally good trees, which differ once unsupported branches are collapsed.

A row of the pool holds a tree's half-edges, and then three tables by node, numbered as in a
`Tree`: its parent; a hash of its split, or 0 if the branch's minimum length is zero; and that
hash again, or 0 if an equally good move removes the branch. The row ends with a hash of the tree.
"""

from phylo.compiled import inner, kernel
from phylo.compiled.bit_lanes import scrambled
from phylo.parsimony.fitch import list_nodes, must_change, refresh, tree_length
from phylo.parsimony.moves import best_move, branch_at, reconnect
from phylo.parsimony.workspace import (
    MAX_TIED_MOVES,
    PARENTS,
    ROW,
    SPLITS,
    STRICT,
    Workspace,
)

PAUSED, FINISHED, SHORTER = range(3)


@inner
def _describe(s: Workspace, row: int) -> int:
    """Write the present tree into the row that starts here. Returns its hash."""
    n, key = s.n_taxa, 0
    root, node_of, clades = 2 * n - 3, s.stack, s.saved
    for half in range(4 * n - 6):
        s.pool[row + half] = s.back[half]
    for taxon in range(n):
        node_of[taxon], clades[taxon] = taxon, scrambled(taxon + 1)
        s.pool[row + SPLITS * n + taxon] = s.pool[row + STRICT * n + taxon] = 0
    for i in range(list_nodes(s) - 1, -1, -1):
        half, node = s.order[i], root - i
        a, b = s.back[s.next[half]], s.back[s.next[s.next[half]]]
        node_of[half], clades[half] = node, clades[a] + clades[b]
        s.pool[row + PARENTS * n + node_of[a]] = s.pool[row + PARENTS * n + node_of[b]] = node
        split = clades[half] if i and must_change(s, half) else 0
        s.pool[row + SPLITS * n + node] = s.pool[row + STRICT * n + node] = split
        key += scrambled(split)
    s.pool[row + PARENTS * n], s.pool[row + PARENTS * n + root] = root, -1
    s.work += n
    return key


@inner
def keep(s: Workspace) -> None:
    """Add the present tree to the pool, if it is new, as short as any so far, and has room."""
    if s.length < s.best:
        s.best, s.n_kept, s.n_met = s.length, 0, 0
    if s.length > s.best:
        return
    s.n_met += 1
    count, width = s.n_kept, ROW * s.n_taxa
    if count < s.max_kept:
        key = s.pool[(count + 1) * width - 1] = _describe(s, count * width)
        for number in range(count):
            if s.pool[(number + 1) * width - 1] == key:
                return
        s.n_kept += 1


@kernel
def keep_tree(s: Workspace) -> None:
    """`keep`, for half-edges that were written from outside."""
    refresh(s)
    s.length = tree_length(s)
    keep(s)


@inner
def _keep_neighbours(s: Workspace, half: int, budget: int) -> None:
    for i in range(s.n_tied):
        if i == MAX_TIED_MOVES or s.n_kept == s.max_kept or s.work >= budget:
            break
        near, far = reconnect(s, half, branch_at(s, s.tied[2 * i]), branch_at(s, s.tied[2 * i + 1]))
        keep(s)
        reconnect(s, half, near, far)


@kernel
def swap_kept(s: Workspace, reach: int, budget: int, work: int) -> int:
    """Rearrange each kept tree in turn, and keep the results that are as short.

    Once the work done reaches `budget`, this finishes with the tree in hand.
    """
    n, stop = s.n_taxa, s.work + work
    while s.n_swapped < s.n_kept:
        row = s.n_swapped * ROW * n
        if s.cursor == 0:
            if s.n_swapped and s.work >= budget:
                break
            for half in range(4 * n - 6):
                s.back[half], s.marks[half] = s.pool[row + half], 0
            s.length = s.best
            refresh(s)
        for half in range(s.cursor, 4 * n - 6):
            if s.back[half] < half:
                if best_move(s, half, reach):
                    return SHORTER
                _keep_neighbours(s, half, budget)
                if s.work >= stop:
                    s.cursor = half + 1
                    return PAUSED
        for i in range(list_nodes(s)):
            if s.marks[s.order[i]] or s.marks[s.back[s.order[i]]]:
                s.pool[row + STRICT * n + 2 * n - 3 - i] = 0
        s.n_swapped, s.cursor = s.n_swapped + 1, 0
    return FINISHED
