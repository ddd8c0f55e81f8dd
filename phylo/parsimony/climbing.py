"""Hill climbing, and the ratchet (Nixon 1999) on one sector of the tree at a time."""

import numpy as np

from phylo.parsimony.fitch import refresh, tree_length
from phylo.parsimony.lanes import LANES, entry, inner
from phylo.parsimony.moves import NEAR, best_move, branch_at, reconnect
from phylo.parsimony.ties import keep
from phylo.parsimony.workspace import (
    CURSOR,
    HEAVY,
    LENGTH,
    MOVE_A,
    MOVE_B,
    N_ACTIVE,
    QUIET,
    WORK,
    Space,
    opened,
    random_below,
    random_bits,
)

_SECTOR = 40  # Inner nodes that one round of the ratchet may move.


@inner
def _activate(s: Space, n_nodes: int) -> None:
    """Choose a random connected group of inner nodes, whose branches a climb will cut."""
    centre = s.n_taxa + random_below(s.at, 3 * s.n_taxa - 6)
    s.stack[0], waiting, size = centre, 1, 0
    if s.back[centre] >= s.n_taxa:
        s.stack[1], waiting = s.back[centre], 2
    while waiting and size < 3 * n_nodes:
        pick = random_below(s.at, waiting)
        half = s.stack[pick]
        waiting -= 1
        s.stack[pick] = s.stack[waiting]
        for turned in range(3):
            s.active[size] = half
            size += 1
            if turned and s.back[half] >= s.n_taxa:
                s.stack[waiting] = s.back[half]
                waiting += 1
            half = s.turn[half]
    s.at[N_ACTIVE], s.at[CURSOR], s.at[QUIET] = size, 0, 0


@inner
def _cut_next(s: Space, reach: int) -> None:
    """Make the best move of the next active branch, if that shortens the tree."""
    half = s.active[s.at[CURSOR]]
    s.at[CURSOR] = s.at[CURSOR] + 1 if s.at[CURSOR] + 1 < s.at[N_ACTIVE] else 0
    s.at[QUIET] += 1
    saving = best_move(s, half, reach) if s.back[half] < half else 0
    if saving:
        reconnect(s, half, branch_at(s, s.at[MOVE_A]), branch_at(s, s.at[MOVE_B]))
        s.at[LENGTH] -= saving
        s.at[QUIET] = 0


@inner
def _leave_out_sites(s: Space, some: bool) -> None:
    """Stop counting 3 in 8 sites at random, but no constraint; or count all again."""
    for word in range(LANES * s.n_blocks):
        s.counted[word] = s.present[word]
        if some and s.weights[word] < s.at[HEAVY]:
            s.counted[word] &= random_bits(s.at) | random_bits(s.at) & random_bits(s.at)


@entry
def climb(memory: np.ndarray, reach: int, resume: bool, work: int) -> bool:
    """Rearrange the whole tree. Returns whether no rearrangement within reach shortens it."""
    s = opened(memory)
    if not resume:
        _activate(s, s.n_taxa)
    stop = s.at[WORK] + work
    while s.at[QUIET] < s.at[N_ACTIVE]:
        if s.at[WORK] >= stop:
            return False
        _cut_next(s, reach)
    keep(s)
    return True


@entry
def ratchet(memory: np.ndarray, left: int, patience: int, work: int) -> int:
    """Climb within a sector without some of the sites, then with all; undo it if that is worse.

    This goes on until `patience` rounds in a row gain nothing. Returns how many are left.
    """
    s = opened(memory)
    halves, stop = 4 * s.n_taxa - 6, s.at[WORK] + work
    while left and s.at[WORK] < stop:
        before, left = s.at[LENGTH], left - 1
        for half in range(halves):
            s.saved[half] = s.back[half]
        _activate(s, _SECTOR)
        _leave_out_sites(s, True)
        for _ in range(s.at[N_ACTIVE]):
            _cut_next(s, NEAR)
        _leave_out_sites(s, False)
        if s.at[LENGTH] == before:  # Nothing moved.
            continue
        s.at[LENGTH], s.at[QUIET] = tree_length(s), 0
        # At the old length the tree is most often the old tree, which needs no second look.
        while s.at[QUIET] < s.at[N_ACTIVE] and s.at[LENGTH] != before:
            _cut_next(s, NEAR)
        if s.at[LENGTH] <= before:
            left = patience if s.at[LENGTH] < before else left
            keep(s)
            continue
        for half in range(halves):
            s.back[half] = s.saved[half]
        s.at[LENGTH] = before
        refresh(s)
    return left
