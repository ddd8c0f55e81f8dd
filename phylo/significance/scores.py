"""What the tests that compare the scores of searches share."""

import math

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.resampling import NullDistribution
from phylo.criterion import SearchResult

_ROUNDING = 1e-11


def checked_score(found: SearchResult) -> float:
    if not math.isfinite(found.score):
        raise InputError(
            "This test needs a finite score for each tree. Have the tree builder return a pair "
            "of a tree and its score."
        )
    return found.score


def null_of(values: np.ndarray, scale: float, exhaustive: bool = False) -> NullDistribution:
    """Values tie if they differ only by the rounding of scores as large as `scale`."""
    return NullDistribution(
        values, tolerance=0, slack=_ROUNDING * abs(scale), exhaustive=exhaustive
    )
