"""What a shuffle does to a contrast's design. The data are never shuffled."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fwerbayes.design.partition import Partition, group_means, orthonormal
from fwerbayes.resampling import Shuffles


@dataclass(frozen=True)
class Directions:
    """`rows` is (directions x maps x observations), orthonormal within a map; tested ones first."""

    rows: np.ndarray

    @classmethod
    def joined(cls, parts: "list[Directions]") -> "Directions":
        return cls(np.concatenate([part.rows for part in parts], axis=1))


class ShuffledDesign(Protocol):
    """`n_flipped` counts the units whose signs are all that a shuffle changes; else it is 0."""

    n_directions: int
    n_flipped: int

    def __call__(self, draws: np.ndarray) -> Directions: ...


class FreedmanLane:
    """Shuffles the whole design, which is the same as shuffling the data without their nuisance."""

    def __init__(self, partition: Partition, scheme: Shuffles) -> None:
        nuisance = partition.nuisance
        if nuisance.size and not scheme.flips:
            # The data have none of the directions that every permutation preserves.
            orbits = scheme.orbits()
            nuisance = nuisance @ orthonormal((nuisance - group_means(nuisance, orbits)[orbits]).T)
        self._columns, self._scheme = np.hstack([partition.tested, nuisance]), scheme
        self.n_directions, sizes = self._columns.shape[1], np.bincount(scheme.orbits())
        self.n_flipped = sizes.size * (self.n_directions == 1 and sizes.max() <= 2)

    def __call__(self, draws: np.ndarray) -> Directions:
        return Directions(self._scheme.apply(draws, self._columns).transpose(2, 0, 1))
