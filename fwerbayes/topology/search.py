"""Sweeps of a landscape: of all its elements, or of the few that decide the largest score."""

import numpy as np

from fwerbayes.devices import DeviceArray
from fwerbayes.topology import candidates, merging
from fwerbayes.topology.landscape import Landscape, Terrain

# The share by which lumps may move the maximum. Float32 heights can cause as much.
_TOLERANCE = 2e-6
# A cluster can be a trunk once it holds this share of the map.
_TRUNK_SHARE = 0.02
_N_LUMPS = 2 * candidates.FINE_BINS


def _sweep(
    terrain: Terrain,
    landscape: Landscape,
    exponent: float,
    listed: tuple[DeviceArray, ...],
    sums: DeviceArray,
) -> tuple[DeviceArray, ...]:
    """Sort and sweep the `listed` events, counts, trunks and lumps, for `write_scores`."""
    device, xp, (events, counts, *lumps) = terrain.device, terrain.device.xp, listed
    events = device.sorted_by_upper_half(events, counts)
    by_event = counts.shape[0], int(device.fetch(counts).max())
    grown = device.empty(by_event, xp.uint32), device.empty(by_event, xp.float64)
    sources = landscape.basins, terrain.sizes, *lumps
    device.launch(merging.look_up, by_event, events, counts, *sources, *grown)
    device.launch(
        merging.sweep,
        counts.shape[0],
        *(device.view(events, xp.float32), counts, landscape.merges, landscape.levels, exponent),
        *(device.empty(landscape.peaks.shape, xp.uint32), *grown, sums),
    )
    return events, counts, *grown, sums


def sweep_all(terrain: Terrain, landscape: Landscape, exponent: float) -> tuple[DeviceArray, ...]:
    device, xp, shape = terrain.device, terrain.device.xp, landscape.basins.shape
    events, counts = device.empty(shape, xp.uint64), device.zeros(shape[0], xp.int32)
    bits = device.view(landscape.maps, xp.int32)
    device.launch(merging.list_elements, shape, bits, landscape.basins, events, counts)
    no_lumps = device.empty((1, 1), xp.uint32), device.empty((1, 1), xp.float64)
    sums = device.zeros((*landscape.peaks.shape, 3), xp.float64)
    return _sweep(terrain, landscape, exponent, (events, counts, *no_lumps), sums)


class Search:
    """Finds the largest score of each map of a landscape, as `candidates` describes."""

    def __init__(
        self, terrain: Terrain, landscape: Landscape, exponent: float, step: float | None
    ) -> None:
        self.terrain, self.landscape, self.exponent, self.step = terrain, landscape, exponent, step
        device, xp, maps = terrain.device, terrain.device.xp, landscape.maps
        self.tops = xp.maximum(xp.max(xp.abs(landscape.peaks), axis=1), 1e-20)
        self.codes = device.empty(maps.shape, xp.uint32)
        device.launch(candidates.encode, maps.shape, maps, self.tops, self.codes)
        # More bins rule out more peaks, but should cost less than a pass over the map.
        self.n_bins = min(max(maps.shape[1] // (3 * landscape.peaks.shape[1]), 12), 64)
        self.trunks = device.zeros((maps.shape[0], 2), xp.uint32)
        self.joins = device.zeros((*landscape.peaks.shape, 2), xp.float32)

    def _bounds(self) -> DeviceArray:
        terrain, landscape, device = self.terrain, self.landscape, self.terrain.device
        by_basin = n_maps, n_basins = landscape.peaks.shape
        counts = device.zeros((n_maps, self.n_bins, n_basins), device.xp.uint64)
        counter = candidates.count_coarsely.given(WEIGHTED=terrain.weighted)
        device.launch(
            counter, self.codes.shape, self.codes, landscape.basins, terrain.units, counts
        )
        device.launch(candidates.accumulate, by_basin, counts)
        tree = landscape.merges, landscape.levels
        device.launch(candidates.pool_clusters, counts.shape[:2], *tree, self.tops, counts)
        bounds = device.zeros((n_maps, 3, n_basins), device.xp.float64)
        trunk = _TRUNK_SHARE * terrain.total_size / terrain.unit
        device.launch(candidates.bound_peaks, by_basin, counts, self.exponent, trunk, bounds)
        return bounds

    def _limits(self) -> DeviceArray:
        landscape, device, bounds = self.landscape, self.terrain.device, self._bounds()
        by_basin = n_maps, n_basins = landscape.peaks.shape
        seeds = bounds, landscape.peaks, self.trunks
        device.launch(candidates.choose_seeds, n_maps, *seeds, self.joins)
        tree = landscape.merges, landscape.levels, landscape.n_merges
        device.launch(candidates.find_joins, (n_maps, 2), *tree, self.joins)
        limits = device.empty((n_maps, 2 * n_basins), device.xp.uint32)
        arguments = self.joins, *seeds, self.tops, self.n_bins, limits
        device.launch(candidates.encode_joins, by_basin, *arguments)
        return limits

    def _deal(self) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
        """The tallies, the listed elements as events with room for the lumps, and their counts."""
        terrain, landscape, device = self.terrain, self.landscape, self.terrain.device
        xp, limits, (n_maps, n_basins) = device.xp, self._limits(), landscape.peaks.shape
        tallies = device.zeros((n_maps, 2 * (_N_LUMPS + n_basins)), xp.uint64)
        listed, counts = device.empty(self.codes.shape, xp.uint32), device.zeros(n_maps, xp.int32)
        device.launch(
            candidates.deal_elements.given(WEIGHTED=terrain.weighted),
            self.codes.shape,
            *(self.codes, landscape.basins, terrain.units, limits, tallies, listed, counts),
        )
        longest = int(device.fetch(counts).max())
        events = device.empty((n_maps, longest + _N_LUMPS), xp.uint64)
        device.launch(
            candidates.list_events.given(WEIGHTED=terrain.weighted),
            (n_maps, longest),
            *(listed, counts, device.view(landscape.maps, xp.int32), landscape.basins),
            *(terrain.units, tallies, events),
        )
        return tallies, events, counts

    def _errors(self, crowding: np.ndarray) -> np.ndarray:
        """The most that lumping can move a score.

        It keeps the integral of the extent over each bin, so it errs only where the slope of the
        extent's power changes, and those changes add up to the one between the trunk's extremes.
        """
        terrain, e, step = self.terrain, self.exponent, self.step
        slopes = e * (np.array([_TRUNK_SHARE, 1]) * terrain.total_size) ** (e - 1)
        widths = terrain.device.fetch(self.tops).astype(np.float64) / candidates.FINE_BINS
        errors = crowding * widths**3 * abs(slopes[0] - slopes[1]) / 4
        # Steps that are wider than the bins put one height in each.
        return errors * (widths > step / 2) if step else errors

    def run(self) -> np.ndarray:
        """NaN where the lumps leave a doubt."""
        terrain, landscape, device = self.terrain, self.landscape, self.terrain.device
        xp, (n_maps, n_basins) = device.xp, landscape.peaks.shape
        tallies, events, counts = self._deal()
        lumps, crowding = (
            device.empty((n_maps, _N_LUMPS), xp.float64),
            device.zeros(n_maps, xp.float64),
        )
        sums = device.zeros((n_maps, n_basins, 3), xp.float64)
        device.launch(
            candidates.list_lumps,
            (n_maps, _N_LUMPS),
            *(tallies, self.tops, terrain.unit, terrain.n_elements, lumps),
            *(device.view(events, xp.int32), device.view(events, xp.float32), counts),
            *(crowding, sums),
        )
        _sweep(terrain, landscape, self.exponent, (events, counts, self.trunks, lumps), sums)
        is_candidate = self.joins[:, :, candidates.CANDIDATE] > 1.5 * merging.HIGHEST
        best = device.fetch(xp.max(xp.where(is_candidate, sums[:, :, merging.SCORE], 0.0), axis=1))
        return np.where(self._errors(device.fetch(crowding)) <= _TOLERANCE * best, best, np.nan)
