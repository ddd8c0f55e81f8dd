"""A sample from the posterior distribution, and what can be read from it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from phylo.bayesian.diagnostics import (
    SplitDiagnostics,
    effective_size,
    r_hat,
    shortest_interval,
    split_diagnostics,
)
from phylo.support.splits import Support
from phylo.tree import Tree

if TYPE_CHECKING:
    import pandas as pd

MIN_ESS = 400
MAX_R_HAT = 1.01
MAX_MEAN_SPREAD, MAX_SPREAD = 0.01, 0.05
_SPLIT_CREDIT = 4  # A split needs a quarter of the effective sample size of a parameter.
_MOST_PANELS = 30


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _ChainSupport(Support):
    effective_size: float

    def _error(self, share: float) -> float:
        return math.sqrt(share * (1 - share) / self.effective_size)


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Trees and parameters by chain and sample, after the burn-in.

    It is `converged` if each parameter has the effective sample size `min_ess` and an R-hat of at
    most 1.01; each split with a probability from 0.1 to 0.9 has a quarter of that size; and the
    standard deviations of split frequencies among the chains average at most 0.01, with none above
    0.05.

    Attributes
    ----------
    taxa : tuple of str
        The names of the tips.
    parents, lengths : ndarray, (chain, sample, node)
        As in a `Tree`. The trees are unrooted and binary.
    traces : dict
        Each parameter by (chain, sample), under MrBayes's names: LnL, TL, alpha and so on.
    model : object
        What was sampled. None if it is to be told from the names of the traces.
    min_ess : float
        The effective sample size that `converged` asks of each parameter.
    acceptance : dict
        The share of each kind of move that was accepted.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> posterior = phylo.sample_posterior(alignment, "JC")
    >>> posterior.converged, posterior.summary().index.tolist()
    (True, ['LnL', 'TL'])
    """

    taxa: tuple[str, ...]
    parents: np.ndarray
    lengths: np.ndarray
    traces: Mapping[str, np.ndarray]
    model: Any = None
    min_ess: float = MIN_ESS
    acceptance: Mapping[str, float] = field(default_factory=dict)

    @property
    def n_chains(self) -> int:
        return len(self.parents)

    @property
    def n_samples(self) -> int:
        """Of all chains together."""
        return self.n_chains * int(self.parents.shape[1])

    def tree(self, number: int) -> Tree:
        """The tree of a row of `parameters`."""
        place = divmod(number, self.parents.shape[1])
        return Tree(self.taxa, self.parents[place], self.lengths[place].astype(np.float64))

    @property
    def trees(self) -> list[Tree]:
        return [self.tree(number) for number in range(self.n_samples)]

    @property
    def parameters(self) -> "pd.DataFrame":
        """A row for each chain and sample."""
        import pandas as pd

        index = pd.MultiIndex.from_product(map(range, self.parents.shape[:2]))
        columns = {name: values.ravel() for name, values in self.traces.items()}
        return pd.DataFrame(columns, index.set_names(["chain", "sample"]))

    @cached_property
    def ess(self) -> dict[str, float]:
        """The effective sample size of each parameter that varies, over all chains."""
        return {name: effective_size(v) for name, v in self.traces.items() if np.ptp(v)}

    @cached_property
    def r_hat(self) -> dict[str, float]:
        return {name: r_hat(self.traces[name]) for name in self.ess}

    @cached_property
    def _splits(self) -> SplitDiagnostics:
        return split_diagnostics(self.parents, len(self.taxa))

    @property
    def split_spread(self) -> float:
        """The average standard deviation of split frequencies among the chains."""
        return self._splits.mean_spread

    @property
    def split_ess(self) -> float:
        """The least effective sample size among splits with probabilities from 0.1 to 0.9."""
        return self._splits.ess

    def shortfalls(self) -> dict[str, float]:
        """Each diagnostic that fails, in words, and how many times longer a run should mend it."""
        found = {}
        if self.n_chains < 2:
            found["there is one chain, and nothing to compare it with"] = np.inf
        if not self.ess or np.isnan(list(self.ess.values())).any():
            return found | {"there are too few samples": np.inf}
        sizes = self.ess | {"a split": _SPLIT_CREDIT * self.split_ess}
        name, least = min(sizes.items(), key=lambda item: item[1])
        if least < self.min_ess:
            credit = 1 if name in self.ess else _SPLIT_CREDIT
            text = f"the ESS of {name} is {least / credit:.0f}, below {self.min_ess / credit:g}"
            found[text] = self.min_ess / least
        name, most = max(self.r_hat.items(), key=lambda item: item[1])
        if most > MAX_R_HAT:
            excess = (most - 1) / (MAX_R_HAT - 1)
            found[f"the R-hat of {name} is {most:.3f}, above {MAX_R_HAT}"] = excess
        limits = {"average": MAX_MEAN_SPREAD, "largest": MAX_SPREAD}
        for (which, limit), spread in zip(limits.items(), self._splits[:2], strict=True):
            if spread > limit:
                text = f"the {which} spread of split frequencies is {spread:.3f}, above {limit}"
                found[text] = (spread / limit) ** 2
        return found

    @property
    def converged(self) -> bool:
        return not self.shortfalls()

    def summary(self) -> "pd.DataFrame":
        """A row for each parameter. `lower` and `upper` bound the shortest 95% interval."""
        import pandas as pd

        rows = {}
        for name, ess in self.ess.items():
            values = self.traces[name]
            middle = values.mean(), values.std(ddof=1), np.median(values)
            rows[name] = [*middle, *shortest_interval(values), ess, self.r_hat[name]]
        columns = ["mean", "sd", "median", "lower", "upper", "ess", "r_hat"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns)

    @cached_property
    def support(self) -> Support:
        """The posterior probabilities of splits."""
        sample = {"parents": self.parents.ravel(), "lengths": self.lengths.ravel().astype(float)}
        sample["shares"] = np.ones(self.n_samples)
        size = min(self.split_ess, *self.ess.values(), self.n_samples)
        return _ChainSupport(self.taxa, sample, "Posterior probabilities", effective_size=size)

    def of(self, clade: Iterable[str]) -> float:
        """The posterior probability that a branch parts these taxa from the rest."""
        return self.support.of(clade)

    def consensus(self, rule: str | float = "majority") -> Tree:
        """As `Support.consensus`, with probabilities, and each branch's mean length."""
        return self.support.consensus(rule)

    def __repr__(self) -> str:
        faults = "; ".join(self.shortfalls())
        return "\n".join(
            [
                f"Posterior sample{f' under {self.model}' if self.model else ''}",
                f"  {len(self.taxa)} taxa; {self.n_chains} x {self.parents.shape[1]:,} samples",
                "  spread of split frequencies: average {:.4f}, largest {:.4f}".format(
                    *self._splits[:2]
                ),
                f"  NOT CONVERGED: {faults}" if faults else "  converged by every diagnostic",
                "",
                self.summary().to_string(float_format="{:.5g}".format, max_rows=60),
            ]
        )

    def plot(self) -> Any:
        """Draw the traces, those that mix worst first, and return the Matplotlib figure."""
        from phylo.bayesian.figures import plot_traces

        names = sorted(self.ess, key=self.ess.__getitem__)[:_MOST_PANELS]
        return plot_traces({name: self.traces[name] for name in names})
