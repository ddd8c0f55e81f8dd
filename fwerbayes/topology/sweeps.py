"""Clusters and TFCE for batches of maps on a device."""

from dataclasses import dataclass

import numpy as np

from fwerbayes.devices import CPU, Device, DeviceArray, DeviceCache
from fwerbayes.devices.kernels import TEAM
from fwerbayes.topology import clusters, networks
from fwerbayes.topology.landscape import Terrain, terrain_of
from fwerbayes.topology.merging import HIGHEST
from fwerbayes.topology.neighbours import Neighbours
from fwerbayes.topology.networks import SharedNodes
from fwerbayes.topology.tfce import TfceIntegral, enhance, largest

_LEAST_HEIGHT = 1e-30


@dataclass(frozen=True)
class Excursions:
    """For each map, the first `counts` pairs list a site (int32) and its value (float32 bits)."""

    pairs: DeviceArray
    counts: DeviceArray


class Sweeper:
    """Holds a neighbour structure on a device. Any number of threads may share it.

    Maps are float32 (maps x elements). Give many at once: they are taken in batches that suit the
    device, and share their scratch space.
    """

    def __init__(self, neighbours: Neighbours, device: Device = CPU) -> None:
        self.device, self._neighbours, self._cache = device, neighbours, DeviceCache()
        self.sites = device.put(neighbours.sites)

    @property
    def _terrain(self) -> Terrain:
        return self._cache.get("terrain", lambda: terrain_of(self._neighbours, self.device))

    def largest_tfce(self, maps: DeviceArray, tfce: TfceIntegral, alternative: str) -> DeviceArray:
        """Each map's largest TFCE in a tested tail, in float64."""
        return largest(self._terrain, maps, tfce, alternative)

    def tfce(self, maps: DeviceArray, tfce: TfceIntegral, alternative: str) -> DeviceArray:
        """The size of every element's TFCE, in float64; 0 outside the tested tails."""
        return enhance(self._terrain, maps, tfce, alternative)

    def excursions(self, maps: DeviceArray, threshold: float, alternative: str) -> Excursions:
        """The elements that are at or beyond the threshold in a tested tail."""
        device, xp = self.device, self.device.xp
        maps = xp.astype(maps, xp.float32, copy=False)
        words = device.empty(maps.shape, xp.uint64)
        counts = device.zeros(maps.shape[0], xp.int32)
        low = np.float32(-np.inf if alternative == "greater" else -threshold)
        high = np.float32(np.inf if alternative == "less" else threshold)
        arguments = maps, device.view(maps, xp.int32), self.sites, low, high, words, counts
        device.launch(clusters.gather, maps.shape, *arguments)
        return Excursions(xp.reshape(device.view(words, xp.int32), (*maps.shape, 2)), counts)

    def _connect(self, found: Excursions) -> tuple[DeviceArray, DeviceArray]:
        """Each map's largest extent and mass, and the parents in each team's last map."""
        device, xp, graph = self.device, self.device.xp, self._neighbours
        links = self._cache.get(
            "links",
            lambda: [
                *map(device.put, (graph.later_starts, graph.starts, graph.offsets, graph.sizes))
            ],
        )
        n_maps, room = found.counts.shape[0], int(device.fetch(found.counts).max()) + 1
        affordable = device.batch_bytes // 4 // (4 * graph.n_sites + 20 * room)
        n_teams = max(min(n_maps, device.parallel_maps, affordable), 1)
        parents = device.zeros((n_teams, room), xp.uint32)
        maxima = device.zeros((n_maps, 2), xp.float64)
        device.launch(
            clusters.connect,
            (n_teams, TEAM),
            *(found.pairs, device.view(found.pairs, xp.float32), found.counts, *links),
            device.zeros((n_teams, graph.n_sites), xp.int32),
            *(parents, device.empty((n_teams, room, 2), xp.float64), maxima),
        )
        return maxima, parents

    def largest_clusters(self, found: Excursions) -> tuple[DeviceArray, DeviceArray]:
        """Each map's largest extent and largest mass."""
        maxima = self._connect(found)[0]
        return maxima[:, 0], maxima[:, 1]

    def labels(self, signs: np.ndarray) -> np.ndarray:
        """On the CPU, number the connected sets of one sign from 1; 0 where the sign is 0.

        Positive sets come first, and then those that end later.
        """
        members = np.flatnonzero(np.abs(signs) > 0)
        values = np.sign(signs[members]).astype(np.float32)
        pairs = np.column_stack([self.sites[members], values.view(np.int32)])
        roots = self._roots(Excursions(pairs[None], np.array([members.size], np.int32)))
        labels = np.zeros(signs.size, np.int32)
        order = np.where(values > 0, 0, roots.max(initial=0)) - roots.astype(np.int64)
        labels[members] = np.unique(order, return_inverse=True)[1] + 1
        return labels

    def _roots(self, found: Excursions) -> np.ndarray:
        """For each element of one map's list, a number above 0 that its cluster shares."""
        return _flattened(self._connect(found)[1][0])[1:]


def _flattened(parents: np.ndarray) -> np.ndarray:
    while not np.array_equal(parents, above := parents[parents]):
        parents = above
    return parents


class NetworkSweeper(Sweeper):
    """For edges that touch where they share a node."""

    def __init__(self, neighbours: SharedNodes, device: Device = CPU) -> None:
        super().__init__(neighbours, device)
        self._ends, self._n_nodes = device.put(neighbours.ends), 2 * neighbours.n_nodes

    def _lists(self, found: Excursions) -> tuple[DeviceArray, ...]:
        values = self.device.view(found.pairs, self.device.xp.float32)
        return found.pairs, values, found.counts, self._ends

    def _separate_nodes(self, n_maps: int) -> DeviceArray:
        xp = self.device.xp
        return self.device.zeros((n_maps, 1), xp.uint32) + xp.arange(self._n_nodes, dtype=xp.uint32)

    def _connect(self, found: Excursions) -> tuple[DeviceArray, DeviceArray]:
        device, n_maps = self.device, found.counts.shape[0]
        parents, threads = self._separate_nodes(n_maps), (n_maps, TEAM)
        totals = device.zeros((n_maps, 2, self._n_nodes), device.xp.float64)
        device.launch(networks.join_nodes, threads, *self._lists(found), parents)
        device.launch(networks.add_edges, threads, *self._lists(found), parents, totals)
        return device.xp.max(totals, axis=2), parents

    def _roots(self, found: Excursions) -> np.ndarray:
        edges, bits = found.pairs[0].T
        return _flattened(self._connect(found)[1][0])[2 * self._ends[edges, 0] + (bits < 0)] + 1

    def tfce(self, maps: DeviceArray, tfce: TfceIntegral, alternative: str) -> DeviceArray:
        device, xp, n_maps = self.device, self.device.xp, maps.shape[0]
        heights = xp.clip(tfce.rescaled(maps, device), -HIGHEST, HIGHEST)
        found = self.excursions(heights, _LEAST_HEIGHT, alternative)
        words = device.view(xp.reshape(found.pairs, (n_maps, -1)), xp.uint64)
        words = device.sorted_by_upper_half(words, found.counts)
        pairs = xp.reshape(device.view(words, xp.int32), (n_maps, -1, 2))
        scores = device.zeros(maps.shape, xp.float64)
        device.launch(
            networks.enhance_edges,
            n_maps,
            *(*self._lists(Excursions(pairs, found.counts)), float(tfce.e)),
            *(self._separate_nodes(n_maps), device.zeros((n_maps, self._n_nodes), xp.uint32)),
            *(device.zeros((n_maps, pairs.shape[1] + 1), xp.uint32) for _ in range(2)),
            scores,
        )
        return scores

    def largest_tfce(self, maps: DeviceArray, tfce: TfceIntegral, alternative: str) -> DeviceArray:
        return self.device.xp.max(self.tfce(maps, tfce, alternative), axis=1)


def sweeper_of(neighbours: Neighbours, device: Device = CPU) -> Sweeper:
    if isinstance(neighbours, SharedNodes):
        return NetworkSweeper(neighbours, device)
    return Sweeper(neighbours, device)


def label_clusters(signs: np.ndarray, neighbours: Neighbours | None) -> np.ndarray:
    """Number the connected sets of one sign from 1. Without neighbours, each element is a set."""
    if neighbours is None:
        return (np.cumsum(signs != 0) * (signs != 0)).astype(np.int32)
    return sweeper_of(neighbours).labels(signs)
