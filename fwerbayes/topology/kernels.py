"""The union-find sweep behind both clusters and TFCE.

Elements join in order of falling height, and each one starts, grows or merges components. With
g = extent ** E and H the integral of height's weight, a peak's TFCE is the sum, over every growth
of its component, of (the rise in g) x H(height at that moment). So no steps are needed.
"""

import numpy as np

from fwerbayes.devices import first_lane, kernel, lane_step

# The offsets' width, and 1 if each site has its own row. Fixed when `sweep` is compiled, so that
# the loop over neighbours is unrolled.
N_OFFSETS, OWN_ROW = 6, 0
# Columns of a component's row in `sums`.
EXTENT, POWER, SCORE, MASS = 0, 1, 2, 3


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


@kernel(inline="always")
def _power(extent: float, exponent: float) -> float:
    if exponent == 0.5:
        return np.sqrt(extent)
    if exponent == 1.0:
        return extent
    return np.power(extent, exponent)


@kernel(inline="always")
def _root(roots: np.ndarray, slot: int, component: int) -> int:
    root = roots[slot, component]
    while roots[slot, root] != root:
        root = roots[slot, root]
    while roots[slot, component] != root:
        above = roots[slot, component]
        roots[slot, component] = root
        component = above
    return root


@kernel
def _sweep_map(
    lane: int,
    slot: int,
    pairs: np.ndarray,
    heights: np.ndarray,
    counts: np.ndarray,
    offsets: np.ndarray,
    sizes: np.ndarray,
    exponent: float,
    labels: np.ndarray,
    roots: np.ndarray,
    sums: np.ndarray,
    parents: np.ndarray,
    joined: np.ndarray,
    largest: np.ndarray,
    scores: np.ndarray,
) -> None:
    recording = scores.shape[1] > 0
    count = counts[lane]
    n_components = np.uint32(0)
    for side in range(2):
        sign = np.float32(1 - 2 * side)
        # Components of the other sign now look like empty space, which is component 0.
        for earlier in range(np.int64(n_components) + 1):
            roots[slot, earlier] = np.uint32(0)
        first = np.int64(n_components) + 1
        for step in range(count):
            place = np.uint32(count - 1 - step)
            height = np.float64(heights[lane, place, 1] * sign)
            if height <= 0:
                continue
            site = pairs[lane, place, 0]
            row = np.uint32(site * OWN_ROW)
            # Without a branch, learn whether the neighbours show at most one component.
            root = np.uint32(0)
            lowest = np.uint32(4294967295)
            for k in range(N_OFFSETS):
                seen = roots[slot, labels[slot, np.uint32(site + offsets[row, k])]]
                root = max(root, seen)
                lowest = min(lowest, np.uint32(seen - np.uint32(1)))
            if root == 0:
                n_components = np.uint32(n_components + 1)
                root = n_components
                roots[slot, root] = root
                for column in range(4):
                    sums[slot, root, column] = 0.0
                if recording:
                    parents[slot, root] = root
            elif np.uint32(lowest + 1) != root or roots[slot, root] != root:
                root = np.uint32(0)
                for k in range(N_OFFSETS):
                    label = labels[slot, np.uint32(site + offsets[row, k])]
                    other = _root(roots, slot, label)
                    if root == 0:
                        root = other
                    elif other != 0 and other != root:
                        # The older component absorbs the younger.
                        younger = max(root, other)
                        root = min(root, other)
                        roots[slot, younger] = root
                        kept = sums[slot, root, SCORE] - sums[slot, root, POWER] * height
                        lost = sums[slot, younger, SCORE] - sums[slot, younger, POWER] * height
                        if recording:
                            parents[slot, younger] = root
                            sums[slot, younger, SCORE] = lost - kept
                        else:
                            kept = max(kept, lost)
                        sums[slot, root, SCORE] = kept
                        sums[slot, root, POWER] = 0.0
                        sums[slot, root, EXTENT] += sums[slot, younger, EXTENT]
                        sums[slot, root, MASS] += sums[slot, younger, MASS]
            labels[slot, np.uint32(site)] = root
            extent = sums[slot, root, EXTENT] + sizes[row]
            power = _power(extent, exponent)
            score = sums[slot, root, SCORE] + (power - sums[slot, root, POWER]) * height
            sums[slot, root, EXTENT] = extent
            sums[slot, root, POWER] = power
            sums[slot, root, SCORE] = score
            sums[slot, root, MASS] += sizes[row] * height
            if recording:
                joined[slot, place] = root
                scores[lane, place] = power * height - score
        for component in range(first, np.int64(n_components) + 1):
            if roots[slot, component] == component:
                for column in range(4):
                    largest[lane, column] = max(
                        largest[lane, column], sums[slot, component, column]
                    )
            elif recording:
                # An absorbed component holds its score relative to its older parent's.
                parent = parents[slot, component]
                sums[slot, component, SCORE] += sums[slot, parent, SCORE]
                parents[slot, component] = parents[slot, parent]
    for index in range(count):
        if recording:
            owner = joined[slot, index]
            scores[lane, index] += sums[slot, owner, SCORE]
            joined[slot, index] = parents[slot, owner]
    if count * 8 > labels.shape[1]:
        for index in range(labels.shape[1]):
            labels[slot, index] = np.uint32(0)
    else:
        for index in range(count):
            labels[slot, np.uint32(pairs[lane, index, 0])] = np.uint32(0)


@kernel
def sweep(
    pairs: np.ndarray,
    heights: np.ndarray,
    counts: np.ndarray,
    offsets: np.ndarray,
    sizes: np.ndarray,
    exponent: float,
    labels: np.ndarray,
    roots: np.ndarray,
    sums: np.ndarray,
    parents: np.ndarray,
    joined: np.ndarray,
    largest: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill `largest` with each map's top score, extent and mass; the two signs never touch.

    A map's listed elements are taken last to first; for scores they must be sorted by magnitude.
    `labels` (zero before and after), `roots`, `sums`, `parents` and `joined` are scratch space,
    with a row for each map that is in flight.
    If `scores` has columns, it receives each listed element's score, and `joined` its component.
    """
    n_slots = np.int64(labels.shape[0])
    for slot in range(first_lane(), n_slots, lane_step()):
        for lane in range(slot, counts.shape[0], n_slots):
            _sweep_map(
                np.uint64(lane), np.uint64(slot), pairs, heights, counts, offsets, sizes, exponent,
                labels, roots, sums, parents, joined, largest, scores,
            )  # fmt: skip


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
