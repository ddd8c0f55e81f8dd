"""Edits of a tree that keep every Fitch set up to date."""

from typing import Any

from phylo.compiled import inlined, inner
from phylo.compiled.bit_lanes import LANES, any_bit, load, zeros
from phylo.parsimony.sets import join, steps
from phylo.parsimony.workspace import NEVER, Space


@inlined
def update(s: Space, half: int) -> bool:
    second = s.turn[half]
    return join(s, half, s.back[second], s.back[s.turn[second]])


@inner
def spread(s: Space, start: int) -> None:
    """The set that enters by half-edge `start` is new: pass that on as far as it matters."""
    s.stack[0], size = start, 1
    while size:
        size -= 1
        entered = s.stack[size]
        half = s.turn[entered]
        s.work += 1
        while half != entered:
            if update(s, half):
                s.stack[size] = s.back[half]
                size += 1
            half = s.turn[half]


@inlined
def link(back: Any, a: int, b: int) -> None:
    back[a], back[b] = b, a


@inner
def detach(s: Space, half: int) -> int:
    """Take out the node of `half`, with what hangs on `half`. Returns the branch that it left."""
    a, b = s.back[s.turn[half]], s.back[s.turn[s.turn[half]]]
    link(s.back, a, b)
    spread(s, a)
    spread(s, b)
    return a


@inner
def attach(s: Space, half: int, branch: int) -> None:
    """Put the detached node of `half` into a branch."""
    second = s.turn[half]
    link(s.back, s.turn[second], s.back[branch])
    link(s.back, second, branch)
    for _ in range(3):
        update(s, half)
        spread(s, s.back[half])
        half = s.turn[half]


@inner
def list_nodes(s: Space) -> int:
    """Fill `order` with each inner node's half-edge that faces taxon 0. Returns their number."""
    s.order[0], size, done = s.back[0], 1, 0
    while done < size:
        half = s.turn[s.order[done]]
        for child in s.back[half], s.back[s.turn[half]]:
            if child >= s.n_taxa:
                s.order[size] = child
                size += 1
        done += 1
    return size


@inner
def refresh(s: Space) -> None:
    """Compute every set afresh."""
    size = list_nodes(s)
    for i in range(size):
        update(s, s.order[size - 1 - i])
    for i in range(size):
        half = s.turn[s.order[i]]
        update(s, half)
        update(s, s.turn[half])
    s.work += 2 * size


@inner
def tree_length(s: Space) -> int:
    length = steps(s, 0, s.back[0], NEVER)
    for i in range(list_nodes(s)):
        half = s.turn[s.order[i]]
        length += steps(s, s.back[half], s.back[s.turn[half]], NEVER)
    return length


@inner
def must_change(s: Space, half: int) -> bool:
    """Whether the minimum length of an inner branch is above zero.

    That takes a site at which the two subtrees at each end agree on states that neither subtree
    at the other end has.
    """
    near, far = s.turn[half], s.turn[s.back[half]]
    a, b = s.back[near] * s.stride, s.back[s.turn[near]] * s.stride
    c, d = s.back[far] * s.stride, s.back[s.turn[far]] * s.stride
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
