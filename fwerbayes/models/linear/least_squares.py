"""Fit one design to every element, a chunk of elements at a time."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.models.base import Study
from fwerbayes.resampling import available_cores

# So many values stay in the cache. A chunk is read at once, and fitted in pieces of that size,
# unless a wide design then has too few elements for fast products.
_CACHED_VALUES, _LEAST_CHUNK, _MOST_CHUNK_VALUES = 2**16, 256, 2**20


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The fit at the elements that are `kept`, which are those of `study`.

    `residuals` are scaled by their `lengths` to length 1. `digest` stands for the data.
    """

    study: Study
    kept: np.ndarray
    residuals: np.ndarray
    lengths: np.ndarray
    coordinates: np.ndarray
    digest: str


def _without(study: Study, varies: np.ndarray, kept: np.ndarray) -> Study:
    if not kept.any():
        raise InputError(
            f"No {study.space.noun} of {study.sources[0]} has any noise: each is constant or "
            "fitted exactly by the design. Check that the observations are not copies of one "
            "another."
        )
    left_out = dict(study.left_out)
    left_out["constant"] = left_out.get("constant", 0) + int((~varies).sum())
    left_out["without residual variance"] = int((varies & ~kept).sum())
    space = study.space if kept.all() else study.space.subset(kept)
    return replace(study, space=space, left_out=left_out)


def copy_rows(source: np.ndarray, rows: np.ndarray, target: np.ndarray) -> np.ndarray:
    """To the start of `target`, which may be `source`. Either may be larger than memory."""
    step = max(_MOST_CHUNK_VALUES // max(source[:1].size, 1), 1)
    for start in range(0, rows.size, step):
        some = rows[start : start + step]
        if target is not source or some[-1] != start + some.size - 1:
            target[start : start + some.size] = source[some]
    return target[: rows.size]


def least_squares(
    study: Study,
    columns: Callable[[int, int], np.ndarray],
    precision: float | None,
    basis: np.ndarray,
    directions: np.ndarray,
) -> LeastSquares:
    """`basis` spans the design. The data's coordinates are kept along the `directions` in it."""
    n, count, rotation = len(basis), study.space.n_elements, basis.T @ directions
    residuals, lengths = study.empty((count, n)), np.empty(count)
    coordinates = np.empty((count, rotation.shape[1]))
    varies, kept = np.ones(count, bool), np.ones(count, bool)
    step = max(_CACHED_VALUES // n, min(_LEAST_CHUNK, _MOST_CHUNK_VALUES // n), 32)
    piece = max(_CACHED_VALUES // n, 2 * basis.shape[1], 4)

    def fit_piece(start: int, data: np.ndarray) -> bytes:
        here, bits = slice(start, start + len(data)), data.view(np.uint64)
        checksum = bits.sum(axis=0).tobytes() + bits.sum(axis=1).tobytes()
        if precision is not None:
            alike = np.flatnonzero(data[:, 0] == data[:, -1])  # Only these can be constant.
            varies[start + alike] = np.ptp(data[alike], axis=1) > 0
        fit = data @ basis
        data -= fit @ basis.T
        length = np.sqrt(np.vecdot(data, data))
        if precision is not None:
            size = np.hypot(length, np.linalg.norm(fit, axis=1))
            kept[here] = varies[here] & (length > precision * size)
        lengths[here] = np.maximum(length, 1e-150)
        np.multiply(data, 1 / lengths[here, None], out=residuals[here])
        coordinates[here] = fit @ rotation
        return checksum

    def fit_chunk(start: int) -> bytes:
        # One layout wherever the data come from, since BLAS rounds differently by layout.
        data = np.ascontiguousarray(columns(start, min(start + step, count)).T)
        firsts = range(0, len(data), piece)
        return b"".join(fit_piece(start + first, data[first : first + piece]) for first in firsts)

    starts, digest = range(0, count, step), hashlib.sha256()
    threaded = len(starts) > 16  # A few chunks take less time than it does to start threads.
    with ThreadPoolExecutor(min(available_cores(), 8) if threaded else 1) as pool:
        for checksum in (pool.map if threaded else map)(fit_chunk, starts):
            digest.update(checksum)
    study, rows = _without(study, varies, kept), np.flatnonzero(kept)
    residuals, lengths, coordinates = (
        copy_rows(array, rows, array) for array in (residuals, lengths, coordinates)
    )
    return LeastSquares(study, kept, residuals, lengths, coordinates, digest.hexdigest())
