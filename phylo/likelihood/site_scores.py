"""Log-likelihoods of each site under several trees: computed, or read from other programs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from fwerbayes.errors import InputError, read_text
from fwerbayes.resampling import Arrays, Block, Draws, Job, RunKeywords, RunOptions, Streams, run
from phylo.alignment import MAX_CELLS
from phylo.formats import as_trees
from phylo.inference import analysable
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


def _puzzle(words: list[str], n_trees: int, n_sites: int) -> np.ndarray:
    """A name and then a value for each site, for each tree."""
    return np.array(words).reshape(n_trees, n_sites + 1)[:, 1:].astype(np.float64)


def _paml(lines: list[list[str]], n_trees: int, n_sites: int, n_patterns: int) -> np.ndarray:
    """For each tree, lines of a pattern's number, count and log-likelihood."""
    rows = np.array([line[1:3] for line in lines if len(line) > 2], np.float64)
    counts, scores = rows.reshape(n_trees, n_patterns, 2).transpose(2, 0, 1)
    if counts[0].sum() != n_sites or n_trees * n_sites > MAX_CELLS:
        raise ValueError("the counts do not add up")
    return np.repeat(scores, counts[0].astype(np.intp), axis=1)


def _read(path: str | os.PathLike[str]) -> np.ndarray:
    lines = [line.split() for line in read_text(path).splitlines() if line.strip()]
    try:
        sizes = [int(word) for word in lines[0]]
        if len(sizes) == 3:
            return _paml(lines[1:], *sizes)
        n_trees, n_sites = sizes
        return _puzzle([word for line in lines[1:] for word in line], n_trees, n_sites)
    except (ValueError, IndexError):
        raise InputError(
            f"{path} is not a whole file of site log-likelihoods from IQ-TREE, RAxML, TREE-PUZZLE "
            "or PAML. If it is an alignment, give the trees to compare too."
        ) from None


def as_site_scores(source: Any) -> np.ndarray:
    """Log-likelihoods by (tree, site), from an array or a file."""
    try:
        table = np.asarray(
            _read(source) if isinstance(source, str | os.PathLike) else source, float
        )
    except (TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        table = np.empty(0)
    if table.ndim != 2 or not table.size or not np.isfinite(table).all():
        raise InputError(
            "Site log-likelihoods must be finite numbers, with a row for each tree and a column "
            "for each site. With an alignment, give the trees to compare too."
        )
    return table
