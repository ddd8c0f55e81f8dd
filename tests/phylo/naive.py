"""Slow versions by definition, and random inputs for them."""

from itertools import combinations

import numpy as np

import phylo
from phylo.alphabets import Alphabet


def random_alignment(rng, n_taxa, n_sites, n_states=4, ambiguous=0.15):
    states = 1 << rng.integers(n_states, size=(n_taxa, n_sites))
    states |= rng.integers(2**n_states, size=states.shape) * (rng.random(states.shape) < ambiguous)
    states[rng.random(states.shape) < ambiguous / 2] = 2**n_states - 1
    alphabet = Alphabet("standard", "0123456789ABCDEFGHIJKLMNOPQRSTUV"[:n_states])
    taxa = tuple(f"t{i:02d}" for i in range(n_taxa))
    return phylo.Alignment(taxa, states.astype(np.uint32), (alphabet,))


def site_lengths(alignment, tree):
    """Sankoff's algorithm."""
    k = alignment.alphabets[0].n_states
    apart = np.abs(np.arange(k) - np.arange(k)[:, None])
    change = np.where(alignment.ordered[:, None, None], apart, apart > 0)
    costs = np.zeros((tree.n_nodes, alignment.n_sites, k))
    costs[: tree.n_taxa] = np.where(alignment.states[..., None] >> np.arange(k) & 1, 0, np.inf)
    for node, parent in enumerate(tree.parents[:-1]):
        costs[parent] += (costs[node][:, None, :] + change).min(axis=2)
    return costs[-1].min(axis=1)


def every_tree(taxa):
    """Each binary unrooted tree. A new taxon joins a branch, and so every clade above it."""
    trees = [[0b010, 0b100, 0b110]]
    for bit in (1 << taxon for taxon in range(3, len(taxa))):
        trees = [
            [c | bit if c & at == at and c != at else c for c in clades] + [bit, at | bit]
            for clades in trees
            for at in clades
        ]
    return [phylo.Tree.from_splits(taxa, clades) for clades in trees]


def tbr_neighbours(tree):
    """Cut each branch of a binary tree, and join any branch of one side to any of the other."""
    edges = [(node, int(parent)) for node, parent in enumerate(tree.parents[:-1])]

    def from_node(start, links):
        parents, waiting = {start: -1}, [start]
        for node in waiting:
            for other in (a + b - node for a, b in links if node in (a, b)):
                if other not in parents:
                    parents[other] = node
                    waiting.append(other)
        return parents

    def rerootings(end, links):
        side = [link for link in links if link[0] in from_node(end, links)]
        if not side:
            return [[]]
        bridge = tuple(a + b - end for a, b in side if end in (a, b))
        side = [link for link in side if end not in link] + [bridge]
        return [[*(x for x in side if x != e), (e[0], end), (end, e[1])] for e in side]

    for cut in edges:
        rest = [edge for edge in edges if edge != cut]
        for near in rerootings(cut[0], rest):
            for far in rerootings(cut[1], rest):
                parents = from_node(tree.n_nodes - 1, [cut, *near, *far])
                yield phylo.Tree.from_parents(tree.taxa, [parents[i] for i in range(tree.n_nodes)])


def neighbour_joining(distances):
    """The splits, from Studier and Keppler's criterion."""
    n = len(distances)
    d = {(1 << i, 1 << j): distances[i, j] for i in range(n) for j in range(n)}
    nodes, splits = [1 << i for i in range(n)], set()
    while len(nodes) > 3:
        r = {a: sum(d[a, b] for b in nodes) / (len(nodes) - 2) for a in nodes}
        a, b = min(combinations(nodes, 2), key=lambda p, r=r: d[p] - r[p[0]] - r[p[1]])
        nodes = [c for c in nodes if c not in (a, b)]
        for c in nodes:
            d[a | b, c] = d[c, a | b] = (d[a, c] + d[b, c] - d[a, b]) / 2
        d[a | b, a | b] = 0
        nodes.append(a | b)
        splits.add((a | b) ^ (2**n - 1) if (a | b) & 1 else a | b)
    return splits
