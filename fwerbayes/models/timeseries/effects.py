"""A contrast's effects averaged over the runs, with their errors and degrees of freedom."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fwerbayes.models.timeseries.noise import NoiseGroups
from fwerbayes.models.timeseries.runs import RunEffects, WhitenedDesign

_CHUNK = 2**13


def _uncertain_whitening(part: RunEffects) -> np.ndarray:
    """How far each likely error in the noise model moves the logarithm of the variance."""
    carried = [
        WhitenedDesign(part.run.basis, taps).weights(part.weights) for taps in part.run.probes
    ]
    logs = np.array([np.linalg.slogdet(weights.T @ weights)[1] for weights in carried])
    return (logs[1:] - logs[0]) / part.weights.shape[1]


@dataclass(frozen=True, eq=False)
class Average:
    """Runs count equally, and each has its own noise: a fixed-effects average."""

    parts: Sequence[RunEffects]
    groups: NoiseGroups

    @cached_property
    def effects(self) -> np.ndarray:
        return np.sum([part.effects for part in self.parts], axis=0) / len(self.parts)

    def _covariance(self, rows: np.ndarray | slice) -> np.ndarray:
        labels = self.groups.labels[rows]
        total = np.zeros((labels.size, *self.parts[0].covariances.shape[1:]))
        for part in self.parts:
            total += part.covariances[labels] * part.run.sigma[rows, None, None] ** 2
        return total / len(self.parts) ** 2

    def standardiser(self, rows: np.ndarray | slice) -> np.ndarray:
        """For these elements, the matrices that give the effects unit covariance."""
        covariance = self._covariance(rows)
        if covariance.shape[1] == 1:
            return covariance**-0.5
        return np.linalg.inv(np.linalg.cholesky(covariance))

    @cached_property
    def standardised(self) -> np.ndarray:
        """(elements x effects). With one effect it is t, and F is the mean of its squares."""
        scores = np.empty_like(self.effects)
        for start in range(0, len(scores), _CHUNK):
            rows = slice(start, start + _CHUNK)
            scores[rows] = np.einsum("vij,vj->vi", self.standardiser(rows), self.effects[rows])
        return scores

    @property
    def standard_error(self) -> np.ndarray:
        return np.sqrt(self._covariance(slice(None))[:, 0, 0])

    @property
    def root_mean_square(self) -> np.ndarray:
        """The size of what the effects add to the fit of a run."""
        squares = [np.linalg.inv(p.weights.T @ p.weights) / len(p.run.basis) for p in self.parts]
        return np.sqrt(np.vecdot(self.effects @ np.mean(squares, axis=0), self.effects))

    @cached_property
    def inverse_dfs(self) -> tuple[float, float]:
        """The two terms of 1 / df (Satterthwaite): from the runs' variances, and the whitening."""
        sizes = [np.linalg.det(p.covariances) ** (1 / p.weights.shape[1]) for p in self.parts]
        pairs = zip(sizes, self.parts, strict=True)
        shares = np.array([size[self.groups.labels] * part.run.sigma**2 for size, part in pairs])
        shares /= shares.sum(axis=0)
        of_variances = np.mean(shares**2, axis=1) @ [1 / part.run.df for part in self.parts]
        moves = shares.mean(axis=1) @ np.array([*map(_uncertain_whitening, self.parts)])
        return float(of_variances), float(moves @ moves / 2)

    @property
    def df(self) -> float:
        return round(1 / sum(self.inverse_dfs), 1)
