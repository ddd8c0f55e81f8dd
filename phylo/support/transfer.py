"""The transfer bootstrap expectation (Lemoine et al. 2018)."""

from collections.abc import Iterable, Sequence

import numpy as np

from phylo.clades import members
from phylo.tree import Tree

_SPLITS_AT_ONCE = 1024


def _transfer_distances(tree: Tree, inside: np.ndarray) -> np.ndarray:
    """The fewest taxa to move for each split, a column of `inside`, to be a branch of the tree."""
    # Over a clade, this sums to its taxa outside the split minus its taxa inside.
    excess = np.zeros((tree.n_nodes, inside.shape[1]), np.int32)
    excess[: tree.n_taxa] = 1 - 2 * inside
    for node, parent in enumerate(tree.parents[:-1].tolist()):
        excess[parent] += excess[node]
    sizes = inside.sum(axis=0)
    return np.minimum(sizes + excess.min(axis=0), tree.n_taxa - sizes - excess.max(axis=0))


def transfer_support(
    splits: Sequence[int], n_taxa: int, sample: Iterable[tuple[Tree, float]]
) -> dict[int, float]:
    """One minus each split's mean transfer distance, over the most that it can be."""
    inside = np.zeros((n_taxa, len(splits)), np.int8)
    for column, split in enumerate(splits):
        inside[members(split), column] = 1
    sums, total = np.zeros(len(splits)), 0.0
    for tree, share in sample:
        total += share
        for start in range(0, len(splits), _SPLITS_AT_ONCE):
            some = slice(start, start + _SPLITS_AT_ONCE)
            sums[some] += share * _transfer_distances(tree, inside[:, some])
    sizes = inside.sum(axis=0)
    support = 1 - sums / total / (np.minimum(sizes, n_taxa - sizes) - 1)
    return dict(zip(splits, support.round(12).tolist(), strict=True))
