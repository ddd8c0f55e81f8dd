"""The incongruence length difference, or partition homogeneity, test (Farris et al. 1994)."""

import textwrap
from collections import Counter
from typing import Any, Unpack

import numpy as np

from fwerbayes.resampling import RunKeywords, RunOptions, run, run_all
from phylo.alignment import unique_columns
from phylo.significance.comparisons import Comparisons, comparable_pairs, notes_on_taxa
from phylo.significance.partitioning import (
    MIN_SHARED,
    STATISTICS,
    Comparison,
    Grouping,
    Partitioning,
)
from phylo.significance.result import TestResult
from phylo.significance.scores import null_of

METHOD = "Incongruence length difference test"
CAUTION = (
    "A small p-value shows that the partitions differ, not that their histories do: "
    "unequal noise alone can cause it."
)
# Past this many pairs each part meets only a few others, so that time grows with the parts.
_MOST_PAIRS, _PARTNERS = 45, 3


def _some_pairs(pairs: list[Grouping]) -> list[Grouping]:
    if len(pairs) <= _MOST_PAIRS:
        return pairs
    chosen, met = [], Counter[Any]()
    for number in np.random.default_rng(0).permutation(len(pairs)).tolist():
        if min(met[group] for group in pairs[number]) < _PARTNERS:
            chosen.append(number)
            met.update(pairs[number])
    return [pairs[number] for number in sorted(chosen)]


def _groupings(parts: Partitioning) -> list[Grouping]:
    """Parts with the same taxa among themselves, such groups in pairs, and all parts at once."""
    kinds = unique_columns(parts.present)[1]
    groups = [tuple(np.flatnonzero(kinds == kind).tolist()) for kind in dict.fromkeys(kinds)]
    wider: list[Grouping] = [[(part,) for part in group] for group in groups if group[1:]]
    wider += [parts.singly] * (len(groups) > 2)
    enough = [grouping for grouping in wider if parts.shared(grouping).sum() >= MIN_SHARED]
    return enough + _some_pairs(comparable_pairs(parts, groups))


def _described(parts: Partitioning, grouping: Grouping) -> str:
    sides = [" + ".join(parts.names[part] for part in group) for group in grouping]
    return textwrap.shorten(" | ".join(sides), 60, placeholder=" ...")


def _distance_fields(parts: Partitioning, options: RunOptions) -> dict[str, Any]:
    """Each part's tree of its own taxa, and their distances on the taxa that two of them share."""
    trees, scores = {}, np.full(len(parts.names), np.nan)
    for part in np.flatnonzero(parts.present.sum(axis=0) >= MIN_SHARED).tolist():
        alone = parts.within([(part,)])
        found = alone.best((0,), alone.thorough(options))
        trees[part], scores[part] = found.consensus(), found.score
    pairs = comparable_pairs(parts, parts.singly)
    return {
        "statistic": float(sum(trees[a[0]].robinson_foulds(trees[b[0]]) for a, b in pairs)),
        "details": {"criterion": repr(parts.criterion)},
        "tables": {"partitions": _table(parts, score=scores)},
    }


def _thorough_fields(
    parts: Partitioning, whole: Comparison, options: RunOptions
) -> tuple[float, dict[str, Any]]:
    """The term that no permutation changes; and the statistic, with the scores behind it."""
    effort = whole.thorough(options)
    together, best = whole.together(effort), [whole.best(g, effort) for g in whole.singly]
    details: dict[str, Any] = {"criterion": repr(parts.criterion)}
    if parts.statistic == "length":
        details["combined_score"] = -together if whole.higher_is_better else together
    permuted = np.bincount(whole.labels[whole.movable], minlength=len(best))
    return together, {
        "statistic": float(together + whole.apart(best)),
        "details": details,
        "tables": {"partitions": _table(parts, permuted=permuted, score=[b.score for b in best])},
    }


def _table(parts: Partitioning, **columns: Any) -> Any:
    import pandas as pd

    sites = [np.count_nonzero(parts.data.weights[own]) for own in parts.data.partition.values()]
    return pd.DataFrame({"sites": sites, "taxa": parts.present.sum(axis=0), **columns}, parts.names)


def _on_one_set_of_taxa(parts: Partitioning, n_resamples: int, options: RunOptions) -> TestResult:
    whole = parts.within(parts.singly)
    job = whole.job("ILD", [whole.singly], n_resamples, options)
    apart = run(job, options)["apart"][:, 0]
    together, fields = _thorough_fields(parts, whole, options)
    null = null_of(together + apart, together, job.draws.exhaustive)
    return TestResult.from_null(
        METHOD, STATISTICS[parts.statistic], null, notes=(CAUTION,), **fields
    )


def _on_shared_taxa(parts: Partitioning, n_resamples: int, options: RunOptions) -> TestResult:
    groupings, name = _groupings(parts), STATISTICS[parts.statistic]
    tests = Comparisons.of(parts, groupings, n_resamples, options)
    found = run_all(tests.jobs, options)
    table, nulls = tests.results(found, options)
    table["z"], largest = tests.largest(found, options.seed)
    if parts.statistic == "length":  # A length is defined whatever taxa a part lacks.
        fields = _thorough_fields(parts, Comparison.of(parts), options)[1]
    else:
        fields = _distance_fields(parts, options)
    fields["tables"]["comparisons"] = table.set_axis([_described(parts, g) for g in groupings])
    return TestResult.from_null(
        METHOD,
        name,
        largest if nulls[1:] else nulls[0],
        null_name=f"{'largest standardised ' * bool(nulls[1:])}{name} on shared taxa",
        notes=(*notes_on_taxa(parts, groupings), CAUTION),
        **fields,
    )


def ild_test(
    alignment: Any,
    partitions: Any = None,
    criterion: Any = None,
    *,
    statistic: str = "length",
    n_resamples: int = 1000,
    **options: Unpack[RunKeywords],
) -> TestResult:
    """Do partitions disagree more than random partitions of the same sizes?

    A site can stand in for another only on taxa that both have. Where partitions differ in their
    taxa, those with the same taxa are compared among themselves, such groups in pairs, and all on
    their common taxa. Past 45 pairs, each group meets about three others. The p-value is that of
    the largest standardised statistic of these comparisons.

    For "rf", a taxon also counts as absent from a partition where it has under half of the share of
    sites that it has in its fullest one.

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
        How many data sets are compared, the observed one included.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    TestResult
        With the table `partitions`, and `comparisons` if their taxa differ. The statistic is always
        that of all the data.

    References
    ----------
    Farris, Kallersjo, Kluge and Bult (1994). Testing significance of incongruence. Cladistics 10:
    315-319.

    Examples
    --------
    >>> import phylo
    >>> genes = phylo.concatenate("data/phylo/genes/*.fasta")
    >>> phylo.ild_test(genes, ["gene1", "rogue"], n_resamples=20).pvalue
    0.05
    """
    settings = RunOptions.of(**options)
    parts = Partitioning.of(alignment, partitions, criterion, statistic)
    test = _on_one_set_of_taxa if parts.same_taxa else _on_shared_taxa
    return test(parts, n_resamples, settings)
