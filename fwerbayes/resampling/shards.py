"""Let a shard do its part of several analyses before it stops."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from fwerbayes.errors import ShardFinished

Outcome = TypeVar("Outcome")


def run_each(analyses: Iterable[Callable[[], Outcome]]) -> list[Outcome]:
    """Call the analyses in turn. `ShardFinished` is held back until all have had their turn."""
    outcomes, finished = [], None
    for analysis in analyses:
        try:
            outcomes.append(analysis())
        except ShardFinished as signal:
            # Its traceback would keep the analysis's copy of the data alive.
            finished = signal.with_traceback(None)
    if finished:
        raise finished
    return outcomes
