"""Searching and scoring, and the checked inputs that every analysis starts from."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from fwerbayes.errors import InputError, listing
from fwerbayes.resampling import RunKeywords, RunOptions
from phylo.alignment import Alignment
from phylo.constraints import Constraint
from phylo.criterion import Criterion, Effort, Problem, SearchResult
from phylo.formats import as_tree, read_alignment
from phylo.parsimony import Parsimony
from phylo.tree import Tree


@dataclass(frozen=True, repr=False)
class TreeBuilder:
    """Your own way to build a tree, as a criterion.

    Parameters
    ----------
    build : callable
        ``build(alignment, weights)`` returns anything that `read_tree` takes, or a pair of that and
        a score. A function of the alignment alone gets the resampled columns.
    higher_is_better : bool
        The direction of the score.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> builder = phylo.TreeBuilder(lambda data: phylo.search(data, phylo.Distance()).tree)
    >>> phylo.bootstrap(alignment, builder, n_resamples=5).n_resamples
    5
    """

    build: Callable[..., Any]
    higher_is_better: bool = False

    def prepare(self, alignment: Alignment) -> Problem:
        return _Built(alignment, self.build)

    def __repr__(self) -> str:
        return getattr(self.build, "__name__", type(self.build).__name__)


@dataclass(frozen=True)
class _Built(Problem):
    alignment: Alignment
    build: Callable[..., Any]

    def _call(self, alignment: Alignment, weights: np.ndarray) -> Any:
        import inspect

        try:
            inspect.signature(self.build).bind(alignment, weights)
        except TypeError:
            if (weights % 1).any():
                raise InputError(
                    "This analysis has fractional site weights. Give a tree builder that takes "
                    "two arguments, the alignment and the weights."
                ) from None
            sites = np.repeat(np.arange(weights.size), weights.astype(np.intp))
            return self.build(replace(alignment.select_sites(sites), weights=np.ones(sites.size)))
        return self.build(alignment, weights)

    def search(self, weights: np.ndarray, effort: Effort) -> SearchResult:
        if effort.constraint is not None:
            raise InputError("A tree builder cannot honour a constraint. Use another criterion.")
        taxa = self.alignment.taxa
        # Shuffled rows keep a builder that breaks ties by position from inventing support.
        shuffled = self.alignment.select_taxa(taxa[i] for i in effort.rng.permutation(len(taxa)))
        built = self._call(shuffled, weights)
        tree, value = built if isinstance(built, tuple) and len(built) == 2 else (built, math.nan)
        return SearchResult((as_tree(tree, taxa),), float(value))

    def score(self, tree: Tree, weights: np.ndarray) -> float:
        raise InputError("A tree builder cannot score a given tree. Use another criterion.")


def as_criterion(criterion: Any) -> Criterion:
    """Parsimony for None, and a `TreeBuilder` for a function."""
    if criterion is None:
        return Parsimony()
    if isinstance(criterion, type) and hasattr(criterion, "prepare"):
        criterion = criterion()
    if isinstance(criterion, Criterion):
        return criterion
    if callable(criterion):
        return TreeBuilder(criterion)
    raise InputError(
        f"criterion={criterion!r} is not allowed. Give Parsimony(), Likelihood(model), "
        "Distance(model), or a function that builds a tree from an alignment and site weights."
    )


def analysable(alignment: Any, partitions: Any = None, *, allow_empty: bool = False) -> Alignment:
    """Whatever a user gave as an alignment, checked, with its taxa sorted by name.

    A taxon with no data fits anywhere, so no branch could have support. That is refused unless
    the tree is given, which `allow_empty` says.
    """
    data = read_alignment(alignment, partitions)
    if data.unsupported:
        raise InputError(
            f"The alignment's file asks for {'; '.join(data.unsupported)}, which no analysis here "
            "can honour. Remove that from the file."
        )
    if data.n_taxa < 3:
        raise InputError(f"The alignment has {data.n_taxa} taxa. A tree needs at least 3.")
    if not data.weights.any():
        raise InputError("Every site of the alignment is excluded. Include some.")
    empty = (data.missing | (data.weights == 0)).all(axis=1)
    if empty.any() and not (empty.all() or allow_empty):
        raise InputError(
            f"These taxa have no data at any included site: {listing(compress(data.taxa, empty))}. "
            "They fit anywhere in a tree. Leave them out with alignment.select_taxa(names)."
        )
    return data.sorted_by_name()


def as_constraint(constraint: Any, taxa: tuple[str, ...], without: Any = None) -> Constraint | None:
    """From a tree of some or all taxa, a clade's names, or a list of clades."""
    if constraint is None and without is None:
        return None
    if isinstance(constraint, Collection | None) and not isinstance(constraint, str):
        items = [] if constraint is None else list(constraint)
        one = constraint is not None and all(isinstance(item, str) for item in items)
        found = Constraint.of_clades([items] if one else items, taxa)
    else:
        found = Constraint.of_backbone(as_tree(constraint), taxa)
    return found if without is None else found.lacking(without, taxa)


def site_weights(alignment: Alignment, weights: ArrayLike | None) -> np.ndarray:
    """A user's weights, times the alignment's own."""
    if weights is None:
        return alignment.weights
    try:
        values = np.asarray(weights, np.float64)
    except (TypeError, ValueError):
        values = np.array(math.nan)
    if values.shape != (alignment.n_sites,) or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(
            f"weights must be {alignment.n_sites} finite numbers of at least 0, one for each site."
        )
    return np.asarray(values * alignment.weights)


def thorough_effort(options: RunOptions, constraint: Constraint | None = None) -> Effort:
    """The effort for a search that is made once, outside the runner."""
    unsaved = replace(options, checkpoint=None, shard=None, executor=None)
    return Effort(
        np.random.default_rng(options.seed), thorough=True, constraint=constraint, options=unsaved
    )


def for_replicates(
    problem: Problem, options: RunOptions, constraint: Constraint | None = None
) -> Problem:
    """The problem, ready for many quick searches."""
    return problem.for_replicates(replace(thorough_effort(options, constraint), thorough=False))


def block_size(data: Alignment) -> int:
    """Replicates in a block: fewer for larger data, and a divisor of 100."""
    size = data.n_taxa * (data.n_sites + 20 * data.n_taxa)
    return 10 if size < 300_000 else 4 if size < 3_000_000 else 1


def search(
    alignment: Any,
    criterion: Any = None,
    *,
    constraint: Any = None,
    without: Iterable[str] | None = None,
    weights: ArrayLike | None = None,
    **options: Unpack[RunKeywords],
) -> SearchResult:
    """Find the best tree.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    criterion : Parsimony, Likelihood, Distance or callable, optional
        How trees are judged; parsimony by default. A function is wrapped in `TreeBuilder`.
    constraint : tree, list of str or list of lists, optional
        What each tree must have: a clade, several, or the splits of a tree. Taxa that such a tree
        lacks may go anywhere.
    without : list of str, optional
        A clade that the tree must lack. The score that this costs is the clade's Bremer support.
    weights : array_like, optional
        A number of at least 0 for each site; it may be fractional.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    SearchResult
        With `tree`, `trees` and `score`.

    References
    ----------
    Bremer (1994). Branch support and tree stability. Cladistics 10: 295-304.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> best = phylo.search(alignment)
    >>> phylo.search(alignment, without=["Ash", "Birch"]).score > best.score
    True
    """
    settings, data = RunOptions.of(**options), analysable(alignment)
    effort = thorough_effort(settings, as_constraint(constraint, data.taxa, without))
    effort = replace(effort, options=settings)  # Alone, a search may use the checkpoint too.
    return as_criterion(criterion).prepare(data).search(site_weights(data, weights), effort)


def score(
    alignment: Any, tree: Any, criterion: Any = None, *, weights: ArrayLike | None = None
) -> float:
    """The score of a given tree.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    tree : Tree, path or str
        Of the alignment's taxa. A polytomy counts as one ancestor.
    criterion : Parsimony, Likelihood, Distance or callable, optional
        How trees are judged; parsimony by default. A function is wrapped in `TreeBuilder`.
    weights : array_like, optional
        A number of at least 0 for each site; it may be fractional.

    Returns
    -------
    float
        Its length under parsimony or distances, or its log-likelihood.

    Examples
    --------
    >>> import phylo
    >>> phylo.score({"A": "AA", "B": "AA", "C": "CA", "D": "CG"}, "((A,C),B,D);")
    3.0
    """
    data = analysable(alignment, allow_empty=True)
    problem = as_criterion(criterion).prepare(data)
    return problem.score(as_tree(tree, data.taxa), site_weights(data, weights))
