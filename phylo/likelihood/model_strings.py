"""Models from strings such as "GTR+I+G", as IQ-TREE and RAxML-NG write them."""

import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fwerbayes.errors import InputError
from phylo.alphabets import MAX_STATES
from phylo.likelihood.models import MAX_SHAPE, MIN_SHAPE, Model, usual_frequencies
from phylo.likelihood.proteins import published, read_paml
from phylo.model_names import DATATYPES, SPELLINGS, spelled_out

MAX_RATE_CATEGORIES = 32
_FREQUENCIES = {
    **dict.fromkeys(("F", "FC", "FU"), "empirical"),
    **{"FO": "estimated", "FQ": "equal", "FE": "equal"},
}
_TERM = re.compile(r"([A-Z][A-Z0-9_]*)(?:\{([^{}]*)\})?(?:\{([^{}]*)\})?")
# What a fitted model prints after itself.
_REMARK = re.compile(r" \([^()]* left out\)$")
_HELP = (
    f"Give one of {', '.join(DATATYPES)}, Mkv or a PAML file, with any of +G, +R, +I, +F, +FO, +FQ "
    "and +ASC, and fixed values in braces, as in 'GTR+G' or 'HKY{4}+F{0.3,0.2,0.2,0.3}+G{0.5}'."
)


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


def _exchangeabilities(classes: tuple[int, ...], braces: str | None) -> tuple[float, ...] | None:
    """From a value for each class, with or without that of GT, or for each pair of bases."""
    count = max(classes)
    rates = _numbers(braces, count, *[count + 1, 6] * bool(count)) if count or braces else ()
    if rates and min(rates) < 1e-9 * max(*rates, 1):
        raise InputError("exchangeabilities should be above 0, and within a factor of 1e9")
    if not rates or len(rates) == count:
        return rates
    if len(rates) < 6:  # RAxML-NG lists every class, in the order in which the pairs meet them.
        listed = dict(zip(dict.fromkeys(classes), rates, strict=True))
        rates = tuple(listed[number] for number in classes)
    by_class = [rates[classes.index(number)] for number in range(count + 1)]
    if not np.allclose(np.take(by_class, classes), rates, rtol=1e-4):
        raise InputError(f"the six rates in {{{braces}}} are not equal where the model needs that")
    return tuple(rate / by_class[0] for rate in by_class[1:])


def _base(word: str, braces: str | None) -> Model:
    mk = re.fullmatch(r"(MKV?)(\d{0,2})", word)
    name = SPELLINGS.get(mk[1] if mk else word)
    if name is None:
        raise InputError(f"{word!r} is unknown")
    n_states = int(mk[2]) if mk and mk[2] else None
    if n_states is not None and not 2 <= n_states <= MAX_STATES:
        raise InputError(f"Mk has from 2 to {MAX_STATES} states")
    model = Model(
        name,
        None,
        usual_frequencies(name),
        variable_only=word.startswith("MKV"),
        n_states=n_states,
        matrix=published(name) if DATATYPES[name] == "protein" else None,
    )
    return replace(model, exchangeabilities=_exchangeabilities(model.classes, braces))


def _with_rates(model: Model, kind: str, count: int, braces: str | None, more: str | None) -> Model:
    if model.n_rates > 1 or not 2 <= count <= MAX_RATE_CATEGORIES:
        raise InputError(f"give +G or +R, with from 2 to {MAX_RATE_CATEGORIES} categories")
    if kind == "G":
        shape = _numbers(braces, 1)
        if shape and not MIN_SHAPE <= shape[0] <= MAX_SHAPE:
            raise InputError(f"the gamma shape should be from {MIN_SHAPE} to {MAX_SHAPE:g}")
        return replace(model, n_rates=count, shape=shape[0] if shape else None)
    if braces is None:
        return replace(model, n_rates=count, free_rates=None)
    if more is None:  # IQ-TREE: each weight and then its rate.
        values = np.array(_numbers(braces, 2 * count))
    else:  # RAxML-NG: the rates, and then the weights.
        values = np.array([_numbers(more, count), _numbers(braces, count)]).T.ravel()
    if values[::2].min() < 1e-12 or not values[1::2].any():
        raise InputError("the weights of +R should be above 0, and so should a rate")
    return replace(model, n_rates=count).with_values({"free_rates": values})


def _extended(model: Model, word: str, braces: str | None, more: str | None) -> Model:
    if rates := re.fullmatch(r"(G)(?:AMMA)?(\d{0,3})M?|(R)(\d{0,3})", word):
        kind, count = rates[1] or rates[3], int(rates[2] or rates[4] or 4)
        return _with_rates(model, kind, count, braces, more)
    if word in ("I", "IO", "IU"):
        share = _numbers(braces, 1)
        if share and share[0] >= 1:
            raise InputError("the share of invariable sites should be below 1")
        return replace(model, invariant=share[0] if share else None)
    if word in ("B", "BU"):  # RAxML-NG's rate of the part, which is always fitted here.
        return model
    if word in ("ASC", "ASC_LEWIS") and braces is None:
        return replace(model, variable_only=True)
    if word == "ORD" and braces is None and model.name == "Mk":
        return replace(model, ordered=True)
    if word not in _FREQUENCIES:
        raise InputError(f"+{word} is unknown")
    if model.name == "Mk" and (_FREQUENCIES[word] != "equal" or braces):
        raise InputError("Mk has equal frequencies")
    values = _numbers(braces, 4 if model.datatype == "dna" else 20)
    if values is None and word == "FU":  # IQ-TREE's name for those of the matrix.
        if model.matrix is None:
            raise InputError("+FU needs its frequencies in braces")
        return model
    if values is None:
        return replace(model, frequencies=_FREQUENCIES[word])
    if min(values) < 1e-8 or abs(sum(values) - 1) > 0.02:
        raise InputError("frequencies should be above 0 and add up to 1")
    return replace(model, frequencies=tuple(value / sum(values) for value in values))


def _terms(text: str) -> list[tuple[str, str | None, str | None]]:
    pieces = re.split(r"(?<![\d.]E)\+|\+(?!\d)", text)
    terms = [(term[1], term[2], term[3]) for term in map(_TERM.fullmatch, pieces) if term]
    if len(terms) < len(pieces):
        raise InputError("it is not a name with additions, or a file that exists")
    if any(more is not None and word[0] != "R" for word, _, more in terms):
        raise InputError("only +R takes two pairs of braces")
    return terms


def _parsed(text: str) -> Model:
    text = _REMARK.sub("", text).strip()
    head = re.split(r"[+{]", text)[0]
    word = spelled_out("".join(head.split()).upper())
    known = word.partition("+")[0] in SPELLINGS
    ends = [] if known else [len(text), *(m.start() for m in re.finditer(r"\+", text))]
    # os.path gives False where Path would raise, as for a name that is too long.
    if path := next((text[:end] for end in ends if os.path.isfile(text[:end])), None):  # noqa: PTH113
        additions = _terms("".join(f"LG{text[len(path) :]}".split()).upper())[1:]
        model = Model(path, (), "published", matrix=read_paml(Path(path)))
    else:
        first, *additions = _terms(word + "".join(text[len(head) :].split()).upper())
        model = _base(*first[:2])
    additions = list(dict.fromkeys(additions))  # IQ-TREE 2.2 reports +I+R3 as +I+I+R3.
    for addition in additions:
        model = _extended(model, *addition)
    if len({word[0] for word, *_ in additions}) < len(additions):
        raise InputError("it has two additions of one kind")
    if model.variable_only and model.invariant != 0:
        raise InputError("+I needs constant sites, which Mkv and +ASC leave out")
    return model


def as_model(text: Any) -> Model:
    """A model from a string such as "GTR+I+G", in any case and order of the additions."""
    if isinstance(text, Model):
        return text
    try:
        if not isinstance(text, str | os.PathLike):
            raise InputError("it is not a string")
        return _parsed(str(text))
    except InputError as fault:
        raise InputError(f"The model {text!r} is not allowed: {fault}. {_HELP}") from None
