"""Read maps on surfaces into observations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.io.arrays import read_array
from fwerbayes.io.images import check_distinct, is_path
from fwerbayes.io.meshes import read_meshes
from fwerbayes.io.observations import (
    SUGGESTED_COVERAGE,
    Inventory,
    Observations,
    check_observation_count,
    least_count,
)
from fwerbayes.io.regions import read_region
from fwerbayes.io.surface_files import SurfaceReader, one_surface
from fwerbayes.io.zeros import BACKGROUND, measured_zeros, patches_of
from fwerbayes.spaces import Surface
from fwerbayes.spaces.grayordinates import Grayordinates
from fwerbayes.spaces.meshes import LEFT, RIGHT
from fwerbayes.spaces.surface_formats import Gifti, Hemispheres

# A patch of zeros that covers this share of all places is a gap in coverage.
_GAP_SHARE = 0.01


def _background(row: np.ndarray, empty: np.ndarray, adjacency: Any) -> np.ndarray:
    """A closed surface has no outside. Its background is what is `empty` in every map, such as
    the medial wall, with NaN, the zeros that touch these, and any large patch of zeros.
    """
    zero, outside = (row == 0) & ~empty, empty | np.isnan(row)
    if not zero.any():
        return zero
    patches = patches_of(zero | outside, adjacency)
    gaps = np.bincount(patches) >= max(_GAP_SHARE * row.size, 2)
    gaps[patches[outside]] = True
    return zero & gaps[patches]


def _uncovered(matrix: np.ndarray, space: Surface, empty: np.ndarray, zeros: str) -> np.ndarray:
    """Where each map has a zero that means "no data"."""
    zero = (matrix == 0) & ~empty & (zeros != "data")
    if zeros == "missing" or not zero.any():
        return zero
    if (neighbours := space.neighbours(6)) is None:
        return np.zeros_like(zero)
    adjacency, filled = neighbours.adjacency(), np.flatnonzero(~empty)
    for flags, row in zip(zero, matrix, strict=True):
        flags[:] = _background(row, empty, adjacency)
    if zeros == BACKGROUND:
        return zero
    found = measured_zeros(
        lambda i: matrix[i, filled].astype(np.float64),
        lambda i: zero[i, filled],
        [f"number {i + 1}" for i in range(len(matrix))],
        lambda: adjacency[filled][:, filled],
    )
    for i, measured in found.items():
        zero[i, filled[measured]] = False
    return zero


def _observations(
    matrix: np.ndarray, space: Surface, mask: Any, zeros: str, min_coverage: float
) -> Observations:
    empty, not_finite = np.ones(space.mask.size, bool), np.zeros(space.mask.size, np.int32)
    for row in matrix:
        empty &= (row == 0) | np.isnan(row)
        not_finite += ~np.isfinite(row)
    uncovered = _uncovered(matrix, space, empty, zeros)
    missing = not_finite + uncovered.sum(axis=0)
    # Without a mask, what no map covers is background, not a loss.
    asked = ~empty if mask is None else read_region(space, mask, "mask")
    valid = asked & ~empty & (len(matrix) - missing >= least_count(min_coverage, len(matrix)))
    if not valid.any():
        worst = int(np.argmin([np.count_nonzero(np.isfinite(row) & (row != 0)) for row in matrix]))
        raise InputError(
            f"No {space.noun} has data in every map. The emptiest is number {worst + 1}. Leave it "
            "out, check the mask, or use zeros='data' if zeros are measurements."
        )
    left_out = {
        "NaN or infinite": int((asked & ~valid & (not_finite > 0)).sum()),
        "not covered by every image": int(
            (asked & ~valid & (not_finite == 0) & (missing > 0)).sum()
        ),
        "constant": int((asked & empty & (missing == 0)).sum()),
    }
    lost = asked & ~empty & ~valid
    gaps = tuple((uncovered[:, lost] | ~np.isfinite(matrix[:, lost])).sum(axis=1).tolist())
    space = replace(space, coverage=((len(matrix) - missing) * ~empty).astype(np.int32))
    to_gain = np.sum(len(matrix) - missing[lost] >= least_count(SUGGESTED_COVERAGE, len(matrix)))
    matrix = np.where(uncovered, np.nan, matrix) if uncovered[:, valid].any() else matrix
    found = read_array(matrix, space, valid, "data", "", min_coverage=min_coverage)
    return replace(found, left_out=left_out, gaps=gaps, to_gain=int(to_gain))


def _stacked(parts: list[np.ndarray]) -> np.ndarray:
    """Like concatenate, but each part is let go once copied, so the data are held only once."""
    if len(parts) == 1:
        return parts[0]
    dtype = np.result_type(*{part.dtype for part in parts})
    matrix = np.empty((sum(map(len, parts)), parts[0].shape[1]), dtype)
    stop = len(matrix)
    while parts:
        part = parts.pop()
        matrix[stop - len(part) : stop] = part
        stop -= len(part)
    return matrix


def open_surfaces(
    sources: Sequence[Any],
    first: tuple[Any, str],
    space: Surface,
    mask: Any,
    zeros: str,
    *,
    min_coverage: float = 1.0,
) -> Inventory:
    """`first` is the first source's image and name: to open a GIFTI file is to read all of it."""
    reader, in_memory = SurfaceReader(space), isinstance(space, Hemispheres)
    parts: list[np.ndarray] = []
    names, count = [], 0
    for position, source in enumerate(sources, 1):
        role = f"image at position {position}"
        maps, name = reader.read(source, role) if parts else (reader.maps(*first), first[1])
        parts.append(maps)
        names.append(name)
        check_observation_count(count := count + len(maps))
    if not in_memory:
        check_distinct(sources)
    sizes, matrix = tuple(map(len, parts)), _stacked(parts)

    def read(keep: np.ndarray) -> Observations:
        kept = matrix if keep.all() else matrix[keep]
        return _observations(kept, space, mask, zeros, min_coverage)

    on_disk = not in_memory and all(is_path(s) or s.get_filename() for s in sources)
    return Inventory.of_sources(names, sizes, read, on_disk)


def space_of_meshes(mesh: Any, n_columns: int) -> Surface:
    """For columns that are a mesh's vertices, or the left's and then the right's."""
    meshes = read_meshes(mesh)
    if len(meshes) != 2:
        return Gifti.whole(one_surface(n_columns, "", meshes))
    left = next((m for m in meshes if m.structure == LEFT), None) or next(
        (m for m in meshes if m.structure != RIGHT), meshes[0]
    )
    n_vertices = {LEFT: left.areas.size, RIGHT: max(n_columns - left.areas.size, 0)}
    return Hemispheres.whole(Grayordinates.of_surfaces(n_vertices, meshes))
