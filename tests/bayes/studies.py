import nibabel as nib
import numpy as np
from scipy import ndimage

import fwerbayes as fb


def volume_model(shape=(9, 8, 7), n=14, height=1.5, seed=0, scale=1.0, mask=None):
    """Smooth noise and one smooth blob. Returns the model and the truth in its mask."""
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=(*shape, n)), (0.6, 0.6, 0.6, 0), mode="wrap")
    squares = sum((axis - 3) ** 2 for axis in np.indices(shape))
    truth = height * np.exp(-squares / 8)
    mask = np.ones(shape, bool) if mask is None else mask
    image = nib.Nifti1Image(scale * (noise / noise.std() + truth[..., None]), np.eye(4))
    model = fb.fit(image, mask=nib.Nifti1Image(mask.astype(np.uint8), np.eye(4)))
    return model, scale * truth[mask]


def sparse_data(n=16, size=400, active=10, height=2.0, seed=0):
    return np.random.default_rng(seed).normal(size=(n, size)) + height * (np.arange(size) < active)
