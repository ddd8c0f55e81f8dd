"""The basins and merges of a batch of maps, on a lattice or a graph."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fwerbayes.devices import Device, DeviceArray
from fwerbayes.topology import basins, merging, saddles
from fwerbayes.topology.neighbours import Neighbours

# A thinner mask, such as a skeleton, is quicker to treat as a graph.
_LEAST_FILL = 0.15
# The whole map's size, where sizes are added as whole numbers.
_UNITS = 2**45
# Room for this many links for each basin, or for each element, seldom needs a second try.
_LINKS_EACH, _MOST_LINKS = 32, 1.5
# By byte and bit of a word of marks.
_BIT_PLACES = np.reshape([2**bit % saddles.BIT_MODULUS for bit in range(64)], (8, 8))


@dataclass(frozen=True)
class Landscape:
    """The maps, their heights and pointers by site, the basins' peaks, and how the basins merge.

    `merges` are pairs of basins at falling `levels`, which has a column for each basin. Maps with
    fewer basins have empty ones, whose peaks are not set. Only a graph's elements have `basins`.
    """

    maps: DeviceArray
    heights: DeviceArray
    uphill: DeviceArray
    basins: DeviceArray
    peaks: DeviceArray
    n_basins: DeviceArray
    merges: DeviceArray
    levels: DeviceArray
    n_merges: DeviceArray


class Scratch:
    """Arrays by site for up to `n_maps` maps. Sites that are not elements never change."""

    def __init__(self, terrain: "Terrain", n_maps: int) -> None:
        device, xp, n_sites = terrain.device, terrain.device.xp, terrain.n_sites
        self.heights = device.zeros((n_maps, n_sites), xp.float32)
        self.uphill = device.zeros((n_maps, n_sites + terrain.n_elements + 1), xp.uint32)
        self.uphill[:, n_sites:] = xp.arange(n_sites, self.uphill.shape[1], dtype=xp.uint32)
        self.uphill[:, 0] = n_sites
        n_marked = n_sites if isinstance(terrain, _Lattice) else 0
        self.higher = device.zeros((n_maps, n_marked), xp.uint8)
        self.marks = device.zeros((n_maps, 3, n_marked), xp.uint8)


# Fills `ends`, `links` and `counts`, and may be called again with longer lists.
Linker = Callable[[DeviceArray, DeviceArray, DeviceArray], None]


class Terrain(ABC):
    """Neighbours on a device, in the form that finds basins fastest."""

    def __init__(self, neighbours: Neighbours, device: Device) -> None:
        self.device, self.n_sites = device, neighbours.n_sites
        self.n_elements, self._kept = neighbours.sites.size, threading.local()
        self.sites = device.put(neighbours.sites.view(np.uint32))
        sizes = neighbours.sizes
        self.weighted = bool(sizes.min() < sizes.max())
        self.unit = float(sizes.sum()) / _UNITS if self.weighted else float(sizes[0])
        self.sizes = device.put(sizes if self.weighted else sizes[:1])
        # Under a small exponent even the least size counts, so none is rounded to 0.
        units = np.maximum(np.rint(sizes / self.unit), sizes > 0) if self.weighted else np.ones(1)
        self.units = device.put(units.astype(np.uint64))

    def scratch(self, n_maps: int) -> Scratch:
        """Each of a CPU's threads keeps its own, since fresh pages cost as much as a map."""
        if self.device.is_gpu:
            return Scratch(self, n_maps)
        kept = getattr(self._kept, "scratch", None)
        if kept is None or len(kept.heights) < n_maps:
            kept = self._kept.scratch = Scratch(self, n_maps)
        return kept

    @abstractmethod
    def _ascend(self, heights: DeviceArray, scratch: Scratch) -> None: ...

    @abstractmethod
    def _linker(self, found: DeviceArray, n_basins: int, scratch: Scratch) -> Linker: ...

    def _basins(self, uphill: DeviceArray) -> DeviceArray:
        return self.device.empty((uphill.shape[0], 0), self.device.xp.uint32)

    def survey(self, maps: DeviceArray, alternative: str, scratch: Scratch) -> Landscape:
        device, xp, (n_maps, n) = self.device, self.device.xp, maps.shape
        heights, uphill = scratch.heights[:n_maps, :], scratch.uphill[:n_maps, :]
        low = np.float32(0 if alternative == "greater" else -merging.HIGHEST)
        high = np.float32(0 if alternative == "less" else merging.HIGHEST)
        device.launch(basins.spread, maps.shape, maps, self.sites, low, high, heights)
        self._ascend(heights, scratch)
        listed = device.empty(maps.shape, xp.uint32), device.zeros(n_maps, xp.int32)
        follow = basins.follow_backwards.given(IS_GRAPH=isinstance(self, _Graph))
        device.launch(follow, maps.shape, self.sites, uphill, *listed)
        peaks, counts = device.empty((n_maps, n + 1), xp.float32), xp.ones(n_maps, dtype=xp.int32)
        arguments = heights, uphill, peaks, counts
        device.launch(basins.number_peaks, maps.shape, *listed, *arguments)
        if device.is_gpu:  # Its threads keep no order, so any site may be a waypoint.
            listed = self.sites[None, :], xp.full(n_maps, n, dtype=xp.int32)
        device.launch(basins.settle, maps.shape, *listed, self.n_sites, uphill)
        n_basins = int(device.fetch(counts).max())
        found = self._basins(uphill)
        merges = self._merges(self._linker(found, n_basins, scratch), n_maps, n_basins)
        return Landscape(maps, heights, uphill, found, peaks, counts, *merges)

    def _merges(self, linker: Linker, n_maps: int, n_basins: int) -> tuple[DeviceArray, ...]:
        device, xp, room = self.device, self.device.xp, 0
        needed = int(min(_LINKS_EACH * n_basins, max(_MOST_LINKS * self.n_elements, 100)))
        while needed > room:
            room = needed + needed // 8
            ends, links = (device.empty((n_maps, room), xp.uint64) for _ in range(2))
            counts = device.zeros(n_maps, xp.int32)
            linker(ends, links, counts)
            needed = int(device.fetch(counts).max())
        links, by_basin = device.sorted_by_upper_half(links, counts), (n_maps, n_basins)
        merges, levels = device.empty((*by_basin, 3), xp.uint32), device.empty(by_basin, xp.float32)
        outputs = merges, levels, device.empty(n_maps, xp.int32)
        device.launch(
            merging.merge_basins,
            n_maps,
            *(ends, links, device.view(links, xp.float32), counts),
            *(device.empty(by_basin, xp.uint32), device.empty(by_basin, xp.uint32), *outputs),
        )
        return outputs


class _Graph(Terrain):
    def __init__(self, neighbours: Neighbours, device: Device) -> None:
        super().__init__(neighbours, device)
        starts, degrees = neighbours.starts, np.diff(neighbours.starts)
        own = np.repeat(neighbours.sites, degrees)
        others = (own + neighbours.offsets).view(np.uint32)
        later = neighbours.offsets > 0
        self._edges = device.put(np.column_stack([own[later].view(np.uint32), others[later]]))
        repeats = np.ones(others.size, np.uint8)
        repeats[starts[1:][degrees > 0] - 1] += (-degrees[degrees > 0] % basins.GROUP).astype("u1")
        self._groups = device.put(np.repeat(others, repeats).reshape(-1, basins.GROUP))
        first_groups = np.append(0, np.cumsum(-(-degrees // basins.GROUP)))
        self._first_groups = device.put(first_groups.astype(np.uint32))

    def _ascend(self, heights: DeviceArray, scratch: Scratch) -> None:
        arguments = heights, self._first_groups, self._groups, scratch.uphill
        self.device.launch(basins.ascend_graph, heights.shape, *arguments)

    def _basins(self, uphill: DeviceArray) -> DeviceArray:
        found = self.device.empty((uphill.shape[0], self.n_elements), self.device.xp.uint32)
        self.device.launch(basins.label, found.shape, uphill, found)
        return found

    def _linker(self, found: DeviceArray, n_basins: int, scratch: Scratch) -> Linker:
        device, xp, n_maps = self.device, self.device.xp, found.shape[0]
        bits = device.view(scratch.heights, xp.int32)
        # A word for each pair of basins where they are few, and otherwise for some of the pairs.
        width = min(n_basins**2, max(self._edges.shape[0] // 32, n_basins)).bit_length()

        def link(*lists: DeviceArray) -> None:
            recent = device.zeros((n_maps, 2**width), xp.uint64)
            arguments = self._edges, bits, found, n_basins | 1, width, recent, *lists
            device.launch(saddles.link_edges, (n_maps, self._edges.shape[0]), *arguments)

        return link


def _blocks(sites: np.ndarray, lanes: int) -> np.ndarray:
    """The starts of blocks of so many sites that cover these ones, and do not overlap."""
    following, firsts = np.searchsorted(sites, sites + lanes), [0]
    while (first := following.item(firsts[-1])) < sites.size:
        firsts.append(first)
    return sites[firsts].astype(np.uint32)


class _Lattice(Terrain):
    """Stencils take the place of lists of neighbours, and run as vectors."""

    def __init__(self, neighbours: Neighbours, device: Device) -> None:
        super().__init__(neighbours, device)
        assert neighbours.strides
        plane, line = self._strides = neighbours.strides
        # Room for the last block, in whole words.
        self.n_sites += saddles.BYTE_LANES + -self.n_sites % 8
        self._float_blocks = device.put(_blocks(neighbours.sites, basins.FLOAT_LANES))
        self._byte_blocks = device.put(_blocks(neighbours.sites, saddles.BYTE_LANES))
        self._last_kind = [6, 18, 26].index(neighbours.offsets.size)
        faces = [-plane, -line, -1, 1, line, plane]
        diagonals = (np.dot(each, [plane, line, 1]) for each in saddles.DIAGONALS)
        steps = np.zeros((3, saddles.BIT_MODULUS, 2), np.int32)
        for kind, offsets in enumerate([faces, *diagonals]):
            ends = np.arange(8)[:, None, None] + np.outer(offsets, [0, 1])
            steps[kind, _BIT_PLACES[:, : len(offsets)]] = ends
        self._steps = device.put(steps)

    def _ascend(self, heights: DeviceArray, scratch: Scratch) -> None:
        threads = heights.shape[0], self._float_blocks.shape[0], basins.FLOAT_LANES
        arguments = heights, self._float_blocks, *self._strides, scratch.uphill, scratch.higher
        self.device.launch(basins.ascend_lattice, threads, *arguments)

    def _linker(self, found: DeviceArray, n_basins: int, scratch: Scratch) -> Linker:
        device, xp, n_maps = self.device, self.device.xp, found.shape[0]
        marks, n_words = scratch.marks[:n_maps, ...], self.n_sites // 8
        threads = n_maps, self._byte_blocks.shape[0], saddles.BYTE_LANES
        arguments = scratch.higher, self._byte_blocks, *self._strides, marks
        for kernel in [saddles.mark_faces, saddles.mark_diagonals][: self._last_kind + 1]:
            device.launch(kernel.given(LAST_KIND=self._last_kind), threads, *arguments)
        words, counts = device.view(marks, xp.uint64), device.zeros(n_maps, xp.int32)
        lists = device.empty((n_maps, (self._last_kind + 1) * n_words), xp.uint32)
        lister = saddles.list_marks.given(LAST_KIND=self._last_kind)
        device.launch(lister, (n_maps, n_words), words, lists, counts)
        return partial(
            device.launch,
            saddles.link_marks,
            (n_maps, n_words // 4 + 1),
            *(words, lists, counts, self._steps, device.view(scratch.heights, xp.int32)),
            scratch.uphill,
        )


def terrain_of(neighbours: Neighbours, device: Device) -> Terrain:
    if neighbours.strides is None:
        return _Graph(neighbours, device)
    if neighbours.sites.size >= _LEAST_FILL * neighbours.n_sites:
        return _Lattice(neighbours, device)
    return _Graph(Neighbours.of_matrix(neighbours.adjacency()), device)
