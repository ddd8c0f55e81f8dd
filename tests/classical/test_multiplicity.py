import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

import fwerbayes as fb

METHODS = ("bonferroni", "sidak", "holm", "fdr_bh", "fdr_by")
P_VALUES = st.lists(st.floats(0, 1) | st.sampled_from([0.01, 0.05]), min_size=1, max_size=40)


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("method", METHODS)
def test_adjusted_p_equals_statsmodels(method):
    rng = np.random.default_rng(0)
    for p in ([0.3], [0, 1, 0.01, 0.01], rng.random(500) ** 8, rng.random(60).round(1)):
        np.testing.assert_allclose(fb.adjust(p, method), multipletests(p, method=method)[1])


@given(P_VALUES)
def test_the_methods_are_ordered_and_keep_the_order(p):
    found = {method: fb.adjust(np.sort(p), method) for method in METHODS}
    assert all((np.diff(adjusted) >= 0).all() for adjusted in found.values())
    pairs = [("fdr_bh", "holm"), ("holm", "bonferroni"), ("sidak", "bonferroni")]
    for smaller, larger in [*pairs, ("fdr_bh", "fdr_by")]:
        assert (found[smaller] <= found[larger] * (1 + 1e-12) + 1e-300).all()


def test_benjamini_hochberg_steps_up():
    assert (fb.adjust([0.02, 0.04], "bh") <= 0.05).all()
    assert (fb.adjust([0.005, 0.1, 0.2, 0.5], "bh") <= 0.05).sum() == 1


def test_the_shape_is_kept_and_missing_values_are_not_tests():
    p = np.array([[0.01, np.nan], [0.2, 1e-300]])
    np.testing.assert_allclose(fb.adjust(p, "bonferroni"), [[0.03, np.nan], [0.6, 3e-300]])
    assert fb.adjust(p, "sidak")[1, 1] == pytest.approx(3e-300, abs=0)
    masked = np.ma.masked_array([0.01, 0.0, 0.2], [False, True, False])
    np.testing.assert_allclose(fb.adjust(masked, "bonferroni"), [0.02, np.nan, 0.4])
    assert fb.adjust([], "bh").shape == (0,)
    assert p[0, 0] == 0.01


@pytest.mark.parametrize(
    ("p", "method", "message"),
    [([0.1, 3.1], "holm", "3.1"), (["a"], "bh", "numbers"), ([0.1], "fdr", "'bh'")],
)
def test_bad_input_is_refused(p, method, message):
    with pytest.raises(fb.InputError, match=message):
        fb.adjust(p, method)
