"""The work of one block of shuffles."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fwerbayes.devices import Device, DeviceArray, DeviceCache
from fwerbayes.models import ShuffledFit
from fwerbayes.models.linear.products import LinearShuffles
from fwerbayes.permutation.measures import Measures
from fwerbayes.resampling import Arrays, Block
from fwerbayes.topology import Neighbours, Sweeper

# For each element of a map: the statistic; and the sweep's lists and scratch space.
_MAP_BYTES = 5
_SWEEP_BYTES = 100


def null_name(statistic: str, contrast: int) -> str:
    return f"{statistic} {contrast}"


def count_name(statistic: str, contrast: int) -> str:
    return f"{statistic} count {contrast}"


@dataclass(frozen=True, eq=False)
class Maxima:
    """Gives each shuffle's maxima and the uncorrected counts, for contrasts that share draws."""

    fits: Mapping[int, ShuffledFit]
    measures: Mapping[int, Measures]
    neighbours: Neighbours | None
    device: Device
    _cache: DeviceCache = field(default_factory=DeviceCache)

    @property
    def summed(self) -> list[str]:
        return [count_name(name, i) for i in self.fits for name in self.measures[i].floors]

    def _at_once(self, bytes_per_element: int) -> int:
        size = next(iter(self.fits.values())).scale.size
        return max(
            min(self.device.batch_bytes // (bytes_per_element * size), self.device.block_size), 1
        )

    def _screened(self, contrast: int) -> LinearShuffles | None:
        """The fit, if it can find what is needed without forming maps."""
        fit, needs_maps = self.fits[contrast], self.measures[contrast].needs_maps
        return fit if isinstance(fit, LinearShuffles) and not needs_maps else None

    def _batch_size(self, contrast: int) -> int:
        fit, threshold = self._screened(contrast), self.measures[contrast].threshold
        return fit.batch_size(threshold) if fit else max(self._at_once(_MAP_BYTES), 16)

    @property
    def block_size(self) -> int:
        # On a GPU it is fixed, so that a checkpoint does not depend on free memory.
        return (
            self.device.block_size if self.device.is_gpu else min(map(self._batch_size, self.fits))
        )

    def _sweeper(self) -> Sweeper | None:
        neighbours = self.neighbours
        return self._cache.get("sweeper", lambda: neighbours and Sweeper(neighbours, self.device))

    def _from_maps(self, contrast: int, draws: np.ndarray, block: Block) -> tuple[Arrays, Arrays]:
        device, xp, measures = self.device, self.device.xp, self.measures[contrast]
        floors = {name: device.put(floor) for name, floor in measures.floors.items()}
        counts = {name: device.zeros(floor.shape, xp.int32) for name, floor in floors.items()}

        def count(name: str, values: DeviceArray) -> None:
            counts[name] += xp.sum(
                xp.astype(values >= floors[name], xp.int8), axis=0, dtype=xp.int32
            )

        parts, swept = defaultdict(list), self._at_once(_SWEEP_BYTES)
        formed = swept if device.is_gpu else self._at_once(_MAP_BYTES)
        for start in range(0, len(draws), formed):
            maps = self.fits[contrast].maps(draws[start : start + formed])
            for first in range(0, maps.shape[0], swept):
                block.stop_if_cancelled()
                some = maps[first : min(first + swept, maps.shape[0]), :]
                for name, values in measures.of_maps(some, self._sweeper(), device, count).items():
                    parts[name].append(device.fetch(values))
            del maps, some
        maxima = {name: np.concatenate(values, dtype=np.float64) for name, values in parts.items()}
        return maxima, {name: device.fetch(values) for name, values in counts.items()}

    def _from_screen(
        self, contrast: int, fit: LinearShuffles, draws: np.ndarray, block: Block
    ) -> Arrays:
        device, measures, sweeper = self.device, self.measures[contrast], self._sweeper()
        sites = sweeper.sites if sweeper else device.zeros(1, device.xp.int32)
        voxel, found, overflowed = fit.extremes(
            draws, measures.alternative, measures.threshold, sites, block.stop_if_cancelled
        )
        if sweeper is None:
            return {"voxel": voxel}
        extent, mass = (
            np.array(device.fetch(values)) for values in sweeper.largest_clusters(found)
        )
        del found
        if overflowed.any():
            again = self._from_maps(contrast, draws[overflowed], block)[0]
            extent[overflowed], mass[overflowed] = again["extent"], again["mass"]
        return {"voxel": voxel, "extent": extent, "mass": mass}

    def _of_contrast(self, contrast: int, block: Block) -> tuple[Arrays, Arrays]:
        fit = self._screened(contrast)
        if fit is None:
            return self._from_maps(contrast, block.draws, block)
        size = self._batch_size(contrast)
        batches = (block.draws[start : start + size] for start in range(0, len(block.draws), size))
        parts = [self._from_screen(contrast, fit, draws, block) for draws in batches]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, {}

    def __call__(self, block: Block) -> Arrays:
        arrays: Arrays = {}
        for contrast in self.fits:
            maxima, counts = self._of_contrast(contrast, block)
            arrays |= {null_name(name, contrast): values for name, values in maxima.items()}
            arrays |= {count_name(name, contrast): values for name, values in counts.items()}
        return arrays
