import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

import fwerbayes as fb
from fwerbayes.classical import RandomField, resel_counts
from fwerbayes.classical.densities import ROUGHNESS, densities
from fwerbayes.distributions import quantile

AUDITORY_FWHM = np.array([3.598449, 3.651933, 3.115566])
AUDITORY_RESELS = np.array([8, 68.222072, 615.356905, 1545.286381])
GROUP = RandomField("t", (13,), np.array([1, 52.035898, 491.877855, 1080.612614]))
STATISTICS = [("z", ()), ("t", (4,)), ("t", (30,)), ("F", (1, 12)), ("F", (5, 40)), ("chi2", (2,))]


def test_the_auditory_map_matches_spm(reference):
    path = reference / "neuro" / "spm_auditory" / "spmT_0001.nii.gz"
    result = fb.correct(path, fwhm=3 * AUDITORY_FWHM, alternative="greater")
    assert result.space.n_elements == 70_808
    np.testing.assert_allclose(result.values("resels"), AUDITORY_RESELS, rtol=1e-6)
    assert result.values("threshold_rft") == pytest.approx(5.185854, abs=1e-6)
    assert result.values("threshold_bonferroni") == pytest.approx(5.194575, abs=1e-6)
    assert result.values("threshold_peak") == result.values("threshold_rft")


@pytest.mark.parametrize(
    ("kind", "df", "expected"),
    [
        ("z", (), 4.769559),
        ("t", (84,), 5.185854),
        ("t", (20,), 7.189166),
        ("F", (3, 40), 16.605508),
    ],
)
def test_thresholds_match_spm(kind, df, expected):
    field = RandomField(kind, df, AUDITORY_RESELS)
    assert field.threshold(0.05) == pytest.approx(expected, abs=1e-6)


def test_chi_square_is_the_limit_of_f():
    threshold = RandomField("chi2", (4,), AUDITORY_RESELS).threshold(0.05)
    assert threshold == pytest.approx(34.235, abs=1e-3)
    assert threshold == pytest.approx(
        4 * RandomField("F", (4, 1e9), AUDITORY_RESELS).threshold(0.05)
    )


def test_peak_and_cluster_p_match_spm():
    assert GROUP.threshold(0.05) == pytest.approx(9.3480, abs=1e-4)
    assert quantile(0.05 / 160_902, "t", (13,)) == pytest.approx(8.9749, abs=1e-4)
    assert GROUP.peak_p([7.86, 6.21]).round(4).tolist() == [0.1928, 0.7168]
    # The reference omits the voxels in a resel. Any number from 136.2 to 137.5 gives all three.
    p = GROUP.cluster_p(np.array([201, 144, 120]) / 137, quantile(0.001, "t", (13,)))
    assert p.round(3).tolist() == [0.001, 0.009, 0.021]


def test_cluster_p_matches_fsl(reference):
    folder = reference / "neuro" / "fsl_feat"
    words = (folder / "smoothness").read_text().split()
    stated = dict(zip(words[::2], map(float, words[1::2]), strict=True))
    expected = pd.read_csv(folder / "cluster_zstat1.txt", sep="\t").iloc[0]
    labels = ndimage.label(nib.load(folder / "zstat1.nii.gz").get_fdata() > 2.3, np.ones((3,) * 3))
    extent = np.bincount(labels[0].ravel())[1:].max()
    # FSL counts only the volume, and states the roughness as DLH.
    per_voxel = stated["DLH"] / ROUGHNESS**1.5
    field = RandomField("z", (), np.array([0, 0, 0, stated["VOLUME"] * per_voxel]))
    assert extent == expected["Voxels"]
    assert field.cluster_p(extent * per_voxel, 2.3) == pytest.approx(expected["P"], abs=5e-7)


def test_the_densities_agree_where_the_statistics_do():
    u = np.linspace(0.3, 6, 12)
    close = {"rtol": 1e-5, "atol": 1e-8}
    np.testing.assert_allclose(densities(u, "t", (1e10,)), densities(u, "z", ()), **close)
    np.testing.assert_allclose(densities(u**2, "F", (1, 9)), 2 * densities(u, "t", (9,)), **close)
    np.testing.assert_allclose(densities(u**2, "chi2", (1,)), 2 * densities(u, "z", ()), **close)
    np.testing.assert_allclose(densities(u, "F", (4, 1e9)), densities(4 * u, "chi2", (4,)), **close)


@pytest.mark.parametrize("shape", [(6000, 1, 1), (200, 200, 1), (44, 44, 44)])
def test_the_expected_euler_characteristic_is_that_of_simulated_fields(shape):
    rng, sigma, mask = np.random.default_rng(1), 2.5, np.ones(shape, bool)
    sigmas = [sigma * (length > 1) for length in shape]
    impulse = np.eye(1, mask.size).reshape(shape)
    scale = np.linalg.norm(ndimage.gaussian_filter(impulse, sigmas, mode="wrap"))
    noise = ndimage.gaussian_filter(rng.normal(size=(48, *shape)), [0, *sigmas], mode="wrap")
    squares = ((noise / scale) ** 2).reshape(24, 2, *shape).sum(axis=1)
    found = np.mean([resel_counts(field > 10, np.ones(3))[0] for field in squares])
    resels = resel_counts(mask, np.full(3, sigma * np.sqrt(8 * np.log(2))))
    assert found == pytest.approx(RandomField("chi2", (2,), resels).expected_euler(10), rel=0.15)


@given(
    st.sampled_from(STATISTICS),
    st.tuples(st.integers(-20, 20), st.floats(-50, 100), st.floats(0, 1e3), st.floats(0, 1e4)),
    st.floats(1e-4, 1),
)
def test_peak_p_falls_steadily_and_meets_the_threshold(statistic, resels, shrink):
    field = RandomField(*statistic, np.array(resels) * shrink ** np.arange(4))
    heights = quantile(stats.norm.sf(np.linspace(-6, 12, 1500)), *statistic)
    p = field.peak_p(heights)
    assert (np.diff(p) <= 1e-14).all() and p[0] > 0.99 and p[-1] >= 0
    threshold = field.threshold(0.05)
    assert field.peak_p(threshold * (1 + 1e-9)) <= 0.05 < field.peak_p(threshold * (1 - 1e-9))


def test_a_single_point_needs_no_correction_and_two_tails_double_the_rate():
    assert RandomField("z", (), np.eye(4)[0]).threshold(0.05) == pytest.approx(1.644854)
    one, two = (RandomField("t", (20,), AUDITORY_RESELS, tails) for tails in (1, 2))
    assert 1 - two.peak_p(7.0) == pytest.approx((1 - one.peak_p(7.0)) ** 2)


def test_a_field_with_poles_has_no_threshold():
    field = RandomField("t", (3,), AUDITORY_RESELS)
    assert field.threshold(0.05) == np.inf
    assert field.peak_p(1e6) == 1
    assert np.isfinite(RandomField("t", (3,), AUDITORY_RESELS * [1, 1, 1, 0]).threshold(0.05))


def test_set_p_is_the_poisson_tail():
    expected = stats.poisson.sf(11, GROUP.expected_euler(3.85))
    assert GROUP.set_p(12, 3.85) == pytest.approx(expected)
    assert GROUP.set_p(0, 3.85) == 1
