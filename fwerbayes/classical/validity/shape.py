"""How much too often errors that are not normal pass a threshold, and which one would hold.

Heights are z scores of one tail, so that the same numbers serve for t and F.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from fwerbayes.design.partition import orthonormal, unit_length
from fwerbayes.distributions import quantile, to_z

# A first round of shuffles clears most studies, since parametric thresholds have room to spare.
_ROUNDS = (200, 1800)
_MOST_VALUES = 2**22
_CHUNK_VALUES = 2**20


@dataclass(frozen=True)
class Excess:
    """The error rate is `factor` times what was asked for, and would be right at the height `z`."""

    factor: float
    z: float


@dataclass(frozen=True)
class Series:
    """The first terms of Cramer's series for a studentised sum (Jing, Shao and Wang 2003).

    At the self-normalised height u, the upper tail is exp(cubic u^3 + quartic u^4) times the
    normal one's. The cubic term has both signs unless the skew `is_one_way`.
    """

    cubic: float
    quartic: float
    is_one_way: bool

    def excess(
        self, z: float, signs: tuple[int, ...], self_normalised: Callable[[float], float]
    ) -> Excess:
        signs = signs if signs and self.is_one_way else (1, -1)

        def log_factor(height: float) -> float:
            u = self_normalised(height)
            sides = np.logaddexp.reduce(np.array(signs) * self.cubic * u**3) - np.log(len(signs))
            return float(sides + self.quartic * u**4)

        raised = z
        for _ in range(12):
            raised = min(
                -special.ndtri_exp(special.log_ndtr(-z) - max(log_factor(raised), 0)), 2 * z
            )
        return Excess(float(np.exp(min(log_factor(z), 50))), raised)


def _riskiest(residuals: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Standardised unit rows. Of very many, those that rest most on single observations."""
    scale, keep = (levels**-0.5).astype(np.float32), _MOST_VALUES // len(levels)
    if len(residuals) > keep:
        step = max(_CHUNK_VALUES // len(levels), 1)
        chunks = (residuals[at : at + step] * scale for at in range(0, len(residuals), step))
        fourths = np.concatenate([np.square(unit_length(rows) ** 2).sum(axis=1) for rows in chunks])
        residuals = residuals[np.sort(np.argpartition(-fourths, keep)[:keep])]
    rows = residuals * scale
    return unit_length(rows - rows.mean(axis=1, keepdims=True))


def shuffled_excess(
    residuals: np.ndarray,
    levels: np.ndarray,
    tested: np.ndarray,
    *,
    z: float,
    signs: tuple[int, ...],
    alpha: float,
) -> Excess:
    """From permutations of the residuals. `signs` is empty for F, whose one tail has both."""
    rows, rng = _riskiest(residuals, levels), np.random.default_rng(0)
    tested = (tested if signs else orthonormal(tested - tested.mean(axis=0))).astype(np.float32)
    n, rank = tested.shape
    kind, df = ("t", (n - 2,)) if signs else ("F", (rank, n - 1 - rank))
    limit, maxima = quantile(special.ndtr(-z), kind, df), np.empty(0)
    step = max(_CHUNK_VALUES // _ROUNDS[0] // rank, 1)
    for count in _ROUNDS:
        orders = rng.permuted(np.tile(np.arange(n), (count, 1)), axis=1)
        regressors, most = tested[orders.T].transpose(0, 2, 1).reshape(n, -1), np.zeros(count)
        for at in range(0, len(rows), step):
            r = (rows[at : at + step] @ regressors).reshape(-1, rank, count)
            if signs:
                ends = [r.max(axis=(0, 1)) if sign > 0 else -r.min(axis=(0, 1)) for sign in signs]
                most = np.maximum(most, np.max(ends, axis=0).clip(0) ** 2)
            else:
                most = np.maximum(most, np.einsum("vkc,vkc->vc", r, r).max(axis=0))
        f = most / np.maximum(1 - most, 1e-7) * df[-1] / rank
        maxima = np.append(maxima, np.sqrt(f) if signs else f)
        rate = np.mean(maxima > limit)
        if rate < 0.7 * alpha:
            break
    return Excess(float(rate / alpha), float(to_z(np.quantile(maxima, 1 - alpha), kind, df)))
