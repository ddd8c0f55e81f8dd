import numpy as np
import pandas as pd

import fwerbayes as fb


def test_block_flips_give_the_cpus_answers(gpu):
    series = 100 + np.random.default_rng(0).normal(size=(120, 30))
    series[:, 0] += 9 * (np.arange(120) % 20 // 5 == 1)
    events = pd.DataFrame({"onset": np.arange(4, 220, 20), "duration": 8, "trial_type": "a"})
    events.loc[1::2, "trial_type"] = "b"
    model = fb.fit_timeseries(series, events, t_r=2, contrasts=["a", "a, b"])
    found, expected = (fb.permute(model, n_resamples=100, device=name) for name in ("cuda", "cpu"))
    assert f"Device: {gpu.name}." in str(found)
    np.testing.assert_allclose(found.dataset["null_voxel"], expected.dataset["null_voxel"], 1e-4)
