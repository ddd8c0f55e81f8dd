"""Split a design into what a contrast tests and the nuisance (Winkler et al. 2014)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fwerbayes.errors import InputError

# What is smaller than this, relative to a unit vector, is rounding.
NEGLIGIBLE = 1e-8


@dataclass(frozen=True, eq=False)
class Contrast:
    """`weights` has a row for a t contrast, and one or more for an F contrast."""

    name: str
    weights: np.ndarray
    kind: str
    description: str


@dataclass(frozen=True, eq=False)
class Partition:
    """Orthonormal columns. A t contrast's estimate is `effect_scale` x (`tested` . data).

    `design` is the matrix that they split.
    """

    tested: np.ndarray
    nuisance: np.ndarray
    effect_scale: float
    design: np.ndarray


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis for columns that are of length 1 or less."""
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, lengths > NEGLIGIBLE]


def unit_length(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """Each vector along the axis, scaled to length 1. One of zeros stays so."""
    lengths = np.linalg.norm(values, axis=axis, keepdims=True)
    return values / np.maximum(lengths, np.finfo(lengths.dtype).tiny)


def coefficient_weights(design: np.ndarray) -> np.ndarray:
    """For each column, the contrast that gives its coefficient of least norm, at any rank."""
    return np.linalg.pinv(design) @ design


def group_sums(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The sum of each group's rows; `codes` count from 0."""
    counts, order = np.bincount(codes), np.argsort(codes, kind="stable")
    if counts.size == codes.size:
        return values[order]
    members = sparse.csr_array((np.ones(codes.size), order, np.append(0, np.cumsum(counts))))
    return members @ values


def group_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return group_sums(values, codes) / np.bincount(codes)[:, None]


def centred(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each row less its group's mean."""
    return values - group_means(values, codes)[codes]


def unit_signs(tested: np.ndarray, units: np.ndarray, partition: Partition) -> np.ndarray:
    """For each unit, +1 or -1: with these, the units' parts of `tested` all point the same way.

    An interaction weighs later visits up in one group and down in the other. The design's column
    that the parts follow best, here the visit, says which way is up.
    """
    columns = np.column_stack([np.ones(len(units)), partition.design])
    lengths = np.sqrt(group_sums(columns**2, units) * np.bincount(units, tested**2)[:, None])
    cosines = group_sums(columns * tested[:, None], units) / np.maximum(lengths, 1e-150)
    cosines[np.bincount(units, tested**2) < NEGLIGIBLE**2] = 0
    agreement = np.abs(cosines).sum(axis=0)
    best = np.argmax(agreement >= agreement.max() * (1 - 1e-6))  # Main effects come first.
    return np.where(cosines[:, best] < 0, -1.0, 1.0)


def is_paired(partition: Partition) -> bool:
    """Whether the nuisance is just a mean for each of some pairs, as in a paired t-test."""
    nuisance = partition.nuisance
    if 2 * nuisance.shape[1] != len(nuisance):
        return False
    return bool((np.isclose(nuisance @ nuisance.T, 0.5).sum(axis=1) == 2).all())


def share_between(basis: np.ndarray, codes: np.ndarray) -> float:
    """How much of an orthonormal basis is constant within groups: from 0 to 1."""
    return float((group_means(basis, codes)[codes] ** 2).sum() / basis.shape[1])


class DesignSpace:
    """The span of a design, which may be rank-deficient and have columns of any scale."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix, lengths = matrix, np.linalg.norm(matrix, axis=0)
        self._lengths = np.where(lengths > 0, lengths, 1)
        left, values, right = np.linalg.svd(matrix / self._lengths, full_matrices=False)
        kept = values > 10 * max(matrix.shape) * np.finfo(float).eps * values[0]
        self.basis, self._values, self._right = left[:, kept], values[kept], right[kept]
        self.df = len(matrix) - self.basis.shape[1]

    def _scaled(self, weights: np.ndarray) -> np.ndarray:
        return weights[weights.any(axis=1)] / self._lengths

    def is_estimable(self, weights: np.ndarray) -> bool:
        scaled = self._scaled(weights)
        outside = np.linalg.norm(scaled - scaled @ self._right.T @ self._right, axis=1)
        # Weights such as 1/3 are often typed to six digits.
        return bool(np.all(outside <= 1e-5 * np.linalg.norm(scaled, axis=1)))

    def partition(self, contrast: Contrast) -> Partition:
        if not contrast.weights.any():
            raise InputError(f"The contrast {contrast.name!r} is all zeros, so it tests nothing.")
        if not self.is_estimable(contrast.weights):
            raise InputError(
                f"The contrast {contrast.name!r} cannot be estimated: the design's "
                f"{len(self._lengths)} columns span only {self.basis.shape[1]} dimensions, and the "
                "data cannot tell this effect from the others. Remove a column that is all zeros "
                "or a combination of others, or test a difference instead."
            )
        directions = (self._scaled(contrast.weights) @ self._right.T / self._values).T
        lengths = np.linalg.norm(directions, axis=0)
        rotation, sizes, _ = np.linalg.svd(directions / lengths)
        rank = int(np.count_nonzero(sizes > NEGLIGIBLE))
        if contrast.kind == "t":
            rotation[:, :1] = directions / lengths
        scale = lengths[0] if contrast.kind == "t" else len(self.basis) ** -0.5
        return Partition(
            self.basis @ rotation[:, :rank], self.basis @ rotation[:, rank:], scale, self._matrix
        )
