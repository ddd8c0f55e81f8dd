"""The blocks and commands of a NEXUS file."""

import re
from contextlib import AbstractContextManager
from dataclasses import dataclass

from phylo.formats.scanner import QUOTED, located, statements, unquoted

NEXUS_HEADER = re.compile(r"\s*(?:\[[^\[\]]*+\]\s*)*+(#\s*nexus|(?=begin\s))", re.IGNORECASE)

_COMMAND = re.compile(r"\s*(\w*)(.*)", re.DOTALL)
_WORD = re.compile(rf"{QUOTED}|[^\s,]+")
_SETTING = re.compile(rf"""(\w++)(?:\s*=\s*("[^"]*+"|{QUOTED}|\w++\s*\([^()]*+\)|\S+))?""")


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
