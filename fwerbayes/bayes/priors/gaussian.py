"""Chumbley and Stephan's model: normal effects, one noise variance, marginal maximum likelihood."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from fwerbayes.bayes.marginals import Marginals, shrinking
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
from fwerbayes.devices import Device, DeviceArray
from fwerbayes.distributions import quantile
from fwerbayes.resampling import RunOptions


def pooled(evidence: Evidence, mean: float | None) -> tuple[np.ndarray, np.ndarray, float]:
    """Each effect's distance from the prior's mean in pooled standard errors, those, the mean."""
    # Relative to the largest, so that the squares cannot overflow or vanish.
    largest = evidence.standard_error.max()
    error = largest * math.sqrt(np.mean((evidence.standard_error / largest) ** 2))
    centre = float(evidence.effect.mean()) if mean is None else mean
    return (evidence.effect - centre) / error, np.full(evidence.effect.size, error), centre


def pooled_batch(batch: ShuffledEstimates, device: Device) -> tuple[DeviceArray, np.ndarray]:
    """Each draw's effects in pooled standard errors, and their mean square."""
    xp = device.xp
    z = batch.effect / xp.sqrt(xp.mean(batch.variance, axis=1, keepdims=True))
    return z, device.fetch(xp.mean(z * z, axis=1, keepdims=True)).astype(np.float64)


@dataclass(frozen=True)
class _Refitter:
    device: Device
    h: float

    def __call__(self, batch: ShuffledEstimates) -> Refit:
        z, mean_square = pooled_batch(batch, self.device)
        kept = np.maximum(1 - 1 / np.maximum(mean_square, 1), 1e-12)
        return z, lambda values: -log_ndtr((self.h - kept * values) / np.sqrt(kept))


class Gaussian:
    references = ()
    description = (
        "a normal prior fitted by marginal maximum likelihood, with one pooled noise variance"
    )

    def posterior(self, evidence: Evidence, mean: float | None, run: RunOptions) -> Posterior:
        z, error, centre = pooled(evidence, mean)
        variance = max(float(np.mean(z * z)) - 1, 0.0)
        kept = variance / (1 + variance)
        marginals = Marginals(z, error, centre, shrinking(kept, math.sqrt(kept)), Student(np.inf))
        df, sd = evidence.df * z.size, error[0] * math.sqrt(variance)
        return Posterior(marginals, Independent([marginals]), error, df, centre, sd)

    def refitter(self, null: NullNoise) -> Refitter:
        return _Refitter(null.device, float(quantile(null.tail, "z")))


PRIOR = Gaussian()
