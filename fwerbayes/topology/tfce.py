"""Threshold-free cluster enhancement (Smith and Nichols 2009) for batches of maps."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fwerbayes.devices import Device, DeviceArray
from fwerbayes.topology import candidates, merging
from fwerbayes.topology.landscape import Landscape, Terrain

_MOST_STEPS = 2.0**22
# A smaller map is sorted whole, which takes less time than its histograms.
_LEAST_FOR_CANDIDATES = 6000
# So is one whose lumps may move the maximum by more than this share. Float32 heights cause as much.
_TOLERANCE = 2e-6
# A cluster can be a trunk once it holds this share of the map.
_TRUNK_SHARE = 0.02
_N_LUMPS = 2 * candidates.FINE_BINS
# What a map needs for each site, and at most for each element, which is when it is white noise.
_SITE_BYTES, _BYTES = 16, 90
# A CPU works on about this many elements at once, so that they stay in its cache.
_CACHED_ELEMENTS = 200_000


@dataclass(frozen=True)
class TfceIntegral:
    """The integral of extent ** `e` x height ** `h`.

    With a `step` it is the sum over the multiples of the step that lie strictly below the height,
    times the step, as older tools compute it.
    """

    e: float = 0.5
    h: float = 2.0
    step: float | None = None

    def rescaled(self, maps: DeviceArray, device: Device) -> DeviceArray:
        """Heights whose exact integral with `h` = 2 is this integral of the maps."""
        xp = device.xp
        if self.step is not None:
            return self._stepped(maps, self.step, device)
        if self.h == 2:
            return maps
        power = (self.h + 1) / 3
        heights = xp.clip(xp.abs(maps), None, 1e12 ** min(1 / power, 1))
        return xp.copysign(heights**power * power ** (-1 / 3), maps)

    def _stepped(self, maps: DeviceArray, step: float, device: Device) -> DeviceArray:
        xp = device.xp
        # A height within rounding of a multiple of the step is not above it.
        steps = xp.clip(maps * ((1 - 3e-7) / step), -_MOST_STEPS, _MOST_STEPS)
        steps = xp.where(xp.isnan(steps), 0.0, steps)
        top = int(max(xp.max(steps), -xp.min(steps)))
        totals = np.cumsum((np.arange(1, top + 1) * step) ** self.h) * step
        heights = np.minimum(np.cbrt(3 * totals), 1e12)
        table = device.put(np.concatenate([-heights[::-1], [0], heights]).astype(np.float32))
        index = xp.reshape(xp.astype(steps, xp.int32) + top, (-1,))
        return xp.reshape(xp.take(table, index), maps.shape)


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


def _sweep_all(terrain: Terrain, landscape: Landscape, exponent: float) -> tuple[DeviceArray, ...]:
    device, xp, shape = terrain.device, terrain.device.xp, landscape.basins.shape
    events, counts = device.empty(shape, xp.uint64), device.zeros(shape[0], xp.int32)
    bits = device.view(landscape.maps, xp.int32)
    device.launch(merging.list_elements, shape, bits, landscape.basins, events, counts)
    no_lumps = device.empty((1, 1), xp.uint32), device.empty((1, 1), xp.float64)
    sums = device.zeros((*landscape.peaks.shape, 3), xp.float64)
    return _sweep(terrain, landscape, exponent, (events, counts, *no_lumps), sums)


class _Search:
    """Finds the largest score of each map of a landscape, as `candidates` describes."""

    def __init__(self, terrain: Terrain, landscape: Landscape, tfce: TfceIntegral) -> None:
        self.terrain, self.landscape, self.tfce = terrain, landscape, tfce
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
        device.launch(candidates.bound_peaks, by_basin, counts, float(self.tfce.e), trunk, bounds)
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
        terrain, e, step = self.terrain, self.tfce.e, self.tfce.step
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
        _sweep(terrain, landscape, float(self.tfce.e), (events, counts, self.trunks, lumps), sums)
        is_candidate = self.joins[:, :, candidates.CANDIDATE] > 1.5 * merging.HIGHEST
        best = device.fetch(xp.max(xp.where(is_candidate, sums[:, :, merging.SCORE], 0.0), axis=1))
        return np.where(self._errors(device.fetch(crowding)) <= _TOLERANCE * best, best, np.nan)


def _landscapes(
    terrain: Terrain, maps: DeviceArray, tfce: TfceIntegral, alternative: str
) -> Iterator[tuple[slice, Landscape]]:
    """A few maps at a time."""
    device, n_maps = terrain.device, maps.shape[0]
    affordable = device.batch_bytes // (_SITE_BYTES * terrain.n_sites + _BYTES * maps.shape[1])
    most = affordable if device.is_gpu else _CACHED_ELEMENTS // terrain.n_elements
    n_batches = -(-n_maps // max(most, 1))
    at_once = -(-n_maps // n_batches)
    scratch = terrain.scratch(at_once)
    for start in range(0, n_maps, at_once):
        rows = slice(start, min(start + at_once, n_maps))
        yield rows, terrain.survey(tfce.rescaled(maps[rows, :], device), alternative, scratch)


def enhance(
    terrain: Terrain, maps: DeviceArray, tfce: TfceIntegral, alternative: str
) -> DeviceArray:
    device = terrain.device
    enhanced = device.zeros(maps.shape, device.xp.float64)
    for rows, landscape in _landscapes(terrain, maps, tfce, alternative):
        swept = _sweep_all(terrain, landscape, float(tfce.e))
        device.launch(merging.write_scores, landscape.maps.shape, *swept, enhanced[rows, :])
    return enhanced


def largest(
    terrain: Terrain, maps: DeviceArray, tfce: TfceIntegral, alternative: str
) -> DeviceArray:
    device, xp = terrain.device, terrain.device.xp
    maxima = np.full(maps.shape[0], np.nan)
    if terrain.n_elements >= _LEAST_FOR_CANDIDATES:
        for rows, landscape in _landscapes(terrain, maps, tfce, alternative):
            maxima[rows] = _Search(terrain, landscape, tfce).run()
    doubtful = np.flatnonzero(np.isnan(maxima))
    if doubtful.size:
        if doubtful.size < maxima.size:
            maps = xp.take(maps, device.put(doubtful), axis=0)
        for rows, landscape in _landscapes(terrain, maps, tfce, alternative):
            sums = _sweep_all(terrain, landscape, float(tfce.e))[-1]
            maxima[doubtful[rows]] = device.fetch(xp.max(sums[:, :, merging.SCORE], axis=1))
    return device.put(maxima)
