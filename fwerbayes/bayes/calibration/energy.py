"""The energy of an effect map once the noise that elements share is discounted.

A few patterns, common to many elements, carry much of real fMRI noise, and hide an effect that
is weak but widespread. Such an effect adds to every observation, so the eigenvalues of the
observations' inner products G are larger along the true design than along a shuffle x of it. The
statistic is their mean along x, with weights that all but ignore the large, shared patterns:
x' (G + ridge)^-1 x / x' (G + ridge)^-2 x.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fwerbayes.models.shuffled import ShuffledFit

# As a share of G's mean eigenvalue. Power on real noise changes little from 0.5 to 1.
_RIDGE = 0.7
# G is inverted, and built from every so many tiles if all would take more products than this.
_MOST_OBSERVATIONS = 2000
_MOST_PRODUCTS = 2**35
_TILE = 1024


@dataclass(frozen=True)
class Energy:
    tested: Callable[[np.ndarray], np.ndarray]
    inverse: np.ndarray

    @classmethod
    def of(cls, fit: ShuffledFit, region: np.ndarray) -> "Energy | None":
        """None unless the shuffles only flip the signs of observations or of paired differences.

        With nuisance or between groups, the statistic would take unequal variances for an effect.
        The fit must be on the CPU.
        """
        flips = fit.pure_flips
        if flips is None or (n := flips.data(0, 1).shape[1]) > _MOST_OBSERVATIONS:
            return None
        gram, starts = np.zeros((n, n)), np.unique(np.flatnonzero(region) // _TILE) * _TILE
        for start in starts[:: -(-starts.size * _TILE * n * n // _MOST_PRODUCTS)]:
            tile = flips.data(start, start + _TILE)
            tile = tile[region[start : start + _TILE]]
            gram += tile.T @ tile
        inverse = np.linalg.inv(gram * (flips.n_units / np.trace(gram)) + _RIDGE * np.eye(n))
        return cls(flips.tested, inverse)

    def __call__(self, draws: np.ndarray) -> np.ndarray:
        shuffled = self.tested(draws)
        solved = shuffled @ self.inverse
        return (solved * shuffled).sum(axis=1) / (solved * solved).sum(axis=1)
