"""Regions that are given in mm, or on another grid than the data's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes

from fwerbayes.errors import InputError, check_positive
from fwerbayes.spaces import Space, Surface, Volume


def positions_mm(space: Space) -> np.ndarray | None:
    """(elements x 3); None where the space does not know where all its elements are."""
    if isinstance(space, Volume):
        return apply_affine(space.affine, np.argwhere(space.mask))
    if isinstance(space, Surface) and np.isfinite(space.grayordinates.positions).all():
        return space.grayordinates.positions[space.mask]
    return None


def nearest_voxels(shape: tuple[int, ...], affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The flat index, in C order, of the voxel that holds each point; -1 outside the grid."""
    # Points on a face between two voxels go right, forward and up, however the grid is stored.
    nudged = points + 1e-3 * voxel_sizes(affine).min()
    indices = np.rint(apply_affine(np.linalg.pinv(affine), nudged)).astype(np.intp)
    inside = ((indices >= 0) & (indices < shape)).all(axis=1)
    return np.where(inside, np.ravel_multi_index(tuple(indices.T), shape, mode="clip"), -1)


def sample_nearest(volume: np.ndarray, affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The volume's values at points in mm, by nearest neighbour, and 0 outside it."""
    voxels = nearest_voxels(volume.shape, affine, points)
    return np.where(voxels < 0, 0, volume[np.unravel_index(voxels.clip(0), volume.shape)])


@dataclass(frozen=True)
class Sphere:
    """The elements whose centres are at most `radius_mm` from `centre_mm`."""

    centre_mm: tuple[float, ...]
    radius_mm: float

    def __str__(self) -> str:
        centre = ", ".join(f"{value:g}" for value in self.centre_mm)
        return f"the sphere of {self.radius_mm:g} mm around ({centre})"

    def select(self, space: Space) -> np.ndarray:
        positions = positions_mm(space)
        if positions is None:
            raise InputError("A sphere needs a volume, or a surface with its mesh. Give a mask.")
        distances = np.linalg.norm(positions - self.centre_mm, axis=1)
        # Headers hold affines in float32, which must not decide about a voxel on the very edge.
        inside = distances <= self.radius_mm + 1e-4
        if not inside.any():
            raise InputError(
                f"No analysed {space.noun} lies in {self}; the nearest is {distances.min():.1f} mm "
                "from its centre. Give the centre in mm, in the data's space."
            )
        return inside


def sphere(centre_mm: Any, radius_mm: float) -> Sphere:
    """A spherical region of interest, for the `roi` of `permute`, `correct` and `posterior`.

    Parameters
    ----------
    centre_mm : sequence of three numbers
        x, y and z in the data's space. Choose it without looking at the data.
    radius_mm : float
        Elements whose centres are at most this far away belong to it. On a surface, the
        distance is the straight line between points of the mesh.

    Returns
    -------
    Sphere
        A region that fits any grid or mesh.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> print(fb.sphere((40, -52, -18), 15))
    the sphere of 15 mm around (40, -52, -18)

    References
    ----------
    Worsley KJ, Marrett S, Neelin P, Vandal AC, Friston KJ, Evans AC (1996). A unified statistical
    approach for determining significant signals in images of cerebral activation. Human Brain
    Mapping 4:58-73.
    """
    try:
        centre = np.asarray(centre_mm, float)
    except (TypeError, ValueError):
        centre = np.empty(0)
    if centre.shape != (3,) or not np.isfinite(centre).all():
        raise InputError(f"centre_mm={centre_mm!r} is not a place. Give x, y and z in mm.")
    return Sphere(tuple(centre.tolist()), check_positive("radius_mm", radius_mm))
