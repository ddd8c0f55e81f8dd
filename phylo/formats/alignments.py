"""Reading alignments from files, text and objects. Formats are recognised by content."""

import os
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

from fwerbayes.errors import InputError, check_choice
from phylo.alignment import Alignment
from phylo.formats import phylip, sequences
from phylo.formats.encoding import DATATYPES, Notation, encode
from phylo.formats.files import is_text_source, text_of
from phylo.formats.nexus import NEXUS_HEADER
from phylo.formats.nexus_alignment import parse_nexus_alignment
from phylo.formats.partitions import PartitionFile, with_implied_partition
from phylo.formats.scanner import excerpt, located

_FASTA_START = re.compile(r"(?:\s*+;[^\n]*+)*+\s*+>")


def _text_rows(text: str, notation: Notation) -> sequences.Rows:
    if _FASTA_START.match(text):
        return sequences.parse_fasta(text)
    if phylip.HEADER.match(text):
        notation.dots_may_match = True  # An old convention of this format, which PAML keeps.
        return phylip.parse_phylip(text, notation)
    if sequences.CLUSTAL_HEADER.match(text):
        return sequences.parse_clustal(text)
    first_line = text.lstrip().partition("\n")[0]
    start = f"It starts with {excerpt(first_line)}" if first_line else "It is empty"
    raise InputError(
        f"{start}, so it is not FASTA (>name), PHYLIP (two counts), Clustal or NEXUS (#NEXUS). "
        "Remove any title above the data, or export the alignment in one of these formats."
    )


def _cell_text(name: Any, cell: Any) -> str:
    if cell is None or cell != cell:  # NaN
        return "?"
    if isinstance(cell, Real) and cell not in range(10):
        raise InputError(
            f"Taxon {name!r} has the state {cell}, which is not one symbol. Number states from 0 "
            "to 9, and go on with letters."
        )
    return str(int(float(cell)) if isinstance(cell, Real) else cell)


def _row_text(name: Any, row: Any) -> str:
    return row if isinstance(row, str) else "".join(_cell_text(name, cell) for cell in row)


def _object_rows(source: Any) -> sequences.Rows:
    try:
        if isinstance(source, Mapping):
            rows: dict[Any, Any] = {name: getattr(row, "seq", row) for name, row in source.items()}
            return [(str(name), _row_text(name, row)) for name, row in rows.items()]
        if hasattr(source, "coordinates"):  # Bio.Align.Alignment keeps gaps apart from letters.
            return [(record.id, source[row]) for row, record in enumerate(source.sequences)]
        return [(record.id, str(record.seq)) for record in source]
    except (TypeError, AttributeError):
        raise InputError(
            f"This {type(source).__name__} is not an alignment. Give a path, a dict from names to "
            "sequences, or a Biopython alignment."
        ) from None


def _from_rows(
    rows: sequences.Rows, notation: Notation, datatype: str | None, file: PartitionFile | None
) -> Alignment:
    cells = [notation.cells(row) for _, row in rows]
    datatypes: list[tuple[str | None, Any]] = [(DATATYPES.get(datatype or ""), slice(None))]
    if file and datatype is None and cells and cells[0] and len(set(map(len, cells))) == 1:
        datatypes = file.datatypes(len(cells[0]))
    return encode([name for name, _ in rows], cells, notation, datatypes)


def _refuse_several_files(source: Any) -> None:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    # os.path gives False where Path would raise, as for a name that is too long.
    if os.path.isdir(name) or ("*" in name and not re.search(r"[\n\r>;]", name)):  # noqa: PTH112
        raise InputError(f"{name} is not one file. To join a file for each gene, use concatenate.")


def read_alignment(
    source: Any,
    partitions: Any = None,
    *,
    datatype: str | None = None,
    matrix: str | int | None = None,
    matchchar: str | None = None,
) -> Alignment:
    """Read FASTA, PHYLIP, Clustal or NEXUS. The format is recognised by content.

    Parameters
    ----------
    source : path, file, str, dict or Biopython alignment
        A file in UTF-8, its text, or sequences by name.
    partitions : path, str, list or dict, optional
        A RAxML or NEXUS partition file, whose models `Likelihood` then uses; or anything that
        `Alignment.partitioned` takes. By default the file's partition, or else charsets that divide
        the sites, or else the datatypes. ``[]`` for none.
    datatype : {"dna", "protein", "standard"}, optional
        By default the file's, or else told from the letters. Mixed data need NEXUS, or a partition
        file that gives each part's model or datatype.
    matrix : str or int, optional
        The title or number of the matrix, in a NEXUS file that has several.
    matchchar : str, optional
        A character that repeats the first row, where the file does not declare one.

    Returns
    -------
    Alignment
        With any weights, exclusions and ordered characters of a NEXUS file.

    Examples
    --------
    >>> import phylo
    >>> phylo.read_alignment("data/phylo/genes.nex").n_sites
    1200
    """
    if datatype is not None:
        datatype = str(datatype).lower()
        check_choice("datatype", datatype, DATATYPES)
    if matchchar is not None and not (isinstance(matchchar, str) and len(matchchar) == 1):
        raise InputError(f"matchchar={matchchar!r} is not allowed. Give one character.")
    notation, file = Notation(match=matchchar or ""), PartitionFile.named_by(partitions)
    if isinstance(source, Alignment):
        data = source
    elif is_text_source(source):
        _refuse_several_files(source)
        name, text = text_of(source)
        with located(name):
            if NEXUS_HEADER.match(text):
                wanted = partitions if isinstance(partitions, str) and not file else ""
                data = parse_nexus_alignment(
                    text, datatype, matrix, match=notation.match, partition=wanted
                )
                data = with_implied_partition(data, by_charsets=partitions is None)
            else:
                data = _from_rows(_text_rows(text, notation), notation, datatype, file)
    else:
        data = _from_rows(_object_rows(source), notation, datatype, file)
    if partitions is None:
        return data
    return file.applied(data) if file else data.partitioned(partitions)
