"""The keywords of everything that resamples."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from fwerbayes.errors import InputError, UnknownKeyword, check_choice, check_count, listing

MAX_WORKERS = 4096


class RunKeywords(TypedDict, total=False):
    """For ``**options: Unpack[RunKeywords]``; `RunOptions.of` says what each one means."""

    rng: int | np.random.Generator | None
    device: str
    workers: int | None
    executor: Any
    checkpoint: str | os.PathLike[str] | None
    shard: str | tuple[int, int] | None
    progress: bool | None


def available_cores() -> int:
    """The cores that this process may use, given its affinity and any container quota."""
    from joblib import cpu_count

    return int(cpu_count())


def _seed(rng: int | np.random.Generator | None) -> int:
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**63))
    return check_count("rng", rng, 0, 2**63 - 1)


def _shard(shard: str | tuple[int, int]) -> tuple[int, int]:
    text = "/".join(map(str, shard)) if isinstance(shard, tuple | list) else str(shard)
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"shard={shard!r} is not allowed. Give 'i/n', with i from 1 to n.")
    return int(match[1]), int(match[2])


def _folder(checkpoint: Any, rng: object) -> Path:
    if not isinstance(checkpoint, str | os.PathLike) or not os.fspath(checkpoint):
        raise InputError(f"checkpoint={checkpoint!r} is not allowed. Give the path of a folder.")
    if rng is None:
        raise InputError("With rng=None no later run could use the checkpoint. Give a seed.")
    return Path(checkpoint).expanduser()


@dataclass(frozen=True)
class RunOptions:
    """The checked options of a run. Only the seed and the device can change a result.

    Attributes
    ----------
    seed : int
        What ``rng`` gave.
    device, workers, executor, checkpoint, shard, progress
        As given to `of`, with the number of workers filled in.

    Examples
    --------
    >>> from fwerbayes.resampling import RunOptions
    >>> RunOptions.of(rng=7, workers=2).seed
    7
    """

    seed: int
    device: str
    workers: int
    executor: Any
    checkpoint: Path | None
    shard: tuple[int, int] | None
    progress: bool | None

    @classmethod
    def of(
        cls,
        *,
        rng: int | np.random.Generator | None = 0,
        device: str = "auto",
        workers: int | None = None,
        executor: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        shard: str | tuple[int, int] | None = None,
        progress: bool | None = None,
        **unknown: Any,
    ) -> "RunOptions":
        """Check the keywords that everything that resamples takes.

        Parameters
        ----------
        rng : int, numpy.random.Generator or None
            A seed, a generator to take one from, or None for a fresh one.
        device : {"auto", "cpu", "cuda"}
            "auto" takes a GPU if there is one and it is faster.
        workers : int, optional
            Threads; by default, and for -1, the cores that this process may use. With a
            ``concurrent.futures`` executor, how many of its workers to keep busy.
        executor : optional
            A ``concurrent.futures`` executor or a Dask client, in place of the threads.
        checkpoint : path, optional
            A folder for finished blocks, from which a stopped run resumes.
        shard : str, optional
            "i/n" fills the i-th of n parts of the checkpoint, then raises `ShardFinished`.
        progress : bool, optional
            Show a bar; by default only in a terminal or notebook.
        **unknown
            Any other keyword is refused.

        Returns
        -------
        RunOptions

        Examples
        --------
        >>> from fwerbayes.resampling import RunOptions
        >>> RunOptions.of(checkpoint="blocks", shard="2/8").shard
        (2, 8)
        """
        if unknown:
            raise UnknownKeyword(
                f"There is no option {listing(unknown)}. See the function's help for its own; "
                f"those of the run are {', '.join(RunKeywords.__annotations__)}."
            )
        check_choice("device", device, ("auto", "cpu", "cuda"))
        if executor is not None and not hasattr(executor, "submit"):
            raise InputError(
                f"executor={executor!r} has no submit method. "
                "Give a concurrent.futures executor or a Dask client."
            )
        if shard is not None and checkpoint is None:
            raise InputError("A shard saves its work in a checkpoint. Give a checkpoint folder.")
        if workers is None or workers == -1:
            workers = available_cores()
        return cls(
            _seed(rng),
            device,
            check_count("workers", workers, 1, MAX_WORKERS),
            executor,
            None if checkpoint is None else _folder(checkpoint, rng),
            None if shard is None else _shard(shard),
            progress,
        )
