"""What the algorithms need from a device, and the CPU's way of giving it."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from fwerbayes.devices.kernels import Kernel
from fwerbayes.devices.sorting import sorted_at_once, sorted_row_by_row

# An array that lives on a device. Code that handles one keeps to the array API standard.
DeviceArray = Any


class Device:
    """The CPU. A GPU overrides these members."""

    name = "cpu"
    is_gpu = False
    xp: Any = np
    # Fixed, because BLAS rounds differently by shape. A tile of products stays in the cache.
    block_size = 1024
    tile_rows = 1024
    tile_width = 256
    # What one worker may use for the maps that it holds at once.
    batch_bytes = 40 * 2**20
    # Maps whose clusters are found at the same time, each with its own scratch space.
    parallel_maps = 1
    # Known for a GPU only.
    free_bytes = 0

    def size_batches(self, spare_bytes: int) -> None:
        """Fit a GPU's batches to the memory that is left once the data are on it."""
        self.batch_bytes = spare_bytes // 2
        self.tile_width = max(min(spare_bytes // (32 * self.tile_rows), 4096), 16)

    def activated(self) -> AbstractContextManager[Any]:
        """Makes the device the current one of this thread."""
        return nullcontext()

    def put(self, array: np.ndarray) -> DeviceArray:
        return np.ascontiguousarray(array)

    def fetch(self, array: DeviceArray) -> np.ndarray:
        return array

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> DeviceArray:
        return self.xp.zeros(shape, dtype=dtype)

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> DeviceArray:
        return self.xp.empty(shape, dtype=dtype)

    def products(self, rows: DeviceArray, elements: DeviceArray) -> DeviceArray:
        """``rows @ elements.T``, laid out as suits a kernel that gives each row a thread."""
        return rows @ elements.T

    def sorted_by_upper_half(self, words: DeviceArray, counts: DeviceArray) -> DeviceArray:
        """The first `counts` uint64 of each row, ordered by bits 32 to 62. It spoils `words`."""
        if self.is_gpu:
            return sorted_at_once(words, counts, self)
        return sorted_row_by_row(words, counts)

    def sorted(self, values: DeviceArray) -> DeviceArray:
        """A 1D array in rising order. It is sorted in place, to spare memory."""
        values.sort()
        return values

    def view(self, array: DeviceArray, dtype: Any) -> DeviceArray:
        """The same memory, read as another type. The last axis changes to fit."""
        return array.view(dtype)

    def launch(self, kernel: Kernel, threads: int | tuple[int, ...], *arguments: Any) -> None:
        """Run a kernel on device arrays and plain numbers. `threads` are its loops' lengths."""
        kernel.on_cpu(*arguments)


CPU = Device()
