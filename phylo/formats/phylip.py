"""PHYLIP, whose dialects nothing in the file marks."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from fwerbayes.errors import InputError, listing
from phylo.alignment import check_size
from phylo.formats.encoding import Notation
from phylo.formats.scanner import DIGITS, excerpt
from phylo.formats.sequences import Rows

HEADER = re.compile(rf"\s*({DIGITS})[ \t]+({DIGITS})(?:[ \t]+([A-Za-z ]*))?[ \t]*\n")


def _relaxed_name(line: str) -> tuple[str, str]:
    name, *rest = line.split(None, 1)
    return name, "".join(rest)


def _strict_name(line: str) -> tuple[str, str]:
    return line[:10].strip(), line[10:]


def _spaced_name(line: str) -> tuple[str, str]:
    """A long name with single spaces in it, before a tab or several spaces."""
    name, *rest = re.split(r"\t| {2}", line.strip(), maxsplit=1)
    return name, "".join(rest)


_Splitter = Callable[[str], tuple[str, str]]


@dataclass(frozen=True)
class _Reading:
    """`pieces` are each taxon's cells, line by line. `breaks` are where empty lines may come."""

    layout: str
    names: list[str]
    pieces: list[list[str]]
    breaks: set[int]

    @property
    def rows(self) -> Rows:
        return [(name, "".join(own)) for name, own in zip(self.names, self.pieces, strict=True)]


def _interleaved(
    lines: list[str], split: _Splitter, shape: tuple[int, int], to: Notation
) -> _Reading:
    found = _Reading("I", [], [], set(range(0, len(lines) + 1, max(shape[0], 1))))
    for number, line in enumerate(lines[: shape[0]]):
        name, start = split(line)
        later = lines[number + shape[0] :: shape[0]]
        if later and all(split(more)[0] == name for more in later):  # Names in every block.
            later = [split(more)[1] for more in later]
        found.names.append(name)
        found.pieces.append([to.cells(piece) for piece in (start, *later)])
    return found


def _sequential(
    lines: list[str], split: _Splitter, shape: tuple[int, int], to: Notation
) -> _Reading:
    found, waiting, used = _Reading("S", [], [], {0}), iter(lines), 0
    for line in waiting:
        name, start = split(line)
        pieces = [to.cells(start)]
        size = len(pieces[0])
        while size < shape[1] and (more := next(waiting, None)):
            pieces.append(to.cells(more))
            size += len(pieces[-1])
        found.names.append(name)
        found.pieces.append(pieces)
        found.breaks.add(used := used + len(pieces))
    return found


def _is_one_kind_of_letter(reading: _Reading) -> bool:
    """A name that is read as data brings in other marks, digits among letters, or another case."""
    letters = set().union(*(piece for own in reading.pieces for piece in own))
    kinds = {
        (c.isupper(), c.islower(), c.isdigit()) for c in letters if c.isascii() and c not in "?-.*~"
    }
    return len(kinds) <= 1


def _chosen(fitting: list[_Reading], body: str, stated: str) -> Rows:
    """Of readings that all have the right shape, the one that the file's other signs leave."""
    lines, empty, count = [line for line in body.split("\n") if line.strip()], set(), 0
    for line in body.split("\n"):
        count += bool(line.strip())
        empty.update([count] * (not line.strip()))

    def name_is_set_off(reading: _Reading) -> bool:
        starts = range(len(reading.names)) if reading.layout == "I" else sorted(reading.breaks)
        pairs = zip(starts, reading.names, strict=False)
        return all(not lines[i].lstrip()[len(name) :][:1].strip() for i, name in pairs)

    signs: list[Callable[[_Reading], bool]] = [
        lambda reading: reading.layout in stated,
        lambda reading: empty <= reading.breaks,
        lambda reading: len({tuple(map(len, own)) for own in reading.pieces}) == 1,
        lambda reading: (
            not re.search(r"[^\W_][_|]|[_|][^\W_]", "".join(row for _, row in reading.rows))
        ),
        _is_one_kind_of_letter,
        name_is_set_off,
    ]
    for sign in signs:
        if all(reading.rows == fitting[0].rows for reading in fitting[1:]):
            break
        fitting = list(filter(sign, fitting)) or fitting
    rivals = [reading for reading in fitting if reading.rows != fitting[0].rows]
    if rivals:
        raise InputError(
            f"The PHYLIP rows have two readings, with the taxa {listing(fitting[0].names, 4)} "
            f"or {listing(rivals[0].names, 4)}. Add S (sequential) or I (interleaved) to the first "
            "line, or put each sequence on one line, after its name and a space."
        )
    return fitting[0].rows


def parse_phylip(text: str, notation: Notation) -> Rows:
    header = HEADER.match(text)
    assert header
    n_taxa, n_sites = shape = int(header[1]), int(header[2])
    check_size(*shape)
    body = text[header.end() :]
    lines = [line for line in body.split("\n") if line.strip()]

    def n_whole(reading: _Reading) -> int:
        return sum(sum(map(len, own)) == n_sites for own in reading.pieces)

    readings = []
    for split in _relaxed_name, _strict_name, _spaced_name:
        readings += [
            layout(lines, split, shape, notation) for layout in (_interleaved, _sequential)
        ]
        if len(lines) == n_taxa == n_whole(readings[-2]):  # One line each: the layouts agree.
            return readings[-2].rows
    if fitting := [each for each in readings if len(each.names) == n_whole(each) == n_taxa]:
        return _chosen(fitting, body, (header[3] or "").upper())
    if re.search(rf"^[ \t]*{n_taxa}[ \t]+{DIGITS}[ \t]*$", body, re.MULTILINE):
        raise InputError("The file holds several PHYLIP data sets. Put one in a file of its own.")
    rows = max(readings, key=n_whole).rows
    found = f"there are {len(rows)} taxa"
    for name, row in rows:
        if len(row) != n_sites and (len(rows) == n_taxa or len(lines) > n_taxa):
            found = f"{excerpt(name)} has {len(row)} sites"
            break
    raise InputError(
        f"The PHYLIP header says {n_taxa} taxa of {n_sites} sites, but {found}. Correct the header "
        "or the unequal lengths, and put a space after each name."
    )
