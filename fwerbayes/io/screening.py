"""One look at the observations, before any work: is each of them another subject's map?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fwerbayes.errors import InputError, listing
from fwerbayes.io.observations import Observations

# Two maps with this many different values are not alike by chance.
_MANY_VALUES = 20
# Real subjects' spreads lie close together: in wager30, the largest is 1.8 times the next.
_SCALE_GAP = 12
# A sample is read in stretches, since neighbours lie together in memory.
_STRETCHES = 16
# Fewer elements than this may be one region; a brain has 28,000 voxels of 4 mm.
_WHOLE_BRAIN = 20_000
# With fewer elements, an observation has no spread to speak of.
_FEW_ELEMENTS = 8
# Eight bits round a value by less than this share of a map's range.
_ROUNDING = 0.01
OVERRIDE = "If the data are as they should be, give screen=False (--no-screen)."
_REMEDY = f"Leave it out, or narrow the pattern. {OVERRIDE}"


def _sample(data: Observations) -> np.ndarray:
    """Stretches of elements from all over the space; few enough to cost little beside the fit."""
    total = data.space.n_elements
    length = int(np.clip(total // 64, 256, 2048)) // _STRETCHES
    if total <= length * _STRETCHES:
        return data.values(0, total)
    if total * data.count < 2**16:  # One call is then quicker than many.
        return data.values(0, total)[:, :: total // (length * _STRETCHES)]
    starts = np.linspace(0, total - length, _STRETCHES).astype(int).tolist()
    return np.hstack([data.values(start, start + length) for start in starts])


def _whole_rows(data: Observations, rows: list[int]) -> np.ndarray:
    total, step = data.space.n_elements, max(2**20 // data.count, 1)
    return np.hstack([data.values(i, min(i + step, total))[rows] for i in range(0, total, step)])


def _check_copies(data: Observations, sample: np.ndarray, names: Sequence[str]) -> None:
    first: dict[bytes, int] = {}
    pairs = [
        (j, i) for i, row in enumerate(sample) if (j := first.setdefault(row.tobytes(), i)) != i
    ]
    # Sparse maps are often equal in a sample, so the fullest are the likeliest copies.
    pairs.sort(key=lambda pair: -np.unique(sample[pair[0]]).size)
    rows = _whole_rows(data, [row for pair in pairs[:8] for row in pair]) if pairs else sample[:0]
    for (original, copy), a, b in zip(pairs, rows[::2], rows[1::2], strict=False):
        if np.array_equal(a, b) and np.unique(a).size >= min(_MANY_VALUES, _enough(a)):
            raise InputError(
                f"{names[copy]} is a copy of {names[original]}: all their values are the same. "
                f"Replace it with the right data, or leave it out. {OVERRIDE}"
            )


def _check_rounded_copies(sample: np.ndarray, names: Sequence[str]) -> None:
    """A copy in another data type differs by its rounding. So any sum sorts it beside its
    original.
    """
    order = np.argsort(sample @ np.cos(np.arange(sample.shape[1])))
    distances = np.diff(sample[order], axis=0).std(axis=1)
    for i in np.flatnonzero(distances < _ROUNDING * np.median(distances)).tolist():
        first, second = np.sort(order[i : i + 2])
        a, b = sample[first], sample[second]
        is_full = min(np.unique(a).size, np.unique(b).size) >= _MANY_VALUES
        if is_full and 0 < np.abs(a - b).max() < _ROUNDING * np.ptp(np.quantile(a, (0.05, 0.95))):
            raise InputError(
                f"{names[second]} is a copy of {names[first]}: their values differ only by "
                f"rounding. Replace it with the right data, or leave it out. {OVERRIDE}"
            )


def _enough(row: np.ndarray) -> int:
    """A few values suffice, if they have more digits than anyone types."""
    return 3 if np.count_nonzero(row != row.round(3)) >= 3 else _MANY_VALUES


def _check_masks(data: Observations, ordered: np.ndarray, names: Sequence[str]) -> None:
    distinct = 1 + np.count_nonzero(np.diff(ordered), axis=1)
    # Among maps that are mostly background, such as smoothed lesions, one may be empty.
    if np.median(distinct) < max(_MANY_VALUES, ordered.shape[1] / 2):
        return
    for row in np.flatnonzero(distinct <= 2)[:1].tolist():
        if (values := np.unique(_whole_rows(data, [row]))).size <= 2:
            raise InputError(
                f"{names[row]} holds only {' and '.join(f'{value:g}' for value in values)} in the "
                f"analysed {data.space.nouns}, unlike the others. Is it a mask, or empty? {_REMEDY}"
            )


def _check_variances(data: Observations, ordered: np.ndarray, names: Sequence[str]) -> None:
    """A map of variances is positive and skewed. A strong effect is positive, but not skewed."""
    size = ordered.shape[1]
    positive, signed = ordered[:, 0] >= 0, ordered[:, size // 10] < 0
    if size < 100 or not positive.any() or 2 * signed.sum() < len(ordered) or ordered.shape[0] < 4:
        return
    # In a small region, a real subject may be positive by chance. The others then come near it.
    shares = (ordered[~positive] < 0).mean(axis=1)
    if data.space.n_elements < _WHOLE_BRAIN and (shares.size < 5 or shares.min() < 0.25):
        return
    low, middle, high = ordered[:, [size // 20, size // 2, -size // 20]].T
    skew = (high - middle) / np.maximum(middle - low, 1e-300)
    odd = positive & (skew > max(1.8, 1.5 * np.median(skew[signed]))) & (low < 0.5 * middle)
    for row in np.flatnonzero(odd)[:1].tolist():
        if _whole_rows(data, [row]).min() >= 0:
            raise InputError(
                f"{names[row]} is positive throughout and skewed, as a map of variances is, while "
                f"most of the others have both signs. {_REMEDY}"
            )


def _noise(sample: np.ndarray, rows: np.ndarray) -> float:
    return float(np.median(np.abs(np.diff(sample[rows[:8]], axis=0))))


def _split_by_scale(scales: np.ndarray) -> tuple[np.ndarray, np.ndarray, float] | None:
    """The fewer observations beyond a wide gap in `scales`, the rest, and the factor between."""
    if len(scales) < 4 or not scales.all():
        return None
    order = np.argsort(scales)
    steps = scales[order[1:]] / scales[order[:-1]]
    # A wide range of scales is the data's own.
    if steps.max() < _SCALE_GAP or np.median(steps) ** len(steps) > 20 * _SCALE_GAP:
        return None
    cut = steps.argmax() + 1
    odd, rest = sorted([order[cut:], order[:cut]], key=len)
    return odd, rest, np.median(scales[odd]) / np.median(scales[rest])


def _is_near(ratio: Any, factor: float) -> Any:
    return (ratio > factor / 5) & (ratio < factor * 5)


def _rescaled_maps(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray, float] | None:
    """Other units stretch the tails as much as the middle. A wide activation does not."""
    size = ordered.shape[1]
    if not (split := _split_by_scale(ordered[:, -1 - size // 4] - ordered[:, size // 4])):
        return None
    odd, rest, factor = split
    ranges = np.abs(ordered[:, [0, -1]] - np.median(ordered, axis=1, keepdims=True)).max(axis=1)
    return split if _is_near(np.median(ranges[odd]) / np.median(ranges[rest]), factor) else None


def _rescaled_measures(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, float] | None:
    """The spread of a few values can be small by chance, so their size is compared."""
    sizes = np.abs(sample)
    if not (split := _split_by_scale(sizes.mean(axis=1))):
        return None
    odd, rest, factor = split
    with np.errstate(all="ignore"):
        by_column = np.median(sizes[odd], axis=0) / np.median(sizes[rest], axis=0)
    if not (sample > 0).all():
        # Signed values come near 0 by chance, and one of them may be an outlier.
        is_clear = odd.size == 1 and by_column.size > 2 and np.median(by_column) > 2 * _SCALE_GAP
    elif by_column.size > 2:
        is_clear = _is_near(by_column, factor).all()
    else:
        # One or two measures tell only if they are as steady as volumes or thicknesses are.
        is_steady = (sample[rest].max(axis=0) < 3 * sample[rest].min(axis=0)).all()
        is_clear = rest.size > 5 and odd.size == 1 and is_steady
        is_clear = is_clear and _is_near(by_column, factor).all()
    return split if is_clear else None


def _check_scales(
    sample: np.ndarray, ordered: np.ndarray, names: Sequence[str], may_differ: bool
) -> None:
    is_map = sample.shape[1] >= _FEW_ELEMENTS
    if not (split := _rescaled_maps(ordered) if is_map else _rescaled_measures(sample)):
        return
    odd, rest, factor = split
    # A large effect widens a group's maps, but leaves the differences between them as they are.
    if odd.size > 1 and (
        may_differ or not _is_near(_noise(sample, odd) / (_noise(sample, rest) or np.nan), factor)
    ):
        return
    raise InputError(
        f"The values of {listing((names[row] for row in np.sort(odd)), 3)} are about "
        f"{max(factor, 1 / factor):.0f} times {'larger' if factor > 1 else 'smaller'} than those "
        "of the other observations. Bring all to the same units, or leave out what does not "
        f"belong. {OVERRIDE}"
    )


def check_observations(data: Observations, names: Sequence[str], *, variances_differ: bool) -> None:
    """Refuse a copy, a mask, a map of variances, or observations in other units."""
    sample = _sample(data)
    ordered = np.sort(sample, axis=1)
    _check_masks(data, ordered, names)
    if sample.shape[1] >= 3:
        _check_copies(data, sample, names)
    if sample.shape[1] >= _MANY_VALUES:
        _check_rounded_copies(sample, names)
    _check_variances(data, ordered, names)
    _check_scales(sample, ordered, names, variances_differ)
