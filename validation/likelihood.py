"""Error rates of the tests that rest on a substitution model, on data simulated under the null.

python -m validation.likelihood [WORDS] [--quick]
python -m validation.likelihood optima    # SOWH's replicates beside thorough searches
    python -m validation.likelihood rapid     # bootstrap replicates beside full climbs
"""

import sys
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import phylo
from benchmarks.common import print_table, reference_data
from fwerbayes.resampling import Draws, Streams
from phylo.bayesian.statistics import STATISTICS
from phylo.criterion import Effort
from phylo.likelihood.fitting import fit
from phylo.likelihood.process import Process
from validation.common import Rate, print_rates
from validation.phylogenies import ONE, Study, named_rates, random_tree, without_some_taxa

TRUTH, MODEL, N_SITES = "K80{4}+G{0.7}", "K80+G", 300
NULL = "((a,b),c,(d,e));"
RIVALS = ["((a,c),b,(d,e));", "((b,c),a,(d,e));"]
_PLANTED = 0.08  # The length of a true branch that contradicts the null.


def _five_taxa(rng: np.random.Generator, effect: bool, inner: float) -> phylo.Alignment:
    """`inner` is the length of the branch above a and b."""
    first = f"(a:0.1,c:0.2):{_PLANTED},b:0.3" if effect else f"(a:0.1,b:0.3):{inner},c:0.2"
    return phylo.simulate(f"({first},(d:0.1,e:0.25):0.1);", TRUTH, N_SITES, rng=rng)


def _sowh(
    rng: np.random.Generator, effect: bool, count: int, *, inner: float, **options: Any
) -> float:
    data = _five_taxa(rng, effect, inner)
    return phylo.sowh_test(data, NULL, MODEL, n_resamples=count, rng=rng, **ONE, **options).pvalue


def _sowh_on_a_star(rng: np.random.Generator, effect: bool, count: int) -> float:
    tree = f"((a:0.1,c:0.2):{_PLANTED * effect},b:0.3,d:0.1,e:0.2,f:0.1,g:0.2);"
    data, null = phylo.simulate(tree, "K80{4}", N_SITES, rng=rng), "(((a,b),c),(d,e),(f,g));"
    return phylo.sowh_test(data, null, "K80", n_resamples=count, rng=rng, **ONE).pvalue


def _resampled(rng: np.random.Generator, effect: bool, count: int, *, inner: float) -> list[float]:
    data, options = _five_taxa(rng, effect, inner), {"n_resamples": count, "rng": rng, **ONE}
    sites = phylo.site_log_likelihoods(data, [NULL, *RIVALS], MODEL, **ONE)
    three, two = (phylo.topology_test(some, **options) for some in (sites, sites[:2]))
    return [two.kh[0], three.sh[0], three.au[0]]


def _sowh_with_missing_genes(
    rng: np.random.Generator, effect: bool, count: int, **null: Any
) -> float:
    first = f"(a:0.1,c:0.15):{_PLANTED},b:0.2" if effect else "(a:0.1,b:0.2):0,c:0.15"
    tree = f"(({first}):0.05,(d:0.1,e:0.2):0.05,(f:0.1,(g:0.1,h:0.1):0.03):0.05);"
    data = phylo.simulate(tree, "K80{4}", 450, rng=rng).partitioned(np.arange(450) // 150)
    data = without_some_taxa(data, rng)
    return phylo.sowh_test(data, criterion="K80", n_resamples=count, rng=rng, **null, **ONE).pvalue


def _predictive(rng: np.random.Generator, effect: bool, count: int) -> np.ndarray:
    data, model = _five_taxa(rng, False, 0.05), "JC" if effect else MODEL
    # The chains are short on purpose.
    with warnings.catch_warnings(action="ignore", category=phylo.ConvergenceWarning):
        sample = phylo.sample_posterior(data, model, max_sweeps=100, rng=rng, **ONE)
        return phylo.posterior_predictive(data, sample, n_resamples=count, rng=rng, **ONE).pvalue


def studies() -> Iterator[Study]:
    for inner in 0, 0.02:
        setting, sowh = f"five taxa, disputed branch {inner:.2f}", partial(_sowh, inner=inner)
        yield Study(["SOWH"], setting, sowh, runs=300)
        fixed = partial(sowh, alternative_tree=RIVALS[0])
        yield Study(["SOWH, two fixed trees"], setting, fixed, runs=300)
        resampled = partial(_resampled, inner=inner)
        yield Study(["KH, two fixed trees", "SH", "AU"], setting, resampled, 300, 1011)
    # Here the data choose among the most trees, so a fault in the replicates' searches shows.
    yield Study(["SOWH"], "seven taxa, a star", _sowh_on_a_star, runs=300, quick_runs=75)
    setting = "eight taxa, three genes that each lack two"
    yield Study(["SOWH, a clade"], setting, partial(_sowh_with_missing_genes, null_tree=["a", "b"]))
    yield Study(["SOWH, `without`"], setting, partial(_sowh_with_missing_genes, without=["a", "c"]))
    checks = [f"prediction, `{name}`" for name in STATISTICS]
    yield Study(checks, "five taxa, the true model", _predictive, runs=300, n_resamples=40)


def rates(quick: bool) -> Iterator[Rate]:
    for study in studies():
        yield from study.rates(quick)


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


def _rapid_shortfall(data: phylo.Alignment, count: int) -> np.ndarray:
    """How far replicates' trees are behind climbs that refit the model and skip no move."""
    rng = np.random.default_rng(0)
    problem, gaps = phylo.Likelihood("GTR+G").prepare(data).for_replicates(Effort(rng)), []
    for seed, draw in enumerate(rng.multinomial(data.n_sites, data.weights / data.n_sites, count)):
        rapid, full = (
            problem.best(draw * 1.0, Effort(np.random.default_rng(seed), scored=scored))
            for scored in (False, True)
        )
        gaps.append(full.score() - fit(rapid, 0.1))
    return np.array(gaps)


def main() -> None:
    if "optima" in sys.argv:
        header = ["SOWH's null", "Replicates", "Mean", "With thorough searches", "Ratio"]
        print_table(header, _search_error(40))
    elif "rapid" in sys.argv:
        folder = reference_data() or sys.exit("Set FWERBAYES_REFERENCE_DATA.")
        data = phylo.read_alignment(folder / "phylo/laurasiatherian.fasta").sorted_by_name()
        gaps = _rapid_shortfall(data, 200)
        print(f"Behind full climbs by {gaps.mean():.2f} (SE {gaps.std() / gaps.size**0.5:.2f}).")
    else:
        sys.exit(not all(rate.passed for rate in print_rates(named_rates(studies()))))


if __name__ == "__main__":
    main()
