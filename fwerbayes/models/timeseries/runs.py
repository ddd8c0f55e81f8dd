"""One run's fit: least squares first, then again with the whitening that its residuals call for."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwerbayes.design.partition import orthonormal
from fwerbayes.io import Observations
from fwerbayes.models.timeseries.autoregression import (
    angles_of,
    residual_moments,
    whiten,
    whitening_taps,
    without_bias,
)
from fwerbayes.models.timeseries.noise import NoiseGroups

CHUNK_VALUES = 2**16


@dataclass(frozen=True, eq=False)
class OrdinaryFit:
    """Each array has a row for each element.

    `residuals` (float32) and `coordinates` (along the design's basis) are in units of `lengths`,
    the residuals' length, which is 0 where the element has no noise.
    """

    residuals: np.ndarray
    coordinates: np.ndarray
    lengths: np.ndarray
    means: np.ndarray
    angles: np.ndarray

    @classmethod
    def of(cls, data: Observations, basis: np.ndarray, order: int) -> "OrdinaryFit":
        count, n = data.space.n_elements, data.count
        residuals, coordinates = np.empty((count, n), np.float32), np.empty((count, basis.shape[1]))
        lengths, correlations = np.empty(count), np.empty((count, order))
        step = max(CHUNK_VALUES // n, 128)
        for start in range(0, count, step):
            here, values = slice(start, start + step), data.values(start, min(start + step, count))
            fit = basis.T @ values
            values -= basis @ fit
            length = np.sqrt(np.einsum("ij,ij->j", values, values))
            noisy = length > data.precision * np.hypot(length, np.linalg.norm(fit, axis=0))
            lengths[here], scale = length * noisy, 1 / np.where(noisy, length, np.inf)
            values *= scale
            residuals[here], coordinates[here] = values.T, (fit * scale).T
            rows = residuals[here]
            for lag in range(1, order + 1):
                correlations[here, lag - 1] = np.vecdot(rows[:, lag:], rows[:, :-lag])
        means = coordinates @ basis.mean(axis=0) * lengths
        return cls(residuals, coordinates, lengths, means, angles_of(correlations))

    def subset(self, keep: np.ndarray) -> "OrdinaryFit":
        return self if keep.all() else OrdinaryFit(*(array[keep] for array in vars(self).values()))


class WhitenedDesign:
    """A run's design as one noise model sees it. `basis` is orthonormal, (scans x columns)."""

    def __init__(self, ordinary_basis: np.ndarray, taps: np.ndarray) -> None:
        white = whiten(ordinary_basis.T, taps).T
        self._inverse_root = np.linalg.inv(np.linalg.cholesky(white.T @ white))
        self.basis = white @ self._inverse_root.T

    def weights(self, ordinary_weights: np.ndarray) -> np.ndarray:
        """Carry the columns of weights that estimate some effects over to this basis."""
        return self._inverse_root @ ordinary_weights

    def nuisance(self, weights: np.ndarray) -> np.ndarray:
        """An orthonormal basis of all that the design fits when these effects are 0."""
        tested = orthonormal(weights / np.linalg.norm(weights, axis=0))
        return self.basis @ orthonormal(np.eye(len(weights)) - tested @ tested.T)


@dataclass(frozen=True, eq=False)
class Run:
    """A fitted run. `scans` is its place among all runs' scans.

    taps: each noise group's whitening. probes: the whitening for the mean noise model, and then
    for that model with each of its likely errors. sigma: each element's whitened noise level.
    """

    scans: slice
    basis: np.ndarray
    taps: np.ndarray
    probes: np.ndarray
    sigma: np.ndarray

    @property
    def df(self) -> int:
        return self.basis.shape[0] - self.basis.shape[1]


@dataclass(frozen=True, eq=False)
class RunEffects:
    """One contrast in one run.

    weights: the (basis columns x effects) that estimate it. effects: (elements x effects).
    covariances: the effects' covariance for unit noise, in each noise group.
    """

    run: Run
    weights: np.ndarray
    effects: np.ndarray
    covariances: np.ndarray

    def typical(self) -> tuple[WhitenedDesign, np.ndarray]:
        """The design and the weights under the run's mean noise model."""
        design = WhitenedDesign(self.run.basis, self.run.probes[0])
        return design, design.weights(self.weights)


def in_chunks(members: np.ndarray, n_scans: int) -> list[np.ndarray]:
    step = max(CHUNK_VALUES // n_scans, 128)
    return [members[start : start + step] for start in range(0, members.size, step)]


def refit(
    ordinary: OrdinaryFit,
    basis: np.ndarray,
    weights: Sequence[np.ndarray],
    groups: NoiseGroups,
    *,
    number: int,
    scans: slice,
    out: np.ndarray,
) -> tuple[Run, list[RunEffects]]:
    """Generalised least squares for run `number`. Whitened residuals of length 1 go to `out`.

    Fitting the ordinary residuals gives the change in each estimate, and is safe in float32.
    """
    mean, moments = groups.means[number], residual_moments(basis, groups.offsets.shape[1])
    offsets = np.vstack([groups.offsets, np.zeros_like(mean), groups.doubts])
    taps, probes = np.split(
        whitening_taps(without_bias(mean + offsets, moments)), [len(groups.offsets)]
    )
    stacked = np.hstack([basis[:0].T, *weights])
    effects, lengths = ordinary.coordinates @ stacked, np.empty(len(out))
    edges = np.cumsum([0, *(each.shape[1] for each in weights)])
    places = [slice(*pair) for pair in itertools.pairwise(edges)]
    covariances = [np.empty((len(taps), each.shape[1], each.shape[1])) for each in weights]
    for group, members in enumerate(groups.members):
        design = WhitenedDesign(basis, taps[group])
        columns, carried = design.basis.astype(np.float32), design.weights(stacked)
        for covariance, place in zip(covariances, places, strict=True):
            covariance[group] = carried[:, place].T @ carried[:, place]
        for rows in in_chunks(members, len(basis)):
            white = whiten(ordinary.residuals[rows], taps[group])
            fit = white @ columns
            white -= fit @ columns.T
            length = np.sqrt(np.vecdot(white, white))
            white /= length[:, None]
            out[rows], lengths[rows] = white, length
            effects[rows] += fit @ carried
    effects *= ordinary.lengths[:, None]
    sigma = lengths * ordinary.lengths / np.sqrt(len(basis) - basis.shape[1])
    run = Run(scans, basis, taps, probes, sigma)
    parts = zip(weights, places, covariances, strict=True)
    return run, [RunEffects(run, each, effects[:, place], spread) for each, place, spread in parts]
