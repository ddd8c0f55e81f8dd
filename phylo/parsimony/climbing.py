"""Hill climbing, and the ratchet (Nixon 1999) on one sector of the tree at a time."""

import numpy as np

from phylo.parsimony.fitch import refresh, tree_length
from phylo.parsimony.lanes import LANES, entry, inner
from phylo.parsimony.moves import NEAR, best_move, branch_at, reconnect
from phylo.parsimony.ties import keep
from phylo.parsimony.workspace import (
    BEST,
    CURSOR,
    HEAVY,
    LENGTH,
    MOVE_A,
    MOVE_B,
    N_ACTIVE,
    NEVER,
    QUIET,
    UNIT,
    WORK,
    Space,
    opened,
    random_below,
    random_bits,
)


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
def _climb(s: Space, reach: int, stop: int) -> bool:
    """Cut the active branches in turn, until none gives a saving or the work is spent."""
    while s.at[QUIET] < s.at[N_ACTIVE]:
        if s.at[WORK] >= stop:
            return False
        half = s.active[s.at[CURSOR]]
        s.at[CURSOR] = s.at[CURSOR] + 1 if s.at[CURSOR] + 1 < s.at[N_ACTIVE] else 0
        s.at[QUIET] += 1
        if s.back[half] < half:
            saving = best_move(s, half, reach)
            if saving:
                reconnect(s, half, branch_at(s, s.at[MOVE_A]), branch_at(s, s.at[MOVE_B]))
                s.at[LENGTH] -= saving
                s.at[QUIET] = 0
    return True


@inner
def _ratchet(s: Space, n_nodes: int) -> None:
    """Climb within a sector without some of the sites, then with all; undo it if that is worse."""
    halves, before = 4 * s.n_taxa - 6, s.at[LENGTH]
    for half in range(halves):
        s.saved[half] = s.back[half]
    _activate(s, n_nodes)
    for masked in range(1, -1, -1):
        for word in range(LANES * s.n_blocks):
            dropped = -masked if s.weights[word] < s.at[HEAVY] else 0
            for _ in range(s.at[24]):
                dropped &= random_bits(s.at)
            s.counted[word] = s.present[word] & ~dropped
        s.at[QUIET] = 0
        _climb(s, np.int64(NEAR), np.int64(NEVER))
    s.at[LENGTH] = tree_length(s)
    allowance = 0
    while random_below(s.at, 100) < s.at[25]:
        allowance += s.at[UNIT]
    if s.at[LENGTH] > before + allowance:
        for half in range(halves):
            s.back[half] = s.saved[half]
        s.at[LENGTH] = before
        refresh(s)
    else:
        keep(s)


@entry
def climb(memory: np.ndarray, reach: int, resume: bool, work: int) -> bool:
    """Rearrange the whole tree. Returns whether no rearrangement within reach shortens it."""
    s = opened(memory)
    if not resume:
        _activate(s, s.n_taxa)
    finished = _climb(s, reach, s.at[WORK] + work)
    if finished:
        keep(s)
    return finished


@entry
def ratchet(memory: np.ndarray, left: int, patience: int, n_nodes: int, work: int) -> int:
    """Go on until `patience` rounds in a row set no record. Returns how many are left."""
    s = opened(memory)
    stop = s.at[WORK] + work
    while left and s.at[WORK] < stop:
        record = s.at[BEST]
        _ratchet(s, n_nodes)
        left = patience if s.at[BEST] < record else left - 1
    return left
