"""A one-sample study on the MNI brain mask that comes with nilearn."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import nibabel as nib
import numpy as np

from fwerbayes.errors import check_count, check_range
from fwerbayes.resampling import Arrays, Block, Draws, Job, RunOptions, Streams, run
from fwerbayes.simulation.fields import SmoothNoise, planted_effects
from fwerbayes.spaces import Volume

MAX_VALUES = 2**32
MAX_FWHM = 50
_MNI = 4


class _Unmasked:
    """A nibabel array proxy for one row, so that only masked voxels stay in memory."""

    is_proxy = True
    ndim = 3
    dtype = np.dtype(np.float32)

    def __init__(self, row: np.ndarray, mask: np.ndarray) -> None:
        self._row, self._mask, self.shape = row, mask, mask.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        volume = np.zeros(self.shape, dtype or self.dtype, order="F")
        volume[self._mask] = self._row
        return volume

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(self)[index]


@dataclass(frozen=True, eq=False)
class Study:
    """What `simulate_study` gives. Only the masked voxels are kept in memory.

    Attributes
    ----------
    data : numpy.ndarray
        Float32, subjects x voxels.
    effects : numpy.ndarray
        The true mean of each voxel.
    space : Volume
        Where the voxels are.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> study = fb.simulate_study(5, resolution=10)
    >>> study.data.shape == (len(study.images), study.effects.size)
    True
    """

    data: np.ndarray
    effects: np.ndarray
    space: Volume

    @cached_property
    def mask(self) -> Any:
        """The brain mask as an image."""
        return self.space.image(np.ones(self.space.n_elements, np.float32))

    @cached_property
    def truth(self) -> Any:
        """The true mean as an image: exactly 0 wherever the null hypothesis holds."""
        return self.space.image(self.effects)

    @cached_property
    def images(self) -> list[Any]:
        """A 3D image for each subject."""
        rows = (_Unmasked(row, self.space.mask) for row in self.data)
        return [nib.Nifti1Image(row, self.mask.affine, self.mask.header) for row in rows]

    def stacked(self) -> Any:
        """All subjects as one image, which takes about five times the memory of `data`.

        Returns
        -------
        nibabel.Nifti1Image
            With the subjects along its fourth axis.

        Examples
        --------
        >>> import fwerbayes as fb
        >>> fb.simulate_study(5, resolution=10).stacked().shape[3]
        5
        """
        return self.space.image(self.data.T)


@lru_cache(maxsize=4)
def _mni_space(resolution: int) -> Volume:
    from nilearn.datasets import load_mni152_brain_mask

    image = load_mni152_brain_mask(resolution=resolution)
    return Volume(np.asarray(image.dataobj) > 0, image.affine.astype(np.float64), (_MNI, _MNI))


def simulate_study(
    n_subjects: int,
    *,
    resolution: int = 2,
    fwhm: float = 8.0,
    effect: float = 1.0,
    rng: int | np.random.Generator | None = 0,
    workers: int | None = None,
) -> Study:
    """Smooth Gaussian noise of variance 1 on the MNI brain mask, plus four balls of true effect.

    The balls range from small and strong to large and weak, and one is negative.

    Parameters
    ----------
    n_subjects : int
        The number of images. Together they may hold up to 2**32 values.
    resolution : int
        The voxel size in mm. At 2 mm the mask has 235,375 voxels.
    fwhm : float
        The noise's smoothness in mm; 0 makes the voxels independent.
    effect : float
        Cohen's d at the highest peak; 0 gives pure noise.
    rng : int, numpy.random.Generator or None
        The seed. A subject's noise depends only on it and on the subject's number.
    workers : int, optional
        Threads; by default all cores.

    Returns
    -------
    Study
        With ``images``, ``mask`` and ``truth``.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> study = fb.simulate_study(20, resolution=10, effect=3)
    >>> bool(fb.correct(fb.fit(study.images, mask=study.mask)).survivors().any())
    True
    """
    check_range("fwhm", fwhm, 0, MAX_FWHM)
    check_range("effect", effect, -1000, 1000)
    options = RunOptions.of(rng=rng, workers=workers, progress=False)
    space = _mni_space(check_count("resolution", resolution, 1, 20))
    n_subjects = check_count("n_subjects", n_subjects, 1, MAX_VALUES // space.n_elements)
    positions = nib.affines.apply_affine(space.affine, np.argwhere(space.mask))
    effects = (effect * planted_effects(positions)).astype(np.float32)
    noise = SmoothNoise(space.mask, fwhm / resolution)
    data = np.empty((n_subjects, space.n_elements), np.float32)

    def fill(block: Block) -> Arrays:
        for row, generator in zip(data[block.start : block.stop], block.draws, strict=True):
            np.add(noise.draw(generator), effects, out=row)
        return {}

    run(Job("subjects", fill, Draws(Streams(), n_subjects, options.seed), 4), options)
    return Study(data, effects, space)
