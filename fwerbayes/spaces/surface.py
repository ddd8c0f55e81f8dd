"""What all data on surfaces share, whatever file they came in."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from fwerbayes.errors import check_choice
from fwerbayes.spaces.base import Geometry, Space
from fwerbayes.spaces.graphs import link_geometry, linked
from fwerbayes.spaces.grayordinates import Grayordinates
from fwerbayes.topology import Neighbours


@dataclass(frozen=True, eq=False)
class Surface(Space):
    """The `grayordinates` where `mask` is true. `template` is a blank file of their format.

    `links` are the pairs of neighbours in a user's own graph, which takes the place of a mesh.
    """

    noun = "vertex"

    grayordinates: Grayordinates
    template: bytes = b""
    coverage: np.ndarray | None = None
    links: np.ndarray | None = None

    @classmethod
    def whole(cls, grayordinates: Grayordinates, template: bytes = b"") -> Self:
        return cls(np.ones(grayordinates.count, bool), grayordinates, template)

    @abstractmethod
    def _wrap(self, maps: np.ndarray) -> Any:
        """An image of (maps x grayordinates)."""

    def neighbours(self, connectivity: int) -> Neighbours | None:
        check_choice("connectivity", connectivity, (6, 18, 26))
        if self.links is not None:
            return linked(self.mask, self.links)
        if connectivity not in self._neighbours:
            self._neighbours[connectivity] = self.grayordinates.neighbours(self.mask, connectivity)
        return self._neighbours[connectivity]

    @cached_property
    def _neighbours(self) -> dict[int, Neighbours | None]:
        return {}

    def image(self, values: np.ndarray, background: float = 0.0) -> Any:
        """With a second axis, the values make several maps."""
        rows = values.reshape(len(values), -1).T
        dtype = np.float64 if values.dtype == np.float64 else np.float32
        maps = np.full((len(rows), self.grayordinates.count), background, dtype)
        maps[:, self.mask] = rows
        return self._wrap(maps)

    def coverage_image(self) -> Any:
        return None if self.coverage is None else self._wrap(self.coverage[None].astype(np.float32))

    def element_labels(self) -> np.ndarray:
        return np.flatnonzero(self.mask)

    def describe_clusters(self, peaks: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        listed, at = self.grayordinates, np.flatnonzero(self.mask)[peaks]
        columns = {"size": sizes, "vertex": listed.vertices[at]}
        if any(listed.names):
            columns["structure"] = listed.names[listed.structures[at]]
        if np.isnan(listed.sizes).any():
            return columns | {"size": sizes.astype(np.int64)}
        below = listed.is_voxel[at]
        columns["area_mm2"] = np.where(below, np.nan, sizes)
        if listed.is_voxel.any():
            columns["volume_mm3"] = np.where(below, sizes * np.sqrt(listed.sizes[at]), np.nan)
        return columns | dict(zip("xyz", listed.positions[at].T, strict=True))

    def geometry(self) -> Geometry:
        arrays = self.grayordinates.geometry()
        arrays["mask"] = ("place",), self.mask.astype(np.uint8)
        arrays["template"] = ("byte",), np.frombuffer(self.template, np.uint8)
        if self.coverage is not None:
            arrays["coverage"] = ("place",), self.coverage
        if self.links is not None:
            arrays |= link_geometry(self.links)
        # NetCDF takes a dimension of length 0 for an unlimited one.
        return {name: entry for name, entry in arrays.items() if entry[1].size}

    @classmethod
    def from_geometry(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        grayordinates = Grayordinates.from_geometry(
            {"triangles": np.empty((0, 3), np.int32), **arrays}
        )
        template = arrays["template"].tobytes() if "template" in arrays else b""
        mask = arrays["mask"].astype(bool)
        return cls(mask, grayordinates, template, arrays.get("coverage"), arrays.get("links"))
