"""The blocks and commands of a NEXUS file, and its trees."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache

from fwerbayes.errors import InputError
from phylo.formats.newick import numbered_alike, parse_tree
from phylo.formats.scanner import QUOTED, excerpt, located, statements, unquoted, whole_number
from phylo.taxa import NameIndex
from phylo.tree import Tree

NEXUS_HEADER = re.compile(r"\s*(?:\[[^\[\]]*+\]\s*)*+(#\s*nexus|(?=begin\s))", re.IGNORECASE)

_COMMAND = re.compile(r"\s*(\w*)(.*)", re.DOTALL)
_WORD = re.compile(rf"{QUOTED}|[^\s,]+")
_SETTING = re.compile(rf"""(\w++)(?:\s*=\s*("[^"]*+"|{QUOTED}|\w++\s*\([^()]*+\)|\S+))?""")
_TREE_NAME = re.compile(rf"(?:{QUOTED}|[^=])*+=")


@dataclass(frozen=True)
class Command:
    name: str
    text: str
    line: int

    def located(self) -> AbstractContextManager[None]:
        return located(f"line {self.line}, {self.name.upper()}")

    def words(self) -> list[str]:
        return [unquoted(word) for word in _WORD.findall(self.text)]

    def settings(self) -> dict[str, str]:
        """``key=value`` pairs. A key on its own has the value "yes"."""
        pairs = _SETTING.findall(self.text)
        return {key.lower(): unquoted(value) if value else "yes" for key, value in pairs}


@dataclass(frozen=True)
class NexusBlock:
    name: str
    commands: list[Command]

    def named(self, *names: str) -> list[Command]:
        return [command for command in self.commands if command.name in names]

    def settings(self, name: str) -> dict[str, str]:
        return {k: v for command in self.named(name) for k, v in command.settings().items()}

    def words(self, name: str) -> list[str]:
        return [word for command in self.named(name) for word in command.words()]


def parse_blocks(text: str) -> list[NexusBlock]:
    header = NEXUS_HEADER.match(text)
    if header:
        text = text[: header.start(1)] + text[header.end(1) :]
    blocks: list[NexusBlock] = []
    inside = False
    for line, statement in statements(text):
        if not inside:  # Stray text between blocks, such as a title, means nothing.
            begin = re.search(r"\bbegin\s", statement, re.IGNORECASE)
            statement = statement[begin.start() :] if begin else ""
        match = _COMMAND.match(statement)
        assert match
        command = Command(match[1].lower(), match[2], line)
        if command.name == "begin":
            blocks.append(NexusBlock(command.text.strip().lower(), []))
            inside = True
        elif command.name in ("end", "endblock"):
            inside = False
        elif inside:
            blocks[-1].commands.append(command)
    return blocks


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
    from phylo.formats.nexus_matrix import matrix_taxa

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
