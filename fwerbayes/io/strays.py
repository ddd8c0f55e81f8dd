"""What a pattern catches beside the subjects' maps, as far as names tell."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from fwerbayes.errors import InputError, listing
from fwerbayes.io.headers import content_in_name
from fwerbayes.io.labels import SUBJECT
from fwerbayes.io.observations import Inventory
from fwerbayes.io.screening import OVERRIDE

# Words that cannot say what a lone map holds, but do set it apart from the effects beside it.
_OTHER_KIND = re.compile(r"(?<![a-z])(stat-(?!effect)[a-z]+|variance|stderr|standard_error)")
_OF_NO_SUBJECT = frozenset(
    "mask brainmask atlas template coverage rpv mean average avg median total sum sd std".split()  # noqa: SIM905
)


def check_same_content(files: Sequence[str]) -> None:
    """Refuse files whose names say that they hold different things."""
    kinds = defaultdict(list)
    for file in files:
        content, other = content_in_name(file), _OTHER_KIND.search(PurePath(file).name.lower())
        kinds[other[0] if other else content.kind if content else "estimates"].append(file)
    if len(kinds) > 1:
        # Of two equally common kinds, the effects are the wanted one.
        usual, *_, odd = sorted(kinds, key=lambda kind: (-len(kinds[kind]), kind != "estimates"))
        raise InputError(
            f"By their names, {listing(kinds[odd], 2)} and {listing(kinds[usual], 2)} hold "
            "different kinds of map. Give only each subject's effect, by narrowing the pattern. "
            + OVERRIDE
        )


def check_no_summary(data: Inventory, keep: np.ndarray) -> None:
    """Refuse mean.nii among the files, or a row called Total, where the others are numbered."""
    if (labels := data.labels) is None:
        return
    is_numbered = [any(word.isdigit() for word in own) for own in labels.own_words]
    if data.files and labels.has_subjects:
        is_numbered = [bool(label) for label in labels.by_key[SUBJECT]]
    if 2 * sum(is_numbered) <= len(is_numbered):
        return
    for i in np.flatnonzero(keep & ~np.array(is_numbered)):
        if found := labels.own_words[i] & _OF_NO_SUBJECT:
            raise InputError(
                f"{data.names[i]} is among the observations, but its name says {min(found)!r}, and "
                f"has no subject's id as the others have. Leave it out. {OVERRIDE}"
            )
