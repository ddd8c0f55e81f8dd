"""The states that a site can take, and the letters that stand for sets of them."""

from dataclasses import dataclass

import numpy as np

from fwerbayes.errors import InputError

MAX_STATES = 32
GAP = "-"

_AMBIGUITIES = {
    "dna": {
        **{"U": "T", "R": "AG", "Y": "CT", "M": "AC", "K": "GT", "S": "CG", "W": "AT"},
        **{"B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG", "N": "ACGT", "X": "ACGT"},
    },
    "protein": {"B": "DN", "Z": "EQ", "J": "IL"} | dict.fromkeys("XUO*", "ARNDCQEGHILKMFPSTWYV"),
    "standard": {},
}


@dataclass(frozen=True)
class Alphabet:
    """`name` is "dna" (RNA too), "protein" or "standard". State i is bit i of a set of states.

    A gap is missing data, unless "-" is one of the `symbols`.
    """

    name: str
    symbols: str

    def __post_init__(self) -> None:
        if self.n_states > MAX_STATES:
            raise InputError(
                f"The symbols {self.symbols!r} are more than {MAX_STATES} states, which is the "
                "limit. Merge or recode states."
            )

    @property
    def n_states(self) -> int:
        return len(self.symbols)

    @property
    def missing(self) -> int:
        """The set of all states."""
        return (1 << self.n_states) - 1

    def letters(self) -> dict[str, int]:
        """The set of states that each letter stands for. States come before their synonyms."""
        sets = {symbol: 1 << state for state, symbol in enumerate(self.symbols)}
        for letter in "?" + GAP:
            sets.setdefault(letter, self.missing)
        for letter, members in _AMBIGUITIES[self.name].items():
            sets.setdefault(letter, sum(sets[member] for member in members))
        for letter in list(sets):
            sets.setdefault(letter.swapcase(), sets[letter])
        return sets

    def spell(self, states: np.ndarray) -> np.ndarray:
        """The text of each set of states: a letter, or several in braces."""
        known = {value: letter for letter, value in reversed(self.letters().items())}
        values = np.unique(states)
        texts = [
            known.get(value)
            or "{" + "".join(s for i, s in enumerate(self.symbols) if value >> i & 1) + "}"
            for value in values.tolist()
        ]
        return np.array(texts, dtype=object)[np.searchsorted(values, states)]


DNA = Alphabet("dna", "ACGT")
PROTEIN = Alphabet("protein", "ARNDCQEGHILKMFPSTWYV")
