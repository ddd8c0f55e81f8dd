"""The incongruence length difference, or partition homogeneity, test (Farris et al. 1994)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Unpack

import numpy as np

from fwerbayes.errors import InputError, check_choice, check_count, listing
from fwerbayes.resampling import (
    Arrays,
    Block,
    Draws,
    Job,
    NullDistribution,
    Permutations,
    RunKeywords,
    RunOptions,
    run,
)
from phylo.criterion import Criterion, Effort, Problem, SearchResult
from phylo.inference import analysable, as_criterion, block_size, for_replicates, thorough_effort
from phylo.significance.result import TestResult
from phylo.significance.scores import checked_score, null_of

STATISTICS = {"length": "length difference", "rf": "Robinson-Foulds distance"}
CAUTION = (
    "A small p-value shows that the partitions differ, not that their histories do: "
    "unequal noise alone can cause it."
)


# Groups of parts, by number. Each group gets a tree of its own.
Grouping = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Partitioning:
    """Sites divided into named parts. `labels` number each site's; `movable` ones are permuted."""

    problem: Problem
    criterion: Criterion
    statistic: str
    names: tuple[str, ...]
    labels: np.ndarray
    movable: np.ndarray

    @classmethod
    def of(cls, alignment: Any, partitions: Any, criterion: Any, statistic: str) -> "Partitioning":
        check_choice("statistic", statistic, STATISTICS)
        data, criterion = analysable(alignment, partitions), as_criterion(criterion)
        if len(data.partition) < 2:
            raise InputError(
                "The test needs at least two partitions. Give a list of charsets "
                f"({listing(data.charsets) or 'none is defined'}), lists of sites, or a file."
            )
        for name, sites in data.partition.items():
            if not data.weights[sites].any():
                raise InputError(f"The partition {name!r} has no included site. Leave it out.")
        data = data.select_sites(data.part_numbers() < len(data.partition))
        # Under the null hypothesis sites are alike, so no model may tell the parts apart.
        problem = criterion.prepare(data.partitioned([]))
        if statistic == "length" and not problem.additive:
            raise InputError(f"Scores of {criterion!r} do not add over sites. Use statistic='rf'.")
        movable = problem.informative() & (data.weights > 0)
        names = tuple(data.partition)
        return cls(problem, criterion, statistic, names, data.part_numbers(), movable)

    def best(self, group: Sequence[int], effort: Effort) -> SearchResult:
        """The best trees for the sites of some parts."""
        effort.check()
        chosen = np.zeros(len(self.names))
        chosen[list(group)] = 1
        weights = chosen[self.labels] * self.problem.alignment.weights
        return self.problem.search(weights, effort)

    def _cost(self, found: SearchResult) -> float:
        return checked_score(found) * (-1 if self.criterion.higher_is_better else 1)

    def together(self, parts: Sequence[int], effort: Effort) -> float:
        """The term of the statistic that no permutation among these parts changes."""
        return self._cost(self.best(parts, effort)) if self.statistic == "length" else 0.0

    def apart(self, found: Sequence[SearchResult]) -> float:
        """The rest of the statistic, from the best trees of each group of a grouping."""
        if self.statistic == "length":
            return -sum(map(self._cost, found))
        splits = [each.consensus().splits() for each in found]
        return sum(len(a ^ b) for a, b in combinations(splits, 2))

    def thorough(self, options: RunOptions) -> Effort:
        return replace(thorough_effort(options), ties=self.statistic == "rf")

    def ready(self, options: RunOptions) -> "Partitioning":
        return replace(self, problem=for_replicates(self.problem, options))

    def job(self, name: str, groupings: Sequence[Grouping], n_resamples: int, seed: int) -> Job:
        """Permutes sites among the parts of the groupings. Gives "apart" as (draws, groupings)."""
        parts = [part for group in groupings[0] for part in group]
        sites = np.flatnonzero(self.movable & np.isin(self.labels, parts))
        scheme = Permutations(sites.size, labels=self.labels[sites])
        draws = Draws(scheme, check_count("n_resamples", n_resamples, 2), seed)
        task = _Permuted(self, sites, groupings)
        return Job(name, task, draws, block_size(self.problem.alignment))


@dataclass(frozen=True)
class _Permuted:
    partitioning: Partitioning
    sites: np.ndarray
    groupings: Sequence[Grouping]

    def __call__(self, block: Block) -> Arrays:
        rows = []
        for number, draw in enumerate(block.draws, block.start):
            rng, ties = block.stream(number), self.partitioning.statistic == "rf"
            effort = Effort(rng, ties=ties, check=block.stop_if_cancelled, each_tie=False)
            labels = self.partitioning.labels.copy()
            labels[self.sites] = labels[self.sites[draw]]
            new = replace(self.partitioning, labels=labels)
            rows.append([new.apart([new.best(g, effort) for g in each]) for each in self.groupings])
        return {"apart": np.array(rows, np.float64)}


def ild_null(job: Job, found: Arrays, together: float) -> NullDistribution:
    return null_of(together + found["apart"][:, 0], together, job.draws.exhaustive)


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

    partitions: two or more, as `read_alignment` takes them; by default the alignment's own.
        Other sites are left out, as are those that parsimony finds uninformative.
    statistic: "length", the score of all the data less the scores of the parts (the reverse for
        log-likelihoods); or "rf", the Robinson-Foulds distance summed over pairs of parts' trees.
    n_resamples: includes the observed division.
    """
    import pandas as pd

    settings = RunOptions.of(**options)
    partitioning = Partitioning.of(alignment, partitions, criterion, statistic)
    parts, thorough = range(len(partitioning.names)), partitioning.thorough(settings)
    grouping = [[part] for part in parts]
    job = partitioning.ready(settings).job("ILD", [grouping], n_resamples, settings.seed)
    found = run(job, settings)
    together = partitioning.together(parts, thorough)
    best = [partitioning.best(group, thorough) for group in grouping]
    included = partitioning.problem.alignment.weights > 0
    columns = {
        "sites": np.bincount(partitioning.labels[included], minlength=len(parts)),
        "permuted": np.bincount(partitioning.labels[partitioning.movable], minlength=len(parts)),
        "score": [each.score for each in best],
    }
    details: dict[str, Any] = {"criterion": repr(partitioning.criterion)}
    if statistic == "length":
        details["combined_score"] = (
            -together if partitioning.criterion.higher_is_better else together
        )
    return TestResult.from_null(
        "Incongruence length difference test",
        STATISTICS[statistic],
        ild_null(job, found, together),
        statistic=float(together + partitioning.apart(best)),
        details=details,
        tables={"partitions": pd.DataFrame(columns, partitioning.names)},
        notes=(CAUTION,),
    )
