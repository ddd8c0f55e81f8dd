"""From a tile of products to statistics, while the tile is in the cache.

Each element's data, with the nuisance removed, has length 1. `products` holds its coordinates
along the shuffled design's directions: all maps for the first direction, then all for the
next. With r the length along the tested directions and q the squared length along the others,
the residual is 1 - r ** 2 - q, and t is r * sqrt(df / residual).
"""

import numpy as np

from fwerbayes.devices.kernels import (
    atomic_add,
    atomic_raise,
    first_row,
    first_thread,
    inner,
    kernel,
    row_step,
    thread_step,
)

# Below this, float32 has lost too many of the residual's digits.
SMALL_RESIDUAL = 0.01
# More than float32 can move the terms of the screen.
_MARGIN = 1e-5
# More than float32 leaves of discrete data that a shuffle has turned wholly into nuisance.
_NOTHING = 1e-11


@kernel(inline="always")
def _sum_squares(products: np.ndarray, map_row: int, n_maps: int, first: int, stop: int) -> None:
    """Leave the sum over some directions in the first of them."""
    target = map_row + first * n_maps
    for column in range(first_thread(), products.shape[1], thread_step()):
        products[target, column] = products[target, column] * products[target, column]
    for direction in range(first + 1, stop):
        row = map_row + direction * n_maps
        for column in range(first_thread(), products.shape[1], thread_step()):
            products[target, column] += products[row, column] * products[row, column]


@kernel(fastmath={"contract"})
def fold(products: np.ndarray, n_maps: int, n_tested: int) -> None:
    """Leave r in the first direction's rows, and q in those of the first untested direction."""
    n_directions = products.shape[0] // n_maps
    for map_row in range(first_row(), n_maps, row_step()):
        if n_tested > 1:
            _sum_squares(products, map_row, n_maps, 0, n_tested)
            for column in range(first_thread(), products.shape[1], thread_step()):
                products[map_row, column] = np.sqrt(products[map_row, column])
        if n_directions > n_tested:
            _sum_squares(products, map_row, n_maps, n_tested, n_directions)


@kernel(_nrt=False)
def _exact_residual(
    r: float,
    row: int,
    element: int,
    directions: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    tested: np.ndarray,
) -> float:
    """One map's residual at one element in float64, from the parts that `NuisanceFree` keeps."""
    total, explained = np.float64(0), np.float64(0)
    for direction in range(directions.shape[0]):
        total = np.float64(0)
        product = np.float64(0)
        for observation in range(directions.shape[2]):
            value = weights[element, 0] * residuals[element, observation]
            for part in range(weights.shape[1] - 1):
                value += weights[element, part + 1] * tested[part, observation]
            total += value * value
            product += value * directions[direction, row, observation]
        explained += product * product
    if r * r + total - explained < _NOTHING:  # Then t is 0 / 0, which counts as 0.
        return np.float64(1)
    return max(total - explained, np.float64(1e-15))


@kernel
def unexplained(
    products: np.ndarray,
    n_maps: int,
    n_tested: int,
    first_map: int,
    first_element: int,
    directions: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    tested: np.ndarray,
    factor: float,
    noise: np.ndarray,
) -> None:
    """After `fold`, write the tile's residuals into `noise`, times a float32 `factor`."""
    has_q = directions.shape[0] > n_tested
    q_weight = np.float32(has_q)
    for map_row in range(first_row(), n_maps, row_step()):
        q_row, any_small = np.uint64(map_row + n_tested * n_maps * has_q), False
        for column in range(first_thread(), products.shape[1], thread_step()):
            r = products[map_row, column]
            residual = np.float32(1) - r * r - q_weight * products[q_row, column]
            noise[map_row, column] = factor * residual
            any_small |= residual < np.float32(SMALL_RESIDUAL)
        if any_small:
            for column in range(first_thread(), products.shape[1], thread_step()):
                if noise[map_row, column] <= factor * np.float32(SMALL_RESIDUAL):
                    row, element = first_map + map_row, first_element + column
                    along = np.float64(products[map_row, column])
                    noise[map_row, column] = factor * _exact_residual(
                        along, row, element, directions, residuals, weights, tested
                    )


@kernel(inline="always")
def squared_level(largest: float, threshold: float) -> float:
    """A ratio matters only if r |r| + c q reaches this c: a test with no division and no root."""
    level = max(min(largest, threshold), np.float64(-1e9))
    return level * np.abs(level) / (1 + level * level)


@inner
def _note(
    ratio: float,
    row: int,
    element: int,
    up: float,
    down: float,
    thresholds: np.ndarray,
    largest: np.ndarray,
    sites: np.ndarray,
    pairs: np.ndarray,
    heights: np.ndarray,
    counts: np.ndarray,
) -> None:
    turned = max(ratio * up, ratio * down)
    atomic_raise(largest, row, turned)
    if turned >= thresholds[row]:
        place = atomic_add(counts, row, 1)
        if place < pairs.shape[1]:
            pairs[row, place, 0] = sites[element]
            heights[row, place, 1] = ratio


@inner
def record(
    r: float,
    q: float,
    row: int,
    element: int,
    directions: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    tested: np.ndarray,
    up: float,
    down: float,
    thresholds: np.ndarray,
    largest: np.ndarray,
    sites: np.ndarray,
    pairs: np.ndarray,
    heights: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Update a map's `largest` ratio r / sqrt(residual), and list one beyond its threshold.

    Of r x `up` and r x `down`, the larger counts. `counts` goes on counting when a list is full.
    """
    residual = 1 - r * r - q
    if residual < SMALL_RESIDUAL:
        residual = _exact_residual(r, row, element, directions, residuals, weights, tested)
    ratio = r / np.sqrt(residual)
    _note(ratio, row, element, up, down, thresholds, largest, sites, pairs, heights, counts)


@kernel(fastmath={"contract"}, _nrt=False)
def extreme_ratios(
    signal: np.ndarray,
    noise: np.ndarray,
    first_map: int,
    first_element: int,
    up: float,
    down: float,
    thresholds: np.ndarray,
    largest: np.ndarray,
    sites: np.ndarray,
    pairs: np.ndarray,
    heights: np.ndarray,
    counts: np.ndarray,
) -> None:
    """As `extremes`, for a tile of any statistic that is signal / sqrt(noise)."""
    for map_row in range(first_row(), signal.shape[0], row_step()):
        row = first_map + map_row
        level = max(min(largest[row], thresholds[row]), np.float64(-1e9))
        floor, passing = np.float32(level * np.abs(level) - _MARGIN * level * level), False
        for column in range(first_thread(), signal.shape[1], thread_step()):
            value = signal[map_row, column]
            passing |= (
                max(value * up, value * down) * np.abs(value) >= floor * noise[map_row, column]
            )
        if not passing:
            continue
        for column in range(first_thread(), signal.shape[1], thread_step()):
            value = signal[map_row, column]
            if max(value * up, value * down) * np.abs(value) >= floor * noise[map_row, column]:
                _note(
                    np.float64(value) / np.sqrt(np.float64(noise[map_row, column])),
                    row, first_element + column,
                    up, down, thresholds, largest, sites, pairs, heights, counts,
                )  # fmt: skip


@kernel(fastmath={"contract"}, _nrt=False)
def extremes(
    products: np.ndarray,
    n_maps: int,
    n_tested: int,
    first_map: int,
    first_element: int,
    directions: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    tested: np.ndarray,
    up: float,
    down: float,
    thresholds: np.ndarray,
    largest: np.ndarray,
    sites: np.ndarray,
    pairs: np.ndarray,
    heights: np.ndarray,
    counts: np.ndarray,
) -> None:
    """After `fold`, `record` the products that can matter."""
    has_q = directions.shape[0] > n_tested
    for map_row in range(first_row(), n_maps, row_step()):
        q_row = np.uint64(map_row + n_tested * n_maps * has_q)
        row = first_map + map_row
        c = squared_level(largest[row], thresholds[row])
        slope, floor = np.float32(c * has_q), np.float32(c - _MARGIN)
        passing = False
        if has_q:
            for column in range(first_thread(), products.shape[1], thread_step()):
                r = products[map_row, column]
                score = max(r * up, r * down) * np.abs(r) + slope * products[q_row, column]
                passing |= score >= floor
        else:
            bound = np.float32(np.copysign(np.sqrt(np.abs(floor)), floor))
            for column in range(first_thread(), products.shape[1], thread_step()):
                r = products[map_row, column]
                passing |= (r * up >= bound) | (r * down >= bound)
        if not passing:
            continue
        for column in range(first_thread(), products.shape[1], thread_step()):
            r, q = products[map_row, column], products[q_row, column] * np.float32(has_q)
            if max(r * up, r * down) * np.abs(r) + slope * q >= floor:
                record(
                    np.float64(r), np.float64(q), row, first_element + column,
                    directions, residuals, weights, tested,
                    up, down, thresholds, largest, sites, pairs, heights, counts,
                )  # fmt: skip
                c = squared_level(largest[row], thresholds[row])
                slope, floor = np.float32(c * has_q), np.float32(c - _MARGIN)
