"""After an ILD test: does any one partition conflict with the rest, and which pairs conflict?"""

from functools import cache
from itertools import combinations
from typing import Any, Unpack

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.multiplicity import adjust
from fwerbayes.resampling import NullDistribution, RunKeywords, RunOptions, run_all
from phylo.criterion import SearchResult
from phylo.significance.ild import CAUTION, STATISTICS, Partitioning, ild_null
from phylo.significance.result import TestResult

MAX_PARTITIONS = 100
_ALPHA = 0.05
_WHICH = (
    "The first table says whether any partition conflicts, not which: an innocent one also "
    "conflicts with a rest that holds the culprit. The pairs say which."
)


def _standardised(values: np.ndarray) -> np.ndarray:
    """Each column by its mean and spread over all draws, so that the draws stay exchangeable."""
    spread = values.std(axis=0)
    varies = spread > 1e-10 * np.abs(values).max(axis=0)
    return np.asarray((values - values.mean(axis=0)) / np.where(varies, spread, np.inf))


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

    `.pvalue` says whether any partition conflicts with the rest, from the null distribution of the
    largest standardised statistic; `.against_rest` has each one's. `.pairs` says which conflict:
    each pair is permuted within itself, and Holm's method corrects for their number.
    The arguments are those of `ild_test`.
    """
    import pandas as pd

    settings = RunOptions.of(**options)
    partitioning = Partitioning.of(alignment, partitions, criterion, statistic)
    names, parts = partitioning.names, tuple(range(len(partitioning.names)))
    if len(names) > MAX_PARTITIONS:
        raise InputError(
            f"There are {len(names):,} partitions, and the limit for testing every pair is "
            f"{MAX_PARTITIONS}. Choose or merge some, or use ild_test."
        )
    singles = [((part,), parts[:part] + parts[part + 1 :]) for part in parts]
    pairs = [((a,), (b,)) for a, b in combinations(parts, 2)]
    ready, seed = partitioning.ready(settings), settings.seed
    jobs = [ready.job("against the rest", singles, n_resamples, seed)]
    jobs += [ready.job(f"pair {i}", [p], n_resamples, seed + i) for i, p in enumerate(pairs, 1)]
    against_rest, *paired = run_all(jobs, settings)

    thorough = partitioning.thorough(settings)

    @cache
    def best(group: tuple[int, ...]) -> SearchResult:
        return partitioning.best(group, thorough)

    z, whole = _standardised(against_rest["apart"]), partitioning.together(parts, thorough)
    null = NullDistribution(z, slack=1e-9, exhaustive=jobs[0].draws.exhaustive)
    first = {
        "statistic": [whole + partitioning.apart([best(a), best(b)]) for a, b in singles],
        "z": z[0],
        "p_fwe": null.pvalues(z[0]),
    }
    rows = []
    for (a, b), job, found in zip(pairs, jobs[1:], paired, strict=True):
        together = partitioning.together(a + b, thorough)
        observed = together + partitioning.apart([best(a), best(b)])
        rows.append((names[a[0]], names[b[0]], observed, ild_null(job, found, together).pvalue))
    second = pd.DataFrame(rows, columns=["first", "second", "statistic", "p"])
    second["p_fwe"] = adjust(second["p"], "holm")
    return TestResult.from_null(
        "Conflict of any partition with the rest",
        f"largest standardised {STATISTICS[statistic]}",
        null,
        details={"criterion": repr(partitioning.criterion)},
        tables={
            "against_rest": pd.DataFrame(first, names),
            "pairs": second.set_index(["first", "second"]),
        },
        notes=_notes(len(pairs), n_resamples),
    )
