"""AFNI's buckets, whose sub-bricks hold different things, and the selectors that pick from them."""

import math
import os
import re
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy

from fwerbayes.errors import InputError, listing
from fwerbayes.io.headers import afni_attributes, afni_statistics

_SELECTOR = re.compile(
    r"(.*(?:\+(?:tlrc|orig|acpc)\.?|\.(?:HEAD|BRIK|nii))(?:\.gz)?)['\"]?\[([^][]+)\]['\"]?"
)
_RANGE = re.compile(r"(\d+|\$)(?:(?:\.\.|-)(\d+|\$)(?:\(([1-9]\d*)\))?)?")
_ESTIMATE = 1001


def split_selector(source: Any) -> tuple[str, str]:
    """The file of a name such as stats+tlrc[1] or con.nii,2, and the selector, if there is one."""
    path = os.fspath(Path(source).expanduser())
    if os.path.isfile(path):  # noqa: PTH113 (which never raises)
        return path, ""
    if frame := re.fullmatch(r"(.*\.(?:nii|img)),([1-9]\d*)", path):  # SPM counts from 1.
        return frame[1], str(int(frame[2]) - 1)
    found = _SELECTOR.fullmatch(path)
    path, selector = (found[1], found[2]) if found else (path, "")
    return re.sub(r"(\+(?:tlrc|orig|acpc))\.?$", r"\1.HEAD", path), selector


def _labels(image: Any) -> list[str]:
    text = str(afni_attributes(image).get("BRICK_LABS", ""))
    return [label for label in re.sub(r'"\s*"', "", text).strip('" \n').split("~") if label]


def _positions(selector: str, image: Any, name: str) -> list[int]:
    labels, count, positions = _labels(image), math.prod(image.shape[3:]), []
    for part in selector.split(","):
        span = _RANGE.fullmatch(part.strip())
        ends = (
            [count - 1 if end == "$" else int(end) for end in span.groups()[:2] if end]
            if span
            else []
        )
        if labels.count(part) == 1 and not span:
            positions.append(labels.index(part))
        elif span and ends[0] <= ends[-1] < count:
            positions += range(ends[0], ends[-1] + 1, int(span[3] or 1))
        else:
            raise InputError(
                f"In {name}, {part!r} selects no sub-brick. Give a number from 0 to {count - 1}"
                f"{f', or one of {listing(labels)}' if labels else ''}."
            )
    return positions


def brick_scales(proxy: Any, count: int) -> list[tuple[Any, Any]]:
    """Each volume's slope and intercept. A BRIK has a slope for each."""
    slopes = getattr(proxy, "scaling", None)
    return [(proxy.slope, proxy.inter)] * count if slopes is None else [(s, 0.0) for s in slopes]


def selected(image: Any, selector: str, name: str) -> Any:
    """The sub-bricks as a NIfTI image. A single one stays on disk, and states its statistic."""
    positions, proxy, shape = _positions(selector, image, name), image.dataobj, image.shape[:3]
    check_one_kind(image, name, positions)
    scales, size = brick_scales(proxy, max(positions) + 1), math.prod(shape) * proxy.dtype.itemsize
    bricks = [
        ArrayProxy(proxy.file_like, (shape, proxy.dtype, proxy.offset + i * size, *scales[i]))
        for i in positions
    ]
    header = image.header.copy() if isinstance(image.header, nib.Nifti1Header) else None
    kind = type(image) if header else nib.Nifti1Image
    chosen = kind(np.stack(bricks, axis=3) if bricks[1:] else bricks[0], image.affine, header)
    if afni_attributes(image):
        code, numbers = afni_statistics(image).get(positions[0], (_ESTIMATE, ()))
        chosen.header.extensions.clear()
        chosen.header["intent_code"] = code
        chosen.header["intent_p1"], chosen.header["intent_p2"] = (*numbers, 0, 0)[:2]
    return chosen


def check_one_kind(image: Any, name: str, positions: Any, one_of_many: bool = False) -> None:
    """Refuse to pool coefficients with statistics, or several conditions of several subjects."""
    statistics, labels = afni_statistics(image), _labels(image)
    own = [labels[i] if i < len(labels) else f"#{i}" for i in positions]
    kinds = {statistics.get(i, (None,))[0] for i in positions}
    endings = {found[1] for label in own if (found := re.search(r"_(Coef|[TF]stat|R\^2)$", label))}
    conditions = {re.sub(r"#\d+|\[\d+\]", "", label) for label in own}
    if len(kinds) > 1 or len(endings) > 1 or (one_of_many and len(conditions) > 1):
        raise InputError(
            f"{name} is a bucket whose sub-bricks hold different things: {listing(own, 6)}. Select "
            f"one by its number or label, as in '{name.partition('[')[0]}[1]'."
        )
