"""Freedman-Lane shuffles as matrix products. No shuffled data are ever formed."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fwerbayes.devices import Device, DeviceArray, Resident
from fwerbayes.glm import kernels
from fwerbayes.glm.nuisance_free import NuisanceFree
from fwerbayes.glm.partition import Partition, group_means, orthonormal
from fwerbayes.glm.shuffled import ShuffledFit
from fwerbayes.resampling import Shuffles
from fwerbayes.topology import Excursions

_SIDES = {"two-sided": (1, -1), "greater": (1, 1), "less": (-1, -1)}


def _moving_nuisance(nuisance: np.ndarray, scheme: Shuffles) -> np.ndarray:
    """Leave out the directions that every permutation preserves: the data have none of them."""
    if scheme.flips or not nuisance.size:
        return nuisance
    orbits = scheme.orbits()
    moving = nuisance - group_means(nuisance, orbits)[orbits]
    return nuisance @ orthonormal(moving.T)


class LinearShuffles(ShuffledFit):
    """Ordinary t and F."""

    def __init__(
        self,
        data: NuisanceFree,
        partition: Partition,
        kind: str,
        df: float,
        scheme: Shuffles,
        device: Device,
    ) -> None:
        self.data, self.kind, self.df, self.scheme, self.device = data, kind, df, scheme, device
        self.scale = data.lengths * partition.effect_scale
        self.n_tested = partition.tested.shape[1]
        self.directions = np.hstack(
            [partition.tested, _moving_nuisance(partition.nuisance, scheme)]
        )
        self._resident = Resident()

    def _tiles(self, draws: np.ndarray, pause: Callable[[], None]) -> Iterator[tuple[Any, ...]]:
        """For each tile of folded products, the arguments that the kernels start with."""
        device, (n, n_directions) = self.device, self.directions.shape
        directions = self._resident.get("directions", lambda: device.put(self.directions))
        order = device.put(self.scheme.apply(draws, np.arange(1, n + 1)).astype(np.int32))
        exact = order, *self.data.on(device), directions
        group = min(max(device.tile_rows // n_directions, 16), len(draws))
        groups = []
        for first in range(0, len(draws), group):
            shuffled = self.scheme.apply(draws[first : first + group], self.directions)
            rows = shuffled.transpose(2, 0, 1).astype(np.float32, order="C").reshape(-1, n)
            groups.append((first, len(shuffled), device.put(rows)))
        width = device.tile_width * max(device.tile_rows // (group * n_directions), 1)
        for start in range(0, self.scale.size, width):
            pause()
            elements = self.data.tile(start, start + width, device)
            for first, lanes, rows in groups:
                products = device.products(rows, elements)
                if n_directions > 1:
                    device.launch(kernels.fold, lanes, products, lanes, self.n_tested)
                yield products, lanes, first, start, *exact

    def moments(self, draws: np.ndarray) -> tuple[DeviceArray, DeviceArray]:
        device, shape = self.device, (len(draws), self.scale.size)
        signal, noise = (device.empty(shape, device.xp.float32) for _ in range(2))
        for arguments in self._tiles(draws, lambda: None):
            device.launch(kernels.moments, arguments[1], *arguments, signal, noise)
        noise *= self.n_tested / self.df
        return signal, noise

    @property
    def batch_size(self) -> int:
        """How many draws `extremes` should get at once."""
        fitting = self.device.batch_bytes // (4 * self.directions.size)
        return max(min(self.device.block_size, fitting), 16)

    def extremes(
        self,
        draws: np.ndarray,
        alternative: str,
        threshold: float | None,
        sites: DeviceArray,
        pause: Callable[[], None],
    ) -> tuple[np.ndarray, Excursions, np.ndarray]:
        """Each draw's largest statistic, and where it reaches `threshold`, without forming maps.

        The last array marks the draws with too many such elements; their lists are left empty.
        """
        device, xp, count = self.device, self.device.xp, len(draws)
        factor, power = self.df / self.n_tested, 2 if self.kind == "F" else 1
        level = np.inf if threshold is None else threshold ** (1 / power) / factor**0.5
        room = 0 if threshold is None else min(self.scale.size, device.batch_bytes // (16 * count))
        largest = device.put(np.full(count, -np.inf))
        pairs, counts = device.zeros((count, room, 2), xp.int32), device.zeros(count, xp.int64)
        heights = device.as_float32(pairs)
        up, down = map(np.float32, _SIDES["two-sided" if self.kind == "F" else alternative])
        rest = up, down, float(level), largest, sites, pairs, heights, counts
        for arguments in self._tiles(draws, pause):
            device.launch(kernels.extremes, arguments[1], *arguments, *rest)
        overflowed = counts > room
        counts = xp.where(overflowed, xp.zeros_like(counts), counts)
        longest = int(xp.max(counts))
        heights[:, :longest, 1] = (heights[:, :longest, 1] * factor**0.5) ** power
        maxima = (device.fetch(largest) * factor**0.5) ** power
        return maxima, Excursions(pairs, counts), device.fetch(overflowed)
