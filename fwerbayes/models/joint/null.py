"""One set of shuffles that is valid for every model.

Where the models would choose alike, that choice stands. Otherwise one of them has ruled out
permutations, so all are flipped; and if any is too skewed for that, all are resampled.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fwerbayes.design.exchangeability import Shuffling
from fwerbayes.errors import InputError
from fwerbayes.models.joint.members import Members
from fwerbayes.resampling import MAX_RESAMPLES, Shuffles, label_codes

_APART = "or test the models apart, each at alpha divided by their number"


class Following(Shuffles):
    """The draws of the `leader`, for observations that lie at the positions `order` in it."""

    def __init__(self, leader: Shuffling, order: np.ndarray, is_listed: bool) -> None:
        self._scheme, self._order, self.flips = leader.scheme, order, leader.scheme.flips
        self._holds_positions = not self.flips and leader.null.kind != "bootstrap"
        self.n_distinct = leader.scheme.n_distinct if is_listed else MAX_RESAMPLES + 1

    def of(self, leader: Shuffling) -> "Following":
        """The same observations, behind another leader."""
        return Following(leader, self._order, is_listed=True)

    def translated(self, draws: np.ndarray) -> np.ndarray:
        own = draws[:, self._order]
        return np.argsort(self._order)[own] if self._holds_positions else own

    def sample(self, seed: int, start: int, stop: int) -> np.ndarray:
        return self.translated(self._scheme.sample(seed, start, stop))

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
            f"and subjects, and test both within or both between them; {_APART}."
        )
    return order


def _of_one_kind(
    members: Members, families: Mapping[str, Sequence[int]], choice: tuple[Any, str, str]
) -> dict[str, Shuffling]:
    models, (_, nuisance, alternative) = members.models, choice
    own = {name: model.shuffles(families[name], *choice) for name, model in models.items()}
    kinds = {each.null.kind for each in own.values()}
    if len(kinds) == 1:
        return own
    permuted = [name for name, each in own.items() if each.null.kind == "permutations"]
    is_skewed = "bootstrap" in kinds or any(
        models[name].is_skewed(families[name], alternative)
        for name in permuted
        if own[name].flip_units is None  # Swaps within pairs have been checked as flips.
    )
    shared = {}
    for name, model in models.items():
        how = own[name]
        if name in permuted and not (is_skewed and how.flip_units is not None):
            how = model.shuffles(families[name], "flip", nuisance, alternative)
        if is_skewed and how.null.kind != "bootstrap":
            has_blocks = how.null.kind == "flips" and how.held is not None
            if how.flip_units is None or has_blocks or model.has_variance_groups:
                raise InputError(
                    f"Only a bootstrap suits all the models, because of skew, and {name!r} cannot "
                    "be resampled with its blocks or variance groups. Put the blocks in the "
                    f"formula alone and leave the groups out, {_APART}."
                )
            how = how.resampled()
        is_own = how.null.kind == own[name].null.kind
        shared[name] = how if is_own else replace(how, null=replace(how.null, reason="shared"))
    return shared


def shared_shuffles(
    members: Members, families: Mapping[str, Sequence[int]], choice: tuple[Any, str, str]
) -> dict[str, Shuffling]:
    """For each model, a `Following` scheme. With one seed, they all treat a subject alike.

    `choice` holds the `shuffle`, `nuisance` and `alternative` of `Model.shuffles`.
    """
    own = _of_one_kind(members, families, choice)
    first, leader = next(iter(own.items()))
    orders = {
        name: _checked_order(how, leader, members.orders[name], f"{first!r} and {name!r}")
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
