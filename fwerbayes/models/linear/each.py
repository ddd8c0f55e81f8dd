"""Many scores, each tested in a design of its own, on one copy of the data."""

import copy
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fwerbayes.design.exchangeability import Exchangeability, Shuffling
from fwerbayes.design.partition import Contrast, DesignSpace, Partition, coefficient_weights
from fwerbayes.devices import CPU, Device
from fwerbayes.models.base import Estimate, Model, Study
from fwerbayes.models.linear.estimates import ordinary_estimate
from fwerbayes.models.linear.model import LinearModel
from fwerbayes.models.linear.nuisance_free import NuisanceFree
from fwerbayes.models.linear.scores import Score, ScoreNulls
from fwerbayes.models.linear.sharing import in_batches, shared_fit, shuffled_design, span_key
from fwerbayes.models.shuffled import ShuffledFit
from fwerbayes.resampling import single_threaded_blas

_CHUNK_VALUES = 2**18


@dataclass(frozen=True, eq=False)
class _Projected:
    """A score's coordinates, and the length of what it leaves of each element."""

    coordinates: np.ndarray
    lengths: np.ndarray


def _projected(data: NuisanceFree, partitions: Sequence[Partition]) -> list[_Projected]:
    """One pass over the data serves all the scores, whose nuisance `data` is free of."""
    tested, (count, n) = np.hstack([each.tested for each in partitions]), data.residuals.shape
    products, squares = np.empty((count, tested.shape[1])), np.empty(count)
    step = max(_CHUNK_VALUES // n, 64)
    for start in range(0, count, step):
        values = data.residuals[start : start + step].astype(np.float64)
        products[start : start + step] = values @ tested
        squares[start : start + step] = np.vecdot(values, values)
    squares[squares == 0] = 1  # Where nothing varies there is no effect.
    edges = np.cumsum([each.tested.shape[1] for each in partitions])[:-1]
    return [
        _Projected(
            own * data.lengths[:, None],
            np.sqrt(np.maximum(squares - np.vecdot(own, own), 1e-15)) * data.lengths,
        )
        for own in np.split(products, edges, axis=1)
    ]


class EachModel(Model):
    """Keeps the fit of the design that the scores share, and its `residuals`.

    Scores with the same observations and nuisance are more rows of one product. Whatever else needs
    a fit of its own gets one from the shared fit, for only as long as it is used.
    """

    def __init__(
        self, study: Study, data: tuple[Any, float], scores: Sequence[Score], rules: Exchangeability
    ) -> None:
        self.scores, self.contrast_names = scores, tuple(each.contrast.name for each in scores)
        self._projections: dict[int, _Projected] = {}
        with single_threaded_blas():
            self._keys = [self._key(each.rows, each.partition.nuisance) for each in scores]
            everyone, basis = np.arange(len(rules.design)), DesignSpace(rules.design).basis
            self._shared_key = self._key(everyone, basis)
            # A test of everything has no nuisance, so its fit keeps all of the data.
            everything = Contrast("", coefficient_weights(basis), "F", "")
        self._rules = rules
        self._adopt(LinearModel(study, *data, [everything], Exchangeability(basis)))

    @staticmethod
    def _key(rows: np.ndarray, nuisance: np.ndarray) -> Hashable:
        return rows.tobytes(), span_key(nuisance)

    def _adopt(self, shared: LinearModel) -> None:
        self._shared, self._projections = shared, {}
        self.study, self.residuals, self.df = shared.study, shared.residuals, shared.df - 1
        self._nulls = ScoreNulls(self._rules, shared.nuisance_free(0))

    @property
    def identity(self) -> object:
        return self._shared.identity, [each.identity for each in self.scores]

    @property
    def device_bytes(self) -> int:
        return self._shared.device_bytes

    def describe(self, contrast: int) -> str:
        asked = self.scores[contrast].contrast
        return f"{asked.name} ({asked.kind}): {asked.description}"

    def subset(self, keep: np.ndarray) -> "EachModel":
        part = copy.copy(self)
        part._adopt(self._shared.subset(keep))
        return part

    def alone(self, contrast: int) -> LinearModel:
        """The model of one score, which holds its own copy of the data."""
        score = self.scores[contrast]
        model = self._shared.refitted(score.rows, [score.contrast], score.rules)
        model.study = self.study
        return model

    def independent(self, contrast: int) -> tuple[Model, int]:
        return self.alone(contrast).independent(0)

    def _nuisance_free(self, contrast: int) -> NuisanceFree:
        if self._keys[contrast] == self._shared_key:
            return self._shared.unexplained()
        score = self.scores[contrast]
        rules = Exchangeability(score.partition.nuisance)
        return self._shared.refitted(score.rows, [], rules).unexplained()

    def estimate(self, contrast: int) -> Estimate:
        contrast %= len(self.scores)
        score = self.scores[contrast]
        if score.rules.variance_groups is not None:
            return self.alone(contrast).estimate(0)
        with single_threaded_blas():
            # Callers go through the scores in order, so the next ones are found in the same pass.
            if (found := self._projections.pop(contrast, None)) is None:
                later = range(contrast, len(self.scores))
                alike = in_batches([i for i in later if self._keys[i] == self._keys[contrast]])[0]
                partitions = [self.scores[i].partition for i in alike]
                found, *others = _projected(self._nuisance_free(contrast), partitions)
                self._projections = dict(zip(alike[1:], others, strict=True))
            return ordinary_estimate(
                score.contrast, score.partition, found.coordinates, found.lengths
            )

    def shuffles(
        self,
        family: Sequence[int],
        shuffle: Any = "auto",
        nuisance: str = "auto",
        alternative: str = "two-sided",
    ) -> Shuffling:
        with single_threaded_blas():
            scores = [self.scores[i] for i in family]
            return self._nulls.shuffling(scores, shuffle, nuisance, alternative)

    def is_skewed(self, family: Sequence[int], alternative: str) -> bool:
        with single_threaded_blas():
            return self._nulls.is_skewed([self.scores[i] for i in family], alternative)

    def present(self, contrast: int) -> np.ndarray:
        return np.isin(np.arange(self.residuals.shape[1]), self.scores[contrast].rows)[None]

    def _shares(self, shuffling: Shuffling) -> bool:
        """Welch's v and the bootstrap work on each score's own residuals."""
        return self._rules.variance_groups is None and shuffling.null.kind != "bootstrap"

    def apart(self, contrasts: Sequence[int], shuffling: Shuffling) -> list[list[int]]:
        groups = defaultdict(list)
        for contrast in contrasts:
            groups[self._keys[contrast] if self._shares(shuffling) else contrast].append(contrast)
        return list(groups.values())

    def _together(self, group: list[int], own: Shuffling, device: Device) -> list[ShuffledFit]:
        data, alike = self._nuisance_free(group[0]), defaultdict(list)
        for contrast in group:
            score = self.scores[contrast]
            partition = score.partition
            design = shuffled_design(partition, own, partial(self._nulls.sample, score))
            shape = score.contrast.kind, partition.tested.shape[1], design.n_directions
            alike[shape].append((contrast, partition, design))
        return [
            shared_fit(kind, data, batch, device)
            for (kind, *_), members in alike.items()
            for batch in in_batches(members)
        ]

    def shuffled(
        self, contrasts: Sequence[int], shuffling: Shuffling, device: Device = CPU
    ) -> list[ShuffledFit]:
        fits = []
        with single_threaded_blas():
            for group in self.apart(contrasts, shuffling):
                own = self.scores[group[0]].part_of(shuffling)
                if self._shares(shuffling):
                    fits += self._together(group, own, device)
                    continue
                (fit,) = self.alone(group[0]).shuffled([0], own, device)
                fit.contrasts = tuple(group)
                fits.append(fit)
        return fits
