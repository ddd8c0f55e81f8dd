"""How analyses put searches and their replicates to the engine."""

from dataclasses import replace

import numpy as np

from fwerbayes.errors import check_count
from fwerbayes.resampling import Draws, RunOptions, Streams
from phylo.alignment import Alignment
from phylo.constraints import Constraint
from phylo.criterion import Effort, Problem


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


def draws_with_observed(n_resamples: int, options: RunOptions) -> Draws:
    """A random stream for each data set of a test, whose draw 0 stands for the observed data."""
    return Draws(Streams(), check_count("n_resamples", n_resamples, 2), options.seed)


def simulation_block_size(n_cells: int) -> int:
    """Replicates in a block, where each is simulated but not searched."""
    return max(1, min(25, 2_000_000 // n_cells))


def block_size(data: Alignment) -> int:
    """Replicates in a block: fewer for larger data, and a divisor of 100."""
    size = data.n_taxa * (data.n_sites + 20 * data.n_taxa)
    return 10 if size < 300_000 else 4 if size < 3_000_000 else 1
