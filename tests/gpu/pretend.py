"""A GPU made of array-api-strict's second device, which refuses any mix with host arrays.

Kernels run on the CPU, and the types of their arguments are noted so that they can be compiled.
"""

from functools import partial
from types import SimpleNamespace

import array_api_strict as strict
import numpy as np

from fwerbayes.devices.gpu import Gpu

PLACE = strict.Device("device1")
_CREATING = ("zeros", "empty", "ones", "full", "arange", "asarray", "eye", "linspace")


def host(array):
    if not isinstance(array, type(strict.zeros(1))) or array.device != PLACE:
        raise TypeError(f"a {type(array).__name__} is not on the device")
    return array._array


def describe(argument):
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.ndim, argument.flags.c_contiguous
    return type(argument)


class PretendGpu(Gpu):
    name = "pretend gpu"
    block_size = 48
    tile_rows = 32
    parallel_maps = 5
    xp = SimpleNamespace(
        **{name: getattr(strict, name) for name in strict.__all__ if name not in _CREATING},
        **{name: partial(getattr(strict, name), device=PLACE) for name in _CREATING},
    )

    def __init__(self, free_bytes=2**32):
        super().__init__()
        self.free_bytes = free_bytes
        self.put_shapes, self.fetched_shapes, self.launched = [], [], {}

    def size_batches(self, spare_bytes):
        """Small and uneven, so that small studies take several batches and tiles."""
        self.batch_bytes, self.tile_width = 400_000, 100

    def put(self, array):
        self.put_shapes.append(array.shape)
        return super().put(array.copy())

    def fetch(self, array):
        self.fetched_shapes.append(array.shape)
        return host(array).copy()

    def empty(self, shape, dtype):
        return self.zeros(shape, dtype) + 77

    def sorted(self, values):
        return strict.sort(values)

    def view(self, array, dtype):
        return strict.asarray(host(array).view(host(self.zeros(0, dtype)).dtype), device=PLACE)

    def launch(self, kernel, threads, *arguments):
        plain = [x if np.isscalar(x) else host(x) for x in arguments]
        self.launched[kernel, tuple(map(describe, plain))] = None
        kernel.on_cpu(*plain)
