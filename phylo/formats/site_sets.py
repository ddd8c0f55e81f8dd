"""Lists of sites such as ``1-100\\3 gene2``."""

import re
from dataclasses import dataclass, field

import numpy as np

from fwerbayes.errors import InputError
from phylo.alignment import MAX_CELLS
from phylo.formats.scanner import QUOTED, excerpt, unquoted, whole_number
from phylo.site_selection import SiteSets
from phylo.taxa import name_key

_WORD = re.compile(rf"{QUOTED}|[^\s,](?:(?!(?<=-)')[^\s,])*+")
_PIECE = re.compile(r"[-\\/]|[^-\\/]+")


@dataclass
class SiteNames:
    """The charsets and site labels so far, by which a list may name sites."""

    n_sites: int
    labels: dict[str, int] = field(default_factory=dict)
    charsets: SiteSets = field(default_factory=dict)
    _by_key: SiteSets = field(default_factory=dict)
    _listed: int = 0

    def define(self, name: str, sites: np.ndarray) -> None:
        self.charsets[name] = self._by_key[name_key(name)] = sites

    def knows(self, word: str) -> bool:
        return name_key(unquoted(word)) in self._by_key

    def _site(self, word: str) -> int:
        number = self.n_sites if word == "." else whole_number(word)
        if number is None:
            number = self.labels.get(name_key(unquoted(word)))
        if number is None:
            raise InputError(
                f"{excerpt(word)} is not a site's number or label, or an earlier charset. "
                r"Write sites as in 1-100 205 300-.\3."
            )
        if not 1 <= number <= self.n_sites:
            raise InputError(
                f"Site {number} does not exist: sites run from 1 to {self.n_sites}. Correct it."
            )
        return number

    def _words(self, text: str) -> list[str]:
        """A hyphen makes a range, unless it is part of a known name."""
        words = []
        for word in _WORD.findall(text):
            whole = word[0] == "'" or self.knows(word) or name_key(word) in self.labels
            words += [word] if whole else _PIECE.findall(word)
        return words

    def _range(self, first: str, waiting: list[str]) -> np.ndarray:
        start = stop = self._site(first)
        step: int | None = 1
        if waiting[-1] == "-":
            stop = self._site(waiting[-2])
            del waiting[-2:]
        if waiting[-1] in ("\\", "/"):
            step = whole_number(waiting[-2])
            del waiting[-2:]
        if not step or stop < start:
            raise InputError(rf"The range from {start} is not usable. Write it as in 1-100\3.")
        return np.arange(start - 1, stop, min(step, self.n_sites))

    def parse(self, text: str, taken: np.ndarray | None = None) -> np.ndarray:
        """The sites of a list, counting from 0. REMAINDER means those that are not `taken`."""
        waiting, parts = ["", "", *reversed(self._words(text))], [np.empty(0, np.intp)]
        while word := waiting.pop():
            if whole_number(word) is None and self.knows(word):
                parts.append(self._by_key[name_key(unquoted(word))])
            elif word.lower() in ("all", "remainder"):
                left = word.lower() == "remainder" and taken is not None
                parts.append(np.flatnonzero(taken == 0) if left else np.arange(self.n_sites))
            else:
                parts.append(self._range(word, waiting))
            self._listed += parts[-1].size
            if self._listed > MAX_CELLS // 8:
                raise InputError(f"Charsets list over {MAX_CELLS // 8:,} sites in all, the limit.")
        return np.unique(np.concatenate(parts))
