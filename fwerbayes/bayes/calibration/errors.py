"""How large the estimates' errors get, from shuffles of the residuals.

A bound on a selected effect must allow for the largest error among the elements that could have
been selected, and only among those. So each shuffle's largest studentised error is kept for
nested sets of elements, from the most promising one to the whole region.
"""

from dataclasses import dataclass, field

import numpy as np

from fwerbayes.bayes.calibration.maps import ShuffledMaps
from fwerbayes.bayes.calibration.segments import Segments, tiers, widening_ranks
from fwerbayes.bayes.calibration.shrinkage import Shrinkage
from fwerbayes.bayes.histograms import count_sizes, size_at
from fwerbayes.bayes.protocol import Hypothesis
from fwerbayes.devices import Device, DeviceCache
from fwerbayes.resampling import Arrays, NullDistribution, oriented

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
    """The region's elements in falling order of `scores`, in nested sets."""

    scores: np.ndarray
    sets: Segments

    @classmethod
    def of(cls, scores: np.ndarray, region: np.ndarray) -> "Rivals":
        sets = tiers(scores, region, widening_ranks(int(region.sum()), _TIERS))
        return cls(scores[sets.members], sets)

    def reaching(self, level: np.ndarray | float) -> np.ndarray:
        """The number of the smallest set that holds every element with a score of `level`."""
        count = np.searchsorted(-self.scores, -level, side="right")
        return np.searchsorted(self.sets.edges[1:], count)


@dataclass(frozen=True)
class Errors:
    """`height` is the effect as the alternative sees it, and `error` its moderated standard error.

    `rivals` are for the largest "t", the largest "effect", and the largest excess over "h".
    """

    shrinkage: Shrinkage
    hypothesis: Hypothesis
    height: np.ndarray
    error: np.ndarray
    rivals: dict[str, Rivals]
    _cache: DeviceCache = field(default_factory=DeviceCache)

    @classmethod
    def of(
        cls, effect: np.ndarray, error: np.ndarray, shrinkage: Shrinkage, hypothesis: Hypothesis
    ) -> "Errors":
        height, error = oriented(effect, hypothesis.alternative), shrinkage.standard_errors(error)
        scores = {
            "t": height / error,
            "effect": height + MARGIN * error,
            "h": (height - hypothesis.h) / error,
        }
        rivals = {name: Rivals.of(each, hypothesis.region) for name, each in scores.items()}
        return cls(shrinkage, hypothesis, height, error, rivals)

    @property
    def _counted(self) -> np.ndarray:
        inside = np.flatnonzero(self.hypothesis.region)
        return inside[:: -(-inside.size // _MOST_COUNTED)]

    def statistics(self, noise: ShuffledMaps, device: Device) -> Arrays:
        xp, prior = device.xp, self.shrinkage.prior(noise.variance, device)
        errors = self.shrinkage.studentised(noise.effect, noise.variance, prior)
        counted = xp.take(
            errors, self._cache.get(device.name, lambda: device.put(self._counted)), axis=1
        )
        counted = xp.clip(oriented(counted, self.hypothesis.alternative), 0, None)
        found = {"errors beyond": np.cumsum(count_sizes(counted, _BINS, device), axis=1)[:, :-2]}
        errors = xp.abs(errors)
        for name, rivals in self.rivals.items():
            found[f"errors by {name}"] = np.maximum.accumulate(
                rivals.sets.maxima(errors, device), axis=1
            )
        return found

    def nulls(self, statistics: Arrays, name: str) -> np.ndarray:
        """(draws x sets). The first draw has no error, and stands for the unknown observed one."""
        maxima = statistics[f"errors by {name}"].astype(np.float64)
        maxima[0] = np.inf
        return maxima

    def p_beyond_h(self, statistics: Arrays) -> float:
        """The p-value of the hypothesis that no effect in the region exceeds h."""
        rivals = self.rivals["h"]
        null = self.nulls(statistics, "h")[:, rivals.reaching(-MARGIN)]
        return float(NullDistribution(null).pvalues(rivals.scores[0]))

    def tail(self, statistics: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Rising values of one element's error, along the alternative, and the chance of more."""
        beyond = statistics["errors beyond"][1:]
        chances = (beyond.sum(axis=0) + 1) / (len(beyond) * self._counted.size + 1)
        return size_at(np.arange(1.0, _BINS), _BINS)[::-1], chances[::-1]
