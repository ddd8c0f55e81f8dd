import numpy as np
import pytest
from scipy import stats

import fwerbayes as fb
from tests import naive

rng = np.random.default_rng(0)
EVERYTHING = ("voxel", "cluster", "tfce")


def test_three_against_three_equals_scipy():
    data = rng.normal(size=(6, 1))
    result = fb.permute(
        fb.fit(data, np.repeat(np.eye(2), 3, axis=0), [1, -1]), alternative="greater"
    )
    expected = stats.permutation_test(
        (data[:3, 0], data[3:, 0]), lambda x, y: x.mean() - y.mean(), alternative="greater"
    )
    assert result.dataset.sizes["resample"] == 20
    assert result.values("p_fwe_voxel")[0] == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("effect", [10, 1e3, 1e6])
def test_a_huge_effect(effect):
    model = fb.fit(naive.image(naive.smooth_noise(10) + effect))
    for alternative, count in (("greater", 1), ("two-sided", 2)):
        for statistics in (EVERYTHING, ("voxel", "cluster")):
            result = fb.permute(model, statistics=statistics, alternative=alternative)
            for name in set(result.decisions) - {"p_fwe_extent"}:
                assert result.values(name).min() == count / 1024
            assert result.clusters()["size"].tolist() == [9 * 8 * 7]


def test_1100_subjects():
    result = fb.permute(fb.fit(rng.normal(0.5, 1, (1100, 3))), n_resamples=100)
    assert result.values("p_fwe_voxel").tolist() == [0.01] * 3


@pytest.mark.parametrize(
    ("n", "alternative", "hopeless"),
    [(4, "greater", True), (5, "greater", False), (5, "two-sided", True), (6, "two-sided", False)],
)
def test_too_few_shuffles(n, alternative, hopeless):
    result = fb.permute(fb.fit(rng.normal(size=(n, 3))), alternative=alternative)
    assert ("Nothing can be significant" in str(result)) == hopeless


def test_three_against_three_two_sided_cannot_be_significant():
    result = fb.permute(fb.fit(rng.normal(size=(6, 3)), np.repeat(np.eye(2), 3, axis=0), [1, -1]))
    assert "Nothing can be significant" in str(result)


def test_touching_blobs_of_opposite_sign():
    volumes = naive.smooth_noise(12) * 0.3
    volumes[1:4, 2:5, 2:5] += 3
    volumes[4:7, 2:5, 2:5] -= 3
    table = fb.permute(
        fb.fit(naive.image(volumes)), statistics=EVERYTHING, cluster_threshold=8
    ).clusters("p_fwe_mass")
    assert table["size"].tolist() == [27, 27]
    assert sorted(np.sign(table.stat)) == [-1, 1]


def test_no_cluster(tmp_path):
    result = fb.permute(
        fb.fit(naive.image(naive.smooth_noise(8))), statistics="cluster", cluster_threshold=100
    )
    assert np.all(result.values("p_fwe_mass") == 1)
    assert result.clusters().empty
    assert {"x", "size", "p_fwe_extent"} <= set(result.clusters("cluster").columns)
    assert fb.load(result.save(tmp_path)).dataset.identical(result.dataset)


def test_ties_in_discrete_data_count():
    data = rng.integers(0, 3, (10, 40))
    result = fb.permute(
        fb.fit(data, np.repeat(np.eye(2), 5, axis=0), [1, -1]),
        statistics="uncorrected",
        alternative="greater",
    )
    expected = stats.permutation_test(
        (data[:5], data[5:]), lambda x, y, axis: x.sum(axis) - y.sum(axis), alternative="greater"
    )
    np.testing.assert_allclose(result.values("p_uncorrected"), expected.pvalue)


def test_given_shuffles():
    data, signs = rng.normal(size=(8, 5)), rng.choice([-1, 1], (30, 8))
    result = fb.permute(fb.fit(data), shuffle=signs)
    expected = np.abs(naive.freedman_lane(data, np.ones((8, 1)), [1], signs)).max(axis=1)
    np.testing.assert_allclose(result.values("null_voxel")[1:], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster_p": 3.1}, "it is a probability"),
        ({"cluster_p": 0.01, "cluster_threshold": 3}, "not both"),
        ({"n_resamples": 10**9}, "10,000,000"),
        ({"n_resamples": 0}, "n_resamples=0"),
        ({"statistics": ("voxels",)}, "'voxels'.*'voxel'"),
        ({"statistics": ()}, "statistics"),
        ({"alternative": "both"}, "'two-sided'"),
        ({"alpha": 5}, "alpha=5"),
        ({"connectivity": 8}, "6, 18, 26"),
        ({"tfce_step_size": 1e-9}, "100,000 steps"),
        ({"tfce_h": -1}, "tfce_h"),
        ({"shuffle": np.zeros((3, 40))}, "not a shuffle"),
        ({"variance_smoothing": -2}, "variance_smoothing"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(fb.InputError, match=message):
        fb.permute(fb.fit(naive.image(naive.smooth_noise(40))), **options)


def test_columns_have_no_clusters():
    with pytest.raises(fb.InputError, match="neighbours"):
        fb.permute(fb.fit(rng.normal(size=(8, 3))), statistics="tfce")
