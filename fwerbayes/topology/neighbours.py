"""Which elements touch which: one structure for lattices and meshes."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from fwerbayes.errors import check_choice

_AXES_CHANGED = {6: 1, 18: 2, 26: 3}


@dataclass(frozen=True)
class Neighbours:
    """Each element has a site, and its neighbours lie at the site plus each of the `offsets`.

    A lattice has one row of `offsets` and one of `sizes` for all sites, and an empty margin. A
    mesh has a row for each site, padded with 0. Extent is the sum of `sizes`.
    """

    sites: np.ndarray
    n_sites: int
    offsets: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of_lattice(cls, mask: np.ndarray, connectivity: int = 6) -> "Neighbours":
        """For the true voxels of a 3D mask, in C order."""
        check_choice("connectivity", connectivity, _AXES_CHANGED)
        voxels = np.argwhere(mask)
        voxels -= voxels.min(axis=0) - 1
        shape = voxels.max(axis=0) + 2
        strides = np.array([shape[1] * shape[2], shape[2], 1])
        steps = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
        changed = np.abs(steps).sum(axis=1)
        offsets = steps[(changed > 0) & (changed <= _AXES_CHANGED[connectivity])] @ strides
        sites = (voxels @ strides).astype(np.int32)
        return cls(sites, int(shape.prod()), offsets[None].astype(np.int32), np.ones(1))

    @classmethod
    def of_edges(cls, n: int, edges: np.ndarray, sizes: np.ndarray | None = None) -> "Neighbours":
        """For `n` elements, of which each row of `edges` joins two."""
        ends = np.asarray(edges, np.int64).reshape(-1, 2)
        codes = np.sort(np.concatenate([ends @ [n, 1], ends @ [1, n]]), kind="stable")
        first, second = np.divmod(codes[np.diff(codes, prepend=-1) > 0], n)
        slots = np.arange(first.size) - np.searchsorted(first, first)
        offsets = np.zeros((n, slots.max(initial=0) + 1), np.int32)
        offsets[first, slots] = second - first
        sizes = np.ones(n) if sizes is None else np.asarray(sizes, np.float64)
        return cls(np.arange(n, dtype=np.int32), n, offsets, sizes)

    @property
    def element_sizes(self) -> np.ndarray:
        return np.broadcast_to(self.sizes, self.sites.shape)

    def adjacency(self) -> csr_array:
        """A boolean row of neighbours for each element."""
        n, element_at = self.sites.size, np.full(self.n_sites, -1)
        element_at[self.sites] = np.arange(n)
        found = element_at[self.sites[:, None] + self.offsets]
        others, starts = found[found >= 0], np.append(0, np.cumsum((found >= 0).sum(axis=1)))
        return csr_array((np.ones(others.size, bool), others, starts), (n, n))
