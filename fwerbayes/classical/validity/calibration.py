"""Check a parametric threshold by shuffles, where the design differs by element.

No one set of noise levels or leverages then describes all elements, so the formulas of the other
checks do not apply. The model's default shuffles allow for unequal variances and for skew.
"""

from dataclasses import dataclass, replace

import numpy as np

from fwerbayes.classical.elements import Rescaling, Tests
from fwerbayes.distributions import quantile, upper_tail
from fwerbayes.models import Model, ShuffledFit, Shuffling
from fwerbayes.provenance import Fact, RaisedByShuffles
from fwerbayes.resampling import Arrays, Block, Draws, Job, RunOptions, oriented, run

_N_RESAMPLES = 1000
# Chance reaches this multiple of alpha in about one run in 25.
_TOLERATED = 1.25
# Below this multiple for the residuals, the textbook holds whatever real effects do to shuffles.
_CLEARED = 0.8
_BLOCK_VALUES = 2**23


@dataclass(frozen=True)
class _Maxima:
    fit: ShuffledFit
    alternative: str

    def __call__(self, block: Block) -> Arrays:
        maxima = np.full(len(block.draws), -np.inf)
        for (draws, _), signal, noise in self.fit.tiles(block.draws):
            values = signal / np.sqrt(noise)
            values = values**2 if self.fit.kind == "F" else oriented(values, self.alternative)
            maxima[draws] = np.maximum(maxima[draws], values.max(axis=1))
        return {"maxima": maxima}


def _maxima(model: Model, shuffling: Shuffling, draws: Draws, alternative: str) -> np.ndarray:
    (fit,) = model.shuffled([0], shuffling)
    block_size = int(np.clip(_BLOCK_VALUES // fit.n_elements, 128, 1024))
    job = Job("checking the threshold", _Maxima(fit, alternative), draws, block_size)
    return run(job, RunOptions.of(progress=False))["maxima"]


def calibrated(tests: Tests, model: Model, height: float, alpha: float) -> tuple[Tests, list[Fact]]:
    """`model` has the one contrast of `tests`, whose threshold is at `height`."""
    estimate, alternative = tests.estimate, tests.alternative
    shuffling, noise = model.shuffles([0], alternative=alternative), model.without_effect(0)
    draws = Draws(shuffling.scheme, _N_RESAMPLES, 0)
    if draws.count * alpha < 2:  # Too few to contradict anything.
        return tests, []
    # The shuffles' statistics have the largest df, and `height` has the median.
    limit = quantile(upper_tail(height, estimate.kind, tests.df), estimate.kind, estimate.df)
    if noise and np.mean(_maxima(noise, shuffling, draws, alternative) > limit) < _CLEARED * alpha:
        return tests, []
    maxima = _maxima(model, shuffling, draws, alternative)
    rate = float(np.mean(maxima > limit))
    if rate <= _TOLERATED * alpha:
        return tests, []
    tail = upper_tail(np.quantile(maxima, 1 - alpha, method="higher"), estimate.kind, estimate.df)
    raised = float(tests.height_at(np.maximum(tail, np.finfo(float).tiny)))
    rescaling = Rescaling(np.array([raised]), np.array([height]))
    fact = RaisedByShuffles(estimate.name, draws.count, rate, raised / height)
    return replace(tests, rescalings=(rescaling,)), [fact]
