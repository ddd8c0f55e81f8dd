"""Reading and writing alignments, partitions and trees. Formats are recognised by content."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fwerbayes.errors import InputError, check_choice
from phylo.alignment import Alignment
from phylo.formats import sequences
from phylo.formats.encoding import DATATYPES, Notation, encode
from phylo.formats.files import is_text_source, text_of, write_text
from phylo.formats.newick import parse_newick
from phylo.formats.nexus import NEXUS_HEADER, parse_blocks
from phylo.formats.nexus_assumptions import apply_sets, parse_nexus_alignment
from phylo.formats.nexus_trees import parse_nexus_trees
from phylo.formats.scanner import excerpt, located
from phylo.formats.site_sets import parse_raxml_partitions
from phylo.formats.writing import nexus_text
from phylo.taxa import NameIndex
from phylo.tree import Tree

_FASTA_START = re.compile(r"(?:\s*+;[^\n]*+)*+\s*+>")
_NEXUS_SUFFIXES = (".nex", ".nexus", ".nxs")


def _text_rows(text: str, notation: Notation) -> sequences.Rows:
    if _FASTA_START.match(text):
        return sequences.parse_fasta(text)
    if sequences.PHYLIP_HEADER.match(text):
        return sequences.parse_phylip(text, notation)
    if sequences.CLUSTAL_HEADER.match(text):
        return sequences.parse_clustal(text)
    first_line = text.lstrip().partition("\n")[0]
    start = f"It starts with {excerpt(first_line)}" if first_line else "It is empty"
    raise InputError(
        f"{start}, so it is not FASTA (>name), PHYLIP (two counts), Clustal or NEXUS (#NEXUS). "
        "Remove any title above the data, or export the alignment in one of these formats."
    )


def _object_rows(source: Any) -> sequences.Rows:
    try:
        if isinstance(source, Mapping):
            rows: dict[Any, Any] = {name: getattr(row, "seq", row) for name, row in source.items()}
            return [(str(name), "".join(map(str, row))) for name, row in rows.items()]
        if hasattr(source, "coordinates"):  # Bio.Align.Alignment keeps gaps apart from letters.
            return [(record.id, source[row]) for row, record in enumerate(source.sequences)]
        return [(record.id, str(record.seq)) for record in source]
    except (TypeError, AttributeError):
        raise InputError(
            f"This {type(source).__name__} is not an alignment. Give a path, a dict from names to "
            "sequences, or a Biopython alignment."
        ) from None


def _from_rows(rows: sequences.Rows, notation: Notation, datatype: str | None) -> Alignment:
    cells = [notation.cells(row) for _, row in rows]
    datatypes = [(DATATYPES.get(datatype or ""), slice(None))]
    return encode([name for name, _ in rows], cells, notation, datatypes)


def _with_implied_partition(data: Alignment) -> Alignment:
    """Charsets that divide the sites exactly are a partition, and so are datatypes."""
    if data.partition:
        return data
    listed = np.concatenate([np.empty(0, np.intp), *data.charsets.values()])
    if len(data.charsets) > 1 and listed.size == np.unique(listed).size == data.n_sites:
        return replace(data, partition={k: v for k, v in data.charsets.items() if v.size})
    if len(data.alphabets) > 1:
        kinds = enumerate(data.alphabets)
        return data.partitioned({kind.name: data.site_alphabet == number for number, kind in kinds})
    return data


def _with_partition_file(data: Alignment, source: Any) -> Alignment:
    name, text = text_of(source)
    with located(name):
        if NEXUS_HEADER.match(text):
            read = apply_sets(data, parse_blocks(text))
            parts = read.partition or read.charsets
            data = replace(read, charsets=data.charsets | read.charsets)
        else:
            parts = parse_raxml_partitions(text, data.n_sites)
            data = replace(data, charsets=data.charsets | parts)
        if not parts:
            raise InputError("There are no partitions. Write one a line: DNA, gene1 = 1-500")
        return data.partitioned(parts)


def _partitioned(data: Alignment, partitions: Any) -> Alignment:
    if isinstance(partitions, str):
        known = NameIndex(data.partitions).find(partitions) is not None
        if known or not (re.search(r"[./\\=]", partitions) or Path(partitions[:255]).is_file()):
            return data.partitioned(partitions)
        partitions += "\n" * ("=" in partitions and not Path(partitions[:255]).is_file())
    if is_text_source(partitions):
        return _with_partition_file(data, partitions)
    return data.partitioned(partitions)


def read_alignment(
    source: Any,
    partitions: Any = None,
    *,
    datatype: str | None = None,
    matrix: str | int | None = None,
) -> Alignment:
    """Read FASTA, PHYLIP, Clustal or NEXUS, a dict of sequences, or a Biopython alignment.

    source: a path, an open file, the text itself, or one of those objects.
    partitions: a RAxML or NEXUS partition file, or anything that `Alignment.parts` takes.
    datatype: "dna", "protein" or "standard"; by default the file's, or else guessed.
    matrix: the title or number of the matrix, in a NEXUS file that has several.
    """
    if datatype is not None:
        datatype = str(datatype).lower()
        check_choice("datatype", datatype, DATATYPES)
    notation = Notation()
    if isinstance(source, Alignment):
        data = source
    elif is_text_source(source):
        name, text = text_of(source)
        with located(name):
            if NEXUS_HEADER.match(text):
                data = _with_implied_partition(parse_nexus_alignment(text, datatype, matrix))
            else:
                data = _from_rows(_text_rows(text, notation), notation, datatype)
    else:
        data = _from_rows(_object_rows(source), notation, datatype)
    return data if partitions is None else _partitioned(data, partitions)


def read_trees(source: Any) -> list[Tree]:
    """Read every tree of a Newick or NEXUS file or text, or of a list of trees in any form."""
    if isinstance(source, Tree):
        return [source]
    if hasattr(source, "root") and hasattr(source, "format"):  # Bio.Phylo
        source = source.format("newick")
    if is_text_source(source):
        name, text = text_of(source)
        with located(name):
            trees = parse_nexus_trees(text) if NEXUS_HEADER.match(text) else parse_newick(text)
            if not trees:
                raise InputError("There is no tree. Give Newick, or NEXUS with a TREES block.")
        return trees
    items = getattr(source, "trees", source)  # As of a search result.
    if not isinstance(items, Iterable) or isinstance(items, Mapping | bytes):
        raise InputError(f"{excerpt(repr(source))} is not a tree. Give a path or Newick text.")
    trees = [tree for item in items for tree in read_trees(item)]
    if not trees:
        raise InputError("The list of trees is empty. Give at least one.")
    return trees


def read_tree(source: Any) -> Tree:
    """Read a tree as `read_trees` does. Of several, this is the first."""
    return read_trees(source)[0]


def as_trees(source: Any, taxa: Sequence[str] | None = None) -> list[Tree]:
    """Trees in any form, all with these taxa in this order; by default the first tree's."""
    trees = read_trees(source)
    taxa, matched = tuple(taxa or trees[0].taxa), []
    for number, tree in enumerate(trees, 1):
        with located(f"Tree {number}"):
            matched.append(tree.with_taxa(taxa))
    return matched


def as_tree(source: Any, taxa: Sequence[str]) -> Tree:
    """One tree in any form, with these taxa in this order."""
    trees = read_trees(source)
    if len(trees) > 1 and not hasattr(source, "tree"):
        raise InputError(
            f"There are {len(trees)} trees where one is needed. Choose it: read_trees(path)[0]."
        )
    return trees[0].with_taxa(taxa)


def write_trees(trees: Any, path: str | os.PathLike[str], *, format: str | None = None) -> None:
    """Write one tree or several. `format` is "newick", or "nexus" as for a name ending in .nex."""
    format = format or ("nexus" if Path(path).suffix.lower() in _NEXUS_SUFFIXES else "newick")
    check_choice("format", format, ("newick", "nexus"))
    listed = read_trees(trees)
    if format == "nexus":
        write_text(path, nexus_text(None, listed))
    else:
        write_text(path, "".join(tree.newick() + "\n" for tree in listed))


def write_alignment(alignment: Any, path: str | os.PathLike[str], *, trees: Any = None) -> None:
    """Write NEXUS, with the charsets, partitions, weights and types, and any trees."""
    data = read_alignment(alignment)
    if data.unsupported:
        raise InputError(f"Cannot write {'; '.join(data.unsupported)}. Copy the file instead.")
    write_text(path, nexus_text(data, [] if trees is None else as_trees(trees, data.taxa)))
