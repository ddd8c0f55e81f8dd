"""Sums and maxima over fixed sets of elements, for every shuffled map of a batch."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from fwerbayes.devices import (
    Device,
    DeviceArray,
    DeviceCache,
    Kernel,
    first_thread,
    kernel,
    thread_step,
)


@kernel(fastmath={"reassoc"})
def _sums(maps: np.ndarray, members: np.ndarray, edges: np.ndarray, found: np.ndarray) -> None:
    for thread in range(first_thread(), found.shape[0] * found.shape[1], thread_step()):
        row, segment = thread // found.shape[1], thread % found.shape[1]
        total = np.float64(0)
        for place in range(edges[segment], edges[segment + 1]):
            total += maps[row, members[place]]
        found[row, segment] = total


@kernel
def _maxima(
    maps: np.ndarray,
    members: np.ndarray,
    edges: np.ndarray,
    found: np.ndarray,
    up: np.float32,
    down: np.float32,
) -> None:
    for thread in range(first_thread(), found.shape[0] * found.shape[1], thread_step()):
        row, segment = thread // found.shape[1], thread % found.shape[1]
        largest = np.float32(-1e30)
        for place in range(edges[segment], edges[segment + 1]):
            value = maps[row, members[place]]
            # A branch that is seldom taken is faster than a chain of maxima.
            if up * value > largest or down * value > largest:
                largest = max(up * value, down * value)
        found[row, segment] = largest


@dataclass(frozen=True)
class Segments:
    """Set number i holds the elements `members[edges[i] : edges[i + 1]]`."""

    members: np.ndarray
    edges: np.ndarray
    _cache: DeviceCache = field(default_factory=DeviceCache)

    @classmethod
    def of_rows(cls, matrix: sparse.csr_array) -> "Segments":
        return cls(matrix.indices, matrix.indptr)

    def matrix(self, weights: np.ndarray) -> sparse.csr_array:
        """(sets x elements), with each member's weight."""
        shape = self.edges.size - 1, weights.size
        return sparse.csr_array((weights[self.members], self.members, self.edges), shape)

    def _reduced(
        self, how: Kernel, maps: DeviceArray, device: Device, *more: object
    ) -> DeviceArray:
        arrays = self._cache.get(
            device.name,
            lambda: [device.put(part.astype(np.uint32)) for part in (self.members, self.edges)],
        )
        shape = maps.shape[0], self.edges.size - 1
        found = device.empty(shape, device.xp.float32)
        device.launch(how, shape[0] * shape[1], maps, *arrays, found, *more)
        return found

    def sums(self, maps: DeviceArray, device: Device) -> DeviceArray:
        """(maps x sets), on the device."""
        return self._reduced(_sums, maps, device)

    def maxima(self, maps: DeviceArray, sides: tuple[int, ...], device: Device) -> np.ndarray:
        """The largest of side x value, as (maps x sets) on the host."""
        up, down = np.float32(sides[0]), np.float32(sides[-1])
        return device.fetch(self._reduced(_maxima, maps, device, up, down))


def tiers(scores: np.ndarray, region: np.ndarray, edges: np.ndarray) -> Segments:
    """The region's elements from the highest score down, cut at these ranks."""
    inside = np.flatnonzero(region)
    return Segments(inside[np.argsort(-scores[inside], kind="stable")], edges)


def widening_ranks(size: int, count: int) -> np.ndarray:
    """About `count` ranks from 0 to `size`. A maximum grows with the logarithm of a set's size."""
    return np.union1d(0, np.geomspace(1, size, count).round().astype(np.intp))
