"""Euler characteristic densities of z, t, F and chi-square fields (Worsley et al. 1996)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betaln, gammaln, poch

from fwerbayes.distributions import upper_tail

# The variance of a field's derivative when its FWHM is 1.
ROUGHNESS = 4 * np.log(2)
# Keeps the squares of the statistic, and of its inverse, finite.
_BOUND = 1e100

# The three densities are a common factor, given as its logarithm, times these polynomials.
_Terms = tuple[np.ndarray, list[np.ndarray]]


def _z(u: np.ndarray) -> _Terms:
    return -(u * u + np.log(2 * np.pi)) / 2, [np.ones_like(u), u, u * u - 1]


def _t(u: np.ndarray, v: float) -> _Terms:
    common = -((v - 1) * np.log1p(u * u / v) + np.log(2 * np.pi)) / 2
    return common, [np.ones_like(u), u * poch(v / 2, 0.5) / np.sqrt(v / 2), u * u * (v - 1) / v - 1]


def _chi2(u: np.ndarray, k: float) -> _Terms:
    common = ((k - 1) * np.log(u) - u - (k - 2) * np.log(2)) / 2 - gammaln(k / 2)
    third = u - (2 * k - 1) + (k - 1) * (k - 2) / u
    return common, [np.ones_like(u), (u - (k - 1)) / np.sqrt(u), third]


def _f(u: np.ndarray, k: float, v: float) -> _Terms:
    x = k * u / v
    common = ((k - 1) * np.log(x) - (v + k - 2) * np.log1p(x)) / 2 - betaln(k / 2, v / 2)
    polynomials = [
        np.full_like(u, np.sqrt(2)),
        ((v - 1) * x - (k - 1)) / np.sqrt(x),
        ((v - 1) * (v - 2) * x - (2 * v * k - v - k - 1) + (k - 1) * (k - 2) / x) / np.sqrt(2),
    ]
    gammas = [poch((v + k) / 2, -d / 2) if v + k > d else 0.0 for d in (1, 2, 3)]
    return common, [gamma * term for gamma, term in zip(gammas, polynomials, strict=True)]


def densities(stat: np.ndarray, kind: str, df: Sequence[float]) -> np.ndarray:
    """The expected Euler characteristic above `stat` for each resel, in 0 to 3 dimensions."""
    u = np.clip(stat, -_BOUND if kind in ("z", "t") else 1 / _BOUND, _BOUND)
    terms = {"z": _z, "t": _t, "F": _f, "chi2": _chi2}[kind]
    common, polynomials = terms(u, *df)  # type: ignore[operator]
    factor, unit = np.exp(common), np.sqrt(ROUGHNESS / (2 * np.pi))
    higher = [unit**d * factor * term for d, term in enumerate(polynomials, 1)]
    return np.array([upper_tail(u, kind, df), *higher])
