"""Several sets of partitions, each permuted within itself on the taxa that its members share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fwerbayes.errors import InputError, listing
from fwerbayes.resampling import Arrays, Job, NullDistribution, RunOptions
from phylo.significance.partitioning import MIN_SHARED, Comparison, Grouping, Partitioning
from phylo.significance.scores import null_of

if TYPE_CHECKING:
    import pandas as pd


def standardised(values: np.ndarray) -> np.ndarray:
    """Each column by its mean and spread over all draws, so that the draws stay exchangeable."""
    spread = values.std(axis=0)
    varies = spread > 1e-10 * np.abs(values).max(axis=0)
    return np.asarray((values - values.mean(axis=0)) / np.where(varies, spread, np.inf))


def comparable_pairs(parts: Partitioning, groups: Grouping) -> list[Grouping]:
    """Pairs of groups that share enough taxa. Within a group, all parts have the same taxa."""
    present = parts.present[:, [group[0] for group in groups]].astype(np.float32)
    enough = np.triu(present.T @ present >= MIN_SHARED, 1)
    return [(groups[a], groups[b]) for a, b in np.argwhere(enough)]


def notes_on_taxa(parts: Partitioning, groupings: Sequence[Grouping]) -> tuple[str, ...]:
    met = {part for grouping in groupings for group in grouping for part in group}
    alone = [name for part, name in enumerate(parts.names) if part not in met]
    return (
        "The partitions differ in their taxa, so each comparison uses only those that it shares.",
        *[f"Too few shared taxa to be tested: {listing(alone)}."] * bool(alone),
    )


@dataclass(frozen=True)
class Comparisons:
    """Run the `jobs`, and give what they found to the other methods."""

    members: list[Comparison]
    jobs: list[Job]

    @classmethod
    def of(
        cls,
        parts: Partitioning,
        groupings: Sequence[Grouping],
        n_resamples: int,
        options: RunOptions,
    ) -> "Comparisons":
        if not groupings:
            raise InputError(
                f"No two of the partitions {listing(parts.names)} have data for the same "
                f"{MIN_SHARED} taxa, so their trees cannot conflict. See alignment.coverage()."
            )
        members, jobs = [parts.within(grouping) for grouping in groupings], []
        for i, each in enumerate(members, 1):
            own = replace(options, seed=options.seed + i)
            jobs.append(each.job(f"comparison {i}", [each.singly], n_resamples, own))
        return cls(members, jobs)

    def results(
        self, found: Sequence[Arrays], options: RunOptions
    ) -> tuple["pd.DataFrame", list[NullDistribution]]:
        """Each one's number of taxa, thorough statistic and p-value; and its null distribution."""
        import pandas as pd

        rows, nulls = [], []
        for each, job, own in zip(self.members, self.jobs, found, strict=True):
            effort = each.thorough(options)
            together = each.together(effort)
            statistic = together + each.apart([each.best(g, effort) for g in each.singly])
            nulls.append(null_of(together + own["apart"][:, 0], together, job.draws.exhaustive))
            rows.append((each.problem.alignment.n_taxa, statistic, nulls[-1].pvalue))
        return pd.DataFrame(rows, columns=["taxa", "statistic", "p"]), nulls

    def largest(self, found: Sequence[Arrays], seed: int) -> tuple[np.ndarray, NullDistribution]:
        """Each one's standardised statistic, and the null distribution of the largest.

        They are permuted apart, as if they were independent. Those that share a part rise
        and fall together, which only makes the true maximum smaller.
        """
        count, columns = max(len(own["apart"]) for own in found), []
        rng = np.random.default_rng(seed)
        for job, own in zip(self.jobs, found, strict=True):
            z = standardised(own["apart"])[:, 0]
            # Listed permutations are in order, and may be fewer than another comparison's.
            columns.append(np.append(z[0], rng.choice(z, count - 1)) if job.draws.exhaustive else z)
        values = np.column_stack(columns)
        return values[0], NullDistribution(values, slack=1e-9)
