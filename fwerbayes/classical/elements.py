"""Adjusted p-values and thresholds for single elements."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fwerbayes.classical.fields import RandomField
from fwerbayes.distributions import SIGNED_KINDS, quantile, to_z, upper_tail
from fwerbayes.models.base import Estimate
from fwerbayes.multiplicity import adjust
from fwerbayes.resampling import SIDES, oriented

Variables = dict[str, np.ndarray | float]


@dataclass(frozen=True)
class Rescaling:
    """A statistic reaches each `actual` value as often as the textbook says of the other."""

    actual: np.ndarray
    textbook: np.ndarray

    def __call__(self, values: ArrayLike) -> np.ndarray:
        given, wanted = np.log(self.actual), np.log(self.textbook)
        with np.errstate(divide="ignore"):
            return values * np.exp(np.interp(np.log(np.abs(values)), given, wanted - given))

    def inverse(self) -> "Rescaling":
        return Rescaling(self.textbook, self.actual)


@dataclass(frozen=True)
class Tests:
    """One contrast's tests. A `height` follows the nominal distribution, and larger is stronger.

    `rescalings` take a statistic whose distribution is not the nominal one to its height.
    `least_tail` bounds the tails of Welch's statistics from below.
    """

    estimate: Estimate
    alternative: str
    rescalings: tuple[Rescaling, ...] = ()
    least_tail: np.ndarray | float = 0

    @property
    def signs(self) -> tuple[int, ...]:
        """The signs that are looked for; none where the statistic has none."""
        return SIDES[self.alternative] if self.estimate.kind in SIGNED_KINDS else ()

    @property
    def tails(self) -> int:
        return len(self.signs) or 1

    @cached_property
    def df(self) -> tuple[float, ...]:
        """The degrees of freedom of `height`. Welch's differ by element, so take their median."""
        df, own = self.estimate.df, self.estimate.element_df
        return df if own is None else (*df[:-1], float(np.median(own)))

    @cached_property
    def _oriented(self) -> np.ndarray:
        stat = self.estimate.stat
        return oriented(stat, self.alternative) if self.signs else stat

    @cached_property
    def tail(self) -> np.ndarray:
        kind, own = self.estimate.kind, self.estimate.element_df
        if own is None:
            return upper_tail(self.height, kind, self.df)
        df: list[ArrayLike] = [*self.df[:-1], own]
        return np.maximum(upper_tail(self._rescaled, kind, df), self.least_tail)

    @cached_property
    def p(self) -> np.ndarray:
        return np.minimum(self.tails * self.tail, 1)

    @cached_property
    def height(self) -> np.ndarray:
        if self.estimate.element_df is not None:
            return self.height_at(self.tail.clip(np.finfo(float).tiny))
        return self._rescaled

    @property
    def _rescaled(self) -> np.ndarray:
        height = self._oriented
        for rescaling in self.rescalings:
            height = rescaling(height)
        return height

    @property
    def z(self) -> np.ndarray:
        """With the statistic's sign, and the same p."""
        sign = np.sign(self.estimate.stat) if len(self.signs) == 2 else (*self.signs, 1)[0]
        return sign * to_z(self.height, self.estimate.kind, self.df)

    def height_at(self, tail: np.ndarray | float) -> np.ndarray:
        return quantile(tail, self.estimate.kind, self.df)

    def statistic_at(self, height: ArrayLike) -> float:
        for rescaling in reversed(self.rescalings):
            height = rescaling.inverse()(height)
        return np.asarray(height, float).item()

    def weakest(self, chosen: np.ndarray) -> float:
        if self.estimate.element_df is None:
            return self._oriented[chosen].min(initial=np.inf)
        return self.statistic_at(self.height[chosen].min(initial=np.inf))


def peak_height(tests: Tests, field: RandomField | None, alpha: float) -> float:
    """The lower of Bonferroni's threshold and the random field's, as SPM takes it."""
    bonferroni = float(tests.height_at(alpha / tests.estimate.stat.size / tests.tails))
    return bonferroni if field is None else min(bonferroni, field.threshold(alpha))


def element_variables(tests: Tests, field: RandomField | None, alpha: float) -> Variables:
    p, count = tests.p, tests.p.size
    found: Variables = {"p_uncorrected": p}
    if tests.rescalings or tests.estimate.element_df is not None:
        found["z"] = tests.z
    levels = {"bonferroni": alpha / count, "sidak": -np.expm1(np.log1p(-alpha) / count)}
    for method, level in levels.items():
        found[f"p_fwe_{method}"] = adjust(p, method)
        found[f"threshold_{method}"] = tests.statistic_at(tests.height_at(level / tests.tails))
    for name, method in (("p_fwe_holm", "holm"), ("p_fdr_bh", "fdr_bh"), ("p_fdr_by", "fdr_by")):
        found[name] = adjusted = adjust(p, method)
        found[f"threshold_{method}"] = tests.weakest(adjusted <= alpha)
    peak, threshold = found["p_fwe_bonferroni"], found["threshold_bonferroni"]
    if field is not None:
        found["p_fwe_rft"] = field.peak_p(tests.height)
        found["threshold_rft"] = tests.statistic_at(field.threshold(alpha))
        peak = np.minimum(peak, found["p_fwe_rft"])
        threshold = np.minimum(threshold, found["threshold_rft"])
    return found | {"p_fwe_peak": peak, "threshold_peak": threshold}
