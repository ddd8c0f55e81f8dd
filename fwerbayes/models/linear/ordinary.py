"""Ordinary t and F under shuffles."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fwerbayes.devices import CPU
from fwerbayes.models.linear import kernels
from fwerbayes.models.linear.products import Products
from fwerbayes.models.linear.screen import ProductScreen
from fwerbayes.models.shuffled import PureFlips, ShuffledFit, Tile


class OrdinaryShuffles(ShuffledFit):
    def __init__(
        self,
        contrasts: Sequence[int],
        kind: str,
        df: float,
        effect_scales: Sequence[float],
        products: Products,
    ) -> None:
        self.contrasts, self.kind, self.df = tuple(contrasts), kind, df
        self.products, self._effect_scales = products, effect_scales
        self.device, self.n_elements = products.device, products.data.lengths.size
        self.data_bytes = products.data.residuals.nbytes
        if n_units := products.designs[0].n_flipped * (len(contrasts) == 1):
            data = partial(products.data.rebuilt, device=CPU, dtype=np.float64)
            self.pure_flips = PureFlips(data, products.tested, n_units)

    @property
    def screen(self) -> ProductScreen:
        return ProductScreen(self.products, self.kind, self.df)

    @property
    def scale(self) -> np.ndarray:
        return np.outer(self._effect_scales, self.products.data.lengths)

    def tiles(self, draws: np.ndarray) -> Iterator[Tile]:
        device, directions = self.device, self.products.directions(draws)
        is_scaled = (directions.gain != 1).any()
        gains = device.put(directions.gain[:, None].astype(np.float32)) if is_scaled else None
        for arguments in self.products.tiles(directions, lambda: None):
            products, count, n_tested, first, start = arguments[:5]
            noise = device.empty((count, products.shape[1]), device.xp.float32)
            factor = np.float32(n_tested / self.df)
            device.launch(kernels.unexplained, noise.shape, *arguments, factor, noise)
            place = slice(first, first + count), slice(start, start + products.shape[1])
            signal = products[:count, :]
            if gains is not None:
                signal *= gains[place[0], :]
            yield place, signal, noise
