"""Small studies with gaps, first-level variances and a voxelwise covariate."""

from types import SimpleNamespace

import numpy as np
import pandas as pd


def study(n=18, count=12, seed=0, gaps=0.15):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "group": np.resize(["a", "b"], n),
            "site": np.resize(np.repeat(["x", "y", "z"], 2), n),
            "age": rng.normal(40, 10, n),
        }
    )
    variances = rng.uniform(0.2, 3, (n, count))
    gm = rng.normal(0.6, 0.1, (n, count))
    whole = rng.normal(0.3, np.sqrt(variances + rng.uniform(0, 2, count))) + 3 * (gm - 0.6)
    absent = rng.random((n, count)) < gaps
    absent[:, :2] = False
    data = np.where(absent, np.nan, whole)
    return SimpleNamespace(table=table, variances=variances, gm=gm, whole=whole, data=data)


def wls(y, design, weights, contrast):
    """t or F and its df, by definition, from the observations that are present."""
    at, contrast = np.isfinite(y), np.atleast_2d(contrast)
    x, y = design[at] * np.sqrt(weights[at, None]), y[at] * np.sqrt(weights[at])
    beta, df = np.linalg.pinv(x) @ y, at.sum() - np.linalg.matrix_rank(x)
    covariance = np.sum((y - x @ beta) ** 2) / df * contrast @ np.linalg.pinv(x.T @ x) @ contrast.T
    effect = contrast @ beta
    if len(contrast) == 1:
        return effect[0] / np.sqrt(covariance[0, 0]), df
    return effect @ np.linalg.solve(covariance, effect) / len(contrast), df


def reml(y, design, variances):
    """The peak of the restricted likelihood, by a search."""
    from scipy.optimize import minimize_scalar

    at = np.isfinite(y)
    y, design, variances = y[at], design[at], variances[at]

    def deviance(between):
        weights = 1 / (variances + between)
        gram = design.T * weights @ design
        residuals = y - design @ np.linalg.solve(gram, design.T @ (weights * y))
        return weights @ residuals**2 - np.log(weights).sum() + np.linalg.slogdet(gram)[1]

    found = minimize_scalar(deviance, bounds=(0, 10 * np.mean(y**2)), options={"xatol": 1e-9}).x
    return found if deviance(found) < deviance(0) else 0.0
