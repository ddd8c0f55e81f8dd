"""Writing alignments, partitions and trees, in the format that the file's name implies."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from fwerbayes.errors import InputError, check_choice, listing
from phylo.alignment import Alignment
from phylo.alphabets import GAP
from phylo.formats.alignments import read_alignment
from phylo.formats.files import write_text
from phylo.formats.nexus_writing import nexus_text, part_labels, partition_text, ranges
from phylo.formats.trees import as_trees, read_trees
from phylo.taxa import check_taxa

PathName = str | os.PathLike[str]

_BY_SUFFIX = {
    **dict.fromkeys((".nex", ".nexus", ".nxs"), "nexus"),
    **dict.fromkeys((".fasta", ".fa", ".fas", ".fna", ".faa", ".fst", ".fsa", ".afa"), "fasta"),
    **dict.fromkeys((".phy", ".phylip"), "phylip"),
    **dict.fromkeys((".aln", ".clustal"), "clustal"),
}
_CLUSTAL_WIDTH = 60


def _format(path: PathName, given: str | None, allowed: tuple[str, ...]) -> str:
    """The first of those `allowed` is the default."""
    implied = _BY_SUFFIX.get(Path(path).suffix.lower(), allowed[0])
    if given is None and implied not in allowed:
        raise InputError(
            f"The name {path} implies {implied}, which cannot hold this. Give another name, or "
            f"format= with one of {listing(allowed)}."
        )
    chosen = implied if given is None else str(given).lower()
    check_choice("format", chosen, allowed)
    return chosen


def _as_words(names: Collection[str], marks: str = r"\s") -> list[str]:
    """Where a format has no quotes. An underscore matches a space when names are read."""
    return [re.sub(f"[{marks}]", "_", name) for name in names]


def _plain_text(data: Alignment, format: str, has_trees: bool) -> str:
    lost = {
        "trees": has_trees,
        "weights or excluded sites": (data.weights != 1).any(),
        "ordered characters": data.ordered.any(),
        "gaps as a state": any(GAP in alphabet.symbols for alphabet in data.alphabets),
    }
    if faults := [what for what, found in lost.items() if found]:
        raise InputError(
            f"{format.upper()} cannot hold {' or '.join(faults)}. Write NEXUS instead."
        )
    names = _as_words(data.taxa, r"\n\r" if format == "fasta" else r"\s")
    check_taxa(names)
    rows = dict(zip(names, data.sequences().values(), strict=True))
    if format == "fasta":
        return "".join(f">{name}\n{row}\n" for name, row in rows.items())
    width = max(10, *map(len, names))  # Then programs that want ten columns can read short names.
    if format == "phylip":
        lines = (f"{name:<{width}} {row}\n" for name, row in rows.items())
        return f"{data.n_taxa} {data.n_sites}\n" + "".join(lines)
    cells = {name: re.findall(r"\{.*?\}|.", row) for name, row in rows.items()}
    blocks = (
        "".join(
            f"{name:<{width}}  {''.join(row[i : i + _CLUSTAL_WIDTH])}\n"
            for name, row in cells.items()
        )
        for i in range(0, data.n_sites, _CLUSTAL_WIDTH)
    )
    return "CLUSTAL W multiple sequence alignment\n\n\n" + "\n".join(blocks)


def write_alignment(
    alignment: Any, path: PathName, *, trees: Any = None, format: str | None = None
) -> None:
    """Write an alignment.

    NEXUS keeps sets, weights and types. The other formats leave the partition to
    `write_partitions`, and refuse what else they cannot hold. PHYLIP and Clustal have an underscore
    for each space in a name.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    path : path
        It is replaced only once the new file is whole.
    trees : optional
        Trees to put in the same NEXUS file.
    format : {"nexus", "fasta", "phylip", "clustal"}, optional
        By default that of the name's ending, such as .fasta, .fa, .phy or .aln; or else NEXUS.

    Examples
    --------
    >>> import phylo
    >>> genes = phylo.concatenate("data/phylo/genes/*.fasta")
    >>> phylo.write_alignment(genes, "all.phy")
    >>> phylo.read_alignment("all.phy").n_sites
    1200
    """
    format = _format(path, format, ("nexus", "fasta", "phylip", "clustal"))
    data = read_alignment(alignment)
    if data.unsupported:
        raise InputError(f"Cannot write {'; '.join(data.unsupported)}. Copy the file instead.")
    if format == "nexus":
        write_text(path, nexus_text(data, [] if trees is None else as_trees(trees, data.taxa)))
    else:
        write_text(path, _plain_text(data, format, trees is not None))


def _model_texts(data: Alignment, models: Any) -> Mapping[str, str]:
    models = getattr(models, "model", models)  # As of a criterion, a search or a selection.
    if models is None:
        return data.models
    if hasattr(models, "parts"):
        models = {part.name: part.model for part in models.parts}
    if not isinstance(models, Mapping):
        models = dict.fromkeys(data.partition, models)
    if models.keys() != data.partition.keys():
        raise InputError(
            f"The models are for {listing(models)}, but the partitions are "
            f"{listing(data.partition)}. Give one for each."
        )
    return {name: "".join(str(model).split()) for name, model in models.items()}


def write_partitions(
    alignment: Any, path: PathName, *, models: Any = None, format: str | None = None
) -> None:
    """Write the alignment's partition for IQ-TREE or RAxML.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    path : path
        It is replaced only once the new file is whole.
    models : str, dict or result, optional
        One model, a dict of them by partition, or the result of `select_model` or of a search. By
        default those that the alignment's partition file had. Only NEXUS holds lists of values.
    format : {"raxml", "nexus"}, optional
        By default NEXUS for a name that ends in .nex, and otherwise RAxML's.

    Examples
    --------
    >>> import phylo
    >>> genes = phylo.concatenate("data/phylo/genes/*.fasta")
    >>> phylo.write_partitions(genes, "all.part", models="HKY+G")
    >>> phylo.read_alignment(genes, "all.part").models["gene1"]
    'HKY+G'
    """
    format, data = _format(path, format, ("raxml", "nexus")), read_alignment(alignment)
    if not data.partition:
        raise InputError("The alignment has no partition. Give one: alignment.partitioned(...).")
    texts = _model_texts(data, models)
    labels = part_labels(data, data.partition, texts)
    if format == "raxml" and not texts and data.datatype == "dna":
        labels = dict.fromkeys(labels, "DNA")
    names = _as_words(data.partition, r"^\w.")
    if len(set(names)) < len(names):
        raise InputError(
            f"The partitions {listing(data.partition)} differ only in marks. Rename them."
        )
    parts = dict(zip(names, data.partition.values(), strict=True))
    labels = dict(zip(names, labels.values(), strict=True))
    if format == "nexus":
        write_text(path, partition_text(parts, labels if texts or data.datatype == "mixed" else {}))
        return
    # A comma ends the model here, and IQ-TREE takes no other mark between values.
    if listed := [label for label in labels.values() if "," in label]:
        raise InputError(
            f"RAxML's partition format cannot hold the values of {listed[0]}. Give a name that "
            "ends in .nex, or models with no values in braces."
        )
    lines = (f"{labels[n]}, {n} = {', '.join(ranges(s))}\n" for n, s in parts.items())
    write_text(path, "".join(lines))


def write_trees(
    trees: Any, path: PathName, *, format: str | None = None, support: str = "label"
) -> None:
    """Write one tree or several.

    Parameters
    ----------
    trees : path, file, str, Tree, result or list
        Newick or NEXUS, a Biopython tree, a result that has trees, or a list of these.
    path : path
        It is replaced only once the new file is whole.
    format : {"newick", "nexus"}, optional
        By default NEXUS for a name that ends in .nex, and otherwise Newick.
    support : {"label", "percent", "annotation", "none"}
        How support is written. "label" keeps a file's labels, or else gives proportions; "percent"
        suits iTOL and ape; "annotation" is ``[&support=0.95]``, for FigTree.

    Examples
    --------
    >>> import phylo
    >>> phylo.write_trees("((A,B)0.95,C,D);", "tree.nwk", support="percent")
    >>> phylo.read_tree("tree.nwk").newick()
    '(C,D,(A,B)95);'
    """
    format, listed = _format(path, format, ("newick", "nexus")), read_trees(trees)
    if format == "nexus":
        write_text(path, nexus_text(None, listed, support))
    else:
        write_text(path, "".join(tree.newick(support=support) + "\n" for tree in listed))
