import itertools

import numpy as np
import pytest
from scipy import stats

from fwerbayes import InputError
from fwerbayes.resampling import ALTERNATIVES, max_statistic_test, permutation_test

rng = np.random.default_rng(0)
X, Y, Z = rng.normal(1, 1, 5).round(1), rng.normal(size=4).round(1), rng.normal(size=2).round(1)


def difference(x, y):
    return x.mean(axis=0) - y.mean(axis=0)


@pytest.mark.parametrize("alternative", ALTERNATIVES)
@pytest.mark.parametrize(
    ("data", "statistic", "kind"),
    [
        ((X, Y), difference, "independent"),
        ((X[:3], Y[:3], Z), lambda *groups: np.var([g.mean() for g in groups]), "independent"),
        ((np.r_[X, Y],), lambda x: x.mean(), "samples"),
    ],
)
def test_exact_p_values_equal_scipys(data, statistic, kind, alternative):
    ours = permutation_test(data, statistic, alternative=alternative)
    theirs = stats.permutation_test(data, statistic, permutation_type=kind, alternative=alternative)
    assert ours.pvalue == pytest.approx(theirs.pvalue, abs=1e-12)
    assert ours.null_distribution[0] == ours.statistic == pytest.approx(theirs.statistic)
    np.testing.assert_allclose(
        np.sort(ours.null_distribution), np.sort(theirs.null_distribution), atol=1e-12
    )


def test_ties_in_float32_data_count():
    x, y = np.array([1, 2, 3, 7, 6]), np.array([4, 5, 3, 2, 1, 3])
    tenths = [(sample / 10).astype(np.float32) for sample in (x, y)]
    rounded = permutation_test(tenths, lambda x, y: float(difference(x, y)))
    assert rounded.pvalue == permutation_test((x, y), difference).pvalue


def test_family_wise_p_values_by_definition():
    data = np.random.default_rng(1).normal(0.8, 1, (6, 9))
    signs = np.array(list(itertools.product((1, -1), repeat=6)))
    maxima = np.abs(stats.ttest_1samp(signs[:, :, None] * data, 0, axis=1).statistic).max(axis=1)
    result = max_statistic_test((data,), lambda x: stats.ttest_1samp(x, 0))
    expected = (maxima[:, None] >= np.abs(result.statistic) - 1e-9).mean(axis=0)
    np.testing.assert_array_equal(result.pvalue, expected)


def test_an_edited_statistic_is_another_analysis(tmp_path):
    first = permutation_test((X, Y), lambda x, y: x.mean(), checkpoint=tmp_path)
    again = permutation_test((X, Y), lambda x, y: x.mean(), checkpoint=tmp_path)
    np.testing.assert_array_equal(again.null_distribution, first.null_distribution)
    with pytest.raises(InputError, match="another analysis"):
        permutation_test((X, Y), lambda x, y: np.median(x), checkpoint=tmp_path)


@pytest.mark.parametrize(
    ("data", "statistic", "options", "message"),
    [
        ((X, []), difference, {}, "empty"),
        ([1.0, 2.0], np.mean, {}, "sequence of samples"),
        ((X, Y), "mean", {}, "not a function"),
        ((X, Y), lambda x, y: None, {}, "real numbers"),
        ((X, Y), lambda x, y: x, {}, "max_statistic_test"),
        ((X * np.nan, Y), difference, {}, "NaN"),
        ((X, Y), difference, {"alternative": "both"}, "two-sided"),
        ((X, Y), difference, {"n_resamples": 0}, "n_resamples"),
        ((X, Y), difference, {"workers": 0}, "workers"),
        ((X, Y), difference, {"executor": 4}, "submit"),
        ((X, Y), difference, {"device": "cuda"}, "CPU only"),
        ((X, Y), difference, {"shard": "1/2"}, "checkpoint"),
        ((X, Y), difference, {"shard": "0/2", "checkpoint": "unused"}, "from 1 to n"),
        ((X, Y), difference, {"checkpoint": True}, "path of a folder"),
        ((X, Y), difference, {"checkpoint": "unused", "rng": None}, "Give a seed"),
    ],
)
def test_bad_input_is_named(data, statistic, options, message):
    with pytest.raises(InputError, match=message):
        permutation_test(data, statistic, **options)
