"""The data, once they are read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fwerbayes.spaces import Space

MAX_OBSERVATIONS = 200_000
MAX_ELEMENTS = 2**28

# Given (start, stop), some elements of every observation, as a new float64 array.
Channel = Callable[[int, int], np.ndarray]


@dataclass(frozen=True)
class Observations:
    """Data as (observations x elements), to be taken a few elements at a time.

    Each quantity of that shape is a `Channel`. `precision` is the relative rounding of `values`.
    `files` names each observation's own file, where each has one. `left_out` counts the elements
    that were asked for but cannot be analysed, by cause.
    """

    space: Space
    count: int
    values: Channel
    precision: float
    sources: tuple[str, ...]
    files: tuple[str, ...] | None = None
    ids: tuple[str, ...] | None = None
    left_out: dict[str, int] = field(default_factory=dict)


def precision_of(dtype: Any) -> float:
    """Residuals below this share of the data's size are rounding, not variance."""
    return max(float(np.finfo(dtype).eps) if np.dtype(dtype).kind == "f" else 0.0, 1e-14)
