"""Statistics of an alignment by which a model can be checked.

Each takes states by (taxon, site) in which every cell is one state, or 0 if it is not known.
"""

from collections.abc import Callable

import numpy as np

from fwerbayes.devices import compiled
from phylo.alignment import unique_columns


def multinomial(states: np.ndarray) -> float:
    """The log-likelihood if each pattern had its observed frequency (Goldman 1993)."""
    narrow = states.astype(np.min_scalar_type(states.max()))
    counts = np.bincount(unique_columns(narrow)[1])
    return float(counts @ np.log(counts / counts.sum()))


@compiled
def _state_counts(states: np.ndarray, n_states: int) -> np.ndarray:
    counts = np.zeros((states.shape[0], n_states))
    for taxon in range(states.shape[0]):
        for state in range(n_states):
            count = 0
            for cell in states[taxon]:
                count += cell >> state & 1
            counts[taxon, state] = count
    return counts


def composition(states: np.ndarray) -> float:
    """Pearson's chi-square for the taxa having one composition (Foster 2004)."""
    counts = _state_counts(np.ascontiguousarray(states), int(states.max()).bit_length())
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    return float(((counts - expected)[expected > 0] ** 2 / expected[expected > 0]).sum())


def _states_per_site(states: np.ndarray) -> np.ndarray:
    counts = np.bitwise_count(np.bitwise_or.reduce(states))
    return counts[counts > 0]


def invariant_sites(states: np.ndarray) -> float:
    return float(np.count_nonzero(_states_per_site(states) == 1))


def site_diversity(states: np.ndarray) -> float:
    """The number of distinct states at each site, added up; shown per site."""
    return float(_states_per_site(states).sum())


STATISTICS: dict[str, Callable[[np.ndarray], float]] = {
    function.__name__: function
    for function in (multinomial, composition, invariant_sites, site_diversity)
}
