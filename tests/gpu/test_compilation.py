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
from fwerbayes.devices.cuda import probe
from fwerbayes.topology import clusters
from tests.bayes.studies import volume_model
from tests.gpu.cases import CASES, assert_agree, run

cupy = pytest.importorskip("cupy")
core = pytest.importorskip("cuda.core")
pretend_module = pytest.importorskip("tests.gpu.pretend")
emulation = pytest.importorskip("tests.gpu.emulation")
pytestmark = pytest.mark.filterwarnings("ignore:.*(is experimental|Decorator )")


def cubin(*sources):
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
    code = '#include "cupy/complex.cuh"\n#include "cupy/carray.cuh"\n'
    code += "".join(f"namespace k{i} {{\n{source}\n}}\n" for i, source in enumerate(sources))
    return core.Program(code, "c++", options).compile("cubin").code


def reachable(source):
    function = source.function
    callees = (function.__globals__.get(name) for name in function.__code__.co_names)
    return {function}.union(
        *(reachable(callee) for callee in callees if isinstance(callee, Kernel))
    )


def posterior(device, prior):
    return fb.posterior(volume_model()[0], prior=prior, n_resamples=20, device=device)


@pytest.fixture(scope="module")
def sources():
    """The C++ of every kernel that the cases launch, for each set of argument types."""
    device = pretend_module.PretendGpu()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(selection, "open_gpu", lambda: device)
        probe(device)
        for case in CASES:
            run(case, "cuda", 6)
        for prior in prior_names():
            posterior("cuda", prior)
    return {key: emulation.cuda_source(*key) for key in device.launched}


@pytest.fixture(scope="module")
def emulator(sources, tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("needs a C++ compiler")
    return emulation.EmulatedGpu(sources, tmp_path_factory.mktemp("emulation") / "kernels.so")


def test_every_kernel_compiles(sources):
    # One signature for each kernel; the others differ mostly in the arrays' layout.
    launched = {source: code for (source, _), code in sources.items()}
    assert cubin(*launched.values()).startswith(b"\x7fELF")
    defined = {
        found.function
        for found in gc.get_objects()
        if type(found) is Kernel and found.function.__module__.startswith("fwerbayes")
    }
    missed = defined - set().union(*map(reachable, launched))
    assert not [function.__qualname__ for function in missed]


@pytest.mark.parametrize(
    "case", ["voxel", "clusters", "F", "mixed", "large", "mesh", "gaps", "welch", "connectome"]
)
def test_threads_in_any_order_give_the_cpus_answers(emulator, monkeypatch, case):
    monkeypatch.setattr(selection, "open_gpu", lambda: emulator)
    assert_agree(run(case, "cuda", 6), run(case, "cpu", 6))


def test_threads_in_any_order_give_the_cpus_calibration(emulator, monkeypatch):
    monkeypatch.setattr(selection, "open_gpu", lambda: emulator)
    found, expected = (
        posterior(device, "mixture").values("null_max") for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_planted_race_is_caught(sources, emulator, monkeypatch, tmp_path):
    """Each atomic sum becomes a read, a pause and a write."""
    racy = "template <class T, class V> T atomicAdd(T* at, V value) {"
    racy += "T old = *at; give_way(READY); *at = old + value; return old; }\n"
    planted = {key: racy * (key[0] is clusters.connect) + code for key, code in sources.items()}
    device = emulation.EmulatedGpu(planted, tmp_path / "racy.so")
    monkeypatch.setattr(selection, "open_gpu", lambda: device)
    with pytest.raises(fb.DeviceError, match="disagree on 'extent"):
        run("clusters", "cuda", 6)


@kernel
def allocating(values):
    for thread in range(first_thread(), values.shape[0], thread_step()):
        values[thread] = np.zeros(3).sum()


def test_a_planted_kernel_that_only_the_cpu_can_run_is_caught():
    allocating(np.ones(2))
    with pytest.raises(TypeError, match=r"np\.zeros|integer is required"):
        cubin(emulation.cuda_source(allocating, [(np.dtype(float), 1, True)]))


def test_cupy_has_every_function_that_the_dense_code_calls():
    sources = [path.read_text() for path in Path(fb.__file__).parent.rglob("*.py")]
    called = {name for text in sources for name in re.findall(r"\bxp\.(\w+)", text)}
    assert {"take", "astype"} <= called
    assert not [name for name in called if not hasattr(cupy, name)]
