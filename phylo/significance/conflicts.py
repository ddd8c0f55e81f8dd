"""After an ILD test: does any one partition conflict with the rest, and which pairs conflict?"""

from typing import Any, Unpack

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.multiplicity import adjust
from fwerbayes.resampling import NullDistribution, RunKeywords, RunOptions, run_all
from phylo.significance.comparisons import (
    Comparisons,
    comparable_pairs,
    notes_on_taxa,
    standardised,
)
from phylo.significance.ild import CAUTION
from phylo.significance.partitioning import STATISTICS, Partitioning
from phylo.significance.result import TestResult

MAX_PARTITIONS = 100
_ALPHA = 0.05
_WHICH = (
    "The first table says whether any partition conflicts, not which: an innocent one also "
    "conflicts with a rest that holds the culprit. The pairs say which."
)


def _notes(n_pairs: int, n_resamples: int) -> tuple[str, ...]:
    too_few = (
        f"With {n_resamples:,} resamples none of {n_pairs} pairs can reach a corrected p of "
        f"{_ALPHA}. Give n_resamples of at least {round(n_pairs / _ALPHA):,}."
    )
    return (_WHICH, CAUTION, *[too_few] * (n_pairs / n_resamples > _ALPHA))


def partition_conflicts(
    alignment: Any,
    partitions: Any = None,
    criterion: Any = None,
    *,
    statistic: str = "length",
    n_resamples: int = 1000,
    **options: Unpack[RunKeywords],
) -> TestResult:
    """ILD tests of each partition against the rest, and of each pair, with family-wise p-values.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    partitions : optional
        Two or more, as `read_alignment` takes them; by default the alignment's own. Other sites are
        left out, as are those that parsimony finds uninformative.
    criterion : Parsimony, Likelihood, Distance or callable, optional
        How trees are judged; parsimony by default. A function is wrapped in `TreeBuilder`.
    statistic : {"length", "rf"}
        The score of all the data less those of the parts (the reverse for log-likelihoods); or the
        Robinson-Foulds distance summed over pairs of the parts' trees.
    n_resamples : int
        As for `ild_test`. For a corrected p of 0.05, give at least 20 times the number of pairs.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    TestResult
        `pvalue` says whether any partition conflicts with the rest, and `against_rest` has each
        one's; where their taxa differ, its worst pair stands for a partition. `pairs` says which
        conflict: each pair that shares four taxa is permuted within itself, with Holm's correction.

    References
    ----------
    Farris, Kallersjo, Kluge and Bult (1994). Testing significance of incongruence. Cladistics 10:
    315-319.

    Holm (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of
    Statistics 6: 65-70.

    Examples
    --------
    >>> import phylo
    >>> genes = phylo.concatenate("data/phylo/genes/*.fasta")
    >>> pairs = phylo.partition_conflicts(genes, n_resamples=120).pairs
    >>> pairs.index[pairs.p_fwe <= 0.05].get_level_values("second").unique().tolist()
    ['rogue']
    """
    import pandas as pd

    settings = RunOptions.of(**options)
    parts = Partitioning.of(alignment, partitions, criterion, statistic)
    names, every = parts.names, tuple(range(len(parts.names)))
    if len(names) > MAX_PARTITIONS:
        raise InputError(
            f"There are {len(names):,} partitions, and the limit for testing every pair is "
            f"{MAX_PARTITIONS}. Choose or merge some, or use ild_test."
        )
    pairs = comparable_pairs(parts, parts.singly)
    tests, notes = (
        Comparisons.of(parts, pairs, n_resamples, settings),
        _notes(len(pairs), n_resamples),
    )
    if parts.same_taxa:
        whole = parts.within(parts.singly)
        groupings = [((part,), every[:part] + every[part + 1 :]) for part in every]
        job = whole.job("against the rest", groupings, n_resamples, settings)
        against_rest, *paired = run_all([job, *tests.jobs], settings)
        table, effort = tests.results(paired, settings)[0], whole.thorough(settings)
        together, values = whole.together(effort), standardised(against_rest["apart"])
        shown = [
            together + whole.apart([whole.best(g, effort) for g in each]) for each in groupings
        ]
        z, null = values[0], NullDistribution(values, slack=1e-9, exhaustive=job.draws.exhaustive)
    else:  # The rest has no one set of taxa, so a part's worst pair stands for it.
        paired = run_all(tests.jobs, settings)
        table, (of_pairs, null) = (
            tests.results(paired, settings)[0],
            tests.largest(paired, settings.seed),
        )
        z, shown = np.full(len(names), np.nan), [np.nan] * len(names)
        for row in np.argsort(of_pairs, kind="stable"):
            for (part,) in pairs[row]:
                z[part], shown[part] = of_pairs[row], table["statistic"].iloc[row]
        notes = (*notes_on_taxa(parts, pairs), *notes)
    labels = [[names[part] for (part,) in pair] for pair in pairs]
    table.index = pd.MultiIndex.from_tuples(labels, names=["first", "second"])
    table["p_fwe"] = adjust(table["p"], "holm")
    first = {"statistic": shown, "z": z, "p_fwe": null.pvalues(z)}
    return TestResult.from_null(
        "Conflict of any partition with the rest",
        f"largest standardised {STATISTICS[statistic]}",
        null,
        details={"criterion": repr(parts.criterion)},
        tables={"against_rest": pd.DataFrame(first, names), "pairs": table},
        notes=notes,
    )
