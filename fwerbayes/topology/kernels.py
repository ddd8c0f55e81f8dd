"""The union-find sweep behind both clusters and TFCE.

Elements join in order of falling height, and each one starts, grows or merges components. With
g = extent ** E and H the integral of height's weight, a peak's TFCE is the sum, over every growth
of its component, of (the rise in g) x H(height at that moment). So no steps are needed.
"""

import numpy as np

from fwerbayes.devices import first_thread, kernel, thread_step

# These are fixed when `sweep` is compiled. The offsets' width; 1 if each site has its own row of
# them; whether to find scores or masses; and whether to record each element's score and component.
N_OFFSETS, OWN_ROW, SCORING, RECORDING = 6, 0, True, False
# Columns of a component's row in `sums`.
EXTENT, POWER, SCORE, MASS = 0, 1, 2, 3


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


@kernel(forceinline=True)
def _merge(
    slot: int,
    a: int,
    b: int,
    height: float,
    roots: np.ndarray,
    sums: np.ndarray,
    parents: np.ndarray,
) -> int:
    """The older of two components absorbs the younger, and is returned."""
    older, younger = min(a, b), max(a, b)
    roots[slot, younger] = older
    kept = sums[slot, older, SCORE] - sums[slot, older, POWER] * height
    lost = sums[slot, younger, SCORE] - sums[slot, younger, POWER] * height
    if RECORDING:
        parents[slot, younger] = older
        sums[slot, younger, SCORE] = lost - kept
    else:
        kept = max(kept, lost)
    sums[slot, older, SCORE] = kept
    sums[slot, older, POWER] = 0.0
    sums[slot, older, EXTENT] += sums[slot, younger, EXTENT]
    sums[slot, older, MASS] += sums[slot, younger, MASS]
    return older


@kernel(inline="always")
def _first_negative(heights: np.ndarray, thread: int, count: int) -> np.int64:
    """In a sorted list, the negative values follow the positive ones."""
    low, high = np.int64(0), np.int64(count)
    while low < high:
        middle = (low + high) >> 1
        if heights[thread, middle, 1] < 0:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def _sweep_side(
    thread: int,
    slot: int,
    sign: float,
    start: int,
    stop: int,
    n_components: int,
    pairs: np.ndarray,
    heights: np.ndarray,
    offsets: np.ndarray,
    sizes: np.ndarray,
    exponent: float,
    labels: np.ndarray,
    roots: np.ndarray,
    sums: np.ndarray,
    parents: np.ndarray,
    joined: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Add the listed elements of one sign, and return the new number of components."""
    for step in range(stop - start):
        place = np.uint64(stop - 1 - step)
        height = np.float64(heights[thread, place, 1] * sign)
        if height <= 0:
            continue
        site = pairs[thread, place, 0]
        row = np.uint32(site * OWN_ROW)
        # Without a branch, learn whether the neighbours show at most one component.
        root, lowest = np.uint32(0), np.uint32(4294967295)
        for k in range(N_OFFSETS):
            seen = roots[slot, labels[slot, np.uint32(site + offsets[row, k])]]
            root = max(root, seen)
            lowest = min(lowest, np.uint32(seen - np.uint32(1)))
        if root == 0:
            n_components += 1
            if n_components == roots.shape[1]:
                break
            root = np.uint32(n_components)
            roots[slot, root] = root
            for column in range(4):
                sums[slot, root, column] = 0.0
            if RECORDING:
                parents[slot, root] = root
        elif np.uint32(lowest + 1) != root or roots[slot, root] != root:
            root = _root(roots, slot, root)
            for j in range(offsets.shape[1]):
                other = _root(roots, slot, labels[slot, np.uint32(site + offsets[row, j])])
                if other != 0 and other != root:
                    root = _merge(slot, root, other, height, roots, sums, parents)
        labels[slot, np.uint32(site)] = root
        extent = sums[slot, root, EXTENT] + sizes[row]
        sums[slot, root, EXTENT] = extent
        if SCORING:
            power = _power(extent, exponent)
            score = sums[slot, root, SCORE] + (power - sums[slot, root, POWER]) * height
            sums[slot, root, POWER] = power
            sums[slot, root, SCORE] = score
            if RECORDING:
                scores[thread, place] = power * height - score
        else:
            sums[slot, root, MASS] += sizes[row] * height
        if RECORDING:
            joined[slot, place] = root
    return n_components


@kernel
def _close(
    thread: int,
    slot: int,
    first: int,
    stop: int,
    roots: np.ndarray,
    sums: np.ndarray,
    parents: np.ndarray,
    largest: np.ndarray,
) -> None:
    """Take one sign's components into `largest`. They then look like empty space, component 0."""
    for component in range(first, stop):
        if roots[slot, component] == component:
            for column in range(4):
                largest[thread, column] = max(
                    largest[thread, column], sums[slot, component, column]
                )
        elif RECORDING:
            # An absorbed component holds its score relative to its older parent's.
            parent = parents[slot, component]
            sums[slot, component, SCORE] += sums[slot, parent, SCORE]
            parents[slot, component] = parents[slot, parent]
        roots[slot, component] = np.uint32(0)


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
    """Fill `largest` with each map's top extent, and score or mass; the two signs never touch.

    For scores, the listed elements must be sorted. `labels` (zero before and after), `roots`,
    `sums`, `parents` and `joined` are scratch space, with a row for each map that is in flight. A
    map with more components than `roots` has room for gets a negative extent.
    """
    n_slots = np.int64(labels.shape[0])
    for own_slot in range(first_thread(), n_slots, thread_step()):
        slot = np.int64(own_slot)
        roots[slot, 0] = np.uint32(0)
        for thread in range(slot, counts.shape[0], n_slots):
            count, n_components = counts[thread], np.int64(0)
            for side in range(2):
                start, stop, first = np.int64(0), count, n_components + 1
                if SCORING:
                    split = _first_negative(heights, thread, count)
                    start, stop = split * side, split + (count - split) * side
                n_components = _sweep_side(
                    np.uint64(thread), np.uint64(slot), np.float32(1 - 2 * side), start, stop,
                    n_components, pairs, heights, offsets, sizes, exponent,
                    labels, roots, sums, parents, joined, scores,
                )  # fmt: skip
                if n_components == roots.shape[1]:
                    largest[thread, EXTENT] = -1.0
                    break
                _close(thread, slot, first, n_components + 1, roots, sums, parents, largest)
            if RECORDING:
                for index in range(count):
                    owner = joined[slot, index]
                    if SCORING:
                        scores[thread, index] += sums[slot, owner, SCORE]
                    joined[slot, index] = parents[slot, owner]
            if count * 8 > labels.shape[1]:
                for site in range(labels.shape[1]):
                    labels[np.uint64(slot), site] = np.uint32(0)
            else:
                for index in range(count):
                    labels[slot, pairs[thread, index, 0]] = np.uint32(0)
