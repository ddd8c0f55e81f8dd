"""Learn from one contrast's data how to weight its subjects and shrink its variances."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fwerbayes.bayes.calibration.shrinkage import (
    FEWEST_ELEMENTS,
    Shrinkage,
    halves,
    learn_shrinkage,
)
from fwerbayes.bayes.calibration.subject_weights import ELEMENTS_PER_SUBJECT, learn_weights
from fwerbayes.bayes.calibration.windows import Windows
from fwerbayes.bayes.contrasts import TContrast
from fwerbayes.design.exchangeability import Shuffling
from fwerbayes.devices import CPU
from fwerbayes.models.elementwise.model import ElementModel
from fwerbayes.models.linear.model import LinearModel

_CHUNK = 4096
# The subjects' inner products are inverted, and this many elements pin them down.
_MOST_WEIGHTED, _MOST_ELEMENTS = 2000, 2**15


@dataclass(frozen=True)
class Weighting:
    """`contrast` has weighted subjects, unless the `power` of their noise levels is 0."""

    contrast: TContrast
    power: float = 0.0
    weights: np.ndarray | None = None


def weighting_for(contrast: TContrast, shuffling: Shuffling) -> Weighting:
    """Weights need shuffles that stay valid under them, which the bootstrap of skew does not."""
    model, kind = contrast.fitted, shuffling.null.kind
    size, n = model.residuals.shape
    if (
        not isinstance(model, LinearModel)
        or contrast.estimate.element_df is not None
        or kind not in ("flips", "permutations")
        or not 4 <= n <= min(_MOST_WEIGHTED, size // ELEMENTS_PER_SUBJECT)
    ):
        return Weighting(contrast)
    spaced = np.arange(size) % -(-size // _MOST_ELEMENTS) == 0
    rows = model.subset(spaced).nuisance_free(contrast.position).rebuilt(0, size, CPU, np.float64)
    # Permuted subjects take their weights with them, so only the data can be weighted, and not
    # the design. Beyond equal variances that would put more of the effect into the residuals.
    weights, power = learn_weights(rows, 1.0 if kind == "flips" else 0.5)
    if not power:
        return Weighting(contrast)
    weighted = model.weighted(contrast.position, weights, whiten=kind == "flips")
    return Weighting(TContrast(weighted.estimate(0), weighted), power, weights)


def shrinkage_for(contrast: TContrast, windows: Sequence[Windows]) -> Shrinkage:
    """None for a time series, whose variances have hundreds of degrees of freedom already."""
    model = contrast.fitted
    size = len(model.residuals)
    if not isinstance(model, LinearModel | ElementModel) or size < FEWEST_ELEMENTS or model.df < 3:
        return Shrinkage(contrast.df)
    learn = partial(learn_shrinkage, shares_units=bool(windows))
    if isinstance(model, ElementModel):
        each = model.squares(contrast.position)
        return learn(halves(each[:_CHUNK]).T @ each.T, contrast.df, windows)
    data = model.nuisance_free(contrast.position)

    def chunk(start: int) -> np.ndarray:
        return data.rebuilt(start, start + _CHUNK, CPU, np.float32) ** 2

    parts = halves(chunk(0))
    squares = np.concatenate([chunk(start) @ parts for start in range(0, size, _CHUNK)])
    lengths = np.clip(data.lengths / np.median(data.lengths), 1e-8, 1e8).astype(np.float32)
    return learn(np.ascontiguousarray(squares.T) * lengths**2, contrast.df, windows)
