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
from fwerbayes.devices.compilation import SEPARATE
from fwerbayes.devices.kernels import (
    atomic_add,
    atomic_raise,
    first_plane,
    first_row,
    plane_step,
    row_step,
    separate,
)

# On a GPU, this many threads share a set.
_WARP = 32


@kernel(fastmath={"reassoc"}, **SEPARATE)
def _sums(maps: np.ndarray, members: np.ndarray, edges: np.ndarray, found: np.ndarray) -> None:
    for row in range(first_plane(), found.shape[0], plane_step()):
        for segment in range(first_row(), found.shape[1], row_step()):
            total = np.float64(0)
            for place in range(edges[segment] + first_thread(), edges[segment + 1], thread_step()):
                total += maps[row, members[np.uint32(place)]]
            atomic_add(found[row], segment, total)


@separate
def _maxima(
    maps: np.ndarray,
    members: np.ndarray,
    edges: np.ndarray,
    found: np.ndarray,
    up: np.float32,
    down: np.float32,
) -> None:
    for row in range(first_plane(), found.shape[0], plane_step()):
        for segment in range(first_row(), found.shape[1], row_step()):
            largest = np.float32(-1e30)
            for place in range(edges[segment] + first_thread(), edges[segment + 1], thread_step()):
                value = maps[row, members[np.uint32(place)]]
                # Each element waits for the last, so `largest` takes part in one comparison alone.
                turned = max(up * value, down * value)
                if turned > largest:
                    largest = turned
            atomic_raise(found[row], segment, np.float64(largest))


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
        self, how: Kernel, start: float, maps: DeviceArray, device: Device, *more: object
    ) -> DeviceArray:
        arrays = self._cache.get(
            device.name,
            lambda: [device.put(part.astype(np.uint32)) for part in (self.members, self.edges)],
        )
        shape = maps.shape[0], self.edges.size - 1
        found = device.xp.full(shape, start, dtype=device.xp.float64)
        device.launch(how, (*shape, _WARP), maps, *arrays, found, *more)
        return device.xp.astype(found, device.xp.float32)

    def sums(self, maps: DeviceArray, device: Device) -> DeviceArray:
        """(maps x sets), on the device."""
        return self._reduced(_sums, 0.0, maps, device)

    def maxima(self, maps: DeviceArray, sides: tuple[int, ...], device: Device) -> np.ndarray:
        """The largest of side x value, as (maps x sets) on the host."""
        up, down = np.float32(sides[0]), np.float32(sides[-1])
        return device.fetch(self._reduced(_maxima, -np.inf, maps, device, up, down))


def tiers(scores: np.ndarray, region: np.ndarray, edges: np.ndarray) -> Segments:
    """The region's elements from the highest score down, cut at these ranks."""
    inside = np.flatnonzero(region)
    return Segments(inside[np.argsort(-scores[inside], kind="stable")], edges)


def widening_ranks(size: int, count: int) -> np.ndarray:
    """About `count` ranks from 0 to `size`. A maximum grows with the logarithm of a set's size."""
    return np.union1d(0, np.geomspace(1, size, count).round().astype(np.intp))
