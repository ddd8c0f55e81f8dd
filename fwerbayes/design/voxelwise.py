"""Designs with covariates that differ by element.

The design is built with stand-in values. Each column that follows them is a fixed `multiplier`
times some covariates, and building it again with other stand-ins shows which.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwerbayes.design.matrix import Design
from fwerbayes.design.partition import Contrast
from fwerbayes.errors import InputError, listing
from fwerbayes.provenance import FormulaUsed, facts_of
from fwerbayes.resampling import uniforms

StandIns = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class VoxelwiseColumn:
    """`covariates` has each one's name, and whether it is centred at each element."""

    position: int
    multiplier: np.ndarray
    covariates: tuple[tuple[str, bool], ...]


def stand_ins(count: int, n: int) -> np.ndarray:
    """Rows of values that have no relation to one another or to any design."""
    return 1 + uniforms(17, 0, count, n)


def stand_ins_for(names: Sequence[str], n: int) -> StandIns:
    return dict(zip(names, stand_ins(len(names), n), strict=True))


def with_columns(design: Design, values: StandIns) -> Design:
    """A design matrix in which the named columns are replaced."""
    if not values:
        return design
    matrix = design.matrix.copy()
    for name, column in values.items():
        if name not in design.columns:
            raise InputError(
                f"The design has no column {name!r} for the voxelwise covariate to replace. Its "
                f"columns are {listing(design.columns)}. Use one of those names, or a formula."
            )
        matrix[:, design.columns.index(name)] = column
    return replace(design, matrix=matrix, meanings={})


def _at_mean(
    contrast: Contrast, other: Contrast, name: str, varies: np.ndarray, *, is_centred: bool
) -> Contrast:
    """A mean over the observations weighs a covariate's columns by the stand-in's values."""
    follows = ~np.isclose(contrast.weights, other.weights, rtol=1e-9, atol=1e-12)
    if follows.any() and not is_centred:
        raise InputError(
            f"The contrast {contrast.name!r} is a mean over the values of {name}, which differ by "
            "element. Let the formula centre its covariates, or give the contrast as weights."
        )
    # The mean of a centred column is 0 only to rounding.
    is_rounding = np.abs(contrast.weights) < 1e-12 * np.abs(contrast.weights).max()
    return replace(
        contrast, weights=np.where(follows | (is_rounding & varies), 0, contrast.weights)
    )


def voxelwise_columns(
    design: Design,
    first: StandIns,
    *,
    rebuild: Callable[[StandIns], Design],
    contrasts_of: Callable[[Design], list[Contrast]],
) -> tuple[list[Contrast], tuple[VoxelwiseColumn, ...]]:
    """The contrasts, and the columns that vary, of a design that has the `first` stand-ins."""
    contrasts, seconds = contrasts_of(design), stand_ins(2 * len(first), len(design.matrix))
    if not first:
        return contrasts, ()
    centred = {name for fact in facts_of(design.facts, FormulaUsed) for name in fact.centred}
    multipliers, members = design.matrix.copy(), dict[int, list[tuple[str, bool]]]()
    for name, second in zip(first, seconds[len(first) :], strict=True):
        other = rebuild({**first, name: second})
        old, new = (v[:, None] - v.mean() * (name in centred) for v in (first[name], second))
        follows = (design.matrix != other.matrix).any(axis=0)
        if not follows.any():
            raise InputError(f"The design does not use the voxelwise covariate {name!r}. Add it.")
        if not np.allclose(
            design.matrix[:, follows] * new, other.matrix[:, follows] * old, 1e-7, 0
        ):
            raise InputError(
                f"The formula transforms the voxelwise covariate {name!r}, which can only stand as "
                "it is, alone or in interactions. Give the transformed maps under their own name."
            )
        multipliers[:, follows] /= old
        for position in np.flatnonzero(follows).tolist():
            members.setdefault(position, []).append((name, name in centred))
        pairs = zip(contrasts, contrasts_of(other), strict=True)
        contrasts = [_at_mean(*pair, name, follows, is_centred=name in centred) for pair in pairs]
    columns = (VoxelwiseColumn(j, multipliers[:, j], (*members[j],)) for j in sorted(members))
    return contrasts, (*columns,)
