"""Edits of a tree that keep every Fitch set up to date."""

from typing import Any

from phylo.compiled import inlined, inner
from phylo.compiled.bit_lanes import LANES, any_bit, load, zeros
from phylo.parsimony.sets import join, steps
from phylo.parsimony.workspace import NEVER, Workspace


@inlined
def update(s: Workspace, half: int) -> bool:
    second = s.next[half]
    return join(s, half, s.back[second], s.back[s.next[second]])


@inner
def propagate(s: Workspace, start: int) -> None:
    """The set that enters by half-edge `start` is new: pass that on as far as it matters."""
    s.stack[0], size = start, 1
    while size:
        size -= 1
        entered = s.stack[size]
        half = s.next[entered]
        s.work += 1
        while half != entered:
            if update(s, half):
                s.stack[size] = s.back[half]
                size += 1
            half = s.next[half]


@inlined
def link(back: Any, a: int, b: int) -> None:
    back[a], back[b] = b, a


@inner
def detach(s: Workspace, half: int) -> int:
    """Take out the node of `half`, with what hangs on `half`. Returns the branch that it left."""
    a, b = s.back[s.next[half]], s.back[s.next[s.next[half]]]
    link(s.back, a, b)
    propagate(s, a)
    propagate(s, b)
    return a


@inner
def attach(s: Workspace, half: int, branch: int) -> None:
    """Put the detached node of `half` into a branch."""
    second = s.next[half]
    link(s.back, s.next[second], s.back[branch])
    link(s.back, second, branch)
    for _ in range(3):
        update(s, half)
        propagate(s, s.back[half])
        half = s.next[half]


@inner
def list_nodes(s: Workspace) -> int:
    """Fill `order` with each inner node's half-edge that faces taxon 0. Returns their number."""
    s.order[0], size, done = s.back[0], 1, 0
    while done < size:
        half = s.next[s.order[done]]
        for child in s.back[half], s.back[s.next[half]]:
            if child >= s.n_taxa:
                s.order[size] = child
                size += 1
        done += 1
    return size


@inner
def refresh(s: Workspace) -> None:
    """Compute every set afresh."""
    size = list_nodes(s)
    for i in range(size):
        update(s, s.order[size - 1 - i])
    for i in range(size):
        half = s.next[s.order[i]]
        update(s, half)
        update(s, s.next[half])
    s.work += 2 * size


@inner
def tree_length(s: Workspace) -> int:
    length = steps(s, 0, s.back[0], NEVER)
    for i in range(list_nodes(s)):
        half = s.next[s.order[i]]
        length += steps(s, s.back[half], s.back[s.next[half]], NEVER)
    return length


@inner
def must_change(s: Workspace, half: int) -> bool:
    """Whether the minimum length of an inner branch is above zero.

    That takes a site at which the two subtrees at each end agree on states that neither subtree
    at the other end has.
    """
    near, far = s.next[half], s.next[s.back[half]]
    a, b = s.back[near] * s.stride, s.back[s.next[near]] * s.stride
    c, d = s.back[far] * s.stride, s.back[s.next[far]] * s.stride
    start = 0
    for block in range(s.n_blocks):
        here = there = crossing = zeros()
        stop = start + LANES * s.planes[block]
        for i in range(start, stop, LANES):
            p, q = load(s.sets, a + i), load(s.sets, b + i)
            u, v = load(s.sets, c + i), load(s.sets, d + i)
            here, there = here | p & q, there | u & v
            crossing = crossing | p & q & (u | v) | u & v & (p | q)
        if any_bit(here & there & ~crossing & load(s.present, LANES * block)):
            return True
        start = stop
    return False
