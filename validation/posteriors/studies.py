"""Real and simulated studies in which the truth is known."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

import fwerbayes as fb
from benchmarks.common import reference_data
from fwerbayes.io import read_observations
from fwerbayes.simulation.fields import SmoothNoise
from fwerbayes.spaces import Volume


def cube(side):
    return Volume(np.ones((side,) * 3, bool), np.diag([3.0, 3.0, 3.0, 1.0]))


def fit_volume(space, data):
    """As from images, without the time that it takes to build and read them."""
    model = fb.fit(data)
    model.study = replace(model.study, space=space)
    return model


def smooth_maps(space, fwhm, count, rng):
    noise = SmoothNoise(space.mask, fwhm)
    return np.stack([noise.draw(rng) for _ in range(count)])


@dataclass(frozen=True)
class Group:
    """A group's maps. Their residuals, with random signs, are noise with no effect in it."""

    name: str
    space: Volume
    data: np.ndarray

    @cached_property
    def residuals(self):
        return self.data - self.data.mean(axis=0)

    @cached_property
    def error(self):
        return self.data.std(axis=0, ddof=1) / np.sqrt(len(self.data))

    def thinned(self):
        """Every second voxel along each axis: an eighth of the work, over the whole brain."""
        kept = np.zeros_like(self.space.mask)
        kept[::2, ::2, ::2] = True
        space = Volume(self.space.mask[::2, ::2, ::2], self.space.affine @ np.diag([2, 2, 2, 1]))
        return Group(self.name, space, self.data[:, kept[self.space.mask]])

    def noise(self, rng):
        return self.residuals * rng.choice([-1, 1], (len(self.data), 1))

    def _distances(self, rng):
        """In mm, from a random voxel."""
        places = np.argwhere(self.space.mask) * self.space.voxel_sizes
        return np.linalg.norm(places - rng.choice(places), axis=1)

    def ball(self, share, rng):
        """1 at this share of the voxels, those nearest to a random one."""
        distances = self._distances(rng)
        return 1.0 * (distances <= np.quantile(distances, share))

    def bumps(self, count, sd_mm, rng):
        """Gaussian bumps of height 1."""
        return np.max([np.exp(-((self._distances(rng) / sd_mm) ** 2) / 2) for _ in range(count)], 0)

    def scattered(self, share, rng):
        return 1.0 * (rng.random(self.space.n_elements) < share)


def _read(name, images, mask=None):
    found = read_observations(str(images), mask=mask)
    return Group(name, found.space, found.values(0, found.space.n_elements))


@cache
def groups(quick):
    """The two real studies; if quick or without them, noise that has a shared part."""
    folder = reference_data()
    if folder and not quick:
        faces, wager = folder / "neuro" / "faces16", folder / "neuro" / "wager30"
        return (
            _read("faces16", faces / "sub-*.nii.gz"),
            _read("wager30", wager / "con_*.hdr", wager / "mask.img"),
        )
    space, rng = cube(13), np.random.default_rng(0)
    data = smooth_maps(space, 2, 16, rng) + 0.7 * smooth_maps(space, 12, 16, rng)
    return (Group("simulated", space, data * np.exp(0.3 * smooth_maps(space, 5, 1, rng))),)
