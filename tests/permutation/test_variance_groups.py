"""What is reported beside Welch's v and G, where the contrast does not just compare the groups."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.oneway import anova_oneway

import fwerbayes as fb

N = 96
TABLE = pd.DataFrame(
    {
        "group": np.repeat([*"pq"], N // 2),
        "arm": np.repeat([*"abcd"], N // 4),
        "site": [*"stuvwxyz" * (N // 8)],
        "age": np.cos(np.arange(N) ** 2),
    }
)


def fitted(formula, contrast, groups, width=4000):
    sd = np.array([1, 3])[pd.factorize(TABLE[groups])[0] % 2, None]
    data = sd * np.random.default_rng(0).normal(size=(N, width))
    options = {"table": TABLE, "variance_groups": groups, "subjects": "none"}
    return data, fb.fit(data, formula, contrast, **options)


@pytest.mark.parametrize(
    "design",
    [
        ("group + site", "group", "site"),
        ("group + age", "age", "group"),
        ("arm", "a - b", "arm"),
        ("arm + site", "arm", "site"),
    ],
)
def test_z_standard_errors_and_parametric_p_values_are_calibrated(design):
    model = fitted(*design)[1]
    shuffled, parametric = fb.permute(model, n_resamples=2), fb.correct(model)
    assert 0.03 < np.mean(parametric.values("p_uncorrected") < 0.05) < 0.06
    assert shuffled.values("z").std() == pytest.approx(1, abs=0.05)
    if shuffled.kind(0) == "t":
        error = np.sqrt(np.mean(shuffled.values("standard_error") ** 2))
        assert error == pytest.approx(shuffled.values("effect").std(), rel=0.04)


def test_two_of_four_groups_and_all_four_give_welchs_tests():
    data, model = fitted("arm", ["a - b", "arm"], "arm", 3)
    arms, (t, f) = np.split(data, 4), (model.estimate(i) for i in range(2))
    expected = stats.ttest_ind(*arms[:2], equal_var=False)
    np.testing.assert_allclose(t.parametric.stat, expected.statistic, rtol=1e-6)
    np.testing.assert_allclose(t.element_df, expected.df, rtol=1e-6)
    expected = anova_oneway([arm[:, 0] for arm in arms], use_var="unequal")
    found = f.stat[0], f.parametric.stat[0], f.element_df[0]
    np.testing.assert_allclose(found, [*2 * [expected.statistic], expected.df[1]], rtol=1e-6)


def test_a_group_that_is_constant_costs_no_digits():
    data = np.random.default_rng(0).normal(size=(N, 50)) * (np.arange(N) < N // 2)[:, None]
    model = fb.fit(data, "group", "p - q", table=TABLE, variance_groups="group", screen=False)
    expected = stats.ttest_1samp(data[: N // 2], 0).statistic
    np.testing.assert_allclose(model.estimate(0).stat, expected, rtol=2e-5)
