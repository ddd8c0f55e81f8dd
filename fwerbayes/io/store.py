"""A folder that holds data in place of memory."""

import errno
import math
import os
import shutil
import socket
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from fwerbayes.errors import InputError

MANIFEST, BANDS = "store.json", "observations.bin"
_FIT = "fit-"


def lock(file: IO[bytes], *, wait: bool = True) -> bool:
    """Have the file alone until it is closed. Not every file system has locks."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        return False
    return True


def _remove(path: Path, owner: int, *keep_alive: object) -> None:
    if os.getpid() != owner:  # A forked worker has only borrowed it.
        return
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


class Store:
    """With no folder given, it is a temporary one, which goes when nothing uses it any longer."""

    def __init__(self, folder: Any = None) -> None:
        self.is_temporary = folder is None
        if folder is None:
            self.folder = Path(tempfile.gettempdir())
            with self.writing():
                self.folder = Path(tempfile.mkdtemp(prefix="fwerbayes-store-")).resolve()
            weakref.finalize(self, _remove, self.folder, os.getpid())
            return
        if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
            raise InputError(f"store={folder!r} is not allowed. Give the path of a folder.")
        self.folder = Path(folder).expanduser().absolute()
        with self.writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            names = [entry.name for entry in self.folder.iterdir()]
        others = [name for name in names if not name.startswith((".", _FIT, MANIFEST, BANDS))]
        if others and MANIFEST not in names:
            raise InputError(
                f"The store {self.folder} holds other files, such as {min(others)}. Give a new or "
                "empty folder."
            )
        self._remove_abandoned()

    @property
    def _prefix(self) -> str:
        return f"{_FIT}{socket.gethostname()}-"

    def _remove_abandoned(self) -> None:
        """The fits of this machine's killed processes. Others' locks may not be visible here."""
        for path in self.folder.glob(f"{self._prefix}*.f32"):
            with suppress(OSError), path.open("r+b") as file:
                if path.stat().st_size and lock(file, wait=False):
                    path.unlink()

    def _refusal(self, problem: str) -> InputError:
        if self.is_temporary:
            return InputError(
                f"The data do not fit in memory, and cannot be kept in {self.folder.parent}: "
                f"{problem}. Give store= a folder with room for them."
            )
        return InputError(
            f"Cannot write to the store {self.folder}: {problem}. Make room and run again, which "
            "goes on from what it holds, or give another folder."
        )

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._refusal(error.strerror or str(error)) from None

    def check_room(self, n_bytes: int) -> None:
        if n_bytes > (free := shutil.disk_usage(self.folder).free):
            raise self._refusal(f"{n_bytes / 1e9:.3g} GB are needed, and {free / 1e9:.3g} are free")

    def empty(self, shape: tuple[int, int]) -> np.ndarray:
        """A float32 array in a file, which is deleted when the last view of the array is."""
        n_bytes = 4 * math.prod(shape)
        self.check_room(n_bytes)
        with self.writing():
            handle, name = tempfile.mkstemp(".f32", self._prefix, self.folder)
            try:
                with os.fdopen(handle, "r+b") as file:
                    lock(file)  # The mapping keeps the file open, and so locked.
                    _allocate(file, n_bytes)
                    mapped = np.memmap(file, np.float32, "r+", shape=shape)
            except BaseException:
                Path(name).unlink()
                raise
        mapped.filename = name
        weakref.finalize(mapped, _remove, Path(name), os.getpid(), self)
        return np.asarray(mapped)


def _allocate(file: IO[bytes], n_bytes: int) -> None:
    """Take the space now: to write to a mapping on a full disk would kill the process."""
    try:
        if sys.platform == "linux":
            os.posix_fallocate(file.fileno(), 0, n_bytes)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
            raise
    file.truncate(n_bytes)


def _mapping(array: np.ndarray) -> np.memmap | None:
    base: Any = array
    while isinstance(base, np.ndarray) and not isinstance(base, np.memmap):
        base = base.base
    return base if isinstance(base, np.memmap) else None


def is_stored(array: np.ndarray) -> bool:
    return _mapping(array) is not None


@dataclass(frozen=True)
class StoredRows:
    """What another process needs to open the first rows of an array from `Store.empty`."""

    path: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, array: np.ndarray) -> "StoredRows | None":
        mapped = _mapping(array)
        if (
            mapped is None
            or array.ctypes.data != mapped.ctypes.data
            or not array.flags.c_contiguous
        ):
            return None
        mapped.flush()  # Other machines see only what has reached the disk.
        return cls(str(mapped.filename), array.shape)

    def open(self) -> np.ndarray:
        try:
            return np.asarray(np.memmap(self.path, np.float32, "r", shape=self.shape))
        except (OSError, ValueError):
            raise InputError(
                f"{socket.gethostname()} cannot open the store {Path(self.path).parent}. Give "
                "store= a folder that every worker has under the same path, and keep the process "
                "that fitted the model running."
            ) from None
