"""A user's own function that builds trees, as a criterion."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwerbayes.errors import InputError
from phylo.alignment import Alignment
from phylo.criterion import Effort, Problem, SearchResult
from phylo.formats import as_tree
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
