"""Support for unrooted splits in a sample of trees, and consensus trees."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

from fwerbayes.errors import InputError, check_choice, listing
from fwerbayes.resampling import Arrays
from phylo.clades import compatible, is_trivial, smaller_side, split_of
from phylo.formats import as_tree, as_trees, read_trees
from phylo.support.samples import SplitCounter, mean_lengths, tree_arrays, trees_in
from phylo.support.transfer import transfer_support
from phylo.tree import Tree

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN = 20


def _extended(frequencies: Mapping[int, float], n_taxa: int) -> list[int]:
    """The commonest splits that fit together. Equally common ones that clash are all left out."""
    chosen: list[int] = []
    ranked = sorted(frequencies, key=frequencies.__getitem__, reverse=True)
    for frequency, tied in groupby(ranked, frequencies.__getitem__):
        if frequency > 0.5:
            chosen += tied
            continue
        fitting = [split for split in tied if compatible(split, chosen)]
        chosen += [split for split in fitting if compatible(split, fitting)]
        if len(chosen) == n_taxa - 3:
            break
    return chosen


@dataclass(frozen=True, eq=False, repr=False)
class Support:
    """How often each unrooted split occurs in a sample of trees, from 0 to 1.

    Attributes
    ----------
    taxa : tuple of str
        In order of name.
    sample : dict
        The trees as arrays; `trees` lists them.
    method : str
        Where they came from, in words.
    exhaustive : bool
        Whether every possible resample was drawn, so that there is no Monte Carlo error.
    converged : bool or None
        Whether the run's tolerance was met; None if it had none.

    References
    ----------
    Lemoine et al. (2018). Renewing Felsenstein's phylogenetic bootstrap in the era of big data.
    Nature 556: 452-456.

    Examples
    --------
    >>> import phylo
    >>> support = phylo.Support.from_trees("((A,B),C,D); ((A,C),B,D);")
    >>> support.of(["A", "B"])
    0.5
    """

    taxa: tuple[str, ...]
    sample: Arrays
    method: str = "Support in given trees"
    exhaustive: bool = False
    converged: bool | None = None

    @classmethod
    def from_trees(cls, trees: Any, **fields: Any) -> Self:
        """The support in any trees, such as another program's replicates.

        Parameters
        ----------
        trees : path, str or list
            Anything that `read_trees` takes.
        **fields
            Values for the attributes, such as `method`.

        Returns
        -------
        Support
            Each tree is one replicate.

        Examples
        --------
        >>> import phylo
        >>> support = phylo.Support.from_trees("((A,B),C,D);" * 3 + "((A,C),B,D);")
        >>> support.n_resamples
        4
        """
        listed = read_trees(trees)
        taxa = tuple(sorted(listed[0].taxa))
        return cls(taxa, tree_arrays([tree] for tree in as_trees(listed, taxa)), **fields)

    @property
    def n_resamples(self) -> int:
        """The number of replicates."""
        return round(float(self.sample["shares"].sum()))

    @property
    def trees(self) -> list[Tree]:
        """One for each replicate, or several where equally good trees share one."""
        return [tree for tree, _ in trees_in(self.taxa, self.sample)]

    @cached_property
    def frequencies(self) -> dict[int, float]:
        """By split; see `Tree.splits`."""
        return SplitCounter(self.taxa).frequencies(self.sample)

    def _values(self, splits: Iterable[int], measure: str) -> Mapping[int, float]:
        check_choice("measure", measure, ("felsenstein", "transfer"))
        if measure == "transfer":
            return transfer_support(list(splits), len(self.taxa), trees_in(self.taxa, self.sample))
        return {split: self.frequencies.get(split, 0.0) for split in splits}

    def of(self, clade: Iterable[str], *, measure: str = "felsenstein") -> float:
        """The support for the split between some taxa and the rest.

        Parameters
        ----------
        clade : list of str
            The names of the taxa on one side of a branch.
        measure : {"felsenstein", "transfer"}
            The share of replicates with the split; or the transfer bootstrap, which gives credit
            for splits that differ by a few taxa.

        Returns
        -------
        float
            From 0 to 1.

        Examples
        --------
        >>> import phylo
        >>> support = phylo.Support.from_trees("((A,B),C,D);" * 3 + "((A,C),B,D);")
        >>> support.of(["A", "B"])
        0.75
        """
        split = split_of(clade, self.taxa)
        inner = [] if is_trivial(split, len(self.taxa)) else [split]
        return self._values(inner, measure).get(split, 1.0)

    def _error(self, share: float) -> float:
        return 0.0 if self.exhaustive else math.sqrt(share * (1 - share) / self.n_resamples)

    def error(self, clade: Iterable[str]) -> float:
        """The Monte Carlo standard error of a clade's Felsenstein support.

        Parameters
        ----------
        clade : list of str
            The names of the taxa on one side of a branch.

        Returns
        -------
        float
            0 if every possible resample was drawn.

        Examples
        --------
        >>> import phylo
        >>> support = phylo.Support.from_trees("((A,B),C,D);" * 3 + "((A,C),B,D);")
        >>> round(support.error(["A", "B"]), 2)
        0.22
        """
        return self._error(self.of(clade))

    def consensus(self, rule: str | float = "majority", *, measure: str = "felsenstein") -> Tree:
        """The consensus tree.

        Parameters
        ----------
        rule : {"majority", "strict", "extended"} or float
            Keep the splits of more than half of the trees; of all; or also rarer ones that fit. A
            number from 0.5 to 1 is the least share to keep.
        measure : {"felsenstein", "transfer"}
            The share of replicates with the split; or the transfer bootstrap, which gives credit
            for splits that differ by a few taxa.

        Returns
        -------
        Tree
            With support and, if the trees have lengths, each branch's mean in those that have it.

        References
        ----------
        Margush and McMorris (1981). Consensus n-trees. Bulletin of Mathematical Biology 43:
        239-244.

        Examples
        --------
        >>> import phylo
        >>> support = phylo.Support.from_trees("((A,B),C,D);" * 3 + "((A,C),B,D);")
        >>> support.consensus().newick(), support.consensus("strict").newick()
        ('(A,B,(C,D)0.75);', '(A,B,C,D);')
        """
        if isinstance(rule, str):
            check_choice("rule", rule, ("majority", "strict", "extended"))
        elif not isinstance(rule, Real) or not 0.5 <= float(rule) <= 1:
            raise InputError(f"rule={rule!r} is not allowed. Give a name or a share from 0.5 to 1.")
        if rule == "extended":
            splits = _extended(self.frequencies, len(self.taxa))
        else:
            least = {"strict": 1.0, "majority": 0.5}[rule] if isinstance(rule, str) else rule
            splits = [s for s, share in self.frequencies.items() if share > 0.5 and share >= least]
        tree = Tree.from_splits(self.taxa, self._values(sorted(splits), measure))
        return replace(tree, lengths=mean_lengths(tree, self.sample))

    def map_onto(self, tree: Any, *, measure: str = "felsenstein") -> Tree:
        """Put this support on any tree of the same taxa.

        Parameters
        ----------
        tree : Tree, path or str
            Anything that `read_tree` takes.
        measure : {"felsenstein", "transfer"}
            The share of replicates with the split; or the transfer bootstrap, which gives credit
            for splits that differ by a few taxa.

        Returns
        -------
        Tree
            With its root and lengths kept.

        Examples
        --------
        >>> import phylo
        >>> support = phylo.Support.from_trees("((A,B),C,D);" * 3 + "((A,C),B,D);")
        >>> support.map_onto("((A,C),B,D);").newick(support="percent")
        '(B,D,(A,C)25);'
        """
        target = as_tree(tree, self.taxa)
        return target.with_support(self._values(target.splits(), measure))

    def _ranked(self, least: float) -> list[tuple[tuple[str, ...], float, float]]:
        common = [(s, share) for s, share in self.frequencies.items() if share >= least]
        rows = [(smaller_side(s, self.taxa), share, self._error(share)) for s, share in common]
        return sorted(rows, key=lambda row: (-row[1], len(row[0]), row[0]))

    def table(self, least: float = 0.05) -> "pd.DataFrame":
        """The splits, each by its smaller side, commonest first.

        Parameters
        ----------
        least : float
            The least support to list.

        Returns
        -------
        pandas.DataFrame
            With `clade`, `support` and its Monte Carlo `error`.

        Examples
        --------
        >>> import phylo
        >>> support = phylo.Support.from_trees("((A,B),C,D);" * 3 + "((A,C),B,D);")
        >>> support.table()["support"].tolist()
        [0.75, 0.25]
        """
        import pandas as pd

        return pd.DataFrame(self._ranked(least), columns=["clade", "support", "error"])

    def plot(
        self,
        ax: Any = None,
        *,
        tree: Any = None,
        measure: str = "felsenstein",
        outgroup: Iterable[str] | str | None = None,
    ) -> Any:
        """Draw a tree with this support in percent.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.
        tree : Tree, path or str, optional
            By default the majority-rule consensus.
        measure : {"felsenstein", "transfer"}
            The share of replicates with the split; or the transfer bootstrap, which gives credit
            for splits that differ by a few taxa.
        outgroup : str or list of str, optional
            The taxon or clade from whose branch the tree is drawn.

        Returns
        -------
        matplotlib.axes.Axes
            Save it with ``.figure.savefig(path)``.

        Examples
        --------
        >>> import phylo
        >>> support = phylo.Support.from_trees("((A,B),C,D);" * 3 + "((A,C),B,D);")
        >>> support.plot(outgroup="A").figure.savefig("support.png")
        """
        shown = self.map_onto(self.consensus() if tree is None else tree, measure=measure)
        return shown.plot(ax, outgroup=outgroup)

    def __repr__(self) -> str:
        state = {None: "", True: ", converged", False: ", not converged"}[self.converged]
        lines = [f"{self.method}: {len(self.taxa)} taxa, {self.n_resamples:,} replicates{state}"]
        rows = [row for row in self._ranked(0.5) if row[1] > 0.5]
        lines.append("  support  error  clade" if rows else "  No split is in most replicates.")
        for clade, share, error in rows[:_ROWS_SHOWN]:
            lines.append(f"  {share:7.3f}  {error:5.3f}  {listing(clade, 5)}")
        if len(rows) > _ROWS_SHOWN:
            lines.append(f"  and {len(rows) - _ROWS_SHOWN} more above 0.5; see .table()")
        return "\n".join(lines)


def consensus(trees: Any, rule: str | float = "majority") -> Tree:
    """The consensus of some trees.

    Parameters
    ----------
    trees : Support, path, str or list
        Anything that `read_trees` takes.
    rule : {"majority", "strict", "extended"} or float
        Keep the splits of more than half of the trees; of all; or also rarer ones that fit. A
        number from 0.5 to 1 is the least share to keep.

    Returns
    -------
    Tree
        With support and, if the trees have lengths, each branch's mean in those that have it.
        Equally common splits that clash are all left out.

    References
    ----------
    Margush and McMorris (1981). Consensus n-trees. Bulletin of Mathematical Biology 43: 239-244.

    Examples
    --------
    >>> import phylo
    >>> phylo.consensus("((A,B),C,D); ((A,B),C,D); ((A,C),B,D);").newick(support="percent")
    '(A,B,(C,D)66.6667);'
    """
    return (trees if isinstance(trees, Support) else Support.from_trees(trees)).consensus(rule)
