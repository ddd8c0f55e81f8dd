"""Kernels that spare most elements a sort when only a map's largest TFCE is wanted.

Low down, most elements of a sign lie in one large cluster, its trunk. There they are lumped with
others of nearly their height. The error is of the second order, and is bounded for each map. The
other elements are listed, as an item and the bits of a height.

Sizes are added as whole numbers of a small `unit`, since that is faster and needs no order.
"""

import numpy as np

from fwerbayes.devices.kernels import (
    append_if,
    atomic_add,
    atomic_raise,
    first_row,
    first_thread,
    inner,
    pair,
    row_step,
    separate,
    thread_step,
)
from fwerbayes.topology.basins import basin_of
from fwerbayes.topology.merging import ABSORBER, BY_ELEMENT, MEMBERS, SEED, find_joins, powered

# A height's code is a signed whole number: a fine bin, and then a place in it.
FINE_BINS = 2**12
_PLACE_BITS = 18
# The bins of each sign that can be lumps. The rest take nearly all higher elements, which costs
# less than a branch that cannot be foreseen.
LUMPS = FINE_BINS // 4
# A trunk has this share of the basins, and this many. In a smaller one lumps would err too much.
_TRUNK_SHARE, _LEAST_MEMBERS = 0.03, 20.0
# Columns of a map's row in `scales`: coarse bins and codes for each unit of height.
COARSE, FINE = 0, 1


@inner
def units_of(units: np.ndarray, item: int) -> np.uint64:
    if BY_ELEMENT:
        return units[item]
    return np.uint64(1)


@inner
def coarse_bin(height: float, scale: float) -> np.uint32:
    return np.uint32(np.int32(np.abs(height) * scale))


@inner
def tally(tallies: np.ndarray, height: float, scale: float, size: int) -> None:
    """Add to a fine bin's sums of sizes, and of sizes times places, if there is such a bin."""
    scaled = height * scale
    if np.abs(scaled) < np.float32(FINE_BINS << _PLACE_BITS):
        code = np.int64(scaled)
        fine = np.uint64((code >> _PLACE_BITS) + FINE_BINS)
        atomic_add(tallies[0], fine, size)
        atomic_add(tallies[1], fine, size * np.uint64(code & (2**_PLACE_BITS - 1)))


@separate
def choose_trunks(
    merges: np.ndarray,
    levels: np.ndarray,
    n_merges: np.ndarray,
    peaks: np.ndarray,
    n_basins: np.ndarray,
    n_bins: int,
    scales: np.ndarray,
    trunks: np.ndarray,
    reaches: np.ndarray,
    limits: np.ndarray,
) -> None:
    """A sign's trunk is its first cluster to hold enough basins.

    It `reaches` the last coarse edge below that. A basin's elements are lumped up to its limit.
    """
    for row in range(first_thread(), peaks.shape[0], thread_step()):
        top, own = np.float32(1e-20), limits[row]
        for basin in range(1, n_basins[row]):
            top = max(top, np.abs(peaks[row, basin]))
        scale = np.float32(n_bins - 0.01) / top
        for merge in range(n_merges[row]):
            if merges[row, merge, MEMBERS] >= max(_TRUNK_SHARE * n_merges[row], _LEAST_MEMBERS):
                root = merges[row, merge, ABSORBER]
                side = np.uint32(peaks[row, root] < 0)
                if trunks[row, side] == 0:
                    trunks[row, side], own[root] = root, SEED
                    reaches[row, side] = coarse_bin(levels[row, merge], scale)
        find_joins(merges[row], levels[row], n_merges[row], own)
        for basin in range(1, n_basins[row]):
            reach = np.float32(reaches[row, np.uint32(peaks[row, basin] < 0)]) / scale
            own[basin] = np.copysign(min(own[basin], reach), peaks[row, basin])
        own[0] = -np.float32(SEED)  # No height has larger bits, so the background is not listed.
        highest = max(
            np.float32(max(reaches[row, 0], reaches[row, 1])) / scale, top / np.float32(8)
        )
        scales[row, COARSE] = scale
        scales[row, FINE] = np.float32((LUMPS - 1) * 2**_PLACE_BITS) / highest


@separate
def list_unlumped(
    sites: np.ndarray,
    uphill: np.ndarray,
    bits: np.ndarray,
    limits: np.ndarray,
    listed: np.ndarray,
    counts: np.ndarray,
) -> None:
    """The heights and the limits come as their unsigned bits."""
    for row in range(first_row(), counts.shape[0], row_step()):
        up, own, own_bits, own_limits = uphill[row], listed[row], bits[row], limits[row]
        for element in range(first_thread(), sites.shape[0], thread_step()):
            basin, height = basin_of(up, sites[element], bits.shape[1]), own_bits[sites[element]]
            item = np.uint32(basin)
            if BY_ELEMENT:
                item = np.uint32(element)
            append_if(height > own_limits[basin], own, counts, row, pair(item, height))


@separate
def tally_elements(
    maps: np.ndarray, scales: np.ndarray, units: np.ndarray, tallies: np.ndarray
) -> None:
    """It is quicker to tally them all, and to take the listed ones out again."""
    for row in range(first_row(), maps.shape[0], row_step()):
        own, scale = tallies[row], scales[row, FINE]
        for element in range(first_thread(), maps.shape[1], thread_step()):
            tally(own, maps[row, element], scale, units_of(units, element))


@separate
def list_lumps(
    tallies: np.ndarray,
    scales: np.ndarray,
    trunks: np.ndarray,
    unit: float,
    first: int,
    counts: np.ndarray,
    lumps: np.ndarray,
    items: np.ndarray,
    heights: np.ndarray,
    n_events: np.ndarray,
    crowding: np.ndarray,
) -> None:
    """Add each fine bin, at its mean height, to its trunk's coarse `counts` and to the events.

    `items` and `heights` are the events, as two types. Lumps are numbered from `first`. `crowding`
    is the greatest product of a lump's size and its bin's width in F, where a bin's height is 1.
    """
    for row in range(first_row(), n_events.shape[0], row_step()):
        for lump in range(first_thread(), 2 * LUMPS, thread_step()):
            number, side = np.int64(lump >> 1), lump & 1
            fine = -1 - number if side else number
            count = tallies[row, 0, FINE_BINS + fine]
            if count > 0 and trunks[row, side] > 0:
                code = np.float64(tallies[row, 1, FINE_BINS + fine]) / np.float64(count)
                height = np.float32(np.abs(code + fine * 2**_PLACE_BITS) / scales[row, FINE])
                coarse = coarse_bin(height, scales[row, COARSE])
                atomic_add(counts[row, coarse], trunks[row, side], count)
                place = atomic_add(n_events, row, 1)
                items[row, 2 * place], heights[row, 2 * place + 1] = first + lump, height
                lumps[row, lump] = np.float64(count) * unit
                atomic_raise(crowding[row], side, lumps[row, lump] * (number + 1) * (number + 1))


@separate
def bound_errors(
    counts: np.ndarray,
    scales: np.ndarray,
    trunks: np.ndarray,
    reaches: np.ndarray,
    crowding: np.ndarray,
    unit: float,
    exponent: float,
    least_gap: float,
    errors: np.ndarray,
) -> None:
    """The most that lumping can move a score, from the `counts` of whole clusters.

    A lump nearly keeps the integral of the extent over its bin. So it errs where the slope of the
    extent's power changes, and those changes add up to the one between the trunk's extremes. The
    rest comes from the curve of F within a bin. Bins within the `least_gap` have one height each.
    """
    for row in range(first_thread(), errors.shape[0], thread_step()):
        width = np.float64(2**_PLACE_BITS) / scales[row, FINE]
        for side in range(2):
            if crowding[row, side] > 0 and 2 * width > least_gap:
                trunk, reach = trunks[row, side], reaches[row, side]
                # A mesh's areas may be 0, and 0 / 0 would pass for no error.
                least = max(np.float64(counts[row, reach, trunk]), np.float64(1)) * unit
                most = np.float64(counts[row, 0, trunk]) * unit
                slopes = np.abs(powered(least, exponent) / least - powered(most, exponent) / most)
                error = crowding[row, side] * exponent * slopes * width
                error += powered(most, exponent) * (reach / scales[row, COARSE] + 2 * width)
                errors[row] = max(errors[row], error * width * width / 4)
