"""Permutation runs that between them take every path on a device."""

import numpy as np

import fwerbayes as fb
from tests import naive

DESIGN = np.column_stack([np.repeat(np.eye(2), 7, axis=0), np.arange(14) % 5])
T, F = [1, -1, 0], [[1, -1, 0], [0, 0, 1]]

CASES = {
    "voxel": ({}, {"statistics": "voxel"}),
    "clusters": ({"contrasts": T}, {"statistics": ("voxel", "cluster"), "cluster_p": 0.01}),
    "tfce": ({}, {"alternative": "greater"}),
    "stepped": ({"contrasts": T}, {"tfce_steps": 20, "tfce_h": 1.5}),
    "F": ({"contrasts": F}, {"statistics": ("voxel", "cluster")}),
    "mixed": (
        {"contrasts": {"t": T, "F": F}},
        {"statistics": ("voxel", "cluster", "tfce", "uncorrected")},
    ),
    "smoothed": ({}, {"statistics": "voxel", "variance_smoothing": 3}),
    "welch": (
        {"contrasts": {"t": T, "F": F}, "variance_groups": DESIGN[:, 0]},
        {"statistics": "voxel"},
    ),
}


def run(case, device):
    volumes = naive.smooth_noise(14)
    volumes[:3, :3, :3] += 2
    volumes[5, 5, 5] += 1000
    fitting, options = CASES[case]
    model = fb.fit(naive.image(volumes), DESIGN if fitting else None, **fitting)
    return fb.permute(model, n_resamples=110, device=device, **options)
