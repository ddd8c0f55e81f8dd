import numpy as np
import pytest
import statsmodels.api as sm
from nilearn.glm.first_level import FirstLevelModel, make_first_level_design_matrix
from scipy import signal, stats

import fwerbayes as fb
from fwerbayes.distributions import to_z
from fwerbayes.io import read_values
from fwerbayes.models.timeseries.autoregression import whiten

pytestmark = pytest.mark.filterwarnings("ignore:.*mask", "ignore:.*same contrast")


def design_of(events, n_scans=160):
    return make_first_level_design_matrix(np.arange(n_scans) * 2.0, events)


def naive_fit(model, run, element, series, design):
    """Least squares on one element, whitened as the model chose to."""
    taps = model.runs[run].taps[model._averages[0].groups.labels[element]]
    percent = 100 * series[:, element] / series[:, element].mean()
    return sm.OLS(whiten(percent[None], taps)[0], whiten(design.to_numpy().T, taps).T).fit()


def test_the_design_is_nilearns(make_series, make_events):
    events, confounds = make_events().assign(modulation=np.linspace(1, 2, 25)), make_series(count=2)
    options = {"hrf_model": "spm + derivative", "high_pass": 0.02}
    model = fb.fit_timeseries(
        make_series(seed=1), events, t_r=2, confounds=confounds, slice_time_ref=0.5, **options
    )
    times = np.arange(160) * 2.0 + 1
    expected = make_first_level_design_matrix(times, events, add_regs=confounds, **options)
    np.testing.assert_allclose(model.study.design, expected, atol=1e-12)
    assert model.contrast_names == ("a", "b", "c")


def test_one_run_is_generalised_least_squares(make_series, make_events):
    series, design = make_series(rho=[0, 0.4, 0.8]), design_of(make_events())
    series[:, 0] += 500 * design["a"]
    model = fb.fit_timeseries(series, design, contrasts=["a - b", "a - b, b - c, a - c"])
    t, f = model.estimate(0), model.estimate(1)
    for element in range(6):
        naive = naive_fit(model, 0, element, series, design)
        rows = np.array([[1, -1, 0], [0, 1, -1]]) @ np.eye(3, design.shape[1])
        test = naive.t_test(rows[0])
        found = t.stat[element], t.effect[element], t.standard_error[element]
        np.testing.assert_allclose(found, np.ravel([test.tvalue[0], test.effect, test.sd[0]]), 1e-4)
        assert f.stat[element] == pytest.approx(naive.f_test(rows).fvalue, rel=1e-4)
        unit = naive.resid / np.linalg.norm(naive.resid)
        np.testing.assert_allclose(model.residuals[element], unit, atol=1e-5)
    assert f.df[0] == 2 and t.df[0] < model.df == 160 - design.shape[1]


def test_runs_are_averaged_with_their_own_noise(make_series, make_events):
    lengths = (160, 110)
    series = [100 + (make_series(n, seed=n) - 100) * n / 40 for n in lengths]
    events = [make_events(n, seed=n) for n in lengths]
    model = fb.fit_timeseries(series, events, t_r=2, contrasts=[[1, 0, 0], [0, 1, 0]])
    fits = [naive_fit(model, r, 3, series[r], design_of(events[r], lengths[r])) for r in (0, 1)]
    total = sum(fit.params[:2] for fit in fits)
    covariance = sum(fit.cov_params()[:2, :2] for fit in fits)
    expected = total @ np.linalg.solve(covariance, total) / 2
    assert model.estimate(0).stat[3] == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(np.linalg.norm(model.residuals, axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("rho", [0.0, 0.5, np.linspace(0, 0.7, 50)])
def test_parametric_p_values_are_calibrated(make_series, make_events, rho):
    model = fb.fit_timeseries(make_series(count=8000, rho=rho), make_events(), t_r=2, contrasts="a")
    p = fb.correct(model).values("p_uncorrected")
    for level in (0.05, 0.005):
        assert (p <= level).sum() <= stats.binom.ppf(0.999, p.size, level)
    assert (p <= 0.05).mean() > 0.03


def test_units_do_not_matter(make_series, make_events):
    series, events = make_series(), make_events()
    plain = fb.fit_timeseries(series, events, t_r=2).estimate(0)
    for changed in (series * 1e-12, series + 1e6, series - series.mean(axis=0)):
        model = fb.fit_timeseries(changed, events, t_r=2)
        np.testing.assert_allclose(model.estimate(0).stat, plain.stat, atol=1e-4)
    assert "data's units" in repr(model)
    np.testing.assert_allclose(
        model.estimate(0).effect, plain.effect * series.mean(0) / 100, atol=1e-4
    )


@pytest.mark.parametrize(
    ("noise_model", "nilearns", "correlation"),
    [("ols", "ols", 0.99999), ("ar1", "ar1", 0.985), ("auto", "ar1", 0.98)],
)
def test_haxby_agrees_with_nilearn(reference, noise_model, nilearns, correlation):
    folder = reference / "neuro" / "haxby"
    bold, events = (sorted(folder.glob(pattern)) for pattern in ("*bold*", "*events*"))
    model = fb.fit_timeseries(bold, events, contrasts="house - cat", noise_model=noise_model)
    space, estimate = model.study.space, model.estimate(0)
    peer = FirstLevelModel(2.5, mask_img=space.image(np.ones(530)), noise_model=nilearns)
    maps = peer.fit(bold, events).compute_contrast("house - cat", output_type="all")
    z, expected = to_z(estimate.stat, "t", estimate.df), read_values(space, maps["z_score"])
    assert np.corrcoef(z, expected)[0, 1] > correlation
    assert z.argmax() in np.argsort(expected)[-2:]
    assert fb.correct(model).survivors("p_fwe_peak")[expected.argmax()]
    if noise_model == "ols":
        np.testing.assert_allclose(estimate.stat, read_values(space, maps["stat"]), atol=1e-4)
        np.testing.assert_allclose(
            estimate.effect, read_values(space, maps["effect_size"]), atol=1e-4
        )


def test_the_air_does_not_whiten_the_head():
    rng = np.random.default_rng(0)
    head = 1000 + 10 * signal.lfilter([1], [1, -0.5], rng.normal(size=(150, 300)), axis=0)
    air = np.abs(rng.normal(size=(150, 900)) + 1j * rng.normal(size=(150, 900))) * 5
    events = {"onset": [20, 80, 140, 200], "duration": 30, "trial_type": "task"}
    alone, with_air = (
        fb.fit_timeseries(bold, events, t_r=2).estimate(0).stat
        for bold in (head, np.hstack([head, air]))
    )
    np.testing.assert_allclose(with_air[:300], alone, rtol=0.02, atol=0.01)
    assert with_air[300:].std() == pytest.approx(1, abs=0.07)
