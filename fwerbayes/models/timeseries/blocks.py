"""Where to cut the scans into blocks that flip together.

A flip loses whatever correlation the whitening left between scans on the two sides of a cut. So
blocks are as long as they can be, and are cut where the contrast's weights change sign.
"""

from collections.abc import Sequence

import numpy as np

from fwerbayes.models.timeseries.effects import Average
from fwerbayes.models.timeseries.runs import Run

BLOCK_SECONDS = 30.0
# Blocks shrink until a contrast rests on this many, or few shuffles would differ from the data.
LEAST_BLOCKS = 9


def _scan_weights(average: Average, n_scans: int) -> np.ndarray:
    """(scans x effects): what each whitened scan counts for, with a total square of 1."""
    found = np.zeros((n_scans, average.effects.shape[1]))
    for part in average.parts:
        design, weights = part.typical()
        found[part.run.scans] = design.basis @ weights
    return found / np.linalg.norm(found)


def _cut_costs(weights: np.ndarray) -> np.ndarray:
    """For a cut before each scan, the products of the weights that it would separate."""
    padded = np.pad(weights, ((2, 1), (0, 0)))
    return np.vecdot(padded[:-3] / 2 + padded[1:-2], padded[2:-1] + padded[3:] / 2)


def block_starts(costs: np.ndarray, runs: Sequence[slice], length: int) -> np.ndarray:
    """Each run's first scan, and the cheapest cut near every multiple of `length` after it."""
    starts = []
    for run in runs:
        windows = range(run.start + (length + 1) // 2, run.stop - length + 1, length)
        starts += [run.start, *(low + costs[low : low + length].argmin() for low in windows)]
    return np.array(starts)


def _effective_blocks(weights: np.ndarray, starts: np.ndarray) -> float:
    shares = np.add.reduceat(np.sum(weights**2, axis=1), starts)
    return float(1 / (shares @ shares))


def choose_blocks(
    family: Sequence[Average], runs: Sequence[Run], t_r: float
) -> tuple[np.ndarray, int]:
    """A block's label for each scan, and the blocks' mean length."""
    n_scans = runs[-1].scans.stop
    weights = [_scan_weights(average, n_scans) for average in family]
    costs = np.sum([_cut_costs(each) for each in weights], axis=0)
    for length in range(int(np.clip(BLOCK_SECONDS / t_r, 1, n_scans)), 0, -1):
        starts = block_starts(costs, [run.scans for run in runs], length)
        if all(_effective_blocks(each, starts) >= LEAST_BLOCKS for each in weights):
            break
    return np.searchsorted(starts, np.arange(n_scans), "right") - 1, length
