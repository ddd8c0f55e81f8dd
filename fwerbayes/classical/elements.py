"""Adjusted p-values and thresholds for single elements."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fwerbayes.classical.fields import RandomField
from fwerbayes.distributions import SIGNED_KINDS, quantile, upper_tail
from fwerbayes.models.base import Estimate
from fwerbayes.multiplicity import adjust
from fwerbayes.resampling import oriented

Variables = dict[str, np.ndarray | float]


@dataclass(frozen=True)
class Tests:
    """One contrast's tests, turned so that a larger height is stronger evidence."""

    estimate: Estimate
    alternative: str

    @property
    def signed(self) -> bool:
        return self.estimate.kind in SIGNED_KINDS

    @property
    def tails(self) -> int:
        return 2 if self.signed and self.alternative == "two-sided" else 1

    @cached_property
    def df(self) -> tuple[float, ...]:
        """The degrees of freedom of `height`. Welch's differ by element, so take their median."""
        df, own = self.estimate.df, self.estimate.welch_df
        return df if own is None else (*df[:-1], float(np.median(own)))

    @cached_property
    def _oriented(self) -> np.ndarray:
        stat = self.estimate.stat
        return oriented(stat, self.alternative) if self.signed else stat

    @cached_property
    def _tail(self) -> np.ndarray:
        own = self.estimate.welch_df
        df: list[ArrayLike] = [*self.df] if own is None else [*self.df[:-1], own]
        return upper_tail(self._oriented, self.estimate.kind, df)

    @cached_property
    def p(self) -> np.ndarray:
        return np.minimum(self.tails * self._tail, 1)

    @cached_property
    def height(self) -> np.ndarray:
        if self.estimate.welch_df is None:
            return self._oriented
        return self.height_at(self._tail.clip(np.finfo(float).tiny))

    def height_at(self, tail: np.ndarray | float) -> np.ndarray:
        return quantile(tail, self.estimate.kind, self.df)


def element_variables(tests: Tests, field: RandomField | None, alpha: float) -> Variables:
    p, count = tests.p, tests.p.size
    found: Variables = {"p_uncorrected": p}
    levels = {"bonferroni": alpha / count, "sidak": -np.expm1(np.log1p(-alpha) / count)}
    for method, level in levels.items():
        found[f"p_fwe_{method}"] = adjust(p, method)
        found[f"threshold_{method}"] = float(tests.height_at(level / tests.tails))
    for name, method in (("p_fwe_holm", "holm"), ("p_fdr_bh", "fdr_bh"), ("p_fdr_by", "fdr_by")):
        found[name] = adjusted = adjust(p, method)
        found[f"threshold_{method}"] = tests.height[adjusted <= alpha].min(initial=np.inf)
    peak, threshold = found["p_fwe_bonferroni"], found["threshold_bonferroni"]
    if field is not None:
        found |= {"p_fwe_rft": field.peak_p(tests.height), "threshold_rft": field.threshold(alpha)}
        peak = np.minimum(peak, found["p_fwe_rft"])
        threshold = np.minimum(threshold, found["threshold_rft"])
    return found | {"p_fwe_peak": peak, "threshold_peak": threshold}
