"""Partition files of RAxML and IQ-TREE, and the partition that an alignment's own sets imply."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fwerbayes.errors import InputError
from phylo.alignment import Alignment
from phylo.formats.files import is_text_source, text_of
from phylo.formats.nexus import NEXUS_HEADER, parse_blocks
from phylo.formats.nexus_assumptions import apply_sets
from phylo.formats.scanner import excerpt, located
from phylo.formats.site_sets import SiteNames
from phylo.model_names import datatype_of, names_a_model
from phylo.site_selection import SiteSets

_LINE = re.compile(r"(?:([^=]*),)?([^,=]+)=([^=]+)")
# Charsets that miss a partition by no more than this share of the sites were meant as one.
_SLIP = 0.05


def _parse_raxml(text: str, n_sites: int) -> tuple[SiteSets, dict[str, str]]:
    """The sites, and the model or datatype, of lines such as ``WAG, gene1 = 1-500, 601-700``."""
    names, labels = SiteNames(n_sites), {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        with located(f"line {number}"):
            match = _LINE.fullmatch(line.strip().rstrip(";"))
            if not match:
                raise InputError(f"{excerpt(line)} is not a partition. Write: DNA, gene1 = 1-500")
            name = match[2].strip()
            if name in names.charsets:
                raise InputError(f"The partition {name!r} is there twice. Rename one.")
            names.define(name, names.parse(match[3]))
            labels[name] = (match[1] or "").strip()
    return names.charsets, labels


@dataclass(frozen=True)
class PartitionFile:
    name: str
    text: str

    @classmethod
    def named_by(cls, partitions: Any) -> "PartitionFile | None":
        """None for what is not a file or its text, such as the name of a CHARPARTITION."""
        if isinstance(partitions, str) and not Path(partitions[:255]).is_file():
            if not re.search(r"[/\\=]|\.[A-Za-z]\w*$", partitions):
                return None
            partitions += "\n" * ("=" in partitions)
        return cls(*text_of(partitions)) if is_text_source(partitions) else None

    def _read(self, data: Alignment) -> tuple[Alignment, dict[str, str]]:
        with located(self.name):
            if NEXUS_HEADER.match(self.text):
                read = apply_sets(data, parse_blocks(self.text))
                own = read.partition if read.partitions else {}
                parts, labels = own or read.charsets, read.models if own else {}
                data = replace(read, charsets=data.charsets | read.charsets)
            else:
                parts, labels = _parse_raxml(self.text, data.n_sites)
                data = replace(data, charsets=data.charsets | parts)
            if not parts:
                raise InputError("There are no partitions. Write one a line: DNA, gene1 = 1-500")
            return data.partitioned(parts), labels

    def applied(self, data: Alignment) -> Alignment:
        data, labels = self._read(data)
        models = {name: label for name, label in labels.items() if names_a_model(label)}
        return replace(data, models=data.models | models)

    def datatypes(self, n_sites: int) -> list[tuple[str | None, np.ndarray | slice]]:
        """Letters alone cannot tell where DNA ends and protein starts, but the models can."""
        data, labels = self._read(Alignment(("any",), np.ones((1, n_sites), np.uint32)))
        kinds = np.full(n_sites, "", object)
        for name, sites in data.partition.items():
            kinds[sites] = datatype_of(labels.get(name, name)) or ""
        if len(set(kinds) - {""}) < 2:
            return [(None, slice(None))]
        return [(kind or None, np.flatnonzero(kinds == kind)) for kind in dict.fromkeys(kinds)]


def with_implied_partition(data: Alignment, *, by_charsets: bool) -> Alignment:
    """Charsets that divide the sites are a partition, and so are datatypes."""
    if data.partition:
        return data
    charsets = {name: sites for name, sites in data.charsets.items() if sites.size and by_charsets}
    counts = np.bincount(np.concatenate([[data.n_sites], *charsets.values()]))[:-1]
    slips = np.count_nonzero(counts != 1)
    within = any((counts[sites] > 1).all() for sites in charsets.values())
    if len(charsets) > 1 and not within and slips <= max(_SLIP * data.n_sites, len(charsets) - 1):
        try:
            return data.partitioned(charsets)
        except InputError as overlap:
            raise InputError(f"{overlap} To use no partition, give partitions=[].") from None
    if len(data.alphabets) > 1:
        kinds = enumerate(data.alphabets)
        return data.partitioned({kind.name: data.site_alphabet == number for number, kind in kinds})
    return data
