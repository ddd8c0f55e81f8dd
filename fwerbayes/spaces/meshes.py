"""Triangle meshes."""

from dataclasses import dataclass

import numpy as np

LEFT, RIGHT = "CortexLeft", "CortexRight"


@dataclass(frozen=True, eq=False)
class Mesh:
    """`areas` is in mm² for each vertex. `structure` is GIFTI's name, or empty if unknown."""

    coordinates: np.ndarray
    triangles: np.ndarray
    areas: np.ndarray
    structure: str = ""
    name: str = "the mesh"


def vertex_areas(coordinates: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """A third of the area of each triangle that meets at the vertex."""
    a, b, c = coordinates[triangles.T]
    thirds = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 6
    return np.bincount(triangles.ravel(), np.repeat(thirds, 3), len(coordinates))
