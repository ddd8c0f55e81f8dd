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
from fwerbayes.topology.basins import basin_of
from fwerbayes.topology.saddles import WITHOUT_SIGN

# Heights are clipped to this, which keeps their cubes far from overflowing.
HIGHEST = 1e12
# Columns of a basin's row in `sums`. On the way back up, the first is F at the height reached.
EXTENT, POWER, SCORE = 0, 1, 2
REACHED = EXTENT
# Columns of a row in `merges`: two basins, and how many their cluster then has.
ABSORBED, ABSORBER, MEMBERS = 0, 1, 2
# The height at which a basin joins itself.
SEED = 2 * HIGHEST
# Fixed when a kernel is compiled: whether a listed item is an element, or only names its basin.
# That is enough for a maximum, if all elements have one size.
BY_ELEMENT = 0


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
def owner_of(basins: np.ndarray, row: int, item: int) -> np.uint32:
    if BY_ELEMENT:
        return basins[row, item]
    return np.uint32(item)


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
                merges[row, merged, MEMBERS] = sizes[absorber]
                levels[row, merged] = heights[row, place + place + np.uint64(1)]
                merged += np.uint64(1)
        levels[row, merged] = 0
        n_merges[row] = np.int32(merged)


@inner
def find_joins(merges: np.ndarray, levels: np.ndarray, n_merges: int, joins: np.ndarray) -> None:
    """For one map, the height at which each basin first meets a `SEED`; 0 if it never does."""
    for merge in range(n_merges):
        a, b = merges[merge, ABSORBED], merges[merge, ABSORBER]
        level = levels[merge] if joins[a] + joins[b] > 0 else np.float32(0)
        joins[a], joins[b] = max(joins[a], level), max(joins[b], level)
    for back in range(n_merges):
        both = merges[np.uint64(n_merges - 1 - back)]
        mine, theirs = joins[both[ABSORBED]], joins[both[ABSORBER]]
        joins[both[ABSORBED]] = mine if mine > 0 else theirs


@separate
def list_elements(
    sites: np.ndarray,
    uphill: np.ndarray,
    bits: np.ndarray,
    basins: np.ndarray,
    events: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Note each element's basin, and list the number and height of all but the background."""
    for row in range(first_row(), counts.shape[0], row_step()):
        up, own = uphill[row], events[row]
        for element in range(first_thread(), sites.shape[0], thread_step()):
            height = bits[row, sites[element]] & WITHOUT_SIGN
            basins[row, element] = np.uint32(basin_of(up, sites[element], bits.shape[1]))
            append_if(height != 0, own, counts, row, pair(element, height))


@separate
def look_up(
    events: np.ndarray,
    counts: np.ndarray,
    basins: np.ndarray,
    sizes: np.ndarray,
    first_lump: int,
    trunks: np.ndarray,
    lumps: np.ndarray,
    owners: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Find each event's basin and size. The last items are `lumps`, of alternate signs.

    These scattered reads overlap here, while in the sweep each would wait for the last.
    """
    for row in range(first_row(), counts.shape[0], row_step()):
        for place in range(first_thread(), counts[row], thread_step()):
            item = np.uint32(events[row, place])
            if item < first_lump:
                owners[row, place] = owner_of(basins, row, item)
                gains[row, place] = size_of(sizes, item)
            else:
                lump = np.uint32(item - first_lump)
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

    For `retrace`, an event's owner and gain become its cluster's root and power, and an
    absorbed basin keeps the power of the cluster that it made.
    """
    for row in range(first_thread(), counts.shape[0], thread_step()):
        own, totals, merged = roots[row], sums[row], np.uint64(0)
        for basin in range(roots.shape[1]):
            own[basin] = np.uint32(basin)
        for step in range(counts[row] + 1):
            place, is_last = np.uint64(counts[row] - 1 - step), step == counts[row]
            height = np.float32(0) if is_last else heights[row, place + place + np.uint64(1)]
            while levels[row, merged] > height:
                absorbed, root = merges[row, merged, ABSORBED], merges[row, merged, ABSORBER]
                own[absorbed], weight = root, integral(levels[row, merged])
                # From here on both peaks gain the same, so their difference is all that is kept.
                lead = totals[absorbed, SCORE] - totals[root, SCORE]
                lead += (totals[root, POWER] - totals[absorbed, POWER]) * weight
                totals[absorbed, SCORE] = lead
                _grow(totals[root], totals[absorbed, EXTENT], weight, exponent)
                totals[absorbed, POWER] = totals[root, POWER]
                merged += np.uint64(1)
            if not is_last:
                root, weight = _root(own, owners[row, place]), integral(height)
                _grow(totals[root], gains[row, place], weight, exponent)
                owners[row, place], gains[row, place] = root, totals[root, POWER]
        for back in range(np.int64(merged)):
            merge = merges[row, merged - np.uint64(back + 1)]
            totals[merge[ABSORBED], SCORE] += totals[merge[ABSORBER], SCORE]


@inner
def _rise(sums: np.ndarray, power: float, weight: float) -> np.float64:
    score = sums[SCORE] + power * (weight - sums[REACHED])
    sums[REACHED], sums[SCORE] = weight, score
    return score


@inner
def _lowest(levels: np.ndarray, count: int) -> np.float32:
    """Of the first `count` merges; above all heights if there are none."""
    if count == 0:
        return np.float32(SEED)
    return levels[count - np.uint64(1)]


@separate
def retrace(
    merges: np.ndarray,
    levels: np.ndarray,
    n_merges: np.ndarray,
    heights: np.ndarray,
    counts: np.ndarray,
    owners: np.ndarray,
    powers: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Go back up the `sweep`, and turn each event's power into its score.

    No term is negative, so a score far below its peak's keeps its digits.
    """
    for row in range(first_thread(), counts.shape[0], thread_step()):
        totals, left = sums[row], np.uint64(n_merges[row])
        for basin in range(sums.shape[1]):
            totals[basin, REACHED], totals[basin, SCORE] = np.float64(0), np.float64(0)
        level = _lowest(levels[row], left)
        for step in range(counts[row]):
            place = np.uint64(step)
            height = heights[row, place + place + np.uint64(1)]
            while level <= height:
                left -= np.uint64(1)
                absorbed, root = merges[row, left, ABSORBED], merges[row, left, ABSORBER]
                score = _rise(totals[root], totals[absorbed, POWER], integral(level))
                totals[absorbed, REACHED], totals[absorbed, SCORE] = integral(level), score
                level = _lowest(levels[row], left)
            own = totals[owners[row, place]]
            powers[row, place] = _rise(own, powers[row, place], integral(height))


@separate
def write_scores(
    events: np.ndarray, counts: np.ndarray, found: np.ndarray, scores: np.ndarray
) -> None:
    for row in range(first_row(), counts.shape[0], row_step()):
        for place in range(first_thread(), counts[row], thread_step()):
            scores[row, np.uint32(events[row, place])] = found[row, place]
