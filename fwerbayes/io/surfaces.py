"""Read maps on surfaces into observations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, check_count
from fwerbayes.io.arrays import read_array, read_frame
from fwerbayes.io.images import check_distinct, is_path
from fwerbayes.io.meshes import read_meshes
from fwerbayes.io.observations import MAX_OBSERVATIONS, Observations
from fwerbayes.io.regions import read_region
from fwerbayes.io.surface_files import SurfaceReader, one_surface
from fwerbayes.spaces import Surface
from fwerbayes.spaces.grayordinates import Grayordinates
from fwerbayes.spaces.meshes import LEFT, RIGHT
from fwerbayes.spaces.surface_formats import Gifti, Hemispheres
from fwerbayes.topology import Sweeper

# A patch of zeros that covers this share of all places is a gap in coverage.
_GAP_SHARE = 0.01


def _is_counts(row: np.ndarray) -> bool:
    present = row[np.isfinite(row)]
    return bool(np.all((present >= 0) & (present % 1 == 0)))


def _uncovered(matrix: np.ndarray, space: Surface, empty: np.ndarray, zeros: str) -> np.ndarray:
    """How many maps have a zero that means "no data" at each place.

    A closed surface has no outside. Its background is what is `empty` in every map, such as the
    medial wall, and any large patch of zeros.
    """
    counts, sweeper = np.zeros(space.mask.size, np.int32), None
    if zeros == "data" or (zeros == "auto" and all(map(_is_counts, matrix))):
        return counts
    for row in matrix:
        zero = (row == 0) & ~empty
        if zeros == "auto" and zero.any():
            if sweeper is None:
                neighbours = space.neighbours(6)
                if neighbours is None:
                    break
                sweeper = Sweeper(neighbours)
            patches = sweeper.labels((zero | empty | np.isnan(row)).astype(np.int8))
            gaps = np.bincount(patches) >= max(_GAP_SHARE * row.size, 2)
            gaps[patches[empty | np.isnan(row)]] = True
            zero &= gaps[patches]
        counts += zero
    return counts


def _observations(matrix: np.ndarray, space: Surface, mask: Any, zeros: str) -> Observations:
    empty, not_finite = np.ones(space.mask.size, bool), np.zeros(space.mask.size, np.int32)
    for row in matrix:
        empty &= (row == 0) | np.isnan(row)
        not_finite += ~np.isfinite(row)
    missing = not_finite + _uncovered(matrix, space, empty, zeros)
    # Without a mask, what no map covers is background, not a loss.
    asked = ~empty if mask is None else read_region(space, mask, "mask")
    valid = asked & ~empty & (missing == 0)
    if not valid.any():
        worst = int(np.argmin([np.count_nonzero(np.isfinite(row) & (row != 0)) for row in matrix]))
        raise InputError(
            f"No {space.noun} has data in every map. The emptiest is number {worst + 1}. Leave it "
            "out, check the mask, or use zeros='data' if zeros are measurements."
        )
    left_out = {
        "NaN or infinite": int((asked & (not_finite > 0)).sum()),
        "not covered by every image": int((asked & (not_finite == 0) & (missing > 0)).sum()),
        "constant": int((asked & empty & (missing == 0)).sum()),
    }
    space = replace(space, coverage=((len(matrix) - missing) * ~empty).astype(np.int32))
    return replace(read_array(matrix, valid, "data", space=space), left_out=left_out)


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


def read_surfaces(
    sources: Sequence[Any], first: tuple[Any, str], space: Surface, mask: Any, zeros: str
) -> Observations:
    """`first` is the first source's image and name: to open a GIFTI file is to read all of it."""
    reader, kind = SurfaceReader(space), type(space)
    parts: list[np.ndarray] = []
    names, count = [], 0
    for position, source in enumerate(sources, 1):
        role = f"image at position {position}"
        maps, name = reader.read(source, role) if parts else (reader.maps(*first), first[1])
        parts.append(maps)
        names.append(name)
        count = check_count("The number of maps", count + len(parts[-1]), most=MAX_OBSERVATIONS)
    on_disk = [is_path(s) or (kind is not Hemispheres and s.get_filename()) for s in sources]
    if kind is not Hemispheres:
        check_distinct(sources)
    files = tuple(names) if all(on_disk) and count == len(sources) else None
    observations = _observations(_stacked(parts), space, mask, zeros)
    return replace(observations, sources=tuple(names), files=files)


def _space_of_meshes(mesh: Any, n_columns: int) -> Surface:
    meshes = read_meshes(mesh)
    if len(meshes) != 2:
        return Gifti.whole(one_surface(n_columns, "", meshes))
    left = next((m for m in meshes if m.structure == LEFT), None) or next(
        (m for m in meshes if m.structure != RIGHT), meshes[0]
    )
    n_vertices = {LEFT: left.areas.size, RIGHT: max(n_columns - left.areas.size, 0)}
    return Hemispheres.whole(Grayordinates.of_surfaces(n_vertices, meshes))


def read_vertex_array(data: Any, mask: Any, zeros: str, mesh: Any, name: str) -> Observations:
    """An array or table whose columns are a mesh's vertices, or the left's and then the right's."""
    reader = read_frame if isinstance(data, pd.DataFrame) else read_array
    whole = _space_of_meshes(mesh, reader(data, None, "data", name).space.mask.size)
    plain = reader(data, None if mask is None else read_region(whole, mask, "mask"), zeros, name)
    return replace(plain, space=whole.subset(plain.space.mask))
