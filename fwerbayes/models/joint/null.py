"""One set of shuffles that is valid for every model.

Where the models would choose alike, that choice stands. Otherwise one of them has ruled out
permutations, so all are flipped. If any is too skewed for that, a combination resamples them all,
and a family lets each keep its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fwerbayes.design.exchangeability import Shuffling
from fwerbayes.errors import InputError
from fwerbayes.models.joint.members import Members
from fwerbayes.resampling import MAX_RESAMPLES, Shuffles, label_codes


class Following(Shuffles):
    """The draws of the `leader`, for observations that lie at the positions `order` in it.

    With one seed, different `stream`s draw independently.
    """

    def __init__(
        self, leader: Shuffling, order: np.ndarray, is_listed: bool, stream: int = 0
    ) -> None:
        self._scheme, self._order, self._stream = leader.scheme, order, stream
        self.flips = leader.scheme.flips
        self.n_distinct = leader.scheme.n_distinct if is_listed else MAX_RESAMPLES + 1

    @property
    def permutes(self) -> bool:
        return self._scheme.permutes

    def translated(self, draws: np.ndarray) -> np.ndarray:
        own = draws[:, self._order]
        return np.argsort(self._order)[own] if self.permutes else own

    def sample(self, seed: int, start: int, stop: int) -> np.ndarray:
        return self.translated(self._scheme.sample(seed + (self._stream << 64), start, stop))

    def listed(self, start: int, stop: int) -> np.ndarray:
        return self.translated(self._scheme.listed(start, stop))

    def orbits(self) -> np.ndarray:
        return label_codes(self._scheme.orbits()[self._order])


def _same_sets(own: np.ndarray | None, leading: np.ndarray | None, order: np.ndarray) -> bool:
    if own is None or leading is None:
        return own is leading
    return np.array_equal(label_codes(own), label_codes(leading[order]))


def _checked_order(own: Shuffling, leader: Shuffling, order: np.ndarray, pair: str) -> np.ndarray:
    """The order for the draws, if these two move the same sets of observations."""
    ours, theirs = (each.scheme.sample(0, 0, 16) for each in (own, leader))
    is_alike = ours.shape == theirs.shape
    # Orbits do not say all about these, and the draws can be compared only in one order.
    is_nested = own.null.kind == "permutations" and any(
        each.null.whole or each.null.within == "tree" for each in (own, leader)
    )
    if is_alike and (is_nested or own.null.block_length or ours.shape[1] != order.size):
        if (np.diff(order) < 0).any():
            raise InputError(
                f"{pair} have their subjects in different orders, which "
                f"{own.description} cannot follow. Give the data in the same order."
            )
        is_alike, order = np.array_equal(ours, theirs), np.arange(ours.shape[1])
    if not (
        is_alike
        and _same_sets(own.flip_units, leader.flip_units, order)
        and _same_sets(own.scheme.orbits(), leader.scheme.orbits(), order)
    ):
        raise InputError(
            f"{pair} cannot share their shuffles: their {leader.description} and "
            f"{own.description} move different sets of observations. Give both the same blocks "
            "and subjects, and test both within or both between them; or test the models apart, "
            "each at alpha divided by their number."
        )
    return order


@dataclass(frozen=True, eq=False)
class JointNull:
    """`families` has each model's contrasts, and the rest is as for `Model.shuffles`."""

    members: Members
    families: Mapping[str, Sequence[int]]
    shuffle: Any
    nuisance: str
    alternative: str

    def _of(self, name: str, shuffle: Any) -> Shuffling:
        model, family = self.members.models[name], [*self.families[name]]
        # A lone score's draws would leave out the observations that it lacks. A family's have all.
        if len(family) == 1 and not model.present(family[0]).all():
            family *= 2
        return model.shuffles(family, shuffle, self.nuisance, self.alternative)

    @cached_property
    def _own(self) -> dict[str, Shuffling]:
        return {name: self._of(name, self.shuffle) for name in self.members.models}

    @cached_property
    def _differ(self) -> bool:
        return len({how.null.kind for how in self._own.values()}) > 1

    @cached_property
    def _is_skewed(self) -> bool:
        # Flips, and swaps within pairs, have been checked for skew already.
        unchecked = [name for name, how in self._own.items() if how.flip_units is None]
        return any(how.null.kind == "bootstrap" for how in self._own.values()) or any(
            self.members.models[name].is_skewed(self.families[name], self.alternative)
            for name in unchecked
        )

    def _unpermuted(self, name: str) -> Shuffling:
        how = own = self._own[name]
        if own.null.kind == "permutations" and not (self._is_skewed and own.flip_units is not None):
            how = self._of(name, "flip")
        if self._is_skewed and how.null.kind != "bootstrap":
            has_blocks = how.null.kind == "flips" and how.held is not None
            if has_blocks or self.members.models[name].has_variance_groups:
                raise InputError(
                    f"Only a bootstrap suits all the models, because of skew, and {name!r} cannot "
                    "be resampled with its blocks or variance groups. Put the blocks in the "
                    "formula alone and leave the groups out, or use permute_jointly."
                )
            how = how.resampled()
        return how if how is own else how.noted(reason="shared")

    def _shared(self, *, may_permute: bool) -> dict[str, Shuffling]:
        own = self._own
        if self._differ or not may_permute:
            own = {name: self._unpermuted(name) for name in own}
        first, leader = next(iter(own.items()))
        orders = {
            name: _checked_order(how, leader, self.members.orders[name], f"{first!r} and {name!r}")
            for name, how in own.items()
        }
        # A list of permutations leaves out those that only exchange equal rows of one design.
        is_listed = all(
            _same_sets(how.scheme.labels, leader.scheme.labels, orders[name])
            and how.scheme.n_distinct == leader.scheme.n_distinct
            for name, how in own.items()
        )
        return {
            name: replace(how, scheme=Following(leader, orders[name], is_listed))
            for name, how in own.items()
        }

    @property
    def is_parted(self) -> bool:
        """Whether the models of a family keep their own shuffles, and share none."""
        return self._differ and self._is_skewed

    def for_family(self) -> dict[str, Shuffling]:
        """For each model, a `Following` scheme. They all take one seed.

        Where only a bootstrap could be shared, each model draws its own kind independently. That
        is Sidak's correction, which errs at -log(1 - alpha) at worst, however the models depend.
        """
        if not self.is_parted:
            return self._shared(may_permute=True)
        parted = {}
        for stream, (name, how) in enumerate(self._own.items()):
            order = np.arange(how.scheme.orbits().size)
            parted[name] = replace(how, scheme=Following(how, order, False, stream))
        return parted

    def _with_other_gaps(self) -> tuple[str, str] | None:
        """Two models that lack different observations in the same test."""
        models, orders = self.members.models, self.members.orders
        first, *others = models
        for name in others:
            for ours, theirs in zip(self.families[name], self.families[first], strict=True):
                leading = models[first].present(theirs)[:, orders[name]]
                if (models[name].present(ours) != leading).any():
                    return first, name
        return None

    def for_combination(self) -> dict[str, Shuffling]:
        """A sum of statistics needs their correlation, which permutations round gaps would lose."""
        permutes = any(how.scheme.permutes for how in self._own.values())
        pair = self._with_other_gaps() if permutes else None
        if pair and not (isinstance(self.shuffle, str) and self.shuffle == "auto"):
            raise InputError(
                f"{pair[0]!r} and {pair[1]!r} lack different observations, so permutations would "
                "not treat a subject alike in both. Use shuffle='auto' or 'flip'."
            )
        return self._shared(may_permute=pair is None)
