"""What a formula's term tests: its effect, averaged over the factors that it interacts with.

These are type III tests, with equal weights for the levels. They are weights on the columns as
they are coded, so that a column such as group[T.b] still holds at the other factors' first levels.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fwerbayes.design.partition import Contrast

# A block of columns: for each of its factors, whether one level is left to the lower terms.
Block = dict[str, bool]


@dataclass(frozen=True, eq=False)
class Variable:
    """One factor or covariate of a formula, with a row of `values` for each observation.

    A factor has `levels`, and its `values` are indicators. `coding` is then (levels x columns),
    for where one level is left to the lower terms.
    """

    values: np.ndarray
    levels: list[Any] | None = None
    coding: np.ndarray | None = None

    @property
    def is_continuous(self) -> bool:
        return self.levels is None and self.values.shape[1] == 1 and not self.is_indicator

    @property
    def is_indicator(self) -> bool:
        """A column of 0 and 1, which is a factor in all but its type."""
        single = self.levels is None and self.values.shape[1] == 1
        return single and bool(np.isin(self.values, (0, 1)).all())

    def columns(self, reduced: bool) -> np.ndarray:
        return self.coding if reduced and self.coding is not None else np.eye(self.values.shape[1])

    def average(self, reduced: bool) -> np.ndarray:
        """A row with the value of each column, averaged over the levels."""
        if self.levels is None:
            return np.full((1, self.values.shape[1]), 0.5 * self.is_indicator)
        return self.columns(reduced).mean(axis=0, keepdims=True)

    def recoded(self, reduced: bool, to_reduced: bool) -> np.ndarray:
        """What coefficients in one coding come to in another."""
        given = self.columns(reduced)
        if reduced == to_reduced or self.coding is None:
            return np.eye(given.shape[1])
        if not to_reduced:
            return given
        return np.linalg.pinv(np.column_stack([np.ones(len(given)), self.coding]))[1:].round(12)


@dataclass(frozen=True, eq=False)
class Terms:
    """`blocks` has each term's blocks, with the positions of their columns among `columns`."""

    variables: Mapping[str, Variable]
    blocks: Mapping[str, list[tuple[Block, np.ndarray]]]
    columns: tuple[str, ...]
    centred: Collection[str]

    def factors(self, term: str) -> list[str]:
        return list(dict.fromkeys(name for block, _ in self.blocks[term] for name in block))

    def _weights(self, tested: Block) -> np.ndarray:
        found = []
        for block, positions in (pair for own in self.blocks.values() for pair in own):
            if tested.keys() <= block.keys():
                # One axis for each factor's rows and one for its columns; the first runs fastest.
                parts = {
                    name: self.variables[name].recoded(reduced, tested[name])
                    if name in tested
                    else self.variables[name].average(reduced)
                    for name, reduced in reversed(block.items())
                }
                product = reduce(np.kron, parts.values())
                names = [name for name in parts if name in tested]
                product = product.reshape(*(len(parts[name]) for name in names), -1)
                axes = [names.index(name) for name in reversed(tested)]
                found.append((positions, product.transpose(*axes, -1).reshape(-1, positions.size)))
        weights = np.zeros((len(found[0][1]), len(self.columns)))
        for positions, part in found:
            weights[:, positions] = part
        return weights

    def _partners(self, term: str) -> list[str]:
        own = set(self.factors(term))
        wider = (found for found in map(self.factors, self.blocks) if own < set(found))
        return sorted({name for found in wider for name in found} - own) if own else []

    def _where(self, term: str, averaged: bool) -> str:
        over, at = [], []
        for name in self._partners(term):
            variable = self.variables[name]
            if averaged and (variable.levels or variable.is_indicator):
                over.append(name)
            elif name in self.centred:
                at.append(f"the mean of {name}")
            else:
                at.append(f"{name} = {(variable.levels or [0])[0]}")
        phrases = ("averaged over", over), ("at", at)
        return "".join(f", {words} {' and '.join(names)}" for words, names in phrases if names)

    def _column_words(self, term: str, column: str) -> str | None:
        own = self.factors(term)
        if len(own) != 1:
            return f"the interaction {column}" if own else "the intercept"
        levels = self.variables[own[0]].levels
        if levels is None:
            return f"the change per unit of {column}"
        if column.startswith(f"{own[0]}[T.") and "," not in own[0]:
            return f"{own[0]} {column.removeprefix(f'{own[0]}[T.')[:-1]} minus {levels[0]}"
        return None

    def column_meanings(self) -> Iterator[tuple[str, str]]:
        for term, own in self.blocks.items():
            where = self._where(term, averaged=False)
            for column in (self.columns[i] for _, positions in own for i in positions):
                if words := self._column_words(term, column):
                    yield column, words + where

    def test(self, term: str, within: Collection[str] | None) -> Contrast:
        """`within` names what varies within subjects, where the subjects have a term of their own.

        That term takes the place of any margin between subjects that the formula leaves out. So
        in time + group:time + subject, the second term is the interaction alone.
        """
        blocks = [dict(block) for block, _ in self.blocks[term]]
        for block in blocks:
            varying = [name for name in block if name in (within or ())]
            if len(varying) == 1 and self.variables[varying[0]].levels:
                block[varying[0]] = True
        weights, own = np.vstack([self._weights(block) for block in blocks]), self.factors(term)
        positions = np.concatenate([positions for _, positions in self.blocks[term]])
        kind, names = "interaction" if own[1:] else "effect", " and ".join(own)
        if len(weights) == 1:
            single = positions.size == 1 and self._column_words(term, self.columns[positions[0]])
            words = single or f"the {kind} of {names}"
        elif len(own) == 1 and len(weights) == len(self.variables[own[0]].levels or ()):
            words = f"any mean of {term} that is not 0"
        else:
            words = f"any {kind} of {names}"
        where = self._where(term, averaged=True)
        return Contrast(term, weights, "t" if len(weights) == 1 else "F", words + where)
