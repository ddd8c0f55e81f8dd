"""The data and the design of a model that differs by element, a chunk at a time."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import null_space, qr

from fwerbayes.design.partition import NEGLIGIBLE, Contrast, DesignSpace, orthonormal
from fwerbayes.design.voxelwise import VoxelwiseColumn
from fwerbayes.models.elementwise.least_squares import Designs, WeightedFit
from fwerbayes.resampling import available_cores, single_threaded_blas

_CHUNK_VALUES = 2**17


@dataclass(frozen=True, eq=False)
class Chunk:
    """A missing observation has the value 0 and an infinite variance; without any given, all
    others have 1."""

    designs: Designs
    values: np.ndarray
    variances: np.ndarray

    def fit(self, between: np.ndarray) -> WeightedFit:
        return WeightedFit(self.designs, self.values, 1 / (self.variances + between[:, None]))


@dataclass(frozen=True, eq=False)
class Problem:
    """Arrays are (elements x observations), and `values` is NaN where an observation is missing.

    The `voxelwise` columns of the `design` hold stand-ins, which the `covariates` replace.
    """

    values: np.ndarray
    variances: np.ndarray | None
    covariates: Mapping[str, np.ndarray]
    design: np.ndarray
    voxelwise: tuple[VoxelwiseColumn, ...]

    def subset(self, keep: np.ndarray) -> Self:
        return replace(
            self,
            values=self.values[keep],
            variances=None if self.variances is None else self.variances[keep],
            covariates={name: values[keep] for name, values in self.covariates.items()},
        )

    @cached_property
    def _positions(self) -> tuple[np.ndarray, np.ndarray]:
        own = np.array([column.position for column in self.voxelwise], np.intp)
        return np.setdiff1d(np.arange(self.design.shape[1]), own), own

    @cached_property
    def shared(self) -> np.ndarray:
        """Orthonormal columns that span the part of the design that all elements have."""
        columns = self.design[:, self._positions[0]]
        return DesignSpace(columns).basis if columns.any() else columns[:, :0]

    @property
    def n_columns(self) -> int:
        return self.shared.shape[1] + len(self.voxelwise)

    def rows(self, contrast: Contrast) -> np.ndarray:
        """Independent rows of the contrast, over the columns of `Designs`."""
        (shared, own), weights = self._positions, contrast.weights
        lengths = np.linalg.norm(self.design, axis=0)
        lengths[lengths == 0] = 1
        if contrast.kind == "F":
            scaled = weights[weights.any(axis=1)] / lengths
            span = orthonormal(scaled.T / np.linalg.norm(scaled, axis=1)).T
            weights = _unmixed(span) * lengths
        coefficients = np.linalg.pinv(self.shared.T @ self.design[:, shared] / lengths[shared])
        return np.hstack([weights[:, shared] / lengths[shared] @ coefficients, weights[:, own]])

    def chunk(self, elements: slice | np.ndarray) -> Chunk:
        values = self.values[elements].astype(np.float64)
        absent = np.isnan(values)
        values[absent] = 0
        variances = np.where(
            absent, np.inf, 1 if self.variances is None else self.variances[elements]
        )
        own = np.empty((len(self.voxelwise), *values.shape))
        for target, column in zip(own, self.voxelwise, strict=True):
            target[:] = column.multiplier
            for name, is_centred in column.covariates:
                covariate = np.where(absent, 0, self.covariates[name][elements].astype(np.float64))
                if is_centred:
                    covariate -= covariate.mean(axis=1, where=~absent, keepdims=True)
                target *= covariate
        return Chunk(Designs(self.shared, own), values, variances.astype(np.float64, copy=False))

    def in_chunks(self, work: Callable[[slice, Chunk], None]) -> None:
        """The chunks depend only on the problem, so the numbers do not depend on the cores."""
        count, n = self.values.shape
        step = max(min(_CHUNK_VALUES // n, 4 * _CHUNK_VALUES // self.n_columns**2), 32)
        places = [slice(start, start + step) for start in range(0, count, step)]
        with single_threaded_blas():
            if len(places) == 1:
                return work(places[0], self.chunk(places[0]))
            with ThreadPoolExecutor(min(available_cores(), 8)) as pool:
                list(pool.map(lambda place: work(place, self.chunk(place)), places))


def _unmixed(rows: np.ndarray) -> np.ndarray:
    """The same span in reduced echelon form. Covariates' units are unknown here, and in a row that
    mixed them with other columns, the smaller would be lost."""
    pivots = qr(rows, mode="r", pivoting=True)[1][: len(rows)]
    reduced = np.linalg.solve(rows[:, pivots], rows)
    return np.where(np.abs(reduced) > NEGLIGIBLE**1.5, reduced, 0)


def nuisance_mixing(rows: np.ndarray) -> np.ndarray:
    """The combinations of columns that a contrast leaves untested. Most columns stay as they are,
    since they may differ greatly in size."""
    is_used = (np.abs(rows) > NEGLIGIBLE**1.5 * np.abs(rows).max(axis=1, keepdims=True)).any(axis=0)
    identity, untested = np.eye(rows.shape[1]), null_space(rows[:, is_used])
    untested = _unmixed(untested.T).T if untested.size else untested
    return np.hstack([identity[:, ~is_used], identity[:, is_used] @ untested])
