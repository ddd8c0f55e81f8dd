"""Sites that share a model, and their distinct patterns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from phylo.alignment import unique_columns
from phylo.alphabets import Alphabet
from phylo.likelihood.models import Model


@dataclass(frozen=True, eq=False)
class Part:
    """Sites that share a model. The model's state i is the alphabet's state `states[i]`."""

    name: str
    sites: np.ndarray
    alphabet: Alphabet
    states: tuple[int, ...]
    model: Model

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def symbols(self) -> str:
        return "".join(self.alphabet.symbols[state] for state in self.states)

    def with_model(self, **changes: Any) -> "Part":
        return replace(self, model=replace(self.model, **changes))


@dataclass(frozen=True, eq=False)
class Patterns:
    """A part's distinct columns, as sets of the model's states, and the number of each site's."""

    columns: np.ndarray
    of_site: np.ndarray

    @classmethod
    def of(cls, states: np.ndarray, part: Part) -> "Patterns":
        table = states if part.sites.size == states.shape[1] else states[:, part.sites]
        narrow = table.astype(np.min_scalar_type(part.alphabet.missing))
        first, of_site = unique_columns(narrow)
        columns = narrow[:, first]
        if part.n_states < part.alphabet.n_states:
            bits = [(columns >> old & 1) << new for new, old in enumerate(part.states)]
            columns = np.bitwise_or.reduce(bits)
        return cls(columns, of_site)

    @property
    def may_be_constant(self) -> np.ndarray:
        """Whether one state fits every cell of each pattern."""
        return np.asarray(np.bitwise_and.reduce(self.columns) != 0)

    def n_left_out(self, part: Part, site_weights: np.ndarray) -> int:
        if not part.model.variable_only:
            return 0
        constant = self.may_be_constant[self.of_site]
        return int(np.count_nonzero(constant & (site_weights[part.sites] > 0)))

    def weights(self, part: Part, site_weights: np.ndarray) -> np.ndarray:
        """Each pattern's total. A model of variable characters leaves out those that may not be."""
        totals = np.bincount(self.of_site, site_weights[part.sites], self.columns.shape[1])
        if part.model.variable_only:
            totals[self.may_be_constant] = 0
        return totals
