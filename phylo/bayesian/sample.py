"""A sample from the posterior distribution, and what can be read from it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from phylo.bayesian.diagnostics import (
    MIN_SAMPLES,
    Shortfall,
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
        """The number of independent runs."""
        return len(self.parents)

    @property
    def n_samples(self) -> int:
        """The number of samples, of all chains together."""
        return self.n_chains * int(self.parents.shape[1])

    def tree(self, number: int) -> Tree:
        """One sampled tree.

        Parameters
        ----------
        number : int
            Its row in `parameters`, from 0.

        Returns
        -------
        Tree
            Unrooted, with branch lengths.

        Examples
        --------
        >>> import phylo
        >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
        >>> posterior = phylo.sample_posterior(alignment, "JC")
        >>> posterior.tree(0)
        <Tree of 10 taxa, with 7 splits>
        """
        place = divmod(number, self.parents.shape[1])
        return Tree(self.taxa, self.parents[place], self.lengths[place].astype(np.float64))

    @property
    def trees(self) -> list[Tree]:
        """The tree of each row of `parameters`."""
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
        """The rank-normalised split R-hat of each parameter that varies."""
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

    @property
    def shortfalls(self) -> list[Shortfall]:
        """Each diagnostic that fails. One prints as words, and has a `value` and a `limit`."""
        found = [Shortfall("chains", self.n_chains, 2)] * (self.n_chains < 2)
        if not self.ess or np.isnan(list(self.ess.values())).any():
            return [*found, Shortfall("samples", self.parents.shape[1], MIN_SAMPLES)]
        sizes = [Shortfall("ess", size, self.min_ess, name) for name, size in self.ess.items()]
        sizes.append(Shortfall("ess", self.split_ess, self.min_ess / _SPLIT_CREDIT, "a split"))
        mixing = [Shortfall("r_hat", value, MAX_R_HAT, name) for name, value in self.r_hat.items()]
        worst = [max(kind, key=lambda each: each.factor) for kind in (sizes, mixing)]
        worst.append(Shortfall("spread", self._splits.mean_spread, MAX_MEAN_SPREAD, "average"))
        worst.append(Shortfall("spread", self._splits.largest_spread, MAX_SPREAD, "largest"))
        return found + [each for each in worst if each.factor > 1]

    @property
    def converged(self) -> bool:
        """Whether no diagnostic is among the `shortfalls`."""
        return not self.shortfalls

    def summary(self) -> "pd.DataFrame":
        """The estimate, interval and diagnostics of each parameter.

        Returns
        -------
        pandas.DataFrame
            A row for each. `lower` and `upper` bound the shortest 95% interval.

        Examples
        --------
        >>> import phylo
        >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
        >>> posterior = phylo.sample_posterior(alignment, "JC")
        >>> posterior.summary().columns.tolist()
        ['mean', 'sd', 'median', 'lower', 'upper', 'ess', 'r_hat']
        """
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
        """The posterior probability that a branch parts these taxa from the rest.

        Parameters
        ----------
        clade : list of str
            The names of the taxa on one side of a branch.

        Returns
        -------
        float
            From 0 to 1.

        Examples
        --------
        >>> import phylo
        >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
        >>> posterior = phylo.sample_posterior(alignment, "JC")
        >>> posterior.of(["Ash", "Birch"]) > 0.95
        True
        """
        return self.support.of(clade)

    def consensus(self, rule: str | float = "majority") -> Tree:
        """The consensus of the sampled trees.

        Parameters
        ----------
        rule : {"majority", "strict", "extended"} or float
            As for `Support.consensus`.

        Returns
        -------
        Tree
            With posterior probabilities, and each branch's mean length.

        Examples
        --------
        >>> import phylo
        >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
        >>> posterior = phylo.sample_posterior(alignment, "JC")
        >>> posterior.consensus().has_clade(["Ash", "Birch"])
        True
        """
        return self.support.consensus(rule)

    def __repr__(self) -> str:
        faults = "; ".join(map(str, self.shortfalls))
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
        """Draw the traces of up to 30 parameters, those that mix worst first.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each parameter, and in it a line for each chain.

        Examples
        --------
        >>> import phylo
        >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
        >>> posterior = phylo.sample_posterior(alignment, "JC")
        >>> len(posterior.plot().axes)
        2
        """
        from phylo.bayesian.figures import plot_traces

        names = sorted(self.ess, key=self.ess.__getitem__)[:_MOST_PANELS]
        return plot_traces({name: self.traces[name] for name in names})
