"""NEXUS text."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fwerbayes.errors import InputError
from phylo.alignment import WHOLE, Alignment
from phylo.alphabets import GAP
from phylo.model_names import DEFAULT_MODELS
from phylo.site_selection import SiteSets
from phylo.tree import Tree
from phylo.tree_text import NEXUS_WORD, quoted, tree_text


def ranges(sites: np.ndarray) -> list[str]:
    """Sites as a file lists them. Codon positions get a stride."""
    gaps = np.diff(sites)
    step = 3 if np.count_nonzero(gaps == 3) > gaps.size / 2 else 1
    runs = np.split(sites + 1, np.flatnonzero(gaps != step) + 1)
    stride = "\\3" * (step == 3)
    return [f"{r[0]}-{r[-1]}{stride}" if r.size > 1 else str(r[0]) for r in runs if r.size]


def _ranges(sites: np.ndarray) -> str:
    return " ".join(ranges(sites))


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


def _model_commands(parts: SiteSets, models: Mapping[str, str], name: str) -> Iterator[str]:
    """As IQ-TREE has it: a charset for each part, and then the models as their labels."""
    for part, sites in parts.items():
        yield f"CHARSET {quoted(part)} = {_ranges(sites)}"
    if models:
        yield f"CHARPARTITION {name} = " + ", ".join(f"{models[p]}: {quoted(p)}" for p in parts)


def partition_text(parts: SiteSets, models: Mapping[str, str]) -> str:
    return "#NEXUS\n" + _block("SETS", list(_model_commands(parts, models, "models")))


def _set_commands(data: Alignment) -> Iterator[str]:
    modelled = data.partition if data.models else {}
    for name, sites in data.charsets.items():
        if name not in modelled:
            yield f"CHARSET {quoted(name)} = {_ranges(sites)}"
    in_force = _groups(data.partition)
    partitions = {name: _groups(parts) for name, parts in data.partitions.items()}
    if data.models:
        parts = modelled or {WHOLE: np.arange(data.n_sites)}
        yield from _model_commands(parts, part_labels(data, parts, data.models), "* models")
        partitions = {name: text for name, text in partitions.items() if text != in_force}
    elif in_force and in_force not in partitions.values():
        partitions[f"partition{len(partitions) + 1}"] = in_force
    for name, text in partitions.items():
        yield f"CHARPARTITION {'* ' * (text == in_force)}{quoted(name)} = {text}"


def part_labels(data: Alignment, parts: SiteSets, models: Mapping[str, str]) -> dict[str, str]:
    """Each part's model, or else the default, as other programs spell it."""
    labels = {}
    for name, sites in parts.items():
        kinds = {data.alphabets[number].name for number in np.unique(data.site_alphabet[sites])}
        if len(kinds) > 1:
            raise InputError(f"The partition {name!r} mixes datatypes. Divide it by datatype.")
        text = models.get(name) or DEFAULT_MODELS[kinds.pop()]
        labels[name] = re.sub(r"^Mk(v?)\d*(.*)", lambda m: f"MK{m[2]}{'+ASC' * len(m[1])}", text)
    return labels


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


def nexus_text(data: Alignment | None, trees: Sequence[Tree], support: str = "label") -> str:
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
        f"TREE tree{number} = [&U] {tree_text(tree, support, NEXUS_WORD)[:-1]}"
        for number, tree in enumerate(trees, 1)
    ]
    return text + _block("TREES", lines)
