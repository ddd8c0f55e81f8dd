"""Which pictures show a space, and the report's figures as files inside the page."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave

from fwerbayes.io.anatomy import read_anatomy
from fwerbayes.reporting import figures, views
from fwerbayes.reporting.comparison import Reading
from fwerbayes.reporting.figures import Row
from fwerbayes.reporting.grids import Grid
from fwerbayes.reporting.maximum import plot_maximum
from fwerbayes.results.summary import statistic_name
from fwerbayes.spaces import Cells, Space, Surface, Volume


@dataclass(frozen=True)
class Picture:
    """The file's contents, and the name under which a reader saves it."""

    contents: bytes
    file: str
    caption: str = ""
    wide: bool = False

    @classmethod
    def of(cls, figure: Figure, file: str, caption: str, wide: bool = False) -> "Picture":
        return cls(figures.encoded(figure, file.rpartition(".")[2]), file, caption, wide)

    @property
    def source(self) -> str:
        kind = "svg+xml" if self.file.endswith(".svg") else "png"
        return f"data:image/{kind};base64,{base64.b64encode(self.contents).decode()}"


def colour_limit(readings: Sequence[Reading]) -> float:
    return float(max(np.abs(reading.stat).max() for reading in readings)) or 1.0


def statistic_label(readings: Sequence[Reading]) -> str:
    names = {statistic_name(reading.result, reading.position) for reading in readings}
    return names.pop() if len(names) == 1 else "statistic"


def _rows(readings: Sequence[Reading], nouns: str) -> list[Row]:
    """The unthresholded statistic, and what each result's deciding correction leaves of it."""
    fullest = max(readings, key=lambda reading: reading.inside.sum())
    rows = [Row("Unthresholded", "weak values faded", fullest.stat, 0.4 * colour_limit(readings))]
    for reading in readings:
        for outcome in reading.outcomes[:1]:
            detail = f"{outcome.label}\n{nouns}: {outcome.count:,}"
            rows.append(Row(reading.label, detail, reading.stat * reading.survivors(outcome.name)))
    return rows


class Scene:
    """`grid` is None unless the space is a volume. `truth` is a simulation's true effect."""

    def __init__(self, space: Space, background: Any, truth: np.ndarray | None) -> None:
        self.space, self.grid, self._truth = space, None, truth
        self._outlines: Sequence[views.View] = []
        self._anatomy = read_anatomy(space, background)
        if isinstance(space, Volume):
            self.grid = self._grid(space.mask)
            self._outlines = views.projections(self.grid)
        elif isinstance(space, Surface) and not np.isnan(space.grayordinates.sizes).any():
            self._outlines = views.surface_views(space)
        elif isinstance(space, Cells):
            self._outlines = [views.matrix_view(space)]

    def _grid(self, mask: np.ndarray) -> Grid:
        assert isinstance(self.space, Volume)
        voxels = np.argwhere(mask)
        return Grid.of(voxels, np.arange(len(voxels)), self.space.affine, self._anatomy)

    def maps(self, readings: Sequence[Reading], stem: str) -> Picture:
        rows, file = _rows(readings, self.space.nouns), f"{stem}_maps.png"
        label = statistic_label(readings)
        if not self._outlines:
            figure = figures.elements_figure(
                rows, label, self.space.nouns, self.space.element_labels()
            )
            return Picture.of(figure, file, "The statistic, and marks where it survives.")
        shown, caption = (
            list(self._outlines),
            "The statistic where it survives, on one colour scale.",
        )
        if self.grid is not None:
            interest = np.abs(rows[0].values) * (1 + sum(row.values != 0 for row in rows[1:]))
            shown += views.slices(self.grid, interest)
            caption += (
                " Left: the most extreme value along each line of sight. Right: slices through "
                f"the strongest peaks, on {self.grid.background or 'the mask'}. Left is left."
            )
        limit = colour_limit(readings)
        low = -limit if any(reading.stat.min() < 0 for reading in readings) else 0
        if self._truth is not None:
            scaled = self._truth * (0.8 * limit / (np.abs(self._truth).max() or 1))
            rows.insert(0, Row("Truth", "on a scale of its own", scaled if low else np.abs(scaled)))
        figure = figures.maps_figure(shown, rows, (low, limit), label)
        return Picture.of(figure, file, caption)

    def coverage(self, count: int) -> Picture | None:
        space, shown = self.space, self._outlines
        if not isinstance(space, Volume | Surface) or space.coverage is None or not shown:
            return None
        if isinstance(space, Volume):
            covered = space.coverage > 0
            shown, values = views.central_slices(self._grid(covered)), space.coverage[covered]
        else:
            shown, values = views.surface_views(space.whole(space.grayordinates)), space.coverage
        figure = figures.coverage_figure(shown, values.astype(np.float32), count)
        caption = f"How many of the {count:,} observations have no data at each {space.noun}."
        return Picture.of(figure, "coverage.png", caption)


def histograms(reading: Reading, stem: str) -> Iterator[Picture]:
    result = reading.result
    stem += "_" + reading.label.lower().replace(" ", "_")
    for outcome in reading.outcomes:
        correction = result.declared[outcome.name]
        if result.has(correction.null, reading.position):
            caption = f"{outcome.label}: {result.declared[correction.null].meaning}."
            figure = figures.null_figure(reading, correction)
            yield Picture.of(figure, f"{stem}_{correction.null}.svg", caption)
    if result.method == "bayes":
        figure, axes = figures.plain_axes(6.8, 2.5)
        plot_maximum(result, reading.position, axes)
        caption = "The posterior of the largest effect, beside what noise gives."
        yield Picture.of(figure, f"{stem}_maximum.svg", caption, wide=True)


def noise_picture(levels: np.ndarray, names: Sequence[str]) -> Picture:
    caption = (
        "Each observation's noise level: the root mean square of its standardised residuals. "
        "1 is the average, and 2 is twice as far from the model as that."
    )
    return Picture.of(figures.noise_figure(levels, names), "noise.svg", caption)


def design_picture(design: np.ndarray) -> Picture:
    """One pixel for each entry."""
    sizes, buffer = np.abs(design).max(axis=0), io.BytesIO()
    imsave(buffer, design / np.where(sizes > 0, sizes, 1), -1.4, 1.4, "RdBu_r", "png")
    return Picture(buffer.getvalue(), "design.png")
