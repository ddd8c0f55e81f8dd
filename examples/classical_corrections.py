"""The familiar corrections of a group study, a small volume, and a map without its model."""

import fwerbayes as fb

study = fb.simulate_study(24, resolution=4, fwhm=14)
model = fb.fit(study.images)

result = fb.correct(model)
print(result)
columns = ["x", "y", "z", "size", "stat", "p_fwe_peak", "formed_size", "true_discovery_share"]
print(result.clusters()[columns].to_string(index=False))

# A region chosen beforehand: a ball of 15 mm in the right fusiform gyrus.
small = fb.correct(model, roi=fb.sphere((40, -52, -18), 15))
print(f"\nThreshold in the whole brain: {result.values('threshold_peak'):.2f}")
print(f"Threshold in the ball: {small.values('threshold_peak'):.2f}")

bare = fb.correct(result.img("stat"), fwhm=result.values("fwhm"))
print(f"Threshold from the t map and its smoothness: {bare.values('threshold_peak'):.2f}")
