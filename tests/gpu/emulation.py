"""Run the C++ that `cupyx.jit` generates on the CPU, with the threads interleaved at random.

This shows faults that Numba hides: races, and variables that have 32 bits on a GPU.
"""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np

from fwerbayes.devices.cuda import layout, widened
from fwerbayes.devices.translation import on_gpu
from tests.gpu.pretend import PretendGpu, describe, host


def cuda_source(kernel, described):
    """The C++ for arguments of these types."""
    from cupyx.jit import _compile, _cuda_typerules, _cuda_types

    types = [
        _cuda_types.CArray(*argument, True)
        if isinstance(argument, tuple)
        else _cuda_typerules.get_ctype_from_scalar("cuda", widened(argument(1)))
        for argument in described
    ]
    code = _compile.transpile(on_gpu(kernel)._func, ["__global__"], "cuda", types, _cuda_types.void)
    return re.sub(r'#include "cupy.*', "", code.code)


def _callable(number, code):
    """The kernel in its own namespace, and a function that calls it with a list of addresses."""
    name, parameters = re.search(r"__global__ void (\w+)\((.*)\) \{", code).groups()
    types = re.findall(r"\s*(CArray<.*?>|[\w ]+) \w+(?:,|$)", parameters)
    arguments = ", ".join(f"*({kind}*)a[{i}]" for i, kind in enumerate(types))
    call = f'extern "C" void run{number}(void** a) {{ k{number}::{name}({arguments}); }}'
    return f"namespace k{number} {{\n{code}\n}}\n{call}\n"


def _packed(argument):
    if np.isscalar(argument):
        return np.array(widened(argument))
    fields = np.zeros(9, np.int64)
    fields[0] = argument.ctypes.data
    fields[1 : 1 + argument.ndim], fields[5 : 5 + argument.ndim] = argument.shape, argument.strides
    return fields


def _types(described):
    """Without the arrays' layout, which the emulation reads from their strides."""
    return tuple(each[:2] if isinstance(each, tuple) else each for each in described)


class EmulatedGpu(PretendGpu):
    """`sources` maps (kernel, described arguments) to C++. They are compiled together."""

    def __init__(self, sources, path):
        super().__init__()
        unique = {
            (kernel, _types(described)): code for (kernel, described), code in sources.items()
        }
        text = Path(__file__).with_suffix(".hpp").read_text()
        text += "".join(_callable(*each) for each in enumerate(unique.values()))
        command = [
            "g++",
            "-std=c++17",
            "-shared",
            "-fPIC",
            "-Wl,-Bsymbolic",
            "-xc++",
            "-",
            "-o",
            path,
        ]
        subprocess.run(command, input=text, text=True, check=True)
        self.library, self.rng = ctypes.CDLL(str(path)), np.random.default_rng(0)
        self.built = {key: self.library[f"run{number}"] for number, key in enumerate(unique)}

    def launch(self, kernel, threads, *arguments):
        plain = [x if np.isscalar(x) else host(x) for x in arguments]
        packed, shape = [*map(_packed, plain)], np.array(layout(threads), np.uint32)
        pointers = (ctypes.c_void_p * len(packed))(*(each.ctypes.data for each in packed))
        order = self.rng.permutation(shape[0].prod()).astype(np.uint32)
        function = self.built[kernel, _types(map(describe, plain))]
        faults = self.library.launch(function, shape.ctypes, order.ctypes, pointers)
        assert not faults, f"{kernel.function.__name__} left an array, or split at a barrier"
