"""The published error rates come from a shorter route, which must give the public answers."""

import numpy as np
import pytest

import fwerbayes as fb
from validation import designs, steps


@pytest.mark.parametrize("name", ["8 v 22, SD 1.5 to 1", "group:time with dropout"])
def test_the_validation_finds_what_users_find(name):
    data, direction, fitting = designs.made(name, "simulated", 3)
    size = designs.fitted(data, fitting).independent(0)[0].estimate(0).standard_error
    model = designs.fitted(data + 4 * np.median(size) * np.outer(direction, designs._BALL), fitting)
    run = {"n_resamples": steps.N_RESAMPLES, "rng": 3}
    permuted = fb.permute(model, statistics=("voxel", "cluster", "tfce"), **run)
    expected = {key: permuted.survivors(each) for key, each in steps.PERMUTED.items()}
    expected["correct"] = fb.correct(model).survivors("p_fwe_peak")
    expected["posterior"] = fb.posterior(model, **run).survivors("p_fwe_moderated")
    found = designs.survivors(name, "simulated", 3, planted=True)
    assert found.keys() == expected.keys() and expected["TFCE"].any()
    for method, alive in expected.items():
        np.testing.assert_array_equal(found[method], alive, method)
