"""Several results of one study, lined up by contrast and by element."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError
from fwerbayes.io import read_values
from fwerbayes.results import Result, load
from fwerbayes.results.outcomes import Outcome, outcomes
from fwerbayes.simulation import Score

MAX_RESULTS = 12
METHODS = {"classical": "Classical", "permutation": "Permutation", "bayes": "Empirical Bayes"}
_WHERE = ("affine", "labels", "vertices", "voxels", "structures")


@dataclass(frozen=True, eq=False)
class Reading:
    """One result's view of one contrast. `inside` marks its elements among those of all."""

    label: str
    result: Result
    position: int
    inside: np.ndarray
    truth: np.ndarray | None

    def spread(self, values: np.ndarray, background: float = 0) -> np.ndarray:
        whole = np.full(self.inside.size, background, values.dtype)
        whole[self.inside] = values
        return whole

    def values(self, name: str, background: float = 0) -> np.ndarray:
        return self.spread(self.result.values(name, self.position), background)

    def survivors(self, name: str) -> np.ndarray:
        return self.spread(self.result.survivors(name, self.position))

    @cached_property
    def stat(self) -> np.ndarray:
        return np.nan_to_num(self.values("stat").astype(np.float32))

    @cached_property
    def outcomes(self) -> list[Outcome]:
        return outcomes(self.result, self.position)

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


def _same_places(first: Any, other: Any) -> bool:
    if first.kind != other.kind or first.mask.shape != other.mask.shape:
        return False
    ours, theirs = first.geometry(), other.geometry()
    pairs = [(ours[name][1], theirs[name][1]) for name in _WHERE if name in ours]
    return all(
        np.allclose(a, b, atol=0.01) if a.dtype.kind == "f" else np.array_equal(a, b)
        for a, b in pairs
    )


class Comparison:
    """`space` holds every element that any of the results has."""

    def __init__(self, results: Any, truth: Any = None) -> None:
        several = isinstance(results, Iterable) and not isinstance(results, str | os.PathLike)
        given = list(results) if several else [results]
        if not 0 < len(given) <= MAX_RESULTS:
            raise InputError(f"{len(given)} results were given. Give from 1 to {MAX_RESULTS}.")
        self.results = [_as_result(item) for item in given]
        spaces: list[Any] = [result.space for result in self.results]
        for number, space in enumerate(spaces, 1):
            if not _same_places(spaces[0], space):
                raise InputError(
                    f"Result {number} lies on another grid, mesh or table than the first. "
                    "Make a report for each."
                )
        self.space = replace(spaces[0], mask=np.logical_or.reduce([s.mask for s in spaces]))
        self._inside = [space.mask[self.space.mask] for space in spaces]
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
    def _clusters(self) -> dict[str, pd.DataFrame]:
        return {label: r.clusters() for label, r in zip(self.labels, self.results, strict=True)}

    def clusters(self, reading: Reading) -> pd.DataFrame:
        table = self._clusters[reading.label]
        own = table["contrast"] == reading.result.contrasts[reading.position]
        return table[own].drop(columns="contrast")

    def readings(self, contrast: str) -> list[Reading]:
        return [
            Reading(label, result, result.contrasts.index(contrast), inside, self.truth)
            for label, result, inside in zip(self.labels, self.results, self._inside, strict=True)
            if contrast in result.contrasts
        ]
