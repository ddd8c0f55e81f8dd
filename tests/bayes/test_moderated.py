"""The moderated t and the bounds, against their definitions."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import fwerbayes as fb
from fwerbayes.models.linear.choice import NullChooser
from fwerbayes.provenance import Moderated, facts_of
from tests.bayes.studies import sparse_data
from tests.bayes.test_calibration import task_of
from validation.posteriors.studies import fit_volume, simulated

close = np.testing.assert_allclose


@pytest.fixture
def always_flips(monkeypatch):
    monkeypatch.setattr(NullChooser, "is_skewed", lambda *arguments: False)


def learned(result):
    return facts_of(result.facts, Moderated)[0]


def naive_t(data, signs, shrinkage, weights):
    """Weighted least squares on the flipped data, with the prior fitted by loops."""
    n, share, windows = len(data), shrinkage.share, shrinkage.windows

    def fit(values):
        mean = np.average(values, axis=0, weights=weights)
        return mean, np.average((values - mean) ** 2, axis=0, weights=weights) / (n - 1)

    effect, variance = fit(signs[:, None] * data)
    of_noise = fit(signs[:, None] * (data - fit(data)[0]))[1] * n / (n - 1)
    logs = np.log(np.minimum(variance, of_noise))
    local = np.full(logs.size, logs.mean())
    if windows is not None:
        touching = windows.touching.matrix(np.ones(windows.sizes.size)).toarray() > 0
        nearby = np.array([logs[row[windows.cell]].mean() for row in touching])[windows.cell]
        local += shrinkage.locality * (nearby - local)
    halves = np.array([n - 1, (n - 1) * share / (1 - share)]) / 2
    own_bias, prior_bias = special.digamma(halves) - np.log(halves)
    return effect / np.sqrt((1 - share) * variance + share * np.exp(local - own_bias + prior_bias))


def test_p_values_equal_a_plain_step_down_over_all_flips():
    rng = np.random.default_rng(0)
    data = sparse_data(n=8, size=100, active=30, height=2) * rng.lognormal(0, 0.2, 100)
    result = fb.posterior(fb.fit(data))
    shrinkage = task_of(fb.fit(data))[0].step_down.shrinkage
    weights = np.array(learned(result).weights or [1] * 8)
    flips = np.array(list(itertools.product((1, -1), repeat=8)))
    t = abs(np.array([naive_t(data, signs, shrinkage, weights) for signs in flips]))
    expected, remaining, p = np.empty(100), np.ones(100, bool), 0
    for element in np.argsort(-t[0]):
        p = max(p, np.mean(t[:, remaining].max(axis=1) >= t[0, element] * (1 - 1e-4)))
        expected[element], remaining[element] = p, False
    assert shrinkage.share > 0.1 and (expected <= 0.05).sum() > 10
    close(result.values("p_fwe_moderated"), expected)


def test_contrasts_are_one_family_unless_asked():
    rng = np.random.default_rng(0)
    scores = pd.DataFrame(rng.normal(size=(24, 8)), columns=[*"abcdefgh"])
    data = rng.normal(size=(24, 60)) + scores[["a"]].values * np.linspace(1.5, 0, 60)
    model = fb.fit(data, "1", table=scores, each=[*scores])
    together, apart = (
        fb.posterior(model, family=family, n_resamples=100) for family in ("all", "contrast")
    )
    largest = apart.dataset["null_moderated"].values.max(axis=0)
    for name in scores:
        t, p = abs(together.values("moderated_t", name)), together.values("p_fwe_moderated", name)
        single_step = (1 + (largest[1:, None] >= t * (1 - 1e-4)).sum(axis=0)) / 100
        close(together.values("null_moderated", name), largest)
        assert p[t.argmax()] == single_step[t.argmax()]
        assert (apart.values("p_fwe_moderated", name) <= p).all() and (p <= single_step).all()
    assert 0 < together.survivors(contrast="a").sum() < apart.survivors(contrast="a").sum()
    assert "over all 8 contrasts" in repr(together)


def test_local_priors_and_weights_equal_their_definitions(always_flips):
    group = simulated(12, 0.5, 0.4, np.random.default_rng(2), side=12)
    model = fit_volume(group.space, group.data + 0.5)
    fact, (task, scheme) = learned(fb.posterior(model, n_resamples=20)), task_of(model)
    assert fact.window and fact.weight_power and 0.1 < fact.share < 0.8
    draws = scheme.sample(0, 0, 4)
    for signs, found in zip(draws, task.statistics(draws)["step-down"], strict=True):
        t = naive_t(group.data + 0.5, signs, task.step_down.shrinkage, np.array(fact.weights))
        close(found[0], abs(t).max(), rtol=1e-4)


def test_what_is_learned_does_not_change_under_flips(always_flips):
    rng = np.random.default_rng(0)
    group = simulated(12, 0.3, 0.4, rng, side=10)
    first, second = (
        learned(fb.posterior(fit_volume(group.space, signs * (group.data + 0.3)), n_resamples=20))
        for signs in (1, np.where(np.arange(12) < 2, -1, 1)[:, None])
    )
    assert first.weight_power == second.weight_power > 0 and first.window == second.window
    close([first.share, *first.weights], [second.share, *second.weights], rtol=1e-3)


@pytest.mark.parametrize("kind", ["plain", "variances", "many"])
def test_the_order_of_the_rows_changes_no_map(kind, always_flips):
    rng, n = np.random.default_rng(0), 70 if kind == "many" else 14
    group = simulated(n, 0.4, 0.3, rng, side=8)
    variances, found = rng.uniform(0.2, 1, group.data.shape), []
    for rows in (np.arange(n), rng.permutation(n)):
        options = {"variances": variances[rows]} if kind == "variances" else {}
        model = fit_volume(group.space, group.data[rows] + 0.4, **options)
        prior = "nonstationary" if kind == "many" else "mixture"
        found.append(fb.posterior(model, prior=prior, n_resamples=20).values)
    for name in ("moderated_t", "posterior_mean"):
        close(found[0](name), found[1](name), atol=1e-3)


@pytest.mark.parametrize(("spread", "least", "most"), [(0, 0.79, 0.8), (3, 0, 0.02)])
def test_variances_shrink_as_far_as_they_are_alike(spread, least, most):
    data = sparse_data(size=2000, height=0) * np.random.default_rng(1).lognormal(0, spread, 2000)
    fact = learned(fb.posterior(fb.fit(data), n_resamples=20))
    assert least <= fact.share <= most and not fact.weights


@pytest.mark.parametrize("unit", [1e-6, 1e-3, 0.1])
def test_columns_in_smaller_units_keep_their_own_variances(unit):
    data = sparse_data(n=20, size=200, height=1.5) * np.where(np.arange(200) < 3, unit, 1)
    result = fb.posterior(fb.fit(data), n_resamples=200)
    close(result.values("moderated_t")[:3], result.values("stat")[:3], rtol=1e-4)
    close(result.values("posterior_mean")[:3], result.values("effect")[:3], rtol=0.3)
    assert result.survivors()[:3].all()


def test_a_huge_effect_elsewhere_does_not_lower_the_threshold():
    """Shuffles turn the effect into variance, which must not reach the other elements' prior."""
    noise, draws = (
        sparse_data(n=30, size=2000, height=0),
        np.random.default_rng(0).choice([-1, 1], (100, 30)),
    )
    task = task_of(fb.fit(noise + 3 * (np.arange(2000) >= 20)))[0]
    tier = np.searchsorted(task.step_down.order.edges, 1980)
    found = task.statistics(draws.astype(np.int8))["step-down"][:, tier]
    shrinkage = task.step_down.shrinkage
    without = [abs(naive_t(noise, signs, shrinkage, np.ones(30))[:20]).max() for signs in draws]
    assert shrinkage.share > 0.1 and np.median(found / without) == pytest.approx(1, abs=0.03)


def test_it_finds_more_than_the_largest_t_and_decides():
    rng = np.random.default_rng(0)
    group = simulated(12, 0.2, 0.3, rng, side=12)
    truth = group.height * group.ball(0.1, rng)
    model = fit_volume(group.space, group.data + truth)
    result, by_t = (
        fb.posterior(model, n_resamples=200),
        fb.permute(model, statistics="voxel", n_resamples=200),
    )
    assert result.deciding == "p_fwe_moderated" and not result.survivors()[truth == 0].any()
    assert result.survivors().sum() > 1.3 * by_t.survivors().sum() > 0


def test_claims_hold_beside_a_flat_effect_where_the_models_own_fail():
    rng, found = np.random.default_rng(0), []
    for seed in range(16):
        group = simulated(14, 0.2, 0, rng, side=8)
        truth = group.height * group.ball(0.1, rng)
        model, top = fit_volume(group.space, group.data + truth), truth.max()
        values = fb.posterior(model, h=1.001 * top, n_resamples=60, rng=seed, workers=1).values
        peak, (least, _, most) = values("stat").argmax(), values("max_quantiles")
        found.append(
            [
                values("prob_any_model") > 0.95,
                values("prob_any") > 0.95,
                not least <= top <= most,
                not values("posterior_lower")[peak]
                <= truth[peak]
                <= values("posterior_upper")[peak],
                ((truth < values("band_lower")) | (truth > values("band_upper"))).any(),
            ]
        )
        assert least > 0 and most < values("band_upper").max()
    by_model, *failures = np.sum(found, axis=0)
    assert by_model > 8 and max(failures) <= 2


def test_means_over_patches_show_a_broad_effect_to_exceed_h():
    group = simulated(20, 0, 0, np.random.default_rng(0), side=12)
    result = fb.posterior(fit_volume(group.space, group.data + 0.5), h=0.35, n_resamples=100)
    assert result.values("band_lower").max() < 0.35 < result.values("max_quantiles")[0] <= 0.5
    assert result.values("p_beyond_h") <= 0.05


def test_an_element_that_is_constant_among_subjects_does_no_harm():
    data = sparse_data(n=24, height=3)
    data[:, -1] = np.tile([1.0, -1.0], 12)
    model = fb.fit(data, blocks=np.arange(24) // 2, whole_blocks=True)
    survivors = fb.posterior(model, n_resamples=100).survivors()
    assert survivors[:10].all() and not survivors[-1]


def test_shuffles_that_hold_the_effect_give_no_band_inside_bonferronis(monkeypatch):
    model = fb.fit(sparse_data(active=400, height=30) * np.geomspace(1, 1e6, 400))
    monkeypatch.setattr(type(model), "without_effect", lambda *arguments: None)
    values = fb.posterior(model, n_resamples=100).values
    reach = (values("band_upper") - values("effect")) / values("standard_error")
    assert np.median(reach) > 0.95 * stats.t.isf(0.025 / 400, 15)


def test_there_is_no_band_outside_the_region():
    inside = np.arange(400) < 5
    result = fb.posterior(fb.fit(sparse_data()), roi=inside, n_resamples=40)
    assert (np.isnan(result.values("band_lower")) == ~inside).all()


def test_without_shuffles_the_band_is_bonferronis():
    result = fb.posterior(fb.fit(sparse_data()), calibrate=False)
    reach = stats.t.isf(0.025 / 400, 15) * result.values("standard_error")
    close(result.values("band_upper"), result.values("effect") + reach)
    assert np.isnan(result.values("p_fwe_moderated")).all()


@pytest.mark.parametrize("alternative", ["greater", "less"])
def test_a_negated_study_mirrors_the_other_alternative(alternative):
    data, other = sparse_data(height=1.5), {"greater": "less", "less": "greater"}[alternative]
    first = fb.posterior(fb.fit(data), alternative=alternative, n_resamples=100)
    second = fb.posterior(fb.fit(-data), alternative=other, n_resamples=100)
    for name in ("p_fwe_moderated", "p_fdr_moderated", "p_beyond_h", "max_quantiles"):
        close(first.values(name), second.values(name), atol=1e-4)
    close(first.values("posterior_lower"), -second.values("posterior_upper"), atol=1e-4)
    assert first.survivors().any() == (alternative == "greater")


def test_a_score_that_few_subjects_have_does_not_hide_the_others():
    rng = np.random.default_rng(0)
    scores = pd.DataFrame(rng.normal(size=(30, 2)), columns=["all", "few"])
    scores.loc[6:, "few"] = np.nan
    model = fb.fit(rng.normal(size=(30, 40)), table=scores, each=[*scores], missing="drop")
    together, apart = (
        fb.posterior(model, family=family, n_resamples=200).dataset["null_moderated"].values
        for family in ("all", "contrast")
    )
    z = stats.norm.isf(stats.t.sf(apart, [[28], [4]]))
    np.testing.assert_allclose(together, stats.t.isf(stats.norm.sf(z.max(0)), [[28], [4]]), 1e-4)


@pytest.mark.parametrize("calibrate", [True, False])
def test_bounds_of_a_slope_over_sites_rest_on_its_own_error(calibrate):
    rng, site = np.random.default_rng(0), np.arange(48) % 4
    design = np.column_stack([np.eye(4)[site], rng.normal(size=48)])
    data = rng.normal(size=(48, 100)) * np.array([0.3, 1, 1, 4])[site, None]
    data[:, 0] += 5 * design[:, 4]
    model = fb.fit(data, design, np.eye(5)[4], variance_groups=site)
    values = fb.posterior(model, h=1, calibrate=calibrate, n_resamples=50).values
    effect, error, t = values("effect"), values("standard_error"), stats.t(values("df"))
    critical = stats.t.isf(0.025 / 100, np.minimum(values("df"), np.median(values("df"))))
    np.testing.assert_allclose(values("band_upper") - effect, critical * error, 1e-4)
    if calibrate:
        p = stats.false_discovery_control(2 * t.sf(abs(effect) / error))
        np.testing.assert_allclose(values("p_fdr_moderated"), p, 1e-3)
        beyond = 200 * t.sf((abs(effect) - 1) / error).min()
        assert values("p_beyond_h") == pytest.approx(max(beyond, values("p_family_null")), 1e-3)


def test_a_large_effect_does_not_pass_for_noise_where_there_are_gaps():
    data = np.random.default_rng(0).normal(size=(30, 10))
    data[:24, :4] = np.nan
    quiet, strong = (
        fb.posterior(fb.fit(data + shift, min_coverage=0.2), calibrate=False).values
        for shift in (0, 8)
    )
    np.testing.assert_allclose(strong("noise_sd"), quiet("noise_sd"), 1e-4)
    margin = stats.t.isf(0.0025, strong("df")) * strong("standard_error")
    np.testing.assert_allclose(strong("band_upper") - strong("effect"), margin, 1e-4)
