"""Trees as arrays of parents. Nothing here recurses, so depth is no limit."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fwerbayes.errors import InputError, listing
from phylo.clades import as_split, is_trivial, split_of
from phylo.plotting import plot_tree
from phylo.taxa import NameIndex, matching_order, taxon_numbers
from phylo.tree_text import NEWICK_WORD, tree_text


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """A tree. Make one with `read_tree`, or take it from a result.

    Analyses treat every tree as unrooted, wherever it is drawn from.

    Attributes
    ----------
    taxa : tuple of str
        Node i is taxon i; inner nodes follow.
    parents : ndarray
        Each node's parent, which has a higher number; -1 for the root.
    lengths, support : ndarray or None
        Of the branch above each node; NaN where there is no value. Support runs from 0 to 1.
    labels : tuple of str or None
        The inner nodes' labels, as a file had them.

    Examples
    --------
    >>> import phylo
    >>> tree = phylo.read_tree("((A,B)95,C,(D,E)70);")
    >>> tree.has_clade(["A", "B", "C"]), tree.rooted("A").newick(support="none")
    (True, '(A,(B,(C,(D,E))));')
    """

    taxa: tuple[str, ...]
    parents: np.ndarray
    lengths: np.ndarray | None = None
    support: np.ndarray | None = None
    labels: tuple[str, ...] | None = None

    @classmethod
    def from_parents(
        cls, taxa: Sequence[str], parents: ArrayLike, lengths: ArrayLike | None = None
    ) -> "Tree":
        """From parents in which the taxa come first, and other nodes are in any order."""
        above = np.asarray(parents, np.intp)
        values = None if lengths is None else np.asarray(lengths, np.float64)
        return cls(tuple(taxa), above, values)._renumbered(above, np.arange(above.size))

    @classmethod
    def from_splits(cls, taxa: Sequence[str], splits: Iterable[int]) -> "Tree":
        """From compatible splits. A mapping gives each one's support."""
        n = len(taxa)
        nested = sorted((s for s in splits if not is_trivial(s, n)), key=int.bit_count)
        root = n + len(nested)
        parents = np.full(root + 1, root, np.int32)
        parents[root] = -1
        tops = {1 << taxon: taxon for taxon in range(n)}  # By lowest bit: the largest clade so far.
        clades = [1 << taxon for taxon in range(n)] + nested
        for node, split in enumerate(nested, n):
            left = split
            while left:
                child = tops.pop(left & -left)
                parents[child] = node
                left ^= clades[child]
            tops[split & -split] = node
        tree = cls(tuple(taxa), parents)
        return tree.with_support(splits) if isinstance(splits, Mapping) else tree

    @property
    def n_taxa(self) -> int:
        """The number of tips."""
        return len(self.taxa)

    @property
    def n_nodes(self) -> int:
        """The number of tips and inner nodes."""
        return len(self.parents)

    def __repr__(self) -> str:
        return f"<Tree of {self.n_taxa} taxa, with {len(self.splits())} splits>"

    def __str__(self) -> str:
        return self.newick()

    def children(self) -> list[list[int]]:
        """The nodes just below each node."""
        below: list[list[int]] = [[] for _ in range(self.n_nodes)]
        for node, parent in enumerate(self.parents.tolist()):
            if parent >= 0:
                below[parent].append(node)
        return below

    def clades(self) -> list[int]:
        """The taxa below each node, with bit i set for taxon i."""
        clades = [1 << taxon for taxon in range(self.n_taxa)] + [0] * (self.n_nodes - self.n_taxa)
        for node, parent in enumerate(self.parents[:-1].tolist()):
            clades[parent] |= clades[node]
        return clades

    def node_splits(self) -> list[int]:
        """The split of the branch above each node; see `as_split`."""
        return [as_split(clade, self.n_taxa) for clade in self.clades()]

    def splits(self) -> set[int]:
        """The splits of the inner branches.

        Returns
        -------
        set of int
            Each is the side that lacks the first taxon, with bit i set for taxon i. They compare
            between trees with equal `taxa`.

        Examples
        --------
        >>> import phylo
        >>> tree = phylo.read_tree("((A,B)95,C,(D,E)70);")
        >>> sorted(map(bin, tree.splits()))
        ['0b11000', '0b11100']
        """
        return {split for split in self.node_splits() if not is_trivial(split, self.n_taxa)}

    def has_clade(self, names: Iterable[str]) -> bool:
        """Whether a branch parts some taxa from the rest.

        Parameters
        ----------
        names : list of str
            The names of the taxa on one side of a branch.

        Returns
        -------
        bool
            The root plays no part.

        Examples
        --------
        >>> import phylo
        >>> tree = phylo.read_tree("((A,B)95,C,(D,E)70);")
        >>> tree.has_clade(["A", "B"]), tree.has_clade(["A", "C"])
        (True, False)
        """
        split = split_of(names, self.taxa)
        return is_trivial(split, self.n_taxa) or split in self.splits()

    def robinson_foulds(self, other: "Tree") -> int:
        """The number of splits that are in just one of two trees, on the taxa that they share.

        Parameters
        ----------
        other : Tree
            It must share four taxa with this one.

        Returns
        -------
        int
            0 if the trees agree.

        References
        ----------
        Robinson and Foulds (1981). Comparison of phylogenetic trees. Mathematical Biosciences 53:
        131-147.

        Examples
        --------
        >>> import phylo
        >>> tree = phylo.read_tree("((A,B)95,C,(D,E)70);")
        >>> tree.robinson_foulds(phylo.read_tree("((A,C),B,(D,E));"))
        2
        """
        if not isinstance(other, Tree):
            raise InputError(f"A {type(other).__name__} is not a Tree. Give read_tree(other).")
        index = NameIndex(other.taxa)
        found = [index.find(name) for name in self.taxa]
        theirs = [other.taxa[number] for number in found if number is not None]
        if len(theirs) < min(4, max(self.n_taxa, other.n_taxa)):
            raise InputError(
                f"The trees share {len(theirs)} taxa, and a distance needs 4. One has "
                f"{listing(self.taxa, 4)}; the other {listing(other.taxa, 4)}. Check the names."
            )
        own = self.pruned(n for n, k in zip(self.taxa, found, strict=True) if k is not None)
        return len(own.splits() ^ other.pruned(theirs).with_taxa(own.taxa).splits())

    def pruned(self, names: Iterable[str]) -> "Tree":
        """The tree of just some taxa.

        Parameters
        ----------
        names : iterable of str
            The taxa to keep; two or more.

        Returns
        -------
        Tree
            Branches that merge have the sum of their lengths, and the support of the one nearest
            the tips.

        Examples
        --------
        >>> import phylo
        >>> phylo.read_tree("((A:1,B:1):2,C:1,D:1);").pruned(["A", "C", "D"]).newick()
        '(A:3.0,C:1.0,D:1.0);'
        """
        taxa = sorted(set(taxon_numbers(names, self.taxa)))
        if len(taxa) < 2:
            raise InputError(
                f"A tree needs at least 2 taxa, and {len(taxa)} would be left. Keep more."
            )
        if len(taxa) == self.n_taxa:
            return self
        counts = np.zeros(self.n_nodes, np.intp)
        counts[taxa] = 1
        for node, parent in enumerate(self.parents[:-1].tolist()):
            counts[parent] += counts[node]
        root = int(np.argmax(counts == len(taxa)))  # Their last common ancestor.
        kept = np.append(np.flatnonzero((counts > 0) & (counts < len(taxa))), root)
        parents = np.append(np.searchsorted(kept, self.parents[kept[:-1]]), -1)
        kept[-1] = self.n_nodes - 1
        tree = self._gathered(
            tuple(self.taxa[taxon] for taxon in taxa), parents, kept
        )._without_unifurcations()
        if tree.support is None:
            return tree
        trivial = np.array([is_trivial(split, tree.n_taxa) for split in tree.node_splits()])
        labels = tree.labels and tuple(np.where(trivial, "", tree.labels).tolist())
        return replace(tree, support=np.where(trivial, np.nan, tree.support), labels=labels)

    def with_support(self, values: Mapping[int, float], absent: float = 0.0) -> "Tree":
        """The same tree with each inner branch's support taken from a mapping of splits."""
        support = [
            math.nan if is_trivial(split, self.n_taxa) else values.get(split, absent)
            for split in self.node_splits()
        ]
        return replace(self, support=np.array(support), labels=None)

    def with_taxa(self, taxa: Sequence[str]) -> "Tree":
        """The same tree with its taxa numbered as in `taxa`, which must be the same set."""
        if tuple(taxa) == self.taxa:
            return self
        order = np.arange(self.n_nodes)
        order[matching_order(self.taxa, taxa)] = np.arange(self.n_taxa)
        return self._gathered(tuple(taxa), self.parents[order], order)

    def collapsed(self, nodes: ArrayLike) -> "Tree":
        """The tree without the inner branches above the nodes that this mask selects."""
        gone = np.array(nodes, bool)
        gone[: self.n_taxa] = gone[-1] = False
        if not gone.any():
            return self
        kept, numbers = np.flatnonzero(~gone), np.full(self.n_nodes + 1, -1)
        numbers[kept] = np.arange(kept.size)
        for node in np.flatnonzero(gone)[::-1].tolist():
            numbers[node] = numbers[self.parents[node]]
        return self._gathered(self.taxa, numbers[self.parents[kept]], kept)

    def _without_unifurcations(self) -> "Tree":
        """The tree without nodes that have one child."""
        counts = np.bincount(self.parents[:-1], minlength=self.n_nodes)
        if not (counts[:-1] == 1).any():
            return self
        lengths = None if self.lengths is None else self.lengths.copy()
        if lengths is not None:
            for node in range(self.n_nodes - 2, -1, -1):
                if counts[self.parents[node]] == 1:
                    lengths[node] += np.nan_to_num(lengths[self.parents[node]])
        return replace(self, lengths=lengths).collapsed(counts == 1)

    def unrooted(self) -> "Tree":
        """The tree without nodes that join fewer than three branches, such as a root of two.

        Returns
        -------
        Tree
            Branches that merge have the sum of their lengths.

        Examples
        --------
        >>> import phylo
        >>> phylo.read_tree("(A:1,(B:1,C:1):2);").unrooted().newick()
        '(A:3.0,B:1.0,C:1.0);'
        """
        tree = self._without_unifurcations()
        while tree.n_nodes > tree.n_taxa + 1:
            top = np.flatnonzero(tree.parents == tree.n_nodes - 1)
            if top.size > 2:
                break
            # Both sides of the root are one branch, whose label may be written on either.
            if tree.labels and top[0] >= tree.n_taxa and not tree.labels[top[0]]:
                top = top[::-1]
            if tree.lengths is not None and top.size == 2:
                lengths = tree.lengths.copy()
                lengths[top[0]] += lengths[top[1]]
                tree = replace(tree, lengths=lengths)
            tree = tree.collapsed(np.arange(tree.n_nodes) == top[-1])
        return tree

    def rooted(self, outgroup: Iterable[str] | str) -> "Tree":
        """The tree drawn from the middle of the branch between the outgroup and the rest.

        Parameters
        ----------
        outgroup : str or list of str
            One taxon, or a clade of this tree.

        Returns
        -------
        Tree
            Lengths and support stay with their branches.

        Examples
        --------
        >>> import phylo
        >>> tree = phylo.read_tree("((A,B)95,C,(D,E)70);")
        >>> tree.rooted(["D", "E"]).newick(support="none")
        '((C,(A,B)),(D,E));'
        """
        tree, split = self.unrooted(), split_of(outgroup, self.taxa)
        splits = tree.node_splits()[:-1]
        if split not in splits:
            raise InputError(
                f"No branch parts the outgroup {outgroup!r} from the other taxa. "
                "Give one taxon, or a clade of this tree."
            )
        start, root = splits.index(split), tree.n_nodes
        parents = np.append(tree.parents, -1)
        branches = np.append(np.arange(root), root - 1)
        parents[start] = root
        above, carried, node = root, start, tree.parents[start]
        while node >= 0:  # Branches on the way to the old root turn over, with their values.
            parents[node], branches[node] = above, carried
            above, carried, node = node, node, tree.parents[node]
        if tree.lengths is not None:
            tree = replace(tree, lengths=tree.lengths / (1 + (np.arange(root) == start)))
        return tree._renumbered(parents, branches)

    def _renumbered(self, parents: np.ndarray, branches: np.ndarray) -> "Tree":
        below = Tree(self.taxa, parents).children()
        downwards = [int(np.argmin(parents))]
        for node in downwards:
            downwards.extend(child for child in below[node] if child >= self.n_taxa)
        order = np.array([*range(self.n_taxa), *reversed(downwards)])
        numbers = np.full(len(parents) + 1, -1)
        numbers[order] = np.arange(order.size)
        return self._gathered(self.taxa, numbers[parents[order]], branches[order])

    def _gathered(self, taxa: tuple[str, ...], parents: np.ndarray, branches: np.ndarray) -> "Tree":
        return Tree(
            taxa,
            parents.astype(np.int32),
            None if self.lengths is None else self.lengths[branches],
            None if self.support is None else self.support[branches],
            None if self.labels is None else tuple(self.labels[node] for node in branches),
        )

    def newick(self, *, support: str = "label") -> str:
        """The tree as Newick.

        Parameters
        ----------
        support : {"label", "percent", "annotation", "none"}
            How support is written. "label" keeps a file's labels, or else gives proportions;
            "percent" suits iTOL and ape; "annotation" is ``[&support=0.95]``, for FigTree.

        Returns
        -------
        str
            Names are quoted only where Newick needs it.

        Examples
        --------
        >>> import phylo
        >>> tree = phylo.read_tree("((A,B)95,C,(D,E)70);")
        >>> tree.newick(support="annotation")
        '(C,(A,B)[&support=0.95],(D,E)[&support=0.7]);'
        """
        return tree_text(self, support, NEWICK_WORD)

    def plot(self, ax: Any = None, *, outgroup: Iterable[str] | str | None = None) -> Any:
        """Draw the tree, with any support in percent.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.
        outgroup : str or list of str, optional
            The taxon or clade from whose branch the tree is drawn.

        Returns
        -------
        matplotlib.axes.Axes
            Save it with ``.figure.savefig(path)``.

        Examples
        --------
        >>> import phylo
        >>> tree = phylo.read_tree("((A,B)95,C,(D,E)70);")
        >>> tree.plot(outgroup="A").figure.savefig("tree.png")
        """
        return plot_tree(self if outgroup is None else self.rooted(outgroup), ax)
