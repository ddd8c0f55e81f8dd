"""Output folders that are checked before the work and never left half written."""

import os
import re
import shutil
import tempfile
import unicodedata
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from fwerbayes.errors import InputError, listing
from fwerbayes.resampling.checkpoint import DEVICE_FILE

_STAGING = ".fwerbayes-writing-"
_FINGERPRINT = re.compile(r"[0-9a-f]{40}")


def safe_names(names: Sequence[str]) -> list[str]:
    """Names that are safe in a file name, and unique even where case is ignored."""
    taken: dict[str, str] = {}
    for name in names:
        words = re.sub(r"[^\w.+-]+", "_", unicodedata.normalize("NFC", name)).strip("._-")
        stem = words.encode()[:100].decode(errors="ignore") or "contrast"
        candidate, number = stem, 1
        while candidate.casefold() in taken:
            number += 1
            candidate = f"{stem}-{number}"
        taken[candidate.casefold()] = candidate
    return list(taken.values())


@contextmanager
def writing(place: str | os.PathLike[str]) -> Iterator[None]:
    """Turn a failure to write into an error that names the place."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise InputError(
            f"Cannot write to {place}: {cause}. Give a folder that you can write to and that has "
            "free space. Earlier results are unchanged."
        ) from None


def _holds_no_result(entry: Path) -> bool:
    """Whether it is hidden, an empty folder or a checkpoint: a device's name and fingerprints."""
    if (
        entry.name.startswith(".")
        or entry.name == DEVICE_FILE
        or _FINGERPRINT.fullmatch(entry.name)
    ):
        return True
    return entry.is_dir() and not entry.is_symlink() and all(map(_holds_no_result, entry.iterdir()))


def check_output(folder: str | os.PathLike[str], overwrite: bool = False) -> Path:
    """Refuse a folder that is filled or cannot be written. Nothing is created."""
    path = Path(folder).expanduser()
    with writing(path):
        nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
        tempfile.TemporaryDirectory(prefix=_STAGING, dir=nearest).cleanup()
        entries = path.iterdir() if path.is_dir() and not overwrite else ()
        held = sorted(entry.name for entry in entries if not _holds_no_result(entry))
    if held:
        raise InputError(
            f"The folder {path} already holds {listing(held, 3)}. Give a new or empty folder, or "
            "replace the earlier result with overwrite=True (--overwrite)."
        )
    return path


def _move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """All of them or, after any failure, none."""
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise


@contextmanager
def staged(folder: Path, *, obsolete: Iterable[Path] = (), last: str = "") -> Iterator[Path]:
    """Give a scratch folder, whose files move into `folder` only once all of them are written.

    The `obsolete` files, relative to `folder`, go. A file named `last` marks a whole result, so it
    goes first and comes last.
    """
    # Not mkdtemp: on Windows, files would keep that folder's owner-only permissions after a move.
    scratch = folder / f"{_STAGING}{uuid.uuid4().hex[:8]}"
    new, old = scratch / "new", scratch / "old"
    with writing(folder):
        new.mkdir(parents=True)
        try:
            yield new
            coming = [path.relative_to(new) for path in new.rglob("*") if path.is_file()]
            coming.sort(key=lambda path: path.name == last)
            leaving = list(dict.fromkeys([*obsolete, *coming]))
            leaving.sort(key=lambda path: path.name != last)
            _move_all(
                chain(
                    # Looked for one by one, since two names are one file where case is ignored.
                    ((folder / path, old / path) for path in leaving if (folder / path).is_file()),
                    ((new / path, folder / path) for path in coming),
                )
            )
        except BaseException:
            # If even moving them back has failed, the earlier files must not be deleted.
            if not any(path.is_file() for path in old.rglob("*")):
                shutil.rmtree(scratch)
            raise
        shutil.rmtree(scratch)
    for emptied in {path.parent for path in leaving} - {Path()}:
        with suppress(OSError):
            (folder / emptied).rmdir()
