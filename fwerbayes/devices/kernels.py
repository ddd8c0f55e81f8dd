"""Kernels: loops that are written once and compiled for either device.

A kernel is a flat function over preallocated arrays. It shares out its work with::

    for row in range(first_row(), n_rows, row_step()):
        for item in range(first_thread(), n_items, thread_step()):

or with the inner loop alone, or with a third loop, over planes, around them. The CPU makes these
passes one after another, and a GPU makes them at once, so passes that write to one place must use
the `atomic_` functions. A kernel may call NumPy's ufuncs and scalar types, ``min``, ``max`` and
other kernels. On a GPU a variable keeps the type of its first value, and a bare literal has 32
bits, so write ``np.float64(0)``. On the CPU an unsigned index is faster, since it cannot count from
the end. No variable may have a name that C++ reserves, such as ``signed``.
"""

from collections.abc import Callable
from functools import cached_property, partial
from types import FunctionType
from typing import Any

import numpy as np

from fwerbayes.devices.compilation import SEPARATE, compiled

# The most threads that a GPU runs as one block.
TEAM = 256


class Kernel:
    def __init__(self, function: Callable[..., Any], **cpu_options: Any) -> None:
        self.function = function
        self.cpu_options = cpu_options
        self.constants: dict[str, int] = {}
        self._variants: dict[tuple[tuple[str, int], ...], Kernel] = {}

    def given(self, **constants: int) -> "Kernel":
        """The kernel and its callees, compiled with other values for some module constants."""
        key = tuple(constants.items())
        if key not in self._variants:
            self._variants.setdefault(key, self._variant(constants))
        return self._variants[key]

    def _variant(self, constants: dict[str, int]) -> "Kernel":
        function = self.function
        used = {name: function.__globals__.get(name) for name in function.__code__.co_names}
        callees = [value for value in used.values() if isinstance(value, Kernel)]
        if not used.keys() & constants and all(each.given(**constants) is each for each in callees):
            return self
        variant = Kernel(function, **self.cpu_options)
        variant.constants = constants
        return variant

    def __call__(self, *arguments: Any) -> Any:
        return self.on_cpu(*arguments)

    def bound(self, compile_callee: Callable[["Kernel"], Any], xp: Any) -> Callable[..., Any]:
        """A copy of the function that sees one device's NumPy and kernels."""
        function = self.function
        names = {}
        for name, value in function.__globals__.items():
            if name in function.__code__.co_names or name.startswith("__"):
                if isinstance(value, Kernel):
                    value = compile_callee(value.given(**self.constants))
                names[name] = xp if value is np else self.constants.get(name, value)
        copy = FunctionType(function.__code__, names)
        # Numba's cache tells functions apart by name.
        copy.__qualname__ += "".join(f"_{value}" for value in self.constants.values())
        return copy

    @cached_property
    def on_cpu(self) -> Any:
        return compiled(self.bound(lambda callee: callee.on_cpu, np), **self.cpu_options)


def kernel(function: Callable[..., Any] | None = None, **cpu_options: Any) -> Any:
    """Use as ``@kernel``, or with Numba's options as ``@kernel(inline="always")``."""
    return partial(kernel, **cpu_options) if function is None else Kernel(function, **cpu_options)


# Most kernels can promise that their arrays are separate, and their callees are best inlined.
separate = kernel(**SEPARATE)
inner = kernel(forceinline=True, _nrt=False, no_cpython_wrapper=True)


@kernel(inline="always")
def first_thread() -> int:
    return 0


@kernel(inline="always")
def thread_step() -> int:
    return 1


@kernel(inline="always")
def first_row() -> int:
    return 0


@kernel(inline="always")
def row_step() -> int:
    return 1


@kernel(inline="always")
def first_plane() -> int:
    return 0


@kernel(inline="always")
def plane_step() -> int:
    return 1


@kernel(inline="always")
def wait_for_team() -> None:
    """Wait for the other threads of this row. The launch must give each row `TEAM` threads."""


@inner
def atomic_add(values: np.ndarray, index: int, amount: float) -> Any:
    """Add to an item of a 1D array. Returns what was there before."""
    before = values[index]
    values[index] = before + amount
    return before


@inner
def atomic_raise(values: np.ndarray, index: int, value: float) -> None:
    """Raise an item of a 1D float64 array to at least `value`."""
    values[index] = max(values[index], value)


@inner
def atomic_cas(values: np.ndarray, index: int, expected: int, value: int) -> Any:
    """Compare and swap: store an integer only where `expected` still stands. Returns what stood."""
    before = values[index]
    if before == expected:
        values[index] = value
    return before


@inner
def append_if(wanted: bool, items: np.ndarray, counts: np.ndarray, row: int, item: int) -> None:
    """Add to 1D `items`, which has `counts[row]` so far, and room for every one that is offered.

    The CPU writes the item in any case, which costs less than a branch that it cannot foresee.
    """
    place = np.uint32(counts[row])
    items[place] = item
    counts[row] = place + np.uint32(wanted)


@inner
def pair(lower: int, upper: int) -> np.uint64:
    """Two 32-bit halves as one word."""
    return np.uint64(np.uint32(upper)) << np.uint64(32) | np.uint64(np.uint32(lower))
