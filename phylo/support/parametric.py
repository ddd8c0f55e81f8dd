"""The parametric bootstrap: searches of data that are simulated from the best tree and model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fwerbayes.errors import check_probability
from fwerbayes.resampling import Arrays, Block, Draws, Job, RunKeywords, RunOptions, Streams, run
from phylo.criterion import Effort, SearchResult
from phylo.formats import as_tree
from phylo.inputs import analysable
from phylo.likelihood.criterion import QUICK, LikelihoodProblem, as_likelihood
from phylo.likelihood.fitting import fit
from phylo.likelihood.parameters import named_estimates
from phylo.likelihood.process import Process
from phylo.likelihood.workspace import Workspace
from phylo.runs import block_size, thorough_effort
from phylo.support.samples import tree_arrays
from phylo.support.splits import Support

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ParametricSupport(Support):
    """Support, and the spread of the parameters' estimates, from `parametric_bootstrap`.

    Attributes
    ----------
    taxa, sample, method, exhaustive, converged
        As in `Support`.
    fit : SearchResult
        The tree and model from which the data were simulated.
    estimates : dict
        The tree length, TL, and each estimated parameter of that fit.
    replicates : ndarray, (replicate, parameter)
        Their values in the simulated data.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> support = phylo.parametric_bootstrap(alignment, "K80", n_resamples=5)
    >>> support.parameters.shape
    (5, 2)
    """

    fit: SearchResult
    estimates: Mapping[str, float]
    replicates: np.ndarray

    @property
    def parameters(self) -> "pd.DataFrame":
        """A row for each replicate."""
        import pandas as pd

        return pd.DataFrame(self.replicates, columns=list(self.estimates))

    def intervals(self, confidence: float = 0.95) -> "pd.DataFrame":
        """Each parameter's estimate, bias, standard error and percentile interval.

        Parameters
        ----------
        confidence : float
            The share of the replicates that an interval covers.

        Returns
        -------
        pandas.DataFrame
            A row for each parameter.

        Examples
        --------
        >>> import phylo
        >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
        >>> support = phylo.parametric_bootstrap(alignment, "K80", n_resamples=5)
        >>> support.intervals().columns.tolist()
        ['estimate', 'bias', 'se', 'lower', 'upper']
        """
        import pandas as pd

        tail = (1 - check_probability("confidence", confidence)) / 2
        estimates, values = pd.Series(self.estimates), self.parameters
        columns = {"estimate": estimates, "bias": values.mean() - estimates, "se": values.std()}
        bounds = {"lower": values.quantile(tail), "upper": values.quantile(1 - tail)}
        return pd.DataFrame(columns | bounds)

    def __repr__(self) -> str:
        table = self.intervals().to_string(float_format="{:.4g}".format, max_rows=40)
        return f"{super().__repr__()}\n\nParameters, with 95% intervals\n{table}"


def _estimates(space: Workspace) -> dict[str, float]:
    named = named_estimates(space.parts, space.layouts, space.memory.coordinates)
    return {name: float(v) for name, v in ({"TL": space.memory.lengths.sum()} | named).items()}


@dataclass(frozen=True)
class _Replicates:
    problem: LikelihoodProblem
    process: Process

    def __call__(self, block: Block) -> Arrays:
        data, trees, values = self.problem.alignment, [], []
        for rng in block.draws:
            problem = self.problem.with_states(self.process.replicate(data, rng))
            space = problem.best(data.weights, Effort(rng, check=block.stop_if_cancelled))
            # Fitting starts at the true values, so stopping early would narrow the intervals.
            fit(space, QUICK / 10)
            trees.append([problem.supported_tree(space)])
            values.append(list(_estimates(space).values()))
        return tree_arrays(trees) | {"values": np.array(values)}


def parametric_bootstrap(
    alignment: Any,
    criterion: Any = None,
    *,
    tree: Any = None,
    n_resamples: int = 1000,
    **options: Unpack[RunKeywords],
) -> ParametricSupport:
    """Simulate data like the alignment from its fitted tree and model, and search each set.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    criterion : Likelihood or model, optional
        By default the partition file's models, or else GTR+G, LG+G or Mkv+G by datatype.
    tree : Tree, path or str, optional
        A topology on which to simulate, in place of the maximum-likelihood tree.
    n_resamples : int
        The number of replicates.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    ParametricSupport
        A `Support` that also has the parameters' estimates in each replicate.

    References
    ----------
    Efron and Tibshirani (1993). An Introduction to the Bootstrap. Chapman and Hall.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> phylo.parametric_bootstrap(alignment, "K80", n_resamples=10).intervals().index.tolist()
    ['TL', 'kappa']
    """
    settings, data, criterion = (
        RunOptions.of(**options),
        analysable(alignment),
        as_likelihood(criterion),
    )
    draws, problem = Draws(Streams(), n_resamples, settings.seed), criterion.prepare(data)
    if tree is None:
        space = problem.best(data.weights, thorough_effort(settings))
    else:
        space = problem.fitted(as_tree(tree, data.taxa), data.weights)
    found, estimates = problem.result(space, collapse=True), _estimates(space)
    problem = replace(problem, start=space.state().coordinates)
    del space
    task = _Replicates(problem, Process.of(found.tree, found.model.parts))
    sample = run(Job("parametric bootstrap", task, draws, block_size(data)), settings)
    values, method = sample.pop("values"), f"Parametric bootstrap, {criterion!r}"
    return ParametricSupport(
        data.taxa, sample, method, fit=found, estimates=estimates, replicates=values
    )
