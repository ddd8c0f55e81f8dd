"""Several results of one study, lined up by contrast and by element."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.distributions import SIGNED_KINDS
from fwerbayes.errors import InputError
from fwerbayes.io import read_values
from fwerbayes.io.atlases import Atlas
from fwerbayes.results import Result, load
from fwerbayes.results.outcomes import Outcome, effect_units, outcomes
from fwerbayes.results.summary import METHODS
from fwerbayes.results.tables import PEAK_DISTANCE_MM, Clusters, listed_by
from fwerbayes.simulation import Score
from fwerbayes.spaces.overlap import same_places

MAX_RESULTS = 12


@dataclass(frozen=True, eq=False)
class Reading:
    """One result's view of one contrast. `inside` marks its elements among those of all.

    `regions` names each of its own elements' region in an atlas, and `units` are the effect's.
    """

    label: str
    result: Result
    position: int
    inside: np.ndarray
    truth: np.ndarray | None
    regions: np.ndarray | None
    units: str

    @property
    def short_units(self) -> str:
        return {"the data's units": "data units", "percent signal change": "%"}.get(
            self.units, self.units
        )

    @property
    def is_signed(self) -> bool:
        return self.result.kind(self.position) in SIGNED_KINDS

    def spread(self, values: np.ndarray, background: float = 0) -> np.ndarray:
        whole = np.full(self.inside.size, background, values.dtype)
        whole[self.inside] = values
        return whole

    def values(self, name: str, background: float = 0) -> np.ndarray:
        return self.spread(self.result.values(name, self.position), background)

    def survivors(self, name: str) -> np.ndarray:
        return self.spread(self.result.survivors(name, self.position))

    @property
    def has_findings(self) -> bool:
        return bool(self.result.survivors(contrast=self.position).any())

    @cached_property
    def stat(self) -> np.ndarray:
        return np.nan_to_num(self.values("stat").astype(np.float32))

    @cached_property
    def outcomes(self) -> list[Outcome]:
        return outcomes(self.result, self.position)

    @property
    def listed_by(self) -> str:
        return listed_by(self.result)

    @property
    def views(self) -> dict[str, str]:
        """The labels of the maps that can be shown: the corrections, and what the table lists."""
        found = {outcome.name: outcome.label for outcome in self.outcomes}
        label = self.result.declared[self.listed_by].label or "Above the forming threshold"
        return found | {self.listed_by: label}

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters(self.result, self.position, self.listed_by)

    @cached_property
    def peaks(self) -> pd.DataFrame:
        return self.clusters.peak_table(self.regions, PEAK_DISTANCE_MM)

    def score(self, name: str) -> Score:
        assert self.truth is not None
        return Score.of(self.result, name, self.truth[self.inside], self.position)


def _as_result(item: Any) -> Result:
    if isinstance(item, str | os.PathLike):
        return load(item)
    if not isinstance(item, Result):
        raise InputError(
            f"A {type(item).__name__} is not a result. Give what permute, correct or posterior "
            "returned, or the folders that they were saved in."
        )
    return item


def _study_notes(result: Result) -> list[str]:
    return [each["text"] for each in result.record("facts") if each["of_study"] and each["text"]]


def same_model(first: Result, other: Result) -> bool:
    """Whether the two have their data and design in common, as far as they record them."""
    designs = [each.dataset.coords.get("design", np.empty(0)) for each in (first, other)]
    return (
        first.record("sources") == other.record("sources")
        and np.array_equal(*designs)
        and _study_notes(first) == _study_notes(other)
    )


class Comparison:
    """`space` holds every element that any of the results has."""

    def __init__(self, results: Any, *, truth: Any, atlas: Any, units: str | None) -> None:
        several = isinstance(results, Iterable) and not isinstance(results, str | os.PathLike)
        given = list(results) if several else [results]
        if not 0 < len(given) <= MAX_RESULTS:
            raise InputError(f"{len(given)} results were given. Give from 1 to {MAX_RESULTS}.")
        self.results = [_as_result(item) for item in given]
        spaces: list[Any] = [result.space for result in self.results]
        for number, space in enumerate(spaces, 1):
            if not same_places(spaces[0], space):
                raise InputError(
                    f"Result {number} lies on another grid, mesh or table than the first. "
                    "Make a report for each."
                )
        self.space = replace(spaces[0], mask=np.logical_or.reduce([s.mask for s in spaces]))
        self._inside = [space.mask[self.space.mask] for space in spaces]
        self._units, self._regions = (
            units,
            None if atlas is None else Atlas(atlas).regions(self.space),
        )
        self.contrasts = list(dict.fromkeys(c for result in self.results for c in result.contrasts))
        if truth is not None and len(self.contrasts) > 1:
            raise InputError(
                "A truth belongs to one contrast. Give results that have only that one."
            )
        self.truth = None if truth is None else np.nan_to_num(read_values(self.space, truth))

    @cached_property
    def labels(self) -> list[str]:
        """The methods' names, numbered where one comes twice."""
        names = [METHODS[result.method] for result in self.results]
        counts = Counter(names)
        return [
            f"{name} {names[: i + 1].count(name)}" if counts[name] > 1 else name
            for i, name in enumerate(names)
        ]

    @cached_property
    def study_notes(self) -> list[str]:
        """The notes on the data and design that hold for every result. Others stay with theirs."""
        first, *others = map(_study_notes, self.results)
        return [note for note in first if all(note in each for each in others)]

    def readings(self, contrast: str) -> list[Reading]:
        return [
            Reading(
                label=label,
                result=result,
                position=result.contrasts.index(contrast),
                inside=inside,
                truth=self.truth,
                regions=None if self._regions is None else self._regions[inside],
                units=self._units or effect_units(result),
            )
            for label, result, inside in zip(self.labels, self.results, self._inside, strict=True)
            if contrast in result.contrasts
        ]
