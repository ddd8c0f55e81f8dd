"""Every kernel compiles to a cubin. This needs CuPy and NVRTC, but no card."""

import gc
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import fwerbayes as fb
from fwerbayes.bayes.priors import prior_names
from fwerbayes.devices import Kernel, first_thread, kernel, selection, thread_step
from tests.bayes.studies import volume_model
from tests.gpu.cases import CASES, run

cupy = pytest.importorskip("cupy")
core = pytest.importorskip("cuda.core")
pretend_module = pytest.importorskip("tests.gpu.pretend")
emulation = pytest.importorskip("tests.gpu.emulation")
pytestmark = pytest.mark.filterwarnings("ignore:.*(is experimental|Decorator kernel)")


def cubin(source, described):
    from cuda.pathfinder import find_nvidia_header_directory

    own = Path(cupy.__file__).parent / "_core/include"
    folders = [own, *(own / "cupy/_cccl" / name for name in ("libcudacxx", "cub", "thrust"))]
    options = core.ProgramOptions(
        arch="sm_90",
        std="c++17",
        include_path=[*map(str, folders), find_nvidia_header_directory("cudart")],
        define_macro="CUPY_JIT_MODE",
        device_as_default_execution_space=True,
    )
    code = '#include "cupy/complex.cuh"\n#include "cupy/carray.cuh"\n' + emulation.cuda_source(
        source, described
    )
    return core.Program(code, "c++", options).compile("cubin").code


def reachable(source):
    function = source.function
    callees = (function.__globals__.get(name) for name in function.__code__.co_names)
    return {function}.union(
        *(reachable(callee) for callee in callees if isinstance(callee, Kernel))
    )


def test_every_kernel_compiles(pretend):
    from fwerbayes.devices.cuda import _number_threads

    pretend.launch(_number_threads, 3, pretend.zeros(3, pretend.xp.int64))
    for case in CASES:
        run(case, "cuda")
    for prior in prior_names():
        fb.posterior(volume_model()[0], prior=prior, n_resamples=20, device="cuda")
    # One signature for each kernel; the others differ only in the arrays' layout.
    launched = dict(list(pretend_module.LAUNCHED))
    for source, described in launched.items():
        assert cubin(source, described).startswith(b"\x7fELF")
    defined = {
        found.function
        for found in gc.get_objects()
        if type(found) is Kernel and found.function.__module__.startswith("fwerbayes")
    }
    missed = defined - set().union(*map(reachable, launched))
    assert not [function.__qualname__ for function in missed]


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_the_generated_code_gives_the_cpus_answers(tmp_path, monkeypatch):
    device = emulation.EmulatedGpu(tmp_path)
    monkeypatch.setattr(selection, "open_gpu", lambda: device)
    for case in ("voxel", "clusters", "F", "tfce", "mixed"):
        found, expected = run(case, "cuda"), run(case, "cpu")
        for name in expected.variables:
            np.testing.assert_allclose(found.dataset[name], expected.dataset[name], rtol=1e-4)
    assert len(device.built) >= 8


@kernel
def allocating(values):
    for thread in range(first_thread(), values.shape[0], thread_step()):
        values[thread] = np.zeros(3).sum()


def test_a_planted_kernel_that_only_the_cpu_can_run_is_caught():
    allocating(np.ones(2))
    with pytest.raises(TypeError, match=r"np\.zeros|integer is required"):
        cubin(allocating, [(np.dtype(float), 1, True)])


def test_cupy_has_every_function_that_the_dense_code_calls():
    sources = [path.read_text() for path in Path(fb.__file__).parent.rglob("*.py")]
    called = {name for text in sources for name in re.findall(r"\bxp\.(\w+)", text)}
    assert {"take", "astype"} <= called
    assert not [name for name in called if not hasattr(cupy, name)]
