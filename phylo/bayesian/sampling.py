"""Markov chains over trees and models, run in rounds until their diagnostics are good."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from fwerbayes.errors import InputError, check_count, check_positive
from fwerbayes.resampling import Arrays, Draws, Job, RunKeywords, RunOptions, Streams, run, stream
from phylo.bayesian.chains import Segment
from phylo.bayesian.kernels.state import MOVES
from phylo.bayesian.priors import Priors
from phylo.bayesian.sample import MIN_ESS, Posterior
from phylo.inputs import analysable
from phylo.likelihood.assignment import assign
from phylo.likelihood.criterion import LikelihoodProblem, as_likelihood
from phylo.likelihood.parameters import Layout, named_estimates
from phylo.likelihood.site_models import SiteModels

MAX_CHAINS = 256
_WARM_UP, _FIRST_ROUND = 450, 500
_BURN_IN = 0.1  # Of the samples, beyond the warm-up.
_SAMPLED = ("parents", "lengths", "values", "totals")
# Stored nodes in a chain, past which every other sample is dropped.
_MOST_NODES = 4_000_000
# The default limit of sweeps, times the work of one: very roughly ten minutes for each chain.
_BUDGET = 1e11
_FEWEST_SWEEPS, _MOST_SWEEPS = 200, 200_000


class ConvergenceWarning(UserWarning):
    """The chains' diagnostics are not good, so the sample may misstate the posterior.

    Examples
    --------
    >>> import phylo
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=phylo.ConvergenceWarning):
    ...     trial = phylo.sample_posterior("data/phylo/species.fasta", "JC", max_sweeps=20)
    >>> trial.converged
    False
    """


@dataclass
class _Rounds:
    """The samples so far, and the task of the next round."""

    task: Segment
    layouts: list[Layout]
    n_chains: int
    settings: RunOptions
    n_rounds: int = 0
    n_sweeps: int = 0

    def __post_init__(self) -> None:
        self.samples: Arrays = {}

    def extend(self, n_sweeps: int) -> None:
        problem, task = self.task.problem, self.task
        most = min(max(_MOST_NODES // (2 * problem.alignment.n_taxa), 500), 10_000)
        while (self.n_sweeps + n_sweeps) // task.thinning > most:
            task = replace(task, thinning=2 * task.thinning)
            self.samples = {name: array[:, 1::2] for name, array in self.samples.items()}
        task = replace(task, n_samples=max(n_sweeps // task.thinning, 1))
        self.n_rounds += 1
        seed = int(stream(self.settings.seed, self.n_rounds).integers(2**63))
        draws = Draws(Streams(), self.n_chains, seed)
        found = run(Job(f"chains, round {self.n_rounds}", task, draws, 1), self.settings)
        for name in _SAMPLED:
            earlier = [self.samples[name]] if name in self.samples else []
            self.samples[name] = np.concatenate([*earlier, found.pop(name)], axis=1)
        self.task, self.n_sweeps = replace(task, resume=found), self.n_sweeps + n_sweeps

    def posterior(self, min_ess: float) -> Posterior:
        assert self.task.resume is not None
        problem, first = self.task.problem, int(_BURN_IN * self.samples["totals"].shape[1])
        parents, lengths, values, totals = (self.samples[name][:, first:] for name in _SAMPLED)
        traces = {"LnL": totals[..., 0], "TL": totals[..., 1]}
        traces |= named_estimates(problem.parts, self.layouts, values)
        counts = zip(MOVES, self.task.resume["resume counts"].sum(axis=0).tolist(), strict=True)
        acceptance = {move: accepted / tried for move, (tried, accepted) in counts if tried}
        model = SiteModels(problem.parts, problem.alignment.n_sites)
        taxa = problem.alignment.taxa
        return Posterior(
            taxa, parents, lengths, traces, model=model, min_ess=min_ess, acceptance=acceptance
        )


def _problem(alignment: Any, model: Any) -> LikelihoodProblem:
    """Frequencies that a search would count are sampled here."""
    data = analysable(alignment)
    parts = tuple(
        part.with_model(frequencies="estimated") if "frequencies" in part.model.unset else part
        for part in assign(data, as_likelihood(model).model)
    )
    return LikelihoodProblem.of(data, parts)


def sample_posterior(
    alignment: Any,
    model: Any = None,
    *,
    priors: Priors | None = None,
    n_chains: int = 4,
    min_ess: float = MIN_ESS,
    max_sweeps: int | None = None,
    prior_only: bool = False,
    **options: Unpack[RunKeywords],
) -> Posterior:
    """Sample topologies, branch lengths and model parameters by Markov chain Monte Carlo.

    Each chain starts on a parsimony tree of a random third of the sites. A sweep goes once around
    the tree with NNI, extending SPR and branch-length moves, and then proposes each part's
    parameters together with the tree length. Proposals are tuned in a warm-up of 450 sweeps, which
    is dropped with the first tenth of the samples. The chains run until the result is `converged`.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    model : str, dict or result, optional
        As for `Likelihood`. Values in braces stay fixed; frequencies that a search would count are
        sampled.
    priors : Priors, optional
        By default ``Priors()``.
    n_chains : int
        Each has a start of its own and none is heated, so trees that are far apart and about
        equally good show as chains that disagree.
    min_ess : float
        The effective sample size that each parameter must reach, over all chains.
    max_sweeps : int, optional
        Of each chain; there the run stops with a warning. By default it falls from 200,000 to 200
        as the data grow.
    prior_only : bool
        Ignore what the alignment holds, and so sample the prior.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    Posterior
        Print it for a summary and the diagnostics.

    References
    ----------
    Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021). Rank-normalization, folding, and
    localization: an improved R-hat. Bayesian Analysis 16: 667-718.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> phylo.sample_posterior(alignment, "JC").of(["Ash", "Birch"]) > 0.95
    True
    """
    settings, problem = RunOptions.of(**options), _problem(alignment, model)
    n_chains = check_count("n_chains", n_chains, 2, MAX_CHAINS)
    min_ess = check_positive("min_ess", min_ess)
    if not isinstance(priors, Priors | None):
        raise InputError(f"priors={priors!r} is not allowed. Give phylo.Priors(...).")
    weights = problem.alignment.weights * (not prior_only)
    space = problem.workspace(weights)
    if max_sweeps is None:
        affordable = _BUDGET / (space.cost * space.memory.n_edges)
        max_sweeps = int(min(max(affordable, _FEWEST_SWEEPS), _MOST_SWEEPS))
    max_sweeps = check_count("max_sweeps", max_sweeps, 10)
    task = Segment(problem, weights, priors or Priors(), min(_WARM_UP, max_sweeps // 2), 0)
    rounds, n_more = _Rounds(task, space.layouts, n_chains, settings), _FIRST_ROUND
    del space
    while True:
        rounds.extend(min(n_more, max_sweeps - rounds.n_sweeps))
        posterior = rounds.posterior(min_ess)
        shortfalls = posterior.shortfalls
        if not shortfalls:
            return posterior
        if rounds.n_sweeps >= max_sweeps:
            warnings.warn(
                f"The chains have not converged in {max_sweeps:,} sweeps: "
                f"{'; '.join(map(str, shortfalls))}. Do not trust the sample; give a larger "
                "max_sweeps.",
                ConvergenceWarning,
                stacklevel=2,
            )
            return posterior
        factor = max(shortfall.factor for shortfall in shortfalls)
        n_more = math.ceil(rounds.n_sweeps * np.clip(1.1 * factor - 1, 0.3, 1))
