"""Read volumes into observations, one at a time, keeping only the voxels that hold data."""

import threading
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.io.afni import check_one_kind
from fwerbayes.io.images import ImageFile, check_distinct
from fwerbayes.io.observations import (
    SUGGESTED_COVERAGE,
    Channel,
    Inventory,
    Observations,
    kept_sources,
    least_count,
    precision_of,
)
from fwerbayes.io.regions import read_region
from fwerbayes.io.zeros import measured_zeros, volume_background
from fwerbayes.resampling import available_cores
from fwerbayes.spaces import Volume

# Above this, float64 images are kept as float32 differences from the first image.
_FLOAT64_BUDGET = 256 * 2**20
# Rows are cut from slabs, because the allocator returns only large blocks to the system.
_SLAB_BYTES = 64 * 2**20


@dataclass(frozen=True)
class _Coverage:
    """Flags for the voxels of a volume, in the order of its file and packed eight to a byte.

    `background` holds those of the zeros that mean no data.
    """

    zero: bytes
    not_finite: bytes
    background: bytes


def _packed(flags: np.ndarray) -> bytes:
    return np.packbits(flags.ravel(order="F")).tobytes()


def _unpacked(bits: bytes) -> np.ndarray:
    return np.unpackbits(np.frombuffer(bits, np.uint8)).view(bool)


class _Stack:
    """The volumes read so far. A voxel gets a column once some volume is not 0 there.

    `stored` has each column's voxel, as a position in the order of the file.
    """

    def __init__(self, asked: np.ndarray, count: int, zeros: str) -> None:
        self.asked, self.count, self.zeros = np.asfortranarray(asked), count, zeros
        self.stored, self.offset = np.empty(0, np.intp), np.empty(0)
        self._slab, self._lock = np.empty(0, np.uint8), threading.Lock()
        self._unfilled = np.frombuffer(_packed(self.asked), np.uint8)
        self._last = _Coverage(b"", b"", b"")
        self.rows, self.coverages = [self.offset] * count, [self._last] * count

    def _coverage(self, volume: np.ndarray, rounding: float) -> _Coverage:
        zero = np.abs(volume) <= rounding if rounding and self.zeros != "data" else volume == 0
        not_finite, last = ~np.isfinite(volume), self._last
        bits = _packed(zero), _packed(not_finite)
        # Many studies have one pattern in all their images.
        if bits != (last.zero, last.not_finite):
            background = zero & (self.zeros != "data")
            if self.zeros != "missing" and (background & self.asked).any():
                is_rounded = volume.dtype.kind in "iu" or bool(rounding)
                background = volume_background(zero.T, not_finite.T, is_rounded).T
            self._last = last = _Coverage(*bits, _packed(background))
        return last

    def _room(self, size: int, dtype: Any) -> np.ndarray:
        n_bytes = size * np.dtype(dtype).itemsize
        if self._slab.size < n_bytes:
            self._slab = np.empty(max(_SLAB_BYTES, 8 * n_bytes), np.uint8)
        # Rows start at multiples of 64 bytes.
        row, self._slab = self._slab[:n_bytes].view(dtype), self._slab[-(-n_bytes // 64) * 64 :]
        return row

    def add(self, index: int, volume: np.ndarray, rounding: float) -> None:
        """After the first volume, the others may come in any order and from several threads."""
        self.coverages[index] = own = self._coverage(volume, rounding)
        empty = np.frombuffer(own.zero, np.uint8) | np.frombuffer(own.not_finite, np.uint8)
        flat = volume.ravel(order="F")
        with self._lock:
            if (new := self._unfilled & ~empty).any():
                self._unfilled = self._unfilled & empty
                self.stored = np.append(self.stored, self.positions(self.on_grid(new.tobytes())))
            stored = self.stored
            if not index and flat.itemsize == 8 and 8 * stored.size * self.count > _FLOAT64_BUDGET:
                self.offset = np.nan_to_num(flat[stored].astype(np.float64), posinf=0, neginf=0)
            row = self._room(stored.size, np.float32 if self.offset.size else flat.dtype)
        if self.offset.size:
            row[:] = flat[stored] - np.pad(self.offset, (0, stored.size - self.offset.size))
        else:
            flat.take(stored, out=row, mode="clip")  # The default mode goes through a buffer.
        self.rows[index] = row

    def on_grid(self, bits: bytes) -> np.ndarray:
        return _unpacked(bits)[: self.asked.size].reshape(self.asked.shape, order="F")

    def positions(self, mask: np.ndarray) -> np.ndarray:
        """Where the voxels of a mask, taken in C order, are in the file."""
        return np.ravel_multi_index(np.nonzero(mask), mask.shape, order="F")

    @property
    def filled(self) -> np.ndarray:
        return self.asked & ~self.on_grid(self._unfilled.tobytes())

    def _padded(self, row: np.ndarray) -> np.ndarray:
        lacking = self.stored.size - row.size
        return np.pad(row, (0, lacking)) if lacking else row

    def columns_of(self, mask: np.ndarray) -> np.ndarray:
        column_of = np.zeros(mask.size, np.intp)
        column_of[self.stored] = np.arange(self.stored.size)
        return column_of[self.positions(mask)]

    def row(self, index: int, columns: np.ndarray) -> np.ndarray:
        row = self._padded(self.rows[index]) + self._padded(self.offset)
        row[_unpacked(self.coverages[index].zero)[self.stored]] = 0
        return row[columns]

    def count_of(self, flag: str) -> np.ndarray:
        """In how many volumes each voxel has a flag."""
        counts = np.zeros(self.asked.shape, np.int32, order="F")
        for bits, times in Counter(getattr(own, flag) for own in self.coverages).items():
            counts += self.on_grid(bits) if times == 1 else self.on_grid(bits) * np.int32(times)
        return counts

    def keep(self, mask: np.ndarray) -> None:
        """Reduce the rows to the voxels of a mask."""
        columns = self.columns_of(mask)
        is_start = np.array_equal(columns, np.arange(columns.size))
        for index, row in enumerate(self.rows):
            if not is_start or row.size < columns.size:
                reduced = self._padded(row).take(columns)
                row = row if columns.size <= row.size else reduced
                row[: columns.size] = reduced
            self.rows[index] = row[: columns.size]
        self.offset = self._padded(self.offset)[columns] if self.offset.size else self.offset

    def values(self, start: int, stop: int) -> np.ndarray:
        block = np.array([row[start:stop] for row in self.rows], np.float64)
        if self.offset.size:
            block += self.offset[start:stop]
        return block


def _fill(stack: _Stack, files: Sequence[ImageFile]) -> None:
    """Unpacking takes most of the time, so files are read side by side."""
    own = threading.local()

    def add(index: int, file: ImageFile, volume: np.ndarray | None) -> None:
        if volume is None:
            # The first use of fresh memory takes as long as to unpack into it.
            if not hasattr(own, "buffer"):
                own.buffer = np.empty(8 * stack.asked.size, np.uint8)
            volume = file.single_volume(own.buffer)
        stack.add(index, volume, file.rounding_of_zero)

    workers, ahead = min(available_cores(), 8), deque[Future]()
    volumes = ((f, v) for f in files for v in (f.volumes() if f.n_volumes > 1 else [None]))
    add(0, *next(volumes))
    with ThreadPoolExecutor(workers) as pool:
        for index, pair in enumerate(volumes, 1):
            ahead.append(pool.submit(add, index, *pair))
            if len(ahead) > 2 * workers:
                ahead.popleft().result()
        for future in ahead:
            future.result()


def _restore_measured_zeros(stack: _Stack, space: Volume, names: Sequence[str]) -> None:
    """`space` has the voxels where some volume has data."""
    filled = np.frombuffer(_packed(space.mask), np.uint8)
    backgrounds = {coverage.background for coverage in stack.coverages}
    if not any((np.frombuffer(bits, np.uint8) & filled).any() for bits in backgrounds):
        return
    positions, row = (
        stack.positions(space.mask),
        partial(stack.row, columns=stack.columns_of(space.mask)),
    )

    def gap(index: int) -> np.ndarray:
        return _unpacked(stack.coverages[index].background)[positions]

    for index, found in measured_zeros(
        row, gap, names, lambda: space.neighbours(6).adjacency()
    ).items():
        background = _unpacked(stack.coverages[index].background)
        background[positions[found]] = False
        stack.coverages[index] = replace(stack.coverages[index], background=_packed(background))


def _with_gaps(stack: _Stack, mask: np.ndarray) -> Channel:
    """The values at the voxels of the mask, with NaN where an image has no data."""
    positions = stack.positions(mask)
    absent = np.array(
        [
            np.packbits((_unpacked(own.not_finite) | _unpacked(own.background))[positions])
            for own in stack.coverages
        ]
    )

    def values(start: int, stop: int) -> np.ndarray:
        block = stack.values(start, stop)
        flags = np.unpackbits(absent[:, start // 8 : stop // 8 + 1], axis=1).view(bool)
        block[flags[:, start % 8 :][:, : block.shape[1]]] = np.nan
        return block

    return values


def _read(
    files: Sequence[ImageFile], keep: np.ndarray, mask: Any, zeros: str, min_coverage: float
) -> Observations:
    first, count = files[0], int(keep.sum())
    whole = Volume.like(first.image, np.broadcast_to(True, first.shape))
    asked = whole.mask if mask is None else read_region(whole, mask, "mask").reshape(first.shape)
    sizes = [file.n_volumes for file in files]
    sources = kept_sources([file.name for file in files], sizes, keep)
    flags = np.split(keep, np.cumsum(sizes)[:-1])
    files = [file.only(own) for file, own in zip(files, flags, strict=True) if own.any()]
    names = [file.name for file in files for _ in range(file.n_volumes)]
    stack = _Stack(asked, count, zeros)
    _fill(stack, files)
    filled = stack.filled
    if zeros == "auto":
        _restore_measured_zeros(stack, replace(whole, mask=filled), names)
    not_finite = stack.count_of("not_finite")
    missing = not_finite + stack.count_of("background")
    valid = np.ascontiguousarray(filled & (count - missing >= least_count(min_coverage, count)))
    # Without a mask, what no image covers is background, not a loss.
    lost = ~valid & (filled if mask is None else asked)
    of_lost = np.frombuffer(_packed(lost & filled), np.uint8)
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
    precision = max(map(precision_of, {row.dtype for row in stack.rows}))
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
    return Observations(space, count, values, precision, sources, left_out, **coverage)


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
    return Inventory(names, sizes, read, on_disk)
