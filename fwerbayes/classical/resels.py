"""Smoothness from residuals, and resel counts from a mask (Worsley et al. 1996)."""

import itertools

import numpy as np

# Neighbours that are less alike than this are as good as independent.
_LEAST_CORRELATION = 1e-3
_MOST_CORRELATION = 1 - 1e-9
_CHUNK_VALUES = 2**16


def _ends(grid: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The two ends of every edge along an axis."""
    before = (slice(None),) * axis
    return grid[(*before, slice(None, -1))], grid[(*before, slice(1, None))]


def _count_cells(mask: np.ndarray, axes: tuple[int, ...]) -> int:
    """The points, edges, faces or cubes along these axes that have every corner in the mask."""
    for axis in axes:
        mask = np.logical_and(*_ends(mask, axis))
    return int(np.count_nonzero(mask))


def resel_counts(mask: np.ndarray, fwhm: np.ndarray) -> np.ndarray:
    """R0 to R3 of a 3D mask, for a FWHM in voxels along each axis.

    An axis along which no two voxels touch does not count, so its FWHM may be NaN.
    """
    subsets = [axes for size in range(4) for axes in itertools.combinations(range(3), size)]
    cells = {axes: _count_cells(mask, axes) for axes in subsets}
    counts = np.zeros(4)
    for axes in subsets:
        if cells[axes]:
            signed = sum(
                (-1) ** (len(larger) - len(axes)) * count
                for larger, count in cells.items()
                if set(axes) <= set(larger)
            )
            counts[len(axes)] += signed / fwhm[list(axes)].prod()
    return counts


def resel_size(mask: np.ndarray, fwhm: np.ndarray, dimension: int) -> float:
    """The voxels in one resel, along the axes that make up most of the mask."""
    axes = max(itertools.combinations(range(3), dimension), key=lambda a: _count_cells(mask, a))
    return float(fwhm[list(axes)].prod())


def squared_distances(residuals: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between pairs of rows. Unlike a product, a difference stays precise for smooth data."""
    distances = np.empty(first.size)
    step = max(_CHUNK_VALUES // residuals.shape[1], 1)
    for start in range(0, first.size, step):
        chunk = slice(start, start + step)
        difference = residuals.take(first[chunk], axis=0)
        difference -= residuals.take(second[chunk], axis=0)
        distances[chunk] = np.einsum("ij,ij->i", difference, difference)
    return distances


def resels_per_step(squared_distance: np.ndarray, df: float) -> np.ndarray:
    """The resels between two places, from the squared distance of their unit-norm residuals."""
    r = np.clip(1 - squared_distance / 2, _LEAST_CORRELATION, _MOST_CORRELATION)
    # A sample correlation is too small by about this factor (Olkin and Pratt 1958).
    correlation = r * (1 + (1 - r * r) / (2 * (max(df, 3) - 1)))
    # Exact for a Gaussian kernel. A finite difference overstates a FWHM of 3 voxels by 4%.
    return np.sqrt(-np.log(correlation) / (2 * np.log(2)))


def estimate_fwhm(residuals: np.ndarray, mask: np.ndarray, df: float) -> np.ndarray:
    """The FWHM in voxels along each axis; NaN where no two voxels touch along it.

    `residuals` has a unit-norm row for each true voxel of `mask`, in C order.
    """
    rows = np.full(mask.shape, -1, np.int32)
    rows[mask] = np.arange(len(residuals))
    fwhm = np.full(3, np.nan)
    for axis in range(3):
        inside = np.logical_and(*_ends(mask, axis))
        if inside.any():
            first, second = (end[inside] for end in _ends(rows, axis))
            fwhm[axis] = 1 / resels_per_step(squared_distances(residuals, first, second).mean(), df)
    return fwhm
