import numpy as np
import pytest

import fwerbayes as fb
from fwerbayes.bayes import PRIORS
from tests.bayes.studies import volume_model


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("in_region", [False, True])
def test_calibration_agrees_with_the_cpu(gpu, prior, in_region):
    options = {"alternative": "greater", "roi": np.indices((9, 8, 7))[0] < 6} if in_region else {}
    on_cpu, on_gpu = (
        fb.posterior(volume_model()[0], prior=prior, n_resamples=60, device=device, **options)
        for device in ("cpu", "cuda")
    )
    assert on_gpu.options["device"] == gpu.name
    np.testing.assert_allclose(on_gpu.values("null_max"), on_cpu.values("null_max"), rtol=1e-4)
    np.testing.assert_allclose(
        on_gpu.values("p_calibrated"), on_cpu.values("p_calibrated"), atol=0.04
    )
    np.testing.assert_array_equal(on_gpu.values("posterior_mean"), on_cpu.values("posterior_mean"))
