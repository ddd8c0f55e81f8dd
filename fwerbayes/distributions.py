"""Tails and quantiles of z, t, F and chi-square statistics, accurate far beyond float64's range.

`df` holds as many numbers (or arrays that broadcast with the statistic) as `N_DF` says.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

N_DF = {"z": 0, "t": 1, "F": 2, "chi2": 1}
SIGNED_KINDS = ("z", "t")

# Below this a tail loses digits to underflow, and its logarithm is computed directly.
_UNDERFLOW = 1e-280
# Statistics are kept within these bounds, so that their squares and logarithms are finite.
_SMALLEST, _LARGEST = 1e-150, 1e150
# So far into a tail, the continued fractions reach float64's precision in far fewer terms.
_TERMS = 40


def _fraction(numerator: Callable[[int], np.ndarray]) -> np.ndarray:
    """1 + a1 / (1 + a2 / (1 + ...)), evaluated from its far end."""
    value = np.float64(1) + numerator(_TERMS)
    for term in range(_TERMS - 1, 0, -1):
        value = 1 + numerator(term) / value
    return value


def _log_beta_tail(odds: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The logarithm of a small I_x(a, b), where x = 1 / (1 + odds) (DLMF 8.17.22)."""
    x = 1 / (1 + odds)

    def numerator(term: int) -> np.ndarray:
        m = term // 2
        top = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        return top * x / ((a + term - 1) * (a + term))

    front = -a * np.log1p(odds) - b * np.log1p(1 / odds) - np.log(a) - special.betaln(a, b)
    return front - np.log(_fraction(numerator))


def _log_gamma_tail(x: np.ndarray, a: np.ndarray, upper: bool) -> np.ndarray:
    """The logarithm of a small regularised incomplete gamma function (DLMF 8.9.1 and 8.9.2)."""

    def numerator(term: int) -> np.ndarray:
        m = term // 2
        if upper:
            return (m + 1 - a if term % 2 else m) / x
        return (-(a + m) if term % 2 else m) * x / ((a + term - 1) * (a + term))

    front = a * np.log(x) - x - special.gammaln(a) - np.log(x if upper else a)
    return front - np.log(_fraction(numerator))


def _log_far_tail(stat: np.ndarray, kind: str, df: Sequence[np.ndarray], upper: bool) -> np.ndarray:
    if kind == "t":
        return _log_beta_tail(stat * stat / df[0], df[0] / 2, np.array(0.5)) - np.log(2)
    if kind == "chi2":
        return _log_gamma_tail(stat / 2, df[0] / 2, upper)
    if upper:
        return _log_beta_tail(stat * df[0] / df[1], df[1] / 2, df[0] / 2)
    return _log_beta_tail(df[1] / (stat * df[0]), df[0] / 2, df[1] / 2)


def upper_tail(stat: ArrayLike, kind: str, df: Sequence[ArrayLike] = ()) -> np.ndarray:
    """The probability of a statistic at or above `stat`, in float64."""
    values = np.asarray(stat, np.float64)
    if kind == "z":
        return special.ndtr(-values)
    if kind == "t":
        return special.stdtr(df[0], -values)
    return (special.fdtrc if kind == "F" else special.chdtrc)(*df, np.maximum(values, 0))


def _z_of_tail(stat: np.ndarray, kind: str, df: Sequence[np.ndarray], upper: bool) -> np.ndarray:
    """The normal quantile of one tail, for flat arrays of one length."""
    stat = np.clip(stat, 0 if kind == "t" else _SMALLEST, _LARGEST)
    if upper:
        tail = upper_tail(stat, kind, df)
    else:
        tail = (special.fdtr if kind == "F" else special.chdtr)(*df, stat)
    z = special.ndtri(tail)
    far = np.flatnonzero(tail < _UNDERFLOW)
    if far.size:
        z[far] = special.ndtri_exp(_log_far_tail(stat[far], kind, [d[far] for d in df], upper))
    return z


def to_z(stat: ArrayLike, kind: str, df: Sequence[ArrayLike] = ()) -> np.ndarray:
    """The z with the same upper tail, in float64. It is finite, even for an F of 0."""
    if kind == "z":
        return np.array(stat, np.float64)
    arrays = np.broadcast_arrays(*(np.asarray(array, np.float64) for array in (stat, *df)))
    values, *degrees = (array.reshape(-1) for array in arrays)
    if kind == "t":
        z = np.copysign(_z_of_tail(np.abs(values), kind, degrees, True), values)
    else:
        z = -_z_of_tail(values, kind, degrees, True)
        low = np.flatnonzero(z < -2)  # One minus the upper tail loses digits there.
        z[low] = _z_of_tail(values[low], kind, [d[low] for d in degrees], False)
    return z.reshape(arrays[0].shape)


def quantile(p: ArrayLike, kind: str, df: Sequence[ArrayLike] = ()) -> np.ndarray:
    """The statistic whose upper tail is `p`."""
    tail = np.asarray(p, np.float64)
    degrees = [np.asarray(number, np.float64) for number in df]
    if kind == "z":
        return -special.ndtri(tail)
    if kind == "chi2":
        return special.chdtri(degrees[0], tail)
    if kind == "t":
        square = quantile(2 * np.minimum(tail, 1 - tail), "F", (1, degrees[0]))
        return np.copysign(np.sqrt(square), 0.5 - tail)
    a, b = degrees[0] / 2, degrees[1] / 2
    # Each share comes from its own inverse, because either can be too near 1 to subtract.
    with np.errstate(divide="ignore"):
        return special.betainccinv(a, b, tail) / special.betaincinv(b, a, tail) * (b / a)
