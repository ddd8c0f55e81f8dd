"""A job on a GPU gives a checked result or none."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fwerbayes.devices import DeviceCache
from fwerbayes.devices.gpu import Gpu
from fwerbayes.errors import DeviceError
from fwerbayes.resampling.runner import Arrays, Block, Job

Task = Callable[[Block], Arrays]

N_CHECKED = 4
_REMEDY = "There is no result. Use device='cpu'."


def _part(block: Block, start: int, stop: int) -> Block:
    draws = block.draws[start:stop]
    return replace(block, start=block.start + start, stop=block.start + stop, draws=draws)


@dataclass(frozen=True)
class _CheckedTask:
    task: Task
    device: Gpu
    references: Sequence[Task]
    summed: Collection[str]
    tolerance: float
    # A pickle forgets it, so each worker of an executor checks its own card.
    passed: DeviceCache = field(default_factory=DeviceCache)

    def _within_memory(self, block: Block) -> Arrays:
        count = block.stop - block.start
        try:
            with self.device.at_work():
                return self.task(block)
        except MemoryError:
            if count == 1:
                raise DeviceError(f"{self.device.name} ran out of memory. {_REMEDY}") from None
        except RuntimeError as error:
            raise DeviceError(f"{self.device.name} failed: {error}. {_REMEDY}") from error
        first = self._within_memory(_part(block, 0, count // 2))
        second = self._within_memory(_part(block, count // 2, count))
        return {
            name: a + second[name] if name in self.summed else np.concatenate([a, second[name]])
            for name, a in first.items()
        }

    def _check(self, block: Block, arrays: Arrays) -> None:
        count = min(N_CHECKED, block.stop - block.start)
        few = _part(block, 0, count)
        found = {name: array[:count] for name, array in arrays.items()}
        if sums := [name for name in arrays if name in self.summed]:
            again = self._within_memory(few)
            found |= {name: again[name] for name in sums}
        expected = [reference(few) for reference in self.references]
        for name, values in found.items():
            bounds = np.array([answer[name] for answer in expected], np.float64)
            margin = self.tolerance * (np.abs(np.nan_to_num(bounds)).max(axis=0) + 0.1)
            low, high = bounds.min(axis=0) - margin, bounds.max(axis=0) + margin
            if not np.all((values >= low) & (values <= high)):
                raise DeviceError(
                    f"{self.device.name} and the CPU disagree on {name!r} from shuffle "
                    f"{block.start + 1:,}. {_REMEDY}"
                )

    def __call__(self, block: Block) -> Arrays:
        arrays = self._within_memory(block)
        if block.is_first:
            # Blocks are saved in order, so none is kept before this one has passed.
            self._check(block, arrays)
        else:
            self.passed.get("check", lambda: self._check(block, arrays))
        return arrays


def checked(job: Job, gpu: Gpu, references: Sequence[Task], tolerance: float) -> Job:
    """Check the first draws of each run against the CPU, and split blocks that run out of memory.

    `references` are the same task on the CPU. Where rounding can move a value across a threshold,
    give a task for each side of it: the GPU's values must lie between theirs.
    """
    task = _CheckedTask(job.task, gpu, references, job.summed, tolerance)
    task.passed.get("check", lambda: None)
    # The GPU's own task holds the card's name and free memory, which differ between shards.
    identity = references if job.identity is None else job.identity
    return replace(job, task=task, gpu=gpu, identity=identity)
