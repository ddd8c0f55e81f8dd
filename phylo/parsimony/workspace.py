"""The memory of one search.

A tree is a table of half-edges. Half-edge t is taxon t's, and inner node i has the three from
``n_taxa + 3 * i``. Each has a Fitch set: that of its own side of the branch.

A set is a row of blocks of 256 sites. A block has a plane of four words for each state, and each
of its words has one weight. Narrow blocks, with four planes, come first.
"""

from dataclasses import dataclass, fields

import numpy as np

from phylo.compiled import Pointer, Struct, Variable, aligned, inlined
from phylo.compiled.bit_lanes import LANES, scrambled

NEVER = 1 << 60
MAX_TIED_MOVES = 16

# Where the tables in a row of the pool start, and where it ends, in multiples of the taxa.
PARENTS, SPLITS, STRICT, ROW = 4, 6, 8, 10


@dataclass(eq=False)
class Workspace(Struct):
    random = Variable()  # The counter from which random bits are made.
    work = Variable()  # Roughly, the number of sets computed so far.
    length = Variable()  # Of the present tree,
    best = Variable()  # and of those in the pool.
    n_active = Variable()
    cursor = Variable()  # Where a kernel that paused goes on.
    quiet = Variable()  # Cuts since the last that gained.
    move_a = Variable()  # The best move found: a place for each end of the cut branch.
    move_b = Variable()
    n_tied = Variable()
    n_kept = Variable()  # Trees in the pool,
    n_swapped = Variable()  # those whose neighbours have been tried,
    n_met = Variable()  # and binary trees of that length so far.
    unit = Variable()  # The weight of a usual site,
    heavy = Variable()  # and of a constraint's.
    forbidden = Variable()  # See `converse`; 0 if no split is.
    penalty = Variable()  # How much longer a move may make the tree.

    n_taxa: int
    n_narrow: int
    n_blocks: int
    stride: int  # Words in a set.
    max_kept: int
    sets: Pointer  # One for each half-edge, and then room for those of a scan.
    pool: Pointer  # A row for each of the best trees so far; see `ties`.
    tied: Pointer  # Pairs of places that are as good as the present one.
    planes: Pointer  # Of each block.
    weights: Pointer  # Of each word.
    counted: Pointer  # Which sites count now.
    present: Pointer  # Which sites exist.
    back: Pointer  # The other half of each half-edge.
    next: Pointer  # The next half-edge of the same node.
    saved: Pointer  # A copy of `back`.
    order: Pointer  # Half-edges that face taxon 0, nearest first.
    stack: Pointer
    edge: Pointer  # For each place that a scan reached: its branch,
    cost: Pointer  # the cost of joining there,
    source: Pointer  # and the place from which it was reached.
    active: Pointer  # The half-edges that a climb cuts.
    marks: Pointer  # Branches that an equally good move would remove.
    tally: Pointer  # See `converse`.
    untouched: Pointer  # Another copy of `back`.

    @classmethod
    def of(cls, n_taxa: int, planes: list[int], n_narrow: int, max_kept: int) -> "Workspace":
        """Room for blocks with these numbers of planes. The kernels write before they read."""
        halves, stride = n_halves(n_taxa), LANES * sum(planes)
        by_word = aligned((4, LANES * len(planes)), np.int64, np.empty)
        arrays = [*by_word, *np.empty((12, halves + 4), np.int64)]
        return cls(
            n_taxa=n_taxa,
            n_narrow=n_narrow,
            n_blocks=len(planes),
            stride=stride,
            max_kept=max_kept,
            sets=aligned(((2 * halves + 8) * stride,), np.int64, np.empty),
            pool=np.empty((max_kept, ROW * n_taxa), np.int64),
            tied=np.empty(2 * MAX_TIED_MOVES, np.int64),
            **dict(zip(_ROWS, arrays, strict=True)),
        )


_ROWS = [field.name for field in fields(Workspace)][-16:]


def n_halves(n_taxa: int) -> int:
    return 4 * n_taxa - 6


@inlined
def random_bits(s: Workspace) -> int:
    s.random += 1
    return scrambled(s.random)


@inlined
def random_below(s: Workspace, count: int) -> int:
    return (random_bits(s) & 0x7FFFFFFF) * count >> 31
