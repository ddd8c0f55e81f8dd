"""Resampling of estimated log-likelihoods (RELL), at the ten scales of the AU test."""

from dataclasses import dataclass

import numpy as np

from fwerbayes.devices import compiled
from fwerbayes.resampling import (
    Arrays,
    Block,
)

# The AU test resamples from five to fourteen tenths of the sites.
TENTHS = np.arange(5, 15)
BLOCK_SIZE = 101  # Prime, so that any two mixes of a block share at most one tenth.
MIXES = 50
TIE = 1e-6


@compiled
def _add_tenths(
    table: np.ndarray,
    starts: np.ndarray,
    cuts: np.ndarray,
    rng: np.random.Generator,
    out: np.ndarray,
) -> None:
    """Sum random rows of `table` into each row of `out`: `cuts[stratum, j]` rows in the first j."""
    for stratum in range(cuts.shape[0]):
        size = starts[stratum + 1] - starts[stratum]
        for tenth in range(out.shape[0]):
            for _ in range(cuts[stratum, tenth + 1] - cuts[stratum, tenth]):
                site = starts[stratum] + int(rng.random() * size)
                for tree in range(out.shape[1]):
                    out[tenth, tree] += table[site, tree]


@compiled
def _count_wins(tenths: np.ndarray, wins: np.ndarray) -> None:
    """How often each tree is best at each scale, for `tenths` by (replicate, tenth, tree).

    Tenths of different replicates make further samples at little cost. That matters in the tails,
    from which the AU test extrapolates.
    """
    count, n_tenths, n_trees = tenths.shape
    sums = np.empty(n_trees)
    for first in range(count):
        for stride in range(MIXES):
            sums[:] = 0
            for tenth in range(n_tenths):
                replicate, highest = (first + stride * tenth) % count, -np.inf
                for tree in range(n_trees):
                    sums[tree] += tenths[replicate, tenth, tree]
                    highest = max(highest, sums[tree])
                scale = tenth - (n_tenths - len(wins))
                for tree in range(n_trees if scale >= 0 else 0):
                    wins[scale, tree] += sums[tree] >= highest - TIE


@dataclass(frozen=True)
class Rell:
    """`table` is (site, tree), with the sites of each stratum together from `starts`."""

    table: np.ndarray
    starts: np.ndarray

    @property
    def cuts(self) -> np.ndarray:
        return np.rint(np.outer(np.diff(self.starts), np.arange(TENTHS[-1] + 1)) / 10).astype(int)

    def __call__(self, block: Block) -> Arrays:
        count, cuts = len(block.draws), self.cuts
        tenths = np.zeros((count, TENTHS[-1], self.table.shape[1]))
        for rng, out in zip(block.draws, tenths, strict=True):
            block.stop_if_cancelled()
            _add_tenths(self.table, self.starts, cuts, rng, out)
        wins = np.zeros((TENTHS.size, self.table.shape[1]), np.int64)
        _count_wins(tenths, wins)
        return {"totals": tenths[:, :10].sum(axis=1), "wins": wins}
