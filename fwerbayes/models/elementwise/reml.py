"""The variance between subjects, by restricted maximum likelihood (Viechtbauer 2005).

Each observation's variance is its own first-level one plus this.
"""

import numpy as np

from fwerbayes.models.elementwise.least_squares import Designs, WeightedFit

# Secants need about five steps, and the bisections that guard them no more than this.
_MOST_STEPS = 60
# Fewer elements do not show how far their variances really differ.
_FEWEST_POOLED = 50
# In standard errors. A region with a variance of its own keeps it (Efron and Morris 1972).
_FARTHEST_MOVE = 3


def _step(fit: WeightedFit, room: np.ndarray) -> np.ndarray:
    """The score over about its information, which is nearly linear in the variance."""
    weights, factor = fit.weights, fit.factor
    squared, scaled = weights * weights, weights * fit.residuals
    inverse = np.einsum("abe,ace->bce", factor, factor)
    trace = weights.sum(axis=1) - np.einsum("abe,abe->e", inverse, fit.designs.gram(squared)[0])
    return (np.vecdot(scaled, scaled) - trace) / (room * squared.sum(axis=1))


def between_variance(
    designs: Designs, values: np.ndarray, variances: np.ndarray, tolerance: float
) -> np.ndarray:
    """For (elements x observations). A missing observation has an infinite variance."""
    present = np.isfinite(variances)
    plain, counts = WeightedFit(designs, values, present.astype(float)), present.sum(axis=1)
    df, least = np.maximum(counts - plain.rank, 1), variances.min(axis=1)
    found = np.maximum(plain.squares / df - variances.sum(axis=1, where=present) / counts, 0)
    # The root lies between `low` and `high`. A `low` below 0 says that 0 is still to be tried.
    low, high = np.full(found.size, -1.0), np.full(found.size, np.inf)
    last, last_step = np.full((2, found.size), np.nan)
    at = np.arange(found.size)
    for _ in range(_MOST_STEPS):
        some, now = at if at.size < found.size else slice(None), found[at]
        weights = 1 / (variances[some] + now[:, None])
        step = _step(WeightedFit(designs.take(some), values[some], weights), df[at] / counts[at])
        low[at], high[at] = np.where(step > 0, now, low[at]), np.where(step > 0, high[at], now)
        with np.errstate(all="ignore"):
            slope = (last_step[at] - step) / (now - last[at])
            new = np.maximum(now + step / np.fmax(np.where(np.isnan(slope), 1, slope), 0.05), 0)
        is_inside = (new >= low[at]) & (new <= high[at])
        new = np.where(is_inside, new, (np.maximum(low[at], 0) + high[at]) / 2)
        last[at], last_step[at], found[at] = now, step, new
        at = at[np.abs(new - now) > tolerance * (new + least[at])]
        if not at.size:
            break
    return found


def _deviance(fit: WeightedFit) -> np.ndarray:
    def log_sum(values: np.ndarray, axis: int) -> np.ndarray:
        return np.log(np.where(values > 0, values, 1)).sum(axis=axis)

    return fit.squares - log_sum(fit.weights, 1) - 2 * log_sum(fit.pivots, 0)


def reml_fit(
    designs: Designs, values: np.ndarray, variances: np.ndarray
) -> tuple[WeightedFit, np.ndarray]:
    """The fit, and the variance between subjects."""
    # The last secant is far more accurate than its own length.
    between = between_variance(designs, values, variances, tolerance=1e-4)
    fit = WeightedFit(designs, values, 1 / (variances + between[:, None]))
    # The likelihood can have a second peak at 0.
    at_zero = WeightedFit(designs, values, 1 / variances)
    is_better = (_deviance(at_zero) < _deviance(fit) - 1e-9) & (at_zero.rank == fit.rank)
    if not is_better.any():
        return fit, between
    between[is_better] = 0
    return WeightedFit(designs, values, 1 / (variances + between[:, None])), between


def pooled(between: np.ndarray, within: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Shrink the elements' variances between subjects, as far as they differ only by chance.

    `within` is each element's harmonic mean of the first-level variances. Without the tested effect
    in the model, an effect passes for such a variance, and flattens the weights just where they are
    needed. Elements with an effect are few, so they hardly move the quantiles that are used here.
    """
    if between.size < _FEWEST_POOLED:
        return between
    # The logarithm of the whole variance, whose error depends on the df alone.
    logs, errors = np.log1p(between / within), np.sqrt(2 / df)
    centre, above = np.quantile(logs, [0.5, 0.8413])  # Those below are cut off at 0.
    real = max((above - centre) ** 2 - np.mean(errors**2), 0)
    moves, limits = (centre - logs) * errors**2 / (errors**2 + real), _FARTHEST_MOVE * errors
    return within * np.expm1(logs + moves.clip(-limits, limits))
