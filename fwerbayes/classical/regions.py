"""The search region in units of the noise's smoothness."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fwerbayes.classical.densities import ROUGHNESS
from fwerbayes.classical.meshes import mesh_resels
from fwerbayes.classical.resels import estimate_fwhm, resel_counts, resel_size, squared_distances
from fwerbayes.errors import InputError, check_positive
from fwerbayes.models.base import Model
from fwerbayes.spaces import Space, Volume
from fwerbayes.spaces.surface import Surface


@dataclass(frozen=True)
class Region:
    """`fwhm` is in mm and `resels` holds R0 to R3.

    `resel_size` is one resel's extent; NaN where surfaces and voxels are mixed.
    """

    fwhm: np.ndarray
    resels: np.ndarray
    resel_size: float


# A model's residuals, or a stated FWHM in mm along each axis.
Smoothness = Model | np.ndarray


def check_fwhm(fwhm: Any) -> np.ndarray:
    widths = np.ravel(np.asarray(fwhm, object)).tolist()
    if len(widths) not in (1, 3):
        raise InputError(f"fwhm={fwhm!r} is not allowed. Give one width in mm, or one an axis.")
    return np.resize([check_positive("fwhm", width) for width in widths], 3)


def _of_lattice(
    whole: np.ndarray,
    searched: np.ndarray,
    voxel_sizes: np.ndarray,
    smoothness: Smoothness,
    rows: np.ndarray | None = None,
) -> Region:
    """The smoothness comes from the `whole` mask, since a small region says little about it."""
    if isinstance(smoothness, Model):
        residuals = smoothness.residuals if rows is None else smoothness.residuals[rows]
        widths = estimate_fwhm(residuals, whole, smoothness.df)
    else:
        widths = smoothness / voxel_sizes
    resels = resel_counts(searched, widths)
    dimension = int(np.flatnonzero(resels).max(initial=0))
    return Region(widths * voxel_sizes, resels, resel_size(searched, widths, dimension))


def _of_mesh(whole: Surface, searched: Surface, smoothness: Smoothness) -> Region:
    places, row_of = whole.grayordinates, np.cumsum(whole.mask) - 1

    def millimetres(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.linalg.norm(places.positions[first] - places.positions[second], axis=1)

    def resels(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if not isinstance(smoothness, Model):
            return millimetres(first, second) / smoothness[0]
        distances = squared_distances(smoothness.residuals, row_of[first], row_of[second])
        return np.sqrt(distances / ROUGHNESS)

    if not isinstance(smoothness, Model) and np.ptp(smoothness):
        raise InputError("A surface has no axes. Give fwhm as one width in mm.")
    inside = searched.mask & ~places.is_voxel
    counts = mesh_resels(places.triangles, inside, resels)
    if not counts[2]:
        return Region(np.full(1, np.nan), counts, np.nan)
    fwhm = np.sqrt(mesh_resels(places.triangles, inside, millimetres)[2] / counts[2])
    # A cluster's extent is in the mesh's vertex areas, which the user may have replaced.
    return Region(np.full(1, fwhm), counts, places.sizes[inside].sum() / counts[2])


def _of_surface(whole: Surface, searched: Surface, smoothness: Smoothness) -> Region:
    """The Euler characteristics of the cortex and of the voxels below it add up."""
    places, cortex = whole.grayordinates, _of_mesh(whole, searched, smoothness)
    below = np.flatnonzero(whole.mask & places.is_voxel)
    if not searched.mask[below].any():
        return cortex
    below = below[np.lexsort(places.voxels[below].T[::-1])]
    indices = tuple((places.voxels[below] - places.voxels[below].min(axis=0)).T)
    masks = np.zeros((2, *(index.max() + 1 for index in indices)), bool)
    masks[0][indices], masks[1][indices] = True, searched.mask[below]
    sizes, rows = np.full(3, np.sqrt(places.sizes[below[0]])), np.cumsum(whole.mask)[below] - 1
    voxels = _of_lattice(masks[0], masks[1], sizes, smoothness, rows)
    fwhm = cortex.fwhm if cortex.resels[2] else voxels.fwhm
    return Region(fwhm, cortex.resels + voxels.resels, np.nan)


def measure_region(whole: Space, searched: Space, smoothness: Smoothness | None) -> Region | None:
    """None if the smoothness is unknown, or if the elements have no neighbours."""
    if smoothness is None:
        return None
    if isinstance(whole, Volume) and isinstance(searched, Volume):
        return _of_lattice(whole.mask, searched.mask, whole.voxel_sizes, smoothness)
    if isinstance(whole, Surface) and isinstance(searched, Surface):
        has_mesh = not np.isnan(whole.grayordinates.sizes).any()
        if has_mesh:
            return _of_surface(whole, searched, smoothness)
    if not isinstance(smoothness, Model):
        raise InputError(f"fwhm needs a volume or a mesh, and these {whole.nouns} have neither.")
    return None
