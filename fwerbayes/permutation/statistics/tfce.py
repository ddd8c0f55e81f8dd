"""Threshold-free cluster enhancement (Smith and Nichols 2009)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fwerbayes import topology
from fwerbayes.devices import DeviceArray
from fwerbayes.errors import InputError, check_count, check_positive, check_range
from fwerbayes.permutation.maps import Maps
from fwerbayes.permutation.statistics.protocol import MapStatistic
from fwerbayes.resampling import oriented

MAX_STEPS = 100_000


@dataclass(frozen=True, kw_only=True)
class Tfce(MapStatistic):
    """The exact integral, or a sum over `steps` up to the observed maximum, or of `step_size`."""

    name = "tfce"
    uncorrected: ClassVar = {"tfce": "p_uncorrected_tfce"}

    e: float = 0.5
    h: float = 2.0
    steps: int | None = None
    step_size: float | None = None
    connectivity: int = 6

    def __post_init__(self) -> None:
        check_range("tfce_e", self.e, 0, 4)
        check_range("tfce_h", self.h, 0, 8)
        if self.steps is not None:
            check_count("tfce_steps", self.steps, 2, MAX_STEPS)
        if self.step_size is not None:
            check_positive("tfce_step_size", self.step_size)
            if self.steps is not None:
                raise InputError("Give either tfce_steps or tfce_step_size, not both.")

    @property
    def tolerance(self) -> float:
        return 1e-3 if self.step_size else 1e-4  # Loosening the step also rescales the sum.

    @property
    def options(self) -> dict[str, Any]:
        return {f"tfce_{name}": getattr(self, name) for name in ("e", "h", "steps", "step_size")}

    def prepared(self, family: Sequence[Maps]) -> list[Self]:
        if not (self.steps or self.step_size):
            return [self] * len(family)
        top = max(oriented(maps.heights, maps.scale.alternative).max() for maps in family)
        # With nothing in the tested tail, the other one sets the scale.
        top = top if top > 0 else max(np.abs(maps.heights).max() for maps in family) or 1
        step = self.step_size or float(top) / (self.steps or 1)
        if self.step_size and top / step > MAX_STEPS:
            raise InputError(
                f"A TFCE step of {step:g} takes more than {MAX_STEPS:,} steps to reach "
                f"{top:.4g}. Give a larger one, or none for the exact integral."
            )
        return [replace(self, steps=None, step_size=step)] * len(family)

    def loosened(self, share: float) -> Self:
        return replace(self, step_size=self.step_size and self.step_size * (1 - share))

    def _arguments(self, maps: Maps) -> tuple[DeviceArray, topology.TfceIntegral, str]:
        integral = topology.TfceIntegral(float(self.e), float(self.h), self.step_size)
        return maps.heights, integral, maps.scale.alternative

    def scores(self, maps: Maps) -> dict[str, DeviceArray]:
        return {"tfce": maps.sweeper(self.connectivity).tfce(*self._arguments(maps))}

    def largest(self, maps: Maps) -> dict[str, DeviceArray]:
        return {"tfce": maps.sweeper(self.connectivity).largest_tfce(*self._arguments(maps))}

    def described(self, observed: Maps, scores: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        signed = scores["tfce"] * np.sign(observed.values[0]) + 0.0  # So that no -0.0 is left.
        step = {"tfce_step_size": np.array(self.step_size)} if self.step_size else {}
        return {"tfce": signed, **step}

    def tie_floor(self, name: str, scores: np.ndarray, observed: Maps) -> np.ndarray:
        scale, near_zero = observed.scale, observed.scale.rounding_near_zero
        # A low element's height is wrong by a larger share than the peak's.
        own = near_zero / np.maximum(np.abs(observed.heights[0]), near_zero)
        # The score grows as the height to the power h + 1, and its error with it.
        error = (self.h + 1) * (scale.rounding(observed.maxima()) + own)
        return scores * (1 - error - topology.LUMP_TOLERANCE)
