"""The report's figures. None of them uses pyplot, so a user's own figures are left alone."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fwerbayes.reporting.comparison import Reading
from fwerbayes.reporting.views import View
from fwerbayes.results import Variable
from fwerbayes.results.colours import COLOURS, POSITIVE_COLOURS
from fwerbayes.results.outcomes import number
from fwerbayes.results.summary import shortened

INK, MUTED, ACCENT = "#1c2430", "#5d6877", "#c2410c"
_MOST_NAMED = 50
_BARS: dict[str, Any] = {"color": "#a9b6c6", "histtype": "stepfilled"}
_WIDTH, _LABEL_WIDTH, _GAP = 10.0, 1.75, 22


@dataclass(frozen=True, eq=False)
class Row:
    """One map in a figure of several. Values smaller than `fade` are translucent."""

    heading: str
    detail: str
    values: np.ndarray
    fade: float = 0.0


def encoded(figure: Figure, kind: str) -> bytes:
    """A PNG or SVG file, without a date."""
    buffer = io.BytesIO()
    metadata = {"Date": None} if kind == "svg" else {}
    figure.savefig(buffer, format=kind, dpi=220, facecolor="white", metadata=metadata)
    return buffer.getvalue()


def _strip(views: Sequence[View], row: Row, scale: ScalarMappable) -> np.ndarray:
    """The views side by side as one RGB picture."""
    height, pictures = max(len(view.grey) for view in views), []
    for view in views:
        values = view.draw(row.values)
        opacity = np.minimum(np.abs(values) / row.fade, 1) ** 2 if row.fade else values != 0
        colours = scale.to_rgba(values)[..., :3]
        picture = view.grey[..., None] + opacity[..., None] * (colours - view.grey[..., None])
        spare = height - len(picture)
        margins = (spare // 2, spare - spare // 2), (0, _GAP), (0, 0)
        pictures.append(np.pad(picture, margins, constant_values=1))
    return (255 * np.hstack(pictures)).clip(0, 255).astype(np.uint8)


def _label_views(axes: Axes, views: Sequence[View]) -> None:
    left, place = 0, axes.get_xaxis_transform()
    for view in views:
        width = view.grey.shape[1]
        axes.text(left + width / 2, 1.04, view.title, ha="center", size=8, transform=place)
        for side, share in zip(view.sides, (0.03, 0.97), strict=False):
            x = left + share * width
            axes.text(x, 0.92, side, ha="center", size=6.5, color=MUTED, transform=place)
        left += width + _GAP


def maps_figure(
    views: Sequence[View],
    rows: Sequence[Row],
    limits: tuple[float, float],
    label: str,
    *,
    classes: Mapping[str, str] | None = None,
) -> Figure:
    """A row of views for each map, all on one colour scale.

    `classes` gives a name and a colour to each of the values 1, 2, ...
    """
    colours: Colormap = COLOURS if limits[0] else POSITIVE_COLOURS
    if classes:
        colours = ListedColormap([*classes.values()])
    scale = ScalarMappable(Normalize(*limits), colours)
    strips = [_strip(views, row, scale) for row in rows]
    shape, margin = strips[0].shape[0] / strips[0].shape[1], _LABEL_WIDTH * bool(rows[0].heading)
    row_height = min((_WIDTH - margin) * shape, 1.7 if views[1:] else 3)
    width, height = margin + max(row_height / shape, 4), len(rows) * (row_height + 0.04) + 0.8
    figure = Figure(figsize=(width, height))
    for index, (row, strip) in enumerate(zip(rows, strips, strict=True)):
        bottom = height - 0.25 - (index + 1) * (row_height + 0.04)
        box = np.array([margin, bottom, width - margin, row_height])
        axes = figure.add_axes(tuple(box / [width, height, width, height]))
        axes.imshow(strip, interpolation="antialiased")
        axes.set_axis_off()
        x, y = 0.05 / width, (bottom + row_height / 2 + 0.1) / height
        figure.text(x, y, row.heading, size=9, weight="bold", color=INK, va="bottom")
        figure.text(x, y - 0.04 / height, row.detail, size=8, color=MUTED, va="top")
        if index == 0:
            _label_views(axes, views)
    bar = figure.add_axes(((width - 2.9) / width, 0.3 / height, 2.6 / width, 0.1 / height))
    figure.colorbar(
        scale, bar, orientation="horizontal", ticks=MaxNLocator(7, integer=limits[1] > 3)
    )
    if classes:
        bar.set_xticks(range(1, len(classes) + 1), [*classes])
    bar.tick_params(labelsize=7, length=2)
    bar.text(-0.03, 0.5, label, size=8, ha="right", va="center", transform=bar.transAxes)
    return figure


def coverage_figure(views: Sequence[View], coverage: np.ndarray, count: int) -> Figure:
    """By how many observations are missing, since the first that is matters most."""
    classes = {
        "none": "#c5ced9",
        "1": "#fcd34d",
        "2": "#f97316",
        "3 or 4": "#be123c",
        "more": "#3b0764",
    }
    row = Row("", "", 1.0 + np.searchsorted([0, 1, 2, 4], count - coverage))
    return maps_figure(views, [row], (0.5, 5.5), "observations without data", classes=classes)


def noise_figure(levels: np.ndarray, names: Sequence[str]) -> Figure:
    """Observations are numbered as in the page's table, and the noisiest is named."""
    figure, axes = plain_axes(8, 2)
    numbers, worst = np.arange(1, levels.size + 1), int(levels.argmax())
    axes.axhline(1, color=MUTED, linewidth=0.6, linestyle="--")
    size = 4 if levels.size < 200 else 1.5
    axes.plot(numbers, levels, "o", color=INK, markersize=size, rasterized=levels.size > 2000)
    axes.plot(worst + 1, levels[worst], "o", color=ACCENT, markersize=5)
    side, name = "left" if worst < levels.size / 2 else "right", shortened(names, 60)[worst]
    place = worst + 1, levels[worst] * 1.06
    axes.text(*place, name, ha=side, va="bottom", size=8, color=ACCENT, parse_math=False)
    axes.set_ylim(0, 1.2 * levels[worst])
    axes.xaxis.set_major_locator(MaxNLocator(20, integer=True))
    axes.set_xlim(0.3, levels.size + 0.7)
    axes.set_xlabel("observation", size=9)
    axes.set_ylabel("noise level", size=9)
    return figure


def plain_axes(width: float = 3.3, height: float = 2.3) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((0.65 / width, 0.5 / height, 1 - 0.75 / width, 1 - 0.8 / height))
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    return figure, axes


def elements_figure(rows: Sequence[Row], label: str, noun: str, elements: np.ndarray) -> Figure:
    """For data without a geometry: the statistic, and below it a line of marks for each map."""
    figure = Figure(figsize=(_WIDTH, 3 + 0.22 * len(rows)), layout="constrained")
    top, marks = figure.subplots(2, sharex=True, height_ratios=[2, 0.22 * len(rows)])
    # Numbered elements keep their numbers, which the tables give.
    is_numbered = elements.dtype.kind in "iu" and elements.size > _MOST_NAMED
    positions = elements if is_numbered else np.arange(1, elements.size + 1)
    top.axhline(0, color=MUTED, linewidth=0.5)
    top.plot(positions, rows[0].values, ".", color=INK, markersize=2 + 6 * (positions.size < 200))
    top.set_ylabel(label)
    for index, row in enumerate(rows[1:]):
        found = positions[row.values != 0]
        marks.plot(found, np.full(found.size, index), "s", color=ACCENT, markersize=4)
    names = [f"{row.heading}: {row.detail.splitlines()[0]}" for row in rows[1:]]
    marks.set_yticks(range(len(names)), names, size=8)
    marks.set(ylim=(len(names) - 0.3, -0.7), xlabel=noun if is_numbered else f"analysed {noun}")
    marks.xaxis.set_major_locator(MaxNLocator(integer=True))
    if elements.size <= _MOST_NAMED:
        shown = shortened(elements, 22)
        marks.set_xticks(positions, shown, size=7, rotation=45, ha="right", parse_math=False)
    for axes in top, marks:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def null_figure(reading: Reading, correction: Variable) -> Figure:
    """The shuffles' maxima, with the threshold and the observed value."""
    values = reading.result.values(correction.null, reading.position)
    marks = {"observed": values[0]}
    if correction.threshold:
        marks["threshold"] = float(reading.result.values(correction.threshold, reading.position))
    values = values[np.isfinite(values)]
    figure, axes = plain_axes()
    # Cluster sizes and TFCE scores span orders of magnitude.
    positive = values[values > 0]
    if correction.measure != "stat" and positive.size and positive.max() > 20 * np.median(positive):
        edges = np.geomspace(np.quantile(positive, 0.01), values.max(), 25)
        if not (values % 1).any():
            edges = np.unique(np.r_[np.floor(edges), values.max() + 1]) - 0.5
        axes.hist(values.clip(edges[0]), [*edges], **_BARS)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    else:
        axes.hist(values, 40, **_BARS)
        axes.xaxis.set_major_locator(MaxNLocator(5))
    styles = {"observed": (ACCENT, "-"), "threshold": (INK, "--")}
    for name, value in marks.items():
        if np.isfinite(value):
            colour, dashes = styles[name]
            axes.axvline(
                value, 0, 0.97, color=colour, ls=dashes, lw=1.2, label=f"{name} {number(value)}"
            )
    axes.legend(fontsize=7, frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.45, 0.98))
    axes.set_xlabel(reading.result.declared[correction.null].meaning, size=9)
    axes.set_ylabel("shuffles", size=9)
    return figure
