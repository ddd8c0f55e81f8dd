"""Files whose names share an id, as faces/P01 and houses/P01 do, where nothing says whose they are.

Names cannot tell these from patients/01 and controls/01. The two readings agree unless such files
are more alike than others, and then the user must say which holds.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fwerbayes.design.exchangeability import Exchangeability
from fwerbayes.design.partition import NEGLIGIBLE, DesignSpace, group_means
from fwerbayes.errors import InputError
from fwerbayes.fitting.tables import NO_SUBJECTS, Tables
from fwerbayes.fitting.unnamed_subjects import are_many_of_one_size, sample_of
from fwerbayes.models.base import Model
from fwerbayes.resampling import label_codes

# In pairs, this correlation adds 5% to the variance of a mean. It must be so many SEs above chance.
_LEAST_CORRELATION, _CLEAR_Z = 0.05, 3.0
# These show any correlation that matters, and keep the cost from growing with the study.
_MOST_ROWS = 1000


def _sets_by_word(names: Sequence[tuple[str, ...]]) -> Iterator[np.ndarray]:
    """The ways to group the names by their word at one place, counted from either end."""
    length, seen = min(map(len, names)), set()
    for place in range(-length, length):
        sets = label_codes([name[place] for name in names])
        if sets.tobytes() not in seen:
            seen.add(sets.tobytes())
            yield sets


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


def refuse_namesakes(model: Model, rules: Exchangeability, tables: Tables) -> None:
    """Refuse files that share a word of their names, and clearly share their errors too."""
    labels, files = tables.data.labels, tables.data.files
    if not files or not labels or labels.has_subjects or "blocks" in tables.rows:
        return
    kept = np.flatnonzero(tables.keep)
    # Sessions or runs may have been joined into subjects already.
    units = np.arange(kept.size) if rules.blocks is None else rules.blocks
    firsts = np.unique(units, return_index=True)[1]
    for by_file in _sets_by_word([labels.texts[i] for i in kept]):
        sizes = np.bincount(sets := by_file[firsts])
        holds_whole_units = np.array_equal(sets[units], by_file)
        if not (holds_whole_units and np.median(sizes) > 1 and are_many_of_one_size(sizes)):
            continue
        rows = np.argsort(sets, kind="stable")[:_MOST_ROWS]
        sample, design = (group_means(of, units)[rows] for of in (sample_of(model), rules.design))
        if _are_alike(sample, design, sets[rows]):
            one, other = (files[i] for i in kept[firsts[sets == sizes.argmax()][:2]])
            raise InputError(
                f"Files whose names share an id, as {one} and {other} do, are clearly more alike "
                f"than others. If they are of {sizes.size} subjects, say whose each file is with "
                f"subjects=. If all {kept.size} are independent, give subjects={NO_SUBJECTS!r}."
            )
