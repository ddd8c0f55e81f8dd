"""What the residuals say of the noise, pooled over elements. They carry no signal."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from fwerbayes.design.partition import (
    NEGLIGIBLE,
    Partition,
    centred,
    group_sums,
    orthonormal,
    unit_length,
    unit_signs,
)
from fwerbayes.distributions import quantile, upper_tail
from fwerbayes.resampling import Shuffles, SignFlips

# So many evenly spaced elements tell each observation's noise level to about 2%.
_MOST_ELEMENTS = 4096
_LEAST_ELEMENTS = 256
_MOST_VALUES = 2**20
_MOST_COVARIANCES = 2**21
_PILOT_DRAWS = 200
_PILOT_SEED = 1
# Flips of fewer units cannot show skew.
_LEAST_UNITS = 8
# An F contrast is probed along this many of its directions.
_MOST_PROBES = 8


def sampled_elements(count: int, n_observations: int, most: int = _MOST_ELEMENTS) -> np.ndarray:
    size = min(max(_MOST_VALUES // n_observations, _LEAST_ELEMENTS), most, count)
    return np.arange(size) * count // size


def sample_of(residuals: np.ndarray, most: int = _MOST_ELEMENTS) -> np.ndarray:
    """The `sampled_elements` of (elements x observations), as (observations x elements)."""
    count, n = residuals.shape
    return residuals[sampled_elements(count, n, most)].T.astype(np.float64)


def weakest_evidence(tested: np.ndarray, n_elements: float) -> float:
    """The p at which to believe in unequal variances, if there are few elements.

    These cannot give strong evidence, though the harm is as great, and greater the fewer the
    observations that carry the contrast. The constants are from simulations of 4 against 30.
    """
    weights = np.vecdot(tested, tested)
    imbalance = len(weights) * np.sum(weights**2) / weights.sum() ** 2 - 1
    return float(min(0.25 * imbalance / (n_elements + 2), 0.3))


@dataclass(frozen=True)
class Evidence:
    """How far an assumption's failure would raise the error rate, and the p of that failure."""

    inflation: float
    p: float


@dataclass(frozen=True, eq=False)
class ResidualSample:
    """`values` is (observations x some elements), each of length 1, and `basis` spans the design.

    `level` is df x r squared at the threshold for all the elements: about z squared there.
    """

    values: np.ndarray
    basis: np.ndarray
    df: float
    level: float

    @classmethod
    def of(cls, residuals: np.ndarray, basis: np.ndarray, df: float, count: int = 0) -> Self:
        """Give the `count` of all elements if `residuals` are only the `sampled_elements`."""
        values = sample_of(residuals)
        squared = float(quantile(0.025 / (count or len(residuals)), "t", (df,))) ** 2
        return cls(values, basis, df, df * squared / (df + squared))

    def within(self, blocks: np.ndarray | None) -> Self:
        """Without the differences between blocks."""
        if blocks is None:
            return self
        values = centred(self.values, blocks)
        return replace(self, values=values / np.maximum(np.linalg.norm(values, axis=0), NEGLIGIBLE))

    def covariance(self, units: np.ndarray) -> sparse.csr_array:
        """The noise's covariance within each unit, with a mean variance near 1."""
        n, count = self.values.shape
        free = np.maximum(1 - np.vecdot(self.basis, self.basis), NEGLIGIBLE)
        values = self.values * np.sqrt(self.df / count / free)[:, None]
        if np.sum(np.bincount(units) ** 2.0) > _MOST_COVARIANCES:
            units = np.arange(n)
        members = sparse.csr_array((np.ones(n), (np.arange(n), units)))
        first, second = (members @ members.T).nonzero()
        step = max(_MOST_VALUES // count, 1)
        entries = [
            np.vecdot(values[first[i : i + step]], values[second[i : i + step]])
            for i in range(0, first.size, step)
        ]
        return sparse.csr_array((np.concatenate(entries), (first, second)), shape=(n, n))

    def partners(self, partition: Partition, units: np.ndarray) -> np.ndarray:
        """The nuisance directions whose estimates covary with the tested ones, if variances differ.

        For a difference between groups, that is what the groups share. Otherwise it is read from
        the pooled covariance, and kept if it would raise the error rate by a twentieth.
        """
        tested, nuisance = partition.tested, partition.nuisance
        if not nuisance.size:
            return nuisance
        shared = (
            tested * np.column_stack([unit_signs(x, units, partition) for x in tested.T])[units]
        )
        left, sizes, _ = np.linalg.svd(nuisance.T @ shared, full_matrices=False)
        if sizes[0] > 0.5:
            return nuisance @ left[:, sizes > 0.5]
        spread = self.covariance(units) @ tested
        relative = nuisance.T @ spread / np.maximum(np.vecdot(spread.T, tested.T), NEGLIGIBLE)
        if units.max() + 1 < len(units):  # Rows of one unit covary whatever the variances.
            relative = nuisance.T @ centred(nuisance @ relative, units)
        left, sizes, _ = np.linalg.svd(relative, full_matrices=False)
        return nuisance @ left[:, self._lost_df(sizes**2, units) > 0.05]

    def _lost_df(self, squared_correlation: np.ndarray, units: np.ndarray) -> np.ndarray:
        """The log of the factor by which t's tail grows as its df fall by 1 + correlation ** 2."""
        return self.level**2 / (4 * min(self.df, max(units.max() - 1, 1))) * squared_correlation

    def unequal_variances(
        self, family: list[np.ndarray], scheme: Shuffles, units: np.ndarray, margin: float = 1
    ) -> list[Evidence]:
        """Whether the noise follows the tested regressors, which must be constant within units.

        Subjects' overall noise levels can hide a difference in one region, so the second piece of
        evidence is from the residuals divided by those levels. A permutation whose error rate is
        within the factor `margin` of the design's counts as a tie.
        """
        draws = scheme.sample(_PILOT_SEED, 0, _PILOT_DRAWS)
        draws[0] = scheme.listed(0, 1)[0]
        sizes, firsts = np.sqrt(np.bincount(units))[:, None], np.unique(units, return_index=True)[1]
        span = orthonormal(group_sums(self.basis, units) / sizes)
        errors = unit_length(group_sums(self.values, units) / sizes, axis=0)
        levelled = unit_length(unit_length(errors, axis=1), axis=0)
        probes = [probe for tested in family for probe in _probes(tested)]
        tails = np.zeros((2, len(draws)))
        for probe in probes:
            x = unit_length(scheme.apply(draws, probe)[:, firsts], axis=1)
            # Each residual's share of the noise, once this regressor or the real design is fitted.
            free = 1 - 1 / len(firsts) - x * x
            free[0] = 1 - np.vecdot(span, span)
            tails[0] += self._mean_tails(x, free, errors, units)
            tails[1] += self._mean_tails(
                x, np.vstack([free[0] > NEGLIGIBLE, free[1:]]), levelled, units
            )
        tie = (1 - 1e-5) / margin
        return [Evidence(t[0] / t[1:].mean(), np.mean(t >= t[0] * tie)) for t in tails]

    def _mean_tails(
        self, x: np.ndarray, free: np.ndarray, errors: np.ndarray, units: np.ndarray
    ) -> np.ndarray:
        """For each row of `x`, the chance that its t passes the threshold, up to a constant.

        At each element, t's variance is a weighted mean of the squared residuals. Its tail follows
        from that, and from the df that unequal variances cost.
        """
        weights = x * x / np.where(free > NEGLIGIBLE, free, np.inf)
        weights *= (free.sum(axis=1) / (np.vecdot(weights, free) + 1e-30))[:, None]
        x, weights, errors = (each.astype(np.float32) for each in (x, weights, errors))
        r, squares = x @ errors, errors * errors
        variance = weights @ squares - 2 * r * ((weights * x) @ errors)
        variance += r * r * np.vecdot(weights, x * x)[:, None]
        precision = np.maximum(1 - r * r, 1e-6) / np.maximum(variance, 1e-6)
        tails = np.exp(np.float32(self.level / 2) * (1 - np.minimum(precision, 5))).mean(axis=1)
        imbalance = len(errors) * np.mean((x @ squares) ** 2, axis=1)
        return tails * np.exp(np.minimum(self._lost_df(imbalance, units), 50))

    def skew(self, partition: Partition, units: np.ndarray, sides: tuple[int, ...]) -> Evidence:
        """Whether the estimate is skewed, which flips cannot show. Units are judged as wholes."""
        sides = sides if partition.tested.shape[1] == 1 else (1, -1)
        found = [self._skew(x, partition, units, sides) for x in _probes(partition.tested)]
        worst = max(found, key=lambda each: each.inflation)
        return Evidence(worst.inflation, worst.p * len(found))

    def _skew(
        self, tested: np.ndarray, partition: Partition, units: np.ndarray, sides: tuple[int, ...]
    ) -> Evidence:
        weights = np.sqrt(np.bincount(units, tested**2))
        used, signs = weights > NEGLIGIBLE, unit_signs(tested, units, partition)
        weights, count = (weights * signs)[used], int(used.sum())
        if count < _LEAST_UNITS:
            return Evidence(1, 1)
        # Each unit's noise along the tested direction, turned the same way in all units.
        noise = group_sums(tested[:, None] * self.values, units)[used] / weights[:, None]
        noise = (noise - noise.mean(axis=0)) / (noise.std(axis=0) + 1e-30)
        spread = weights * np.sqrt(np.mean(noise**2, axis=1))
        skewness, p, is_one_way = pooled_skewness(noise.astype(np.float32))
        cumulant = skewness * np.sum(spread**3) / (np.sum(spread**2) ** 1.5 + 1e-30)
        # Edgeworth's first term: positive skew thickens t's lower tail.
        exponent = np.clip(-cumulant * self.level**1.5 / 3, -50, 50)
        return Evidence(
            float(np.exp(np.array(sides if is_one_way else (1, -1)) * exponent).mean()), p
        )


def pooled_skewness(noise: np.ndarray) -> tuple[float, float, bool]:
    """The skewness of standardised (units x elements), its p, and whether it has one sign.

    The elements' mean skewness is judged against flips of whole units. So is its mean square,
    since elements may be skewed in opposite ways.
    """
    count = len(noise)
    # A noisy unit shifts the plain mean, and so all the other residuals, which flips would scatter.
    for _ in range(3):
        precisions = 1 / (np.mean(noise * noise, axis=1) + np.float32(0.05))
        noise = noise - precisions @ noise / precisions.sum()
    noise = unit_length(noise, axis=0) * np.float32(count**0.5)
    signs = SignFlips(count).sample(_PILOT_SEED, 0, _PILOT_DRAWS).astype(np.float32) / count
    signs[0] = 1 / count
    mean, third = signs @ noise, signs @ (noise * noise * noise)
    variance = np.maximum(1 - mean * mean, 1e-6)
    skews = (third - mean * (3 - 2 * mean * mean)) / (variance * np.sqrt(variance))
    means, spreads = skews.mean(axis=1), skews.var(axis=1)
    z_of_mean = abs(means[0]) / (np.sqrt(np.mean(means[1:] ** 2)) + 1e-30)
    excess = max(spreads[0] - spreads[1:].mean(), 0)
    # The spread has a long upper tail, which its cube root lacks.
    roots = np.cbrt(spreads)
    z_of_spread = (roots[0] - roots[1:].mean()) / (roots[1:].std() + 1e-30)
    p_of_mean, p_of_spread = 2 * upper_tail(z_of_mean, "z"), 4 * upper_tail(z_of_spread, "z")
    is_one_way = bool(p_of_mean <= p_of_spread or means[0] ** 2 > excess)
    size = means[0] if is_one_way else np.sqrt(means[0] ** 2 + excess)
    # A small sample's skewness is too low by about this factor.
    return float(size * (1 + 6 / count)), float(min(p_of_mean, p_of_spread)), is_one_way


def _probes(tested: np.ndarray) -> list[np.ndarray]:
    """Unit vectors in the tested span: for groups, each group against the others."""
    if tested.shape[1] == 1:
        return [tested[:, 0]]
    rows = np.unique(np.round(tested, 9), axis=0)
    lengths = np.linalg.norm(rows, axis=1)
    longest = np.argsort(-lengths, kind="stable")[:_MOST_PROBES]
    return [tested @ rows[i] / lengths[i] for i in longest if lengths[i] > NEGLIGIBLE]
