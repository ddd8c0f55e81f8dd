"""A point mass and a scale mixture of normals for effect / noise ** exponent (Stephens 2017).

With Smyth's prior on the variances and an exponent of 1, the model is conjugate: under a component
of variance v, the moderated t is sqrt(1 + v) times Student's, and the posterior is a t
distribution. With a smaller exponent, v is scaled for each element by its moderated variance.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from fwerbayes.bayes.histograms import count_sizes, size_at
from fwerbayes.bayes.marginals import Components, Marginals, Width
from fwerbayes.bayes.maximum import Independent
from fwerbayes.bayes.protocol import (
    Evidence,
    NullNoise,
    Posterior,
    Refit,
    Refitter,
    ShuffledEstimates,
)
from fwerbayes.bayes.student import Student
from fwerbayes.bayes.weights import mixture_weights
from fwerbayes.devices import Device
from fwerbayes.resampling import RunOptions

# The point mass is favoured as if this many more elements were known to lie on it.
NULL_BONUS = 9
# In standard errors. A narrower component cannot be told from the point mass.
_NARROWEST = 0.25
# Stands in for infinity, for which the t density's formula gives NaN.
_LARGEST_DF = 1e9
# Shuffles share one grid of components and of bins.
_SHUFFLED_REACH, _SHUFFLED_BINS = 64.0, 96
_BINS_PER_UNIT, _STRATA_PER_UNIT = 48, 4
# Effects that grow with the noise, through to effects that do not. The first is kept unless
# another raises the log-likelihood by _CLEAR_GAIN.
EXPONENTS = np.array([1, 0.75, 0.5, 0.25, 0])
_CLEAR_GAIN = 3
# The log of a variance over the median one, beyond which outliers would only add strata.
_WIDEST = 8
_NOISE_UPDATES = 2


def component_variances(reach: float) -> np.ndarray:
    """0, then standard deviations that rise by sqrt(2), and by 4 beyond 128, to cover `reach`."""
    sds = [0.0, _NARROWEST]
    while sds[-1] < reach:
        sds.append(sds[-1] * (math.sqrt(2) if sds[-1] < 127 else 4))
    return np.array(sds) ** 2


def _log_likelihoods(t: np.ndarray, variances: np.ndarray, df: np.ndarray | float) -> np.ndarray:
    df = np.minimum(df, _LARGEST_DF)
    return -np.log1p(variances) / 2 - (df + 1) / 2 * np.log1p(t * t / ((1 + variances) * df))


def fit_weights(logs: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`logs` is (problems, bins, components), of which the first is the point mass."""
    likelihoods = special.softmax(logs, axis=2)
    on_point = np.broadcast_to(np.eye(logs.shape[2])[0], logs[:, :1].shape)
    counts = np.column_stack([counts, np.full(len(counts), NULL_BONUS)])
    return mixture_weights(np.concatenate([likelihoods, on_point], axis=1), counts)


def components(
    weights: np.ndarray,
    variances: np.ndarray,
    exponent: float,
    df: np.ndarray | float,
    t: np.ndarray,
    width: Width,
) -> Components:
    """Components lie along the first axis."""
    variances = given = variances if width is None else variances * np.exp(width)
    chances = special.softmax(np.log(weights) + _log_likelihoods(t, variances, df), axis=0)
    # A large t is in part a variance that was underestimated, and that calls for more shrinkage.
    for _ in range(_NOISE_UPDATES if exponent < 1 else 0):
        lost = 1 / (1 + variances)
        variances = given * (1 + ((lost * t) ** 2 - lost) / (df + 1)) ** (exponent - 1)
    kept = variances / (1 + variances)
    return chances, kept * t, np.sqrt(kept * (1 + (t * t / (1 + variances) - 1) / (df + 1)))


def relative_noise(errors: np.ndarray) -> np.ndarray:
    """The logarithm of each variance over the median one."""
    return np.clip(2 * np.log(errors / np.median(errors)), -_WIDEST, _WIDEST)


def fit_prior(
    t: np.ndarray, noise: np.ndarray, df: float, narrowest: float = 0
) -> tuple[np.ndarray, np.ndarray, float]:
    """The weights, variances and exponent. `noise` is the logarithm of the relative variance.

    No component but the point mass has a standard deviation below `narrowest`.
    """
    strata = ((noise - noise.min()) * _STRATA_PER_UNIT).astype(np.intp)
    bins = (np.arcsinh(np.abs(t)) * _BINS_PER_UNIT).astype(np.intp) * (strata.max() + 1) + strata
    used = np.flatnonzero(np.bincount(bins))
    counts, squares, sums = (np.bincount(bins, values)[used] for values in (None, t * t, noise))
    sizes, factors = np.sqrt(squares / counts), np.exp(np.outer(EXPONENTS - 1, sums / counts))
    variances = component_variances(2 * (sizes / np.sqrt(factors)).max())
    variances = variances[(variances == 0) | (variances >= min(narrowest**2, variances[-1]))]
    logs = _log_likelihoods(sizes[:, None], factors[:, :, None] * variances, df)
    weights = fit_weights(logs, np.tile(counts, (len(logs), 1)))
    fits = special.logsumexp(logs, axis=2, b=weights[:, None]) @ counts
    best = np.argmax(fits + NULL_BONUS * np.log(weights[:, 0]) + _CLEAR_GAIN * (EXPONENTS == 1))
    # A component that holds a thousandth of an element costs time and changes nothing.
    kept = weights[best] * t.size > 1e-3
    return weights[best, kept] / weights[best, kept].sum(), variances[kept], EXPONENTS[best]


@dataclass(frozen=True)
class _Refitter:
    device: Device
    tail: float

    def __call__(self, batch: ShuffledEstimates) -> Refit:
        counts = count_sizes(batch.moderated_t, _SHUFFLED_BINS, self.device)
        used = np.flatnonzero(counts.any(axis=0))
        centres, df = size_at(used + 0.5, _SHUFFLED_BINS), batch.moderated_df[:, None]
        # A component that is wider than the largest t gets no weight, so a batch can leave it out.
        variances = component_variances(min(centres[0], _SHUFFLED_REACH))
        logs = _log_likelihoods(centres[:, None], variances, df[:, :, None])
        weights = fit_weights(logs, counts[:, used])
        h = -special.stdtrit(df, self.tail)

        def certainty(t: np.ndarray) -> np.ndarray:
            chances, locations, scales = components(
                weights.T[:, :, None], variances[:, None, None], 1, df, t, None
            )
            below = chances[1:] * special.stdtr(df + 1, (h - locations[1:]) / scales[1:])
            return -np.log(chances[0] + below.sum(axis=0) + 1e-300)

        return batch.moderated_t, certainty


class Mixture:
    description = "a point mass plus a scale mixture of normals, with moderated variances"
    references = "Stephens, 2017", "Smyth, 2004"

    def posterior(self, evidence: Evidence, mean: float | None, run: RunOptions) -> Posterior:
        error, df = evidence.moderated
        centre = float(np.median(evidence.effect)) if mean is None else mean
        t = (evidence.effect - centre) / error
        typical = float(np.median(error))
        noise = relative_noise(error)
        weights, variances, exponent = fit_prior(t, noise, df)
        given = partial(components, weights[:, None], variances[:, None], exponent, df)
        width = None if exponent == 1 else (exponent - 1) * noise
        marginals = Marginals(t, error, centre, given, Student(df + 1), width)
        sd = typical * math.sqrt(weights @ variances)
        return Posterior(marginals, Independent([marginals]), error, df, centre, sd)

    def refitter(self, null: NullNoise) -> Refitter:
        return _Refitter(null.device, null.tail)


PRIOR = Mixture()
