"""Between a `Tree` and the kernels' form of it, a pair of nodes for each edge."""

from collections.abc import Iterator, Sequence

import numpy as np

from phylo.clades import is_trivial
from phylo.tree import Tree


def _downwards(ends: np.ndarray) -> Iterator[tuple[int, int, int, int]]:
    """Each edge, after the one above it, from the first taxon's: (edge, above, parent, child)."""
    around: list[list[tuple[int, int]]] = [[] for _ in range(len(ends) + 1)]
    for edge, (a, b) in enumerate(ends.tolist()):
        around[a].append((edge, b))
        around[b].append((edge, a))
    reached = [(around[0][0][0], -1, 0, around[0][0][1])]
    for step in reached:
        above, node = step[0], step[3]
        reached += [(edge, above, node, child) for edge, child in around[node] if edge != above]
        yield step


def edge_splits(ends: np.ndarray) -> tuple[list[int], list[int], list[int]]:
    """Each edge's split, the edge above each, and the edges in order from the first taxon's."""
    steps, n_taxa = list(_downwards(ends)), (len(ends) + 3) // 2
    splits, parents = [0] * (len(ends) + 1), [0] * len(ends)
    for edge, above, _, child in reversed(steps):
        if child < n_taxa:
            splits[edge] = 1 << child
        splits[above] |= splits[edge]
        parents[edge] = above
    return splits[:-1], parents, [step[0] for step in steps]


def inner_splits(ends: np.ndarray) -> frozenset[int]:
    n_taxa = (len(ends) + 3) // 2
    return frozenset(split for split in edge_splits(ends)[0] if not is_trivial(split, n_taxa))


def tree_from_edges(taxa: Sequence[str], ends: np.ndarray, lengths: np.ndarray) -> Tree:
    """The tree drawn from the neighbour of the first taxon."""
    parents, above = np.full(len(ends) + 1, -1), np.full(len(ends) + 1, np.nan)
    edges, _, tops, bottoms = np.array(list(_downwards(ends))).T
    tops[0], bottoms[0] = bottoms[0], 0
    parents[bottoms], above[bottoms] = tops, lengths[edges]
    return Tree.from_parents(taxa, parents, above)


def binary_edges(tree: Tree) -> list[tuple[int, int]]:
    """Edge i is above node i of an unrooted tree. Further edges resolve its polytomies."""
    ends = [[node, parent] for node, parent in enumerate(tree.parents[:-1].tolist())]
    for node, children in enumerate(tree.children()):
        loose = list(children)
        while len(loose) > (3 if node == tree.n_nodes - 1 else 2):
            ends[loose.pop()][1] = ends[loose.pop()][1] = len(ends) + 1
            loose.insert(0, len(ends))
            ends.append([len(ends) + 1, node])
    return [(a, b) for a, b in ends]
