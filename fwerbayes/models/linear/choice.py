"""Choose a null that holds, from the design and from the residuals.

Permutations need equal variances and bear any skew. Flips need symmetry and bear any variances.
The bootstrap needs neither, but finds much less, so it comes last.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwerbayes.design.exchangeability import Exchangeability, Shuffling, is_between, is_confounded
from fwerbayes.design.partition import NEGLIGIBLE, Partition
from fwerbayes.errors import InputError
from fwerbayes.models.linear.diagnostics import Evidence, ResidualSample
from fwerbayes.models.linear.directions import moving_nuisance

# An assumption is given up if its failure would raise the error rate by this factor, and the
# residuals show it at this p. Flips usually cost little power, so weak evidence is enough.
_UNEQUAL = (1.15, 0.15)
# In a balanced design the harm is smaller and the permutations are exact; with skewed data the
# alternative is the bootstrap.
_UNEQUAL_IF_BALANCED = (1.4, 0.005)
_UNEQUAL_IF_SKEWED = (1.4, 0.02)
_SKEWED = (1.25, 0.02)
# A balanced design with no more nuisance columns than this keeps Freedman-Lane, which holds there.
_FEW_COLUMNS = 4


def _noted(shuffling: Shuffling, **fields: Any) -> Shuffling:
    return replace(shuffling, null=replace(shuffling.null, **fields))


def _shows(evidence: list[Evidence], factor: float, p: float) -> bool:
    return any(each.inflation > factor and each.p <= p for each in evidence)


def _is_constant(weights: np.ndarray) -> bool:
    return bool(np.ptp(np.vecdot(weights, weights)) < NEGLIGIBLE)


@dataclass(frozen=True, eq=False)
class NullChooser:
    """The choice depends neither on the seed nor on the size of any effect."""

    rules: Exchangeability
    sample: ResidualSample
    sides: tuple[int, ...]

    def is_skewed(self, family: Collection[Partition], flips: Shuffling) -> bool:
        """Whether the bootstrap should replace these flips."""
        assert flips.flip_units is not None
        # Resampling would not keep what differs between blocks, and is not built for Welch's v.
        is_barred = any(is_confounded(partition.tested, flips.held) for partition in family)
        if is_barred or self.rules.variance_groups is not None:
            return False
        noise, (factor, p) = self.sample.within(flips.held), _SKEWED
        found = [noise.skew(partition, flips.flip_units, self.sides) for partition in family]
        return _shows(found, factor, p / len(found))

    def _by_residuals(self, family: Mapping[str, Partition], by_design: Shuffling) -> Shuffling:
        if by_design.flip_units is not None:
            return (
                by_design.resampled() if self.is_skewed(family.values(), by_design) else by_design
            )
        tested = {name: partition.tested for name, partition in family.items()}
        flips = self.rules.shuffles(tested, "flip")
        units = flips.flip_units
        assert units is not None
        if not all(is_between(each, units) for each in tested.values()):
            return by_design  # The user's own blocks say what is exchangeable inside the units.
        noise = self.sample.within(flips.held)
        found = noise.unequal_variances([*tested.values()], by_design.scheme, units)
        is_balanced = _is_constant(self.sample.basis) or all(map(_is_constant, tested.values()))
        if _shows(found, *(_UNEQUAL_IF_BALANCED if is_balanced else _UNEQUAL)):
            if not self.is_skewed(family.values(), flips):
                return _noted(flips, reason="unequal variances")
            if _shows(found, *_UNEQUAL_IF_SKEWED):
                return flips.resampled()
        return _noted(by_design, reason="equal variances")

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
        if is_ordinary and isinstance(shuffle, str) and shuffle == "auto":
            found = self._by_residuals(family, found)
        if found.null.kind == "bootstrap":
            return found
        n_moving = max(moving_nuisance(each, found.scheme).shape[1] for each in family.values())
        if not n_moving:
            return _noted(found, nuisance="none")
        is_textbook = found.null.reason in ("", "mean", "equal variances")
        is_balanced = is_textbook and n_moving <= _FEW_COLUMNS and _is_constant(self.sample.basis)
        if is_ordinary and nuisance == "auto" and found.null.kind != "given" and not is_balanced:
            return _noted(found, nuisance="regressor")
        for name, partition in family.items():
            # Flips of the whole design would scatter the blocks' differences, and call them effect.
            if not is_textbook and is_confounded(partition.tested, found.held):
                raise InputError(
                    f"The contrast {name!r} is unbalanced over the blocks, and needs sign flips, "
                    "which ignore blocks. Add the blocks to the design as a factor."
                )
        return found
