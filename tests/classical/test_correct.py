import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, stats
from statsmodels.stats.multitest import multipletests

import fwerbayes as fb
from fwerbayes.classical import RandomField, resel_counts

AFFINE = np.diag([2.0, 2, 2, 1])
ADJUSTED = {"fwe_bonferroni", "fwe_sidak", "fwe_holm", "fdr_bh", "fdr_by"}


@pytest.fixture(scope="module")
def data():
    noise = np.random.default_rng(3).normal(size=(20, 22, 18, 24))
    noise = ndimage.gaussian_filter(noise, (2, 2, 2, 0), mode="wrap")
    noise /= noise.std()
    noise[3:8, 3:9, 3:8] += 1.4
    noise[8:12, 3:9, 3:8] -= 1.4
    return noise


@pytest.fixture(scope="module")
def model(data):
    return fb.fit(nib.Nifti1Image(data, AFFINE))


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_p_values_equal_scipys_and_statsmodels(data, model, alternative):
    result = fb.correct(model, alternative=alternative)
    test = stats.ttest_1samp(data.reshape(-1, 24), 0, axis=1, alternative=alternative)
    np.testing.assert_allclose(result.values("p_uncorrected"), test.pvalue, rtol=1e-9)
    for name in ADJUSTED:
        expected = multipletests(test.pvalue, method=name.removeprefix("fwe_"))[1]
        np.testing.assert_allclose(result.values(f"p_{name}"), expected, rtol=1e-8)
    stat = result.values("stat")
    height = {"two-sided": np.abs(stat), "greater": stat, "less": -stat}[alternative]
    for name in (*ADJUSTED, "fwe_rft", "fwe_peak"):
        passing = height >= result.values(f"threshold_{name.removeprefix('fwe_')}")
        assert passing.any()
        np.testing.assert_array_equal(result.survivors(f"p_{name}"), passing)
    smaller = np.minimum(result.values("p_fwe_rft"), result.values("p_fwe_bonferroni"))
    np.testing.assert_array_equal(result.values("p_fwe_peak"), smaller)


def test_a_map_with_its_smoothness_gives_the_models_result(model):
    fitted = fb.correct(model, cluster_p=0.001)
    bare = fb.correct(fitted.img("stat"), df=23, fwhm=fitted.values("fwhm"), cluster_p=0.001)
    for name in bare.variables:
        np.testing.assert_allclose(bare.values(name), fitted.values(name), rtol=1e-9)


def test_an_f_of_one_row_is_the_two_sided_t(data):
    model = fb.fit(nib.Nifti1Image(data, AFFINE), None, {"t": [1], "F": [[1]]})
    result = fb.correct(model, cluster_p=0.001)
    np.testing.assert_allclose(*result.dataset["p_fwe_rft"].values, rtol=1e-7)
    one_sided = fb.correct(model, alternative="less")
    np.testing.assert_array_equal(one_sided.values("p_fwe_rft", "F"), result.values("p_fwe_rft", 1))
    assert "on its own" in repr(result)


def test_a_small_volume_is_corrected_for_itself_alone(model):
    region = np.zeros((20, 22, 18), bool)
    region[2:9, 2:8, 2:7] = True
    whole, small = fb.correct(model), fb.correct(model, roi=region)
    np.testing.assert_array_equal(small.values("fwhm"), whole.values("fwhm"))
    np.testing.assert_allclose(
        small.values("resels"), resel_counts(region, whole.values("fwhm") / 2)
    )
    p = small.img("p_fwe_bonferroni").get_fdata()
    expected = whole.img("p_uncorrected").get_fdata()[region] * region.sum()
    np.testing.assert_allclose(p[region], expected.clip(0, 1))
    assert (p[~region] == 1).all()
    assert small.values("threshold_rft") < whole.values("threshold_rft")


def test_cluster_inference_follows_its_definition(model):
    result = fb.correct(model, cluster_p=0.005, alternative="greater", connectivity=18)
    t, forming = result.img("stat").get_fdata(), stats.t.isf(0.005, 23)
    touching = ndimage.generate_binary_structure(3, 2)
    labels, count = ndimage.label(t >= forming, touching)
    field = RandomField("t", (23,), result.values("resels"))
    extents = np.bincount(labels.ravel())[1:] / np.prod(result.values("fwhm") / 2)
    peaks = (t == ndimage.maximum_filter(t, footprint=touching, mode="constant")) & (labels > 0)
    of_clusters = {
        "p_fwe_cluster": field.cluster_p(extents, forming),
        "p_fdr_cluster": multipletests(field.extent_p(extents, forming), method="fdr_bh")[1],
    }
    for name, expected in of_clusters.items():
        np.testing.assert_allclose(result.img(name).get_fdata(), np.append(1, expected)[labels])
    of_peaks = multipletests(field.height_p(t[peaks], forming), method="fdr_bh")[1]
    np.testing.assert_allclose(result.img("p_fdr_peak").get_fdata()[peaks], of_peaks)
    assert (result.img("p_fdr_peak").get_fdata()[~peaks] == 1).all()
    assert result.values("p_set") == pytest.approx(field.set_p(count, forming))
    assert len(result.clusters()) == count > 1


def test_by_default_only_peaks_decide_and_signs_stay_apart(model):
    result = fb.correct(model)
    table = result.clusters()
    assert "p_fwe_cluster" not in result.dataset
    assert sorted(np.sign(table["stat"])) == [-1, 1]
    assert table["n_surviving"].sum() == result.survivors("p_fwe_peak").sum()


def test_a_result_without_clusters_is_saved_and_loaded(tmp_path):
    values = np.random.default_rng(0).uniform(-1, 1, (6, 6, 6))
    result = fb.correct(nib.Nifti1Image(values, AFFINE), kind="z", fwhm=6, cluster_p=0.001)
    assert result.clusters().empty and result.values("p_set") == 1
    assert result.values("threshold_fdr_bh") == np.inf
    assert fb.load(result.save(tmp_path / "out")).dataset.equals(result.dataset)


def test_a_table_has_no_random_field():
    table = pd.DataFrame(np.random.default_rng(0).normal([0, 0, 2], 1, (15, 3)), columns=[*"abc"])
    result = fb.correct(fb.fit(table))
    np.testing.assert_array_equal(result.values("p_fwe_peak"), result.values("p_fwe_bonferroni"))
    assert result.clusters()["column"].tolist() == ["c"] and "resels" not in result.dataset


def test_repeated_subjects_are_averaged():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(10, 1, 5)) + 0.1 * rng.normal(size=(10, 2, 5))
    result = fb.correct(
        fb.fit(values.reshape(20, 5), blocks=np.repeat(range(10), 2), whole_blocks=True)
    )
    expected = stats.ttest_1samp(values.mean(axis=1), 0).pvalue
    np.testing.assert_allclose(result.values("p_uncorrected"), expected, rtol=1e-5)
    assert "averaged" in repr(result)


def test_variance_groups_use_welchs_degrees_of_freedom(data):
    groups = np.repeat([0, 1], [7, 17])
    scaled = data * (3 - 2 * groups)
    image = nib.Nifti1Image(scaled, AFFINE)
    result = fb.correct(fb.fit(image, np.eye(2)[groups], [1, -1], variance_groups=groups))
    expected = stats.ttest_ind(scaled[..., :7], scaled[..., 7:], axis=3, equal_var=False).pvalue
    p, expected = result.values("p_uncorrected"), expected.ravel()
    np.testing.assert_allclose(p[expected > 0.01], expected[expected > 0.01], rtol=1e-4)
    assert (p > 0.999 * expected).all() and (p > 2 * expected).any()
    assert (
        np.diff(result.values("p_fwe_rft")[np.argsort(result.values("p_uncorrected"))]) >= -1e-12
    ).all()


def test_with_few_subjects_bonferroni_decides(data):
    result = fb.correct(fb.fit(nib.Nifti1Image(data[..., :4], AFFINE)))
    assert (result.values("p_fwe_rft") == 1).all()
    assert "too few degrees of freedom" in repr(result)


def test_faces16_has_its_known_survivors(reference):
    model = fb.fit(sorted((reference / "neuro" / "faces16").glob("*.nii.gz")))
    result = fb.correct(model, alternative="greater")
    assert result.survivors("p_fwe_bonferroni").sum() == 22
    assert result.clusters().loc[0, ["x", "y", "z"]].round().tolist() == [-39, -85, -14]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster_p": 3.1}, "not a probability"),
        ({"cluster_p": 0.4}, "smaller cluster_p"),
        ({"alpha": 5}, "not a probability"),
        ({"alternative": "both"}, "two-sided"),
        ({"connectivity": 8}, "26"),
        ({"df": 10}, "bare map"),
        ({"mask": np.ones((20, 22, 18))}, "roi"),
        ({"fwhm": (4, 4)}, "one width"),
        ({"fwhm": 0}, "above 0"),
        ({"roi": np.zeros((20, 22, 18))}, "none of"),
    ],
)
def test_bad_options_are_refused(model, options, message):
    with pytest.raises(fb.InputError, match=message):
        fb.correct(model, **options)
