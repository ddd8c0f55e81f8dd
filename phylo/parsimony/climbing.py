"""Hill climbing, and the ratchet (Nixon 1999) on one sector of the tree at a time."""

from phylo.compiled import inner, kernel
from phylo.compiled.bit_lanes import LANES
from phylo.parsimony.fitch import refresh, tree_length
from phylo.parsimony.moves import NEAR, best_move, branch_at, reconnect
from phylo.parsimony.ties import keep
from phylo.parsimony.workspace import (
    Workspace,
    random_below,
    random_bits,
)

_SECTOR = 40  # Inner nodes that one round of the ratchet may move.


@inner
def _activate(s: Workspace, n_nodes: int) -> None:
    """Choose a random connected group of inner nodes, whose branches a climb will cut."""
    centre = s.n_taxa + random_below(s, 3 * s.n_taxa - 6)
    s.stack[0], waiting, size = centre, 1, 0
    if s.back[centre] >= s.n_taxa:
        s.stack[1], waiting = s.back[centre], 2
    while waiting and size < 3 * n_nodes:
        pick = random_below(s, waiting)
        half = s.stack[pick]
        waiting -= 1
        s.stack[pick] = s.stack[waiting]
        for turned in range(3):
            s.active[size] = half
            size += 1
            if turned and s.back[half] >= s.n_taxa:
                s.stack[waiting] = s.back[half]
                waiting += 1
            half = s.next[half]
    s.n_active, s.cursor, s.quiet = size, 0, 0


@inner
def _cut_next(s: Workspace, reach: int) -> None:
    """Make the best move of the next active branch, if that shortens the tree."""
    half = s.active[s.cursor]
    s.cursor = s.cursor + 1 if s.cursor + 1 < s.n_active else 0
    s.quiet += 1
    saving = best_move(s, half, reach) if s.back[half] < half else 0
    if saving:
        reconnect(s, half, branch_at(s, s.move_a), branch_at(s, s.move_b))
        s.length -= saving
        s.quiet = 0


@inner
def _leave_out_sites(s: Workspace, some: bool) -> None:
    """Stop counting 3 in 8 sites at random, but no constraint; or count all again."""
    for word in range(LANES * s.n_blocks):
        s.counted[word] = s.present[word]
        if some and s.weights[word] < s.heavy:
            s.counted[word] &= random_bits(s) | random_bits(s) & random_bits(s)


@kernel
def climb(s: Workspace, reach: int, resume: bool, work: int) -> bool:
    """Rearrange the whole tree. Returns whether no rearrangement within reach shortens it."""
    if not resume:
        _activate(s, s.n_taxa)
    stop = s.work + work
    while s.quiet < s.n_active:
        if s.work >= stop:
            return False
        _cut_next(s, reach)
    keep(s)
    return True


@kernel
def ratchet(s: Workspace, left: int, patience: int, work: int) -> int:
    """Climb within a sector without some of the sites, then with all; undo it if that is worse.

    This goes on until `patience` rounds in a row gain nothing. Returns how many are left.
    """
    halves, stop = 4 * s.n_taxa - 6, s.work + work
    while left and s.work < stop:
        before, left = s.length, left - 1
        for half in range(halves):
            s.saved[half] = s.back[half]
        _activate(s, _SECTOR)
        _leave_out_sites(s, True)
        for _ in range(s.n_active):
            _cut_next(s, NEAR)
        _leave_out_sites(s, False)
        if s.length == before:  # Nothing moved.
            continue
        s.length, s.quiet = tree_length(s), 0
        # At the old length the tree is most often the old tree, which needs no second look.
        while s.quiet < s.n_active and s.length != before:
            _cut_next(s, NEAR)
        if s.length <= before:
            left = patience if s.length < before else left
            keep(s)
            continue
        for half in range(halves):
            s.back[half] = s.saved[half]
        s.length = before
        refresh(s)
    return left
