"""The bootstrap-t: the statistic in resamples of the residuals, whose true effect is 0."""

from collections.abc import Iterator

import numpy as np

from fwerbayes.design.exchangeability import Shuffling
from fwerbayes.design.partition import Partition, centred, orthonormal
from fwerbayes.devices import Device, DeviceCache
from fwerbayes.models.linear.directions import orthonormalise
from fwerbayes.models.linear.nuisance_free import NuisanceFree
from fwerbayes.models.linear.screen import TileScreen
from fwerbayes.models.shuffled import ShuffledFit, Tile

# A resample of a few distinct units can be fitted exactly. Its t is then huge, and finite.
_LEAST_RESIDUAL = 1e-6


class BootstrapShuffles(ShuffledFit):
    """A draw counts how often each observation is taken. Once each gives the observed map."""

    def __init__(
        self,
        contrast: int,
        kind: str,
        data: NuisanceFree,
        partition: Partition,
        shuffling: Shuffling,
        device: Device,
    ) -> None:
        self.contrasts, self.kind, self.device = (contrast,), kind, device
        self._data, self._partition, self._cache = data, partition, DeviceCache()
        self.n_elements, nuisance = data.lengths.size, partition.nuisance
        self.data_bytes = data.residuals.nbytes
        self._scheme, units = shuffling.scheme, shuffling.flip_units
        assert units is not None
        self._df = len(units) - nuisance.shape[1] - partition.tested.shape[1]
        # Each unit's own mean stays fitted however often the unit is taken.
        within = orthonormal(centred(nuisance, units))
        if within.shape[1] + units.max() + 1 == nuisance.shape[1]:
            nuisance = within
        self._columns = np.hstack([nuisance, partition.tested]).T

    @property
    def screen(self) -> TileScreen:
        df, (n_columns, n) = (self._partition.tested.shape[1], self._df), self._columns.shape
        return TileScreen(self, df, n, n_columns + 1)

    @property
    def scale(self) -> np.ndarray:
        data = self._data
        return self._partition.effect_scale * (data.lengths * data.weights[:, 0])[None]

    def _observed(self) -> np.ndarray:
        weights = self._data.weights
        tested = weights[:, 1] if self.kind == "t" else np.linalg.norm(weights[:, 1:], axis=1)
        return np.clip(tested / weights[:, 0], -1e15, 1e15).astype(np.float32)

    def tiles(self, draws: np.ndarray) -> Iterator[Tile]:
        device, xp, n_tested = self.device, self.device.xp, self._partition.tested.shape[1]
        residuals = self._data.on(device)[0]
        observed = self._cache.get("observed", lambda: device.put(self._observed()))
        step = max(device.tile_rows // len(self._columns), 16)
        for first in range(0, len(draws), step):
            counts = self._scheme.own(draws[first : first + step])
            roots = np.sqrt(counts)
            directions = self._columns[:, None] * roots
            orthonormalise(directions)
            rows = device.put((directions * roots).astype(np.float32).reshape(-1, counts.shape[1]))
            weights = device.put(counts.astype(np.float32))
            unchanged = device.put((counts == 1).all(axis=1, keepdims=True).astype(np.float32))
            width = device.tile_width * max(device.tile_rows // rows.shape[0], 1)
            for start in range(0, self.n_elements, width):
                stop = min(start + width, self.n_elements)
                tile = residuals[start:stop, :]
                fit = xp.reshape(rows @ tile.T, (-1, len(counts), stop - start))
                noise = weights @ (tile * tile).T - xp.sum(fit * fit, axis=0)
                tested = fit[-n_tested:, ...]
                signal = tested[0, ...] if self.kind == "t" else xp.sqrt(xp.sum(tested**2, axis=0))
                noise = xp.clip(noise, _LEAST_RESIDUAL, None) * (n_tested / self._df)
                place = slice(first, first + len(counts)), slice(start, stop)
                yield place, signal + unchanged * observed[start:stop], noise
