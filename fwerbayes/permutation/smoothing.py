"""Pseudo-t: the variance is smoothed within the mask in every shuffle (Nichols and Holmes 2002)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fwerbayes.devices import CPU, Device, DeviceArray, DeviceCache
from fwerbayes.errors import InputError
from fwerbayes.models import Estimate, ShuffledFit
from fwerbayes.models.shuffled import Tile
from fwerbayes.spaces import Space, Volume

# The grids of one step stay in a CPU's cache, and their memory is used again by the next.
_CACHED_VALUES = 2**18


def _gaussian(length: int, sigma: float) -> np.ndarray:
    """The kernel along one axis, as a matrix. It is cut off where FSL's randomise cuts it."""
    distances = np.abs(np.subtract.outer(np.arange(length), np.arange(length)))
    radius = 2 * int(max(sigma - 0.001, 0)) + 3
    return np.exp(-0.5 * (distances / sigma) ** 2) * (distances <= radius)


class Smoother:
    """Weighted means over the voxels of a mask, for (maps x voxels); `sigma` is in mm."""

    def __init__(self, space: Space, sigma: float) -> None:
        if not isinstance(space, Volume):
            raise InputError("variance_smoothing works on volumes only. Leave it out.")
        voxels = np.argwhere(space.mask)
        voxels -= voxels.min(axis=0)
        self._shape = tuple(int(length) for length in voxels.max(axis=0) + 1)
        self.grid_size = int(np.prod(self._shape))
        self._places = np.ravel_multi_index(tuple(voxels.T), self._shape)
        # Outside the mask, the grid takes a 0 that is put after the last voxel.
        self._voxel_at = np.full(self.grid_size, len(voxels))
        self._voxel_at[self._places] = np.arange(len(voxels))
        self._kernels = [*map(_gaussian, self._shape, sigma / space.voxel_sizes)]
        self._cache = DeviceCache()

    def _sums(self, values: DeviceArray, device: Device) -> DeviceArray:
        xp, arrays = device.xp, (self._places, self._voxel_at, *self._kernels)
        places, voxel_at, *kernels = self._cache.get(
            device.name, lambda: [device.put(np.asarray(array)) for array in arrays]
        )
        first, second, third = (xp.astype(kernel, values.dtype) for kernel in kernels)
        count, (x, y, z) = values.shape[0], self._shape
        padded = xp.concat([values, device.zeros((count, 1), values.dtype)], axis=1)
        grid = first @ xp.reshape(xp.take(padded, voxel_at, axis=1), (count, x, y * z))
        grid = second @ xp.reshape(grid, (count * x, y, z))
        grid = xp.reshape(grid, (-1, z)) @ third
        return xp.take(xp.reshape(grid, (count, -1)), places, axis=1)

    def __call__(self, values: DeviceArray, device: Device) -> DeviceArray:
        weights = self._cache.get(
            (device.name, str(values.dtype)),
            lambda: self._sums(device.xp.ones_like(values[:1, :]), device),
        )
        return self._sums(values, device) / weights

    def pseudo_t(self, estimate: Estimate) -> Estimate:
        if estimate.effect is None or estimate.standard_error is None:
            raise InputError(
                f"variance_smoothing is for t contrasts, and {estimate.name!r} is not one. "
                "Test it in a run of its own."
            )
        error = np.sqrt(self(estimate.standard_error[None] ** 2, CPU)[0])
        return replace(
            estimate, stat=estimate.effect / error, standard_error=error, parametric=None
        )


class SmoothedVariance(ShuffledFit):
    def __init__(self, plain: ShuffledFit, smoother: Smoother) -> None:
        self.plain, self.smoother, self._cache = plain, smoother, DeviceCache()
        self.contrasts, self.kind = plain.contrasts, plain.kind
        self.device, self.n_elements = plain.device, plain.n_elements
        self.data_bytes = plain.data_bytes // 2  # It holds twice the maps.

    @cached_property
    def scale(self) -> np.ndarray:
        """The same for all voxels, since their variances are averaged."""
        plain = self.plain.scale
        return np.broadcast_to(np.median(plain, axis=1, keepdims=True), plain.shape)

    def _smoothed(self, signal: DeviceArray, noise: DeviceArray) -> Iterator[tuple[Any, ...]]:
        """For a few maps at a time: their contrast and draws, their signal and their noise."""
        device, n_draws = self.device, signal.shape[1]
        relative = self._cache.get(
            "relative", lambda: device.put((self.plain.scale / self.scale).astype(np.float32))
        )
        room = device.batch_bytes // 32 if device.is_gpu else _CACHED_VALUES
        step = max(room // self.smoother.grid_size, 1)
        for row in range(len(self.contrasts)):
            own = relative[row, :]
            squared = own * own
            for start in range(0, n_draws, step):
                some = slice(start, min(start + step, n_draws))
                smoothed = self.smoother(noise[row, some, :] * squared, device)
                yield row, some, signal[row, some, :] * own, smoothed

    def tiles(self, draws: np.ndarray) -> Iterator[Tile]:
        for row, some, signal, noise in self._smoothed(*self.plain.moments(draws)):
            first = row * len(draws)
            yield (slice(first + some.start, first + some.stop), slice(None)), signal, noise

    def maps(self, draws: np.ndarray) -> DeviceArray:
        """They take the place of the plain signal, which spares a third batch of maps."""
        maps, plain_noise = self.plain.moments(draws)
        for row, some, signal, noise in self._smoothed(maps, plain_noise):
            maps[row, some, :] = signal / self.device.xp.sqrt(noise)
        return maps
