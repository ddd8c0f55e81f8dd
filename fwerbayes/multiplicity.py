"""Corrections for multiple tests on plain arrays of p-values."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fwerbayes.errors import InputError, check_choice


def _sidak(p: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return -np.expm1(p.size * np.log1p(-p))


def _holm(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(p.size, 0, -1))
    return adjusted


def _false_discovery(p: np.ndarray, method: str) -> np.ndarray:
    from scipy.stats import false_discovery_control

    return np.atleast_1d(false_discovery_control(p, method=method))


_METHODS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "bonferroni": lambda p: p * p.size,
    "sidak": _sidak,
    "holm": _holm,
    "bh": lambda p: _false_discovery(p, "bh"),
    "by": lambda p: _false_discovery(p, "by"),
}


def adjust(p: ArrayLike, method: str = "holm") -> np.ndarray:
    """Adjusted p-values in the shape of `p`. Significant means adjusted p <= alpha.

    Parameters
    ----------
    p : array_like
        A NaN or masked value gives NaN, and is not a test.
    method : {"holm", "bonferroni", "sidak", "bh", "by"}
        The first three control the family-wise error rate. "bh" (Benjamini-Hochberg, also
        "fdr_bh") and "by" (Benjamini-Yekutieli, also "fdr_by") control the false discovery rate.

    Returns
    -------
    ndarray
        The adjusted p-values.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> fb.adjust([0.005, 0.1, 0.2, 0.5], "bonferroni").tolist()
    [0.02, 0.4, 0.8, 1.0]

    References
    ----------
    Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal
    of Statistics, 6, 65-70.

    Benjamini, Y. and Hochberg, Y. (1995). Controlling the false discovery rate. Journal of the
    Royal Statistical Society B, 57, 289-300.

    Benjamini, Y. and Yekutieli, D. (2001). The control of the false discovery rate in multiple
    testing under dependency. Annals of Statistics, 29, 1165-1188.
    """
    name = method.lower().removeprefix("fdr_") if isinstance(method, str) else method
    check_choice("method", name, _METHODS)
    try:
        adjusted = np.ma.array(p, dtype=np.float64, copy=True).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"p must be an array of numbers: {error}.") from None
    tested = ~np.isnan(adjusted)
    values = adjusted[tested]
    outside = values[(values < 0) | (values > 1)]
    if outside.size:
        raise InputError(f"p holds {outside[0]:g}. P-values lie between 0 and 1.")
    if values.size:
        adjusted[tested] = np.minimum(_METHODS[name](values), 1.0)
    return adjusted
