"""Kernels that leave few elements to sort when only a map's largest TFCE is wanted.

Coarse histograms of the basins bound every peak's score, and rule out all but a few candidates.
An element then meets one of three ends.

- If it lies above the height where its basin joins a candidate, only its size matters.
- If it lies low in the trunk, the large cluster that most elements of a sign join, it is lumped
  with others of nearly its height. The error is of the second order, and is bounded for each map.
- Any other is listed, sorted and swept.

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
from fwerbayes.topology.merging import ABSORBED, ABSORBER, EXTENT, HIGHEST, integral, powered
from fwerbayes.topology.saddles import WITHOUT_SIGN

# Fixed when a kernel is compiled: whether elements differ in their `units`.
WEIGHTED = 0
# A height's code is its share of the map's highest peak: 13 bits of fine bin and 17 of place in it.
FINE_BINS = 2**13
_PLACE_BITS, _CODE_BITS = 17, 30
_LAST_CODE = 2**_CODE_BITS - 2**7  # A float32.
# Columns of a basin's row in `bounds`: on its score, and the coarse bins in which it is a trunk.
LOWER, UPPER, REACH = 0, 1, 2
# Columns of a basin's row in `joins`: the heights at which it joins a candidate and a trunk.
CANDIDATE, TRUNK = 0, 1
# The height at which a seed joins itself.
SEED = 2 * HIGHEST
# More than rounding can move a bound.
_SLACK = 1e-4


@inner
def _units(units: np.ndarray, element: int) -> np.uint64:
    if WEIGHTED:
        return units[element]
    return np.uint64(1)


@inner
def _code(height: float, top: float) -> np.uint32:
    """Safe for NaN, and for heights in a tail that is not tested."""
    scaled, last = np.abs(height) * (np.float32(2**_CODE_BITS) / top), np.float32(_LAST_CODE)
    return np.uint32(np.int32(scaled if scaled < last else last))


@inner
def _coarse_bin(code: int, n_bins: int) -> np.uint64:
    share = np.uint32(code << np.uint32(32 - _CODE_BITS))
    return np.uint64(share) * np.uint64(n_bins) >> np.uint64(32)


@separate
def encode(maps: np.ndarray, tops: np.ndarray, codes: np.ndarray) -> None:
    """The bit above the code is set for a negative height."""
    for row in range(first_row(), maps.shape[0], row_step()):
        top = tops[row]
        for element in range(first_thread(), maps.shape[1], thread_step()):
            side = np.uint32(2**_CODE_BITS) if maps[row, element] < 0 else np.uint32(0)
            codes[row, element] = np.uint32(_code(maps[row, element], top) | side)


@separate
def count_coarsely(
    codes: np.ndarray, basins: np.ndarray, units: np.ndarray, counts: np.ndarray
) -> None:
    """`counts` is (maps, bins, basins)."""
    for row in range(first_row(), basins.shape[0], row_step()):
        own, own_codes, own_basins = counts[row], codes[row], basins[row]
        for element in range(first_thread(), basins.shape[1], thread_step()):
            number = _coarse_bin(own_codes[element], counts.shape[1])
            atomic_add(own[number], own_basins[element], _units(units, element))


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
    merges: np.ndarray, levels: np.ndarray, tops: np.ndarray, counts: np.ndarray
) -> None:
    """Give each basin the extent of its whole cluster, at the lower edge of each bin."""
    n_bins = counts.shape[1]
    for row in range(first_row(), counts.shape[0], row_step()):
        for number in range(first_thread(), n_bins, thread_step()):
            own, merged = counts[row, number], np.uint64(0)
            own[0] = np.uint64(0)
            while levels[row, merged] > 0:
                if _coarse_bin(_code(levels[row, merged], tops[row]), n_bins) < number:
                    break
                own[merges[row, merged, ABSORBER]] += own[merges[row, merged, ABSORBED]]
                merged += np.uint64(1)
            for back in range(np.int64(merged)):
                both = merges[row, merged - np.uint64(back + 1)]
                own[both[ABSORBED]] = own[both[ABSORBER]]


@separate
def bound_peaks(
    counts: np.ndarray, exponent: float, least_trunk: float, bounds: np.ndarray
) -> None:
    """`bounds` is (maps, columns, basins). They are compared within a map, so need no unit."""
    n_bins = counts.shape[1]
    for row in range(first_row(), counts.shape[0], row_step()):
        for number in range(n_bins):
            below = integral(number) - integral(max(number - 1, 0))
            above = integral(number + 1) - integral(number)
            for basin in range(first_thread(), counts.shape[2], thread_step()):
                extent = np.float64(np.int64(counts[row, number, basin]))
                power = powered(extent, exponent)
                bounds[row, LOWER, basin] += power * below
                bounds[row, UPPER, basin] += power * above
                bounds[row, REACH, basin] += np.float64(extent >= least_trunk)


@separate
def choose_seeds(
    bounds: np.ndarray, peaks: np.ndarray, trunks: np.ndarray, joins: np.ndarray
) -> None:
    """Start the joins at the candidates, and at a basin in each sign's trunk, if it has one."""
    for row in range(first_thread(), bounds.shape[0], thread_step()):
        least = np.float64(0)
        for basin in range(1, bounds.shape[2]):
            least = max(least, bounds[row, LOWER, basin] * (1 - _SLACK))
            side = np.uint32(peaks[row, basin] < 0)
            if bounds[row, REACH, basin] > bounds[row, REACH, trunks[row, side]]:
                trunks[row, side] = np.uint32(basin)
        for basin in range(1, bounds.shape[2]):
            if bounds[row, UPPER, basin] > least:
                joins[row, basin, CANDIDATE] = SEED
        for each in range(2):
            joins[row, trunks[row, each], TRUNK] = SEED


@separate
def find_joins(
    merges: np.ndarray, levels: np.ndarray, n_merges: np.ndarray, joins: np.ndarray
) -> None:
    """The height at which each basin first meets a seed, for each column; 0 if it never does."""
    for row in range(first_row(), joins.shape[0], row_step()):
        own = joins[row]
        for column in range(first_thread(), 2, thread_step()):
            for merge in range(n_merges[row]):
                a, b = merges[row, merge, ABSORBED], merges[row, merge, ABSORBER]
                level = levels[row, merge] if own[a, column] + own[b, column] > 0 else np.float32(0)
                own[a, column] = max(own[a, column], level)
                own[b, column] = max(own[b, column], level)
            for back in range(n_merges[row]):
                both = merges[row, np.uint64(n_merges[row] - 1 - back)]
                mine, theirs = own[both[ABSORBED], column], own[both[ABSORBER], column]
                own[both[ABSORBED], column] = mine if mine > 0 else theirs


@separate
def encode_joins(
    joins: np.ndarray,
    bounds: np.ndarray,
    peaks: np.ndarray,
    trunks: np.ndarray,
    tops: np.ndarray,
    n_bins: int,
    limits: np.ndarray,
) -> None:
    """Two codes for each basin. Lumps lie only where the trunk is large, and holds a candidate."""
    for row in range(first_row(), joins.shape[0], row_step()):
        for basin in range(first_thread(), joins.shape[1], thread_step()):
            side = np.uint32(peaks[row, basin] < 0)
            reach = max(bounds[row, REACH, trunks[row, side]] - 1, np.float64(0))
            candidate = _code(joins[row, basin, CANDIDATE], tops[row])
            candidate += np.uint32(candidate == _LAST_CODE)
            trunk = min(_code(joins[row, basin, TRUNK], tops[row]), candidate)
            trunk = min(trunk, np.uint32(reach / n_bins * 2**_CODE_BITS))
            limits[row, 2 * basin + CANDIDATE] = np.uint32(candidate | side << _CODE_BITS)
            limits[row, 2 * basin + TRUNK] = np.uint32(trunk | side << _CODE_BITS)


@separate
def deal_elements(
    codes: np.ndarray,
    basins: np.ndarray,
    units: np.ndarray,
    limits: np.ndarray,
    tallies: np.ndarray,
    listed: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Send each element to one of its three ends, with no branch.

    `tallies` are pairs of sums, of sizes and of sizes times places: for the fine bins of each sign,
    and then for each basin. A basin's pair also counts its listed elements.
    """
    for row in range(first_row(), basins.shape[0], row_step()):
        own_codes, own_basins, own_limits = codes[row], basins[row], limits[row]
        own_tallies, own_list = tallies[row], listed[row]
        for element in range(first_thread(), basins.shape[1], thread_step()):
            code, basin = own_codes[element], np.int64(own_basins[element])
            in_trunk = code < own_limits[2 * basin + TRUNK]
            matters = code < own_limits[2 * basin + CANDIDATE]
            tally = np.int64(code >> _PLACE_BITS) if in_trunk else 2 * FINE_BINS + basin
            size, place = _units(units, element), np.uint64(code & (2**_PLACE_BITS - 1))
            atomic_add(own_tallies, 2 * tally, size)
            atomic_add(own_tallies, 2 * tally + 1, size * place)
            append_if(matters != in_trunk, own_list, counts, row, np.uint32(element))


@separate
def list_events(
    listed: np.ndarray,
    counts: np.ndarray,
    bits: np.ndarray,
    basins: np.ndarray,
    units: np.ndarray,
    tallies: np.ndarray,
    events: np.ndarray,
) -> None:
    """Give the listed elements their heights, and take them out of their basins' tallies."""
    for row in range(first_row(), counts.shape[0], row_step()):
        for place in range(first_thread(), counts[row], thread_step()):
            element = listed[row, place]
            events[row, place] = pair(element, bits[row, element] & WITHOUT_SIGN)
            tally = 2 * (2 * FINE_BINS + np.int64(basins[row, element]))
            atomic_add(tallies[row], tally, np.uint64(0) - _units(units, element))


@separate
def list_lumps(
    tallies: np.ndarray,
    tops: np.ndarray,
    unit: float,
    first: int,
    lumps: np.ndarray,
    items: np.ndarray,
    heights: np.ndarray,
    counts: np.ndarray,
    crowding: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each fine bin to the events at its mean height, and start the basins' extents.

    `items` and `heights` are the events, as two types. Lumps are numbered from `first`. `crowding`
    is the greatest product of a lump's size and its bin's width in F, where a bin's height is 1.
    """
    for row in range(first_row(), counts.shape[0], row_step()):
        step = np.float64(1) / (np.float32(2**_CODE_BITS) / tops[row])
        for fine in range(first_thread(), 2 * FINE_BINS, thread_step()):
            count = tallies[row, 2 * fine]
            if count:
                number = fine % FINE_BINS
                code = np.float64(number << _PLACE_BITS) + 0.5
                code += np.float64(tallies[row, 2 * fine + 1]) / np.float64(count)
                place, lump = atomic_add(counts, row, 1), 2 * number + fine // FINE_BINS
                items[row, 2 * place], heights[row, 2 * place + 1] = first + lump, code * step
                lumps[row, lump] = np.float64(count) * unit
                atomic_raise(crowding, row, lumps[row, lump] * (number + 1) * (number + 1))
        for basin in range(first_thread(), sums.shape[1], thread_step()):
            sums[row, basin, EXTENT] = np.float64(tallies[row, 2 * (2 * FINE_BINS + basin)]) * unit
