"""Substitution models, and the strings that name them."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwerbayes.errors import InputError
from phylo.alphabets import MAX_STATES
from phylo.likelihood.proteins import published

MAX_RATE_CATEGORIES = 32
MIN_SHAPE, MAX_SHAPE = 0.02, 1000.0
DNA_PAIRS = ("AC", "AG", "AT", "CG", "CT", "GT")


@dataclass(frozen=True)
class _Family:
    datatype: str
    frequencies: str
    classes: tuple[int, ...] = (0,) * 6  # For each pair of bases; class 0 has the rate 1.


_TRANSITIONS, _ALL_DIFFER = (0, 1, 0, 0, 1, 0), (1, 2, 3, 4, 5, 0)
_FAMILIES = {
    "JC": _Family("dna", "equal"),
    "F81": _Family("dna", "empirical"),
    "K80": _Family("dna", "equal", _TRANSITIONS),
    "HKY": _Family("dna", "empirical", _TRANSITIONS),
    "SYM": _Family("dna", "equal", _ALL_DIFFER),
    "GTR": _Family("dna", "empirical", _ALL_DIFFER),
    "LG": _Family("protein", "published"),
    "WAG": _Family("protein", "published"),
    "Mk": _Family("standard", "equal"),
}
_SYNONYMS = {"JC69": "JC", "K2P": "K80", "HKY85": "HKY", "MK": "Mk", "MKV": "Mk"}
_FREQUENCIES = {"F": "empirical", "FC": "empirical", "FO": "estimated", "FQ": "equal"}
_TERM = re.compile(r"([A-Z][A-Z0-9]*)(?:\{([^{}]*)\})?")
_HELP = (
    f"Give one of {', '.join(_FAMILIES)} or Mkv, with any of +G, +I, +F, +FO, +FQ and +ASC, and "
    "fixed values in braces, as in 'GTR+G' or 'HKY{4}+F{0.3,0.2,0.2,0.3}+I{0.1}+G{0.5}'."
)


@dataclass(frozen=True, repr=False)
class Model:
    """A reversible substitution model. A parameter that is None is to be estimated.

    exchangeabilities: kappa for K80 and HKY; AC, AG, AT, CG and CT, relative to GT, for GTR.
    frequencies: numbers, or "equal", "published", "empirical" or "estimated".
    n_rates, shape: the categories of the gamma distribution of rates; one if rates are equal.
    invariant: the share of sites that cannot change.
    variable_only: whether constant characters go unrecorded, as is usual in morphology.
    ordered: whether Mk allows changes only between neighbouring states.
    n_states: for Mk; by default, as many as occur.
    rate: of this part's sites, relative to the mean.
    """

    name: str
    exchangeabilities: tuple[float, ...] | None
    frequencies: tuple[float, ...] | str
    n_rates: int = 1
    shape: float | None = 1.0
    invariant: float | None = 0.0
    variable_only: bool = False
    ordered: bool = False
    n_states: int | None = None
    rate: float | None = None

    @property
    def datatype(self) -> str:
        return _FAMILIES[self.name].datatype

    @property
    def classes(self) -> tuple[int, ...]:
        """For each pair of bases, which exchangeability it has, counted from 1; 0 for none."""
        return _FAMILIES[self.name].classes

    @property
    def unset(self) -> list[str]:
        """The fields whose values are to be estimated."""
        fields = "exchangeabilities", "frequencies", "shape", "invariant"
        return [f for f in fields if getattr(self, f) in (None, "empirical", "estimated")]

    def stationary(self, n_states: int) -> np.ndarray:
        """The frequencies of the states; equal ones where they are yet to be estimated."""
        if isinstance(self.frequencies, tuple):
            return np.array(self.frequencies)
        if self.frequencies == "published":
            return published(self.name)[1]
        return np.full(n_states, 1 / n_states)

    def pair_rates(self, n_states: int) -> np.ndarray:
        """The exchangeability of each pair of states; 1 where it is yet to be estimated."""
        if self.datatype == "protein":
            return published(self.name)[0]
        if self.exchangeabilities:
            return np.array((1.0, *self.exchangeabilities))[list(self.classes)]
        first, second = np.triu_indices(n_states, 1)
        return (second - first == 1).astype(float) if self.ordered else np.ones(first.size)

    def names(self, symbols: str) -> dict[str, list[str]]:
        """MrBayes's names for the values of each field that has any. GTR's rates add up to 1."""
        pairs = [f"r({pair[0]}<->{pair[1]})" for pair in DNA_PAIRS]
        names = {
            "exchangeabilities": {0: [], 1: ["kappa"], 5: pairs}[max(self.classes)],
            "frequencies": [f"pi({symbol})" for symbol in symbols]
            * (self.frequencies not in ("equal", "published")),
            "shape": ["alpha"] * (self.n_rates > 1),
            "invariant": ["pinvar"] * (self.invariant != 0),
        }
        return {field: own for field, own in names.items() if own}

    def with_values(self, values: Mapping[str, np.ndarray]) -> "Model":
        """Set fields from values in the order of `names`."""
        changes: dict[str, Any] = {}
        for field, own in values.items():
            if field == "frequencies":
                changes[field] = tuple((own / own.sum()).tolist())
            elif field == "exchangeabilities":
                changes[field] = tuple((own[:5] / own[5] if own.size == 6 else own).tolist())
            else:
                changes[field] = float(own[0])
        return replace(self, **changes)

    def parameters(self, symbols: str) -> dict[str, float]:
        """The values that are set, by name."""
        named: dict[str, float] = {}
        for field, names in self.names(symbols).items():
            if field not in self.unset:
                values = np.ravel(getattr(self, field))
                if values.size < len(names):
                    values = np.append(values, 1) / (values.sum() + 1)
                named.update(zip(names, values.tolist(), strict=True))
        return named

    def __str__(self) -> str:
        def braced(values: Any) -> str:
            return "{" + ",".join(f"{v:.6g}" for v in np.ravel(values)) + "}" if values else ""

        text = self.name + "v" * (self.variable_only and self.name == "Mk")
        text += f"{self.n_states or ''}{braced(self.exchangeabilities)}"
        if isinstance(self.frequencies, tuple):
            text += "+F" + braced(self.frequencies)
        elif self.frequencies != _FAMILIES[self.name].frequencies:
            text += "+" + next(key for key, how in _FREQUENCIES.items() if how == self.frequencies)
        if self.invariant != 0:
            text += "+I" + braced(self.invariant)
        if self.n_rates > 1:
            text += f"+G{self.n_rates if self.n_rates != 4 else ''}{braced(self.shape)}"
        return text + "+ORD" * self.ordered + "+ASC" * (self.variable_only and self.name != "Mk")

    def __repr__(self) -> str:
        return repr(str(self))


def _numbers(text: str | None, *counts: int) -> tuple[float, ...] | None:
    if text is None:
        return None
    try:
        values = tuple(float(item) for item in re.split(r"[,/]", text))
    except ValueError:
        raise InputError(f"{{{text}}} is not a list of numbers") from None
    if len(values) not in counts:
        raise InputError(f"{{{text}}} should hold {counts[0] or 'no'} number(s)")
    if not all(0 <= value < math.inf for value in values):
        raise InputError(f"the numbers in {{{text}}} should be finite and not negative")
    return values


def _base(word: str, braces: str | None) -> Model:
    mk = re.fullmatch(r"(MKV?)(\d{0,2})", word)
    name = _SYNONYMS.get(mk[1] if mk else word, word)
    if name not in _FAMILIES:
        raise InputError(f"{word!r} is unknown")
    family = _FAMILIES[name]
    count = max(family.classes)
    rates = _numbers(braces, *((5, 6) if count == 5 else (count,))) if count or braces else ()
    if rates and min(rates) < 1e-9 * max(*rates, 1):
        raise InputError("exchangeabilities should be above 0, and within a factor of 1e9")
    if rates and len(rates) == 6:
        rates = tuple(rate / rates[5] for rate in rates[:5])
    n_states = int(mk[2]) if mk and mk[2] else None
    if n_states is not None and not 2 <= n_states <= MAX_STATES:
        raise InputError(f"Mk has from 2 to {MAX_STATES} states")
    variable_only = word.startswith("MKV")
    return Model(name, rates, family.frequencies, variable_only=variable_only, n_states=n_states)


def _extended(model: Model, word: str, braces: str | None) -> Model:
    if gamma := re.fullmatch(r"G(?:AMMA)?(\d{0,3})", word):
        shape, n_rates = _numbers(braces, 1), int(gamma[1] or 4)
        if not 2 <= n_rates <= MAX_RATE_CATEGORIES:
            raise InputError(f"+G has from 2 to {MAX_RATE_CATEGORIES} categories")
        if shape and not MIN_SHAPE <= shape[0] <= MAX_SHAPE:
            raise InputError(f"the gamma shape should be from {MIN_SHAPE} to {MAX_SHAPE:g}")
        return replace(model, n_rates=n_rates, shape=shape[0] if shape else None)
    if word == "I":
        share = _numbers(braces, 1)
        if share and share[0] >= 1:
            raise InputError("the share of invariable sites should be below 1")
        return replace(model, invariant=share[0] if share else None)
    if word == "ASC" and braces is None:
        return replace(model, variable_only=True)
    if word == "ORD" and braces is None and model.name == "Mk":
        return replace(model, ordered=True)
    if word not in _FREQUENCIES:
        raise InputError(f"+{word} is unknown")
    if model.name == "Mk" and (word != "FQ" or braces):
        raise InputError("Mk has equal frequencies")
    values = _numbers(braces, 4 if model.datatype == "dna" else 20)
    if values is None:
        return replace(model, frequencies=_FREQUENCIES[word])
    if min(values) < 1e-8 or abs(sum(values) - 1) > 0.02:
        raise InputError("frequencies should be above 0 and add up to 1")
    return replace(model, frequencies=tuple(value / sum(values) for value in values))


def as_model(text: Any) -> Model:
    """A model from a string such as "GTR+I+G", in any case and order of the additions."""
    if isinstance(text, Model):
        return text
    try:
        if not isinstance(text, str):
            raise InputError("it is not a string")
        pieces = re.split(r"(?<!\dE)\+", "".join(text.split()).upper())
        terms = [_TERM.fullmatch(piece) for piece in pieces]
        words = [(term[1], term[2]) for term in terms if term]
        if len(words) < len(terms):
            raise InputError("it is not a name with additions")
        model = _base(*words[0])
        for word, braces in words[1:]:
            model = _extended(model, word, braces)
        if len({word[0] for word, _ in words[1:]}) < len(words) - 1:
            raise InputError("it has two additions of one kind")
        if model.variable_only and model.invariant != 0:
            raise InputError("+I needs constant sites, which Mkv and +ASC leave out")
    except InputError as fault:
        raise InputError(f"The model {text!r} is not allowed: {fault}. {_HELP}") from None
    return model
