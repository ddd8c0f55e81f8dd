"""Which shuffles are valid for a contrast, and which observations are independent."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwerbayes.design.partition import NEGLIGIBLE, DesignSpace, centred, group_means, share_between
from fwerbayes.errors import InputError, check_choice
from fwerbayes.provenance import Null, Reason
from fwerbayes.resampling import (
    BlockTree,
    Draws,
    GivenShuffles,
    Permutations,
    ResampledUnits,
    Shuffles,
    SignFlips,
)
from fwerbayes.sentences import shuffles_phrase


@dataclass(frozen=True, eq=False)
class Shuffling:
    """A scheme, and the record of what it moves.

    held: numbers the blocks whose differences the shuffles must leave as they are.
    flip_units: numbers the sets of observations that flip or are resampled together; a swap
        within a pair counts as a flip.
    """

    scheme: Shuffles
    null: Null
    held: np.ndarray | None = None
    flip_units: np.ndarray | None = None

    def noted(self, **fields: Any) -> "Shuffling":
        """With these fields of the record changed."""
        return replace(self, null=replace(self.null, **fields))

    def resampled(self) -> "Shuffling":
        """A bootstrap of the units that these shuffles flip."""
        assert self.flip_units is not None
        whole = self.null.whole or self.null.within
        null = Null("bootstrap", whole=whole, reason="skew", nuisance="residuals")
        return Shuffling(ResampledUnits(self.flip_units), null, None, self.flip_units)

    @property
    def description(self) -> str:
        return shuffles_phrase(self.null)

    def drawn(self, draws: Draws, contrasts: tuple[str, ...] = ()) -> Null:
        """The record of these draws, which served the named `contrasts`, or all."""
        count, exhaustive, seed = draws.count, draws.exhaustive, draws.seed
        return replace(
            self.null, contrasts=contrasts, count=count, exhaustive=exhaustive, seed=seed
        )


def is_between(tested: np.ndarray, codes: np.ndarray) -> bool:
    return share_between(tested, codes) > 1 - NEGLIGIBLE


def is_within(tested: np.ndarray, codes: np.ndarray) -> bool:
    return share_between(tested, codes) < NEGLIGIBLE**2


def holds_mean(tested: np.ndarray) -> bool:
    """Whether the estimate changes when a constant is added to the data."""
    return not is_within(tested, np.zeros(len(tested), np.intp))


def is_confounded(tested: np.ndarray, blocks: np.ndarray | None) -> bool:
    """Whether a comparison within blocks also picks up differences between them."""
    if blocks is None or holds_mean(tested):
        return False
    return not (is_within(tested, blocks) or is_between(tested, blocks))


@dataclass(frozen=True, eq=False)
class Exchangeability:
    """`blocks` numbers each observation's block; a `tree` has several levels of blocks.

    `whole` is None where each contrast decides whether blocks move whole. `subjects` says that
    the blocks are the repeated ids of a table. Whole subjects then trade places only within their
    `strata`. `variance_groups` numbers each observation's group. With `rows_differ`, equal rows
    of the design are told apart, as their gaps or covariates are.
    """

    design: np.ndarray
    blocks: np.ndarray | None = None
    tree: BlockTree | None = None
    whole: bool | None = None
    subjects: bool = False
    strata: np.ndarray | None = None
    variance_groups: np.ndarray | None = None
    rows_differ: bool = False

    @property
    def noun(self) -> str:
        return "subjects" if self.subjects else "blocks"

    def moves_whole(self, name: str, tested: np.ndarray) -> bool:
        blocks = self.blocks
        if blocks is None or self.whole is not None:
            return blocks is not None and bool(self.whole)
        if is_within(tested, blocks):
            return False
        if not (self.subjects or holds_mean(tested) or is_between(tested, blocks)):
            return False
        if DesignSpace(group_means(self.design, blocks)).df >= 1:
            return True
        if self.subjects:
            raise InputError(
                f"The contrast {name!r} compares or averages subjects, but the design fits each "
                "subject's own mean, so no variation between subjects is left to test it against. "
                "Test it in a model without the subject term."
            )
        return False

    def units(self, name: str, tested: np.ndarray) -> np.ndarray | None:
        """The sets of observations that are independent of each other; None if all are."""
        if self.tree is not None:
            units = self._flip_units(whole=True)
            single = units.max() + 1 == len(units)
            return None if single or is_within(tested, units) else units
        whole = self.moves_whole(name, tested)
        if self.subjects and self.whole is None:
            return self.blocks
        return self.blocks if whole and not is_within(tested, self._codes()) else None

    def orbits(self) -> np.ndarray:
        """Numbers the sets of observations that permutations within blocks mix."""
        return self._permutations(whole=False).scheme.orbits()

    def _codes(self) -> np.ndarray:
        return np.zeros(len(self.design), np.intp) if self.blocks is None else self.blocks

    def _flip_units(self, whole: bool) -> np.ndarray:
        units = np.arange(len(self.design))
        if self.tree is not None:
            for number, rows in enumerate(self.tree.flip_units()):
                units[rows] = number
        return self.blocks if whole and self.blocks is not None else units

    def flips(self, whole: bool, reason: Reason = "") -> Shuffling:
        units = self._flip_units(whole or self.subjects)
        which = "" if units.max() + 1 == len(units) else self.noun
        held = self.strata if self.subjects or whole else self.blocks
        held = held if self.tree is None else self.orbits()
        scheme = SignFlips(len(units), units)
        return Shuffling(scheme, Null("flips", whole=which, reason=reason), held, scheme.units)

    def _aligned_subjects(self) -> BlockTree:
        """Each subject's rows in the same order of conditions, however the table lists them."""
        columns = sorted(self.design.T, key=lambda column: -np.unique(column).size)
        order, counts = np.lexsort([*columns, self._codes()]), np.bincount(self._codes())
        members = np.split(order, np.cumsum(counts)[:-1])
        strata = defaultdict(list)
        for rows in members:
            stratum = 0 if self.strata is None else self.strata[rows[0]]
            strata[stratum].append(BlockTree(tuple(rows.tolist()), False))
        return BlockTree(tuple(BlockTree(tuple(parts)) for parts in strata.values()), False)

    def _permutations(self, whole: bool) -> Shuffling:
        tree, moved, within = self.tree, "", "tree" if self.tree else ""
        if self.blocks is not None:
            aligned = whole and self.subjects
            tree = (
                self._aligned_subjects()
                if aligned
                else BlockTree.from_labels(self.blocks, whole=whole)
            )
            moved = self.noun if whole else ""
            within = "blocks" * (self.strata is not None) if whole else self.noun
        groups = [] if self.variance_groups is None else [self.variance_groups]
        rows = np.column_stack([self.design, *groups]) + 0.0  # So that -0.0 equals 0.0.
        labels = np.unique(rows, axis=0, return_inverse=True)[1]
        scheme = Permutations(len(rows), tree, None if self.rows_differ else labels)
        orbits = scheme.orbits()
        pairs = orbits if not whole and np.bincount(orbits).max() == 2 < len(rows) else None
        return Shuffling(scheme, Null("permutations", moved, within), orbits, pairs)

    def by_regressor(self, weights: np.ndarray, *, flip: bool) -> Shuffles:
        """FSL's shuffles: only the tested regressor tells rows apart, and a constant one flips."""
        regressor = self.design @ np.atleast_2d(weights).T
        rules = replace(self, design=np.round(regressor / (np.abs(regressor).max() or 1), 10))
        flips = flip or not np.ptp(rules.design, axis=0).any()
        return (rules.flips if flips else rules._permutations)(bool(self.whole)).scheme

    def _reason_to_flip(
        self, tested: Sequence[np.ndarray], whole: bool, orbits: np.ndarray
    ) -> Reason:
        groups, sizes = self.variance_groups, np.bincount(self._codes())
        if any(map(holds_mean, tested)):
            return "mean"
        if groups is not None and centred(groups[:, None], orbits).any():
            return "variance groups"
        if whole and self.whole is None and not all(is_between(t, self._codes()) for t in tested):
            return "within and between"
        if whole and np.ptp(sizes):
            return "unequal sizes"
        # Permuting a subject's rows would assume that the effect is the same in all subjects.
        return (
            "repeated"
            if self.subjects and self.whole is None and not whole and sizes.max() > 2
            else ""
        )

    def shuffles(self, family: dict[str, np.ndarray], shuffle: Any) -> Shuffling:
        """One scheme for a family, given as each contrast's name and tested directions."""
        if not isinstance(shuffle, str):
            return Shuffling(GivenShuffles(len(self.design), shuffle), Null("given"))
        check_choice("shuffle", shuffle, ("auto", "flip", "permute"))
        whole = any([self.moves_whole(name, tested) for name, tested in family.items()])  # noqa: C419
        if shuffle == "flip":
            return self.flips(whole)
        permutations = self._permutations(whole)
        orbits = permutations.scheme.orbits()
        fixed = [name for name, tested in family.items() if is_between(tested, orbits)]
        if shuffle == "auto":
            if reason := self._reason_to_flip(list(family.values()), whole, orbits):
                return self.flips(whole, reason)
            if fixed and (whole or self.tree is not None):
                return self.flips(whole, "fixed")
        if fixed:
            remedy = (
                "Use shuffle='flip'."
                if holds_mean(family[fixed[0]]) or whole
                else "Move whole blocks with whole_blocks=True, or check the blocks."
            )
            raise InputError(
                f"The {permutations.description} never change the contrast {fixed[0]!r}, so "
                f"they cannot test it. {remedy}"
            )
        return permutations
