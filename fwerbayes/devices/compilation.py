"""The one place that turns a Python function into machine code."""

import hashlib
import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler import Compiler


def _callee_files(function: Callable[..., Any]) -> set[str]:
    """The source files of the compiled functions that `function` can reach."""
    files: set[str] = set()
    for value in list(function.__globals__.values()):
        if isinstance(value, numba.core.dispatcher.Dispatcher):
            files |= getattr(value, "source_files", set())
    return files


class _SeparateArrays(Compiler):
    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


# For a function that makes no array, and writes no memory that another of its arguments reads.
# LLVM vectorises stencils only with this promise, and views of rows then count no references.
SEPARATE: dict[str, Any] = {"pipeline_class": _SeparateArrays, "_nrt": False}


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile for the CPU with Numba, without the GIL, and cache on disk where that is possible.

    Use as ``@compiled``, or with Numba's options as ``@compiled(inline="always")``.
    """
    if function is None:
        return partial(compiled, **options)
    own_file = inspect.getfile(function)
    callee_files = _callee_files(function) - {own_file}
    if callee_files:
        # Numba's cache watches only the function's own file, but is keyed by its name.
        sources = b"".join(Path(file).read_bytes() for file in sorted(callee_files))
        function.__qualname__ += "_" + hashlib.sha256(sources).hexdigest()[:8]
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable.
        dispatcher = numba.njit(**options)(function)
    dispatcher.source_files = callee_files | {own_file}
    return dispatcher
