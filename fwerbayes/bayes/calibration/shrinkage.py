"""Variances shrunk towards a prior that varies over the image.

The prior is the geometric mean of the variances nearby, itself drawn towards that of the image.
It is fitted afresh to each shuffle. How far to shrink, and how locally, is learned once, from
squares that no shuffle changes.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from fwerbayes.bayes.calibration.maps import ShuffledMaps
from fwerbayes.bayes.calibration.windows import Windows
from fwerbayes.bayes.variances import log_bias, low_outliers
from fwerbayes.devices import (
    CPU,
    Device,
    DeviceArray,
    DeviceCache,
    first_thread,
    kernel,
    thread_step,
)
from fwerbayes.resampling import uniforms

# With fewer, the spread of the variances cannot be told from their sampling error.
FEWEST_ELEMENTS = 50
# A few elements that are far noisier than their prior would otherwise set every shuffle's maximum.
_MOST_SHARE = 0.8
# Random splits of the observations into halves.
_SPLITS = 4
# The elements that one thread takes.
_RUN = 256


@kernel
def _studentise(
    effects: np.ndarray,
    variances: np.ndarray,
    own: np.ndarray,
    prior: np.ndarray,
    cells: np.ndarray,
    t: np.ndarray,
) -> None:
    runs = (t.shape[1] + _RUN - 1) // _RUN
    for thread in range(first_thread(), t.shape[0] * runs, thread_step()):
        row, start = thread // runs, thread % runs * _RUN
        first, last = np.uint32(start), min(np.uint32(start + _RUN), np.uint32(t.shape[1]))
        # Two loops, since the second can then use the CPU's vector registers.
        for i in range(first, last):
            t[row, i] = prior[row, cells[i]]
        for i in range(first, last):
            t[row, i] = effects[row, i] / np.sqrt(own[i] * variances[row, i] + t[row, i])


@dataclass(frozen=True)
class Shrinkage:
    """`share` of each variance comes from the prior, and `locality` of its log from the window.

    The `exempt` elements keep their own variances.
    """

    df: float
    share: float = 0.0
    locality: float = 0.0
    windows: Windows | None = None
    exempt: np.ndarray | None = None
    _cache: DeviceCache = field(default_factory=DeviceCache)

    def _prior(self, variances: DeviceArray, device: Device) -> DeviceArray:
        """What the prior adds to a variance, as (maps x cells); the image may be one cell.

        A last cell, which adds nothing, is for the elements that keep their own variances.
        """
        xp, prior_df = device.xp, self.df * self.share / (1 - self.share)
        nothing = device.zeros((variances.shape[0], 1), xp.float32)
        if not self.share:
            return nothing
        logs = xp.log(variances)
        local = centre = xp.mean(logs, axis=1, keepdims=True)
        if self.windows is not None:
            local = centre + self.locality * (self.windows.means(logs, device) - centre)
        # A geometric mean of estimated variances lies below the scale of their prior.
        offset = math.log(self.share) + float(log_bias(prior_df) - log_bias(self.df))
        return xp.concat([xp.exp(local + offset), nothing], axis=1)

    def _by_element(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The part of its own variance that each element keeps, and its cell of the prior."""
        own, cells = np.full(size, 1 - self.share, np.float32), np.zeros(size, np.uint32)
        if self.share and self.windows is not None:
            cells[:] = self.windows.cell
        if self.share and self.exempt is not None:
            own[self.exempt], cells[self.exempt] = 1, cells.max() + 1
        return own, cells

    def studentised(
        self, maps: ShuffledMaps, for_prior: DeviceArray, device: Device
    ) -> DeviceArray:
        """Each effect over its moderated standard error, with the prior fitted to `for_prior`."""
        (count, size), prior = maps.effect.shape, self._prior(for_prior, device)
        own, cells = self._cache.get(
            device.name, lambda: [*map(device.put, self._by_element(size))]
        )
        t, threads = device.empty((count, size), device.xp.float32), count * -(-size // _RUN)
        device.launch(_studentise, threads, maps.effect, maps.variance, own, prior, cells, t)
        return t

    def standard_errors(self, errors: np.ndarray) -> np.ndarray:
        """The moderated standard errors of one map, on the host."""
        unit, (own, cells) = np.median(errors), self._by_element(errors.size)
        relative = np.clip(errors[None] / unit, 1e-12, 1e12).astype(np.float32)
        return unit * np.sqrt(own * (errors / unit) ** 2 + self._prior(relative**2, CPU)[0, cells])


def halves(squares: np.ndarray) -> np.ndarray:
    """(observations x 1 + 2 splits): all observations, then the first and the second halves.

    `squares` is (some elements x observations). The lots are dealt by each observation's share of
    them, so that neither the order of the rows nor a change of signs alters the splits.
    """
    shares = squares / (squares.sum(axis=1, keepdims=True, dtype=float) + 1e-300)
    ranks, n = np.argsort(np.argsort(shares.sum(axis=0))), squares.shape[1]
    first = np.argsort(uniforms(0, 0, _SPLITS, n), axis=1)[:, ranks] < n // 2
    return np.vstack([np.ones(n), first, ~first]).T.astype(np.float32)


def _regression(logs: np.ndarray, predictors: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """Regress the true log variances on predictors; return the slopes and what they explain.

    The truth is unknown, but one half of the observations covaries with it as it does with the
    other half. That holds however the sampling errors of neighbours are correlated.
    """
    other = np.roll(logs[1:], _SPLITS, axis=0)
    with_truth = np.array([np.mean(each[1:] * other, dtype=float) for each in predictors])
    whole = np.array([each[0] for each in predictors], float)
    slopes = np.linalg.lstsq(whole @ whole.T / logs.shape[1], with_truth, rcond=1e-6)[0]
    return slopes, float(slopes @ with_truth)


def learn_shrinkage(
    squares: np.ndarray, df: float, windows: Iterable[Windows], *, shares_units: bool
) -> Shrinkage:
    """`squares` has a row for each column of `halves`: those observations' sums of squares.

    An image `shares_units`, and there the smallest variances are the ones most in need of a prior.
    """
    # A half, or even the whole, can be all zeros, as in a map of lesions.
    logs = np.log(squares + 1e-3 * squares[0] + np.float32(1e-30))
    logs = (logs - logs.mean(axis=1, keepdims=True)).astype(np.float32)
    (own,), best = _regression(logs, [logs])
    nearby, chosen = 0.0, None
    for each in windows:
        local = each.means(logs, CPU)[:, each.cell]
        slopes, explained = _regression(logs, [logs, local])
        if explained > best and slopes[1] > 0:
            (own, nearby), best, chosen = slopes, explained, each
    share = float(np.clip(1 - own, 0, _MOST_SHARE))
    locality = float(np.clip(nearby / max(1 - own, 1e-9), 0, 1))
    exempt = None if shares_units else low_outliers(logs[0], df + 1)
    return Shrinkage(df, share, locality, chosen, exempt)
