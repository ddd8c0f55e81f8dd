"""Masks, regions and single maps, as values at the elements of a space."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from fwerbayes.errors import InputError, listing
from fwerbayes.io.images import ImageFile, is_path, reading
from fwerbayes.io.matrices import read_matrix
from fwerbayes.io.meshes import structure_in_name
from fwerbayes.io.spheres import Sphere, positions_mm, sample_nearest
from fwerbayes.io.surface_files import SurfaceReader, check_hemisphere
from fwerbayes.spaces import Cells, Columns, Connectome, Space, Surface, Volume
from fwerbayes.spaces.volume import in_mm


def _freesurfer_label(space: Surface, path: Any) -> np.ndarray:
    with reading(str(path)):
        vertices = np.atleast_1d(nib.freesurfer.read_label(Path(path).expanduser()))
    if space.grayordinates.names.size > 1 or vertices.max(initial=0) >= space.mask.size:
        raise InputError(f"{path} is a label of another surface. Give one of the data's mesh.")
    check_hemisphere(space, structure_in_name(path), str(path))
    return np.isin(space.grayordinates.vertices, vertices)


def _read(space: Space, source: Any, role: str) -> tuple[np.ndarray, str]:
    """Values in the shape of the space's mask, or one for each element; and a name."""
    if isinstance(space, Cells):
        labels = space.labels if isinstance(space, Connectome) and space.is_named else None
        source = read_matrix(source, role).in_order(labels, "the data")
        if isinstance(space, Connectome) and source.shape == space.mask.shape:
            source = np.where(source == 0, source.T, source)  # Either triangle will do.
    if isinstance(source, np.ndarray | list) or not isinstance(space, Volume | Surface):
        values = np.asarray(source)
        shapes = space.mask.shape, (space.n_elements,)
        if values.shape not in shapes or values.dtype.kind not in "biuf":
            raise InputError(
                f"The {role} has the shape {values.shape} and the type {values.dtype}. Give it in "
                f"the data's format, or as numbers of the shape {space.mask.shape}."
            )
        return values, f"The {role}"
    if isinstance(space, Volume):
        opened = ImageFile.open(source, role)
        if role == "region":
            # A region is a place in mm, whereas a mask or map on another grid is a mix-up.
            volume, points = opened.single_volume(), np.asarray(positions_mm(space))
            # A region that was made from the data's affine seldom has their unit.
            alike = np.allclose(affine := in_mm(opened.image.affine, space.unit), space.affine)
            return sample_nearest(volume, affine if alike else opened.affine, points), opened.name
        opened.check_grid(space.mask.shape, space.affine, "the data")
        return opened.single_volume(), opened.name
    if is_path(source) and Path(source).suffix == ".label":
        return _freesurfer_label(space, source), str(source)
    maps, name = SurfaceReader(space).read(source, role)
    if len(maps) != 1:
        raise InputError(f"{name} holds {len(maps)} maps. Give a file with a single one.")
    return maps[0], name


def _at_elements(space: Space, values: np.ndarray) -> np.ndarray:
    return values[space.mask] if values.shape == space.mask.shape else values


def read_values(space: Space, source: Any) -> np.ndarray:
    """One float64 for each element, from a map in the data's format."""
    return _at_elements(space, _read(space, source, "map")[0]).astype(np.float64)


def _named_columns(space: Columns, region: Any) -> np.ndarray:
    wanted = np.atleast_1d(np.asarray(region))
    flags = wanted.dtype == bool or (wanted.size > 2 and set(wanted.tolist()) <= {0, 1})
    if flags and wanted.shape == space.mask.shape:
        return wanted.astype(bool)
    if not flags and np.isin(wanted, space.labels).all():
        return np.isin(space.labels, wanted)
    raise InputError(
        f"Cannot select {listing(wanted, 3)} from the data's columns. Give their names, "
        f"or {space.mask.size} values that are each true or false."
    )


def _inside(values: np.ndarray, name: str, role: str) -> np.ndarray:
    """Above 0, unless the values say that something else may be meant."""
    positive = values[values > 0]
    top = float(positive.max(initial=0))
    # Resampling leaves specks of rounding around both 0 and 1.
    solid = positive[positive > 1e-6 * top]
    if not solid.size or solid.min() > 0.999 * top:
        return values > 1e-6 * top
    is_whole = not (positive % 1).any()
    is_scaled = top in (100, 255) and np.mean(positive == top) > 0.05 and np.unique(solid).size > 8
    if is_whole and not is_scaled:
        if role == "region":
            raise InputError(
                f"{name} holds the labels {listing(np.unique(solid).astype(int), 4)}, as an atlas "
                "does, and not one region. Give a mask of the label that you mean, as from "
                "nilearn.image.math_img('atlas == 3', atlas=...), or of 'atlas > 0' for all."
            )
    elif (0.9 < top < 1.5 and solid.min() < 0.5) or np.mean(solid < 0.05 * top) > 0.1 or is_whole:
        half = 0.5 if 0.9 < top < 1.5 else top / 2
        raise InputError(
            f"{name} has values from {solid.min():.2g} to {top:.3g}, as a mask does that was "
            f"resampled with interpolation or holds probabilities: {positive.size:,} are above 0, "
            f"and {np.sum(positive > half):,} above {half:.3g}. Threshold it to 0 and 1, as with "
            f"nilearn.image.binarize_img(mask, {half:.3g})."
        )
    return values > 0


def read_region(space: Space, source: Any, role: str = "region") -> np.ndarray:
    """Which elements lie in a mask or region."""
    if isinstance(source, Sphere):
        return source.select(space)
    source = _named_columns(space, source) if isinstance(space, Columns) else source
    values, name = _read(space, source, role)
    inside = _at_elements(space, _inside(values, name, role))
    if not inside.any():
        raise InputError(f"{name} holds none of the analysed {space.nouns}. Check it.")
    return inside
