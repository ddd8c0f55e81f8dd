"""Strong control from the largest moderated t, with step-down (Westfall and Young 1993)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fwerbayes.bayes.calibration.maps import ShuffledMaps
from fwerbayes.bayes.calibration.segments import Segments, tiers, widening_ranks
from fwerbayes.bayes.calibration.shrinkage import Shrinkage
from fwerbayes.bayes.protocol import Hypothesis
from fwerbayes.devices import CPU, Device, DeviceArray
from fwerbayes.distributions import quantile, to_z, upper_tail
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


def _in_tiers(heights: np.ndarray, region: np.ndarray) -> Segments:
    size = int(region.sum())
    if size <= _TIERS_FROM_EACH_END:
        return tiers(heights, region, np.arange(size + 1))
    ranks = widening_ranks(size, _TIERS_FROM_EACH_END)
    return tiers(heights, region, np.union1d(ranks, size - ranks))


def _p_values(heights: np.ndarray, order: Segments, maxima: np.ndarray) -> np.ndarray:
    """1 outside the region."""
    p, heights, edges = np.ones(heights.size), heights[order.members], order.edges
    # The observed draw is the first, and counts whatever its rounding.
    nulls = np.vstack([heights[edges[:-1]], maxima[1:]]).T
    # Below a tier that every shuffle reaches, every p is 1.
    count = np.append(nulls.min(axis=1) >= nulls[:, 0], True).argmax()
    ordered = np.ones(heights.size)
    for null, start, stop in zip(nulls[:count], edges, edges[1:], strict=False):
        ordered[start:stop] = NullDistribution(null, tolerance=_TIES).pvalues(heights[start:stop])
    p[order.members] = np.maximum.accumulate(ordered)
    return p


def over_contrasts(
    observed: Sequence[np.ndarray],
    maxima: Sequence[np.ndarray],
    hypothesis: Hypothesis,
    dfs: Sequence[float] | None = None,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each contrast's p-values and null maxima, when all the contrasts are one family.

    A contrast steps down through its own elements, but never below the others' largest values.
    Contrasts with the same scheme have the same draws, which keeps their dependence. Otherwise
    their maxima are paired at random, which is Sidak's correction.

    With `dfs` they are compared as z, or the long tails of one with few would hide all the others.
    """
    count, tops = max(map(len, maxima)), [each[:, 0] for each in maxima]
    if dfs:
        tops = [to_z(top, "t", [df]) for top, df in zip(tops, dfs, strict=True)]
    largest = np.stack([np.resize(top[1:], count - 1) for top in tops])
    first = max(top[0] for top in tops)
    for i, (t, own) in enumerate(zip(observed, maxima, strict=True)):
        others = np.append(first, np.delete(largest, i, axis=0).max(axis=0))
        if dfs:
            tails = np.maximum(upper_tail(np.abs(others), "z"), 1e-100)
            others = np.copysign(quantile(tails, "t", [dfs[i]]), others)
        raised = np.maximum(own, others[: len(own), None])
        heights = oriented(t.astype(np.float64), hypothesis.alternative)
        yield _p_values(heights, _in_tiers(heights, hypothesis.region), raised), raised[:, 0]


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
        order = _in_tiers(oriented(observed, hypothesis.alternative), hypothesis.region)
        return cls(shrinkage, hypothesis.alternative, observed, order)

    def maxima(self, data: ShuffledMaps, noise: ShuffledMaps, device: Device) -> np.ndarray:
        """Each draw's largest moderated t in each tier and those below it."""
        t = moderated_t(self.shrinkage, data, noise, device)
        maxima = self.order.maxima(t, SIDES[self.alternative], device)
        return np.maximum.accumulate(maxima[:, ::-1], axis=1)[:, ::-1]

    def p_values(self, maxima: np.ndarray) -> np.ndarray:
        return _p_values(oriented(self.observed, self.alternative), self.order, maxima)
