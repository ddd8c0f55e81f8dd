"""Kernels that turn maps into lists of elements, and back."""

import numpy as np

from fwerbayes.devices import first_lane, kernel, lane_step


@kernel
def gather(
    maps: np.ndarray,
    sites: np.ndarray,
    low: float,
    high: float,
    pairs: np.ndarray,
    heights: np.ndarray,
    counts: np.ndarray,
) -> None:
    """List (site, value) for the values of each map that are at most `low` or at least `high`."""
    for lane in range(first_lane(), maps.shape[0], lane_step()):
        count = np.int64(0)
        for element in range(maps.shape[1]):
            value = maps[lane, element]
            pairs[lane, np.uint64(count), 0] = sites[element]
            heights[lane, np.uint64(count), 1] = value
            count += np.int64((value <= low) | (value >= high))
        counts[lane] = count


@kernel
def scatter(
    pairs: np.ndarray,
    counts: np.ndarray,
    scores: np.ndarray,
    elements: np.ndarray,
    maps: np.ndarray,
) -> None:
    """Put listed scores back into maps; `elements` gives the element at each site."""
    for lane in range(first_lane(), counts.shape[0], lane_step()):
        for place in range(counts[lane]):
            maps[lane, elements[pairs[lane, place, 0]]] = max(scores[lane, place], 0.0)
