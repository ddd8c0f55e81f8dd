"""A smooth field whose height varies over the image, plus sharp effects whose sparsity does.

The two parts are fitted in turn, each to what the other leaves. The sharp part is the mixture
prior's, so a peak keeps its height; the broad part pools neighbours, as the spatial prior does.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from fwerbayes.bayes.fields.broad import WINDOW, BroadField, fit_broad_field
from fwerbayes.bayes.fields.graph import Graph
from fwerbayes.bayes.fields.noise import N_BANDS, graph_of, noise_maps, without_patterns
from fwerbayes.bayes.fields.spectra import Spectra
from fwerbayes.bayes.marginals import Components, Marginals, Width
from fwerbayes.bayes.maximum import Independent
from fwerbayes.bayes.priors import mixture
from fwerbayes.bayes.protocol import Evidence, NullNoise, Posterior, Refitter
from fwerbayes.bayes.student import Student
from fwerbayes.resampling import RunOptions

# The fit barely moves after this many turns.
_TURNS = 5
# The first guess at the broad part is the map, diffused for this long.
_FIRST_SMOOTHING = 3.0
# In standard errors. Narrower sharp effects would compete with the field for the same data.
_NARROWEST = 1.9
# The local share of sharp effects takes this part from the whole image's, so it never reaches 0.
_FROM_IMAGE, _SPARSITY_STEPS = 0.2, 4


@dataclass(frozen=True)
class _SharpEffects:
    """The mixture, with each element's own factor on the `odds` against the point mass.

    `blur` is the field's posterior standard deviation, in the units of the scores.
    """

    weights: np.ndarray
    variances: np.ndarray
    exponent: float
    df: float
    width: np.ndarray
    odds: np.ndarray
    blur: np.ndarray

    def __call__(self, t: np.ndarray, elements: Width) -> Components:
        variances = self.variances[:, None]
        weights = self.weights[:, None] * np.where(variances > 0, self.odds[elements], 1)
        chances, locations, scales = mixture.components(
            weights, variances, self.exponent, self.df, t, self.width[elements]
        )
        # A sharp effect takes up whatever the field misses, so the field's doubt counts for less.
        return chances, locations, np.hypot(scales, self.blur[elements] / (1 + variances))


def _local_odds(graph: Graph, chances: np.ndarray, share: float) -> np.ndarray:
    """The factor on the prior odds of a sharp effect, from its posterior `chances` nearby."""
    if not 0 < share < 1 - 1e-9:
        return np.ones(chances.size)
    evidence = special.logit(np.clip(chances, 1e-12, 1 - 1e-12)) - special.logit(share)
    local = np.full(chances.size, share)
    for _ in range(_SPARSITY_STEPS):
        nearby = graph.diffused(special.expit(evidence + special.logit(local)), WINDOW)
        local = (1 - _FROM_IMAGE) * nearby.clip(0, 1) + _FROM_IMAGE * share
    return np.exp(special.logit(local) - special.logit(share))


def _with_sharp_effects(
    graph: Graph, broad: BroadField, values: np.ndarray, error: np.ndarray, df: float
) -> tuple[Marginals, float]:
    """The posterior of both parts together, and the sharp one's prior variance."""
    t, noise, elements = (
        (values - broad.mean) / error,
        mixture.relative_noise(error),
        np.arange(values.size),
    )
    weights, variances, exponent = mixture.fit_prior(t, noise, df, _NARROWEST)
    sharp = _SharpEffects(
        weights,
        variances,
        exponent,
        df,
        width=(exponent - 1) * noise,
        odds=np.ones(t.size),
        blur=np.sqrt(broad.variance) / error,
    )
    chances = sharp(t, elements)[0][variances > 0].sum(axis=0)
    sharp = replace(sharp, odds=_local_odds(graph, chances, weights[variances > 0].sum()))
    marginals = Marginals(
        t, error, broad.mean, sharp, Student(df + 1), width=elements, is_smooth=False
    )
    return marginals, float(weights @ variances * np.median(error) ** 2)


class Nonstationary:
    description = (
        "a spatial prior with a smooth part whose height varies over the image and a sharp part "
        "whose sparsity does"
    )
    references = mixture.PRIOR.references

    def posterior(self, evidence: Evidence, mean: float | None, run: RunOptions) -> Posterior:
        graph, centre = (
            graph_of(evidence.space),
            float(evidence.effect.mean()) if mean is None else mean,
        )
        cleaned = without_patterns(evidence, centre)
        error, df = cleaned.moderated
        unit = float(np.median(error))
        values, error, noise = (
            (cleaned.effect - centre) / unit,
            error / unit,
            noise_maps(cleaned, unit),
        )
        spectra = Spectra.of(graph, noise, N_BANDS)
        broad = BroadField(graph.diffused(values, _FIRST_SMOOTHING))
        for _ in range(_TURNS):
            both = _with_sharp_effects(graph, broad, values, error, df)[0].moments()[0]
            broad = fit_broad_field(spectra, values - (both - broad.mean), noise)
        found, variance = _with_sharp_effects(graph, broad, values, error, df)
        marginals = replace(found, unit=unit * found.unit, centre=centre + unit * broad.mean)
        sd = unit * math.sqrt(variance + broad.prior_variance)
        return Posterior(marginals, Independent([marginals]), *evidence.moderated, centre, sd)

    def refitter(self, null: NullNoise) -> Refitter:
        """Any statistic gives a valid test, and the sharp part alone is far quicker to refit."""
        return mixture.PRIOR.refitter(null)


PRIOR = Nonstationary()
