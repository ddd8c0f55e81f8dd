"""Whole batches of t or F maps as z, by interpolation."""

from functools import lru_cache

import numpy as np

from fwerbayes.devices import Device, DeviceArray
from fwerbayes.devices.kernels import first_row, first_thread, row_step, separate, thread_step
from fwerbayes.distributions import to_z

# The grid has the float32 numbers whose last 13 bits are 0, so a value's other bits are its place.
# With 1,024 points to each doubling, the error is below 1e-6.
_SHIFT = 13
_STEP = 1 << _SHIFT
# The bits of 2 ** -20 and of 2 ** 80.
_LOWEST, _HIGHEST = (127 - 20) << 23, (127 + 80) << 23


@lru_cache(maxsize=16)
def _table(kind: str, df: tuple[float, ...]) -> np.ndarray:
    grid = np.arange(_LOWEST, _HIGHEST + 2 * _STEP, _STEP, dtype=np.int32).view(np.float32)
    z = np.maximum(to_z(grid.astype(np.float64), kind, df), -10).astype(np.float32)
    z[0] = 0
    return z


@separate
def _interpolate(bits: np.ndarray, table: np.ndarray, z: np.ndarray) -> None:
    for row in range(first_row(), z.shape[0], row_step()):
        for column in range(first_thread(), z.shape[1], thread_step()):
            with_sign = bits[row, column]
            above = min(max(with_sign & 0x7FFFFFFF, _LOWEST), _HIGHEST) - _LOWEST
            share = np.float32(above & (_STEP - 1)) * np.float32(1 / _STEP)
            low, high = table[np.uint32(above >> _SHIFT)], table[np.uint32((above >> _SHIFT) + 1)]
            size = max(low + (high - low) * share, np.float32(0))
            z[row, column] = size * np.float32(1 + 2 * (with_sign >> 31))


def z_maps(maps: DeviceArray, kind: str, df: tuple[float, ...], device: Device) -> DeviceArray:
    """For float32 (maps x elements). An F below its median, whose z is negative, becomes 0."""
    xp, table = device.xp, device.put(_table(kind, df))
    z = device.empty(maps.shape, xp.float32)
    device.launch(_interpolate, maps.shape, device.view(maps, xp.int32), table, z)
    return z
