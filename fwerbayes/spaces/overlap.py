"""Whether spaces lie on one grid, mesh or table, and what they have in common."""

from collections.abc import Mapping

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.spaces.base import Space

_WHERE = ("affine", "labels", "vertices", "voxels", "structures", "links")


def same_places(first: Space, other: Space) -> bool:
    """Their masks may differ."""
    if first.kind != other.kind or first.mask.shape != other.mask.shape:
        return False
    ours, theirs = first.geometry(), other.geometry()
    pairs = [(ours[name][1], theirs[name][1]) for name in _WHERE if name in ours and name in theirs]
    return all(
        np.allclose(a, b, atol=0.01) if a.dtype.kind == "f" else np.array_equal(a, b)
        for a, b in pairs
    )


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
