"""NEXUS and Newick text."""

from collections.abc import Iterator, Sequence

import numpy as np

from phylo.alignment import Alignment, SiteSets
from phylo.alphabets import GAP
from phylo.tree import Tree, quoted


def _ranges(sites: np.ndarray) -> str:
    runs = np.split(sites + 1, np.flatnonzero(np.diff(sites) != 1) + 1)
    return " ".join(f"{r[0]}-{r[-1]}" if r.size > 1 else str(r[0]) for r in runs if r.size)


def _groups(parts: SiteSets) -> str:
    return ", ".join(f"{quoted(name)}: {_ranges(sites)}" for name, sites in parts.items())


def _block(name: str, commands: Sequence[str]) -> str:
    body = "".join(f"    {command};\n" for command in commands)
    return f"\nBEGIN {name};\n{body}END;\n" if commands else ""


def _data_commands(data: Alignment) -> Iterator[str]:
    yield f"DIMENSIONS NTAX={data.n_taxa} NCHAR={data.n_sites}"
    datatype = data.datatype
    if datatype == "mixed":
        runs = np.split(np.arange(data.n_sites), np.flatnonzero(np.diff(data.site_alphabet)) + 1)
        parts = [f"{data.alphabets[data.site_alphabet[r[0]]].name}:{_ranges(r)}" for r in runs]
        datatype += f"({','.join(parts)})"
    extra = ""
    for symbols in (a.symbols.replace(GAP, "") for a in data.alphabets if a.name == "standard"):
        extra = f' SYMBOLS="{symbols}"' + " RESPECTCASE" * (symbols != symbols.upper())
    yield f"FORMAT DATATYPE={datatype}{extra} MISSING=? GAP=-"
    rows = {quoted(name): row for name, row in data.sequences().items()}
    width = max(map(len, rows))
    yield (
        "MATRIX\n" + "".join(f"    {name:<{width}}  {row}\n" for name, row in rows.items()) + "    "
    )


def _set_commands(data: Alignment) -> Iterator[str]:
    for name, sites in data.charsets.items():
        yield f"CHARSET {quoted(name)} = {_ranges(sites)}"
    in_force = _groups(data.partition)
    partitions = {name: _groups(parts) for name, parts in data.partitions.items()}
    if in_force and in_force not in partitions.values():
        partitions[f"partition{len(partitions) + 1}"] = in_force
    for name, text in partitions.items():
        yield f"CHARPARTITION {'* ' * (text == in_force)}{quoted(name)} = {text}"


def _assumption_commands(data: Alignment) -> Iterator[str]:
    if any(GAP in alphabet.symbols for alphabet in data.alphabets):
        yield "OPTIONS GAPMODE=NEWSTATE"
    if data.ordered.any():
        yield f"TYPESET * types = ord: {_ranges(np.flatnonzero(data.ordered))}"
    if not data.weights.all():
        yield f"EXSET * excluded = {_ranges(np.flatnonzero(data.weights == 0))}"
    if values := sorted(set(data.weights.tolist()) - {0, 1}):
        by_weight = {f"{value:.17g}": np.flatnonzero(data.weights == value) for value in values}
        yield f"WTSET * weights = {_groups(by_weight)}"


def nexus_text(data: Alignment | None, trees: Sequence[Tree]) -> str:
    text = "#NEXUS\n"
    if data is not None:
        text += _block("DATA", list(_data_commands(data)))
        text += _block("SETS", list(_set_commands(data)))
        text += _block("ASSUMPTIONS", list(_assumption_commands(data)))
    else:
        taxa = dict.fromkeys(name for tree in trees for name in tree.taxa)
        labels = "TAXLABELS " + " ".join(map(quoted, taxa))
        text += _block("TAXA", [f"DIMENSIONS NTAX={len(taxa)}", labels])
    lines = [
        f"TREE tree{number} = [&U] {tree.newick()[:-1]}" for number, tree in enumerate(trees, 1)
    ]
    return text + _block("TREES", lines)
