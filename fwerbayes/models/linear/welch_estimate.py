"""The observed Welch's v or G, and beside it the test whose distribution is known.

v divides the ordinary estimate by the standard error of a weighted one. The two estimates are the
same for a comparison of the variance groups themselves. Otherwise, as for a slope across sites,
that error is too small. Shuffles allow for this; z and a parametric p need the estimate's own.
"""

from dataclasses import replace

import numpy as np

from fwerbayes.design.partition import Partition
from fwerbayes.models.base import Estimate
from fwerbayes.models.linear.nuisance_free import NuisanceFree
from fwerbayes.models.linear.welch import LEAST_SQUARES, WelchShuffles, group_df

_CHUNK_VALUES = 2**17


def _precision(
    data: NuisanceFree, partition: Partition, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The Wald statistic, the precision of a t's coordinate, and Johansen's (1980) A.

    For a t, 1 / A is Satterthwaite's df. For a one-way design they give Welch's ANOVA.
    """
    tested, (count, n) = partition.tested, data.residuals.shape
    df = group_df(np.hstack([tested, partition.nuisance]), groups)
    members = np.eye(df.size)[groups]
    grams = np.array([tested[own].T @ tested[own] for own in members.T == 1])
    wald, precision, spread = np.empty((3, count))
    step = max(_CHUNK_VALUES // max(n, grams.size), 1)
    for some in (slice(start, start + step) for start in range(0, count, step)):
        squares = np.square(data.residuals[some], dtype=np.float64) @ members
        variances = np.maximum(squares, LEAST_SQUARES) / df * data.weights[some, :1] ** 2
        parts, coordinates = variances[..., None, None] * grams, data.weights[some, 1:]
        inverse = np.linalg.inv(parts.sum(axis=1))
        wald[some] = np.einsum("ei,eij,ej->e", coordinates, inverse, coordinates)
        precision[some], shares = inverse[:, 0, 0], inverse[:, None] @ parts
        traces = np.einsum("egii->eg", shares) ** 2 + np.einsum("egij,egji->eg", shares, shares)
        spread[some] = traces @ (0.5 / df)
    return wald, precision, spread


def welch_estimate(
    ordinary: Estimate, data: NuisanceFree, partition: Partition, groups: np.ndarray
) -> Estimate:
    rank, (wald, precision, spread) = partition.tested.shape[1], _precision(data, partition, groups)
    found = replace(ordinary, element_df=rank * (rank + 2) / (3 * spread))
    signal, noise = WelchShuffles.observed(data, partition, ordinary.kind, groups)
    if ordinary.kind == "F":
        own = replace(found, stat=wald / (rank + 2 * (rank - 1) / (rank + 2) * spread))
        return replace(found, stat=signal**2 / noise, parametric=own)

    def with_variance(variance: np.ndarray) -> Estimate:
        error = np.sqrt(variance)
        in_units = error * data.lengths * partition.effect_scale
        return replace(found, stat=data.weights[:, 1] / error, standard_error=in_units)

    return replace(with_variance(noise), parametric=with_variance(1 / precision))
