"""Getting text from a path, a stream or a string, and putting it in a file."""

import os
import re
import uuid
from pathlib import Path
from typing import Any

from fwerbayes.errors import InputError, read_text

_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")


def is_text_source(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) or hasattr(source, "read")


def _is_content(source: str) -> bool:
    if "\n" in source or "\r" in source:
        return True
    looks_like_it = re.match(r"\s*[(>\[]|\s*#nexus", source, re.IGNORECASE) or ";" in source
    return bool(looks_like_it) and not os.path.exists(source)  # noqa: PTH110 (Path raises if long)


def _plain_file(name: str | os.PathLike[str]) -> str:
    """The path with ~ expanded. os.path neither raises for a strange name nor respells it."""
    path = os.path.expanduser(name)  # noqa: PTH111
    if path.lower().endswith(_COMPRESSED):
        raise InputError(f"The name {name} implies a compressed file. Use plain text.")
    return path


def text_of(source: Any) -> tuple[str, str]:
    """A name for messages, and the text."""
    if hasattr(source, "read"):
        name, text = str(getattr(source, "name", "The text")), source.read()
        if not isinstance(text, str):
            raise InputError(f"{name} is open in binary mode. Give its path instead.")
    elif isinstance(source, str) and _is_content(source):
        name, text = "The text", source
    elif "\0" in str(source):
        raise InputError(f"{source!r} is not a path. Give a file's name or its text.")
    else:
        return str(source), read_text(_plain_file(source))
    return name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Replace the file only once the new one is whole."""
    target = Path(_plain_file(path))
    partial = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        try:
            partial.write_text(text, encoding="utf-8")
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the folder.") from None
