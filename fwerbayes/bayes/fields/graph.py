"""Functions of the Laplacian of a mask or mesh, as Chebyshev series in the neighbour average.

Maps are the columns of float32 arrays. An eigenvalue is written as an angle from 0 (a constant
map) to pi (the roughest one).
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.fft import dct

from fwerbayes.devices import (
    CPU,
    Device,
    DeviceArray,
    DeviceCache,
    first_thread,
    kernel,
    thread_step,
)
from fwerbayes.devices.kernels import first_row, row_step
from fwerbayes.topology import Neighbours

# Neighbours are summed six at a time, which is all of a lattice's in one pass.
_GROUP = 6
_RUN = 64


@kernel(fastmath={"contract"})
def _step(
    around: np.ndarray,
    current: np.ndarray,
    older: np.ndarray,
    maps: np.ndarray,
    shares: np.ndarray,
    weight: np.float32,
) -> None:
    """older = shares x maps - older + weight x (the sum of `current` around each element)."""
    for i in range(first_row(), around.shape[0], row_step()):
        keep, add = np.float32(-1), np.float32(1)
        for k in range(0, around.shape[1], _GROUP):
            a, b, c = around[i, k], around[i, k + 1], around[i, k + 2]
            d, e, f = around[i, k + 3], around[i, k + 4], around[i, k + 5]
            for j in range(first_thread(), current.shape[1], thread_step()):
                near = current[a, j] + current[b, j] + current[c, j]
                near += current[d, j] + current[e, j] + current[f, j]
                older[i, j] = keep * older[i, j] + add * shares[j] * maps[i, j] + weight * near
            keep, add = np.float32(1), np.float32(0)


@kernel(fastmath={"contract"})
def _products(
    newer: np.ndarray, older: np.ndarray, squares: np.ndarray, crossed: np.ndarray
) -> None:
    """Add up squares and cross products over runs that are short enough for float32."""
    for run in range(first_row(), squares.shape[0], row_step()):
        for i in range(run * _RUN, (run + 1) * _RUN):
            if i < newer.shape[0]:
                for j in range(first_thread(), newer.shape[1], thread_step()):
                    squares[run, j] += newer[i, j] * newer[i, j]
                    crossed[run, j] += newer[i, j] * older[i, j]


def angles(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) * np.pi / count


def series(values: np.ndarray) -> np.ndarray:
    """The Chebyshev coefficients of functions that are given at `angles`, along the last axis."""
    coefficients = dct(values, axis=-1) / values.shape[-1]
    coefficients[..., 0] /= 2
    return coefficients


def truncated(function: Callable[[np.ndarray], np.ndarray], error: float, most: int) -> np.ndarray:
    """The shortest series within a relative `error` of a function, but at most `most` terms.

    A function that gives several rows has a series for each, all of one length.
    """
    values = function(angles(4 * most))
    coefficients = series(values)
    left = np.cumsum(np.abs(coefficients[..., ::-1]), axis=-1)
    needed = np.count_nonzero(left > error * np.abs(values).max(axis=-1, keepdims=True), axis=-1)
    return coefficients[..., : np.clip(np.max(needed), 1, most)]


@dataclass(frozen=True)
class Graph:
    """`around` lists each element's neighbours, and the element itself in unused places."""

    around: np.ndarray
    device: Device = CPU
    _cache: DeviceCache = field(default_factory=DeviceCache)

    @classmethod
    def of(cls, neighbours: Neighbours, device: Device = CPU) -> "Graph":
        found, own = neighbours.table(), np.arange(neighbours.sites.size, dtype=np.int32)
        found = np.pad(found, ((0, 0), (0, -found.shape[1] % _GROUP)), constant_values=-1)
        return cls(np.where(found < 0, own[:, None], found).astype(np.uint32), device)

    @property
    def size(self) -> int:
        return len(self.around)

    def eigenvalue(self, angle: np.ndarray) -> np.ndarray:
        return self.around.shape[1] * (1 - np.cos(angle))

    def _step(self, *arrays: DeviceArray, times: int) -> None:
        around = self._cache.get("around", lambda: self.device.put(self.around))
        weight = np.float32(times / self.around.shape[1])
        self.device.launch(_step, arrays[0].shape, around, *arrays, weight)

    def apply(self, coefficients: np.ndarray, maps: DeviceArray) -> DeviceArray:
        """Clenshaw's recurrence, with one series for all maps or a row for each."""
        device, rows = self.device, np.atleast_2d(coefficients).T.astype(np.float32)
        shares = device.put(np.repeat(rows, maps.shape[1] // rows.shape[1], axis=1))
        current, older = (device.zeros(maps.shape, device.xp.float32) for _ in range(2))
        for term in range(len(rows) - 1, -1, -1):
            self._step(current, older, maps, shares[term, :], times=2 if term else 1)
            current, older = older, current
        return current

    def filtered(self, function: Callable[..., np.ndarray], values: np.ndarray) -> np.ndarray:
        """One map on the CPU, with each mode multiplied by a function of its angle."""
        column = values[:, None].astype(np.float32)
        return self.apply(truncated(function, 1e-6, 256), column)[:, 0].astype(np.float64)

    def diffused(self, values: np.ndarray, time: float) -> np.ndarray:
        """On a lattice, Gaussian smoothing with a variance of twice the `time`, in steps."""
        return self.filtered(lambda angle: np.exp(-time * self.eigenvalue(angle)), values)

    def _products(self, newer: DeviceArray, older: DeviceArray) -> list[np.ndarray]:
        device, xp, runs = self.device, self.device.xp, -(-self.size // _RUN)
        sums = [device.zeros((runs, newer.shape[1]), xp.float32) for _ in range(2)]
        device.launch(_products, sums[0].shape, newer, older, *sums)
        return [device.fetch(xp.sum(part, axis=0, dtype=xp.float64)) for part in sums]

    def moments(self, maps: DeviceArray, count: int) -> np.ndarray:
        """Each map's products with its own Chebyshev polynomials 0 to `count`, which is even."""
        device, xp = self.device, self.device.xp
        nothing = device.zeros(maps.shape[1], xp.float32)
        current, older = xp.asarray(maps, copy=True), device.zeros(maps.shape, xp.float32)
        found = [self._products(maps, maps)[0]]
        for term in range(count // 2):
            self._step(current, older, current, nothing, times=2 if term else 1)
            current, older = older, current
            squares, crossed = self._products(current, older)
            found += [2 * crossed - found[1] if term else crossed, 2 * squares - found[0]]
        return np.stack(found, axis=1)


def bands(moments: np.ndarray) -> np.ndarray:
    """Energy in half as many bands of angle, through Jackson's window, which is never negative."""
    count = moments.shape[-1] - 1
    terms, step = np.arange(count), np.pi / (count + 1)
    window = (count + 1 - terms) * np.cos(terms * step) + np.sin(terms * step) / np.tan(step)
    window *= np.where(terms, 2, 1) / (count + 1) / (count // 2)
    return moments[..., :count] * window @ np.cos(np.outer(terms, angles(count // 2)))


def band_angles(moments: np.ndarray) -> np.ndarray:
    """Where in each band the energy lies, on average."""
    lower = np.concatenate([moments[1:2], moments[:-1]])
    times_cosine = (np.append(moments[1:], 0) + lower) / 2
    return np.arccos(np.clip(bands(times_cosine) / bands(moments), -1, 1))
