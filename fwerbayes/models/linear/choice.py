"""Choose a null that holds, from the design and from the residuals.

Permutations need equal variances and bear any skew. Flips need symmetry and bear any variances.
The bootstrap needs neither, but finds much less, so it comes last.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fwerbayes.design.exchangeability import Exchangeability, Shuffling, is_between, is_confounded
from fwerbayes.design.partition import NEGLIGIBLE, Partition
from fwerbayes.errors import InputError, TooSkewedToFlip
from fwerbayes.models.linear.diagnostics import Evidence, ResidualSample, weakest_evidence
from fwerbayes.models.linear.directions import moving_nuisance
from fwerbayes.models.linear.group_weights import has_small_group

# An assumption is given up if its failure would raise the error rate by this factor, and the
# residuals show it at this p. Flips usually cost little power, so weak evidence is enough.
_UNEQUAL = (1.15, 0.15)
# In a balanced design the harm is smaller and the permutations are exact.
_UNEQUAL_IF_BALANCED = (1.4, 0.005)
# Within variance groups, the flips can be refused, so they too need strong evidence.
_UNEQUAL_IN_GROUPS = (1.15, 0.01)
# The pilot assumes no distribution, so with few elements it sees less than a normal test does.
_PILOT_LENIENCY = 4 / 3
# Where skew would raise the flips' error rate by this factor, the bootstrap finds next to nothing.
_HEAVY_SKEW = 300
_UNEQUAL_IF_HEAVY_SKEW = (1.4, 0.02)
# An outlier shifts its whole group's residuals, which makes the design look this much worse than a
# permutation that gives the outlier the same weight.
_OUTLIER_MARGIN = 1.15
_SKEWED = (1.25, 0.02)
# A few elements cannot give such evidence, though the harm is as great. At this p, up to 3% of
# normal tables are resampled for nothing. Flips that are few enough to list are not risked so.
_WEAKEST_SKEW, _LISTED_FLIPS = 0.1, 2**14
# Welch's statistic has no bootstrap, so here the test is refused.
_SKEWED_IN_GROUPS = (2, 0.001)
# A balanced design with no more nuisance columns than this keeps Freedman-Lane, which holds there.
_FEW_COLUMNS = 4


def _shows(evidence: list[Evidence], factor: float, p: float) -> bool:
    return any(each.inflation > factor and each.p <= p for each in evidence)


def _is_constant(weights: np.ndarray) -> bool:
    return bool(np.ptp(np.vecdot(weights, weights)) < NEGLIGIBLE)


def confounded(family: Mapping[str, Partition], flips: Shuffling) -> list[str]:
    """The contrasts whose estimates hold differences between the blocks."""
    return [name for name, each in family.items() if is_confounded(each.tested, flips.held)]


def check_blocks(family: Mapping[str, Partition], flips: Shuffling) -> None:
    """Flips of the whole design would scatter the blocks' differences, and call them effect."""
    if names := confounded(family, flips):
        raise InputError(
            f"The contrast {names[0]!r} is unbalanced over the blocks, and needs sign flips, "
            "which ignore blocks. Add the blocks to the design as a factor."
        )


@dataclass(frozen=True, eq=False)
class NullChooser:
    """The choice depends neither on the seed nor on the size of any effect."""

    rules: Exchangeability
    sample: ResidualSample
    sides: tuple[int, ...]

    def _skew(self, family: Collection[Partition], flips: Shuffling) -> list[Evidence]:
        assert flips.flip_units is not None
        # Resampling would not keep what differs between blocks.
        if any(is_confounded(partition.tested, flips.held) for partition in family):
            return []
        noise = self.sample.within(flips.held)
        found = [noise.skew(partition, flips.flip_units, self.sides) for partition in family]
        return [replace(each, p=each.p * len(found)) for each in found]

    def is_skewed(self, family: Collection[Partition], flips: Shuffling) -> bool:
        """Whether the bootstrap should replace these flips."""
        factor, p = _SKEWED
        if flips.scheme.n_distinct > _LISTED_FLIPS:
            p = np.clip(1 / (self.sample.values.shape[1] + 2), p, _WEAKEST_SKEW)
        return self.rules.variance_groups is None and _shows(self._skew(family, flips), factor, p)

    def check_symmetry(self, family: Collection[Partition], flips: Shuffling) -> None:
        """For variance groups, which cannot be resampled."""
        if _shows(self._skew(family, flips), *_SKEWED_IN_GROUPS):
            raise TooSkewedToFlip(
                "The residuals are skewed, so the sign flips that variance_groups needs would give "
                "too many false positives. Leave variance_groups out: the default null allows for "
                "both unequal variances and skew. Or transform the data; permute with "
                "shuffle='flip' flips them as they are."
            )

    def _by_residuals(self, family: Mapping[str, Partition], by_design: Shuffling) -> Shuffling:
        has_groups = self.rules.variance_groups is not None
        if by_design.flip_units is not None:
            if has_groups:
                self.check_symmetry(family.values(), by_design)
            is_skewed = self.is_skewed(family.values(), by_design)
            return by_design.resampled() if is_skewed else by_design
        tested = {name: partition.tested for name, partition in family.items()}
        flips = self.rules.shuffles(tested, "flip")
        units = flips.flip_units
        assert units is not None
        if not all(is_between(each, units) for each in tested.values()):
            return by_design  # The user's own blocks say what is exchangeable inside the units.
        noise = self.sample.within(flips.held)
        unequal = partial(noise.unequal_variances, [*tested.values()], by_design.scheme, units)
        if has_groups:  # The user has said where the variances differ, and may be wrong.
            if not _shows(unequal(), *_UNEQUAL_IN_GROUPS):
                return by_design
            self.check_symmetry(family.values(), flips)
            return flips.noted(reason="unequal variances")
        is_balanced = _is_constant(self.sample.basis) or all(map(_is_constant, tested.values()))
        factor, p = _UNEQUAL_IF_BALANCED if is_balanced else _UNEQUAL
        weakest = max(weakest_evidence(each, noise.values.shape[1]) for each in tested.values())
        if _shows(unequal(), factor, max(p, _PILOT_LENIENCY * weakest)):
            skew = self._skew(family.values(), flips)
            if not _shows(skew, *_SKEWED):
                return flips.noted(reason="unequal variances")
            is_heavy = _shows(skew, _HEAVY_SKEW, 1)
            if not is_heavy or _shows(unequal(_OUTLIER_MARGIN), *_UNEQUAL_IF_HEAVY_SKEW):
                return flips.resampled()
        return by_design.noted(reason="equal variances")

    def _check_flips(self, name: str, tested: np.ndarray, units: np.ndarray) -> None:
        """Flips that never leave the design's span give the observed statistic again and again."""
        # Weights without a pattern stand for all flips at once.
        mixed, basis = tested * np.cos(units**2.0)[:, None], self.sample.basis
        if np.abs(mixed - basis @ (basis.T @ mixed)).max() < NEGLIGIBLE:
            raise InputError(
                f"The design fits each subject's own effect of {name!r}, so no variation between "
                "subjects is left to test it against. Leave those columns out, or give "
                "whole_blocks=False for fixed subjects."
            )

    def shuffling(self, family: Mapping[str, Partition], shuffle: Any, nuisance: str) -> Shuffling:
        """One way to shuffle a family, given as each contrast's name and partition."""
        found = self.rules.shuffles({name: each.tested for name, each in family.items()}, shuffle)
        if self.rules.subjects and self.rules.whole is None and found.flip_units is not None:
            for name, partition in family.items():
                self._check_flips(name, partition.tested, found.flip_units)
        is_ordinary = self.rules.variance_groups is None
        if isinstance(shuffle, str) and shuffle == "auto":
            found = self._by_residuals(family, found)
        if found.null.kind == "bootstrap":
            return found
        n_moving = max(moving_nuisance(each, found.scheme).shape[1] for each in family.values())
        if not n_moving:
            return found.noted(nuisance="none")
        is_textbook = found.null.reason in ("", "mean", "equal variances")
        is_flipped = found.null.kind == "flips"
        if nuisance == "auto" and is_ordinary and found.null.kind != "given":
            is_balanced = n_moving <= _FEW_COLUMNS and _is_constant(self.sample.basis)
            if not (is_textbook and is_balanced) or (is_flipped and confounded(family, found)):
                return found.noted(nuisance="regressor")
        if is_flipped and (nuisance == "auto" or not is_textbook):
            check_blocks(family, found)
        if nuisance == "auto" and is_flipped and has_small_group(self.rules):
            return found.noted(nuisance="weighted")
        return found
