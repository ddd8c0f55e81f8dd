"""Choose a null that holds where the design differs by element.

The linear model's rules and diagnostics decide, on a sample whose gaps are filled in. What they
cannot see is whether each element's own leverages fall on the noisier observations, and whether
neighbours lack different observations.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fwerbayes.design.exchangeability import Exchangeability, Shuffling, holds_mean
from fwerbayes.design.partition import NEGLIGIBLE, DesignSpace, Partition, unit_length
from fwerbayes.errors import InputError
from fwerbayes.models.elementwise.estimates import Fits
from fwerbayes.models.elementwise.least_squares import WeightedFit
from fwerbayes.models.elementwise.problem import Problem
from fwerbayes.models.linear.choice import NullChooser
from fwerbayes.models.linear.diagnostics import ResidualSample, sampled_elements
from fwerbayes.provenance import Reason
from fwerbayes.resampling import Shuffles
from fwerbayes.spaces import Space

# Permutations are given up if they would err this much too often, by evidence at this p.
_UNEQUAL = (1.1, 0.1)
# Flips lose little power if a contrast rests on this many observations, as with 9 against 27.
_MANY = 15
# Shuffled maps that are this much rougher raise the error rate of clusters by about a tenth.
_ROUGHER = 0.05
_PILOT_DRAWS, _PILOT_SEED = 200, 1


def _filled(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """A gap takes one of that observation's values elsewhere, which keeps its level and skew."""
    order = np.argsort(~present, axis=0, kind="stable")
    places = np.cumsum(~present, axis=0) % np.maximum(present.sum(axis=0), 1)
    donors = np.take_along_axis(order, places, axis=0)
    return np.where(present, values, np.take_along_axis(values, donors, axis=0))


def fits_means(design: np.ndarray, codes: np.ndarray) -> bool:
    """Whether the design gives each group a mean of its own."""
    if not design.size:
        return False
    basis, members = DesignSpace(design).basis, np.eye(codes.max() + 1)[codes]
    return bool(np.abs(members - basis @ (basis.T @ members)).max() < NEGLIGIBLE)


@dataclass(frozen=True, eq=False)
class ElementChooser:
    problem: Problem
    fits: Fits
    rules: Exchangeability
    space: Space
    sides: tuple[int, ...]

    @property
    def _has_gaps(self) -> bool:
        return bool(self.fits.counts.min() < len(self.rules.design))

    @cached_property
    def _elements(self) -> np.ndarray:
        return sampled_elements(*self.problem.values.shape)

    @cached_property
    def _sample(self) -> ResidualSample:
        span, chosen = DesignSpace(self.rules.design), self._elements
        values = _filled(self.fits.residuals[chosen], ~np.isnan(self.problem.values[chosen]))
        values = unit_length(values - values @ span.basis @ span.basis.T)
        return ResidualSample.of(values, span.basis, span.df, len(self.fits.df))

    @cached_property
    def _fit(self) -> WeightedFit:
        return self.problem.chunk(self._elements).fit(self.fits.between[self._elements])

    def _leverages(self, directions: np.ndarray) -> np.ndarray:
        """As (elements x observations), for (directions x columns x elements)."""
        return sum(self._fit.along(each) ** 2 for each in directions) * self._fit.weights

    def _flips_cost_little(self, family: Sequence[np.ndarray]) -> bool:
        """Whether each contrast rests on many observations, at most elements."""
        shares = (self._leverages(self._fit.tested(rows)[0]) / len(rows) for rows in family)
        return all(np.median(1 / np.vecdot(each, each)) >= _MANY for each in shares)

    def _follows_noise(self, family: Sequence[np.ndarray], scheme: Shuffles) -> bool:
        """Whether the tested directions have more weight on large residuals than permuted ones."""
        fit, leverages = self._fit, self._leverages
        room = 1 - leverages(np.broadcast_to(np.eye(len(fit.factor))[..., None], fit.factor.shape))
        squares = fit.weights * fit.residuals**2 / np.maximum(room, NEGLIGIBLE)
        squares *= (self.fits.df[self._elements] / fit.squares)[:, None]
        squares = _filled(squares, (fit.weights > 0) & (room > 1e-4))
        draws = scheme.sample(_PILOT_SEED, 0, _PILOT_DRAWS)
        draws[0] = scheme.listed(0, 1)[0]
        for rows in family:
            pairs = leverages(fit.tested(rows)[0]).T @ squares
            variances = pairs[draws, np.arange(len(pairs))].sum(axis=1)
            excess = variances[0] / variances[1:].mean() - 1
            is_large = self._sample.level / 2 * excess > np.log(_UNEQUAL[0])
            if is_large and np.mean(variances >= variances[0]) <= _UNEQUAL[1]:
                return True
        return False

    def _has_ragged_gaps(self) -> bool:
        """A permutation goes round each element's gaps. Neighbours with different gaps then agree
        less than in the data, and the shuffles' clusters are too small."""
        firsts = self._elements[:-1]
        if not (self._has_gaps and firsts.size):
            return False
        # Elements that follow one another are mostly neighbours.
        values, residuals = self.problem.values, self.fits.residuals
        differing = np.mean(np.isnan(values[firsts]) != np.isnan(values[firsts + 1]))
        correlation = np.vecdot(residuals[firsts], residuals[firsts + 1]).mean()
        is_rougher = differing * correlation > _ROUGHER * (1 - correlation)
        return bool(is_rougher) and self.space.neighbours(6) is not None

    def _reason_to_flip(self, found: Shuffling, rows: Sequence[np.ndarray]) -> Reason:
        if found.null.kind != "permutations":
            return ""
        if self.problem.variances is not None:
            return "first-level variances"
        if self.rules.subjects or found.null.whole:
            return "units differ"
        if self._follows_noise(rows, found.scheme):
            return "unequal variances"
        return "gaps" if self._has_ragged_gaps() else ""

    def _gaps_favour_flips(self, found: Shuffling, rows: Sequence[np.ndarray]) -> bool:
        """Gaps unbalance a design, so a difference in variance that is too small to show can still
        break permutations. They are not exact there in any case."""
        return (
            found.null.kind == "permutations"
            and self._has_gaps
            and (self.rules.blocks is None or fits_means(self.problem.shared, self.rules.blocks))
            and self._flips_cost_little(rows)
        )

    def _check(self, found: Shuffling, family: Mapping[str, Partition]) -> None:
        permutes = found.scheme.permutes
        if permutes and self.problem.variances is not None:
            raise InputError(
                "Observations with variances of their own cannot trade places. Use shuffle='auto' "
                "or 'flip', or leave variances out."
            )
        if permutes and found.null.whole and self._has_gaps:
            raise InputError(
                f"Whole {found.null.whole} cannot trade places where some have no data. Use "
                "shuffle='auto' or 'flip', or min_coverage=1."
            )
        blocks = self.rules.strata if self.rules.subjects else self.rules.blocks
        if permutes or blocks is None or (found.null.whole and not self.rules.subjects):
            return
        shared = self.problem.shared
        for name, partition in family.items():
            if not holds_mean(partition.tested) and not fits_means(shared, blocks):
                raise InputError(
                    f"The contrast {name!r} needs {found.description}, which ignore blocks, and "
                    "its balance over them differs by element. Add the blocks to the design as a "
                    "factor."
                )

    @cached_property
    def linear(self) -> NullChooser:
        return NullChooser(self.rules, self._sample, self.sides)

    def shuffling(
        self, family: Mapping[str, Partition], rows: Sequence[np.ndarray], shuffle: Any
    ) -> Shuffling:
        """`rows` has each contrast of the family as `Problem.rows` gives it."""
        chooser = self.linear
        found = chooser.shuffling(family, shuffle, "freedman-lane")
        is_auto = isinstance(shuffle, str) and shuffle == "auto"
        if is_auto and (reason := self._reason_to_flip(found, rows)):
            found = self.rules.flips(bool(found.null.whole), reason)
            found = found.resampled() if chooser.is_skewed(family.values(), found) else found
        elif is_auto and self._gaps_favour_flips(found, rows):
            flips = self.rules.flips(whole=False, reason="gaps")
            found = found if chooser.is_skewed(family.values(), flips) else flips
        self._check(found, family)
        return found
