"""The protocol between a way to judge trees and everything that resamples."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from fwerbayes.resampling import RunOptions
from phylo.alignment import Alignment
from phylo.constraints import Constraint
from phylo.tree import Tree


def never_cancelled() -> None:
    pass


@dataclass(frozen=True)
class Effort:
    """How to search.

    rng: the source of all randomness, such as the order in which taxa are added.
    thorough: true for a result that is shown, false for one of many replicates.
    ties: false if only the score is wanted, so that any one best tree will do.
    constraint: what a result must have and lack.
    check: call it a few times a second; it raises once the run is cancelled.
    options: given only outside the runner, where a search may run jobs of its own with them.
    each_tie: false if only the consensus of equally good trees is wanted.
    scored: false if only the trees are wanted, so that the score may be rough.
    """

    rng: np.random.Generator
    _: KW_ONLY
    thorough: bool = False
    ties: bool = True
    constraint: Constraint | None = None
    check: Callable[[], None] = never_cancelled
    options: RunOptions | None = None
    each_tie: bool = True
    scored: bool = True

    @property
    def job_options(self) -> RunOptions:
        """For a search's own jobs. Inside the runner they get one worker."""
        return self.options or RunOptions.of(workers=1, progress=False)


@dataclass(frozen=True, repr=False)
class SearchResult:
    """The equally good trees that a search found, with unsupported branches collapsed.

    Attributes
    ----------
    trees : tuple of Tree
        `tree` is the first.
    score : float
        Their length, or log-likelihood.
    model : object
        Under likelihood, the fitted model, which can be given wherever a model can. It has
        `parameters`, `site_log_likelihoods`, and `n_left_out` for the sites that +ASC dropped.
    exact : bool
        Whether it is certain that no tree is better.
    shared : Tree or None
        The strict consensus of every equally good tree met, if not all of them were kept.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> best = phylo.search(alignment)
    >>> best.exact, best.consensus().has_clade(["Ash", "Birch"])
    (True, True)
    """

    trees: tuple[Tree, ...]
    score: float
    model: Any = None
    exact: bool = False
    shared: Tree | None = None

    @property
    def tree(self) -> Tree:
        """The first of the equally good trees."""
        return self.trees[0]

    def consensus(self) -> Tree:
        """The strict consensus of the equally good trees.

        Returns
        -------
        Tree
            Under parsimony it also lacks each branch that an equally good move removes.

        Examples
        --------
        >>> import phylo
        >>> best = phylo.search({"A": "AA", "B": "AC", "C": "CA", "D": "CC"})
        >>> len(best.trees), best.consensus().newick()
        (2, '(A,B,C,D);')
        """
        if self.shared is not None or len(self.trees) == 1:
            return self.shared or self.tree
        splits = set.intersection(*(tree.splits() for tree in self.trees))
        return Tree.from_splits(self.tree.taxa, sorted(splits))

    def __repr__(self) -> str:
        count = f"{len(self.trees)} equally good trees" if self.trees[1:] else "1 tree"
        model = "" if self.model is None else f", under {self.model!r}"
        return f"<SearchResult: score {self.score:.10g}{' (exact)' * self.exact}, {count}{model}>"


class Problem(ABC):
    """A criterion bound to one alignment. It is picklable, never changes, and threads share it.

    `weights` hold a number of at least 0 for each site, and may be fractional. They replace
    `alignment.weights`, which the caller has already multiplied in. Trees, given or returned,
    have the alignment's taxa in its order.
    """

    alignment: Alignment
    additive: ClassVar[bool] = True  # Whether a tree's score is a sum over the sites.

    @abstractmethod
    def search(self, weights: np.ndarray, effort: Effort) -> SearchResult:
        """The best trees for the weighted sites."""

    @abstractmethod
    def score(self, tree: Tree, weights: np.ndarray) -> float:
        """The score of a tree, which may be rooted and have polytomies."""

    def informative(self) -> np.ndarray:
        """Which sites can favour one tree over another."""
        return np.ones(self.alignment.n_sites, bool)

    def n_left_out(self) -> int:
        """How many included sites the criterion drops for being constant."""
        return 0

    def for_replicates(self, effort: Effort) -> "Problem":
        """Called once before many quick searches of resampled sites, to fit starting values."""
        return self


@runtime_checkable
class Criterion(Protocol):
    """A picklable description of how trees are judged, whose ``repr`` is shown in results."""

    @property
    def higher_is_better(self) -> bool: ...

    def prepare(self, alignment: Alignment) -> Problem:
        """Do what all searches of these data share, or refuse data that cannot be honoured.

        Tests that permute or simulate data call this for each replicate, so keep it cheap.
        """
        ...
