import numpy as np
import pandas as pd
import pytest
from scipy import signal


def _events(n_scans=160, t_r=2.0, seed=0):
    rng = np.random.default_rng(seed)
    onsets = np.arange(4, n_scans * t_r - 20, 12.0)
    kinds = rng.permutation(np.resize(["a", "b", "c"], onsets.size))
    return pd.DataFrame({"onset": onsets, "duration": 6.0, "trial_type": kinds})


def _series(n_scans=160, count=40, rho=0.4, seed=0):
    """AR(1) noise on a baseline of 100, as (scans x elements)."""
    noise = np.random.default_rng(seed).normal(size=(count, n_scans + 50))
    rows = [
        signal.lfilter([1], [1, -r], row)
        for r, row in zip(np.resize(rho, count), noise, strict=True)
    ]
    return 100 + np.array(rows)[:, 50:].T


@pytest.fixture
def make_events():
    return _events


@pytest.fixture
def make_series():
    return _series
