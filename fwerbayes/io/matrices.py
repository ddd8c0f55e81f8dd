"""One array from a text file, a NumPy file or a CIFTI pconn, with the names of its rows."""

import io
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.cifti2 import ParcelsAxis

from fwerbayes.errors import InputError, listing, read_text
from fwerbayes.io.images import is_path, load_image, reading
from fwerbayes.io.tables import is_table_file, numeric_matrix, read_table


@dataclass(frozen=True, eq=False)
class Matrix:
    """`labels` names the columns, if anything does. `parcels` is the axis of a pconn."""

    name: str
    values: np.ndarray
    labels: np.ndarray | None = None
    parcels: Any = None

    def in_order(self, labels: np.ndarray | None, other: str) -> np.ndarray:
        """The values, with the regions in the order in which `other` has these `labels`."""
        if labels is None or self.labels is None or np.array_equal(self.labels, labels):
            return self.values
        own = pd.Index(self.labels)
        if own.has_duplicates or sorted(map(str, own)) != sorted(map(str, labels)):
            odd = sorted({*map(str, own)} ^ {*map(str, labels)}) or own[own.duplicated()]
            raise InputError(
                f"{self.name} and {other} differ in their regions: {listing(odd, 4)}. Give "
                "matrices of one atlas."
            )
        order = own.astype(str).get_indexer([*map(str, labels)])
        is_square = self.values.shape == (order.size,) * 2
        return self.values[np.ix_(order, order)] if is_square else self.values[:, order]


def is_numpy_file(source: Any) -> bool:
    return is_path(source) and os.fspath(source).lower().endswith(".npy")


def is_pconn(source: Any) -> bool:
    if isinstance(source, nib.Cifti2Image):
        kinds = [each.indices_map_to_data_type for each in source.header.matrix]
        return source.ndim == 2 and set(kinds) == {"CIFTI_INDEX_TYPE_PARCELS"}
    return is_path(source) and os.fspath(source).lower().endswith(".pconn.nii")


def is_matrix_file(source: Any) -> bool:
    return is_numpy_file(source) or is_pconn(source) or is_table_file(source)


def load_numpy(source: Any) -> np.ndarray:
    try:
        with Path(source).expanduser().open("rb") as file:
            return np.lib.format.read_array(file)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. Check the path.") from None
    except (ValueError, EOFError):
        raise InputError(
            f"{source} is damaged, or is not an array of numbers. Write it with numpy.save."
        ) from None


def _of_frame(frame: pd.DataFrame, name: str) -> Matrix:
    """The rows' names, as the index or a first column, must be those of the columns."""
    if frame.shape[1] == len(frame) + 1 and isinstance(frame.columns[0], str):
        frame = frame.set_index(frame.columns[0])
    labels = np.array([*map(str, frame.columns)])
    if frame.shape[1] == len(frame) and not frame.index.equals(pd.RangeIndex(len(frame))):
        rows = pd.Index(frame.index.astype(str))
        if rows.is_unique and set(rows) == set(labels):
            frame = frame.iloc[rows.get_indexer(labels)]
    is_numbered = labels.tolist() == [*map(str, range(labels.size))]
    return Matrix(name, numeric_matrix(frame, name), None if is_numbered else labels)


def _of_text(source: Any) -> Matrix:
    name, text = os.fspath(source), read_text(Path(source).expanduser())
    # A bare square of numbers is the usual case, and needs none of a table's slow checks.
    if text.strip():
        with suppress(ValueError):
            values = np.loadtxt(io.StringIO(text), delimiter="," if "," in text else None, ndmin=2)
            if values.shape[0] == values.shape[1]:
                return Matrix(name, values)
    return _of_frame(read_table(source), name)


def _of_pconn(source: Any, role: str) -> Matrix:
    image, name = load_image(source, role)
    with reading(name):
        axes = [image.header.get_axis(index) for index in range(image.ndim)]
        if len(axes) != 2 or not isinstance(axes[0], ParcelsAxis) or axes[0] != axes[1]:
            raise InputError(f"{name} does not have the same parcels on both axes. Give a pconn.")
        return Matrix(name, np.asarray(image.dataobj).copy(), np.array(axes[0].name), axes[0])


def read_matrix(source: Any, role: str) -> Matrix:
    if is_pconn(source):
        return _of_pconn(source, role)
    if is_table_file(source):
        return _of_text(source)
    if isinstance(source, pd.DataFrame):
        return _of_frame(source, f"the {role}")
    name = os.fspath(source) if is_path(source) else f"the {role}"
    values = load_numpy(source) if is_numpy_file(source) else np.asarray(source)
    if values.dtype.kind not in "biuf":
        raise InputError(
            f"Cannot read {name} as a matrix. Give numbers, as an array, a .npy, .csv, .tsv or "
            ".txt file, or a .pconn.nii."
        )
    return Matrix(name, values)
