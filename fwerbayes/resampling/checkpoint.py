"""Finished blocks on disk, under a fingerprint of the analysis that made them."""

import hashlib
import pickle
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from fwerbayes import __version__
from fwerbayes.errors import InputError

DEVICE_FILE = "device.txt"


def fingerprint(analysis: object) -> str:
    import joblib

    try:
        return str(joblib.hash((__version__, analysis), hash_name="sha1"))
    except (pickle.PicklingError, TypeError, AttributeError):
        raise InputError(
            "A checkpoint needs an analysis that can be pickled. Define your function at the "
            "top level of a module, not as a lambda or inside another function."
        ) from None


def _folder_name(job_name: str) -> str:
    """Readable, safe on any file system, and different for different names."""
    readable = re.sub(r"[^a-z0-9]+", "-", job_name.lower()).strip("-")[:40]
    return f"{readable}-{hashlib.sha1(ascii(job_name).encode()).hexdigest()[:8]}".lstrip("-")


@contextmanager
def _writing(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write the checkpoint {root}: {error.strerror}. "
            "Give a writable folder with free space."
        ) from None


def agreed_device(root: Path, proposed: str | None = None) -> str | None:
    """The kind of device, "cpu" or "cuda", that the first run to propose one left in the folder."""
    path = root / DEVICE_FILE
    with _writing(root):
        if proposed:
            root.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError), path.open("x") as file:
                file.write(proposed)
        if not path.exists():
            return None
        # Another shard may have made the file, and not yet have written its word.
        for _ in range(50):
            if (kind := path.read_text().strip()) in ("cpu", "cuda"):
                return kind
            time.sleep(0.1)
    raise InputError(f"{path} should say cpu or cuda. Delete it, and run again.")


class Checkpoint:
    """The blocks of one job. Several processes may fill the same folder at once."""

    def __init__(self, root: Path, job_name: str, analysis: object) -> None:
        self._root = root
        stage = root / _folder_name(job_name)
        self._folder = stage / fingerprint(analysis)
        with _writing(self._root):
            if stage.is_dir() and any(f.is_dir() and f != self._folder for f in stage.iterdir()):
                raise InputError(
                    f"The checkpoint {root} belongs to another analysis: the data, design, "
                    "options, seed, device or version differ. Give an empty or new folder."
                )
            self._folder.mkdir(parents=True, exist_ok=True)

    def _path(self, start: int) -> Path:
        return self._folder / f"{start:08d}.npz"

    def load(self, start: int) -> dict[str, np.ndarray] | None:
        """The saved block, or None if it is absent or damaged and must be computed."""
        try:
            with self._path(start).open("rb") as file, np.load(file) as saved:
                return dict(saved)
        except Exception:  # Which error a damaged archive raises depends on where it is hit.
            return None

    def save(self, start: int, arrays: dict[str, Any]) -> None:
        partial = self._folder / f"{uuid.uuid4().hex}.partial"
        with _writing(self._root):
            try:
                with partial.open("wb") as file:
                    np.savez(file, **arrays)
                partial.replace(self._path(start))
            finally:
                partial.unlink(missing_ok=True)
