"""Between a part's model and the coordinates in which it is optimised and sampled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from phylo.likelihood.kernels.memory import FREQUENCIES, INVARIANT_ODDS, RATE, SHAPE
from phylo.likelihood.kernels.substitution import GAMMA_FIRST, GAMMA_ROWS, GAMMA_STEP
from phylo.likelihood.models import MAX_SHAPE, MIN_SHAPE, Model, normalised_rates
from phylo.likelihood.parts import Part
from phylo.likelihood.site_models import qualified

# What a coordinate is the logarithm of. From SHARES on, it is a ratio of two shares of one whole.
FOR_RATE, FOR_SHAPE, FOR_INVARIANT, FOR_FREQUENCIES, FOR_EXCHANGES = range(5)
FOR_WEIGHTS, FOR_SPEEDS = 5, 6  # Of free rate categories.
SHARES = FOR_INVARIANT
# For each kind, its bounds; and a range outside which the likelihood can be so flat that its slope
# says nothing of the maximum.
RANGES = np.log(
    [
        (1e-4, 1e4, 1e-4, 1e4),
        (MIN_SHAPE, MAX_SHAPE, 0.2, 20),
        (1e-7, 1e3, 0.05, 1e3),
        (1e-4, 1e4, 1e-4, 1e4),
        (1e-6, 1e3, 0.01, 100),
        (1e-5, 1e5, 0.02, 50),
        (1e-6, 1e4, 0.005, 100),
    ]
)
MIN_FREQUENCY = 1e-4


@cache
def gamma_table(n_rates: int) -> np.ndarray:
    """The logarithm of the mean rate in each of `n_rates` equally likely categories (Yang 1994)."""
    if n_rates == 1:
        return np.zeros(GAMMA_ROWS)
    from scipy.special import gammainc, gammaincinv

    shapes = np.exp(GAMMA_FIRST + GAMMA_STEP * np.arange(GAMMA_ROWS))
    cuts = gammaincinv(shapes, np.linspace(0, 1, n_rates + 1)[:, None])
    means = n_rates * np.diff(gammainc(shapes + 1, cuts), axis=0)
    return np.log(np.maximum(means, 1e-300)).ravel()


def empirical_frequencies(columns: np.ndarray, weights: np.ndarray, n_states: int) -> np.ndarray:
    """Observed frequencies, with an ambiguous cell shared out in proportion to them."""
    cell_weights = np.broadcast_to(weights, columns.shape).ravel()
    totals = np.bincount(columns.ravel(), cell_weights)[: 2**n_states - 1]
    sets = np.flatnonzero(totals)
    possible = sets[:, None] >> np.arange(n_states) & 1
    frequencies = np.full(n_states, 1 / n_states)
    for _ in range(0 if not sets.size else 8 if possible.sum() > sets.size else 1):
        counts = frequencies * (totals[sets] / (possible @ frequencies) @ possible)
        frequencies = np.maximum(counts / counts.sum(), MIN_FREQUENCY)
    return frequencies / frequencies.sum()


def _starting_categories(model: Model) -> np.ndarray:
    """Each free category's weight and rate: those given, or else a gamma's of shape 0.7."""
    if model.free_rates:
        return np.array(model.free_rates)
    row = round((math.log(0.7) - GAMMA_FIRST) / GAMMA_STEP)
    rates = np.exp(gamma_table(model.n_rates)[row::GAMMA_ROWS])
    return np.column_stack([np.ones(rates.size), rates / rates[max(rates.size - 2, 1)]]).ravel()


@dataclass(frozen=True)
class Layout:
    """A part's row of `Memory.values` and of `Memory.sources`, and each coordinate's kind."""

    values: np.ndarray
    sources: np.ndarray
    kinds: list[int]

    @classmethod
    def of(cls, part: Part, columns: np.ndarray, weights: np.ndarray) -> "Layout":
        model, n = part.model, part.n_states
        frequencies = model.stationary(n)
        if model.frequencies in ("empirical", "estimated"):
            frequencies = empirical_frequencies(columns, weights, n)
        invariant = 0.2 if model.invariant is None else model.invariant
        head = [model.rate or 1.0, model.shape or 1.0, invariant / (1 - invariant)]
        values = np.concatenate([head, frequencies / frequencies[-1], model.pair_rates(n)])
        if model.free_rates != ():
            values = np.append(values, _starting_categories(model))
        layout = cls(values, np.full(values.size, -1), [])
        layout._free(FOR_RATE, [RATE])
        if model.shape is None:
            layout._free(FOR_SHAPE, [SHAPE])
        if model.invariant is None:
            layout._free(FOR_INVARIANT, [INVARIANT_ODDS])
        for state in range(n - 1 if model.frequencies == "estimated" else 0):
            layout._free(FOR_FREQUENCIES, [FREQUENCIES + state])
        if model.exchangeabilities is None:
            # The others are relative to A<->G, which is seldom near 0, as G<->T often is.
            for group in sorted(set(model.classes) - {model.classes[1]}):
                pairs = [FREQUENCIES + n + i for i, c in enumerate(model.classes) if c == group]
                values[pairs] = 1.0 if group == model.classes[4] else 0.3
                layout._free(FOR_EXCHANGES, pairs)
        if model.free_rates is None:
            # Relative to the last but one, as the slowest may stop and the fastest hold few sites.
            for c in set(range(model.n_rates)) - {max(model.n_rates - 2, 1)}:
                layout._free(FOR_WEIGHTS, [values.size - 2 * (model.n_rates - c)])
                layout._free(FOR_SPEEDS, [values.size - 2 * (model.n_rates - c) + 1])
        return layout

    def _free(self, kind: int, columns: list[int]) -> None:
        self.sources[columns] = len(self.kinds)
        self.kinds.append(kind)

    def start(self) -> list[float]:
        sources = self.sources.tolist()
        return [math.log(self.values[sources.index(j)]) for j in range(len(self.kinds))]

    def estimates(self, part: Part, coordinates: np.ndarray) -> dict[str, np.ndarray]:
        """The rate and each unset field, with their values on the last axis as they are named."""
        values = np.where(self.sources < 0, self.values, np.exp(coordinates[..., self.sources]))
        model, first_pair = part.model, FREQUENCIES + part.n_states
        first_category = first_pair + math.comb(part.n_states, 2)
        frequencies, rates, free = np.split(values, [FREQUENCIES, first_pair, first_category], -1)[
            1:
        ]
        found = {
            "rate": values[..., [RATE]],
            "shape": values[..., [SHAPE]],
            "invariant": values[..., [INVARIANT_ODDS]] / (1 + values[..., [INVARIANT_ODDS]]),
            "frequencies": frequencies / frequencies.sum(axis=-1, keepdims=True),
            "exchangeabilities": rates / rates.sum(axis=-1, keepdims=True),
        }
        if model.free_rates is None:
            found["free_rates"] = normalised_rates(free[..., ::2], free[..., 1::2])
        if max(model.classes) == 1:
            found["exchangeabilities"] = rates[..., [1]] / rates[..., [0]]
        return {field: found[field] for field in (*model.unset, "rate")}

    def fitted(self, part: Part, coordinates: np.ndarray) -> Part:
        """The part with every value of its model set."""
        return replace(part, model=part.model.with_values(self.estimates(part, coordinates)))


def named_estimates(
    parts: Sequence[Part], layouts: Sequence[Layout], coordinates: np.ndarray
) -> dict[str, np.ndarray]:
    """Each estimated parameter, from coordinates by (..., part, coordinate)."""
    named = {}
    for p, (part, layout) in enumerate(zip(parts, layouts, strict=True)):
        names = part.model.names(part.symbols)
        if parts[1:] and part.model.rate is None:
            names["rate"] = ["m"]
        for field, values in layout.estimates(part, coordinates[..., p, :]).items():
            for column, name in enumerate(names.get(field, ())):
                named[qualified(name, part, parts)] = values[..., column]
    return named
