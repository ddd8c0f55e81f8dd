"""Subjects that nothing names, but that each have a column in the design, as in FSL and SPM.

Such columns could be sites too, whose rows are independent. The two readings agree unless the
effect differs from one set of rows to the next, and then only the first is safe.
"""

from dataclasses import replace

import numpy as np

from fwerbayes.design.exchangeability import Exchangeability, is_within
from fwerbayes.design.partition import NEGLIGIBLE, Partition, group_sums
from fwerbayes.errors import InputError
from fwerbayes.models.base import Model
from fwerbayes.models.linear.diagnostics import sample_of
from fwerbayes.models.linear.model import LinearModel
from fwerbayes.provenance import RepeatedSubjects

# Flips of fewer could never reach a p of 0.05.
_LEAST_SUBJECTS = 6
# The effect differs if its variance is this many times the noise's, and so many SDs above chance.
_CLEAR_RATIO, _CLEAR_Z = 1.1, 2.6
_MOST_PROBES = 4


def _marked_sets(design: np.ndarray) -> np.ndarray:
    """Numbers the sets of rows that columns of two values mark. The rows left over are set 0."""
    is_high, is_low = design == design.max(axis=0), design == design.min(axis=0)
    marks = is_high[:, (is_high != is_low).all(axis=0)].T
    sets = np.zeros(len(design), np.intp)
    # A subject has fewer rows than a condition or a group, so the small sets go first.
    for number, rows in enumerate(sorted(marks, key=np.count_nonzero), 1):
        if not sets[rows].any():
            sets[rows] = number
    return np.unique(sets, return_inverse=True)[1]


def _look_like_subjects(sets: np.ndarray) -> bool:
    """Sites are few for their size, and seldom of one size. Pairs need no other treatment."""
    sizes = np.bincount(sets)
    usual = np.bincount(sizes).argmax()
    are_many = sizes.size >= max(_LEAST_SUBJECTS, sizes.max())
    return bool(are_many and sizes.max() > 2 and np.mean(sizes == usual) >= 0.5)


def _effect_differs(sample: np.ndarray, partition: Partition, sets: np.ndarray) -> bool:
    """Whether the sets' own estimates scatter more than independent errors would make them."""
    basis = np.hstack([partition.tested, partition.nuisance])
    df = len(basis) - basis.shape[1]
    gram = sample @ sample.T if len(sample) < sample.shape[1] else sample.T @ sample
    n_independent = np.trace(gram) ** 2 / np.sum(gram**2)
    for x in partition.tested.T[:_MOST_PROBES, :, None]:
        fitted = group_sums(x * basis, sets)
        covariance = np.diag(group_sums(x * x, sets)[:, 0]) - fitted @ fitted.T
        if (total := np.trace(covariance)) > NEGLIGIBLE:
            ratio = np.mean(np.sum(group_sums(x * sample, sets) ** 2, axis=0)) * df / total
            variance = 2 * max(df * np.sum(covariance**2) / total**2 - 1, 0) / (df + 2)
            if ratio > max(_CLEAR_RATIO, 1 + _CLEAR_Z * np.sqrt(variance / n_independent)):
                return True
    return False


def _unnamed_sets(model: Model, rules: Exchangeability) -> np.ndarray | None:
    if rules.subjects or rules.whole is not None or rules.tree is not None:
        return None
    candidates = [each for each in (rules.blocks, _marked_sets(rules.design)) if each is not None]
    sets = next(filter(_look_like_subjects, candidates), None)
    are_fitted = (
        sets is not None and np.abs(group_sums(sample_of(model.residuals), sets)).max() <= 1e-4
    )
    return sets if are_fitted else None


def _ambiguous(count: int, evidence: str) -> InputError:
    return InputError(
        f"The design gives each of {count} sets of rows its own mean{evidence}. If they are "
        "subjects, say whose each row is with subjects=. If all rows are independent, give "
        "subjects='none'."
    )


def refuse_unnamed_subjects(model: Model, rules: Exchangeability) -> None:
    """For many scores, since the evidence could point one way for some and not for others."""
    if (sets := _unnamed_sets(model, rules)) is not None:
        raise _ambiguous(int(sets.max()) + 1, "")


def recognise_subjects(model: LinearModel) -> None:
    """Make them the model's independent units, where that matters and nothing else is said."""
    rules = model.exchangeability
    if (sets := _unnamed_sets(model, rules)) is None:
        return
    sample = sample_of(model.residuals)
    partitions = {name: model.tested_part(i)[0] for i, name in enumerate(model.contrast_names)}
    within = {name: each for name, each in partitions.items() if is_within(each.tested, sets)}
    if not any(_effect_differs(sample, each, sets) for each in within.values()):
        return
    count = int(sets.max()) + 1
    if len(within) < len(partitions):
        raise _ambiguous(count, ", and the effect differs between them")
    model.exchangeability = replace(rules, blocks=sets, subjects=True)
    fact = RepeatedSubjects(count, from_design=True)
    model.study = replace(model.study, facts=(*model.study.facts, fact))
