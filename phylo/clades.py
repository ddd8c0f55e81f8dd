"""Clades and splits as whole numbers, with bit i set for taxon i."""

from collections.abc import Iterable, Sequence

from fwerbayes.errors import InputError
from phylo.taxa import taxon_numbers


def as_split(clade: int, n_taxa: int) -> int:
    """A split is the side of a branch that lacks taxon 0, with bit i set for taxon i."""
    return clade ^ ((1 << n_taxa) - 1) if clade & 1 else clade


def is_trivial(split: int, n_taxa: int) -> bool:
    """Whether every tree has this split."""
    return not 1 < split.bit_count() < n_taxa - 1


def compatible(split: int, others: Iterable[int]) -> bool:
    """Whether a tree can have this split together with any one of the others."""
    return all(split & other in (0, split, other) for other in others)


def split_of(names: Iterable[str], taxa: Sequence[str]) -> int:
    """The split that parts the named taxa from the rest."""
    numbers = set(taxon_numbers(names, taxa))
    if not numbers:
        raise InputError("The clade is empty. Give the names of its taxa.")
    return as_split(sum(1 << number for number in numbers), len(taxa))


def inner_split_of(names: Iterable[str], taxa: Sequence[str]) -> int:
    """`split_of`, for a clade that is in question."""
    split = split_of(names, taxa)
    if is_trivial(split, len(taxa)):
        raise InputError("Every tree has that clade. Name two or more taxa, and leave two out.")
    return split


def members(clade: int) -> list[int]:
    """The numbers of the taxa in a clade or split."""
    return [number for number, bit in enumerate(bin(clade)[:1:-1]) if bit == "1"]


def smaller_side(split: int, taxa: Sequence[str]) -> tuple[str, ...]:
    """The names by which a split is shown."""
    if 2 * split.bit_count() > len(taxa):
        split ^= (1 << len(taxa)) - 1
    return tuple(taxa[number] for number in members(split))
