"""One subject hears beeps at random times. Which voxels respond? One fit, read in three ways."""

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.glm.first_level import compute_regressor
from scipy import ndimage, signal

import fwerbayes as fb

rng, t_r, n_scans = np.random.default_rng(0), 2.0, 200
onsets = np.sort(rng.uniform(0, 380, 40))
events = pd.DataFrame({"onset": onsets, "duration": 1.0, "trial_type": "beep"})

# Noise that is correlated in space and time, and a response of 4% in one box.
noise = ndimage.gaussian_filter(rng.normal(size=(16, 16, 8, n_scans)), (1, 1, 1, 0), mode="wrap")
bold = 100 + signal.lfilter([1], [1, -0.4], noise / noise.std())
timing = onsets, np.ones(40), np.ones(40)
response = compute_regressor(timing, "glover", np.arange(n_scans) * t_r)[0][:, 0]
responds = np.zeros(bold.shape[:3], bool)
responds[3:7, 8:13, 2:6] = True
bold[responds] += 4 * response

model = fb.fit_timeseries(nib.Nifti1Image(bold, np.diag([3.0, 3, 3, 1])), events, t_r=t_r)
print(model)
results = [fb.correct(model), fb.permute(model, n_resamples=1000), fb.posterior(model)]
for result in results:
    found = result.thresholded().get_fdata() != 0
    inside, outside = found[responds].sum(), found[~responds].sum()
    print(f"{result.deciding}: {inside} of {responds.sum()} responding voxels, {outside} others")
