"""Maximum likelihood as a criterion."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fwerbayes.errors import InputError, check_choice
from phylo.alignment import Alignment
from phylo.constraints import Constraint
from phylo.criterion import Effort, Problem, SearchResult, never_cancelled
from phylo.formats import as_tree
from phylo.inputs import analysable
from phylo.likelihood.assignment import assign, checked_models
from phylo.likelihood.fitting import fit_fully, seek_other_maxima
from phylo.likelihood.hill_climbing import hill_climb, rapid_climb
from phylo.likelihood.kernels.memory import MAX_LENGTH
from phylo.likelihood.models import Model
from phylo.likelihood.parts import Part, Patterns
from phylo.likelihood.site_models import SiteModels
from phylo.likelihood.thorough import search_thoroughly
from phylo.likelihood.workspace import State, Workspace
from phylo.parsimony import Parsimony
from phylo.parsimony.criterion import ParsimonyProblem
from phylo.tree import Tree

# Fitting stops when a round gains less log-likelihood than this.
PRECISE, QUICK = 2e-4, 0.1
# An inner branch is collapsed if it expects fewer changes than this in the whole alignment.
_NO_CHANGE = 0.01
_IMPLAUSIBLE_LENGTH = 2 * MAX_LENGTH  # No fit gives more, even where two branches have merged.


@dataclass(frozen=True, repr=False)
class Likelihood:
    """Judge trees by their log-likelihood, with branch lengths and parameters fitted.

    Each partition has its own parameters and rate. They share the branch lengths.

    Parameters
    ----------
    model : str, path, dict or result, optional
        A string such as "GTR+I+G", "TIM2+R3", "JTT+G", "matrix.dat+G" or "Mkv"; a dict of these by
        charset or datatype; a selection; or the `model` of an earlier result, whose values then
        stay fixed. By default the partition file's models, or else GTR+G for DNA, LG+G for proteins
        and Mkv+G for morphology.
    lengths : {"fitted", "given"}
        Whether a given tree is scored with its own branch lengths.

    References
    ----------
    Felsenstein (1981). Evolutionary trees from DNA sequences: a maximum likelihood approach.
    Journal of Molecular Evolution 17: 368-376.

    Yang (1995). A space-time process model for the evolution of DNA sequences. Genetics 139:
    993-1005.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> best = phylo.search(alignment, phylo.Likelihood("K80+G"))
    >>> sorted(best.model.parameters)
    ['alpha', 'kappa']
    """

    model: Any = None
    lengths: str = "fitted"

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", checked_models(self.model))
        check_choice("lengths", self.lengths, ("fitted", "given"))

    @property
    def higher_is_better(self) -> bool:
        """True: the score is a log-likelihood."""
        return True

    def prepare(self, alignment: Alignment) -> "LikelihoodProblem":
        return LikelihoodProblem.of(
            alignment, assign(alignment, self.model), self.lengths == "given"
        )

    def for_sites(self, alignment: Alignment, kept: np.ndarray) -> "Likelihood":
        """For just the sites of a mask, which may lack a charset or datatype that `model` names."""
        alike = isinstance(self.model, Model) and alignment.datatype != "mixed"
        if self.model is None or alike or kept.all():
            return self
        parts = assign(alignment.partitioned([]), self.model)
        return replace(self, model=SiteModels(parts, alignment.n_sites).of_sites(kept))

    def fit(self, alignment: Any, tree: Any) -> SearchResult:
        """Fit the branch lengths and the model on a given topology.

        Parameters
        ----------
        alignment : Alignment, path or dict
            Anything that `read_alignment` takes.
        tree : Tree, path or str
            Anything that `read_tree` takes.

        Returns
        -------
        SearchResult
            With `tree`, `model` and `score`.

        Examples
        --------
        >>> import phylo
        >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
        >>> fit = phylo.Likelihood("K80").fit(alignment, "data/phylo/species.nwk")
        >>> list(fit.model.parameters)
        ['kappa']
        """
        data = analysable(alignment, allow_empty=True)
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
    if lengths.max() > _IMPLAUSIBLE_LENGTH:
        warnings.warn(
            f"A branch of length {lengths.max():g} is taken as that many changes at each site. If "
            "the lengths are parsimony steps or times, fit them: Likelihood(model).fit(...).",
            stacklevel=3,
        )
    return tree


@dataclass(frozen=True)
class LikelihoodProblem(Problem):
    """Fitting begins at the coordinates `start`. `donor` is a good tree of these data."""

    alignment: Alignment
    parts: tuple[Part, ...]
    patterns: tuple[Patterns, ...]
    given_lengths: bool = False
    start: np.ndarray | None = None
    donor: State | None = None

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
        check: Callable[[], None] = never_cancelled,
        constraint: Constraint | None = None,
    ) -> Workspace:
        space = Workspace(self.parts, self.patterns, weights, check, constraint)
        if self.start is not None:
            space.memory.coordinates[:] = self.start
        return space

    def fitted(
        self, tree: Tree, weights: np.ndarray, check: Callable[[], None] = never_cancelled
    ) -> Workspace:
        space = self.workspace(weights, check)
        space.set_tree(
            require_lengths(tree) if self.given_lengths else tree, as_given=self.given_lengths
        )
        fit_fully(space, PRECISE)
        if seek_other_maxima(space):
            fit_fully(space, PRECISE)
        return space

    def supported_tree(self, space: Workspace) -> Tree:
        """The tree without inner branches that have no length to speak of."""
        return space.tree(self.alignment.taxa, min(_NO_CHANGE / max(space.sizes.sum(), 1), 1e-5))

    def result(self, space: Workspace, collapse: bool = False) -> SearchResult:
        tree = self.supported_tree(space) if collapse else space.tree(self.alignment.taxa)
        return SearchResult((tree,), space.score(), space.fitted_model())

    def score(self, tree: Tree, weights: np.ndarray) -> float:
        return self.fitted(tree, weights).score()

    def n_left_out(self) -> int:
        pairs = zip(self.parts, self.patterns, strict=True)
        return sum(own.n_left_out(part, self.alignment.weights) for part, own in pairs)

    def for_replicates(self, effort: Effort) -> "LikelihoodProblem":
        space = self.workspace(self.alignment.weights, effort.check, effort.constraint)
        space.set_tree(self.starting_tree(self.alignment.weights, effort.rng, effort.constraint))
        fit_fully(space, QUICK / 10)
        hill_climb(space, QUICK / 10, fitted=True)
        return replace(self, start=space.state().coordinates, donor=space.state())

    def starting_tree(
        self, weights: np.ndarray, rng: np.random.Generator, constraint: Constraint | None
    ) -> Tree:
        return self._parsimony.starting_tree(weights, rng, constraint)

    @cached_property
    def _parsimony(self) -> ParsimonyProblem:
        return Parsimony().prepare(self.alignment)

    def best(self, weights: np.ndarray, effort: Effort) -> Workspace:
        """A workspace that holds the best binary tree found."""
        if effort.thorough:
            space = search_thoroughly(self, weights, effort)
            fit_fully(space, PRECISE)
            hill_climb(space, PRECISE, fitted=True)
        else:
            space = self.workspace(weights, effort.check, effort.constraint)
            space.set_tree(self.starting_tree(weights, effort.rng, effort.constraint))
            if effort.scored or self.donor is None:
                hill_climb(space, QUICK if effort.ties else QUICK / 10)
            else:
                rapid_climb(space, self.donor)
        return space

    def search(self, weights: np.ndarray, effort: Effort) -> SearchResult:
        return self.result(self.best(weights, effort), collapse=True)
