"""Error rates of the PTP and ILD tests: ``python -m validation.parsimony [--quick]``."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

import phylo
from validation.common import ALPHA, Rate, print_rates

MODEL = "K80{4}+G{1}"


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


def _ptp(rng: np.random.Generator, effect: bool, count: int) -> float:
    """Independent taxa, with frequencies that differ by site and a block of missing data."""
    if effect:
        data = genes([random_tree(10, rng)], [60], rng)
    else:
        columns = [rng.choice(4, 10, p=rng.dirichlet(np.ones(4))) for _ in range(60)]
        states = (1 << np.transpose(columns)).astype(np.uint32)
        states[:3, :30] = 15
        data = phylo.Alignment(tuple("ABCDEFGHIJ"), states)
    return phylo.ptp_test(data, n_resamples=count, rng=rng, workers=1).pvalue


def _ild(sizes: list[int], statistic: str = "length", faster: float = 1) -> Callable[..., float]:
    def test(rng: np.random.Generator, effect: bool, count: int) -> float:
        tree = random_tree(10, rng)
        last = random_tree(10, rng) if effect else replace(tree, lengths=tree.lengths * faster)
        data = genes([tree] * (len(sizes) - 1) + [last], sizes, rng)
        options = {"statistic": statistic, "n_resamples": count, "rng": rng, "workers": 1}
        return phylo.ild_test(data, **options).pvalue

    return test


def _conflicts(rng: np.random.Generator, rogue: bool, count: int) -> phylo.TestResult:
    tree = random_tree(8, rng)
    data = genes([tree] * 3 + [random_tree(8, rng) if rogue else tree], [60, 100, 150, 100], rng)
    return phylo.partition_conflicts(data, n_resamples=count, rng=rng, workers=1)


def _share(test: Callable[..., float], effect: bool, runs: int, count: int) -> int:
    rng = np.random.default_rng(effect)
    return sum(test(rng, effect, count) <= ALPHA for _ in range(runs))


def rates(quick: bool) -> Iterator[Rate]:
    runs, count = (16, 20) if quick else (200, 40)
    tests = [
        ("PTP", "10 independent taxa, missing data", _ptp),
        ("ILD", "one tree, 100 + 300 sites", _ild([100, 300])),
        ("ILD", "one tree, three partitions", _ild([60, 100, 150])),
        ("ILD, Robinson-Foulds", "one tree, 100 + 300 sites", _ild([100, 300], "rf")),
        (
            "any against the rest",
            "one tree, four partitions",
            lambda *arguments: _conflicts(*arguments).pvalue,
        ),
    ]
    for method, setting, test in tests:
        power = _share(test, True, runs // 4, count) / (runs // 4)
        yield Rate(method, setting, _share(test, False, runs, count), runs, power)
    # Holm's method needs 120 resamples for one of six pairs to reach 0.05.
    rng, runs = np.random.default_rng(2), 4 if quick else 100
    flags = np.array([_conflicts(rng, True, 120).pairs["p_fwe"] <= ALPHA for _ in range(runs)])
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
