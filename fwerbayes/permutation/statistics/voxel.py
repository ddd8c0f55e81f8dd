"""The test statistic itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fwerbayes.devices import DeviceArray
from fwerbayes.permutation.maps import Maps, Scale
from fwerbayes.permutation.statistics.protocol import MapStatistic


@dataclass(frozen=True)
class Voxel(MapStatistic):
    name = "voxel"
    uncorrected: ClassVar = {"voxel": "p_uncorrected"}
    needs = (np.inf, 0)

    def scores(self, maps: Maps) -> dict[str, DeviceArray]:
        return {"voxel": maps.oriented}

    def largest(self, maps: Maps) -> dict[str, DeviceArray]:
        return {"voxel": maps.maxima()}

    def described(self, observed: Maps, scores: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {}  # Every result has the statistic.

    def tie_floor(self, name: str, scores: np.ndarray, observed: Maps) -> np.ndarray:
        near_zero = observed.scale.rounding_near_zero
        return scores - observed.scale.rounding(scores) * np.abs(scores) - near_zero

    def to_family(self, scores: np.ndarray, scale: Scale) -> np.ndarray:
        return scale.to_family(scores)

    def from_family(self, threshold: float, scale: Scale) -> float:
        return scale.from_family(threshold)
