"""What a searched tree must have and must lack."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwerbayes.errors import InputError, listing
from phylo.clades import (
    as_split,
    compatible,
    inner_split_of,
    is_trivial,
    members,
    smaller_side,
    split_of,
)
from phylo.taxa import taxon_numbers
from phylo.tree import Tree


@dataclass(frozen=True)
class Constraint:
    """Sets of taxa have bit i set for taxon i.

    listed: the taxa of the backbone. The others float: they may go anywhere.
    clades: a branch must part each of these from the other listed taxa. They nest or are disjoint.
    without: a split that no branch may have, or 0.
    """

    listed: int
    clades: tuple[int, ...] = ()
    without: int = 0

    @classmethod
    def of_backbone(cls, tree: Tree, taxa: Sequence[str]) -> "Constraint":
        numbers = taxon_numbers(tree.taxa, taxa)
        if len(set(numbers)) < len(numbers):
            raise InputError("The constraint has a taxon twice. Spell each name in one way.")
        clades = tree.with_taxa([taxa[number] for number in sorted(numbers)]).splits()
        if not clades and len(numbers) < len(taxa):
            raise InputError(
                f"The constraint tree of {listing(tree.taxa)} asks for nothing: it is unrooted, "
                "and no branch has two of its taxa on each side. For a clade, give a list of its "
                "names; for a backbone, add taxa from outside the clade."
            )
        bits = [1 << number for number in sorted(numbers)]
        return cls(sum(bits), tuple(sorted(sum(bits[i] for i in members(c)) for c in clades)))

    @classmethod
    def of_clades(cls, clades: Iterable[Iterable[str]], taxa: Sequence[str]) -> "Constraint":
        splits = sorted({split_of(clade, taxa) for clade in clades})
        if not all(compatible(split, splits) for split in splits):
            raise InputError(
                "No tree has all the clades of the constraint. Remove those that clash."
            )
        return cls(2 ** len(taxa) - 1, tuple(s for s in splits if not is_trivial(s, len(taxa))))

    def lacking(self, clade: Iterable[str], taxa: Sequence[str]) -> "Constraint":
        split = inner_split_of(clade, taxa)
        if self.listed.bit_count() == len(taxa) and split in self.clades:
            raise InputError(
                f"The constraint asks for the clade {listing(smaller_side(split, taxa))}, and "
                "`without` forbids it. Give it in only one."
            )
        return replace(self, without=split)

    def _parts(self, split: int, clade: int) -> bool:
        return split & self.listed in (clade, self.listed ^ clade)

    def allows(self, splits: Iterable[int]) -> bool:
        """Whether a tree with these inner splits meets the constraint."""
        own = set(splits)
        sides = {split & self.listed for split in own}
        found = all(clade in sides or self.listed ^ clade in sides for clade in self.clades)
        return found and self.without not in own

    def collapsible(self, tree: Tree, unsupported: np.ndarray) -> np.ndarray:
        """The mask without the branches that the constraint needs, however short they are."""
        mask, splits = unsupported.copy(), tree.node_splits()
        for clade in self.clades:
            nodes = [node for node, split in enumerate(splits) if self._parts(split, clade)]
            if mask[nodes].all():
                mask[nodes[:1]] = False
        return mask

    def imposed(self, tree: Tree, rng: np.random.Generator) -> Tree:
        """A binary tree like this one that has the clades, and if it can lacks `without`.

        A clade that is scattered gathers at one of its members, chosen at random.
        """
        assert tree.lengths is not None
        n = tree.n_taxa
        lengths = dict(zip(tree.node_splits()[:-1], tree.lengths[:-1].tolist(), strict=True))
        for clade in self.clades:
            if not any(self._parts(split, clade) for split in lengths):
                moved = min(clade, self.listed ^ clade, key=int.bit_count)
                lengths = _gathered(lengths, moved, self.listed ^ moved, n, rng)
        if self.without in lengths:
            lengths = _interchanged(lengths, self.without, rng)
        result = Tree.from_splits(tree.taxa, list(lengths))
        return replace(
            result, lengths=np.array([lengths.get(s, np.nan) for s in result.node_splits()])
        )


def _gathered(
    lengths: dict[int, float], clade: int, others: int, n_taxa: int, rng: np.random.Generator
) -> dict[int, float]:
    anchor, outside = 1 << int(rng.choice(members(clade))), others & -others
    new = {as_split(clade, n_taxa): 0.0}
    for split, length in lengths.items():
        around = split | clade if split & anchor else split & ~clade
        within = clade & (~split if split & outside else split)
        new.setdefault(as_split(around, n_taxa), length)
        new.setdefault(as_split(within, n_taxa), length)
    new |= {split: length for split, length in lengths.items() if is_trivial(split, n_taxa)}
    new.pop(0, None)
    return new


def _interchanged(
    lengths: dict[int, float], split: int, rng: np.random.Generator
) -> dict[int, float]:
    parent = min((s for s in lengths if s != split and s & split == split), key=int.bit_count)
    child = max((s for s in lengths if s != split and s & split == s), key=int.bit_count)
    new = parent ^ (child if rng.random() < 0.5 else split ^ child)
    return {new if s == split else s: length for s, length in lengths.items()}
