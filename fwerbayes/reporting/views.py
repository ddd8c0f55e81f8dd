"""Pictures of a space, into which any map can be drawn: projections, slices and surfaces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from fwerbayes.reporting.grids import Grid
from fwerbayes.spaces import Cells, Surface
from fwerbayes.spaces.grayordinates import ABSENT
from fwerbayes.spaces.volume import is_oblique

PIXELS = 300


@dataclass(frozen=True, eq=False)
class View:
    """`grey` is the background, with 1 for white; `draw` puts a map's values on its pixels."""

    title: str
    grey: np.ndarray
    draw: Callable[[np.ndarray], np.ndarray]
    sides: str = ""


def _looked_up(elements: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The element -1 has the value 0."""
    return np.append(values, np.zeros(1, values.dtype))[elements]


def _upright(grid: Grid, axis: int, plane: np.ndarray, order: int = 0) -> np.ndarray:
    """A plane across `axis` in square pixels, with the top or front upwards."""
    shape = np.maximum(np.rint(np.delete(grid.lengths, axis) * PIXELS / grid.lengths.max()), 1)
    zoomed = ndimage.zoom(plane, shape / plane.shape, order=order, mode="nearest", grid_mode=True)
    return zoomed.T[::-1]


def _projection(grid: Grid, axis: int) -> View:
    def draw(values: np.ndarray) -> np.ndarray:
        volume = _looked_up(grid.elements, values)
        high, low = volume.max(axis), volume.min(axis)
        return _upright(grid, axis, np.where(high >= -low, high, low))

    depth = _upright(grid, axis, grid.anatomy.sum(axis), order=1)
    share = depth / max(depth.max(), 1e-9)
    grey = 1 - 0.08 * np.minimum(share * 25, 1) - 0.14 * share
    return View(("sagittal", "coronal", "axial")[axis], grey, draw, "LR" if axis else "PA")


def projections(grid: Grid) -> list[View]:
    """The most extreme value along each line of sight, as in a glass brain."""
    return [_projection(grid, axis) for axis in range(3)]


def _slice(grid: Grid, axis: int, index: int) -> View:
    finer = grid.anatomy.shape[axis] / grid.elements.shape[axis]
    anatomy = _upright(grid, axis, grid.anatomy.take(int((index + 0.5) * finer), axis), order=1)
    head = ndimage.binary_fill_holes(anatomy > 0.25) if grid.background else anatomy > 0.35
    edge = ndimage.gaussian_filter(head.astype(np.float32), 0.7)
    grey = edge * (0.12 + 0.85 * anatomy if grid.background else 0.85) + 1 - edge
    centre = np.r_[np.array(grid.elements.shape) / 2, 1]
    centre[axis] = index
    sign = "\N{ALMOST EQUAL TO}" if is_oblique(grid.affine) else "="
    title = f"{'xyz'[axis]} {sign} {round((grid.affine @ centre)[axis], 1) + 0.0:g}"
    title = title.replace("-", "\N{MINUS SIGN}")
    elements = _upright(grid, axis, grid.elements.take(index, axis))
    return View(title, grey, partial(_looked_up, elements), "LR" if axis else "PA")


def slices(grid: Grid, interest: np.ndarray, count: int = 4) -> list[View]:
    """Slices through the places of most interest, kept apart. They are axial if there is room."""
    filled = [np.flatnonzero((grid.elements >= 0).any(tuple({0, 1, 2} - {a}))) for a in range(3)]
    axis = next((a for a in (2, 1, 0) if filled[a].size == 1), 2)
    heights = _looked_up(grid.elements, interest).max(tuple({0, 1, 2} - {axis}))
    chosen: list[int] = []
    for index in filled[axis][np.argsort(-heights[filled[axis]], kind="stable")]:
        if all(abs(index - other) > filled[axis].size / (2 * count + 1) for other in chosen):
            chosen.append(int(index))
    return [_slice(grid, axis, index) for index in sorted(chosen[:count])]


def central_slices(grid: Grid) -> list[View]:
    centre = np.median(np.argwhere(grid.elements >= 0), axis=0).astype(int)
    return [_slice(grid, axis, centre[axis]) for axis in range(3)]


def matrix_view(space: Cells) -> View:
    """Each cell gets whole pixels, so that none is lost."""
    cells = space.cells
    for axis, count in enumerate(cells.shape):
        cells = np.repeat(cells, max(max(PIXELS, *space.cells.shape) // count, 1), axis)
    across, down = space.axis_titles
    return View(f"{down} by {across}", np.where(cells < 0, 1, 0.9), partial(_looked_up, cells))


def _points_on(corners: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Triangles, and the weights of their corners at points that leave no pixel out."""
    longest = np.abs(corners - np.roll(corners, 1, axis=1))[..., :2].max(axis=(1, 2))
    steps = np.ceil(1.5 * longest).astype(int).clip(1)
    for count in np.unique(steps):
        a, b = np.triu_indices(count + 1)
        yield np.flatnonzero(steps == count), np.column_stack([a, b - a, count - b]) / count


def _rendered(screen: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's shade and the vertex nearest the eye; `screen` is (x, y, depth)."""
    corners = screen[triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = np.abs(normals[:, 2]) / np.maximum(np.linalg.norm(normals, axis=1), 1e-12)
    shape = tuple(np.rint(corners[..., :2].max(axis=(0, 1))).astype(int) + 1)
    nearest, grey, vertices = np.full(shape, -np.inf), np.ones(shape), np.full(shape, ABSENT)
    for members, weights in _points_on(corners):
        for part in np.array_split(members, members.size * len(weights) // 2**20 + 1):
            points = weights @ corners[part]
            pixels = tuple(np.moveaxis(np.rint(points[..., :2]).astype(np.intp), -1, 0))
            np.maximum.at(nearest, pixels, points[..., 2])
            triangle, point = np.nonzero(points[..., 2] == nearest[pixels])
            seen = tuple(along[triangle, point] for along in pixels)
            grey[seen] = 0.45 + 0.42 * facing[part[triangle]]
            vertices[seen] = triangles[part[triangle], weights.argmax(axis=1)[point]]
    return grey.T[::-1], vertices.T[::-1]


def _side_views(space: Surface, structure: int, triangles: np.ndarray) -> Iterator[View]:
    places, name = space.grayordinates, str(space.grayordinates.names[structure])
    elements = np.append(np.where(space.mask, np.cumsum(space.mask) - 1, -1), -1)
    positions = places.positions[np.unique(triangles)]
    spans = np.ptp(positions, axis=0)
    scale = 1.3 * PIXELS / spans.max()
    eyes = {"from the left": [[0, -1, 0], [0, 0, 1], [-1, 0, 0]]}
    eyes["from the right"] = [[0, 1, 0], [0, 0, 1], [1, 0, 0]]
    if spans[2] < 0.01 * spans.max():
        eyes = {"flat": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}
    side = {"CortexLeft": "left", "CortexRight": "right"}.get(name)
    for label, axes in eyes.items():
        turn = np.array(axes).T
        screen = (places.positions @ turn - (positions @ turn).min(axis=0)) * scale
        grey, vertices = _rendered(screen, triangles)
        if side and label != "flat":
            label = f"{side} {'lateral' if label.endswith(side) else 'medial'}"
        yield View(
            label, ndimage.gaussian_filter(grey, 0.6), partial(_looked_up, elements[vertices])
        )


def surface_views(space: Surface) -> Sequence[View]:
    """Each mesh from both sides, and a projection of any voxels."""
    places, views = space.grayordinates, []
    whole = places.triangles[(places.triangles != ABSENT).all(axis=1)]
    for structure in np.unique(places.structures[whole]):
        views += list(
            _side_views(space, structure, whole[places.structures[whole[:, 0]] == structure])
        )
    below = np.flatnonzero(places.is_voxel[space.mask])
    if below.size:
        positions = places.positions[space.mask][below]
        side = np.sqrt(places.sizes[space.mask][below[0]])
        voxels = np.rint((positions - positions.min(axis=0)) / side)
        view = _projection(Grid.of(voxels, below, np.diag([side, side, side, 1]), None), 1)
        views.append(View("subcortex, coronal", view.grey, view.draw, view.sides))
    return views
