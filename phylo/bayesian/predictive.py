"""Posterior predictive checks: do data simulated from the fitted model look like the real data?"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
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
from phylo.alignment import Alignment
from phylo.bayesian.parameter_sets import ParameterSets
from phylo.bayesian.statistics import STATISTICS
from phylo.inputs import analysable
from phylo.likelihood.process import Process, modelled_sites
from phylo.likelihood.site_models import describe
from phylo.runs import draws_with_observed, simulation_block_size
from phylo.significance.result import TestResult

Statistic = str | Callable[[Alignment], float]
_SETS_PER_BLOCK = 64
_EXACT_TIES = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveResult(TestResult):
    """`statistic` and `pvalue` are pandas Series by name; `null_distribution` has their columns."""

    def plot(self, ax: Any = None) -> Any:
        """Draw each statistic's distribution in its own axes, and return the array of these."""
        from phylo.bayesian.figures import plot_predictions

        return plot_predictions(self.null_distribution, self.pvalue, ax)


def _named(statistics: Any) -> dict[str, Statistic]:
    if isinstance(statistics, Mapping):
        named = [(str(name), statistic) for name, statistic in statistics.items()]
    else:
        several = isinstance(statistics, Iterable) and not isinstance(statistics, str)
        listed = statistics if several else [statistics]
        named = [(getattr(item, "__name__", str(item)), item) for item in listed]
    for _, statistic in named:
        if not callable(statistic):
            check_choice("statistics", statistic, STATISTICS)
    if not named or len(dict(named)) < len(named):
        raise InputError("Give one or more statistics with different names, as in a dict.")
    return dict(named)


@dataclass(frozen=True)
class _Replicates:
    """Draw 0 is the observed data. Ambiguous cells are missing there and in every replicate."""

    observed: Alignment
    sets: ParameterSets
    statistics: dict[str, Statistic]
    per_site: bool

    def __call__(self, block: Block) -> Arrays:
        used, hidden = modelled_sites(self.observed, self.sets.parts), self.observed.missing
        replicates = [self.observed.states.copy() for _ in block.draws]
        simulated = list(zip(replicates, block.draws, strict=True))[block.start == 0 :]
        if self.per_site:
            # The sets are drawn afresh for each block, whose replicates share the cost of them.
            owners = [rng.integers(_SETS_PER_BLOCK, size=used.size) for _, rng in simulated]
            for number in range(_SETS_PER_BLOCK):
                block.stop_if_cancelled()
                process = Process.of(*self.sets.pick(block.draws[0]))
                for (states, rng), owner in zip(simulated, owners, strict=True):
                    process.redraw(states, hidden, used & (owner == number), rng)
        else:
            for states, rng in simulated:
                block.stop_if_cancelled()
                Process.of(*self.sets.pick(rng)).redraw(states, hidden, used, rng)
        return {"values": np.array([self._values(states, hidden, used) for states in replicates])}

    def _values(self, states: np.ndarray, hidden: np.ndarray, used: np.ndarray) -> list[float]:
        known, kinds = states * ~hidden, self.observed.site_alphabet
        by_type = [known.compress(used & (kinds == k), axis=1) for k in np.unique(kinds[used])]
        values = []
        for name, statistic in self.statistics.items():
            if callable(statistic):
                values.append(_number(name, statistic(self.observed.with_states(states))))
                continue
            total = sum(STATISTICS[statistic](own) for own in by_type)
            n_sites = int(np.count_nonzero(used & ~hidden.all(axis=0)))
            values.append(total / max(n_sites, 1) if statistic == "site_diversity" else total)
        return values


def _number(name: str, value: Any) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise InputError(f"The statistic {name!r} returned {value!r}. Return one finite number.")
    return float(array.item())


def _assess(values: np.ndarray) -> dict[str, float]:
    """`values` starts with the observed one."""
    lower, upper = (NullDistribution(v, tolerance=_EXACT_TIES).pvalue for v in (-values, values))
    low, median, high = np.quantile(values[1:], [0.025, 0.5, 0.975])
    with np.errstate(divide="ignore"):
        effect = (values[0] - median) / values[1:].std() if values[0] != median else 0.0
    return {
        "observed": values[0],
        "predicted": median,
        "lower": low,
        "upper": high,
        "effect_size": effect,
        "p_less": lower,
        "p_greater": upper,
        "pvalue": min(2 * min(lower, upper), 1.0),
    }


def posterior_predictive(
    alignment: Any,
    posterior: Any = None,
    *,
    statistics: Any = tuple(STATISTICS),
    n_resamples: int = 1000,
    parameters: str = "per dataset",
    **options: Unpack[RunKeywords],
) -> PredictiveResult:
    """Compare the alignment with others that are simulated from the fitted model.

    Ambiguous cells count as missing, in the data and in every replicate.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    posterior : Posterior, SearchResult or model, optional
        A sample; a likelihood search's result, whose tree and model then serve for every draw; or a
        model, whose posterior is then sampled.
    statistics : list or dict
        Any of "multinomial", "composition", "invariant_sites", "site_diversity", and functions from
        an `Alignment` to a number.
    n_resamples : int
        How many data sets are compared, the observed one included.
    parameters : {"per dataset", "per site"}
        How often a posterior sample is drawn. The second averages the uncertainty about the
        parameters away, and so predicts too narrow a range.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    TestResult
        `pvalue` is twice the smaller tail of each statistic, not corrected for their number.
        `effect_size` is the signed distance from the predicted median in standard deviations.
        `table` has both tails and the predicted 95% range.

    References
    ----------
    Bollback (2002). Bayesian model adequacy and choice in phylogenetics. Molecular Biology and
    Evolution 19: 1171-1180.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> fit = phylo.search(alignment, phylo.Likelihood("JC"))
    >>> check = phylo.posterior_predictive(alignment, fit, n_resamples=50)
    >>> float(check.pvalue["invariant_sites"])
    0.04
    """
    import pandas as pd

    settings, data, named = RunOptions.of(**options), analysable(alignment), _named(statistics)
    check_choice("parameters", parameters, ("per dataset", "per site"))
    draws = draws_with_observed(n_resamples, settings)
    sets = ParameterSets.of(data, posterior, options)
    observed = data.with_states(
        np.where(np.bitwise_count(data.states) == 1, data.states, data.all_states)
    )
    task = _Replicates(observed, sets, named, parameters == "per site")
    block_size = simulation_block_size(data.states.size)
    values = run(Job("posterior prediction", task, draws, block_size), settings)["values"]
    table = pd.DataFrame([_assess(column) for column in values.T], index=list(named))
    return PredictiveResult(
        "Posterior predictive check",
        "value",
        table["observed"],
        table["pvalue"],
        values,
        details={"model": describe(sets.parts), "effect_size": table["effect_size"]},
        tables={"table": table},
        notes=(
            "A small p (two-sided) says that the model fails to predict that feature of the data. "
            "The effect size is the distance from the predicted median, in standard deviations.",
        ),
    )
