"""Random addition, and the SPR and TBR moves of one branch."""

import numpy as np

from phylo.compiled import inlined, inner, kernel
from phylo.parsimony.converse import forms_forbidden, has_forbidden
from phylo.parsimony.fitch import attach, detach, link, tree_length, update
from phylo.parsimony.sets import join, regraft_costs, steps
from phylo.parsimony.workspace import (
    MAX_TIED_MOVES,
    NEVER,
    Workspace,
    random_below,
)

# How far a rearrangement looks: at promising places, at every SPR too, or at every TBR.
NEAR, ALL_SPR, ALL_TBR = range(3)
# Where many places cost alike, as among near-identical sequences, only the nearest are promising.
_NEAR_PLACES, _NEAR_PAIRED = 100, 24


@inlined
def _spare_set(s: Workspace, place: int) -> int:
    """The set of the branch at a place of a scan. The next one is that of the way there."""
    return 4 * s.n_taxa - 6 + 2 * place


@inner
def insertion_cost(s: Workspace, half: int, branch: int, limit: int) -> int:
    spare = _spare_set(s, 0)
    join(s, spare, branch, s.back[branch])
    return steps(s, spare, half, limit)


@inner
def start_triplet(s: Workspace, a: int, b: int, c: int) -> None:
    """Start a tree of three taxa."""
    link(s.back, a, s.n_taxa)
    link(s.back, b, s.n_taxa + 1)
    link(s.back, c, s.n_taxa + 2)
    for half in range(s.n_taxa, s.n_taxa + 3):
        update(s, half)


@kernel
def add_taxa(s: Workspace, taxa: np.ndarray, placed: int, work: int) -> int:
    """Put each further taxon where it costs least, until the work is spent. Returns how many."""
    n, stop = s.n_taxa, s.work + work
    if placed == 0:
        start_triplet(s, taxa[0], taxa[1], taxa[2])
        placed = 3
    while placed < n and s.work < stop:
        node, best, choice, equals = n + 3 * (placed - 2), NEVER, 0, 0
        for branch in range(n, node):
            if s.back[branch] < branch:
                cost = insertion_cost(s, taxa[placed], branch, best)
                if cost <= best:
                    equals = equals + 1 if cost == best else 1
                    best = cost
                    if random_below(s, equals) == 0:
                        choice = branch
        link(s.back, node, taxa[placed])
        attach(s, node, choice)
        s.work += 2 * placed
        placed += 1
    if placed == n:
        s.length = tree_length(s)
    return placed


@inner
def _scan(s: Workspace, half: int, first: int, limit: int) -> int:
    """List, from place `first`, where the node of `half` could move. Returns the next free place.

    The walk goes outwards, and no further from a place that costs more than `limit`.
    """
    if half < s.n_taxa:
        return first
    probe, size = s.back[half], first
    ends = s.back[s.next[half]], s.back[s.next[s.next[half]]]
    for place in range(first - 2, 4 * s.n_taxa):
        if place >= size or (limit < NEVER and size - first >= _NEAR_PLACES):
            break
        if place < first:
            entered, behind = ends[first - place - 1], ends[place - first + 2]
        elif s.cost[place] <= limit:
            entered, behind = s.edge[place], _spare_set(s, place) + 1
        else:
            continue
        if entered >= s.n_taxa:
            child, sibling = s.back[s.next[entered]], s.back[s.next[s.next[entered]]]
            costs = regraft_costs(s, _spare_set(s, size), behind, child, sibling, probe)
            s.cost[size], s.cost[size + 1] = costs
            s.edge[size], s.edge[size + 1] = child, sibling
            s.source[size] = s.source[size + 1] = place if place >= first else ~entered
            size += 2
    return size


@inlined
def _mark_way(s: Workspace, place: int) -> None:
    """Mark the branches that a move to this place crosses, and so removes."""
    while place >= 0 and s.source[place] != NEVER:
        source = s.source[place]
        s.marks[s.edge[source] if source >= 0 else ~source] = 1
        s.source[place], place = NEVER, source


@inner
def _consider(s: Workspace, half: int, a: int, b: int, cost: int, best: int) -> int:
    if s.forbidden and forms_forbidden(s, half, branch_at(s, a), branch_at(s, b)):
        return best
    if cost < best:
        s.move_a, s.move_b = a, b
        return cost
    _mark_way(s, a)
    _mark_way(s, b)
    count = s.n_tied
    s.n_tied += 1
    slot = count if count < MAX_TIED_MOVES else random_below(s, count + 1)
    if slot < MAX_TIED_MOVES:
        s.tied[2 * slot], s.tied[2 * slot + 1] = a, b
    return best


@inlined
def _promising(s: Workspace, start: int, stop: int, limit: int, most: int) -> int:
    """List places that cost at most `limit` in `stack`, from `start`. Returns where that ends."""
    end = start
    for place in range(start, stop):
        if s.cost[place] <= limit and end - start < most:
            s.stack[end] = place
            end += 1
    return end


@inner
def _fill_branch(s: Workspace, place: int) -> None:
    """A scan keeps only the way to a place, since few places need the set of their branch."""
    join(s, _spare_set(s, place), _spare_set(s, place) + 1, s.edge[place])


@inner
def best_move(s: Workspace, half: int, reach: int) -> int:
    """Cut a branch, and find the best way to rejoin its sides. Returns the steps saved.

    A move is a place for each end of the branch, or -1 where that end stays. Without a saving,
    `tied` holds moves that change nothing in the length.
    """
    base = steps(s, half, s.back[half], NEVER)
    best, s.n_tied = base + s.penalty, 0
    if reach == NEAR and base == 0:
        return 0
    limit = base + (base >> 3) + 2 * s.unit if reach == NEAR else NEVER
    middle = _scan(s, half, 0, limit)
    size = _scan(s, s.back[half], middle, limit)
    for place in range(size):
        if s.cost[place] <= best:
            a, b = (place, -1) if place < middle else (-1, place)
            best = _consider(s, half, a, b, s.cost[place], best)
    s.work += 2 * size + 1
    # Moving both ends is promising if the two moves alone add little to the length in all.
    slack, most = (NEVER, NEVER) if reach == ALL_TBR else ((base >> 4) + s.unit, _NEAR_PAIRED)
    far_end = _promising(s, middle, size, base + slack, most)
    near_end = _promising(s, 0, middle, base + slack, most) if base and far_end > middle else 0
    for j in range(middle, far_end if near_end else 0):
        _fill_branch(s, s.stack[j])
    for i in range(near_end):
        a = s.stack[i]
        _fill_branch(s, a)
        for j in range(middle, far_end):
            b = s.stack[j]
            if s.cost[a] + s.cost[b] <= 2 * base + slack:
                cost = steps(s, _spare_set(s, a), _spare_set(s, b), best)
                if cost <= best:
                    best = _consider(s, half, a, b, cost, best)
        s.work += (far_end - middle) >> 1
    return base - best


@inner
def reconnect(s: Workspace, half: int, near: int, far: int) -> tuple[int, int]:
    """Move each end of a branch into another branch, or not for -1. Returns the way back."""
    for _ in range(2):
        left = near
        if near >= 0:
            left = detach(s, half)
            attach(s, half, near)
        half, near, far = s.back[half], far, left
    return near, far


@inlined
def branch_at(s: Workspace, place: int) -> int:
    return s.edge[place] if place >= 0 else -1


@kernel
def break_forbidden(s: Workspace) -> None:
    """If the tree has the forbidden split, make the cheapest move that removes it."""
    if not has_forbidden(s):
        return
    s.penalty, most, chosen, near, far = NEVER >> 1, -NEVER, 0, -1, -1
    for half in range(4 * s.n_taxa - 6):
        if s.back[half] < half:
            saving = best_move(s, half, ALL_SPR)
            if saving > most and saving > -s.penalty:
                most, chosen = saving, half
                near, far = branch_at(s, s.move_a), branch_at(s, s.move_b)
                s.penalty = -saving
    reconnect(s, chosen, near, far)
    s.length, s.penalty = s.length - most, 0
