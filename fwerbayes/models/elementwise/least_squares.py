"""Weighted least squares with a design of its own at each element.

Small matrices have the elements on their last axis, so that each step serves all of them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

# A column with less than this share of its square left is a combination of the earlier ones.
_DEPENDENT = 1e-11
# Weights such as 1/3 are often typed to six digits.
_ESTIMABLE = 1e-4


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("abe,be->ae", matrices, vectors)


def inverse_factor(gram: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The lower triangular matrices that make the columns orthonormal, in their order.

    A column that the earlier ones span, up to rounding of its `sizes`, gets a row of zeros.
    """
    factor = np.zeros_like(gram)
    for j in range(len(gram)):
        earlier = factor[:j, :j]
        along = times(earlier, gram[:j, j])
        left = gram[j, j] - np.einsum("ae,ae->e", along, along)
        factor[j, j] = np.where(left > _DEPENDENT * sizes[j], left, np.inf) ** -0.5
        factor[j, :j] = np.einsum("ae,abe->be", along * -factor[j, j], earlier)
    return factor


@dataclass(frozen=True, eq=False)
class Designs:
    """The `shared` columns, which are orthonormal, and then each element's `own`.

    `own` is (columns x elements x observations). With a `mixing` matrix, the design is all those
    columns times it.
    """

    shared: np.ndarray
    own: np.ndarray
    mixing: np.ndarray | None = None

    def take(self, elements: np.ndarray | slice) -> Self:
        return replace(self, own=self.own[:, elements])

    def _mixed(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.mixing is None else np.tensordot(self.mixing.T, rows, 1)

    def _products(self, values: np.ndarray) -> np.ndarray:
        return np.vstack([self.shared.T @ values.T, np.vecdot(self.own, values)])

    def products(self, values: np.ndarray) -> np.ndarray:
        """(columns x elements), for values that are (elements x observations)."""
        return self._mixed(self._products(values))

    def fitted(self, coefficients: np.ndarray) -> np.ndarray:
        if self.mixing is not None:
            coefficients = self.mixing @ coefficients
        count = self.shared.shape[1]
        values = coefficients[:count].T @ self.shared.T
        for column, coefficient in zip(self.own, coefficients[count:], strict=True):
            values += coefficient[:, None] * column
        return values

    def gram(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted inner products of the columns, and the size that each one's rounding has."""
        (n, count), total = self.shared.shape, self.shared.shape[1] + len(self.own)
        gram, (rows, columns) = np.empty((total, total, len(weights))), np.tril_indices(count)
        pairs = self.shared[:, rows] * self.shared[:, columns]
        gram[rows, columns] = gram[columns, rows] = pairs.T @ weights.T
        for j, column in enumerate(self.own, count):
            gram[j] = gram[:, j] = self._products(weights * column)
        sizes = np.einsum("aae->ae", gram).copy()
        sizes[:count] = weights @ np.full(n, 1 / n)  # One of these may vanish but for rounding.
        if self.mixing is None:
            return gram, sizes
        return self._mixed(self._mixed(gram).swapaxes(0, 1)), self.mixing.T**2 @ sizes


class WeightedFit:
    """`values` and `weights` are (elements x observations). A missing value has the weight 0."""

    def __init__(self, designs: Designs, values: np.ndarray, weights: np.ndarray) -> None:
        self.designs, self.weights = designs, weights
        self._gram, self._sizes = designs.gram(weights)
        self.factor = inverse_factor(self._gram, self._sizes)
        self.coordinates = times(self.factor, designs.products(weights * values))
        self.residuals = values - self.along(self.coordinates)

    def along(self, coordinates: np.ndarray) -> np.ndarray:
        """The values, unweighted, that have these coordinates in the orthonormal columns."""
        return self.designs.fitted(np.einsum("abe,ae->be", self.factor, coordinates))

    @cached_property
    def pivots(self) -> np.ndarray:
        return np.einsum("aae->ae", self.factor)

    @cached_property
    def rank(self) -> Any:
        return np.count_nonzero(self.pivots, axis=0)

    @cached_property
    def squares(self) -> np.ndarray:
        """The weighted sum of the squared residuals."""
        return np.vecdot(self.weights * self.residuals, self.residuals)

    def is_estimable(self, contrast: np.ndarray) -> np.ndarray:
        """Whether the contrast's rows lie in the span of each element's design rows."""
        found, scale = np.ones(len(self.weights), bool), np.sqrt(self._sizes) + 1e-150
        for row in contrast:
            solved = np.einsum("abe,ae->be", self.factor, np.einsum("abe,b->ae", self.factor, row))
            outside = np.abs(times(self._gram, solved) - row[:, None]) / scale
            found &= outside.max(axis=0) <= _ESTIMABLE * (np.abs(row[:, None]) / scale).max(axis=0)
        return found

    def tested(self, contrast: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Orthonormal (directions x columns x elements), and the first one's unit effect."""
        directions = np.einsum("abe,kb->kae", self.factor, contrast)
        gram = np.einsum("jae,kae->jke", directions, directions)
        factor = inverse_factor(gram, np.einsum("kke->ke", gram))
        return np.einsum("jke,kae->jae", factor, directions), np.sqrt(gram[0, 0])
