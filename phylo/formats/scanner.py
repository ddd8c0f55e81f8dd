"""What NEXUS and Newick share: comments, quoted words, and statements that end in semicolons."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from fwerbayes.errors import InputError

MAX_COMMENT_DEPTH = 1000
QUOTED = r"'(?:[^']|'')*+'"
DIGITS = r"[0-9]{1,18}"

# An apostrophe inside a word, as in 5'UTR, opens no quotation.
_SPECIAL = re.compile(r"[\[\];]|(?<![^\s(),:;=\[\]{}*-])'")
_BRACKET = re.compile(r"[\[\]]")
_QUOTED = re.compile(QUOTED)
# Support as an annotation of a node that has no label: ours, MrBayes's or BEAST's.
_SUPPORT = re.compile(
    r"\[&(?:[^\[\]]*?,)?(?:support|prob|posterior)=([0-9.eE+-]++)[^\[\]]*+\][:,);]"
)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put a file or a line in front of any message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def excerpt(text: str) -> str:
    text = text.strip()
    return repr(text if len(text) <= 40 else text[:37] + "...")


def unquoted(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] == '"':
        return word[1:-1]
    if len(word) > 1 and word[0] == word[-1] == "'":
        word = word[1:-1]
    return word.replace("''", "'")


def whole_number(word: str) -> int | None:
    return int(word) if re.fullmatch(DIGITS, word) else None


def _fault(text: str, position: int, message: str) -> InputError:
    line = text.count("\n", 0, position) + 1
    return InputError(f"line {line}: {message}")


def _comment_end(text: str, start: int) -> int:
    depth = 0
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] == "[" else -1
        if depth == 0:
            return bracket.end()
        if depth > MAX_COMMENT_DEPTH:
            raise _fault(text, start, f"Comments nest past the limit of {MAX_COMMENT_DEPTH:,}.")
    raise _fault(text, start, "A comment never ends. Close it with ].")


def statements(text: str) -> Iterator[tuple[int, str]]:
    """The line number and the text, without comments, of each statement that is not empty."""
    pieces: list[str] = []
    position = counted = 0
    line, start = 1, None
    while position <= len(text):
        special = _SPECIAL.search(text, position)
        stop, mark = (special.start(), special[0]) if special else (len(text), ";")
        if mark == "]":
            raise _fault(text, stop, "A ] closes no comment. Remove it, or quote the name.")
        if mark == "'":
            quotation = _QUOTED.match(text, stop)
            if not quotation:
                raise _fault(text, stop, "A quotation never ends. Close it with '.")
            stop = quotation.end()
        pieces.append(text[position:stop])
        if start is None and (content := pieces[-1].lstrip()):
            start = stop - len(content)
        if mark == "[" and text[stop - 1] == ")" and (support := _SUPPORT.match(text, stop)):
            pieces.append(support[1])
        position = _comment_end(text, stop) if mark == "[" else stop + (mark == ";")
        if mark == ";":
            if start is not None:
                line, counted = line + text.count("\n", counted, start), start
                yield line, "".join(pieces)
            pieces, start = [], None
