"""Filling a workspace with weighted patterns as bits, in words that each have one weight."""

import numpy as np

from phylo.compiled import inlined, kernel
from phylo.compiled.bit_lanes import LANES
from phylo.parsimony.patterns import NARROW
from phylo.parsimony.workspace import Workspace

MAX_TOTAL_WEIGHT = 2**30
_WEIGHT, _PLANES, _SIZE, _PATTERNS = range(4)


def whole_weights(weights: np.ndarray) -> np.ndarray:
    """Whole numbers in proportion to the weights, exactly so wherever that is possible."""
    total = weights.sum()
    if total < MAX_TOTAL_WEIGHT and ((whole := weights.astype(np.int64)) == weights).all():
        return whole
    # Decimals, thirds and halvings stay exact, so that trees that tie still do.
    for factor in 720, 720 * 2**6, 720 * 5**3 * 7, 720 / weights[weights > 0].min():
        if total * factor < MAX_TOTAL_WEIGHT:
            whole = np.rint(weights * factor).astype(np.int64)
            if np.allclose(whole, weights * factor, rtol=1e-12, atol=0):
                return whole // np.gcd.reduce(whole)
    return np.rint(weights / total * MAX_TOTAL_WEIGHT).astype(np.int64)


@inlined
def _bits_at(left: int, value: int) -> int:
    """How many bits of this value a pattern could take. Only a weight of 3 gains by a 3."""
    return int(left == 3) if value == 3 else left // value if left >= value else 0


@kernel
def _assign_words(left: np.ndarray, n_states: np.ndarray, heavy: int, words: np.ndarray) -> int:
    """Give each pattern bits whose words' weights add up to its own, which is used up in `left`.

    A word's weight is a power of two, or 3, which is common in a bootstrap. Bits that would leave
    a word half empty go to lighter words instead, unless they are a constraint's.

    A row of `words` gets a word's weight, its planes, its size, and its patterns. The first row
    of a block gets the planes of the whole block. Returns the number of words.
    """
    n_words, most = 0, 0
    for weight in left:
        most = max(most, weight)
    for wide in range(2):
        for step in range(32, -1, -1):
            value, count, size = 3 if step == 2 else 1 << (step - (step > 2)), 0, 64
            for pattern in range(len(left) if value <= most else 0):
                count += _bits_at(left[pattern], value) * ((n_states[pattern] > NARROW) == wide)
            if 1 < value < heavy and (value == 3 or count % 64 <= 32):
                count -= count % 64
            for pattern in range(len(left) if count else 0):
                own = _bits_at(left[pattern], value) * ((n_states[pattern] > NARROW) == wide)
                for _ in range(min(own, count)):
                    if size == 64:
                        words[n_words, _WEIGHT], words[n_words, _PLANES] = value, NARROW
                        n_words, size = n_words + 1, 0
                    words[n_words - 1, _PATTERNS + size] = pattern
                    size, count, left[pattern] = size + 1, count - 1, left[pattern] - value
                    words[n_words - 1, _SIZE] = size
                    first = (n_words - 1) // LANES * LANES
                    words[first, _PLANES] = max(words[first, _PLANES], n_states[pattern])
    return n_words


@kernel
def _fill(s: Workspace, columns: np.ndarray, words: np.ndarray) -> None:
    n, start, bits = s.n_taxa, 0, s.stack
    for half in range(4 * n - 6):
        s.next[half] = half if half < n else half - 2 if (half - n) % 3 == 2 else half + 1
    for block in range(s.n_blocks):
        s.planes[block] = words[LANES * block, _PLANES]
        for lane in range(LANES):
            number = LANES * block + lane
            size = words[number, _SIZE] if number < len(words) else 0
            s.weights[number] = words[number, _WEIGHT] if size else 0
            s.present[number] = s.counted[number] = -1 if size == 64 else (1 << size) - 1
            for plane in range(s.planes[block]):
                for taxon in range(n):
                    bits[taxon] = 0
                for bit in range(size):
                    pattern = words[number, _PATTERNS + bit]
                    for taxon in range(n):
                        bits[taxon] |= (np.int64(columns[pattern, taxon]) >> plane & 1) << bit
                for taxon in range(n):
                    s.sets[taxon * s.stride + start + LANES * plane + lane] = bits[taxon]
        start += LANES * s.planes[block]


def packed(
    columns: np.ndarray, n_states: np.ndarray, weights: np.ndarray, *, heavy: int, n_kept: int
) -> Workspace:
    """A workspace for these patterns and whole weights, with room to keep `n_kept` trees."""
    room = int(np.bitwise_count(weights).sum()) // 32 + 140  # Two more for each value and width.
    words = np.empty((room, _PATTERNS + 64), np.int64)
    words = words[: _assign_words(weights.copy(), n_states, heavy, words)]
    planes = words[::LANES, _PLANES].tolist()
    n_narrow = next((i for i, count in enumerate(planes) if count > NARROW), len(planes))
    space = Workspace.of(columns.shape[1], planes, n_narrow, n_kept)
    _fill(space, columns, words)
    return space
