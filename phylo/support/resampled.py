"""The bootstrap and the jackknife, by sites or by genes."""

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, Unpack

import numpy as np

from fwerbayes.errors import InputError, check_probability
from fwerbayes.resampling import (
    Arrays,
    Bootstrap,
    Draws,
    Jackknife,
    Job,
    RunKeywords,
    RunOptions,
    Scheme,
    run,
)
from phylo.alignment import Alignment
from phylo.inputs import analysable, as_constraint, as_criterion
from phylo.runs import block_size, for_replicates
from phylo.support.replicates import Replicates, Units
from phylo.support.samples import SplitCounter
from phylo.support.splits import Support

_SHARES = {"half": 0.5, "1/e": 1 / math.e}


class _Convergence:
    """Whether no split's support has a Monte Carlo standard error above the tolerance."""

    def __init__(self, taxa: tuple[str, ...], tolerance: float) -> None:
        self.counter = SplitCounter(taxa)
        self.tolerance = check_probability("tolerance", tolerance)

    def __call__(self, sample: Arrays) -> bool:
        count = sample["shares"].sum()
        shares = np.array([0, *self.counter.frequencies(sample).values()])
        # Two more hits and misses keep a split that has not varied yet from looking certain.
        shares = (shares * count + 2) / (count + 4)
        return bool((shares * (1 - shares)).max() / count <= self.tolerance**2)


def _resample(
    name: str,
    scheme_for: Callable[[Units], Scheme],
    data: Alignment,
    criterion: Any,
    *,
    n_resamples: int,
    by: str,
    ties: str,
    tolerance: float | None,
    constraint: Any,
    settings: RunOptions,
) -> Support:
    units, criterion = Units.of(data, by), as_criterion(criterion)
    draws = Draws(scheme_for(units), n_resamples, settings.seed)
    # Listed draws are not in random order, so stopping early would favour some sites.
    until = None if tolerance is None or draws.exhaustive else _Convergence(data.taxa, tolerance)
    task = Replicates(criterion.prepare(data), units, ties, as_constraint(constraint, data.taxa))
    task = replace(task, problem=for_replicates(task.problem, settings, task.constraint))
    sample = run(Job(name.lower(), task, draws, block_size(data), until=until), settings)
    n_strata = np.unique(units.strata).size
    within = f" within {n_strata} partitions" * (n_strata > 1)
    method = f"{name} of {units.count:,} {by}{within}, {criterion!r}"
    if dropped := task.problem.n_left_out():
        method += f", which leaves out {dropped:,} constant sites"
    converged = None if until is None else until(sample)
    return Support(data.taxa, sample, method, draws.exhaustive, converged)


def bootstrap(
    alignment: Any,
    criterion: Any = None,
    *,
    n_resamples: int = 1000,
    by: str = "sites",
    partitions: Any = None,
    ties: str = "strict",
    tolerance: float | None = None,
    constraint: Any = None,
    **options: Unpack[RunKeywords],
) -> Support:
    """Support from searches of data that are drawn with replacement.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    criterion : Parsimony, Likelihood, Distance or callable, optional
        How trees are judged; parsimony by default. A function is wrapped in `TreeBuilder`.
    n_resamples : int
        The number of replicates.
    by : {"sites", "genes"}
        Resample sites within each partition, or whole partitions.
    partitions : optional
        In place of the alignment's own, as `read_alignment` takes them; ``[]`` for none.
    ties : {"strict", "fractional"}
        A replicate's equally good trees give their strict consensus, or each get a share of it.
    tolerance : float, optional
        Stop, at a multiple of 100 replicates, once no split's support has a Monte Carlo standard
        error above this.
    constraint : tree, list of str or list of lists, optional
        What each tree must have: a clade, several, or the splits of a tree. Taxa that such a tree
        lacks may go anywhere.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    Support
        Each replicate shuffles the taxa and collapses branches of no length, so identical sequences
        form no clades.

    References
    ----------
    Felsenstein (1985). Confidence limits on phylogenies: an approach using the bootstrap. Evolution
    39: 783-791.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> phylo.bootstrap(alignment, n_resamples=100).of(["Ash", "Birch"]) > 0.9
    True
    """
    return _resample(
        "Bootstrap",
        lambda units: Bootstrap(units.count, units.strata),
        analysable(alignment, partitions),
        criterion,
        n_resamples=n_resamples,
        by=by,
        ties=ties,
        tolerance=tolerance,
        constraint=constraint,
        settings=RunOptions.of(**options),
    )


def _n_deleted(delete: Any, count: int) -> int:
    amount = (_SHARES | {"one": 1}).get(delete) if isinstance(delete, str) else delete
    if count > 1 and isinstance(amount, Real) and not isinstance(amount, bool):
        value = float(amount)
        if 0 < value < 1:
            return min(max(round(value * count), 1), count - 1)
        if value.is_integer() and 1 <= value < count:
            return int(value)
    raise InputError(
        f"delete={delete!r} is not possible with {count:,} to choose from. Give 'one', 'half', "
        "'1/e', a share between 0 and 1, or a whole number that leaves some."
    )


def jackknife(
    alignment: Any,
    criterion: Any = None,
    *,
    delete: str | float = "1/e",
    n_resamples: int = 1000,
    by: str = "sites",
    partitions: Any = None,
    ties: str = "strict",
    tolerance: float | None = None,
    constraint: Any = None,
    **options: Unpack[RunKeywords],
) -> Support:
    """Support from searches of data with some sites or genes deleted.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    criterion : Parsimony, Likelihood, Distance or callable, optional
        How trees are judged; parsimony by default. A function is wrapped in `TreeBuilder`.
    delete : {"1/e", "half", "one"}, float or int
        A share, or a whole number.
    n_resamples : int
        The number of replicates. If it covers every way to delete that many, each is used once.
    by : {"sites", "genes"}
        Resample sites within each partition, or whole partitions.
    partitions : optional
        In place of the alignment's own, as `read_alignment` takes them; ``[]`` for none.
    ties : {"strict", "fractional"}
        A replicate's equally good trees give their strict consensus, or each get a share of it.
    tolerance : float, optional
        Stop, at a multiple of 100 replicates, once no split's support has a Monte Carlo standard
        error above this.
    constraint : tree, list of str or list of lists, optional
        What each tree must have: a clade, several, or the splits of a tree. Taxa that such a tree
        lacks may go anywhere.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    Support
        As from `bootstrap`.

    References
    ----------
    Farris, Albert, Kallersjo, Lipscomb and Kluge (1996). Parsimony jackknifing outperforms
    neighbor-joining. Cladistics 12: 99-124.

    Examples
    --------
    >>> import phylo
    >>> genes = phylo.concatenate("data/phylo/genes/*.fasta")
    >>> phylo.jackknife(genes, by="genes", delete="one").n_resamples
    4
    """
    return _resample(
        "Jackknife",
        lambda units: Jackknife(units.count, _n_deleted(delete, units.count), units.strata),
        analysable(alignment, partitions),
        criterion,
        n_resamples=n_resamples,
        by=by,
        ties=ties,
        tolerance=tolerance,
        constraint=constraint,
        settings=RunOptions.of(**options),
    )
