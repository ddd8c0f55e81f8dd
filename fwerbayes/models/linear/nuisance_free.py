"""The data without one contrast's nuisance, rebuilt from the residuals that all contrasts share."""

import numpy as np

from fwerbayes.devices import Device, DeviceArray, DeviceCache

# Several contrasts keep their own copies only while these take no more than this in all.
COPIES_BYTES = 200 * 2**20
_CHUNK_VALUES = 2**18


class NuisanceFree:
    """Each element, scaled to length 1, is a weighted sum of its residuals and `tested`.

    `lengths` are the lengths before scaling. `shared` puts the residuals on a device only once
    for all the contrasts of a model.
    """

    def __init__(
        self,
        residuals: np.ndarray,
        residual_lengths: np.ndarray,
        tested: np.ndarray,
        coordinates: np.ndarray,
        n_contrasts: int,
        shared: DeviceCache,
    ) -> None:
        parts = np.column_stack([residual_lengths, coordinates])
        self.lengths = np.linalg.norm(parts, axis=1)
        self.weights = parts / self.lengths[:, None]
        self.residuals, self.tested = residuals, tested
        self._keeps_copy = n_contrasts == 1 or n_contrasts * residuals.nbytes <= COPIES_BYTES
        self._shared, self._own = shared, DeviceCache()

    def on(self, device: Device) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
        """The residuals, the weights, and the tested directions as rows."""
        residuals = self._shared.get(device.name, lambda: device.put(self.residuals))
        own = self._own.get("parts", lambda: (device.put(self.weights), device.put(self.tested.T)))
        return residuals, *own

    def rebuilt(self, start: int, stop: int, device: Device, dtype: object) -> DeviceArray:
        xp, (residuals, weights, tested) = device.xp, self.on(device)
        chosen = slice(start, min(stop, len(self.weights)))
        mix = xp.astype(weights[chosen, :], dtype)
        values = mix[:, 1:] @ xp.astype(tested, dtype)
        values += mix[:, :1] * residuals[chosen, :]
        return values

    def in_units(self, elements: slice | np.ndarray) -> np.ndarray:
        """Some elements before scaling, as float64 (elements x observations) on the host."""
        parts = self.weights[elements] * self.lengths[elements, None]
        values = parts[:, 1:] @ self.tested.T
        values += parts[:, :1] * self.residuals[elements]
        return values

    def _whole(self, device: Device) -> DeviceArray:
        count, n = self.residuals.shape
        whole = device.empty((count, n), device.xp.float32)
        step = max(_CHUNK_VALUES // n, device.tile_width)
        for start in range(0, count, step):
            stop = min(start + step, count)
            whole[start:stop, :] = self.rebuilt(start, stop, device, device.xp.float32)
        return whole

    def tile(self, start: int, stop: int, device: Device) -> DeviceArray:
        """Some elements, as float32 (elements x observations)."""
        if not self.tested.size:
            return self.on(device)[0][start : min(stop, len(self.weights)), :]
        if not self._keeps_copy:
            return self.rebuilt(start, stop, device, device.xp.float32)
        whole = self._own.get("whole", lambda: self._whole(device))
        return whole[start : min(stop, len(self.weights)), :]
