"""Figures of traces, predictive distributions and character histories."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fwerbayes.errors import InputError
from phylo.plotting import node_positions, plot_null, plot_tree
from phylo.tree import Tree


def _panels(count: int, n_columns: int, size: tuple[float, float]) -> np.ndarray:
    import matplotlib.pyplot as plt

    n_columns = min(n_columns, count)
    n_rows = -(-count // n_columns)
    figure = plt.figure(figsize=(size[0] * n_columns, size[1] * n_rows), layout="constrained")
    return np.array([figure.add_subplot(n_rows, n_columns, i + 1) for i in range(count)])


def plot_traces(traces: Mapping[str, np.ndarray]) -> Any:
    """A panel for each parameter, and in it a line for each chain."""
    axes = _panels(len(traces), 3, (3.5, 1.6))
    for ax, (name, values) in zip(axes, traces.items(), strict=True):
        ax.plot(values.T, linewidth=0.4, alpha=0.8)
        ax.set_title(name, fontsize=9, parse_math=False)
        ax.tick_params(labelsize=7)
    axes[0].figure.supxlabel("sample", fontsize=9)
    return axes[0].figure


def plot_predictions(values: np.ndarray, pvalues: Any, axes: Any = None) -> np.ndarray:
    """`values` has a column for each item of the Series `pvalues`, and the observed row first."""
    axes = _panels(len(pvalues), 2, (4.5, 3)) if axes is None else np.ravel(axes)
    if len(axes) < len(pvalues):
        raise InputError(f"There are {len(pvalues)} statistics. Give as many axes, or none.")
    for ax, column, (name, p) in zip(axes, values.T, pvalues.items(), strict=False):
        plot_null(column[1:], column[0], name, f"p = {p:.3g}", ax)
    return axes


def plot_history(tree: Tree, states: np.ndarray, events: np.ndarray, symbols: str, ax: Any) -> Any:
    """Paint each stretch of the tree in the colour of its state."""
    from matplotlib import colormaps
    from matplotlib.collections import LineCollection

    ax, (x, y) = plot_tree(tree, ax), node_positions(tree)
    lines: dict[int, list[Any]] = {}
    for node, parent in enumerate(tree.parents[:-1]):
        own = events[events["node"] == node]
        stops = x[parent] + (x[node] - x[parent]) * np.array([0, *own["position"], 1])
        lines.setdefault(states[parent], []).append([(x[parent], y[parent]), (x[parent], y[node])])
        for state, left, right in zip([states[parent], *own["to"]], stops, stops[1:], strict=False):
            lines.setdefault(state, []).append([(left, y[node]), (right, y[node])])
    colours = colormaps["tab10" if len(symbols) <= 10 else "tab20"]
    for state, segments in sorted(lines.items()):
        painted = LineCollection(
            segments, colors=colours(state % colours.N), linewidths=3, label=symbols[state]
        )
        ax.add_collection(painted, autolim=False)
    ax.legend(title="state", frameon=False, loc="upper right")
    return ax
