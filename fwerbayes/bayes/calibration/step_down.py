"""Strong control from the largest moderated t, with step-down (Westfall and Young 1993)."""

from dataclasses import dataclass

import numpy as np

from fwerbayes.bayes.calibration.maps import ShuffledMaps
from fwerbayes.bayes.calibration.segments import Segments, tiers, widening_ranks
from fwerbayes.bayes.calibration.shrinkage import Shrinkage
from fwerbayes.bayes.protocol import Hypothesis
from fwerbayes.devices import CPU, Device, DeviceArray
from fwerbayes.resampling import SIDES, NullDistribution, oriented

# Elements leave the maximum in tiers: singly at both ends of the order, where each one matters.
# Up to this many elements all leave singly. A tier that is half gone only makes p larger.
_TIERS_FROM_EACH_END = 128
# One draw alone rounds differently from a batch, and its mirror image must still tie with it.
_TIES = 1e-4


def moderated_t(
    shrinkage: Shrinkage, data: ShuffledMaps, noise: ShuffledMaps, device: Device
) -> DeviceArray:
    """`noise` is the same shuffles of the data without their estimated effect.

    A shuffle turns a real effect into variance. In the prior, that would shrink the shuffled t of
    the elements that have no effect, but not their observed t. So each element gives the prior
    the smaller of its two variances. That leaves the observed map as it is and can only raise the
    shuffled ones, so the test is still valid wherever the shuffles are exact.
    """
    variances = (
        device.xp.minimum(data.variance, noise.variance) if shrinkage.share else data.variance
    )
    return shrinkage.studentised(data, variances, device)


@dataclass(frozen=True)
class StepDown:
    """`observed` is the moderated t, and `order` holds the region's elements in its order."""

    shrinkage: Shrinkage
    alternative: str
    observed: np.ndarray
    order: Segments

    @classmethod
    def of(
        cls, shrinkage: Shrinkage, data: ShuffledMaps, noise: ShuffledMaps, hypothesis: Hypothesis
    ) -> "StepDown":
        """From the maps of the draw that changes nothing, on the CPU."""
        observed = moderated_t(shrinkage, data, noise, CPU)[0].astype(np.float64)
        size, alternative = int(hypothesis.region.sum()), hypothesis.alternative
        ranks = widening_ranks(size, _TIERS_FROM_EACH_END)
        edges = (
            np.union1d(ranks, size - ranks) if size > _TIERS_FROM_EACH_END else np.arange(size + 1)
        )
        order = tiers(oriented(observed, alternative), hypothesis.region, edges)
        return cls(shrinkage, alternative, observed, order)

    def maxima(self, data: ShuffledMaps, noise: ShuffledMaps, device: Device) -> np.ndarray:
        """Each draw's largest moderated t in each tier and those below it."""
        t = moderated_t(self.shrinkage, data, noise, device)
        maxima = self.order.maxima(t, SIDES[self.alternative], device)
        return np.maximum.accumulate(maxima[:, ::-1], axis=1)[:, ::-1]

    def p_values(self, maxima: np.ndarray) -> np.ndarray:
        """1 outside the region."""
        members, edges = self.order.members, self.order.edges
        heights = oriented(self.observed, self.alternative)[members]
        # The observed draw is the first, and counts whatever its rounding.
        nulls = np.vstack([heights[edges[:-1]], maxima[1:]]).T
        # Below a tier that every shuffle reaches, every p is 1.
        count = np.append(nulls.min(axis=1) >= nulls[:, 0], True).argmax()
        ordered = np.ones(members.size)
        for null, start, stop in zip(nulls[:count], edges, edges[1:], strict=False):
            ordered[start:stop] = NullDistribution(null, tolerance=_TIES).pvalues(
                heights[start:stop]
            )
        p = np.ones(self.observed.size)
        p[members] = np.maximum.accumulate(ordered)
        return p
