"""Names of taxa, and how the names in one place are matched to those in another."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from fwerbayes.errors import InputError, listing

MAX_TAXA = 50_000


def name_key(name: str) -> str:
    """NEXUS and Newick write a space as an underscore, and NEXUS ignores case.

    Nor can anyone see how many spaces there are, or in which way Unicode spells an accent.
    """
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").casefold().split())


def check_taxa(taxa: Sequence[str]) -> None:
    if len(taxa) > MAX_TAXA:
        raise InputError(f"There are {len(taxa):,} taxa, and the limit is {MAX_TAXA:,}.")
    if not all(name.strip() for name in taxa):
        raise InputError("A taxon has no name. Give each taxon one.")
    if len(set(taxa)) < len(taxa):
        twice = [name for name, count in Counter(taxa).items() if count > 1]
        raise InputError(f"Duplicate taxon names: {listing(twice)}. Give each taxon its own name.")


class NameIndex:
    """Finds a name as it is spelled, or else the only one with the same `name_key`."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names: list[str] = []
        self._exact: dict[str, int] = {}
        self._loose: dict[str, int | None] = {}
        for name in names:
            self.add(name)

    def add(self, name: str) -> int:
        number, key = len(self.names), name_key(name)
        self.names.append(name)
        self._exact[name] = number
        self._loose[key] = None if key in self._loose else number
        return number

    def find(self, name: str) -> int | None:
        number = self._exact.get(name)
        return self._loose.get(name_key(name)) if number is None else number


def taxon_numbers(names: Iterable[str] | str, taxa: Sequence[str]) -> list[int]:
    """The position of each name among `taxa`."""
    if not isinstance(names, Iterable):
        raise InputError(f"{names!r} is not a group of taxa. Give a list of their names.")
    names = [names] if isinstance(names, str) else [str(name) for name in names]
    index = NameIndex(taxa)
    numbers = [index.find(name) for name in names]
    unknown = [name for name, number in zip(names, numbers, strict=True) if number is None]
    if unknown:
        close = get_close_matches(unknown[0][:100], taxa, 3, 0.8)
        known = f"Did you mean {listing(close)}?" if close else f"The taxa are {listing(taxa)}."
        raise InputError(f"Unknown taxa: {listing(unknown)}. {known}")
    return [number for number in numbers if number is not None]


def matching_order(names: Sequence[str], taxa: Sequence[str]) -> list[int]:
    """The position among `taxa` of each of a tree's `names`, which must be the same set."""
    index = NameIndex(taxa)
    found = [index.find(name) for name in names]
    extra = [name for name, number in zip(names, found, strict=True) if number is None]
    absent = [taxa[number] for number in sorted(set(range(len(taxa))).difference(found))]
    if extra or absent or len(names) != len(taxa):
        faults = [f"it has {listing(extra)} in addition"] * bool(extra)
        faults += [f"it lacks {listing(absent)}"] * bool(absent)
        raise InputError(
            f"The tree has other taxa than expected: {'; '.join(faults) or 'one is there twice'}. "
            "Use the same names everywhere, or drop taxa with Tree.pruned or Alignment.select_taxa."
        )
    return [number for number in found if number is not None]
