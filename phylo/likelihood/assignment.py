"""Which model applies to which sites."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fwerbayes.errors import InputError, listing
from phylo.alignment import WHOLE, Alignment
from phylo.alphabets import GAP, Alphabet
from phylo.formats.scanner import located
from phylo.likelihood.model_strings import as_model
from phylo.likelihood.models import Model
from phylo.likelihood.parts import Part
from phylo.likelihood.site_models import SiteModels
from phylo.model_names import DEFAULT_MODELS

MAX_PARTS = 2000


def checked_models(model: Any) -> Model | dict[str, Model] | SiteModels | None:
    """A criterion, a search's result or a selection stands for its `.model`."""
    if isinstance(getattr(model, "model", False), Model | dict | SiteModels):
        model = model.model
    if model is None or isinstance(model, SiteModels):
        return model
    if isinstance(model, Mapping) and model:
        return {str(name): as_model(text) for name, text in model.items()}
    return as_model(model)


def _suits(model: Model, alphabet: Alphabet) -> bool:
    return model.datatype == alphabet.name and (model.name == "Mk" or GAP not in alphabet.symbols)


def _states(alignment: Alignment, sites: np.ndarray, alphabet: Alphabet, model: Model) -> list[int]:
    if model.name != "Mk":
        return list(range(alphabet.n_states))
    cells = alignment.states[:, sites]
    seen = int(np.bitwise_or.reduce(cells[cells != alphabet.missing], initial=0))
    present = [state for state in range(alphabet.n_states) if seen >> state & 1]
    if model.ordered and present:
        present = list(range(present[0], present[-1] + 1))
    absent = [state for state in range(alphabet.n_states) if state not in present]
    wanted = model.n_states or max(len(present), 2)
    if not len(present) <= wanted <= alphabet.n_states:
        raise InputError(
            f"The model {model} has {wanted} states, but the data use {len(present)} of the "
            f"symbols {alphabet.symbols!r}. Use Mk or Mkv with no number, or declare more symbols."
        )
    return sorted(present + absent[: wanted - len(present)])


def make_part(alignment: Alignment, name: str, sites: np.ndarray, model: Model) -> Part:
    alphabet = alignment.alphabets[alignment.site_alphabet[sites[0]]]
    if alignment.ordered[sites].all() and model.name == "Mk":
        model = replace(model, ordered=True)
    elif alignment.ordered[sites].any():
        raise InputError(
            f"Sites {listing(sites[alignment.ordered[sites]] + 1)} are ordered characters, which "
            f"the model {model} cannot honour. Make them unordered in the file, or use Mk or Mkv."
        )
    if model.name != "Mk" and not _suits(model, alphabet):
        if model.datatype == alphabet.name:
            raise InputError(f"The model {model} has no state for gaps. Read gaps as missing data.")
        raise InputError(
            f"The model {model} is for {model.datatype} data, but the sites of {name!r} are "
            f"{alphabet.name}. Use a model such as {DEFAULT_MODELS[alphabet.name]!r}."
        )
    return Part(name, sites, alphabet, tuple(_states(alignment, sites, alphabet, model)), model)


def _named_sites(alignment: Alignment, models: dict[str, Model]) -> dict[str, np.ndarray]:
    """A key is a charset, or else a datatype, which takes its sites that no charset has."""
    known = alignment.charsets | alignment.partition
    datatypes = [key for key in models if key.lower() in DEFAULT_MODELS and key not in known]
    named = alignment.parts([key for key in models if key not in datatypes])
    left = np.ones(alignment.n_sites, bool)
    for sites in named.values():
        left[sites] = False
    kinds = np.array([alphabet.name for alphabet in alignment.alphabets])[alignment.site_alphabet]
    for key in datatypes:
        named[key] = np.flatnonzero(left & (kinds == key.lower()))
        left[named[key]] = False
    if (forgotten := np.flatnonzero(left & (alignment.weights > 0))).size:
        raise InputError(
            f"Sites {listing(forgotten + 1, 4)} (counting from 1) have no model. Add their "
            f"charset, or the key {str(kinds[forgotten[0]])!r} for all other sites of that type."
        )
    return named


def _of_one_kind(
    alignment: Alignment, name: str, sites: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Some sites divided by alphabet, and into ordered and unordered ones, with a name for each."""
    alphabets, ordered = alignment.site_alphabet[sites], alignment.ordered[sites]
    for number in np.unique(alphabets):
        datatype, own = alignment.alphabets[number].name, alphabets == number
        label = name if own.all() else datatype if name == WHOLE else f"{name} {datatype}"
        if (own & ~ordered).any():
            yield label, sites[own & ~ordered]
        if (own & ordered).any():
            yield label + " ordered" * (not ordered[own].all()), sites[own & ordered]


def _own_model(alignment: Alignment, name: str, datatype: str) -> Model:
    with located(f"The partition {name!r} (give Likelihood a model to use in place of its own)"):
        return as_model(alignment.models.get(name, DEFAULT_MODELS[datatype]))


def assign(alignment: Alignment, model: Any) -> tuple[Part, ...]:
    """The parts for what `checked_models` returns.

    One model is fitted apart to each part of the alignment's partition. In mixed data it goes to
    the sites of its own type, and other parts, or all if there is no model, get the one that
    their file gave them, or else their default.
    """
    if isinstance(model, SiteModels):
        if len(model.parts) == 1:
            return assign(alignment.partitioned([]), model.parts[0].model)
        if model.n_sites != alignment.n_sites:
            raise InputError(
                f"The partitioned model is for {model.n_sites} sites, but "
                f"the alignment has {alignment.n_sites}. Give a dict of models by charset."
            )
        return tuple(make_part(alignment, p.name, p.sites, p.model) for p in model.parts)
    if isinstance(model, dict):
        named = _named_sites(alignment, model)
    else:
        numbers = alignment.part_numbers()
        names = [*alignment.partition, "other" if alignment.partition else WHOLE]
        named = {name: np.flatnonzero(numbers == number) for number, name in enumerate(names)}
    if len(named) > MAX_PARTS:
        raise InputError(f"There are {len(named):,} partitions; the limit is {MAX_PARTS:,}.")
    datatypes = {alphabet.name for alphabet in alignment.alphabets}
    parts: dict[str, Part] = {}
    for name, sites in named.items():
        for label, own in _of_one_kind(alignment, name, sites):
            datatype = alignment.alphabets[alignment.site_alphabet[own[0]]].name
            if isinstance(model, dict):
                chosen = model[name]
            elif model is None or model.datatype in datatypes - {datatype}:
                chosen = _own_model(alignment, name, datatype)
            else:
                chosen = model
            label += f" {len(parts) + 1}" * (label in parts)
            parts[label] = make_part(alignment, label, own, chosen)
    return tuple(parts.values())
