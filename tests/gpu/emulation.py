"""Run the C++ that `cupyx.jit` generates on the CPU, one GPU thread after another.

This shows faults that Numba hides, such as a variable that has 32 bits on the GPU.
"""

import ctypes
import re
import subprocess

import numpy as np

from fwerbayes.devices.cuda import on_gpu, widened
from tests.gpu.pretend import PretendGpu, describe, host

_CUDA_ON_THE_HOST = """
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <tuple>
#define __device__
#define __global__
#define STD std
using std::isnan; using std::sqrt; using std::copysign; using std::pow; using std::ptrdiff_t;
template <class A, class B> auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> auto max(A a, B b) { return a > b ? a : b; }
long long _floor_divide(long long a, long long b) { return (long long)std::floor(1.0 * a / b); }
static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
template <class T, int N, bool, bool> struct CArray {
  char* data; ptrdiff_t shape[4], strides[4];
  auto get_shape() const { return std::make_tuple(shape[0], shape[1], shape[2]); }
  template <class I> T& _indexing(I index) {
    char* at = data; int axis = 0;
    auto step = [&](ptrdiff_t i) {
      if (i < 0 || i >= shape[axis]) abort();
      at += i * strides[axis++];
    };
    std::apply([&](auto... i) { (step(i), ...); }, index);
    return *(T*)at;
  }
  T& operator[](ptrdiff_t i) { return _indexing(std::make_tuple(i)); }
};
"""


def cuda_source(kernel, described):
    """The C++ for arguments of these types."""
    from cupyx.jit import _compile, _cuda_typerules, _cuda_types

    types = [
        _cuda_types.CArray(*argument, True)
        if isinstance(argument, tuple)
        else _cuda_typerules.get_ctype_from_scalar("cuda", widened(argument(1)))
        for argument in described
    ]
    attributes = ['extern "C"', "__global__"]
    return _compile.transpile(
        on_gpu(kernel)._func, attributes, "cuda", types, _cuda_types.void
    ).code


def _build(code, path):
    name, parameters = re.search(r"__global__ void (\w+)\((.*)\) \{", code).groups()
    types = re.findall(r"\s*(CArray<.*?>|[\w ]+) \w+(?:,|$)", parameters)
    arguments = ", ".join(f"*({kind}*)a[{i}]" for i, kind in enumerate(types))
    grid = f"""extern "C" void run(unsigned blocks, void** a) {{
      blockDim.x = 32; gridDim.x = blocks;
      for (unsigned i = 32 * blocks; i--;) {{
        blockIdx.x = i / 32; threadIdx.x = i % 32; {name}({arguments});
      }}
    }}"""
    source = _CUDA_ON_THE_HOST + re.sub(r'#include "cupy.*', "", code) + grid
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "-x", "c++", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return ctypes.CDLL(str(path)).run


def _packed(argument):
    if np.isscalar(argument):
        return np.array(widened(argument))
    fields = np.zeros(9, np.int64)
    fields[0] = argument.ctypes.data
    fields[1 : 1 + argument.ndim], fields[5 : 5 + argument.ndim] = argument.shape, argument.strides
    return fields


class EmulatedGpu(PretendGpu):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.built = folder, {}

    def launch(self, kernel, n_threads, *arguments):
        plain = [x if np.isscalar(x) else host(x) for x in arguments]
        if kernel not in self.built:
            described = tuple(map(describe, plain))
            path = self.folder / f"{len(self.built)}.so"
            self.built[kernel] = described, _build(cuda_source(kernel, described), path)
        packed = [*map(_packed, plain)]
        pointers = (ctypes.c_void_p * len(packed))(*(each.ctypes.data for each in packed))
        self.built[kernel][1](-(-n_threads // 32), pointers)
