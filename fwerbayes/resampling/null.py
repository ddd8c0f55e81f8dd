"""Null distributions: p-values, thresholds and Monte Carlo error."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fwerbayes.errors import InputError

# The signs of the effects that each alternative looks for.
SIDES = {"two-sided": (1, -1), "greater": (1,), "less": (-1,)}
ALTERNATIVES = tuple(SIDES)
FLOAT32_TIES = 1e-6


def oriented(values: np.ndarray, alternative: str) -> np.ndarray:
    """`values` turned so that larger is more extreme under the alternative."""
    sides = SIDES[alternative]
    return abs(values) if len(sides) == 2 else values if sides[0] > 0 else -values


class NullDistribution:
    """Resampled values of a statistic for which larger is more extreme; the observed one is first.

    With a column for each of several tests, the distribution is that of each row's maximum, and
    p-values are corrected for the family. An entry that falls short of a value by no more than
    `tolerance` times the value's size, plus `slack`, ties with it, and ties count.
    """

    def __init__(
        self,
        values: ArrayLike,
        *,
        tolerance: float = FLOAT32_TIES,
        slack: float = 0.0,
        exhaustive: bool = False,
    ) -> None:
        entries = np.asarray(values, dtype=np.float64)
        if np.isnan(entries).any():
            raise InputError(
                "The statistic is NaN for some resamples, so no p-value exists. "
                "Use a statistic that is defined for every rearrangement of the data."
            )
        self.values = entries.reshape(len(entries), -1).max(axis=1)
        self.tolerance, self.slack, self.exhaustive = tolerance, slack, exhaustive
        self._ascending = np.sort(self.values)

    @property
    def observed(self) -> float:
        return float(self.values[0])

    @property
    def pvalue(self) -> float:
        return float(self.pvalues(self.observed))

    @property
    def least_pvalue(self) -> float:
        """The p that the most extreme entry would get. Its mirror image may tie with it."""
        top = self._ascending[-1]
        return float(np.mean(self.values >= top - abs(top) * 10 * FLOAT32_TIES))

    def pvalues(self, statistics: ArrayLike) -> np.ndarray:
        """The share of entries at or above each statistic; NaN for NaN."""
        statistics = np.asarray(statistics, dtype=np.float64)
        floor = statistics * (1 - np.sign(statistics) * self.tolerance) - self.slack
        at_or_above = self.values.size - np.searchsorted(self._ascending, floor)
        shares = np.maximum(at_or_above, 1) / self.values.size
        return np.where(np.isnan(statistics), np.nan, shares)[()]

    def threshold(self, alpha: float) -> float:
        """A statistic above this has p <= alpha. Infinite if there are too few entries for that."""
        size = self.values.size
        allowed = int(np.count_nonzero(np.arange(1, size) / size <= alpha))
        return float(self._ascending[size - 1 - allowed]) if allowed else math.inf

    def monte_carlo_error(self, p: float) -> float:
        """The standard error of a p-value that comes from sampling the draws."""
        return 0.0 if self.exhaustive else math.sqrt(p * (1 - p) / self.values.size)

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """A Clopper-Pearson interval for the p-value that endless resampling would give."""
        from scipy.special import betaincinv

        if self.exhaustive:
            return self.pvalue, self.pvalue
        trials, tail = self.values.size - 1, (1 - confidence) / 2
        hits = round(self.pvalue * self.values.size) - 1
        low = betaincinv(hits, trials - hits + 1, tail) if hits else 0.0
        high = betaincinv(hits + 1, trials - hits, 1 - tail) if hits < trials else 1.0
        return float(low), float(high)
