"""Ancestral states and changes of characters, over a posterior sample."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.resampling import Arrays, Block, Draws, Job, RunKeywords, RunOptions, Streams, run
from phylo.alignment import Alignment
from phylo.bayesian.history_sample import CHANGE, CharacterHistories
from phylo.bayesian.mapping import PartMapper
from phylo.bayesian.parameter_sets import ParameterSets
from phylo.inputs import analysable
from phylo.likelihood.parts import Part, Patterns
from phylo.likelihood.workspace import Workspace
from phylo.runs import simulation_block_size
from phylo.taxa import taxon_numbers
from phylo.tree import Tree

MAX_BYTES = 2**31


@dataclass(frozen=True)
class _Histories:
    """`sets` covers only the chosen `sites`. `codes` turn each part's states into symbols."""

    sets: ParameterSets
    patterns: tuple[Patterns, ...]
    codes: tuple[np.ndarray, ...]
    sites: np.ndarray
    outgroup: tuple[str, ...]

    def __call__(self, block: Block) -> Arrays:
        found, ready = [], None
        for number, rng in enumerate(block.draws, block.start):
            block.stop_if_cancelled()
            if ready is None or len(self.sets) > 1:
                ready = self._mappers(*self.sets.pick(rng))
            found.append(self._draw(number, *ready, rng))
        return {name: np.concatenate([one[name] for one in found]) for name in found[0]}

    def _mappers(self, tree: Tree, parts: tuple[Part, ...]) -> tuple[Tree, list[PartMapper]]:
        space = Workspace(parts, self.patterns, np.ones(self.sites.size))
        if tree.unrooted().n_nodes != space.memory.spare:
            space.set_tree(tree, as_given=True)
            tree = space.tree(tree.taxa, -1.0)
        tree = tree.rooted(self.outgroup).unrooted()
        space.set_tree(tree, as_given=True)
        tables = enumerate(space.transitions(space.memory.lengths))
        return tree, [PartMapper(space, tree, p, table) for p, table in tables]

    def _draw(
        self, number: int, tree: Tree, mappers: list[PartMapper], rng: np.random.Generator
    ) -> Arrays:
        states, events = np.empty((tree.n_nodes, self.sites.size), np.int8), []
        for part, mapper, codes in zip(self.sets.parts, mappers, self.codes, strict=True):
            own, rows = mapper.draw(rng)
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
    """Draw ancestral states and the changes along the branches, given the tips.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    posterior : Posterior, SearchResult or model, optional
        A sample; a likelihood search's result, whose tree and model then serve for every draw; or a
        model, whose posterior is then sampled.
    sites : str or list, optional
        A charset, or site numbers from 0. By default all.
    outgroup : str or list of str, optional
        It sets the direction of the changes, and has no effect on ancestral states. By default the
        taxon on the longest branch.
    n_resamples : int
        The number of histories of each site.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    CharacterHistories
        With `ancestral_states(clade)`, `transitions()`, `changes`, `n_changes` and `plot(site,
        draw)`.

    References
    ----------
    Huelsenbeck, Nielsen and Bollback (2003). Stochastic mapping of morphological characters.
    Systematic Biology 52: 131-158.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> fit = phylo.search(alignment, phylo.Likelihood("JC"))
    >>> phylo.map_characters(alignment, fit, sites=range(3), n_resamples=10).n_changes.shape
    (10, 3)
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
            f"{draws.count:,} histories of {chosen.size:,} sites need {needed / 2**30:.1f} GiB, "
            f"and the limit is {MAX_BYTES // 2**30}. Give fewer sites or a smaller n_resamples."
        )
    root = tuple(data.taxa[i] for i in named or [int(lengths[: data.n_taxa].argmax())])
    sets = _restricted(sets, chosen)
    symbols = "".join(dict.fromkeys("".join(part.symbols for part in sets.parts)))
    codes = tuple(
        np.array([symbols.index(s) for s in part.symbols], np.int8) for part in sets.parts
    )
    patterns = tuple(Patterns.of(data.states[:, chosen], part) for part in sets.parts)
    task = _Histories(sets, patterns, codes, chosen, root)
    block_size = simulation_block_size(data.n_taxa * chosen.size)
    found = run(Job("character histories", task, draws, block_size), settings)
    return CharacterHistories(data.taxa, chosen, symbols, root, **found)
