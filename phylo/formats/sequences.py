"""FASTA, Clustal and PHYLIP, as names and rows of letters."""

import io
import re
from collections.abc import Callable
from itertools import groupby

from fwerbayes.errors import InputError
from phylo.formats.encoding import Notation, check_size
from phylo.formats.scanner import DIGITS, excerpt
from phylo.taxa import check_taxa

Rows = list[tuple[str, str]]

PHYLIP_HEADER = re.compile(rf"\s*({DIGITS})[ \t]+({DIGITS})(?:[ \t]+[A-Za-z ]*)?[ \t]*\n")
CLUSTAL_HEADER = re.compile(r"\s*(CLUSTAL|MUSCLE|PROBCONS|MSAPROBS|Kalign|Biopython)")


def parse_fasta(text: str) -> Rows:
    """A taxon's name is its whole title line."""
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    lines = (line.strip() + "\n" for line in text.split("\n") if not line.startswith(";"))
    return [(title.strip(), row) for title, row in SimpleFastaParser(io.StringIO("".join(lines)))]


def _clustal_row(line: str) -> tuple[str, str]:
    row = re.fullmatch(r"(\S++)\s++(\S++)(?:\s++[0-9]++)?", line.strip())
    if not row:
        raise InputError(f"{excerpt(line)} is not a Clustal row. Give a name, and then its sites.")
    return row[1], row[2]


def parse_clustal(text: str) -> Rows:
    """Biopython's reader never returns from a file that ends after its header."""
    pieces: dict[str, list[str]] = {}
    lines = text.lstrip().split("\n")[1:]
    # Blocks are parted by empty lines and by the marks of conserved sites.
    for is_block, block in groupby(lines, lambda line: bool(line.strip(" \t*:."))):
        rows = [_clustal_row(line) for line in block] if is_block else []
        check_taxa([name for name, _ in rows])
        for name, sites in rows:
            pieces.setdefault(name, []).append(sites)
    return [(name, "".join(parts)) for name, parts in pieces.items()]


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


def _interleaved(lines: list[str], split: _Splitter, shape: tuple[int, int], to: Notation) -> Rows:
    rows = []
    for number, line in enumerate(lines[: shape[0]]):
        name, start = split(line)
        later = lines[number + shape[0] :: shape[0]]
        if later and all(split(more)[0] == name for more in later):  # Names in every block.
            later = [split(more)[1] for more in later]
        rows.append((name, to.cells(start + "".join(later))))
    return rows


def _sequential(lines: list[str], split: _Splitter, shape: tuple[int, int], to: Notation) -> Rows:
    rows, waiting = [], iter(lines)
    for line in waiting:
        name, start = split(line)
        pieces = [to.cells(start)]
        size = len(pieces[0])
        while size < shape[1] and (more := next(waiting, None)):
            pieces.append(to.cells(more))
            size += len(pieces[-1])
        rows.append((name, "".join(pieces)))
    return rows


def parse_phylip(text: str, notation: Notation) -> Rows:
    """Nothing marks the dialect, so take the one in which the rows have the header's shape."""
    header = PHYLIP_HEADER.match(text)
    assert header
    n_taxa, n_sites = shape = int(header[1]), int(header[2])
    check_size(*shape)
    body = text[header.end() :]
    lines = [line for line in body.split("\n") if line.strip()]
    readings = []
    for split in _relaxed_name, _strict_name, _spaced_name:
        for layout in _interleaved, _sequential:
            rows = layout(lines, split, shape, notation)
            if len(rows) == n_taxa and all(len(row) == n_sites for _, row in rows):
                return rows
            readings.append(rows)
    if re.search(rf"^[ \t]*{n_taxa}[ \t]+{DIGITS}[ \t]*$", body, re.MULTILINE):
        raise InputError("The file holds several PHYLIP data sets. Put one in a file of its own.")
    rows = max(readings, key=lambda rows: sum(len(row) == n_sites for _, row in rows))
    found = f"there are {len(rows)} taxa"
    for name, row in rows:
        if len(row) != n_sites and (len(rows) == n_taxa or len(lines) > n_taxa):
            found = f"{excerpt(name)} has {len(row)} sites"
            break
    raise InputError(
        f"The PHYLIP header says {n_taxa} taxa of {n_sites} sites, but {found}. Correct the header "
        "or the unequal lengths, and put a space after each name."
    )
