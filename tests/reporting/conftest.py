import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb

HOSTILE = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'> $\\a$"


@pytest.fixture(scope="session")
def image():
    """Stored right to left and with z first, and with one effect, at (-9, 6, 3) mm."""
    values = np.random.default_rng(0).normal(size=(7, 9, 8, 12)).astype(np.float32)
    values[3:6, 5:8, 4:7] += 3
    values[4, 6, 5] += 9
    affine = np.array([[0, -3, 0, 9], [0, 0, 3, -9], [3, 0, 0, -9], [0, 0, 0, 1]])
    return nib.Nifti1Image(values, affine)


@pytest.fixture(scope="session")
def results(image):
    design = pd.DataFrame({"mean": 1, HOSTILE: np.arange(12) - 5.5})
    model = fb.fit(image, design, {"<script>": [1, 0], HOSTILE: [[0, 1]]})
    permuted = fb.permute(model, n_resamples=100, family="contrast")
    return [permuted, fb.correct(model), fb.posterior(model, n_resamples=100)]


@pytest.fixture(scope="session")
def page(results, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    return fb.report(results, path, title=HOSTILE), path
