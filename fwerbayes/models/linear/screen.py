"""The maxima and excursions of shuffled t or F maps, taken from each tile while in the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fwerbayes.devices import Device, DeviceArray
from fwerbayes.devices.kernels import TEAM
from fwerbayes.distributions import upper_tail
from fwerbayes.models.linear import integer_screen, kernels
from fwerbayes.models.linear.directions import Directions
from fwerbayes.models.linear.products import Products
from fwerbayes.models.shuffled import Extremes, ShuffledFit
from fwerbayes.topology import Excursions

# Enough to fill a GPU.
_THREADS = 2**18
# With more bytes than this, a full block takes many seconds.
_LARGE_DATA = 2**30


def _room(threshold: float | None, kind: str, df: tuple[float, float], count: int) -> int:
    """The length of a map's list: several times what independent normal errors would fill."""
    if threshold is None:
        return 0
    share = 8 * float(upper_tail(threshold, kind, df if kind == "F" else df[1:])) + 0.002
    return min(int(share * count) + 500, count)


def _batch_size(device: Device, data_bytes: int, bytes_each: int, n_products: int) -> int:
    most, budget = device.block_size, device.pass_bytes(data_bytes)
    if device.is_gpu:
        budget //= 2  # Finding the clusters needs the rest.
    else:  # Costly draws come in smaller blocks, which keeps the workers level.
        most = min(most // (2 if data_bytes > _LARGE_DATA else 1), 2 * most // n_products)
    return max(min(most, budget // bytes_each), 16)


class _Lists:
    """What the kernels fill. They work with t or the root of F, divided by each map's `factor`."""

    def __init__(
        self, device: Device, kind: str, factor: np.ndarray, threshold: float | None, room: int
    ) -> None:
        xp, count = device.xp, len(factor)
        self.device, self.factor, self.power = device, factor, 2 if kind == "F" else 1
        self.levels = device.put(
            (np.inf if threshold is None else threshold ** (1 / self.power)) / factor
        )
        self.largest = device.put(np.full(count, -np.inf))
        self.pairs = device.zeros((count, room, 2), xp.int32)
        self.heights, self.counts = (
            device.view(self.pairs, xp.float32),
            device.zeros(count, xp.int32),
        )

    def arguments(self, sides: tuple[int, ...], sites: DeviceArray | None) -> tuple[Any, ...]:
        sides = (1, -1) if self.power == 2 else sides  # The sign means nothing for F.
        if sites is None:  # With no threshold, none is read.
            sites = self.device.empty(0, self.device.xp.int32)
        signs = map(np.float32, (sides[0], sides[-1]))
        return *signs, self.levels, self.largest, sites, self.pairs, self.heights, self.counts

    def extremes(self) -> Extremes:
        device, xp = self.device, self.device.xp
        overflowed = self.counts > self.pairs.shape[1]
        counts = xp.where(overflowed, xp.zeros_like(self.counts), self.counts)
        listed = self.heights[:, : int(xp.max(counts)), 1]
        listed *= device.put(self.factor[:, None].astype(np.float32))
        if self.power == 2:
            listed *= listed
        maxima = (device.fetch(self.largest) * self.factor) ** self.power
        return Extremes(maxima, Excursions(self.pairs, counts), device.fetch(overflowed))


def _threads(n_maps: int) -> tuple[int, int]:
    """A thread learns the map's maximum as it goes, so it should see many elements."""
    return n_maps, max(TEAM, _THREADS // n_maps)


@dataclass(frozen=True, eq=False)
class TileScreen:
    """For a fit of one contrast whose tiles are small. `df` has those of the test and the noise."""

    fit: ShuffledFit
    df: tuple[float, float]
    n_observations: int
    n_products: int

    def _room(self, threshold: float | None) -> int:
        return _room(threshold, self.fit.kind, self.df, self.fit.n_elements)

    def batch_size(self, threshold: float | None) -> int:
        bytes_each = 40 * self.n_products * self.n_observations + 8 * self._room(threshold)
        return _batch_size(self.fit.device, self.fit.data_bytes, bytes_each, 2 * self.n_products)

    def __call__(
        self,
        draws: np.ndarray,
        sides: tuple[int, ...],
        threshold: float | None,
        sites: DeviceArray | None,
        pause: Callable[[], None],
    ) -> Extremes:
        fit = self.fit
        lists = _Lists(fit.device, fit.kind, np.ones(len(draws)), threshold, self._room(threshold))
        outputs = lists.arguments(sides, sites)
        for (rows, columns), signal, noise in fit.tiles(draws):
            pause()
            tile = signal, noise, rows.start, columns.start
            fit.device.launch(kernels.extreme_ratios, _threads(signal.shape[0]), *tile, *outputs)
        return lists.extremes()


@dataclass(frozen=True, eq=False)
class ProductScreen:
    products: Products
    kind: str
    df: float

    def _room(self, threshold: float | None) -> int:
        df = self.products.n_tested, self.df
        return _room(threshold, self.kind, df, self.products.data.lengths.size)

    def batch_size(self, threshold: float | None) -> int:
        products, residuals = self.products, self.products.data.residuals
        n_values, n_maps = products.n_directions * residuals.shape[1], len(products.designs)
        bytes_each = n_maps * (40 * n_values + 8 * self._room(threshold))
        n_products = n_maps * products.n_directions
        return _batch_size(products.device, residuals.nbytes, bytes_each, n_products)

    def _fill(self, directions: Directions, pause: Callable[[], None], *outputs: Any) -> None:
        products, device = self.products, self.products.device
        screener = None if device.is_gpu else integer_screen.screener(directions, products.n_tested)
        if screener is None:
            for arguments in products.tiles(directions, pause):
                device.launch(kernels.extremes, _threads(arguments[1]), *arguments, *outputs)
            return
        shared = *products.exact(directions), *outputs
        width = integer_screen.tile_width(directions.rows.shape[2])
        for start in range(0, products.data.lengths.size, width):
            pause()
            screener(products.data.formed(start, start + width, device), start, shared)

    def __call__(
        self,
        draws: np.ndarray,
        sides: tuple[int, ...],
        threshold: float | None,
        sites: DeviceArray | None,
        pause: Callable[[], None],
    ) -> Extremes:
        device, directions = self.products.device, self.products.directions(draws)
        # The kernels work with r / sqrt(residual).
        factor = directions.gain * (self.df / self.products.n_tested) ** 0.5
        lists = _Lists(device, self.kind, factor, threshold, self._room(threshold))
        self._fill(directions, pause, *lists.arguments(sides, sites))
        return lists.extremes()
