"""The memory of one search, as one array that kernels see through named pointers.

A tree is a table of half-edges. Half-edge t is taxon t's, and inner node i has the three from
``n_taxa + 3 * i``. Each has a Fitch set: that of its own side of the branch.

A set is a row of blocks of 256 sites. A block has a plane of four words for each state, and each
of its words has one weight. Narrow blocks, with four planes, come first.
"""

from typing import Any, NamedTuple

import numpy as np

from fwerbayes.devices.vectors import pointer
from phylo.parsimony.lanes import LANES, inlined, scrambled

NEVER = 1 << 60
MAX_TIED_MOVES = 16

# Places in `Space.at`, the numbers that last from one call of a kernel to the next.
RANDOM, WORK, LENGTH, CURSOR, QUIET, N_ACTIVE, N_TIED, MOVE_A, MOVE_B = range(9)
BEST, N_KEPT, N_SWAPPED, N_MET, MAX_KEPT, UNIT, HEAVY = range(9, 16)
_N_NUMBERS = 16

# Where the tables in a row of the pool start, and where it ends, in multiples of the taxa.
PARENTS, SPLITS, FIRM, ROW = 4, 6, 8, 10


class Space(NamedTuple):
    n_taxa: int
    n_narrow: int
    n_blocks: int
    stride: int  # Words in a set.
    at: Any
    sets: Any  # One for each half-edge, and then room for those of a scan.
    planes: Any  # Of each block.
    weights: Any  # Of each word.
    counted: Any  # Which sites count now.
    present: Any  # Which sites exist.
    back: Any  # The other half of each half-edge.
    turn: Any  # The next half-edge of the same node.
    saved: Any  # A copy of `back`.
    order: Any  # Half-edges that face taxon 0, nearest first.
    stack: Any
    edge: Any  # For each place that a scan reached: its branch,
    cost: Any  # the cost of joining there,
    source: Any  # and the place from which it was reached.
    active: Any  # The half-edges that a climb cuts.
    marks: Any  # Branches that an equally good move would remove.
    tied: Any  # Pairs of places that are as good as the present one.
    pool: Any  # A row for each of the best trees so far; see `ties`.


_FIRST = 4
_REGIONS = Space._fields[_FIRST:]


def n_halves(n_taxa: int) -> int:
    return 4 * n_taxa - 6


class Layout:
    """Where each pointer of a `Space` starts. The array begins with this table."""

    def __init__(self, n_taxa: int, n_narrow: int, n_blocks: int, stride: int, n_kept: int) -> None:
        halves, words = n_halves(n_taxa), LANES * n_blocks
        sizes = {"at": _N_NUMBERS, "sets": (2 * halves + 8) * stride, "tied": 2 * MAX_TIED_MOVES}
        sizes |= dict.fromkeys(("planes", "weights", "counted", "present"), words)
        sizes["pool"] = n_kept * ROW * n_taxa
        self.stride = stride
        self.regions, self.size = {}, 32
        for name in _REGIONS:
            size = sizes.get(name, halves + 4)
            self.regions[name] = slice(self.size, self.size + size)
            self.size += -(-size // 8) * 8
        starts = [region.start for region in self.regions.values()]
        self.header = np.array([n_taxa, n_narrow, n_blocks, stride, *starts])

    def allocate(self) -> np.ndarray:
        spare = np.empty(self.size + 8, np.int64)
        skip = -spare.__array_interface__["data"][0] % 64 // 8  # Start on a cache line.
        memory = spare[skip : skip + self.size]
        memory[: self.header.size] = self.header
        memory[self.regions["at"]] = 0
        return memory


@inlined
def opened(m: np.ndarray) -> Space:
    # fmt: off
    return Space(
        m[0], m[1], m[2], m[3], pointer(m, m[4]), pointer(m, m[5]), pointer(m, m[6]),
        pointer(m, m[7]), pointer(m, m[8]), pointer(m, m[9]), pointer(m, m[10]), pointer(m, m[11]),
        pointer(m, m[12]), pointer(m, m[13]), pointer(m, m[14]), pointer(m, m[15]),
        pointer(m, m[16]), pointer(m, m[17]), pointer(m, m[18]), pointer(m, m[19]),
        pointer(m, m[20]), pointer(m, m[21]),
    )
    # fmt: on


@inlined
def random_bits(at: Any) -> int:
    at[RANDOM] += 1
    return scrambled(at[RANDOM])


@inlined
def random_below(at: Any, count: int) -> int:
    return (random_bits(at) & 0x7FFFFFFF) * count >> 31
