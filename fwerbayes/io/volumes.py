"""Read volumes into observations, at the voxels that enough of them cover."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.io.afni import check_one_kind
from fwerbayes.io.bands import StoredStack
from fwerbayes.io.images import ImageFile, check_distinct
from fwerbayes.io.observations import (
    SUGGESTED_COVERAGE,
    Channel,
    Inventory,
    Observations,
    Streaming,
    kept_sources,
    least_count,
)
from fwerbayes.io.regions import read_region
from fwerbayes.io.stack import Stack, fill, only, packed, unpacked, volumes_of
from fwerbayes.io.store import Store
from fwerbayes.io.zeros import measured_zeros
from fwerbayes.spaces import Volume


def _restore_measured_zeros(
    stack: Stack | StoredStack, space: Volume, names: Sequence[str]
) -> None:
    """`space` has the voxels where some volume has data."""
    filled = np.frombuffer(packed(space.mask), np.uint8)
    backgrounds = stack.flags("background").values()
    if not any((np.frombuffer(bits, np.uint8) & filled).any() for bits in backgrounds):
        return
    positions, row = stack.positions(space.mask), stack.rows_at(space.mask)

    def gap(index: int) -> np.ndarray:
        return unpacked(stack.coverages[index].background)[positions]

    for index, found in measured_zeros(
        row, gap, names, lambda: space.neighbours(6).adjacency()
    ).items():
        background = unpacked(stack.coverages[index].background)
        background[positions[found]] = False
        stack.coverages[index] = replace(stack.coverages[index], background=packed(background))


def _with_gaps(stack: Stack | StoredStack, mask: np.ndarray) -> Channel:
    """The values at the voxels of the mask, with NaN where an image has no data."""
    positions = stack.positions(mask)
    absent = np.array(
        [
            np.packbits((unpacked(own.not_finite) | unpacked(own.background))[positions])
            for own in stack.coverages
        ]
    )

    def values(start: int, stop: int) -> np.ndarray:
        block = stack.values(start, stop)
        flags = np.unpackbits(absent[:, start // 8 : stop // 8 + 1], axis=1).view(bool)
        block[flags[:, start % 8 :][:, : block.shape[1]]] = np.nan
        return block

    return values


def _asked(first: ImageFile, mask: Any) -> tuple[Volume, np.ndarray]:
    whole = Volume.like(first.image, np.broadcast_to(True, first.shape))
    if mask is None:
        return whole, whole.mask
    return whole, read_region(whole, mask, "mask").reshape(first.shape)


def _n_filled(files: Sequence[ImageFile], mask: Any, keep: np.ndarray) -> int:
    """At how many voxels the first observation has data."""
    volume = only(files, np.arange(keep.size) == keep.argmax())[0].single_volume()
    return int(np.count_nonzero(_asked(files[0], mask)[1] & np.isfinite(volume) & (volume != 0)))


def _read(
    files: Sequence[ImageFile],
    keep: np.ndarray,
    store: Store | None = None,
    *,
    mask: Any,
    zeros: str,
    min_coverage: float,
) -> Observations:
    (whole, asked), count, kept = _asked(files[0], mask), int(keep.sum()), only(files, keep)
    sources = kept_sources([f.name for f in files], [f.n_volumes for f in files], keep)
    names = [file.name for file in kept for _ in range(file.n_volumes)]
    stack: Stack | StoredStack
    if store is None:
        fill(stack := Stack(asked, count, zeros), volumes_of(kept))
    elif store.is_temporary:
        stack = StoredStack(store, kept, keep[keep], asked, zeros)
    else:
        stack = StoredStack(store, files, keep, asked, zeros)
    filled = stack.filled
    if zeros == "auto":
        _restore_measured_zeros(stack, replace(whole, mask=filled), names)
    not_finite = stack.count_of("not_finite")
    missing = not_finite + stack.count_of("background")
    valid = np.ascontiguousarray(filled & (count - missing >= least_count(min_coverage, count)))
    # Without a mask, what no image covers is background, not a loss.
    lost = ~valid & (filled if mask is None else asked)
    of_lost = np.frombuffer(packed(lost & filled), np.uint8)
    absent = ((own.not_finite, own.background) for own in stack.coverages)
    gaps = [
        sum(int(np.bitwise_count(np.frombuffer(bits, np.uint8) & of_lost).sum()) for bits in pair)
        for pair in absent
    ]
    if not valid.any():
        worst = int(np.argmax(gaps))
        raise InputError(
            f"No voxel has data in every image. The emptiest is number {worst + 1}, "
            f"{names[worst]}, with data in {filled.sum() - gaps[worst]:,} voxels. Leave it out, "
            "check the mask, lower min_coverage, or use zeros='data' if zeros are measurements."
        )
    stack.keep(valid)
    has_gaps = bool(missing[valid].any())
    values = _with_gaps(stack, valid) if has_gaps else stack.values
    stack.coverages.clear()
    left_out = {
        "NaN or infinite": int((lost & (not_finite > 0)).sum()),
        "not covered by every image": int((lost & (not_finite == 0) & (missing > 0)).sum()),
        "constant": int((lost & (missing == 0)).sum()),
    }
    space = replace(whole, mask=valid, coverage=np.ascontiguousarray((count - missing) * asked))
    to_gain = int(np.sum(count - missing[lost & filled] >= least_count(SUGGESTED_COVERAGE, count)))
    coverage: dict[str, Any] = {"gaps": (*gaps,), "to_gain": to_gain, "has_gaps": has_gaps}
    return Observations(space, count, values, stack.precision, sources, left_out, **coverage)


def open_volumes(
    sources: Sequence[Any], mask: Any, zeros: str, *, min_coverage: float = 1.0
) -> Inventory:
    files = [
        ImageFile.open(source, f"image at position {i}") for i, source in enumerate(sources, 1)
    ]
    check_distinct(sources)
    for file in files:
        file.check_grid(files[0].shape, files[0].affine, files[0].name)
        if file.n_volumes > 1:
            check_one_kind(file.image, file.name, range(file.n_volumes), len(files) > 1)
    names, sizes = zip(*((file.name, file.n_volumes) for file in files), strict=True)
    on_disk = all(file.on_disk for file in files)
    read = partial(_read, files, mask=mask, zeros=zeros, min_coverage=min_coverage)
    # Images that are in memory already have nothing to gain from a store.
    if not on_disk or any(isinstance(file.image.dataobj, np.ndarray) for file in files):
        return Inventory(names, sizes, read, on_disk)
    streaming = Streaming(read, math.prod(files[0].shape), partial(_n_filled, files, mask))
    return Inventory(names, sizes, read, on_disk, streaming=streaming)
