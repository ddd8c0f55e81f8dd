"""Kernels that turn maps into lists of elements, and back."""

import numpy as np

from fwerbayes.devices import first_thread, kernel, thread_step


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
    for thread in range(first_thread(), maps.shape[0], thread_step()):
        count = np.int64(0)
        for element in range(maps.shape[1]):
            value = maps[thread, element]
            pairs[thread, np.uint64(count), 0] = sites[element]
            heights[thread, np.uint64(count), 1] = value
            count += np.int64((value <= low) | (value >= high))
        counts[thread] = count


@kernel
def scatter(
    pairs: np.ndarray,
    counts: np.ndarray,
    scores: np.ndarray,
    elements: np.ndarray,
    maps: np.ndarray,
) -> None:
    """Put listed scores back into maps; `elements` gives the element at each site."""
    for thread in range(first_thread(), counts.shape[0], thread_step()):
        for place in range(counts[thread]):
            maps[thread, elements[pairs[thread, place, 0]]] = max(scores[thread, place], 0.0)
