"""Clusters and TFCE among the edges of a network, where edges touch if they share a node.

400 nodes have 63 million such pairs of edges, so the nodes are united instead, once for each sign.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from fwerbayes.devices.kernels import (
    atomic_add,
    first_row,
    first_thread,
    inner,
    row_step,
    separate,
    thread_step,
)
from fwerbayes.topology.clusters import root_of, unite
from fwerbayes.topology.merging import integral, powered
from fwerbayes.topology.neighbours import Neighbours


@dataclass(frozen=True, kw_only=True)
class SharedNodes(Neighbours):
    """Each element is an edge between its two `ends`. No neighbours are listed in `offsets`."""

    ends: np.ndarray
    n_nodes: int

    @classmethod
    def of_ends(cls, ends: np.ndarray, n_nodes: int) -> "SharedNodes":
        n, ends = len(ends), np.ascontiguousarray(ends, np.int32)
        nothing = np.zeros(n + 1, np.int64), np.empty(0, np.int32)
        return cls(
            np.arange(n, dtype=np.int32), n, *nothing, np.ones(n), ends=ends, n_nodes=n_nodes
        )

    def adjacency(self, members: np.ndarray | None = None) -> csr_array:
        n = self.sites.size
        members = self.sites if members is None else members
        starts = np.arange(0, 2 * n + 1, 2)
        nodes = csr_array((np.ones(2 * n), self.ends.ravel(), starts), (n, self.n_nodes))
        return nodes[members] @ nodes.T == 1  # An edge shares two nodes only with itself.

    def local_maxima(
        self, members: np.ndarray, heights: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        keys = labels[members, None].astype(np.int64) * self.n_nodes + self.ends[members]
        nodes = np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
        highest = np.full(keys.size, -np.inf)
        np.maximum.at(highest, nodes, heights[members, None])
        return members[heights[members] >= highest[nodes].max(axis=1)]


@inner
def _node(ends: np.ndarray, edge: int, end: int, value: float) -> np.uint32:
    """Negative edges have nodes of their own."""
    return np.uint32(2 * ends[edge, end] + np.int32(value < 0))


@separate
def join_nodes(
    pairs: np.ndarray, values: np.ndarray, counts: np.ndarray, ends: np.ndarray, parents: np.ndarray
) -> None:
    for row in range(first_row(), counts.shape[0], row_step()):
        for place in range(first_thread(), np.int64(counts[row]), thread_step()):
            edge, value = pairs[row, place, 0], values[row, place, 1]
            unite(parents[row], _node(ends, edge, 0, value), _node(ends, edge, 1, value))


@separate
def add_edges(
    pairs: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    ends: np.ndarray,
    parents: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each edge to the extent and the mass at its component's root."""
    for row in range(first_row(), counts.shape[0], row_step()):
        for place in range(first_thread(), np.int64(counts[row]), thread_step()):
            edge, value = pairs[row, place, 0], values[row, place, 1]
            root = root_of(parents[row], _node(ends, edge, 0, value))
            atomic_add(totals[row, 0], root, np.float64(1))
            atomic_add(totals[row, 1], root, np.float64(np.abs(value)))


@separate
def enhance_edges(
    pairs: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    ends: np.ndarray,
    exponent: float,
    parents: np.ndarray,
    latest: np.ndarray,
    extents: np.ndarray,
    following: np.ndarray,
    scores: np.ndarray,
) -> None:
    """The integral of extent ** `exponent` x height ** 2, for `pairs` in rising order of height.

    Going down, each edge notes its component's extent, which holds until the `following` edge
    joins that component. `latest` is one more than the place of the last edge to join a root.
    """
    for row in range(first_thread(), counts.shape[0], thread_step()):
        count, own, last = np.int64(counts[row]), parents[row], latest[row]
        for step in range(count):
            place = count - 1 - np.int64(step)
            entry = np.uint32(place + 1)
            edge, value = pairs[row, place, 0], values[row, place, 1]
            a = root_of(own, _node(ends, edge, 0, value))
            b = root_of(own, _node(ends, edge, 1, value))
            extents[row, entry] = extents[row, last[a]] + np.uint32(1)
            following[row, last[a]] = entry
            if a != b:
                extents[row, entry] += extents[row, last[b]]
                following[row, last[b]] = entry
                own[min(a, b)] = max(a, b)
            last[max(a, b)] = entry
        for step in range(count):
            place = np.int64(step)
            below, extent = following[row, place + 1], np.float64(extents[row, place + 1])
            rise, score = integral(np.abs(values[row, place, 1])), np.float64(0)
            if below > 0:
                rise -= integral(np.abs(values[row, below - 1, 1]))
                score = scores[row, pairs[row, below - 1, 0]]
            scores[row, pairs[row, place, 0]] = score + powered(extent, exponent) * rise
