"""Pair the observations with further maps of the same subjects: by id, or else by position."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from pathlib import PurePath

import numpy as np

from fwerbayes.errors import InputError, listing
from fwerbayes.io.labels import RUN, SESSION, SUBJECT, Labels, other_order
from fwerbayes.io.matching import POSITION
from fwerbayes.io.observations import Inventory

Keys = list[Hashable]
_FSL_CONTRAST = re.compile(r"(?:var)?cope(\d+)\.")
_BY_POSITION = "If both are in the same order, give match='position'."


def _by_entities(ours: Labels, theirs: Labels, may_share: bool) -> tuple[Keys, Keys]:
    """The subject, and the session, run, task and contrast where both have them.

    A covariate may come from another session than the data, if it is every subject's only one.
    """
    keys = [SUBJECT]
    if not may_share or len(set(theirs.subjects)) < len(theirs.units):
        further = (SESSION, RUN) if may_share else (SESSION, RUN, "task", "contrast")
        keys += [key for key in further if key in ours.by_key and key in theirs.by_key]
    first, second = (
        list[Hashable](zip(*(map(frozenset, labels.by_key[key]) for key in keys), strict=True))
        for labels in (ours, theirs)
    )
    return first, second


def _own_words(labels: Labels) -> Keys:
    """Each name without the words that all of them have, such as cope or varcope."""
    common = Counter(labels.texts[0])
    for text in labels.texts:
        common &= Counter(text)
    return [_without(text, common) for text in labels.texts]


def _without(text: tuple[str, ...], common: Counter[str]) -> tuple[str, ...]:
    """The order of the rest is kept: site 1, subject 2 is not site 2, subject 1."""
    left, kept = common.copy(), []
    for word in reversed(text):
        left[word] -= 1
        kept += [word] * (left[word] < 0)
    return tuple(kept)


def _ways(ours: Labels, theirs: Labels, may_share: bool) -> Iterator[tuple[Keys, Keys]]:
    if ours.has_subjects and theirs.has_subjects:
        yield _by_entities(ours, theirs, may_share)
    yield _own_words(ours), _own_words(theirs)


def _found(wanted: Keys, offered: Keys, may_share: bool) -> list[list[int]]:
    """For each observation, the maps that could be its own."""
    places, counts = defaultdict(list), Counter(wanted)
    for position, key in enumerate(offered):
        places[key].append(position)
    # A map that several observations claim is listed once for each of them.
    return [places[key] * (1 if may_share else counts[key]) for key in wanted]


def _by_position(data: Inventory, other: Inventory, role: str, is_told: bool) -> np.ndarray:
    if other.count != data.count:
        raise InputError(
            f"There are {data.count} observations in the data, but {other.count} in {role} "
            f"({listing(other.sources, 2)}). Give one for each, in the same order or with ids."
        )
    for each in () if is_told else (data, other):
        files = each.files or ()
        for position, moved in enumerate(other_order(files, each.globbed)):
            if position != moved:
                raise InputError(
                    f"The data and {role} share no ids, and number {position + 1} could be "
                    f"{files[position]} or {files[moved]}. List the files in their order. "
                    f"{_BY_POSITION}"
                )
    if not is_told and data.ids is not None and other.ids is not None:
        ours, theirs = list(data.ids.index), list(other.ids.index)
        if ours != theirs and set(ours) == set(theirs):
            raise InputError(
                f"The data and {role} have the same index in different orders. If it names the "
                f"subjects, sort both by it. {_BY_POSITION}"
            )
    return np.arange(data.count)


def check_same_subjects(
    subjects: Sequence[str] | None, other: Inventory, order: np.ndarray, role: str
) -> None:
    """Position must not overrule ids. `subjects` may come from a table, if the data have none."""
    if not (subjects and other.labels and other.labels.has_subjects):
        return
    theirs = other.labels.subjects
    if not set(subjects) <= set(theirs):
        return
    for subject, position in zip(subjects, order.tolist(), strict=True):
        if subject != theirs[position]:
            raise InputError(
                f"Observation {position + 1} belongs to the subject {subject!r}, but number "
                f"{position + 1} in {role} is {other.names[position]}. They are paired by "
                "position here, so give the data, the table and those maps in one order."
            )


def check_same_contrast(data: Inventory, variances: Inventory) -> None:
    """FSL numbers its copes by contrast, in a folder for each subject."""
    ours, theirs = (
        {
            found and found[1]
            for found in (_FSL_CONTRAST.match(PurePath(s).name) for s in each.sources)
        }
        for each in (data, variances)
    )
    if len(ours) == len(theirs) == 1 and None not in ours | theirs and ours != theirs:
        raise InputError(
            f"By their names, {data.sources[0]} and {variances.sources[0]} belong to different "
            "contrasts. Give the varcopes that have the copes' number."
        )


def pair(
    data: Inventory,
    keep: np.ndarray,
    other: Inventory,
    role: str,
    *,
    match: object,
    may_share: bool,
) -> tuple[np.ndarray, bool]:
    """For each observation that is kept, its position in `other`; and whether ids decided.

    With `may_share`, a subject's observations can all have the same one.
    """
    if match == POSITION or data.labels is None or other.labels is None:
        return _by_position(data, other, role, match == POSITION)[keep], False
    names = np.array(data.names, object)[keep]
    tried = []
    for wanted, offered in _ways(data.labels, other.labels, may_share):
        found = [
            own for own, kept in zip(_found(wanted, offered, may_share), keep, strict=True) if kept
        ]
        if all(len(own) == 1 for own in found):
            return np.array(found)[:, 0], True
        if wanted == offered and len(set(wanted)) > 1 and max(data.sizes) > 1:
            return np.flatnonzero(keep), True  # The volumes of each subject's file, in order.
        tried.append(found)
        if not all(found):
            break
    if lost := [name for name, own in zip(names, tried[0], strict=True) if not own]:
        used = {position for own in tried[0] for position in own}
        spare = [name for position, name in enumerate(other.names) if position not in used]
        raise InputError(
            f"Nothing in {role} has the id of {listing(lost, 3)}. Left over there: "
            f"{listing(spare, 3) or 'nothing'}. Give each observation its own. {_BY_POSITION}"
        )
    name, own = next((name, own) for name, own in zip(names, tried[0], strict=True) if own[1:])
    fitting = listing(dict.fromkeys(other.names[position] for position in own), 3)
    raise InputError(
        f"It is unclear which of {role} belongs to {name}: its id is that of {fitting}, and may "
        f"be that of other observations. Give each observation exactly one. {_BY_POSITION}"
    )
