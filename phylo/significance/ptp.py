"""The permutation tail probability test (Archie 1989; Faith and Cranston 1991)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from fwerbayes.resampling import Arrays, Block, Job, RunKeywords, RunOptions, run
from phylo.alignment import Alignment
from phylo.criterion import Criterion, Effort
from phylo.inputs import analysable, as_criterion
from phylo.runs import block_size, draws_with_observed, thorough_effort
from phylo.significance.result import TestResult
from phylo.significance.scores import checked_score, null_of
from phylo.taxa import taxon_numbers


@dataclass(frozen=True)
class _Permuted:
    """Draw 0 is the observed data. `movable` is (sites, taxa)."""

    data: Alignment
    criterion: Criterion
    movable: np.ndarray

    def states(self, rng: np.random.Generator) -> np.ndarray:
        """Each site's movable cells in a random order."""
        columns, counts = self.data.states.T.copy(), self.movable.sum(axis=1)
        for count in np.unique(counts[counts > 1]):
            cells = self.movable & (counts == count)[:, None]
            columns[cells] = rng.permuted(columns[cells].reshape(-1, count), axis=1).ravel()
        return columns.T

    def __call__(self, block: Block) -> Arrays:
        scores = []
        for number, rng in enumerate(block.draws, block.start):
            data = self.data.with_states(self.states(rng)) if number else self.data
            effort = Effort(rng, ties=False, check=block.stop_if_cancelled)
            effort.check()
            scores.append(checked_score(self.criterion.prepare(data).search(data.weights, effort)))
        return {"score": np.array(scores)}


def ptp_test(
    alignment: Any,
    criterion: Any = None,
    *,
    n_resamples: int = 1000,
    outgroup: Iterable[str] | str = (),
    **options: Unpack[RunKeywords],
) -> TestResult:
    """Is the best tree better than for data whose sites are each shuffled among the taxa?

    Missing cells stay in place. One close pair of taxa is enough to make the test significant.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    criterion : Parsimony, Likelihood, Distance or callable, optional
        How trees are judged; parsimony by default. A function is wrapped in `TreeBuilder`.
    n_resamples : int
        How many data sets are compared, the observed one included.
    outgroup : str or list of str
        Taxa whose cells stay in place too.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    TestResult
        The statistic is the best tree's score.

    References
    ----------
    Archie (1989). A randomization test for phylogenetic information in systematic data. Systematic
    Zoology 38: 239-252.

    Faith and Cranston (1991). Could a cladogram this short have arisen by chance alone? Cladistics
    7: 1-28.

    Examples
    --------
    >>> import phylo
    >>> genes = phylo.concatenate("data/phylo/genes/*.fasta")
    >>> phylo.ptp_test(genes, n_resamples=20).pvalue
    0.05
    """
    settings, data = RunOptions.of(**options), analysable(alignment)
    draws = draws_with_observed(n_resamples, settings)
    criterion = as_criterion(criterion)
    problem = criterion.prepare(data)
    movable = ~data.missing & problem.informative() & (data.weights > 0)
    movable[taxon_numbers(outgroup, data.taxa)] = False
    best = problem.search(data.weights, replace(thorough_effort(settings), ties=False))
    statistic = checked_score(best)
    task = _Permuted(data, criterion, np.ascontiguousarray(movable.T))
    scores = run(Job("PTP", task, draws, block_size(data)), settings)["score"]
    return TestResult.from_null(
        "Permutation tail probability test",
        "score" if criterion.higher_is_better else "tree length",
        null_of(scores if criterion.higher_is_better else -scores, statistic),
        statistic=statistic,
        null_distribution=scores,
        details={"criterion": repr(criterion)},
        notes=("A small p-value shows some structure, such as one close pair; not a good tree.",),
    )
