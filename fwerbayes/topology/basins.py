"""Kernels that divide maps into basins, with no sort.

Each element points at a higher neighbour of its sign, and the pointers lead to a peak. So an
element above some height is joined to its own peak above that height, and a cluster is a union of
the tops of basins. Of two equal heights, the one at the later site counts as the higher.

After a pointer for each site, `uphill` has a slot for each basin, which points at itself. Basin 0
is the background, of height 0. The kernels shorten the paths until none has more than two steps.
"""

import numpy as np

from fwerbayes.devices.kernels import (
    append_if,
    atomic_add,
    atomic_cas,
    first_plane,
    first_row,
    first_thread,
    inner,
    plane_step,
    row_step,
    separate,
    thread_step,
)

# Neighbours in a graph are read this many at a time, which is all of them on a regular mesh.
GROUP = 6
# Fixed when a kernel is compiled. A graph's background points at its slot. A lattice's points
# backwards at site 0, in the margin, which saves a test.
IS_GRAPH = 0
# A stencil takes `blocks` of this many sites. A loop of fixed length becomes plain vector code.
FLOAT_LANES = 16
# A voxel's byte in `higher` has a bit for each face that leads up, and then one for each sign.
ALL_FACES, POSITIVE, NEGATIVE = 63, 64, 128


@separate
def spread(
    maps: np.ndarray, sites: np.ndarray, low: float, high: float, heights: np.ndarray
) -> None:
    """Put the maps at their sites, clipped to the tested tails, and with 0 for NaN."""
    for row in range(first_row(), maps.shape[0], row_step()):
        for element in range(first_thread(), maps.shape[1], thread_step()):
            value = maps[row, element]
            value = value if value == value else np.float32(0)
            heights[row, sites[element]] = min(max(value, low), high)


@inner
def face(number: int, plane: int, line: int) -> np.int64:
    """The offset to one of a voxel's six faces, in rising order."""
    distance = np.int64(1)
    if number == 0 or number == 5:
        distance = np.int64(plane)
    elif number == 1 or number == 4:
        distance = np.int64(line)
    return distance if number > 2 else -distance


@separate
def ascend_lattice(
    heights: np.ndarray,
    blocks: np.ndarray,
    plane: int,
    line: int,
    uphill: np.ndarray,
    higher: np.ndarray,
) -> None:
    """Point across the first face that leads up, so that four voxels in five point backwards."""
    for row in range(first_plane(), heights.shape[0], plane_step()):
        for block in range(first_row(), blocks.shape[0], row_step()):
            for lane in range(first_thread(), FLOAT_LANES, thread_step()):
                site = np.int64(blocks[block]) + lane
                height = heights[row, np.uint64(site)]
                sign, own = np.copysign(np.float32(1), height), np.abs(height)
                # Added as floats: as bytes, every comparison would be narrowed on its own.
                step, bits = np.uint32(0), np.float32(NEGATIVE if height < 0 else POSITIVE)
                for back in range(6):
                    number = 5 - back
                    other = sign * heights[row, np.uint64(site + face(number, plane, line))]
                    is_higher = other >= own if number > 2 else other > own
                    bits += np.float32(1 << number) if is_higher else np.float32(0)
                    step = np.uint32(face(number, plane, line)) if is_higher else step
                target = np.uint32(np.uint32(blocks[block] + step) + np.uint32(lane))
                uphill[row, np.uint64(site)] = target if own > 0 else np.uint32(0)
                bits = bits if own > 0 else np.float32(0)
                higher[row, np.uint64(site)] = np.uint8(np.int32(bits))


@separate
def ascend_graph(
    heights: np.ndarray, first_groups: np.ndarray, groups: np.ndarray, uphill: np.ndarray
) -> None:
    """Each site's neighbours rise, in `groups` that are filled up by repeating the last one."""
    for row in range(first_row(), heights.shape[0], row_step()):
        for site in range(first_thread(), heights.shape[1], thread_step()):
            height = heights[row, np.uint64(site)]
            sign, own = np.copysign(np.float32(1), height), np.abs(height)
            best, target = np.float32(0), np.uint32(site)
            for group in range(first_groups[np.uint64(site)], first_groups[np.uint64(site + 1)]):
                for place in range(GROUP):
                    beside = groups[np.uint64(group), place]
                    other = sign * heights[row, beside]
                    target = beside if other >= best else target
                    best = other if other > best else best
            rises = (best > own) | ((best == own) & (target > site))
            target = target if rises else np.uint32(site)
            uphill[row, np.uint64(site)] = target if own > 0 else np.uint32(heights.shape[1])


@separate
def follow_backwards(
    sites: np.ndarray, uphill: np.ndarray, waypoints: np.ndarray, counts: np.ndarray
) -> None:
    """A site that points backwards takes on a finished pointer. The others list their targets."""
    for row in range(first_row(), counts.shape[0], row_step()):
        up, own = uphill[row], waypoints[row]
        for element in range(first_thread(), sites.shape[0], thread_step()):
            site = sites[element]
            above = up[site]
            target = up[above]
            is_forward = above >= site
            if IS_GRAPH:
                is_forward &= above < sites.shape[0]
            append_if(is_forward, own, counts, row, target)
            up[site] = target


@separate
def number_peaks(
    waypoints: np.ndarray,
    counts: np.ndarray,
    heights: np.ndarray,
    uphill: np.ndarray,
    peaks: np.ndarray,
    n_basins: np.ndarray,
) -> None:
    """Point each peak at a slot, and the other waypoints onwards, from the last to the first."""
    background = np.uint32(heights.shape[1])
    for row in range(first_row(), counts.shape[0], row_step()):
        up, count = uphill[row], np.int64(counts[row])
        for step in range(first_thread(), count, thread_step()):
            site = waypoints[row, np.uint64(count - 1 - step)]
            above = up[site]
            if above != site:
                target = up[up[above]]
                if target != background:
                    up[site] = target
            # Of the threads that come to a peak, one claims it, as background for a moment.
            elif atomic_cas(up, site, site, background) == site:
                number = np.uint32(atomic_add(n_basins, row, 1))
                up[site], peaks[row, number] = background + number, heights[row, site]


@separate
def settle(waypoints: np.ndarray, counts: np.ndarray, n_sites: int, uphill: np.ndarray) -> None:
    """Point the waypoints at their slots. One row of them can stand for all the maps."""
    for row in range(first_row(), counts.shape[0], row_step()):
        up, own = uphill[row], waypoints[min(np.uint64(row), np.uint64(waypoints.shape[0] - 1))]
        for place in range(first_thread(), np.int64(counts[row]), thread_step()):
            slot = up[up[up[up[own[place]]]]]
            while slot < n_sites:
                slot = up[slot]
            up[own[place]] = slot


@inner
def basin_of(up: np.ndarray, site: int, n_sites: int) -> np.uint64:
    return np.uint64(up[up[site]]) - np.uint64(n_sites)


@separate
def label(uphill: np.ndarray, basins: np.ndarray) -> None:
    """For a graph, whose elements are their own sites."""
    for row in range(first_row(), basins.shape[0], row_step()):
        for site in range(first_thread(), basins.shape[1], thread_step()):
            basins[row, site] = np.uint32(basin_of(uphill[row], site, basins.shape[1]))
