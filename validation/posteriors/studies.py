"""Real and simulated studies in which the truth is known."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

import fwerbayes as fb
from benchmarks.common import reference_data
from fwerbayes.io import read_observations
from fwerbayes.simulation.fields import SmoothNoise
from fwerbayes.spaces import Volume


@cache
def cube(side):
    return Volume(np.ones((side,) * 3, bool), np.diag([3.0, 3.0, 3.0, 1.0]))


def fit_volume(space, data, **options):
    """As from images, without the time that it takes to build and read them."""
    model = fb.fit(data, **options)
    model.study = replace(model.study, space=space)
    return model


def smooth_maps(space, fwhm, count, rng):
    noise = SmoothNoise(space.mask, fwhm)
    return np.stack([noise.draw(rng) for _ in range(count)])


@dataclass(frozen=True)
class Group:
    """A group's maps. Their residuals, with random signs, are noise with no effect in it.

    `fresh` maps are noise already, and are used once.
    """

    name: str
    space: Volume
    data: np.ndarray
    fresh: bool = False

    @cached_property
    def residuals(self):
        return self.data - self.data.mean(axis=0)

    @cached_property
    def error(self):
        return self.data.std(axis=0, ddof=1) / np.sqrt(len(self.data))

    @cached_property
    def height(self):
        """An effect that the largest t finds in somewhat under half of the voxels."""
        return np.median(self.error) * (4 + 32 / len(self.data))

    def thinned(self, step):
        """Every so many voxels along each axis: less work, but still the whole brain."""
        grid = (slice(None, None, step),) * 3
        return self._within(grid, self.space.affine @ np.diag([step] * 3 + [1]))

    def piece(self, side, rng):
        """A cube of neighbouring voxels, somewhere near the middle of the brain."""
        centre = np.median(np.argwhere(self.space.mask), axis=0).astype(int) + rng.integers(
            -8, 9, 3
        )
        box = tuple(slice(max(middle - side // 2, 0), middle + side // 2) for middle in centre)
        return self._within(box, self.space.affine)

    def _within(self, box, affine):
        kept = np.zeros_like(self.space.mask)
        kept[box] = True
        space = Volume(self.space.mask[box], affine)
        return Group(self.name, space, self.data[:, kept[self.space.mask]])

    def noise(self, rng):
        if self.fresh:
            return self.data
        return self.residuals * rng.choice([-1, 1], (len(self.data), 1))

    def _distances(self, rng):
        """In steps, from a random voxel."""
        places = np.argwhere(self.space.mask)
        return np.linalg.norm(places - rng.choice(places), axis=1)

    def ball(self, share, rng):
        """1 at this share of the voxels, those nearest to a random one."""
        distances = self._distances(rng)
        return 1.0 * (distances <= np.quantile(distances, share))

    def bumps(self, count, sd, rng):
        """Gaussian bumps of height 1."""
        return np.max([np.exp(-((self._distances(rng) / sd) ** 2) / 2) for _ in range(count)], 0)

    def scattered(self, share, rng):
        return 1.0 * (rng.random(self.space.n_elements) < share)


def _read(name, images, mask=None):
    found = read_observations(str(images), mask=mask)
    return Group(name, found.space, found.values(0, found.space.n_elements))


def simulated(n, voxel_spread, subject_spread, rng, side=16):
    """Smooth noise, whose log level varies over voxels and subjects by these amounts."""
    space = cube(side)
    levels = voxel_spread * smooth_maps(space, 4, 1, rng) + subject_spread * rng.normal(size=(n, 1))
    return Group("simulated", space, smooth_maps(space, 2, n, rng) * np.exp(levels), fresh=True)


@cache
def groups(step=1):
    """The two real studies; without them, simulated noise."""
    folder = reference_data()
    if not folder:
        return (replace(simulated(16, 0.3, 0.3, np.random.default_rng(0)), fresh=False),)
    if step > 1:
        return tuple(group.thinned(step) for group in groups())
    faces, wager = folder / "neuro" / "faces16", folder / "neuro" / "wager30"
    return (
        _read("faces16", faces / "sub-*.nii.gz"),
        _read("wager30", wager / "con_*.hdr", wager / "mask.img"),
    )


def unmasked():
    """wager30 with the scalp and air that its files hold, if the data are there."""
    folder = reference_data()
    return [_read("wager30, no mask", folder / "neuro/wager30/con_*.hdr")] if folder else []


# Bumps are cut off where they fall below a twentieth, so that they leave voxels with no effect.
TRUTHS = {
    "none": lambda group, rng: 0 * group.error,
    "ball": lambda group, rng: group.height * group.ball(0.02, rng),
    "ball of equal t": lambda group, rng: (
        group.height * group.error / np.median(group.error) * group.ball(0.02, rng)
    ),
    "bumps": lambda group, rng: 1.5 * group.height * (group.bumps(4, 3, rng) - 0.05).clip(0),
    "scattered": lambda group, rng: group.height * group.scattered(0.02, rng),
    "dense": lambda group, rng: 4 * group.height * group.scattered(0.8, rng),
}
