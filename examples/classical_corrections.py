"""The familiar corrections of a group study, a small volume, and a map without its model."""

import numpy as np

import fwerbayes as fb

study = fb.simulate_study(24, resolution=4, fwhm=14)
model = fb.fit(study.images)

result = fb.correct(model)
print(result)
columns = ["x", "y", "z", "size", "stat", "p_fwe_peak", "true_discovery_share"]
print(result.clusters()[columns].to_string(index=False))

# A region chosen beforehand: a ball of 15 mm in the right fusiform gyrus.
space = model.study.space
positions = np.argwhere(space.mask) @ space.affine[:3, :3].T + space.affine[:3, 3]
ball = space.image(1.0 * (np.linalg.norm(positions - (40, -52, -18), axis=1) <= 15))
small = fb.correct(model, roi=ball)
print(f"\nThreshold in the whole brain: {result.values('threshold_peak'):.2f}")
print(f"Threshold in the ball: {small.values('threshold_peak'):.2f}")

bare = fb.correct(result.img("stat"), df=23, fwhm=result.values("fwhm"))
print(f"Threshold from the t map and its smoothness: {bare.values('threshold_peak'):.2f}")
