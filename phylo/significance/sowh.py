"""The SOWH test: is a null tree worse than the favoured one by more than chance allows?"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from fwerbayes.errors import InputError, check_choice
from fwerbayes.resampling import (
    Arrays,
    Block,
    Job,
    NullDistribution,
    RunKeywords,
    RunOptions,
    run,
)
from phylo.clades import compatible
from phylo.constraints import Constraint
from phylo.formats import as_tree
from phylo.inputs import analysable, as_constraint
from phylo.likelihood.criterion import LikelihoodProblem, as_likelihood
from phylo.likelihood.fitting import fit
from phylo.likelihood.paired_search import cost_of_constraint
from phylo.likelihood.process import Process
from phylo.likelihood.workspace import State
from phylo.runs import block_size, draws_with_observed, thorough_effort
from phylo.significance.result import TestResult
from phylo.tree import Tree

# Replicates are fitted to this much log-likelihood, so smaller differences are ties.
_TOLERANCE = 0.01


@dataclass(frozen=True)
class _Replicates:
    """Draw 0 is the observed data, at the effort of the others.

    `hypotheses` is the constraint of a search, or the null and the alternative as fixed trees.
    """

    problem: LikelihoodProblem
    process: Process
    hypotheses: Constraint | tuple[Tree, Tree]
    null_fit: State

    def __call__(self, block: Block) -> Arrays:
        differences = []
        for number, rng in enumerate(block.draws, block.start):
            problem = self.problem
            if number:
                problem = problem.with_states(self.process.replicate(problem.alignment, rng))
            differences.append(self._difference(problem, rng, block))
        return {"difference": np.array(differences)}

    def _difference(
        self, problem: LikelihoodProblem, rng: np.random.Generator, block: Block
    ) -> float:
        weights, check = problem.alignment.weights, block.stop_if_cancelled
        if isinstance(self.hypotheses, Constraint):
            space = problem.workspace(weights, check, self.hypotheses)
            space.restore(self.null_fit)
            return cost_of_constraint(problem, space, rng, _TOLERANCE)
        space, scores = problem.workspace(weights, check), []
        for tree in self.hypotheses:
            space.set_tree(tree)
            scores.append(fit(space, _TOLERANCE / 2))
        return scores[1] - scores[0]


def _hypotheses(
    taxa: tuple[str, ...], null_tree: Any, without: Any, alternative_tree: Any
) -> Constraint | tuple[Tree, Tree]:
    null = as_constraint(null_tree, taxa, without)
    if null is None:
        raise InputError("There is no null hypothesis. Give null_tree, or a clade as `without`.")
    if alternative_tree is None:
        if not null.clades and not null.without:
            raise InputError(
                "Every tree meets this null hypothesis. Give a clade of two or more taxa that "
                "leaves two out."
            )
        return null
    if null.without or null.listed.bit_count() < len(taxa):
        raise InputError(
            "With alternative_tree both topologies are fixed, so the null must be a tree of all "
            "taxa. Give one, or leave alternative_tree out."
        )
    return Tree.from_splits(taxa, null.clades), as_tree(alternative_tree, taxa)


def sowh_test(
    alignment: Any,
    null_tree: Any = None,
    criterion: Any = None,
    *,
    without: Iterable[str] | None = None,
    alternative_tree: Any = None,
    n_resamples: int = 1000,
    disputed: str = "zero",
    **options: Unpack[RunKeywords],
) -> TestResult:
    """Test a null tree by simulating data on it: the Swofford-Olsen-Waddell-Hillis test.

    Each replicate has the alignment's missing cells. It is searched equally hard with and without
    the constraint, and each search also starts from the other's tree. The test trusts the model.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    null_tree : tree, list of str or list of lists, optional
        A clade, several, or a tree. Its polytomies are resolved, and any taxa that it lacks are
        placed, as suits the data.
    criterion : Likelihood or model, optional
        By default the partition file's models, or else GTR+G, LG+G or Mkv+G by datatype.
    without : list of str, optional
        A clade that the null tree lacks. A small p-value then supports the clade.
    alternative_tree : Tree, path or str, optional
        Give it only if it was chosen before the data were seen; both topologies are then fixed.
    n_resamples : int
        How many data sets are compared, the observed one included.
    disputed : {"zero", "fitted"}
        The length, in the simulation, of the null tree's branches that the favoured tree
        contradicts. Their fitted length is the original test's, and can reject too often.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    TestResult
        The statistic is the favoured tree's log-likelihood less the null's. It also has
        `null_tree`, `best_tree`, `null_score`, `best_score`, `generating_tree` and
        `generating_model`.

    References
    ----------
    Goldman, Anderson and Rodrigo (2000). Likelihood-based tests of topologies in phylogenetics.
    Systematic Biology 49: 652-670.

    Susko (2014). Tests for two trees using likelihood methods. Molecular Biology and Evolution 31:
    1029-1039.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> phylo.sowh_test(alignment, ["Ash", "Elm"], "K80", n_resamples=20).pvalue
    0.05
    """
    settings, data = RunOptions.of(**options), analysable(alignment)
    check_choice("disputed", disputed, ("zero", "fitted"))
    draws = draws_with_observed(n_resamples, settings)
    criterion = as_likelihood(criterion)
    problem, weights = criterion.prepare(data), data.weights
    hypotheses = _hypotheses(data.taxa, null_tree, without, alternative_tree)
    searched = isinstance(hypotheses, Constraint)

    if isinstance(hypotheses, Constraint):
        null_space = problem.best(weights, thorough_effort(settings, hypotheses))
        favoured = problem.search(weights, thorough_effort(settings))
    else:
        null_space = problem.fitted(hypotheses[0], weights)
        favoured = problem.result(problem.fitted(hypotheses[1], weights))
    null_fit, state = problem.result(null_space), null_space.state()
    favoured_splits = favoured.tree.splits()
    contradicted = [not compatible(s, favoured_splits) for s in null_fit.tree.node_splits()]
    if searched and (not any(contradicted) or null_fit.score > favoured.score):
        favoured = null_fit = max(null_fit, favoured, key=lambda found: found.score)
        contradicted = [False] * null_fit.tree.n_nodes
    source = null_fit
    if disputed == "zero" and any(contradicted):
        source = problem.result(problem.fitted(null_fit.tree.collapsed(contradicted), weights))

    process = Process.of(source.tree, source.model.parts)
    task = _Replicates(replace(problem, start=state.coordinates), process, hypotheses, state)
    differences = run(Job("SOWH", task, draws, block_size(data)), settings)["difference"]
    return TestResult.from_null(
        "SOWH test" if searched else "SOWH test of two trees fixed in advance",
        "log-likelihood difference",
        NullDistribution(differences, slack=_TOLERANCE),
        statistic=favoured.score - null_fit.score,
        details={
            "criterion": repr(criterion),
            **({"constant_sites_left_out": dropped} if (dropped := problem.n_left_out()) else {}),
            "null_score": null_fit.score,
            "best_score": favoured.score,
            "null_tree": null_fit.tree,
            "best_tree": favoured.tree,
            "generating_tree": source.tree,
            "generating_model": source.model,
        },
        notes=("The test trusts the model: a poor one makes it reject too often.",),
    )
