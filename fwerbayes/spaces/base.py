"""What the statistics need to know about where their elements are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from fwerbayes.topology import Neighbours

# Named arrays with their dimensions, as xarray takes them.
Geometry = dict[str, tuple[tuple[str, ...], np.ndarray]]

MAX_OBSERVATIONS = 200_000
MAX_ELEMENTS = 2**28


class Space(ABC):
    """The analysed elements, and how to put their values back into the user's format."""

    kind: ClassVar[str]
    noun: ClassVar[str]
    suffix: str

    @property
    def nouns(self) -> str:
        return "vertices" if self.noun == "vertex" else f"{self.noun}s"

    @property
    @abstractmethod
    def n_elements(self) -> int: ...

    @abstractmethod
    def subset(self, keep: np.ndarray) -> Self:
        """The space of the elements where `keep` is true."""

    @abstractmethod
    def neighbours(self, connectivity: int) -> Neighbours | None:
        """None where elements have no neighbours."""

    @abstractmethod
    def image(self, values: np.ndarray, background: float = 0.0) -> Any:
        """The values in the input's format, with `background` for all that is not analysed."""

    def coverage_image(self) -> Any:
        """How many observations have data at each place; None if that is not known."""
        return None

    def write(self, image: Any, path: Path) -> None:
        image.to_filename(path)

    @abstractmethod
    def select(self, region: Any) -> np.ndarray:
        """Which elements lie in a region that a user gave."""

    @abstractmethod
    def values_of(self, source: Any) -> np.ndarray:
        """One float64 for each element, from a map in the input's format."""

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


@dataclass(frozen=True)
class Observations:
    """Data as (observations x elements), to be taken a few elements at a time.

    `columns(start, stop)` gives float64. `precision` is the relative rounding of the stored data.
    `files` names each observation's own file, where each has one. `left_out` counts the elements
    that were asked for but cannot be analysed, by cause.
    """

    space: Space
    count: int
    columns: Callable[[int, int], np.ndarray]
    precision: float
    sources: tuple[str, ...]
    files: tuple[str, ...] | None = None
    ids: tuple[str, ...] | None = None
    left_out: dict[str, int] = field(default_factory=dict)


def precision_of(dtype: Any) -> float:
    """Residuals below this share of the data's size are rounding, not variance."""
    return max(float(np.finfo(dtype).eps) if np.dtype(dtype).kind == "f" else 0.0, 1e-14)
