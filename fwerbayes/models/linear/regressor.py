"""Shuffle the tested regressor alone: one product, however many covariates there are.

The shuffled regressor is freed of the nuisance again and scaled to length 1, so its t has the
observed one's distribution. With permutations this is Smith's method (Winkler et al. 2014), and
with flips the standardised score test.
"""

import numpy as np

from fwerbayes.design.exchangeability import Shuffling, holds_mean
from fwerbayes.design.partition import NEGLIGIBLE, Partition, centred, orthonormal
from fwerbayes.models.linear.diagnostics import ResidualSample
from fwerbayes.models.linear.directions import Directions, orthonormalise


class ShuffledRegressor:
    """What of the regressor lies between the blocks that the shuffles hold stays as it is.

    Flips are meant for unequal variances, and need two corrections there. Freeing the regressor of
    the nuisance mixes noisy observations with quiet ones, which the gain undoes. And where one
    group's noise dominates, t has only that group's degrees of freedom; the flips show this only
    if the nuisance direction that covaries with the tested one, its `partner`, flips too.
    """

    n_flipped = 0

    def __init__(
        self, partition: Partition, shuffling: Shuffling, df: float, sample: ResidualSample | None
    ) -> None:
        self._scheme, self._df, self._blocks = shuffling.scheme, df, shuffling.held
        tested, self._nuisance = partition.tested, partition.nuisance
        if self._blocks is not None:
            within = orthonormal(centred(self._nuisance, self._blocks))
            own = centred(tested, self._blocks)
            if holds_mean(tested) or np.abs(own - within @ (within.T @ own)).max() < NEGLIGIBLE:
                self._blocks = None
            else:
                self._nuisance = within
        self._split(tested, partition.nuisance)
        self._partners = np.empty((0, len(tested)))
        self._covariance = None
        if shuffling.flip_units is not None:
            assert sample is not None
            noise = sample.within(self._blocks)
            partners = noise.partners(partition, shuffling.flip_units)
            self._partners = partners.T[: max(int(df) - 1, 0)]
            if not self._fixed.any():
                self._covariance = noise.covariance(shuffling.flip_units)
        self.n_directions = tested.shape[1] + len(self._partners)

    def _freed(self, rows: np.ndarray) -> np.ndarray:
        """Rows without the nuisance and the blocks' means."""
        if self._blocks is not None:
            flat = rows.reshape(-1, rows.shape[-1])
            rows = centred(flat.T, self._blocks).T.reshape(rows.shape)
        return rows - rows @ self._nuisance @ self._nuisance.T

    def _split(self, tested: np.ndarray, nuisance: np.ndarray) -> None:
        """The tested directions become `_fixed` + `_shares` x `_moving`, row by row."""
        free = self._freed(tested.T)
        rotation, shares, _ = np.linalg.svd(free, full_matrices=False)
        rotation = np.abs(rotation) if len(free) == 1 else rotation  # A t keeps its sign.
        free, is_moving = rotation.T @ free, shares > NEGLIGIBLE
        self._fixed = (rotation.T @ tested.T - free) * (shares < 1 - NEGLIGIBLE)[:, None]
        self._shares, self._moving = shares[is_moving], free[is_moving] / shares[is_moving, None]
        # The data have nothing along what `_freed` removes only if all of that is nuisance.
        n_blocks = 0 if self._blocks is None else self._blocks.max() + 1
        self._has_shortcut = self._nuisance.shape[1] + n_blocks == nuisance.shape[1]

    def _variance(self, rows: np.ndarray) -> np.ndarray:
        assert self._covariance is not None
        return np.sum([np.vecdot(each, each @ self._covariance) for each in rows], axis=0) + 1e-300

    def __call__(self, draws: np.ndarray) -> Directions:
        n_partners = len(self._partners)
        shuffled = self._scheme.apply(draws, np.vstack([self._partners, self._moving]).T)
        shuffled = shuffled.transpose(2, 0, 1)
        rows = self._freed(shuffled)
        lengths = orthonormalise(rows)
        # A draw that turns the regressor into nuisance has no t. It counts as the observed one.
        void = (lengths[n_partners:] == 0).any(axis=0)
        rows[:n_partners, void], lengths[:n_partners, void] = 0, 0
        rows[n_partners:, void], lengths[n_partners:, void] = self._moving[:, None], 1
        moving = rows[n_partners:]
        gain = np.sqrt(1 - (lengths[:n_partners] > 0).sum(axis=0) / self._df)
        if self._covariance is not None:
            gain *= np.sqrt(self._variance(self._moving[:, None]) / self._variance(moving))
        tested = np.repeat(self._fixed[:, None], len(draws), axis=1)
        tested[: len(moving)] += self._shares[:, None, None] * moving
        rows = np.concatenate([tested, rows[:n_partners]])
        if len(rows) > 1 or not self._has_shortcut:
            return Directions(rows, gain, rows[0], np.ones(len(draws)))
        return Directions(rows, gain, np.where(void[:, None], rows[0], shuffled[0]), lengths[0])
