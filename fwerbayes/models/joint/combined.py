"""Non-parametric combination: the models' evidence is summed at each element, in every shuffle."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwerbayes.design.exchangeability import Shuffling
from fwerbayes.devices import CPU, Device, DeviceArray
from fwerbayes.errors import InputError, NoParametricTest, check_choice, listing
from fwerbayes.models.base import Estimate, Model, Study
from fwerbayes.models.joint.members import Members
from fwerbayes.models.joint.null import Following, JointNull
from fwerbayes.models.joint.scores import Score
from fwerbayes.models.shuffled import ShuffledFit, Tile
from fwerbayes.models.subset import Subset
from fwerbayes.provenance import Combination, facts_of
from fwerbayes.spaces.overlap import shared_elements

_KINDS = {"fisher": "chi2", "stouffer": "z"}


@dataclass(frozen=True, eq=False, kw_only=True)
class _Shufflings(Shuffling):
    """The first model's, with those of all the `members`."""

    members: Mapping[str, Shuffling]


class _CombinedFit(ShuffledFit):
    def __init__(
        self, contrast: int, kind: str, parts: list[tuple[ShuffledFit, Following, Score]]
    ) -> None:
        self.contrasts, self.kind, self._parts = (contrast,), kind, parts
        self.device, self.n_elements = parts[0][0].device, parts[0][0].n_elements

    @property
    def scale(self) -> np.ndarray:
        return np.ones((1, self.n_elements))

    def maps(self, draws: np.ndarray) -> DeviceArray:
        totals = self.device.zeros((len(draws), self.n_elements), self.device.xp.float32)
        for fit, scheme, score in self._parts:
            score.add_to(totals, fit.maps(scheme.translated(draws))[0, ...], self.device)
        return self._by_contrast(totals)

    def tiles(self, draws: np.ndarray) -> Iterator[Tile]:
        totals = self.maps(draws)[0, ...]
        yield (slice(None), slice(None)), totals, self.device.xp.ones_like(totals)


def _paired_contrasts(models: Mapping[str, Model]) -> dict[str, list[int]]:
    """Where each model has each of the first model's contrasts. Single ones may differ in name."""
    first, names = next((name, model.contrast_names) for name, model in models.items())
    if all(len(model.contrast_names) == 1 for model in models.values()):
        return {name: [0] for name in models}
    for name, model in models.items():
        if sorted(model.contrast_names) != sorted(names):
            raise InputError(
                f"{name!r} has the contrasts {listing(model.contrast_names)}, but {first!r} has "
                f"{listing(names)}. Give all models the same ones, or one each."
            )
    return {name: [*map(model.contrast_names.index, names)] for name, model in models.items()}


def _on_shared_elements(models: Mapping[str, Model]) -> tuple[dict[str, Model], int]:
    """And the number of elements that only some of them have."""
    shared, lost = shared_elements({name: model.study.space for name, model in models.items()})
    parts = {}
    for name, model in models.items():
        keep = shared[model.study.space.mask]
        parts[name] = model if keep.all() else model.subset(keep) or Subset(model, keep)
    return parts, lost


class Combined(Model):
    """Its statistic is chi-square or z in name only, since the models' noise may be correlated.

    It has the first model's `residuals` and design.
    """

    def __init__(self, members: Members, method: str) -> None:
        check_choice("method", method, _KINDS)
        self._positions, self._method = _paired_contrasts(members.models), method
        self._alternative, self._kinds = "two-sided", {}
        models, lost = _on_shared_elements(members.models)
        for name, model in models.items():
            if isinstance(model, Combined):
                raise InputError(f"{name!r} is a combination already. Combine all models at once.")
            for contrast, position in enumerate(self._positions[name]):
                estimate = model.estimate(position)
                self._kinds[name, contrast] = estimate.kind, estimate.df
                if method == "stouffer" and estimate.kind != "t":
                    raise InputError(
                        f"Stouffer's method adds signed effects, and {estimate.name!r} of {name!r} "
                        "is an F contrast. Use method='fisher'."
                    )
        self._adopt(replace(members, models=models))
        first = self._members.first
        self.contrast_names, self.df = first.contrast_names, first.df
        sources = tuple(source for model in models.values() for source in model.study.sources)
        fact = Combination(method, tuple(models), members.by_id)
        shared = [f for f in first.study.facts if all(f in m.study.facts for m in models.values())]
        left_out = {"not in every model": lost}
        self.study: Study = replace(
            first.study, sources=sources, left_out=left_out, facts=(*shared, fact)
        )

    def _adopt(self, members: Members) -> None:
        self._members, self.residuals = members, members.first.residuals

    def looking_for(self, alternative: str) -> "Combined":
        directed = copy.copy(self)
        directed._alternative = alternative
        return directed

    @property
    def identity(self) -> object:
        parts = [model.identity for model in self._members.models.values()]
        return (parts, self._method, self._alternative, self._positions) if all(parts) else None

    @property
    def device_bytes(self) -> int:
        return sum(model.device_bytes for model in self._members.models.values())

    @property
    def has_variance_groups(self) -> bool:
        return any(model.has_variance_groups for model in self._members.models.values())

    def _score(self, name: str, contrast: int) -> Score:
        count = len(self._members.models)
        return Score(self._method, count, self._alternative, *self._kinds[name, contrast])

    def estimate(self, contrast: int) -> Estimate:
        contrast %= len(self.contrast_names)
        total, descriptions = np.zeros(len(self.residuals)), []
        for name, model in self._members.models.items():
            own = model.estimate(self._positions[name][contrast])
            total += self._score(name, contrast)((own.as_shuffled or own).stat)
            descriptions.append(own.description)
        df = (2.0 * len(descriptions),) if self._method == "fisher" else ()
        description = "; ".join(dict.fromkeys(descriptions))
        return Estimate(self.contrast_names[contrast], description, _KINDS[self._method], df, total)

    def shuffles(
        self,
        family: Sequence[int],
        shuffle: Any = "auto",
        nuisance: str = "auto",
        alternative: str = "two-sided",
    ) -> Shuffling:
        families = {name: [own[i] for i in family] for name, own in self._positions.items()}
        shared = JointNull(
            self._members, families, shuffle, nuisance, alternative
        ).for_combination()
        return _Shufflings(**vars(next(iter(shared.values()))), members=shared)

    def is_skewed(self, family: Sequence[int], alternative: str) -> bool:
        return any(
            model.is_skewed([self._positions[name][i] for i in family], alternative)
            for name, model in self._members.models.items()
        )

    def apart(self, contrasts: Sequence[int], shuffling: Shuffling) -> list[list[int]]:
        return [[contrast] for contrast in contrasts]

    def shuffled(
        self, contrasts: Sequence[int], shuffling: Shuffling, device: Device = CPU
    ) -> list[ShuffledFit]:
        assert isinstance(shuffling, _Shufflings)

        def part(name: str, contrast: int) -> tuple[ShuffledFit, Following, Score]:
            model, how = self._members.models[name], shuffling.members[name]
            assert isinstance(how.scheme, Following)
            (fit,) = model.shuffled([self._positions[name][contrast]], how, device)
            return fit, how.scheme, self._score(name, contrast)

        kind, names = _KINDS[self._method], self._members.models
        return [_CombinedFit(i, kind, [part(name, i) for name in names]) for i in contrasts]

    def subset(self, keep: np.ndarray) -> "Combined":
        part, models = copy.copy(self), self._members.models.items()
        subsets = {name: model.subset(keep) or Subset(model, keep) for name, model in models}
        part._adopt(replace(self._members, models=subsets))
        part.study = replace(self.study, space=self.study.space.subset(keep))
        return part

    def independent(self, contrast: int) -> tuple[Model, int]:
        names = facts_of(self.study.facts, Combination)[0].models
        raise NoParametricTest(
            f"The combination of {listing(names)} follows no known distribution, since their "
            "noise may be correlated. Use permute."
        )
