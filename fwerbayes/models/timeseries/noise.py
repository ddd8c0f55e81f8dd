"""Pool the elements' noisy autocorrelations into a few hundred noise models.

One element's scans tell its autocorrelation so poorly that its t would have far heavier tails
than its degrees of freedom say. So each element's departure from its run's mean is averaged over
the runs, and shrunk as far as the spread among the elements is only sampling error. The air
round a head has white noise, and is pooled apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fwerbayes.design.partition import group_means

MAX_GROUPS = 400
_FINEST_STEP = 0.02
# SPM's masks end at 0.8 of the head's mean signal. This is lower, to keep tissue with dropout.
_AIR_SHARE = 0.25
# Fewer dark elements cannot move the pool, or make one.
_LEAST_AIR = 30


@dataclass(frozen=True, eq=False)
class NoiseGroups:
    """In a run, the elements of group g have the angles ``means[run] + offsets[g]``.

    The rows of `doubts` are independent errors, of one standard deviation, that remain in them.
    """

    labels: np.ndarray
    means: list[np.ndarray]
    offsets: np.ndarray
    doubts: np.ndarray

    @cached_property
    def members(self) -> list[np.ndarray]:
        ends = np.cumsum(np.bincount(self.labels))[:-1]
        return np.split(np.argsort(self.labels, kind="stable"), ends)


def _cells(points: np.ndarray) -> np.ndarray:
    """Label the points by their cells in the finest grid that leaves few enough of them."""
    step = _FINEST_STEP
    while True:
        labels = np.zeros(len(points), np.int64)
        for column in np.rint(points.T / step).astype(np.int64):
            keys = labels * (np.ptp(column) + 1) + column - column.min()
            labels = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
        if labels.max() < MAX_GROUPS:
            return labels
        step *= 1.25


def air_of(baselines: np.ndarray) -> np.ndarray:
    """Which elements are far darker than the head, given their mean signals."""
    is_dark = baselines < _AIR_SHARE * baselines[baselines > baselines.mean() / 2].mean()
    return is_dark & (is_dark.sum() >= _LEAST_AIR)


def _shrunk(angles: np.ndarray, df: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """And the axes of their spread, and the share of it along each that is real."""
    centre = angles.mean(axis=0)
    departures = angles - centre
    spreads, axes = np.linalg.eigh(departures.T @ departures / len(angles))
    real_share = 1 - 1 / np.maximum(spreads * df, 1)
    return centre + (departures @ axes * real_share) @ axes.T, axes, real_share


def group_noise(
    angles: Sequence[np.ndarray], dfs: Sequence[int], is_air: np.ndarray
) -> NoiseGroups:
    """`angles` holds each run's (elements x lags), as its residuals show them."""
    head, total = ~is_air, sum(dfs)
    means = [run[head].mean(axis=0) for run in angles]
    offsets = np.zeros_like(angles[0])
    for run, mean, df in zip(angles, means, dfs, strict=True):
        offsets += (run - mean) * (df / total)
    if is_air.any():
        offsets[is_air] = _shrunk(offsets[is_air], total)[0]
    offsets[head], axes, real_share = _shrunk(offsets[head], total)
    points = offsets @ axes
    labels = _cells(points)
    centres = group_means(points, labels)
    rounding = np.mean((points - centres[labels])[head] ** 2, axis=0)
    doubts = np.sqrt((real_share + (1 - real_share) / head.sum()) / total + rounding)
    return NoiseGroups(labels, means, centres @ axes.T, (axes * doubts).T)
