"""The TREES blocks of a NEXUS file."""

import re
from collections.abc import Iterator
from functools import cache

from fwerbayes.errors import InputError
from phylo.formats.newick import numbered_alike, parse_tree
from phylo.formats.nexus import NexusBlock, parse_blocks
from phylo.formats.nexus_matrix import matrix_taxa
from phylo.formats.scanner import QUOTED, excerpt, whole_number
from phylo.taxa import NameIndex
from phylo.tree import Tree

_TREE_NAME = re.compile(rf"(?:{QUOTED}|[^=])*+=")


def _translation(block: NexusBlock) -> dict[str, str]:
    table: dict[str, str] = {}
    for command in block.named("translate"):
        words = command.words()
        with command.located():
            if len(words) % 2:
                raise InputError("Each entry needs a key and a name. Quote names with spaces.")
        table.update(zip(words[::2], words[1::2], strict=True))
    return table


def _block_trees(block: NexusBlock, taxa: NameIndex) -> Iterator[Tree]:
    table = _translation(block)

    @cache
    def rename(label: str) -> str:
        name = table.get(label, label)
        number = taxa.find(name)
        if number is None and 0 < (whole_number(name) or 0) <= len(taxa.names):
            number = int(name) - 1
        if number is None and table and label not in table and whole_number(label) is not None:
            raise InputError(f"Taxon {label} is not in the TRANSLATE table. Add it there.")
        return name if number is None else taxa.names[number]

    for command in block.named("tree", "utree"):
        with command.located():
            name = _TREE_NAME.match(command.text)
            if not name:
                raise InputError(f"{excerpt(command.text)} lacks '='. Write: TREE name = (A,B,C);")
            tree = parse_tree(command.text[name.end() :], rename)
        yield tree


def parse_nexus_trees(text: str) -> list[Tree]:
    trees: list[Tree] = []
    taxa, data = list[str](), None
    for block in parse_blocks(text):
        taxa = block.words("taxlabels") or taxa
        if block.name in ("data", "characters"):
            data = block
        elif block.name == "trees":
            taxa = taxa or (matrix_taxa(data) if data else [])
            trees += _block_trees(block, NameIndex(taxa))
    return numbered_alike(trees)
