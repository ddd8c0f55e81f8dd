"""Samples of trees as the arrays that a task of the engine returns."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fwerbayes.resampling import Arrays
from phylo.tree import Tree


def tree_arrays(replicates: Iterable[Sequence[Tree]]) -> Arrays:
    """The topologies of some replicates. Several trees of one replicate share it equally."""
    shared = [(tree.parents, 1 / len(trees)) for trees in replicates for tree in trees]
    return {
        "parents": np.concatenate([parents for parents, _ in shared], dtype=np.int32),
        "shares": np.array([share for _, share in shared]),
    }


def trees_in(taxa: tuple[str, ...], arrays: Arrays, first: int = 0) -> Iterator[tuple[Tree, float]]:
    """Each tree from number `first` on, with its share of a replicate."""
    parents = arrays["parents"]
    edges = [0, *(np.flatnonzero(parents < 0) + 1).tolist()]  # A tree ends with its root.
    for number in range(first, len(edges) - 1):
        yield Tree(taxa, parents[edges[number] : edges[number + 1]]), arrays["shares"][number]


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
