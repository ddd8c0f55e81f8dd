"""Freedman-Lane shuffles as matrix products. No shuffled data are ever formed."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fwerbayes.design.partition import Partition, group_means, orthonormal
from fwerbayes.devices import Device, DeviceArray, DeviceCache
from fwerbayes.distributions import upper_tail
from fwerbayes.models.linear import kernels, two_valued
from fwerbayes.models.linear.nuisance_free import NuisanceFree
from fwerbayes.models.shuffled import ShuffledFit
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
        self._cache = DeviceCache()

    def _rows(self, draws: np.ndarray) -> np.ndarray:
        """All shuffles of the first direction, then all of the next."""
        shuffled = self.scheme.apply(draws, self.directions).transpose(2, 0, 1)
        return shuffled.astype(np.float32, order="C").reshape(-1, len(self.directions))

    def _exact(self, draws: np.ndarray) -> tuple[DeviceArray, ...]:
        """What the kernels need to work in float64."""
        device = self.device
        order = self.scheme.apply(draws, np.arange(1, len(self.directions) + 1)).astype(np.int32)
        directions = self._cache.get("directions", lambda: device.put(self.directions))
        return device.put(order), *self.data.on(device), directions

    def _tiles(self, draws: np.ndarray, pause: Callable[[], None]) -> Iterator[tuple[Any, ...]]:
        """For each tile of folded products, the arguments that the kernels start with."""
        device, n_directions, exact = self.device, self.directions.shape[1], self._exact(draws)
        group = min(max(device.tile_rows // n_directions, 16), len(draws))
        firsts = range(0, len(draws), group)
        groups = [device.put(self._rows(draws[first : first + group])) for first in firsts]
        width = device.tile_width * max(device.tile_rows // max(group * n_directions, 32), 1)
        for start in range(0, self.scale.size, width):
            pause()
            elements = self.data.tile(start, start + width, device)
            for first, rows in zip(firsts, groups, strict=True):
                products, threads = device.products(rows, elements), rows.shape[0] // n_directions
                if n_directions > 1:
                    device.launch(kernels.fold, threads, products, threads, self.n_tested)
                yield products, threads, first, start, *exact

    def _moment_tiles(self, draws: np.ndarray) -> Iterator[tuple[Any, DeviceArray, DeviceArray]]:
        """Each tile's place in the maps, its signal and its noise."""
        device = self.device
        for arguments in self._tiles(draws, lambda: None):
            products, threads, first, start = arguments[:4]
            noise = device.empty((threads, products.shape[1]), device.xp.float32)
            device.launch(kernels.unexplained, threads, *arguments, noise)
            noise *= self.n_tested / self.df
            place = slice(first, first + threads), slice(start, start + products.shape[1])
            yield place, products[:threads, :], noise

    def moments(self, draws: np.ndarray) -> tuple[DeviceArray, DeviceArray]:
        device, shape = self.device, (len(draws), self.scale.size)
        signal, noise = (device.empty(shape, device.xp.float32) for _ in range(2))
        for place, *tile in self._moment_tiles(draws):
            signal[place], noise[place] = tile
        return signal, noise

    def maps(self, draws: np.ndarray) -> DeviceArray:
        maps = self.device.empty((len(draws), self.scale.size), self.device.xp.float32)
        for place, signal, noise in self._moment_tiles(draws):
            maps[place] = self._ratio(signal, noise)
        return maps

    def _screen(self, draws: np.ndarray, pause: Callable[[], None], *outputs: Any) -> None:
        device, (n, n_directions) = self.device, self.directions.shape
        is_plain = n_directions == 1 and not device.is_gpu
        choices = is_plain and two_valued.choices(rows := self._rows(draws))
        if not choices:
            for arguments in self._tiles(draws, pause):
                device.launch(kernels.extremes, arguments[1], *arguments, *outputs)
            return
        exact, width = self._exact(draws), 256 * max(2048 // n, 1)
        for start in range(0, self.scale.size, width):
            pause()
            elements = self.data.tile(start, start + width, device)
            two_valued.extremes(elements, start, rows, *choices, *exact, *outputs)

    def _room(self, threshold: float | None) -> int:
        """The length of a draw's list: several times what independent normal errors would fill."""
        if threshold is None:
            return 0
        df = (self.n_tested, self.df) if self.kind == "F" else (self.df,)
        share = 8 * float(upper_tail(threshold, self.kind, df)) + 0.002
        return min(int(share * self.scale.size) + 500, self.scale.size)

    def batch_size(self, threshold: float | None) -> int:
        """How many draws `extremes` should get at once."""
        bytes_each = 4 * self.directions.size + 8 * self._room(threshold)
        most, budget = self.device.block_size, self.device.batch_bytes
        if self.device.is_gpu:
            budget //= 2  # The sweep needs the rest.
        else:
            most = min(most, 2 * most // self.directions.shape[1])  # Keeps the workers level.
        return max(min(most, budget // bytes_each), 16)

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
        room = self._room(threshold)
        largest = device.put(np.full(count, -np.inf))
        pairs, counts = device.zeros((count, room, 2), xp.int32), device.zeros(count, xp.int64)
        heights = device.as_float32(pairs)
        up, down = map(np.float32, _SIDES["two-sided" if self.kind == "F" else alternative])
        self._screen(draws, pause, up, down, float(level), largest, sites, pairs, heights, counts)
        overflowed = counts > room
        counts = xp.where(overflowed, xp.zeros_like(counts), counts)
        longest = int(xp.max(counts))
        heights[:, :longest, 1] = (heights[:, :longest, 1] * factor**0.5) ** power
        maxima = (device.fetch(largest) * factor**0.5) ** power
        return maxima, Excursions(pairs, counts), device.fetch(overflowed)
