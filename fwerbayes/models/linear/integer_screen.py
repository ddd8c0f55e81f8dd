"""A faster screen on the CPU: products in 16-bit integers, whose rounding has a known bound.

Whatever comes within that bound of mattering is then computed in full, so the answer is the same.
Such integers are multiplied faster than floats. For one sample, two samples and pairs they need not
be multiplied at all: a shuffle gives each observation one of two weights, so the 16 possible sums
over every four observations are tabulated.
"""

import platform
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fwerbayes.devices import compiled
from fwerbayes.models.linear import kernels
from fwerbayes.models.linear.directions import Directions
from fwerbayes.models.linear.vectors import (
    LANES,
    ROWS,
    SHIFT,
    beyond,
    dot_of_eights,
    multiply,
    sum_beyond,
)

# Other processors multiply integers no faster than floats.
_MULTIPLIES = platform.machine().lower() in ("x86_64", "amd64")
# With more observations, tables outgrow the cache, and products are the faster.
_MOST_FOR_TABLES = 700 if _MULTIPLIES else 2000
# With more, their rounding lets too much through.
_MOST_FOR_PRODUCTS = 10_000
# A product of unit vectors is at most 1, which becomes this.
_SCALE = 30_000
_BELOW_ALL, _ABOVE_ALL = -(2**15), 2**15 - 1

_squared_level = kernels.squared_level.on_cpu
_trailing_zeros: Any = trailing_zeros
_record = kernels.record.on_cpu
_inner = compiled(forceinline=True, _nrt=False, no_cpython_wrapper=True)

# What `kernels.record` takes after the element, and the places of some of it.
Shared = tuple[Any, ...]
_DIRECTIONS, _UP, _DOWN, _THRESHOLDS, _LARGEST = 0, 4, 5, 6, 7
# Takes some elements, the number of the first, and `Shared`.
Screener = Callable[[np.ndarray, int, Shared], None]


@_inner
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = dot_of_eights(first, second)
    for index in range(first.size // 8 * 8, first.size):
        total += np.float64(first[np.uint64(index)]) * second[np.uint64(index)]
    return total


@_inner
def _limit(row: int, length: float, slack: float, limits: np.ndarray, shared: Shared) -> None:
    """Note the first of the sums that cannot matter to a map, and how many follow it."""
    c = _squared_level(shared[_LARGEST][row], shared[_THRESHOLDS][row])
    bound = int(np.floor(np.copysign(np.sqrt(abs(c)), c) * length * _SCALE - slack))
    # Several directions are folded into a length, which has no sign.
    is_folded, up, down = len(shared[_DIRECTIONS]) > 1, shared[_UP], shared[_DOWN]
    low = min(-bound, _ABOVE_ALL) if is_folded or min(up, down) < 0 else _BELOW_ALL
    high = max(bound, _BELOW_ALL) if is_folded or max(up, down) > 0 else _ABOVE_ALL
    limits[row, 0], limits[row, 1] = low + 1, max(high - low - 1, 0)


@_inner
def _recompute(
    flags: Any, row: int, elements: np.ndarray, first: int, n_tested: int, shared: Shared
) -> None:
    """Record the `elements` whose bits are set. `first` is the number of the first of them all."""
    directions = shared[_DIRECTIONS]
    while flags:
        index = np.int64(_trailing_zeros(flags))
        if index >= len(elements):
            return
        flags &= flags - np.uint64(1)
        r = q = 0.0
        for direction in range(len(directions)):
            product = _dot(directions[direction, row], elements[index])
            if direction >= n_tested:
                q += product * product
            else:
                r = np.sqrt(r * r + product * product) if direction else product
        _record(r, q, row, first + index, *shared)


@_inner
def _tabulate(
    elements: np.ndarray, low: np.ndarray, rise: np.ndarray, steps: np.ndarray, table: np.ndarray
) -> None:
    """Sums may wrap around, since the totals fit."""
    for column in range(len(elements)):
        table[column] = np.int32(np.rint(_dot(elements[column], low)))
    for observation in range(rise.size):
        for column in range(len(elements)):
            steps[column] = np.int32(np.rint(elements[column, observation] * rise[observation]))
        start, known = observation // 4 * 16 * LANES, LANES << observation % 4
        for entry in range(start, start + known, LANES):
            without = table[entry : entry + LANES]
            with_it = table[entry + known : entry + known + LANES]
            for column in range(LANES):
                with_it[column] = without[column] + steps[column]


@compiled(_nrt=False)
def _by_tables(
    low: np.ndarray,
    rise: np.ndarray,
    places: np.ndarray,
    lengths: np.ndarray,
    space: np.ndarray,
    limits: np.ndarray,
    elements: np.ndarray,
    first: int,
    shared: Shared,
) -> None:
    steps, table = space[:LANES], space[LANES:]
    slack = low.size / 2 + 3  # Each observation's step is rounded.
    for row in range(len(places)):
        _limit(row, lengths[row], slack, limits, shared)
    for start in range(0, len(elements), LANES):
        tile = elements[start : start + LANES]
        _tabulate(tile, low, rise, steps, table)
        for row in range(len(places)):
            flags = sum_beyond(table, places[row], limits[row, 0], limits[row, 1])
            if flags:
                _recompute(flags, row, tile, first + start, 1, shared)
                _limit(row, lengths[row], slack, limits, shared)


@_inner
def _fold(sums: np.ndarray, n_tested: int, c: float, squares: np.ndarray) -> None:
    """Leave sqrt(r ** 2 + c q) in the first row. Only where that reaches sqrt(c) can r matter."""
    squares[:] = 0
    for direction in range(len(sums)):
        weight = np.float32(1 if direction < n_tested else max(c, 0))
        for lane in range(LANES):
            value = np.float32(sums[direction, lane])
            squares[lane] += weight * value * value
    for lane in range(LANES):
        sums[0, lane] = np.int32(min(np.sqrt(squares[lane]), np.float32(_ABOVE_ALL)))


@compiled(_nrt=False)
def _by_products(
    rows: np.ndarray,
    n_tested: int,
    tile: np.ndarray,
    rounded: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
    limits: np.ndarray,
    elements: np.ndarray,
    first: int,
    shared: Shared,
) -> None:
    """`rows` has all directions of one map, then those of the next, as pairs of int16."""
    n_directions, n_maps, n = shared[_DIRECTIONS].shape
    # By Cauchy and Schwarz, rounding one unit vector moves a product by the length of its errors.
    slack = np.sqrt(n_directions) * (0.5 * (1 + _SCALE / 2**SHIFT) * np.sqrt(n) + 2) + 3
    pairs = rounded.view(np.int32)
    for row in range(n_maps):
        _limit(row, 1.0, slack, limits, shared)
    for start in range(0, len(elements), LANES):
        some = elements[start : start + LANES]
        for lane in range(len(some)):
            for index in range(n):
                rounded[index] = np.int32(np.rint(some[lane, index] * np.float32(2**SHIFT)))
            for index in range(pairs.size):
                tile[np.uint64(index * LANES + lane)] = pairs[index]
        for first_map in range(0, n_maps, ROWS):
            for done in range(0, ROWS * n_directions, ROWS):
                multiply(rows[first_map * n_directions + done :], tile, sums[done:])
            for row in range(first_map, min(first_map + ROWS, n_maps)):
                own = (row - first_map) * n_directions
                if n_directions > 1:
                    c = _squared_level(shared[_LARGEST][row], shared[_THRESHOLDS][row])
                    _fold(sums[own : own + n_directions], n_tested, c, squares)
                flags = beyond(sums, own * LANES, limits[row, 0], limits[row, 1])
                if flags:
                    _recompute(flags, row, some, first + start, n_tested, shared)
                    _limit(row, 1.0, slack, limits, shared)


def _aligned(size: int, dtype: type) -> np.ndarray:
    """Zeros from the start of a line of the cache."""
    space: np.ndarray = np.zeros(size + 64, dtype)
    return space[-space.ctypes.data % 64 // space.itemsize :][:size]


def _tables(directions: Directions, limits: np.ndarray) -> Screener | None:
    """None unless each observation has one of two weights."""
    rows = directions.shortcut.astype(np.float32)
    low, high = rows.min(axis=0), rows.max(axis=0)
    is_high = rows - low > high - rows
    if np.abs(np.where(is_high, high, low) - rows).max() > 1e-7:
        return None
    fours = np.pad(is_high, [(0, 0), (0, -rows.shape[1] % 4)]).reshape(len(rows), -1, 4)
    places = (fours @ [1, 2, 4, 8] + 16 * np.arange(fours.shape[1])) * LANES
    space = _aligned((places.shape[1] * 16 + 1) * LANES, np.int16)
    choices = low * _SCALE, (high - low) * _SCALE, places.astype(np.uint32), directions.length
    return partial(_by_tables, *choices, space, limits)


def _products(directions: Directions, n_tested: int, limits: np.ndarray) -> Screener:
    n_directions, n_maps, n = directions.rows.shape
    rows = np.zeros((n_maps + -n_maps % ROWS, n_directions, n + n % 2), np.int16)
    rows[:n_maps, :, :n] = np.rint(directions.rows * _SCALE).transpose(1, 0, 2)
    pairs = rows.reshape(-1, rows.shape[2]).view(np.int32)
    tile, rounded = _aligned(pairs.shape[1] * LANES, np.int32), np.zeros_like(rows[0, 0])
    sums, squares = np.empty((ROWS * n_directions, LANES), np.int16), np.empty(LANES, np.float32)
    return partial(_by_products, pairs, n_tested, tile, rounded, sums, squares, limits)


def screener(directions: Directions, n_tested: int) -> Screener | None:
    """What stands for `kernels.extremes` and its products; None if those are faster."""
    n_directions, n_maps, n = directions.rows.shape
    limits = np.empty((n_maps, 2), np.int32)
    if n_directions == 1 and n <= _MOST_FOR_TABLES and (found := _tables(directions, limits)):
        return found
    can_multiply = _MULTIPLIES and n <= _MOST_FOR_PRODUCTS
    return _products(directions, n_tested, limits) if can_multiply else None


def tile_width(n_observations: int) -> int:
    """How many elements a screener should get at once: about 2 MB."""
    return LANES * max(8192 // n_observations, 1)
