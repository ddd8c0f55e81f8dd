import numpy as np
import pytest

import fwerbayes as fb
from fwerbayes.bayes.priors import prior_names
from fwerbayes.devices import CPU
from tests.bayes.studies import volume_model
from tests.bayes.test_calibration import task_of


@pytest.mark.parametrize("prior", prior_names())
def test_every_statistic_of_every_shuffle_agrees_with_the_cpu(gpu, prior):
    (on_cpu, scheme), (on_gpu, _) = (task_of(volume_model()[0], prior, d) for d in (CPU, gpu))
    draws = scheme.sample(0, 0, 20)
    expected, found = on_cpu.statistics(draws), on_gpu.statistics(draws)
    for name, values in expected.items():
        assert np.ptp(values) > 0
        refitted = name in ("prior", "ranking")
        np.testing.assert_allclose(found[name], values, 0.05 if refitted else 1e-4, 1e-3)


def analyse(device):
    roi = np.indices((9, 8, 7))[0] < 6
    model = volume_model()[0]
    return fb.posterior(model, n_resamples=60, device=device, alternative="greater", roi=roi)


def test_calibration_agrees_with_the_cpu(gpu):
    on_cpu, on_gpu = analyse("cpu"), analyse("cuda")
    assert on_gpu.options["device"] == gpu.name
    np.testing.assert_allclose(on_gpu.values("null_max"), on_cpu.values("null_max"), rtol=1e-4)
    np.testing.assert_allclose(
        on_gpu.values("p_calibrated"), on_cpu.values("p_calibrated"), atol=0.04
    )


def test_a_gpu_that_multiplies_wrongly_gives_no_result(pretend, monkeypatch):
    monkeypatch.setattr(pretend, "products", lambda rows, elements: (elements @ rows.T).T * 0.99)
    with pytest.raises(fb.DeviceError, match="disagree"):
        analyse("cuda")
