"""One look at the observations, before any work: is each of them another subject's map?"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from fwerbayes.errors import InputError, listing
from fwerbayes.io.observations import Observations

_CONTENT = re.compile(
    r"stat-[a-z]+|(?<![a-z])(varcope|variance|resms|[tzf]stat|spm[tf]|[tz]_?map)(?![a-z])"
)
# Two maps with this many different values are not alike by chance.
_MANY_VALUES = 20
# Real subjects' spreads lie close together: in wager30, the largest is 1.8 times the next.
_SCALE_GAP = 12
_STRETCHES = 16
_WHOLE_BRAIN = 20_000
_REMEDY = "Leave it out, or narrow the pattern."


def check_same_content(files: Sequence[str]) -> None:
    """Refuse files whose names say that they hold different things."""
    kinds = defaultdict(list)
    for file in files:
        found = _CONTENT.search(PurePath(file).name.lower())
        kinds[found[0] if found else ""].append(file)
    if len(kinds) > 1:
        # Of two equally common kinds, the effects are the wanted one.
        usual, *_, odd = sorted(kinds, key=lambda k: (-len(kinds[k]), k not in ("", "stat-effect")))
        raise InputError(
            f"By their names, {listing(kinds[odd], 2)} and {listing(kinds[usual], 2)} hold "
            "different kinds of map. Give only each subject's effect, by narrowing the pattern."
        )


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
                "Replace it with the right data, or leave it out."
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


def _check_scales(
    sample: np.ndarray, ordered: np.ndarray, names: Sequence[str], may_differ: bool
) -> None:
    size = ordered.shape[1]
    spreads = ordered[:, -1 - size // 4] - ordered[:, size // 4]
    if size < 8:
        # The spread of so few values can be small by chance, but not their size.
        spreads = np.abs(ordered).mean(axis=1) * ((ordered[:, 0] > 0).all() and size > 2)
    if len(ordered) < 4 or not spreads.all():
        return
    order = np.argsort(spreads)
    steps = spreads[order[1:]] / spreads[order[:-1]]
    cut = int(steps.argmax()) + 1
    # A wide range of scales is the data's own.
    if steps.max() < _SCALE_GAP or np.median(steps) ** len(steps) > 20 * _SCALE_GAP:
        return
    odd, rest = sorted([order[cut:], order[:cut]], key=len)
    factor = np.median(spreads[odd]) / np.median(spreads[rest])

    def is_scaled(ratio: float) -> bool:
        return bool(0.2 < ratio / factor < 5)

    ranges = np.abs(ordered[:, [0, -1]] - np.median(ordered, axis=1, keepdims=True)).max(axis=1)
    if size >= 8 and not is_scaled(np.median(ranges[odd]) / np.median(ranges[rest])):
        return
    with np.errstate(all="ignore"):
        by_column = np.median(sample[odd], axis=0) / np.median(sample[rest], axis=0)
    if size < 8 and not all(map(is_scaled, by_column)):
        return
    # A large effect widens a group's maps, but leaves the differences between them as they are.
    if odd[1:].size and (
        may_differ or not is_scaled(_noise(sample, odd) / (_noise(sample, rest) or np.nan))
    ):
        return
    raise InputError(
        f"The values of {listing((names[row] for row in np.sort(odd)), 3)} are about "
        f"{max(factor, 1 / factor):.0f} times {'larger' if factor > 1 else 'smaller'} than those "
        "of the other observations. Bring all to the same units, or leave out what does not belong."
    )


def screen(data: Observations, names: Sequence[str], *, variances_differ: bool) -> None:
    """Refuse a copy, a mask, a map of variances, or observations in other units."""
    sample = _sample(data)
    ordered = np.sort(sample, axis=1)
    _check_masks(data, ordered, names)
    if sample.shape[1] >= 3:
        _check_copies(data, sample, names)
    _check_variances(data, ordered, names)
    _check_scales(sample, ordered, names, variances_differ)
