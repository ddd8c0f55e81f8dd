"""Volumes in memory, taken one at a time, with only the voxels that hold data."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from fwerbayes.io.images import ImageFile
from fwerbayes.io.observations import precision_of
from fwerbayes.io.zeros import volume_background
from fwerbayes.resampling import available_cores

# Above this, float64 images are kept as float32 differences from the first image.
_FLOAT64_BUDGET = 256 * 2**20
# Rows are cut from slabs, because the allocator returns only large blocks to the system.
_SLAB_BYTES = 64 * 2**20

# Bytes, or an array of them in a store.
Bits = Any
# A file with one of its volumes; None stands for its only one, which is not yet read.
Volumes = Iterator[tuple[ImageFile, np.ndarray | None]]


@dataclass(frozen=True)
class Coverage:
    """Flags for the voxels of a volume, in the order of its file and packed eight to a byte.

    `background` holds those of the zeros that mean no data.
    """

    zero: Bits
    not_finite: Bits
    background: Bits


def packed(flags: np.ndarray) -> bytes:
    return np.packbits(flags.ravel(order="F")).tobytes()


def unpacked(bits: Bits) -> np.ndarray:
    return np.unpackbits(np.frombuffer(bits, np.uint8)).view(bool)


class Coverages:
    """Where each volume has data, among the voxels that were `asked` for."""

    asked: np.ndarray
    coverages: list[Coverage]

    def on_grid(self, bits: Bits) -> np.ndarray:
        return unpacked(bits)[: self.asked.size].reshape(self.asked.shape, order="F")

    def positions(self, mask: np.ndarray) -> np.ndarray:
        """Where the voxels of a mask, taken in C order, are in the file."""
        return np.ravel_multi_index(np.nonzero(mask), mask.shape, order="F")

    def count_of(self, flag: str) -> np.ndarray:
        """In how many volumes each voxel has a flag."""
        counts, flags = np.zeros(self.asked.shape, np.int32, order="F"), self.flags(flag)
        for key, times in Counter(id(getattr(own, flag)) for own in self.coverages).items():
            found = self.on_grid(flags[key])
            counts += found if times == 1 else found * np.int32(times)
        return counts

    def flags(self, flag: str) -> dict[int, Bits]:
        """The patterns of a flag by their ids. Volumes that are alike mostly share one."""
        return {id(bits): bits for bits in (getattr(own, flag) for own in self.coverages)}


class Stack(Coverages):
    """The volumes read so far. A voxel gets a column once some volume is not 0 there.

    `stored` has each column's voxel, as a position in the order of the file. If `exact`, float64
    stays so however large.
    """

    def __init__(self, asked: np.ndarray, count: int, zeros: str, *, exact: bool = False) -> None:
        self._budget = np.inf if exact else _FLOAT64_BUDGET
        self.asked, self.count, self.zeros = np.asfortranarray(asked), count, zeros
        self.stored, self.offset = np.empty(0, np.intp), np.empty(0)
        self._slab, self._lock = np.empty(0, np.uint8), threading.Lock()
        self._unfilled = np.frombuffer(packed(self.asked), np.uint8)
        self._last = Coverage(b"", b"", b"")
        self.rows, self.coverages = [self.offset] * count, [self._last] * count

    def _coverage(self, volume: np.ndarray, rounding: float) -> Coverage:
        zero = np.abs(volume) <= rounding if rounding and self.zeros != "data" else volume == 0
        not_finite, last = ~np.isfinite(volume), self._last
        bits = packed(zero), packed(not_finite)
        # Many studies have one pattern in all their images.
        if bits != (last.zero, last.not_finite):
            background = zero & (self.zeros != "data")
            if self.zeros != "missing" and (background & self.asked).any():
                is_rounded = volume.dtype.kind in "iu" or bool(rounding)
                background = volume_background(zero.T, not_finite.T, is_rounded).T
            self._last = last = Coverage(*bits, packed(background))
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
        if rounding:  # As where it has no column yet, or the order of reading would matter.
            flat = np.where(unpacked(own.zero)[: flat.size], 0, flat)
        with self._lock:
            if (new := self._unfilled & ~empty).any():
                self._unfilled = self._unfilled & empty
                self.stored = np.append(self.stored, self.positions(self.on_grid(new.tobytes())))
            stored = self.stored
            if not index and flat.itemsize == 8 and 8 * stored.size * self.count > self._budget:
                self.offset = np.nan_to_num(flat[stored].astype(np.float64), posinf=0, neginf=0)
            row = self._room(stored.size, np.float32 if self.offset.size else flat.dtype)
        if self.offset.size:
            row[:] = flat[stored] - np.pad(self.offset, (0, stored.size - self.offset.size))
        else:
            flat.take(stored, out=row, mode="clip")  # The default mode goes through a buffer.
        self.rows[index] = row

    @property
    def filled(self) -> np.ndarray:
        return self.asked & ~self.on_grid(self._unfilled.tobytes())

    def _padded(self, row: np.ndarray) -> np.ndarray:
        lacking = self.stored.size - row.size
        return np.pad(row, (0, lacking)) if lacking else row

    @property
    def precision(self) -> float:
        return max(map(precision_of, {row.dtype for row in self.rows}))

    def _columns_of(self, mask: np.ndarray) -> np.ndarray:
        column_of = np.zeros(mask.size, np.intp)
        column_of[self.stored] = np.arange(self.stored.size)
        return column_of[self.positions(mask)]

    def rows_at(self, mask: np.ndarray) -> Callable[[int], np.ndarray]:
        """Gives a volume's values at the voxels of the mask."""
        columns = self._columns_of(mask)

        def row(index: int) -> np.ndarray:
            values = self._padded(self.rows[index]) + self._padded(self.offset)
            values[unpacked(self.coverages[index].zero)[self.stored]] = 0
            return values[columns]

        return row

    def keep(self, mask: np.ndarray) -> None:
        """Reduce the rows to the voxels of a mask."""
        columns = self._columns_of(mask)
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


def only(files: Sequence[ImageFile], keep: np.ndarray) -> list[ImageFile]:
    """`keep` has a flag for each volume of each file."""
    flags = np.split(keep, np.cumsum([file.n_volumes for file in files])[:-1])
    return [file.only(own) for file, own in zip(files, flags, strict=True) if own.any()]


def volumes_of(files: Iterable[ImageFile]) -> Volumes:
    """A file's last volume comes only after its checksum has been compared."""
    for file in files:
        volumes = file.volumes() if file.n_volumes > 1 else [None]
        yield from ((file, volume) for volume, _ in pairwise(chain(volumes, [None])))


def fill(stack: Stack, volumes: Volumes) -> None:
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
    add(0, *next(volumes))
    with ThreadPoolExecutor(workers) as pool:
        for index, pair in enumerate(volumes, 1):
            ahead.append(pool.submit(add, index, *pair))
            if len(ahead) > 2 * workers:
                ahead.popleft().result()
        for future in ahead:
            future.result()
