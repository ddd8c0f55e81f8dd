"""Which columns of a table hold values that the observations' labels hold too."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.io.ids import (
    NUMBER_HEADERS,
    id_key,
    is_id_column,
    is_running_number,
    is_text,
    is_whole,
    plain,
)
from fwerbayes.io.labels import REPEAT_WORDS, SESSION, SUBJECT, VISIT_WORDS, Labels, natural_key

# An observation whose name holds several of a column's values. No cell has this key.
SEVERAL = "\0"
# The key of a link that finds a column's values anywhere in the names.
_IN_TEXT = ""
# A shorter word, such as the m of 12m, begins a group's name by chance.
_LEAST_STEM = 3
# The headers that a word before a number is short for. In t1 it is never the treatment.
_LONG_FORMS = {
    SESSION: ("session",),
    "t": ("time", "timepoint"),
    "tp": ("timepoint",),
    "v": ("visit",),
    "vis": ("visit",),
    "w": ("wave", "week"),
    "cond": ("condition",),
    "con": ("contrast",),
    "cope": ("contrast",),
    "acq": ("acquisition",),
}


@dataclass(frozen=True, eq=False)
class Link:
    """A column's `cells`, and the one of them that is `found` under a `key` of each observation."""

    column: Any
    key: str
    cells: list[str | None]
    found: list[str | None]

    @cached_property
    def counts(self) -> Counter[str | None]:
        return Counter(value for value in self.found if value not in (None, SEVERAL))

    @property
    def reach(self) -> tuple[int, int]:
        return len(self.counts), self.counts.total()

    @property
    def is_complete(self) -> bool:
        return self.counts.total() == len(self.found)

    @cached_property
    def choices(self) -> list[set[int]]:
        """The rows that fit each observation."""
        rows = defaultdict(set)
        for row, cell in enumerate(self.cells):
            rows[cell].add(row)
        return [rows[value] if value else set() for value in self.found]

    def contradiction(self, other: "Link") -> int | None:
        """The first observation to which the two give different rows."""
        pairs = enumerate(zip(self.choices, other.choices, strict=True))
        return next((i for i, (a, b) in pairs if a and b and a.isdisjoint(b)), None)


def _only(values: Collection[str]) -> str | None:
    return SEVERAL if len(values) > 1 else next(iter(values), None)


def _keys(values: pd.Series, key: Any = id_key) -> list[str | None]:
    known = {value: key(value) for value in values.dropna().unique()}
    return [known.get(value) for value in values.astype(object).where(values.notna(), None)]


def _joined(value: Any) -> str:
    """BIDS leaves the separators out of a label such as NDAR_INV12 or follow-up."""
    return id_key(re.sub(r"(?i)^sub-|[\W_]", "", str(value)))


def has_letters(values: pd.Series) -> bool:
    return is_text(values) and any(re.search(r"[^\W\d_]", str(v)) for v in values.dropna()[:20])


def _under_key(column: Any, cells: list[str | None], labels: Labels, key: str) -> Link:
    known = {cell for cell in cells if cell}
    return Link(column, key, cells, [_only(own & known) for own in labels.by_key[key]])


def _in_text(column: Any, cells: list[str | None], labels: Labels) -> Link:
    """Values that stand in the names as whole words. A lone number could stand for anything."""
    vocabulary = set().union(*labels.texts)
    known = {tuple(cell.split()) for cell in cells if cell and not cell.isdigit()}
    known = {value for value in known if vocabulary.issuperset(value)}
    lengths, found = sorted({len(value) for value in known}, reverse=True), []
    for text in labels.texts:
        own, start = set(), 0
        while known and start < len(text):
            value = next((v for n in lengths if (v := text[start : start + n]) in known), ())
            own |= {" ".join(value)} - {""}
            start += len(value) or 1
        found.append(own)
    everywhere = set.intersection(*found)
    return Link(column, _IN_TEXT, cells, [_only(own - everywhere or own) for own in found])


def subject_links(column: Any, values: pd.Series, labels: Labels) -> list[Link]:
    """The best ways to find the column's values as the observations' ids."""
    if not (is_text(values) or is_whole(values)):
        return []
    cells = _keys(values)
    if labels.has_subjects:
        joined = _keys(values, _joined)
        ways = [cells, joined] if is_text(values) and joined != cells else [cells]
        links = [max((_under_key(column, c, labels, SUBJECT) for c in ways), key=lambda k: k.reach)]
        if not links[0].counts and is_text(values):
            within = _in_text(column, cells, labels)
            owners = {pair for pair in zip(within.found, labels.subjects, strict=True) if pair[0]}
            # A group's name stands in the names of many subjects.
            links = [within] if len(owners) == len(within.counts) else []
    else:
        keys = [key for key in labels.by_key if key not in REPEAT_WORDS]
        links = [_under_key(column, cells, labels, key) for key in keys]
        links = [link for link in links if len(set(link.found)) > 1]
        links += [_in_text(column, cells, labels)] if is_text(values) else []
    most = max((link.reach for link in links), default=(0, 0))
    return [link for link in links if link.reach == most and link.counts]


def _could_be_ids(link: Link, values: pd.Series, labels: Labels) -> bool:
    """Whether a column under an ordinary header matches too well for a group or a covariate."""
    if has_letters(values):
        # There are at least as many subjects as each has rows.
        distinct = values.nunique()
        return labels.has_subjects or (distinct > 2 and distinct**2 >= len(values))
    rows = Counter(link.cells)
    even = all(rows[value] <= count for value, count in link.counts.items())
    regular = link.is_complete and len({rows[value] for value in link.counts}) == 1
    enough = len(link.counts) > 2 and 2 * link.counts.total() > len(link.found)
    # After sorting or filtering, pandas' own row numbers match all ids but one.
    from_zero = is_whole(values) and values.min() == 0 and "0" not in link.counts
    return enough and (even or regular) and not from_zero


def _counts_rows(values: pd.Series) -> bool:
    """A running number, or pandas' own row numbers in any order."""
    return is_running_number(values) or (is_whole(values) and values.is_unique and not values.min())


def id_links(table: pd.DataFrame, labels: Labels, measured: Collection[Any]) -> list[Link]:
    """The links that have an equal claim to hold the observations' ids, the fullest first.

    `measured` columns are analysed as numbers, so any likeness to the ids is chance.
    """
    announced = {column for column, values in table.items() if is_id_column(column, values)}
    for column in (c for c in announced if plain(c) == "participantid"):
        links = subject_links(column, table[column], labels)
        if links and has_letters(table[column]):
            return links
    links = [
        link
        for column, values in table.items()
        if column in announced or is_text(values) or column not in measured
        for link in subject_links(column, values, labels)
        if column in announced or _could_be_ids(link, values, labels)
    ]
    finest = max((len(link.counts) for link in links if link.column in announced), default=0)
    spelled = [k for k in links if has_letters(table[k.column]) and 2 * len(k.counts) > finest]
    # Bare numbers can match by chance, and a running number always does. Text cannot.
    links = spelled or [link for link in links if not has_letters(table[link.column])] or links
    named = [link for link in links if link.column in announced]
    if named and (spelled or any(plain(link.column) == "participantid" for link in named)):
        links = named
    elif named:
        links = [k for k in links if k in named or not _counts_rows(table[k.column])]
    return sorted(links, key=lambda link: (-link.counts.total(), link.column not in announced))


def _is_named(column: Any, words: Collection[str]) -> bool:
    return re.sub(r"(id|label|code|number|num|nr|no|index)$", "", plain(column)) in words


def _text_links(column: Any, values: pd.Series, labels: Labels) -> Iterator[Link]:
    """Ways to find a column's text in the names, the most literal first."""
    if not is_text(values):
        return
    cells, joined = _keys(values), _keys(values, _joined)
    if has_letters(values):
        yield _in_text(column, cells, labels)
        yield _hinted(column, cells, labels)
    if joined != cells and all(len(cell) > _LEAST_STEM for cell in filter(None, joined)):
        yield _in_text(column, joined, labels)
        yield from (_under_key(column, joined, labels, k) for k in labels.by_key if k != SUBJECT)


def repeat_links(table: pd.DataFrame, labels: Labels) -> Iterator[Link]:
    """Columns such as the session, whose values stand in the name of every observation.

    Text speaks for itself. A number needs a header that goes with the word before it, since
    ses-1 may be a crossover's condition 2.
    """
    keys = [key for key, own in labels.by_key.items() if key != SUBJECT and all(own)]
    usable = {c: v for c, v in table.items() if is_text(v) or is_whole(v)}
    for column, values in usable.items():
        yield from islice((k for k in _text_links(column, values, labels) if k.is_complete), 1)
    for key in keys:
        named = [column for column in usable if _is_named(column, (key, *_LONG_FORMS.get(key, ())))]
        # Alone, "ses" may be the socio-economic status.
        named = [c for c in named if plain(c) != SESSION] or named
        if not named and key in VISIT_WORDS:
            named = [column for column in usable if _is_named(column, (*VISIT_WORDS, "session"))]
        links = (_under_key(column, _keys(table[column]), labels, key) for column in named)
        yield from (link for link in links if link.is_complete)


def _hinted(column: Any, cells: list[str | None], labels: Labels) -> Link:
    """The group that each name hints at, as patients/ and pat01 do at patient."""
    groups = {cell for cell in cells if cell and cell.isalpha()}
    own_words = labels.own_words
    vocabulary = {word for own in own_words for word in own if len(word) >= _LEAST_STEM}
    stems = defaultdict(set)
    for group in groups:
        for length in range(_LEAST_STEM, len(group) + 1):
            stems[group[:length]].add(group)
    hints = {
        word: {word} & groups or {word.removesuffix("s")} & groups or stems.get(word, set())
        for word in vocabulary
    }
    found = (_only(set().union(*(hints.get(word, ()) for word in own))) for own in own_words)
    return Link(column, _IN_TEXT, cells, [None if group == SEVERAL else group for group in found])


def stated_values(table: pd.DataFrame, labels: Labels) -> Iterator[Link]:
    """What the names say of some columns. It may be too little to match by, but it can refute."""
    for link in repeat_links(table, labels):
        # ses-1 may well be time 0, so only text and the session's own column count.
        if len(link.counts) > 1 and (not link.key or plain(link.column).startswith("session")):
            yield link
    for column, values in table.items():
        if has_letters(values):
            link = _hinted(column, _keys(values), labels)
            # Among random ids, a few hold such a word by chance.
            if 4 * link.counts.total() >= len(link.found):
                yield link


def varies_within(table: pd.DataFrame, link: Link | None) -> pd.DataFrame:
    """The columns that tell apart the rows of one id."""
    ids = np.zeros(len(table)) if link is None else np.array(link.cells, str)
    if len(set(ids)) == len(table):
        return table[[]]
    usable = table[[c for c, values in table.items() if is_text(values) or is_whole(values)]]
    return usable.loc[:, (usable.groupby(ids).nunique() > 1).any()]


def contradicts_position(column: Any, values: pd.Series, labels: Labels) -> bool:
    """Whether a column that gave no match still shows the rows to be in another order."""
    if has_letters(values):
        # P07 may be the file 007.
        numbers, least = values.astype(str).str.extract(r"(\d+)\D*$")[0], len(labels.texts) / 2
        is_many = values.nunique() ** 2 >= max(len(values), 5)
        links = subject_links(column, numbers.astype(object), labels) if is_many else []
    else:
        # Ages and scores meet a few small numbers by chance, but seldom long ones.
        is_long = is_whole(values) and values.is_unique and values.min() >= 100
        links, least = subject_links(column, values, labels) if is_long else [], 0
    return any(
        any(own and row not in own for row, own in enumerate(link.choices))
        for link in links
        if link.counts.total() > least and len(link.counts) > 2
    )


def are_other_codes(values: pd.Series, labels: Labels, is_index: bool) -> bool:
    """Whether a column holds codes such as K42 that are not the ids which the names have."""
    is_numbers = is_whole(values) and plain(values.name) in NUMBER_HEADERS
    if not (has_letters(values) or is_numbers) or values.nunique() ** 2 < max(len(values), 5):
        return False
    texts = values.astype(str)
    numbers = texts.str.extract(r"(\d+)\D*$")[0]
    if [*_keys(numbers)] == labels.numbers or not (is_index or numbers.notna().all()):
        return False
    # Two schemes of numbers that both count up are most likely parallel.
    is_shuffled = texts.is_unique and list(texts) != sorted(texts, key=natural_key)
    return (labels.has_subjects and not is_numbers) or (is_shuffled and all(labels.numbers))
