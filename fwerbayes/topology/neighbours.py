"""Which elements touch which: one structure for lattices, meshes and any other graph."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from fwerbayes.errors import check_choice

_AXES_CHANGED = {6: 1, 18: 2, 26: 3}


@dataclass(frozen=True)
class Neighbours:
    """Each element has a site, and its neighbours lie at the site plus some of the `offsets`.

    The offsets are compressed rows, each in rising order: row i runs from `starts[i]` to
    `starts[i + 1]`. A graph has a row and one of `sizes` for each element, which is its own site.
    A lattice has one row and one size for all, an empty margin, and the `strides` of its first two
    axes. Extent is the sum of sizes.
    """

    sites: np.ndarray
    n_sites: int
    starts: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray
    strides: tuple[int, int] | None = None

    @classmethod
    def of_lattice(cls, mask: np.ndarray, connectivity: int = 6) -> "Neighbours":
        """For the true voxels of a 3D mask, in C order."""
        check_choice("connectivity", connectivity, _AXES_CHANGED)
        voxels = np.argwhere(mask)
        voxels -= voxels.min(axis=0) - 1
        shape = (voxels.max(axis=0) + 2).tolist()
        strides = shape[1] * shape[2], shape[2]
        steps = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
        changed = np.abs(steps).sum(axis=1)
        offsets = steps[(changed > 0) & (changed <= _AXES_CHANGED[connectivity])] @ [*strides, 1]
        return cls(
            sites=(voxels @ [*strides, 1]).astype(np.int32),
            n_sites=shape[0] * strides[0],
            starts=np.array([0, connectivity], np.int64),
            offsets=offsets.astype(np.int32),
            sizes=np.ones(1),
            strides=strides,
        )

    @classmethod
    def of_matrix(cls, matrix: Any, sizes: np.ndarray | None = None) -> "Neighbours":
        """For a square SciPy sparse matrix. An entry that is not 0 joins its row and column."""
        joined = csr_array(matrix != 0)
        joined = joined + joined.T
        joined.sum_duplicates()
        n = joined.shape[0]
        rows = np.repeat(np.arange(n, dtype=np.int32), np.diff(joined.indptr))
        offsets = (joined.indices - rows).astype(np.int32, copy=False)
        loops = np.cumsum(np.bincount(rows[offsets == 0] + 1, minlength=n + 1), dtype=np.int64)
        return cls(
            sites=np.arange(n, dtype=np.int32),
            n_sites=n,
            starts=joined.indptr - loops,
            offsets=offsets[offsets != 0],
            sizes=np.ones(n) if sizes is None else np.asarray(sizes, np.float64),
        )

    @classmethod
    def of_edges(cls, n: int, edges: np.ndarray, sizes: np.ndarray | None = None) -> "Neighbours":
        """For `n` elements, of which each row of `edges` joins two."""
        ends = np.asarray(edges, np.int64).reshape(-1, 2).T
        return cls.of_matrix(coo_array((np.ones(ends.shape[1], bool), ends), (n, n)), sizes)

    @property
    def element_sizes(self) -> np.ndarray:
        return np.broadcast_to(self.sizes, self.sites.shape)

    @property
    def later_starts(self) -> np.ndarray:
        """Where each row's positive offsets start."""
        return self.starts[:-1] + np.diff(np.append(0, np.cumsum(self.offsets < 0))[self.starts])

    def _on_lattice(self, members: np.ndarray) -> np.ndarray:
        """The element at each offset from each member, or -1."""
        element_at = np.full(self.n_sites, -1, np.int32)
        element_at[self.sites] = np.arange(self.sites.size)
        return element_at[self.sites[members, None] + self.offsets]

    def adjacency(self, members: np.ndarray | None = None) -> csr_array:
        """A boolean row of neighbours for each element, or for those that `members` numbers."""
        n = self.sites.size
        if self.strides is None:
            others = self.offsets + np.repeat(self.sites, np.diff(self.starts))
            whole = csr_array((np.ones(others.size, bool), others, self.starts), (n, n))
            return whole if members is None else whole[members]
        found = self._on_lattice(np.arange(n) if members is None else members)
        others, starts = found[found >= 0], np.append(0, np.cumsum((found >= 0).sum(axis=1)))
        return csr_array((np.ones(others.size, bool), others, starts), (len(found), n))

    def local_maxima(
        self, members: np.ndarray, heights: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        """Those of the `members` that no neighbour with the same label exceeds."""
        rows, others = self.adjacency(members).tocoo().coords
        own = members[rows]
        exceeded = (labels[others] == labels[own]) & (heights[others] > heights[own])
        return np.delete(members, rows[exceeded])

    def table(self) -> np.ndarray:
        """Each element's neighbours, and the element itself in unused places of its row."""
        own = np.arange(self.sites.size, dtype=np.int32)
        if self.strides is not None:
            found = self._on_lattice(own)
            return np.where(found < 0, own[:, None], found)
        degrees = np.diff(self.starts)
        offsets = np.zeros((own.size, degrees.max(initial=1)), np.int32)
        offsets[np.arange(offsets.shape[1]) < degrees[:, None]] = self.offsets
        return own[:, None] + offsets
