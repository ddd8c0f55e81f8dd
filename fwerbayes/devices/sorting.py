"""Sorting many short rows of words by their upper halves, on each device."""

from typing import Any

import numpy as np

from fwerbayes.devices.compilation import SEPARATE, compiled
from fwerbayes.devices.kernels import first_row, first_thread, row_step, separate, thread_step

# Three wide digits cover 32 bits. A short list is quicker with four narrow ones.
_WIDE, _NARROW, _SHORT = 11, 8, 1500


@compiled(**SEPARATE)
def _deal(source: np.ndarray, target: np.ndarray, places: np.ndarray, shift: int) -> None:
    total, mask = np.uint32(0), np.uint64(places.size - 1)
    for digit in range(places.size):
        count = places[digit]
        places[digit] = total
        total += count
    for index in range(source.size):
        word = source[index]
        digit = word >> np.uint64(shift) & mask
        place = places[digit]
        places[digit] = place + 1
        target[place] = word


@compiled(**SEPARATE)
def _sort(words: np.ndarray, counts: np.ndarray, result: np.ndarray, places: np.ndarray) -> None:
    for row in range(counts.size):
        source, target = words[row][: counts[row]], result[row][: counts[row]]
        width, n_digits = (_WIDE, 3) if source.size > _SHORT else (_NARROW, 4)
        mask = np.uint64((1 << width) - 1)
        for step in range(n_digits):
            own = places[step]
            for digit in range(1 << width):
                own[digit] = 0
            for index in range(source.size):
                own[source[index] >> np.uint64(32 + width * step) & mask] += 1
        for step in range(n_digits):
            _deal(source, target, places[step][: 1 << width], 32 + width * step)
            source, target = target, source
        if n_digits == 4:
            for index in range(source.size):
                target[index] = source[index]


def sorted_row_by_row(words: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A stable radix sort of the first `counts` uint64 in each row, which it spoils.

    NumPy's sort is seven times slower on some AVX-512 processors.
    """
    result = np.empty((counts.size, max(counts.max(), 1)), np.uint64)
    _sort(words, counts, result, np.empty((4, 1 << _WIDE), np.uint32))
    return result


@separate
def _pack(words: np.ndarray, firsts: np.ndarray, width: int, keys: np.ndarray) -> None:
    """A key is a row, 32 bits to sort by, and a place in the row, which has `width` bits."""
    for row in range(first_row(), words.shape[0], row_step()):
        for place in range(first_thread(), firsts[row + 1] - firsts[row], thread_step()):
            order = np.uint64(row) << np.uint64(32) | words[row, place] >> np.uint64(32)
            keys[firsts[row] + place] = order << np.uint64(width) | np.uint64(place)


@separate
def _unpack(
    keys: np.ndarray, firsts: np.ndarray, width: int, words: np.ndarray, result: np.ndarray
) -> None:
    mask = (np.uint64(1) << np.uint64(width)) - np.uint64(1)
    for row in range(first_row(), words.shape[0], row_step()):
        for place in range(first_thread(), firsts[row + 1] - firsts[row], thread_step()):
            result[row, place] = words[row, keys[firsts[row] + place] & mask]


def sorted_at_once(words: Any, counts: Any, device: Any) -> Any:
    """One flat sort for all rows. On a GPU that is a radix sort, and one along an axis is not."""
    counts = device.fetch(counts)
    longest = max(int(counts.max()), 1)
    result, width = device.empty((counts.size, longest), device.xp.uint64), longest.bit_length()
    most = 2 ** (32 - width)
    for start in range(0, counts.size, most):
        stop = min(start + most, counts.size)
        firsts = np.append(0, np.cumsum(counts[start:stop], dtype=np.int64))
        keys, threads = device.empty(int(firsts[-1]), device.xp.uint64), (stop - start, longest)
        places, rows = (device.put(firsts), width), words[start:stop, :]
        device.launch(_pack, threads, rows, *places, keys)
        device.launch(_unpack, threads, device.sorted(keys), *places, rows, result[start:stop, :])
    return result
