import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb

HOSTILE = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'> $\\a$"


@pytest.fixture(scope="session")
def image():
    """Stored right to left with z first. It has a peak at (-9, 6, 3) mm and a negative bar."""
    values = np.random.default_rng(0).normal(size=(7, 9, 8, 12)).astype(np.float32)
    values[3:6, 5:8, 4:7] += 3
    values[4, 6, 5] += 9
    values[:2, :2] -= 2.5
    affine = np.array([[0, -3, 0, 9], [0, 0, 3, -9], [3, 0, 0, -9], [0, 0, 0, 1]])
    return nib.Nifti1Image(values, affine)


@pytest.fixture(scope="session")
def results(image):
    design = pd.DataFrame({"mean": 1, HOSTILE: np.arange(12) - 5.5})
    model = fb.fit(image, design, {"<script>": [1, 0], HOSTILE: [[0, 1]]})
    permuted = fb.permute(
        model, statistics=("voxel", "cluster", "tfce"), n_resamples=100, family="contrast"
    )
    return [permuted, fb.correct(model, cluster_p=0.01), fb.posterior(model, n_resamples=100)]


@pytest.fixture(scope="session")
def page(results, image, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    labels = nib.Nifti1Image(1.0 + np.indices(image.shape[:3])[0] // 4, image.affine)
    atlas = labels, {1: HOSTILE, 2: "Temporal Occipital Fusiform Cortex, posterior division"}
    return fb.report(results, path, title=HOSTILE, atlas=atlas), path
