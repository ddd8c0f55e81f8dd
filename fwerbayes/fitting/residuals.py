"""What a sample of a fit's residuals says about the observations and the design."""

from collections.abc import Sequence

import numpy as np
from scipy.special import fdtrc

from fwerbayes.design.matrix import Design
from fwerbayes.design.partition import Contrast, DesignSpace, group_means, orthonormal
from fwerbayes.errors import InputError
from fwerbayes.provenance import Fact, MostExtreme, NoiseLevels

# Codes fit "clearly better" as a factor if its further columns explain this many times what noise
# would, and chance would do that this rarely.
_CLEAR_F, _CLEAR_P = 2.0, 1e-4


def _sample(residuals: np.ndarray, size: int) -> np.ndarray:
    return residuals[:: -(-len(residuals) // size)]


def noise_facts(residuals: np.ndarray, names: Sequence[str]) -> list[Fact]:
    sample = _sample(residuals, 8192)
    levels = np.sqrt(np.einsum("ij,ij->j", sample, sample) * len(names) / len(sample)).astype(float)
    facts: list[Fact] = [NoiseLevels(tuple(levels.round(3).tolist()))]
    if len(names) > 3 and np.median(levels) > 0:
        ratio = round(float(levels.max() / np.median(levels)), 2)
        facts.append(MostExtreme(names[int(levels.argmax())], ratio))
    return facts


def _fits_as_factor(residuals: np.ndarray, matrix: np.ndarray, codes: np.ndarray) -> bool:
    """An F test pooled over elements, which count by how many independent ones they are worth."""
    span = DesignSpace(matrix)
    levels = np.eye(codes.max() + 1)[codes] / np.sqrt(np.bincount(codes))
    added = orthonormal(levels - span.basis @ (span.basis.T @ levels))
    rank, df = added.shape[1], span.df - added.shape[1]
    if not rank or df < 1:
        return False
    residuals = residuals - span.basis @ (span.basis.T @ residuals)
    explained = added.T @ residuals
    rest = residuals - added @ explained
    gram = rest @ rest.T if len(rest) < rest.shape[1] else rest.T @ rest
    if not (noise := np.trace(gram)) > 0:
        return True
    worth, ratio = noise**2 / np.sum(gram**2), np.sum(explained**2) / rank / (noise / df)
    return bool(ratio > _CLEAR_F and fdtrc(rank * worth, df * worth, ratio) < _CLEAR_P)


def check_coded_nuisance(
    residuals: np.ndarray,
    design: Design,
    contrasts: Sequence[Contrast],
    subjects: np.ndarray | None,
) -> None:
    """Refuse a nuisance such as sites 1, 2, 3 that is fitted as a slope, but acts as a factor."""
    for name, position in design.coded.items():
        if contrasts and all(contrast.weights[:, position].any() for contrast in contrasts):
            continue
        sample, column = _sample(residuals, 1024).T.astype(np.float64), design.matrix[:, position]
        matrix, codes = design.matrix, np.unique(column, return_inverse=True)[1]
        if subjects is not None:
            # Visits have an order, and a subject's rows are no independent evidence about a site.
            if len(set(zip(subjects, codes, strict=True))) > subjects.max() + 1:
                continue
            sample, matrix = group_means(sample, subjects), group_means(matrix, subjects)
            codes = codes[np.unique(subjects, return_index=True)[1]]
        if _fits_as_factor(sample, matrix, codes):
            raise InputError(
                f"The column {name!r} holds {codes.max() + 1} whole numbers and is fitted as a "
                f"slope, but the data fit them clearly better as groups. Write C({name}) in the "
                f"formula if they are groups, or I({name}) to insist on the slope."
            )
