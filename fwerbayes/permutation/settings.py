"""The checked options of `permute`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fwerbayes.errors import (
    InputError,
    check_choice,
    check_count,
    check_positive,
    check_probability,
)
from fwerbayes.permutation.statistics import MapStatistic
from fwerbayes.resampling import ALTERNATIVES


@dataclass(frozen=True, kw_only=True)
class Settings:
    """With `uncorrected`, each element also gets a p of its own."""

    statistics: tuple[MapStatistic, ...]
    uncorrected: bool
    n_resamples: int
    alternative: str
    alpha: float
    family: str
    variance_smoothing: float | None

    def __post_init__(self) -> None:
        check_count("n_resamples", self.n_resamples)
        check_choice("alternative", self.alternative, ALTERNATIVES)
        check_probability("alpha", self.alpha)
        check_choice("family", self.family, ("all", "contrast"))
        if self.variance_smoothing:
            check_positive("variance_smoothing", self.variance_smoothing)

    @property
    def options(self) -> dict[str, Any]:
        """What a result records."""
        names = [statistic.name for statistic in self.statistics]
        options = {name: value for name, value in vars(self).items() if name != "uncorrected"}
        for statistic in self.statistics:
            options |= statistic.options
        return options | {"statistics": names + ["uncorrected"] * self.uncorrected}


def chosen_statistics(
    given: Any, built_in: Mapping[str, MapStatistic], has_neighbours: bool
) -> tuple[tuple[MapStatistic, ...], bool]:
    """The statistics that a user named or gave, and whether "uncorrected" was among them."""
    items = [given] if isinstance(given, str) or not np.iterable(given) else [*given]
    own = [item for item in items if isinstance(item, MapStatistic)]
    names = [item for item in items if not isinstance(item, MapStatistic)]
    for name in names if items else [None]:
        check_choice("statistics", name, (*built_in, "uncorrected"))
    chosen = (*(each for name, each in built_in.items() if name in names), *own)
    for statistic in chosen:
        if hasattr(statistic, "connectivity") and not has_neighbours:
            raise InputError(
                f"The statistic {statistic.name!r} needs to know which elements are neighbours. "
                "Give images, a mesh or an adjacency, or use statistics=('voxel',)."
            )
    return chosen, "uncorrected" in names
