import itertools
import pickle

import nibabel as nib
import numpy as np
import pytest
from nilearn.glm.first_level import make_first_level_design_matrix
from scipy import linalg, stats

import fwerbayes as fb
from fwerbayes.models.timeseries.autoregression import whiten
from fwerbayes.models.timeseries.blocks import block_starts
from fwerbayes.resampling import Draws, SignFlips


def design_of(events):
    return make_first_level_design_matrix(np.arange(160) * 2.0, events)


def theils_basis(nuisance, base):
    """The orthonormal complement of the nuisance that is nearest to the scans not in `base`."""
    kept, complement = np.delete(np.arange(len(nuisance)), base), linalg.null_space(nuisance.T)
    return kept, complement @ linalg.polar(complement[kept].T)[0]


@pytest.mark.parametrize("noise", ["ols", "auto"])
@pytest.mark.parametrize(("contrast", "rank"), [("a", 1), ("a, b", 2)])
def test_shuffled_maps_are_refits_of_flipped_data(make_series, make_events, contrast, rank, noise):
    series, design = make_series(count=6, rho=[0, 0.7]), design_of(make_events())
    model = fb.fit_timeseries(series, design, contrasts=contrast, noise_model=noise)
    scheme, run = model.shuffles([0]).scheme, model.runs[0]
    (fit,) = model.shuffled([0], model.shuffles([0]))
    draws = Draws(scheme, 5, 0).between(0, 5)
    maps = pickle.loads(pickle.dumps(fit)).maps(draws)[0]
    feedback = 1 / model.df if noise == "ols" else fit._feedback
    typical = linalg.orth(whiten(design.to_numpy().T[rank:], run.probes[0]).T)
    base = linalg.qr(typical.T, pivoting=True)[2][: typical.shape[1]]
    for element, group in enumerate(model._averages[0].groups.labels):
        white = whiten(np.vstack([series[:, element], design.T]), run.taps[group]).T
        kept, basis = theils_basis(white[:, 1 + rank :], base)
        values, tested = basis.T @ white[:, 0], basis.T @ white[:, 1 : 1 + rank]
        fits = [np.linalg.lstsq(tested, values * signs[kept])[:2] for signs in draws]
        for (fit, (squares,)), found in zip(fits, maps[:, element], strict=True):
            # The residual variance's change, scaled up for the whitening that is not refitted.
            observed = fits[0][1][0]
            variance = (observed + (squares - observed) * feedback * model.df) / model.df
            f = np.sum((tested @ fit) ** 2) / rank / variance
            assert found == pytest.approx(f if rank > 1 else np.sign(fit[0]) * f**0.5, abs=1e-4)


def test_unflipped_moments_are_the_estimate_even_for_huge_effects(make_series, make_events):
    events = [make_events(seed=1), make_events(seed=2).query("trial_type != 'a'"), make_events()]
    series = [make_series(seed=seed) for seed in range(3)]
    for run in (0, 2):
        series[run][:, :3] += np.outer(design_of(events[run])["a"], [3, -30, 3000])
    model = fb.fit_timeseries(series, events, t_r=2, contrasts=["a", "a, b"])
    t = model.estimate(0)
    draws = np.outer([1, -1], np.ones(480, np.int8))
    fit, second = model.shuffled([0, 1], model.shuffles([0, 1]))
    (signal,), (noise,) = fit.moments(draws)
    np.testing.assert_allclose(signal * fit.scale, [t.effect, -t.effect], rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(np.sqrt(noise[0]) * fit.scale[0], t.standard_error, rtol=1e-5)
    np.testing.assert_allclose(second.maps(draws)[0, 1], model.estimate(1).stat, 1e-4)


def test_a_huge_effect_barely_raises_the_threshold(make_series, make_events):
    series, design = make_series(count=300), design_of(make_events())
    thresholds = []
    for size in (0, 30):
        series[:, 0] += size * design["a"]
        result = fb.permute(fb.fit_timeseries(series, design, contrasts="a"), n_resamples=1000)
        thresholds.append(result.values("threshold_voxel"))
    assert result.values("stat")[0] > 30 and result.values("p_fwe_voxel")[0] <= 0.005
    assert thresholds[1] < thresholds[0] + 0.2


def test_blocks_are_cut_within_runs_where_it_costs_least():
    costs = np.ones(20)
    costs[[5, 6, 15]] = 0
    assert block_starts(costs, [slice(0, 12), slice(12, 20)], 4).tolist() == [0, 5, 6, 12, 15]
    assert block_starts(costs, [slice(0, 3), slice(3, 5)], 1).tolist() == [0, 1, 2, 3, 4]


def test_blocks_shrink_for_short_contrasts(make_series, make_events):
    many = fb.fit_timeseries([make_series(seed=s) for s in range(3)], make_events(), t_r=2)
    assert many.shuffles([0]).description == "sign flips of blocks of about 15 whitened scans"
    few = fb.fit_timeseries(make_series(), make_events().iloc[:3], t_r=2)
    assert few.shuffles([0]).scheme.n_units == 160


def test_flips_hold_their_level_even_without_whitening(make_series, make_events):
    """Each element is its own test here. The parametric p, which trusts the model, fails."""
    runs = [make_series(count=2000, rho=0.5, seed=seed) for seed in range(3)]
    model = fb.fit_timeseries(runs, make_events(), t_r=2, contrasts="a - b", noise_model="ols")
    p = fb.permute(model, statistics="uncorrected", n_resamples=200).values("p_uncorrected")
    assert 60 < (p <= 0.05).sum() <= stats.binom.ppf(0.9999, 2000, 0.05)
    assert (fb.correct(model).values("p_uncorrected") <= 0.05).mean() > 0.15


def test_the_model_feeds_all_three_kinds_of_inference(make_series, make_events):
    events, active = make_events(), np.zeros((8, 8, 4), bool)
    active[2:5, 2:5, 1:3] = True
    series = make_series(count=256) + 2 * np.outer(design_of(events)["a"], active)
    image = nib.Nifti1Image(series.T.reshape(8, 8, 4, 160), np.eye(4))
    model = fb.fit_timeseries(image, events, t_r=2, contrasts="a")
    for result, name in [
        (fb.correct(model), "p_fwe_peak"),
        (fb.permute(model, n_resamples=200), "p_fwe_tfce"),
        (fb.posterior(model, n_resamples=200), "p_calibrated"),
    ]:
        found = result.survivors(name)
        assert found[active.ravel()].mean() > 0.7 and found[~active.ravel()].sum() <= 2


def test_only_signs_are_accepted_as_shuffles(make_series, make_events):
    model = fb.fit_timeseries(make_series(), make_events(), t_r=2, contrasts="a")
    for shuffle in ("permute", np.arange(160)[None, ::-1]):
        with pytest.raises(fb.InputError, match="cannot be permuted"):
            fb.permute(model, shuffle=shuffle)
    scheme = SignFlips(160)
    signs = Draws(scheme, 20, 0).between(0, 20)
    null = fb.permute(model, shuffle=signs).values("null_voxel")
    np.testing.assert_allclose(
        null,
        np.abs(model.shuffled([0], model.shuffles([0], signs))[0].maps(signs)[0]).max(axis=1),
        1e-5,
    )


def test_each_contrast_keeps_its_own_block_cuts(make_series, make_events):
    series, events = [make_series(seed=seed) for seed in range(3)], make_events()
    names = ["a", "b", "a - b"]
    model = fb.fit_timeseries(series, events, t_r=2, contrasts=names)
    own = [model.shuffles([contrast]) for contrast in range(3)]
    assert any(
        first.null == second.null and (first.scheme.units != second.scheme.units).any()
        for first, second in itertools.combinations(own, 2)
    )
    together = fb.permute(model, family="contrast", n_resamples=50)
    for name in names:
        alone = fb.permute(fb.fit_timeseries(series, events, t_r=2, contrasts=name), n_resamples=50)
        np.testing.assert_allclose(
            together.values("null_voxel", name), alone.values("null_voxel"), rtol=1e-5
        )


def test_a_region_of_a_time_series(make_series, make_events):
    model = fb.fit_timeseries(make_series(), make_events(), t_r=2, contrasts="a")
    region, shuffling = np.arange(len(model.residuals)) % 3 == 0, model.shuffles([0])
    maps = model.shuffled([0], shuffling)[0].maps(Draws(shuffling.scheme, 30, 0).between(0, 30))
    null = fb.permute(model, roi=region, n_resamples=30).values("null_voxel")
    np.testing.assert_allclose(null, np.abs(maps[0][:, region]).max(axis=1), rtol=1e-5)


def test_a_joint_family_keeps_the_correction_for_blocks(make_series, make_events):
    design = design_of(make_events())
    models = [fb.fit_timeseries(make_series(seed=s), design, contrasts="a") for s in (0, 1)]
    options = {"statistics": "voxel", "n_resamples": 50}
    together = fb.permute_jointly(models, **options).values()
    for model, result in zip(models, together, strict=True):
        alone = fb.permute(model, **options).values("null_voxel")
        np.testing.assert_allclose(result.values("null_voxel"), alone, rtol=1e-5)
    twice = fb.permute(fb.combine([models[1]] * 2, "stouffer"), **options).values("null_voxel")
    z = stats.norm.isf(stats.t.sf(alone, models[1].estimate(0).df[0]))
    np.testing.assert_allclose(twice, z * 2**0.5, rtol=1e-4)
