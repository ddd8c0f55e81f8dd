"""Error rates of the tests of partitions: ``python -m validation.parsimony [WORDS] [--quick]``."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import phylo
from validation.common import ALPHA, Rate, print_rates
from validation.phylogenies import (
    ONE,
    Study,
    genes,
    named_rates,
    random_tree,
    without_some_taxa,
)

TWO, FOUR = [100, 300], [60, 100, 150, 100]
# Of the six pairs of four genes, those without the last.
_INNOCENT = [("part1", "part2"), ("part1", "part3"), ("part2", "part3")]


def _ptp(rng: np.random.Generator, effect: bool, count: int) -> float:
    """Under the null the taxa are independent, with frequencies that differ by site."""
    data = genes([random_tree(16, rng)] * 2, [30, 30], rng)
    if not effect:
        columns = [rng.choice(4, 16, p=rng.dirichlet(np.ones(4))) for _ in range(60)]
        data = data.with_states((1 << np.transpose(columns)).astype(np.uint32))
    return phylo.ptp_test(without_some_taxa(data, rng), n_resamples=count, rng=rng, **ONE).pvalue


def _ild(
    rng: np.random.Generator,
    effect: bool,
    count: int,
    *,
    sizes: list[int] = TWO,
    faster: float = 1,
    kept: float = 0,
    **options: Any,
) -> float:
    tree = random_tree(12, rng)
    last = random_tree(12, rng) if effect else replace(tree, lengths=tree.lengths * faster)
    data = without_some_taxa(genes([tree] * (len(sizes) - 1) + [last], sizes, rng), rng, kept)
    return phylo.ild_test(data, n_resamples=count, rng=rng, **ONE, **options).pvalue


def _conflicts(rng: np.random.Generator, rogue: bool, count: int, kept: float) -> phylo.TestResult:
    tree = random_tree(8, rng)
    data = genes([tree] * 3 + [random_tree(8, rng) if rogue else tree], FOUR, rng)
    data = without_some_taxa(data, rng, kept)
    return phylo.partition_conflicts(data, n_resamples=count, rng=rng, **ONE)


def _any_conflict(rng: np.random.Generator, effect: bool, count: int, *, kept: float) -> float:
    return _conflicts(rng, effect, count, kept).pvalue


def _pairs(rng: np.random.Generator, effect: bool, count: int, *, kept: float) -> float:
    """The last gene is always a rogue. An error is to find conflict among the others."""
    pvalues = _conflicts(rng, True, count, kept).pairs["p_fwe"]
    return pvalues[pvalues.index.isin(_INNOCENT) != effect].min()


def studies() -> Iterator[Study]:
    two, four = (f"{n} genes, each lacking a quarter of the taxa" for n in ("two", "four"))
    yield Study(["PTP"], two, _ptp)
    for statistic in "length", "rf":
        name, ild = [f"ILD, {statistic}"], partial(_ild, statistic=statistic)
        yield Study(name, "two whole genes", partial(ild, kept=1))
        yield Study(name, two, ild, quick_runs=75 * (statistic == "rf"))
        yield Study(name, four, partial(ild, sizes=FOUR))
        for kept in 0.2, 0.6:
            setting = f"two genes, in which a quarter of the taxa have {kept:.0%} of the sites"
            yield Study(name, setting, partial(ild, kept=kept))
    distance = partial(_ild, statistic="rf", criterion=phylo.Distance())
    yield Study(["ILD, rf, `Distance`"], two, distance)
    yield Study(["ILD, `Likelihood`"], two, partial(_ild, criterion=phylo.Likelihood("K80")))
    for kept, setting in (1, "four whole genes"), (0, four):
        any_conflict, pairs = partial(_any_conflict, kept=kept), partial(_pairs, kept=kept)
        yield Study(["any partition conflicts"], setting, any_conflict)
        # Holm's method needs 120 resamples for one of six pairs to reach 0.05.
        yield Study(["innocent pairs beside a rogue"], setting, pairs, runs=300, n_resamples=120)


def rates(quick: bool) -> Iterator[Rate]:
    for study in studies():
        yield from study.rates(quick)


def main() -> None:
    if "unequal" in sys.argv:  # The null is false here, though the genes share their tree.
        rng, test = np.random.default_rng(0), partial(_ild, sizes=[200, 200], faster=10, kept=1)
        rejected = sum(test(rng, False, 40) <= ALPHA for _ in range(200))
        print(f"One tree, with one gene ten times as fast: ILD rejects in {rejected} of 200 runs.")
        return
    sys.exit(not all(rate.passed for rate in print_rates(named_rates(studies()))))


if __name__ == "__main__":
    main()
