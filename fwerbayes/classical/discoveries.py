"""All-resolutions inference: lower bounds on true discoveries (Rosenblatt et al. 2018).

With probability 1 - alpha the bounds hold for all sets at once, however the sets were chosen.
"""

import numpy as np


def hommel_value(p: np.ndarray, alpha: float) -> int:
    """The size of the largest set of hypotheses that Simes's test does not reject."""
    small = np.sort(p[p <= alpha])
    if small.size == p.size:
        return 0
    larger = p.size - 1 - np.arange(small.size)
    # Among the i largest p-values, one with m above it is rejected once i >= m alpha / (alpha - p).
    with np.errstate(divide="ignore"):
        rejected_from = larger * (alpha / (alpha - small))
    rejected_from = np.maximum(np.ceil(rejected_from * (1 - 1e-14)), larger + 1)
    return int(min(p.size, rejected_from.min(initial=np.inf) - 1))


def true_discoveries(p: np.ndarray, labels: np.ndarray, alpha: float) -> np.ndarray:
    """For the sets labelled 1, 2, ..., the least number of members that have an effect.

    `p` holds every p-value of the family; the label 0 is for those in no set.
    """
    members = np.flatnonzero(labels)
    members = members[np.lexsort((p[members], labels[members]))]
    sets = labels[members] - 1
    ranks = np.arange(1, sets.size + 1) - np.searchsorted(sets, sets)
    needed = np.ceil(hommel_value(p, alpha) * p[members] / alpha).clip(1, p.size + 1)
    bounds = np.zeros(labels.max(initial=0), np.int64)
    np.maximum.at(bounds, sets, (ranks + 1 - needed).astype(np.int64))
    return bounds
