"""The steps on each branch of any tree, polytomies included (Hartigan 1973)."""

import numpy as np

from phylo.alignment import Alignment
from phylo.compiled import inlined, kernel
from phylo.parsimony.patterns import unordered_characters
from phylo.tree import Tree

_CHUNK = 512


@inlined
def _vote(
    best: np.ndarray, second: np.ndarray, node: int, children: np.ndarray, n_states: int
) -> None:
    """The states that the most children have, and those that one child fewer has."""
    most, votes = second[0], second[1]  # The rows of taxa are free.
    for site in range(_CHUNK):
        most[site] = best[node, site] = second[node, site] = 0
    for state in range(n_states):
        bit = np.uint32(1 << state)
        for site in range(_CHUNK):
            votes[site] = 0
        for child in children:
            for site in range(_CHUNK):
                votes[site] += best[child, site] & bit != 0
        for site in range(_CHUNK):
            lead, top = np.int32(votes[site] - most[site]), best[node, site]
            kept = second[node, site] | (bit if lead == -1 else 0)
            second[node, site] = 0 if lead > 1 else top if lead == 1 else kept
            best[node, site] = bit if lead > 0 else top | bit if lead == 0 else top
            most[site] = votes[site] if lead > 0 else most[site]


@kernel
def _count_steps(
    sets: np.ndarray,
    n_states: int,
    parents: np.ndarray,
    children: np.ndarray,
    starts: np.ndarray,
    late: np.ndarray,
    weights: np.ndarray,
    steps: np.ndarray,
) -> None:
    best, second, root = sets[0], sets[1], len(parents) - 1
    for node in range(root + 1):
        if starts[node + 1] > starts[node]:
            _vote(best, second, node, children[starts[node] : starts[node + 1]], n_states)
    for site in range(_CHUNK):
        best[root, site] &= -np.int64(best[root, site])
    for node in range(root - 1, -1, -1):
        parent, delays, total = parents[node], -np.int64(late[node]), 0.0
        for site in range(_CHUNK):
            above, own = best[parent, site], np.int64(best[node, site])
            stays = above & (own | second[node, site] & delays) != 0
            best[node, site] = above if stays else own & -own
            total += 0.0 if stays else weights[site]
        steps[node] += total


class StepCounter:
    """Counts weighted steps in floating point, on every variable site."""

    def __init__(self, alignment: Alignment, weights: np.ndarray) -> None:
        states, missing, sites = unordered_characters(alignment)
        used = np.flatnonzero((np.bitwise_and.reduce(states) == 0) & (weights[sites] > 0))
        self.states, self.n_states = states[:, used], int(missing.max()).bit_length()
        self.weights = np.append(weights[sites[used]], np.zeros(_CHUNK))

    def steps(self, tree: Tree, avoided: np.ndarray | None = None) -> np.ndarray:
        """Each branch's steps in one shortest reconstruction, which spares `avoided` if it can."""
        parents = tree.parents.astype(np.int64)
        children = np.argsort(parents[:-1], kind="stable")
        starts = np.searchsorted(parents[children], np.arange(tree.n_nodes + 1))
        late = np.zeros(tree.n_nodes, bool) if avoided is None else avoided.copy()
        late[: tree.n_taxa] = False
        sets, steps = np.ones((2, tree.n_nodes, _CHUNK), np.uint32), np.zeros(tree.n_nodes)
        for start in range(0, self.states.shape[1], _CHUNK):
            chunk = self.states[:, start : start + _CHUNK]
            sets[0, : tree.n_taxa, : chunk.shape[1]] = chunk
            weights = self.weights[start:]
            _count_steps(sets, self.n_states, parents, children, starts, late, weights, steps)
        return steps
