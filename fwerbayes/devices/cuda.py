"""An NVIDIA GPU, through CuPy."""

import os
import warnings
from functools import cache
from typing import Any

import numpy as np

from fwerbayes.devices.base import Device, DeviceArray
from fwerbayes.devices.kernels import Kernel, first_thread, kernel, thread_step

_WARP = 32


@cache
def on_gpu(source: Kernel, is_callee: bool = False) -> Any:
    """The kernel as `cupyx.jit` compiles it."""
    import cupy
    from cupyx import jit

    warnings.filterwarnings("ignore", r"cupyx\.jit\.rawkernel is experimental|Decorator kernel")

    def thread() -> Any:
        return jit.grid(1)

    def threads() -> Any:
        return jit.gridsize(1)

    function = {first_thread: thread, thread_step: threads}.get(source)
    bound = function or source.bound(lambda callee: on_gpu(callee, True), cupy)
    return jit.rawkernel(device=is_callee)(bound)


def widened(argument: Any) -> Any:
    """Python's numbers would reach a GPU with 32 bits."""
    return {int: np.int64, float: np.float64}.get(type(argument), lambda x: x)(argument)


@kernel
def _number_threads(numbers: np.ndarray) -> None:
    for thread in range(first_thread(), numbers.shape[0], thread_step()):
        numbers[thread] = thread


class Cuda(Device):
    """CuPy's current card. Creating it raises whatever error makes the card unusable."""

    is_gpu = True
    block_size = 32_768
    tile_rows = 32_768
    parallel_maps = 16_384

    def __init__(self) -> None:
        import cupy

        self.xp = cupy
        card = cupy.cuda.Device()
        self._number = card.id
        self.name = f"cuda ({cupy.cuda.runtime.getDeviceProperties(card.id)['name'].decode()})"
        self._probe()
        self.free_bytes = card.mem_info[0] + cupy.get_default_memory_pool().free_bytes()
        limit = cupy.get_default_memory_pool().get_limit()
        self.free_bytes = min(self.free_bytes, limit or self.free_bytes)

    def _probe(self) -> None:
        numbers = self.zeros(100, self.xp.int64)
        self.launch(_number_threads, 100, numbers)
        if self.fetch(numbers).tolist() != list(range(100)):
            raise RuntimeError("a trial kernel gave a wrong result")
        # TF32 keeps ten bits, and would round this to 1.
        nearly_one = self.put(np.eye(256, dtype=np.float32) * np.float32(1 + 2**-16))
        rounded = self.fetch(self.products(nearly_one, nearly_one))[0, 0] == 1
        if rounded or os.environ.get("CUPY_TF32", "0") not in ("", "0"):
            raise RuntimeError("it multiplies in TF32, which is too coarse; unset CUPY_TF32")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "xp"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        import cupy

        vars(self).update(state, xp=cupy)

    def activated(self) -> Any:
        return self.xp.cuda.Device(self._number)

    def put(self, array: np.ndarray) -> DeviceArray:
        return self.xp.asarray(np.ascontiguousarray(array))

    def fetch(self, array: DeviceArray) -> np.ndarray:
        return array.get()

    def products(self, rows: DeviceArray, elements: DeviceArray) -> DeviceArray:
        # Neighbouring threads then read neighbouring values.
        return (elements @ rows.T).T

    def _sort(self, keys: DeviceArray) -> None:
        keys.sort()

    def launch(self, kernel: Kernel, n_threads: int, *arguments: Any) -> None:
        # Blocks of one warp spread a few thousand threads over all the multiprocessors.
        grid = (max(-(-n_threads // _WARP), 1),)
        on_gpu(kernel)(grid, (_WARP,), tuple(map(widened, arguments)))
