"""Studies whose subjects are unnamed, are fitted too closely, or do not differ."""

import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb

SUBJECT, VISIT = np.divmod(np.arange(60), 5)
DUMMIES = np.eye(12)[SUBJECT]


def visits(slope_sd):
    rng = np.random.default_rng(0)
    means, slopes = rng.normal(size=(2, 12, 100))[:, SUBJECT]
    return rng.normal(size=(60, 100)) + means + slope_sd * slopes * VISIT[:, None]


def slope(data, columns=DUMMIES, **options):
    design = np.column_stack([VISIT, columns])
    return fb.fit(data, design, np.eye(design.shape[1])[0], **options)


def p_values(model):
    permuted = fb.permute(model, n_resamples=40, rng=0)
    return permuted.values("p_fwe_voxel"), fb.correct(model).values("p_uncorrected")


@pytest.mark.parametrize(
    ("columns", "options"),
    [(DUMMIES, {}), (DUMMIES, {"blocks": SUBJECT}), (np.c_[np.ones(60), DUMMIES[:, 1:]], {})],
)
def test_dummy_columns_are_subjects_if_the_effect_differs_between_them(columns, options):
    model = slope(data := visits(0.5), columns, **options)
    assert "taken as subjects" in str(model)
    np.testing.assert_allclose(p_values(model), p_values(slope(data, subjects=SUBJECT)), rtol=1e-4)


def test_dummy_columns_keep_the_textbooks_test_if_it_holds_or_is_asked_for():
    for model in slope(visits(0)), slope(visits(1), subjects="none"):
        assert fb.correct(model).df(0) == (47,)


def test_dummy_columns_that_are_tested_too_could_be_sites():
    with pytest.raises(fb.InputError, match="subjects='none'"):
        fb.fit(visits(1), np.c_[VISIT, DUMMIES], {"slope": np.eye(13)[0], "mean": np.arange(13)})


def test_a_matrix_that_fits_each_subjects_effect_leaves_nothing_to_flip():
    design = np.hstack([DUMMIES, DUMMIES * (VISIT - 2)[:, None]])
    model = fb.fit(visits(1), design, np.repeat([0, 1], 12), subjects=SUBJECT)
    with pytest.raises(fb.InputError, match="each subject's own effect"):
        fb.permute(model)


@pytest.mark.parametrize("formula", ["group * visit", "group * visit + participant_id"])
def test_rounding_is_no_effect_where_all_subjects_have_the_same_values(formula):
    table = pd.DataFrame({"participant_id": SUBJECT, "visit": VISIT, "group": SUBJECT < 5})
    data = visits(1)
    data[:, :50] = data[VISIT, :50]
    model = fb.fit(data, formula, ["group", "group:visit"], table=table)
    for result in fb.correct(model), fb.posterior(model, n_resamples=40):
        for contrast in (0, 1):
            assert not result.values("stat", contrast)[:50].any()
            assert not result.survivors(contrast=contrast)[:50].any()


def test_the_interval_at_the_peak_of_skewed_data_covers_its_effect():
    covered = 0
    for seed in range(6):
        data = np.random.default_rng(seed).exponential(size=(18, 200)) + 29
        values = fb.posterior(fb.fit(data), n_resamples=40, rng=0).values
        peak = values("stat").argmax()
        covered += values("posterior_lower")[peak] < 30 < values("posterior_upper")[peak]
    assert covered >= 5
