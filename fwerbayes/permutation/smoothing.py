"""Pseudo-t: the variance is smoothed within the mask in every shuffle (Nichols and Holmes 2002)."""

from dataclasses import replace

import numpy as np

from fwerbayes.devices import CPU, Device, DeviceArray, DeviceCache
from fwerbayes.errors import InputError
from fwerbayes.models import Estimate, ShuffledFit
from fwerbayes.spaces import Space, Volume


def _gaussian(length: int, sigma: float) -> np.ndarray:
    """The kernel along one axis, as a matrix. It is cut off where FSL's randomise cuts it."""
    distances = np.abs(np.subtract.outer(np.arange(length), np.arange(length)))
    radius = 2 * int(max(sigma - 0.001, 0)) + 3
    return np.exp(-0.5 * (distances / sigma) ** 2) * (distances <= radius)


class Smoother:
    """Weighted means over the voxels of a mask; `sigma` is in mm."""

    def __init__(self, space: Space, sigma: float) -> None:
        if not isinstance(space, Volume):
            raise InputError("variance_smoothing works on volumes only. Leave it out.")
        voxels = np.argwhere(space.mask)
        voxels -= voxels.min(axis=0)
        self._shape = tuple(int(length) for length in voxels.max(axis=0) + 1)
        self._places = np.ravel_multi_index(tuple(voxels.T), self._shape)
        self._voxel_at = np.zeros(np.prod(self._shape), np.int64)
        self._voxel_at[self._places] = np.arange(len(voxels))
        self._inside = np.zeros(self._voxel_at.size, bool)
        self._inside[self._places] = True
        self._kernels = [*map(_gaussian, self._shape, sigma / space.voxel_sizes)]
        self._cache = DeviceCache()

    def _sums(self, values: DeviceArray, device: Device) -> DeviceArray:
        xp, arrays = device.xp, (self._places, self._voxel_at, self._inside, *self._kernels)
        places, voxel_at, inside, *kernels = self._cache.get(
            device.name, lambda: [device.put(np.asarray(array)) for array in arrays]
        )
        grid = xp.take(values, voxel_at) * xp.astype(inside, values.dtype)
        for length, kernel in zip(self._shape, kernels, strict=True):
            # Each product smooths the first axis and moves it to the end.
            grid = xp.reshape(grid, (length, -1)).T @ xp.astype(kernel, values.dtype)
        return xp.take(xp.reshape(grid, (-1,)), places)

    def __call__(self, values: DeviceArray, device: Device) -> DeviceArray:
        weights = self._cache.get(
            (device.name, str(values.dtype)),
            lambda: self._sums(device.xp.ones_like(values), device),
        )
        return self._sums(values, device) / weights

    def pseudo_t(self, estimate: Estimate) -> Estimate:
        if estimate.effect is None or estimate.standard_error is None:
            raise InputError(
                f"variance_smoothing is for t contrasts, and {estimate.name!r} is an F contrast. "
                "Test it in a run of its own."
            )
        error = np.sqrt(self(estimate.standard_error**2, CPU))
        return replace(estimate, stat=estimate.effect / error, standard_error=error)


class SmoothedVariance(ShuffledFit):
    def __init__(self, plain: ShuffledFit, smoother: Smoother) -> None:
        self.plain, self.smoother = plain, smoother
        self.device, self.kind = plain.device, plain.kind
        self.scale = np.full(plain.scale.size, np.median(plain.scale))

    def moments(self, draws: np.ndarray) -> tuple[DeviceArray, DeviceArray]:
        signal, noise = self.plain.moments(draws)
        relative = self.device.put((self.plain.scale / self.scale).astype(np.float32))
        signal *= relative
        for row in range(len(draws)):
            noise[row, :] = self.smoother(noise[row, :] * relative * relative, self.device)
        return signal, noise
