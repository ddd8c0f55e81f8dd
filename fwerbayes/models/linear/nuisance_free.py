"""The data without one contrast's nuisance, rebuilt from the residuals that all contrasts share."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fwerbayes.devices import Device, DeviceArray, DeviceCache
from fwerbayes.devices.compilation import SEPARATE, compiled
from fwerbayes.devices.kernels import first_row, first_thread, row_step, separate, thread_step
from fwerbayes.io.store import StoredRows, is_stored

# Contrasts keep their own copies only while these take no more than this in all. A GPU, whose
# memory is planned for it, also keeps a single contrast's.
COPIES_BYTES = 200 * 2**20


@separate
def _rebuild(
    residuals: np.ndarray, weights: np.ndarray, tested: np.ndarray, values: np.ndarray
) -> None:
    """In one pass, which is a third of the time that array code takes."""
    for row in range(first_row(), values.shape[0], row_step()):
        weight = np.float32(weights[row, 0])
        for column in range(first_thread(), values.shape[1], thread_step()):
            values[row, column] = weight * residuals[row, column]
        for part in range(tested.shape[0]):
            weight = np.float32(weights[row, part + 1])
            for column in range(first_thread(), values.shape[1], thread_step()):
                values[row, column] += weight * tested[part, column]


@compiled(fastmath={"contract"}, **SEPARATE)
def _complete(weights: np.ndarray, along: np.ndarray, products: np.ndarray) -> None:
    """From products with the residuals to those with the data; a part is a row of `weights`."""
    for row in range(products.shape[0]):
        for column in range(products.shape[1]):
            rest = along[row, 0] * weights[1, column]
            products[row, column] = products[row, column] * weights[0, column] + rest
        for part in range(1, along.shape[1]):
            for column in range(products.shape[1]):
                products[row, column] += along[row, part] * weights[part + 1, column]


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
        self._n_contrasts = n_contrasts
        self._stored: StoredRows | None = None
        self._shared, self._own = shared, DeviceCache()
        self._order: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Residuals in a store travel as their path."""
        state = dict(vars(self))
        if self._stored or (stored := StoredRows.of(self.residuals)):
            state.pop("residuals", None)
            state["_stored"] = self._stored or stored
        return state

    @cached_property
    def residuals(self) -> np.ndarray:
        """Opened at first use, so that a worker's failure reaches the caller as an error."""
        assert self._stored
        return self._stored.open()

    def on(self, device: Device) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
        """The residuals, the weights, and the tested directions as rows."""
        residuals = self._shared.get(device.name, lambda: device.put(self.residuals))
        own = self._own.get("parts", lambda: (device.put(self.weights), device.put(self.tested.T)))
        return residuals, *own

    def reordered(self, order: np.ndarray) -> "NuisanceFree":
        """The same, but `rebuilt` and `tile` give the observations in this order."""
        if (order == np.arange(order.size)).all():
            return self
        other = object.__new__(NuisanceFree)  # A copy would let go of stored residuals.
        vars(other).update(vars(self))
        other._order, other._own = order, DeviceCache()
        return other

    def _in_order(self, values: DeviceArray, device: Device) -> DeviceArray:
        if (order := self._order) is None:
            return values
        return device.xp.take(values, self._own.get("order", lambda: device.put(order)), axis=1)

    def rebuilt(self, start: int, stop: int, device: Device, dtype: object) -> DeviceArray:
        xp, (residuals, weights, tested) = device.xp, self.on(device)
        chosen = slice(start, min(stop, len(self.weights)))
        mix = xp.astype(weights[chosen, :], dtype)
        values = mix[:, 1:] @ xp.astype(tested, dtype)
        values += mix[:, :1] * residuals[chosen, :]
        return self._in_order(values, device)

    def in_units(self, elements: slice | np.ndarray) -> np.ndarray:
        """Some elements before scaling, as float64 (elements x observations) on the host."""
        parts = self.weights[elements] * self.lengths[elements, None]
        values = parts[:, 1:] @ self.tested.T
        values += parts[:, :1] * self.residuals[elements]
        return values

    def formed(self, start: int, stop: int, device: Device) -> DeviceArray:
        """Some elements, as float32 (elements x observations). Nothing is kept."""
        stop = min(stop, len(self.weights))
        if not self.tested.size:
            return self._in_order(self.on(device)[0][start:stop, :], device)
        residuals, weights, _ = self.on(device)
        tested = self._own.get("tested", lambda: device.put(self.tested.T.astype(np.float32)))
        values = device.empty((stop - start, residuals.shape[1]), device.xp.float32)
        parts = residuals[start:stop, :], weights[start:stop, :], tested
        device.launch(_rebuild, values.shape, *parts, values)
        return self._in_order(values, device)

    def _whole(self, device: Device) -> DeviceArray:
        count, n = self.residuals.shape
        if self._order is None:
            return self.formed(0, count, device)
        whole = device.empty((count, n), device.xp.float32)
        for start in range(0, count, device.tile_width):
            stop = min(start + device.tile_width, count)
            whole[start:stop, :] = self.formed(start, stop, device)
        return whole

    def tile(self, start: int, stop: int, device: Device) -> DeviceArray:
        """As `formed`, but from a copy of all the elements if there is room for one."""
        count, residuals = self._n_contrasts, self.residuals
        has_room = count * residuals.nbytes <= COPIES_BYTES or (count == 1 and device.is_gpu)
        if not (has_room and self.tested.size) or is_stored(residuals):
            return self.formed(start, stop, device)
        whole = self._own.get("whole", lambda: self._whole(device))
        return whole[start : min(stop, len(self.weights)), :]

    def multiplier(
        self, start: int, stop: int, device: Device
    ) -> Callable[[DeviceArray], DeviceArray]:
        """Multiplies float32 rows by some elements, whose observations are in their own order.

        A CPU multiplies the residuals and adds the rest afterwards, and so needs no second copy.
        """
        if device.is_gpu or not self.tested.size:
            elements = self.tile(start, stop, device)
            return lambda rows: device.products(rows, elements)
        by_part = self._own.get("by part", lambda: np.ascontiguousarray(self.weights.T, np.float32))
        weights = np.ascontiguousarray(by_part[:, start:stop])

        def multiply(rows: np.ndarray) -> np.ndarray:
            products = device.products(rows, self.residuals[start:stop])
            _complete(weights, (rows @ self.tested).astype(np.float32), products)
            return products

        return multiply
