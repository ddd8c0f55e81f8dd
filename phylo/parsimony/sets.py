"""Fitch's operations on sets of states, 256 sites at a time.

Narrow blocks, which hold all DNA, stay in registers. Wide ones take a loop over their planes.
"""

from typing import Any

from phylo.compiled import inlined, inner
from phylo.compiled.bit_lanes import (
    LANES,
    any_bit,
    load,
    store,
    total,
    weighted_bits,
    zeros,
)
from phylo.parsimony.workspace import NEVER, Workspace

_NARROW_WORDS = 4 * LANES


@inlined
def _read(sets: Any, i: int) -> Any:
    return load(sets, i), load(sets, i + 4), load(sets, i + 8), load(sets, i + 12)


@inlined
def _write(sets: Any, i: int, a: Any) -> None:
    store(sets, i, a[0])
    store(sets, i + 4, a[1])
    store(sets, i + 8, a[2])
    store(sets, i + 12, a[3])


@inlined
def _apart(a: Any, b: Any) -> Any:
    return ~(a[0] & b[0] | a[1] & b[1] | a[2] & b[2] | a[3] & b[3])


@inlined
def _joined(a: Any, b: Any) -> Any:
    apart = _apart(a, b)
    return (
        a[0] & b[0] | apart & (a[0] | b[0]),
        a[1] & b[1] | apart & (a[1] | b[1]),
        a[2] & b[2] | apart & (a[2] | b[2]),
        a[3] & b[3] | apart & (a[3] | b[3]),
    )


@inlined
def _wide_apart(sets: Any, a: int, b: int, start: int, stop: int) -> Any:
    shared = zeros()
    for i in range(start, stop, LANES):
        shared = shared | load(sets, a + i) & load(sets, b + i)
    return ~shared


@inner
def _wide_join(s: Workspace, target: int, left: int, right: int) -> bool:
    sets, changes, start = s.sets, zeros(), _NARROW_WORDS * s.n_narrow
    out, a, b = target * s.stride, left * s.stride, right * s.stride
    for block in range(s.n_narrow, s.n_blocks):
        stop = start + LANES * s.planes[block]
        apart = _wide_apart(sets, a, b, start, stop)
        for i in range(start, stop, LANES):
            p, q = load(sets, a + i), load(sets, b + i)
            new = p & q | apart & (p | q)
            changes = changes | new ^ load(sets, out + i)
            store(sets, out + i, new)
        start = stop
    return any_bit(changes)


@inlined
def _weigh(s: Workspace, block: int, sites: Any) -> Any:
    counted = sites & load(s.counted, LANES * block)
    return weighted_bits(counted, load(s.weights, LANES * block))


@inner
def _wide_steps(s: Workspace, left: int, right: int, limit: int) -> int:
    count, start = 0, _NARROW_WORDS * s.n_narrow
    for block in range(s.n_narrow, s.n_blocks):
        if count > limit:
            break
        stop = start + LANES * s.planes[block]
        apart = _wide_apart(s.sets, left * s.stride, right * s.stride, start, stop)
        count, start = count + total(_weigh(s, block, apart)), stop
    return count


@inlined
def join(s: Workspace, target: int, left: int, right: int) -> bool:
    """Set `target` to the shared states of two sets, or else their union. Did it change?"""
    sets, changes = s.sets, zeros()
    out, a, b = target * s.stride, left * s.stride, right * s.stride
    for i in range(0, _NARROW_WORDS * s.n_narrow, _NARROW_WORDS):
        new, old = _joined(_read(sets, a + i), _read(sets, b + i)), _read(sets, out + i)
        changes = changes | new[0] ^ old[0] | new[1] ^ old[1] | new[2] ^ old[2] | new[3] ^ old[3]
        _write(sets, out + i, new)
    return (s.n_blocks > s.n_narrow and _wide_join(s, target, left, right)) | any_bit(changes)


@inlined
def steps(s: Workspace, left: int, right: int, limit: int) -> int:
    """The weight of the sites at which two sets share no state, or some number above `limit`."""
    a, b, sums = left * s.stride, right * s.stride, zeros()
    for block in range(s.n_narrow):
        i = _NARROW_WORDS * block
        sums = sums + _weigh(s, block, _apart(_read(s.sets, a + i), _read(s.sets, b + i)))
        if limit < NEVER and block & 1 and total(sums) > limit:
            return total(sums)
    count = total(sums)
    return count + _wide_steps(s, left, right, limit - count) if s.n_blocks > s.n_narrow else count


@inlined
def _narrow_branch(
    s: Workspace, block: int, target: int, behind: int, child: int, sibling: int, probe: int
) -> Any:
    """One branch at a time, since both at once would not fit the sixteen registers of AVX2."""
    sets, i = s.sets, _NARROW_WORDS * block
    way = _joined(_read(sets, behind * s.stride + i), _read(sets, sibling * s.stride + i))
    _write(sets, (target + 1) * s.stride + i, way)
    here = _joined(way, _read(sets, child * s.stride + i))
    return _weigh(s, block, _apart(here, _read(sets, probe * s.stride + i)))


@inlined
def regraft_costs(
    s: Workspace, target: int, behind: int, left: int, right: int, probe: int
) -> tuple[int, int]:
    """The costs of joining `probe` to each of two branches, at a node reached from `behind`.

    The sets `target` + 1 and + 3 become those of the ways to the left and the right branch.
    This is where a search spends its time.
    """
    left_sums, right_sums = zeros(), zeros()
    for block in range(s.n_narrow):
        left_sums = left_sums + _narrow_branch(s, block, target, behind, left, right, probe)
        right_sums = right_sums + _narrow_branch(s, block, target + 2, behind, right, left, probe)
    costs = total(left_sums), total(right_sums)
    if s.n_blocks > s.n_narrow:
        return (
            costs[0] + _wide_branch(s, target, behind, left, right, probe),
            costs[1] + _wide_branch(s, target + 2, behind, right, left, probe),
        )
    return costs


@inner
def _wide_branch(
    s: Workspace, target: int, behind: int, child: int, sibling: int, probe: int
) -> int:
    _wide_join(s, target + 1, behind, sibling)
    _wide_join(s, target, target + 1, child)
    return _wide_steps(s, target, probe, NEVER)
