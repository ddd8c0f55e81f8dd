"""Figures of trees and null distributions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_INCHES_PER_TAXON = 0.26
_MAX_INCHES = 200
# The sizes of names and of support, as shares of a row. Together they are less than one.
_NAME_SIZE, _SUPPORT_SIZE = 0.48, 0.38

Tree = Any  # A `phylo.Tree`, whose method `plot` calls this module.


def _axes(ax: Any, size: tuple[float, float]) -> Any:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def node_positions(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """Across: branch lengths, or else tips in line. Down: small clades first.

    An inner node lies between two of its children's clades, halfway between two rows. No other
    node has that height and no branch crosses it, so its label has room however short the branches.
    """
    below, sizes = tree.children(), [clade.bit_count() for clade in tree.clades()]
    x, y = np.zeros(tree.n_nodes), np.zeros(tree.n_nodes)
    waiting, row = [tree.n_nodes - 1], 0
    while waiting:
        node = waiting.pop()
        children = sorted(below[node], key=lambda child: (sizes[child], child))
        waiting += children[::-1]
        before = sum(sizes[child] for child in children[: len(children) // 2])
        y[node], row = (row + before - 0.5, row) if children else (row, row + 1)
    for node in range(tree.n_taxa, tree.n_nodes):
        x[node] = x[below[node]].min() - 1
        y[node] = y[node] if below[node][1:] else y[below[node][0]]
    if _has_lengths(tree):
        assert tree.lengths is not None
        x[-1] = 0
        for node in range(tree.n_nodes - 2, -1, -1):
            x[node] = x[tree.parents[node]] + np.nan_to_num(tree.lengths[node])
    return x, y


def _has_lengths(tree: Tree) -> bool:
    return tree.lengths is not None and bool((tree.lengths[:-1] > 0).any())


def plot_tree(tree: Tree, ax: Any = None) -> Any:
    """Draw a tree, with support as a percentage beside each inner node."""
    from matplotlib.collections import LineCollection

    inches = min(1 + _INCHES_PER_TAXON * tree.n_taxa, _MAX_INCHES)
    # Axes of its own fill the figure but for the scale; given ones may be of any size.
    room = 72 * (inches - 0.7) if ax is None else 72 * ax.bbox.height / ax.figure.dpi
    ax = _axes(ax, (8, inches))
    x, y = node_positions(tree)
    elbows = [
        [(x[parent], y[parent]), (x[parent], y[node]), (x[node], y[node])]
        for node, parent in enumerate(tree.parents[:-1])
    ]
    ax.add_collection(LineCollection(elbows, colors="0.15", linewidths=1))
    row = min(room / (tree.n_taxa + 1), 20)  # In points.
    beside = {"xytext": (2, 0), "textcoords": "offset points", "va": "center"}
    for node, name in enumerate(tree.taxa):
        ax.annotate(name, (x[node], y[node]), size=_NAME_SIZE * row, parse_math=False, **beside)
    if tree.support is not None:
        for node in np.flatnonzero(~np.isnan(tree.support)).tolist():
            label = f"{100 * tree.support[node]:.0f}"
            ax.annotate(label, (x[node], y[node]), size=_SUPPORT_SIZE * row, c="C3", **beside)
    span = np.ptp(x) or 1
    ax.set(xlim=(x.min() - 0.05 * span, x.max() + 0.3 * span), ylim=(tree.n_taxa, -1), yticks=[])
    ax.spines[["left", "top", "right"]].set_visible(False)
    if _has_lengths(tree):
        ax.set_xlabel("branch length")
    else:
        ax.set_axis_off()
    return ax


def plot_null(null: ArrayLike, observed: ArrayLike, label: str, title: str, ax: Any = None) -> Any:
    """Draw a histogram of resampled values, with a line at each observed one."""
    ax = _axes(ax, (6, 3.5))
    values = np.asarray(null, np.float64)
    values = values[np.isfinite(values)]
    bins: Any = 30
    if values.size and not (values % 1).any():  # Each bar covers equally many whole numbers.
        step = np.ptp(values) // 40 + 1
        bins = np.arange(values.min() - 0.5, values.max() + step, step)
    ax.hist(values, bins=bins, color="0.7", label="resampled")
    for number, value in enumerate(np.ravel(observed)):
        ax.axvline(value, color="C3", label=None if number else "observed")
    ax.set_xlabel(label, parse_math=False)
    ax.set_title(title, parse_math=False, fontsize=10)
    ax.set_ylabel("resamples")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax
