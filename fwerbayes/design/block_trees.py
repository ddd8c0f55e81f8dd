"""PALM's multi-level exchangeability blocks (Winkler et al. 2015) as the engine's tree."""

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.resampling import BlockTree

MAX_LEVELS = 32


def _checked(levels: np.ndarray, name: str) -> np.ndarray:
    """Whole numbers, with a last column that tells all observations of a block apart."""
    levels = np.asarray(levels)
    levels = levels[:, None] if levels.ndim == 1 else levels
    if levels.ndim != 2 or not levels.size or levels.dtype.kind not in "iuf":
        raise InputError(
            f"{name} is not a matrix of numbers. Give a row for each observation and a column of "
            "block numbers for each level."
        )
    if levels.shape[1] > MAX_LEVELS:
        raise InputError(
            f"{name} has {levels.shape[1]} levels of blocks, and the limit is {MAX_LEVELS}. "
            "Check that its rows are the observations."
        )
    wrong = ~(np.abs(levels) < 2**53) | (levels != np.round(levels))
    n_rows = len(levels)
    numbers_observations = len(np.unique(levels, axis=0)) == n_rows
    signed = slice(-1 if numbers_observations else None)
    wrong[:, signed] |= levels[:, signed] == 0
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"{name} has {levels[row, column]:g} in row {row + 1}, column {column + 1}. Block "
            "numbers are whole and not 0: positive if the block's parts may trade places, "
            "negative if they stay put."
        )
    if levels.shape[1] > 1 and np.unique(levels[:, 0]).size == n_rows > 1:
        raise InputError(
            f"The first column of {name} differs in every row, so it leaves no blocks. Put the "
            "largest blocks first. If the column holds subjects' ids, name it participant_id."
        )
    levels = levels.astype(np.int64)
    return levels if numbers_observations else np.column_stack([levels, np.arange(n_rows)])


def _parts(levels: np.ndarray, rows: np.ndarray, depth: int) -> tuple[BlockTree | int, ...]:
    """The blocks in column `depth`, ordered by number so that like parts of families line up."""
    rows = rows[np.argsort(levels[rows, depth], kind="stable")]
    members = np.split(rows, np.flatnonzero(np.diff(levels[rows, depth])) + 1)
    return tuple(_block(levels, inside, depth) for inside in members)


def _block(levels: np.ndarray, rows: np.ndarray, depth: int) -> BlockTree | int:
    if rows.size == 1:
        return int(rows[0])
    path = levels[rows[0], : depth + 1]
    block = BlockTree(_parts(levels, rows, depth + 1), exchangeable=bool(path[-1] > 0))
    if depth == levels.shape[1] - 2 and rows.size < len(levels) and (path < 0).all():
        # Nothing says that these observations are independent, so their signs flip together.
        return BlockTree((block,))
    return block


def tree_of_levels(levels: np.ndarray, name: str) -> BlockTree:
    """The tree for a matrix with a row for each observation and a column for each level.

    The largest blocks come first. The parts of a block with a positive number may trade places
    if they have the same shape; those of a block with a negative number stay put. The column of
    ones at the top and the column that numbers the observations may be left out: without the
    first, the largest blocks stay put. `name` is what messages call the matrix.
    """
    checked = _checked(levels, name)
    tops = _parts(checked, np.arange(len(checked)), 0)
    if len(tops) == 1 and isinstance(tops[0], BlockTree):
        return tops[0]
    return BlockTree(tops, exchangeable=False)
