"""An NVIDIA GPU, through CuPy."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fwerbayes.devices.base import Device, DeviceArray
from fwerbayes.devices.gpu import Gpu
from fwerbayes.devices.kernels import (
    TEAM,
    Kernel,
    atomic_add,
    atomic_raise,
    first_thread,
    kernel,
    thread_step,
)
from fwerbayes.devices.translation import on_gpu

# Beyond this many threads a card is full, and each takes a chunk of items in place of one.
_FULL = 2**21
_CHUNK = 8
_PROBING = 10_000
# Earlier ones can sort wrongly when memory runs out.
_LEAST_CUPY = 14, 1
# For the kernels' code and cuBLAS's workspace, which are not in CuPy's pool.
_RESERVE = 200 * 2**20
_MOST_BLOCKS = 65_535


def layout(threads: int | tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The grid and the block for a kernel's loops, innermost first."""
    lengths = [max(length, 1) for length in np.atleast_1d(threads).tolist()]
    planes, rows, items = [1, 1, *lengths][-3:]
    total = planes * rows * items
    width = min(1 << (items - 1).bit_length(), TEAM)
    if len(lengths) == 1:
        # A few long loops run best apart, since threads of a warp wait for each other's branches.
        width = min(max(items // 2048, 1), TEAM)
    height = TEAM // width if len(lengths) > 1 and total > _FULL // 16 else 1
    chunk = min(max(total // _FULL, 1), _CHUNK)
    blocks = -(-items // (width * chunk)), -(-rows // height), planes
    return (blocks[0], *(min(count, _MOST_BLOCKS) for count in blocks[1:])), (width, height, 1)


def widened(argument: Any) -> Any:
    """Python's numbers would reach a GPU with 32 bits."""
    return {int: np.int64, float: np.float64}.get(type(argument), lambda x: x)(argument)


@kernel
def _count_threads(count: np.ndarray, largest: np.ndarray) -> None:
    for thread in range(first_thread(), _PROBING, thread_step()):
        atomic_add(count, 0, 1)
        atomic_raise(largest, 0, np.float64(thread))


def probe(device: Device) -> None:
    """Raises whatever error makes a card unusable."""
    count, largest = device.zeros(1, device.xp.int32), device.zeros(1, device.xp.float64)
    device.launch(_count_threads, _PROBING, count, largest)
    if (device.fetch(count)[0], device.fetch(largest)[0]) != (_PROBING, _PROBING - 1):
        raise RuntimeError("a trial kernel gave a wrong result")
    # TF32 keeps ten bits, and would round this to 1.
    nearly_one = device.put(np.eye(256, dtype=np.float32) * np.float32(1 + 2**-16))
    rounded = device.fetch(device.products(nearly_one, nearly_one))[0, 0] == 1
    if rounded or os.environ.get("CUPY_TF32", "0") not in ("", "0"):
        raise RuntimeError("it multiplies in TF32, which is too coarse; unset CUPY_TF32")


class Cuda(Gpu):
    """CuPy's current card. Creating it raises whatever error makes the card unusable."""

    def __init__(self) -> None:
        super().__init__()
        import cupy

        if tuple(map(int, cupy.__version__.split(".")[:2])) < _LEAST_CUPY:
            raise RuntimeError(f"CuPy {cupy.__version__} is too old; it needs 14.1 or later")
        card, pool = cupy.cuda.Device(), cupy.get_default_memory_pool()
        self.number = card.id
        model = cupy.cuda.runtime.getDeviceProperties(card.id)["name"].decode()
        self.name = f"cuda:{card.id} ({model})"
        probe(self)
        self.release()
        self.free_bytes = card.mem_info[0] - _RESERVE
        if pool.get_limit():
            self.free_bytes = min(self.free_bytes, pool.get_limit() - pool.used_bytes())

    @property
    def xp(self) -> Any:
        import cupy

        return cupy

    @contextmanager
    def at_work(self) -> Iterator[None]:
        with self.xp.cuda.Device(self.number), super().at_work():
            yield

    def release(self) -> None:
        """CuPy's pool would otherwise keep the memory from other programs."""
        super().release()
        with self.xp.cuda.Device(self.number):
            self.xp.get_default_memory_pool().free_all_blocks()
            self.xp.get_default_pinned_memory_pool().free_all_blocks()

    def fetch(self, array: DeviceArray) -> np.ndarray:
        return array.get()

    def launch(self, kernel: Kernel, threads: int | tuple[int, ...], *arguments: Any) -> None:
        on_gpu(kernel)(*layout(threads), tuple(map(widened, arguments)))
