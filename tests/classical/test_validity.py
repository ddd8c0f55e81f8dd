"""`correct` where its assumptions fail. Long runs are in validation/."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, stats

import fwerbayes as fb
from fwerbayes.classical import RandomField, resel_counts
from fwerbayes.classical.validity.levels import equivalent_f
from fwerbayes.provenance import NotNormal, SandwichTest, UnequalNoise, facts_of

ADJUSTMENTS = (NotNormal, SandwichTest, UnequalNoise)
GROUP = np.repeat([1, 0], [15, 45])


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def against(regressor, data, **options):
    design = np.c_[regressor, np.ones(len(data))]
    return fb.fit(data, design, [1, 0], **options)


def adjustments(result):
    return [type(fact) for fact in result.facts if isinstance(fact, ADJUSTMENTS)]


def inflation(result, level=0.001):
    """How many times too often the elements' p-values reach a level."""
    return np.mean(result.values("p_uncorrected") <= level) / level


def visits(data, formula="C(visit) + participant_id"):
    subject, visit = np.indices(data.shape[:2]).reshape(2, -1)
    table = pd.DataFrame({"participant_id": [f"sub-{s}" for s in subject], "visit": visit})
    return fb.fit(data.reshape(len(table), -1), formula, "C(visit)", table=table)


@pytest.mark.parametrize(
    ("regressor", "n_elements"),
    [*product([GROUP, np.arange(6) % 2], [1, 5, 3000]), (np.exp(noise(25)), 3000)],
)
def test_normal_noise_keeps_the_textbooks_p_values(regressor, n_elements):
    data = noise(len(regressor), n_elements + 1)[:, 1:] + np.outer(regressor, noise(n_elements))
    result = fb.correct(against(regressor, data))
    expected = stats.pearsonr(regressor[:, None].astype(float), data, axis=0).pvalue
    np.testing.assert_allclose(result.values("p_uncorrected"), expected, rtol=1e-6)
    assert not adjustments(result)


@pytest.mark.parametrize(("n", "rank"), [(12, 1), (30, 2), (210, 2)])
def test_the_tail_under_unequal_levels_is_that_of_simulated_noise(n, rank):
    basis = np.linalg.qr(np.c_[np.ones(n), noise(n, 3)])[0]
    tested = basis[:, 1 : 1 + rank]
    levels = 0.3 + n * tested[:, 0] ** 2
    errors = np.random.default_rng(1).normal(size=(40_000, n)) * np.sqrt(levels)
    residual = np.sum(errors**2, axis=1) - np.sum((errors @ basis) ** 2, axis=1)
    f = np.sum((errors @ tested) ** 2, axis=1) / rank / (residual / (n - 4))
    tails = np.array([0.1, 0.02, 0.005])
    equivalent = equivalent_f(np.quantile(f, 1 - tails), tested, basis, levels)
    ratios = stats.f.sf(equivalent, rank, n - 4) / tails
    # With many observations the tail is approximated, on the safe side.
    assert ratios.min() > 0.85 and ratios.max() < (1.2 if n < 200 else 1.5)


@pytest.mark.parametrize("alternative", ["two-sided", "less"])
def test_a_noisy_small_group_raises_the_thresholds_of_the_ordinary_t(alternative):
    data = noise(60, 40_000) * (1 + 0.5 * GROUP[:, None])
    assert inflation(fb.correct(against(GROUP, data), alternative=alternative)) < 1.4
    data[:, :500] -= 2.2 * GROUP[:, None]
    result = fb.correct(against(GROUP, data), alternative=alternative)
    t = stats.ttest_ind(data[:15], data[15:]).statistic
    np.testing.assert_allclose(result.values("stat"), t, rtol=1e-8)
    again = fb.correct(result.values("z"), kind="z", alternative=alternative)
    np.testing.assert_allclose(again.values("p_fwe_peak"), result.values("p_fwe_peak"), rtol=1e-4)
    assert adjustments(result) == [UnequalNoise] and "noise level" in repr(result)
    for name in "fwe_peak", "fwe_holm", "fdr_bh":
        passing = (-t if alternative == "less" else abs(t)) >= result.values(
            f"threshold_{name.removeprefix('fwe_')}"
        ) * (1 - 1e-9)
        assert passing.sum() > 100
        np.testing.assert_array_equal(result.survivors(f"p_{name}"), passing)


def test_an_offset_that_all_elements_share_does_not_hide_a_noisy_group():
    group = np.repeat([1, 0], [4, 30])
    offsets = 2 * noise(34, 1) * (1 - group[:, None])
    data = (noise(34, 501)[:, 1:] + offsets) * (1 + 0.5 * group[:, None])
    assert adjustments(fb.correct(against(group, data))) == [UnequalNoise]


def test_variances_that_differ_in_some_places_get_welchs_statistic():
    data = noise(60, 40_000)
    data[:15, :4000] *= 2
    result = fb.correct(against(GROUP, data))
    welch = stats.ttest_ind(data[:15], data[15:], equal_var=False).statistic
    np.testing.assert_allclose(result.values("stat"), welch, rtol=1e-4)
    assert 14 < facts_of(result.facts, SandwichTest)[0].df < 24 and inflation(result) < 1.4


@pytest.mark.parametrize(("sizes", "sd"), [((7, 23), 1), ((3, 17), 3)])
def test_variance_groups_hold_far_into_the_tail(sizes, sd):
    group = np.repeat([1, 0], sizes)
    data = noise(sum(sizes), 100_000) * np.where(group, sd, 1)[:, None]
    assert inflation(fb.correct(against(group, data, variance_groups=group)), 1e-4) < 1.6


def test_spherical_visits_keep_the_repeated_measures_anova():
    data = noise(12, 4, 500) + 3 * noise(12, 1, 500)
    within = data - data.mean(axis=1, keepdims=True)
    means = within.mean(axis=0)
    f = 12 * np.sum(means**2, axis=0) / 3 / (np.sum((within - means) ** 2, axis=(0, 1)) / 33)
    result = fb.correct(visits(data))
    np.testing.assert_allclose(result.values("p_uncorrected"), stats.f.sf(f, 3, 33), rtol=1e-5)


@pytest.mark.parametrize("share", [1, 0.03])
def test_slopes_that_differ_by_subject_get_hotellings_test(share):
    slopes = np.random.default_rng(1).normal(size=(12, 1, 1000)) * (np.arange(1000) < 1000 * share)
    data = noise(12, 4, 1000) + 2 * slopes * np.arange(4)[:, None]
    changes = np.diff(data, axis=1).transpose(2, 1, 0)
    squares = [12 * c.mean(axis=1) @ np.linalg.solve(np.cov(c), c.mean(axis=1)) for c in changes]
    result = fb.correct(visits(data))
    expected = stats.f.sf(np.array(squares) * 9 / 33, 3, 9)
    np.testing.assert_allclose(result.values("p_uncorrected"), expected, rtol=1e-3)
    assert "12 subjects" in repr(result)


def test_subjects_of_unequal_noise_are_not_taken_for_skew():
    slopes = np.random.default_rng(1).normal(size=(12, 1, 1000))
    data = (noise(12, 4, 1000) + slopes * np.arange(4)[:, None]) * np.geomspace(1, 6, 12)[
        :, None, None
    ]
    assert adjustments(fb.correct(visits(data))) == [SandwichTest]
    assert not adjustments(fb.correct(fb.fit(data[:, 0])))


def test_skew_of_both_signs_is_seen_in_subjects_slopes():
    slopes = (np.random.default_rng(1).gamma(2, size=(30, 1, 1000)) - 2) * (-1) ** np.arange(1000)
    with pytest.raises(fb.NoParametricTest, match="far from normal"):
        fb.correct(visits(noise(30, 4, 1000) + slopes * np.arange(4)[:, None]))


def test_mild_skew_is_allowed_for_and_only_on_its_own_side():
    data = np.random.default_rng(0).gamma(40, size=(20, 100_000)) - 40
    assert np.mean(stats.ttest_1samp(data, 0, alternative="less").pvalue < 1e-3) > 1.5e-3
    model = fb.fit(data[:, :20_000])
    assert not adjustments(fb.correct(model, alternative="greater"))
    result = fb.correct(model, alternative="less", roi=np.arange(20_000) < 100)
    assert adjustments(result) == [NotNormal]
    threshold = result.values("threshold_peak")
    assert np.mean(stats.ttest_1samp(data, 0).statistic < -threshold) < 1.3 * 0.05 / 100


def refused_models():
    rng = np.random.default_rng(0)
    lesions = (rng.random((60, 1000)) < 0.15).astype(float)
    yield lambda: against(rng.lognormal(size=60), lesions)
    yield lambda: fb.fit(rng.gamma(4, size=(60, 1000)) - 4)
    yield lambda: visits(noise(3, 5, 1000) + 3 * noise(3, 1, 1000) * np.arange(5)[:, None])


@pytest.mark.parametrize("model", list(refused_models()))
def test_what_no_parametric_test_can_hold_is_refused(model):
    with pytest.raises(fb.NoParametricTest, match="Use permute"):
        fb.correct(model())


def test_the_real_studies_are_not_refused(reference):
    folder = reference / "neuro" / "wager30"
    images, mask = sorted(folder.glob("con_*.img")), folder / "mask.img"
    assert not adjustments(fb.correct(fb.fit(images, mask=mask)))
    for score in pd.read_csv(folder / "behaviour.txt", sep=r"\s+").select_dtypes(float).T.values:
        model = fb.fit(images, np.c_[np.ones(30), score - score.mean()], [0, 1], mask=mask)
        np.testing.assert_allclose(fb.correct(model).values("stat"), model.estimate(0).stat)


def test_a_small_group_in_few_columns_needs_less_evidence_of_its_noise():
    group, data = np.arange(34) < 4, noise(34, 3)
    for rows, sd in (group, 1.5), (~group, 1):
        data[rows] = sd * stats.zscore(data[rows], ddof=1)
    assert adjustments(fb.correct(against(group, data))) == [UnequalNoise]


def test_one_column_with_a_small_noisy_group_gets_welchs_p():
    group, data = np.arange(34) < 4, noise(34, 1)
    for rows, sd in (group, 1.4), (~group, 1):
        data[rows] = sd * stats.zscore(data[rows], ddof=1)
    data[group] += 2
    welch = stats.ttest_ind(data[group], data[~group], equal_var=False).pvalue
    found = fb.correct(against(group, data)).values("p_uncorrected")
    np.testing.assert_allclose(found, welch, rtol=0.25)


def test_no_p_value_depends_on_alpha():
    model = against(np.arange(34) < 4, np.random.default_rng(0).standard_t(5, (34, 1000)))
    first, second = (fb.correct(model, alpha=alpha) for alpha in (0.001, 0.4))
    assert adjustments(first)
    np.testing.assert_array_equal(first.values("p_fwe_peak"), second.values("p_fwe_peak"))


@pytest.mark.parametrize("fwhm", [6, 12, 20])
def test_a_mask_full_of_holes_keeps_its_level(fwhm):
    rng = np.random.default_rng(0)
    mask = rng.random((48, 48)) < 0.85
    sigma = fwhm / np.sqrt(8 * np.log(2))
    fields = ndimage.gaussian_filter(rng.normal(size=(400, 96, 96)), (0, sigma, sigma), mode="wrap")
    maxima = (fields / fields.std())[:, :48, :48][:, mask].max(axis=1)
    resels = resel_counts(mask[..., None], np.full(3, fwhm))
    assert np.mean(maxima > RandomField("z", (), resels).threshold(0.05)) < 0.075


def test_the_scores_of_each_are_one_family():
    table = pd.DataFrame(noise(20, 4), columns=[*"abcd"])
    data = np.random.default_rng(1).normal(size=(20, 50))
    data[:, :20] += table[["a"]].to_numpy()
    model = fb.fit(data, "1", table=table, each=[*"abcd"])
    together, apart = fb.correct(model), fb.correct(model, family="contrast")
    np.testing.assert_array_equal(together.values("p_uncorrected"), apart.values("p_uncorrected"))
    expected = np.minimum(200 * apart.values("p_uncorrected"), 1)
    np.testing.assert_allclose(together.values("p_fwe_peak"), expected)
    passing = np.abs(together.values("stat")) >= together.values("threshold_peak")
    assert 0 < passing.sum() < apart.survivors().sum() and "all 4 contrasts" in repr(together)
    np.testing.assert_array_equal(together.survivors(), passing)
