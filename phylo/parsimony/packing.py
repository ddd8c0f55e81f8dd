"""Filling a workspace with weighted patterns, one bit for each binary digit of a weight."""

import numpy as np

from phylo.compiled import kernel
from phylo.compiled.bit_lanes import LANES
from phylo.parsimony.patterns import NARROW
from phylo.parsimony.workspace import Space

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


@kernel
def _assign_words(weights: np.ndarray, n_states: np.ndarray, words: np.ndarray) -> int:
    """Give each pattern a bit in a word of weight 2**k, for each k in its weight.

    A row of `words` gets a word's weight, its planes, its size, and its patterns. The first row
    of a block gets the planes of the whole block. Returns the number of words.
    """
    n_words, present = 0, 0
    for weight in weights:
        present |= weight
    for wide in range(2):
        for power in range(31, -1, -1):
            size = 64
            for pattern in range(len(weights) if present >> power & 1 else 0):
                if weights[pattern] >> power & 1 and (n_states[pattern] > NARROW) == wide:
                    if size == 64:
                        words[n_words, _WEIGHT], words[n_words, _PLANES] = 1 << power, NARROW
                        n_words, size = n_words + 1, 0
                    words[n_words - 1, _PATTERNS + size] = pattern
                    size += 1
                    words[n_words - 1, _SIZE] = size
                    first = (n_words - 1) // LANES * LANES
                    if n_states[pattern] > words[first, _PLANES]:
                        words[first, _PLANES] = n_states[pattern]
    return n_words


@kernel
def _fill(s: Space, columns: np.ndarray, words: np.ndarray) -> None:
    n, start, bits = s.n_taxa, 0, s.stack
    for half in range(4 * n - 6):
        s.turn[half] = half if half < n else half - 2 if (half - n) % 3 == 2 else half + 1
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


def packed(columns: np.ndarray, n_states: np.ndarray, weights: np.ndarray, n_kept: int) -> Space:
    """A workspace for these patterns and whole weights, with room to keep `n_kept` trees."""
    room = int(np.bitwise_count(weights).sum()) // 64 + 64
    words = np.empty((room, _PATTERNS + 64), np.int64)
    words = words[: _assign_words(weights, n_states, words)]
    planes = words[::LANES, _PLANES].tolist()
    n_narrow = next((i for i, count in enumerate(planes) if count > NARROW), len(planes))
    space = Space.of(columns.shape[1], planes, n_narrow, n_kept)
    _fill(space, columns, words)
    return space
