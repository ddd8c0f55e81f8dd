"""A user's own graph of which elements are neighbours."""

import os
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

from fwerbayes.errors import InputError
from fwerbayes.io.images import is_path
from fwerbayes.io.matrices import Matrix, read_matrix
from fwerbayes.io.observations import Inventory, Observations
from fwerbayes.spaces import Columns, Graph, Samples, Space, Surface
from fwerbayes.spaces.graphs import NO_LINKS


def _load_sparse(source: Any) -> Any:
    try:
        return sparse.load_npz(Path(source).expanduser())
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. Check the path.") from None
    except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile):
        raise InputError(
            f"{source} is damaged, or holds no sparse matrix. Write it with scipy.sparse.save_npz."
        ) from None


def _chain(length: int) -> Any:
    return sparse.eye_array(length, k=1)


def _can_link(space: Space) -> bool:
    has_no_mesh = isinstance(space, Surface) and space.neighbours(6) is None
    return has_no_mesh or isinstance(space, Columns | Samples)


def unlinked(space: Space) -> Space:
    """A space without neighbours as a graph, in which each element is a cluster of its own."""
    return _with_links(space, NO_LINKS) if space.neighbours(6) is None else space


def _with_links(space: Any, links: np.ndarray) -> Space:
    is_table = isinstance(space, Columns)
    return Graph(space.mask, space.labels, links) if is_table else replace(space, links=links)


@dataclass(frozen=True, eq=False)
class Adjacency:
    """The `values` of `matrix` may be sparse. Any that is not 0 joins its row and its column."""

    matrix: Matrix

    @classmethod
    def read(cls, source: Any) -> Self:
        if is_path(source) and os.fspath(source).lower().endswith(".npz"):
            found = Matrix(os.fspath(source), _load_sparse(source))
        elif sparse.issparse(source):
            found = Matrix("the adjacency", source)
        else:
            found = read_matrix(source, "adjacency")
        shape = found.values.shape
        if len(shape) != 2 or shape[0] != shape[1]:
            raise InputError(
                f"The shape of {found.name} is {shape}. Give a square adjacency matrix, with a row "
                "and a column for each element."
            )
        entries = sparse.coo_array(found.values)
        if not (entries.data >= 0).all():
            raise InputError(
                f"There are negative or missing values in {found.name}. Give an adjacency matrix "
                "with 1 for neighbours and 0 for the rest."
            )
        if entries.nnz >= shape[0] * (shape[0] - 1) > 6 and np.ptp(entries.data.astype(float)):
            raise InputError(
                f"The values in {found.name} would make all elements neighbours. If they are "
                "distances or weights, threshold them to 0 and 1."
            )
        return cls(found)

    def _links(self, space: Space) -> np.ndarray:
        found, shape = self.matrix, space.mask.shape
        labels = space.labels if isinstance(space, Columns) else None
        if labels is not None and labels.dtype.kind not in "UO":
            # Numbers, such as an atlas's codes, are names where the adjacency has the same ones.
            own = [] if found.labels is None else found.labels.tolist()
            labels = labels if set(map(str, own)) == set(map(str, labels)) else None
        joined = sparse.csr_array(found.in_order(labels, "the data") != 0).astype(np.float32)
        if joined.shape[0] == shape[-1]:
            # As in MNE: along every earlier axis, a sample touches the one before and after.
            for length in shape[-2::-1]:
                joined = sparse.kronsum(joined, _chain(length))
        if joined.shape[0] != space.mask.size:
            last = f", or one for each of the {shape[-1]:,} of the last axis" * (len(shape) > 1)
            raise InputError(
                f"There are {found.values.shape[0]:,} rows in {found.name}, but the data have "
                f"{space.mask.size:,} {space.nouns}. Give an adjacency with a row for each, "
                f"masked or not{last}."
            )
        return np.column_stack(sparse.triu(joined + joined.T, 1).nonzero()).astype(np.int32)

    def added_to(self, inventory: Inventory) -> Inventory:
        def read(keep: np.ndarray) -> Observations:
            found = inventory.read(keep)
            if not _can_link(found.space):
                raise InputError(
                    f"The {found.space.nouns} of {inventory.sources[0]} have neighbours of their "
                    "own. Leave the adjacency out, or give the data as an array."
                )
            return replace(found, space=_with_links(found.space, self._links(found.space)))

        return replace(inventory, read=read, streaming=None)
