"""The paper's model with both precisions integrated out.

The noise variance has the prior 1 / variance, and the share by which estimates shrink has a
uniform one. Both are free of units, and the posterior is proper for any data.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from fwerbayes.bayes.marginals import Marginals, shrinking
from fwerbayes.bayes.maximum import Independent
from fwerbayes.bayes.priors.gaussian import pooled, pooled_batch
from fwerbayes.bayes.protocol import (
    Evidence,
    NullNoise,
    Posterior,
    Refit,
    Refitter,
    ShuffledEstimates,
)
from fwerbayes.bayes.student import Student
from fwerbayes.devices import Device
from fwerbayes.distributions import quantile
from fwerbayes.resampling import RunOptions

_POINTS = 64
# The density is ignored where it is this far below its peak, in natural logarithms.
_NEGLIGIBLE = 25


def _shrinkage(mean_square: np.ndarray, size: int, df: float) -> tuple[np.ndarray, np.ndarray]:
    """A quadrature rule for the posterior of sqrt(-log(shrinkage)), for each mean square."""

    def log_density(root: np.ndarray) -> np.ndarray:
        left = mean_square * np.exp(-(root**2))
        misfit = left if math.isinf(df) else (df + 1) * np.log1p(left / df)
        return -(size / 2 + 1) * root**2 - size / 2 * misfit

    low, high = np.zeros_like(mean_square), np.sqrt(np.log1p(mean_square) + _NEGLIGIBLE)
    # Many elements make the density a narrow spike, so close in on it before placing the nodes.
    for _ in range(4):
        step = (high - low) / _POINTS
        roots = low + step * np.arange(_POINTS + 1)
        density = log_density(roots)
        matters = density > density.max(axis=1, keepdims=True) - _NEGLIGIBLE
        low = np.maximum(np.where(matters, roots, np.inf).min(axis=1, keepdims=True) - step, 0)
        high = np.where(matters, roots, 0).max(axis=1, keepdims=True) + step
    nodes, weights = special.roots_legendre(_POINTS)
    roots = low + (high - low) * (nodes + 1) / 2
    return roots, special.softmax(log_density(roots) + np.log(roots * weights), axis=1)


def _gauss_rule(
    points: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """A rule of `count` points with the same first 2 x count - 1 moments (Lanczos's method)."""
    mean = weights @ points
    basis = np.sqrt(weights)[None]
    for _ in range(count - 1):
        vector = (points - mean) * basis[-1]
        for _ in range(2):
            vector -= basis @ vector @ basis
        basis = np.vstack([basis, vector / np.linalg.norm(vector)])
    nodes, vectors = np.linalg.eigh(basis * (points - mean) @ basis.T)
    return mean + nodes, vectors[0] ** 2


def _noise_rule(df: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A rule for the factor by which a t distribution's scale is uncertain."""
    if math.isinf(df):
        return np.ones(1), np.ones(1)
    nodes, weights = special.roots_hermitenorm(count)
    return np.sqrt(df / special.chdtri(df, special.ndtr(nodes))), weights / weights.sum()


@dataclass(frozen=True)
class _Refitter:
    device: Device
    h: float

    def __call__(self, batch: ShuffledEstimates) -> Refit:
        z, mean_square = pooled_batch(batch, self.device)
        roots, weights = (part[:, None] for part in _shrinkage(mean_square, z.shape[1], batch.df))
        kept = -np.expm1(-(roots**2))

        def certainty(values: np.ndarray) -> np.ndarray:
            below = special.log_ndtr((self.h - kept * values[:, :, None]) / np.sqrt(kept))
            return -special.logsumexp(below, axis=2, b=weights)

        return z, certainty


class Hierarchical:
    references = ()
    description = "a normal prior, integrating over its precision and that of the noise"

    def posterior(self, evidence: Evidence, mean: float | None, run: RunOptions) -> Posterior:
        z, error, centre = pooled(evidence, mean)
        mean_square, df = float(np.mean(z * z)), (evidence.df + 1) * z.size
        # Many elements pin the hyperparameters down, and few points then suffice.
        count = int(np.clip(1500 / math.sqrt(z.size), 4, 24))
        fine = _shrinkage(np.array([[mean_square]]), z.size, evidence.df)
        roots, weights = _gauss_rule(fine[0][0], fine[1][0], count)
        kept = -np.expm1(-(roots**2))
        noise = 1 + (mean_square * np.exp(-(roots**2)) - 1) / (evidence.df + 1)
        scales = np.sqrt(kept * noise)
        factors, chances = _noise_rule(df, count // 2)
        given = [
            Marginals(z, error, centre, shrinking(share, scale * factor), Student(np.inf))
            for share, scale in zip(kept, scales, strict=True)
            for factor in factors
        ]
        return Posterior(
            Marginals(z, error, centre, shrinking(kept, scales, weights), Student(df)),
            Independent(given, np.outer(weights, chances).ravel().tolist()),
            error,
            evidence.df * z.size,
            centre,
            error[0] * float(weights @ np.sqrt(noise * np.expm1(roots**2))),
        )

    def refitter(self, null: NullNoise) -> Refitter:
        return _Refitter(null.device, float(quantile(null.tail, "z")))


PRIOR = Hierarchical()
