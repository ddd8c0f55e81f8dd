"""The tail of Student's t from a table: a brain needs millions of values, and SciPy's are slow."""

import math
from functools import cached_property

import numpy as np
from scipy import special

_STEP = 2.0**-10
_FAR = 1e30


def t_quantile(tail: np.ndarray | float, df: float) -> np.ndarray:
    """The value that t exceeds with this chance; `df` may be infinite."""
    return -(special.ndtri(tail) if df > 1e9 else special.stdtrit(df, tail))


class Student:
    """A standard t distribution, or the normal one if `df` is infinite."""

    def __init__(self, df: float) -> None:
        self.df = df
        self.is_normal = math.isinf(df)
        self.variance = 1.0 if self.is_normal else df / max(df - 2, 1e-3)

    @cached_property
    def _log_tail(self) -> np.ndarray:
        """At even steps of asinh(x), along which it is close to a line for any df."""
        x = np.sinh(np.arange(0, 16, _STEP))
        return np.log(np.maximum(special.stdtr(self.df, -x), 1e-300))

    def above(self, x: np.ndarray) -> np.ndarray:
        if self.is_normal:
            return special.ndtr(-x)
        table = self._log_tail
        place = np.arcsinh(np.minimum(np.abs(x), _FAR)) / _STEP
        index = np.minimum(place.astype(np.intp), table.size - 2)
        tail = np.exp(table[index] + (place - index) * np.diff(table)[index])
        tail[np.isinf(x)] = 0
        return np.where(x < 0, 1 - tail, tail)

    def exceeded_with(self, p: np.ndarray) -> np.ndarray:
        """The inverse of `above`."""
        if self.is_normal:
            return -special.ndtri(p)
        table = self._log_tail
        log_tail = np.log(np.maximum(np.minimum(p, 1 - p), 1e-299))
        place = np.interp(-log_tail, -table, np.arange(table.size))
        return np.copysign(np.sinh(place * _STEP), 0.5 - p)

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return rng.standard_normal(size) if self.is_normal else rng.standard_t(self.df, size)
