"""A thorough search: rounds of climbs from new and perturbed trees, fused with the best one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fwerbayes.resampling import Arrays, Block, Draws, Job, Streams, run
from phylo.constraints import Constraint
from phylo.criterion import Effort
from phylo.likelihood.edges import edge_splits, inner_splits
from phylo.likelihood.fitting import fit
from phylo.likelihood.fusing import fuse
from phylo.likelihood.hill_climbing import ratchet, reclimb
from phylo.likelihood.workspace import State, Workspace
from phylo.tree import Tree

_CLIMBS_PER_ROUND = 4
_PATIENCE = 3
_TOLERANCE = 0.02
_SAME_SCORE = 0.05


class Searchable(Protocol):
    def workspace(
        self, weights: np.ndarray, check: Callable[[], None], constraint: Constraint | None
    ) -> Workspace: ...

    def starting_tree(
        self, weights: np.ndarray, rng: np.random.Generator, constraint: Constraint | None
    ) -> Tree: ...


@dataclass(frozen=True)
class _Climbs:
    """Even draws start afresh and odd ones from the `best` tree, unless no optimum is known yet."""

    problem: Searchable
    weights: np.ndarray
    constraint: Constraint | None
    best: State
    optima: tuple[tuple[int, ...], ...] = ()

    def __call__(self, block: Block) -> Arrays:
        space = self.problem.workspace(self.weights, block.stop_if_cancelled, self.constraint)
        rng, optima = block.draws[0], set(map(frozenset, self.optima))
        space.restore(self.best)
        if optima and block.start % 2:
            ratchet(space, rng)
            reclimb(space, optima, set(edge_splits(self.best.ends)[0]))
        else:
            space.set_tree(self.problem.starting_tree(self.weights, rng, self.constraint))
            reclimb(space, optima)
        found = space.state()._asdict() | {"score": np.array(space.score())}
        return {name: array[None] for name, array in found.items()}


def _resolved_splits(state: State) -> frozenset[int]:
    """Trees that differ only in how they resolve a polytomy are one optimum."""
    splits = edge_splits(state.ends)[0]
    long = {split for split, length in zip(splits, state.lengths, strict=True) if length > 1e-6}
    return inner_splits(state.ends) & long


def _combine(space: Workspace, donors: list[State], optima: set[frozenset[int]]) -> float:
    """Fuse trees into the workspace's, and climb on from there."""
    known = set(edge_splits(space.memory.ends)[0])
    before = space.splits()
    for donor in donors:
        fuse(space, donor)
    if space.splits() != before:
        reclimb(space, optima, known)
    return fit(space, _TOLERANCE)


def search_thoroughly(problem: Searchable, weights: np.ndarray, effort: Effort) -> Workspace:
    """Go on until some rounds have gained nothing: the more, the more optima have been met."""
    options = effort.job_options
    space = problem.workspace(weights, effort.check, effort.constraint)
    space.set_tree(problem.starting_tree(weights, effort.rng, effort.constraint))
    best, idle = fit(space, 1.0), 0
    optima: set[frozenset[int]] = set()
    distinct: set[frozenset[int]] = set()
    task = _Climbs(problem, weights, effort.constraint, space.state())
    for number in range(1, 1 + max(3, min(30, 4000 // space.memory.n_taxa))):
        draws = Draws(Streams(), _CLIMBS_PER_ROUND, int(effort.rng.integers(2**63)))
        found = run(Job(f"search, round {number}", task, draws, 1), options)
        ranked = np.argsort(-found["score"], kind="stable")
        states = [State(*(found[name][i] for name in State._fields)) for i in ranked]
        if number == 1:
            space.restore(states[0])
        elif found["score"].max() > best:
            states.append(space.state())
            space.restore(states[0])
        score = _combine(space, states, optima)
        optima.update(inner_splits(state.ends) for state in states)
        optima.add(space.splits())
        distinct.update(map(_resolved_splits, states))
        idle, best = (0 if score > best + _SAME_SCORE else idle + 1), score
        if idle >= min(len(distinct), _PATIENCE):
            break
        listed = tuple(sorted(tuple(sorted(splits)) for splits in optima))
        task = replace(task, best=space.state(), optima=listed)
    return space
