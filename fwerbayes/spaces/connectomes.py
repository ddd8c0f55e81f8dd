"""Symmetric matrices of regions, whose elements are the edges above the diagonal."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from nibabel.cifti2 import Cifti2Image

from fwerbayes.spaces.base import Geometry
from fwerbayes.spaces.graphs import Cells
from fwerbayes.topology import SharedNodes


@dataclass(frozen=True, eq=False)
class Connectome(Cells):
    """`labels` names the regions, or else numbers them from 0."""

    kind = "connectome"
    noun = "edge"
    suffix = ".tsv"

    labels: np.ndarray

    @staticmethod
    def all_edges(n_regions: int) -> np.ndarray:
        return ~np.tri(n_regions, dtype=bool)

    @property
    def is_graph(self) -> bool:
        return True

    @property
    def is_named(self) -> bool:
        return not np.array_equal(self.labels, np.arange(self.labels.size))

    @property
    def cells(self) -> np.ndarray:
        below = super().cells
        return np.maximum(below, below.T)

    @property
    def axis_titles(self) -> tuple[str, str]:
        return "region", "region"

    def neighbours(self, connectivity: int) -> SharedNodes:
        return SharedNodes.of_ends(np.argwhere(self.mask), self.labels.size)

    def _matrix(self, values: np.ndarray, background: float) -> np.ndarray:
        return np.append(values.astype(np.float64), background)[self.cells]

    def image(self, values: np.ndarray, background: float = 0.0) -> Any:
        """A DataFrame if the regions have names, and otherwise an array."""
        matrix = self._matrix(values, background)
        if not self.is_named:
            return matrix
        return pd.DataFrame(matrix, pd.Index(self.labels, name="region"), self.labels)

    def element_labels(self) -> np.ndarray:
        names = [*map(str, self.labels)]
        return np.array([f"{names[a]} - {names[b]}" for a, b in np.argwhere(self.mask).tolist()])

    def describe_clusters(self, peaks: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        first, second = self.labels[np.argwhere(self.mask)[peaks].T]
        return {"region_1": first, "region_2": second, "size": sizes.astype(np.int64)}

    def geometry(self) -> Geometry:
        mask = ("region", "other_region"), self.mask.astype(np.uint8)
        return {"labels": (("region",), self.labels), "mask": mask}

    @classmethod
    def from_geometry(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["mask"].astype(bool), arrays["labels"])


@dataclass(frozen=True, eq=False)
class ParcelConnectome(Connectome):
    """CIFTI's pconn. `template` is a pscalar file of the same parcels."""

    kind = "pconn"
    suffix = ".pconn.nii"

    template: bytes

    def image(self, values: np.ndarray, background: float = 0.0) -> Any:
        axis = Cifti2Image.from_bytes(self.template).header.get_axis(1)
        image = Cifti2Image(self._matrix(values, background), (axis, axis))
        image.nifti_header.set_intent("ConnParcels", name="ConnParcels")
        return image

    def geometry(self) -> Geometry:
        template = ("byte",), np.frombuffer(self.template, np.uint8)
        return super().geometry() | {"template": template}

    @classmethod
    def from_geometry(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["mask"].astype(bool), arrays["labels"], arrays["template"].tobytes())
