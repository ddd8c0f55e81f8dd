"""The fast shuffles against Freedman-Lane on shuffled data."""

from functools import partial
from itertools import product
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import ndimage, stats

import fwerbayes as fb
from fwerbayes.devices import Device
from fwerbayes.models.linear import nuisance_free
from fwerbayes.models.linear.screen import ProductScreen
from fwerbayes.resampling import Draws
from tests import naive

TURN = {"two-sided": np.abs, "greater": np.positive, "less": np.negative}


permute = partial(fb.permute, nuisance="freedman-lane")


def draws_of(model, count, shuffle="auto", family=(0,)):
    draws = Draws(model.shuffles(family, shuffle).scheme, count, 0)
    return draws.between(0, draws.count)


@st.composite
def studies(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    p = draw(st.integers(1, 5))
    n = p + draw(st.sampled_from([2, 3, 12]))
    design = np.column_stack([np.ones(n), rng.normal(3, 2, (n, p - 1))])
    contrast = rng.normal(size=(draw(st.integers(1, p)), p))
    contrast[:, 0] *= p == len(contrast) or draw(st.booleans())
    contrast = contrast[0] if draw(st.booleans()) else contrast
    size = draw(st.sampled_from([0, 1, 1000]))
    data = rng.normal(size=(n, 700)) + size * design @ rng.normal(size=(p, 700))
    return data, design, contrast


@given(studies(), st.sampled_from(list(TURN)))
def test_voxel_null_and_p_values(study, alternative):
    model = fb.fit(*study)
    shuffle = "flip" if study[2][..., 0].any() else "permute"
    maps = naive.freedman_lane(*study, draws_of(model, 40, shuffle))
    # Beyond this the residual is below 1e-10 of the data, which float64 knows to four digits.
    assume(np.abs(maps).max() < (1e5 if study[2].ndim == 1 else 1e10))
    turned = TURN[alternative if study[2].ndim == 1 else "greater"](maps)
    run = partial(permute, model, n_resamples=40, alternative=alternative, shuffle=shuffle)
    for result in (run(), run(statistics=("voxel", "uncorrected"))):
        np.testing.assert_allclose(result.values("stat"), maps[0], rtol=1e-6, atol=1e-9)
        np.testing.assert_allclose(result.values("null_voxel"), turned.max(axis=1), rtol=3e-4)
        reach = [
            (turned.max(axis=1)[:, None] >= turned[0] + s * (np.abs(turned[0]) + 0.1)).mean(axis=0)
            for s in (1e-3, -1e-3)
        ]
        assert np.all(
            (reach[0] <= result.values("p_fwe_voxel")) & (result.values("p_fwe_voxel") <= reach[1])
        )
    exact = (turned >= turned[0] - 1e-7 * np.abs(turned[0])).mean(axis=0)
    assert np.mean(result.values("p_uncorrected") == exact) > 0.98
    np.testing.assert_allclose(
        result.values("p_fdr_bh"), stats.false_discovery_control(result.values("p_uncorrected"))
    )


@given(
    st.integers(2, 40),
    st.sampled_from(["one", "two", "paired"]),
    st.sampled_from(list(TURN)),
    st.sampled_from([1, 300, 2700]),
)
def test_the_tabulated_screen(half, kind, alternative, width):
    data = np.random.default_rng(half).normal(0.3, 1, (2 * half, width))
    design, blocks = np.column_stack([np.arange(2 * half) % 2, np.ones(2 * half)]), None
    if kind == "paired":
        blocks = np.arange(2 * half) // 2
        design = np.column_stack([design[:, 0], np.eye(half)[blocks]])
    design = design[:, 1:] if kind == "one" else design
    contrast = np.eye(design.shape[1])[0]
    model = fb.fit(data, design, contrast, blocks=blocks)
    shuffle = "flip" if kind == "one" else "permute"
    maps = naive.freedman_lane(data, design, contrast, draws_of(model, 12, shuffle))
    result = permute(model, n_resamples=12, alternative=alternative, shuffle=shuffle)
    null = result.values("null_voxel")
    np.testing.assert_allclose(null, TURN[alternative](maps).max(axis=1), rtol=3e-4, atol=1e-5)


@pytest.fixture(scope="module")
def small():
    rng = np.random.default_rng(1)
    volumes = naive.smooth_noise(14, (6, 5, 4))
    volumes[:3, :3, :2, :7] += 1.5
    design = np.column_stack([np.repeat(np.eye(2), 7, axis=0), rng.normal(size=(14, 2))])
    return volumes, volumes.reshape(-1, 14).T, design


@pytest.mark.parametrize("contrast", [[1, -1], [1, -1, 0, 0]])
@pytest.mark.parametrize("alternative", TURN)
def test_clusters_and_tfce(small, alternative, contrast):
    volumes, data, design = *small[:2], small[2][:, : len(contrast)]
    model = fb.fit(naive.image(volumes), design, contrast)
    maps = naive.freedman_lane(data, design, contrast, draws_of(model, 20)).reshape(-1, 6, 5, 4)
    maps = np.where(TURN[alternative](maps) > 0, maps, 0)
    extent, mass = np.swapaxes([naive.cluster_maps(volume, 1.5, 18) for volume in maps], 0, 1)
    scores = {"extent": extent, "mass": mass, "tfce": np.array([naive.tfce(v, 18) for v in maps])}
    run = partial(
        permute,
        model,
        n_resamples=20,
        alternative=alternative,
        connectivity=18,
        cluster_threshold=1.5,
    )
    everything = run(statistics=("cluster", "tfce", "uncorrected"))
    for result in (run(statistics="cluster"), run(), everything):
        for name, values in scores.items():
            if f"null_{name}" in result.dataset:
                null = values.reshape(20, -1).max(axis=1)
                np.testing.assert_allclose(result.values(f"null_{name}"), null, rtol=1e-5)
                p = (null[:, None] >= values[0].ravel()).mean(axis=0)
                np.testing.assert_array_equal(result.values(f"p_fwe_{name}"), p)
    uncorrected = (scores["tfce"] >= scores["tfce"][0]).mean(axis=0).ravel()
    np.testing.assert_array_equal(everything.values("p_uncorrected_tfce"), uncorrected)


def all_flips(volumes, **options):
    """The t maps of six subjects under every flip, the unshuffled one first, and the result."""
    model = fb.fit(naive.image(volumes), mask=naive.image(np.ones(volumes.shape[:3])), zeros="data")
    flipped = volumes * np.array([*product([1, -1], repeat=6)])[:, None, None, None]
    maps = np.round(stats.ttest_1samp(flipped, 0, axis=-1).statistic, 11)
    return maps, fb.permute(model, shuffle="flip", **options)


def test_a_low_voxels_tfce_ties_with_its_mirror_image():
    maps, result = all_flips(
        naive.smooth_noise(6, (4, 4, 3)) + 0.4, statistics=("tfce", "uncorrected")
    )
    scores = np.array([naive.tfce(volume).ravel() for volume in maps[:32]])
    expected = (scores >= scores[0]).mean(axis=0)
    np.testing.assert_array_equal(result.values("p_uncorrected_tfce"), expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_shuffled_t_that_lies_on_a_step_is_not_above_it(seed):
    volumes = np.round(naive.smooth_noise(6, (4, 4, 3), seed) + 0.4)
    volumes[np.abs(volumes).std(axis=-1) == 0, 0] = 3  # So that no flip has an infinite t.
    maps, result = all_flips(volumes, tfce_step_size=0.5)
    expected = []
    for volume in maps[:32]:
        heights = np.arange(0.5, np.abs(volume).max(), 0.5)
        extents = [naive.cluster_maps(volume, height + 1e-8)[0].ravel() for height in heights]
        expected += 2 * [np.max(0.5 * heights**2 @ np.sqrt(extents))]
    np.testing.assert_allclose(np.sort(result.values("null_tfce")), np.sort(expected), rtol=1e-5)


def test_a_family_of_t_and_f_is_compared_as_z(small):
    volumes, data, design = small
    contrasts = {"t": np.array([1.0, -1, 0, 0]), "F": np.eye(4)[2:]}
    model = fb.fit(naive.image(volumes), design, contrasts)
    result = permute(model, statistics=("voxel", "cluster", "tfce"), n_resamples=20, cluster_p=0.05)
    draws = draws_of(model, 20, family=(0, 1))
    t, f = (naive.freedman_lane(data, design, contrast, draws) for contrast in contrasts.values())
    z = np.array(
        [stats.norm.isf(stats.t.sf(t, 10)), np.maximum(stats.norm.isf(stats.f.sf(f, 2, 10)), 0)]
    )
    assert result.values("cluster_threshold", "F") == pytest.approx(stats.f.isf(0.05, 2, 10))
    measures = {
        "voxel": np.abs,
        "mass": lambda volume: naive.cluster_maps(volume, stats.norm.isf(0.05))[1],
        "tfce": naive.tfce,
    }
    for name, measure in measures.items():
        scores = np.array([[measure(v.reshape(6, 5, 4)).ravel() for v in maps] for maps in z])
        np.testing.assert_allclose(result.dataset[f"null_{name}"], scores.max(axis=2), rtol=1e-4)
        p = (scores.max(axis=(0, 2))[:, None, None] >= scores[:, 0]).mean(axis=0)
        np.testing.assert_array_equal(result.dataset[f"p_fwe_{name}"], p)
    survive = result.values("stat", "F") > result.values("threshold_voxel", "F")
    np.testing.assert_array_equal(survive, result.survivors("p_fwe_voxel", "F"))


@pytest.mark.parametrize("shuffle", ["auto", "permute"])
@pytest.mark.parametrize(
    "contrast", [np.array([1.0, -1, 0, 0]), np.array([[1.0, -1, 0, 0], [0, 0, 1, 0]])]
)
def test_variance_groups(small, contrast, shuffle):
    groups = np.repeat([0, 1], 7)
    data, design = small[1][:, :20] * (1 + 2 * groups[:, None]), small[2]
    model = fb.fit(data, design, contrast, variance_groups=groups)
    statistic = partial(naive.welch, groups=groups)
    maps = naive.freedman_lane(data, design, contrast, draws_of(model, 10, shuffle), statistic)
    result = permute(model, n_resamples=10, shuffle=shuffle)
    np.testing.assert_allclose(result.values("stat"), maps[0], rtol=1e-5)
    np.testing.assert_allclose(result.values("null_voxel"), np.abs(maps).max(axis=1), rtol=1e-5)


@pytest.mark.parametrize("shuffle", ["flip", "permute"])
@pytest.mark.parametrize("contrast", [[0, 1, 0, 0], [[0, 1, 0, 0], [0, 0, 1, 0]]])
def test_large_interleaved_variance_groups_in_float32(contrast, shuffle):
    """One group is far quieter at a voxel of the last tile, which then needs float64."""
    groups, volumes = np.arange(45) % 3, naive.smooth_noise(45, (7, 6, 7))
    volumes *= 1 + groups
    volumes[-1, -1, -1, groups == 1] *= 1e-4
    design = np.column_stack([np.ones(45), groups == 1, groups == 2, np.cos(np.arange(45))])
    model = fb.fit(naive.image(volumes), design, contrast, variance_groups=groups)
    statistic, draws = partial(naive.welch, groups=groups), draws_of(model, 3, shuffle)
    maps = naive.freedman_lane(volumes.reshape(-1, 45).T, design, contrast, draws, statistic)
    (fit,) = model.shuffled([0], model.shuffles([0], shuffle))
    with mock.patch.object(type(fit.device), "tile_width", 1):
        np.testing.assert_allclose(fit.maps(draws)[0], maps, rtol=2e-4, atol=2e-5)
    options = {"statistics": ("voxel", "cluster"), "cluster_threshold": 1.5, "shuffle": shuffle}
    result = permute(model, n_resamples=3, **options)
    np.testing.assert_allclose(result.values("null_voxel"), np.abs(maps).max(axis=1), rtol=1e-4)
    masses = [naive.cluster_maps(each.reshape(7, 6, 7), 1.5)[1].max() for each in maps]
    np.testing.assert_allclose(result.values("null_mass"), masses, rtol=1e-4)


def test_two_variance_groups_give_welchs_t_and_df(small):
    data, groups = small[1][:12], np.repeat([0, 1], [4, 8])
    estimate = fb.fit(data, np.eye(2)[groups], [1, -1], variance_groups=groups).estimate(0)
    expected = stats.ttest_ind(data[:4], data[4:], equal_var=False)
    np.testing.assert_allclose(estimate.stat, expected.statistic, atol=1e-6)
    np.testing.assert_allclose(estimate.element_df, expected.df, rtol=1e-5)


def test_variance_smoothing(small):
    volumes = small[0] * np.linspace(1, 5, 6)[:, None, None, None]
    mask = np.random.default_rng(0).random(volumes.shape[:3]) < 0.8
    model = fb.fit(naive.image(volumes), mask=mask)
    result = permute(model, statistics="voxel", n_resamples=10, variance_smoothing=3)
    smooth = partial(ndimage.gaussian_filter, sigma=1.5, radius=5, mode="constant")
    for draw, largest in zip(draws_of(model, 10), result.values("null_voxel"), strict=True):
        flipped = volumes * draw
        variance = smooth(flipped.var(axis=3, ddof=1) * mask) / smooth(mask.astype(float))
        assert np.abs(flipped.mean(axis=3) / np.sqrt(variance / 14))[mask].max() == pytest.approx(
            largest, rel=1e-5
        )


def test_scarce_memory_changes_nothing(small, monkeypatch):
    """Lists of voxels overflow, and no contrast keeps its own copy of the data."""
    model = partial(
        fb.fit, naive.image(small[0]), small[2], {"a": [1, -1, 0, 0], "b": [0, 0, 1, 0]}
    )
    run = partial(permute, statistics=("voxel", "cluster"), cluster_p=0.2, n_resamples=50)
    expected = run(model())
    monkeypatch.setattr(Device, "batch_bytes", 10_000)
    monkeypatch.setattr(ProductScreen, "_room", lambda *arguments: 40)
    monkeypatch.setattr(nuisance_free, "COPIES_BYTES", 0)
    found = run(model())
    for name in ("null_voxel", "null_extent", "null_mass"):
        np.testing.assert_allclose(found.dataset[name], expected.dataset[name], rtol=1e-5)


def test_workers_change_no_bit(small):
    model = fb.fit(naive.image(small[0]), small[2], [1, -1, 0, 0])
    for statistics in (("voxel", "cluster"), ("tfce", "uncorrected")):
        one, three = (
            permute(model, statistics=statistics, n_resamples=1200, workers=n) for n in (1, 3)
        )
        assert one.dataset.identical(three.dataset)
