"""Sites reduced to the patterns that can tell trees apart."""

from dataclasses import dataclass

import numpy as np

from phylo.alignment import Alignment, unique_columns
from phylo.compiled import kernel

NARROW = 4


def unordered_characters(alignment: Alignment) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """States (taxa, characters), each character's set for missing data, and each one's site.

    An ordered site becomes a binary character for each step between its states, which has the
    same length on every tree. A polymorphism then stands for the range of its states.
    """
    states, missing = alignment.states, alignment.all_states
    sites, ordered = np.arange(alignment.n_sites), alignment.ordered
    if not ordered.any():
        return states, missing, sites
    parts = [(states[:, ~ordered], missing[~ordered], sites[~ordered])]
    for step in range(1, int(missing[ordered].max()).bit_length()):
        chosen = np.flatnonzero(ordered & (missing >> step > 0))
        low, high = states[:, chosen] & (1 << step) - 1 > 0, states[:, chosen] >> step > 0
        parts.append(
            ((low + 2 * high).astype(np.uint32), np.full(chosen.size, 3, np.uint32), chosen)
        )
    states, missing, sites = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    return np.ascontiguousarray(states), missing, sites


@kernel
def _simplify(
    columns: np.ndarray,
    missing: np.ndarray,
    n_states: np.ndarray,
    variety: np.ndarray,
    fixed: np.ndarray,
) -> None:
    """Renumber each character's states from 0, without those that only one taxon has.

    Such a state costs one step on every tree, which goes into `fixed`. A character that has the
    same length on every tree gets a `variety` of 0.
    """
    for c in range(len(columns)):
        column, once, twice, known = columns[c], 0, 0, 0
        for cell in column:
            if cell != missing[c]:
                twice |= once & cell
                once |= cell
        for t in range(len(column)):
            if column[t] != missing[c]:
                fixed[c] += column[t] & twice == 0
                known += column[t] & twice != 0
        if twice == 0:
            fixed[c] -= fixed[c] > 0
            continue
        commonest = 0
        for t in range(len(column)):
            column[t] = 0 if column[t] == missing[c] else column[t] & twice
        for state in range(32):
            if twice >> state & 1:  # Bits only move down, onto places that are free by then.
                count = 0
                for t in range(len(column)):
                    bit = column[t] >> state & 1
                    column[t] = column[t] ^ bit << state | bit << n_states[c]
                    count += bit
                commonest = count if count > commonest else commonest
                n_states[c] += 1
        for t in range(len(column)):
            if column[t] == 0:
                column[t] = (1 << n_states[c]) - 1
        if known - commonest > 1:
            variety[c] = known - commonest
        else:
            fixed[c] += known - commonest


@dataclass(frozen=True)
class Patterns:
    """`columns` is (patterns, taxa). The most variable come first, to end a count early.

    Character `i` of the informative ones belongs to site `sites[i]` and has pattern `kinds[i]`.
    `fixed` holds the steps that each site takes on every tree, besides those of its patterns.
    """

    columns: np.ndarray
    n_states: np.ndarray
    sites: np.ndarray
    kinds: np.ndarray
    fixed: np.ndarray

    @classmethod
    def of(cls, alignment: Alignment) -> "Patterns":
        states, missing, sites = unordered_characters(alignment)
        columns = np.array(states.T, order="C")
        n_states, variety, fixed = np.zeros((3, len(columns)), np.int64)
        _simplify(columns, missing, n_states, variety, fixed)
        useful = np.flatnonzero(variety)
        first, kinds = unique_columns(columns[useful].T)
        first = useful[first]
        order = np.lexsort((-variety[first], np.maximum(n_states[first], NARROW)))
        return cls(
            columns[first[order]],
            n_states[first[order]],
            sites[useful],
            np.argsort(order)[kinds],
            np.bincount(sites, fixed, alignment.n_sites),
        )

    def weights(self, site_weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.kinds, site_weights[self.sites], len(self.columns))
