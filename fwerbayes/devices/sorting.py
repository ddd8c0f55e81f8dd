"""The CPU's sort for TFCE. NumPy's is seven times slower on some AVX-512 processors."""

import numpy as np

from fwerbayes.devices.compilation import compiled

_BITS = np.uint64(11)
_DIGIT = np.uint64(2047)
_HALF = np.uint64(32)


@compiled
def sort_by_upper_half(keys: np.ndarray) -> None:
    """A radix sort of uint64 in place, in three passes."""
    starts = np.zeros((3, 2048), np.uint32)
    for key in keys:
        starts[0, (key >> _HALF) & _DIGIT] += 1
        starts[1, (key >> (_HALF + _BITS)) & _DIGIT] += 1
        starts[2, key >> (_HALF + _BITS + _BITS)] += 1
    source, target, shift = keys, np.empty_like(keys), _HALF
    for places in starts:
        total = 0
        for digit in range(places.size):
            total, places[digit] = total + places[digit], total
        for key in source:
            place = places[(key >> shift) & _DIGIT]
            places[(key >> shift) & _DIGIT] = place + 1
            target[place] = key
        source, target, shift = target, source, shift + _BITS
    for index in range(keys.size):
        keys[index] = source[index]
