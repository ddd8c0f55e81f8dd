"""Alignments that evolve on a tree under a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fwerbayes.errors import InputError, check_count
from fwerbayes.resampling import RunOptions, stream
from phylo.alignment import MAX_CELLS, WHOLE, Alignment, check_size
from phylo.alphabets import DNA, PROTEIN, Alphabet
from phylo.criterion import SearchResult
from phylo.formats import as_tree, read_alignment
from phylo.likelihood.assignment import assign, checked_models
from phylo.likelihood.criterion import require_lengths
from phylo.likelihood.models import Model
from phylo.likelihood.parts import Part
from phylo.likelihood.process import (
    Process,
)
from phylo.likelihood.site_models import SiteModels

_MK_SYMBOLS = "0123456789ABCDEFGHIJKLMNOPQRSTUV"


def _whole(model: Model, n_sites: int) -> Part:
    alphabet = {"dna": DNA, "protein": PROTEIN}.get(model.datatype)
    alphabet = alphabet or Alphabet("standard", _MK_SYMBOLS[: model.n_states or 2])
    return Part(WHOLE, np.arange(n_sites), alphabet, tuple(range(alphabet.n_states)), model)


def _blank(taxa: tuple[str, ...], parts: Sequence[Part], n_sites: int) -> Alignment:
    check_size(len(taxa), n_sites)
    alphabets = tuple(dict.fromkeys(part.alphabet for part in parts))
    kinds = np.zeros(n_sites, np.uint8)
    for part in parts:
        kinds[part.sites] = alphabets.index(part.alphabet)
    named = {part.name: part.sites for part in parts} if parts[1:] else {}
    unknown = np.array([alphabet.missing for alphabet in alphabets], np.uint32)[kinds]
    states = np.tile(unknown, (len(taxa), 1))
    return Alignment(taxa, states, alphabets, kinds, charsets=named, partition=named)


def _parts_to_simulate(model: Any, n_sites: int | None) -> tuple[tuple[Part, ...], int]:
    if isinstance(model, SiteModels) and n_sites in (None, model.n_sites):
        return model.parts, model.n_sites
    if isinstance(model, dict) or (isinstance(model, SiteModels) and model.parts[1:]):
        raise InputError("A model for each partition needs their sites. Give like=alignment.")
    count = check_count("n_sites", n_sites, 1, MAX_CELLS // 2)
    if isinstance(model, SiteModels):
        (part,) = model.parts
        return (Part(part.name, np.arange(count), part.alphabet, part.states, part.model),), count
    return (_whole(model, count),), count


def simulate(
    tree: Any,
    model: Any = None,
    n_sites: int | None = None,
    *,
    like: Any = None,
    rng: int | np.random.Generator | None = 0,
) -> Alignment:
    """Evolve an alignment on a tree.

    Parameters
    ----------
    tree : Tree, path, str or SearchResult
        With branch lengths. A likelihood search's result supplies the model and the size too.
    model : str or fitted model, optional
        With every value set, as "JC", "K80{4}+G{0.5}" or a result's `model`.
    n_sites : int, optional
        The number of sites.
    like : Alignment, optional
        Copy its size, partitions and missing cells.
    rng : int, Generator or None
        The seed.

    Returns
    -------
    Alignment
        Of the tree's taxa.

    References
    ----------
    Yang (2014). Molecular Evolution: A Statistical Approach. Oxford University Press.

    Examples
    --------
    >>> import phylo
    >>> phylo.simulate("((a:0.1,b:0.1):0.05,c:0.2,d:0.2);", "K80{4}+G{0.5}", 1000)
    <Alignment: 4 taxa, 1000 sites, dna>
    """
    if isinstance(tree, SearchResult):
        tree, model = tree.tree, tree.model if model is None else model
    models = checked_models(model)
    if models is None:
        raise InputError("There is no model to simulate. Give one such as 'JC' or 'K80{4}+G{0.5}'.")
    if like is None:
        topology = as_tree(tree)
        parts, count = _parts_to_simulate(models, n_sites)
        template = _blank(topology.taxa, parts, count)
    else:
        template = read_alignment(like)
        if n_sites not in (None, template.n_sites):
            raise InputError(
                f"n_sites={n_sites!r} is not the size of `like`. Give only one of them."
            )
        topology, parts = as_tree(tree, template.taxa), assign(template, models)
    for part in parts:
        if part.model.unset:
            raise InputError(
                f"The model {part.model} has parameters without values. Set them in braces, as in "
                "'HKY{4}+F{0.3,0.2,0.2,0.3}+G{0.5}', or give the `.model` of a search."
            )
    lengths = require_lengths(topology).lengths
    if any(part.model.variable_only for part in parts) and not np.nansum(lengths) > 1e-12:  # type: ignore[arg-type]
        raise InputError("No character can vary on a tree of length 0. Give longer branches.")
    process, generator = Process.of(topology, parts), stream(RunOptions.of(rng=rng).seed, 0)
    if like is not None:
        return template.with_states(process.replicate(template, generator))
    process.fill(template.states, generator)
    return template
