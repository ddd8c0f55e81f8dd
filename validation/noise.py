"""Null maps for any number of observations: simulated, or cut from real studies."""

from functools import cache, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, special

from benchmarks.common import reference_data
from fwerbayes.io import read_observations

SHAPE = (10, 10, 10)
_N_PATCHES = 24


class Simulated:
    """Gaussian, with an FWHM of about 2 voxels."""

    def __init__(self):
        kernel = ndimage.gaussian_filter1d(np.eye(SHAPE[0]), 0.85, mode="wrap")
        self._kernel = (kernel / np.linalg.norm(kernel[0])).astype(np.float32)

    def normal(self, n, rng):
        fields = rng.standard_normal((n, *SHAPE), np.float32) @ self._kernel
        fields = self._kernel @ (self._kernel @ fields).reshape(n, SHAPE[0], -1)
        return fields.reshape(n, -1).astype(float)

    exchangeable = symmetric = normal


class Real:
    """Cubes from the contrast maps of faces16 and wager30, each voxel centred and scaled.

    A study that one of them can fill takes one cube of its subjects. A larger one mixes cubes.
    """

    def __init__(self):
        self._studies = [_cubes("faces16"), _cubes("wager30")]
        self._pool = np.concatenate([each.reshape(-1, each.shape[2]) for each in self._studies])
        ranks = self._pool.argsort(axis=0).argsort(axis=0)
        self._normal = special.ndtri((ranks + 0.5) / len(ranks))

    def exchangeable(self, n, rng):
        fitting = [each for each in self._studies if each.shape[1] >= n]
        cubes = fitting[rng.integers(len(fitting))] if fitting else self._pool[None]
        cube = cubes[rng.integers(len(cubes))]
        return cube[rng.choice(len(cube), n, replace=False)]

    def symmetric(self, n, rng):
        return self.exchangeable(n, rng) * rng.choice([-1, 1], (n, 1))

    def normal(self, n, rng):
        """With the real spatial structure, and normal at each voxel, so that skew can be set."""
        return self._normal[rng.choice(len(self._normal), n, replace=False)]


def _cubes(study):
    """(cubes x subjects x voxels), in the brain. A voxel outside the mask copies its nearest."""
    folder = reference_data() / "neuro" / study
    mask = folder / "mask.img" if study == "wager30" else None
    found = read_observations(folder / ("con*.img" if mask else "*.nii.gz"), mask=mask)
    values, inside = found.values(0, found.space.n_elements), found.space.mask
    volumes = np.zeros((len(values), *inside.shape))
    volumes[:, inside] = (values - values.mean(axis=0)) / values.std(axis=0)
    nearest = ndimage.distance_transform_edt(~inside, return_distances=False, return_indices=True)
    volumes = volumes[:, *nearest]
    corners = np.argwhere(sliding_window_view(inside, SHAPE).mean(axis=(3, 4, 5)) > 0.85)
    chosen = np.random.default_rng(0).choice(corners, _N_PATCHES, replace=False)
    windows = sliding_window_view(volumes, SHAPE, axis=(1, 2, 3))
    return np.array([windows[:, i, j, k].reshape(len(values), -1) for i, j, k in chosen])


@cache
def _source(name):
    return {"simulated": Simulated, "real": Real}[name]()


class Noise:
    """One run's draws from a source."""

    def __init__(self, name, rng):
        for kind in ("exchangeable", "symmetric", "normal"):
            setattr(self, kind, partial(getattr(_source(name), kind), rng=rng))

    def lognormal(self, n, skewness):
        """With mean 0, variance 1 and this skewness."""
        # The skewness is (w + 2) sqrt(w - 1), with w = exp(sigma ** 2).
        root = np.cbrt((2 + skewness**2 + skewness * np.sqrt(4 + skewness**2)) / 2)
        w = root + 1 / root - 1
        return (np.exp(np.sqrt(np.log(w)) * self.normal(n)) / np.sqrt(w) - 1) / np.sqrt(w - 1)
