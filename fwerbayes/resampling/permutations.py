"""Permutations that respect a tree of exchangeability blocks."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fwerbayes.resampling.schemes import Shuffles, label_codes, uniforms


@dataclass(frozen=True)
class BlockTree:
    """A block of observations (by number) or of smaller blocks.

    In an `exchangeable` block, parts of the same shape trade places. Otherwise they stay put.
    """

    parts: "tuple[BlockTree | int, ...]"
    exchangeable: bool = True

    @classmethod
    def from_labels(cls, blocks: ArrayLike, *, whole: bool = False) -> "BlockTree":
        """One level of blocks, shuffled within each, or moved `whole` with their order kept."""
        codes = label_codes(blocks)
        members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        return cls(tuple(cls(tuple(rows.tolist()), not whole) for rows in members), whole)

    @cached_property
    def observations(self) -> list[int]:
        return [row for part in self.parts for row in _observations(part)]

    @cached_property
    def shape(self) -> Hashable:
        return self.exchangeable, tuple(_shape(part) for part in self.parts)

    @cached_property
    def alike(self) -> "list[list[BlockTree | int]]":
        """The parts, grouped by shape."""
        groups = defaultdict(list)
        for part in self.parts:
            groups[_shape(part)].append(part)
        return list(groups.values())

    def flip_units(self) -> list[list[int]]:
        """The sets of observations that change sign together: the highest exchangeable parts."""
        return [
            unit
            for part in self.parts
            for unit in (
                [_observations(part)]
                if self.exchangeable or not isinstance(part, BlockTree)
                else part.flip_units()
            )
        ]


def _observations(part: BlockTree | int) -> list[int]:
    return part.observations if isinstance(part, BlockTree) else [part]


def _shape(part: BlockTree | int) -> Hashable:
    return part.shape if isinstance(part, BlockTree) else None


def _n_orders(counts: Iterable[int]) -> int:
    total, orders = 0, 1
    for count in counts:
        total += count
        orders *= math.comb(total, count)
    return orders


class _Swap:
    """Equally shaped parts that trade places. Parts of one kind are indistinguishable."""

    def __init__(self, rows: list[list[int]], kinds: Sequence[Hashable]) -> None:
        self.rows = np.array(rows)
        numbers: dict[Hashable, int] = {}
        self.kinds = [numbers.setdefault(kind, len(numbers)) for kind in kinds]
        self.n_orders = _n_orders(Counter(self.kinds).values())

    def order(self, rank: int) -> list[int]:
        """The distinct order with this rank; rank 0 is the identity."""
        waiting = list(range(len(self.kinds)))
        left, orders, chosen = Counter(self.kinds), self.n_orders, []
        while rank:
            for kind in dict.fromkeys(self.kinds[part] for part in waiting):
                starting_so = orders * left[kind] // len(waiting)
                if rank < starting_so:
                    break
                rank -= starting_so
            part = next(part for part in waiting if self.kinds[part] == kind)
            waiting.remove(part)
            chosen.append(part)
            left[kind] -= 1
            orders = starting_so
        return chosen + waiting


class Permutations(Shuffles):
    """Rows of indices: under a draw, position i takes what position ``draw[i]`` had.

    `blocks` restricts the permutations. Two of them count as one if they rearrange `labels`
    in the same way.
    """

    flips = False

    def __init__(
        self, n: int, blocks: BlockTree | None = None, labels: ArrayLike | None = None
    ) -> None:
        self.n = n
        self._swaps: list[_Swap] = []
        codes = self.labels = np.arange(n) if labels is None else label_codes(labels)
        self._collect(blocks or BlockTree(tuple(range(n))), codes.tolist())
        self.n_distinct = math.prod(swap.n_orders for swap in self._swaps)

    def _collect(self, part: BlockTree | int, codes: list[int]) -> Hashable:
        """List the swaps, inner ones first. Parts that can look the same get the same kind."""
        if not isinstance(part, BlockTree):
            return codes[part]
        contents: list[Hashable] = []
        for group in part.alike:
            kinds = [self._collect(member, codes) for member in group]
            if part.exchangeable and len(group) > 1:
                self._swaps.append(_Swap([_observations(member) for member in group], kinds))
            contents.append(frozenset(Counter(kinds).items()) if part.exchangeable else (*kinds,))
        return tuple(contents)

    def _arrange(self, count: int, orders: Iterable[np.ndarray]) -> np.ndarray:
        draws = np.tile(np.arange(self.n), (count, 1))
        for swap, order in zip(self._swaps, orders, strict=True):
            sources = swap.rows[order].reshape(count, -1)
            draws[:, swap.rows.ravel()] = np.take_along_axis(draws, sources, axis=1)
        return draws

    def sample(self, seed: int, start: int, stop: int) -> np.ndarray:
        edges = np.cumsum([0, *(len(swap.rows) for swap in self._swaps)])
        keys = np.split(uniforms(seed, start, stop, int(edges[-1])), edges[1:], axis=1)[:-1]
        return self._arrange(stop - start, (np.argsort(key, axis=1) for key in keys))

    def listed(self, start: int, stop: int) -> np.ndarray:
        orders, ranks = [], list(range(start, stop))
        for swap in self._swaps:
            known = {digit: swap.order(digit) for digit in {rank % swap.n_orders for rank in ranks}}
            orders.append(np.array([known[rank % swap.n_orders] for rank in ranks]))
            ranks = [rank // swap.n_orders for rank in ranks]
        return self._arrange(stop - start, orders)

    def orbits(self) -> np.ndarray:
        codes = np.arange(self.n)
        for swap in self._swaps:
            codes[swap.rows] = codes[swap.rows[0]]
        return label_codes(codes)
