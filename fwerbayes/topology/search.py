"""Sweeps of a landscape: of all its elements, or of the few that decide the largest score."""

import numpy as np

from fwerbayes.devices import DeviceArray, Kernel
from fwerbayes.topology import candidates, lumps, merging
from fwerbayes.topology.landscape import Landscape, Terrain

# The share by which lumps may move the maximum.
LUMP_TOLERANCE = 5e-6


def _sweep(
    terrain: Terrain,
    landscape: Landscape,
    exponent: float,
    listed: tuple[DeviceArray, ...],
    sums: DeviceArray,
    by_element: bool,
) -> tuple[DeviceArray, ...]:
    """Sort and sweep the `listed` events, counts, basins, trunks and lumps, for `retrace`."""
    device, xp, (events, counts, basins, *lumped) = terrain.device, terrain.device.xp, listed
    events = device.sorted_by_upper_half(events, counts)
    grown = device.empty(events.shape, xp.uint32), device.empty(events.shape, xp.float64)
    sources = basins, terrain.sizes, terrain.n_elements + 1, *lumped
    look_up = merging.look_up.given(BY_ELEMENT=by_element)
    device.launch(look_up, events.shape, events, counts, *sources, *grown)
    heights = device.view(events, xp.float32)
    device.launch(
        merging.sweep,
        counts.shape[0],
        *(heights, counts, landscape.merges, landscape.levels, exponent),
        *(device.empty(landscape.levels.shape, xp.uint32), *grown, sums),
    )
    return events, heights, counts, *grown, sums


def sweep_all(terrain: Terrain, landscape: Landscape, exponent: float) -> tuple[DeviceArray, ...]:
    device, xp, shape = terrain.device, terrain.device.xp, landscape.maps.shape
    events, counts = device.empty(shape, xp.uint64), device.zeros(shape[0], xp.int32)
    bits, basins = device.view(landscape.heights, xp.int32), device.empty(shape, xp.uint32)
    arguments = terrain.sites, landscape.uphill, bits, basins, events, counts
    device.launch(merging.list_elements, shape, *arguments)
    no_lumps = device.empty((1, 1), xp.uint32), device.empty((1, 1), xp.float64)
    sums = device.zeros((*landscape.levels.shape, 3), xp.float64)
    return _sweep(terrain, landscape, exponent, (events, counts, basins, *no_lumps), sums, True)


class Search:
    """Finds the largest score of each map of a landscape, as `lumps` and `candidates` describe."""

    def __init__(self, terrain: Terrain, landscape: Landscape, exponent: float) -> None:
        self.terrain, self.landscape, self.exponent = terrain, landscape, exponent
        device, xp, (n_maps, n_basins) = terrain.device, terrain.device.xp, landscape.levels.shape
        self.tree = landscape.merges, landscape.levels, landscape.n_merges
        # More bins rule out more peaks, but should cost less than a pass over the map.
        n_bins = min(max(terrain.n_elements // (3 * n_basins), 12), 64)
        self.counts = device.zeros((n_maps, n_bins, n_basins), xp.uint64)
        self.scales = device.empty((n_maps, 2), xp.float32)
        self.trunks, self.reaches = (device.zeros((n_maps, 2), xp.uint32) for _ in range(2))
        self.crowding = device.zeros((n_maps, 2), xp.float64)

    def _launch(self, kernel: Kernel, threads: int | tuple[int, ...], *arguments: object) -> None:
        kernel = kernel.given(BY_ELEMENT=self.terrain.weighted)
        self.terrain.device.launch(kernel, threads, *arguments)

    def _unlumped(self) -> tuple[DeviceArray, ...]:
        """The listed elements as two types, their counts, and what says their basins and sizes."""
        terrain, landscape, device = self.terrain, self.landscape, self.terrain.device
        xp, (n_maps, n_bins, _) = device.xp, self.counts.shape
        limits = device.zeros(landscape.levels.shape, xp.float32)
        chosen = self.scales, self.trunks, self.reaches, limits
        arguments = *self.tree, landscape.peaks, landscape.n_basins, n_bins, *chosen
        self._launch(lumps.choose_trunks, n_maps, *arguments)
        listed = device.empty(landscape.maps.shape, xp.uint64)
        counts = device.zeros(n_maps, xp.int32)
        bits = device.view(landscape.heights, xp.uint32), device.view(limits, xp.uint32)
        by_site = terrain.sites, landscape.uphill
        self._launch(lumps.list_unlumped, listed.shape, *by_site, *bits, listed, counts)
        return listed, device.view(listed, xp.float32), counts, landscape.basins, terrain.units

    def _count(self, listed: tuple[DeviceArray, ...], longest: int) -> tuple[DeviceArray, ...]:
        """Fill the coarse counts. Returns the lumps as events, their counts and their sizes."""
        terrain, device, maps = self.terrain, self.terrain.device, self.landscape.maps
        xp, n_maps, n_lumps = device.xp, maps.shape[0], 2 * lumps.LUMPS
        tallies = device.zeros((n_maps, 2, 2 * lumps.FINE_BINS), xp.uint64)
        self._launch(lumps.tally_elements, maps.shape, maps, self.scales, terrain.units, tallies)
        arguments = *listed, self.scales, tallies, self.counts
        self._launch(candidates.count_coarsely, (n_maps, longest), *arguments)
        events = device.empty((n_maps, longest + n_lumps), xp.uint64)
        n_events = device.zeros(n_maps, xp.int32)
        sizes = device.empty((n_maps, n_lumps), xp.float64)
        self._launch(
            lumps.list_lumps,
            (n_maps, n_lumps),
            *(tallies, self.scales, self.trunks, terrain.unit, terrain.n_elements + 1, self.counts),
            *(sizes, device.view(events, xp.int32), device.view(events, xp.float32), n_events),
            self.crowding,
        )
        return events, n_events, sizes

    def _joins(self) -> DeviceArray:
        """The height at which each basin joins a candidate."""
        device, (n_maps, n_bins, n_basins) = self.terrain.device, self.counts.shape
        xp = device.xp
        self._launch(candidates.accumulate, (n_maps, n_basins), self.counts)
        arguments = *self.tree[:2], self.scales, self.counts
        self._launch(candidates.pool_clusters, (n_maps, n_bins), *arguments)
        bounds = device.zeros((n_maps, 2, n_basins), xp.float64)
        self._launch(candidates.bound_peaks, (n_maps, n_basins), self.counts, self.exponent, bounds)
        joins = device.empty((n_maps, n_basins), xp.float32)
        self._launch(candidates.choose_candidates, n_maps, *self.tree, bounds, joins)
        return joins

    def _errors(self, least_gap: float) -> np.ndarray:
        device, n_maps = self.terrain.device, self.counts.shape[0]
        errors = device.zeros(n_maps, device.xp.float64)
        lumped = self.counts, self.scales, self.trunks, self.reaches, self.crowding
        numbers = self.terrain.unit, self.exponent, least_gap
        self._launch(lumps.bound_errors, n_maps, *lumped, *numbers, errors)
        return device.fetch(errors)

    def run(self, least_gap: float) -> np.ndarray:
        """NaN where the lumps leave a doubt. No two heights that differ are within `least_gap`."""
        terrain, landscape, device = self.terrain, self.landscape, self.terrain.device
        xp, (n_maps, n_basins), listed = device.xp, landscape.levels.shape, self._unlumped()
        longest = int(device.fetch(listed[2]).max())
        events, n_events, sizes = self._count(listed, longest)
        joins, extents = self._joins(), device.zeros((n_maps, n_basins), xp.uint64)
        arguments = *listed, joins, extents, events, n_events
        self._launch(candidates.list_events, (n_maps, longest), *arguments)
        sums = device.zeros((n_maps, n_basins, 3), xp.float64)
        sums[:, :, merging.EXTENT] = xp.astype(extents, xp.float64) * terrain.unit
        swept = events, n_events, landscape.basins, self.trunks, sizes
        _sweep(terrain, landscape, self.exponent, swept, sums, terrain.weighted)
        is_candidate = joins > 0.75 * merging.SEED
        best = device.fetch(xp.max(xp.where(is_candidate, sums[:, :, merging.SCORE], 0.0), axis=1))
        return np.where(self._errors(least_gap) <= LUMP_TOLERANCE * best, best, np.nan)
