"""Kernels that divide maps into basins, with no sort.

Each element points at its highest neighbour of the same sign, and the pointers lead to a peak. So
an element above some height is joined to its own peak above that height, and a cluster is a union
of the tops of basins. Of two equal heights, the one at the later site counts as the higher.

`uphill` has one site more than the map. It stands for the background, which is basin 0.
A row of `runs` is a first site, a first element, and a number of both that follow on each other.
"""

import numpy as np

from fwerbayes.devices.kernels import (
    atomic_add,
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


@separate
def spread(
    maps: np.ndarray, runs: np.ndarray, low: float, high: float, heights: np.ndarray
) -> None:
    """Put the maps at their sites, clipped to the tested tails, and with 0 for NaN."""
    for row in range(first_plane(), maps.shape[0], plane_step()):
        for run in range(first_row(), runs.shape[0], row_step()):
            site, element = np.int64(runs[run, 0]), np.int64(runs[run, 1])
            for lane in range(first_thread(), np.int64(runs[run, 2]), thread_step()):
                value = maps[row, np.uint64(element + lane)]
                value = value if value == value else np.float32(0)
                heights[row, np.uint64(site + lane)] = min(max(value, low), high)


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
    spans: np.ndarray,
    plane: int,
    line: int,
    uphill: np.ndarray,
    higher: np.ndarray,
) -> None:
    """Point across faces only, whatever the connectivity. `higher` gets a bit for each face."""
    background = np.uint32(heights.shape[1])
    for row in range(first_plane(), heights.shape[0], plane_step()):
        for span in range(first_row(), spans.shape[0], row_step()):
            start = np.int64(spans[span, 0])
            for lane in range(first_thread(), np.int64(spans[span, 1]), thread_step()):
                site = start + lane
                height = heights[row, np.uint64(site)]
                sign, own = np.copysign(np.float32(1), height), np.abs(height)
                best, target, faces = own, np.uint32(site), np.uint32(0)
                for number in range(6):
                    beside = site + face(number, plane, line)
                    other = sign * heights[row, np.uint64(beside)]
                    is_higher = other >= own if number > 2 else other > own
                    is_best = other >= best if number > 2 else other > best
                    faces = np.uint32(faces | np.uint32(is_higher) << np.uint32(number))
                    target = np.uint32(beside) if is_best else target
                    best = other if is_best else best
                uphill[row, np.uint64(site)] = target if own > 0 else background
                higher[row, np.uint64(site)] = np.uint8(faces) if own > 0 else np.uint8(0)


@separate
def ascend_graph(
    heights: np.ndarray, first_groups: np.ndarray, groups: np.ndarray, uphill: np.ndarray
) -> None:
    """Each site's neighbours rise, in `groups` that are filled up by repeating the last one."""
    background = np.uint32(heights.shape[1])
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
            uphill[row, np.uint64(site)] = target if own > 0 else background


@inner
def _highest_diagonal(heights: np.ndarray, site: int, diagonals: np.ndarray) -> np.uint32:
    best, sign = np.abs(heights[site]), np.copysign(np.float32(1), heights[site])
    target = np.uint32(site)
    for place in range(diagonals.shape[0]):
        beside = np.uint32(np.int64(site) + diagonals[place])
        target = beside if sign * heights[beside] > best else target
        best = max(best, sign * heights[beside])
    return target


@separate
def number_peaks(
    heights: np.ndarray,
    runs: np.ndarray,
    diagonals: np.ndarray,
    uphill: np.ndarray,
    numbers: np.ndarray,
    peaks: np.ndarray,
    n_basins: np.ndarray,
) -> None:
    """Number the sites that no face and none of the `diagonals` leads up from.

    It also shortens the paths. Threads need no order, since any pointer leads to the same peak.
    """
    for row in range(first_plane(), n_basins.shape[0], plane_step()):
        up = uphill[row]
        for run in range(first_row(), runs.shape[0], row_step()):
            start = np.int64(runs[run, 0])
            for lane in range(first_thread(), np.int64(runs[run, 2]), thread_step()):
                site = np.uint64(start + lane)
                above = up[site]
                if above == site:
                    above = _highest_diagonal(heights[row], site, diagonals)
                    if above == site:
                        number = np.uint32(atomic_add(n_basins, row, 1))
                        numbers[row, site], peaks[row, number] = number, heights[row, site]
                up[site] = up[up[above]]


@separate
def label(runs: np.ndarray, uphill: np.ndarray, numbers: np.ndarray, basins: np.ndarray) -> None:
    """Point at the peaks. It runs backwards, where `number_peaks` left the longest paths."""
    for row in range(first_plane(), basins.shape[0], plane_step()):
        up = uphill[row]
        for step in range(first_row(), runs.shape[0], row_step()):
            run = runs[np.uint64(runs.shape[0] - 1 - step)]
            start, first = np.int64(run[0]), np.int64(run[1])
            for lane in range(first_thread(), np.int64(run[2]), thread_step()):
                peak = up[up[up[np.uint64(start + lane)]]]
                while up[peak] != peak:
                    peak = up[peak]
                up[np.uint64(start + lane)] = peak
                basins[row, np.uint64(first + lane)] = numbers[row, peak]
