"""Welch's v and G, for groups of observations whose variances differ (Winkler et al. 2014)."""

from collections.abc import Iterator

import numpy as np

from fwerbayes.design.partition import NEGLIGIBLE, Partition
from fwerbayes.devices import CPU, Device, DeviceArray
from fwerbayes.errors import InputError
from fwerbayes.models.linear.nuisance_free import NuisanceFree
from fwerbayes.models.shuffled import ShuffledFit, Tile
from fwerbayes.resampling import Shuffles, SignFlips


def group_df(basis: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each group's share of the residual degrees of freedom."""
    shares = np.bincount(groups, 1 - (basis**2).sum(axis=1))
    if shares.min() < NEGLIGIBLE:
        row = int(np.argmax(groups == shares.argmin())) + 1
        raise InputError(
            f"The variance group of observation {row} is fitted exactly, so its variance cannot "
            "be estimated. Merge it with another group."
        )
    return shares


class WelchShuffles(ShuffledFit):
    """The groups move with the rows of the design. The algebra is in float64."""

    def __init__(
        self,
        contrast: int,
        data: NuisanceFree,
        partition: Partition,
        kind: str,
        groups: np.ndarray,
        scheme: Shuffles,
        device: Device,
    ) -> None:
        self.data, self.kind, self.scheme, self.device = data, kind, scheme, device
        self.contrasts, self.n_elements = (contrast,), data.lengths.size
        self._effect_scale = partition.effect_scale
        self.n_tested = partition.tested.shape[1]
        basis = np.hstack([partition.nuisance, partition.tested])
        self._members = np.eye(groups.max() + 1)[groups]
        self._split = self._members[:, :, None] * basis[:, None, :]
        self._grams = np.einsum("ngp,nq->gpq", self._split, basis)
        self._df = group_df(basis, groups)

    @property
    def scale(self) -> np.ndarray:
        return self._effect_scale * self.data.lengths[None]

    def _tile(self, draw: np.ndarray, values: DeviceArray) -> tuple[DeviceArray, ...]:
        """Signal, noise and df, for a draw and a tile of (observations x elements)."""
        device, xp, k = self.device, self.device.xp, self.n_tested
        n, n_groups, p = self._split.shape
        split = self.scheme.apply(draw, self._split)[0].reshape(n, -1)
        members = np.abs(self.scheme.apply(draw, self._members)[0])
        by_group = xp.reshape(device.put(split.T) @ values, (n_groups, p, -1))
        fit, grams = xp.sum(by_group, axis=0), device.put(self._grams)
        squares = device.put(members.T) @ (values * values)
        squares += xp.sum((grams @ fit - 2 * by_group) * fit, axis=1)
        df = device.put(self._df[:, None])
        precisions = df / xp.clip(squares, 1e-14, None)
        information = xp.reshape(xp.reshape(grams, (n_groups, -1)).T @ precisions, (p, p, -1))
        for _ in range(p - k):  # Eliminate the nuisance.
            pivot = information[:1, 1:, :] / information[:1, :1, :]
            information = information[1:, 1:, :] - information[1:, :1, :] * pivot
        shares = precisions * device.put(self._members.sum(axis=0)[:, None])
        imbalance = xp.sum((1 - shares / xp.sum(shares, axis=0)) ** 2 / df, axis=0)
        welch_df = k * (k + 2) / 3 / xp.clip(imbalance, 1e-30, None)
        tested = fit[p - k :, :]
        if k == 1:
            return tested[0, :], 1 / information[0, 0, :], welch_df
        quadratic = xp.sum(xp.sum(information * tested, axis=1) * tested, axis=0)
        return xp.sqrt(xp.abs(quadratic)), k + 2 * (k - 1) / (k + 2) * imbalance, welch_df

    def _parts(self, draws: np.ndarray) -> Iterator[tuple[slice, slice, tuple[DeviceArray, ...]]]:
        device, (_, n_groups, p) = self.device, self._split.shape
        width = max(device.tile_rows * device.tile_width // (p * max(p, n_groups) + 16), 64)
        for start in range(0, self.n_elements, width):
            columns = slice(start, min(start + width, self.n_elements))
            values = self.data.rebuilt(start, columns.stop, device, device.xp.float64).T
            for row in range(len(draws)):
                yield slice(row, row + 1), columns, self._tile(draws[row : row + 1], values)

    def tiles(self, draws: np.ndarray) -> Iterator[Tile]:
        xp = self.device.xp
        for rows, columns, parts in self._parts(draws):
            signal, noise = (xp.astype(part[None, :], xp.float32) for part in parts[:2])
            yield (rows, columns), signal, noise

    @classmethod
    def observed(
        cls, data: NuisanceFree, partition: Partition, kind: str, groups: np.ndarray
    ) -> np.ndarray:
        """Signal, noise and df without a shuffle."""
        scheme = SignFlips(len(groups))
        fit = cls(0, data, partition, kind, groups, scheme, CPU)
        return np.hstack([parts for *_, parts in fit._parts(scheme.listed(0, 1))])
