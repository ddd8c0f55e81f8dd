"""The t contrasts of a model, or the one that a pair of maps stands for."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwerbayes.bayes.protocol import Evidence
from fwerbayes.bayes.student import t_quantile
from fwerbayes.distributions import quantile
from fwerbayes.errors import (
    InputError,
    listing,
)
from fwerbayes.fitting.maps import effect_map, is_model
from fwerbayes.models.base import Estimate, Model, Study
from fwerbayes.models.linear.each import EachModel
from fwerbayes.provenance import Fact, NoPosterior
from fwerbayes.spaces import Space

# Up to this ratio of an effect's own standard error to that of Welch's v, v's stands in for it.
_MOST_UNDERSTATED = 1.25


@dataclass(frozen=True)
class TContrast:
    """A t contrast, and its position in a model whose observations are independent for it.

    The result shows the `reported` estimate. The shuffles go with `estimate`.
    """

    reported: Estimate
    model: Model | None = None
    position: int = 0

    @property
    def estimate(self) -> Estimate:
        return self.reported.as_shuffled or self.reported

    @property
    def parametric(self) -> Estimate:
        """The effect with its own standard error, for what no shuffle corrects.

        That of Welch's v can be too small, and one at a common df grows with the effect.
        """
        return self.reported.parametric or self.reported

    def at_one_df(self, tail: float) -> Estimate:
        """`parametric`, with errors widened where an element's own df give a larger margin."""
        own = self.parametric
        if own.element_df is None:
            return own
        ratio = np.maximum(quantile(tail, "t", [own.element_df]) / t_quantile(tail, self.df), 1)
        return replace(own, standard_error=own.standard_error * ratio, element_df=None)

    @property
    def shuffles_its_errors(self) -> bool:
        """Whether shuffled residuals show how far the estimates err.

        Not for a slope across quiet and noisy sites. The quiet ones set v's standard error, and
        their residuals hold the estimate's error, which a shuffle turns into more of their noise.
        """
        own, used = self.estimate.parametric, np.asarray(self.estimate.standard_error)
        return own is None or bool(np.median(own.standard_error / used) <= _MOST_UNDERSTATED)

    @property
    def df(self) -> float:
        estimate = self.estimate
        if estimate.element_df is not None:
            return float(np.median(estimate.element_df))
        return float(estimate.df[0]) if estimate.df else math.inf

    @property
    def fitted(self) -> Model:
        """The model, for what cannot be done with maps."""
        assert self.model is not None
        return self.model

    def alone(self) -> "TContrast":
        """A score of `fit(each=)` gets its own copy of the data only when its turn comes."""
        if not isinstance(self.model, EachModel):
            return self
        return TContrast(self.estimate, *self.model.independent(self.position))

    def evidence(self, space: Space) -> Evidence:
        estimate = self.at_one_df(0.025)
        effect, error = np.asarray(estimate.effect), np.asarray(estimate.standard_error)
        return Evidence(effect, error, self.df, space, self.model.residuals if self.model else None)


def read_contrasts(source: Any, **for_maps: Any) -> tuple[Study, list[TContrast], list[Fact]]:
    if not is_model(source, **for_maps):
        study, estimate = effect_map(source, **for_maps)
        return study, [TContrast(estimate)], []
    contrasts, skipped, facts = [], [], list[Fact]()
    for index, name in enumerate(source.contrast_names):
        estimate = source.estimate(index)
        if estimate.kind == "F":
            skipped.append(name)
            continue
        model, position = source.independent(index)
        estimate = estimate if model is source else model.estimate(position)
        facts += model.study.facts
        if isinstance(source, EachModel):
            model, position = source, index
        contrasts.append(TContrast(estimate, model, position))
    if not contrasts:
        raise InputError(
            f"An F contrast has no signed effect, so {listing(skipped)} can have no posterior. "
            "Fit t contrasts, such as the pairwise differences."
        )
    if skipped:
        facts.append(NoPosterior(tuple(skipped)))
    return source.study, contrasts, facts
