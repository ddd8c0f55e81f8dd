import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from fwerbayes.distributions import quantile, to_z, upper_tail

PEERS = {"z": stats.norm, "t": stats.t, "F": stats.f, "chi2": stats.chi2}
CASES = [("z", ()), ("t", (1,)), ("t", (12.5,)), ("t", (999,)), ("F", (1, 9)), ("F", (3, 40))]
CASES += [("F", (30, 5000)), ("chi2", (1,)), ("chi2", (40,))]


def log_tail_by_integration(stat, kind, df, upper=True):
    """Integrates the density over log(statistic), relative to its value at `stat`."""
    density, direction = PEERS[kind](*df).logpdf, 1 if upper else -1

    def log_ratio(s):
        return density(stat * np.exp(direction * s)) + direction * s - density(stat)

    scale = -1e-6 / log_ratio(1e-6)
    area = integrate.quad(lambda s: np.exp(log_ratio(s * scale)), 0, 50)[0] * scale
    return density(stat) + np.log(stat * area)


@pytest.mark.parametrize(("kind", "df"), CASES)
def test_tails_and_quantiles_equal_scipys(kind, df):
    p = np.array([1e-7, 1e-3, 0.05, 0.4, 0.7, 0.999])
    stat = PEERS[kind].isf(p, *df)
    np.testing.assert_allclose(quantile(p, kind, df), stat, rtol=1e-7)
    np.testing.assert_allclose(upper_tail(stat, kind, df), p, rtol=1e-7)
    np.testing.assert_allclose(to_z(stat, kind, df), stats.norm.isf(p), rtol=1e-7)


@pytest.mark.parametrize(("kind", "df"), CASES)
def test_quantiles_invert_tiny_tails(kind, df):
    p = np.array([1e-100, 1e-30, 1e-17])
    np.testing.assert_allclose(upper_tail(quantile(p, kind, df), kind, df), p, rtol=1e-9)


@pytest.mark.parametrize(
    ("stat", "kind", "df", "upper"),
    [
        (40, "t", (20,), True),
        (40, "t", (100_000,), True),
        (4500, "t", (15,), True),
        (4500, "t", (999,), True),
        (1e5, "F", (3, 400), True),
        (600, "F", (4, 100_000), True),
        (1e-9, "F", (90, 40), False),
        (5000, "chi2", (4,), True),
        (9000, "chi2", (3000,), True),
        (1e-3, "chi2", (300,), False),
    ],
)
def test_z_is_accurate_where_the_tail_underflows(stat, kind, df, upper):
    z = to_z(stat, kind, df)
    expected = log_tail_by_integration(stat, kind, df, upper)
    assert special.log_ndtr(-z if upper else z) == pytest.approx(expected, rel=1e-8)


@given(st.sampled_from(CASES[1:]), st.lists(st.floats(allow_nan=False), min_size=2, max_size=9))
def test_z_is_finite_and_keeps_the_order(case, values):
    z = to_z(np.sort(values), *case)
    assert np.isfinite(z).all()
    assert (np.diff(z) >= -1e-12).all()


def test_degrees_of_freedom_broadcast_and_nan_stays():
    z = to_z([[-4500.0], [np.nan], [0.0]], "t", (np.array([10, 1000]),))
    np.testing.assert_array_equal(z[0], [-to_z(4500, "t", (10,)), -to_z(4500, "t", (1000,))])
    assert np.isnan(z[1]).all() and not z[2].any()
