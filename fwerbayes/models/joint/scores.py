"""What one model's statistic adds to a combination: exactly, and by a table for the shuffles."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import log_ndtr

from fwerbayes.devices import Device, DeviceArray
from fwerbayes.devices.kernels import first_row, first_thread, row_step, separate, thread_step
from fwerbayes.distributions import to_z
from fwerbayes.resampling import oriented

# The table is even in t / (_BEND + |t|), which spans every t. Its error is near 1e-6 of a score.
_CELLS, _BEND = 8192, 8.0


@dataclass(frozen=True)
class Score:
    """Fisher's -2 log p, or Stouffer's z over the root of the `count` of models."""

    method: str
    count: int
    alternative: str
    kind: str
    df: tuple[float, ...]

    def __call__(self, stat: np.ndarray) -> np.ndarray:
        z = to_z(stat, self.kind, self.df)
        if self.method == "stouffer":
            return z / np.sqrt(self.count)
        alternative = self.alternative if self.kind == "t" else "greater"
        tails = np.log(2) * (alternative == "two-sided")
        return np.maximum(-2 * (log_ndtr(-oriented(z, alternative)) + tails), 0)

    def add_to(self, totals: DeviceArray, maps: DeviceArray, device: Device) -> None:
        """Both are float32 (draws x elements)."""
        roots = maps if self.kind == "t" else device.xp.sqrt(maps)
        device.launch(_add_scores, maps.shape, roots, device.put(_table(self)), totals)


@lru_cache(maxsize=16)
def _table(score: Score) -> np.ndarray:
    shares = np.clip(np.arange(-_CELLS, _CELLS + 2), 0.5 - _CELLS, _CELLS - 0.5) / _CELLS
    roots = _BEND * shares / (1 - np.abs(shares))
    return score(roots if score.kind == "t" else roots**2)


@separate
def _add_scores(roots: np.ndarray, table: np.ndarray, totals: np.ndarray) -> None:
    for row in range(first_row(), roots.shape[0], row_step()):
        for element in range(first_thread(), roots.shape[1], thread_step()):
            root = np.float64(roots[row, element])
            share = root / (_BEND + np.abs(root))
            place = _CELLS * (1 + (share if np.abs(share) <= 1 else np.float64(0)))
            cell = np.uint32(place)
            low, high = table[cell], table[cell + np.uint32(1)]
            totals[row, element] += np.float32(low + (high - low) * (place - cell))
