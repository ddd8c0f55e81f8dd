"""Kernels that merge basins from the top down, and integrate TFCE along the way.

With g = extent ** E and F the integral of height's weight, a peak's TFCE is the sum, over every
growth of its cluster, of (the rise in g) x F(the height at that moment). So no steps are needed.
Heights reach these kernels on a scale where F is the cube over three.
"""

import numpy as np

from fwerbayes.devices.kernels import (
    append_if,
    first_row,
    first_thread,
    inner,
    pair,
    row_step,
    separate,
    thread_step,
)
from fwerbayes.topology.saddles import WITHOUT_SIGN

# Heights are clipped to this, which keeps their cubes far from overflowing.
HIGHEST = 1e12
# Columns of a basin's row in `sums`.
EXTENT, POWER, SCORE = 0, 1, 2
# Columns of a row in `merges`.
ABSORBED, ABSORBER = 0, 1


@inner
def integral(height: float) -> np.float64:
    wide = np.float64(height)
    return wide * wide * wide * np.float64(1 / 3)


@inner
def powered(extent: float, exponent: float) -> float:
    if exponent == 0.5:
        return np.sqrt(extent)
    if exponent == 1.0 or extent == 0:
        return extent
    return np.power(extent, exponent)


@inner
def size_of(sizes: np.ndarray, element: int) -> np.float64:
    """A lattice has one size for all."""
    return sizes[min(np.uint64(element), np.uint64(sizes.shape[0] - 1))]


@inner
def _root(roots: np.ndarray, basin: int) -> np.uint32:
    # Two steps nearly always suffice, and cost less than a loop of unknown length.
    root = roots[roots[basin]]
    while roots[root] != root:
        roots[root] = roots[roots[root]]
        root = roots[root]
    roots[basin] = root
    return root


@separate
def merge_basins(
    ends: np.ndarray,
    links: np.ndarray,
    heights: np.ndarray,
    counts: np.ndarray,
    roots: np.ndarray,
    members: np.ndarray,
    merges: np.ndarray,
    levels: np.ndarray,
    n_merges: np.ndarray,
) -> None:
    """Kruskal's algorithm on the sorted links. The `levels` of the merges end with a 0."""
    for row in range(first_thread(), counts.shape[0], thread_step()):
        own, sizes, merged = roots[row], members[row], np.uint64(0)
        for basin in range(roots.shape[1]):
            own[basin], sizes[basin] = np.uint32(basin), np.uint32(1)
        for step in range(counts[row]):
            place = np.uint64(counts[row] - 1 - step)
            both = ends[row, np.uint32(links[row, place])]
            a, b = _root(own, np.uint32(both)), _root(own, np.uint32(both >> np.uint64(32)))
            if a != b:
                absorber = a if sizes[a] > sizes[b] else b
                absorbed = np.uint32(a ^ b ^ absorber)
                own[absorbed] = absorber
                sizes[absorber] += sizes[absorbed]
                merges[row, merged, ABSORBED], merges[row, merged, ABSORBER] = absorbed, absorber
                levels[row, merged] = heights[row, place + place + np.uint64(1)]
                merged += np.uint64(1)
        levels[row, merged] = 0
        n_merges[row] = np.int32(merged)


@separate
def list_elements(
    bits: np.ndarray, basins: np.ndarray, events: np.ndarray, counts: np.ndarray
) -> None:
    """List the number and height of every element that has a basin."""
    for row in range(first_row(), counts.shape[0], row_step()):
        for element in range(first_thread(), basins.shape[1], thread_step()):
            event = pair(element, bits[row, element] & WITHOUT_SIGN)
            append_if(basins[row, element] != 0, events[row], counts, row, event)


@separate
def look_up(
    events: np.ndarray,
    counts: np.ndarray,
    basins: np.ndarray,
    sizes: np.ndarray,
    trunks: np.ndarray,
    lumps: np.ndarray,
    owners: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Find each event's basin and size. Numbers past the elements are `lumps`, of alternate signs.

    These scattered reads overlap here, while in the sweep each would wait for the last.
    """
    n_elements = basins.shape[1]
    for row in range(first_row(), counts.shape[0], row_step()):
        for place in range(first_thread(), counts[row], thread_step()):
            item = np.uint32(events[row, place])
            if item < n_elements:
                owners[row, place], gains[row, place] = basins[row, item], size_of(sizes, item)
            else:
                lump = np.uint32(item - n_elements)
                owners[row, place], gains[row, place] = trunks[row, lump & 1], lumps[row, lump]


@inner
def _grow(sums: np.ndarray, gain: float, weight: float, exponent: float) -> None:
    sums[EXTENT] += gain
    power = powered(sums[EXTENT], exponent)
    sums[SCORE] += (power - sums[POWER]) * weight
    sums[POWER] = power


@separate
def sweep(
    heights: np.ndarray,
    counts: np.ndarray,
    merges: np.ndarray,
    levels: np.ndarray,
    exponent: float,
    roots: np.ndarray,
    owners: np.ndarray,
    gains: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Go down the sorted events and the merges, and leave each peak's score in `sums`.

    An event's gain becomes its own score, less that of the basin that becomes its owner.
    """
    for row in range(first_thread(), counts.shape[0], thread_step()):
        own, totals, merged = roots[row], sums[row], np.uint64(0)
        for basin in range(roots.shape[1]):
            own[basin] = np.uint32(basin)
        for step in range(counts[row] + 1):
            place, is_last = np.uint64(counts[row] - 1 - step), step == counts[row]
            height = (
                np.float32(0)
                if is_last
                else min(heights[row, place + place + np.uint64(1)], np.float32(HIGHEST))
            )
            while levels[row, merged] > height:
                absorbed, root = merges[row, merged, ABSORBED], merges[row, merged, ABSORBER]
                own[absorbed], weight = root, integral(levels[row, merged])
                # From here on both peaks gain the same, so their difference is all that is kept.
                lead = totals[absorbed, SCORE] - totals[root, SCORE]
                lead += (totals[root, POWER] - totals[absorbed, POWER]) * weight
                totals[absorbed, SCORE] = lead
                _grow(totals[root], totals[absorbed, EXTENT], weight, exponent)
                merged += np.uint64(1)
            if not is_last:
                root, weight = _root(own, owners[row, place]), integral(height)
                _grow(totals[root], gains[row, place], weight, exponent)
                owners[row, place] = root
                gains[row, place] = totals[root, POWER] * weight - totals[root, SCORE]
        for back in range(np.int64(merged)):
            merge = merges[row, merged - np.uint64(back + 1)]
            totals[merge[ABSORBED], SCORE] += totals[merge[ABSORBER], SCORE]


@separate
def write_scores(
    events: np.ndarray,
    counts: np.ndarray,
    owners: np.ndarray,
    gains: np.ndarray,
    sums: np.ndarray,
    scores: np.ndarray,
) -> None:
    for row in range(first_row(), counts.shape[0], row_step()):
        for place in range(first_thread(), counts[row], thread_step()):
            score = gains[row, place] + sums[row, owners[row, place], SCORE]
            scores[row, np.uint32(events[row, place])] = max(score, np.float64(0))
