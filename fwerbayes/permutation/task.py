"""The work of one block of shuffles."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fwerbayes.devices import Device, DeviceArray
from fwerbayes.models import ShuffledFit
from fwerbayes.permutation.maps import Maps, Neighbourhoods, Scale, ScreenedMaps
from fwerbayes.permutation.statistics import MapStatistic
from fwerbayes.resampling import SIDES, Arrays, Block

# For each element of a map: the statistic; and at most what is made from it, such as z.
# Clusters and TFCE keep to a budget of their own.
_MAP_BYTES = 5
_MEASURING_BYTES = 40


def null_name(score: str, contrast: int) -> str:
    return f"{score} {contrast}"


def count_name(score: str, contrast: int) -> str:
    return f"{score} count {contrast}"


@dataclass(frozen=True, eq=False)
class Measurement:
    """What is measured in one contrast's shuffled maps.

    `floors` holds, for some scores, the values from which a shuffle counts towards each element's
    uncorrected p.
    """

    scale: Scale
    statistics: tuple[MapStatistic, ...]
    floors: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def needs(self) -> tuple[float, int] | None:
        """As a statistic's: a screen lists the excursions beyond one threshold, on t or F."""
        needs = [statistic.needs for statistic in self.statistics]
        listed = {need for need in needs if need and need[0] < np.inf}
        if None in needs or self.floors or len(listed) > (0 if self.scale.as_z else 1):
            return None
        return listed.pop() if listed else needs[0]

    def loosened(self, share: float) -> "Measurement":
        floors = {name: at - share * (np.abs(at) + 0.1) for name, at in self.floors.items()}
        statistics = tuple(statistic.loosened(share) for statistic in self.statistics)
        return replace(self, statistics=statistics, floors=floors)

    def largest(self, maps: Maps, counts: dict[str, DeviceArray]) -> Arrays:
        """Each map's largest scores. Those that reach their floors are added to `counts`."""
        device, xp, largest = maps.device, maps.device.xp, dict[str, DeviceArray]()
        for statistic in self.statistics:
            if not self.floors.keys() & statistic.uncorrected.keys():
                largest |= statistic.largest(maps)
                continue
            for name, scores in statistic.scores(maps).items():
                largest[name] = xp.max(scores, axis=1)
                reached = xp.astype(scores >= device.put(self.floors[name]), xp.int8)
                counts[name] = counts.get(name, 0) + xp.sum(reached, axis=0, dtype=xp.int32)
        return {name: np.array(device.fetch(values), float) for name, values in largest.items()}


@dataclass(frozen=True, eq=False)
class Maxima:
    """Gives each shuffle's maxima and the uncorrected counts, for contrasts that share draws."""

    fits: Sequence[ShuffledFit]
    measurements: Mapping[int, Measurement]
    neighbourhoods: Neighbourhoods
    device: Device

    @property
    def summed(self) -> list[str]:
        return [
            count_name(name, i) for i, each in self.measurements.items() for name in each.floors
        ]

    def _at_once(self, bytes_each: int, data_bytes: int = 0) -> int:
        return max(min(self.device.pass_bytes(data_bytes) // bytes_each, self.device.block_size), 1)

    def _screening(self, fit: ShuffledFit) -> tuple[float | None, int] | None:
        """The threshold and connectivity for the fit's screen; None if whole maps are needed."""
        needs = self.measurements[fit.contrasts[0]].needs if fit.screen else None
        return needs and (None if needs[0] == np.inf else needs[0], needs[1])

    def _batch_size(self, fit: ShuffledFit) -> int:
        if fit.screen and (screening := self._screening(fit)):
            return fit.screen.batch_size(screening[0])
        return self._at_once(_MAP_BYTES * fit.n_elements * len(fit.contrasts), fit.data_bytes)

    @property
    def block_size(self) -> int:
        if self.device.is_gpu:  # Fixed, so that a checkpoint does not depend on free memory.
            return self.device.block_size
        return max(min(map(self._batch_size, self.fits)), 16)

    def _whole_maps(self, fit: ShuffledFit, draws: np.ndarray) -> Iterator[tuple[int, Maps]]:
        swept = self._at_once(2 * _MEASURING_BYTES * fit.n_elements)
        # A GPU's budget is a hard one, and most of it goes to the measuring.
        each = max(4 * len(fit.contrasts), 16) if self.device.is_gpu else len(fit.contrasts)
        formed = self._at_once(_MAP_BYTES * fit.n_elements * each, fit.data_bytes)
        for start in range(0, len(draws), formed):
            maps = fit.maps(draws[start : start + formed])
            for row, contrast in enumerate(fit.contrasts):
                scale = self.measurements[contrast].scale
                for first in range(0, maps.shape[1], swept):
                    some = maps[row, first : min(first + swept, maps.shape[1]), :]
                    yield contrast, Maps(some, scale, self.neighbourhoods, self.device)
            del maps, some

    def _from_maps(self, fit: ShuffledFit, draws: np.ndarray, block: Block) -> Arrays:
        parts = defaultdict(list)
        counts: dict[int, dict[str, DeviceArray]] = defaultdict(dict)
        for contrast, maps in self._whole_maps(fit, draws):
            block.stop_if_cancelled()
            for name, values in self.measurements[contrast].largest(maps, counts[contrast]).items():
                parts[null_name(name, contrast)].append(values)
            del maps  # Before the next are formed.
        return {name: np.concatenate(values) for name, values in parts.items()} | {
            count_name(name, contrast): self.device.fetch(values)
            for contrast, own in counts.items()
            for name, values in own.items()
        }

    def _from_screen(self, fit: ShuffledFit, draws: np.ndarray, block: Block) -> Arrays:
        device, measurement = self.device, self.measurements[fit.contrasts[0]]
        screening, scale = self._screening(fit), measurement.scale
        assert fit.screen and screening
        threshold = screening[0]
        sites = self.neighbourhoods.sweeper(screening[1], device).sites if threshold else None
        found = fit.screen(
            draws, SIDES[scale.alternative], threshold, sites, block.stop_if_cancelled
        )
        extremes = {"largest": device.put(found.maxima), "beyond": found.excursions}
        maps = ScreenedMaps(None, scale, self.neighbourhoods, device, **extremes)
        arrays = {
            null_name(name, contrast): own
            for name, values in measurement.largest(maps, {}).items()
            for contrast, own in zip(fit.contrasts, values.reshape(-1, len(draws)), strict=True)
        }
        overflowed = found.overflowed.reshape(-1, len(draws)).any(axis=0)
        del found, extremes, maps
        if overflowed.any():
            for name, values in self._from_maps(fit, draws[overflowed], block).items():
                arrays[name][overflowed] = values
        return arrays

    def _of_fit(self, fit: ShuffledFit, block: Block) -> Arrays:
        if not self._screening(fit):
            return self._from_maps(fit, block.draws, block)
        size = self._batch_size(fit)
        batches = (block.draws[start : start + size] for start in range(0, len(block.draws), size))
        parts = [self._from_screen(fit, draws, block) for draws in batches]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def __call__(self, block: Block) -> Arrays:
        return {
            name: found for fit in self.fits for name, found in self._of_fit(fit, block).items()
        }
