"""The nuisance of a design with variance groups, fitted by weighted least squares.

Flips are exact only for the true errors. A small noisy group pulls the ordinary fit towards itself,
which leaves it smaller residuals than its errors: Freedman-Lane's flips then find something in 15%
of null studies of 3 against 17 with SDs of 2 to 1.
"""

import numpy as np
from scipy import special

from fwerbayes.design.exchangeability import Exchangeability
from fwerbayes.design.partition import NEGLIGIBLE, Partition, group_sums
from fwerbayes.distributions import quantile
from fwerbayes.models.linear.diagnostics import ResidualSample
from fwerbayes.models.linear.welch import group_df

# Too much weight on a small group errs on the liberal side, so a group's variance is taken where
# it is largest, among slabs of the image, and at the bound that it exceeds with this chance.
_MOST_SLABS, _LEAST_IN_SLAB = 12, 80
_UNDERESTIMATED = 0.16
# A noisy region can lie across all slabs, and below so many df that alone triples the errors. It
# shows as a tail of variance ratios that is longer by this factor than the slabs' variance gives.
_TINY_DF, _LONG_TAIL = 4, 1.5
_TAIL, _NOISY_SHARE = 0.01, 0.1
_ELEMENTS_AT_ONCE = 1024
_LARGE_GROUP = 12


def has_small_group(rules: Exchangeability) -> bool:
    """Whether the ordinary fit is unsafe. A group's rows within one subject count as one."""
    if (groups := rules.variance_groups) is None:
        return False
    if rules.subjects:
        groups = np.unique([groups, rules.blocks], axis=1)[0]
    return bool(np.bincount(groups).min() < _LARGE_GROUP)


def _for_noisy_regions(variances: np.ndarray, shares: np.ndarray, df: np.ndarray) -> np.ndarray:
    """A tiny group with a long tail gets the variance that its noisiest elements would need."""
    raised = variances.copy()
    for group in np.flatnonzero(df < np.minimum(_TINY_DF, df.max())):
        others = np.arange(df.size) != group
        both = df[group], df[others].sum()
        ratios = shares[group] / (shares[others].sum(axis=0) + NEGLIGIBLE) * both[1] / both[0]
        high = np.quantile(ratios, 1 - _TAIL) * np.average(variances[others], weights=df[others])
        if high > _LONG_TAIL * variances[group] * quantile(_TAIL, "F", both):
            raised[group] = high / quantile(_TAIL / _NOISY_SHARE, "F", both)
    return raised


def group_weights(sample: ResidualSample, groups: np.ndarray) -> np.ndarray:
    """Each observation's weight, from its group's variance pooled over the elements."""
    df = group_df(sample.basis, groups)
    shares = group_sums(sample.values**2, groups)
    count = shares.shape[1]
    slabs = np.array_split(shares, np.clip(count // _LEAST_IN_SLAB, 1, _MOST_SLABS), axis=1)
    variances = np.max([slab.mean(axis=1) for slab in slabs], axis=0)
    bounds = variances / special.chdtri(df * count, 1 - _UNDERESTIMATED)
    bounds = _for_noisy_regions(bounds, shares, df)
    weights = 1 / np.maximum(bounds, NEGLIGIBLE * bounds.max())
    return (weights / weights.max())[groups]


def weighted_residue(
    partition: Partition,
    weights: np.ndarray,
    coordinates: np.ndarray,
    residuals: np.ndarray,
    lengths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """What the weighted fit leaves of the data, beside the full model's residuals.

    That is some orthonormal directions, the tested ones first, and each element's coordinates
    along them. `residuals` have length 1, and `lengths` are their true ones.
    """
    tested, nuisance = partition.tested, partition.nuisance
    weighted = nuisance * weights[:, None]
    excess = np.linalg.solve(weighted.T @ nuisance, weighted.T) - nuisance.T
    left, sizes, right = np.linalg.svd(excess, full_matrices=False)
    differs = sizes > 1e-6
    reading = right[differs].T * sizes[differs]
    removed = coordinates @ (tested.T @ reading)
    for start in range(0, len(residuals), _ELEMENTS_AT_ONCE):
        some = slice(start, start + _ELEMENTS_AT_ONCE)
        removed[some] += residuals[some] @ reading * lengths[some, None]
    return np.hstack([tested, nuisance @ left[:, differs]]), np.hstack([coordinates, -removed])
