"""Newick trees."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from fwerbayes.errors import InputError
from phylo.formats.scanner import QUOTED, excerpt, located, statements, unquoted
from phylo.taxa import MAX_TAXA, check_taxa
from phylo.tree import Tree

MAX_DEPTH = MAX_TAXA

_TOKEN = re.compile(rf"[(),]|:[^(),:]*|{QUOTED}|[^(),:\s][^(),:]*")
# PHYLIP and PAML put counts before the first tree, and a name after each semicolon.
_COUNTS = re.compile(r"[0-9\s]*+(?=\()")
_NAME_OF_LAST_TREE = re.compile(r"[^\n(),:]*+(\n|\Z)")


@dataclass
class _Nodes:
    """Nodes in the order in which they end, so that children come before their parents."""

    children: list[list[int]] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    lengths: list[float] = field(default_factory=list)

    def add(self, children: list[int], label: str = "") -> int:
        if len(self.labels) >= 4 * MAX_TAXA:
            raise InputError(f"The tree is larger than the limit of {MAX_TAXA:,} taxa.")
        self.children.append(children)
        self.labels.append(label)
        self.lengths.append(math.nan)
        return len(self.labels) - 1


def _length(token: str) -> float:
    try:
        length = float(token[1:])
    except ValueError:
        length = math.nan
    if not math.isfinite(length):
        raise InputError(
            f"{excerpt(token)} is not a branch length. Give a number after the colon, with a "
            "decimal point, and quote a name that holds a colon."
        )
    return length


def _parse(text: str) -> _Nodes:
    nodes, levels = _Nodes(), list[list[int]]([[]])
    last = "("  # Or ")", "label" or ":": what came just before. A comma counts as "(".
    for match in _TOKEN.finditer(text.replace("\n", "")):
        token = match[0]
        kind = token[0] if token[0] in "(),:" else "label"
        if kind == "(" and last == "(":
            levels.append([])
            if len(levels) > MAX_DEPTH:
                raise InputError(f"Brackets nest past the limit of {MAX_DEPTH:,}.")
        elif kind == "label" and last == "(":
            levels[-1].append(nodes.add([], unquoted(token.rstrip())))
        elif kind == "label" and last == ")":
            nodes.labels[-1] = unquoted(token.rstrip())
        elif last == "(":
            raise InputError(f"A taxon has no name before {excerpt(token)}. Give each taxon one.")
        elif kind == ":" and last != ":":
            nodes.lengths[-1] = _length(token)
        elif kind in "),":
            if len(levels) == 1:
                raise InputError(f"A {token!r} is outside all brackets. Balance the brackets.")
            if kind == ")":
                closed = nodes.add(levels.pop())
                levels[-1].append(closed)
        else:
            raise InputError(
                f"{excerpt(match.string[match.start() :])} is unexpected. Put a comma between "
                "taxa and a semicolon after each tree, and quote names that hold punctuation."
            )
        last = "(" if kind == "," else kind
    if len(levels) > 1:
        raise InputError("A bracket never closes. Balance the brackets; is the file cut short?")
    if len(nodes.labels) < 2:
        raise InputError(f"{excerpt(text)} is not a tree. Newick looks like ((A,B),C,D);")
    return nodes


def _support(labels: tuple[str, ...]) -> np.ndarray | None:
    """Inner labels that are all proportions or all percentages.

    Of several values, as in 89.6/90, this takes the last, which from IQ-TREE is the bootstrap's.
    """
    try:
        values = np.array([[float(v or "nan") for v in label.split("/")][-1] for label in labels])
    except ValueError:
        return None
    if ((values < 0) | (values > 100)).any():
        return None
    return values / 100 if (values > 1).any() else values


def parse_tree(text: str, rename: Callable[[str], str] = str) -> Tree:
    """One tree, from text without comments and without its semicolon."""
    nodes = _parse(text)
    order = sorted(range(len(nodes.labels)), key=lambda node: bool(nodes.children[node]))
    taxa = tuple(rename(nodes.labels[node]) for node in order if not nodes.children[node])
    check_taxa(taxa)
    parents = [-1] * len(order)
    for number, node in enumerate(order):
        for child in nodes.children[node]:
            parents[child] = number
    lengths = np.array(nodes.lengths)[order]
    labels = ("",) * len(taxa) + tuple(nodes.labels[node] for node in order[len(taxa) :])
    return Tree(
        taxa,
        np.array(parents, np.int32)[order],
        None if np.isnan(lengths).all() else lengths,
        _support(labels) if any(labels) else None,
        labels if any(labels) else None,
    )


def numbered_alike(trees: Iterable[Tree]) -> list[Tree]:
    """Trees with the first one's taxa get its order, so that their splits compare."""
    listed = list(trees)
    taxa = listed[0].taxa if listed else ()
    names = set(taxa)
    return [tree.with_taxa(taxa) if set(tree.taxa) == names else tree for tree in listed]


def parse_newick(text: str) -> list[Tree]:
    trees: list[Tree] = []
    for line, statement in statements(text):
        skipped = (_NAME_OF_LAST_TREE if trees else _COUNTS).match(statement)
        statement = statement[skipped.end() :] if skipped else statement
        if statement.strip():
            with located(f"line {line}"):
                trees.append(parse_tree(statement))
    return numbered_alike(trees)
