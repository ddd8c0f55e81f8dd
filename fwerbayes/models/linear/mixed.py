"""A mixed ANOVA: each contrast is tested against the variation that belongs to it."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fwerbayes.design.exchangeability import Exchangeability, Shuffling, is_within
from fwerbayes.design.partition import Contrast, DesignSpace, group_means
from fwerbayes.devices import CPU, Device
from fwerbayes.errors import InputError
from fwerbayes.models.base import Estimate, Model, Study
from fwerbayes.models.linear.choice import confounded
from fwerbayes.models.linear.group_weights import has_small_group
from fwerbayes.models.linear.model import LinearModel
from fwerbayes.models.linear.units import mean_design, unit_rules
from fwerbayes.models.shuffled import ShuffledFit
from fwerbayes.provenance import Averaged
from fwerbayes.resampling import SomeObservations

Columns = Callable[[int, int], np.ndarray]


class MixedModel(Model):
    """Contrasts between subjects are fitted to the subjects' means, and the others to all rows.

    `between` holds the first kind by position, and `design` is the one without the subjects' term.
    """

    def __init__(
        self,
        within: LinearModel,
        names: Sequence[str],
        between: dict[int, Contrast],
        design: np.ndarray,
        columns: Columns,
    ) -> None:
        rules, kept = within.exchangeability, np.flatnonzero(within.kept)
        assert rules.blocks is not None
        subjects = self._subjects = rules.blocks

        def means(start: int, stop: int) -> np.ndarray:
            wanted = kept[start:stop]
            return group_means(columns(wanted[0], wanted[-1] + 1)[:, wanted - wanted[0]], subjects)

        of_means = unit_rules(rules, subjects, mean_design(design, subjects))
        averaged = [
            Averaged(each.name, len(of_means.design), "subjects") for each in between.values()
        ]
        self.study = replace(within.study, facts=(*within.study.facts, *averaged))
        self._firsts = np.unique(subjects, return_index=True)[1]
        self._parts = within, within.derived(self.study, means, [*between.values()], of_means)
        others = [i for i in range(len(names)) if i not in between]
        self._places = {
            contrast: (part, position)
            for part, members in enumerate((others, between))
            for position, contrast in enumerate(members)
        }
        self.contrast_names, self.df, self.residuals = tuple(names), within.df, within.residuals

    def _grouped(self, contrasts: Sequence[int]) -> dict[int, dict[int, int]]:
        """For each part in use, its own positions of the contrasts, and the model's."""
        groups: dict[int, dict[int, int]] = {}
        for contrast in contrasts:
            part, position = self._places[contrast]
            groups.setdefault(part, {})[position] = contrast
        return dict(sorted(groups.items()))

    @property
    def identity(self) -> object:
        return self._places, [part.identity for part in self._parts]

    def subset(self, keep: np.ndarray) -> "MixedModel":
        part = copy.copy(self)
        part._parts = self._parts[0].subset(keep), self._parts[1].subset(keep)
        part.study, part.residuals = part._parts[1].study, part._parts[0].residuals
        return part

    def estimate(self, contrast: int) -> Estimate:
        part, position = self._places[contrast % len(self._places)]
        return self._parts[part].estimate(position)

    def independent(self, contrast: int) -> tuple[Model, int]:
        part, position = self._places[contrast]
        return self._parts[part].independent(position)

    def is_skewed(self, family: Sequence[int], alternative: str) -> bool:
        groups = self._grouped(family).items()
        return any(self._parts[part].is_skewed(list(own), alternative) for part, own in groups)

    def _flips_whole_subjects(self, shuffle: Any) -> bool:
        signs = np.asarray(shuffle)
        if signs.shape[1:] != self._subjects.shape or not np.isin(signs, (-1, 1)).all():
            return False
        return np.array_equal(signs, signs[:, self._firsts[self._subjects]])

    def shuffles(
        self,
        family: Sequence[int],
        shuffle: Any = "auto",
        nuisance: str = "auto",
        alternative: str = "two-sided",
    ) -> Shuffling:
        groups = self._grouped(family)
        if 1 in groups and self._flips_whole_subjects(shuffle):
            given = self._parts[0].exchangeability.shuffles({}, shuffle)
            return given.noted(nuisance="freedman-lane")
        if len(groups) > 1 and not (isinstance(shuffle, str) and shuffle in ("auto", "flip")):
            raise InputError(
                "Only flips of whole subjects can test contrasts within and between subjects as "
                "one family. Use shuffle='auto' or 'flip', or signs that are the same for all of "
                "a subject's rows, or fit them one at a time."
            )
        own = [
            self._parts[part].shuffles(list(members), shuffle, nuisance, alternative)
            for part, members in groups.items()
        ]
        if len(own) == 1 and 0 in groups:
            return own[0]
        if len(own) == 1:
            return own[0].noted(whole="subjects")
        (within, means), between = self._parts, list(groups[1])
        flips = within.exchangeability.flips(whole=True, reason="within and between")
        if self.has_variance_groups:
            if shuffle == "auto":
                means.check_flips(between, alternative)
            is_weighted = nuisance == "auto" and has_small_group(within.exchangeability)
            return flips.noted(nuisance="weighted") if is_weighted else flips
        is_skewed = shuffle == "auto" and means.is_skewed(between, alternative)
        # Resampling would not keep what differs between blocks.
        may_resample = not confounded(means.named(between), means.exchangeability.flips(False))
        if may_resample and (is_skewed or own[0].null.kind == "bootstrap"):
            return flips.resampled()
        return flips.noted(nuisance="regressor") if nuisance == "auto" else flips

    def shuffled(
        self, contrasts: Sequence[int], shuffling: Shuffling, device: Device = CPU
    ) -> list[ShuffledFit]:
        fits = []
        for part, members in self._grouped(contrasts).items():
            own = shuffling
            if part == 1 and shuffling.scheme.listed(0, 1).shape[1] == self._subjects.size:
                firsts = self._firsts
                scheme, held = SomeObservations(shuffling.scheme, firsts), shuffling.held
                own = Shuffling(
                    scheme,
                    shuffling.null,
                    None if held is None else held[firsts],
                    np.arange(firsts.size),
                )
            for fit in self._parts[part].shuffled(list(members), own, device):
                fit.contrasts = tuple(members[position] for position in fit.contrasts)
                fits.append(fit)
        return fits


def linear_model(
    study: Study,
    data: tuple[Columns, float],
    contrasts: Sequence[Contrast],
    rules: Exchangeability,
    subject_columns: Sequence[int],
) -> Model:
    """A `MixedModel` if the design fits each subject's mean and a contrast compares subjects.

    `data` holds the `columns` and `precision` of a `LinearModel`.
    """
    between = {}
    if rules.subjects and rules.blocks is not None and len(subject_columns):
        span, design = DesignSpace(rules.design), np.delete(rules.design, subject_columns, axis=1)
        of_means = DesignSpace(mean_design(design, rules.blocks))
        for position, contrast in enumerate(contrasts):
            weights = np.delete(contrast.weights, subject_columns, axis=1)
            if contrast.weights[:, subject_columns].any() or not weights.any():
                continue
            fits_within = span.is_estimable(contrast.weights)
            if fits_within and is_within(span.partition(contrast).tested, rules.blocks):
                continue
            if not of_means.is_estimable(weights):
                raise InputError(
                    f"The contrast {contrast.name!r} lies partly within subjects and partly "
                    "between them, but the design fits each subject's own mean. Test a whole term, "
                    "or leave the subjects' term out of the formula."
                )
            between[position] = replace(contrast, weights=weights)
    within = [each for position, each in enumerate(contrasts) if position not in between]
    model = LinearModel(study, *data, within, rules)
    if not between:
        return model
    return MixedModel(model, [each.name for each in contrasts], between, design, data[0])
