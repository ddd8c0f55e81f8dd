"""What the statistics need to know about where their elements are."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fwerbayes.topology import Neighbours

# Named arrays with their dimensions, as xarray takes them.
Geometry = dict[str, tuple[tuple[str, ...], np.ndarray]]


@dataclass(frozen=True, eq=False)
class Space(ABC):
    """The analysed elements, and how to put their values back into the user's format.

    `mask` has the shape of one observation, and is true at the elements, which are in its C order.
    """

    kind: ClassVar[str]
    noun: ClassVar[str]
    suffix: ClassVar[str]

    mask: np.ndarray

    @property
    def nouns(self) -> str:
        return "vertices" if self.noun == "vertex" else f"{self.noun}s"

    @property
    def n_elements(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def is_graph(self) -> bool:
        """Whether elements have neighbours, but no places in a volume or on a mesh."""
        return getattr(self, "links", None) is not None

    def subset(self, keep: np.ndarray) -> Self:
        """The space of the elements where `keep` is true."""
        mask = np.zeros(self.mask.shape, bool)
        mask[self.mask] = keep
        return replace(self, mask=mask)

    @abstractmethod
    def neighbours(self, connectivity: int) -> Neighbours | None:
        """None where elements have no neighbours."""

    @abstractmethod
    def image(self, values: np.ndarray, background: float = 0.0) -> Any:
        """The values in the input's format, with `background` for all that is not analysed."""

    def coverage_image(self) -> Any:
        """How many observations have data at each place; None if that is not known."""
        return None

    def element_labels(self) -> np.ndarray:
        return np.arange(self.n_elements)

    @abstractmethod
    def describe_clusters(self, peaks: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        """Columns of the cluster table, from each cluster's peak element and extent."""

    @abstractmethod
    def geometry(self) -> Geometry:
        """Everything that `from_geometry` needs, for saving."""

    @classmethod
    @abstractmethod
    def from_geometry(cls, arrays: Mapping[str, np.ndarray]) -> Self: ...
