"""Permutation runs that between them take every path on a device."""

import numpy as np
import pandas as pd
from scipy.spatial import Delaunay

import fwerbayes as fb
from tests import naive

DESIGN = np.column_stack([np.repeat(np.eye(2), 7, axis=0), np.arange(14) % 5])
T, F = [1, -1, 0], [[1, -1, 0], [0, 0, 1]]
SCORES = pd.DataFrame(np.random.default_rng(0).normal(size=(14, 3)), columns=["age", "a", "b"])

CASES = {
    "voxel": ({}, {"statistics": "voxel"}),
    "clusters": ({"contrasts": T}, {"statistics": ("voxel", "cluster"), "cluster_p": 0.01}),
    "tfce": ({}, {"alternative": "greater"}),
    "large": ({}, {"statistics": ("cluster", "tfce"), "connectivity": 26, "cluster_p": 0.05}),
    "mesh": ({}, {"statistics": ("cluster", "tfce"), "tfce_e": 1, "cluster_p": 0.05}),
    "connectome": ({}, {"statistics": ("cluster", "tfce"), "cluster_p": 0.05}),
    "combined": ({}, {"statistics": "voxel"}),
    "bootstrap": ({}, {"statistics": ("voxel", "cluster")}),
    "freedman-lane": ({"contrasts": T}, {"statistics": "voxel", "nuisance": "freedman-lane"}),
    "region": ({}, {"roi": np.indices((9, 8, 7))[0] < 6}),
    "stepped": ({"contrasts": T}, {"tfce_steps": 20, "tfce_h": 1.5}),
    "F": ({"contrasts": F}, {"statistics": ("voxel", "cluster")}),
    "mixed": (
        {"contrasts": {"t": T, "F": F}},
        {"statistics": ("voxel", "cluster", "tfce", "uncorrected")},
    ),
    "each": ({"table": SCORES, "match": "position", "each": ["a", "b"]}, {}),
    "smoothed": ({}, {"statistics": "voxel", "variance_smoothing": 3}),
    "gaps": ({"contrasts": {"t": T, "F": F}, "min_coverage": 0.7}, {"shuffle": "permute"}),
    "weighted": ({"contrasts": T, "min_coverage": 0.7}, {"statistics": "voxel"}),
    "bootstrap with gaps": ({"min_coverage": 0.7}, {"statistics": "voxel"}),
    "welch": (
        {"contrasts": {"t": T, "F": F}, "variance_groups": DESIGN[:, 0]},
        {"statistics": "voxel"},
    ),
}


def _sheet(size):
    """A mesh of unequal triangles."""
    points = np.random.default_rng(0).uniform(0, 0.6, (size**2, 3))
    points[:, :2] += np.indices((size, size)).reshape(2, -1).T
    return points, Delaunay(points[:, :2]).simplices


def run(case, device, n_resamples=110, **running):
    """The cases "large" and "mesh" are large enough to find TFCE from candidates."""
    fitting, options = CASES[case]
    shape = {"large": (20, 18, 17), "mesh": (78, 78, 1)}.get(case, (9, 8, 7))
    volumes = naive.smooth_noise(14, shape)
    volumes[:3, :3, :3] += 2
    volumes[5, 5, -2 % shape[2]] += 1000 * (case not in ("large", "mesh"))
    if case in ("bootstrap", "bootstrap with gaps"):
        volumes = np.exp(naive.smooth_noise(30, shape, sigma=0.5)) - np.exp(0.5)
    if case == "bootstrap with gaps":
        volumes[6:, :, :, 2] = np.nan
    if case in ("gaps", "weighted"):
        other = naive.image(np.exp(volumes[::-1].clip(max=3)))
        fitting = fitting | {
            "voxelwise": {"x3": other},
            "variances": other if case != "gaps" else None,
        }
        volumes[6:, :, :, 2], volumes[:, 6:, :, 9] = np.nan, np.nan
    if case == "mesh":
        model = fb.fit(volumes.reshape(-1, 14).T, mesh=_sheet(78))
    elif case == "connectome":
        matrices = volumes.reshape(-1, 14).T[:, :400].reshape(14, 20, 20)
        model = fb.fit(matrices + matrices.mT)
    else:
        design = DESIGN if "contrasts" in fitting else "age" if "each" in fitting else None
        model = fb.fit(naive.image(volumes), design, **fitting)
    if case == "combined":
        model = fb.combine([model, fb.fit(naive.image(naive.smooth_noise(14, seed=1)))])
    return fb.permute(model, n_resamples=n_resamples, device=device, **options, **running)


def assert_agree(found, expected):
    for name in expected.variables:
        if name.startswith("null_"):
            np.testing.assert_allclose(found.dataset[name], expected.dataset[name], rtol=1e-4)
        elif name.startswith("p_") and name != "p_fdr_bh":
            assert np.mean(found.dataset[name] != expected.dataset[name]) < 0.005
