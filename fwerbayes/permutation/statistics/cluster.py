"""The extent and the mass of the clusters beyond a forming threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from fwerbayes.devices import DeviceArray
from fwerbayes.distributions import quantile
from fwerbayes.errors import InputError, check_positive
from fwerbayes.permutation.maps import Maps
from fwerbayes.permutation.statistics.protocol import MapStatistic
from fwerbayes.topology import label_clusters

DEFAULT_P = 0.001


@dataclass(frozen=True, kw_only=True)
class Clusters(MapStatistic):
    """Clusters form at `p` in each tail, or at a `threshold` on the statistic.

    `slack` is the share by which the threshold is lowered when it is applied.
    """

    name = "cluster"

    p: float | None = None
    threshold: float | None = None
    connectivity: int = 6
    measures: tuple[str, ...] = ("extent", "mass")
    slack: float = 0.0

    def __post_init__(self) -> None:
        if self.threshold is not None:
            check_positive("cluster_threshold", self.threshold)
            if self.p is not None:
                raise InputError("Give either cluster_p or cluster_threshold, not both.")
        if self.p is not None and not (isinstance(self.p, Real) and 0 < self.p < 0.5):
            raise InputError(
                f"cluster_p={self.p!r} is not allowed: it is a probability for one tail, between 0 "
                "and 0.5. For a t or F value, use cluster_threshold."
            )

    @property
    def options(self) -> dict[str, Any]:
        p = None if self.threshold else self.p or DEFAULT_P
        return {"cluster_p": p, "cluster_threshold": self.threshold}

    @property
    def needs(self) -> tuple[float, int]:
        assert self.threshold is not None
        return self.threshold * (1 - self.slack), self.connectivity

    def prepared(self, family: Sequence[Maps]) -> list[Self]:
        prepared = []
        for maps in family:
            scale = maps.scale
            threshold = self.threshold or float(quantile(self.p or DEFAULT_P, scale.kind, scale.df))
            # A value that equals the threshold must be on the same side of it in both precisions.
            slack = 0.5 * float(scale.rounding(threshold))
            prepared.append(replace(self, p=None, threshold=threshold, slack=slack))
        return prepared

    def loosened(self, share: float) -> Self:
        return replace(self, slack=self.slack + share)

    def _labels(self, observed: Maps) -> np.ndarray:
        signs = np.sign(observed.values[0]) * (observed.oriented[0] >= self.needs[0])
        return label_clusters(signs, observed.neighbourhoods.neighbours(self.connectivity))

    def scores(self, maps: Maps) -> dict[str, DeviceArray]:
        """Of one map on the CPU, since shuffles need only their largest."""
        labels, neighbours = self._labels(maps), maps.neighbourhoods.neighbours(self.connectivity)
        assert neighbours is not None
        sizes = neighbours.element_sizes * (labels > 0)
        heights = np.abs((maps.heights if maps.scale.as_z else maps.values)[0])
        parts = {"extent": sizes, "mass": sizes * heights}
        return {name: np.bincount(labels, parts[name])[labels][None] for name in self.measures}

    def largest(self, maps: Maps) -> dict[str, DeviceArray]:
        found = maps.sweeper(self.connectivity).largest_clusters(maps.excursions(*self.needs))
        both = dict(zip(("extent", "mass"), found, strict=True))
        return {name: both[name] for name in self.measures}

    def described(self, observed: Maps, scores: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        labels = self._labels(observed)
        return {**scores, "cluster": labels, "cluster_threshold": np.array(self.threshold)}

    def tie_floor(self, name: str, scores: np.ndarray, observed: Maps) -> np.ndarray:
        # An extent is a float64 sum of areas, whose order alone can differ.
        is_exact = name == "extent"
        return scores * (1 - 1e-10) if is_exact else super().tie_floor(name, scores, observed)
