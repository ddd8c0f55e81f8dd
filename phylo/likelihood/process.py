"""The substitution process on a tree, from which replicates are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwerbayes.devices import compiled
from phylo.alignment import Alignment
from phylo.likelihood.parts import Part, Patterns
from phylo.likelihood.workspace import Workspace
from phylo.tree import Tree

_MAX_REDRAWS = 100


@compiled(inline="always")
def pick(cumulative: np.ndarray, share: float) -> int:
    """The item into whose stretch of the running total a share from [0, 1) falls."""
    point, item = share * cumulative[-1], 0
    for candidate in range(cumulative.size - 1):
        item += point >= cumulative[candidate]
    return item


@compiled
def _evolve(
    steps: np.ndarray, parents: np.ndarray, states: np.ndarray, rng: np.random.Generator
) -> None:
    """Fill in `states` (node, site) downwards, where they are -1. Row -1 holds rate categories."""
    for node in range(parents.size - 2, -1, -1):
        for site in range(states.shape[1]):
            if states[node, site] < 0:
                row = steps[node, states[-1, site], states[parents[node], site]]
                states[node, site] = pick(row, rng.random())


def _draw(chances: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Indices into `chances`, drawn in proportion to it."""
    running = chances.cumsum()
    flat = np.searchsorted(running[:-1], rng.random(count) * running[-1], side="right")
    return np.unravel_index(flat, chances.shape)


@dataclass(frozen=True)
class _PartProcess:
    """One part's process. Invariable sites are a last rate category.

    roots: the chance of each (category, state at the root).
    steps: running totals of transition probabilities, by (node, category, from, to).
    """

    parents: np.ndarray
    roots: np.ndarray
    steps: np.ndarray

    def any_columns(self, count: int, rng: np.random.Generator) -> np.ndarray:
        states = np.full((self.parents.size + 1, count), -1, np.int8)
        states[-1], states[-2] = _draw(self.roots, count, rng)
        _evolve(self.steps, self.parents, states, rng)
        return states

    def _changed_columns(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Columns given that some branch has a change: the first such branch is drawn directly."""
        moves = np.diff(self.steps, prepend=0)[::-1] * (1 - np.eye(self.roots.shape[1]))
        stays = np.cumprod(1 - moves.sum(axis=3), axis=0)
        reaches = self.roots * np.concatenate([np.ones_like(stays[:1]), stays[:-1]])
        step, category, before, after = _draw(reaches[..., None] * moves, count, rng)
        node, nodes = self.parents.size - 2 - step, np.arange(self.parents.size + 1)[:, None]
        states = np.where(nodes > node, before, -1).astype(np.int8)
        states[node, np.arange(count)], states[-1] = after, category
        _evolve(self.steps, self.parents, states, rng)
        return states

    def variable_columns(self, count: int, n_taxa: int, rng: np.random.Generator) -> np.ndarray:
        states, again = np.empty((n_taxa, count), np.int8), np.arange(count)
        while again.size:
            states[:, again] = self._changed_columns(again.size, rng)[:n_taxa]
            again = again[(states[:, again] == states[0, again]).all(axis=0)]
        return states


def model_space(parts: Sequence[Part]) -> Workspace:
    """A workspace with no data, for the numbers of models whose values are all set."""
    nothing = [Patterns(np.ones((3, 1), np.uint32), np.zeros(p.sites.size, np.intp)) for p in parts]
    return Workspace(parts, nothing, np.zeros(max(part.sites.max() for part in parts) + 1))


@dataclass(frozen=True)
class Process:
    """Evolution on one tree, under models whose values are all set."""

    n_taxa: int
    parts: tuple[Part, ...]
    processes: tuple[_PartProcess, ...]

    @classmethod
    def of(cls, tree: Tree, parts: Sequence[Part]) -> "Process":
        assert tree.lengths is not None
        processes = []
        for part, table in zip(
            parts, model_space(parts).transitions(tree.lengths[:-1]), strict=True
        ):
            n, invariant = part.n_states, part.model.invariant or 0
            still = np.broadcast_to(np.eye(n), (len(table), 1, n, n))
            categories = np.append(part.model.category_weights() * (1 - invariant), invariant)
            steps = np.concatenate([table, still], axis=1).cumsum(axis=3)
            roots = np.outer(categories, part.model.stationary(n))
            processes.append(
                _PartProcess(tree.parents.astype(np.intp), roots, np.ascontiguousarray(steps))
            )
        return cls(tree.n_taxa, tuple(parts), tuple(processes))

    def fill(
        self, states: np.ndarray, rng: np.random.Generator, chosen: np.ndarray | None = None
    ) -> None:
        """Write new columns into `states`: all that have a model, or those `chosen` by a mask."""
        for part, process in zip(self.parts, self.processes, strict=True):
            sites = part.sites if chosen is None else part.sites[chosen[part.sites]]
            if part.model.variable_only:
                columns = process.variable_columns(sites.size, self.n_taxa, rng)
            else:
                columns = process.any_columns(sites.size, rng)[: self.n_taxa]
            bits = np.uint32(1) << np.array(part.states, np.uint32)
            states[:, sites if sites.size < states.shape[1] else slice(None)] = bits[columns]

    def replicate(self, like: Alignment, rng: np.random.Generator) -> np.ndarray:
        """States for another data set of the same shape, with the same cells missing."""
        states = like.states.copy()
        self.redraw(states, like.missing, modelled_sites(like, self.parts), rng)
        return states

    def redraw(
        self, states: np.ndarray, hidden: np.ndarray, chosen: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Replace the `chosen` columns, but for `hidden` cells. Variable characters stay so."""
        before = states.copy()
        for _ in range(_MAX_REDRAWS):
            self.fill(states, rng, chosen)
            np.copyto(states, before, where=hidden)
            chosen = chosen & ~_may_be_recorded(states, self.parts)
            if not chosen.any():
                break


def _may_be_recorded(states: np.ndarray, parts: Sequence[Part]) -> np.ndarray:
    used = np.zeros(states.shape[1], bool)
    for part in parts:
        used[part.sites] = True
        if part.model.variable_only:
            used[part.sites] = np.bitwise_and.reduce(states[:, part.sites]) == 0
    return used


def modelled_sites(alignment: Alignment, parts: Sequence[Part]) -> np.ndarray:
    """A mask of the sites that enter the likelihood."""
    return np.asarray(_may_be_recorded(alignment.states, parts) & (alignment.weights > 0))
