"""One alignment from a file for each gene."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fwerbayes.errors import InputError, listing
from phylo.alignment import WHOLE, Alignment, check_size
from phylo.alphabets import GAP, Alphabet
from phylo.formats import read_alignment
from phylo.formats.scanner import located
from phylo.gene_taxa import matched_taxa
from phylo.site_selection import SiteSets


def _files(source: str | os.PathLike[str]) -> list[Path]:
    """In natural order, so that gene2 comes before gene10."""
    path = Path(source).expanduser()
    if path.is_file():
        return [path]
    found = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = [file for file in found if file.is_file() and not file.name.startswith(".")]
    if not files:
        raise InputError(f"No file matches {source}. Check the path.")
    return sorted(files, key=lambda file: re.sub(r"[0-9]+", lambda n: n[0].zfill(20), str(file)))


def _named(sources: Any) -> list[tuple[str, Any]]:
    if isinstance(sources, Mapping):
        return [(str(name), source) for name, source in sources.items()]
    if isinstance(sources, str | os.PathLike):
        sources = [sources]
    if not isinstance(sources, Iterable):
        raise InputError(f"{sources!r} is not a set of genes. Give a list, a pattern or a dict.")
    named: list[tuple[str, Any]] = []
    for source in sources:
        if isinstance(source, str | os.PathLike) and "\n" not in str(source):
            named += [(file.stem, file) for file in _files(source)]
        else:
            named.append((f"gene{len(named) + 1}", source))
    return named


def _with_common_symbols(genes: dict[str, Alignment]) -> dict[str, Alignment]:
    """An alignment has one set of symbols for all its morphology."""
    used = dict.fromkeys(a for g in genes.values() for a in g.alphabets if a.name == "standard")
    if len(used) < 2:
        return genes
    common, new = Alphabet("standard", "".join(dict.fromkeys("".join(a.symbols for a in used)))), {}
    for name, gene in genes.items():
        states = gene.states.copy()
        for number, alphabet in enumerate(gene.alphabets):
            if alphabet in used:
                old = gene.states[:, sites := gene.site_alphabet == number]
                places = enumerate(map(common.symbols.index, alphabet.symbols))
                moved = np.bitwise_or.reduce([(old >> i & 1) << j for i, j in places])
                states[:, sites] = np.where(old == alphabet.missing, common.missing, moved)
        alphabets = tuple(common if a in used else a for a in gene.alphabets)
        new[name] = replace(gene, states=states, alphabets=alphabets)
    return new


def _joined(genes: dict[str, Alignment]) -> Alignment:
    (taxa, rows), listed = (
        matched_taxa({name: g.taxa for name, g in genes.items()}),
        list(genes.values()),
    )
    starts = np.cumsum([0, *(gene.n_sites for gene in listed)]).tolist()
    check_size(len(taxa), starts[-1])
    alphabets = tuple(dict.fromkeys(a for gene in listed for a in gene.alphabets))
    if len({GAP in alphabet.symbols for alphabet in alphabets}) > 1:
        raise InputError(
            "Only some genes have GAPMODE=NEWSTATE. Set it in all of them, or in none."
        )
    states = np.tile(np.concatenate([gene.all_states for gene in listed]), (len(taxa), 1))
    gaps, parts, inner = np.zeros(states.shape, bool), {}, SiteSets()
    for (name, gene), own, start in zip(genes.items(), rows, starts, strict=False):
        states[own, start : start + gene.n_sites] = gene.states
        gaps[own, start : start + gene.n_sites] = False if gene.gaps is None else gene.gaps
        parts[name] = start + np.arange(gene.n_sites)
        inner |= {f"{name}_{label}": start + sites for label, sites in gene.charsets.items()}
    kinds = [
        np.array([*map(alphabets.index, g.alphabets)], np.uint8)[g.site_alphabet] for g in listed
    ]
    return Alignment(
        taxa,
        states,
        alphabets,
        site_alphabet=np.concatenate(kinds),
        weights=np.concatenate([gene.weights for gene in listed]),
        ordered=np.concatenate([gene.ordered for gene in listed]),
        charsets=parts | inner | parts,
        partition=parts,
        gaps=gaps if gaps.any() else None,
        unsupported=tuple(fault for gene in listed for fault in gene.unsupported),
        models={
            n: m
            for n, g in genes.items()
            if g.models and (m := g.partitioned([]).models.get(WHOLE))
        },
    )


def concatenate(sources: Any, *, datatype: str | None = None) -> Alignment:
    """Join genes into one alignment, with a partition for each.

    A taxon that a gene lacks gets missing data there. Names match between genes if they differ only
    in case, in an underscore for a space, or in MAFFT's ``_R_`` for a reversed sequence. Two names
    that no gene has together are refused if they differ only in punctuation, and get a warning if
    they differ in one letter or in words at the end.

    Parameters
    ----------
    sources : path, pattern, list or dict
        A folder, a pattern such as ``genes/*.fasta``, a list of files, or a dict of anything that
        `read_alignment` takes. A gene is named by its file or its key.
    datatype : {"dna", "protein", "standard"}, optional
        For all genes. By default each has its own.

    Returns
    -------
    Alignment
        A gene's own charsets are kept, with its name in front. Check it with `Alignment.coverage`.

    Examples
    --------
    >>> import phylo
    >>> genes = phylo.concatenate("data/phylo/genes/*.fasta")
    >>> list(genes.partition)
    ['gene1', 'gene2', 'gene3', 'rogue']
    """
    named = _named(sources)
    if not named:
        raise InputError("There are no genes. Give a list, a pattern or a dict of them.")
    if twice := [name for name, count in Counter(name for name, _ in named).items() if count > 1]:
        raise InputError(
            f"Several files would give a gene the name {listing(twice)}. Give each file once, or "
            "name the genes with a dict."
        )
    genes = {}
    for name, source in named:
        with located(f"Gene {name!r}"):
            genes[name] = read_alignment(source, datatype=datatype)
    return _joined(_with_common_symbols(genes))
