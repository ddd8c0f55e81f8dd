"""Resel counts of a triangle mesh whose smoothness may vary (Taylor and Worsley 2007)."""

from collections.abc import Callable

import numpy as np


def triangle_areas(sides: np.ndarray) -> np.ndarray:
    """Heron's formula, for rows of three lengths."""
    half = sides.sum(axis=1) / 2
    return np.sqrt(np.maximum(half * (half[:, None] - sides).prod(axis=1), 0))


def mesh_resels(
    triangles: np.ndarray,
    inside: np.ndarray,
    lengths: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """R0 to R3 of the vertices that are `inside`; a corner of -1 is a vertex without data.

    `lengths` gives the resels between the two ends of each edge.
    """
    present = np.append(inside, False)[triangles]
    following = np.roll(triangles, 1, axis=1).astype(np.int64)
    keys = np.minimum(triangles, following) * inside.size + np.maximum(triangles, following)
    edges = np.unique(keys[present & np.roll(present, 1, axis=1)])
    measured = lengths(*np.divmod(edges, inside.size))
    sides = measured[np.searchsorted(edges, keys[present.all(axis=1)])]
    euler = np.count_nonzero(inside) - edges.size + len(sides)
    return np.array([euler, measured.sum() - sides.sum() / 2, triangle_areas(sides).sum(), 0])
