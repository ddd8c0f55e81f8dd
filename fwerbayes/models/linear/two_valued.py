"""A faster screen on the CPU, for one sample, two samples and pairs.

There a shuffle gives each observation one of two weights. So the 16 possible sums over every four
observations can be tabulated, and a product is a few additions of 16-bit integers. Whatever comes
within their rounding of mattering is then computed in full.
"""

import numpy as np

from fwerbayes.devices import compiled
from fwerbayes.models.linear import kernels

# Beyond this the rounding lets too much through.
MAX_OBSERVATIONS = 2000
_WIDTH = 256
_SCALE = 30_000

_squared_level = kernels.squared_level.on_cpu
_record = kernels.record.on_cpu


def tile_width(n_observations: int) -> int:
    """How many elements `extremes` should get at once: about 2 MB."""
    return _WIDTH * max(2048 // n_observations, 1)


def choices(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Each observation's two weights and each row's places in the table; None if it has more."""
    rows = rows.astype(np.float32)
    low, high = rows.min(axis=0), rows.max(axis=0)
    is_high = rows - low > high - rows
    if rows.shape[1] > MAX_OBSERVATIONS or np.abs(np.where(is_high, high, low) - rows).max() > 1e-7:
        return None
    # The sums are added four at a time after the first.
    padding = (4 - rows.shape[1]) % 16
    fours = np.pad(is_high, [(0, 0), (0, padding)]).reshape(len(rows), -1, 4)
    places = (fours @ [1, 2, 4, 8] + 16 * np.arange(fours.shape[1])) * _WIDTH
    return low * _SCALE, (high - low) * _SCALE, places.astype(np.uint32)


@compiled(fastmath={"reassoc", "contract"})
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for index in range(first.size):
        total += np.float64(first[index]) * second[index]
    return total


@compiled
def _tabulate(elements: np.ndarray, low: np.ndarray, rise: np.ndarray, table: np.ndarray) -> None:
    """Sums may wrap around, since the totals fit."""
    steps = np.zeros(_WIDTH, np.int16)
    for column in range(len(elements)):
        table[column] = np.int32(np.rint(_dot(elements[column], low)))
    for observation in range(rise.size):
        for column in range(len(elements)):
            steps[column] = np.int32(np.rint(elements[column, observation] * rise[observation]))
        start, known = observation // 4 * 16 * _WIDTH, _WIDTH << observation % 4
        for entry in range(start, start + known, _WIDTH):
            without = table[entry : entry + _WIDTH]
            with_it = table[entry + known : entry + known + _WIDTH]
            for column in range(_WIDTH):
                with_it[column] = without[column] + steps[column]


@compiled
def _bound(largest: float, threshold: float, length: float, n: int) -> np.int16:
    c = _squared_level(largest, threshold)
    return np.int16(np.copysign(np.sqrt(abs(c)), c) * length * _SCALE - n / 2 - 3)


@compiled
def extremes(
    elements: np.ndarray,
    first_element: int,
    low: np.ndarray,
    rise: np.ndarray,
    places: np.ndarray,
    lengths: np.ndarray,
    directions: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    tested: np.ndarray,
    up: float,
    down: float,
    thresholds: np.ndarray,
    largest: np.ndarray,
    sites: np.ndarray,
    pairs: np.ndarray,
    heights: np.ndarray,
    counts: np.ndarray,
) -> None:
    """As `kernels.extremes`, from the elements and the shuffled direction in place of products."""
    rows = directions[0]
    space = np.zeros((places.shape[1] * 16 + 2) * _WIDTH, np.int16)
    space = space[-np.int64(space.ctypes.data) % 64 // 2 :]  # Aligned with the cache's lines.
    sums, table = space[:_WIDTH], space[_WIDTH:]
    bounds = np.empty(len(rows), np.int16)
    for row in range(len(rows)):
        bounds[row] = _bound(largest[row], thresholds[row], lengths[row], low.size)
    for start in range(0, len(elements), _WIDTH):
        tile = elements[start : start + _WIDTH]
        _tabulate(tile, low, rise, table)
        for row in range(len(rows)):
            a = np.uint64(places[row, 0])
            for column in range(np.uint64(_WIDTH)):
                sums[column] = table[a + column]
            for four in range(1, places.shape[1], 4):
                a, b = np.uint64(places[row, four]), np.uint64(places[row, four + 1])
                c, d = np.uint64(places[row, four + 2]), np.uint64(places[row, four + 3])
                for column in range(np.uint64(_WIDTH)):
                    part = table[a + column] + table[b + column]
                    sums[column] += part + table[c + column] + table[d + column]
            most, least = np.int16(-32767), np.int16(32767)
            for column in range(np.uint64(_WIDTH)):
                most, least = max(most, sums[column]), min(least, sums[column])
            if max(most * up, least * down, most * down, least * up) < bounds[row]:
                continue
            for index in range(len(tile)):
                if max(sums[index] * up, sums[index] * down) >= bounds[row]:
                    _record(
                        _dot(rows[row], tile[index]), 0.0, row, first_element + start + index,
                        directions, residuals, weights, tested,
                        up, down, thresholds, largest, sites, pairs, heights, counts,
                    )  # fmt: skip
                    bounds[row] = _bound(largest[row], thresholds[row], lengths[row], low.size)
