"""Kernels that find the few peaks that can have a map's largest TFCE.

Coarse histograms of the basins bound every peak's score. Above the height where a basin joins one
of the candidates, only the total size of its elements matters, so they need no sort.
"""

import numpy as np

from fwerbayes.devices.kernels import (
    append_if,
    atomic_add,
    first_row,
    first_thread,
    row_step,
    separate,
    thread_step,
)
from fwerbayes.topology.lumps import COARSE, FINE, coarse_bin, tally, units_of
from fwerbayes.topology.merging import (
    ABSORBED,
    ABSORBER,
    SEED,
    find_joins,
    integral,
    owner_of,
    powered,
)

# Columns of a basin's row in `bounds`.
LOWER, UPPER = 0, 1
# More than rounding can move a bound.
_SLACK = 1e-4


@separate
def count_coarsely(
    listed: np.ndarray,
    heights: np.ndarray,
    n_listed: np.ndarray,
    basins: np.ndarray,
    units: np.ndarray,
    scales: np.ndarray,
    tallies: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Move the listed elements from the fine `tallies` to `counts`: (maps, bins, basins)."""
    for row in range(first_row(), counts.shape[0], row_step()):
        own, coarse, fine = counts[row], scales[row, COARSE], scales[row, FINE]
        for place in range(first_thread(), np.int64(n_listed[row]), thread_step()):
            item, height = np.uint32(listed[row, place]), heights[row, np.uint64(2 * place + 1)]
            size = units_of(units, item)
            atomic_add(own[coarse_bin(height, coarse)], owner_of(basins, row, item), size)
            tally(tallies[row], height, fine, np.uint64(0) - size)


@separate
def accumulate(counts: np.ndarray) -> None:
    """Make each bin hold all that lies above its lower edge."""
    for row in range(first_row(), counts.shape[0], row_step()):
        for step in range(1, counts.shape[1]):
            lower, upper = (
                counts[row, counts.shape[1] - 1 - step],
                counts[row, counts.shape[1] - step],
            )
            for basin in range(first_thread(), counts.shape[2], thread_step()):
                lower[basin] += upper[basin]


@separate
def pool_clusters(
    merges: np.ndarray, levels: np.ndarray, scales: np.ndarray, counts: np.ndarray
) -> None:
    """Give each basin the extent of its whole cluster, at the lower edge of each bin."""
    n_bins = counts.shape[1]
    for row in range(first_row(), counts.shape[0], row_step()):
        for number in range(first_thread(), n_bins, thread_step()):
            own, merged = counts[row, number], np.uint64(0)
            while levels[row, merged] > 0:
                if coarse_bin(levels[row, merged], scales[row, COARSE]) < number:
                    break
                own[merges[row, merged, ABSORBER]] += own[merges[row, merged, ABSORBED]]
                merged += np.uint64(1)
            for back in range(np.int64(merged)):
                both = merges[row, merged - np.uint64(back + 1)]
                own[both[ABSORBED]] = own[both[ABSORBER]]


@separate
def bound_peaks(counts: np.ndarray, exponent: float, bounds: np.ndarray) -> None:
    """`bounds` is (maps, columns, basins). They are compared within a map, so need no unit."""
    for row in range(first_row(), counts.shape[0], row_step()):
        for number in range(counts.shape[1]):
            below = integral(number) - integral(max(number - 1, 0))
            above = integral(number + 1) - integral(number)
            for basin in range(first_thread(), counts.shape[2], thread_step()):
                power = powered(np.float64(np.int64(counts[row, number, basin])), exponent)
                bounds[row, LOWER, basin] += power * below
                bounds[row, UPPER, basin] += power * above


@separate
def choose_candidates(
    merges: np.ndarray,
    levels: np.ndarray,
    n_merges: np.ndarray,
    bounds: np.ndarray,
    joins: np.ndarray,
) -> None:
    """Find the height at which each basin joins a peak that may have the largest score."""
    for row in range(first_thread(), bounds.shape[0], thread_step()):
        least = np.float64(0)
        for basin in range(bounds.shape[2]):
            least = max(least, bounds[row, LOWER, basin] * (1 - _SLACK))
        for basin in range(bounds.shape[2]):
            joins[row, basin] = np.float32(SEED if bounds[row, UPPER, basin] > least else 0.0)
        find_joins(merges[row], levels[row], n_merges[row], joins[row])


@separate
def list_events(
    listed: np.ndarray,
    heights: np.ndarray,
    n_listed: np.ndarray,
    basins: np.ndarray,
    units: np.ndarray,
    joins: np.ndarray,
    extents: np.ndarray,
    events: np.ndarray,
    n_events: np.ndarray,
) -> None:
    """A listed element becomes an event, or only adds to the extent that its basin starts with."""
    for row in range(first_row(), joins.shape[0], row_step()):
        for place in range(first_thread(), np.int64(n_listed[row]), thread_step()):
            item, height = np.uint32(listed[row, place]), heights[row, np.uint64(2 * place + 1)]
            basin = owner_of(basins, row, item)
            matters = np.abs(height) < joins[row, basin]
            atomic_add(extents[row], basin, units_of(units, item) * np.uint64(not matters))
            event = listed[row, place] << np.uint64(1) >> np.uint64(1)  # Without the sign.
            append_if(matters, events[row], n_events, row, event)
