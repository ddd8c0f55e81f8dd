"""Files whose names share an id, as faces/P01 and houses/P01 do, where nothing says whose they are.

Names cannot tell these from patients/01 and controls/01. The two readings agree unless such files
are more alike than others, and then the user must say which holds.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fwerbayes.design.exchangeability import Exchangeability
from fwerbayes.design.partition import NEGLIGIBLE, DesignSpace, group_means
from fwerbayes.errors import InputError
from fwerbayes.fitting.tables import NO_SUBJECTS, Tables
from fwerbayes.io.ids import names_subjects, words
from fwerbayes.io.labels import distinguishing
from fwerbayes.models.base import Model
from fwerbayes.models.linear.diagnostics import sample_of
from fwerbayes.resampling import label_codes

# In pairs, this correlation adds 5% to the variance of a mean. It must be so many SEs above chance.
_LEAST_CORRELATION, _CLEAR_Z = 0.05, 3.0
# These show any correlation that matters, and keep the cost from growing with the study.
_MOST_ROWS = 1000
# Fewer sets of files than this are more likely groups, conditions or sites.
_LEAST_SUBJECTS = 5

Words = tuple[str, ...]


def _could_be_subjects(sets: np.ndarray) -> bool:
    """Sites are few for their size."""
    sizes = np.bincount(sets)
    return bool(np.sum(sizes > 1) >= max(_LEAST_SUBJECTS, sizes.max() / 2))


def _between_separators(path: str) -> Words:
    """Keeps whole the ids that mix letters and digits freely, as NDARINV3AB7 does."""
    return tuple(re.findall(r"[^\W_]+", path))


def _possible_ids(paths: Sequence[str], split: Callable[[str], Words]) -> Iterator[list[Words]]:
    """Each run of words at one place, counted from the start of a folder or name, or from the end.

    An id may have several words, as HC_01 has, and so may the conditions around it.
    """
    depth = min(path.count("/") for path in paths)
    lined_up = [[split(path.split("/", k)[-1]) for path in paths] for k in range(depth + 1)]
    for names in *lined_up, [name[::-1] for name in lined_up[0]]:
        length = min(map(len, names))
        for start in range(length):
            count = 1
            for stop in range(start + 1, length + 1):
                ids = [name[start:stop] for name in names]
                before, count = count, len(set(ids))
                if count in (1, len(ids)):  # A later start, or no run, finds any other sets.
                    break
                if count > before:
                    yield ids


def _are_crossed(names: Sequence[Words], ids: Sequence[Words]) -> bool:
    """Whether the rest of most names recurs, as a condition does. In site1/P007 it does not."""
    rests = Counter(frozenset(name) - frozenset(own) for name, own in zip(names, ids, strict=True))
    return 2 * sum(count for count in rests.values() if count > 1) > len(names)


def _sets_with_one_id(files: Sequence[str]) -> list[np.ndarray]:
    """The ways in which the files could be subjects', the smallest sets first."""
    paths, found = distinguishing(files), {}
    for split in words, _between_separators:
        names = list(map(split, paths))
        for ids in _possible_ids(paths, split):
            sets = label_codes(list(map(" ".join, ids)))
            if _could_be_subjects(sets) and _are_crossed(names, ids):
                found[sets.tobytes()] = sets
    return sorted(found.values(), key=lambda sets: -sets.max())


def _correlations(products: np.ndarray) -> np.ndarray:
    scale = np.sqrt(products.diagonal())
    return products / np.outer(scale, scale)


def _are_alike(sample: np.ndarray, design: np.ndarray, sets: np.ndarray) -> bool:
    """Whether residuals correlate more within sets than between, beyond what the design causes."""
    basis = DesignSpace(design).basis
    residual_maker = np.eye(len(basis)) - basis @ basis.T
    residuals = residual_maker @ sample
    free = (residual_maker.diagonal() > NEGLIGIBLE) & residuals.any(axis=1)
    residuals, sets = residuals[free], sets[free]
    excess = _correlations(residuals @ residuals.T) - _correlations(residual_maker[free][:, free])
    first, second = np.triu_indices(len(sets), 1)
    is_within, excess = sets[first] == sets[second], excess[first, second]
    within, between = excess[is_within], excess[~is_within]
    if not (within.size and between.size):
        return False
    by_chance = _CLEAR_Z * between.std() / np.sqrt(within.size)
    return bool(within.mean() - between.mean() > max(_LEAST_CORRELATION, by_chance))


def _is_settled(rules: Exchangeability, tables: Tables) -> bool:
    """Whether the user has said which files belong together. A column `ID` may only count rows."""
    if tables.data.labels and tables.data.labels.has_subjects:
        return True
    rows = tables.main
    if rows and (names_subjects(rows.subject or "") or rows.subject in rows.matched_by):
        return True
    if rules.tree is not None or rules.whole:
        return True
    return "blocks" in tables.rows and _could_be_subjects(tables.codes("blocks"))


def refuse_namesakes(model: Model, rules: Exchangeability, tables: Tables) -> None:
    """Refuse files that share an id, and clearly share their errors too."""
    if not tables.data.files or _is_settled(rules, tables):
        return
    files = tables.kept(tables.data.files)
    # Sessions or runs may have been joined into subjects already.
    units = rules.blocks if rules.subjects and rules.blocks is not None else np.arange(len(files))
    firsts = np.unique(units, return_index=True)[1]
    candidates = [
        sets
        for by_file in _sets_with_one_id(files)
        if np.array_equal((sets := by_file[firsts])[units], by_file) and _could_be_subjects(sets)
    ]
    if not candidates:
        return
    sample, design = (group_means(of, units) for of in (sample_of(model.residuals), rules.design))
    for sets in candidates:
        rows = np.argsort(sets, kind="stable")[:_MOST_ROWS]
        if _are_alike(sample[rows], design[rows], sets[rows]):
            one, other = (files[i] for i in firsts[sets == np.bincount(sets).argmax()][:2])
            raise InputError(
                f"Files whose names share an id, as {one} and {other} do, are clearly more alike "
                "than others. If such files are one subject's, give a table with each file's name "
                "and its participant_id. If they share something else, such as a site or an age, "
                f"put that in the design. If all are independent, give subjects={NO_SUBJECTS!r}."
            )
