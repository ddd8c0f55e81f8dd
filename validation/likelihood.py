"""Error rates of the tests that rest on a substitution model, on data simulated under the null."""

import sys
import warnings
from collections.abc import Callable, Iterator

import numpy as np

import phylo
from benchmarks.common import print_table, reference_data
from fwerbayes.resampling import Draws, Streams
from phylo.likelihood.process import Process
from validation.common import ALPHA, Rate, print_rates
from validation.parsimony import random_tree, without_some_taxa

TRUTH, MODEL, N_SITES = "K80{4}+G{0.7}", "K80+G", 300
NULL = "((a,b),c,(d,e));"
RIVALS = ["((a,c),b,(d,e));", "((b,c),a,(d,e));"]
ONE = {"workers": 1, "progress": False}
Test = Callable[[phylo.Alignment, int], object]


def _data(seed: int, inner: float, pair: str = "abc") -> phylo.Alignment:
    """The first two taxa of `pair` are a clade, on a branch of length `inner`."""
    x, y, z = (f"{name}:{ {'a': 0.1, 'b': 0.3, 'c': 0.2}[name] }" for name in pair)
    tree = f"(({x},{y}):{inner},{z},(d:0.1,e:0.25):0.1);"
    return phylo.simulate(tree, TRUTH, N_SITES, rng=seed)


def _rejections(test: Test, runs: int, inner: float, pair: str = "abc") -> np.ndarray:
    pvalues = [np.atleast_1d(test(_data(seed, inner, pair), seed + runs)) for seed in range(runs)]
    return np.count_nonzero(np.array(pvalues) <= ALPHA, axis=0)


def _tree_tests(runs: int) -> Iterator[Rate]:
    def sowh(**options: object) -> Test:
        options = {"n_resamples": 20, **ONE, **options}
        return lambda data, seed: phylo.sowh_test(data, NULL, MODEL, rng=seed, **options).pvalue

    def resampled(data: phylo.Alignment, seed: int) -> list[float]:
        trees, options = [NULL, *RIVALS], {"n_resamples": 1011, "rng": seed, **ONE}
        sites = phylo.site_log_likelihoods(data, trees, MODEL, **ONE)
        three, two = (
            phylo.topology_test(sites, **options),
            phylo.topology_test(sites[:2], **options),
        )
        return [two.kh[0], three.sh[0], three.au[0]]

    tests = {
        ("SOWH",): sowh(),
        ("SOWH, two fixed trees",): sowh(alternative_tree=RIVALS[0]),
        ("KH, two fixed trees", "SH", "AU"): resampled,
    }
    for names, test in tests.items():
        n_planted = max(runs // 5, 1)
        powers = _rejections(test, n_planted, 0.08, "acb") / n_planted
        for inner in 0, 0.02:
            for name, errors, power in zip(
                names, _rejections(test, runs, inner), powers, strict=True
            ):
                yield Rate(name, f"true tree, disputed branch {inner}", int(errors), runs, power)


def _sowh_with_missing_genes(runs: int) -> Iterator[Rate]:
    """Three genes of eight taxa, each of which lacks two. The null's clade has no length."""

    def rejections(count: int, pair: str, inner: float, **null: object) -> int:
        x, y, z = (f"{name}:{ {'a': 0.1, 'b': 0.2, 'c': 0.15}[name] }" for name in pair)
        tree = f"((({x},{y}):{inner},{z}):0.05,(d:0.1,e:0.2):0.05,(f:0.1,(g:0.1,h:0.1):0.03):0.05);"
        rng, found = np.random.default_rng(0), 0
        for _ in range(count):
            data = phylo.simulate(tree, "K80{4}", 450, rng=rng).partitioned(np.arange(450) // 150)
            data = without_some_taxa(data, rng)
            result = phylo.sowh_test(data, criterion="K80", n_resamples=20, rng=rng, **null, **ONE)
            found += result.pvalue <= ALPHA
        return found

    n_planted = max(runs // 5, 1)
    for name, null in (
        ("SOWH", {"null_tree": ["a", "b"]}),
        ("SOWH, without", {"without": ["a", "c"]}),
    ):
        power = rejections(n_planted, "acb", 0.08, **null) / n_planted
        setting = "three genes, a quarter of the taxa missing"
        yield Rate(name, setting, rejections(runs, "abc", 0, **null), runs, power)


def hard_cases() -> dict[str, tuple[phylo.Alignment, object, str]]:
    """Data, null and model for which the likelihood has many local optima."""
    ladder = "t0:0.04"
    for taxon in range(1, 18):
        ladder = f"({ladder},t{taxon}:0.04):0.003"
    bushy = phylo.simulate(random_tree(24, np.random.default_rng(1), 0.02), "K80{4}+G{0.5}", 400)
    clades = [["t0001", "t0005", "t0009", "t0020"], ["t0002", "t0003"]]
    cases = {
        "ladder": (phylo.simulate(ladder + ";", "JC", 500), ["t1", "t8", "t16"], "JC"),
        "two clades": (bushy, clades, "K80+G"),
    }
    if folder := reference_data():
        real = phylo.read_alignment(folder / "phylo/laurasiatherian.fasta").select_sites(range(400))
        cases["a real gene"] = real.select_taxa(real.taxa[::2]), real.taxa[8:41:16], "HKY+G"
    return cases


def differences(data: phylo.Alignment, null: object, model: str, count: int) -> np.ndarray:
    """SOWH's null distribution, and thorough searches of the same replicates."""
    result = phylo.sowh_test(data, null, model, n_resamples=count + 1, **ONE)
    process = Process.of(result.generating_tree, result.generating_model.parts)
    data, thorough = data.sorted_by_name(), []
    for rng in Draws(Streams(), count + 1, 0).between(1, count + 1):
        made = data.with_states(process.replicate(data, rng))
        free, held = (
            phylo.search(made, phylo.Likelihood(model), constraint=c, **ONE) for c in (None, null)
        )
        thorough.append(max(free.score - held.score, 0))
    return np.array([result.null_distribution[1:], thorough])


def _search_error(count: int) -> Iterator[list[object]]:
    for name, case in hard_cases().items():
        ours, thorough = differences(*case, count).mean(axis=1)
        yield [name, count, f"{ours:.2f}", f"{thorough:.2f}", f"{ours / thorough:.2f}"]


def _predictive_checks(runs: int) -> Iterator[Rate]:
    names = ["multinomial", "composition", "invariant_sites", "site_diversity"]

    def check(model: str) -> Test:
        def test(data: phylo.Alignment, seed: int) -> object:
            with warnings.catch_warnings(action="ignore"):  # The chains are short on purpose.
                sample = phylo.sample_posterior(data, model, max_sweeps=200, rng=seed, **ONE)
                return phylo.posterior_predictive(
                    data, sample, n_resamples=40, rng=seed, **ONE
                ).pvalue[names]

        return test

    n_planted = max(runs // 5, 1)
    powers = _rejections(check("JC"), n_planted, 0.05) / n_planted
    for name, errors, power in zip(
        names, _rejections(check(MODEL), runs, 0.05), powers, strict=True
    ):
        yield Rate(
            f"posterior prediction, {name}", "true model; power for JC", int(errors), runs, power
        )


def rates(quick: bool) -> Iterator[Rate]:
    runs = 8 if quick else 300
    yield from _tree_tests(runs)
    yield from _sowh_with_missing_genes(4 if quick else 1000)
    yield from _predictive_checks(runs)


def main() -> None:
    found = print_rates(rates("--quick" in sys.argv))
    header = ["SOWH's null", "Replicates", "Mean", "With thorough searches", "Ratio"]
    print_table(header, _search_error(4 if "--quick" in sys.argv else 40))
    sys.exit(not all(rate.passed for rate in found))


if __name__ == "__main__":
    main()
