"""What all data on surfaces share, whatever file they came in."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import nibabel as nib
import numpy as np

from fwerbayes.errors import InputError, check_choice
from fwerbayes.spaces.base import Geometry, Space
from fwerbayes.spaces.images import is_path, load_image, reading
from fwerbayes.spaces.meshes import Mesh
from fwerbayes.spaces.places import Places
from fwerbayes.spaces.volume import in_mask
from fwerbayes.topology import Neighbours


def is_nilearn_surface(source: Any) -> bool:
    return type(source).__name__ == "SurfaceImage" and hasattr(source, "mesh")


def open_map(source: Any, role: str) -> tuple[Any, str]:
    return (source, f"the {role}") if is_nilearn_surface(source) else load_image(source, role)


@dataclass(frozen=True, eq=False)
class Surface(Space):
    """The `places` where `mask` is true. `template` holds what the file format needs, as bytes."""

    noun = "vertex"

    places: Places
    mask: np.ndarray
    template: bytes = b""
    coverage: np.ndarray | None = None

    @classmethod
    def whole(cls, places: Places, template: bytes = b"") -> Self:
        return cls(places, np.ones(places.count, bool), template)

    @classmethod
    @abstractmethod
    def like(cls, image: Any, name: str, meshes: Sequence[Mesh]) -> Self:
        """The space of all places of an image."""

    @abstractmethod
    def _maps(self, image: Any, name: str) -> np.ndarray | None:
        """The image as (maps x places); None if it is in another format."""

    @abstractmethod
    def _wrap(self, maps: np.ndarray) -> Any:
        """An image of (maps x places)."""

    def maps(self, image: Any, name: str) -> np.ndarray:
        """The image as (maps x places), if it lies on the same places."""
        with reading(name):
            maps = self._maps(image, name)
        if maps is None:
            raise InputError(f"{name} is not in the data's format ({self.suffix}). Convert it.")
        if maps.shape[1] != self.places.count:
            raise InputError(
                f"{name} has {maps.shape[1]:,} values in each map, not {self.places.count:,}. "
                "Resample all files to the same mesh."
            )
        if maps.dtype.kind not in "biuf":
            raise InputError(f"{name} holds colours or complex numbers. Give real numbers.")
        return maps

    def read(self, source: Any, role: str) -> tuple[np.ndarray, str]:
        """The maps of an image or file, and its name."""
        image, name = open_map(source, role)
        return self.maps(image, name), name

    @property
    def n_elements(self) -> int:
        return int(np.count_nonzero(self.mask))

    def subset(self, keep: np.ndarray) -> Self:
        mask = self.mask.copy()
        mask[self.mask] = keep
        return replace(self, mask=mask)

    def neighbours(self, connectivity: int) -> Neighbours | None:
        check_choice("connectivity", connectivity, (6, 18, 26))
        if connectivity not in self._neighbours:
            self._neighbours[connectivity] = self.places.neighbours(self.mask, connectivity)
        return self._neighbours[connectivity]

    @cached_property
    def _neighbours(self) -> dict[int, Neighbours | None]:
        return {}

    def image(self, values: np.ndarray, background: float = 0.0) -> Any:
        """With a second axis, the values make several maps."""
        rows = values.reshape(len(values), -1).T
        dtype = np.float64 if values.dtype == np.float64 else np.float32
        maps = np.full((len(rows), self.places.count), background, dtype)
        maps[:, self.mask] = rows
        return self._wrap(maps)

    def coverage_image(self) -> Any:
        return None if self.coverage is None else self._wrap(self.coverage[None].astype(np.float32))

    def _label_file(self, path: Any) -> np.ndarray:
        with reading(str(path)):
            vertices = np.atleast_1d(nib.freesurfer.read_label(Path(path).expanduser()))
        if self.places.names.size > 1 or vertices.max(initial=0) >= self.places.count:
            raise InputError(f"{path} is a label of another surface. Give one of the data's mesh.")
        return np.isin(self.places.vertices, vertices)

    def _on_elements(self, source: Any, role: str) -> tuple[np.ndarray, str]:
        if is_path(source) and Path(source).suffix == ".label":
            return self._label_file(source)[self.mask], str(source)
        if isinstance(source, np.ndarray | list):
            values = np.asarray(source)
            shapes = self.mask.shape, (self.n_elements,)
            if values.shape not in shapes or values.dtype.kind not in "biuf":
                raise InputError(
                    f"The {role} has the shape {values.shape}. Give a file like the data's, or "
                    f"{self.places.count:,} numbers."
                )
            return values[self.mask] if values.shape == self.mask.shape else values, f"The {role}"
        maps, name = self.read(source, role)
        if len(maps) != 1:
            raise InputError(f"{name} holds {len(maps)} maps. Give a file with a single one.")
        return maps[0, self.mask], name

    def select(self, region: Any) -> np.ndarray:
        values, name = self._on_elements(region, "mask or region")
        if not in_mask(values).any():
            raise InputError(f"{name} is 0 wherever there are data. Check that it is right.")
        return in_mask(values)

    def values_of(self, source: Any) -> np.ndarray:
        return self._on_elements(source, "map")[0].astype(np.float64)

    def element_labels(self) -> np.ndarray:
        return np.flatnonzero(self.mask)

    def describe_clusters(self, peaks: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        places, at = self.places, np.flatnonzero(self.mask)[peaks]
        columns = {"size": sizes, "vertex": places.vertices[at]}
        if any(places.names):
            columns["structure"] = places.names[places.structures[at]]
        if np.isnan(places.sizes).any():
            return columns | {"size": sizes.astype(np.int64)}
        below = places.is_voxel[at]
        columns["area_mm2"] = np.where(below, np.nan, sizes)
        if places.is_voxel.any():
            columns["volume_mm3"] = np.where(below, sizes * np.sqrt(places.sizes[at]), np.nan)
        return columns | dict(zip("xyz", places.positions[at].T, strict=True))

    def geometry(self) -> Geometry:
        arrays = self.places.geometry()
        arrays["mask"] = ("place",), self.mask.astype(np.uint8)
        arrays["template"] = ("byte",), np.frombuffer(self.template, np.uint8)
        if self.coverage is not None:
            arrays["coverage"] = ("place",), self.coverage
        # NetCDF takes a dimension of length 0 for an unlimited one.
        return {name: entry for name, entry in arrays.items() if entry[1].size}

    @classmethod
    def from_geometry(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        places = Places.from_geometry({"triangles": np.empty((0, 3), np.int32), **arrays})
        template = arrays["template"].tobytes() if "template" in arrays else b""
        return cls(places, arrays["mask"].astype(bool), template, arrays.get("coverage"))
