"""Named models whose observations are paired with one another."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fwerbayes.errors import InputError, listing
from fwerbayes.models.base import Model, check_model


def _named(models: Any) -> dict[str, Model]:
    if isinstance(models, Sequence) and not isinstance(models, str):
        models = {f"model {number}": model for number, model in enumerate(models, 1)}
    if not isinstance(models, Mapping) or len(models) < 2:
        raise InputError("Give two or more models, such as {'area': first, 'thickness': second}.")
    for name, model in models.items():
        check_model(model)
        if not isinstance(name, str) or not name:
            raise InputError(f"{name!r} cannot name a model. Give each one a name as text.")
    return dict(models)


def _keys(ids: Sequence[str]) -> list[tuple[str, int]]:
    """A subject's repeated observations are paired in the order in which they come."""
    turns: dict[str, Iterator[int]] = defaultdict(itertools.count)
    return [(each, next(turns[each])) for each in ids]


def _order(models: Mapping[str, Model], name: str, first: str) -> np.ndarray:
    own, theirs = (_keys(models[each].study.subject_ids or ()) for each in (name, first))
    for keys, others, has, lacks in (own, theirs, name, first), (theirs, own, first, name):
        if extra := sorted({subject for subject, _ in set(keys) - set(others)}):
            raise InputError(
                f"{has!r} has observations that {lacks!r} lacks, of the subjects {listing(extra)}. "
                "Fit all models to the same subjects, as with one table and missing='drop'."
            )
    position = {key: index for index, key in enumerate(theirs)}
    return np.array([position[key] for key in own])


@dataclass(frozen=True, eq=False)
class Members:
    """`orders` gives, for each model's observations, their positions in the first model.

    They are paired `by_id` if all models have ids, and otherwise by position.
    """

    models: dict[str, Model]
    orders: dict[str, np.ndarray]
    by_id: bool

    @classmethod
    def of(cls, given: Any) -> Self:
        """From a dict or a list of models."""
        models = _named(given)
        with_ids = [name for name, model in models.items() if model.study.subject_ids]
        orders = {name: _order(models, name, with_ids[0]) for name in with_ids}
        if len(with_ids) == len(models):
            return cls(models, orders, True)
        bare = next(name for name in models if name not in orders)
        count = models[bare].residuals.shape[1]
        for name, model in models.items():
            if (own := model.residuals.shape[1]) != count:
                raise InputError(
                    f"{name!r} has {own} observations, but {bare!r} has {count}. Fit all models to "
                    "the same subjects."
                )
            if (np.diff(orders.get(name, ())) < 0).any():
                raise InputError(
                    f"{name!r} and {with_ids[0]!r} have their subjects in different orders, and "
                    f"{bare!r} has no ids to say which it follows. Fit it with a table of ids."
                )
        return cls(models, dict.fromkeys(models, np.arange(count)), False)

    @property
    def first(self) -> Model:
        return next(iter(self.models.values()))
