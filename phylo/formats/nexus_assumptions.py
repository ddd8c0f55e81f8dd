"""What a NEXUS file says about its sites: sets, partitions, weights, types and exclusions."""

import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fwerbayes.errors import InputError
from phylo.alignment import Alignment
from phylo.formats.encoding import GROUP
from phylo.formats.nexus import Command, NexusBlock
from phylo.formats.scanner import QUOTED, excerpt, unquoted
from phylo.formats.site_sets import SiteNames
from phylo.model_names import datatype_of, names_a_model
from phylo.site_selection import SiteSets
from phylo.taxa import NameIndex, name_key

_DEFINITION = re.compile(
    rf"\s*+(\*?)\s*+({QUOTED}|[^\s=(]*+)\s*+(\([^()]*+\)|(?:vector|standard)\b)?\s*=(.*)",
    re.DOTALL | re.IGNORECASE,
)
_BRACES = r"\{[^{}]*+\}"
_LABEL = re.compile(rf"(?:^|,)\s*+({QUOTED}|(?:{_BRACES}|[^\s,:])++)\s*+:")
_PROGRAM_BLOCKS = ("paup", "mrbayes")
_SET_BLOCKS = ("data", "characters", "sets", "assumptions", "codons", *_PROGRAM_BLOCKS)
_ORDERED, _UNORDERED = ("ord", "ordered", "wagner"), ("unord", "unordered", "fitch")


@dataclass(frozen=True)
class _Definition:
    """``[*] name [(options)] = body``, where the star puts it in force."""

    starred: bool
    name: str
    options: dict[str, str]
    body: str

    @classmethod
    def of(cls, command: Command) -> "_Definition":
        match = _DEFINITION.match(command.text)
        if not match:
            raise InputError(f"{excerpt(command.text)} is not usable. Write: name = 1-100")
        options = replace(command, text=(match[3] or "").strip("()")).settings()
        return cls(bool(match[1]), unquoted(match[2]), options, match[4])


class _Assumptions:
    """Applies commands in the order of the file."""

    def __init__(self, data: Alignment, labels: dict[str, int], other_matrices: set[str]) -> None:
        self.data, self.other_matrices = data, other_matrices
        self.names = SiteNames(data.n_sites, labels)
        self.weights, self.excluded = np.ones(data.n_sites), np.zeros(data.n_sites, bool)
        self.types = np.full(data.n_sites, "", object)
        self.partitions: dict[str, SiteSets] = {}
        self.models: dict[str, dict[str, str]] = {}
        self.settings: dict[str, str] = {}
        self.chosen: str | None = None
        self.idle: dict[tuple[str, str], _Definition] = {}
        self.in_force: set[str] = set()
        self.unsupported: list[str] = []
        self.matrix = ""

    def _vector(self, body: str) -> list[str]:
        values = body.split()
        values = values if len(values) == self.data.n_sites else list("".join(values))
        if len(values) != self.data.n_sites:
            raise InputError(f"The vector needs {self.data.n_sites} values, one for each site.")
        return values

    def _groups(self, body: str, vector: bool = False) -> Iterator[tuple[str, np.ndarray, str]]:
        """The label, sites and text of each part of ``a: 1-10, b: 11-20``."""
        if vector:
            values = np.array(self._vector(body))
            for value in dict.fromkeys(values.tolist()):
                yield value, np.flatnonzero(values == value), ""
            return
        before, *pieces = _LABEL.split(body)
        if before.strip():
            raise InputError(f"{excerpt(before)} has no label. Write: first: 1-10, second: 11-20")
        taken = np.zeros(self.data.n_sites, bool)
        for label, text in zip(pieces[::2], pieces[1::2], strict=True):
            text = re.sub(_BRACES, "", text)  # IQ-TREE's rate of the part, which is fitted again.
            sites = self.names.parse(text, taken)
            taken[sites] = True
            yield unquoted(label), sites, text.strip()

    def _sites(self, definition: _Definition) -> np.ndarray:
        if "vector" in definition.options:
            return np.flatnonzero(np.array(self._vector(definition.body)) != "0")
        return self.names.parse(definition.body)

    def _weigh(self, body: str, vector: bool = False) -> None:
        for label, sites, _ in self._groups(body, vector):
            try:
                weight = float(label)
            except ValueError:
                weight = math.nan
            if not 0 <= weight < math.inf:
                raise InputError(f"{excerpt(label)} is not a weight. Give a number of at least 0.")
            self.weights[sites] = weight

    def _type(self, body: str, vector: bool = False) -> None:
        for label, sites, _ in self._groups(body, vector):
            self.types[sites] = label.lower()

    def _assume(self, kind: str, definition: _Definition) -> None:
        self.in_force.add(kind)
        if kind == "exset":
            self.excluded[:] = False
            self.excluded[self._sites(definition)] = True
        elif kind == "wtset":
            self.weights[:] = 1
            self._weigh(definition.body, "vector" in definition.options)
        else:
            self.types[:] = ""
            self._type(definition.body, "vector" in definition.options)

    def _partition(self, kind: str, definition: _Definition) -> None:
        if kind == "partition":  # MrBayes: a count, then a list of sites for each part.
            texts = [text.strip() for text in definition.body.split(":", 1)[-1].split(",")]
            groups = [("", self.names.parse(text), text) for text in texts]
        else:
            groups = list(self._groups(definition.body, "vector" in definition.options))
        labels = [label for label, _, _ in groups]
        # IQ-TREE's labels are models, which give themselves away or else are all known by name.
        are_models = bool(re.search(r"[+{]", "".join(labels))) or len(set(labels)) < len(labels)
        known = all(datatype_of(label) and names_a_model(label) for label in labels)
        models = labels if are_models or known else [""] * len(labels)
        if are_models or known or not all(labels):
            texts = [text for _, _, text in groups]
            named = len(set(texts)) == len(texts) and all(map(self.names.knows, texts))
            labels = [unquoted(text) if named else f"part{n}" for n, text in enumerate(texts, 1)]
        pairs = zip(labels, models, groups, strict=True)
        self.models[definition.name] = {name: m for name, m, group in pairs if m and group[1].size}
        parts = zip(labels, groups, strict=True)
        self.partitions[definition.name] = {
            name: group[1] for name, group in parts if group[1].size
        }
        if kind != "codonposset" and (definition.starred or self.chosen is None):
            self.chosen = definition.name

    def _define(self, command: Command) -> None:
        definition = _Definition.of(command)
        if name_key(definition.options.get("characters", "")) in self.other_matrices:
            return
        if command.name == "charset":
            self.names.define(definition.name, self._sites(definition))
        elif command.name in ("charpartition", "partition", "codonposset"):
            self._partition(command.name, definition)
        elif definition.starred:
            self._assume(command.name, definition)
        else:
            self.idle[command.name, name_key(definition.name)] = definition

    def _instruct(self, command: Command) -> None:
        """A command of PAUP* or MrBayes that changes what is analysed."""
        if command.name in ("exclude", "include", "eliminate"):
            text, only = re.subn(r"/\s*only\s*$", "", command.text, flags=re.IGNORECASE)
            sites = self.names.parse(text)
            if only:
                self.excluded[:] = command.name == "include"
            self.excluded[sites] = command.name != "include"
        elif command.name in ("weights", "wts"):
            self._weigh(command.text)
        elif command.name == "ctype":
            self._type(command.text)
        elif command.name == "assume":
            for kind, name in command.settings().items():
                if (kind, name_key(name)) in self.idle:
                    self._assume(kind, self.idle[kind, name_key(name)])
        elif command.name == "delete":
            raise InputError("Taxa are deleted.")

    def choose(self, partition: str) -> None:
        number = NameIndex(self.partitions).find(partition) if partition else None
        self.chosen = self.chosen if number is None else list(self.partitions)[number]

    def read(self, block: NexusBlock) -> None:
        if name_key(block.settings("link").get("characters", "")) in self.other_matrices:
            return
        # A script that exports subsets of the data says nothing about how to analyse them.
        instructs = block.name in _PROGRAM_BLOCKS and not block.named("export")
        for command in block.commands:
            if re.fullmatch(r"(char|codonpos|ex|wt|type)set|(char)?partition", command.name):
                with command.located():
                    self._define(command)
            elif command.name in ("options", "pset"):
                self.settings |= {key: value.lower() for key, value in command.settings().items()}
            elif command.name == "matrix":
                self.matrix = command.text
            elif command.name == "set":
                self.choose(command.settings().get("partition", ""))
            elif instructs or command.name == "eliminate":
                try:
                    self._instruct(command)
                except InputError:
                    self.unsupported.append(excerpt(command.name + command.text))

    def _unsupported_settings(self) -> Iterator[str]:
        """PAUP* takes any start of a word for the word."""
        for key, value in self.settings.items():
            if len(key) > 2 and "goloboff".startswith(key) and value not in ("no", "n", "false"):
                yield "implied weighting (GOLOBOFF)"
            if len(key) > 2 and "mstaxa".startswith(key) and not "uncertain".startswith(value):
                several = (np.bitwise_count(self.data.states) > 1) & ~self.data.missing
                # In a binary character (01) has been read as missing data, so look at the text too.
                if several.any() or re.search(GROUP, re.sub(QUOTED, "", self.matrix)):
                    yield f"steps within polymorphic taxa (MSTAXA={value.upper()})"

    def result(self) -> Alignment:
        weights = np.where(self.excluded, 0.0, self.weights)
        types = np.where(self.types == "", self.settings.get("deftype", "unord"), self.types)
        odd = sorted(set(types[weights > 0]).difference(_ORDERED, _UNORDERED))
        self.unsupported += [f"the character type {name!r}" for name in odd]
        self.unsupported += self._unsupported_settings()
        for (kind, _), definition in self.idle.items():
            if kind not in self.in_force:
                warnings.warn(
                    f"{kind.upper()} {definition.name!r} is defined but not in force. "
                    "To apply it, put * before its name.",
                    stacklevel=2,
                )
        data = replace(
            self.data,
            weights=weights,
            ordered=np.isin(types, _ORDERED),
            charsets=self.names.charsets,
            partitions=self.partitions,
            unsupported=tuple(self.unsupported),
        )
        if self.chosen is None:
            return data
        data = data.partitioned(self.partitions[self.chosen])
        models = {name: m for name, m in self.models[self.chosen].items() if names_a_model(m)}
        return replace(data, models=models)


def apply_sets(
    data: Alignment,
    blocks: list[NexusBlock],
    labels: dict[str, int] | None = None,
    other_matrices: set[str] | None = None,
    *,
    partition: str = "",
) -> Alignment:
    """`partition` names the one to put in force, with its models, in place of the file's choice."""
    assumptions = _Assumptions(data, labels or {}, other_matrices or set())
    for block in blocks:
        if block.name in _SET_BLOCKS:
            assumptions.read(block)
    assumptions.choose(partition)
    return assumptions.result()
