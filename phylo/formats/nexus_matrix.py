"""The DATA and CHARACTERS blocks of a NEXUS file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fwerbayes.errors import InputError, check_choice, listing
from phylo.alignment import Alignment, check_size
from phylo.formats.encoding import DATATYPES, GROUP, Notation, encode, expand_ranges
from phylo.formats.nexus import NexusBlock
from phylo.formats.scanner import QUOTED, excerpt, located, unquoted, whole_number
from phylo.formats.site_sets import SiteNames
from phylo.taxa import NameIndex, check_taxa, name_key

_CHUNK = re.compile(rf"{QUOTED}|(?:[^\s({{]++|{GROUP}|[({{])++")
_EQUATE = re.compile(rf"(\S)\s*=\s*({GROUP}|\S)")
_LABEL_TOKEN = re.compile(rf"{QUOTED}|[,/]|[^\s,/]+")


def _is_on(settings: dict[str, str], name: str) -> bool:
    return settings.get(name, "no").lower() not in ("no", "n", "false")


def _dimension(block: NexusBlock, name: str) -> int | None:
    text = block.settings("dimensions").get(name)
    number = None if text is None else whole_number(text)
    if text is not None and not number:
        raise InputError(f"{name.upper()}={excerpt(text)} is not allowed. Give a count above 0.")
    return number


def _notation(form: dict[str, str], gap_is_state: bool) -> Notation:
    if _is_on(form, "tokens"):
        raise InputError("FORMAT TOKENS is not supported. Write each state as one symbol.")
    marks = {"missing": "?", "gap": "-", "matchchar": ""}
    marks |= {name: form[name] for name in marks if name in form}
    for name, mark in marks.items():
        if name in form and len(mark) != 1:
            raise InputError(f"{name.upper()}={excerpt(mark)} is not allowed. Give one character.")
    symbols = expand_ranges(form.get("symbols", ""))
    symbols = "".join(dict.fromkeys(symbols if _is_on(form, "respectcase") else symbols.upper()))
    equates = {}
    for letter, meaning in _EQUATE.findall(form.get("equate", "")):
        for spelling in {letter} if _is_on(form, "respectcase") else {letter, letter.swapcase()}:
            equates[spelling] = expand_ranges(meaning.strip("(){}"))
    return Notation(
        symbols,
        missing=marks["missing"],
        gap=marks["gap"],
        match=marks["matchchar"],
        dots_may_match=True,  # Old files leave MATCHCHAR out.
        gap_is_state=gap_is_state,
        equates=equates,
    )


def _datatypes(text: str, n_sites: int) -> list[tuple[str | None, np.ndarray | slice]]:
    mixed = re.fullmatch(r"mixed\s*\((.*)\)", text.lower(), re.DOTALL)
    if not mixed:
        check_choice("DATATYPE", text.lower(), DATATYPES)
        return [(DATATYPES[text.lower()], slice(None))]
    _, *pieces = re.split(r"\b([a-z]++)\s*:", mixed[1])
    lists: dict[str, str] = {}
    for name, sites in zip(pieces[::2], pieces[1::2], strict=True):
        check_choice("DATATYPE", name, DATATYPES)
        lists[DATATYPES[name]] = lists.get(DATATYPES[name], "") + " " + sites
    parts = {name: SiteNames(n_sites).parse(sites) for name, sites in lists.items()}
    counts = np.bincount(np.concatenate([[n_sites], *parts.values()]))[:-1]
    if (counts != 1).any():
        site = int(np.argmax(counts != 1))
        raise InputError(f"Site {site + 1} has {counts[site]} datatypes. Give each site one.")
    return [(name, sites) for name, sites in parts.items() if sites.size]


@dataclass(frozen=True)
class _Layout:
    """Rows of `width` cells. Without labels, they take their names from `names` in turn."""

    width: int
    notation: Notation
    names: Sequence[str] | None

    def _name(self, chunks: list[str], row: int) -> str:
        return unquoted(chunks.pop()) if self.names is None else self.names[row % len(self.names)]

    def interleaved(self, lines: Iterator[list[str]]) -> list[tuple[str, str]]:
        index, pieces = NameIndex(), list[list[str]]()
        repeating = False
        for row, chunks in enumerate(lines):
            name = self._name(chunks, row)
            number = index.find(name)
            # In the first pass only the first name can come again; others are names that differ.
            if number is None or (not repeating and number and name != index.names[number]):
                number = index.add(name)
                pieces.append([])
            else:
                repeating = True
            pieces[number].append(self.notation.cells("".join(reversed(chunks))))
        return [(name, "".join(parts)) for name, parts in zip(index.names, pieces, strict=True)]

    def sequential(self, lines: Iterator[list[str]]) -> list[tuple[str, str]]:
        rows: list[tuple[str, list[str]]] = []
        lacking = 0
        for chunks in lines:
            if lacking > 0:  # A line that overfills the row starts the next one instead.
                more = self.notation.cells("".join(reversed(chunks)))
                if len(more) <= lacking:
                    rows[-1][1].append(more)
                    lacking -= len(more)
                    continue
            while chunks:
                rows.append((self._name(chunks, len(rows)), []))
                lacking = self.width
                while chunks and lacking > 0:
                    rows[-1][1].append(self.notation.cells(chunks.pop()))
                    lacking -= len(rows[-1][1][-1])
        return [(name, "".join(pieces)) for name, pieces in rows]


def _rows(block: NexusBlock, declared: Sequence[str], notation: Notation) -> list[tuple[str, str]]:
    form, n_sites = block.settings("format"), _dimension(block, "nchar")
    n_taxa = _dimension(block, "ntax") or len(declared)
    if n_sites is None or not block.named("matrix"):
        raise InputError("The block needs DIMENSIONS NCHAR=... and a MATRIX. Add what is lacking.")
    check_size(max(n_taxa, 1), n_sites)
    transposed, labelled = _is_on(form, "transpose"), _is_on({"labels": "yes"} | form, "labels")
    labelled = labelled and "nolabels" not in form
    if (transposed or not labelled) and not declared:
        raise InputError("A matrix without names in its rows needs TAXLABELS. Add them.")
    text = block.named("matrix")[-1].text
    names = None
    if not labelled:
        names = list(map(str, range(min(n_sites, len(text) + 1)))) if transposed else declared
    layout = _Layout(len(declared) if transposed else n_sites, notation, names)
    lines = (chunks[::-1] for line in text.split("\n") if (chunks := _CHUNK.findall(line)))
    rows = layout.interleaved(lines) if _is_on(form, "interleave") else layout.sequential(lines)
    wrong = [f"{name} ({len(row)})" for name, row in rows if len(row) != layout.width]
    if wrong:
        raise InputError(
            f"Each row should have {layout.width} cells, unlike {listing(wrong, 4)}. Correct NCHAR "
            "or the unequal lengths, remove duplicate taxa, quote names with spaces, and say "
            "FORMAT INTERLEAVE if the rows come in blocks."
        )
    if transposed and len(rows) == n_sites:
        columns = zip(*(row for _, row in rows), strict=True)
        return list(zip(declared, map("".join, columns), strict=True))
    if transposed or (n_taxa and len(rows) != n_taxa):
        expected = f"NCHAR is {n_sites}" if transposed else f"NTAX is {n_taxa}"
        raise InputError(f"The matrix has {len(rows)} rows, but {expected}. Correct one of them.")
    return rows


def _spelled_as_declared(names: list[str], declared: Sequence[str]) -> list[str]:
    if not declared:
        return names
    check_taxa(declared)
    index, spelled = NameIndex(declared), []
    for name in names:
        number = index.find(name)
        if number is None and 0 < (whole_number(name) or 0) <= len(declared):
            number = int(name) - 1
        if number is None:
            raise InputError(f"The matrix has {name!r}, but TAXLABELS does not. Spell it alike.")
        spelled.append(declared[number])
    return spelled


def matrix_taxa(block: NexusBlock) -> list[str]:
    return [name for name, _ in _rows(block, [], Notation())]


def site_labels(block: NexusBlock) -> dict[str, int]:
    """The number, from 1, of each labelled site."""
    labels: dict[str, int] = {}
    for command in block.named("charlabels", "charstatelabels"):
        tokens = _LABEL_TOKEN.findall(command.text)
        if command.name == "charlabels" and "," not in tokens:
            labels |= {name_key(unquoted(word)): n for n, word in enumerate(tokens, 1)}
            continue
        for before, number, word in zip([",", *tokens], tokens, tokens[1:], strict=False):
            if before == "," and word not in ",/" and whole_number(number):
                labels[name_key(unquoted(word))] = int(number)
    return labels


def parse_matrix(
    block: NexusBlock,
    declared: Sequence[str],
    datatype: str | None,
    *,
    gap_is_state: bool,
    match: str,
) -> Alignment:
    with located(f"{block.name.upper()} block"):
        form = ({"matchchar": match} if match else {}) | block.settings("format")
        if form.get("datatype", "").lower() == "continuous":
            raise InputError("DATATYPE=CONTINUOUS is not supported. Code the data as states.")
        notation = _notation(form, gap_is_state)
        rows = _rows(block, declared, notation)
        if not rows:
            raise InputError("The MATRIX is empty. Give a row for each taxon.")
        taxa = _spelled_as_declared([name for name, _ in rows], declared)
        stated = datatype or form.get("datatype") or ("standard" if notation.symbols else None)
        datatypes = _datatypes(stated, len(rows[0][1])) if stated else [(None, slice(None))]
        return encode(taxa, [row for _, row in rows], notation, datatypes)
