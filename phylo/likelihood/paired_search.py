"""The best tree under a constraint and the best of all, from searches that help each other.

Their difference is a test statistic, and whatever one search misses while the other finds it
goes straight into that. So both get the same effort, and each also starts from the other's tree.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from phylo.likelihood.criterion import LikelihoodProblem
from phylo.likelihood.fitting import fit
from phylo.likelihood.hill_climbing import reclimb
from phylo.likelihood.workspace import State, Workspace

_PATIENCE, _MOST_ROUNDS = 3, 12
_SAME_SCORE = 0.05


@dataclass
class _Side:
    """One search: its best tree so far, and the local optima that it has met."""

    constrained: bool
    best: State
    score: float = -math.inf
    optima: set[frozenset[int]] = field(default_factory=set)


class _PairedSearch:
    def __init__(self, problem: LikelihoodProblem, space: Workspace) -> None:
        assert space.constraint is not None
        self.problem, self.space, self.constraint = problem, space, space.constraint
        self.null, self.free = _Side(True, space.state()), _Side(False, space.state())
        self.scores: list[float] = []  # Of the distinct optima.

    def climb(self, side: _Side) -> None:
        """From the workspace's tree. The result counts for each side that allows it."""
        space = self.space
        if space.splits() in side.optima:
            return
        space.memory.constrained = side.constrained
        score, splits = reclimb(space, side.optima), space.splits()
        side.optima.add(splits)
        if all(abs(score - known) > _SAME_SCORE for known in self.scores):
            self.scores.append(score)
        for each in [self.null] * self.constraint.allows(splits) + [self.free]:
            if score > each.score:
                each.score, each.best = score, space.state()

    def search_round(self, rng: np.random.Generator) -> None:
        space, data = self.space, self.problem.alignment
        for side in self.null, self.free:
            space.set_tree(
                self.problem.starting_tree(
                    data.weights, rng, self.constraint if side.constrained else None
                )
            )
            self.climb(side)
        space.restore(self.null.best)
        self.climb(self.free)
        space.restore(self.free.best)
        space.set_tree(self.constraint.imposed(space.tree(data.taxa, -1.0), rng))
        if self.constraint.allows(space.splits()):
            self.climb(self.null)

    def polished(self, side: _Side, tolerance: float) -> float:
        self.space.restore(side.best)
        self.space.memory.constrained = side.constrained
        return fit(self.space, tolerance)


def cost_of_constraint(
    problem: LikelihoodProblem, space: Workspace, rng: np.random.Generator, tolerance: float
) -> float:
    """The log-likelihood that the workspace's constraint costs. Its tree is a first start."""
    fit(space, 0.1)
    pair, idle = _PairedSearch(problem, space), 0
    pair.climb(pair.null)
    for _ in range(_MOST_ROUNDS):
        before = pair.null.score + pair.free.score
        pair.search_round(rng)
        idle = 0 if pair.null.score + pair.free.score > before + _SAME_SCORE else idle + 1
        # Two optima are one for each side; more are the sign of a rugged surface.
        if idle >= min(len(pair.scores) - 2, _PATIENCE):
            break
    if pair.null.score == pair.free.score:
        return 0.0
    return max(pair.polished(pair.free, tolerance) - pair.polished(pair.null, tolerance), 0.0)
