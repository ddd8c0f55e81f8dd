"""A point mass and a scale mixture of normals for effect / noise (Stephens 2017).

With Smyth's prior on the variances the model is conjugate: under a component of variance v, the
moderated t is sqrt(1 + v) times Student's, and the posterior is a t distribution.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from fwerbayes.bayes.marginals import Components, Marginals
from fwerbayes.bayes.maximum import Independent
from fwerbayes.bayes.protocol import Batch, Evidence, Posterior, Refit, Refitter, Setting
from fwerbayes.bayes.student import Student
from fwerbayes.bayes.weights import mixture_weights
from fwerbayes.devices import Device, first_lane, kernel, lane_step
from fwerbayes.resampling import RunOptions

# The point mass is favoured as if this many more elements were known to lie on it.
NULL_BONUS = 9
_NARROWEST = 0.25
_LARGEST_DF = 1e9
# Shuffles share one grid of components and of bins, which is even in t / (t + _KNEE).
_SHUFFLED_REACH, _SHUFFLED_BINS, _KNEE = 64.0, 96, 4.0
_BINS_PER_UNIT = 128


def component_variances(reach: float) -> np.ndarray:
    """0, then standard deviations that rise by sqrt(2), and by 4 beyond 128, to cover `reach`."""
    sds = [0.0, _NARROWEST]
    while sds[-1] < reach:
        sds.append(sds[-1] * (math.sqrt(2) if sds[-1] < 127 else 4))
    return np.array(sds) ** 2


def _log_likelihoods(t: np.ndarray, variances: np.ndarray, df: np.ndarray | float) -> np.ndarray:
    df = np.minimum(df, _LARGEST_DF)
    return -np.log1p(variances) / 2 - (df + 1) / 2 * np.log1p(t * t / ((1 + variances) * df))


def fit_weights(
    t: np.ndarray, counts: np.ndarray, variances: np.ndarray, df: np.ndarray
) -> np.ndarray:
    """For each row of `counts`, which says how many elements have each value of `t`."""
    logs = _log_likelihoods(t[:, None], variances, df[:, None, None])
    logs = np.concatenate([logs, np.broadcast_to(-1e3 * (variances > 0), logs[:, :1].shape)], 1)
    counts = np.column_stack([counts, np.full(len(counts), NULL_BONUS)])
    return mixture_weights(special.softmax(logs, axis=2), counts)


def _components(
    weights: np.ndarray, variances: np.ndarray, df: np.ndarray | float, t: np.ndarray
) -> Components:
    """Components lie along the first axis."""
    chances = special.softmax(np.log(weights) + _log_likelihoods(t, variances, df), axis=0)
    kept = variances / (1 + variances)
    return chances, kept * t, np.sqrt(kept * (1 + (t * t / (1 + variances) - 1) / (df + 1)))


def _binned(t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The root mean square of each narrow bin of |t| that is not empty, and its count."""
    bins = (np.arcsinh(np.abs(t)) * _BINS_PER_UNIT).astype(np.intp)
    counts, squares = np.bincount(bins), np.bincount(bins, t * t)
    return np.sqrt(squares[counts > 0] / counts[counts > 0]), counts[counts > 0]


@kernel
def _count_bins(places: np.ndarray, counts: np.ndarray, n_maps: int, n_elements: int) -> None:
    for lane in range(first_lane(), n_maps, lane_step()):
        for element in range(n_elements):
            counts[lane, places[lane, element]] += 1


@dataclass(frozen=True)
class _Refitter:
    device: Device
    tail: float

    def _counts(self, batch: Batch) -> np.ndarray:
        device, xp = self.device, self.device.xp
        shares = xp.abs(batch.moderated_t)
        shares += _KNEE
        places = xp.astype((_KNEE * _SHUFFLED_BINS) / shares, xp.uint8)
        counts = device.zeros((places.shape[0], _SHUFFLED_BINS + 1), xp.int32)
        device.launch(_count_bins, places.shape[0], places, counts, *places.shape)
        return device.fetch(counts)

    def __call__(self, batch: Batch) -> Refit:
        centres = np.abs(_KNEE * _SHUFFLED_BINS / (np.arange(_SHUFFLED_BINS + 1) + 0.5) - _KNEE)
        variances, df = component_variances(_SHUFFLED_REACH), batch.moderated_df[:, None]
        weights = fit_weights(centres, self._counts(batch), variances, df[:, 0])
        h = -special.stdtrit(df, self.tail)

        def certainty(t: np.ndarray) -> np.ndarray:
            chances, locations, scales = _components(
                weights.T[:, :, None], variances[:, None, None], df, t
            )
            below = chances[1:] * special.stdtr(df + 1, (h - locations[1:]) / scales[1:])
            return -np.log(chances[0] + below.sum(axis=0) + 1e-300)

        return batch.moderated_t, certainty


class Mixture:
    def posterior(self, evidence: Evidence, mean: float | None, run: RunOptions) -> Posterior:
        error, df = evidence.moderated
        centre = float(np.median(evidence.effect)) if mean is None else mean
        t = (evidence.effect - centre) / error
        values, counts = _binned(t)
        variances = component_variances(2 * values[-1])
        weights = fit_weights(values, counts[None], variances, np.array([df]))[0]
        used = weights * t.size > 1e-3
        weights, variances = weights[used] / weights[used].sum(), variances[used]
        components = partial(_components, weights[:, None], variances[:, None], df)
        marginals = Marginals(t, error, centre, components, Student(df + 1))
        sd = float(np.median(error)) * math.sqrt(weights @ variances)
        return Posterior(marginals, Independent([marginals]), error, df, centre, sd)

    def refitter(self, setting: Setting) -> Refitter:
        return _Refitter(setting.device, setting.tail)
