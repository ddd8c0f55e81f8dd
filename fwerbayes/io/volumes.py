"""Read volumes into observations, one at a time, keeping only the voxels that hold data."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from fwerbayes.errors import InputError, check_count
from fwerbayes.io.images import ImageFile, check_distinct
from fwerbayes.io.observations import MAX_OBSERVATIONS, Observations, precision_of
from fwerbayes.io.regions import read_region
from fwerbayes.resampling import available_cores
from fwerbayes.spaces import Volume

# Above this, float64 images are kept as float32 differences from the first image.
_FLOAT64_BUDGET = 256 * 2**20
# Rows are cut from slabs, because the allocator returns only large blocks to the system.
_SLAB_BYTES = 64 * 2**20


def zero_background(volume: np.ndarray) -> np.ndarray:
    """The zeros that are joined to the image's outside, which is the array's edge or NaN.

    In an image that also has enclosed zeros, a small patch at the edge is taken for data too.
    """
    from scipy import ndimage

    zero = volume == 0
    patches, n_patches = ndimage.label(zero)
    outside = np.isnan(volume)
    if outside.any():
        outside = ndimage.binary_dilation(outside)
    for axis in np.flatnonzero(np.array(volume.shape) > 1):
        np.moveaxis(outside, axis, 0)[[0, -1]] = True
    joined = np.zeros(n_patches + 1, bool)
    joined[patches[outside]] = True
    if not joined[1:].all():
        joined &= np.bincount(patches.ravel()) >= 0.01 * volume.size
    return joined[patches] & zero


class _Stack:
    """The volumes read so far. A voxel gets a column once some volume is not 0 there."""

    def __init__(self, candidates: np.ndarray, count: int, zeros: str) -> None:
        self.candidates, self.count, self.zeros = candidates, count, zeros
        self.rows: list[np.ndarray] = []
        self._slab = np.empty(0, np.uint8)
        self.stored = np.empty(0, np.intp)
        self.offset = np.empty(0)
        self.has_column = np.zeros(candidates.size, bool)
        self.not_finite = np.zeros(candidates.size, np.int32)
        self.uncovered = np.zeros(candidates.size, np.int32)
        self.filled: list[int] = []
        self.only_counts = True
        self.precision = 0.0
        self._last_zeros = self._last_background = np.empty(0, bool)

    def add(self, volume: np.ndarray) -> None:
        values = volume.ravel(order="F")[self.candidates]
        finite, zero = np.isfinite(values), values == 0
        self.not_finite += ~finite
        if self.zeros != "data" and zero.any():
            self.uncovered += zero if self.zeros == "missing" else self._background(volume, zero)
        filled = finite & ~zero
        self.filled.append(int(np.count_nonzero(filled)))
        if self.only_counts:
            present = values[filled]
            self.only_counts = bool(np.all((present > 0) & (present % 1 == 0)))
        new = np.flatnonzero(filled & ~self.has_column)
        if new.size:
            self.has_column[new] = True
            self.stored = np.concatenate([self.stored, new])
        self._store(values[self.stored])

    def _background(self, volume: np.ndarray, zero: np.ndarray) -> np.ndarray:
        if not np.array_equal(zero, self._last_zeros):
            self._last_zeros = zero
            self._last_background = zero_background(volume.T).ravel()[self.candidates]
        return self._last_background

    def _store(self, row: np.ndarray) -> None:
        if not self.rows and row.itemsize == 8 and row.nbytes * self.count > _FLOAT64_BUDGET:
            self.offset = row.astype(np.float64)
        if self.offset.size:
            row = (row - np.pad(self.offset, (0, row.size - self.offset.size))).astype(np.float32)
        self.precision = max(self.precision, precision_of(row.dtype))
        if self._slab.size < row.nbytes:
            self._slab = np.empty(max(_SLAB_BYTES, 8 * row.nbytes), np.uint8)
        kept = self._slab[: row.nbytes].view(row.dtype)
        kept[:], self._slab = row, self._slab[-(-row.nbytes // 64) * 64 :]
        self.rows.append(kept)

    def missing(self) -> np.ndarray:
        """How many volumes lack data at each candidate."""
        zeros_are_data = self.zeros == "auto" and self.only_counts
        return self.not_finite if zeros_are_data else self.not_finite + self.uncovered

    def keep(self, wanted: np.ndarray) -> None:
        """Reduce the rows to these candidates, in this order."""
        column_of = np.zeros(self.candidates.size, np.intp)
        column_of[self.stored] = np.arange(self.stored.size)
        columns = column_of[wanted]
        for index, row in enumerate(self.rows):
            reduced = np.pad(row, (0, self.stored.size - row.size))[columns]
            self.rows[index] = row[: columns.size] if columns.size <= row.size else reduced
            self.rows[index][:] = reduced
        self.offset = np.pad(self.offset, (0, self.stored.size - self.offset.size))[columns]

    def columns(self, start: int, stop: int) -> np.ndarray:
        block = np.array([row[start:stop] for row in self.rows], np.float64)
        block += self.offset[start:stop]
        return block


def _volumes(files: Sequence[ImageFile]) -> Iterator[np.ndarray]:
    """Unpacking takes most of the time, so a few files are read side by side."""
    if any(file.n_volumes > 1 for file in files):
        for file in files:
            yield from file.volumes()
        return
    workers = min(available_cores(), 4)
    with ThreadPoolExecutor(workers) as pool:
        ahead = [pool.submit(file.single_volume) for file in files[:workers]]
        for following in range(workers, len(files) + workers):
            ahead += [pool.submit(file.single_volume) for file in files[following : following + 1]]
            yield ahead.pop(0).result()


def read_volumes(sources: Sequence[Any], mask: Any, zeros: str) -> Observations:
    files = [
        ImageFile.open(source, f"image at position {i}") for i, source in enumerate(sources, 1)
    ]
    check_distinct(sources)
    first = files[0]
    for file in files[1:]:
        file.check_grid(first.shape, first.image.affine, first.name)
    count = sum(file.n_volumes for file in files)
    check_count("The number of volumes", count, most=MAX_OBSERVATIONS)
    whole = Volume.like(first.image, np.broadcast_to(True, first.shape))
    asked = whole.mask if mask is None else read_region(whole, mask, "mask").reshape(first.shape)

    stack = None
    for volume in _volumes(files):
        # Only now, when real data have borne out the header, is memory set aside.
        stack = stack or _Stack(np.flatnonzero(asked.ravel(order="F")), count, zeros)
        stack.add(volume)
    assert stack is not None

    def on_grid(values: np.ndarray) -> np.ndarray:
        grid = np.zeros(asked.size, values.dtype)
        grid[stack.candidates] = values
        return grid.reshape(asked.shape, order="F")

    missing = stack.missing()
    valid = stack.has_column & (missing == 0)
    if not valid.any():
        names = [file.name for file in files for _ in range(file.n_volumes)]
        worst = int(np.argmin(stack.filled))
        raise InputError(
            f"No voxel has data in every image. The emptiest is number {worst + 1}, "
            f"{names[worst]}, with {stack.filled[worst]:,} voxels that are neither 0 nor NaN. "
            "Leave it out, check the mask, or use zeros='data' if zeros are measurements."
        )
    space = Volume.like(first.image, on_grid(valid), on_grid((count - missing).astype(np.int32)))
    stack.keep(on_grid(np.arange(valid.size))[space.mask])

    # Without a mask, what no image covers is background, not a loss.
    lost = ~valid if mask is not None else stack.has_column & ~valid
    not_finite = lost & (stack.not_finite > 0)
    left_out = {
        "NaN or infinite": int(not_finite.sum()),
        "not covered by every image": int((lost & ~not_finite & (missing > 0)).sum()),
        "constant": int((lost & (missing == 0)).sum()),
    }
    paths = [file.name if file.image.get_filename() else None for file in files]
    named = count == len(files) and None not in paths
    return Observations(
        space,
        count,
        stack.columns,
        stack.precision,
        sources=tuple(file.name for file in files),
        files=tuple(file.name for file in files) if named else None,
        left_out=left_out,
    )
