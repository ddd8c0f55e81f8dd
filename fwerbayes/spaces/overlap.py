"""Whether spaces lie on one grid, mesh or table, and what they have in common."""

from collections.abc import Mapping

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.spaces.base import Space
from fwerbayes.spaces.cifti import Parcels
from fwerbayes.spaces.columns import Columns
from fwerbayes.spaces.connectomes import Connectome
from fwerbayes.spaces.surface import Surface
from fwerbayes.spaces.volume import Volume, grid_shift


def same_grid(first: Space, other: Space) -> bool:
    """Whether one's values can stand beside the other's. Masks and formats may differ."""
    if first.mask.shape != other.mask.shape:
        return False
    if isinstance(first, Volume) and isinstance(other, Volume):
        return not grid_shift(first.mask.shape, other.affine, first.affine)
    if isinstance(first, Parcels) and isinstance(other, Parcels):
        return np.array_equal(first.axis.name, other.axis.name)
    if isinstance(first, Surface) and isinstance(other, Surface):
        ours, theirs = first.grayordinates, other.grayordinates
        # A file may not say which hemisphere it is.
        is_stated = any(ours.names) and any(theirs.names)
        compared = ["vertices", "voxels"] + ["names"] * is_stated
        return all(np.array_equal(getattr(ours, name), getattr(theirs, name)) for name in compared)
    if isinstance(first, Columns | Connectome) and isinstance(other, Columns | Connectome):
        is_unnamed = any(isinstance(s, Connectome) and not s.is_named for s in (first, other))
        return is_unnamed or np.array_equal(first.labels.astype(str), other.labels.astype(str))
    return True


def same_places(first: Space, other: Space) -> bool:
    """The same grid, in one format and with the same neighbours."""
    ours, theirs = (np.asarray(getattr(space, "links", None)) for space in (first, other))
    return first.kind == other.kind and np.array_equal(ours, theirs) and same_grid(first, other)


def shared_elements(spaces: Mapping[str, Space]) -> tuple[np.ndarray, int]:
    """The mask of the elements that all have, and the number that only some have."""
    first, space = next(iter(spaces.items()))
    for name, other in spaces.items():
        if not same_places(space, other):
            raise InputError(
                f"{name!r} lies on another grid, mesh or table than {first!r}. Bring them to the "
                "same one, with any columns or regions in one order and one adjacency; only "
                "permute_jointly takes different spaces."
            )
    masks = np.array([each.mask for each in spaces.values()])
    shared = np.logical_and.reduce(masks)
    if not shared.any():
        raise InputError(f"No {space.noun} was analysed in all of them. Check their masks.")
    return shared, int(masks.any(axis=0).sum() - shared.sum())
