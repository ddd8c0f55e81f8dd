"""The columns of an array or table, as elements with no neighbours."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, listing
from fwerbayes.spaces.base import Geometry, Observations, Space, precision_of
from fwerbayes.spaces.tables import id_column, numeric_matrix, write_table


@dataclass(frozen=True, eq=False)
class Columns(Space):
    """`labels` names every column of the input; `mask` says which are analysed."""

    kind = "columns"
    noun = "column"
    suffix = ".tsv"

    labels: np.ndarray
    mask: np.ndarray

    @property
    def n_elements(self) -> int:
        return int(np.count_nonzero(self.mask))

    def subset(self, keep: np.ndarray) -> Self:
        mask = self.mask.copy()
        mask[self.mask] = keep
        return replace(self, mask=mask)

    def neighbours(self, connectivity: int) -> None:
        return None

    def image(self, values: np.ndarray, background: float = 0.0) -> pd.Series:
        whole = np.full(self.mask.size, background, np.float64)
        whole[self.mask] = values
        return pd.Series(whole, pd.Index(self.labels, name="column"), name="value")

    def write(self, image: pd.Series, path: Path) -> None:
        write_table(image.reset_index(), path)

    def select(self, region: Any) -> np.ndarray:
        wanted = np.atleast_1d(np.asarray(region))
        flags = wanted.dtype == bool or (wanted.size > 2 and set(wanted.tolist()) <= {0, 1})
        if flags and wanted.shape == self.mask.shape:
            inside = wanted.astype(bool)
        elif not flags and np.isin(wanted, self.labels).all():
            inside = np.isin(self.labels, wanted)
        else:
            raise InputError(
                f"Cannot select {listing(wanted, 3)} from the data's columns. Give their names, "
                f"or {self.mask.size} values that are each true or false."
            )
        if not inside[self.mask].any():
            raise InputError("The mask or region holds none of the analysed columns.")
        return inside[self.mask]

    def values_of(self, source: Any) -> np.ndarray:
        values = np.asarray(source)
        if values.shape != self.mask.shape or values.dtype.kind not in "biuf":
            raise InputError(f"Give {self.mask.size} numbers, one for each column of the data.")
        return values[self.mask].astype(np.float64)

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
        return cls(arrays["labels"], arrays["mask"].astype(bool))


def read_array(
    data: Any,
    mask: Any,
    zeros: str,
    name: str = "an array",
    space: Space | None = None,
) -> Observations:
    """The array is not copied. With a `space`, its columns are that space's elements."""
    try:
        matrix = np.ma.filled(data.astype(float), np.nan) if np.ma.isMA(data) else np.asarray(data)
    except ValueError:
        raise InputError("The rows of the data differ in length. Give a full matrix.") from None
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.size:
        raise InputError(
            f"The data have the shape {matrix.shape} and the type {matrix.dtype}. Give numbers "
            "as (observations x elements), or wrap volumes in a nibabel image."
        )
    space = space or Columns(np.arange(matrix.shape[1]), np.ones(matrix.shape[1], bool))
    asked = np.ones(matrix.shape[1], bool) if mask is None else space.select(mask)
    finite, covered = asked.copy(), asked.copy()
    for row in matrix:
        finite &= np.isfinite(row)
        if zeros == "missing":
            covered &= row != 0
    kept = np.flatnonzero(finite & covered)
    if not kept.size:
        worst = int(np.argmin([np.isfinite(row).sum() for row in matrix]))
        raise InputError(
            f"Every column of {name} has a missing value; row {worst + 1} has the most. "
            "Fill them in or leave those rows out."
        )

    def columns(start: int, stop: int) -> np.ndarray:
        chosen = slice(start, stop) if kept.size == asked.size else kept[start:stop]
        return np.array(matrix[:, chosen], np.float64, order="C")

    left_out = {
        "NaN or infinite": int((asked & ~finite).sum()),
        "zero in some row": int((finite & ~covered).sum()),
    }
    space, precision = space.subset(finite & covered), precision_of(matrix.dtype)
    return Observations(space, len(matrix), columns, precision, (name,), left_out=left_out)


def read_frame(frame: pd.DataFrame, mask: Any, zeros: str, name: str) -> Observations:
    """A table of measures. An id column, or an index of names, identifies the rows."""
    identifier, ids = id_column(frame), None
    if identifier is not None:
        ids, frame = tuple(map(str, frame[identifier])), frame.drop(columns=identifier)
    elif id_column(frame.index.to_frame()) or pd.api.types.is_string_dtype(frame.index):
        ids = tuple(map(str, frame.index))
    labels = np.asarray(frame.columns)
    labels = labels if labels.dtype.kind == "i" else np.array([*map(str, labels)])
    space = Columns(labels, np.ones(labels.size, bool))
    return replace(read_array(numeric_matrix(frame, name), mask, zeros, name, space), ids=ids)
