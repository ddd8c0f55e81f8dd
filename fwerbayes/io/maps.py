"""Read a single map that comes without its model."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, check_positive
from fwerbayes.io.data import listed_images, read_observations
from fwerbayes.io.images import ImageFile, exists, is_path, open_map
from fwerbayes.io.matrices import is_numpy_file, is_pconn
from fwerbayes.io.regions import read_region, read_values
from fwerbayes.io.surface_files import SurfaceReader, surface_space
from fwerbayes.io.tables import is_table_file, read_table
from fwerbayes.spaces import Space, Volume


@dataclass(frozen=True, eq=False)
class BareMap:
    """A value for each element. `has_gaps` says that some places had none.

    `image` is the opened file, for its header; None for an array or a table.
    """

    space: Space
    values: np.ndarray
    name: str
    left_out: dict[str, int]
    has_gaps: bool
    image: Any = None


def is_single_map(path: str) -> bool:
    """Whether a file holds one map, as opposed to a series of observations."""
    if not exists(path) or is_numpy_file(path) or is_pconn(path):
        return False
    if is_table_file(path):
        return listed_images(path) == [path] and len(read_table(path)) == 1
    image, name = open_map(path, "map")
    if surface := surface_space(image, name, None):
        return len(SurfaceReader(surface).maps(image, name)) == 1
    return ImageFile.open(image).n_volumes == 1


def _whole_space(source: Any, image: Any, name: str, mesh: Any) -> Space:
    if surface := surface_space(image, name, mesh):
        return surface
    return Volume.like(image, np.ones(ImageFile.open(source, "map").shape, bool))


def _is_table(source: Any) -> bool:
    return is_table_file(source) or isinstance(source, pd.Series | pd.DataFrame)


def _read_numbers(source: Any, name: str, mask: Any, mesh: Any) -> BareMap:
    if isinstance(source, pd.Series):
        source = pd.DataFrame([source.to_numpy()], columns=source.index)
    elif not _is_table(source):
        if not all(isinstance(value, Real) for value in np.asarray(source, object).flat[:1]):
            raise InputError("Give one map at a time: an image, its path or an array of numbers.")
        source = source if np.asarray(source, object).ndim > 1 else [source]
    data = read_observations(source, mask=mask, zeros="data", mesh=mesh)
    if data.count != 1:
        raise InputError(
            f"{name} has {data.count} rows. Give one map, or fit a model to the rows with fb.fit "
            "and give that."
        )
    values = data.values(0, data.space.n_elements)[0]
    return BareMap(data.space, values, name, data.left_out, has_gaps=False)


def _read_image(source: Any, role: str, mask: Any, mesh: Any) -> BareMap:
    image, name = open_map(source, role)
    space = _whole_space(source, image, name, mesh)
    values = read_values(space, source)
    # NaN is an image's other way to mark its background, so only a mask makes it a loss.
    asked = ~np.isnan(values) if mask is None else read_region(space, mask, "mask")
    kept = asked & np.isfinite(values)
    lost = int(asked.sum() - kept.sum())
    has_gaps = bool(lost) or (mask is None and not kept.all())
    left_out = {"NaN or infinite": lost}
    return BareMap(space.subset(kept), values[kept], name, left_out, has_gaps, image)


def read_map(source: Any, role: str, *, mask: Any = None, mesh: Any = None) -> BareMap:
    """`source` is an image or its path, a flat array, a Series or a table with one row.

    Without a mask, 0 is the background of a volume or a surface. Within a mask, and in a table,
    it is a value.
    """
    if isinstance(source, list | tuple) and len(source) == 1 and is_path(source[0]):
        source = source[0]
    if _is_table(source) or isinstance(source, np.ndarray | list | tuple):
        found = _read_numbers(source, str(source) if is_path(source) else f"The {role}", mask, mesh)
    else:
        found = _read_image(source, role, mask, mesh)
    if mask is None and found.space.kind != "columns" and not found.values.all():
        kept = found.values != 0
        space, values = found.space.subset(kept), found.values[kept]
        found = replace(found, space=space, values=values, has_gaps=True)
    if not found.values.size:
        raise InputError(f"{found.name} holds no values to test. Check the map and any mask.")
    return found


def values_at(space: Space, source: Any, role: str) -> np.ndarray:
    """One value for each element, from a number or a map. Tables are matched by column name."""
    if isinstance(source, Real):
        return np.full(space.n_elements, check_positive(role, source))
    if space.kind == "columns" and _is_table(source):
        table = read_map(source, role)
        named = pd.Series(table.values, table.space.element_labels())
        return named.reindex(space.element_labels()).to_numpy()
    try:
        return read_values(space, source)
    except InputError as error:
        raise InputError(f"{role} must be a number or a map. {error}") from None
