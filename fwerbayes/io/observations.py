"""The data, once they are read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError
from fwerbayes.io.labels import SUBJECT, Labels, labels_in, subjects_before_conditions
from fwerbayes.io.store import Store
from fwerbayes.spaces import Space

MAX_OBSERVATIONS = 200_000
MAX_ELEMENTS = 2**28
# The summary says what this `min_coverage` would win back.
SUGGESTED_COVERAGE = 0.8

# Given (start, stop), some elements of every observation, as a new float64 array.
Channel = Callable[[int, int], np.ndarray]


@dataclass(frozen=True)
class Observations:
    """Data as (observations x elements), to be taken a few elements at a time.

    Each quantity of that shape is a `Channel`. `precision` is the relative rounding of `values`.
    `left_out` counts the elements that were asked for but cannot be analysed, by cause, and
    `gaps` at how many of them each observation has no data; `SUGGESTED_COVERAGE` would bring back
    `to_gain` of them. If it `has_gaps`, `values` is NaN where an observation has no data.
    """

    space: Space
    count: int
    values: Channel
    precision: float
    sources: tuple[str, ...]
    left_out: dict[str, int] = field(default_factory=dict)
    gaps: tuple[int, ...] = ()
    to_gain: int = 0
    has_gaps: bool = False

    def take(self, keep: np.ndarray) -> "Observations":
        if keep.all():
            return self
        count = int(keep.sum())
        return replace(self, count=count, values=lambda *span: self.values(*span)[keep], gaps=())


@dataclass(frozen=True, eq=False)
class Streaming:
    """For data that can go straight from their files to a store: `read(keep, store)` does that.

    No observation has more than `most_elements`, and `n_elements(keep)` reads one to tell.
    """

    read: Callable[[np.ndarray, Store], Observations]
    most_elements: int
    n_elements: Callable[[np.ndarray], int]


@dataclass(frozen=True, eq=False)
class Inventory:
    """Which observations there are, known before their values are read.

    `read(keep)` reads those that are flagged, so that the others cost no coverage. `sizes` is the
    number of observations in each of the `sources`, and `on_disk` says that those are paths. `ids`
    has the columns of a table of measures that name its rows, and that table's index. `globbed`
    says that a pattern gave the files their order.
    """

    sources: tuple[str, ...]
    sizes: tuple[int, ...]
    read: Callable[[np.ndarray], Observations]
    on_disk: bool = False
    ids: pd.DataFrame | None = None
    globbed: bool = False
    streaming: Streaming | None = None

    @classmethod
    def of_sources(
        cls,
        names: Sequence[str],
        sizes: Sequence[int],
        read: Callable[[np.ndarray], Observations],
        on_disk: bool,
    ) -> "Inventory":
        """What `read` gives is told which of the sources it came from."""

        def named(keep: np.ndarray) -> Observations:
            return replace(read(keep), sources=kept_sources(names, sizes, keep))

        return cls(tuple(names), tuple(sizes), named, on_disk)

    def __post_init__(self) -> None:
        check_observation_count(self.count)

    @cached_property
    def count(self) -> int:
        return sum(self.sizes)

    @cached_property
    def files(self) -> tuple[str, ...] | None:
        """Each observation's file, where that is its own or its subject's."""
        if not self.on_disk or len(self.sources) == 1:
            return None
        if max(self.sizes) > 1 and not all(SUBJECT in labels_in(path) for path in self.sources):
            return None
        return tuple(np.repeat(self.sources, self.sizes).tolist())

    @cached_property
    def labels(self) -> Labels | None:
        if self.files:
            return self.source_labels
        return Labels.of_columns(self.ids) if self.ids is not None and self.ids.size else None

    @cached_property
    def source_labels(self) -> Labels | None:
        """Those of each observation's file, even if it holds a whole group."""
        if not self.on_disk or len(self.sources) == 1:
            return None
        return Labels.of_files(np.repeat(self.sources, self.sizes).tolist())

    @cached_property
    def subjects_before_conditions(self) -> list[str] | None:
        return subjects_before_conditions(self.files or ())

    @cached_property
    def names(self) -> list[str]:
        """What to call each observation."""
        if self.ids is not None and self.ids.size:
            return [" ".join(map(str, row)) for row in self.ids.to_numpy(object)]
        if max(self.sizes) == 1:
            return list(self.sources)
        if len(self.sources) == 1:
            return [f"row {row + 1}" for row in range(self.count)]
        pairs = zip(self.sources, self.sizes, strict=True)
        return [f"map {i + 1} of {source}" for source, size in pairs for i in range(size)]


def check_observation_count(count: int) -> None:
    if count > MAX_OBSERVATIONS:
        raise InputError(
            f"The data have {count:,} observations, and the limit is {MAX_OBSERVATIONS:,}. Check "
            "that the observations are the rows of an array, or the last axis of an image."
        )


def least_count(min_coverage: float, count: int) -> int:
    """How many observations an element needs. In floating point, 0.7 x 10 is above 7."""
    return max(math.ceil(min_coverage * count - 1e-9), 1)


def precision_of(dtype: Any) -> float:
    """Residuals below this share of the data's size are rounding, not variance."""
    return max(float(np.finfo(dtype).eps) if np.dtype(dtype).kind == "f" else 0.0, 1e-14)


def kept_sources(names: Sequence[str], sizes: Sequence[int], keep: np.ndarray) -> tuple[str, ...]:
    return tuple(names[i] for i in np.unique(np.repeat(np.arange(len(names)), sizes)[keep]))
