"""What a shuffle does to a contrast's design. The data are never shuffled."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fwerbayes.design.partition import Partition, centred, orthonormal
from fwerbayes.resampling import Shuffles


@dataclass(frozen=True)
class Directions:
    """`rows` is (directions x maps x observations), orthonormal within a map; tested ones first.

    Each map's t is multiplied by its `gain`. The data's product with the first direction equals
    that with `shortcut`, divided by `length`; a shortcut may have fewer distinct values.
    """

    rows: np.ndarray
    gain: np.ndarray
    shortcut: np.ndarray
    length: np.ndarray

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> "Directions":
        ones = np.ones(rows.shape[1])
        return cls(rows, ones, rows[0], ones)

    @classmethod
    def joined(cls, parts: "list[Directions]") -> "Directions":
        rows = np.concatenate([part.rows for part in parts], axis=1)
        others = zip(*((part.gain, part.shortcut, part.length) for part in parts), strict=True)
        return cls(np.ascontiguousarray(rows), *map(np.concatenate, others))


class ShuffledDesign(Protocol):
    """`n_flipped` counts the units whose signs are all that a shuffle changes; else it is 0."""

    n_directions: int
    n_flipped: int

    def __call__(self, draws: np.ndarray) -> Directions: ...


def moving_nuisance(partition: Partition, scheme: Shuffles) -> np.ndarray:
    """Without the directions that every permutation preserves, of which the data have none."""
    nuisance = partition.nuisance
    if scheme.flips or not nuisance.size:
        return nuisance
    return nuisance @ orthonormal(centred(nuisance, scheme.orbits()).T)


def orthonormalise(columns: np.ndarray) -> np.ndarray:
    """Gram-Schmidt in place on (directions x maps x observations), which keeps their signs.

    Returns the length that was left of each. One that the earlier ones span becomes zero.
    """
    lengths = np.empty(columns.shape[:2])
    for number, column in enumerate(columns):
        for earlier in columns[:number]:
            column -= np.vecdot(column, earlier)[:, None] * earlier
        length = np.linalg.norm(column, axis=1)
        # Far above rounding, so that what is left is still orthogonal to the rest.
        lengths[number] = length * (length > 1e-6)
        column /= np.where(lengths[number] > 0, length, np.inf)[:, None]
    return lengths


class FreedmanLane:
    """Shuffles the whole design, which is the same as shuffling the data without their nuisance."""

    def __init__(self, partition: Partition, scheme: Shuffles) -> None:
        self._columns = np.hstack([partition.tested, moving_nuisance(partition, scheme)])
        self._scheme, sizes = scheme, np.bincount(scheme.orbits())
        self.n_directions = self._columns.shape[1]
        self.n_flipped = sizes.size * (self.n_directions == 1 and sizes.max() <= 2)

    def __call__(self, draws: np.ndarray) -> Directions:
        return Directions.of_rows(self._scheme.apply(draws, self._columns).transpose(2, 0, 1))
