"""Whole batches of t or F maps as z, by interpolation."""

from functools import lru_cache

import numpy as np

from fwerbayes.devices import Device, DeviceArray
from fwerbayes.distributions import to_z

# The grid is even in log(1 + |statistic|), and fine enough for an error below 1e-6.
_PER_UNIT = 1024
_SPAN = 60


@lru_cache(maxsize=16)
def _table(kind: str, df: tuple[float, ...]) -> np.ndarray:
    """Rows of (value, rise to the next value)."""
    z = to_z(np.expm1(np.arange(_SPAN * _PER_UNIT + 2) / _PER_UNIT), kind, df)
    z = np.maximum(z, -10)
    return np.array([z[:-1], np.diff(z)], np.float32)


def z_maps(maps: DeviceArray, kind: str, df: tuple[float, ...], device: Device) -> DeviceArray:
    """An F below its median, whose z is negative, becomes 0."""
    xp, table = device.xp, device.put(_table(kind, df))
    places = xp.reshape(xp.clip(xp.log1p(xp.abs(maps)), None, float(_SPAN)) * _PER_UNIT, (-1,))
    whole = xp.floor(places)
    index = xp.astype(whole, xp.int64)
    z = xp.take(table[0, :], index) + xp.take(table[1, :], index) * (places - whole)
    return xp.reshape(xp.clip(z, 0.0, None), maps.shape) * xp.sign(maps)
