"""A contrast's design in terms of independent units, as parametric inference needs it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csgraph

from fwerbayes.design.exchangeability import Exchangeability, holds_mean
from fwerbayes.design.partition import (
    NEGLIGIBLE,
    Contrast,
    DesignSpace,
    Partition,
    group_means,
    group_sums,
    orthonormal,
    share_between,
    unit_signs,
)
from fwerbayes.errors import InputError
from fwerbayes.provenance import Averaged, BlocksFitted, Fact
from fwerbayes.resampling import label_codes


@dataclass(frozen=True, eq=False)
class Reduction:
    """`apply` turns (observations x elements) into the data of the new design."""

    rules: Exchangeability
    contrast: Contrast
    apply: Callable[[np.ndarray], np.ndarray]
    fact: Fact


def _per_unit(
    codes: np.ndarray | None, units: np.ndarray, kept: np.ndarray | slice = slice(None)
) -> np.ndarray | None:
    """A code for each kept unit. Codes that meet in any unit, as visits do, become one."""
    if codes is None:
        return None
    holds = group_sums(np.eye(codes.max() + 1)[codes], units)
    merged = csgraph.connected_components(holds.T @ holds, directed=False)[1]
    found = label_codes(merged[holds[kept].argmax(axis=1)])
    return found if found.any() else None


def unit_rules(rules: Exchangeability, units: np.ndarray, design: np.ndarray) -> Exchangeability:
    """The rules for the units' means, whose `design` is given."""
    blocks, groups = _per_unit(rules.strata, units), _per_unit(rules.variance_groups, units)
    return Exchangeability(
        design, blocks, whole=None if blocks is None else False, variance_groups=groups
    )


def mean_design(design: np.ndarray, units: np.ndarray) -> np.ndarray:
    means = group_means(design, units)
    # A column that is centred within units must vanish, or its rounding would count as a column.
    means[np.abs(means) < 1e-12 * np.abs(design).max(axis=0)] = 0
    return means


def _means(rules: Exchangeability, contrast: Contrast, units: np.ndarray) -> Reduction | None:
    design = mean_design(rules.design, units)
    span = DesignSpace(design)
    if span.df < 1 or not span.is_estimable(contrast.weights):
        return None
    fact = Averaged(contrast.name, len(design), rules.noun)
    return Reduction(
        unit_rules(rules, units, design), contrast, lambda y: group_means(y, units), fact
    )


def _scores(
    rules: Exchangeability, contrast: Contrast, partition: Partition, units: np.ndarray
) -> Reduction | None:
    """Each unit's rows, projected on the tested direction. The estimate stays the same."""
    tested = partition.tested[:, 0]
    lengths = np.sqrt(np.bincount(units, tested**2))
    kept, signs = lengths > NEGLIGIBLE, unit_signs(tested, units, partition)
    pattern = (tested * (signs / np.maximum(lengths, NEGLIGIBLE))[units])[:, None]
    # On the scale of a difference of two means, so that the scores' spread gives Cohen's d.
    sums = group_sums(np.hstack([pattern, -pattern]).clip(0), units)[kept]
    scale = 1 / sums.max(axis=1).mean()

    def project(values: np.ndarray) -> np.ndarray:
        return group_sums(pattern * values, units)[kept]

    nuisance = orthonormal(project(partition.nuisance))
    # Rounded, so that units of one group get equal rows.
    design = np.round(np.column_stack([(signs * lengths)[kept], nuisance]), 12)
    if len(design) <= design.shape[1]:
        return None
    weights = partition.effect_scale / scale * np.eye(1, design.shape[1])
    own = Exchangeability(design, variance_groups=_per_unit(rules.variance_groups, units, kept))
    fact = Averaged(contrast.name, len(design), rules.noun, by_contrast=True)
    return Reduction(own, replace(contrast, weights=weights), lambda y: scale * project(y), fact)


def _with_blocks(
    rules: Exchangeability, contrast: Contrast, partition: Partition
) -> Reduction | None:
    """Shuffles within blocks ignore what differs between them, so a parametric test must fit it."""
    blocks = rules.blocks if rules.tree is None else rules.orbits()
    if blocks is None or not blocks.any() or holds_mean(partition.tested):
        return None
    design = np.hstack([rules.design, np.eye(blocks.max() + 1)[blocks]])
    padded = replace(contrast, weights=np.pad(contrast.weights, ((0, 0), (0, blocks.max() + 1))))
    span, rank = DesignSpace(design), partition.tested.shape[1] + partition.nuisance.shape[1]
    if span.basis.shape[1] == rank or span.df < 1 or not span.is_estimable(padded.weights):
        return None
    fact = BlocksFitted(contrast.name, int(blocks.max()) + 1)
    return Reduction(replace(rules, design=design), padded, lambda values: values, fact)


def reduction(rules: Exchangeability, contrast: Contrast, partition: Partition) -> Reduction | None:
    """None if the observations can stay as they are.

    So must those of an F contrast within units, which has several scores for each.
    """
    units = rules.units(contrast.name, partition.tested)
    if units is None:
        return _with_blocks(rules, contrast, partition)
    is_mostly_between = share_between(partition.tested, units) >= 0.5
    found = _means(rules, contrast, units) if is_mostly_between else None
    if found is None and partition.tested.shape[1] > 1:
        return None
    found = found or _scores(rules, contrast, partition, units)
    if found is None:
        raise InputError(
            f"The contrast {contrast.name!r} rests on too few {rules.noun} to estimate how they "
            f"vary. Use more {rules.noun} or fewer covariates."
        )
    return found
