"""The maxima and excursions of shuffled t or F maps, taken from the products while in the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fwerbayes.devices import DeviceArray
from fwerbayes.devices.kernels import TEAM
from fwerbayes.distributions import upper_tail
from fwerbayes.models.linear import kernels, two_valued
from fwerbayes.models.linear.directions import Directions
from fwerbayes.models.linear.products import Products
from fwerbayes.models.shuffled import Extremes
from fwerbayes.topology import Excursions

# Enough to fill a GPU.
_THREADS = 2**18


@dataclass(frozen=True, eq=False)
class ProductScreen:
    products: Products
    kind: str
    df: float

    def _room(self, threshold: float | None) -> int:
        """The length of a map's list: several times what independent normal errors would fill."""
        if threshold is None:
            return 0
        df = (self.products.n_tested, self.df) if self.kind == "F" else (self.df,)
        share = 8 * float(upper_tail(threshold, self.kind, df)) + 0.002
        count = self.products.data.lengths.size
        return min(int(share * count) + 500, count)

    def batch_size(self, threshold: float | None) -> int:
        products, device = self.products, self.products.device
        n_values = products.n_directions * products.data.residuals.shape[1]
        bytes_each = len(products.designs) * (40 * n_values + 8 * self._room(threshold))
        most, budget = device.block_size, device.batch_bytes
        if device.is_gpu:
            budget //= 2  # Finding the clusters needs the rest.
        else:  # Costly draws come in smaller blocks, which keeps the workers level.
            most = min(most, 2 * most // (products.n_directions * len(products.designs)))
        return max(min(most, budget // bytes_each), 16)

    def _fill(self, directions: Directions, pause: Callable[[], None], *outputs: Any) -> None:
        products, device = self.products, self.products.device
        is_plain = products.n_directions == 1 and not device.is_gpu
        choices = is_plain and two_valued.choices(directions.shortcut)
        if not choices:
            for arguments in products.tiles(directions, pause):
                # A thread learns the map's maximum as it goes, so it should see many elements.
                threads = arguments[1], max(TEAM, _THREADS // arguments[1])
                device.launch(kernels.extremes, threads, *arguments, *outputs)
            return
        exact, width = products.exact(directions), two_valued.tile_width(directions.rows.shape[2])
        for start in range(0, products.data.lengths.size, width):
            pause()
            elements = products.data.tile(start, start + width, device)
            two_valued.extremes(elements, start, *choices, directions.length, *exact, *outputs)

    def __call__(
        self,
        draws: np.ndarray,
        sides: tuple[int, ...],
        threshold: float | None,
        sites: DeviceArray | None,
        pause: Callable[[], None],
    ) -> Extremes:
        device, directions = self.products.device, self.products.directions(draws)
        xp, count, room = device.xp, directions.rows.shape[1], self._room(threshold)
        # The kernels work with r / sqrt(residual), whose sign means nothing for F.
        factor = directions.gain * (self.df / self.products.n_tested) ** 0.5
        power, sides = (2, (1, -1)) if self.kind == "F" else (1, sides)
        levels = device.put((np.inf if threshold is None else threshold ** (1 / power)) / factor)
        largest = device.put(np.full(count, -np.inf))
        pairs, counts = device.zeros((count, room, 2), xp.int32), device.zeros(count, xp.int32)
        heights, signs = device.view(pairs, xp.float32), map(np.float32, (sides[0], sides[-1]))
        sites = (
            device.empty(0, xp.int32) if sites is None else sites
        )  # With no threshold, none is read.
        self._fill(directions, pause, *signs, levels, largest, sites, pairs, heights, counts)
        overflowed = counts > room
        counts = xp.where(overflowed, xp.zeros_like(counts), counts)
        listed = heights[:, : int(xp.max(counts)), 1]
        listed *= device.put(factor[:, None].astype(np.float32))
        listed **= power
        maxima = (device.fetch(largest) * factor) ** power
        return Extremes(maxima, Excursions(pairs, counts), device.fetch(overflowed))
