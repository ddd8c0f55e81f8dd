"""Arrays and tables whose elements touch as the user's own graph says."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from fwerbayes.spaces.base import Geometry, Space
from fwerbayes.spaces.columns import Columns
from fwerbayes.topology import Neighbours

NO_LINKS = np.empty((0, 2), np.int32)


def linked(mask: np.ndarray, links: np.ndarray) -> Neighbours:
    """Each row of `links` joins two places of the flattened mask, if both are in it."""
    inside = mask.ravel()
    kept = links[inside[links].all(axis=1)]
    return Neighbours.of_edges(int(inside.sum()), (np.cumsum(inside) - 1)[kept])


def link_geometry(links: np.ndarray) -> Geometry:
    # NetCDF takes a dimension of length 0 for an unlimited one. A loop joins nothing.
    return {"links": (("link", "of_two"), links if links.size else np.zeros((1, 2), np.int32))}


@dataclass(frozen=True, eq=False)
class Graph(Columns):
    """Each row of `links` numbers two columns that touch."""

    kind = "graph"

    links: np.ndarray

    def neighbours(self, connectivity: int) -> Neighbours:
        return linked(self.mask, self.links)

    def geometry(self) -> Geometry:
        return super().geometry() | link_geometry(self.links)

    @classmethod
    def from_geometry(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["mask"].astype(bool), arrays["labels"], arrays["links"])


class Cells(Space):
    """Each observation is an array of two or more axes, which a picture shows as a matrix."""

    @property
    def cells(self) -> np.ndarray:
        """The element in each cell of the picture, or -1."""
        elements: np.ndarray = np.full(self.mask.shape, -1)
        elements[self.mask] = np.arange(self.n_elements)
        return elements.reshape(-1, elements.shape[-1]).T

    @property
    def axis_titles(self) -> tuple[str, str]:
        """Across the picture, and down it."""
        last = self.mask.ndim
        return " by ".join(f"index_{axis}" for axis in range(1, last)), f"index_{last}"


@dataclass(frozen=True, eq=False)
class Samples(Cells):
    """Such as times by sensors. `links` numbers the samples in C order."""

    kind = "samples"
    noun = "sample"
    suffix = ".npy"

    links: np.ndarray

    def neighbours(self, connectivity: int) -> Neighbours:
        return linked(self.mask, self.links)

    def image(self, values: np.ndarray, background: float = 0.0) -> np.ndarray:
        whole = np.full(self.mask.shape, background, np.float64)
        whole[self.mask] = values
        return whole

    def element_labels(self) -> np.ndarray:
        return np.flatnonzero(self.mask)

    def describe_clusters(self, peaks: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        indices = enumerate(np.argwhere(self.mask)[peaks].T, 1)
        return {f"index_{axis}": at for axis, at in indices} | {"size": sizes.astype(np.int64)}

    def geometry(self) -> Geometry:
        axes = tuple(f"axis_{axis + 1}" for axis in range(self.mask.ndim))
        return {"mask": (axes, self.mask.astype(np.uint8))} | link_geometry(self.links)

    @classmethod
    def from_geometry(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["mask"].astype(bool), arrays["links"])
