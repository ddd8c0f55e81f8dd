"""Local means over a mask, mesh or graph that cost one pass over a map, whatever their width.

Elements are gathered into cells, and each takes the mean of its cell and the cells that touch it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from fwerbayes.bayes.calibration.segments import Segments
from fwerbayes.devices import Device, DeviceArray, DeviceCache
from fwerbayes.resampling import uniforms
from fwerbayes.spaces import Space
from fwerbayes.topology import SharedNodes

# A cell's radius in steps between neighbours. A window is about three cells across.
RADII = (2, 3, 5, 8)


@dataclass(frozen=True)
class Windows:
    """`cell` is each element's cell, and `sizes` counts the elements in each cell's window."""

    cell: np.ndarray
    cells: Segments
    touching: Segments
    sizes: np.ndarray
    _cache: DeviceCache = field(default_factory=DeviceCache)

    @classmethod
    def of(cls, cell: np.ndarray, around: sparse.csr_array) -> "Windows":
        counts, own = np.bincount(cell), np.arange(cell.size)
        first, second = np.repeat(cell, np.diff(around.indptr)), cell[around.indices]
        crossing = np.flatnonzero(second > first)
        pairs = np.ones(crossing.size, bool), (first[crossing], second[crossing])
        borders = sparse.csr_array(pairs, shape=(counts.size,) * 2)
        touching = borders + borders.T + sparse.eye_array(counts.size, dtype=bool, format="csr")
        members = sparse.csr_array((np.ones(cell.size, bool), (cell, own)))
        return cls(cell, Segments.of_rows(members), Segments.of_rows(touching), touching @ counts)

    def means(self, maps: DeviceArray, device: Device) -> DeviceArray:
        """Each window's mean, as (maps x cells)."""
        sizes = self._cache.get(device.name, lambda: device.put(self.sizes.astype(np.float32)))
        return self.touching.sums(self.cells.sums(maps, device), device) / sizes


def windows_of(space: Space) -> Iterator[Windows]:
    """From narrow to wide; none if the elements have no neighbours."""
    neighbours = space.neighbours(6)
    # Any two edges of a connectome are at most two steps apart, so no window is local.
    if neighbours is None or isinstance(neighbours, SharedNodes):
        return
    count = neighbours.sites.size
    around = neighbours.adjacency() + sparse.eye_array(count, dtype=bool, format="csr")
    # An element joins the one of lowest lot within the radius. The lots are fixed, and random so
    # that the cells come out round on any graph.
    lots = np.argsort(uniforms(0, 0, 1, count)[0]).astype(np.int32)
    for radius in range(1, RADII[-1] + 1):
        lots = np.minimum.reduceat(lots[around.indices], around.indptr[:-1])
        if radius in RADII:
            windows = Windows.of((np.cumsum(np.bincount(lots) > 0) - 1)[lots], around)
            yield windows
            if np.median(windows.sizes) > lots.size / 4:
                return  # A wider window would be the whole image.
