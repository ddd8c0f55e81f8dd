"""Output folders that are checked before the work and never left half written."""

import os
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fwerbayes.errors import InputError, listing

_STAGING = ".fwerbayes-writing-"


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


def check_output(folder: str | os.PathLike[str], overwrite: bool = False) -> Path:
    """Refuse a folder that is filled or cannot be written. Nothing is created."""
    path = Path(folder).expanduser()
    with writing(path):
        nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
        tempfile.TemporaryDirectory(prefix=_STAGING, dir=nearest).cleanup()
        entries = path.iterdir() if path.is_dir() else ()
        held = sorted(entry.name for entry in entries if not entry.name.startswith("."))
    if held and not overwrite:
        raise InputError(
            f"The folder {path} already holds {listing(held, 3)}. Give a new or empty folder, or "
            "replace the earlier result with overwrite=True (--overwrite)."
        )
    return path


@contextmanager
def staged(folder: Path, *, obsolete: Sequence[str] = (), last: str = "") -> Iterator[Path]:
    """Give a scratch folder, whose files move into `folder` only once all of them are written.

    The `obsolete` files go. The file `last` marks a whole result, so it goes first and comes last.
    """
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=_STAGING, dir=folder))
        new, old = scratch / "new", scratch / "old"
        moves: list[tuple[Path, Path]] = []
        try:
            new.mkdir()
            old.mkdir()
            yield new
            names = sorted((entry.name for entry in new.iterdir()), key=lambda name: name == last)
            present = {entry.name for entry in folder.iterdir()}
            leaving = [name for name in dict.fromkeys([*names[::-1], *obsolete]) if name in present]
            planned = [(folder / name, old / name) for name in leaving]
            for source, target in planned + [(new / name, folder / name) for name in names]:
                source.replace(target)
                moves.append((source, target))
        except BaseException:
            for source, target in reversed(moves):
                target.replace(source)
            shutil.rmtree(scratch)
            raise
        shutil.rmtree(scratch)
