"""Lets real CuPy run with no card, by answering for CUDA. Import it first, in a process of its own.

CuPy's arrays, memory pool, checks of types and shapes, and `cupyx.jit` all work. Nothing is
compiled or computed, and whatever is read from the card is zero. `card` records what was asked.

CuPy's compiled modules find each other's functions in a table, `__pyx_capi__`, as they are
imported. So the answers go into the tables of the two lowest modules before the rest is loaded.
"""

import ctypes
import itertools
import os
import re
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from unittest import mock

os.environ["CUPY_ACCELERATORS"] = ""  # CUB would call CUDA directly.


@dataclass
class Card:
    size: int = 0
    allocations: dict = field(default_factory=dict)
    launches: Counter = field(default_factory=Counter)
    most_threads: dict = field(default_factory=lambda: defaultdict(int))
    most_in_use: int = 0


card = Card()
_addresses, _names, _alive = itertools.count(2**40, 2**38), [], []
_DEVICE_TO_HOST, _COMPUTE_CAPABILITY, _MOST_THREADS_IN_A_BLOCK = 2, 75, 1024


def _allocate(size):
    card.allocations[address := next(_addresses)] = size
    return address


def _allocate_on_host(size, flags):
    _alive.append(memory := ctypes.create_string_buffer(size))
    return ctypes.addressof(memory)


def _copy(target, source, size, direction, stream=None):
    if direction == _DEVICE_TO_HOST:
        ctypes.memset(target, 0, size)


def _find_function(module, name):
    _names.append(name)
    return len(_names)


def _count(name, threads):
    card.launches[name] += 1
    card.most_threads[name] = max(card.most_threads[name], threads)
    card.most_in_use = max(card.most_in_use, cupy.get_default_memory_pool().used_bytes())


def _launch(function, *numbers):
    grid, block = numbers[:3], numbers[3:6]
    in_block = block[0] * block[1] * block[2]
    is_legal = min(numbers[:6]) > 0 and max(grid[1:]) < 2**16 and in_block <= 1024
    _count(_names[function - 1] if is_legal else "illegal", grid[0] * grid[1] * grid[2] * in_block)


def _c_type(declared):
    if re.match("PyObject|struct __pyx_obj", declared):
        return ctypes.py_object
    is_wide = re.search(r"\*|intptr_t|size_t", declared)
    return ctypes.c_int64 if is_wide else ctypes.c_int


def _answer(module, **answers):
    """Each answer is a function, or the value to return."""
    python = ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("PyCapsule_GetName", python))
    wrap = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", python))
    for name, answer in answers.items():
        function = answer if callable(answer) else lambda *_, value=answer: value
        setattr(module, name, function)
        if original := module.__pyx_capi__.get(name):
            result, _, listed = ctypes.string_at(name_of(original)).decode()[:-1].partition("(")
            # Cython's own arguments come last, so a C function can leave them out.
            given = [each for each in listed.split(", ") if not re.search("^void$|skip|opt_", each)]
            callback = ctypes.PYFUNCTYPE(_c_type(result), *map(_c_type, given))(function)
            _alive.append((original, callback))
            module.__pyx_capi__[name] = wrap(callback, name_of(original), None)


def _install():
    from cupy_backends.cuda.api import driver

    _answer(driver, ctxGetCurrent=1, moduleGetFunction=_find_function, launchKernel=_launch)
    _answer(driver, funcGetAttribute=_MOST_THREADS_IN_A_BLOCK)
    from cupy_backends.cuda.api import runtime

    version = driver.get_build_version()
    silent = """setDevice freeHost memset memsetAsync streamSynchronize deviceSynchronize
        eventDestroy eventRecord eventSynchronize _ensure_context"""
    _answer(runtime, **dict.fromkeys(silent.split()))
    _answer(runtime, getDevice=0, streamIsCapturing=0, eventQuery=0, pointerGetMemoryType=0)
    _answer(runtime, getDeviceCount=1, eventCreate=1, eventCreateWithFlags=1)
    _answer(runtime, driverGetVersion=version, runtimeGetVersion=version)
    _answer(
        runtime,
        _getCUDAMajorVersion=version // 1000,
        deviceGetAttribute=lambda which, _: 9 * (which == _COMPUTE_CAPABILITY),
        getDeviceProperties={"name": b"no card"},
        pointerGetAttributes=lambda address: runtime.PointerAttributes(0, 0, 0, 0),
        memGetInfo=lambda: (card.size - sum(card.allocations.values()), card.size),
        malloc=_allocate,
        free=lambda address: card.allocations.pop(address),
        hostAlloc=_allocate_on_host,
        memcpy=_copy,
        memcpyAsync=_copy,
    )


class _Blas:
    """cuBLAS: every constant is 1, and every product counts as a launch."""

    def __getattr__(self, name):
        if "gemm" in name:
            return lambda *arguments: _count("gemm", 0)
        if name.startswith("__"):
            raise AttributeError(name)
        return 1 if name.isupper() else lambda *arguments: 130_000


_install()
import cupy  # noqa: E402
import cupy_backends.cuda.libs  # noqa: E402


def _sort(dtype, data, keys, shape, *options):
    """Thrust's radix sort takes a second buffer from the pool."""
    spare = cupy.empty(shape, dtype)
    _count("sort", spare.size)


cupy_backends.cuda.libs.cublas = sys.modules["cupy_backends.cuda.libs.cublas"] = _Blas()
cupy.cuda.thrust.sort = _sort
mock.patch.object(
    cupy.cuda.compiler, "_compile_module_with_cache", lambda *_, **__: cupy.cuda.Module()
).start()
