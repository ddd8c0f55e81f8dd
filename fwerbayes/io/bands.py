"""Volumes in a store: one file of bands, each with a few dozen observations, voxel by voxel.

A band is a row of arrays in NumPy's format. It counts once the manifest has its end, so a read that
is stopped at any moment goes on from the last whole band.
"""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from fwerbayes.errors import InputError
from fwerbayes.io.afni import split_selector
from fwerbayes.io.images import ImageFile, is_path
from fwerbayes.io.observations import precision_of
from fwerbayes.io.stack import Coverage, Coverages, Stack, fill, only, packed, unpacked, volumes_of
from fwerbayes.io.store import BANDS, MANIFEST, Store, lock

_FORMAT = 1
# A band is held in memory while it is read.
_BAND_VALUES, _FEWEST_MEMBERS, _MOST_MEMBERS = 2**26, 16, 64
_ALIGNMENT = 64
# Voxels that are transposed at once. With a power of two, their rows would collide in the cache.
_CHUNK = 2000
_REMEDY = "Give another folder, or delete this one to have the images read again."


@dataclass(frozen=True, eq=False)
class _Band:
    """`voxels` counts through the grid in C order, and `values` is (voxels x members).

    `flags` has each member's coverage, as rows of `patterns`. `stamps` is JSON.
    """

    stamps: np.ndarray
    voxels: np.ndarray
    patterns: np.ndarray
    flags: np.ndarray
    values: np.ndarray

    def at(self, voxels: np.ndarray, members: Any) -> np.ndarray:
        """A voxel that it lacks is 0 in all its members."""
        if not self.voxels.size:
            return np.zeros((voxels.size, len(self.flags)))[:, members]
        rows = np.minimum(self.voxels.searchsorted(voxels), self.voxels.size - 1)
        is_one = isinstance(members, int)
        found = self.values[rows, members] if is_one else self.values.take(rows, axis=0)[:, members]
        found[self.voxels[rows] != voxels] = 0
        return found


def _stamps(file: ImageFile) -> list[list[Any]]:
    """What identifies each of its volumes: the file, its size and time, and the place in it."""
    path: Any = getattr(file.image.dataobj, "file_like", None)
    name, selector = split_selector(file.name)
    path = Path(path if is_path(path) else name).resolve()
    status, indices = path.stat(), file.chosen or range(file.n_volumes)
    return [[str(path), selector, i, status.st_size, status.st_mtime_ns] for i in indices]


def _start_array(file: IO[bytes], dtype: Any, shape: tuple[int, ...]) -> None:
    file.write(bytes(-file.tell() % _ALIGNMENT))
    header = {"descr": npy.dtype_to_descr(np.dtype(dtype)), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(file, header)


def _write_band(file: IO[bytes], stack: Stack, stamps: list[list[Any]]) -> None:
    filled, numbers = stack.filled, dict[bytes, int]()
    flags = [
        [numbers.setdefault(bits, len(numbers)) for bits in vars(own).values()]
        for own in stack.coverages
    ]
    patterns = np.array([np.frombuffer(bits, np.uint8) for bits in numbers])
    text, voxels = np.frombuffer(json.dumps(stamps).encode(), np.uint8), np.flatnonzero(filled)
    for array in text, voxels, patterns, np.array(flags):
        _start_array(file, array.dtype, array.shape)
        file.write(array.tobytes())
    stack.keep(filled)
    dtype = np.result_type(*{row.dtype for row in stack.rows})
    _start_array(file, dtype, (voxels.size, stack.count))
    for start in range(0, voxels.size, _CHUNK):
        block = np.array([row[start : start + _CHUNK] for row in stack.rows], dtype)
        file.write(np.ascontiguousarray(block.T).data)


class _Bands:
    """The store's file, which is open and locked, with the ends of its whole bands."""

    def __init__(self, store: Store, file: IO[bytes], settings: dict[str, Any]) -> None:
        self.store, self.file, self.settings = store, file, settings
        self.ends: list[int] = []
        if (manifest := store.folder / MANIFEST).exists():
            try:
                found = json.loads(manifest.read_bytes())
                self.ends, differing = (
                    found["ends"],
                    [k for k in settings if found[k] != settings[k]],
                )
            except (ValueError, KeyError, TypeError):
                raise self._damaged() from None
            if differing:
                raise InputError(
                    f"The store {store.folder} was filled with another {differing[0]}. {_REMEDY}"
                )

    def _damaged(self) -> InputError:
        return InputError(f"The store {self.store.folder} is damaged. {_REMEDY}")

    def _next_array(self, mapped: np.ndarray) -> np.ndarray:
        file = self.file
        file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR)
        npy.read_magic(file)
        shape, _, dtype = npy.read_array_header_1_0(file)
        if dtype.kind not in "biuf":
            raise ValueError
        array = np.ndarray(shape, dtype, mapped, file.tell())
        file.seek(array.nbytes, os.SEEK_CUR)
        return array

    def read(self) -> list[_Band]:
        if not self.ends:
            return []
        self.file.seek(0)
        try:
            # By its name, since a mapping of the open file would keep that locked.
            mapped = np.memmap(self.store.folder / BANDS, np.uint8, "r", shape=self.ends[-1])
            return [_Band(*(self._next_array(mapped) for _ in range(5))) for _ in self.ends]
        except (ValueError, TypeError):
            raise self._damaged() from None

    def append(self, stack: Stack, stamps: list[list[Any]], n_later: int, count: int) -> None:
        """`n_later` of the `count` volumes are still to come, and a fit will need room too."""
        folder, size = self.store.folder, stack.stored.size
        with self.store.writing():
            self.file.truncate(self.file.seek(max(self.ends, default=0)))
            self.store.check_room(
                size * (stack.rows[0].itemsize * (stack.count + n_later) + 4 * count)
            )
            _write_band(self.file, stack, stamps)
            self.file.flush()
            os.fsync(self.file.fileno())
            self.ends.append(self.file.tell())
            scratch = folder / f"{MANIFEST}.new"
            scratch.write_text(json.dumps(self.settings | {"ends": self.ends}), "utf-8")
            scratch.replace(folder / MANIFEST)


def _count_held(store: Store, bands: Sequence[_Band], stamps: Sequence[list[Any]]) -> int:
    held = [stamp for band in bands for stamp in json.loads(band.stamps.tobytes())]
    for number, (old, new) in enumerate(zip(held, stamps, strict=False), 1):
        if old[:3] != new[:3]:
            raise InputError(
                f"The store {store.folder} holds other data: its observation {number} is from "
                f"{old[0]}, and this one's from {new[0]}. {_REMEDY}"
            )
        if old != new:
            raise InputError(
                f"{new[0]} has changed since the store {store.folder} read it. {_REMEDY}"
            )
    return len(held)


def _filled(store: Store, files: Sequence[ImageFile], asked: np.ndarray, zeros: str) -> list[_Band]:
    """Read what the store lacks. Another process that wants to do the same waits for this one."""
    stamps, sizes = [s for file in files for s in _stamps(file)], [f.n_volumes for f in files]
    settings = {"format": _FORMAT, "grid": list(asked.shape), "setting of zeros": zeros}
    settings["mask"] = hashlib.sha256(packed(asked)).hexdigest()
    step = int(np.clip(_BAND_VALUES // max(asked.sum(), 1), _FEWEST_MEMBERS, _MOST_MEMBERS))
    # Closing is guarded too, since it writes what a full disk refused before.
    with store.writing(), (store.folder / BANDS).open("a+b") as file:
        lock(file)
        bands = _Bands(store, file, settings)
        count, done = len(stamps), _count_held(store, bands.read(), stamps)
        volumes = volumes_of(only(files, np.arange(sum(sizes)) >= done))
        with ThreadPoolExecutor(1) as writer:
            saving = writer.submit(lambda: None)
            for start in range(done, count, step):
                stop = min(start + step, count)
                stack = Stack(asked, stop - start, zeros, exact=True)
                fill(stack, islice(volumes, step))
                saving.result()
                saving = writer.submit(bands.append, stack, stamps[start:stop], count - stop, count)
            saving.result()
        return bands.read()


class StoredStack(Coverages):
    """As a `Stack` of the volumes that `keep` flags. The store takes the others too, for later."""

    def __init__(
        self,
        store: Store,
        files: Sequence[ImageFile],
        keep: np.ndarray,
        asked: np.ndarray,
        zeros: str,
    ) -> None:
        self.asked, self.coverages, self._store = np.asfortranarray(asked), [], store
        self._members: list[tuple[_Band, int]] = []
        self._parts: list[tuple[_Band, Any]] = []
        self._voxels, first = np.empty(0, np.intp), 0
        for band in _filled(store, files, asked, zeros):
            chosen, patterns = (
                np.flatnonzero(keep[first : first + len(band.flags)]),
                [*band.patterns],
            )
            first += len(band.flags)
            self._members += [(band, member) for member in chosen.tolist()]
            self.coverages += [Coverage(*(patterns[i] for i in row)) for row in band.flags[chosen]]
            if chosen.size:
                self._parts.append((band, chosen if chosen.size < len(band.flags) else slice(None)))

    @property
    def filled(self) -> np.ndarray:
        empty = np.frombuffer(packed(self.asked), np.uint8)
        for own in self.coverages:
            empty = empty & (
                np.frombuffer(own.zero, np.uint8) | np.frombuffer(own.not_finite, np.uint8)
            )
        return self.asked & ~self.on_grid(empty.tobytes())

    @property
    def precision(self) -> float:
        return max(precision_of(band.values.dtype) for band, _ in self._parts)

    def rows_at(self, mask: np.ndarray) -> Callable[[int], np.ndarray]:
        voxels, positions = np.flatnonzero(mask), self.positions(mask)

        def row(index: int) -> np.ndarray:
            band, member = self._members[index]
            zero = unpacked(self.coverages[index].zero)[positions]
            return np.where(zero, 0, band.at(voxels, member).astype(np.float64))

        return row

    def keep(self, mask: np.ndarray) -> None:
        self._voxels = np.flatnonzero(mask)

    def values(self, start: int, stop: int) -> np.ndarray:
        voxels = self._voxels[start:stop]
        block, first = np.empty((voxels.size, len(self._members))), 0
        for band, members in self._parts:
            part = band.at(voxels, members)
            block[:, first : first + part.shape[1]] = part
            first += part.shape[1]
        return block.T  # A fit wants each voxel's values side by side, as they are here.
