"""Error rates of the PTP and ILD tests: ``python -m validation.parsimony [--quick]``."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import phylo
from validation.common import ALPHA, Rate, print_rates

MODEL = "K80{4}+G{1}"
# A p-value, from a generator, whether to plant an effect, and a number of resamples.
Test = Callable[[np.random.Generator, bool, int], float]


def random_tree(n_taxa: int, rng: np.random.Generator, mean_length: float = 0.08) -> phylo.Tree:
    """A tree from joining random pairs, with exponential branch lengths."""
    parents, loose = np.full(2 * n_taxa - 1, -1), list(range(n_taxa))
    for node in range(n_taxa, 2 * n_taxa - 1):
        for _ in range(2):
            parents[loose.pop(rng.integers(len(loose)))] = node
        loose.append(node)
    taxa = tuple(f"t{number:04d}" for number in range(n_taxa))
    return phylo.Tree(taxa, parents, rng.exponential(mean_length, parents.size))


def genes(trees: list[phylo.Tree], sizes: list[int], rng: np.random.Generator) -> phylo.Alignment:
    parts = [phylo.simulate(t, MODEL, n, rng=rng) for t, n in zip(trees, sizes, strict=True)]
    whole = phylo.Alignment(parts[0].taxa, np.hstack([part.states for part in parts]))
    return whole.partitioned(np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]))


def without_some_taxa(
    data: phylo.Alignment, rng: np.random.Generator, kept: float = 0
) -> phylo.Alignment:
    """Each gene loses a quarter of the taxa, or all but the share `kept` of their sites."""
    while True:
        states = data.states.copy()
        for sites in data.partition.values():
            rows = rng.choice(data.n_taxa, data.n_taxa // 4, replace=False)
            states[np.ix_(rows, sites[round(kept * sites.size) :])] = 15
        if (states != 15).any(axis=1).all():
            return data.with_states(states)


def _ptp(criterion: Any = None) -> Test:
    def test(rng: np.random.Generator, effect: bool, count: int) -> float:
        """Independent taxa, with frequencies that differ by site."""
        data = genes([random_tree(16, rng)] * 2, [30, 30], rng)
        if not effect:
            columns = [rng.choice(4, 16, p=rng.dirichlet(np.ones(4))) for _ in range(60)]
            data = data.with_states((1 << np.transpose(columns)).astype(np.uint32))
        data = without_some_taxa(data, rng)
        return phylo.ptp_test(data, criterion, n_resamples=count, rng=rng, workers=1).pvalue

    return test


def _ild(sizes: list[int], *, faster: float = 1, kept: float = 1, **options: Any) -> Test:
    def test(rng: np.random.Generator, effect: bool, count: int) -> float:
        tree = random_tree(12, rng)
        last = random_tree(12, rng) if effect else replace(tree, lengths=tree.lengths * faster)
        data = without_some_taxa(genes([tree] * (len(sizes) - 1) + [last], sizes, rng), rng, kept)
        return phylo.ild_test(data, n_resamples=count, rng=rng, workers=1, **options).pvalue

    return test


def _conflicts(rng: np.random.Generator, rogue: bool, count: int, kept: float) -> phylo.TestResult:
    tree = random_tree(8, rng)
    data = genes([tree] * 3 + [random_tree(8, rng) if rogue else tree], [60, 100, 150, 100], rng)
    data = without_some_taxa(data, rng, kept)
    return phylo.partition_conflicts(data, n_resamples=count, rng=rng, workers=1)


def _share(test: Test, effect: bool, runs: int, count: int) -> int:
    rng = np.random.default_rng(effect)
    return sum(test(rng, effect, count) <= ALPHA for _ in range(runs))


def _tests() -> Iterator[tuple[str, str, Test]]:
    two, four, lacking = [100, 300], [60, 100, 150, 100], "a quarter of the taxa missing"
    yield "PTP", lacking, _ptp()
    for statistic in "length", "rf":
        name, ild = f"ILD, {statistic}", partial(_ild, statistic=statistic)
        yield name, "two whole genes", ild(two)
        yield name, f"two genes, {lacking}", ild(two, kept=0)
        yield name, f"four genes, {lacking}", ild(four, kept=0)
        yield name, "two genes, a quarter of the taxa with 20% of the sites", ild(two, kept=0.2)
        yield name, "two genes, a quarter of the taxa with 60% of the sites", ild(two, kept=0.6)
    yield (
        "ILD, rf, Distance",
        f"two genes, {lacking}",
        _ild(two, kept=0, statistic="rf", criterion=phylo.Distance()),
    )
    yield (
        "ILD, length, Likelihood",
        f"two genes, {lacking}",
        _ild(two, kept=0, criterion=phylo.Likelihood("K80")),
    )
    for kept, setting in (1, "four whole genes"), (0, f"four genes, {lacking}"):
        yield (
            "any against the rest",
            setting,
            lambda *given, kept=kept: _conflicts(*given, kept).pvalue,
        )


def rates(quick: bool) -> Iterator[Rate]:
    runs, count = 4 if quick else 1000, 20
    for method, setting, test in _tests():
        power = _share(test, True, runs // 4, count) / (runs // 4)
        yield Rate(method, setting, _share(test, False, runs, count), runs, power)
    # Holm's method needs 120 resamples for one of six pairs to reach 0.05.
    rng, runs = np.random.default_rng(2), 2 if quick else 200
    flags = np.array([_conflicts(rng, True, 120, 1).pairs["p_fwe"] <= ALPHA for _ in range(runs)])
    innocent, guilty = flags[:, [0, 1, 3]].any(axis=1), flags[:, [2, 4, 5]].any(axis=1)
    yield Rate("pairs", "three innocent partitions, one rogue", innocent.sum(), runs, guilty.mean())


def main() -> None:
    quick = "--quick" in sys.argv
    results = print_rates(rates(quick))
    if not quick:
        rejected = _share(_ild([200, 200], faster=10), False, 200, 40)
        print(f"One tree, with one gene ten times as fast: ILD rejects in {rejected} of 200 runs.")
    sys.exit(not all(rate.passed for rate in results))


if __name__ == "__main__":
    main()
