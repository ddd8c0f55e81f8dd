"""Maximum likelihood as a criterion."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwerbayes.errors import InputError, check_choice
from fwerbayes.resampling import Arrays, Block, Draws, Job, Streams, run
from phylo.alignment import Alignment
from phylo.criterion import Effort, Problem, SearchResult
from phylo.formats import as_tree
from phylo.inference import analysable
from phylo.likelihood.fitting import fit
from phylo.likelihood.parts import Part, Patterns, assign, checked_models
from phylo.likelihood.search import ascend, ratchet
from phylo.likelihood.workspace import State, Workspace
from phylo.tree import Tree

# Fitting stops when a round gains less log-likelihood than this.
PRECISE, QUICK = 2e-4, 0.1
# An inner branch is collapsed if it expects fewer changes than this in the whole alignment.
_NO_CHANGE = 0.01
_ATTEMPTS_PER_ROUND, _RATCHETS_PER_ATTEMPT = 4, 2
_SAME_SCORE = 0.05


@dataclass(frozen=True, repr=False)
class Likelihood:
    """Trees are judged by their log-likelihood, with branch lengths and parameters fitted.

    model: a string such as "GTR+I+G", "LG+G" or "Mkv"; a dict of these by charset or datatype; or
        the `.model` of an earlier result, whose values then stay fixed. By default GTR+G for DNA,
        LG+G for proteins and Mkv+G for morphology. Parts share branch lengths, up to a rate each.
    lengths: "fitted", or "given" to score a tree with the branch lengths that it has.
    """

    model: Any = None
    lengths: str = "fitted"

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", checked_models(self.model))
        check_choice("lengths", self.lengths, ("fitted", "given"))

    @property
    def higher_is_better(self) -> bool:
        return True

    def prepare(self, alignment: Alignment) -> "LikelihoodProblem":
        return LikelihoodProblem.of(
            alignment, assign(alignment, self.model), self.lengths == "given"
        )

    def fit(self, alignment: Any, tree: Any) -> SearchResult:
        """The branch lengths, model and score of a given topology."""
        data = analysable(alignment)
        problem = self.prepare(data)
        return problem.result(problem.fitted(as_tree(tree, data.taxa), data.weights))

    def __repr__(self) -> str:
        arguments = [repr(self.model)] * (self.model is not None)
        arguments += ["lengths='given'"] * (self.lengths == "given")
        return f"Likelihood({', '.join(arguments)})"


def as_likelihood(criterion: Any) -> Likelihood:
    """From a `Likelihood`, or from anything that it takes as a model."""
    if criterion is Likelihood:
        return Likelihood()
    if hasattr(criterion, "prepare") and not isinstance(criterion, Likelihood):
        raise InputError(
            f"This analysis needs a substitution model, which {criterion!r} does not have. "
            "Give Likelihood(model), or a model such as 'GTR+G'."
        )
    return criterion if isinstance(criterion, Likelihood) else Likelihood(criterion)


def require_lengths(tree: Tree) -> Tree:
    """The tree, if each of its branches has a usable length."""
    lengths = np.array([np.nan]) if tree.lengths is None else tree.lengths[:-1]
    if not (np.isfinite(lengths) & (lengths >= 0)).all():
        raise InputError(
            "The tree lacks branch lengths, or has negative ones. Give each branch a length, or "
            "fit them with Likelihood(model).fit(alignment, tree)."
        )
    return tree


@dataclass(frozen=True)
class LikelihoodProblem(Problem):
    """`start` holds coordinates from which fitting begins."""

    alignment: Alignment
    parts: tuple[Part, ...]
    patterns: tuple[Patterns, ...]
    given_lengths: bool = False
    start: np.ndarray | None = None

    @classmethod
    def of(
        cls, alignment: Alignment, parts: tuple[Part, ...], given_lengths: bool = False
    ) -> "LikelihoodProblem":
        patterns = tuple(Patterns.of(alignment.states, part) for part in parts)
        return cls(alignment, parts, patterns, given_lengths)

    def with_states(self, states: np.ndarray) -> "LikelihoodProblem":
        """The same models and starting values for simulated data."""
        return replace(self.of(self.alignment.with_states(states), self.parts), start=self.start)

    def workspace(
        self,
        weights: np.ndarray,
        check: Callable[[], None] = lambda: None,
        constraint: Tree | None = None,
    ) -> Workspace:
        splits = set() if constraint is None else constraint.splits()
        space = Workspace(self.parts, self.patterns, weights, check, splits)
        if self.start is not None:
            space.memory.coordinates[:] = self.start
        return space

    def fitted(
        self, tree: Tree, weights: np.ndarray, check: Callable[[], None] = lambda: None
    ) -> Workspace:
        space = self.workspace(weights, check)
        space.set_tree(
            require_lengths(tree) if self.given_lengths else tree, as_given=self.given_lengths
        )
        fit(space, PRECISE)
        return space

    def supported_tree(self, space: Workspace) -> Tree:
        """The tree without inner branches that have no length to speak of."""
        return space.tree(self.alignment.taxa, min(_NO_CHANGE / max(space.sizes.sum(), 1), 1e-5))

    def result(self, space: Workspace, collapse: bool = False) -> SearchResult:
        tree = self.supported_tree(space) if collapse else space.tree(self.alignment.taxa)
        return SearchResult((tree,), space.score(), space.fitted_model())

    def score(self, tree: Tree, weights: np.ndarray) -> float:
        return self.fitted(tree, weights).score()

    def for_replicates(self, effort: Effort) -> "LikelihoodProblem":
        space = self.workspace(self.alignment.weights, effort.check)
        space.set_tree(self.starting_tree(self.alignment.weights, effort.rng, effort.constraint))
        fit(space, QUICK)
        return replace(self, start=space.state().coordinates)

    def starting_tree(
        self, weights: np.ndarray, rng: np.random.Generator, constraint: Tree | None
    ) -> Tree:
        from phylo.parsimony import Parsimony

        return Parsimony().prepare(self.alignment).starting_tree(weights, rng, constraint)

    def best(self, weights: np.ndarray, effort: Effort) -> Workspace:
        """A workspace that holds the best binary tree found."""
        if effort.thorough:
            state = _thorough(_Attempt(self, weights, effort.constraint), effort)
        space = self.workspace(weights, effort.check, effort.constraint)
        if effort.thorough:
            space.restore(state)
        else:
            space.set_tree(self.starting_tree(weights, effort.rng, effort.constraint))
        ascend(space, PRECISE if effort.thorough else QUICK if effort.ties else QUICK / 10)
        return space

    def search(self, weights: np.ndarray, effort: Effort) -> SearchResult:
        return self.result(self.best(weights, effort), collapse=True)


@dataclass(frozen=True)
class _Attempt:
    """Odd attempts go on from the best tree so far; the others start afresh."""

    problem: LikelihoodProblem
    weights: np.ndarray
    constraint: Tree | None
    best: State | None = None

    def __call__(self, block: Block) -> Arrays:
        return self.once(block.start, block.draws[0], block.stop_if_cancelled)

    def once(self, number: int, rng: np.random.Generator, check: Callable[[], None]) -> Arrays:
        space = self.problem.workspace(self.weights, check, self.constraint)
        if self.best is not None:
            space.restore(self.best)
        if self.best is None or number % 2 == 0:
            space.set_tree(self.problem.starting_tree(self.weights, rng, self.constraint))
            ascend(space, QUICK)
        score = space.score()
        for _ in range(0 if self.best is None else _RATCHETS_PER_ATTEMPT):
            score = ratchet(space, score, rng)
        found = space.state()._asdict() | {"score": np.array(fit(space, QUICK / 10))}
        return {name: array[None] for name, array in found.items()}


def _thorough(attempt: _Attempt, effort: Effort) -> State:
    """Rounds of attempts, until one round gains nothing, or two if starts have disagreed."""
    best_score, idle, patience = -np.inf, 0, 1
    for number in range(max(2, min(20, 2000 // attempt.problem.alignment.n_taxa))):
        draws = Draws(Streams(), _ATTEMPTS_PER_ROUND, int(effort.rng.integers(2**63)))
        if effort.options is None:
            streams = enumerate(draws.between(0, draws.count))
            each = [attempt.once(i, rng, effort.check) for i, rng in streams]
            found = {name: np.concatenate([one[name] for one in each]) for name in each[0]}
        else:
            found = run(Job(f"search round {number + 1}", attempt, draws, 1), effort.options)
        scores, top = found["score"], int(found["score"].argmax())
        patience = 2 if np.ptp(scores) > _SAME_SCORE else patience
        idle = 0 if scores[top] > best_score + _SAME_SCORE else idle + 1
        if scores[top] > best_score:
            best_score = scores[top]
            attempt = replace(attempt, best=State(*(found[name][top] for name in State._fields)))
        if idle >= patience:
            break
    assert attempt.best is not None
    return attempt.best
