"""What the residuals of all elements together say of the noise. They hold no signal."""

import math
from functools import cached_property

import numpy as np
from scipy import special

from fwerbayes.design.partition import NEGLIGIBLE, unit_length
from fwerbayes.models.linear.diagnostics import pooled_skewness, sampled_elements, weakest_evidence

# With fewer elements, an observation's mean over them is no estimate of an offset that they share.
_MANY_ELEMENTS = 32
# Offsets are taken out if that makes the elements worth this many times more.
_WORTH_MORE = 1.25
_ROUNDS = 5
# With few elements, a level leans on those of similar observations, as if on so many elements.
_PRIOR_ELEMENTS = 4
_RELABELLINGS = 100
# Each test errs this often on normal noise of one variance, which is to keep its exact p-values.
RARE = 0.002


def sample_of(residuals: np.ndarray) -> np.ndarray:
    """In float64. It takes more elements than `permute` does, to see what differs in one place."""
    count, n = residuals.shape
    return residuals[sampled_elements(count, n, most=count)].astype(np.float64)


def effective_count(rows: np.ndarray, df: float) -> float:
    """How many independent elements these unit rows are worth: 1 / mean squared correlation."""
    gram = rows.T @ rows if len(rows) > rows.shape[1] else rows @ rows.T
    # Rows that span df dimensions have a mean squared product of 1 / df by chance.
    shared = (df * np.sum(gram**2) / len(rows) ** 2 - 1) / max(df - 1, 1)
    return 1 / max(shared, 1 / len(rows))


def _normal_variance(weights: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The variance of (squared unit residuals @ each column of weights) under normal noise."""
    leverage, df = np.sum(basis**2, axis=1), len(basis) - basis.shape[1]
    through_fit = np.sum(((basis.T * weights.T[:, None]) @ basis) ** 2, axis=(1, 2))
    trace = (1 - 2 * leverage) @ weights**2 + through_fit
    return 2 * (trace - ((1 - leverage) @ weights) ** 2 / df) / (df * (df + 2))


class PooledNoise:
    """`levels` is each observation's variance relative to the others', as SPM pools it.

    `whitened` holds a sample of the unit residuals of a fit that is weighted by these levels.
    `basis` has orthonormal columns that span the design. `_unfitted` is 1 - leverage.
    """

    def __init__(self, residuals: np.ndarray, basis: np.ndarray) -> None:
        self.sample, self.basis = sample_of(residuals), basis
        self.df = len(basis) - basis.shape[1]
        self._whiten(np.ones(len(basis)))
        for _ in range(_ROUNDS):  # Tyler's (1987) iteration, for a diagonal covariance.
            seen = self.df * np.mean(self.whitened**2, axis=0)
            own = self.levels * (seen + NEGLIGIBLE) / (self._unfitted + NEGLIGIBLE)
            trust = len(self.sample) / (len(self.sample) + _PRIOR_ELEMENTS)
            self._whiten(trust * own + (1 - trust) * self._of_similar(own))
        self.n_effective = effective_count(self.whitened, self.df)
        # How many elements each level rests on. Among many, what they share is dealt with apart.
        self._count = len(self.sample) if len(self.sample) >= _MANY_ELEMENTS else self.n_effective

    def _whiten(self, levels: np.ndarray) -> None:
        self.levels = np.maximum(levels / levels.mean(), 1e-6)
        self._weighted = np.linalg.qr(self.basis / np.sqrt(self.levels)[:, None])[0]
        self._unfitted = 1 - np.sum(self._weighted**2, axis=1)
        scaled = self.sample / np.sqrt(self.levels)
        self.whitened = unit_length(scaled - scaled @ self._weighted @ self._weighted.T)

    def _of_similar(self, levels: np.ndarray) -> np.ndarray:
        """Means with the squared hat matrix as weights: in a design of groups, the group's."""
        basis = self.basis
        total = np.sum(basis @ (basis.T * levels @ basis) * basis, axis=1)
        return (total + NEGLIGIBLE) / (np.sum(basis**2, axis=1) + NEGLIGIBLE)

    @cached_property
    def _n_effective_without_offsets(self) -> float:
        return effective_count(unit_length(self.whitened - self.whitened.mean(axis=0)), self.df)

    def without_offsets(self) -> "PooledNoise | None":
        """The noise without each observation's mean, if that is worth clearly more elements.

        An offset that all elements share is a single draw, and can hide its observation's level.
        """
        is_worth_more = self._n_effective_without_offsets > _WORTH_MORE * self.n_effective
        if len(self.sample) < _MANY_ELEMENTS or not is_worth_more:
            return None
        return PooledNoise(unit_length(self.sample - self.sample.mean(axis=0)), self.basis)

    def is_unequal(self, tested: np.ndarray) -> bool:
        """Whether the levels differ at all, or are higher where the contrast has its weight."""
        unfitted = 1 - np.sum(self.basis**2, axis=1)
        squares = self.df * np.mean(self.sample**2, axis=0)
        free = unfitted > NEGLIGIBLE
        spread = self.n_effective * np.sum((squares[free] / unfitted[free] - 1) ** 2) / 2
        if special.chdtrc(free.sum(), spread) < RARE:
            return True
        weights = np.sum(tested**2, axis=1)
        level = max(weakest_evidence(tested, self._count), 2 * RARE)
        weights -= weights.min()
        variance = _normal_variance(weights[:, None], self.basis)[0] * self.df**2
        if variance < NEGLIGIBLE**2:
            return False
        # A gamma distribution with the mean and variance of the weighted squares.
        expected = weights @ unfitted
        shape = self.n_effective * expected**2 / variance
        return bool(special.gammaincc(shape, shape * (weights @ squares) / expected) < level)

    def satterthwaite_df(self, tested: np.ndarray) -> float:
        """The df that are left, given that the levels are estimates: Welch's, for one element."""
        parts = np.sum(tested**2, axis=1) * self.levels
        of_one = np.sum(parts**2 / np.maximum(self._unfitted, 0.5)) / parts.sum() ** 2
        return float(1 / (1 / self.df + max(of_one - 1 / self.df, 0) / self._count))

    def local_variation(self, weights: np.ndarray) -> float:
        """The SD, between elements, of the noise's mean of these weights; 0 if chance explains it.

        Heavy tails make it vary too, but for any labelling, so random ones are the yardstick.
        """
        if np.std(weights) <= 0.05 * abs(weights.mean()) or len(self.sample) < 3:
            return 0.0
        relabelled = np.random.default_rng(0).permuted(np.tile(weights, (_RELABELLINGS, 1)), axis=1)
        columns = np.vstack([weights, relabelled]).T - weights.mean()
        seen = np.var(self.whitened**2 @ columns, axis=0)
        tiny = NEGLIGIBLE * seen.mean() + 1e-300
        expected = np.abs(_normal_variance(columns, self._weighted))
        own, *others = np.cbrt((seen + tiny) / (expected + tiny))  # Cube roots are near normal.
        if own - np.mean(others) < -special.ndtri(RARE) * np.std(others) + 1e-3:
            return 0.0
        return float(np.sqrt(seen[0] * (1 - (np.mean(others) / own) ** 3)))

    @cached_property
    def _moments(self) -> tuple[float, float]:
        """The mean sums of third and fourth powers, beyond what normal noise gives."""
        squares, df = self.whitened**2, self.df
        cubes, fourths = (
            np.vdot(squares, each) / len(squares) for each in (self.whitened, squares)
        )
        return cubes, fourths - 3 * np.sum(self._unfitted**2) / (df * (df + 2))

    @property
    def skewness(self) -> float:
        # Fitting mixes the errors, and scaling to unit length trims the largest of them.
        return float(self._moments[0] * (self.df + 4) ** 1.5 / np.sum(self._unfitted**3))

    @property
    def kurtosis(self) -> float:
        """The excess over a normal distribution's."""
        return float(self._moments[1] * (self.df + 4) * (self.df + 6) / np.sum(self._unfitted**4))

    def departs(self, power: int, count: float) -> bool:
        """Whether the third or fourth moment is not a normal one's, judged on `count` elements."""
        variance = math.factorial(power) * np.sum(self._unfitted**power)
        variance /= np.prod(self.df + 2.0 * np.arange(power)) * count
        return bool(self._moments[power - 3] ** 2 > special.ndtri(RARE / 2) ** 2 * variance)

    @property
    def is_normal(self) -> bool:
        # What all elements share would count them as very few. If it alone raises the alarm, the
        # shuffles that follow find no fault, since such elements seldom pass a threshold.
        count = max(self._n_effective_without_offsets, self.n_effective)
        return not any(self.departs(power, count) for power in (3, 4))


def clear_skewness(rows: np.ndarray) -> tuple[float, bool]:
    """The skewness of (elements x units), or 0 if it may be chance, and whether it has one sign.

    Units are the evidence: one who is low everywhere skews every element, yet says nothing.
    """
    noise = rows[sampled_elements(*rows.shape)].T
    noise = (noise - noise.mean(axis=0)) / (noise.std(axis=0) + 1e-30)
    skewness, p, is_one_way = pooled_skewness(noise.astype(np.float32))
    # Real studies come near the usual level, and skew that matters passes it by far.
    return skewness if p < RARE / 10 else 0.0, is_one_way
