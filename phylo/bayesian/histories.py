"""Ancestral states and changes of characters, over a posterior sample."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fwerbayes.errors import InputError, check_count, listing
from fwerbayes.resampling import Arrays, Block, Draws, Job, RunKeywords, RunOptions, Streams, run
from phylo.alignment import Alignment
from phylo.bayesian.mapping import PartMapper
from phylo.bayesian.parameter_sets import ParameterSets
from phylo.inference import analysable
from phylo.likelihood.parts import Part, Patterns
from phylo.likelihood.workspace import Workspace
from phylo.taxa import taxon_numbers
from phylo.tree import Tree

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 2**31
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
    """Histories of some sites, each drawn on a tree and model from the posterior sample.

    sites: their numbers in the alignment, from 0.
    outgroup: the trees are drawn from its branch, which gives changes their direction.
    states: by (draw, node, site), as positions in `symbols`.
    events: every change, with the `node` below its branch and its `position` down it, from 0 to 1.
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
        return len(self.states)

    def tree(self, draw: int) -> Tree:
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
        """The probability of each state at each site in a clade's ancestor, given that it is one.

        `.attrs["clade_probability"]` is the share of the draws that have the clade.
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
        """By (draw, site)."""
        cells = self.events["draw"] * np.intp(self.sites.size)
        cells += np.searchsorted(self.sites, self.events["site"])
        counts = np.bincount(cells, minlength=self.n_resamples * self.sites.size)
        return counts.reshape(self.n_resamples, -1)

    def transitions(self) -> "pd.DataFrame":
        """The mean number of changes from each state (row) to each other, over all the sites."""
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
        """Draw one history of a site, by default the first, and return the Matplotlib axes."""
        from phylo.bayesian.figures import plot_history

        site = int(self.sites[0]) if site is None else check_count("site", site, 0)
        if site not in self.sites:
            raise InputError(f"Site {site} was not mapped. Give one of {listing(self.sites)}.")
        tree, events = self.tree(draw), self.events
        events = events[(events["draw"] == draw) & (events["site"] == site)]
        states = self.states[draw, :, np.searchsorted(self.sites, site)]
        return plot_history(tree, states, events, self.symbols, ax)


@dataclass(frozen=True)
class _Histories:
    """`sets` covers only the chosen `sites`. `codes` turn each part's states into symbols."""

    sets: ParameterSets
    patterns: tuple[Patterns, ...]
    codes: tuple[np.ndarray, ...]
    sites: np.ndarray
    outgroup: tuple[str, ...]

    def __call__(self, block: Block) -> Arrays:
        found = []
        for number, rng in enumerate(block.draws, block.start):
            block.stop_if_cancelled()
            found.append(self._draw(number, rng))
        return {name: np.concatenate([one[name] for one in found]) for name in found[0]}

    def _draw(self, number: int, rng: np.random.Generator) -> Arrays:
        tree, parts = self.sets.pick(rng)
        space = Workspace(parts, self.patterns, np.ones(self.sites.size))
        space.set_tree(tree, as_given=True)
        if tree.n_nodes < space.memory.spare:
            tree = space.tree(tree.taxa, -1.0)
        tree = tree.rooted(self.outgroup).unrooted()
        space.set_tree(tree, as_given=True)
        states, events = np.empty((tree.n_nodes, self.sites.size), np.int8), []
        for p, (part, codes) in enumerate(zip(parts, self.codes, strict=True)):
            own, rows = PartMapper(space, tree, p).draw(space.places(p), rng)
            states[:, part.sites] = codes[own]
            site, node, before, after = rows[:, [0, 1, 3, 4]].T.astype(np.intp)
            columns = self.sites[part.sites[site]], node, rows[:, 2], codes[before], codes[after]
            events.append(np.rec.fromarrays([np.full(len(rows), number), *columns], CHANGE))
        return {
            "parents": tree.parents[None],
            "lengths": np.array([tree.lengths]),
            "states": states[None],
            "events": np.concatenate(events).view(CHANGE, np.ndarray),
        }


def _restricted(sets: ParameterSets, sites: np.ndarray) -> ParameterSets:
    """Given the tips, a history does not depend on whether constant characters are recorded."""
    parts, fields = [], []
    for part, own in zip(sets.parts, sets.fields, strict=True):
        kept = np.flatnonzero(np.isin(sites, part.sites))
        if kept.size:
            parts.append(replace(part.with_model(variable_only=False), sites=kept))
            fields.append(own)
    return replace(sets, parts=tuple(parts), fields=fields)


def _chosen_sites(data: Alignment, parts: tuple[Part, ...], sites: Any) -> np.ndarray:
    covered = np.concatenate([part.sites for part in parts])
    chosen = np.flatnonzero(data.weights) if sites is None else np.unique(data.sites(sites))
    if not chosen.size or not np.isin(chosen, covered).all():
        raise InputError(f"sites={sites!r} is empty or has sites with no model. Give others.")
    return chosen


def map_characters(
    alignment: Any,
    posterior: Any = None,
    *,
    sites: Any = None,
    outgroup: Iterable[str] | str | None = None,
    n_resamples: int = 1000,
    **options: Unpack[RunKeywords],
) -> CharacterHistories:
    """Draw ancestral states and changes, given the tips (Huelsenbeck, Nielsen and Bollback 2003).

    posterior: a `Posterior`; a model, whose posterior is then sampled; or the result of a
        likelihood search, whose tree and model then serve for every draw.
    sites: a charset, or site numbers from 0. By default all.
    outgroup: a taxon or clade. By default the taxon on the longest branch. It sets the direction
        of the changes, and has no effect on ancestral states.
    """
    settings, data = RunOptions.of(**options), analysable(alignment)
    draws = Draws(Streams(), n_resamples, settings.seed)
    named = None if outgroup is None else taxon_numbers(outgroup, data.taxa)
    sets = ParameterSets.of(data, posterior, options)
    chosen = _chosen_sites(data, sets.parts, sites)
    lengths = sets.lengths[:, :-1].mean(axis=0)
    needed = draws.count * chosen.size * (2 * data.n_taxa + CHANGE.itemsize * lengths.sum())
    if needed > MAX_BYTES:
        raise InputError(
            f"{draws.count:,} histories of {chosen.size:,} sites need {needed / 2**30:.1f} GiB, and "
            f"the limit is {MAX_BYTES // 2**30}. Give fewer sites or a smaller n_resamples."
        )
    root = tuple(data.taxa[i] for i in named or [int(lengths[: data.n_taxa].argmax())])
    sets = _restricted(sets, chosen)
    symbols = "".join(dict.fromkeys("".join(part.symbols for part in sets.parts)))
    codes = tuple(
        np.array([symbols.index(s) for s in part.symbols], np.int8) for part in sets.parts
    )
    patterns = tuple(Patterns.of(data.states[:, chosen], part) for part in sets.parts)
    task = _Histories(sets, patterns, codes, chosen, root)
    block_size = max(1, min(25, 2_000_000 // (data.n_taxa * chosen.size)))
    found = run(Job("character histories", task, draws, block_size), settings)
    return CharacterHistories(data.taxa, chosen, symbols, root, **found)
