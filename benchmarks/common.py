"""Timing and printing, shared by the benchmarks and the validation runs."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path


def seconds(function: Callable[[], object], repeats: int = 1) -> float:
    """The shortest wall time of several calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def seconds_per_shuffle(run: Callable[..., object], count: int, total: int = 10_000) -> float:
    """Of a whole call with `total` shuffles, its pilot and all else that is done once included.

    Only `count` of the shuffles are run. They should fill several blocks for each worker.
    """
    run(n_resamples=16)  # Compiles.
    once = seconds(lambda: run(n_resamples=2))
    return once / total + (seconds(lambda: run(n_resamples=count)) - once) / (count - 2)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def reference_data() -> Path | None:
    """The folder of outside data, if there is one."""
    folder = os.environ.get("FWERBAYES_REFERENCE_DATA")
    return Path(folder) if folder else None
