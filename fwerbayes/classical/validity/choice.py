"""Choose the test that holds for a contrast: the ordinary one, unless the residuals object."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from fwerbayes.classical.elements import Rescaling, Tests, peak_height
from fwerbayes.classical.fields import RandomField
from fwerbayes.classical.regions import Region
from fwerbayes.classical.validity.calibration import calibrated
from fwerbayes.classical.validity.levels import equivalent_f
from fwerbayes.classical.validity.noise import PooledNoise, clear_skewness
from fwerbayes.classical.validity.sandwich import Sandwich
from fwerbayes.classical.validity.shape import Excess, Series, shuffled_excess
from fwerbayes.design.exchangeability import holds_mean
from fwerbayes.distributions import quantile, to_z, upper_tail
from fwerbayes.errors import NoParametricTest
from fwerbayes.models.base import Estimate, Model
from fwerbayes.models.elementwise.model import ElementModel
from fwerbayes.models.linear.model import LinearModel
from fwerbayes.provenance import Fact, NotNormal, SandwichTest, UnequalNoise
from fwerbayes.resampling import single_threaded_blas

# The checks are made at this level whatever alpha is, so that no p-value depends on alpha.
_CHECKED_ALPHA = 0.05
# An error rate up to this multiple of alpha is left alone, so p-values stay the textbook's.
_TOLERATED = 1.1
# Past this multiple, a correction would rest on the tail of a distribution that is not known.
_MOST_CORRECTED = 3.0
# Shuffles measure the right threshold, so they can mend more, if the errors are near symmetric.
_MOST_SHUFFLED, _STRONG_SKEW = 8.0, 0.5
# Down to this tail Welch's degrees of freedom are accurate, and are left to themselves.
_WELCH_HOLDS = 0.005
# A few very unequal elements err more than many slightly unequal ones of the same mean square.
_CONVEXITY = 1.15
_MOST_PROBES = 4
# For light tails, the terms of the series that are left out add about this much.
_LATER_TERMS = 1.2
# The z scores at which a null distribution is worked out; between them it is interpolated.
_Z_GRID = np.array([0.9, 1.4, 2, 2.6, 3.2, 3.8, 4.4, 5, 6, 8])


@dataclass(frozen=True)
class Search:
    """Which elements are tested and how strictly. `region` is None without a random field."""

    inside: np.ndarray | slice
    region: Region | None
    alternative: str
    alpha: float

    def field(self, tests: Tests) -> RandomField | None:
        if self.region is None:
            return None
        return RandomField(tests.estimate.kind, tests.df, self.region.resels, tests.tails)

    def threshold(self, tests: Tests) -> float:
        return peak_height(tests, self.field(tests), self.alpha)

    def z(self, tests: Tests) -> float:
        return float(to_z(self.threshold(tests), tests.estimate.kind, tests.df))


class _TestChooser:
    def __init__(self, model: LinearModel, position: int, search: Search) -> None:
        self.model, self.search, self.facts = model, search, list[Fact]()
        partition, self.coordinates = model.tested_part(position)
        self.tested, self.basis = (
            partition.tested,
            np.hstack([partition.tested, partition.nuisance]),
        )
        estimate = model.estimate(position)
        self.estimate, self.rank = estimate.parametric or estimate, self.tested.shape[1]
        self.noise = PooledNoise(model.residuals, self.basis)

    def _tests(self, estimate: Estimate) -> Tests:
        return Tests(estimate.within(self.search.inside), self.search.alternative)

    def _refuse(self, reason: str) -> NoParametricTest:
        return NoParametricTest(
            f"No parametric test of {self.estimate.name!r} would be valid: {reason}. Use permute."
        )

    def ordinary(self) -> Tests:
        coordinates, df = self.coordinates, self.model.df
        if self.estimate.kind == "t":
            stat = coordinates[:, 0] * np.sqrt(df)
        else:
            stat = np.sum(coordinates**2, axis=1) * df / self.rank
        return self._tests(replace(self.estimate, stat=stat, element_df=None))

    def robust(self, sandwich: Sandwich, units: str) -> Tests:
        estimate, rank, residuals = self.estimate, self.rank, self.model.residuals
        wishart_df = sandwich.df(residuals) if sandwich.is_unbiased else 0
        df = round(wishart_df - rank + 1, 2)
        if not df >= 1:
            raise self._refuse(f"too few {units} carry it to tell how much they vary")
        covariances = sandwich.covariances(residuals)
        covariances += 1e-12 / len(self.basis) * np.eye(rank)  # For elements that are degenerate.
        if estimate.kind == "t":
            assert estimate.standard_error is not None
            stat = self.coordinates[:, 0] / np.sqrt(covariances[:, 0, 0])
            ratio = np.divide(estimate.stat, stat, out=np.ones_like(stat), where=stat != 0)
            found = replace(estimate, df=(df,), standard_error=estimate.standard_error * ratio)
        else:
            solved = np.linalg.solve(covariances, self.coordinates[..., None])[..., 0]
            stat = np.sum(solved * self.coordinates, axis=1) * df / (wishart_df * rank)
            found = replace(estimate, df=(rank, df))
        self.facts.append(SandwichTest(estimate.name, sandwich.n_units, units, df))
        return self._tests(replace(found, stat=stat, element_df=None))

    def _unequal_levels(self, always: bool) -> Iterator[tuple[np.ndarray, float]]:
        """Each estimate of the noise levels that shows them to be unequal, and the df it leaves."""
        noise, levels = self.noise, self.noise.levels
        # Balanced groups that take turns at being the noisier leave the variance right, but cost
        # degrees of freedom, just as one imbalance of the typical size would.
        for column in self.tested.T[:_MOST_PROBES]:
            sides = np.sign(column.round(9))
            imbalance = min(_CONVEXITY * noise.local_variation(sides), 0.9)
            levels = levels * (1 + np.copysign(imbalance, sides @ (levels - 1)) * sides)
        if always:  # Welch's statistic has its own df.
            yield levels, noise.df
        elif np.any(levels != noise.levels) or noise.is_unequal(self.tested):
            yield levels, noise.satterthwaite_df(self.tested)
        if (centred := noise.without_offsets()) and centred.is_unequal(self.tested):
            yield centred.levels, centred.satterthwaite_df(self.tested)

    def for_levels(self, tests: Tests, always: bool) -> Tests:
        """Read the ordinary statistic against its distribution under the pooled levels."""
        kind, df = tests.estimate.kind, tests.df
        power = 2 if kind == "t" else 1
        grid = quantile(special.ndtr(-_Z_GRID), kind, df)
        grid = grid[grid**power < 1e8]  # Beyond, eigenvalues are lost in rounding.
        found = []
        for levels, left in self._unequal_levels(always):
            known = equivalent_f(grid**power, self.tested, self.basis, levels) ** (1 / power)
            found.append(tests.height_at(upper_tail(known, kind, (*df[:-1], left))))
        if not found:
            return tests
        rescaling = Rescaling(grid, np.min(found if always else [*found, grid], axis=0))
        threshold = self.search.threshold(tests)
        tails = upper_tail(np.append(rescaling(threshold), threshold), kind, df)
        if tails[0] <= _TOLERATED * tails[1] and not always:
            return tests
        self.facts.append(UnequalNoise(self.estimate.name, float(tails[0] / tails[1])))
        return replace(tests, rescalings=(rescaling,))

    def for_shape(
        self, tests: Tests, excess: Excess, skewness: float, most: float = _MOST_CORRECTED
    ) -> Tests:
        """Raise the threshold to `excess.z`, and lower heights the less, as skew does."""
        z, (kind, df) = self.search.z(tests), (tests.estimate.kind, tests.df)
        if excess.factor <= _TOLERATED or excess.z <= z:
            return tests
        if excess.factor > most:
            rate = min(excess.factor * self.search.alpha, 1)
            raise self._refuse(
                f"the residuals are far from normal (skewness {skewness:.1f}), and with this "
                f"design the chance of a false finding would be about {rate:.0%}"
            )
        steps = np.linspace(0.1, 30, 300)
        shrunk = steps / np.sqrt(1 + ((excess.z / z) ** 2 - 1) * steps / excess.z)
        heights = quantile(special.ndtr(-np.array([steps, shrunk])), kind, df)
        rescaling = Rescaling(*heights[:, np.isfinite(heights).all(axis=0)])
        self.facts.append(NotNormal(self.estimate.name, skewness, excess.factor))
        return replace(tests, rescalings=(*tests.rescalings, rescaling))

    def _series(self, tests: Tests, series: Series, count: float) -> Excess:
        kind, df = tests.estimate.kind, tests.df

        def self_normalised(z: float) -> float:
            stat = float(quantile(special.ndtr(-z), kind, df))
            odds = (stat**2 if kind == "t" else stat * self.rank) / df[-1]
            return float(np.sqrt(count * odds / (1 + odds)))

        return series.excess(self.search.z(tests), tests.signs, self_normalised)

    def shape_of_sum(self, tests: Tests, sandwich: Sandwich) -> Tests:
        """The sandwich is a one-sample test of the units' parts, so their skew is what counts."""
        # Without whitening, units of unequal noise would pass for skew of both signs.
        parts = sandwich.parts(self.noise.whitened)
        found = [clear_skewness(parts[..., j]) for j in range(min(self.rank, _MOST_PROBES))]
        skewness, is_one_way = max(found, key=lambda each: abs(each[0]))
        if not skewness:
            return tests
        series = Series(-skewness / np.sqrt(sandwich.n_units) / 3, 0, is_one_way)
        return self.for_shape(
            tests, self._series(tests, series, tests.df[-1] + self.rank), skewness
        )

    def shape_of_errors(self, tests: Tests) -> Tests:
        noise = self.noise
        if noise.is_normal:
            return tests
        n, mean = len(self.tested), self.tested.sum(axis=0)
        if not holds_mean(self.tested):
            excess = shuffled_excess(
                self.model.residuals[self.search.inside],
                noise.levels,
                self.tested,
                z=self.search.z(tests),
                signs=tests.signs,
                alpha=self.search.alpha,
            )
            most = _MOST_CORRECTED if abs(noise.skewness) > _STRONG_SKEW else _MOST_SHUFFLED
            return self.for_shape(tests, excess, noise.skewness, most)
        # No shuffle shows what skew does to a mean.
        weights = self.tested[:, 0] if tests.signs else self.tested @ mean / np.linalg.norm(mean)
        skewness, is_one_way = clear_skewness(noise.whitened)
        kurtosis = noise.kurtosis if noise.departs(4, noise.n_effective) else 0
        cubic = skewness * (np.sum(weights**3) / 6 - weights.sum() / (2 * n))
        quartic = _LATER_TERMS * max(kurtosis * (np.sum(weights**4) - 3 / n) / 24, 0)
        excess = self._series(tests, Series(cubic, quartic, is_one_way), self.model.df + self.rank)
        return self.for_shape(tests, excess, skewness)

    def of_independent(self, has_groups: bool) -> Tests:
        if self.noise.local_variation(np.sum(self.tested**2, axis=1)):
            sandwich = Sandwich(self.tested, self.basis, np.arange(len(self.basis)))
            return self.shape_of_sum(self.robust(sandwich, "observations"), sandwich)
        return self.shape_of_errors(self.for_levels(self.ordinary(), always=has_groups))

    def tests(self) -> Tests:
        rules = self.model.exchangeability
        # Only an F test is left with units, since it has several scores for each.
        if (units := rules.units(self.estimate.name, self.tested)) is not None:
            sandwich = Sandwich(self.tested, self.basis, units)
            if rules.variance_groups is not None or not sandwich.is_spherical(self.model.residuals):
                return self.shape_of_sum(self.robust(sandwich, rules.noun), sandwich)
        pooled = self.of_independent(rules.variance_groups is not None)
        if rules.variance_groups is None:
            return pooled
        # Welch's df are too high just where a small group's variance came out too low, which
        # among many elements is sure to happen. Pooling is blind to that accident.
        return replace(self._tests(self.estimate), least_tail=np.minimum(pooled.tail, _WELCH_HOLDS))


@single_threaded_blas()  # The products are small, and their rounding must not tip a check.
def valid_tests(model: Model | Estimate, position: int, search: Search) -> tuple[Tests, list[Fact]]:
    """The tests of a contrast within the search, and what was done to keep them valid."""
    if isinstance(model, Estimate):
        return Tests(model.within(search.inside), search.alternative), []
    search = replace(search, alpha=_CHECKED_ALPHA)
    if isinstance(model, ElementModel):
        tests = valid_tests(model.estimate(position), 0, search)[0]
        part = model.subset(search.inside) if isinstance(search.inside, np.ndarray) else model
        return calibrated(tests, part.only(position), search.threshold(tests), search.alpha)
    if not isinstance(model, LinearModel):  # Its own noise model has whitened it.
        return valid_tests(model.estimate(position), 0, search)[0], [*model.study.facts]
    choice = _TestChooser(model, position, search)
    return choice.tests(), [*model.study.facts, *choice.facts]
