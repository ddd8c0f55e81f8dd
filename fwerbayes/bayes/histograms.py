"""Count each shuffled map's t values in bins that widen with t."""

import numpy as np

from fwerbayes.devices import Device, DeviceArray, first_thread, thread_step
from fwerbayes.devices.kernels import atomic_add, first_row, row_step, separate

# The bins are even in 1 / (t + _KNEE), so that a fixed number of them holds any t.
_KNEE = 4.0


@separate
def _count_bins(places: np.ndarray, counts: np.ndarray, n_maps: int, n_elements: int) -> None:
    for row in range(first_row(), n_maps, row_step()):
        for element in range(first_thread(), n_elements, thread_step()):
            atomic_add(counts[row], places[row, element], 1)


def count_sizes(t: DeviceArray, n_bins: int, device: Device) -> np.ndarray:
    """(maps x `n_bins` + 1), from the largest |t| down. `n_bins` is at most 255."""
    xp = device.xp
    shifted = xp.abs(t)
    shifted += _KNEE
    places = xp.astype((_KNEE * n_bins) / shifted, xp.uint8)
    counts = device.zeros((places.shape[0], n_bins + 1), xp.int32)
    device.launch(_count_bins, places.shape, places, counts, *places.shape)
    return device.fetch(counts)


def size_at(places: np.ndarray, n_bins: int) -> np.ndarray:
    """The |t| at these places among the bins: bin i lies between i and i + 1."""
    return np.abs(_KNEE * n_bins / places - _KNEE)
