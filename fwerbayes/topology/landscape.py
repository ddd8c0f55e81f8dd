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

# Spans of sites are whole vectors long.
_LANES = 16
# A thinner mask, such as a skeleton, is quicker to treat as a graph.
_LEAST_FILL = 0.15
# The whole map's size, where sizes are added as whole numbers.
_UNITS = 2**45
# Room for this many links for each basin, or for each element, seldom needs a second try.
_LINKS_EACH, _MOST_LINKS = 32, 1.5
# A GPU gives a run of sites this many threads, so no run should be much longer.
_WARP, _LONGEST_RUN = 32, 256
# By byte and bit of a word of marks.
_BIT_PLACES = np.reshape([2**bit % saddles.BIT_MODULUS for bit in range(64)], (8, 8))


@dataclass(frozen=True)
class Landscape:
    """The maps, each element's basin, each basin's peak, and how the basins merge.

    `merges` are pairs of basins at falling `levels`. Maps with fewer basins have empty ones.
    """

    maps: DeviceArray
    basins: DeviceArray
    peaks: DeviceArray
    merges: DeviceArray
    levels: DeviceArray
    n_merges: DeviceArray


class Scratch:
    """Arrays by site for up to `n_maps` maps. Sites that are not elements never change."""

    def __init__(self, terrain: "Terrain", n_maps: int) -> None:
        device, xp, n_sites = terrain.device, terrain.device.xp, terrain.n_sites
        self.heights = device.zeros((n_maps, n_sites), xp.float32)
        self.uphill = device.zeros((n_maps, n_sites + 1), xp.uint32)
        self.uphill[:, n_sites] = n_sites
        self.numbers = device.zeros((n_maps, n_sites + 1), xp.uint32)
        n_marked = n_sites if isinstance(terrain, _Lattice) else 0
        self.higher = device.zeros((n_maps, n_marked), xp.uint8)
        self.marks = device.zeros((n_maps, 3, n_marked), xp.uint8)


def _runs(sites: np.ndarray) -> np.ndarray:
    is_first = np.diff(sites, prepend=-2) > 1
    is_first[::_LONGEST_RUN] = True
    firsts = np.flatnonzero(is_first)
    lengths = np.diff(firsts, append=sites.size)
    return np.column_stack([sites[firsts], firsts, lengths]).astype(np.uint32)


# Fills `ends`, `links` and `counts`, and may be called again with longer lists.
Linker = Callable[[DeviceArray, DeviceArray, DeviceArray], None]


class Terrain(ABC):
    """Neighbours on a device, in the form that finds basins fastest."""

    def __init__(self, neighbours: Neighbours, device: Device) -> None:
        self.device, self.n_sites = device, neighbours.n_sites
        self.n_elements, self._kept = neighbours.sites.size, threading.local()
        self._runs = device.put(_runs(neighbours.sites))
        self._diagonals = device.zeros(0, device.xp.int32)
        sizes = neighbours.sizes
        self.total_size = float(neighbours.element_sizes.sum())
        self.weighted = bool(sizes.min() < sizes.max())
        self.unit = self.total_size / _UNITS if self.weighted else float(sizes[0])
        self.sizes = device.put(sizes if self.weighted else sizes[:1])
        units = np.rint(sizes / self.unit) if self.weighted else np.ones(1)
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

    def survey(self, maps: DeviceArray, alternative: str, scratch: Scratch) -> Landscape:
        device, xp, (n_maps, n) = self.device, self.device.xp, maps.shape
        heights, found = scratch.heights[:n_maps, :], device.empty(maps.shape, xp.uint32)
        low = np.float32(0 if alternative == "greater" else -merging.HIGHEST)
        high = np.float32(0 if alternative == "less" else merging.HIGHEST)
        by_run = n_maps, self._runs.shape[0], _WARP
        device.launch(basins.spread, by_run, maps, self._runs, low, high, heights)
        self._ascend(heights, scratch)
        pointers = scratch.uphill, scratch.numbers
        peaks, counts = device.empty((n_maps, n + 1), xp.float32), xp.ones(n_maps, dtype=xp.int32)
        arguments = heights, self._runs, self._diagonals, *pointers, peaks, counts
        device.launch(basins.number_peaks, by_run, *arguments)
        device.launch(basins.label, by_run, self._runs, *pointers, found)
        n_basins = int(device.fetch(counts).max())
        numbers = xp.arange(n_basins, dtype=xp.int32)
        peaks = xp.where((numbers > 0) & (numbers < counts[:, None]), peaks[:, :n_basins], 0.0)
        merges = self._merges(self._linker(found, n_basins, scratch), n_maps, n_basins)
        return Landscape(maps, found, peaks, *merges)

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
        merges, levels = device.empty((*by_basin, 2), xp.uint32), device.empty(by_basin, xp.float32)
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


def _spans(sites: np.ndarray) -> np.ndarray:
    """The starts and lengths of stretches that cover these rising sites, and do not overlap."""
    breaks = np.flatnonzero(np.diff(sites) > _LANES)
    starts, lasts = sites[np.append(0, breaks + 1)], sites[np.append(breaks, -1)]
    return np.column_stack([starts, ((lasts - starts) // _LANES + 1) * _LANES]).astype(np.uint32)


class _Lattice(Terrain):
    """Stencils take the place of lists of neighbours, and run as vectors."""

    def __init__(self, neighbours: Neighbours, device: Device) -> None:
        super().__init__(neighbours, device)
        assert neighbours.strides
        plane, line = self._strides = neighbours.strides
        # Room for the last span, in whole words.
        self.n_sites += _LANES + -self.n_sites % 8
        self._spans = device.put(_spans(neighbours.sites))
        self._n_kinds = [6, 18, 26].index(neighbours.offsets.size) + 1
        corners = np.array([x + y + z for x in (0, plane) for y in (0, line) for z in (0, 1)])
        if self._n_kinds > 1:
            # Every diagonal starts in the nearer half of its cube.
            starts_cube = np.zeros(self.n_sites, bool)
            starts_cube[neighbours.sites[:, None] - corners[:4]] = True
            self._cube_spans = device.put(_spans(np.flatnonzero(starts_cube)))
        faces = np.outer([-plane, -line, -1, 1, line, plane], [0, 1])
        self._diagonals = device.put(neighbours.offsets[~np.isin(neighbours.offsets, faces)])
        steps = np.zeros((3, saddles.BIT_MODULUS, 2), np.int32)
        for kind, ends in enumerate([faces, *(corners[pairs,] for pairs in saddles.DIAGONALS)]):
            steps[kind, _BIT_PLACES[:, : len(ends)]] = np.arange(8)[:, None, None] + ends
        self._steps = device.put(steps)

    def _ascend(self, heights: DeviceArray, scratch: Scratch) -> None:
        threads = heights.shape[0], self._spans.shape[0], _LANES
        arguments = heights, self._spans, *self._strides, scratch.uphill, scratch.higher
        self.device.launch(basins.ascend_lattice, threads, *arguments)

    def _linker(self, found: DeviceArray, n_basins: int, scratch: Scratch) -> Linker:
        device, xp, n_maps = self.device, self.device.xp, found.shape[0]
        marks, n_words = scratch.marks[:n_maps, ...], self.n_sites // 8
        arguments = scratch.uphill, scratch.higher, self._spans, *self._strides, marks
        device.launch(saddles.mark_faces, (n_maps, self._spans.shape[0], _LANES), *arguments)
        if self._n_kinds > 1:
            threads = n_maps, self._cube_spans.shape[0], _LANES
            cubes = scratch.heights, self._cube_spans, *self._strides, marks
            device.launch(saddles.mark_diagonals, threads, *cubes)
        words, counts = device.view(marks, xp.uint64), device.zeros(n_maps, xp.int32)
        lists = device.empty((n_maps, self._n_kinds * n_words), xp.uint32)
        device.launch(saddles.list_marks, (n_maps, n_words), words, self._n_kinds, lists, counts)
        return partial(
            device.launch,
            saddles.link_marks,
            (n_maps, n_words // 4 + 1),
            *(words, lists, counts, self._steps, device.view(scratch.heights, xp.int32)),
            *(scratch.uphill, scratch.numbers),
        )


def terrain_of(neighbours: Neighbours, device: Device) -> Terrain:
    if neighbours.strides is None:
        return _Graph(neighbours, device)
    if neighbours.sites.size >= _LEAST_FILL * neighbours.n_sites:
        return _Lattice(neighbours, device)
    return _Graph(Neighbours.of_matrix(neighbours.adjacency()), device)
