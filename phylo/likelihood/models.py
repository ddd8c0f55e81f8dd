"""Substitution models."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from phylo.likelihood.proteins import Matrix
from phylo.model_names import DATATYPES, DNA_FAMILIES

MIN_SHAPE, MAX_SHAPE = 0.02, 1000.0
DNA_PAIRS = ("AC", "AG", "AT", "CG", "CT", "GT")
_CLASSES = {name: classes for names, classes in DNA_FAMILIES.items() for name in names}
_ADDITIONS = {"empirical": "+F", "estimated": "+FO", "equal": "+FQ"}


def usual_frequencies(name: str) -> str:
    """Where a model's frequencies come from if its string does not say."""
    if DATATYPES.get(name, "protein") == "protein":
        return "published"
    return "empirical" if any(name == own for _, own in DNA_FAMILIES) else "equal"


def normalised_rates(weights: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """As in `Model.free_rates`, on the last axis: weights add up to 1, and rates average 1."""
    weights, order = weights / weights.sum(axis=-1, keepdims=True), np.argsort(rates, axis=-1)
    rates = rates / (weights * rates).sum(axis=-1, keepdims=True)
    pairs = np.stack([np.take_along_axis(each, order, -1) for each in (weights, rates)], axis=-1)
    return pairs.reshape(*rates.shape[:-1], -1)


@dataclass(frozen=True, repr=False)
class Model:
    """A reversible substitution model. A parameter that is None is to be estimated.

    exchangeabilities: of DNA, one for each of the `classes`, relative to GT.
    frequencies: numbers, or "equal", "published", "empirical" or "estimated".
    n_rates, shape: the categories of the gamma distribution of rates; one if rates are equal.
    free_rates: in place of the gamma, each category's weight and then its rate; slowest first.
    invariant: the share of sites that cannot change.
    variable_only: whether constant characters go unrecorded, as is usual in morphology.
    ordered: whether Mk allows changes only between neighbouring states.
    n_states: for Mk; by default, as many as occur.
    rate: of this part's sites, relative to the mean.
    matrix: of a protein model, whose `name` may be that of a file.
    """

    name: str
    exchangeabilities: tuple[float, ...] | None
    frequencies: tuple[float, ...] | str
    _: KW_ONLY
    n_rates: int = 1
    shape: float | None = 1.0
    free_rates: tuple[float, ...] | None = ()
    invariant: float | None = 0.0
    variable_only: bool = False
    ordered: bool = False
    n_states: int | None = None
    rate: float | None = None
    matrix: Matrix | None = None

    @property
    def datatype(self) -> str:
        return "protein" if self.matrix else DATATYPES[self.name]

    @property
    def classes(self) -> tuple[int, ...]:
        """For each pair of bases, which exchangeability it has, counted from 1; 0 for none."""
        return _CLASSES.get(self.name, (0,) * 6)

    @property
    def unset(self) -> list[str]:
        """The fields whose values are to be estimated."""
        fields = "exchangeabilities", "frequencies", "shape", "free_rates", "invariant"
        return [f for f in fields if getattr(self, f) in (None, "empirical", "estimated")]

    def stationary(self, n_states: int) -> np.ndarray:
        """The frequencies of the states; equal ones where they are yet to be estimated."""
        if isinstance(self.frequencies, tuple):
            return np.array(self.frequencies)
        if self.matrix and self.frequencies == "published":
            return np.array(self.matrix.frequencies)
        return np.full(n_states, 1 / n_states)

    def pair_rates(self, n_states: int) -> np.ndarray:
        """The exchangeability of each pair of states; 1 where it is yet to be estimated."""
        if self.matrix:
            return np.array(self.matrix.exchangeabilities)
        if self.exchangeabilities:
            return np.array((1.0, *self.exchangeabilities))[list(self.classes)]
        first, second = np.triu_indices(n_states, 1)
        return (second - first == 1).astype(float) if self.ordered else np.ones(first.size)

    def category_weights(self) -> np.ndarray:
        """The share of the variable sites in each rate category."""
        return np.array(
            self.free_rates[::2] if self.free_rates else [1 / self.n_rates] * self.n_rates
        )

    def names(self, symbols: str) -> dict[str, list[str]]:
        """MrBayes's names for the values of each field that has any. GTR's rates add up to 1."""
        pairs = [f"r({pair[0]}<->{pair[1]})" for pair in DNA_PAIRS]
        names = {
            "exchangeabilities": {0: [], 1: ["kappa"]}.get(max(self.classes), pairs),
            "frequencies": [f"pi({symbol})" for symbol in symbols]
            * (self.frequencies not in ("equal", "published")),
            "shape": ["alpha"] * (self.n_rates > 1 and self.free_rates == ()),
            "free_rates": [
                f"{what}({c + 1})" for c in range(self.n_rates) for what in ("weight", "rate")
            ]
            * (self.free_rates != ()),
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
                firsts = [self.classes.index(c + 1) for c in range(max(self.classes))]
                changes[field] = tuple((own[firsts] / own[5] if own.size == 6 else own).tolist())
            elif field == "free_rates":
                changes[field] = tuple(normalised_rates(own[::2], own[1::2]).tolist())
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
                    values = self.pair_rates(4) / self.pair_rates(4).sum()
                named.update(zip(names, values.tolist(), strict=True))
        return named

    def __str__(self) -> str:
        def braced(values: Any) -> str:
            return "{" + ",".join(f"{v:.6g}" for v in np.ravel(values)) + "}" if values else ""

        text = self.name + "v" * (self.variable_only and self.name == "Mk")
        text += f"{self.n_states or ''}{braced(self.exchangeabilities)}"
        if isinstance(self.frequencies, tuple):
            text += "+F" + braced(self.frequencies)
        elif self.frequencies != usual_frequencies(self.name):
            text += _ADDITIONS[self.frequencies]
        if self.invariant != 0:
            text += "+I" + braced(self.invariant)
        if self.free_rates != ():
            text += f"+R{self.n_rates}{braced(self.free_rates)}"
        elif self.n_rates > 1:
            text += f"+G{self.n_rates if self.n_rates != 4 else ''}{braced(self.shape)}"
        return text + "+ORD" * self.ordered + "+ASC" * (self.variable_only and self.name != "Mk")

    def __repr__(self) -> str:
        return repr(str(self))
