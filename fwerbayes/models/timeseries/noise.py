"""Pool the elements' noisy autocorrelations into a few hundred noise models.

One element's scans tell its autocorrelation so poorly that its t would have far heavier tails
than its degrees of freedom say. So each element's departure from its run's mean is averaged over
the runs, and shrunk as far as the spread among the elements is only sampling error.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fwerbayes.design.partition import group_means

MAX_GROUPS = 400
_FINEST_STEP = 0.02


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


def group_noise(angles: Sequence[np.ndarray], dfs: Sequence[int]) -> NoiseGroups:
    """`angles` holds each run's (elements x lags), as its residuals show them."""
    count, total = len(angles[0]), sum(dfs)
    means = [run.mean(axis=0) for run in angles]
    departures = np.zeros_like(angles[0])
    for run, mean, df in zip(angles, means, dfs, strict=True):
        departures += (run - mean) * (df / total)
    spreads, axes = np.linalg.eigh(departures.T @ departures / count)
    real_share = 1 - 1 / np.maximum(spreads * total, 1)
    shrunk = departures @ axes * real_share
    labels = _cells(shrunk)
    centres = group_means(shrunk, labels)
    rounding = np.mean((shrunk - centres[labels]) ** 2, axis=0)
    doubts = np.sqrt((real_share + (1 - real_share) / count) / total + rounding)
    return NoiseGroups(labels, means, centres @ axes.T, (axes * doubts).T)
