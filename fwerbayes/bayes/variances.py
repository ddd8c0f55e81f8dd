"""Moderated variances (Smyth 2004): each element's own, drawn towards those of all the others."""

import math
from typing import Any

import numpy as np
from scipy import special

from fwerbayes.devices import CPU, Device, DeviceArray

# The prior's degrees of freedom when the variances look equal.
_MOST_DF = 1e4
# Up to this many, the spread of the variances cannot be told from their sampling error.
_FEWEST_ELEMENTS = 10
# In a whole table. Each has the long tails of an ordinary t, and so raises the threshold a little.
_OUTLIERS_BY_CHANCE = 0.1


def _prior_df(excess: np.ndarray) -> np.ndarray:
    """Solve trigamma(df / 2) = excess by Newton's method on its nearly linear reciprocal."""
    excess = np.maximum(excess, 2 / _MOST_DF)
    half = 0.5 + 1 / excess
    for _ in range(12):
        trigamma = special.zeta(2, half)
        half -= trigamma * (1 - trigamma / excess) / (2 * special.zeta(3, half))
    return 2 * half


def moderate(
    variances: DeviceArray, df: float, device: Device = CPU
) -> tuple[DeviceArray, np.ndarray]:
    """For each row of (maps x elements): the moderated variances and their degrees of freedom."""
    n_maps, n_elements = variances.shape
    if math.isinf(df) or n_elements <= _FEWEST_ELEMENTS:
        return variances, np.full(n_maps, float(df))
    xp: Any = device.xp
    logs = xp.log(variances)
    centre = xp.mean(logs, axis=1, keepdims=True)
    logs -= centre
    logs *= logs
    spread = device.fetch(xp.sum(logs, axis=1)).astype(np.float64) / (n_elements - 1)
    # Few elements lend no more degrees of freedom than they have.
    prior_df = np.minimum(_prior_df(spread - special.zeta(2, df / 2)), (n_elements - 1) * df)
    host_centre = device.fetch(centre)[:, 0]
    log_typical = host_centre - log_bias(df) + log_bias(prior_df)
    own = df / (df + prior_df)
    shares = np.stack([own, (1 - own) * np.exp(log_typical)], axis=1)
    on_device = device.put(shares.astype(host_centre.dtype))
    moderated = variances * on_device[:, :1]
    moderated += on_device[:, 1:]
    return moderated, df + prior_df


def low_outliers(logs: np.ndarray, df: float) -> np.ndarray:
    """Which log variances lie lower than the others' spread and sampling error can explain.

    In a table these are columns in other units, and a shared prior would drown their effects.
    """
    if math.isinf(df):
        return np.zeros(logs.size, bool)
    centre, tail = np.median(logs), _OUTLIERS_BY_CHANCE / logs.size
    spread = np.median(np.abs(logs - centre)) / special.ndtri(0.75)
    true_spread = math.sqrt(max(spread**2 - special.zeta(2, df / 2), 0))
    by_sampling = math.log(special.chdtri(df, 1 - tail) / special.chdtri(df, 0.5))
    return logs < centre - math.hypot(by_sampling, true_spread * special.ndtri(tail))


def log_bias(df: float | np.ndarray) -> np.ndarray:
    """The mean of log(chi-square / df)."""
    return special.digamma(df / 2) - np.log(df / 2)
