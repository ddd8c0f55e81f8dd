"""Sampled histories of characters, and what can be read from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fwerbayes.errors import InputError, check_count, listing
from phylo.taxa import taxon_numbers
from phylo.tree import Tree

if TYPE_CHECKING:
    import pandas as pd

CHANGE = np.dtype(
    [
        ("draw", "i4"),
        ("site", "i4"),
        ("node", "i4"),
        ("position", "f4"),
        ("from", "i1"),
        ("to", "i1"),
    ]
)


@dataclass(frozen=True, eq=False, repr=False)
class CharacterHistories:
    """Histories of some sites, from `map_characters`. Each draw has its own tree and model.

    Attributes
    ----------
    taxa : tuple of str
        The names of the tips.
    sites : ndarray
        Their numbers in the alignment, from 0.
    symbols : str
        The letter of each state.
    outgroup : tuple of str
        The trees are drawn from its branch, which gives changes their direction.
    parents, lengths : ndarray, (draw, node)
        As in a `Tree`.
    states : ndarray, (draw, node, site)
        As positions in `symbols`.
    events : ndarray
        A record for each change, with the `node` below its branch and its `position` down that
        branch, from 0 to 1.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> fit = phylo.Likelihood("JC").fit(alignment, "data/phylo/species.nwk")
    >>> histories = phylo.map_characters(alignment, fit, sites=range(3), n_resamples=10)
    >>> histories.changes.columns.tolist()
    ['draw', 'site', 'node', 'position', 'from', 'to']
    """

    taxa: tuple[str, ...]
    sites: np.ndarray
    symbols: str
    outgroup: tuple[str, ...]
    parents: np.ndarray
    lengths: np.ndarray
    states: np.ndarray
    events: np.ndarray

    @property
    def n_resamples(self) -> int:
        """The number of draws."""
        return len(self.states)

    def tree(self, draw: int) -> Tree:
        """The tree of one draw.

        Parameters
        ----------
        draw : int
            Its number, from 0.

        Returns
        -------
        Tree
            Its nodes are those of `states` and `events`.

        Examples
        --------
        >>> import phylo
        >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
        >>> fit = phylo.Likelihood("JC").fit(alignment, "data/phylo/species.nwk")
        >>> histories = phylo.map_characters(alignment, fit, sites=range(3), n_resamples=10)
        >>> histories.tree(0)
        <Tree of 10 taxa, with 7 splits>
        """
        if check_count("draw", draw, 0) >= self.n_resamples:
            raise InputError(f"There is no draw {draw}. Give 0 to {self.n_resamples - 1}.")
        return Tree(self.taxa, self.parents[draw], self.lengths[draw])

    def _ancestors(self, clade: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """The draws that have the clade, and in each the node at its end of the branch."""
        numbers, rows = sorted(set(taxon_numbers(clade, self.taxa))), np.arange(self.n_resamples)
        counts = np.zeros((*self.parents.shape, 2), np.int32)  # Taxa below: inside, and outside.
        counts[:, : len(self.taxa), 1] = 1
        counts[:, numbers] = 1, 0
        for node in range(self.parents.shape[1] - 1):
            counts[rows, self.parents[:, node]] += counts[:, node]
        below = np.nonzero((counts[:, :-1] == (len(numbers), 0)).all(axis=2))
        above = np.nonzero((counts[:, :-1] == (0, len(self.taxa) - len(numbers))).all(axis=2))
        if not below[0].size + above[0].size:
            raise InputError(
                f"No sampled tree has a branch that parts {listing(self.taxa[n] for n in numbers)} "
                "from the other taxa, so they have no ancestor of their own. Give another clade."
            )
        return np.append(below[0], above[0]), np.append(below[1], self.parents[above])

    def ancestral_states(self, clade: Iterable[str]) -> "pd.DataFrame":
        """The probability of each state in a clade's ancestor, given that it is a clade.

        Parameters
        ----------
        clade : list of str
            The names of the taxa on one side of a branch.

        Returns
        -------
        pandas.DataFrame
            Sites by states. ``.attrs["clade_probability"]`` is the share of the draws that have the
            clade.

        Examples
        --------
        >>> import phylo
        >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
        >>> fit = phylo.Likelihood("JC").fit(alignment, "data/phylo/species.nwk")
        >>> histories = phylo.map_characters(alignment, fit, sites=range(3), n_resamples=10)
        >>> histories.ancestral_states(["Ash", "Birch"]).shape
        (3, 4)
        """
        import pandas as pd

        states = self.states[self._ancestors(clade)]
        shares = {symbol: (states == i).mean(axis=0) for i, symbol in enumerate(self.symbols)}
        table = pd.DataFrame(shares, pd.Index(self.sites, name="site"))
        table.attrs["clade_probability"] = len(states) / self.n_resamples
        return table

    @property
    def changes(self) -> "pd.DataFrame":
        """The `events` as a table, with states as their symbols."""
        import pandas as pd

        table = pd.DataFrame(self.events)
        for end in "from", "to":
            table[end] = pd.Categorical.from_codes(table[end], list(self.symbols))
        return table

    @property
    def n_changes(self) -> np.ndarray:
        """The number of changes, by (draw, site)."""
        cells = self.events["draw"] * np.intp(self.sites.size)
        cells += np.searchsorted(self.sites, self.events["site"])
        counts = np.bincount(cells, minlength=self.n_resamples * self.sites.size)
        return counts.reshape(self.n_resamples, -1)

    def transitions(self) -> "pd.DataFrame":
        """The mean number of changes between each two states, over all the sites.

        Returns
        -------
        pandas.DataFrame
            From the state of the row to that of the column.

        Examples
        --------
        >>> import phylo
        >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
        >>> fit = phylo.Likelihood("JC").fit(alignment, "data/phylo/species.nwk")
        >>> histories = phylo.map_characters(alignment, fit, sites=range(3), n_resamples=10)
        >>> histories.transitions().index.tolist()
        ['A', 'C', 'G', 'T']
        """
        import pandas as pd

        n, symbols = len(self.symbols), list(self.symbols)
        counts = np.bincount(self.events["from"] * np.intp(n) + self.events["to"], minlength=n * n)
        table = pd.DataFrame(counts.reshape(n, n) / self.n_resamples, symbols, symbols)
        return table.rename_axis(index="from", columns="to")

    def __repr__(self) -> str:
        totals = self.n_changes.sum(axis=1)
        low, high = np.quantile(totals, [0.025, 0.975])
        return (
            f"{self.n_resamples:,} histories of {self.sites.size:,} sites, with the outgroup "
            f"{listing(self.outgroup)}\n  changes: mean {totals.mean():.4g}, 95% from {low:.0f} to "
            f"{high:.0f}\n\n{self.transitions().to_string(float_format='{:.4g}'.format)}"
        )

    def plot(self, site: int | None = None, draw: int = 0, ax: Any = None) -> Any:
        """Draw one history of one site on its tree.

        Parameters
        ----------
        site : int, optional
            Its number in the alignment; by default the first that was mapped.
        draw : int
            Which of its histories.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            Save it with ``.figure.savefig(path)``.

        Examples
        --------
        >>> import phylo
        >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
        >>> fit = phylo.Likelihood("JC").fit(alignment, "data/phylo/species.nwk")
        >>> histories = phylo.map_characters(alignment, fit, sites=range(3), n_resamples=10)
        >>> histories.plot(site=2).figure.savefig("history.png")
        """
        from phylo.bayesian.figures import plot_history

        site = int(self.sites[0]) if site is None else check_count("site", site, 0)
        if site not in self.sites:
            raise InputError(f"Site {site} was not mapped. Give one of {listing(self.sites)}.")
        tree, events = self.tree(draw), self.events
        events = events[(events["draw"] == draw) & (events["site"] == site)]
        states = self.states[draw, :, np.searchsorted(self.sites, site)]
        return plot_history(tree, states, events, self.symbols, ax)
