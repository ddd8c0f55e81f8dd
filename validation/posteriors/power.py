"""What the moderated t finds, against the largest ordinary t."""

import numpy as np

import fwerbayes as fb
from fwerbayes.resampling import single_threaded_blas
from validation.posteriors.bounds import Shuffled
from validation.posteriors.studies import TRUTHS, fit_volume, groups, simulated, unmasked

POWER = ["Noise", "Truth", "Runs", "Max-t", "Moderated", "Ratio"]
FOUND = ["Study", "Max-t", "Moderated", "Ratio"]
# Subjects, and the standard deviations of the log noise levels of voxels and of subjects.
_SIMULATED = {
    "12 subjects, even noise": (12, 0, 0),
    "20 subjects, uneven voxels": (20, 0.3, 0),
    "40 subjects, uneven voxels and subjects": (40, 0.3, 0.3),
    "100 subjects, very uneven voxels": (100, 0.8, 0),
}
# Factors on the real noises' effects, with which the largest t finds 47% and 40% of the ball.
_SCALES = {"faces16": 0.92, "wager30": 0.83}


def _survivors(model, n_resamples, rng):
    options = {"n_resamples": n_resamples, "rng": rng, "workers": 1, "device": "cpu"}
    by_t = fb.permute(model, statistics="voxel", **options).survivors("p_fwe_voxel")
    return by_t, fb.posterior(model, **options).survivors("p_fwe_moderated")


def _row(label, name, runs, draw):
    """The share of the planted voxels that is found; of bumps, those above half their height."""
    rng, shares = np.random.default_rng(3), []
    for seed in range(runs):
        group = draw(rng)
        truth = _SCALES.get(group.name, 1) * TRUTHS[name](group, rng)
        model = fit_volume(group.space, group.noise(rng) + truth)
        with single_threaded_blas():
            shuffled = Shuffled(model, 1.0, seed)
            both = shuffled.survivors_of_largest_t(), shuffled.survivors()
        shares.append([each[truth > truth.max() / 2 * (name == "bumps")].mean() for each in both])
    by_t, moderated = np.mean(shares, axis=0)
    return [label, name, runs, f"{by_t:.1%}", f"{moderated:.1%}", f"{moderated / by_t:.2f}"]


def power(runs):
    for group in groups(step=2):
        for name in ("ball", "ball of equal t", "bumps", "scattered"):
            count = runs if name == "ball" else max(runs // 4, 1)
            yield _row(group.name, name, count, lambda rng, g=group: g)
    for label, settings in _SIMULATED.items():
        yield _row(label, "ball", max(runs // 5, 1), lambda rng, s=settings: simulated(*s, rng))


def found(runs):
    for group in (*groups(), *unmasked()):
        counts = [
            int(each.sum()) for each in _survivors(fit_volume(group.space, group.data), 1000, 0)
        ]
        yield [group.name, *counts, f"{counts[1] / max(counts[0], 1):.1f}"]
