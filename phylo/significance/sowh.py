"""The SOWH test: is a null tree worse than the favoured one by more than chance allows?"""

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from fwerbayes.errors import check_choice, check_count
from fwerbayes.resampling import (
    Arrays,
    Block,
    Draws,
    Job,
    NullDistribution,
    RunKeywords,
    RunOptions,
    Streams,
    run,
)
from phylo.formats import as_tree
from phylo.inference import analysable, as_constraint, block_size, thorough_effort
from phylo.likelihood.ascent import ascend
from phylo.likelihood.criterion import LikelihoodProblem, as_likelihood
from phylo.likelihood.fitting import fit
from phylo.likelihood.simulation import Process
from phylo.likelihood.workspace import State, Workspace
from phylo.significance.result import TestResult
from phylo.tree import Tree, compatible

# Replicates are fitted to this much log-likelihood, so smaller differences are ties.
_TOLERANCE = 0.01


@dataclass(frozen=True)
class _Replicates:
    """Draw 0 is the observed data, at the effort of the others.

    `null` is the constraint of a search if `alternative` is None, and else a fixed tree.
    """

    problem: LikelihoodProblem
    process: Process
    null: Tree
    null_fit: State
    alternative: Tree | None

    def __call__(self, block: Block) -> Arrays:
        differences = []
        for number, rng in enumerate(block.draws, block.start):
            problem = self.problem
            if number:
                problem = problem.with_states(self.process.replicate(problem.alignment, rng))
            space = problem.workspace(problem.alignment.weights, block.stop_if_cancelled, self.null)
            if self.alternative is None:
                differences.append(self._searched(problem, space, rng))
                continue
            scores = []
            for tree in self.null, self.alternative:
                space.set_tree(tree)
                scores.append(fit(space, _TOLERANCE / 2))
            differences.append(scores[1] - scores[0])
        return {"difference": np.array(differences)}

    def _searched(
        self, problem: LikelihoodProblem, space: Workspace, rng: np.random.Generator
    ) -> float:
        """The free search starts twice: from the best null tree, and afresh."""
        needed = self.null.splits()
        space.restore(self.null_fit)
        null = best = ascend(space, _TOLERANCE)
        space.drop_constraint()
        seen = [space.splits()]
        for fresh in False, True:
            if fresh:
                start = problem.starting_tree(problem.alignment.weights, rng, None)
                if start.splits() in seen:
                    continue
                space.set_tree(start)
            score = ascend(space, _TOLERANCE, fitted=not fresh)
            seen.append(space.splits())
            best = max(best, score)
            if needed <= seen[-1]:
                null = max(null, score)
        return best - null


def sowh_test(
    alignment: Any,
    null_tree: Any,
    criterion: Any = None,
    *,
    alternative_tree: Any = None,
    n_resamples: int = 1000,
    disputed: str = "zero",
    **options: Unpack[RunKeywords],
) -> TestResult:
    """Test a null tree by simulating data on it (Swofford, Olsen, Waddell and Hillis 1996).

    null_tree: a tree, whose polytomies are resolved as suits the data; or a clade, or clades.
    criterion: a `Likelihood` or a model; GTR+G for DNA by default.
    alternative_tree: give it only if it was chosen before the data were seen; both topologies
        are then fixed. Without it the favoured tree is searched for, afresh in each replicate.
    disputed: the null tree's branches that the favoured tree contradicts have "zero" length in
        the simulation (Susko 2014), or their "fitted" length, which can reject too often.
    """
    settings, data = RunOptions.of(**options), analysable(alignment)
    check_choice("disputed", disputed, ("zero", "fitted"))
    draws = Draws(Streams(), check_count("n_resamples", n_resamples, 2), settings.seed)
    criterion = as_likelihood(criterion)
    problem, weights = criterion.prepare(data), data.weights
    null = as_constraint(null_tree, data.taxa) or as_tree(null_tree, data.taxa)
    alternative = None if alternative_tree is None else as_tree(alternative_tree, data.taxa)

    if alternative is None:
        null_space = problem.best(weights, thorough_effort(settings, null))
        favoured = problem.search(weights, thorough_effort(settings))
    else:
        null_space = problem.fitted(null, weights)
        favoured = problem.result(problem.fitted(alternative, weights))
    null_fit, state = problem.result(null_space), null_space.state()
    favoured_splits = favoured.tree.splits()
    contradicted = [not compatible(s, favoured_splits) for s in null_fit.tree.node_splits()]
    if alternative is None and (not any(contradicted) or null_fit.score > favoured.score):
        favoured = null_fit = max(null_fit, favoured, key=lambda found: found.score)
        contradicted = [False] * null_fit.tree.n_nodes
    source = null_fit
    if disputed == "zero" and any(contradicted):
        source = problem.result(problem.fitted(null_fit.tree.collapsed(contradicted), weights))

    process = Process.of(source.tree, source.model.parts)
    task = _Replicates(replace(problem, start=state.coordinates), process, null, state, alternative)
    differences = run(Job("SOWH", task, draws, block_size(data)), settings)["difference"]
    return TestResult.from_null(
        "SOWH test" if alternative is None else "SOWH test of two trees fixed in advance",
        "log-likelihood difference",
        NullDistribution(differences, slack=_TOLERANCE),
        statistic=favoured.score - null_fit.score,
        details={
            "criterion": repr(criterion),
            "null_score": null_fit.score,
            "best_score": favoured.score,
            "null_tree": null_fit.tree,
            "best_tree": favoured.tree,
            "generating_tree": source.tree,
            "generating_model": source.model,
        },
        notes=("The test trusts the model: a poor one makes it reject too often.",),
    )
