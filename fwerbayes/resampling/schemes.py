"""Schemes turn a seed and a range of draw numbers into draws, one a row."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fwerbayes.errors import InputError, check_count

MAX_RESAMPLES = 10_000_000


def uniforms(seed: int, start: int, stop: int, width: int) -> np.ndarray:
    """`width` numbers in [0, 1) for each draw. Row i depends only on the seed and on i."""
    # NumPy promises that a bit generator's raw stream never changes between releases.
    stream = np.random.PCG64DXSM(seed).advance(start * width)
    return (stream.random_raw((stop - start, width)) >> np.uint64(11)) * 2.0**-53


def label_codes(labels: ArrayLike) -> np.ndarray:
    """Number the distinct labels 0, 1, ... in order of first appearance."""
    _, first, codes = np.unique(np.asarray(labels), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes.ravel()]


class Scheme(ABC):
    """A way to draw. `n_distinct` is the number of equally likely draws; None if not listable."""

    n_distinct: int | None = None

    @abstractmethod
    def sample(self, seed: int, start: int, stop: int) -> Any:
        """Random draws number `start` to `stop`."""

    def listed(self, start: int, stop: int) -> Any:
        """Distinct draws number `start` to `stop`. For a shuffle, number 0 changes nothing."""
        raise NotImplementedError(f"{type(self).__name__} has no list of draws")


class Shuffles(Scheme):
    """A scheme that rearranges observations, with the identity as its first listed draw."""

    n_distinct: int
    flips: bool
    # Where the list of draws takes some observations for interchangeable, codes that say which.
    labels: np.ndarray | None = None

    @property
    def permutes(self) -> bool:
        """Whether a draw holds positions, and not signs or counts."""
        return not self.flips

    def own(self, draws: np.ndarray) -> np.ndarray:
        """The draws with a column for each of this scheme's observations."""
        return draws

    def apply(self, draws: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`values`, which has a row for each observation, under each draw: (draws, rows, ...)."""
        draws = self.own(draws)
        if self.flips:
            return draws.reshape(draws.shape + (1,) * (values.ndim - 1)) * values
        return values[draws]

    @abstractmethod
    def orbits(self) -> np.ndarray:
        """A code for each observation; a draw only mixes observations with the same code."""


class SignFlips(Shuffles):
    """Rows of +1 and -1. Observations with the same label in `units` flip together."""

    flips = True

    def __init__(self, n: int, units: ArrayLike | None = None) -> None:
        self.units = np.arange(n) if units is None else label_codes(units)
        self.n_units = int(self.units.max()) + 1
        self.n_distinct = 2**self.n_units

    def _signs(self, flipped: np.ndarray) -> np.ndarray:
        return (1 - 2 * flipped.astype(np.int8))[:, self.units]

    def sample(self, seed: int, start: int, stop: int) -> np.ndarray:
        return self._signs(uniforms(seed, start, stop, self.n_units) < 0.5)

    def listed(self, start: int, stop: int) -> np.ndarray:
        bits = np.minimum(np.arange(self.n_units), 63)
        return self._signs((np.arange(start, stop)[:, None] >> bits) & 1)

    def orbits(self) -> np.ndarray:
        return np.arange(self.units.size)


class GivenShuffles(Shuffles):
    """The user's own shuffles: rows of +1 and -1, or rows that each hold 0 to n - 1 once.

    The identity is put first if the first row is not the identity.
    """

    def __init__(self, n: int, shuffles: ArrayLike) -> None:
        rows = np.asarray(shuffles)
        if rows.ndim != 2 or rows.shape[1] != n or not len(rows) or rows.dtype.kind not in "iuf":
            raise InputError(
                f"shuffle has shape {rows.shape} and type {rows.dtype}. Give an array of numbers "
                f"with a row for each shuffle and {n} columns."
            )
        self.flips = bool(np.all(np.abs(rows) == 1))
        identity = np.ones(n, np.int8) if self.flips else np.arange(n)
        if not self.flips:
            wrong = np.flatnonzero((np.sort(rows, axis=1) != identity).any(axis=1))
            if wrong.size:
                raise InputError(
                    f"Row {wrong[0]} of shuffle is not a shuffle. Either every row holds only +1 "
                    f"and -1, or every row holds each of 0 to {n - 1} once."
                )
        if (rows[0] != identity).any():
            rows = np.vstack([identity, rows])
        self.rows = rows.astype(identity.dtype)
        self.n_distinct = len(rows)

    def sample(self, seed: int, start: int, stop: int) -> np.ndarray:
        return self.listed(start, stop)

    def listed(self, start: int, stop: int) -> np.ndarray:
        return self.rows[start:stop].copy()

    def orbits(self) -> np.ndarray:
        n = self.rows.shape[1]
        return np.arange(n) if self.flips else np.zeros(n, np.intp)


class _Weights(Scheme):
    def __init__(self, n: int, strata: ArrayLike | None = None) -> None:
        codes = np.zeros(n, np.intp) if strata is None else label_codes(strata)
        self.n = n
        self.order = np.argsort(codes, kind="stable")
        self.sizes = np.bincount(codes)
        self.starts = np.cumsum(self.sizes) - self.sizes


class Bootstrap(_Weights):
    """How often each of `n` items is drawn with replacement, within each of the `strata`."""

    def sample(self, seed: int, start: int, stop: int) -> np.ndarray:
        sizes, starts = np.repeat(self.sizes, self.sizes), np.repeat(self.starts, self.sizes)
        within = (uniforms(seed, start, stop, self.n) * sizes).astype(np.intp)
        picked = self.order[starts + within] + self.n * np.arange(stop - start)[:, None]
        return np.bincount(picked.ravel(), minlength=picked.size).reshape(picked.shape)


class ResampledUnits(Shuffles):
    """A bootstrap of whole `units`, as a count for each observation. Draw 0 takes each once."""

    flips = False
    permutes = False

    def __init__(self, units: ArrayLike) -> None:
        self.units = label_codes(units)
        self._bootstrap = Bootstrap(int(self.units.max()) + 1)
        self.n_distinct = MAX_RESAMPLES + 1  # Resamples are not equally likely, so never listed.

    def sample(self, seed: int, start: int, stop: int) -> np.ndarray:
        return self._bootstrap.sample(seed, start, stop)[:, self.units]

    def listed(self, start: int, stop: int) -> np.ndarray:
        return np.ones((1, self.units.size), np.intp)

    def apply(self, draws: np.ndarray, values: np.ndarray) -> np.ndarray:
        raise TypeError("a bootstrap weighs observations, and does not rearrange them")

    def orbits(self) -> np.ndarray:
        return np.zeros(self.units.size, np.intp)


class SomeObservations(Shuffles):
    """The draws of another scheme, as they fall on the observations `rows`.

    Where a permutation takes from an observation that is absent, it takes what that one would have
    got. All other pairings stay, and each permutation of the rows is equally likely.
    """

    def __init__(self, whole: Shuffles, rows: np.ndarray) -> None:
        self.whole, self.rows = whole, rows
        self.flips, self.n_distinct = whole.flips, whole.n_distinct

    @property
    def permutes(self) -> bool:
        return self.whole.permutes

    def sample(self, seed: int, start: int, stop: int) -> np.ndarray:
        return self.whole.sample(seed, start, stop)

    def listed(self, start: int, stop: int) -> np.ndarray:
        return self.whole.listed(start, stop)

    def own(self, draws: np.ndarray) -> np.ndarray:
        own = draws[:, self.rows]
        if not self.permutes:
            return own
        places = np.full(draws.shape[1], -1)
        places[self.rows] = np.arange(self.rows.size)
        while (absent := places[own] < 0).any():
            own[absent] = draws[np.nonzero(absent)[0], own[absent]]
        return places[own]

    def orbits(self) -> np.ndarray:
        return label_codes(self.whole.orbits()[self.rows])


class Jackknife(_Weights):
    """Weights of 1 and 0 that delete `n_deleted` of `n` items, spread evenly over the `strata`."""

    def __init__(self, n: int, n_deleted: int, strata: ArrayLike | None = None) -> None:
        super().__init__(n, strata)
        self.n_deleted = check_count("The number deleted", n_deleted, 1, max(n - 1, 1))
        if self.sizes.size == 1 or self.n_deleted == 1:
            self.n_distinct = math.comb(n, self.n_deleted)

    def sample(self, seed: int, start: int, stop: int) -> np.ndarray:
        keys = uniforms(seed, start, stop, self.n + 1)
        by_stratum = np.argsort(keys[:, 1:] + np.repeat(self.starts, self.sizes), axis=1)
        # Evenly spaced picks from a random start round each stratum's share without bias.
        places = ((keys[:, :1] + np.arange(self.n_deleted)) * self.n / self.n_deleted).astype(int)
        places = np.minimum(places, self.n - 1)
        return self._without(self.order[np.take_along_axis(by_stratum, places, axis=1)])

    def listed(self, start: int, stop: int) -> np.ndarray:
        subsets = itertools.combinations(range(self.n), self.n_deleted)
        return self._without(np.array(list(itertools.islice(subsets, start, stop))))

    def _without(self, deleted: np.ndarray) -> np.ndarray:
        weights = np.ones((len(deleted), self.n), np.intp)
        np.put_along_axis(weights, deleted, 0, axis=1)
        return weights


def stream(seed: int, number: int) -> np.random.Generator:
    """The random generator that belongs to one draw, independent of the draw itself."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,)))


class Streams(Scheme):
    """An independent random generator for each draw, for simulation."""

    def sample(self, seed: int, start: int, stop: int) -> Sequence[np.random.Generator]:
        return [stream(seed, number) for number in range(start, stop)]


class Draws:
    """The numbered draws of one analysis: every distinct one if the request covers them all.

    For `Shuffles`, draw 0 is the identity and counts among `n_resamples`.
    """

    def __init__(self, scheme: Scheme, n_resamples: int, seed: int) -> None:
        self.scheme = scheme
        self.seed = seed
        self.count = check_count("n_resamples", n_resamples)
        distinct = scheme.n_distinct
        self.exhaustive = distinct is not None and distinct <= self.count
        if distinct is not None and self.exhaustive:
            self.count = distinct
        if self.count > MAX_RESAMPLES:
            check_count("n_resamples", n_resamples, most=MAX_RESAMPLES)

    def between(self, start: int, stop: int) -> Any:
        if self.exhaustive:
            return self.scheme.listed(start, stop)
        draws = self.scheme.sample(self.seed, start, stop)
        if start == 0 and isinstance(self.scheme, Shuffles):
            draws[0] = self.scheme.listed(0, 1)[0]
        return draws
