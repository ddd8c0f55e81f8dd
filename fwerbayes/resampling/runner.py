"""The runner: it alone owns threads, executors, progress, checkpoints and Ctrl-C."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from fwerbayes.devices.gpu import Gpu
from fwerbayes.errors import InputError, ShardFinished
from fwerbayes.resampling.checkpoint import Checkpoint
from fwerbayes.resampling.options import RunOptions
from fwerbayes.resampling.schemes import Draws, stream
from fwerbayes.resampling.threads import single_threaded_blas

Arrays = dict[str, np.ndarray]

# Blocks in flight on an executor, whose size is unknown and may grow.
_EXECUTOR_BACKLOG = 512
# One drives the card, one prepares the next block, and one can check the first on the CPU.
_GPU_THREADS = 3


@dataclass(frozen=True)
class Block:
    """Draws number `start` to `stop`, as a task receives them.

    `is_first` marks the first block that this run computes, whatever its shard or checkpoint.
    """

    start: int
    stop: int
    draws: Any
    seed: int = 0
    stopped: threading.Event | None = None
    is_first: bool = False

    def stream(self, number: int) -> np.random.Generator:
        """A generator for whatever else is random in draw `number` (from `start` to `stop`)."""
        return stream(self.seed, number)

    def stop_if_cancelled(self) -> None:
        """A task calls this a few times a second, so that Ctrl-C is prompt."""
        if self.stopped is not None and self.stopped.is_set():
            raise CancelledError


@dataclass(frozen=True)
class Job:
    """A function of one block, and the draws to map it over.

    The task returns named arrays. They are joined along their first axis in the order of the
    draws, or added up if their name is in `summed`. For executors and checkpoints the task must
    be picklable. `block_size` must not depend on the number of workers.

    `name` labels the progress bar and the job's part of a checkpoint. After every `check_every`
    draws (a multiple of `block_size`), `until` sees the arrays so far and may end the job.
    A checkpoint belongs to the draws and the task, or to `identity` in place of the task.
    """

    name: str
    task: Callable[[Block], Arrays]
    draws: Draws
    block_size: int
    summed: Collection[str] = ()
    until: Callable[[Arrays], bool] | None = None
    check_every: int = 100
    gpu: Gpu | None = None
    identity: object = None


@dataclass
class _Gathered:
    summed: Collection[str]
    parts: dict[str, list[np.ndarray]] = field(default_factory=dict)

    def add(self, arrays: Arrays) -> None:
        for name, array in arrays.items():
            parts = self.parts.setdefault(name, [])
            if name not in self.summed:
                parts.append(array)
            elif parts:
                parts[0] += array
            else:
                parts.append(array.astype(np.promote_types(array.dtype, np.int32)))

    def arrays(self) -> Arrays:
        return {name: np.concatenate(parts) for name, parts in self.parts.items()}


def _run_block(
    work: tuple[Callable[[Block], Arrays], Draws],
    start: int,
    stop: int,
    is_first: bool,
    stopped: threading.Event | None = None,
) -> Arrays:
    task, draws = work
    with single_threaded_blas():
        return task(Block(start, stop, draws.between(start, stop), draws.seed, stopped, is_first))


@contextmanager
def _submitter(job: Job, options: RunOptions) -> Iterator[tuple[Callable[..., Future], int]]:
    """A function that starts one block, and how many blocks to keep in flight."""
    work, executor = (job.task, job.draws), options.executor
    if executor is None:
        stopped = threading.Event()
        workers = _GPU_THREADS if job.gpu else options.workers
        with single_threaded_blas(), ThreadPoolExecutor(workers) as pool:
            try:
                yield partial(pool.submit, partial(_run_block, work, stopped=stopped)), 3 * workers
            finally:
                stopped.set()
    elif hasattr(executor, "scatter"):  # A Dask client, which can send the data just once.
        executor.wait_for_workers(1)
        (shared,) = executor.scatter([work], broadcast=True, hash=False)
        yield partial(executor.submit, _run_block, shared, pure=False), _EXECUTOR_BACKLOG
    else:
        yield partial(executor.submit, _run_block, work), 3 * options.workers


@contextmanager
def _progress(name: str, total: int, wanted: bool | None) -> Iterator[Callable[[int], object]]:
    if wanted is None:
        wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not wanted:
        yield lambda count: None
        return
    from tqdm import tqdm

    with tqdm(total=total, desc=name, unit=" draws", leave=False) as bar:
        yield bar.update


@contextmanager
def _releasing(gpu: Gpu | None) -> Iterator[None]:
    try:
        yield
    finally:
        if gpu:
            gpu.release()


def _run_job(job: Job, options: RunOptions, saved: Checkpoint | None) -> Arrays:
    count = job.draws.count
    spans = [(i, min(i + job.block_size, count)) for i in range(0, count, job.block_size)]
    if options.shard:
        spans = spans[options.shard[0] - 1 :: options.shard[1]]
    gathered, upcoming = _Gathered(job.summed), deque(spans)
    in_flight: deque[Future | Arrays] = deque()
    is_first = True
    with (
        _releasing(job.gpu),
        _progress(job.name, sum(b - a for a, b in spans), options.progress) as advance,
        _submitter(job, options) as (submit, backlog),
    ):
        try:
            for start, stop in spans:
                while upcoming and len(in_flight) < backlog:
                    span = upcoming.popleft()
                    found = saved.load(span[0]) if saved else None
                    in_flight.append(submit(*span, is_first) if found is None else found)
                    is_first &= found is not None
                arrays = in_flight.popleft()
                if not isinstance(arrays, dict):
                    arrays = arrays.result()
                    if saved:
                        saved.save(start, arrays)
                advance(stop - start)
                if options.shard:
                    continue
                gathered.add(arrays)
                if job.until and stop % job.check_every == 0 and job.until(gathered.arrays()):
                    break
        finally:
            for waiting in in_flight:
                if not isinstance(waiting, dict):
                    waiting.cancel()
    return gathered.arrays()


def _analysis(job: Job) -> object:
    identity = job.task if job.identity is None else job.identity
    return identity, job.draws, job.block_size, job.gpu is not None


def run_all(jobs: Sequence[Job], options: RunOptions) -> list[Arrays]:
    """Run jobs that do not depend on each other. They need different names."""
    if options.device == "cuda" and not all(job.gpu for job in jobs):
        raise InputError("This analysis runs on the CPU only. Use device='auto' or 'cpu'.")
    folder = options.checkpoint
    checkpoints = [Checkpoint(folder, job.name, _analysis(job)) if folder else None for job in jobs]
    results = [_run_job(job, options, saved) for job, saved in zip(jobs, checkpoints, strict=True)]
    if options.shard:
        raise ShardFinished(
            f"Shard {options.shard[0]}/{options.shard[1]} is saved in {folder}. "
            "When all shards are done, run the same analysis without a shard."
        )
    return results


def run(job: Job, options: RunOptions) -> Arrays:
    """Map the job's task over its blocks. How and where they run never changes the result."""
    return run_all([job], options)[0]
