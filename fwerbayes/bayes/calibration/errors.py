"""How large the estimates' errors get, from shuffles of the residuals.

A bound on a selected effect must allow for the largest error among the elements that could have
been selected, and only among those. So each shuffle's largest studentised error is kept for
nested sets of elements, from the most promising one to the whole region.
"""

from dataclasses import dataclass, field

import numpy as np

from fwerbayes.bayes.calibration.maps import ShuffledMaps
from fwerbayes.bayes.calibration.means import PatchMeans
from fwerbayes.bayes.calibration.segments import Segments, tiers, widening_ranks
from fwerbayes.bayes.calibration.shrinkage import Shrinkage
from fwerbayes.bayes.histograms import count_sizes, size_at
from fwerbayes.bayes.protocol import Hypothesis
from fwerbayes.bayes.student import t_quantile
from fwerbayes.devices import Device, DeviceCache
from fwerbayes.models.base import Estimate
from fwerbayes.resampling import SIDES, Arrays, NullDistribution, oriented

# An element is a rival at some level if its estimate comes within this many standard errors of
# it. That misses one in six of the elements whose effect is at the level, which is made up for by
# counting the rivals' errors of both signs where only one sign can mislead.
MARGIN = 1.0
_TIERS = 48
_BINS = 255
# Neighbours have much the same errors, so more elements than this add little to a histogram.
_MOST_COUNTED = 2**15


@dataclass(frozen=True)
class Rivals:
    """Estimates in falling order of `scores`, in nested sets.

    `height` is each estimate as the alternative sees it, and `error` its standard error.
    """

    scores: np.ndarray
    height: np.ndarray
    error: np.ndarray
    sets: Segments

    @classmethod
    def of(
        cls,
        scores: np.ndarray,
        height: np.ndarray,
        error: np.ndarray,
        among: np.ndarray,
        *,
        nested: bool = True,
    ) -> "Rivals":
        size = int(among.sum())
        sets = tiers(scores, among, widening_ranks(size, _TIERS) if nested else np.array([0, size]))
        return cls(scores[sets.members], height[sets.members], error[sets.members], sets)

    def reaching(self, level: np.ndarray | float) -> np.ndarray:
        """The number of the smallest set that holds every element with a score of `level`."""
        count = np.searchsorted(-self.scores, -level, side="right")
        return np.searchsorted(self.sets.edges[1:], count)


@dataclass(frozen=True)
class StudentisedErrors:
    """`height` is the effect as the alternative sees it, and `error` its moderated standard error.

    `rivals` are for the largest "t", the largest "effect", and the largest excess over "h". Those
    for the last two include the means of patches, which are numbered after the elements.
    `holds_effect` says that the model could not take its effect out of what is shuffled.
    """

    shrinkage: Shrinkage
    hypothesis: Hypothesis
    height: np.ndarray
    error: np.ndarray
    rivals: dict[str, Rivals]
    holds_effect: bool = False
    _cache: DeviceCache = field(default_factory=DeviceCache)

    @classmethod
    def of(
        cls,
        estimate: Estimate,
        shrinkage: Shrinkage,
        hypothesis: Hypothesis,
        means: PatchMeans | None = None,
    ) -> "StudentisedErrors":
        height = oriented(np.asarray(estimate.effect), hypothesis.alternative)
        error = shrinkage.standard_errors(np.asarray(estimate.standard_error))
        columns = [(height, error, hypothesis.h, hypothesis.region)]
        if means is not None:
            patches = means.contrast.estimate
            turned = oriented(np.asarray(patches.effect), hypothesis.alternative)
            columns.append(
                (turned, np.asarray(patches.standard_error), means.h, np.ones(turned.size, bool))
            )
        heights, errors, h, among = (np.concatenate(parts) for parts in zip(*columns, strict=True))
        excess = (heights - h) / errors
        near_h = among & (excess >= min(-MARGIN, excess[among].max()))
        rivals = {
            "t": Rivals.of(height / error, height, error, hypothesis.region),
            "effect": Rivals.of(heights + MARGIN * errors, heights, errors, among),
            "h": Rivals.of(excess, heights, errors, near_h, nested=False),
        }
        return cls(shrinkage, hypothesis, height, error, rivals)

    @property
    def _counted(self) -> np.ndarray:
        inside = np.flatnonzero(self.hypothesis.region)
        return inside[:: -(-inside.size // _MOST_COUNTED)]

    def statistics(self, noise: ShuffledMaps, means: ShuffledMaps | None, device: Device) -> Arrays:
        xp, errors = device.xp, self.shrinkage.studentised(noise, noise.variance, device)
        counted = xp.take(
            errors, self._cache.get(device.name, lambda: device.put(self._counted)), axis=1
        )
        counted = xp.clip(oriented(counted, self.hypothesis.alternative), 0, None)
        found = {"errors beyond": np.cumsum(count_sizes(counted, _BINS, device), axis=1)[:, :-2]}
        if means is not None:
            errors = xp.concat([errors, means.effect / xp.sqrt(means.variance)], axis=1)
        for name, rivals in self.rivals.items():
            found[f"errors by {name}"] = np.maximum.accumulate(
                rivals.sets.maxima(errors, SIDES["two-sided"], device), axis=1
            )
        return found

    def nulls(self, statistics: Arrays, name: str) -> np.ndarray:
        """(draws x sets). The first draw has no error, and stands for the unknown observed one."""
        maxima = statistics[f"errors by {name}"].astype(np.float64)
        maxima[0] = np.inf
        if not self.holds_effect:
            return maxima
        # A large effect makes the shuffled maps of its elements alike, and their maximum too small.
        # So no quantile is taken below Bonferroni's.
        tails = np.arange(len(maxima))[:, None] / len(maxima) / 2 / self.rivals[name].sets.edges[1:]
        return np.maximum(-np.sort(-maxima, axis=0), t_quantile(tails, self.shrinkage.df))

    def p_beyond_h(self, statistics: Arrays) -> float:
        """The p-value of the hypothesis that no effect in the region exceeds h."""
        null = NullDistribution(self.nulls(statistics, "h")[:, -1])
        return float(null.pvalues(self.rivals["h"].scores[0]))

    def tail(self, statistics: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Rising values of one element's error, along the alternative, and the chance of more."""
        beyond = statistics["errors beyond"][1:]
        chances = (beyond.sum(axis=0) + 1) / (len(beyond) * self._counted.size + 1)
        return size_at(np.arange(1.0, _BINS), _BINS)[::-1], chances[::-1]
