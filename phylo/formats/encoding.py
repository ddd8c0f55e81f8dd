"""From rows of letters to sets of states."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fwerbayes.errors import InputError, listing
from phylo.alignment import Alignment, check_size
from phylo.alphabets import DNA, GAP, PROTEIN, Alphabet
from phylo.formats.datatypes import guess_datatype
from phylo.taxa import check_taxa

DATATYPES = {
    **dict.fromkeys(("dna", "rna", "nucleotide"), "dna"),
    **dict.fromkeys(("protein", "aa"), "protein"),
    **dict.fromkeys(("standard", "morphology", "binary", "restriction"), "standard"),
}
GROUP = r"\([^(){}]*+\)|\{[^(){}]*+\}"

_GROUP = re.compile(GROUP)
_FIRST_STAND_IN, _LAST_STAND_IN = 0xE000, 0xF8FF  # Unicode's area for private use.


def expand_ranges(symbols: str) -> str:
    """NEXUS writes 0~3 for 0123."""
    return re.sub(
        r"([0-9A-Za-z])~([0-9A-Za-z])",
        lambda ends: "".join(map(chr, range(ord(ends[1]), ord(ends[2]) + 1))),
        re.sub(r"[\s,/]", "", symbols),
    )


@dataclass
class Notation:
    """What the letters of a matrix mean, beyond their alphabet.

    `match` stands for the first row's letter; it is empty unless one is declared.
    """

    symbols: str = ""
    missing: str = "?"
    gap: str = GAP
    match: str = ""
    dots_may_match: bool = False
    gap_is_state: bool = False
    equates: dict[str, str] = field(default_factory=dict)
    _stand_ins: dict[str, str] = field(default_factory=dict)

    def cells(self, text: str) -> str:
        """One letter for each cell: a group such as {01} is replaced by a letter of its own."""
        if "(" in text or "{" in text:
            text = _GROUP.sub(self._stand_in, text)
        return "".join(text.split())

    def _stand_in(self, group: re.Match[str]) -> str:
        members = expand_ranges(group[0][1:-1])
        if members not in self._stand_ins:
            code = _FIRST_STAND_IN + len(self._stand_ins)
            if code > _LAST_STAND_IN:
                raise InputError("The matrix has over 6,400 kinds of polymorphism, the limit.")
            self._stand_ins[members] = chr(code)
            self.equates[chr(code)] = members
        return self._stand_ins[members]

    def shown(self, letter: str) -> str:
        return "{" + self.equates[letter] + "}" if letter in self._stand_ins.values() else letter

    def letter_counts(self, codes: np.ndarray) -> Counter[str]:
        """How often each letter that names states occurs, in upper case."""
        totals = sum(np.bincount(row, minlength=int(codes.max()) + 1) for row in _slabs(codes))
        counts: Counter[str] = Counter()
        for code in np.flatnonzero(totals):
            for letter in self.equates.get(chr(code), chr(code)):
                if letter not in f"?-~.{self.missing}{self.gap}{self.match}":
                    counts[letter.upper()[0]] += int(np.asarray(totals)[code])
        return counts

    def alphabet(self, datatype: str, codes: np.ndarray) -> Alphabet:
        if datatype != "standard":
            symbols = (DNA if datatype == "dna" else PROTEIN).symbols
        elif self.symbols:
            symbols = "".join(s for s in self.symbols if s not in self.missing + self.gap + "?-")
        else:
            seen = {s for s in self.letter_counts(codes) if s.isascii() and s.isalnum()}
            top = max((int(s) for s in seen if s.isdigit()), default=-1 if seen else 0)
            symbols = "".join(sorted(seen.union(map(str, range(top + 1)), "01" * (top >= 0))))
        return Alphabet(datatype, symbols + GAP * self.gap_is_state)

    def table(self, alphabet: Alphabet) -> np.ndarray:
        """The set of states for each letter's code; 0 if it has no meaning."""
        sets = {"~": alphabet.missing, ".": alphabet.missing} | alphabet.letters()
        sets |= {self.gap: sets[GAP], self.missing: sets["?"]}
        for letter, members in self.equates.items():
            meanings = [sets.get(member, 0) for member in members]
            sets[letter] = int(np.bitwise_or.reduce(meanings)) if members and all(meanings) else 0
        table = np.zeros(2**16, np.uint32)
        for letter, states in sets.items():
            if len(letter) == 1 and ord(letter) < table.size - 1:
                table[ord(letter)] = states
        return table


def _slabs(codes: np.ndarray) -> list[np.ndarray]:
    return np.array_split(codes.ravel(), codes.size // 2**22 + 1)


def _codes(taxa: Sequence[str], rows: Sequence[str]) -> np.ndarray:
    if not any(rows):
        raise InputError("There are no sequences. Give at least one taxon with at least one site.")
    check_taxa(taxa)
    usual = Counter(map(len, rows)).most_common(1)[0][0]
    odd = [
        f"{name} ({len(row)})" for name, row in zip(taxa, rows, strict=True) if len(row) != usual
    ]
    if odd:
        model = taxa[[len(row) for row in rows].index(usual)]
        raise InputError(
            f"The sequences have unequal lengths: {model!r} has {usual} sites, unlike "
            f"{listing(odd)}. Align them first."
        )
    check_size(len(rows), usual)
    codes = np.empty((len(rows), usual), np.uint16)
    for target, row in zip(codes, rows, strict=True):
        target[:] = np.frombuffer(row.encode("utf-32-le", "replace"), "<u4").clip(max=2**16 - 1)
    return codes


def _is_reference(row: int, codes: np.ndarray, dots: np.ndarray) -> bool:
    """Whether every cell that agrees with this row is a dot, as match characters make it."""
    letters = (codes[row] != ord(GAP)) & (codes[row] != ord("?"))
    return not dots[row].any() and bool(((codes == codes[row]).sum(axis=0)[letters] == 1).all())


def _resolve_matches(taxa: Sequence[str], codes: np.ndarray, notation: Notation) -> None:
    """Undeclared dots are gaps, as HMMER and ARB write them, unless they may be matches."""
    mark = notation.match or "."
    dots = codes == ord(mark)
    if not dots.any() or (
        not notation.match and mark in (notation.gap, notation.missing, *notation.equates)
    ):
        return
    if notation.match and dots[0].any():
        raise InputError(
            f"The first row, {taxa[0]!r}, has the match character {mark!r}. Spell it out."
        )
    if notation.match or (notation.dots_may_match and _is_reference(0, codes, dots)):
        np.copyto(codes, codes[0].copy(), where=dots)
        return
    whole = np.flatnonzero(~dots.any(axis=1))
    if notation.dots_may_match or (whole.size == 1 and _is_reference(whole[0], codes, dots)):
        raise InputError(
            f"Taxon {taxa[int(dots.any(axis=1).argmax())]!r} has dots, which may be gaps or may "
            "repeat another row. For gaps, write - instead; to repeat the first row, give "
            "read_alignment(..., matchchar='.')."
        )
    codes[dots] = ord(notation.gap)


def encode(
    taxa: Sequence[str],
    rows: Sequence[str],
    notation: Notation,
    datatypes: Sequence[tuple[str | None, np.ndarray | slice]],
) -> Alignment:
    """`rows` come from `notation.cells`. `datatypes` pairs a type, or None, with its sites."""
    codes = _codes(taxa, rows)
    _resolve_matches(taxa, codes, notation)
    states, alphabets = np.zeros(codes.shape, np.uint32), list[Alphabet]()
    site_alphabet = np.zeros(codes.shape[1], np.uint8)
    for datatype, sites in datatypes:
        part = codes[:, sites]
        if datatype is None:
            datatype = guess_datatype(part, np.arange(len(rows[0]))[sites], notation.letter_counts)
        alphabet = notation.alphabet(datatype, part)
        if alphabet not in alphabets:
            alphabets.append(alphabet)
        states[:, sites] = notation.table(alphabet)[part]
        site_alphabet[sites] = alphabets.index(alphabet)
    if not states.all():
        row, site = divmod(int(states.argmin()), len(rows[0]))
        alphabet = alphabets[site_alphabet[site]]
        raise InputError(
            f"Taxon {taxa[row]!r} has {notation.shown(rows[row][site])!r} at site {site + 1}, "
            f"which is not among the {alphabet.name} states {alphabet.symbols}. Correct it, write "
            "? if it is unknown, or give the right datatype; for mixed data, a partition file."
        )
    gaps = codes == ord(notation.gap)
    return Alignment(
        tuple(taxa), states, tuple(alphabets), site_alphabet, gaps=gaps if gaps.any() else None
    )
