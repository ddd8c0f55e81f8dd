"""What a sample of a fit's residuals says about the observations and the design."""

from collections.abc import Sequence

import numpy as np
from scipy.special import fdtrc

from fwerbayes.design.matrix import Design
from fwerbayes.design.partition import Contrast, DesignSpace, centred, group_means, orthonormal
from fwerbayes.errors import InputError, listing
from fwerbayes.io.screening import OVERRIDE
from fwerbayes.models.linear.diagnostics import sample_of, sampled_elements
from fwerbayes.provenance import Fact, MostExtreme, NoiseLevels

# Codes fit "clearly better" as a factor if its further columns explain this many times what noise
# would, and chance would do that this rarely.
_CLEAR_F, _CLEAR_P = 2.0, 1e-4
# Or if this share of the elements each have such a p, which by Markov's inequality is as rare.
_LOCAL_P, _LOCAL_SHARE = 1e-6, 0.01
# In a smaller group, one outlier gives such a p.
_LEAST_GROUP = 4


def noise_facts(residuals: np.ndarray, names: Sequence[str]) -> list[Fact]:
    sample = residuals[sampled_elements(*residuals.shape)]
    levels = np.sqrt(np.einsum("ij,ij->j", sample, sample) * len(names) / len(sample)).astype(float)
    facts: list[Fact] = [NoiseLevels(tuple(levels.round(3).tolist()))]
    if len(names) > 3 and np.median(levels) > 0:
        ratio = round(float(levels.max() / np.median(levels)), 2)
        facts.append(MostExtreme(names[int(levels.argmax())], ratio))
    return facts


def _sample(residuals: np.ndarray) -> np.ndarray:
    return sample_of(residuals, most=1024)


def _fits_as_factor(
    residuals: np.ndarray, matrix: np.ndarray, codes: np.ndarray, subjects: np.ndarray | None = None
) -> bool:
    """F tests of the factor's further columns. With `subjects`, within them."""
    sizes = np.bincount(codes)
    levels, n_means = np.eye(sizes.size)[codes] / np.sqrt(sizes), 0
    basis = DesignSpace(matrix).basis
    if subjects is not None:
        n_means, basis = subjects.max() + 1, orthonormal(centred(basis, subjects))
        residuals, levels = centred(residuals, subjects), centred(levels, subjects)
    added = orthonormal(levels - basis @ (basis.T @ levels))
    rank = added.shape[1]
    df = len(codes) - n_means - basis.shape[1] - rank
    if not rank or df < 1:
        return False
    residuals = residuals - basis @ (basis.T @ residuals)
    explained = added.T @ residuals
    rest = residuals - added @ explained
    signal, noise = np.sum(explained**2, axis=0) / rank, np.sum(rest**2, axis=0) / df
    if not noise.sum() > 0:
        return bool(signal.any())
    # Pooled over elements, which count by how many independent ones they are worth.
    gram = rest @ rest.T if len(rest) < rest.shape[1] else rest.T @ rest
    worth, ratio = np.trace(gram) ** 2 / np.sum(gram**2), signal.sum() / noise.sum()
    if ratio > _CLEAR_F and fdtrc(rank * worth, df * worth, ratio) < _CLEAR_P:
        return True
    # Sites may differ in one region only.
    clear = fdtrc(rank, df, signal[noise > 0] / noise[noise > 0]) < _LOCAL_P
    return bool(sizes.min() >= _LEAST_GROUP and clear.sum() > _LOCAL_SHARE * signal.size)


def _are_visits(subjects: np.ndarray, codes: np.ndarray) -> bool:
    """Whether most subjects have most codes. Visits have an order, so their slope is meant."""
    pairs = len(set(zip(subjects, codes, strict=True)))
    return pairs > 0.7 * (subjects.max() + 1) * (codes.max() + 1)


def _acts_as_factor(
    sample: np.ndarray, matrix: np.ndarray, codes: np.ndarray, subjects: np.ndarray | None
) -> bool:
    if subjects is None:
        return _fits_as_factor(sample, matrix, codes)
    own = codes[np.unique(subjects, return_index=True)[1]]
    if np.array_equal(own[subjects], codes):
        # A subject's rows are no independent evidence about its site.
        return _fits_as_factor(group_means(sample, subjects), group_means(matrix, subjects), own)
    return not _are_visits(subjects, codes) and _fits_as_factor(sample, matrix, codes, subjects)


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
        codes = np.unique(design.matrix[:, position], return_inverse=True)[1]
        if _acts_as_factor(_sample(residuals), design.matrix, codes, subjects):
            raise InputError(
                f"The column {name!r} holds {codes.max() + 1} whole numbers and is fitted as a "
                f"slope, but the data fit them clearly better as groups. Write C({name}) in the "
                f"formula if they are groups, or I({name}) to insist on the slope."
            )


def check_has_mean(residuals: np.ndarray, design: Design) -> None:
    """Refuse a table of covariates as a design, if the data have a mean that it cannot fit."""
    if _fits_as_factor(_sample(residuals), design.matrix, np.zeros(len(design.matrix), int)):
        raise InputError(
            f"The design's columns, {listing(design.columns)}, include no intercept, but the data "
            "have a mean, which would pass into their effects. Add a column of ones, or give the "
            f"columns as the table, with a formula. {OVERRIDE}"
        )
