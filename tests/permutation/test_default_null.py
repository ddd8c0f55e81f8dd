"""The default nulls against their definitions, and the rule that chooses among them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import fwerbayes as fb
from fwerbayes.models.linear.group_weights import group_weights
from fwerbayes.resampling import Draws
from tests import naive


def null_of(model, count=12, **options):
    """The shuffling, its draws, and the largest statistics from the screen and from whole maps."""
    shuffling = model.shuffles([0], **options)
    draws = Draws(shuffling.scheme, count, 0)
    found = [
        fb.permute(model, n_resamples=count, statistics=statistics, **options).values("null_voxel")
        for statistics in ("voxel", ("voxel", "uncorrected"))
    ]
    return shuffling, draws.between(0, draws.count), found


def residual(values, columns):
    return values - columns @ np.linalg.lstsq(columns, values)[0]


def last(count, design):
    rows = np.eye(design.shape[1])[-count:]
    return rows[0] if count == 1 else rows


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 2), st.sampled_from([0, 300]))
def test_permuting_the_regressor_is_smiths_method(seed, n_covariates, rank, size):
    rng = np.random.default_rng(seed)
    nuisance = np.column_stack([np.ones(14), rng.normal(size=(14, n_covariates))])
    tested = rng.normal(size=(14, rank)) + nuisance[:, 1:2]
    design = np.hstack([nuisance, tested])
    data = rng.normal(size=(14, 300)) + size * design @ rng.normal(size=(design.shape[1], 300))
    _, draws, found = null_of(fb.fit(data, design, last(rank, design)), shuffle="permute")
    tested = residual(tested, nuisance)
    maps = [naive.ols(data, np.hstack([nuisance, tested[d]]), last(rank, design)) for d in draws]
    np.testing.assert_allclose(found, [np.abs(maps).max(axis=1)] * 2, rtol=3e-4)


@pytest.mark.parametrize("is_mean", [True, False])
def test_flipping_the_regressor_matches_the_observed_variance(is_mean):
    rng = np.random.default_rng(0)
    group, age = np.arange(200) < 50, rng.normal(size=200)
    nuisance = (age - age.mean())[:, None] if is_mean else np.column_stack([np.ones(200), age])
    tested = residual(np.ones(200) if is_mean else 1.0 * group, nuisance)
    design = np.column_stack([nuisance, tested])
    data = rng.normal(size=(200, 700)) * (1 + group[:, None])
    _, draws, found = null_of(fb.fit(data, design, last(1, design)), shuffle="flip")
    errors = residual(data, design)
    leverages = np.diag(design @ np.linalg.pinv(design))
    levels = np.mean(errors**2 / np.sum(errors**2, axis=0), axis=1) / (1 - leverages)
    expected = []
    for signs in draws:
        # For a difference between groups, the constant flips too.
        shared = np.abs(tested) - residual(np.abs(tested), nuisance)
        others = nuisance if is_mean else np.column_stack([nuisance, signs * shared])
        flipped = residual(signs * tested, others)
        variances = [x**2 @ levels / (x @ x) for x in (tested, flipped)]
        t = naive.ols(data, np.column_stack([others, flipped]), np.eye(others.shape[1] + 1)[-1])
        expected.append(np.abs(t).max() * np.sqrt(variances[0] / variances[1]))
    np.testing.assert_allclose(found, [expected] * 2, rtol=1e-4)


def test_what_lies_between_blocks_stays_as_it_is():
    rng, site = np.random.default_rng(0), np.arange(24) % 3
    design = np.column_stack([np.ones(24), rng.normal(size=24), rng.normal(size=24) + site])
    data = rng.normal(size=(24, 50)) + 5 * rng.normal(size=(3, 50))[site]
    _, draws, found = null_of(fb.fit(data, design, [0, 0, 1], blocks=site), shuffle="permute")
    held, tested = (
        np.hstack([design[:, :2], np.eye(3)[site]]),
        residual(design[:, 2], design[:, :2]),
    )
    moving, expected = residual(tested, held), []
    for draw in draws:
        shuffled = residual(moving[draw], held)
        shuffled = tested - moving + shuffled * np.linalg.norm(moving) / np.linalg.norm(shuffled)
        expected.append(np.abs(naive.ols(data, np.c_[design[:, :2], shuffled], [0, 0, 1])).max())
    np.testing.assert_allclose(found, [expected] * 2, rtol=1e-4)


def test_the_bootstrap_refits_resampled_residuals():
    rng = np.random.default_rng(0)
    data, age = rng.exponential(size=(40, 400)), rng.normal(size=40)
    design = np.column_stack([age - age.mean(), np.ones(40)])
    shuffling, draws, found = null_of(fb.fit(data, design, [0, 1]))
    assert (shuffling.null.kind, shuffling.null.reason) == ("bootstrap", "skew")
    errors = residual(data, design)
    maps = [naive.ols(errors.repeat(d, axis=0), design.repeat(d, axis=0), [0, 1]) for d in draws]
    maps[0] = naive.ols(data, design, [0, 1])
    np.testing.assert_allclose(found, [np.abs(maps).max(axis=1)] * 2, rtol=1e-4)


@pytest.mark.parametrize(
    ("sizes", "sd", "is_skewed", "kind"),
    [
        ((15, 45), 1, False, "permutations"),
        ((15, 45), 1, True, "permutations"),
        ((15, 45), 1.3, False, "flips"),
        ((15, 45), 0.5, False, "permutations"),
        ((15, 45), 1.5, True, "bootstrap"),
        ((40, 40), 1.3, False, "permutations"),
        ((10, 10), 3, False, "flips"),
    ],
)
def test_the_choice_follows_the_noise_and_not_the_effect(sizes, sd, is_skewed, kind):
    rng, group = np.random.default_rng(1), np.repeat([1, 0], sizes)
    noise = (rng.exponential if is_skewed else rng.normal)(size=(group.size, 2000))
    noise = (noise - is_skewed) * np.where(group, sd, 1)[:, None]
    for size in (0, 50):
        model = fb.fit(noise + size * group[:, None], "group", table={"group": group})
        assert model.shuffles([0]).null.kind == kind
    assert "because" in str(fb.permute(model, n_resamples=20))


def test_one_noisy_subject_is_not_skew():
    data = np.random.default_rng(0).normal(size=(12, 1000)) * np.geomspace(1, 6, 12)[:, None]
    assert fb.fit(data).shuffles([0]).null.kind == "flips"


def test_subjects_noise_levels_do_not_hide_a_noisy_region():
    rng, group = np.random.default_rng(0), np.repeat([1, 0], (15, 45))
    data = rng.normal(size=(60, 1000)) * np.tile([0.5, 1, 2], 20)[:, None]
    data[:15, :30] *= 2
    assert fb.fit(data, "group", table={"group": group}).shuffles([0]).null.kind == "flips"


def test_balanced_and_symmetric_studies_keep_their_exact_p_values():
    data = np.random.default_rng(2).normal(size=(12, 500))
    table = {"a": [*"xy"] * 6, "b": [*"ppqq"] * 3}
    for model, shuffle in (
        (fb.fit(data), "flip"),
        (fb.fit(data, "a", table=table), "permute"),
        (fb.fit(data, "a + b", "a", table=table), "permute"),
    ):
        textbook = fb.permute(model, n_resamples=200, shuffle=shuffle, nuisance="freedman-lane")
        default = fb.permute(model, n_resamples=200)
        np.testing.assert_array_equal(default.values("p_fwe_voxel"), textbook.values("p_fwe_voxel"))


@pytest.mark.parametrize("rank", [1, 2])
def test_a_small_variance_group_flips_the_residuals_of_a_weighted_fit(rank):
    rng, groups = np.random.default_rng(0), np.arange(20) % 5 == 0
    design = np.column_stack([np.ones(20), rng.normal(size=(20, 2)), groups])
    data = rng.normal(size=(20, 60)) * (1 + 2 * groups[:, None]) + design @ np.ones((4, 60))
    contrast, nuisance = last(rank, design), design[:, :-rank]
    shuffling, draws, found = null_of(fb.fit(data, design, contrast, variance_groups=groups))
    assert shuffling.null.nuisance == "weighted"
    errors, room = residual(data, design), 1 - np.diag(design @ np.linalg.pinv(design))
    squares = np.sum(errors**2 / np.sum(errors**2, axis=0), axis=1)
    low = stats.chi2.ppf(0.16, 60 * np.bincount(groups, room))
    root = np.sqrt(low / np.bincount(groups, squares))[1 * groups, None]
    left = residual(root * data, root * nuisance) / root
    maps = [naive.welch(d[:, None] * left, design, contrast, 1 * groups) for d in draws]
    np.testing.assert_allclose(found, [np.abs(maps).max(axis=1)] * 2, rtol=3e-4)


def test_a_few_columns_need_less_evidence_of_skew():
    def share_resampled(draw):
        kinds = [fb.fit(draw(size=(20, 5))).shuffles([0]).null.kind for _ in range(40)]
        return kinds.count("bootstrap") / 40

    rng = np.random.default_rng(0)
    assert share_resampled(rng.exponential) > 0.8
    assert share_resampled(rng.normal) <= 0.1


def test_skewed_data_are_refused_with_variance_groups():
    data, table = np.random.default_rng(0).lognormal(size=(40, 500)), {"g": [*"abbb" * 10]}
    model = fb.fit(data, "g", table=table, variance_groups="g")
    with pytest.raises(fb.InputError, match="Leave variance_groups out"):
        fb.permute(model)
    assert "sign flips" in str(fb.permute(model, shuffle="flip", n_resamples=20))


def test_flips_of_the_whole_design_are_refused_where_blocks_would_leak():
    table = {"group": [*"aaaaab", *"abbbbb"], "site": [*"xxxxxx", *"yyyyyy"]}
    data = np.random.default_rng(0).normal(size=(12, 5))
    model = fb.fit(data, "group", table=table, blocks="site", variance_groups="group")
    for shuffle in ("auto", "flip"):
        with pytest.raises(fb.InputError, match="Add the blocks to the design"):
            fb.permute(model, shuffle=shuffle)


def test_a_family_that_flips_keeps_the_blocks_differences():
    """The groups are equal in size, and so look balanced, but they are not within sites."""
    rng, site = np.random.default_rng(0), np.arange(40) // 20
    table = {"group": [*"a" * 16, *"b" * 20, *"a" * 4], "site": site}
    sites = rng.normal(size=(40, 100)) + 3 * site[:, None] * rng.normal(size=100)
    noisy = rng.normal(size=(40, 100)) * np.where(np.array(table["group"]) == "a", 4, 1)[:, None]
    models = {
        name: fb.fit(data, "group", table=table, blocks="site")
        for name, data in (("sites", sites), ("noisy", noisy))
    }
    result = fb.permute_jointly(models, n_resamples=200)["sites"]
    assert "sign flips" in str(result)
    assert not result.survivors().any()


def test_a_tiny_group_that_is_noisy_in_a_scattered_region_gets_that_variance():
    table, found = {"g": [*"a" * 3, *"b" * 17]}, []
    for sd in (1, 3):
        data = np.random.default_rng(0).normal(size=(20, 2000))
        data[:3, ::10] *= sd
        model = fb.fit(data, "g", table=table, variance_groups="g")
        weights = group_weights(model._sample, model.exchangeability.variance_groups)
        found.append(weights[-1] / weights[0])
    assert found == pytest.approx([1.2, 9], rel=0.25)


@pytest.mark.parametrize(("sd", "kind"), [(1, "permutations"), (1.5, "flips")])
def test_the_noise_is_checked_within_variance_groups(sd, kind):
    table = {"group": [*"a" * 15, *"b" * 45], "site": [*"xyz" * 20]}
    data = np.random.default_rng(0).normal(size=(60, 200)) * np.tile([1, 2, 3], 20)[:, None]
    data[:15] *= sd
    options = {"table": table, "blocks": "site", "variance_groups": "site"}
    assert fb.fit(data, "group + site", "group", **options).shuffles([0]).null.kind == kind


def mixed_anova(data, **options):
    subject, visit = np.divmod(np.arange(len(data)), 3)
    table = {
        "participant_id": subject,
        "group": np.where(subject < 6, "a", "b"),
        "time": np.array([*"uvw"])[visit],
        "site": np.where(subject % 20 < 5, "x", "y"),
    }
    return fb.fit(data, "group * time + participant_id", table=table, **options)


def test_visits_as_variance_groups_leave_the_subjects_means_in_one_group():
    data = np.random.default_rng(0).normal(size=(71, 50))  # The last subject lacks a visit.
    plain, welch = mixed_anova(data), mixed_anova(data, variance_groups="time")
    np.testing.assert_allclose(welch.estimate(0).stat, plain.estimate(0).stat)


def test_a_mixed_anova_is_resampled_only_without_variance_groups_and_uneven_blocks():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(72, 300))
    means = data + np.repeat(3 * rng.lognormal(size=(24, 300)), 3, axis=0)
    assert mixed_anova(means).shuffles([0, 1, 2]).null.kind == "bootstrap"
    with pytest.raises(fb.InputError, match="Leave variance_groups out"):
        fb.permute(mixed_anova(means, variance_groups="time"))
    data[2::3] += 3 * rng.lognormal(size=(24, 300))
    assert mixed_anova(data, blocks="site").shuffles([1, 2]).null.kind == "bootstrap"
    assert mixed_anova(data, blocks="site").shuffles([0, 1, 2]).null.kind == "flips"
    with pytest.raises(fb.InputError, match="Add the blocks to the design"):
        fb.permute(mixed_anova(rng.normal(size=(72, 9)), blocks="site", variance_groups="time"))


@pytest.fixture
def visits():
    """Five patients and seven controls at three visits, in no order."""
    subject = np.arange(36) // 3
    rng = np.random.default_rng(3)
    data = rng.normal(size=(36, 30)) + 3 * rng.normal(size=(12, 30))[subject]
    table = pd.DataFrame({"participant_id": subject, "group": np.where(subject < 5, "p", "c")})
    order = rng.permutation(36)
    return data.reshape(12, 3, 30), data[order], table.assign(time=[*"uvw"] * 12).iloc[order]


def test_one_call_gives_a_whole_mixed_anova(visits):
    cells, data, table = visits
    model = fb.fit(data, "group * time + participant_id", table=table)
    result = fb.permute(model, n_resamples=200)
    assert result.contrasts == ["group", "time", "group:time"]
    assert set(result.options["schemes"].values()) == {"sign flips of whole subjects"}
    means = cells.mean(axis=1)
    expected = stats.ttest_ind(means[:5], means[5:]).statistic
    np.testing.assert_allclose(result.values("stat", "group"), expected)
    profiles = cells - means[:, None]
    patients, controls = profiles[:5].mean(axis=0), profiles[5:].mean(axis=0)
    squares = np.sum((profiles[:5] - patients) ** 2, (0, 1)) + np.sum(
        (profiles[5:] - controls) ** 2, (0, 1)
    )
    for name, effect in (("time", patients + controls), ("group:time", patients - controls)):
        expected = np.sum(effect**2, axis=0) / (1 / 5 + 1 / 7) / 2 / (squares / 20)
        np.testing.assert_allclose(result.values("stat", name), expected)
    alone = fb.permute(model, family="contrast", n_resamples=1000, shuffle="permute")
    two_samples = fb.fit(means, "group", table={"group": [*"pppppccccccc"]})
    exact = fb.permute(two_samples, n_resamples=1000, shuffle="permute")
    np.testing.assert_allclose(alone.values("p_fwe_voxel", "group"), exact.values("p_fwe_voxel"))
    assert fb.correct(model).contrasts == result.contrasts
    assert fb.posterior(model, n_resamples=20).contrasts == ["group"]


def test_a_subjects_flip_is_the_same_in_both_strata(visits):
    _, data, table = visits
    model = fb.fit(data, "group * time + participant_id", table=table)
    shuffling = model.shuffles([0, 1, 2])
    identity = shuffling.scheme.listed(0, 1)
    for fit in model.shuffled([0, 1, 2], shuffling):
        stat = model.estimate(fit.contrasts[0]).stat
        mirror = stat if fit.kind == "F" else -stat
        np.testing.assert_allclose(
            fit.maps(np.vstack([identity, -identity]))[0], [stat, mirror], 1e-3
        )


@pytest.mark.parametrize("formula", ["group * time", "time + group:time + participant_id"])
def test_each_subject_gives_one_estimate_of_a_contrast_within_subjects(visits, formula):
    cells, data, table = visits
    table = table.assign(time=table.time.map({"u": 0, "v": 1, "w": 2}))
    model = fb.fit(data, formula, "group:time", table=table)
    reduced, position = model.independent(0)
    slopes = (cells[:, 2] - cells[:, 0]) / 2
    estimate = reduced.estimate(position)
    assert estimate.df == (10,)
    np.testing.assert_allclose(estimate.stat, stats.ttest_ind(slopes[:5], slopes[5:])[0], atol=1e-5)
    np.testing.assert_allclose(estimate.effect, model.estimate(0).effect, atol=1e-6)


def test_a_parametric_test_fits_the_blocks():
    rng, site = np.random.default_rng(0), np.arange(24) % 3
    x, data = rng.normal(size=24) + site, rng.normal(size=(24, 5)) + 4 * site[:, None]
    reduced, position = fb.fit(data, "x", table={"x": x}, blocks=site).independent(0)
    expected = naive.ols(data, np.column_stack([x, np.eye(3)[site]]), [1, 0, 0, 0])
    np.testing.assert_allclose(reduced.estimate(position).stat, expected, atol=1e-5)
