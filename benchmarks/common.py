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


def seconds_per_shuffle(run: Callable[..., object], budget: float, total: int = 10_000) -> float:
    """A whole call with `total` shuffles, its pilot and all that is done once included.

    If that would take more than about `budget` seconds, it is extrapolated from a shorter call.
    """
    count = min(64, total)
    run(n_resamples=count)  # Compiles.
    once = seconds(lambda: run(n_resamples=2))
    while True:
        spent = seconds(lambda n=count: run(n_resamples=n)) - once  # type: ignore[misc]
        if count == total or spent > budget / 2:
            return once / total + spent / (count - 2)
        # Powers of two share out evenly among workers.
        count = min(count * (8 if spent < budget / 8 else 2), total)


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
