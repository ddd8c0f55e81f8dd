"""Put statistics with different degrees of freedom on one scale.

-(df + rank / 2 - 1) log(1 - R squared) is very nearly chi-square, whatever the df (Bartlett 1938).
Shuffled and observed statistics go through the same formula, so its error costs no validity.
"""

from typing import Any

import numpy as np

from fwerbayes.devices import DeviceArray


def exponents(df: np.ndarray, common: float, rank: int) -> np.ndarray:
    return (df + rank / 2 - 1) / (common + rank / 2 - 1)


def common_residual(
    explained: DeviceArray, residual: DeviceArray, exponent: DeviceArray, xp: Any
) -> DeviceArray:
    """The residual sum of squares that is as rare at the common df, beside the same `explained`."""
    odds = xp.clip(explained / residual, 1e-12, 1e30)
    return residual * odds / xp.expm1(exponent * xp.log1p(odds))
