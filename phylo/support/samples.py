"""Samples of trees as the arrays that a task of the engine returns."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fwerbayes.resampling import Arrays
from phylo.tree import Tree


def tree_arrays(replicates: Iterable[Sequence[Tree]]) -> Arrays:
    """The trees of some replicates. Several trees of one replicate share it equally."""
    shared = [(tree, 1 / len(trees)) for trees in replicates for tree in trees]
    lengths = [np.full(t.n_nodes, np.nan) if t.lengths is None else t.lengths for t, _ in shared]
    return {
        "parents": np.concatenate([tree.parents for tree, _ in shared], dtype=np.int32),
        "lengths": np.concatenate(lengths, dtype=np.float64),
        "shares": np.array([share for _, share in shared]),
    }


def trees_in(taxa: tuple[str, ...], arrays: Arrays, first: int = 0) -> Iterator[tuple[Tree, float]]:
    """Each tree from number `first` on, with its share of a replicate."""
    parents, measured = arrays["parents"], _has_lengths(arrays)
    edges = [0, *(np.flatnonzero(parents < 0) + 1).tolist()]  # A tree ends with its root.
    for number in range(first, len(edges) - 1):
        nodes = slice(edges[number], edges[number + 1])
        lengths = arrays["lengths"][nodes] if measured else None
        yield Tree(taxa, parents[nodes], lengths), arrays["shares"][number]


def mean_lengths(tree: Tree, arrays: Arrays) -> np.ndarray | None:
    """For each branch, its mean length in the trees that have it. None if they have no lengths."""
    if not _has_lengths(arrays):
        return None
    nodes = {split: node for node, split in enumerate(tree.node_splits()[:-1])}
    sums, totals = np.zeros((2, tree.n_nodes + 1))  # The last place takes the other splits.
    for sampled, share in trees_in(tree.taxa, arrays):
        own = sampled.unrooted()
        assert own.lengths is not None
        known = np.isfinite(own.lengths)
        places = np.array([nodes.get(split, -1) for split in own.node_splits()])[known]
        sums[places] += share * own.lengths[known]
        totals[places] += share
    return np.asarray(sums / np.where(totals > 0, totals, np.nan))[:-1]


def _has_lengths(arrays: Arrays) -> bool:
    return "lengths" in arrays and not np.isnan(arrays["lengths"]).all()


class SplitCounter:
    """Counts the splits of a growing sample, each tree once."""

    def __init__(self, taxa: tuple[str, ...]) -> None:
        self._taxa, self._n_trees = taxa, 0
        self._by_share: dict[float, Counter[int]] = {}

    def frequencies(self, arrays: Arrays) -> dict[int, float]:
        """Each split's share of the replicates. `arrays` must start with those given before."""
        for tree, share in trees_in(self._taxa, arrays, self._n_trees):
            self._by_share.setdefault(float(share), Counter()).update(tree.splits())
            self._n_trees += 1
        sums: dict[int, float] = {}
        for share, counts in sorted(self._by_share.items()):
            for split, count in counts.items():
                sums[split] = sums.get(split, 0) + share * count
        total = float(np.sum(np.sort(arrays["shares"])))
        # Rounding keeps sums of thirds from falling just beside a half or a whole.
        return {split: round(value / total, 12) for split, value in sums.items()}
