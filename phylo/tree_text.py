"""A tree as the text of Newick and NEXUS files."""

import math
import re
from typing import Any

from fwerbayes.errors import check_choice

Tree = Any  # A `phylo.Tree`, whose method `newick` calls this module.

SUPPORT_STYLES = ("label", "percent", "annotation", "none")
# Hyphens and most other marks are punctuation in NEXUS, but not in Newick.
NEWICK_WORD, NEXUS_WORD = re.compile(r"""[^\s()\[\]':;,"]+"""), re.compile(r"[\w.|]+")


def quoted(name: str, plain: re.Pattern[str] = NEXUS_WORD) -> str:
    """A name as one word: in quotes, unless it is `plain`."""
    return name if plain.fullmatch(name) else "'" + name.replace("'", "''") + "'"


def _suffix(tree: Tree, node: int, style: str, plain: re.Pattern[str]) -> str:
    value = math.nan if tree.support is None else tree.support[node]
    if node < tree.n_taxa:
        text = quoted(tree.taxa[node], plain)
    elif tree.labels and tree.labels[node] and (style == "label" or math.isnan(value)):
        text = quoted(tree.labels[node], NEWICK_WORD if value >= 0 else plain)
    elif math.isnan(value) or style == "none":
        text = ""
    elif style == "annotation":
        text = f"[&support={value:.6g}]"
    else:
        text = f"{value * (100 if style == 'percent' else 1):.6g}"
    if tree.lengths is not None and not math.isnan(tree.lengths[node]):
        text += f":{float(tree.lengths[node])!r}"
    return text


def tree_text(tree: Tree, support: str, plain: re.Pattern[str]) -> str:
    """Newick, with quotes around each name that is not `plain`."""
    check_choice("support", support, SUPPORT_STYLES)
    below, pieces = tree.children(), []
    waiting: list[int | str] = [tree.n_nodes - 1]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str) or not below[item]:
            pieces.append(item if isinstance(item, str) else _suffix(tree, item, support, plain))
            continue
        pieces.append("(")
        waiting.append(")" + _suffix(tree, item, support, plain))
        for child in reversed(below[item]):
            waiting += [child, ","]
        waiting.pop()
    return "".join(pieces) + ";"
