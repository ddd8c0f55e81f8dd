"""One thread's tree, models and data, in the form that the kernels work on."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phylo.compiled.float_lanes import WIDTH
from phylo.constraints import Constraint
from phylo.criterion import never_cancelled
from phylo.likelihood.allocation import allocate, allocate_fitter
from phylo.likelihood.edges import binary_edges, inner_splits, tree_from_edges
from phylo.likelihood.kernels.directions import Fitter
from phylo.likelihood.kernels.evaluation import score_at
from phylo.likelihood.kernels.memory import MAX_LENGTH, MIN_LENGTH
from phylo.likelihood.kernels.substitution import set_models, tabulate
from phylo.likelihood.parameters import Layout
from phylo.likelihood.parts import Part, Patterns
from phylo.likelihood.site_models import FittedModel
from phylo.tree import Tree

_USUAL_LENGTH = 0.05
# Multiply-adds in one pass over a node's partials, times the nodes that one kernel call visits.
_WORK_PER_CALL = 2e7


class State(NamedTuple):
    """All that a search or a chain changes."""

    ends: np.ndarray
    lengths: np.ndarray
    coordinates: np.ndarray


class Workspace:
    """`check` is called between kernels. Searches keep to the `constraint`."""

    def __init__(
        self,
        parts: Sequence[Part],
        patterns: Sequence[Patterns],
        weights: np.ndarray,
        check: Callable[[], None] = never_cancelled,
        constraint: Constraint | None = None,
    ) -> None:
        self.parts, self.patterns, self.check, self.n_sites = parts, patterns, check, weights.size
        totals = [own.weights(part, weights) for part, own in zip(parts, patterns, strict=True)]
        self.n_left_out = sum(
            own.n_left_out(p, weights) for p, own in zip(parts, patterns, strict=True)
        )
        self.used = [np.flatnonzero(total) for total in totals]
        columns = [own.columns[:, used] for own, used in zip(patterns, self.used, strict=True)]
        totals = [total[used] for total, used in zip(totals, self.used, strict=True)]
        self.layouts = [Layout.of(*each) for each in zip(parts, columns, totals, strict=True)]
        self.memory = m = allocate(parts, columns, totals, self.layouts, constraint)
        self.constraint = constraint
        self.sizes = np.array([total.sum() for total in totals])
        self.cost = m.partials.shape[1] * int(m.parts["n_rows"].max())
        set_models(m)

    @cached_property
    def fitter(self) -> Fitter:
        return allocate_fitter(self.memory, self.layouts, self.sizes)

    def _ranges(self, count: int, work_each: float) -> Iterator[tuple[int, int]]:
        step = max(int(_WORK_PER_CALL / work_each), 1)
        for start in range(0, count, step):
            self.check()
            yield start, min(start + step, count)

    def edge_batches(self) -> Iterator[tuple[int, int]]:
        """Ranges of `Memory.order` that are short enough for one call of a kernel."""
        return self._ranges(self.memory.n_edges, self.cost)

    def pass_batches(self, n_passes: int) -> Iterator[tuple[int, int]]:
        """Ranges of passes over the whole tree that are short enough for one call of a kernel."""
        return self._ranges(n_passes, self.cost * self.memory.n_taxa / 20)

    def state(self) -> State:
        m = self.memory
        return State(m.ends.copy(), m.lengths.copy(), m.coordinates.copy())

    def set_values(self, state: State) -> None:
        """Take the lengths and coordinates of a state that has the present topology."""
        self.memory.lengths[:], self.memory.coordinates[:] = state.lengths, state.coordinates
        set_models(self.memory)

    def restore(self, state: State) -> None:
        m = self.memory
        m.ends[:], m.fixed[:] = state.ends, False
        by_node = np.argsort(m.ends.ravel(), kind="stable") // 2
        m.edges[: m.n_taxa, 0] = by_node[: m.n_taxa]
        m.edges[m.n_taxa :] = by_node[m.n_taxa :].reshape(-1, 3)
        self.set_values(state)

    def set_tree(self, tree: Tree, *, as_given: bool = False) -> None:
        """Polytomies stay so. Unless the lengths are `as_given`, they are where fitting starts."""
        tree, m = tree.unrooted(), self.memory
        n_given = tree.n_nodes - 1
        given = np.full(n_given, np.nan) if tree.lengths is None else tree.lengths[:-1]
        if not as_given:
            given = np.where((given >= 0) & (given <= MAX_LENGTH), given, _USUAL_LENGTH)
        lengths = np.zeros(m.n_edges)
        lengths[:n_given] = np.maximum(given, MIN_LENGTH)
        self.restore(State(np.array(binary_edges(tree)), lengths, m.coordinates))
        m.fixed[0 if as_given else n_given :] = True

    def tree(self, taxa: Sequence[str], collapse_below: float = 0.0) -> Tree:
        """Branches that the constraint asks for are never collapsed."""
        tree = tree_from_edges(taxa, self.memory.ends, self.memory.lengths)
        assert tree.lengths is not None
        short = tree.lengths <= collapse_below
        if self.constraint and self.memory.constrained:
            short = self.constraint.collapsible(tree, short)
        return tree.collapsed(short) if short[tree.n_taxa :].any() else tree

    def splits(self) -> frozenset[int]:
        return inner_splits(self.memory.ends)

    def score(self) -> float:
        return float(score_at(self.memory, self.memory.order[-1]))

    def rows(self, p: int) -> slice:
        """Where a part's patterns are among all, with those that the kernels add."""
        part = self.memory.parts[p]
        return slice(part["first_pattern"], part["first_pattern"] + WIDTH * part["n_blocks"])

    def site_rows(self, p: int) -> np.ndarray:
        """Where each of a part's sites is among its `rows`, or -1 if it is left out."""
        places = np.full(self.patterns[p].columns.shape[1], -1)
        places[self.used[p]] = self.memory.parts[p]["n_excluded"] + np.arange(self.used[p].size)
        return places[self.patterns[p].of_site]

    def site_scores(self) -> np.ndarray:
        self.score()
        scores = np.zeros(self.n_sites)
        for p, part in enumerate(self.parts):
            own, places = self.memory.pattern_scores[self.rows(p)], self.site_rows(p)
            chance_of_varying = own[0] if part.model.variable_only else 0
            scores[part.sites] = np.where(places < 0, 0, own[places] - chance_of_varying)
        return scores

    def transitions(self, lengths: np.ndarray) -> list[np.ndarray]:
        """For each part, probabilities by (length, rate category, from state, to state)."""
        m, tables = self.memory, []
        flat = np.empty((lengths.size, m.matrices.shape[1]))
        tabulate(m, np.ascontiguousarray(lengths, np.float64), flat)
        for part in m.parts:
            n, rows, n_rates = part["n_states"], part["n_rows"], part["n_rates"]
            own = flat[:, part["first_matrix"] :][:, : n_rates * rows**2]
            tables.append(own.reshape(-1, n_rates, rows, rows)[:, :, :n, :n])
        return tables

    def fitted_parts(self, coordinates: np.ndarray | None = None) -> tuple[Part, ...]:
        rows = self.memory.coordinates if coordinates is None else coordinates
        each = zip(self.layouts, self.parts, rows, strict=True)
        parts = tuple(layout.fitted(part, row) for layout, part, row in each)
        return parts if parts[1:] else (parts[0].with_model(rate=None),)

    def fitted_model(self) -> FittedModel:
        n_free = int(np.count_nonzero(~self.memory.fixed))
        n_rates = sum(part.model.rate is None for part in self.parts)
        n_free += max(n_rates - 1, 0) if n_free else 0
        for part, layout in zip(self.parts, self.layouts, strict=True):
            counted = (part.n_states - 1) * (part.model.frequencies == "empirical")
            n_free += len(layout.kinds) - 1 + counted
        return FittedModel(
            self.fitted_parts(), self.n_sites, n_free, self.site_scores(), self.n_left_out
        )
