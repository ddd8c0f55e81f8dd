"""Ids in tables: how they are compared, and which headers announce them."""

import re
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

SUBJECT_WORDS = ("sub", "subj", "subject", "sbj", "participant")
# These may head ids, or only count the rows.
NUMBER_HEADERS = ("code", "no", "nr", "num", "number", "key", "scan")
_WORD = re.compile(r"[^\W\d_]+|\d+")
_OF_SUBJECT = "participant|subject|subj|sub|sbj"
# Alone, these may also head a column of yes and no.
_OF_PERSON = (
    "patient|case|animal|mouse|rat|monkey|person|individual|volunteer|child|infant|donor"
    "|proband|teilnehmer|versuchsperson|vpn|sujet|sujeto|soggetto|proefpersoon"
)
_ID_WORDS = "id|label|code|number|num|nr|no|name|key"
_SUBJECT_HEADER = re.compile(
    rf"(src)?({_OF_SUBJECT})s?({_ID_WORDS})?|({_OF_PERSON}|pat|pt|ppt)({_ID_WORDS})|[eiprs]id|mrn"
)
# But not in a word such as COVID or AMYLOID.
_ENDS_IN_ID = re.compile(
    r"(?!.*(COVID|[A-Z]{3}OID|LIPID|VALID|FLUID|ACID|RAPID|GRID|\bMID|_MID|AMID)$)"
    r".*([\W_][iI][dD]|[a-z]Id|ID)"
)
_NOT_OF_SUBJECT = re.compile(
    "site|scan|fam|fid|group|ses|visit|run|im(a?g)|batch|cent(er|re)|cohort|pair|twin|block|cond|task"
    "|trial|school|class|mother|father|parent|litter|cage|time|wave|map|file|series|acq|row|arm"
    "|dx|diag|treat|drug|dose|geno|sex|gender|race|hosp|clinic|device|protocol"
)
_ROW_NAMES = re.compile(r"Unnamed: 0(\.\d+)*|\.\.\.1|level_0")


def words(text: str) -> tuple[str, ...]:
    """Runs of letters and of digits, with no regard to case or leading zeros."""
    # macOS stores accents apart from their letters.
    runs = _WORD.findall(normalize("NFC", text).casefold())
    return tuple(run.lstrip("0") or "0" if run.isdigit() else run for run in runs)


def id_key(value: Any) -> str:
    """An id as it is compared: sub-01, 01, 1 and 1.0 are the same."""
    found = words(re.sub(r"^(\d+)\.0$", r"\1", str(value)))
    return " ".join(found[1:] if found[1:] and found[0] in SUBJECT_WORDS else found) or str(value)


def plain(header: Any) -> str:
    return re.sub(r"[\W_]", "", str(header).lower())


def is_whole(values: pd.Series) -> bool:
    """Whether a column holds whole numbers, where it holds anything."""
    if values.dtype.kind != "f":
        return values.dtype.kind in "iu"
    numbers = values.to_numpy(float, na_value=np.nan)
    return bool(((numbers == numbers.round()) | np.isnan(numbers)).all())


def is_text(values: pd.Series | np.ndarray) -> bool:
    return values.dtype.kind in "OTU"


def is_running_number(values: pd.Series) -> bool:
    return is_whole(values) and bool((np.diff(values.to_numpy(float, na_value=np.nan)) == 1).all())


def is_row_names(header: Any) -> bool:
    """Whether it is what pandas and R call the first column of a file that they wrote."""
    return bool(_ROW_NAMES.fullmatch(str(header)))


def names_subjects(header: Any) -> bool:
    return bool(_SUBJECT_HEADER.fullmatch(plain(header)))


def may_announce_ids(header: Any) -> bool:
    name = plain(header)
    ends_in_id = _ENDS_IN_ID.fullmatch(str(header)) and not _NOT_OF_SUBJECT.match(name)
    return bool(ends_in_id or names_subjects(header) or re.fullmatch(f"id|{_OF_PERSON}", name))


def is_id_column(header: Any, values: pd.Series) -> bool:
    """Whether the header, or else BIDS's sub- in every cell, says that the column holds ids."""
    name = plain(header)
    if name in ("participantid", "subjectid", "participant", "subject", "id"):
        return True
    # Fractions under SUB are the subiculum's.
    if not (is_text(values) or is_whole(values)):
        return False
    if names_subjects(header):
        return True
    if may_announce_ids(header):
        return values.nunique() > 2
    return is_text(values) and all(re.fullmatch(r"sub-[^\W_]+", str(cell)) for cell in values)


def subject_column(table: pd.DataFrame) -> Any:
    """The column that says whose each row is, or None.

    BIDS's is first choice. Of two others, the one that repeats is the subject's, not the scan's.
    """
    found = [header for header, values in table.items() if is_id_column(header, values)]
    return min(
        found,
        key=lambda c: (plain(c) != "participantid", not names_subjects(c), table[c].nunique()),
        default=None,
    )
