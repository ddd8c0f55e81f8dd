"""The joint posterior of elements that are independent, given the hyperparameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwerbayes.bayes.marginals import Marginals
from fwerbayes.bayes.protocol import JointQuery, JointSummary
from fwerbayes.resampling import SIDES, RunOptions, oriented

N_SAMPLES = 4000
# About this many elements pass the floor in a draw, so that none does once in 2 ** 20 draws.
_ABOVE_FLOOR = 20
# A chance of exactly 1 would be an infinite rate.
_SURE = 1 - 1e-7


def sample_maxima(
    marginals: Marginals,
    unit: np.ndarray,
    alternative: str,
    *,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draws of the largest effect over `unit`, without drawing the elements that cannot be it.

    A trial draw sets a floor. An element passes it with chance q if a Poisson process of rate
    -log(1 - q) hits it, so one process over all elements picks those that pass.
    """
    size, sides = unit.size, SIDES[alternative]
    if size <= 2 * _ABOVE_FLOOR:
        draws = marginals.subset(np.tile(np.arange(size), count)).sample(rng)
        return (oriented(draws, alternative).reshape(count, size) / unit).max(axis=1)
    trial = oriented(marginals.sample(rng), alternative) / unit
    floor = np.partition(trial, -_ABOVE_FLOOR)[-_ABOVE_FLOOR]
    rates = np.cumsum(-np.log1p(-np.minimum(marginals.exceeds(floor * unit, sides), _SURE)))
    draw = np.repeat(np.arange(count), rng.poisson(rates[-1], count))
    hit = np.searchsorted(rates, (1 - rng.random(draw.size)) * rates[-1])
    pairs = np.sort(draw * size + hit)
    draw, hit = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], size)
    values = marginals.subset(hit).sample_beyond(floor * unit[hit], sides, rng) / unit[hit]
    maxima = np.full(count, floor)
    np.maximum.at(maxima, draw, values)
    return maxima


@dataclass(frozen=True)
class Independent:
    """`given` has the marginals at each value of the hyperparameters, and `weights` its chance."""

    given: Sequence[Marginals]
    weights: Sequence[float] = (1.0,)

    def summarise(self, query: JointQuery, run: RunOptions) -> JointSummary:
        rng, region = np.random.default_rng(run.seed), query.region
        weights = np.array(self.weights) / sum(self.weights)
        prob_any, all_exceed = 0.0, np.zeros(query.candidates.size)
        maxima: list[list[float]] = [[] for _ in query.units]
        counts = rng.multinomial(N_SAMPLES, weights)
        units = [unit[region] for unit in query.units]
        for marginals, weight, count in zip(self.given, weights, counts, strict=True):
            chances = marginals.exceeds(query.h, query.sides)
            with np.errstate(divide="ignore"):
                prob_any -= weight * np.expm1(np.log1p(-chances[region]).sum())
            all_exceed += weight * np.cumprod(chances[query.candidates])
            for found, unit in zip(maxima, units, strict=True) if count else ():
                inside = marginals.subset(region)
                found.extend(sample_maxima(inside, unit, query.alternative, count=count, rng=rng))
        n_credible = np.count_nonzero(all_exceed >= 1 - query.alpha)
        mixed = rng.permutation(np.reshape(maxima, (-1, N_SAMPLES)), axis=1)
        return JointSummary(min(prob_any, 1.0), mixed, int(n_credible))
