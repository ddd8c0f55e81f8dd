"""What the validation of phylo's tests shares: simulated genes, and the counting of rejections."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import binom

import phylo
from validation.common import ALPHA, Rate

MODEL = "K80{4}+G{1}"
ONE = {"workers": 1, "progress": False}
# A test with five resamples rejects in at most a fifth of null runs. That is four times as cheap
# to run as 5% of twenty, and far easier to tell from a faulty rate, so the quick tier uses it.
QUICK_RESAMPLES = 5
_LEAST_QUICK_POWER = 0.4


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


@dataclass(frozen=True)
class QuickRate(Rate):
    """Of rejections at the level 1 / `QUICK_RESAMPLES`. A test with no power fails too."""

    @property
    def bound(self) -> float:
        return float(binom.ppf(0.999, self.runs, 1 / QUICK_RESAMPLES)) / self.runs

    @property
    def passed(self) -> bool:
        return super().passed and self.power >= _LEAST_QUICK_POWER


@dataclass(frozen=True)
class Study:
    """`test(rng, effect, n_resamples)` simulates data, and returns a p-value for each method.

    `effect` says whether the null hypothesis is to be false. Without `quick_runs`, a study is left
    out of the quick tier.
    """

    methods: Sequence[str]
    setting: str
    test: Callable[[np.random.Generator, bool, int], Any]
    runs: int = 1000
    n_resamples: int = 20
    quick_runs: int = 0

    def _rejections(self, effect: bool, runs: int, n_resamples: int, level: float) -> np.ndarray:
        rng = np.random.default_rng(effect)
        pvalues = [np.atleast_1d(self.test(rng, effect, n_resamples)) for _ in range(runs)]
        return np.count_nonzero(np.array(pvalues) <= level, axis=0)

    def rates(self, quick: bool) -> Iterator[Rate]:
        if quick:
            kind, runs, sizes = QuickRate, self.quick_runs, (QUICK_RESAMPLES, 1 / QUICK_RESAMPLES)
        else:
            kind, runs, sizes = Rate, self.runs, (self.n_resamples, ALPHA)
        if runs:
            errors = self._rejections(False, runs, *sizes).tolist()
            n_planted = runs // 5
            powers = self._rejections(True, n_planted, *sizes) / n_planted
            setting = self.setting + f"; at the level {sizes[1]:.0%}" * quick
            for method, count, power in zip(self.methods, errors, powers, strict=True):
                yield kind(method, setting, count, runs, power)


def named_rates(studies: Iterable[Study]) -> Iterator[Rate]:
    """Of the studies whose methods and setting hold every word of the command line."""
    words = [word for word in sys.argv[1:] if word != "--quick"]
    for study in studies:
        if all(word in " ".join([*study.methods, study.setting]) for word in words):
            yield from study.rates("--quick" in sys.argv)
