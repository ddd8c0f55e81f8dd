"""One contrast at every element, in the form that shuffles need."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fwerbayes.devices import Device, DeviceArray, DeviceCache
from fwerbayes.models.elementwise.problem import Chunk, Problem


@dataclass(frozen=True, eq=False)
class Projections:
    """`data` is without the nuisance and times the weights, and its weighted length is 1.

    Its products with the `shared` columns and each element's `own`, times that element's
    `rotation`, are its coordinates in an orthonormal basis whose tested directions come first.
    `weights` average 1, and `lengths` are those of the data under the original weights.
    """

    shared: np.ndarray
    own: np.ndarray
    data: np.ndarray
    rotation: np.ndarray
    weights: np.ndarray
    lengths: np.ndarray
    _cache: DeviceCache = field(default_factory=DeviceCache)

    @classmethod
    def of(
        cls, problem: Problem, rows: np.ndarray, between: np.ndarray, *, keep_effect: bool
    ) -> Self:
        (count, n), size = problem.values.shape, problem.n_columns
        n_shared, is_mixed = problem.shared.shape[1], problem.variances is not None
        made = cls(
            problem.shared.astype(np.float32),
            np.empty((size - n_shared, count, n), np.float32),
            np.empty((count, n), np.float32),
            np.empty((count, size, size), np.float32),
            np.empty((count, n), np.float32 if is_mixed else bool),
            np.empty(count),
        )

        def work(here: slice, chunk: Chunk) -> None:
            fit = chunk.fit(between[here])
            tested, free = fit.tested(rows)[0], fit.residuals
            if keep_effect:
                along = np.einsum("kae,ae->ke", tested, fit.coordinates)
                free = free + fit.along(np.einsum("kae,ke->ae", tested, along))
            present, weighted = fit.weights > 0, fit.weights * free
            root = np.sqrt(fit.weights.mean(axis=1, where=present, keepdims=True))
            made.lengths[here] = np.sqrt(np.vecdot(weighted, free))
            made.data[here] = weighted / (root * made.lengths[here, None])
            made.weights[here] = fit.weights / root**2
            # A covariate may be nearly constant, so float32 gets it already orthonormal.
            factor = np.moveaxis(fit.factor, 2, 0) * root[..., None]
            for j in range(n_shared, size):
                column = fit.designs.fitted(factor[:, j].T)
                made.own[j - n_shared, here], factor[:, j] = column * present, np.eye(size)[j]
            turn, triangle = np.linalg.qr(tested.T, mode="complete")
            turn[:, :, 0] *= np.sign(triangle[:, :1, 0])
            made.rotation[here] = turn.swapaxes(1, 2) @ factor

        problem.in_chunks(work)
        return made

    def on(self, device: Device, name: str) -> DeviceArray:
        """One of the arrays, which goes to the device once."""
        return self._cache.get(name, lambda: device.put(getattr(self, name)))

    def basis(self, here: slice, device: Device) -> DeviceArray:
        """The basis without its weights, as (elements x directions x observations)."""
        rotation, n_shared = self.on(device, "rotation")[here, ...], self.shared.shape[1]
        own = device.xp.permute_dims(self.on(device, "own")[:, here, :], (1, 0, 2))
        basis = rotation[..., :n_shared] @ self.on(device, "shared").T
        return basis + rotation[..., n_shared:] @ own if own.shape[1] else basis
