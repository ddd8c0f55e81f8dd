"""Fit every element, and keep what the estimates of each contrast need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fwerbayes.design.partition import Contrast
from fwerbayes.models.elementwise.least_squares import WeightedFit
from fwerbayes.models.elementwise.problem import Chunk, Problem, nuisance_mixing
from fwerbayes.models.elementwise.reml import between_variance, pooled, reml_fit

# Any weights give a valid test, so those under the null need not converge far.
_NULL_TOLERANCE = 1e-2


def _parts(fit: WeightedFit, rows: np.ndarray, kind: str) -> np.ndarray:
    """The data's length along the contrast, that of the residuals, and a unit length's effect."""
    directions, scale = fit.tested(rows)
    along = np.einsum("kae,ae->ke", directions, fit.coordinates)
    if kind == "t":
        return np.array([along[0], np.sqrt(fit.squares), scale])
    lengths = np.linalg.norm(along, axis=0)
    return np.array([lengths, np.sqrt(fit.squares), fit.weights.sum(axis=1) ** -0.5])


@dataclass(frozen=True, eq=False)
class Fits:
    """Every array has the elements on its last axis, but for the unit `residuals`.

    `estimated` and `tested` hold each contrast's `_parts`. They differ only with first-level
    variances: the test takes its weights from `null_between`, the variance between subjects in
    the model without the tested effect, `pooled` over elements. Shuffles then have the same claim
    to those weights as the data have, which is not so of the full model's.
    """

    residuals: np.ndarray
    counts: np.ndarray
    df: np.ndarray
    between: np.ndarray
    null_between: np.ndarray
    estimated: np.ndarray
    tested: np.ndarray
    is_estimable: np.ndarray
    has_noise: np.ndarray

    @classmethod
    def of(cls, problem: Problem, contrasts: Sequence[Contrast], precision: float) -> Self:
        count, is_mixed = len(problem.values), problem.variances is not None
        rows = [problem.rows(contrast) for contrast in contrasts]
        mixings = [nuisance_mixing(each) for each in rows] if is_mixed else []
        estimated = np.empty((len(rows), 3, count))
        fits = cls(
            residuals=np.empty(problem.values.shape, np.float32),
            counts=np.empty(count),
            df=np.empty(count),
            between=np.zeros(count),
            null_between=np.zeros((len(rows), count)),
            estimated=estimated,
            tested=np.empty_like(estimated) if is_mixed else estimated,
            is_estimable=np.ones(count, bool),
            has_noise=np.ones(count, bool),
        )
        within = np.empty(count)

        def estimate(here: slice, chunk: Chunk) -> None:
            if is_mixed:
                fit, fits.between[here] = reml_fit(chunk.designs, chunk.values, chunk.variances)
                within[here] = np.isfinite(chunk.variances).sum(1) / (1 / chunk.variances).sum(1)
            else:
                fit = chunk.fit(fits.between[here])
            fits._record(here, fit, precision)
            for i, contrast in enumerate(contrasts):
                fits.is_estimable[here] &= fit.is_estimable(rows[i])
                fits.estimated[i, :, here] = _parts(fit, rows[i], contrast.kind)
            for i, mixing in enumerate(mixings):
                nuisance = replace(chunk.designs, mixing=mixing)
                between = between_variance(nuisance, chunk.values, chunk.variances, _NULL_TOLERANCE)
                fits.null_between[i, here] = between

        def test(here: slice, chunk: Chunk) -> None:
            for i, contrast in enumerate(contrasts):
                fit = chunk.fit(fits.null_between[i, here])
                fits.tested[i, :, here] = _parts(fit, rows[i], contrast.kind)

        problem.in_chunks(estimate)
        if is_mixed:
            kept = fits.is_estimable & fits.has_noise
            for between, own in zip(fits.null_between, rows, strict=True):
                between[kept] = pooled(between[kept], within[kept], fits.df[kept] + len(own))
            problem.in_chunks(test)
        return fits

    def _record(self, here: slice, fit: WeightedFit, precision: float) -> None:
        length = np.sqrt(fit.squares)
        self.counts[here] = np.count_nonzero(fit.weights, axis=1)
        self.df[here] = self.counts[here] - fit.rank
        self.is_estimable[here] = self.df[here] >= 1
        size = np.hypot(length, np.linalg.norm(fit.coordinates, axis=0))
        # Normal equations round more than the data may.
        self.has_noise[here] = length > max(precision, 1e-11) * size
        whitened = np.sqrt(fit.weights) * fit.residuals
        self.residuals[here] = whitened / np.maximum(length, 1e-150)[:, None]

    def subset(self, keep: np.ndarray) -> Self:
        by_element = {k: v[..., keep] for k, v in vars(self).items() if k != "residuals"}
        return replace(self, residuals=self.residuals[keep], **by_element)

    def only(self, contrast: int) -> Self:
        names = "null_between", "estimated", "tested"
        return replace(self, **{name: getattr(self, name)[[contrast]] for name in names})
