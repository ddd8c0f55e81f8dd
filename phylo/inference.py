"""The best tree, and the score of a given one."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

from numpy.typing import ArrayLike

from fwerbayes.resampling import RunKeywords, RunOptions
from phylo.criterion import SearchResult
from phylo.formats import as_tree
from phylo.inputs import analysable, as_constraint, as_criterion, site_weights
from phylo.runs import thorough_effort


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

    References
    ----------
    Fitch (1971). Toward defining the course of evolution: minimum change for a specific tree
    topology. Systematic Zoology 20: 406-416.

    Felsenstein (1981). Evolutionary trees from DNA sequences: a maximum likelihood approach.
    Journal of Molecular Evolution 17: 368-376.

    Pauplin (2000). Direct calculation of a tree length using a distance matrix. Journal of
    Molecular Evolution 51: 41-47.

    Examples
    --------
    >>> import phylo
    >>> phylo.score({"A": "AA", "B": "AA", "C": "CA", "D": "CG"}, "((A,C),B,D);")
    3.0
    """
    data = analysable(alignment, allow_empty=True)
    problem = as_criterion(criterion).prepare(data)
    return problem.score(as_tree(tree, data.taxa), site_weights(data, weights))
