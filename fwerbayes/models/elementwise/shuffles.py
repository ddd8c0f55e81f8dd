"""Freedman-Lane at each element, with that element's own observations, weights and design."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from fwerbayes.devices import Device, DeviceArray, DeviceCache
from fwerbayes.models.elementwise import kernels
from fwerbayes.models.elementwise.common_df import common_residual, exponents
from fwerbayes.models.elementwise.projections import Projections
from fwerbayes.models.shuffled import ShuffledFit, Tile
from fwerbayes.resampling import Shuffles

# What float32 can add to a residual. Taking it off keeps the data's mirror image among the ties.
_ROUNDING = 1e-6


@dataclass(eq=False, kw_only=True)
class ElementShuffles(ShuffledFit):
    """The statistic is given at the `common_df`. `effects` is the effect of a unit length."""

    contrasts: tuple[int, ...]
    kind: str
    device: Device
    projections: Projections
    scheme: Shuffles
    rank: int
    df: np.ndarray
    common_df: float
    effects: np.ndarray
    _cache: DeviceCache = field(default_factory=DeviceCache)

    def __post_init__(self) -> None:
        self.n_elements = self.df.size

    @property
    def scale(self) -> np.ndarray:
        return (self.effects * self.projections.lengths)[None]

    def _places(self, values_each: int) -> Iterator[slice]:
        width = max(self.device.tile_rows * self.device.tile_width // values_each, 16)
        width -= width % 16  # Elements beyond whole vectors would be taken one by one.
        for start in range(0, self.n_elements, width):
            yield slice(start, min(start + width, self.n_elements))

    def _noise(self, signal: DeviceArray, residual: DeviceArray, here: slice) -> DeviceArray:
        """For (draws x elements)."""
        device, common = self.device, self.common_df
        if self.df[here].min() < common:
            exponent = self._cache.get(
                "exponents",
                lambda: device.put(exponents(self.df, common, self.rank).astype(np.float32)),
            )
            residual = common_residual(signal * signal, residual, exponent[here], device.xp)
        return residual * (self.rank / common)

    def _products(
        self, here: slice, rows: DeviceArray, draws: DeviceArray, inverses: DeviceArray
    ) -> DeviceArray:
        """With each shuffled column, as (elements x columns x draws)."""
        device, xp, on = self.device, self.device.xp, self.projections.on
        data, own, count = on(device, "data")[here, :], on(device, "own"), draws.shape[0]
        parts = [xp.reshape(data @ rows.T, (data.shape[0], rows.shape[0] // count, count))]
        for j in range(own.shape[0]):
            if self.scheme.flips:
                parts.append(((own[j, here, :] * data) @ draws.T)[:, None, :])
                continue
            products = device.zeros((count, data.shape[0]), xp.float32)
            across = [_transposed(each, device) for each in (own[j, here, :], data)]
            device.launch(kernels.permuted_products, products.shape, draws, *across, products)
            parts.append(products.T[:, None, :])
        products = parts[0]
        if parts[1:]:
            products = device.empty(
                (data.shape[0], sum(p.shape[1] for p in parts), count), xp.float32
            )
            products[...] = xp.concat(parts, axis=1)
        if not self.scheme.flips and not self._cache.get("whole", self.projections.weights.all):
            arrays = (on(device, name) for name in ("weights", "data", "shared", "own"))
            arguments = draws, inverses, here.start, *arrays, products
            device.launch(kernels.skip_gaps, (data.shape[0], count), *arguments)
        return products

    def tiles(self, draws: np.ndarray) -> Iterator[Tile]:
        device, xp = self.device, self.device.xp
        rotation = self.projections.on(device, "rotation")
        size, n, step = rotation.shape[1], draws.shape[1], max(device.tile_rows // 4, 1)
        for first in range(0, len(draws), step):
            some, inverses = draws[first : first + step], None
            rows = self.scheme.apply(some, self.projections.shared).transpose(2, 0, 1)
            rows = device.put(rows.reshape(-1, n).astype(np.float32))
            if not self.scheme.flips:
                inverses = device.put(np.argsort(some, axis=1).astype(np.int32))
            own = device.put(some.astype(np.float32 if self.scheme.flips else np.int32))
            for here in self._places(max(2 * size * len(some), 4 * n)):
                products = self._products(here, rows, own, inverses)
                turn = rotation[here, ...]
                coordinates = turn * products if size == 1 else turn @ products
                squares = coordinates * coordinates
                residual = xp.clip((1 - _ROUNDING) - xp.sum(squares, axis=1), 1e-12, None)
                if self.kind == "t":
                    signal = coordinates[:, 0, :]
                else:
                    signal = xp.sqrt(xp.sum(squares[:, : self.rank, :], axis=1))
                place = slice(first, first + len(some)), here
                yield place, signal.T, self._noise(signal.T, residual.T, here)


def _transposed(values: DeviceArray, device: Device) -> DeviceArray:
    """A copy that is laid out by rows, as the kernels need."""
    copy = device.empty(values.shape[::-1], values.dtype)
    copy[...] = values.T
    return copy
