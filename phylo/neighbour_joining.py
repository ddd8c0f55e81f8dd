"""Neighbour joining (Saitou and Nei 1987)."""

from collections.abc import Callable

import numpy as np

from fwerbayes.devices import compiled
from phylo.tree import Tree

_ZERO_LENGTH = 1e-10
_COMPARISONS_PER_CALL = 200_000_000  # So that a run can be cancelled within a second.


def joined_tree(
    taxa: tuple[str, ...], distances: np.ndarray, order: np.ndarray, check: Callable[[], None]
) -> tuple[Tree, float]:
    """The tree without branches of no length, and its length. `order` decides among ties."""
    n, nodes, distances = len(taxa), order.copy(), distances[np.ix_(order, order)]
    shortest, sums = _ZERO_LENGTH * distances.max(), distances.sum(axis=1)
    parents, lengths = np.full(2 * n - 2, -1, np.int32), np.full(2 * n - 2, np.nan)
    size = n
    while size > 3:
        check()
        fewer = max(3, size - 1 - _COMPARISONS_PER_CALL // size**2)
        _join_neighbours(distances, sums, nodes, size, fewer, parents, lengths)
        size = fewer
    last = distances[:3, :3].sum(axis=1)
    parents[nodes[:3]], lengths[nodes[:3]] = 2 * n - 3, last - last.sum() / 4
    tree = Tree(taxa, parents, lengths.clip(min=0))
    return tree.collapsed(lengths <= shortest), float(lengths[:-1].sum())


def balanced_length(tree: Tree, distances: np.ndarray) -> float:
    """The balanced length (Pauplin 2000), which neighbour joining greedily minimises."""
    length, below = 0.0, {taxon: ([taxon], np.ones(1)) for taxon in range(tree.n_taxa)}
    for node, children in enumerate(tree.children()[tree.n_taxa :], tree.n_taxa):
        ways_on = len(children) - (node == tree.n_nodes - 1)
        taxa, shares = below.pop(children[0])
        for child in children[1:]:
            more, theirs = below.pop(child)
            length += shares @ distances[np.ix_(taxa, more)] @ theirs / ways_on
            taxa, shares = taxa + more, np.append(shares, theirs)
        below[node] = taxa, shares / ways_on
    return float(length)


@compiled
def _join_neighbours(
    d: np.ndarray,
    sums: np.ndarray,
    nodes: np.ndarray,
    size: int,
    fewer: int,
    parents: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Join pairs among the first `size` rows, which stand for `nodes`, until `fewer` are left."""
    while size > fewer:
        best, a, b, scale = np.inf, 0, 1, size - 2.0
        for j in range(1, size):
            bound, n_better = best + sums[j], 0
            for i in range(j):  # This loop vectorises, and most rows end with it.
                n_better += scale * d[j, i] - sums[i] < bound
            for i in range(j if n_better else 0):
                if scale * d[j, i] - sums[i] - sums[j] < best:
                    best, a, b = scale * d[j, i] - sums[i] - sums[j], i, j
        between, node = d[a, b], 2 * len(nodes) - size
        lengths[nodes[a]] = (between + (sums[a] - sums[b]) / scale) / 2
        lengths[nodes[b]] = between - lengths[nodes[a]]
        parents[nodes[a]] = parents[nodes[b]] = node
        total = 0.0
        for i in range(size):
            if i != a and i != b:
                new = (d[a, i] + d[b, i] - between) / 2
                sums[i] += new - d[a, i] - d[b, i]
                d[a, i] = d[i, a] = new
                total += new
        nodes[a], sums[a], size = node, total, size - 1
        for i in range(size):
            d[b, i] = d[i, b] = d[size, i] if i != b else 0.0
        nodes[b], sums[b] = nodes[size], sums[size]
