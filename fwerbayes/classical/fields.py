"""Peak, cluster and set-level p-values of a smooth random field in a search region."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fwerbayes.classical.densities import densities
from fwerbayes.distributions import quantile, upper_tail

_POINTS = 65
_NARROWINGS = 10


def _narrow(low: float, high: float, choose: Callable[[np.ndarray], np.intp]) -> float:
    """Narrow an interval around the point of a grid that `choose` picks."""
    for _ in range(_NARROWINGS):
        grid = np.linspace(low, high, _POINTS)
        best = int(choose(grid))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, _POINTS - 1)]
    return float(high)


@dataclass(frozen=True)
class RandomField:
    """`resels` holds R0 to R3. With two `tails`, heights are absolute values."""

    kind: str
    df: tuple[float, ...]
    resels: np.ndarray
    tails: int = 1

    @property
    def dimension(self) -> int:
        return int(np.flatnonzero(self.resels).max(initial=0))

    @property
    def is_bounded(self) -> bool:
        """With no more degrees of freedom than dimensions, a t or F field has poles."""
        return self.kind not in ("t", "F") or self.df[-1] > self.dimension

    def _densities(self, height: ArrayLike) -> np.ndarray:
        return densities(np.asarray(height, np.float64), self.kind, self.df)

    def expected_euler(self, height: ArrayLike) -> np.ndarray:
        """The expected Euler characteristic of the excursion sets, summed over the tails.

        Holes in the mask that are finer than the smoothness lie inside the clusters, and each takes
        1 away. It could then be negative at any height, so they may cancel only half of it.
        """
        terms = self.tails * self._densities(height)
        euler = np.tensordot(self.resels, terms, 1)
        if np.min(self.resels) >= 0:
            return euler
        return np.maximum(euler, np.tensordot(np.maximum(self.resels, 0), terms, 1) / 2)

    @cached_property
    def _grid(self) -> np.ndarray:
        """Heights that span every turn of the Euler characteristic."""
        return quantile(special.ndtr(-np.linspace(-3, 8, 221)), self.kind, self.df)

    @cached_property
    def _local_maxima(self) -> list[tuple[float, float]]:
        """The height and value of each local maximum of the Euler characteristic."""
        grid, rates = self._grid, self.expected_euler(self._grid)
        turns = np.flatnonzero((rates[1:-1] > rates[:-2]) & (rates[1:-1] >= rates[2:]))
        heights = [
            _narrow(grid[i], grid[i + 2], lambda u: self.expected_euler(u).argmax()) for i in turns
        ]
        return [(u, float(self.expected_euler(np.array([u]))[0])) for u in [grid[0], *heights]]

    def peak_p(self, height: ArrayLike) -> np.ndarray:
        """The chance that the field's maximum reaches each height. It never rises with height."""
        if not self.is_bounded:
            return np.ones(np.shape(height))
        heights = np.array(height, np.float64, ndmin=1)
        rate = np.where(heights > self._grid[0], self.expected_euler(heights), 0).clip(0)
        # At low heights the Euler characteristic counts holes and handles instead of peaks, so
        # each height takes the largest value found at or above it.
        for top, value in self._local_maxima:
            np.maximum(rate, value, out=rate, where=heights <= top)
        at_one_point = np.minimum(self.tails * upper_tail(heights, self.kind, self.df), 1)
        return np.maximum(-np.expm1(-rate), at_one_point).reshape(np.shape(height))

    def threshold(self, alpha: float) -> float:
        """The least height whose peak p is at most alpha; infinite if there is none."""
        least = float(quantile(alpha / self.tails, self.kind, self.df))
        heights = least + np.append(0, 2.0 ** np.arange(-4, 300))
        passing = np.flatnonzero(self.peak_p(heights) <= alpha)
        if not passing.size:
            return np.inf
        low, high = heights[max(passing[0] - 1, 0)], heights[passing[0]]
        return _narrow(low, high, lambda u: np.count_nonzero(self.peak_p(u) > alpha))

    def has_clusters_at(self, forming: float) -> bool:
        """Whether the excursion set above `forming` is expected to be separate blobs."""
        beyond_turns = forming > self._local_maxima[-1][0]
        rates = self.expected_euler(forming), self._densities(forming)[self.dimension]
        return bool(self.dimension and self.is_bounded and beyond_turns and min(rates) > 0)

    def extent_p(self, extent: ArrayLike, forming: float) -> np.ndarray:
        """The chance that one cluster has this many resels or more (Friston et al. 1994)."""
        terms, dimension = self._densities(forming), self.dimension
        relative = np.asarray(extent) * terms[dimension] / terms[0]
        return np.exp(-((special.gamma(dimension / 2 + 1) * relative) ** (2 / dimension)))

    def cluster_p(self, extent: ArrayLike, forming: float) -> np.ndarray:
        """The chance that any cluster has this many resels or more."""
        return -np.expm1(-self.expected_euler(forming) * self.extent_p(extent, forming))

    def set_p(self, n_clusters: int, forming: float) -> float:
        """The chance of this many clusters or more."""
        if not n_clusters:
            return 1.0
        return float(special.gammainc(n_clusters, self.expected_euler(forming)))

    def height_p(self, height: ArrayLike, forming: float) -> np.ndarray:
        """The chance that a peak above `forming` reaches each height (Chumbley et al. 2010)."""
        return np.clip(self.expected_euler(height) / self.expected_euler(forming), 0, 1)
