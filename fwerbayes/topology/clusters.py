"""Clusters among short lists of elements, by a union-find that needs no order and no locks.

An entry is one more than a place in a map's list, so that 0 can stand for an empty site.
"""

import numpy as np

from fwerbayes.devices.kernels import (
    append_if,
    atomic_add,
    atomic_cas,
    atomic_raise,
    first_row,
    first_thread,
    inner,
    pair,
    row_step,
    separate,
    thread_step,
    wait_for_team,
)
from fwerbayes.topology.merging import size_of


@separate
def gather(
    maps: np.ndarray,
    bits: np.ndarray,
    sites: np.ndarray,
    low: float,
    high: float,
    pairs: np.ndarray,
    counts: np.ndarray,
) -> None:
    """List the site and the bits of each value that is at most `low` or at least `high`."""
    for row in range(first_row(), maps.shape[0], row_step()):
        for element in range(first_thread(), maps.shape[1], thread_step()):
            beyond = (maps[row, element] <= low) | (maps[row, element] >= high)
            append_if(beyond, pairs[row], counts, row, pair(sites[element], bits[row, element]))


@inner
def root_of(parents: np.ndarray, entry: int) -> np.uint32:
    """Parents only ever rise, so a pointer that another thread has outdated still leads there."""
    root = parents[parents[np.uint32(entry)]]
    while parents[root] != root:
        above = parents[parents[root]]
        parents[root] = above
        root = above
    return root


@inner
def unite(parents: np.ndarray, first: int, second: int) -> None:
    a, b = root_of(parents, first), root_of(parents, second)
    while a != b:
        lower, upper = min(a, b), max(a, b)
        found = atomic_cas(parents, lower, lower, upper)
        a, b = upper if found == lower else found, upper


@inner
def _link(
    entry: int,
    site: int,
    offsets: np.ndarray,
    start: int,
    stop: int,
    entries: np.ndarray,
    parents: np.ndarray,
) -> None:
    """Unite an entry with those of its sign at some offsets."""
    sign = np.int32(1) if entries[site] > 0 else np.int32(-1)
    # With no branch, learn whether they show at most one cluster, as they nearly always do.
    highest, lowest = np.uint32(0), np.uint32(0xFFFFFFFF)
    for link in range(start, stop):
        other = sign * entries[np.uint32(np.int64(site) + offsets[np.uint64(link)])]
        seen = parents[parents[np.uint32(other * np.int32(other > 0))]]
        highest, lowest = max(highest, seen), min(lowest, np.uint32(seen - np.uint32(1)))
    if highest == 0:
        return
    is_simple = highest > entry and np.uint32(lowest + 1) == highest
    if atomic_cas(parents, entry, entry, highest if is_simple else entry) == entry and is_simple:
        return
    for again in range(start, stop):
        other = sign * entries[np.uint32(np.int64(site) + offsets[np.uint64(again)])]
        if other > 0:
            unite(parents, entry, other)


@separate
def connect(
    pairs: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    later: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    sizes: np.ndarray,
    entries: np.ndarray,
    parents: np.ndarray,
    totals: np.ndarray,
    largest: np.ndarray,
) -> None:
    """Find each map's largest extent and mass.

    A team of threads takes one map after another, with its own row of scratch space: the signed
    `entries` by site, which are 0 before and after, and `parents` and `totals` by entry. From
    `later`, a row of offsets is positive.
    """
    n_teams = np.int64(entries.shape[0])
    for team in range(first_row(), n_teams, row_step()):
        by_site, own, sums = entries[team], parents[team], totals[team]
        for row in range(np.int64(team), np.int64(counts.shape[0]), n_teams):
            count = np.int64(counts[row])
            for place in range(first_thread(), count, thread_step()):
                entry = np.uint32(place + 1)
                marked = np.int32(entry) if values[row, place, 1] > 0 else -np.int32(entry)
                by_site[np.uint32(pairs[row, place, 0])] = marked
                own[entry] = entry
                sums[entry, 0], sums[entry, 1] = 0.0, 0.0
            wait_for_team()
            for step in range(first_thread(), count, thread_step()):
                site = np.uint32(pairs[row, np.uint64(count - 1 - step), 0])
                line = min(site, np.uint32(later.shape[0] - 1))  # A lattice has one row.
                entry = np.uint32(count - step)
                _link(entry, site, offsets, later[line], starts[line + 1], by_site, own)
            wait_for_team()
            for place in range(first_thread(), count, thread_step()):
                site, root = np.uint32(pairs[row, place, 0]), root_of(own, place + 1)
                by_site[site] = 0
                atomic_add(sums[root], 0, size_of(sizes, site))
                atomic_add(sums[root], 1, size_of(sizes, site) * np.abs(values[row, place, 1]))
            wait_for_team()
            extent, mass = np.float64(0), np.float64(0)
            for place in range(first_thread(), count, thread_step()):
                extent, mass = max(extent, sums[place + 1, 0]), max(mass, sums[place + 1, 1])
            atomic_raise(largest[row], 0, extent)
            atomic_raise(largest[row], 1, mass)
            wait_for_team()
