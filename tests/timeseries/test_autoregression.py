import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import toeplitz
from statsmodels.tsa.arima_process import arma_acf

from fwerbayes.models.timeseries import autoregression as ar
from fwerbayes.models.timeseries.noise import MAX_GROUPS, group_noise

ANGLES = st.lists(st.floats(-1, 1), min_size=1, max_size=5).map(lambda row: np.array([row]))


@given(ANGLES)
def test_whitening_makes_the_process_white(angles):
    correlations, taps = ar.correlations_of(angles, 15), ar.whitening_taps(angles)[0]
    np.testing.assert_allclose(correlations[0], arma_acf(taps[-1], [1], 15), atol=1e-8)
    np.testing.assert_allclose(ar.angles_of(correlations[:, 1 : len(taps)]), angles, atol=1e-9)
    matrix = ar.whiten(np.eye(15), taps).T
    white = matrix @ toeplitz(correlations[0]) @ matrix.T
    np.testing.assert_allclose(white, np.prod(np.cos(angles) ** 2) * np.eye(15), atol=1e-9)


def test_residual_moments_follow_their_definition():
    n, rng = 23, np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(n, 4)))[0]
    forming, lags = np.eye(n) - basis @ basis.T, np.eye(n)
    expected = [
        [np.trace(forming @ np.eye(n, k=k) @ forming @ toeplitz(lag)) for lag in lags]
        for k in range(4)
    ]
    np.testing.assert_allclose(ar.residual_moments(basis, 3), expected, atol=1e-10)


@pytest.mark.parametrize("partials", [[0.5], [0.6, 0.2, -0.1], [-0.3, 0.0]])
def test_the_bias_of_residuals_is_removed(partials):
    angles, n = np.arcsin([partials]), 120
    basis = np.linalg.qr(np.cos(np.outer(np.arange(n) + 0.5, np.arange(14)) * np.pi / n))[0]
    forming = np.eye(n) - basis @ basis.T
    covariance = forming @ toeplitz(ar.correlations_of(angles, n)[0]) @ forming
    products = np.array([np.trace(covariance, lag) for lag in range(len(partials) + 1)])
    observed = ar.angles_of(products[None, 1:] / products[0])
    assert observed[0, 0] < angles[0, 0] - 0.04
    corrected = ar.without_bias(observed, ar.residual_moments(basis, len(partials)))
    np.testing.assert_allclose(corrected, angles, atol=0.01)


def test_only_real_differences_survive_the_pooling():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, [0.3, 0.1, 0], (20_000, 3))
    runs = [mean + truth + rng.normal(0, 0.1, truth.shape) for mean in (0.1, 0.3)]
    groups = group_noise(runs, [100, 100], np.zeros(len(runs[0]), bool))
    errors = groups.offsets[groups.labels] - truth
    assert len(groups.offsets) <= MAX_GROUPS
    assert errors[:, 2].std() < 0.01
    assert errors[:, :2].std(axis=0) == pytest.approx(
        np.linalg.norm(groups.doubts, axis=0)[:2], rel=0.05
    )
    np.testing.assert_allclose(groups.means, [[0.1] * 3, [0.3] * 3], atol=0.01)
