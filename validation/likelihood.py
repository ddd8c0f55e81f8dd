"""Error rates of the tests that rest on a substitution model, on data simulated under the null."""

import sys
import warnings
from collections.abc import Callable, Iterator

import numpy as np

import phylo
from validation.common import ALPHA, Rate, print_rates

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
    yield from _predictive_checks(runs)


def main() -> None:
    found = print_rates(rates("--quick" in sys.argv))
    sys.exit(not all(rate.passed for rate in found))


if __name__ == "__main__":
    main()
