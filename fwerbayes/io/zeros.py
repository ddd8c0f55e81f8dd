"""Whether an exact 0 is a measurement, or stands where an image has no data.

Zeros that are joined to an image's background may be either. Values that cannot be negative, such
as grey matter or smoothed lesions, fade to 0. Where a slab is missing, they drop to it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fwerbayes.errors import InputError

# A meaning of `zeros` for data that never fade to 0, such as BOLD runs.
BACKGROUND = "background"
# The size of the values beside a patch of zeros, as a share of those further in. A linear ramp
# gives 0.2 and a cliff 1.
_FADES, _DROPS = 0.5, 0.7
# A patch with a shorter border is too noisy to judge alone.
_LEAST_BORDER = 50
# An image of whole numbers that are mostly below this holds counts, not rounded intensities.
_LARGE_COUNT = 20
# So many rounded values are not 0 side by side by chance.
_LEAST_ROUNDED_PATCH = 8
# Doubt about a smaller share of the elements is settled by leaving them out.
_NEGLIGIBLE_SHARE = 0.01
_DATA, _UNCLEAR, _MISSING = range(3)


def volume_background(
    zero: np.ndarray, not_finite: np.ndarray, is_rounded: bool = False
) -> np.ndarray:
    """The zeros that are joined to the image's outside, which is the array's edge or NaN.

    In an image that also has enclosed zeros, a small patch at the edge is taken for data too. So
    it is in any image that `is_rounded` to integers, where a value is often 0 by chance.
    """
    from scipy import ndimage

    # Beyond the box around the data, all zeros are one patch with those on the box's faces.
    filled, box = ~(zero | not_finite), []
    for axis in range(3):
        (used,) = np.nonzero(filled.any(axis=tuple({0, 1, 2} - {axis})))
        if not used.size:
            return zero
        box.append(slice(max(used[0] - 1, 0), used[-1] + 2))
    inner, outside = zero[*box], not_finite[*box].copy()
    patches, n_patches = ndimage.label(inner)
    if outside.any():
        outside = ndimage.binary_dilation(outside)
    for axis in np.flatnonzero(np.array(zero.shape) > 1).tolist():
        np.moveaxis(outside, axis, 0)[[0, -1]] = True
    joined = np.zeros(n_patches + 1, bool)
    joined[patches[outside]] = True
    if joined[1:].all() and not is_rounded:
        return zero
    sizes = np.bincount(patches.ravel(), minlength=2)
    sizes[1:][sizes[1:].argmax()] += np.count_nonzero(zero) - sizes[1:].sum()
    background = zero.copy()
    least = max(0.01 * zero.size, _LEAST_ROUNDED_PATCH * is_rounded)
    background[*box] &= (joined & (sizes >= least))[patches]
    return background


def patches_of(members: np.ndarray, adjacency: Any) -> np.ndarray:
    """Number the connected sets of members from 1; the others get 0."""
    from scipy.sparse.csgraph import connected_components

    patches, inside = np.zeros(members.size, np.intp), np.flatnonzero(members)
    patches[inside] = connected_components(adjacency[inside][:, inside], directed=False)[1] + 1
    return patches


def _finite(row: np.ndarray) -> np.ndarray:
    row[~np.isfinite(row)] = 0
    return row


def _fades_everywhere(row: np.ndarray, gap: np.ndarray, adjacency: Any) -> bool:
    """A short cut for maps that are mostly 0, whose patches are slow to number."""
    if 4 * np.count_nonzero(gap) < gap.size:
        return False
    present = np.flatnonzero(row > 0)
    border = row[present[adjacency[present] @ gap]]
    return border.size >= _LEAST_BORDER and np.quantile(border, 0.98) < 0.05 * row.max()


def _is_counts(row: np.ndarray) -> bool:
    """Or is binary, whatever its one value."""
    present = row[row > 0]
    if not present.size or not np.ptp(present):
        return True
    # Counts that can be 0 are often 1 or 2.
    are_small = np.mean(present > _LARGE_COUNT) < 0.1 and np.mean(present <= 2) > 0.02
    return not (present % 1).any() and bool(are_small)


def _border_sums(row: np.ndarray, gap: np.ndarray, mean: np.ndarray, adjacency: Any) -> Any:
    """Each element's patch of the `gap`, and for each patch the sums that `_verdict` takes."""
    patches = patches_of(gap, adjacency)
    # Zeros within the data grow rings too, as patch 0, and so show how scattered the zeros are.
    reached, owner, count = ~(row > 0), patches.copy(), patches.max() + 1
    ring, rings = np.flatnonzero(reached), []
    for _ in range(3):
        around = adjacency[ring]
        new, sources = ~reached[around.indices], np.repeat(ring, np.diff(around.indptr))
        found, owners = around.indices[new], owner[sources[new]]
        owner[found[owners > 0]] = owners[owners > 0]
        fresh = np.zeros(row.size, bool)
        fresh[found] = True
        ring = np.flatnonzero(fresh)
        reached[ring] = True
        rings.append(ring)
    first, _, third = rings
    terms = [(first, None), (first, row), (first, mean), (third, None), (third, row)]
    sums = [np.bincount(owner[at], None if of is None else of[at], count) for at, of in terms]
    return patches, np.column_stack([np.bincount(patches), *sums])


def _verdict(sums: np.ndarray) -> int:
    size, n_border, border, others, n_inner, inner = sums
    share = border / max(others, n_border * inner / max(n_inner, 1))
    if share < _FADES:
        return _DATA
    if n_inner < 0.25 * n_border:
        # No value lies far from a zero: they are scattered among each other, or the image is thin.
        return _DATA if size < 1.5 * n_border else _UNCLEAR
    return _UNCLEAR if share < _DROPS else _MISSING


def measured_zeros(
    row_of: Callable[[int], np.ndarray],
    gap_of: Callable[[int], np.ndarray],
    names: Sequence[str],
    adjacency: Callable[[], Any],
) -> dict[int, np.ndarray]:
    """For some observations, the elements whose background zeros are measurements after all.

    Each observation has a new row of values and a `gap` of background zeros, over the elements
    where any of them has data. `adjacency` gives their neighbours as a sparse matrix.
    """
    gapped = [i for i in range(len(names)) if gap_of(i).any()]
    total, counts = np.zeros(1), True
    for i in range(len(names)) if gapped else ():
        row = _finite(row_of(i))
        # Interpolation leaves small negative values.
        if row.min() < -0.01 * row.max():
            return {}
        total, counts = total + row, counts and _is_counts(row)
    if counts:
        return {i: np.flatnonzero(gap_of(i)).astype(np.int32) for i in gapped}
    graph, mean, pooled, judged = adjacency(), total / len(names), np.zeros(6), {}
    for i in gapped:
        row, gap = _finite(row_of(i)), gap_of(i)
        where = np.flatnonzero(gap).astype(np.int32)
        if _fades_everywhere(row, gap, graph):
            judged[i] = where, np.full(where.size, _DATA, np.int8)
            continue
        patches, sums = _border_sums(row, gap, mean, graph)
        large = sums[:, 1] >= _LEAST_BORDER
        verdicts = np.array([_verdict(own) if own[1] >= _LEAST_BORDER else -1 for own in sums])
        pooled += sums[1:][~large[1:]].sum(axis=0)
        judged[i] = where, verdicts[patches[where]].astype(np.int8)
    # An empty map has no border, and is what the others' zeros are.
    alone = {int(v) for _, own in judged.values() for v in np.unique(own)} - {-1}
    of_small = _verdict(pooled) if pooled[1] else max(alone, default=_MISSING)
    for _, own in judged.values():
        own[own < 0] = of_small
    _check_clear(judged, names, total.size)
    return {i: where[own == _DATA] for i, (where, own) in judged.items()}


def _check_clear(judged: dict[int, Any], names: Sequence[str], n_elements: int) -> None:
    worst, unclear = np.zeros(n_elements, np.int8), {}
    for i, (where, own) in judged.items():
        worst[where], unclear[i] = np.maximum(worst[where], own), np.sum(own == _UNCLEAR)
    doubtful = np.count_nonzero(worst == _UNCLEAR)
    if doubtful > _NEGLIGIBLE_SHARE * n_elements:
        raise InputError(
            f"Some images, above all {names[max(unclear, key=lambda i: unclear[i])]}, are 0 at "
            f"{doubtful:,} places where others have data, and their values neither fade to those "
            "zeros nor drop to them. Give zeros='data' if the zeros are measurements, or "
            "zeros='missing' if they mark a lack of coverage."
        )
