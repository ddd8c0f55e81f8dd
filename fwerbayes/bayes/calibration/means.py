"""Means over patches of the image. Where a mean exceeds a level, so does one of its elements.

A mean has less noise than its elements, so it shows a broad effect to exceed h where none of them
could alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fwerbayes.bayes.calibration.windows import Windows
from fwerbayes.bayes.contrasts import TContrast
from fwerbayes.bayes.protocol import Hypothesis
from fwerbayes.models.linear.model import LinearModel


@dataclass(frozen=True)
class PatchMeans:
    """The `contrast` has an element for each patch, and `h` is its mean there."""

    contrast: TContrast
    h: np.ndarray


def patch_means(
    contrast: TContrast, windows: Sequence[Windows], hypothesis: Hypothesis
) -> PatchMeans | None:
    """The patches are the region's part of each cell and each window."""
    model, inside = contrast.fitted, hypothesis.region.astype(float)
    if not windows or not isinstance(model, LinearModel):
        return None
    cells = sparse.vstack([each.cells.matrix(inside) for each in windows], format="csr")
    patches = sparse.block_diag(
        [
            sparse.vstack(
                [sparse.eye_array(each.sizes.size), each.touching.matrix(np.ones(each.sizes.size))]
            )
            for each in windows
        ],
        format="csr",
    )
    sizes = patches @ cells.sum(axis=1)
    if sizes.max() < 2:
        return None
    patches = sparse.diags_array(1 / sizes[sizes > 1]) @ patches[sizes > 1]
    means = model.combined(contrast.position, patches, cells)
    return PatchMeans(TContrast(means.estimate(0), means), patches @ (cells @ hypothesis.h))
