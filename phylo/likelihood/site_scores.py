"""Log-likelihoods of each site under several trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from fwerbayes.resampling import Arrays, Block, Draws, Job, RunKeywords, RunOptions, Streams, run
from phylo.formats import as_trees
from phylo.inputs import analysable
from phylo.likelihood.criterion import LikelihoodProblem, as_likelihood
from phylo.tree import Tree


@dataclass(frozen=True)
class _Fits:
    problem: LikelihoodProblem
    trees: Sequence[Tree]

    def __call__(self, block: Block) -> Arrays:
        problem = self.problem
        space = problem.fitted(
            self.trees[block.start], problem.alignment.weights, block.stop_if_cancelled
        )
        found = problem.result(space, collapse=True)
        shape = "" if problem.given_lengths else " ".join(map(hex, sorted(found.tree.splits())))
        return {"sites": found.model.site_log_likelihoods[None], "shape": np.array([shape])}


def fit_site_scores(
    problem: LikelihoodProblem, trees: Sequence[Tree], settings: RunOptions
) -> np.ndarray:
    """Trees that differ only in branches of no length get one row, not rows with other rounding."""
    draws = Draws(Streams(), len(trees), settings.seed)
    found = run(Job("trees", _Fits(problem, trees), draws, 1), settings)
    if problem.given_lengths:
        return found["sites"]
    best_first = np.argsort(-found["sites"] @ problem.alignment.weights, kind="stable")
    best = {found["shape"][row]: row for row in best_first[::-1]}
    return found["sites"][[best[shape] for shape in found["shape"]]]


def site_log_likelihoods(
    alignment: Any, trees: Any, criterion: Any = None, **options: Unpack[RunKeywords]
) -> np.ndarray:
    """The log-likelihood of each site under each of some trees.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    trees : path, str or list
        Anything that `read_trees` takes. Each gets its own fit.
    criterion : Likelihood or model, optional
        By default the partition file's models, or else GTR+G, LG+G or Mkv+G by datatype.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    ndarray, (trees, sites)
        Unweighted; 0 for a site that is left out.

    References
    ----------
    Felsenstein (1981). Evolutionary trees from DNA sequences: a maximum likelihood approach.
    Journal of Molecular Evolution 17: 368-376.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> phylo.site_log_likelihoods(alignment, "data/phylo/species.nwk", "JC").shape
    (1, 900)
    """
    data = analysable(alignment, allow_empty=True)
    problem = as_likelihood(criterion).prepare(data)
    return fit_site_scores(problem, as_trees(trees, data.taxa), RunOptions.of(**options))
