"""FASTA and Clustal, as names and rows of letters."""

import io
import re
from itertools import groupby

from fwerbayes.errors import InputError
from phylo.formats.scanner import excerpt
from phylo.taxa import check_taxa

Rows = list[tuple[str, str]]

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
