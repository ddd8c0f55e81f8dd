"""The posterior of the maximum, intervals and sets, against plain sampling."""

import numpy as np
import pytest
from scipy import stats

import fwerbayes as fb
from fwerbayes.bayes.decisions import bayesian_fdr
from fwerbayes.bayes.maximum import sample_maxima
from fwerbayes.resampling import SIDES, oriented
from tests.bayes.studies import sparse_data
from validation.posteriors.estimation import fitted


def unequal(size, height, seed=0):
    rng = np.random.default_rng(seed)
    truth = height * rng.normal(size=size) * (rng.random(size) < 0.2)
    return fb.fit(truth + rng.normal(size=(8, size)) * rng.lognormal(0, 0.4, size))


@pytest.mark.parametrize("alternative", SIDES)
@pytest.mark.parametrize(("size", "height"), [(20, 2), (300, 0.8), (300, 30)])
def test_thinned_maxima_match_those_of_whole_draws(size, height, alternative):
    marginals, rng = (
        fitted("mixture", unequal(size, height), 0)[0].marginals,
        np.random.default_rng(0),
    )
    unit = rng.uniform(1, 2, size)
    whole = marginals.subset(np.tile(np.arange(size), 1500)).sample(rng).reshape(1500, size)
    thinned = sample_maxima(marginals, unit, alternative, count=3000, rng=rng)
    assert stats.ks_2samp(thinned, (oriented(whole, alternative) / unit).max(axis=1)).pvalue > 1e-3


def test_intervals_from_the_grid_match_the_exact_ones():
    marginals = fitted("mixture", unequal(5000, 1.5), 0)[0].marginals
    assert marginals.width is not None
    few = marginals.subset(slice(2000))
    exact = few.interval(0.95)
    assert np.quantile(abs(marginals.interval(0.95)[:, :2000] - exact) / few.unit, 0.99) < 0.04
    beyond = few.exceeds(exact[1], (1,))
    np.testing.assert_allclose(beyond[exact[1] != 0], 0.025, atol=1e-5)
    assert (beyond <= 0.0251).all()


@pytest.mark.parametrize("prior", ["mixture", "gaussian"])
def test_the_credible_set_is_the_largest_one(prior):
    data = sparse_data(size=300, active=120, height=1.2)
    result = fb.posterior(fb.fit(data), prior=prior, n_resamples=100)
    members, ppm = result.survivors("credible_set"), result.values("ppm")
    beyond = result.values("band_lower") > result.values("h")
    assert members.any() and beyond[members].all()
    best_other = ppm[beyond & ~members].max(initial=0)
    assert ppm[members].min() >= best_other
    assert ppm[members].prod() >= 0.95 > ppm[members].prod() * best_other


def test_each_set_follows_from_the_saved_maps_by_its_rule():
    result = fb.posterior(fb.fit(sparse_data(active=200, height=1.1)), n_resamples=100)
    passed = result.values("p_fdr_moderated") <= 0.05
    assert (bayesian_fdr(result.values("lfsr"), 0.05) & ~passed).any()
    signed = np.flatnonzero(passed)[bayesian_fdr(result.values("lfsr")[passed], 0.05)]
    np.testing.assert_array_equal(np.flatnonzero(result.survivors("lfsr")), signed)
    assert result.values("prob_any") >= 0.95
    np.testing.assert_array_equal(result.survivors("ppm"), result.values("ppm") >= 0.95)
    calibrated = result.values("p_calibrated") <= 0.05
    np.testing.assert_array_equal(result.survivors("p_calibrated"), calibrated)


def test_bayesian_fdr_takes_the_largest_set_and_keeps_ties_together():
    assert bayesian_fdr(np.array([0.0, 0.5, 0.12, 0.02]), 0.05).tolist() == [1, 0, 1, 1]
    assert bayesian_fdr(np.array([0.0, 0.09, 0.09]), 0.05).tolist() == [1, 0, 0]
    assert bayesian_fdr(np.array([0.01, 0.01]), 0.05).all()


def test_a_region_has_its_own_maximum_and_is_not_swayed_by_effects_outside():
    data, region = sparse_data(active=150, height=1.5), np.arange(400) >= 300
    whole = fb.posterior(fb.fit(data), h=1.0, n_resamples=200)
    inside = fb.posterior(fb.fit(data), h=1.0, n_resamples=200, roi=region)
    alone = fb.posterior(fb.fit(data[:, region]), n_resamples=200)
    np.testing.assert_array_equal(inside.values("ppm"), whole.values("ppm"))
    expected = 1 - np.prod(1 - whole.values("ppm")[region])
    assert inside.values("prob_any_model") == pytest.approx(expected)
    assert np.mean(inside.values("max_samples") > 1) == pytest.approx(expected, abs=0.03)
    assert inside.values("p_family_null") == alone.values("p_family_null") > 0.05
    assert (inside.values("p_calibrated")[~region] == 1).all() and inside.clusters().empty
