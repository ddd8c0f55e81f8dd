"""Reading trees from files, text and objects."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fwerbayes.errors import InputError
from phylo.formats.files import is_text_source, text_of
from phylo.formats.newick import parse_newick
from phylo.formats.nexus import NEXUS_HEADER
from phylo.formats.nexus_trees import parse_nexus_trees
from phylo.formats.scanner import excerpt, located
from phylo.tree import Tree


def read_trees(source: Any) -> list[Tree]:
    """Read every tree of a source.

    Parameters
    ----------
    source : path, file, str, Tree, result or list
        Newick or NEXUS, a Biopython tree, a result that has trees, or a list of these.

    Returns
    -------
    list of Tree
        Numeric labels of inner nodes become support; of 89.6/90, the last number does.

    Examples
    --------
    >>> import phylo
    >>> len(phylo.read_trees("((A,B),C,D); ((A,C),B,D);"))
    2
    """
    if isinstance(source, Tree):
        return [source]
    if hasattr(source, "root") and hasattr(source, "format"):  # Bio.Phylo
        source = source.format("newick")
    if is_text_source(source):
        name, text = text_of(source)
        with located(name):
            trees = parse_nexus_trees(text) if NEXUS_HEADER.match(text) else parse_newick(text)
            if not trees:
                raise InputError("There is no tree. Give Newick, or NEXUS with a TREES block.")
        return trees
    items = getattr(source, "trees", source)  # As of a search result.
    if not isinstance(items, Iterable) or isinstance(items, Mapping | bytes):
        raise InputError(f"{excerpt(repr(source))} is not a tree. Give a path or Newick text.")
    trees = [tree for item in items for tree in read_trees(item)]
    if not trees:
        raise InputError("The list of trees is empty. Give at least one.")
    return trees


def read_tree(source: Any) -> Tree:
    """Read one tree.

    Parameters
    ----------
    source : path, file, str, Tree, result or list
        Newick or NEXUS, a Biopython tree, a result that has trees, or a list of these.

    Returns
    -------
    Tree
        Of several, the first.

    Examples
    --------
    >>> import phylo
    >>> phylo.read_tree("data/phylo/species.nwk")
    <Tree of 10 taxa, with 7 splits>
    """
    return read_trees(source)[0]


def as_trees(source: Any, taxa: Sequence[str] | None = None) -> list[Tree]:
    """Trees in any form, all with these taxa in this order; by default the first tree's."""
    trees = read_trees(source)
    taxa, matched = tuple(taxa or trees[0].taxa), []
    for number, tree in enumerate(trees, 1):
        with located(f"Tree {number}"):
            matched.append(tree.with_taxa(taxa))
    return matched


def as_tree(source: Any, taxa: Sequence[str] | None = None) -> Tree:
    """One tree in any form, with these taxa in this order; by default its own."""
    trees = read_trees(source)
    if len(trees) > 1 and not hasattr(source, "tree"):
        raise InputError(
            f"There are {len(trees)} trees where one is needed. Choose it: read_trees(path)[0]."
        )
    return trees[0].with_taxa(taxa or trees[0].taxa)
