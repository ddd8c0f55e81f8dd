"""What the names of files, or the ids beside a table of measures, say about each observation."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, Self
from unicodedata import normalize

import pandas as pd

from fwerbayes.io.ids import SUBJECT_WORDS, id_key, plain, subject_column, words

SUBJECT, SESSION, RUN = "sub", "ses", "run"
# Not words of a name, so that no label can have them as its key.
_BARE_NUMBER, _ANY_NUMBER = "#", "*"
_SPELLINGS = (
    dict.fromkeys(SUBJECT_WORDS, SUBJECT)
    | dict.fromkeys(("ses", "sess", "session"), SESSION)
    | dict.fromkeys(("run", "runs"), RUN)
)
VISIT_WORDS = (SESSION, "visit", "vis", "timepoint", "time", "tp", "wave")
REPEAT_WORDS = (*VISIT_WORDS, RUN)

IMAGE_EXTENSION = re.compile(
    r"(\+(tlrc|orig)(\.head|\.brik)?|\.(nii|img|hdr|mgz|mgh|gii|head|brik|mnc))(\.gz|\.bz2)?"
    r"(,1)?(?=(\[.*\]|,\d+)?$)",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"(?<![^\W_])([^\W\d_]+)-([^\W_]+(?:-\d+(?![^\W_]))*)")
_NUMBER = re.compile(r"(?:([^\W\d_]+)[-_ .]?)?(\d+)")
# SPM and CAT12 put a tissue's number right before the id, as in smwc1 + 1007.
_TISSUE = re.compile(r"^(s\d*)?m0?w[cp][1-6](?=\d)")
_REPEAT = re.compile(
    r"(?<![a-z])(ses-[a-z\d]+|(ses|sess|session|run|visit|vis|timepoint|time|tp|wave)[-_ ]?\d+"
    r"|(pre|post|baseline|follow-?up)(?![a-z]))"
)
# These may also number the subjects themselves, as in patients/scan07.
_MAYBE_REPEAT = re.compile(
    r"(?<![a-z])((t|v|scan|rep|day|week|wk|month|year|fu)[-_ ]?\d+"
    r"|(test|retest|bl|fu)(?![a-z]))"
)


def path_parts(path: Any) -> tuple[str, ...]:
    """A path's folders and stem."""
    stem = IMAGE_EXTENSION.sub("", normalize("NFC", str(path)))
    parts = PurePosixPath(stem.replace("\\", "/")).parts
    return tuple(part for part in parts if part != "..")


def absolute_parts(file: str) -> tuple[str, ...]:
    return path_parts(os.path.abspath(file))  # noqa: PTH100 (links keep their own names)


def distinguishing(files: Sequence[str]) -> list[str]:
    """The paths without the folders that they all share."""
    paths = list(map(absolute_parts, files))
    shared = len(os.path.commonprefix([path[:-1] for path in paths]))  # noqa: RUF071
    return ["/".join(path[shared:]).casefold() for path in paths]


def labels_in(path: str) -> dict[str, set[str]]:
    """BIDS entities such as ses-pre, and numbers under the word before them, as in run2.

    What the file's own name says holds over what its folders say.
    """
    labels: dict[str, set[str]] = {}
    for part in path.casefold().split("/"):
        own = defaultdict(set)
        for word, number in _NUMBER.findall(_TISSUE.sub("", part)):
            own[_SPELLINGS.get(word, word) or _BARE_NUMBER].add(id_key(number))
        own.update({_SPELLINGS.get(k, k): {id_key(value)} for k, value in _ENTITY.findall(part)})
        own[_BARE_NUMBER] |= labels.get(_BARE_NUMBER, set())
        labels |= own
    return {key: values for key, values in labels.items() if values}


def _without_repeats(names: Sequence[str]) -> list[str]:
    """The names, made equal where they differ only in their session, visit or run."""
    units = [_REPEAT.sub("", name) for name in names]
    if all(map(_MAYBE_REPEAT.search, units)):
        rows = Counter(wider := [_MAYBE_REPEAT.sub("", unit) for unit in units])
        # A study has more subjects than visits, and more subjects than groups.
        if len(rows) >= max(3, *rows.values()):
            return wider
    return units


def subjects_before_conditions(files: Sequence[str]) -> list[str] | None:
    """P01 for P01_faces and P01/con_0002, if many such stems have the same few endings.

    To take independent observations for one subject's costs some power; the opposite error gives
    false positives.
    """
    pieces = [re.split(r"(?<=\d)(?!\d)", path) for path in distinguishing(files)]
    length = len(os.path.commonprefix(pieces)) + 1  # noqa: RUF071
    stems = ["".join(own[:length]) for own in pieces]
    # The id may stand twice, as in P01/P01_faces.
    endings = {
        "".join(own[length:]).replace(stem.rpartition("/")[2], "")
        for own, stem in zip(pieces, stems, strict=True)
    }
    count = len(set(stems))
    is_crossed = 1 < len(endings) < count and len(files) > 0.7 * count * len(endings)
    return stems if is_crossed and not any("patient" in ending for ending in endings) else None


def subjects_of(ids: Iterable[Any]) -> list[str]:
    """Whose each id is. FreeSurfer's subjects, for one, are scans such as sub-01_ses-2."""
    ids = [str(value).casefold() for value in ids]
    pairs = zip(_without_repeats(ids), ids, strict=True)
    # Where nothing else is left, as of TP01, the word was no visit's.
    return [id_key(unit if words(unit) else whole) for unit, whole in pairs]


@dataclass(frozen=True, eq=False)
class Labels:
    """`by_key` has each observation's values under a key such as "sub" or "ses".

    `texts` has the words in which an id may stand whole. `units` is the same for observations
    that differ only in their session or run. `subjects` says whose each is, as far as names tell.
    """

    by_key: dict[str, list[set[str]]]
    texts: list[tuple[str, ...]]
    units: list[str]
    subjects: list[str]

    @classmethod
    def of_files(cls, files: Sequence[str]) -> Self:
        paths = distinguishing(files)
        own = list(map(labels_in, paths))
        keys = dict.fromkeys(key for labels in own for key in labels)
        by_key = {key: [labels.get(key, set()) for labels in own] for key in keys}
        # In patient01 and control02, the ids have no key in common.
        varying = [v for key, v in by_key.items() if key not in REPEAT_WORDS and v[1:] != v[:-1]]
        shared = [set.intersection(*values) for values in varying]
        by_key[_ANY_NUMBER] = [
            {v for found, same in zip(varying, shared, strict=True) for v in found[i] - same}
            for i in range(len(files))
        ]
        units, subjects = [_REPEAT.sub("", path) for path in paths], _without_repeats(paths)
        if _most_have(by_key.get(SUBJECT, [])):
            pairs = zip(by_key[SUBJECT], subjects, strict=True)
            subjects = [",".join(sorted(label)) or name for label, name in pairs]
        return cls(by_key, list(map(words, paths)), units, subjects)

    @classmethod
    def of_columns(cls, frame: pd.DataFrame) -> Self:
        subject = subject_column(frame) or frame.columns[0]
        by_key = {
            SUBJECT if header == subject else _SPELLINGS.get(plain(header), plain(header)): [
                {id_key(cell)} for cell in values
            ]
            for header, values in frame.items()
        }
        texts = [words(" ".join(map(str, row))) for row in frame.to_numpy(object)]
        return cls(by_key, texts, list(map(id_key, frame[subject])), subjects_of(frame[subject]))

    @property
    def has_subjects(self) -> bool:
        """Whether most observations carry a subject's label. The others are strays."""
        return _most_have(self.by_key.get(SUBJECT, []))

    @property
    def numbers(self) -> list[str]:
        """The numbers that tell each name from the others; empty where it has none."""
        found = self.by_key.get(_ANY_NUMBER) or self.by_key[SUBJECT]
        return [",".join(sorted(own)) for own in found]

    @cached_property
    def own_words(self) -> list[set[str]]:
        """The words of each name, without those that all names have."""
        shared = set.intersection(*map(set, self.texts))
        return [set(text) - shared for text in self.texts]


def _most_have(labels: list[set[str]]) -> bool:
    return 2 * sum(map(bool, labels)) > len(labels)


def natural_key(path: str) -> str:
    """Sorts sub-2 before sub-10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path)


def other_order(files: Sequence[str], globbed: bool) -> list[int]:
    """The files' positions in the other order that a user may have meant.

    We sort a pattern's files by number, and a shell, ls and sorted() sort them as text. A list
    that is not in the order of text was made on purpose.
    """
    series, order = defaultdict(list), list(range(len(files)))
    for position, file in enumerate(files):
        series[re.sub(r"\d+", "", file)].append(position)

    def by(key: Any, positions: Iterable[int]) -> list[int]:
        return sorted(positions, key=lambda position: key(files[position]))

    for given in series.values():
        # Most locales pass over case and punctuation.
        as_text = by(str, given), by(plain, given)
        other = by(natural_key, given) if given in as_text else as_text[0] if globbed else given
        for position, moved in zip(given, other, strict=True):
            order[position] = moved
    return order
