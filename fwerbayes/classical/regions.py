"""The search region in units of the noise's smoothness."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fwerbayes.classical.resels import estimate_fwhm, resel_counts, resel_size
from fwerbayes.errors import InputError, check_positive
from fwerbayes.glm.model import Model
from fwerbayes.spaces import Space, Volume


@dataclass(frozen=True)
class Region:
    """`fwhm` is in mm, `resels` holds R0 to R3, and `resel_size` is one resel's extent."""

    fwhm: np.ndarray
    resels: np.ndarray
    resel_size: float


def _checked_fwhm(fwhm: Any) -> np.ndarray:
    widths = np.ravel(np.asarray(fwhm, object)).tolist()
    if len(widths) not in (1, 3):
        raise InputError(
            f"fwhm={fwhm!r} is not allowed. Give one width in mm, or one for each axis."
        )
    return np.resize([check_positive("fwhm", width) for width in widths], 3)


def _of_volume(whole: Volume, searched: Volume, model: Model | None, fwhm: Any) -> Region:
    if model is None:
        widths = _checked_fwhm(fwhm) / whole.voxel_sizes
    else:
        widths = estimate_fwhm(model.residuals, whole.mask, model.df)
    resels = resel_counts(searched.mask, widths)
    dimension = int(np.flatnonzero(resels).max(initial=0))
    return Region(widths * whole.voxel_sizes, resels, resel_size(searched.mask, widths, dimension))


def measure_region(whole: Space, searched: Space, model: Model | None, fwhm: Any) -> Region | None:
    """A given `fwhm` overrides the model's residuals. None where smoothness has no value.

    The smoothness comes from the `whole` space, since a small region says little about it.
    """
    if model is None and fwhm is None:
        return None
    source = model if fwhm is None else None
    if isinstance(whole, Volume) and isinstance(searched, Volume):
        return _of_volume(whole, searched, source, fwhm)
    if fwhm is not None:
        raise InputError(
            f"fwhm={fwhm!r} needs an image, but these are {whole.nouns}. Leave it out."
        )
    return None
