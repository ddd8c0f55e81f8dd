"""Refuse cells that would silently mean something else than the user thinks."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from unicodedata import normalize

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, listing
from fwerbayes.io.tables import is_number

# Says where a row's cell is, as in "In t.csv, the column 'age' holds '-999' for sub-05".
Where = Callable[[int], str]

# What SPSS, Stata and clinical databases write for a missing value.
_NINES = [digit * (10**n - 1) // 9 for digit in (7, 8, 9) for n in range(3, 8)]
LARGE_MISSING_CODES = (997, 998, 999.9, -999.9, *_NINES, *(-code for code in _NINES))
MISSING_CODES = (-1, 9, -9, 99, -77, -88, -99, -100, -997, -998, -1000, *LARGE_MISSING_CODES)
# Such as (3.5), $40, >89 or 12 kg.
_NUMBER_LIKE = re.compile(r"\W*\d")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]?|Err:\d+|<NA>|NaT")
# A letter or digit, or a genotype such as +/-.
_LABEL = re.compile(r"\w|[+-]/[+-]")
_NO_ANSWER = re.compile(r"unknown|missing|tbd|n\.?[ad]\.?|not (available|known)|-?9{2,}", re.I)


def check_codes(values: np.ndarray, where: Where, codes: Sequence[float], remedy: str = "") -> None:
    """Refuse a code for a missing value that lies far from the column's other values."""
    coded = np.isin(values, codes)
    for code in np.unique(values[coded]):
        # A column may hold several codes, but a small number is no reason to leave it out.
        others = values[np.isfinite(values) & (values != code) & ~(coded & (np.abs(values) > 9))]
        if np.unique(others).size < 2:
            continue
        gap, span = max(others.min() - code, code - others.max()), np.ptp(others)
        far = gap > 2 * span and others.size > 3 and abs(code) > 9
        # A score from 0 up may well be -1 once, but not -99.
        is_negative = others.min() >= 0 if code <= -77 else code < 0 < others.min()
        # Beside two codes such as 1 and 2, even a 9 is far.
        far |= span == 1 and gap > 1 and np.unique(others).size == 2 and others.size > 3
        if far or (is_negative and (code <= -77 or gap > max(10, 0.3 * span))):
            raise InputError(
                f"{where(int(np.argmax(values == code)))}, while the rest lie from "
                f"{others.min():g} to {others.max():g}. If that stands for a missing value, "
                f"write n/a. {remedy}".strip()
            )


def _is_slip(rare: str, common: str) -> bool:
    """Whether one is the other's initial, or has a letter lost, added, wrong or out of place."""
    if len(common) > 3 and rare.casefold() == common[0].casefold() and rare.isalpha():
        return True
    if len(common) < 5 or rare[0] != common[0] or any(map(str.isdigit, rare + common)):
        return False
    # Groups are often told apart by their last letter, as in siteA and siteB.
    if len(rare) == len(common) > 5 and rare[-1] == common[-1]:
        return sum(map(str.__ne__, rare, common)) == 1 or sorted(rare) == sorted(common)
    added = abs(len(rare) - len(common)) == 1 and SequenceMatcher(None, rare, common).ratio() > 0.9
    return added or sorted(rare) == sorted(common)


def _spelling(value: str) -> str:
    """Signs tell groups apart, as in APOE4+ and APOE4-, but case and stray marks do not."""
    value = re.sub(r"^(\d+)\.0$", r"\1", value)
    text = normalize("NFKC", value).casefold().strip(" .,;:!?*'\"`_")
    return re.sub(r"(?<=[^\W\d_])[-_ ]+(?=\w)", "", text)


def check_spellings(values: pd.Series, where: Where) -> None:
    """Refuse labels that are no group's, and one group's label in two forms."""
    counts, spellings = values.value_counts(), defaultdict[str, list[str]](list)
    only_signs = not any(re.search(r"\w", value) for value in counts.index)
    for value in counts.index:
        if _SPREADSHEET_ERROR.fullmatch(value) or not (only_signs or _LABEL.search(value)):
            row = int(np.argmax(values == value))
            raise InputError(f"{where(row)}, which is no group. Correct it, or write n/a.")
        variants = spellings[_spelling(value)]
        variants.append(value)
        if variants[1:]:
            raise InputError(
                f"{where(int(np.argmax(values == value)))}, and {listing(variants)} differ only "
                "in case or form. Spell each group in one way."
            )


def check_groups(values: pd.Series, where: Where, remedy: str) -> None:
    """Refuse text that is probably not meant as a group. `remedy` says how to insist."""
    counts = values.value_counts()
    numeric = sum(count for value, count in counts.items() if _NUMBER_LIKE.match(value))
    words = values[~values.map(is_number)]
    if 0 < 2 * len(words) < len(values) or (2 * numeric > len(values) and len(counts) > 5):
        row = int(words.index[0]) if len(words) else 0
        raise InputError(
            f"{where(row)}, which is text, but the column looks like numbers. Make every value a "
            f"plain number, or n/a if it is missing. {remedy}"
        )
    initials = {word[0].casefold(): word for word in counts.index if word[1:].isalpha()}
    short = [value for value in counts.index if value.casefold() in initials]
    if short[1:]:  # As in M, F, Male and Female.
        word = initials[short[0].casefold()]
        cell = where(int(np.argmax(values == short[0])))
        raise InputError(f"{cell}. If it means {word!r}, correct it. {remedy}")
    common = counts.index[counts > 2][:20]
    for value, count in counts.items():
        meant = [c for c in common if 3 * count < counts[c] and count < 3 and _is_slip(value, c)]
        if meant or _NO_ANSWER.fullmatch(value):
            mend = (
                f"If it means {meant[0]!r}, correct it" if meant else "If it is missing, write n/a"
            )
            raise InputError(f"{where(int(np.argmax(values == value)))}. {mend}. {remedy}")


def tidied(values: pd.Series) -> pd.Series:
    """Text with single spaces and composed accents."""
    return values.map(lambda value: normalize("NFC", " ".join(str(value).split()))).astype(object)
