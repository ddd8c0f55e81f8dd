"""One contrast's shuffled estimates, in a unit that all elements share."""

from dataclasses import dataclass, field

import numpy as np

from fwerbayes.devices import DeviceArray, DeviceCache
from fwerbayes.models.shuffled import ShuffledFit


@dataclass(frozen=True)
class ShuffledMaps:
    """float32 (draws x elements) on a device. `signal` is `effect` over a scale of the element's
    own, which no shuffle changes."""

    signal: DeviceArray
    effect: DeviceArray
    variance: DeviceArray


@dataclass(frozen=True)
class ScaledFit:
    """A fit whose effects are given as multiples of `unit`, which float32 can hold."""

    fit: ShuffledFit
    unit: float
    _cache: DeviceCache = field(default_factory=DeviceCache)

    def _scales(self) -> list[DeviceArray]:
        # Clipped, so that the squares too stay within float32.
        scale = np.clip(self.fit.scale[0] / self.unit, 1e-8, 1e8).astype(np.float32)
        return [self.fit.device.put(each) for each in (scale, scale * scale)]

    def __call__(self, draws: np.ndarray) -> ShuffledMaps:
        scale, squared = self._cache.get("scales", self._scales)
        signal, variance = (part[0, ...] for part in self.fit.moments(draws))
        variance += 1e-20  # A shuffle can fit an element exactly, and its log must exist.
        variance *= squared
        return ShuffledMaps(signal, signal * scale, variance)
