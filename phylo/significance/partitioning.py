"""Sites divided into parts, and permutations of the sites among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, compress
from typing import Any

import numpy as np

from fwerbayes.errors import InputError, check_choice, check_count, listing
from fwerbayes.resampling import Arrays, Block, Draws, Job, Permutations, RunOptions
from phylo.alignment import Alignment
from phylo.criterion import Criterion, Effort, Problem, SearchResult
from phylo.inputs import analysable, as_criterion
from phylo.runs import block_size, for_replicates, thorough_effort
from phylo.significance.scores import checked_score

STATISTICS = {"length": "length difference", "rf": "Robinson-Foulds distance"}
# With fewer taxa there is only one tree.
MIN_SHARED = 4
# A fragment strays in its own part's tree but not in a permuted part's, and the distance between
# trees would take that for conflict. This is the least share of its usual data that a taxon needs.
_FRAGMENT = 0.5

# Groups of parts, by number. Each group gets a tree of its own.
Grouping = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Partitioning:
    """`data` has every site in a part of its partition."""

    data: Alignment
    criterion: Criterion
    statistic: str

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
        return cls(data, criterion, statistic)._of_parts(data.partition)

    def _of_parts(self, parts: Any) -> "Partitioning":
        """These parts and no other sites. A criterion that refers to sites follows them."""
        data, criterion = self.data.partitioned(parts), self.criterion
        kept = data.part_numbers() < len(parts)
        if hasattr(criterion, "for_sites"):
            criterion = criterion.for_sites(self.data, kept)
        return replace(self, data=data.select_sites(kept), criterion=criterion)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.data.partition)

    @cached_property
    def present(self) -> np.ndarray:
        """Whether each (taxon, part) has data enough to be compared."""
        shares = self.data.known_shares()
        if not shares.any():  # Nothing to compare, and nothing to leave out.
            return shares == 0
        shares = shares / np.maximum(shares.max(axis=0), 1e-300)
        least = _FRAGMENT * shares.max(axis=1, keepdims=True) * (self.statistic == "rf")
        return np.asarray((shares > 0) & (shares >= least))

    @property
    def same_taxa(self) -> bool:
        shared = self.present.all(axis=1)
        return bool((shared == self.present.any(axis=1)).all() and shared.sum() >= 3)

    @property
    def singly(self) -> Grouping:
        return [(part,) for part in range(len(self.names))]

    def shared(self, grouping: Grouping) -> np.ndarray:
        return np.asarray(self.present[:, np.concatenate(grouping)].all(axis=1))

    def within(self, grouping: Grouping) -> "Comparison":
        """Each group as a part, on the taxa that all have. Only then are their sites alike."""
        sites = list(self.data.partition.values())
        own = self._of_parts(
            {i: np.concatenate([sites[p] for p in group]) for i, group in enumerate(grouping)}
        )
        shared = compress(own.data.taxa, self.shared(grouping))
        return Comparison.of(replace(own, data=own.data.select_taxa(shared)))


@dataclass(frozen=True)
class Comparison:
    """Trees of some parts. `labels` number each site's part; `movable` sites are permuted."""

    problem: Problem
    statistic: str
    higher_is_better: bool
    labels: np.ndarray
    movable: np.ndarray

    @classmethod
    def of(cls, parts: Partitioning) -> "Comparison":
        data, criterion = parts.data, parts.criterion
        # Under the null hypothesis sites are alike, so no model may tell the parts apart.
        problem = criterion.prepare(data.partitioned([]))
        if parts.statistic == "length" and not problem.additive:
            raise InputError(f"Scores of {criterion!r} do not add over sites. Use statistic='rf'.")
        movable = problem.informative() & (data.weights > 0)
        return cls(
            problem, parts.statistic, criterion.higher_is_better, data.part_numbers(), movable
        )

    @property
    def singly(self) -> Grouping:
        return [(part,) for part in range(self.labels.max() + 1)]

    def best(self, group: Sequence[int], effort: Effort) -> SearchResult:
        """The best trees for the sites of some parts."""
        effort.check()
        chosen = np.zeros(self.labels.max() + 1)
        chosen[list(group)] = 1
        return self.problem.search(chosen[self.labels] * self.problem.alignment.weights, effort)

    def _cost(self, found: SearchResult) -> float:
        return checked_score(found) * (-1 if self.higher_is_better else 1)

    def together(self, effort: Effort) -> float:
        """The term of the statistic that no permutation changes."""
        every = range(len(self.singly))
        return self._cost(self.best(every, effort)) if self.statistic == "length" else 0.0

    def apart(self, found: Sequence[SearchResult]) -> float:
        """The rest of the statistic, from the best trees of each group of a grouping."""
        if self.statistic == "length":
            return -sum(map(self._cost, found))
        splits = [each.consensus().splits() for each in found]
        return sum(len(a ^ b) for a, b in combinations(splits, 2))

    def thorough(self, options: RunOptions) -> Effort:
        return replace(thorough_effort(options), ties=self.statistic == "rf")

    def job(
        self, name: str, groupings: Sequence[Grouping], n_resamples: int, options: RunOptions
    ) -> Job:
        """Permutes the sites among the parts. Gives "apart" as (draws, groupings)."""
        sites = np.flatnonzero(self.movable)
        scheme = Permutations(sites.size, labels=self.labels[sites])
        draws = Draws(scheme, check_count("n_resamples", n_resamples, 2), options.seed)
        ready = replace(self, problem=for_replicates(self.problem, options))
        return Job(
            name, _Permuted(ready, sites, groupings), draws, block_size(self.problem.alignment)
        )


@dataclass(frozen=True)
class _Permuted:
    comparison: Comparison
    sites: np.ndarray
    groupings: Sequence[Grouping]

    def __call__(self, block: Block) -> Arrays:
        rows = []
        for number, draw in enumerate(block.draws, block.start):
            rng, ties = block.stream(number), self.comparison.statistic == "rf"
            effort = Effort(rng, ties=ties, check=block.stop_if_cancelled, each_tie=False)
            labels = self.comparison.labels.copy()
            labels[self.sites] = labels[self.sites[draw]]
            new = replace(self.comparison, labels=labels)
            rows.append([new.apart([new.best(g, effort) for g in each]) for each in self.groupings])
        return {"apart": np.array(rows, np.float64)}
