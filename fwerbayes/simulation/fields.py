"""Smooth Gaussian noise, and effects that are exactly zero outside their regions."""

import math
from typing import NamedTuple

import numpy as np

_SIGMA_PER_FWHM = 1 / math.sqrt(8 * math.log(2))


class Blob(NamedTuple):
    """A ball in MNI mm. `height` is its peak, as a share of the study's effect."""

    centre: tuple[float, float, float]
    radius: float
    height: float


# Small and strong, large and weak, and one of each sign: no method is best at all of them.
BLOBS = (
    Blob((40, -52, -18), 12, 1.0),
    Blob((-38, -22, 54), 18, 0.8),
    Blob((40, 26, 24), 28, 0.5),
    Blob((0, -56, 28), 20, -0.7),
)


def planted_effects(positions: np.ndarray) -> np.ndarray:
    """The sum of the blobs at positions in mm."""
    total = np.zeros(len(positions))
    for centre, radius, height in BLOBS:
        distance = np.linalg.norm(positions - centre, axis=1) / radius
        total += height * np.clip(1 - distance**4, 0, None)
    return total


def _smoother(length: int, sigma: float) -> np.ndarray:
    """Rows of unit length that smooth a longer line, so that the edges are like the middle."""
    margin = math.ceil(3 * sigma)
    steps = np.arange(-margin, length + margin) - np.arange(length)[:, None]
    weights = np.exp(-0.5 * (steps / max(sigma, 1e-3)) ** 2) * (np.abs(steps) <= margin)
    return (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)


class SmoothNoise:
    """Stationary noise of variance 1 at the true voxels of a mask; `fwhm` is in voxels."""

    def __init__(self, mask: np.ndarray, fwhm: float) -> None:
        voxels = np.argwhere(mask)
        voxels -= voxels.min(axis=0)
        box = voxels.max(axis=0) + 1
        self._inside = np.ravel_multi_index(tuple(voxels.T), box)
        self._smoothers = [_smoother(length, fwhm * _SIGMA_PER_FWHM) for length in box]

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        field = rng.standard_normal([s.shape[1] for s in self._smoothers], dtype=np.float32)
        for smoother in self._smoothers:
            # Each pass smooths the first axis and moves it to the end.
            field = field.reshape(smoother.shape[1], -1).T @ smoother.T
        return field.ravel()[self._inside]
