"""The null distribution of an ordinary t or F when observations have known, unequal variances.

F exceeds f where a quadratic form in the errors is positive. Its tail comes from the saddlepoint,
whose relative error stays small however far out; matching two moments fails there.
"""

import numpy as np

# With more observations than this, the denominator is as good as a scaled chi-square.
_MOST_EXACT = 200
_BISECTIONS = 56


def _z_of_positive(weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each row's z for P(sum of weights x chi-square(counts) > 0) (Barndorff-Nielsen 1986)."""
    low, high = 0.5 / weights.min(axis=1), 0.5 / weights.max(axis=1)
    for _ in range(_BISECTIONS):
        point = (low + high) / 2
        tilted = weights / (1 - 2 * point[:, None] * weights)
        past = tilted @ counts > 0
        low, high = np.where(past, low, point), np.where(past, point, high)
    root = np.sign(point) * np.sqrt(np.abs(np.log1p(-2 * point[:, None] * weights) @ counts))
    return root + np.log(point * np.sqrt(2 * tilted**2 @ counts) / root) / root


def _independent(numerator: np.ndarray, level: float, df: float, odds: np.ndarray) -> np.ndarray:
    weights = np.column_stack([np.tile(numerator, (odds.size, 1)), -odds * level])
    return _z_of_positive(weights, np.append(np.ones(numerator.size), df))


def equivalent_f(
    f: np.ndarray, tested: np.ndarray, basis: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """The F that is as rare under equal variances as each `f` is under these `levels`."""
    (n, rank), df = tested.shape, len(basis) - basis.shape[1]
    odds, deviations = f * rank / df, np.sqrt(levels)[:, None]
    signal, fitted = tested * deviations, basis * deviations
    if n <= _MOST_EXACT:
        noise = np.diag(levels) - fitted @ fitted.T
        weights = np.linalg.eigvalsh(signal @ signal.T - odds[:, None, None] * noise)
        z = _z_of_positive(weights, np.ones(n))
    else:
        left = levels - np.sum(fitted**2, axis=1)
        squares = levels @ (2 * left - levels) + np.sum((fitted.T @ fitted) ** 2)
        numerator = np.linalg.eigvalsh(signal.T @ signal)
        z = _independent(numerator, squares / left.sum(), left.sum() ** 2 / squares, odds)
    # Read backwards, the same approximation for equal variances cancels most of its own error.
    ladder = np.geomspace(f.min() / 1e3, f.max() * 1e3, 150)
    plain = _independent(np.ones(rank), 1, df, ladder * rank / df)
    return np.exp(np.interp(z, np.maximum.accumulate(plain), np.log(ladder)))
