"""Read a matrix for each observation: connectomes, or samples such as times by sensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.io.arrays import open_array, unmasked
from fwerbayes.io.images import check_distinct, is_path
from fwerbayes.io.matrices import Matrix, read_matrix
from fwerbayes.io.observations import Inventory
from fwerbayes.spaces import Columns, Connectome, ParcelConnectome, Samples, Space
from fwerbayes.spaces.cifti import scalar_image
from fwerbayes.spaces.graphs import NO_LINKS

# The two triangles may differ by this share of the largest value, as float32 sums do.
_ROUNDING = 1e-5


def _filled_triangle(stack: np.ndarray) -> np.ndarray | None:
    """The stack with its values above the diagonal, if the other half of each matrix is blank."""
    below = np.tri(stack.shape[1], k=-1, dtype=bool)
    for view in stack, stack.transpose(0, 2, 1):
        if not any(np.nan_to_num(matrix[below]).any() for matrix in view):
            return view
    return None


def _edges(stack: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """(observations x edges). The diagonal, which is often infinite, is passed over."""
    above, halves = Connectome.all_edges(labels.size), _filled_triangle(stack)
    edges = np.empty((len(stack), int(above.sum())), stack.dtype)
    for row, matrix in enumerate(stack if halves is None else halves):
        edges[row] = matrix[above]
        if halves is not None:
            continue
        upper, lower = edges[row].astype(float), matrix.T[above].astype(float)
        slack = _ROUNDING * np.abs(upper[np.isfinite(upper)]).max(initial=0)
        for edge in np.flatnonzero(~np.isclose(upper, lower, 0, slack, equal_nan=True))[:1]:
            a, b = labels[np.argwhere(above)[edge]]
            raise InputError(
                f"{names[row]} is not symmetric: it has {upper[edge]:g} from region {a} to {b}, "
                f"and {lower[edge]:g} back. Average the two triangles, or give each directed edge "
                "a column of an (observations x edges) array."
            )
    return edges


def _has_numbered_regions(stack: np.ndarray) -> bool:
    """Whether the first row and column of every matrix hold the same rising whole numbers."""
    top = stack[0, 0, 1:].astype(float)
    if top.size < 3 or not np.isfinite(top).all() or (top % 1).any() or (np.diff(top) <= 0).any():
        return False
    return bool((stack[:, 0, 1:] == top).all() and (stack[:, 1:, 0] == top).all())


def _connectome(stack: np.ndarray, first: Matrix, names: Sequence[str]) -> tuple[np.ndarray, Space]:
    shape, labels = stack.shape[1:], first.labels
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] < 2:
        raise InputError(
            f"Each observation of {first.name} has the shape {shape}. Give connectomes as "
            "(observations x regions x regions); other arrays with an adjacency, or as "
            "(observations x elements); and volumes as a nibabel image."
        )
    if labels is None and _has_numbered_regions(stack):
        stack, labels = stack[:, 1:, 1:], stack[0, 0, 1:].astype(np.int64)
    labels = np.arange(stack.shape[1]) if labels is None else labels
    edges, mask = _edges(stack, labels, names), Connectome.all_edges(labels.size)
    if first.parcels is None:
        return edges, Connectome(mask, labels)
    template = scalar_image(np.zeros((1, labels.size), np.uint8), first.parcels).to_bytes()
    return edges, ParcelConnectome(mask, labels, template)


def _flattened(
    stack: np.ndarray, first: Matrix, names: Sequence[str], has_adjacency: bool
) -> tuple[np.ndarray, Space]:
    if stack.dtype.kind not in "biuf" or not stack.size:
        raise InputError(f"{first.name} has the type {stack.dtype}. Give real numbers.")
    flat, whole = stack.reshape(len(stack), -1), np.ones(stack.shape[1:], bool)
    if whole.ndim < 2:
        return flat, Columns(whole.ravel(), np.arange(whole.size))
    if has_adjacency and first.parcels is None:
        return flat, Samples(whole, NO_LINKS)
    return _connectome(stack, first, names)


def open_stack(data: Matrix, reading: dict[str, Any], has_adjacency: bool) -> Inventory:
    """For one array whose first axis is the observations. `reading` is for `read_array`."""
    names = [f"Matrix {row + 1} of {data.name}" for row in range(len(data.values))]
    matrix, space = _flattened(unmasked(data.values), data, names, has_adjacency)
    return open_array(matrix, space, data.name, reading)


def open_matrices(
    sources: Sequence[Any], reading: dict[str, Any], has_adjacency: bool
) -> Inventory:
    """For a file or a table for each observation. Named regions may come in any order."""
    on_disk = all(map(is_path, sources))
    if on_disk:
        check_distinct(sources)
    first = read_matrix(sources[0], "matrix at position 1")
    parts, names = [first.values], [first.name]
    for position, source in enumerate(sources[1:], 2):
        found = read_matrix(source, f"matrix at position {position}")
        if found.values.shape != first.values.shape or (found.labels is None) != (
            first.labels is None
        ):
            raise InputError(
                f"{found.name} has {_described(found)}, but {first.name} has {_described(first)}. "
                "Give matrices of one atlas, in one form."
            )
        parts.append(found.in_order(first.labels, first.name))
        names.append(found.name)
    matrix, space = _flattened(np.stack(parts), first, names, has_adjacency)
    read = open_array(matrix, space, "the matrices", reading).read
    return Inventory.of_sources(names, (1,) * len(names), read, on_disk)


def _described(matrix: Matrix) -> str:
    return f"the shape {matrix.values.shape} and {'no ' * (matrix.labels is None)}names"
