"""Batches of one contrast's maps, as a statistic receives them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fwerbayes.devices import CPU, Device, DeviceArray, DeviceCache
from fwerbayes.distributions import SIGNED_KINDS, quantile, to_z, upper_tail
from fwerbayes.models.linear.kernels import SMALL_RESIDUAL
from fwerbayes.permutation.z_scale import z_maps
from fwerbayes.resampling import SIDES, oriented
from fwerbayes.spaces import Space
from fwerbayes.topology import Excursions, Neighbours, Sweeper, sweeper_of

# How far float32 can move a product of unit vectors, with room to spare.
ROUNDING = 1e-6
# And a sum of several models' scores, which grow more slowly than their t.
_COMBINED_ROUNDING = 1e-5


@dataclass(frozen=True)
class Scale:
    """What a contrast's maps hold, and which tails count.

    With `as_z`, its family mixes kinds or degrees of freedom, and is compared as z.
    """

    kind: str
    df: tuple[float, ...]
    alternative: str
    as_z: bool

    @classmethod
    def of(cls, kind: str, df: tuple[float, ...], alternative: str, as_z: bool) -> "Scale":
        return cls(kind, df, alternative if kind in SIGNED_KINDS else "greater", as_z)

    @property
    def is_combined(self) -> bool:
        return self.kind in ("z", "chi2")

    @property
    def rounding_near_zero(self) -> float:
        """There the error is that of the product, and no longer relative."""
        return _COMBINED_ROUNDING if self.is_combined else ROUNDING * self.df[-1] ** 0.5

    def rounding(self, stat: np.ndarray | float) -> np.ndarray:
        """The relative error that float32 can give a statistic of this size.

        The residual is 1 less a product, so its error grows as it shrinks, until the kernels
        turn to float64.
        """
        if self.is_combined:
            return np.full(np.shape(stat), _COMBINED_ROUNDING)
        squared = np.abs(stat) * self.df[0] if self.kind == "F" else np.square(stat)
        residual = 1 / (1 + squared / self.df[-1])
        return (4 if self.kind == "F" else 2) * ROUNDING / np.maximum(residual, SMALL_RESIDUAL)

    def to_family(self, stat: np.ndarray) -> np.ndarray:
        if not self.as_z:
            return stat
        return to_z(np.maximum(stat, 0) if self.kind == "F" else stat, self.kind, self.df)

    def from_family(self, value: float) -> float:
        if not self.as_z or not np.isfinite(value):
            return value
        return float(quantile(upper_tail(value, "z"), self.kind, self.df))


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """A space's neighbour structures, each built once and sent to a device once."""

    space: Space
    _cache: DeviceCache = field(default_factory=DeviceCache)

    def neighbours(self, connectivity: int) -> Neighbours | None:
        return self._cache.get(connectivity, lambda: self.space.neighbours(connectivity))

    def sweeper(self, connectivity: int, device: Device) -> Sweeper:
        neighbours = self.neighbours(connectivity)
        assert neighbours is not None
        return self._cache.get((connectivity, device.name), lambda: sweeper_of(neighbours, device))


@dataclass(frozen=True, eq=False)
class Maps:
    """`values` is (draws x elements) on `device`. The observed map comes alone, in float64."""

    values: DeviceArray
    scale: Scale
    neighbourhoods: Neighbourhoods
    device: Device = CPU

    @cached_property
    def oriented(self) -> DeviceArray:
        """Larger where more extreme under the alternative."""
        return oriented(self.values, self.scale.alternative)

    @cached_property
    def heights(self) -> DeviceArray:
        """Signed float32 heights that compare across the family: t as it is, or else z."""
        scale, xp = self.scale, self.device.xp
        values = xp.astype(self.values, xp.float32, copy=False)
        as_z = scale.as_z or scale.kind not in SIGNED_KINDS
        return z_maps(values, scale.kind, scale.df, self.device) if as_z else values

    def sweeper(self, connectivity: int) -> Sweeper:
        return self.neighbourhoods.sweeper(connectivity, self.device)

    def maxima(self) -> DeviceArray:
        xp, sides = self.device.xp, SIDES[self.scale.alternative]
        ends = [side * (xp.max if side > 0 else xp.min)(self.values, axis=1) for side in sides]
        return xp.maximum(ends[0], ends[-1])

    def excursions(self, threshold: float, connectivity: int) -> Excursions:
        """The elements that reach the threshold, with their values on the family's scale."""
        xp, sweeper = self.device.xp, self.sweeper(connectivity)
        if not self.scale.as_z:
            return sweeper.excursions(self.values, threshold, self.scale.alternative)
        beyond = xp.where(self.oriented >= threshold, self.heights, xp.zeros_like(self.heights))
        return sweeper.excursions(beyond, 1e-30, self.scale.alternative)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScreenedMaps(Maps):
    """Only the maxima, and the excursions beyond one threshold. There are no `values`."""

    largest: DeviceArray
    beyond: Excursions

    def maxima(self) -> DeviceArray:
        return self.largest

    def excursions(self, threshold: float, connectivity: int) -> Excursions:
        return self.beyond
