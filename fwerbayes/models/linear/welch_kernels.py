"""Welch's v or G, from each group's sum of squares and its coordinates in its own design.

Every element has its own weights, and so its own small matrix to invert. The steps are the same
for all, so each is made for a whole row of `work`, which has a column for each element. A thread
only ever touches its own columns.
"""

import numpy as np

from fwerbayes.devices.kernels import first_row, first_thread, inner, kernel, row_step, thread_step


def n_slots(n_coordinates: int, n_groups: int, n_regressors: int) -> int:
    """The rows of `work` for one map."""
    return 2 + n_coordinates + n_groups + n_regressors * (n_regressors + 3) // 2


@kernel(fastmath={"reassoc", "contract"}, _nrt=False)
def group_squares(values: np.ndarray, edges: np.ndarray, squares: np.ndarray) -> None:
    """From (elements x observations) to (groups x elements); a group lies between two `edges`."""
    for element in range(first_thread(), values.shape[0], thread_step()):
        for group in range(squares.shape[0]):
            total = values[element, 0] - values[element, 0]  # A zero of the values' type.
            for column in range(edges[group + 1] - edges[group]):
                value = values[element, np.uint64(edges[group] + column)]
                total += value * value
            squares[group, element] = total


@inner
def _load(work: np.ndarray, target: int, source: np.ndarray, row: int, start: int) -> None:
    for column in range(first_thread(), min(work.shape[1], source.shape[1] - start), thread_step()):
        work[target, column] = source[row, np.uint64(start + column)]


@inner
def _store(work: np.ndarray, source: int, target: np.ndarray, row: int, start: int) -> None:
    for column in range(first_thread(), min(work.shape[1], target.shape[1] - start), thread_step()):
        target[row, np.uint64(start + column)] = work[source, column]


@inner
def _mix(work: np.ndarray, target: int, first: int, factors: np.ndarray, row: int) -> None:
    """The sum of the rows from `first` on, each times its item in a row of `factors`."""
    factor = factors[row, 0]
    for column in range(first_thread(), work.shape[1], thread_step()):
        work[target, column] = factor * work[first, column]
    for term in range(1, factors.shape[1]):
        factor = factors[row, term]
        if factor != 0:
            for column in range(first_thread(), work.shape[1], thread_step()):
                work[target, column] += factor * work[first + term, column]


@inner
def _entry(first: int, size: int, i: int, j: int) -> int:
    """The row of entry i <= j of a symmetric matrix, whose upper half starts at `first`."""
    return first + i * (2 * size - i - 1) // 2 + j


@inner
def _eliminate(work: np.ndarray, first: int, size: int, count: int, spare: int) -> None:
    """Leave the Schur complement of the matrix's first `count` rows."""
    for pivot in range(count):
        diagonal = _entry(first, size, pivot, pivot)
        for i in range(pivot + 1, size):
            above = _entry(first, size, pivot, i)
            for column in range(first_thread(), work.shape[1], thread_step()):
                work[spare, column] = work[above, column] / work[diagonal, column]
            for j in range(i, size):
                target, source = _entry(first, size, i, j), _entry(first, size, pivot, j)
                for column in range(first_thread(), work.shape[1], thread_step()):
                    work[target, column] -= work[spare, column] * work[source, column]


@inner
def _imbalance(work: np.ndarray, target: int, weights: int, groups: np.ndarray, spare: int) -> None:
    """The sum over groups of (1 - their share of all weight) ** 2 / df."""
    _mix(work, spare, weights, groups, 1)
    for column in range(first_thread(), work.shape[1], thread_step()):
        work[target, column] = 0
    for group in range(groups.shape[1]):
        df, size = groups[0, group], groups[1, group]
        for column in range(first_thread(), work.shape[1], thread_step()):
            total = work[spare, column]
            rest = (total - size * work[weights + group, column]) / total
            work[target, column] += rest * rest / df


@inner
def _length(work: np.ndarray, target: int, matrix: int, fit: int, size: int, first: int) -> None:
    """The root of the quadratic form of the regressors from `first` on."""
    for column in range(first_thread(), work.shape[1], thread_step()):
        work[target, column] = 0
    for i in range(first, size):
        for j in range(first, size):
            entry = _entry(matrix, size, min(i, j), max(i, j))
            for column in range(first_thread(), work.shape[1], thread_step()):
                both = work[fit + i, column] * work[fit + j, column]
                work[target, column] += work[entry, column] * both
    for column in range(first_thread(), work.shape[1], thread_step()):
        work[target, column] = np.sqrt(np.abs(work[target, column]))


@kernel(_nrt=False)
def welch(
    coordinates: np.ndarray,
    squares: np.ndarray,
    group_of: np.ndarray,
    to_fit: np.ndarray,
    from_fit: np.ndarray,
    grams: np.ndarray,
    groups: np.ndarray,
    n_tested: int,
    work: np.ndarray,
    signal: np.ndarray,
    noise: np.ndarray,
    is_doubtful: np.ndarray,
) -> None:
    """`coordinates` and `squares` have all maps for one coordinate or group, then for the next.

    `squares` may have one map for all. `group_of` gives each coordinate's group, and `to_fit` and
    `from_fit` turn coordinates into coefficients and back. `grams` has a row for each entry of the
    information matrix. The rows of `groups` are the df, the sizes, the least sums of squares, and
    those below which the result `is_doubtful`.
    """
    n_maps, n_groups, size = signal.shape[0], groups.shape[1], to_fit.shape[0]
    spare = first_row() * (2 + group_of.shape[0] + n_groups + size + grams.shape[0])
    out, own = spare + 1, spare + 2
    weights = own + group_of.shape[0]
    fit = weights + n_groups
    matrix, is_shared = fit + size, squares.shape[0] == n_groups
    for row in range(first_row(), n_maps, row_step()):
        for start in range(0, signal.shape[1], work.shape[1]):
            for index in range(group_of.shape[0]):
                _load(work, own + index, coordinates, index * n_maps + row, start)
            for group in range(n_groups):
                source = np.int64(group) if is_shared else np.int64(group * n_maps + row)
                _load(work, weights + group, squares, source, start)
            for regressor in range(size):
                _mix(work, fit + regressor, own, to_fit, regressor)
            for index in range(group_of.shape[0]):
                _mix(work, spare, fit, from_fit, index)
                target = weights + group_of[index]
                for column in range(first_thread(), work.shape[1], thread_step()):
                    fitted, value = work[spare, column], work[own + index, column]
                    work[target, column] += fitted * (fitted - value - value)
            doubtful, width = False, min(work.shape[1], signal.shape[1] - start)
            for group in range(n_groups):
                df, least, doubt = groups[0, group], groups[2, group], groups[3, group]
                for column in range(first_thread(), width, thread_step()):
                    residual = work[weights + group, column]
                    doubtful |= residual < doubt
                    work[weights + group, column] = df / max(residual, least)
            if doubtful:
                is_doubtful[0] = 1
            for entry in range(grams.shape[0]):
                _mix(work, matrix + entry, weights, grams, entry)
            _eliminate(work, matrix, size, size - n_tested, spare)
            if n_tested == 1:
                for column in range(first_thread(), work.shape[1], thread_step()):
                    work[out, column] = np.float32(1) / work[matrix + grams.shape[0] - 1, column]
                _store(work, fit + size - 1, signal, row, start)
            else:
                _imbalance(work, out, weights, groups, spare)
                slope = np.float64(2 * (n_tested - 1)) / (n_tested + 2)
                for column in range(first_thread(), work.shape[1], thread_step()):
                    work[out, column] = n_tested + slope * work[out, column]
                _length(work, spare, matrix, fit, size, size - n_tested)
                _store(work, spare, signal, row, start)
            _store(work, out, noise, row, start)
