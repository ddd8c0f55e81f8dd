"""The columns of an array or table, as elements with no neighbours."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fwerbayes.spaces.base import Geometry, Space
from fwerbayes.topology import Neighbours


@dataclass(frozen=True, eq=False)
class Columns(Space):
    """`labels` names every column of the input; `mask` says which are analysed."""

    kind = "columns"
    noun = "column"
    suffix = ".tsv"

    labels: np.ndarray

    def neighbours(self, connectivity: int) -> Neighbours | None:
        return None

    def image(self, values: np.ndarray, background: float = 0.0) -> pd.Series:
        whole = np.full(self.mask.size, background, np.float64)
        whole[self.mask] = values
        return pd.Series(whole, pd.Index(self.labels, name="column"), name="value")

    def element_labels(self) -> np.ndarray:
        return self.labels[self.mask]

    def describe_clusters(self, peaks: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        return {"column": self.element_labels()[peaks], "size": sizes.astype(np.int64)}

    def geometry(self) -> Geometry:
        return {
            "labels": (("column",), self.labels),
            "mask": (("column",), self.mask.astype(np.uint8)),
        }

    @classmethod
    def from_geometry(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["mask"].astype(bool), arrays["labels"])
