"""Welch's v and G, for groups of observations whose variances differ (Winkler et al. 2014)."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from fwerbayes.design.partition import NEGLIGIBLE, Partition, centred, orthonormal
from fwerbayes.devices import CPU, Device, DeviceArray, DeviceCache
from fwerbayes.errors import InputError
from fwerbayes.models.linear.nuisance_free import NuisanceFree
from fwerbayes.models.linear.screen import TileScreen
from fwerbayes.models.linear.welch_kernels import group_squares, n_slots, welch
from fwerbayes.models.shuffled import ShuffledFit, Tile
from fwerbayes.resampling import MAX_RESAMPLES, Shuffles, SignFlips

# float32 is given up where a group's variance is below this share of the element's mean square.
_DOUBTFUL_VARIANCE = 0.01
# With fewer df in a group, that happens in almost every tile by chance.
_LEAST_DF_FOR_FLOAT32 = 8
# A constant group's weight stays finite, and small enough that the others' keep five digits by it.
LEAST_SQUARES = 1e-11
# The kernel's work space for so many elements stays in a CPU's first cache.
_CPU_SPAN = 256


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
    """The groups move with the rows of the design.

    Each group's rows of the design span few directions, and the data's coordinates along these say
    all but the group's sum of squares. Where the shuffles leave every observation in its group,
    the data are sorted by group, and each direction is multiplied by its own group's part alone.
    """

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
        self.kind, self.scheme, self.device, self._cache = kind, scheme, device, DeviceCache()
        self.contrasts, self.n_elements = (contrast,), data.lengths.size
        self._effect_scale, self.n_tested = partition.effect_scale, partition.tested.shape[1]
        basis = np.hstack([partition.nuisance, partition.tested])
        self._members, self._df = np.eye(groups.max() + 1)[groups], group_df(basis, groups)
        self._own = [orthonormal(member[:, None] * basis) for member in self._members.T]
        self._from_fit = [own.T @ basis for own in self._own]
        self._stay = np.abs(centred(self._members, scheme.orbits())).max() < NEGLIGIBLE
        self._order, self._spans = np.arange(len(groups)), [slice(None)] * len(self._own)
        self._edges = np.append(0, np.cumsum(np.bincount(groups)))
        if self._stay:
            self._order = np.argsort(groups, kind="stable")
            self._spans = [slice(*pair) for pair in pairwise(self._edges.tolist())]
        self.data, self.data_bytes = data.reordered(self._order), data.residuals.nbytes
        # Among few shuffles some tie with the data, and must not be parted by rounding.
        is_large = scheme.n_distinct > MAX_RESAMPLES and self._df.min() >= _LEAST_DF_FOR_FLOAT32
        self._dtype = "float32" if is_large else "float64"

    @property
    def screen(self) -> TileScreen:
        df, n_products = (self.n_tested, self._df.min()), sum(map(len, self._from_fit))
        return TileScreen(self, df, self._order.size, n_products)

    @property
    def scale(self) -> np.ndarray:
        return self._effect_scale * self.data.lengths[None]

    def _put(self, array: np.ndarray, dtype: str) -> DeviceArray:
        return self.device.put(array.astype(dtype))

    def _constants(self, dtype: str) -> list[DeviceArray]:
        """The kernel's arguments that describe the design."""
        from_fit, sizes = np.vstack(self._from_fit), self._members.sum(axis=0)
        upper = np.triu_indices(from_fit.shape[1])
        grams = np.column_stack([(own.T @ own)[upper] for own in self._from_fit])
        doubtful = _DOUBTFUL_VARIANCE * self._df / sizes.sum()
        groups = np.array([self._df, sizes, np.full_like(sizes, LEAST_SQUARES), doubtful])
        group_of = np.repeat(np.arange(sizes.size), [*map(len, self._from_fit)])
        numbers = from_fit.T, from_fit, grams, groups
        return [self.device.put(group_of), *(self._put(each, dtype) for each in numbers)]

    def _rows(self, draws: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """All draws of the first column, then of the next, with the observations in order."""
        shuffled = self.scheme.apply(draws, columns)[:, self._order]
        return shuffled.transpose(2, 0, 1).reshape(-1, self._order.size)

    def _multipliers(self, draws: np.ndarray, dtype: str) -> list[DeviceArray]:
        """Each group's shuffled directions; and last, if the groups move, their members."""
        pairs = zip(self._own, self._spans, strict=True)
        rows = [self._rows(draws, own)[:, span] for own, span in pairs]
        rows += [] if self._stay else [self._rows(draws, self._members)]
        return [self._put(each, dtype) for each in rows]

    def _tile(
        self, rows: list[DeviceArray], columns: slice, outputs: list[DeviceArray], dtype: str
    ) -> bool:
        """Fill the signal and the noise, and say whether `dtype` was precise enough."""
        device, xp = self.device, self.device.xp
        if dtype == "float32":
            values = self.data.tile(columns.start, columns.stop, device)
        else:
            values = self.data.rebuilt(columns.start, columns.stop, device, xp.float64)
        parts = [values[:, span] for span in self._spans]
        coordinates = xp.concat([own @ part.T for own, part in zip(rows, parts, strict=False)])
        if self._stay:
            squares = device.empty((len(parts), values.shape[0]), values.dtype)
            edges = self._cache.get("edges", lambda: device.put(self._edges))
            device.launch(group_squares, values.shape[0], values, edges, squares)
        else:
            squares = rows[-1] @ (values * values).T
        constants = self._cache.get(dtype, lambda: self._constants(dtype))
        shape, doubtful = outputs[0].shape, device.zeros(1, xp.int32)
        n_maps, span = shape if device.is_gpu else (1, min(shape[1], _CPU_SPAN))
        work = device.zeros((n_maps * self._n_slots, span), values.dtype)
        arguments: list[Any] = [*constants, self.n_tested, work, *outputs, doubtful]
        device.launch(welch, shape, coordinates, squares, *arguments)
        return dtype == "float64" or not device.fetch(doubtful)[0]

    @property
    def _n_slots(self) -> int:
        return n_slots(sum(map(len, self._from_fit)), len(self._own), self._from_fit[0].shape[1])

    def _columns(self, n_draws: int) -> Iterator[slice]:
        device, n = self.device, self._order.size
        held = self._n_slots if device.is_gpu else sum(map(len, self._from_fit)) + 2
        width = max(2 * device.tile_rows * device.tile_width // max(held * n_draws, n), 64)
        for start in range(0, self.n_elements, width):
            yield slice(start, min(start + width, self.n_elements))

    def tiles(self, draws: np.ndarray) -> Iterator[Tile]:
        device, step = self.device, self.device.tile_rows // 4
        for first in range(0, len(draws), step):
            some = draws[first : first + step]
            rows = {name: self._multipliers(some, name) for name in {self._dtype, "float64"}}
            for columns in self._columns(len(some)):
                shape = len(some), columns.stop - columns.start
                signal, noise = (device.empty(shape, device.xp.float32) for _ in range(2))
                outputs = [signal, noise]
                if not self._tile(rows[self._dtype], columns, outputs, self._dtype):
                    self._tile(rows["float64"], columns, outputs, "float64")
                yield (slice(first, first + len(some)), columns), signal, noise

    @classmethod
    def observed(
        cls, data: NuisanceFree, partition: Partition, kind: str, groups: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Signal and noise without a shuffle, in float64."""
        scheme, found = SignFlips(len(groups)), []
        fit = cls(0, data, partition, kind, groups, scheme, CPU)
        rows = fit._multipliers(scheme.listed(0, 1), "float64")
        for columns in fit._columns(1):
            found.append([*np.empty((2, 1, columns.stop - columns.start))])
            fit._tile(rows, columns, found[-1], "float64")
        signal, noise = np.concatenate(found, axis=2)[:, 0]
        return signal, noise
