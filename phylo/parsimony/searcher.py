"""One search in progress: the kernels, called in slices so that it can be cancelled."""

import numpy as np

from phylo.clades import members
from phylo.constraints import Constraint
from phylo.criterion import Effort
from phylo.parsimony import climbing, exact, moves, ties
from phylo.parsimony.packing import packed, whole_weights
from phylo.parsimony.patterns import Patterns
from phylo.parsimony.workspace import NEVER, n_halves

_WORDS_PER_SLICE = 2 * 10**8


def _clade_columns(constraint: Constraint, n_taxa: int) -> np.ndarray:
    """A binary character for each clade. A taxon that floats may have either state."""
    columns = np.full((len(constraint.clades), n_taxa), 3, np.uint32)
    columns[:, members(constraint.listed)] = 1
    for column, clade in zip(columns, constraint.clades, strict=True):
        column[members(clade)] = 2
    return columns


class Searcher:
    """Holds a present tree, and a pool of up to `n_kept` of the shortest trees so far.

    A constraint becomes characters so heavy that no move can gain what breaking one would cost.
    """

    def __init__(self, patterns: Patterns, weights: np.ndarray, effort: Effort, n_kept: int):
        self.columns, n_states, self.effort = patterns.columns, patterns.n_states, effort
        self.n_taxa = self.columns.shape[1]
        pattern_weights = patterns.weights(weights)
        self.weights = whole_weights(pattern_weights)
        total = int(self.weights.sum())
        self._step = pattern_weights.sum() / max(total, 1)
        self.is_exact = bool((self.weights * self._step == pattern_weights).all())
        n_sites = int(np.count_nonzero(weights[patterns.sites]))
        heavy, self._forced = 1 << total.bit_length(), 0
        if effort.constraint is not None:
            extra = _clade_columns(effort.constraint, self.n_taxa)
            self.columns, self._forced = np.vstack([extra, self.columns]), heavy * len(extra)
            n_states = np.append(np.full(len(extra), 2), n_states)
            self.weights = np.append(np.full(len(extra), heavy), self.weights)
        self._space = s = packed(self.columns, n_states, self.weights, heavy=heavy, n_kept=n_kept)
        s.random, s.best, s.heavy = int(effort.rng.integers(2**62)), NEVER, heavy
        s.unit = max(1, round(total / max(n_sites, 1)))
        self._without = members(effort.constraint.without) if effort.constraint else []
        if self._without:
            s.tally[: self.n_taxa] = self.n_taxa
            s.tally[self._without], s.forbidden = 1, len(self._without)
        self._slice = _WORDS_PER_SLICE // (s.stride + 64) + 1

    @property
    def best(self) -> int:
        """The length of the kept trees in whole weights, for comparing searches of one problem."""
        return self._space.best - self._forced

    @property
    def length(self) -> float:
        """The weighted steps of the patterns on the kept trees; rounded unless `is_exact`."""
        return float(self.best * self._step)

    def add_taxa(self) -> None:
        order, placed = self.effort.rng.permutation(self.n_taxa), 0
        while placed < self.n_taxa:
            self.effort.check()
            placed = moves.add_taxa(self._space, order, placed, self._slice)

    def start(self) -> None:
        """Random addition and a climb."""
        self._space.forbidden = 0
        self.add_taxa()
        self.climb(moves.NEAR)
        if self._without:
            # The best tree without a split is most often one move from the best tree with it.
            self._space.forbidden, self._space.best = len(self._without), NEVER
            moves.break_forbidden(self._space)
            self.climb(moves.NEAR)

    def climb(self, reach: int) -> None:
        resume = False
        while not climbing.climb(self._space, reach, resume, self._slice):
            self.effort.check()
            resume = True

    def ratchet(self, patience: int) -> None:
        left = patience
        while left:
            self.effort.check()
            left = climbing.ratchet(self._space, left, patience, self._slice)

    def try_every_tree(self, slices: float) -> bool:
        """Returns whether that was done in so many slices, each about a tenth of a second."""
        levels, resume = exact.plan(self.columns, self.weights), False
        stop = self._space.work + slices * self._slice
        while not exact.branch_and_bound(self._space, levels, resume, self._slice):
            if self._space.work >= stop:
                return False
            self.effort.check()
            resume = True
        return True

    def swap_kept(self, reach: int, budget: int) -> None:
        """Fill the pool from the neighbours of its trees, and start again if one is shorter."""
        outcome = ties.SHORTER
        while outcome != ties.FINISHED:
            if outcome == ties.SHORTER:
                self._space.n_swapped = self._space.cursor = 0
                stop = self._space.work + budget
            self.effort.check()
            outcome = ties.swap_kept(self._space, reach, stop, self._slice)
            if outcome == ties.SHORTER:
                self.climb(reach)

    def keep(self, half_edges: np.ndarray) -> None:
        self._space.back[: half_edges.size] = half_edges
        ties.keep_tree(self._space)

    def half_edges(self) -> np.ndarray:
        """A row for each kept tree."""
        return self._space.pool[: self._space.n_kept, : n_halves(self.n_taxa)].copy()

    def table(self, which: int) -> np.ndarray:
        """One of the pool's tables, as (kept trees, nodes)."""
        n = self.n_taxa
        return self._space.pool[: self._space.n_kept, which * n : (which + 2) * n - 2]
