"""A kernel as `cupyx.jit` compiles it. What `kernels` does in order, a GPU does at once."""

import warnings
from functools import cache
from typing import Any

from fwerbayes.devices import kernels
from fwerbayes.devices.kernels import Kernel

# CUDA has no atomic maximum of floats. As integers, the bits of positive ones rise with them, and
# those of negative ones fall.
_RAISE = """
__device__ inline void atomic_raise(double* item, double value) {
  if (!(value > *item)) return;
  long long bits = __double_as_longlong(value);
  if (bits >= 0) atomicMax((long long*)item, bits);
  else atomicMin((unsigned long long*)item, (unsigned long long)bits);
}
"""


@cache
def _primitives() -> dict[Kernel, Any]:
    from cupyx import jit
    from cupyx.jit import _compile, _cuda_types, _internal_types

    class Raise(_internal_types.BuiltinFunc):
        def call(self, env: Any, values: Any, index: Any, value: Any) -> Any:
            env.generated.add_code(_RAISE)
            item = _compile._indexing(values, index, env)
            return _internal_types.Data(
                f"atomic_raise(&{item.code}, {value.code})", _cuda_types.void
            )

    def first_thread() -> Any:
        return jit.blockIdx.x * jit.blockDim.x + jit.threadIdx.x

    def thread_step() -> Any:
        return jit.gridDim.x * jit.blockDim.x

    def first_row() -> Any:
        return jit.blockIdx.y * jit.blockDim.y + jit.threadIdx.y

    def row_step() -> Any:
        return jit.gridDim.y * jit.blockDim.y

    def first_plane() -> Any:
        return jit.blockIdx.z

    def plane_step() -> Any:
        return jit.gridDim.z

    def append_if(wanted: Any, items: Any, counts: Any, row: Any, item: Any) -> None:
        if wanted:
            items[jit.atomic_add(counts, row, 1)] = item

    written = first_thread, thread_step, first_row, row_step, first_plane, plane_step, append_if
    return {
        getattr(kernels, each.__name__): jit.rawkernel(device=True)(each) for each in written
    } | {
        kernels.atomic_add: jit.atomic_add,
        kernels.atomic_cas: jit.atomic_cas,
        kernels.atomic_raise: Raise(),
        kernels.wait_for_team: jit.syncthreads,
    }


@cache
def on_gpu(source: Kernel, is_callee: bool = False) -> Any:
    import cupy
    from cupyx import jit

    warnings.filterwarnings("ignore", r"cupyx\.jit\.rawkernel is experimental|Decorator \w+.* JIT")
    if source in _primitives():
        return _primitives()[source]
    bound = source.bound(lambda callee: on_gpu(callee, True), cupy)
    return jit.rawkernel(device=is_callee)(bound)
