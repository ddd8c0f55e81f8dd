"""Autoregressive processes, many at a time: each row is one, and each column a lag from 1.

A process is given by its angles, the arcsines of its partial autocorrelations. Any angles make a
stationary process, and their estimates from n scans have a variance near 1 / n.
"""

import numpy as np
from scipy import fft

_MOST_PARTIAL = 0.98
_CORRECTIONS = 12


def _extend(coefficients: np.ndarray, partial: np.ndarray) -> np.ndarray:
    """The predictor with one more lag (Levinson and Durbin)."""
    return np.column_stack([coefficients - partial[:, None] * coefficients[:, ::-1], partial])


def _partials(angles: np.ndarray) -> np.ndarray:
    return np.sin(np.clip(angles, -np.arcsin(_MOST_PARTIAL), np.arcsin(_MOST_PARTIAL)))


def angles_of(correlations: np.ndarray) -> np.ndarray:
    coefficients, variance = correlations[:, :0], np.ones(len(correlations))
    partials = np.empty_like(correlations)
    for lag in range(correlations.shape[1]):
        predicted = np.einsum("ij,ij->i", coefficients[:, ::-1], correlations[:, :lag])
        partial = ((correlations[:, lag] - predicted) / variance).clip(
            -_MOST_PARTIAL, _MOST_PARTIAL
        )
        partials[:, lag], coefficients = partial, _extend(coefficients, partial)
        variance *= 1 - partial * partial
    return np.arcsin(partials)


def correlations_of(angles: np.ndarray, n_lags: int) -> np.ndarray:
    """The autocorrelations at lags 0 to `n_lags` - 1."""
    partials, order = _partials(angles), angles.shape[1]
    coefficients, variance = partials[:, :0], np.ones(len(angles))
    found = np.ones((len(angles), n_lags))
    for lag in range(1, n_lags):
        earlier = found[:, lag - coefficients.shape[1] : lag]
        found[:, lag] = np.einsum("ij,ij->i", coefficients[:, ::-1], earlier)
        if lag <= order:
            found[:, lag] += partials[:, lag - 1] * variance
            coefficients = _extend(coefficients, partials[:, lag - 1])
            variance *= 1 - partials[:, lag - 1] ** 2
    return found


def whitening_taps(angles: np.ndarray) -> np.ndarray:
    """(processes x scans x lags from 0): the weights that turn the first scans into white noise.

    The last row serves every later scan. The noise gets the variance of the innovations.
    """
    partials, (count, order) = _partials(angles), angles.shape
    taps, coefficients = np.zeros((count, order + 1, order + 1)), partials[:, :0]
    for scan in range(order + 1):
        scale = np.sqrt((1 - partials[:, scan:] ** 2).prod(axis=1))
        taps[:, scan, 0], taps[:, scan, 1 : scan + 1] = scale, -scale[:, None] * coefficients
        if scan < order:
            coefficients = _extend(coefficients, partials[:, scan])
    return taps


def whiten(series: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Filter rows of scans with one process's taps."""
    series, taps, order = np.ascontiguousarray(series), taps.astype(series.dtype), len(taps) - 1
    # As one long row, which is much faster; the scans where two rows meet are redone below.
    flat = series.reshape(-1)
    white = series.copy()
    for lag in range(1, order + 1):
        white.reshape(-1)[lag:] += taps[-1, lag] * flat[:-lag]
    for scan in range(order):
        white[:, scan] = series[:, : scan + 1] @ taps[scan, scan::-1]
    return white


def _lag_sums(rows: np.ndarray, lag: int) -> np.ndarray:
    """Each scan becomes the mean of the two that are `lag` before and after it."""
    sums, n = np.zeros_like(rows), rows.shape[1]
    sums[:, lag:] += rows[:, : n - lag]
    sums[:, : n - lag] += rows[:, lag:]
    return sums / 2


def residual_moments(basis: np.ndarray, order: int) -> np.ndarray:
    """The matrix from the noise's autocovariances to the residuals' expected lagged products.

    With R the residual-forming matrix and D the lag, these are the sums along the diagonals of
    R D R (Worsley et al. 2002). R differs from the identity by a low rank, so they are
    cross-correlations of a few columns.
    """
    rows, n = basis.T, len(basis)
    length = fft.next_fast_len(2 * n, real=True)
    spectra, moments = fft.rfft(rows, length).conj(), np.zeros((order + 1, n))
    for lag in range(order + 1):
        lagged = _lag_sums(rows, lag)
        other = fft.rfft((lagged @ basis) @ rows - 2 * lagged, length)
        moments[lag] = fft.irfft((spectra * other).real.sum(axis=0), length)[:n]
        moments[lag, 1:] *= 2
        moments[lag, lag] += n - lag
    return moments


def without_bias(observed: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The processes whose residuals are expected to show the `observed` angles.

    Residuals are less correlated than the noise, because the design takes its slowest part.
    """
    angles, limit = observed.copy(), np.arcsin(_MOST_PARTIAL)
    for _ in range(_CORRECTIONS if observed.size else 0):
        expected = correlations_of(angles, moments.shape[1]) @ moments.T
        angles += observed - angles_of(expected[:, 1:] / expected[:, :1])
        angles = angles.clip(-limit, limit)
    return angles
