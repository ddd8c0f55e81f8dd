"""Which device runs an analysis."""

import time
from collections.abc import Callable, Sequence

from fwerbayes.devices import CPU, Device, select_device
from fwerbayes.devices.gpu import Gpu
from fwerbayes.errors import InputError
from fwerbayes.provenance import DeviceUsed
from fwerbayes.resampling.checkpoint import agreed_device
from fwerbayes.resampling.gpu_checks import N_CHECKED, Task, checked
from fwerbayes.resampling.options import RunOptions
from fwerbayes.resampling.runner import Block, Job
from fwerbayes.resampling.threads import single_threaded_blas

# With no more blocks than this for each of the CPU's workers, timing would cost what it could save.
_FEWEST_BLOCKS = 2


def _seconds_each(job: Job) -> float:
    """For one draw of a whole block. A few draws go first, to compile and to send the data."""
    with single_threaded_blas():
        for count in (N_CHECKED, job.block_size):
            start, stop = time.perf_counter(), min(count, job.draws.count)
            job.task(Block(0, stop, job.draws.between(0, stop), job.draws.seed))
    return (time.perf_counter() - start) / stop


class Placement:
    """The `device` of an analysis that keeps `resident_bytes` on it, and why it is `used`.

    With "auto", a GPU is only a candidate until the first job has been timed on both. The first
    run to write to a checkpoint decides for all its shards and resumed runs.

    The runner gives back a GPU's memory after each job. Where tasks hold arrays of their own on
    it, use the placement in a ``with`` that outlasts them.
    """

    def __init__(self, run: RunOptions, resident_bytes: int) -> None:
        self._run, remote = run, run.executor is not None
        self._is_open = run.device == "auto"
        self.device, self.used = select_device(run.device, resident_bytes, remote=remote)
        self._candidate = self.device
        if self._is_open and run.checkpoint:
            self._follow(agreed_device(run.checkpoint))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        if isinstance(self._candidate, Gpu):
            self._candidate.release()

    def _use_cpu(self, reason: str) -> None:
        if self.device.is_gpu:
            self.device, self.used = CPU, DeviceUsed("cpu", reason)

    def _follow(self, agreed: str | None) -> None:
        self._is_open &= agreed is None
        if agreed == "cpu":
            self._use_cpu("the checkpoint was begun on it")
        elif agreed == "cuda" and not self.device.is_gpu:
            cause = f" ({self.used.fallback})" if self.used.fallback else ""
            raise InputError(
                f"The checkpoint {self._run.checkpoint} was begun on a GPU, and this run has "
                f"none{cause}. Run it on a machine with a card, or give a new folder."
            )

    def _objection(self, on_gpu: Job, on_cpu: Job) -> str | None:
        workers = self._run.workers
        if on_cpu.draws.count <= _FEWEST_BLOCKS * workers * on_cpu.block_size:
            return "the run is too short to gain from the GPU"
        assert on_gpu.gpu
        try:
            is_faster = _seconds_each(on_gpu) < _seconds_each(on_cpu) / workers
        finally:
            on_gpu.gpu.release()
        return None if is_faster else f"it was timed as faster than {on_gpu.gpu.name}"

    def job(
        self,
        make: Callable[[Device], Job],
        references: Callable[[], Sequence[Task]],
        tolerance: float = 1e-4,
    ) -> Job:
        """The job that `make` gives for the device. On a GPU it is `checked` by `references`."""
        gpu, run, on_gpu, on_cpu = self.device, self._run, None, None
        if isinstance(gpu, Gpu):
            on_gpu = checked(make(gpu), gpu, references(), tolerance)
            if self._is_open and (objection := self._objection(on_gpu, on_cpu := make(CPU))):
                self._use_cpu(objection)
        if run.checkpoint:
            agreed = agreed_device(run.checkpoint, "cuda" if self.device.is_gpu else "cpu")
            if self._is_open:
                if agreed == "cuda" and on_gpu:  # Another shard has timed it differently.
                    self.device, self.used = gpu, DeviceUsed(gpu.name)
                self._follow(agreed)
        self._is_open = False
        return on_gpu if on_gpu and self.device.is_gpu else on_cpu or make(CPU)
