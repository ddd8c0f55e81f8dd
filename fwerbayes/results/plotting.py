"""One figure of what survives, for a paper."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import nibabel as nib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from nilearn import plotting

from fwerbayes.errors import InputError, check_choice
from fwerbayes.io.anatomy import read_anatomy
from fwerbayes.io.spheres import positions_mm, sample_nearest
from fwerbayes.results.colours import COLOURS, POSITIVE_COLOURS
from fwerbayes.results.findings import Findings
from fwerbayes.results.summary import (
    counted,
    is_numbered,
    named_description,
    shortened,
    sidedness,
    statistic_name,
    tested,
)
from fwerbayes.results.tables import PEAK_DISTANCE_MM, Clusters
from fwerbayes.results.variable import is_p_value
from fwerbayes.spaces import Cells, Connectome, Surface, Volume
from fwerbayes.spaces.volume import is_oblique

# One column of a journal is 89 mm, and type below 7 points is refused.
_WIDTH, _TYPE_SIZE = 3.5, 7
_TOP, _BOTTOM = 0.42, 0.42
_MOST_SLICES, _MOST_NAMED, _MOST_REGIONS_NAMED = 4, 70, 22


@dataclass(frozen=True, eq=False)
class _Shown:
    """The statistic where it survives and 0 elsewhere, with its colours."""

    values: np.ndarray
    colours: LinearSegmentedColormap
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> "_Shown":
        high = float(np.abs(values).max()) or 1.0
        return (
            cls(values, COLOURS, -high, high)
            if values.min() < 0
            else cls(values, POSITIVE_COLOURS, 0, high)
        )

    @property
    def style(self) -> dict[str, Any]:
        """For nilearn, which hides what is below the threshold."""
        style = {"cmap": self.colours, "vmin": self.low, "vmax": self.high, "colorbar": False}
        return style | {"threshold": 1e-9 * self.high, "symmetric_cbar": False}


def _panels(count: int, height: float, **keywords: Any) -> tuple[Figure, list[Any]]:
    """Axes in two columns (three if there are three), each `height` times as high as wide."""
    columns = count if count <= 3 else 2
    rows = math.ceil(count / columns)
    total = min(_WIDTH / columns * height, 2.6) * rows + _TOP + _BOTTOM
    figure = plt.figure(figsize=(_WIDTH, total), dpi=300)
    grid = figure.add_gridspec(
        rows, columns, left=0.01, right=0.99, top=1 - _TOP / total, bottom=_BOTTOM / total
    )
    grid.update(wspace=0.02, hspace=0.02)
    return figure, [figure.add_subplot(grid[i], **keywords) for i in range(count)]


def _cuts(space: Volume, peaks: np.ndarray) -> list[tuple[str, float]]:
    """Axial slices through the first peaks that are apart, and other planes if those are few."""
    positions = np.asarray(positions_mm(space))
    spans, sizes = np.ptp(positions, axis=0), space.voxel_sizes
    if spans.min() < sizes.min() / 2:
        return [("xyz"[spans.argmin()], positions[0, spans.argmin()])]
    levels: list[float] = []
    for z in positions[peaks, 2]:
        if all(abs(z - level) >= PEAK_DISTANCE_MM for level in levels):
            levels.append(z)
    cuts = [("z", z) for z in sorted(levels[:_MOST_SLICES])]
    x, y, _ = positions[peaks[0]]
    return [*cuts, ("y", y), ("x", x)][:_MOST_SLICES]


def _upright(volume: np.ndarray, space: Volume, axis: int, place: float) -> Any:
    """An image for one cut. nilearn would resample an oblique grid so coarsely as to lose peaks."""
    affine = space.affine @ nib.affines.from_matvec(np.eye(3), [-1] * 3)
    volume = np.pad(volume, 1).astype(np.float32)
    if not is_oblique(affine):
        return nib.Nifti1Image(volume, affine)
    corners = nib.affines.apply_affine(affine, np.array([*np.ndindex(2, 2, 2)]) * volume.shape)
    step, low = space.voxel_sizes.min() / 3, corners.min(axis=0)
    shape = np.ceil(np.ptp(corners, axis=0) / step).astype(int)
    low[axis], shape[axis] = place - step, 3
    points = low + step * np.moveaxis(np.indices(shape), 0, -1).reshape(-1, 3)
    slab = sample_nearest(volume, affine, points).reshape(shape)
    return nib.Nifti1Image(slab, nib.affines.from_matvec(step * np.eye(3), low))


def _slices(space: Volume, shown: _Shown, peaks: np.ndarray, background: Any) -> Figure:
    cuts, anatomy = _cuts(space, peaks), read_anatomy(space, background)
    figure, panels = _panels(len(cuts), 1.15)
    volume = space.image(shown.values).get_fdata()
    for (axis, place), axes in zip(cuts, panels, strict=True):
        cut = space, "xyz".index(axis), place
        display = plotting.plot_anat(
            nib.Nifti1Image(anatomy.values, anatomy.affine)
            if anatomy
            else _upright(space.mask, *cut),
            cut_coords=[place],
            display_mode=axis,
            figure=figure,
            axes=axes,
            annotate=False,
            black_bg=False,
            colorbar=False,
            threshold=0.05,
            vmin=-0.15 if anatomy else -4,
            vmax=1.1 if anatomy else 2,
            dim=0,
        )
        if shown.values.any():
            style = {k: v for k, v in shown.style.items() if k != "symmetric_cbar"}
            display.add_overlay(_upright(volume, *cut), resampling_interpolation="nearest", **style)
        # nilearn would cut off the decimals, and so differ from the table.
        display.annotate(positions=False, size=_TYPE_SIZE)
        label = f"{axis} = {round(place, 1) + 0.0:g}".replace("-", "\N{MINUS SIGN}")
        figure.text(0, 0, label, size=_TYPE_SIZE, va="bottom", transform=axes.transAxes)
    return figure


def _surfaces(space: Surface, shown: _Shown) -> Figure:
    """Each mesh from the left and from the right."""
    listed, values = space.grayordinates, np.zeros(space.mask.size)
    values[space.mask] = shown.values
    triangles = listed.triangles[(listed.triangles >= 0).all(axis=1)]
    structures = np.unique(listed.structures[triangles])
    figure, panels = _panels(2 * structures.size, 0.75, projection="3d")
    for number, axes in enumerate(panels):
        structure, view = structures[number // 2], ("lateral", "medial")[number % 2]
        own = triangles[listed.structures[triangles[:, 0]] == structure]
        used, faces = np.unique(own, return_inverse=True)
        side = {"CortexLeft": "left", "CortexRight": "right"}.get(listed.names[structure], "")
        mesh = listed.positions[used], faces.reshape(own.shape)
        plotting.plot_surf_stat_map(
            mesh,
            values[used],
            bg_map=_shading(*mesh),
            # A mean over each triangle would show values that no vertex has.
            avg_method=lambda corners: max(corners, key=abs),
            hemi=side or "left",
            view=view,
            figure=figure,
            axes=axes,
            **shown.style,
        )
        # matplotlib would squeeze every mesh into the same box.
        axes.set_box_aspect(np.ptp(np.reshape(axes.get_w_lims(), (3, 2)), axis=1), zoom=1.4)
        axes.set_rasterized(True)  # As vectors, a mesh makes a file of many megabytes.
        title = f"{side} {view}" if side else ("from the left", "from the right")[number % 2]
        axes.text2D(0.02, 0.98, title, size=_TYPE_SIZE, va="top", transform=axes.transAxes)
    if below := int(np.count_nonzero(values[listed.is_voxel])):
        figure.text(0.02, 0.01, f"Not shown: {below:,} subcortical", size=_TYPE_SIZE)
    return figure


def _shading(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Darker where the mesh turns away from an eye at its side, since nilearn casts no light."""
    normals, corners = np.zeros(points.shape), points[faces]
    sides = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    np.add.at(normals, faces, sides[:, None])
    return 0.65 - 0.5 * np.abs(normals[:, 0]) / np.linalg.norm(normals, axis=1).clip(1e-12)


def _heat_map(cells: np.ndarray, shown: _Shown, height: float, margins: tuple[float, float]) -> Any:
    """Axes that are grey at 0 and blank at NaN. The margins are left and below, in inches."""
    left, bottom = margins[0] / _WIDTH, _BOTTOM + margins[1]
    total = _TOP + height + bottom
    figure = plt.figure(figsize=(_WIDTH, total), dpi=300)
    axes = figure.add_axes((left, bottom / total, 0.96 - left, height / total))
    common: dict[str, Any] = {"aspect": "auto", "interpolation": "none"}
    axes.imshow(cells * 0, cmap="gray", vmin=-12, vmax=1, **common)
    scale = Normalize(shown.low, shown.high)
    axes.imshow(np.where(cells == 0, np.nan, cells), shown.colours, scale, **common)
    axes.tick_params(labelsize=_TYPE_SIZE, length=2)
    return axes


def _matrix(labels: np.ndarray, shown: _Shown) -> Figure:
    """A cell for each measure: with its name if they are few, or else in rows of a square."""
    if labels.size <= _MOST_NAMED:
        axes = _heat_map(shown.values[:, None], shown, 0.14 * labels.size, (2.45, 0.3))
        axes.set_yticks(range(labels.size), shortened(labels, 38), parse_math=False)
        axes.set_xticks([])
        return axes.figure
    width = math.ceil(math.sqrt(labels.size))
    cells = np.r_[shown.values, np.full(-labels.size % width, np.nan)].reshape(-1, width)
    axes = _heat_map(cells, shown, 2.7, (0.7, 0.3))
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter(lambda row, _: f"{row * width:,.0f}")
    axes.set_xlabel("position among those analysed = row + column", size=_TYPE_SIZE)
    return axes.figure


def _cells(space: Cells, shown: _Shown) -> Figure:
    """A connectome's matrix, or such as sensors against time."""
    names = space.labels if isinstance(space, Connectome) and space.is_named else np.empty(0)
    is_named = 0 < names.size <= _MOST_REGIONS_NAMED
    height, margins = (2.3, (1.05, 0.9)) if is_named else (2.8, (0.53, 0.4))
    axes = _heat_map(np.append(shown.values, np.nan)[space.cells], shown, height, margins)
    for axis, title, turn in zip((axes.xaxis, axes.yaxis), space.axis_titles, (90, 0), strict=True):
        if is_named:
            axis.set_ticks(range(names.size), shortened(names, 14), parse_math=False, rotation=turn)
        else:
            axis.set_major_locator(MaxNLocator(6, integer=True))
            axis.set_label_text(title, size=_TYPE_SIZE)
    return axes.figure


def _annotate(figure: Figure, shown: _Shown, lines: list[str], statistic: str) -> None:
    height = figure.get_figheight()
    for number, line in enumerate(lines):
        y, weight = 1 - (0.05 + 0.17 * number) / height, "normal" if number else "bold"
        figure.text(0.02, y, line, size=8 - number, weight=weight, va="top", parse_math=False)
    if shown.values.any():
        bar = figure.add_axes((0.5, 0.24 / height, 0.45, 0.08 / height))
        scale = ScalarMappable(Normalize(shown.low, shown.high), shown.colours)
        figure.colorbar(scale, bar, orientation="horizontal", ticks=MaxNLocator(5))
        bar.tick_params(labelsize=_TYPE_SIZE, length=2)
        bar.text(-0.04, 0.5, statistic, size=8, ha="right", va="center", transform=bar.transAxes)


def _title(result: Findings, contrast: int) -> str:
    """A name such as "group" does not say which way the colours point, but its description does."""
    name, text = result.contrasts[contrast], tested(result, contrast)
    if " " in name:  # An expression such as "a - b", or the user's own words.
        return shortened([name], 50)[0]
    is_enough = is_numbered(result, contrast) or name in text.split()
    return shortened([text if is_enough else named_description(result, contrast)], 50)[0]


def _rule(result: Findings, name: str, contrast: int, count: int) -> str:
    side, alpha = sidedness(result, contrast), result.options["alpha"]
    side = f", {side}" * (side in ("positive effects", "negative effects"))
    found = counted(result.space, count) if count else "nothing survives"
    if name == "cluster":
        return f"Above the forming threshold, not corrected{side}"
    return f"{result.declared[name].label or name}, alpha {alpha:g}{side}: {found}"


def plot_survivors(result: Findings, name: str, contrast: int, background: Any) -> Figure:
    check_choice("name", name, result.maps)
    if not result.has(name, contrast):
        raise InputError(f"{result.contrasts[contrast]!r} has no map {name!r}. Choose another.")
    space, stat = result.space, result.values("stat", contrast)
    kept, label = result.survivors(name, contrast), statistic_name(result, contrast)
    if name in (*result.decisions, "cluster") or is_p_value(name):
        shown, rule = _Shown.of(np.where(kept, stat, 0)), _rule(result, name, contrast, kept.sum())
    else:
        shown, rule = _Shown.of(np.nan_to_num(result.values(name, contrast))), "Not thresholded"
        label = label if name == "stat" else name
    with warnings.catch_warnings():
        # nilearn remarks on empty slices and maps, which are an honest result here.
        warnings.simplefilter("ignore", UserWarning)
        if isinstance(space, Volume):
            found = Clusters(result, contrast, name)
            # Each cluster's top comes before any second peak.
            peaks = np.r_[
                found.peaks, found.separate_peaks(PEAK_DISTANCE_MM), np.abs(stat).argmax()
            ]
            figure = _slices(space, shown, peaks[: -1 if kept.any() else None], background)
        elif isinstance(space, Surface) and space.grayordinates.triangles.size:
            figure = _surfaces(space, shown)
        elif isinstance(space, Cells):
            figure = _cells(space, shown)
        else:
            figure = _matrix(space.element_labels(), shown)
    _annotate(figure, shown, [_title(result, contrast), rule], label)
    return figure
