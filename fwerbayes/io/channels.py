"""Quantities that go with the data, element by element: variances and voxelwise covariates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fwerbayes.errors import InputError, listing
from fwerbayes.io.matrices import Matrix
from fwerbayes.io.observations import Inventory, Observations
from fwerbayes.spaces import Columns, Connectome, Space, Volume
from fwerbayes.spaces.overlap import same_grid

_CHUNK_VALUES = 2**18


def by_element(observations: Observations) -> np.ndarray:
    """The values as (elements x observations), in float32 where that loses nothing."""
    count, n = observations.space.n_elements, observations.count
    values, step = np.zeros((count, n), np.float32), max(_CHUNK_VALUES // n, 256)
    for start in range(0, count, step):
        block = observations.values(start, min(start + step, count))
        with np.errstate(over="ignore"):
            if values.itemsize == 4 and (np.abs(block - block.astype(np.float32)) > 0).any():
                values = values.astype(np.float64)
        values[start : start + step] = block.T
    return values


def _column_positions(space: Columns, other: Columns, name: str) -> np.ndarray:
    ours, theirs = space.labels, other.labels
    is_numbered = any(np.array_equal(each, np.arange(each.size)) for each in (ours, theirs))
    if is_numbered and ours.size != theirs.size:
        raise InputError(
            f"There are {theirs.size:,} columns in {name}, but {ours.size:,} in the data. Give one "
            "for each."
        )
    ours, theirs = ours.astype(str), theirs.astype(str)  # A file's header makes numbers text.
    if np.array_equal(ours, theirs) or (is_numbered and set(ours) != set(theirs)):
        return np.flatnonzero(space.mask)
    known = {label: position for position, label in enumerate(theirs.tolist())}
    if lacking := [label for label in ours[space.mask].tolist() if label not in known]:
        raise InputError(f"{name} lacks the data's columns {listing(lacking, 4)}. Add them.")
    return np.array([known[label] for label in ours[space.mask].tolist()])


def _edge_positions(space: Connectome, other: Connectome, name: str) -> np.ndarray:
    """For the same regions in another order."""
    numbers = np.arange(other.mask.size).reshape(other.mask.shape)
    above = Matrix(name, np.minimum(numbers, numbers.T), other.labels)
    return above.in_order(space.labels, "the data")[space.mask]


def _rows_in(other: Space, space: Space, name: str) -> tuple[np.ndarray, np.ndarray]:
    """For each element of `space`, its position on the grid and its number in `other`, or -1."""
    is_same_size = space.mask.shape == other.mask.shape
    if isinstance(space, Columns) and isinstance(other, Columns):
        positions = _column_positions(space, other, name)
    elif same_grid(space, other):
        positions = np.flatnonzero(space.mask)
    elif isinstance(space, Connectome) and isinstance(other, Connectome) and is_same_size:
        positions = _edge_positions(space, other, name)
    else:
        shapes = f"{other.mask.shape} {other.nouns} against {space.mask.shape} {space.nouns}"
        where = "they lie elsewhere" if is_same_size else shapes
        raise InputError(
            f"{name} is on another grid than the data: {where}. Resample it to theirs."
        )
    numbers = np.where(other.mask.ravel(), np.cumsum(other.mask) - 1, -1)
    return positions, numbers[positions]


def read_channel(inventory: Inventory, order: np.ndarray, space: Space) -> np.ndarray:
    """The maps at the positions `order`, as (elements of `space` x observations); NaN for none."""
    used, order = np.unique(order, return_inverse=True)
    other = inventory.read(np.isin(np.arange(inventory.count), used))
    positions, rows = _rows_in(other.space, space, other.sources[0])
    values = by_element(other)
    values = values if np.array_equal(rows, np.arange(len(values))) else values[rows]
    values[rows < 0] = np.nan
    if isinstance(other.space, Volume) and other.space.coverage is not None:
        # The reader drops a voxel that is 0 in every image, even where zeros are data.
        values[(rows < 0) & (other.space.coverage.ravel()[positions] == used.size)] = 0
    return values if np.array_equal(order, np.arange(order.size)) else values[:, order]


def check_variances(variances: np.ndarray, names: Sequence[str], space: Space) -> None:
    """A variance of 0 stands for no data, as in FSL's maps, and becomes NaN."""
    negative = np.count_nonzero(variances < 0, axis=0)
    if negative.any():
        worst = int(negative.argmax())
        raise InputError(
            f"The variances of {names[worst]} are negative at {negative[worst]:,} of the "
            f"{space.nouns}, down to {np.nanmin(variances[:, worst]):.3g}. Give maps of variances, "
            "such as FSL's varcopes; if they were resampled, use linear interpolation."
        )
    variances[variances == 0] = np.nan


def of_elements(observations: Observations, values: np.ndarray, keep: np.ndarray) -> Observations:
    """Some elements of `values`, which `by_element` gave."""
    kept = np.flatnonzero(keep)

    def columns(start: int, stop: int) -> np.ndarray:
        return np.array(values[kept[start:stop]].T, np.float64, order="C")

    return replace(observations, space=observations.space.subset(keep), values=columns)
