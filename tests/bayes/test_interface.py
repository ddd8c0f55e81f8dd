"""`posterior` as users call it."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fwerbayes as fb
from fwerbayes.bayes.priors import prior_names
from fwerbayes.cli import main
from fwerbayes.reporting.maximum import plot_maximum
from tests.bayes.studies import sparse_data, volume_model

close = np.testing.assert_allclose
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("prior", prior_names())
def test_units_change_nothing(prior):
    plain, tiny = (
        fb.posterior(volume_model(scale=scale)[0], prior=prior, n_resamples=64)
        for scale in (1, 1e-12)
    )
    for name in ("ppm", "lfsr", "p_calibrated", "prob_any", "credible_set"):
        close(tiny.values(name), plain.values(name), atol=1e-4)
    for name in ("posterior_mean", "posterior_sd", "posterior_lower", "h", "max_quantiles"):
        close(tiny.values(name) * 1e12, plain.values(name), atol=1e-3)


@pytest.mark.parametrize("prior", prior_names())
@pytest.mark.parametrize(
    ("shape", "n", "height"), [((1, 1, 1), 9, 99), ((2, 3, 1), 2, 0), ((8, 8, 1), 12, 1e5)]
)
def test_extreme_studies_give_finite_results(prior, shape, n, height):
    result = fb.posterior(volume_model(shape, n, height)[0], prior=prior, n_resamples=64)
    assert all(np.isfinite(result.values(name)).all() for name in result.variables)
    if height == 1e5:
        close(result.values("posterior_mean").max(), result.values("effect").max(), rtol=1e-3)
        assert result.values("prob_any") > 0.95


def test_a_sparse_effect_is_found_and_its_peaks_are_shrunk():
    model = fb.fit(sparse_data(n=20, size=20_000, active=50, height=1.5))
    result = fb.posterior(model, n_resamples=100)
    table = result.clusters()
    assert (
        result.values("prob_any") == 0.99
        and len(table) > 30
        and (table["column"] < 50).mean() > 0.95
    )
    assert (table["posterior_mean"].abs() < table["effect"].abs()).all()
    assert (table["posterior_lower"] < table["posterior_upper"]).all()
    assert "prior='mixture' does not" in repr(
        fb.posterior(model, prior="gaussian", n_resamples=100)
    )


def test_each_t_contrast_is_analysed_as_if_alone_and_f_is_left_out():
    design = np.column_stack([np.ones(16), np.arange(16) % 2 - 0.5])
    contrasts = {"mean": [1, 0], "any": np.eye(2), "slope": [0, 1]}
    result = fb.posterior(fb.fit(sparse_data(), design, contrasts), n_resamples=64)
    alone = fb.posterior(fb.fit(sparse_data(), design, [0, 1]), n_resamples=64)
    assert result.contrasts == ["mean", "slope"] and "left out: 'any'" in repr(result)
    close(result.values("p_calibrated", "slope"), alone.values("p_calibrated"))
    with pytest.raises(fb.InputError, match="F contrast"):
        fb.posterior(fb.fit(sparse_data(), design, np.eye(2)))


def test_repeated_subjects_are_averaged():
    data = sparse_data(n=24)
    result = fb.posterior(
        fb.fit(data, blocks=np.arange(24) // 2, whole_blocks=True), n_resamples=64
    )
    averaged = fb.posterior(fb.fit(data.reshape(12, 2, -1).mean(axis=1)), n_resamples=64)
    for name in ("posterior_mean", "posterior_sd", "p_family_null"):
        close(result.values(name), averaged.values(name), atol=1e-4)


def test_variance_groups():
    groups = np.arange(16) % 2
    data = sparse_data(height=0) * (1 + groups[:, None]) + 8 * np.outer(groups, np.arange(400) < 9)
    model = fb.fit(data, np.eye(2)[groups], [-1, 1], variance_groups=groups)
    result = fb.posterior(model, n_resamples=100)
    assert np.flatnonzero(result.survivors("ppm")).tolist() == list(range(9))


@pytest.mark.parametrize("calibrate", [True, False])
def test_a_slope_over_sites_of_unequal_noise_has_wide_enough_intervals(calibrate):
    rng, site = np.random.default_rng(0), np.arange(60) % 3
    design = np.column_stack([np.ones(60), rng.normal(size=60)])
    data = rng.normal(size=(60, 300)) * np.array([0.5, 1, 3])[site, None]
    model = fb.fit(data, design, [0, 1], variance_groups=site)
    values = fb.posterior(model, calibrate=calibrate, n_resamples=100).values
    assert np.median(values("noise_sd")) == pytest.approx(values("effect").std(), rel=0.15)
    assert np.mean(values("band_lower") * values("band_upper") > 0) < 0.005


def test_maps_are_uncalibrated_and_make_no_claim():
    model = volume_model(mask=np.indices((9, 8, 7))[0] < 7)[0]
    estimate, space = model.estimate(0), model.study.space
    effect, error = space.image(estimate.effect), space.image(estimate.standard_error)
    result = fb.posterior(effect, standard_error=error, df=13)
    close(result.values("ppm"), fb.posterior(model, calibrate=False).values("ppm"))
    assert "uncalibrated" in repr(result) and result.values("prob_any_model") > 0.99
    assert np.isnan([result.values("prob_any"), result.values("p_family_null")]).all()
    assert result.clusters().empty and not result.values("credible_set").any()
    assert fb.posterior(effect, standard_error=0.3).space.n_elements == space.n_elements
    with pytest.raises(fb.InputError, match="residuals"):
        fb.posterior(effect, standard_error=error, prior="spatial")
    with pytest.raises(fb.InputError, match="swapped"):
        fb.posterior(error, standard_error=effect)


def test_flat_maps_and_named_ones():
    effect = pd.Series([3.0, -1, 0, np.nan, 8], list("abcde"))
    error = pd.Series([1.0, 2, 1, 1, 0.5], list("abcde"))
    named = fb.posterior(effect, standard_error=error[::-1])
    for kind in (np.array, list):
        flat = fb.posterior(kind(effect), standard_error=kind(error))
        close(flat.values("posterior_mean"), named.values("posterior_mean"))
    assert named.dataset["element"].values.tolist() == list("abce")


@pytest.mark.parametrize(
    "options",
    [
        {"h": 0},
        {"h": -1.0},
        {"h": np.zeros(400)},
        {"h": "large"},
        {"prior": "flat"},
        {"prior": "spatial"},
        {"prior_mean": "mean"},
        {"prior_mean": np.nan},
        {"alpha": 5},
        {"alternative": "up"},
        {"n_resamples": 0},
        {"calibrate": "no"},
        {"standard_error": 1.0},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(fb.InputError, match=rf"\b{next(iter(options))}\b"):
        fb.posterior(fb.fit(sparse_data()), **options)


def run_command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["posterior", *map(str, arguments)])
    return stop.value.code


def test_the_command_saves_what_python_gives(tmp_path):
    data = sparse_data(size=343).T.reshape(7, 7, 7, 16)
    nib.Nifti1Image(data, np.eye(4)).to_filename(path := tmp_path / "data.nii")
    out = tmp_path / "out"
    assert run_command(path, "-o", out, "--h", 0.8, "-n", 64) == 0
    expected = fb.posterior(fb.fit(path), h=0.8, n_resamples=64)
    assert repr(fb.load(out)) == repr(expected)
    shown = nib.load(out / "c1_thresholded_lfsr.nii.gz").get_fdata().ravel() != 0
    assert shown[:10].all() and shown.sum() < 13
    effect, error = out / "c1_effect.nii.gz", ("--standard-error", out / "c1_noise_sd.nii.gz")
    assert run_command(effect, *error, "--h", out / "c1_h.nii.gz", "-o", tmp_path / "maps") == 0
    assert not fb.load(tmp_path / "maps").options["calibrate"]
    assert run_command(effect, *error, "--formula", "age", "-o", tmp_path / "bad") == 2


@pytest.mark.parametrize("calibrate", [True, False])
@pytest.mark.parametrize(("prior", "units"), [("gaussian", "units"), ("mixture", "errors")])
def test_the_plot_marks_h_beside_three_distributions(prior, units, calibrate):
    model = fb.fit(sparse_data() * np.linspace(1, 3, 400))
    result = fb.posterior(model, prior=prior, calibrate=calibrate, n_resamples=64)
    ax = plot_maximum(result, ax=Figure().subplots())
    assert len(ax.get_legend().get_texts()) == 4 and ax.get_xlabel().endswith(units)
    h = result.values("h") / (1 if prior == "gaussian" else result.values("noise_sd"))
    close(ax.lines[0].get_xdata(), h[0])


def test_real_studies_have_effects(reference):
    result = fb.posterior(fb.fit(reference / "neuro" / "faces16" / "sub-*.nii.gz"), n_resamples=200)
    peak = result.clusters().iloc[0]
    assert result.values("prob_any") > 0.95 and tuple(peak[["x", "y", "z"]]) == (-39, -85, -14)
    assert 0 < peak["posterior_lower"] < peak["posterior_mean"] < peak["effect"]
