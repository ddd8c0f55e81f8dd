"""Threshold-free cluster enhancement (Smith and Nichols 2009) for batches of maps."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fwerbayes.devices import Device, DeviceArray
from fwerbayes.topology import merging
from fwerbayes.topology.landscape import Landscape, Terrain
from fwerbayes.topology.search import Search, sweep_all

_MOST_STEPS = 2.0**22
# A height within this share of a multiple of the step is not above it. Discrete data often give
# exact multiples, and a shuffle's float32 t misses them by up to 1e-6.
_ON_A_STEP = 1.5e-6
# A smaller map is sorted whole, which takes less time than its histograms.
_LEAST_FOR_CANDIDATES = 6000
# What a map needs for each site, and at most for each element, which is when it is white noise.
_SITE_BYTES, _BYTES = 16, 90
# A CPU works on about this many elements at once, so that they stay in its cache.
_CACHED_ELEMENTS = 70_000


@dataclass(frozen=True)
class TfceIntegral:
    """The integral of extent ** `e` x height ** `h`.

    With a `step` it is the sum over the multiples of the step that lie strictly below the height,
    times the step, as older tools compute it.
    """

    e: float = 0.5
    h: float = 2.0
    step: float | None = None

    @property
    def least_gap(self) -> float:
        """Rescaled heights that differ are known to differ by this much."""
        return float(self.step) if self.step and self.h == 2 else 0.0

    def rescaled(self, maps: DeviceArray, device: Device) -> DeviceArray:
        """Heights whose exact integral with `h` = 2 is this integral of the maps."""
        xp = device.xp
        maps = xp.astype(maps, xp.float32, copy=False)  # The kernels read their bits.
        if self.step is not None:
            return self._stepped(maps, self.step, device)
        if self.h == 2:
            return maps
        power = (self.h + 1) / 3
        heights = xp.clip(xp.abs(maps), None, merging.HIGHEST ** min(1 / power, 1))
        return xp.copysign(heights**power * power ** (-1 / 3), maps)

    def _stepped(self, maps: DeviceArray, step: float, device: Device) -> DeviceArray:
        xp = device.xp
        steps = xp.clip(maps * ((1 - _ON_A_STEP) / step), -_MOST_STEPS, _MOST_STEPS)
        steps = xp.where(xp.isnan(steps), 0.0, steps)
        top = int(max(xp.max(steps), -xp.min(steps)))
        totals = np.cumsum((np.arange(1, top + 1) * step) ** self.h) * step
        heights = np.minimum(np.cbrt(3 * totals), merging.HIGHEST)
        table = device.put(np.concatenate([-heights[::-1], [0], heights]).astype(np.float32))
        index = xp.reshape(xp.astype(steps, xp.int32) + top, (-1,))
        return xp.reshape(xp.take(table, index), maps.shape)


def _landscapes(
    terrain: Terrain, maps: DeviceArray, alternative: str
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
        yield rows, terrain.survey(maps[rows, :], alternative, scratch)


def _write(terrain: Terrain, landscape: Landscape, exponent: float, scores: DeviceArray) -> None:
    device, tree = terrain.device, (landscape.merges, landscape.levels, landscape.n_merges)
    events, heights, counts, owners, found, sums = sweep_all(terrain, landscape, exponent)
    device.launch(merging.retrace, counts.shape[0], *tree, heights, counts, owners, found, sums)
    device.launch(merging.write_scores, scores.shape, events, counts, found, scores)


def enhance(
    terrain: Terrain, maps: DeviceArray, tfce: TfceIntegral, alternative: str
) -> DeviceArray:
    device = terrain.device
    enhanced = device.zeros(maps.shape, device.xp.float64)
    for rows, landscape in _landscapes(terrain, tfce.rescaled(maps, device), alternative):
        _write(terrain, landscape, float(tfce.e), enhanced[rows, :])
    return enhanced


def largest(
    terrain: Terrain, maps: DeviceArray, tfce: TfceIntegral, alternative: str
) -> DeviceArray:
    device, xp = terrain.device, terrain.device.xp
    maps, maxima = tfce.rescaled(maps, device), np.full(maps.shape[0], np.nan)
    if terrain.n_elements >= _LEAST_FOR_CANDIDATES:
        for rows, landscape in _landscapes(terrain, maps, alternative):
            maxima[rows] = Search(terrain, landscape, float(tfce.e)).run(tfce.least_gap)
    doubtful = np.flatnonzero(np.isnan(maxima))
    if doubtful.size:
        if doubtful.size < maxima.size:
            maps = xp.take(maps, device.put(doubtful), axis=0)
        for rows, landscape in _landscapes(terrain, maps, alternative):
            sums = sweep_all(terrain, landscape, float(tfce.e))[-1]
            maxima[doubtful[rows]] = device.fetch(xp.max(sums[:, :, merging.SCORE], axis=1))
    return device.put(maxima)
