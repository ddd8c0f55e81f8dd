"""The test of the family null."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fwerbayes as fb
from fwerbayes.bayes.calibration.calibrator import Calibrator
from fwerbayes.bayes.calibration.family_null import WEIGHTS, p_values
from fwerbayes.bayes.contrasts import read_contrasts
from fwerbayes.bayes.priors import load_prior, prior_names
from fwerbayes.bayes.protocol import Hypothesis
from fwerbayes.bayes.variances import moderate
from fwerbayes.devices import CPU
from fwerbayes.resampling import RunOptions
from tests.bayes.studies import sparse_data, volume_model


def task_of(model, prior="mixture", device=CPU):
    size = model.study.space.n_elements
    hypothesis, contrast = (
        Hypothesis(None, "two-sided", np.ones(size, bool), 0.05),
        read_contrasts(model)[1][0],
    )
    calibrator = Calibrator.of(contrast, load_prior(prior), hypothesis, RunOptions.of())
    return calibrator.tasks(np.ones(size), device)[1], calibrator.shuffling.scheme


@pytest.mark.parametrize("prior", ["mixture", "gaussian", "hierarchical"])
def test_a_shuffle_gives_what_a_whole_fit_to_the_shuffled_data_does(prior):
    data = sparse_data(n=10, size=3000, active=600, height=1.0)
    data *= np.random.default_rng(1).lognormal(0, 0.3, 3000)
    task, _ = task_of(fb.fit(data), prior)
    draws = np.where(np.arange(10) < np.arange(3)[:, None], -1, 1).astype(np.int8)
    found = task.statistics(draws)
    for i, signs in enumerate(draws):
        flipped = signs[:, None] * data
        result = fb.posterior(fb.fit(flipped), prior=prior, calibrate=False)
        errors = np.sqrt(moderate(flipped.var(axis=0, ddof=1)[None] / 10, 9)[0])
        assert found["t"][i] == pytest.approx(abs(result.values("stat")).max(), 1e-4)
        assert found["moderated_t"][i] == pytest.approx(abs(flipped.mean(0) / errors).max(), 1e-4)
        assert found["prior"][i] == pytest.approx(-np.log1p(-result.values("ppm").max()), 0.05)


def test_the_energy_is_a_weighted_mean_eigenvalue():
    data = sparse_data(n=8, size=2500)
    task, scheme = task_of(fb.fit(data))
    draws = scheme.sample(0, 0, 5)
    for signs, energy in zip(draws, task.statistics(draws)["energy"], strict=True):
        vectors, sizes, _ = np.linalg.svd(
            signs[:, None] * data / np.linalg.norm(data, axis=0), False
        )
        values = sizes**2 / np.mean(sizes**2) + 0.7
        assert energy == pytest.approx(np.average(values, weights=(vectors.sum(0) / values) ** 2))


def test_the_energy_is_used_only_where_unequal_variances_cannot_sway_it():
    data = sparse_data(n=12, size=30)
    table = pd.DataFrame({"subject": np.repeat(list("abcdef"), 2), "time": ["x", "y"] * 6})
    paired = fb.fit(data, "subject + time", "time", table=table)
    groups = fb.fit(data, "time", "time", table=table[["time"]])
    covariate = fb.fit(data, np.column_stack([np.ones(12), np.arange(12) - 5.5]), [1, 0])
    used = [task_of(model)[0].family.energy is not None for model in (paired, groups, covariate)]
    assert used == [True, False, False]


def test_the_combined_p_is_valid_for_every_shuffle():
    rng = np.random.default_rng(0)
    statistics = {name: rng.integers(40, size=100).astype(float) for name in WEIGHTS}
    rolled = ({k: np.roll(v, -i) for k, v in statistics.items()} for i in range(100))
    p = np.array([p_values(each, {"t": each["t"][:1]})[0] for each in rolled])
    assert all(np.mean(p <= level) <= level for level in p)
    assert np.mean(p <= 0.1) > 0.06


def test_shared_noise_fools_the_model_but_not_the_calibrated_result():
    model_says, result_says = 0, 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        model = fb.fit(rng.normal(size=(14, 1)) + rng.normal(size=(14, 4000)))
        result = fb.posterior(model, prior="gaussian", n_resamples=60, workers=1)
        model_says += result.values("prob_any_model") > 0.95
        result_says += result.values("prob_any") > 0.95
        if result.values("prob_any") < 0.95:
            assert not (result.survivors("ppm") | result.survivors("credible_set")).any()
    assert result_says <= 3 and model_says >= 6


def test_a_diffuse_effect_under_shared_noise_is_found():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(16, 2)) @ rng.normal(size=(2, 3000)) + rng.normal(size=(16, 3000))
    model = fb.fit(noise + 0.35 * (np.arange(3000) < 900))
    result = fb.posterior(model, n_resamples=200)
    assert result.values("p_family_null") == result.values("p_calibrated").min() <= 0.05
    assert fb.permute(model, n_resamples=200).values("p_fwe_voxel").min() > 0.05


@pytest.mark.parametrize("prior", prior_names())
def test_an_effect_on_the_other_side_is_not_claimed(prior):
    model = volume_model(height=3)[0]
    greater, less = (
        fb.posterior(model, prior=prior, alternative=side, n_resamples=100)
        for side in ("greater", "less")
    )
    assert greater.values("prob_any") == 0.99 and less.values("prob_any") < 0.9
    assert less.clusters().empty


def test_few_subjects_are_enumerated_and_the_mirror_image_ties():
    result = fb.posterior(fb.fit(sparse_data(n=5, height=200)))
    assert result.values("p_family_null") == 2 / 32
    assert "Nothing can be significant" in repr(result) and result.clusters().empty


@pytest.mark.parametrize("prior", ["mixture", "spatial"])
def test_workers_executors_and_shards_change_nothing(prior, tmp_path):
    model = volume_model()[0]

    def run(**options):
        return fb.posterior(model, prior=prior, n_resamples=70, **options).dataset

    expected = run(workers=1)
    with ThreadPoolExecutor(2) as pool:
        xr.testing.assert_equal(run(executor=pool), expected)
    with pytest.raises(fb.ShardFinished):
        run(checkpoint=tmp_path, shard="1/2")
    xr.testing.assert_equal(run(checkpoint=tmp_path, workers=3), expected)
    task, scheme = task_of(model, prior)
    draws = scheme.sample(0, 0, 3)
    np.testing.assert_equal(
        pickle.loads(pickle.dumps(task)).statistics(draws), task.statistics(draws)
    )
