"""What the algorithms need from a device, and the CPU's way of giving it."""

from typing import Any

import numpy as np

from fwerbayes.devices.kernels import Kernel
from fwerbayes.devices.sorting import sorted_row_by_row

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

    def pass_bytes(self, data_bytes: int) -> int:
        """What a worker may use for the shuffles that share one pass over so much data.

        Large data are slow to go through, above all on a disk. Their size alone decides, so that
        the batches, and with them the rounding, are the same wherever the data are.
        """
        if self.is_gpu:
            return self.batch_bytes
        return max(self.batch_bytes, min(data_bytes // 16, 320 * 2**20))

    def put(self, array: np.ndarray) -> DeviceArray:
        return np.ascontiguousarray(array)

    def fetch(self, array: DeviceArray) -> np.ndarray:
        return array

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> DeviceArray:
        return self.xp.zeros(shape, dtype=dtype)

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> DeviceArray:
        return self.xp.empty(shape, dtype=dtype)

    def products(self, rows: DeviceArray, elements: DeviceArray) -> DeviceArray:
        return rows @ elements.T

    def sorted_by_upper_half(self, words: DeviceArray, counts: DeviceArray) -> DeviceArray:
        """The first `counts` uint64 of each row, ordered by upper half. It spoils `words`."""
        return sorted_row_by_row(words, counts)

    def view(self, array: DeviceArray, dtype: Any) -> DeviceArray:
        """The same memory, read as another type. The last axis changes to fit."""
        return array.view(dtype)

    def launch(self, kernel: Kernel, threads: int | tuple[int, ...], *arguments: Any) -> None:
        """Run a kernel on device arrays and plain numbers. `threads` are its loops' lengths."""
        kernel.on_cpu(*arguments)


CPU = Device()
