"""Named models whose observations are paired with one another."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fwerbayes.errors import InputError, listing
from fwerbayes.io.labels import Labels
from fwerbayes.models.base import Model, Study, check_model
from fwerbayes.provenance import FormulaUsed, facts_of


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


def _file_ids(study: Study, count: int) -> tuple[str, ...] | None:
    """What tells the observations' files apart, as in fa/ann.nii, if each has its own."""
    files = [*study.sources]
    if len(files) == count + len(study.dropped):
        files = [file for position, file in enumerate(files) if position not in study.dropped]
    if len(files) != count:
        return None
    ids = tuple(" ".join(sorted(own)) for own in Labels.of_files(files).own_words)
    return ids if len(set(ids)) == count else None


def _studies(models: Mapping[str, Model]) -> dict[str, Study]:
    """Names of files stand in for ids, if the models have any of them in common."""
    studies = {name: model.study for name, model in models.items()}
    ids = {
        name: study.subject_ids or _file_ids(study, models[name].residuals.shape[1]) or ()
        for name, study in studies.items()
    }
    if not set.intersection(*map(set, ids.values())):
        return studies
    return {name: replace(study, subject_ids=ids[name]) for name, study in studies.items()}


def _keys(study: Study, columns: Sequence[str] = ()) -> list[tuple[str, Hashable]]:
    """A subject's observations differ in these `columns` of the design, or else in their turn."""
    ids = study.subject_ids or ()
    values = np.empty((len(ids), 0)) if study.design is None else study.design[[*columns]]
    turns: dict[Hashable, Iterator[int]] = defaultdict(itertools.count)
    pairs = zip(ids, map(tuple, np.round(np.asarray(values), 9).tolist()), strict=False)
    return [(subject, (row, next(turns[subject, row]))) for subject, row in pairs]


def _keys_of_both(first: Study, other: Study) -> tuple[list[Any], list[Any]]:
    """Sessions may come in another order, which shows in the columns that both formulas give."""
    are_named = all(facts_of(each.facts, FormulaUsed) for each in (first, other))
    if are_named and first.design is not None and other.design is not None:
        columns = [name for name in first.design if name in other.design]
        ours, theirs = _keys(first, columns), _keys(other, columns)
        if set(ours) == set(theirs):
            return ours, theirs
    return _keys(first), _keys(other)


def _order(studies: Mapping[str, Study], name: str, first: str) -> np.ndarray:
    own, theirs = _keys_of_both(studies[name], studies[first])
    for keys, others, has, lacks in (own, theirs, name, first), (theirs, own, first, name):
        if extra := sorted({subject for subject, _ in set(keys) - set(others)}):
            raise InputError(
                f"{has!r} has observations that {lacks!r} lacks, of the subjects {listing(extra)}. "
                "Fit all models to the same subjects, as with one table and missing='drop'."
            )
    position = {key: index for index, key in enumerate(theirs)}
    return np.array([position[key] for key in own])


def _check_same_dropped(models: Mapping[str, Model]) -> None:
    dropped = {name: model.study.dropped for name, model in models.items() if model.study.dropped}
    for (first, ours), (name, theirs) in itertools.pairwise(dropped.items()):
        if odd := sorted(set(ours) ^ set(theirs)):
            raise InputError(
                f"Only one of {first!r} and {name!r} dropped the observations "
                f"{listing(row + 1 for row in odd)}, so they cannot be paired by position. Fit all "
                "models to the same subjects."
            )


def _check_same_index(models: Mapping[str, Model]) -> None:
    """A DataFrame that was sorted or filtered keeps its index, which may also hold the ids."""
    numbered = [(name, m.study.row_numbers) for name, m in models.items() if m.study.row_numbers]
    for (first, ours), (name, theirs) in itertools.pairwise(numbered):
        for row, (one, other) in enumerate(zip(ours, theirs, strict=True), 1):
            if one != other:
                raise InputError(
                    f"Observation {row} has the index {one} in {first!r} and {other} in {name!r}, "
                    "so it is unclear which rows go together. To pair them by the index, fit "
                    "data.rename_axis('participant_id'); by position, data.reset_index(drop=True)."
                )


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
        studies = _studies(models)
        with_ids = [name for name, study in studies.items() if study.subject_ids]
        orders = {name: _order(studies, name, with_ids[0]) for name in with_ids}
        if len(with_ids) == len(models):
            return cls(models, orders, True)
        _check_same_dropped(models)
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
        _check_same_index(models)
        return cls(models, dict.fromkeys(models, np.arange(count)), False)

    @property
    def first(self) -> Model:
        return next(iter(self.models.values()))
