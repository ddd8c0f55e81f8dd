import itertools

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats

import fwerbayes as fb
from fwerbayes.results.outcomes import outcomes
from tests import naive

VOLUMES = naive.smooth_noise(14, (14, 12, 9))
VOLUMES[1:7, 1:6, 1:6] += 1.6
VOLUMES[9:13, 7:11, 4:8] -= 2
VOLUMES[0] = np.nan


@pytest.fixture(scope="module")
def model():
    return fb.fit(naive.image(VOLUMES))


@pytest.fixture(scope="module")
def results(model):
    every = "voxel", "cluster", "tfce", "uncorrected"
    permuted = fb.permute(model, statistics=every, n_resamples=200)
    return permuted, fb.correct(model), fb.posterior(model, n_resamples=100)


def voxels(table):
    return tuple((table[["x", "y", "z"]].to_numpy() / 2).astype(int).T)


def components(image):
    positive, count = ndimage.label(image > 0)
    return positive + np.where(image < 0, ndimage.label(image < 0)[0] + count, 0)


def test_a_cluster_is_a_connected_set_of_one_corrections_survivors(results):
    for result in results:
        assert result.clusters().equals(result.clusters(result.deciding))
        for name in result.decisions:
            table, labels = result.clusters(name), components(result.thresholded(name).get_fdata())
            assert len(table) == labels.max() and set(table.correction) <= {name}
            assert (
                table["size"].tolist()
                == np.bincount(labels.ravel())[labels[voxels(table)]].tolist()
            )
            assert table["size"].sum() == result.survivors(name).sum()


def test_a_peak_has_its_own_p_and_a_cluster_its_smallest(results):
    result = results[0]
    table, labels = result.peaks(), components(result.thresholded().get_fdata())
    for name in "stat", "p_fwe_voxel", "p_fwe_tfce", "p_fdr_bh", "cohens_d":
        np.testing.assert_array_equal(table[name], result.img(name).get_fdata()[voxels(table)])
    p = result.img("p_fwe_tfce").get_fdata()
    assert table.cluster_min_p.tolist() == [p[labels == n].min() for n in labels[voxels(table)]]
    lesser = results[1].peaks(min_distance=0).query("peak > 1")
    assert len(lesser) and (lesser.p_fwe_peak > lesser.cluster_min_p).all()


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([0, 4, 8, 11]), st.sampled_from([6, 18, 26]))
def test_peaks_by_their_definition(seed, distance, connectivity):
    z = 9 * ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(9, 8, 7)), 0.7) + 2
    result = fb.correct(
        nib.Nifti1Image(z, np.diag([2, 2, 2, 1])), kind="z", connectivity=connectivity
    )
    kept, expected = result.thresholded("p_fdr_bh").get_fdata(), set()
    touching = ndimage.generate_binary_structure(3, {6: 1, 18: 2, 26: 3}[connectivity])
    around = ndimage.generate_binary_structure(3, 2 + (connectivity == 26))
    for sign in 1, -1:
        labels, count = ndimage.label(sign * kept > 0, touching)
        for own in (np.abs(z) * (labels == n) for n in range(1, count + 1)):
            highest = ndimage.maximum_filter(own, footprint=around, mode="constant")
            listed = []
            for at in sorted(
                map(tuple, np.argwhere((own == highest) & (own > 0))), key=lambda i: -own[i]
            ):
                if all(2 * np.linalg.norm(np.subtract(at, other)) >= distance for other in listed):
                    listed.append(at)
            expected |= set(listed)
    table = result.peaks("p_fdr_bh", min_distance=distance)
    assert sorted(zip(*voxels(table), strict=True)) == sorted(expected)
    assert table.query("peak == 1").stat.tolist() == result.clusters("p_fdr_bh").stat.tolist()


@pytest.mark.parametrize(
    ("statistics", "name", "label"),
    [
        (("voxel", "cluster", "tfce"), "p_fwe_tfce", "TFCE FWE"),
        (("voxel", "cluster", "uncorrected"), "p_fwe_mass", "Cluster mass FWE"),
        (("uncorrected", "voxel"), "p_fwe_voxel", "Voxel FWE"),
    ],
)
def test_one_statistic_decides_and_the_summary_leads_with_it(model, statistics, name, label):
    result = fb.permute(model, statistics=statistics, n_resamples=50)
    assert result.deciding == name and set(result.clusters().correction) == {name}
    lines = str(result).splitlines()
    assert lines[1].startswith(f"{label} decides")
    assert lines[lines.index("") + 2].startswith(f"  {label}")


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_applying_a_stated_threshold_gives_the_count_beside_it(model, alternative):
    groups = np.arange(14) % 3 > 0
    welch = fb.fit(naive.image(VOLUMES), variance_groups=groups)
    for each in model, welch:
        every = {"statistics": ("voxel", "cluster", "tfce", "uncorrected"), "n_resamples": 60}
        for result in (
            fb.permute(each, alternative=alternative, **every),
            fb.correct(each, alternative=alternative),
            fb.posterior(each, alternative=alternative, n_resamples=40),
        ):
            for outcome in outcomes(result, 0):
                if result.declared[outcome.name].rule:
                    continue
                names = {name: result.values(name) for name in result.maps}
                names |= {"t": names["stat"], "p": names[outcome.name]}
                rule = outcome.rule.replace("out of reach", "t != t")
                rule = "abs({}){}".format(*rule.split("|")[1:]) if "|" in rule else rule
                assert eval(rule, names).sum() == outcome.count, outcome


def test_applying_the_stated_bayesian_rules_gives_their_counts(results):
    value, found = results[2].values, {each.name: each for each in outcomes(results[2], 0)}
    assert found["ppm"].rule == "ppm >= 0.95 if p_beyond_h <= 0.05"
    assert found["ppm"].count == np.sum((value("ppm") >= 0.95) & (value("p_beyond_h") <= 0.05)) > 0
    assert found["lfsr"].rule == "mean lfsr <= 0.05 where p_fdr_moderated <= 0.05"
    rates = np.sort(value("lfsr")[value("p_fdr_moderated") <= 0.05])
    assert found["lfsr"].count == np.sum(rates.cumsum() <= 0.05 * np.arange(1, rates.size + 1)) > 0


def test_standard_error_z_and_cohens_d(results):
    data = VOLUMES[1:].reshape(-1, 14)
    for result in results:
        np.testing.assert_allclose(result.values("standard_error"), stats.sem(data, 1), 1e-4)
        d = data.mean(1) / data.std(1, ddof=1)
        np.testing.assert_allclose(result.values("cohens_d"), d, 1e-4, 1e-6)
        z = np.sign(d) * stats.norm.isf(stats.t.sf(np.abs(d) * 14**0.5, 13))
        np.testing.assert_allclose(result.values("z"), z, 1e-4, 1e-6)
    two = fb.correct(fb.fit(data.T, "g", "b - a", table={"g": [*"a" * 5, *"b" * 9]}))
    a, b = data[:, :5], data[:, 5:]
    pooled = np.sqrt((5 * a.var(1) + 9 * b.var(1)) / 12)
    np.testing.assert_allclose(two.values("cohens_d"), (b.mean(1) - a.mean(1)) / pooled, 1e-4, 1e-6)


@pytest.mark.parametrize("formula", ["group * time + participant_id", "group * time"])
def test_effect_sizes_of_repeated_measures_are_those_of_the_subjects(formula):
    rng = np.random.default_rng(0)
    data = 3 * rng.normal(size=(12, 1, 5)) + rng.normal(size=(12, 2, 5))
    table = {"participant_id": np.arange(24) // 2, "time": [*"ab"] * 12}
    table["group"] = [*"x" * 12, *"y" * 12]
    model = fb.fit(data.reshape(24, 5), formula, ["group", "time", "group:time"], table=table)
    means, changes = data.mean(1), data[:, 1] - data[:, 0]
    for result in fb.correct(model), fb.permute(model, n_resamples=20):
        for i, (own, weights) in enumerate(
            [(means, [-1, 1]), (changes, [0.5] * 2), (changes, [-1, 1])]
        ):
            groups = own.reshape(2, 6, 5)
            spread = np.sqrt(groups.var(1, ddof=1).mean(0))
            effect, error = weights @ groups.mean(1), spread * np.linalg.norm(weights) / 6**0.5
            np.testing.assert_allclose(result.values("effect", i), effect, 1e-4, 1e-6)
            np.testing.assert_allclose(result.values("cohens_d", i), effect / spread, 1e-4, 1e-6)
            np.testing.assert_allclose(result.values("standard_error", i), error, 1e-4)


@pytest.mark.parametrize("min_coverage", [1, 0.8])
def test_a_paired_design_matrix_gives_the_d_of_the_differences(min_coverage):
    data = np.random.default_rng(0).normal(size=(20, 5))
    data[:2, 4] = np.nan
    design = np.column_stack([np.arange(20) % 2, np.eye(10).repeat(2, axis=0)])
    model = fb.fit(data, design, [1] + [0] * 10, min_coverage=min_coverage)
    changes = (data[1::2] - data[::2])[:, :4]
    expected = changes.mean(0) / changes.std(0, ddof=1)
    np.testing.assert_allclose(fb.correct(model).values("cohens_d")[:4], expected, 1e-4)


def test_welchs_table_gives_each_peak_its_df():
    data, groups = VOLUMES[1:3, 1, 1].T + 9 * (np.arange(14) > 4)[:, None], [*"a" * 5, *"b" * 9]
    result = fb.correct(fb.fit(data, "g", "b - a", table={"g": groups}, variance_groups="g"))
    table, expected = result.peaks(), stats.ttest_ind(data[5:], data[:5], equal_var=False).df
    np.testing.assert_allclose(sorted(table.df), sorted(expected), 1e-4)
    assert f"t({min(expected):.1f} to {max(expected):.1f})" in str(result)


def test_a_plateau_is_one_peak_and_a_shoulder_none():
    z = np.full((20, 3, 3), 0.1)
    z[:, 1, 1] = [7, 7, 7, 5, 6, 6, 6, 6, 6, 6, 9, -8, -8, -8, -6, -7, 0.1, 0.1, 0.1, 0.1]
    sheared = np.array([[-2, 1, 0, 0], [0, 2, 0, 0], [0, 0, 5, 0], [0, 0, 0, 1]])
    table = fb.correct(nib.Nifti1Image(z, sheared), kind="z").peaks(min_distance=0)
    assert table[["cluster", "size", "volume_mm3", "stat", "x"]].values.tolist() == [
        [1, 11, 220, 9, -19],
        [1, 11, 220, 7, 1],
        [2, 5, 100, -8, -21],
        [2, 5, 100, -7, -29],
    ]


def test_an_empty_table_has_its_columns():
    result = fb.correct(fb.fit(naive.image(naive.smooth_noise(8))), alpha=1e-9)
    atlas = naive.image(np.ones((9, 8, 7, 1)))
    assert {"x", "label", "regions"} <= set(result.clusters(atlas=atlas).columns)
    assert result.peaks(atlas=atlas).empty


def test_a_sphere_and_a_region_on_another_grid(model):
    mask, centre = model.study.space.mask, (8, 6, 6)
    inside = np.linalg.norm(2 * np.moveaxis(np.indices(mask.shape), 0, -1) - centre, axis=-1) <= 6
    # Twice as fine, flipped, and only as large as it must be.
    affine = nib.affines.from_matvec(np.diag([-1, 1, 1]), (14.5, -0.5, -0.5))
    fine = inside[:8].repeat(2, 0).repeat(2, 1).repeat(2, 2)[::-1]
    regions = fb.sphere(centre, 6), nib.Nifti1Image(fine.astype(np.uint8), affine)
    for region, infer in itertools.product(regions, (fb.correct, fb.permute)):
        result = infer(model, roi=region, **{"n_resamples": 20} if infer is fb.permute else {})
        np.testing.assert_array_equal(result.space.mask, inside & mask)
        assert f"{inside.sum()} of 1,404 voxels" in str(result)
    with pytest.raises(fb.InputError, match="nearest is 74"):
        fb.correct(model, roi=fb.sphere((100, 0, 0), 5))
    with pytest.raises(fb.InputError, match="x, y and z"):
        fb.sphere((1, 2), 5)
    with pytest.raises(fb.InputError, match=r"Resample"):
        fb.fit(naive.image(VOLUMES), mask=regions[1])


def test_what_lies_outside_a_region_is_not_lost():
    volumes = VOLUMES.copy()
    volumes[1, :, :, 3] = np.nan
    model = fb.fit(naive.image(volumes))
    lost = [line for line in str(fb.correct(model)).splitlines() if line.startswith("Left out")]
    assert lost and lost[0] in str(fb.correct(model, roi=fb.sphere((8, 6, 6), 4)))


def test_an_unknown_keyword_is_named(model):
    for infer in fb.permute, fb.posterior:
        with pytest.raises(fb.InputError, match="no option 'n_perm'"):
            infer(model, n_perm=10)
