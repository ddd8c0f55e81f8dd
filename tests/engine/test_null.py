import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fwerbayes import InputError
from fwerbayes.resampling import NullDistribution

entries = st.lists(st.integers(-20, 20), min_size=1, max_size=120)


@given(entries, st.integers(-20, 20))
def test_p_is_the_share_at_or_above_and_never_zero(values, statistic):
    expected = max(sum(value >= statistic for value in values), 1) / len(values)
    assert NullDistribution(values).pvalues(statistic) == expected


@given(entries, st.sampled_from([0.01, 0.05, 0.1, 0.5]))
def test_exactly_what_is_above_the_threshold_is_significant(values, alpha):
    null, statistics = NullDistribution(values), np.arange(-21, 22, 0.5)
    np.testing.assert_array_equal(
        null.pvalues(statistics) <= alpha, statistics > null.threshold(alpha)
    )


@pytest.mark.parametrize("scale", [1e-12, 1.0, -1.0, 1e12])
def test_rounding_does_not_break_a_tie(scale):
    values = scale * np.array([1, 1 - 3e-7, 1 + 3e-7, 0.999, 1.001])
    assert NullDistribution(values).pvalue == 4 / 5


def test_a_family_is_judged_by_its_maxima():
    null = NullDistribution([[3, 1], [0, 2], [0, 0], [np.inf, 0]])
    assert null.pvalues([3, 1, np.inf]).tolist() == [0.5, 0.75, 0.25]


def test_nan_is_never_significant():
    assert np.isnan(NullDistribution(np.arange(100)).pvalues(np.nan))
    with pytest.raises(InputError, match="NaN"):
        NullDistribution([1, np.nan])


@pytest.mark.parametrize("hits", [0, 7, 99])
def test_the_interval_is_clopper_pearsons(hits):
    values = [1] + [2] * hits + [0] * (99 - hits)
    expected = stats.binomtest(hits, 99).proportion_ci()
    np.testing.assert_allclose(NullDistribution(values).interval(), expected, atol=1e-9)
    exact = NullDistribution(values, exhaustive=True)
    assert exact.interval() == (exact.pvalue, exact.pvalue)
    assert exact.monte_carlo_error(0.05) == 0
