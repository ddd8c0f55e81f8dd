"""The checked options of `permute`."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fwerbayes.errors import (
    InputError,
    check_choice,
    check_count,
    check_positive,
    check_probability,
    check_range,
)
from fwerbayes.resampling import ALTERNATIVES

STATISTICS = ("voxel", "cluster", "tfce", "uncorrected")
DEFAULT_CLUSTER_P = 0.001
MAX_STEPS = 100_000


@dataclass(frozen=True)
class Settings:
    statistics: tuple[str, ...]
    n_resamples: int
    alternative: str
    alpha: float
    cluster_p: float | None
    cluster_threshold: float | None
    connectivity: int
    family: str
    tfce_e: float
    tfce_h: float
    tfce_steps: int | None
    tfce_step_size: float | None
    variance_smoothing: float | None

    def __post_init__(self) -> None:
        check_count("n_resamples", self.n_resamples)
        check_choice("alternative", self.alternative, ALTERNATIVES)
        check_probability("alpha", self.alpha)
        check_choice("connectivity", self.connectivity, (6, 18, 26))
        check_choice("family", self.family, ("all", "contrast"))
        self._check_clusters()
        check_range("tfce_e", self.tfce_e, 0, 4)
        check_range("tfce_h", self.tfce_h, 0, 8)
        if self.tfce_steps is not None:
            check_count("tfce_steps", self.tfce_steps, 2, MAX_STEPS)
        if self.tfce_step_size is not None:
            check_positive("tfce_step_size", self.tfce_step_size)
            if self.tfce_steps is not None:
                raise InputError("Give either tfce_steps or tfce_step_size, not both.")
        if self.variance_smoothing:
            check_positive("variance_smoothing", self.variance_smoothing)

    def _check_clusters(self) -> None:
        if self.cluster_threshold is not None:
            check_positive("cluster_threshold", self.cluster_threshold)
            if self.cluster_p is not None:
                raise InputError("Give either cluster_p or cluster_threshold, not both.")
        p = self.cluster_p
        if p is not None and not (isinstance(p, Real) and 0 < p < 0.5):
            raise InputError(
                f"cluster_p={p!r} is not allowed: it is a probability for one tail, between 0 and "
                "0.5. For a t or F value, use cluster_threshold."
            )


def chosen_statistics(given: Any, forms_clusters: bool, has_neighbours: bool) -> tuple[str, ...]:
    """By default voxels and TFCE, with clusters too if their threshold was given."""
    if given is None:
        given = ["voxel", *["cluster"] * forms_clusters, *["tfce"] * has_neighbours]
    names: Sequence[Any] = [given] if isinstance(given, str) or not np.iterable(given) else [*given]
    for name in names or [None]:
        check_choice("statistics", name, STATISTICS)
        if name in ("cluster", "tfce") and not has_neighbours:
            raise InputError(
                f"The statistic {name!r} needs to know which elements are neighbours. Give images, "
                "or surface data with a mesh, or use statistics=('voxel',)."
            )
    return tuple(name for name in STATISTICS if name in names)
