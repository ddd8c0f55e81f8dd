"""The bootstrap-t at each element. A resampled observation brings its weight and covariates."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fwerbayes.devices import DeviceArray
from fwerbayes.models.elementwise.shuffles import ElementShuffles
from fwerbayes.models.shuffled import Tile

# A resample of a few distinct units can lack a column, or be fitted exactly.
_LEAST_SQUARE = 1e-6
_DRAWS = 64


@dataclass(eq=False, kw_only=True)
class ElementBootstrap(ElementShuffles):
    """`projections` hold the residuals. The draw that takes each once gives `observed`: the
    length along the contrast, as a multiple of the residuals'."""

    observed: np.ndarray

    def _grams(self, here: slice, counts: DeviceArray) -> DeviceArray:
        """Of the nuisance, tested directions and residuals, with (draws x elements) last."""
        device, xp, on = self.device, self.device.xp, self.projections.on
        roots = xp.sqrt(xp.astype(on(device, "weights")[here, None, :], xp.float64))
        basis = xp.flip(self.projections.basis(here, device), axis=1) * roots
        errors = on(device, "data")[here, None, :] / xp.clip(roots, 1e-30, None)
        columns = xp.permute_dims(xp.concat([basis, errors], axis=1), (1, 2, 0))
        return counts @ (columns[:, None, ...] * columns[None, ...])

    def _moments(self, gram: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        xp, tested = self.device.xp, list[DeviceArray]()
        while gram.shape[0] > 1:
            pivot = gram[0, 0, ...]
            row = gram[0, 1:, ...] * xp.astype(pivot > _LEAST_SQUARE, xp.float64)
            row /= xp.sqrt(xp.clip(pivot, _LEAST_SQUARE, None))
            gram = gram[1:, 1:, ...] - row[:, None, ...] * row[None, ...]
            tested = [*tested, row[-1, ...]][-self.rank :]
        signal = tested[0] if self.kind == "t" else xp.sqrt(sum(each * each for each in tested))
        return signal, xp.clip(gram[0, 0, ...], _LEAST_SQUARE, None)

    def tiles(self, draws: np.ndarray) -> Iterator[Tile]:
        device, xp, on = self.device, self.device.xp, self.projections.on
        observed, df = self._cache.get(
            "observed", lambda: (device.put(self.observed), device.put(self.df))
        )
        size = (self.projections.rotation.shape[1] + 1) ** 2
        for first in range(0, len(draws), _DRAWS):
            some = draws[first : first + _DRAWS]
            counts = device.put(some.astype(np.float64))
            unchanged = device.put((some == 1).all(axis=1, keepdims=True).astype(np.float64))
            for here in self._places(size * max(some.shape)):
                signal, residual = self._moments(self._grams(here, counts))
                # A resample takes more or fewer of the observations that an element has.
                present = xp.astype(on(device, "weights")[here, :], xp.bool)
                gained = (counts - 1) @ xp.astype(present, xp.float64).T
                residual *= df[here] / xp.clip(df[here] + gained, 1.0, None)
                signal = xp.astype(signal + unchanged * observed[here], xp.float32)
                noise = self._noise(signal, xp.astype(residual, xp.float32), here)
                yield (slice(first, first + len(some)), here), signal, noise
