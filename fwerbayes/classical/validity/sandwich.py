"""A test that takes each element's variance from the scatter of its independent units.

It is the bias-reduced sandwich of Bell and McCaffrey (2002), with Hotelling's reference
distribution for several directions (Pustejovsky and Tipton 2018). For a balanced factor within
subjects that is Hotelling's exact test, and for two groups it is Welch's statistic.
"""

import numpy as np
from scipy import sparse, special

from fwerbayes.classical.validity.noise import RARE, effective_count, sample_of
from fwerbayes.design.partition import NEGLIGIBLE, unit_length

_CHUNK_VALUES = 2**20
_MOST_PAIRS = 2**22
_LEAST_SIMULATED = 1000


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Of each symmetric matrix, without the directions in which it is 0."""
    values, vectors = np.linalg.eigh(matrix)
    roots = np.where(values > NEGLIGIBLE, values, np.inf) ** -0.5
    return vectors * roots[..., None, :] @ np.swapaxes(vectors, -1, -2)


class Sandwich:
    """`units` numbers each observation's subject; `basis` spans the design."""

    def __init__(self, tested: np.ndarray, basis: np.ndarray, units: np.ndarray) -> None:
        self.basis, self.rank, self.n_units = basis, tested.shape[1], int(units.max()) + 1
        weights, sizes = np.empty_like(tested), np.bincount(units)
        by_unit = np.lexsort([units, sizes[units]])
        for size in np.unique(sizes):
            rows = by_unit[sizes[units[by_unit]] == size].reshape(-1, size)
            residual_maker = np.eye(size) - basis[rows] @ np.swapaxes(basis[rows], 1, 2)
            weights[rows] = _inverse_root(residual_maker) @ tested[rows]
        places = units[:, None] * self.rank + np.arange(self.rank)
        observations = np.repeat(np.arange(len(units)), self.rank)
        # Takes the residuals to each unit's part in each tested direction.
        self._parts = sparse.csr_array((weights.ravel(), (places.ravel(), observations)))
        self._own = np.zeros((self.n_units, self.rank, self.rank))
        np.add.at(self._own, units, weights[:, :, None] * weights[:, None, :])
        self._fitted = (self._parts @ basis).reshape(self.n_units, self.rank, -1)
        self._variances = self._own - self._fitted @ np.swapaxes(self._fitted, 1, 2)

    @property
    def is_unbiased(self) -> bool:
        """False where a tested direction rests on a unit that the design fits exactly."""
        return bool(np.linalg.eigvalsh(self._variances.sum(axis=0))[0] > 0.9)

    def parts(self, residuals: np.ndarray) -> np.ndarray:
        """As (elements x units x directions)."""
        return (self._parts @ residuals.T).T.reshape(-1, self.n_units, self.rank)

    def covariances(self, residuals: np.ndarray) -> np.ndarray:
        """Of each element's coordinates in the tested directions."""
        step = max(_CHUNK_VALUES // (self.n_units * self.rank), 1)
        chunks = (self.parts(residuals[at : at + step]) for at in range(0, len(residuals), step))
        return np.concatenate([np.swapaxes(parts, 1, 2) @ parts for parts in chunks])

    def df(self, residuals: np.ndarray) -> float:
        """Of the Wishart distribution whose entries vary as much as the covariances' do."""
        count, rank, fitted = self.n_units, self.rank, self._fitted
        # Pairs of units matter little where there are very many, so some stand for all.
        partners = np.arange(0, count, -(-((count * rank) ** 2) // _MOST_PAIRS))
        pairs = -np.tensordot(fitted, fitted[partners], (2, 2)).transpose(0, 2, 1, 3)
        pairs[partners, np.arange(partners.size)] = 0
        expected = np.einsum("sii->s", self._variances)
        seen = np.mean(np.sum(self.parts(sample_of(residuals)) ** 2, axis=2), axis=0)
        # Units that share their fit share a level. Levels of their own would cost df for nothing:
        # a noisy unit widens the variance as much as it moves the estimate.
        sharing = np.einsum("stii->st", pairs) ** 2 + 1e-30
        levels = (sharing @ seen[partners]) / (sharing @ expected[partners])
        scale = _inverse_root(np.tensordot(levels / levels.max(), self._variances, 1))

        def variation(blocks: np.ndarray) -> np.ndarray:
            blocks = scale @ blocks @ scale / levels.max()
            return np.einsum("...ij,...ji", blocks, blocks) + np.einsum("...ii", blocks) ** 2

        between = levels @ variation(pairs) @ levels[partners] * count / partners.size
        return float(rank * (rank + 1) / (levels**2 @ variation(self._variances) + between))

    def _signs_of_dependence(self, residuals: np.ndarray) -> np.ndarray:
        """For each element, the size of the covariance and how far it is from a sphere."""
        covariances = self.covariances(residuals)
        size = np.einsum("vii->v", covariances) + 1e-300
        return np.array([size, np.sum((covariances / size[:, None, None]) ** 2, axis=(1, 2))])

    def is_spherical(self, residuals: np.ndarray) -> bool:
        """Whether the units scatter as independent errors of one variance would make them."""
        sample, basis = sample_of(residuals), self.basis
        shape = max(_LEAST_SIMULATED, len(sample)), len(basis)
        noise = np.random.default_rng(0).standard_normal(shape)
        normal = self._signs_of_dependence(unit_length(noise - noise @ basis @ basis.T))
        centre = normal.mean(axis=1)[:, None]
        spread = normal.std(axis=1)[:, None] + 0.01 * centre  # A balanced design fixes the size.

        def evidence(signs: np.ndarray) -> np.ndarray:
            """Squares of the excess give weight to a few elements that depart far."""
            scores = (signs - centre) / spread
            return np.vstack([scores, np.maximum(scores, 0) ** 2])

        seen, normal = evidence(self._signs_of_dependence(sample)), evidence(normal)
        count = effective_count(sample, len(basis) - basis.shape[1])
        error = normal.std(axis=1) * np.sqrt(1 / count + 1 / normal.shape[1]) + 1e-3
        gap = np.abs(seen.mean(axis=1) - normal.mean(axis=1))
        return bool(np.all(gap < -special.ndtri(RARE / 2) * error))
