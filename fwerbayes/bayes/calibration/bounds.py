"""Confidence bounds that hold whatever the prior, and however an element was picked."""

from dataclasses import dataclass

import numpy as np

from fwerbayes.bayes.calibration.errors import StudentisedErrors
from fwerbayes.bayes.calibration.shrinkage import Shrinkage
from fwerbayes.bayes.contrasts import TContrast
from fwerbayes.bayes.protocol import Hypothesis
from fwerbayes.bayes.student import t_quantile
from fwerbayes.resampling import Arrays, NullDistribution

# Each step drops the elements that the bound so far rules out as rivals. It settles in a few.
_STEPS = 12
# A peak's rivals come within this many standard deviations of t of its bound. With 1, the peak of
# a huge effect in most voxels was covered in only 95% of runs, which leaves nothing to spare.
_PEAK_MARGIN = 1.5


@dataclass(frozen=True)
class Bounds:
    """`critical` has, for each kind of rivals, the largest error that each set makes but for alpha.

    `margin` is the half-width of each element's own interval, had it been chosen in advance.
    """

    effect: np.ndarray
    errors: StudentisedErrors
    critical: dict[str, np.ndarray]
    margin: np.ndarray
    is_skewed: bool = False

    @classmethod
    def bonferroni(cls, contrast: TContrast, hypothesis: Hypothesis) -> "Bounds":
        """For normal errors, where shuffles are lacking, too few, or do not show the errors."""
        tail = hypothesis.alpha / 2
        estimate = contrast.at_one_df(tail / hypothesis.region.sum())
        effect, error = np.asarray(estimate.effect), np.asarray(estimate.standard_error)
        errors = StudentisedErrors.of(estimate, Shrinkage(contrast.df), hypothesis)
        critical = t_quantile(tail / errors.rivals["t"].sets.edges[1:], contrast.df)
        return cls(effect, errors, dict.fromkeys(errors.rivals, critical), critical[0] * error)

    @classmethod
    def shuffled(
        cls, contrast: TContrast, errors: StudentisedErrors, statistics: Arrays, *, is_skewed: bool
    ) -> "Bounds":
        hypothesis = errors.hypothesis
        alpha, single = hypothesis.alpha, t_quantile(hypothesis.alpha / 2, contrast.df)
        critical = {
            name: np.array(
                [
                    NullDistribution(null).threshold(alpha)
                    for null in errors.nulls(statistics, name).T
                ]
            )
            for name in ("t", "effect")
        }
        if not np.isfinite(critical["t"][-1]):
            return cls.bonferroni(contrast, hypothesis)
        sizes, chances = errors.tail(statistics)
        # Unequal variances can make the errors larger than the t distribution has them.
        pooled = np.interp(-alpha * len(hypothesis.sides) / 2, -chances, sizes) * errors.error
        margin = np.maximum(single * np.asarray(contrast.parametric.standard_error), pooled)
        # Few subjects have few shuffles, whose errors may not even reach those of one element.
        critical = {name: np.maximum(each, single) for name, each in critical.items()}
        return cls(np.asarray(contrast.estimate.effect), errors, critical, margin, is_skewed)

    @property
    def _half_width(self) -> np.ndarray:
        return self.critical["t"][-1] * self.errors.error

    def band(self) -> tuple[np.ndarray, np.ndarray]:
        """Intervals that all cover their effects at once, throughout the region."""
        return self.effect - self._half_width, self.effect + self._half_width

    def surely_beyond(self, h: np.ndarray) -> np.ndarray:
        """Where the whole band lies beyond h."""
        return self.errors.height - self._half_width > h

    def selected(self, elements: np.ndarray) -> np.ndarray:
        """The ends of the intervals of elements that were picked for their large t.

        Such an estimate errs outwards, by at most the largest error among its rivals. It errs
        inwards no more than any other, except in so far as it was picked for a standard error that
        happens to be too small, which is what decides among very large effects.

        With skew, a standard error that is too small goes with an estimate that is off to one side,
        and t varies far more than is allowed for here. Only the band then holds.
        """
        if self.is_skewed:
            return np.array(self.band())[:, elements]
        errors, rivals, critical = self.errors, self.errors.rivals["t"], self.critical["t"]
        effect, error = self.effect[elements], errors.error[elements]
        t, inwards = errors.height[elements] / error, np.full(effect.size, critical[-1])
        # The variance of t has 1 from the estimate, and the rest from its standard error.
        variance = 1 + t * t / (2 * errors.shrinkage.df)
        for _ in range(_STEPS):
            inwards = critical[rivals.reaching(t - inwards - _PEAK_MARGIN * np.sqrt(variance))]
        own = np.minimum(self.margin, self._half_width)[elements]
        outwards = own + np.maximum(inwards * error - own, 0) * (1 - 1 / variance) ** 2
        sides = errors.hypothesis.sides
        side = np.where(effect < 0, -1, 1) if len(sides) == 2 else sides[0]
        return np.sort([effect - side * inwards * error, effect + side * outwards], axis=0)

    def maximum(self) -> tuple[float, float, int]:
        """An interval for the region's largest effect, and the element with the best lower bound.

        Its upper end fails only if the interval of the one element that holds that effect does.
        """
        errors, region = self.errors, self.errors.hypothesis.region
        rivals, lower = errors.rivals["effect"], -np.inf
        for _ in range(_STEPS):
            critical = self.critical["effect"][rivals.reaching(lower)]
            lower, before = float(np.max(rivals.height - critical * rivals.error)), lower
            if lower <= before:
                break
        height, error = errors.height[region], errors.error[region]
        upper = float(np.max(height + np.minimum(self.margin, self._half_width)[region]))
        surest = int(np.flatnonzero(region)[np.argmax(height - critical * error)])
        return max(lower, 0.0) if len(errors.hypothesis.sides) == 2 else lower, upper, surest
