import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fwerbayes.devices.gpu import Gpu
from fwerbayes.devices.sorting import sorted_row_by_row
from fwerbayes.permutation.maps import ROUNDING, Maps, Scale
from fwerbayes.permutation.statistics.tfce import Tfce
from fwerbayes.topology import (
    LUMP_TOLERANCE,
    Neighbours,
    SharedNodes,
    Sweeper,
    TfceIntegral,
    label_clusters,
    landscape,
    sweeper_of,
    tfce,
)
from tests import naive

TAILS = ("two-sided", "greater", "less")
EXPONENTS = st.sampled_from([(0.5, 2.0), (1.0, 2.0), (0.7, 1.0), (0.0, 0.0), (2.0, 5.0)])


@pytest.fixture(params=["sorted whole", "from candidates"], scope="module")
def either_way(request):
    """Small maps take the ways of large ones too."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "from candidates":
            patch.setattr(tfce, "_LEAST_FOR_CANDIDATES", 0)
            patch.setattr(landscape, "_LEAST_FILL", 0)
        yield


def check_tfce(neighbours, values, integral, expected):
    sweeper, maps = Sweeper(neighbours), np.stack([values, -values])
    for alternative, side in zip(TAILS, (1, maps > 0, maps < 0), strict=True):
        wanted = np.stack([expected, expected]) * side
        scores = sweeper.tfce(maps, integral, alternative)
        np.testing.assert_allclose(scores, wanted, rtol=1e-5)
        largest = sweeper.largest_tfce(maps, integral, alternative)
        np.testing.assert_allclose(largest, wanted.max(axis=1), rtol=1e-5)


@st.composite
def volumes(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    shape = draw(st.tuples(*[st.integers(1, 6)] * 3))
    mask = rng.random(shape) < draw(st.sampled_from([0.5, 0.8, 1.0]))
    mask.flat[0] = True
    # Few decimals give ties and exact zeros.
    values = np.round(rng.normal(0, 2, shape), draw(st.integers(0, 2))).astype(np.float32)
    return values * mask, mask, draw(st.sampled_from([6, 18, 26]))


@given(volumes(), EXPONENTS)
def test_tfce_is_its_integral(either_way, case, exponents):
    values, mask, connectivity = case
    expected = naive.tfce(values.astype(float), connectivity, *exponents)[mask]
    neighbours = Neighbours.of_lattice(mask, connectivity)
    check_tfce(neighbours, values[mask], TfceIntegral(*exponents), expected)


@st.composite
def graphs(draw):
    """With a hub, loops, elements on their own, and edges that are given in one direction."""
    rng, n = np.random.default_rng(draw(st.integers(0, 10_000))), draw(st.integers(1, 60))
    joined = rng.random((n, n)) < draw(st.sampled_from([0, 0.02, 0.1]))
    joined[0] |= rng.random(n) < 0.5
    values = np.round(rng.normal(0, 2, n), draw(st.integers(0, 2))).astype(np.float32)
    return values, joined, rng.uniform(0.1, 3, n) if draw(st.booleans()) else np.ones(n)


def totals_above(height, values, joined, weights):
    """For each element, the sum of `weights` over its cluster at this height, each sign apart."""
    totals = np.zeros(values.size)
    for inside in (values >= height, values <= -height):
        labels = connected_components(joined[inside][:, inside], directed=False)[1]
        totals[inside] = np.bincount(labels, weights[inside])[labels]
    return totals


@given(graphs(), EXPONENTS)
def test_any_graph_has_clusters_and_tfce(either_way, case, exponents):
    (values, joined, sizes), (e, h) = case, exponents
    neighbours = Neighbours.of_matrix(sparse.coo_matrix(joined * 0.5), sizes)
    both_ways = (joined | joined.T) & ~np.eye(values.size, dtype=bool)
    np.testing.assert_array_equal(neighbours.adjacency().toarray(), both_ways)
    assert neighbours.offsets.size == both_ways.sum()
    expected, heights = np.zeros(values.size), np.union1d(0, np.abs(values)).astype(float)
    for height, weight in zip(heights[1:], np.diff(heights ** (h + 1)) / (h + 1), strict=True):
        extents = totals_above(height, values, joined, sizes)
        expected += (extents > 0) * extents**e * weight
    check_tfce(neighbours, values, TfceIntegral(e, h), expected)
    sweeper = Sweeper(neighbours)
    found = sweeper.largest_clusters(sweeper.excursions(values[None], 1, "two-sided"))
    wanted = [[totals_above(1, values, joined, w).max()] for w in (sizes, sizes * np.abs(values))]
    np.testing.assert_allclose(found, wanted)


def test_a_graph_with_more_links_than_the_first_guess():
    """Each low element joins every peak."""
    values = np.random.default_rng(0).uniform(1, 2, 400).astype(np.float32)
    values[:200] += 2
    joined = np.zeros((400, 400), bool)
    joined[:200, 200:] = np.random.default_rng(1).random((200, 200)) < 0.5
    heights = np.union1d(0, values).astype(float)
    extents = [totals_above(height, values, joined, np.ones(400)) for height in heights[1:]]
    expected = np.diff(heights**3) / 3 @ np.sqrt(extents)
    check_tfce(Neighbours.of_matrix(sparse.csr_array(joined)), values, TfceIntegral(), expected)


def large_maps():
    rng, smooth = np.random.default_rng(0), naive.smooth_noise(3, (30, 28, 26), sigma=1.3)
    one, two, three = smooth.reshape(-1, 3).T
    spiked = np.where(np.arange(one.size) == 5, np.inf, np.where(two > 2, np.nan, one))
    tails = three / np.sqrt(rng.chisquare(3, one.size) / 3)
    # Lumps are too coarse for this one, whose heights crowd together.
    crowded = np.where(one > 1.5, 2.01, 1 + 1e-4 * two)
    maps = [one, two + 3, np.round(one, 1), rng.normal(size=one.size), tails, crowded, spiked]
    return np.array([*maps, 1e-6 * one, 0 * one, 1 + 0 * one], np.float32)


@pytest.mark.parametrize("kind", [6, 18, 26, "areas"])
@pytest.mark.parametrize("integral", [(), (1, 2), (0.3, 0), (2, 4), (0.5, 2, 0.07), (0.5, 2, 3e-4)])
def test_the_maximum_from_candidates_is_that_of_the_whole_map(kind, integral):
    neighbours = Neighbours.of_lattice(np.ones((30, 28, 26), bool), 6 if kind == "areas" else kind)
    maps, integral = large_maps(), TfceIntegral(*integral)
    if kind == "areas":
        areas = np.random.default_rng(1).uniform(0.1, 2, maps.shape[1])
        neighbours = Neighbours.of_matrix(neighbours.adjacency(), areas)
    sweeper = Sweeper(neighbours)
    for alternative in TAILS[:2]:
        expected = sweeper.tfce(maps, integral, alternative).max(axis=1)
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(
            sweeper.largest_tfce(maps, integral, alternative), expected, 2e-6
        )


@pytest.mark.parametrize("least", [0, 1e-14])
@pytest.mark.parametrize("exponent", [0, 0.5])
def test_the_maximum_where_the_high_vertices_have_next_to_no_area(least, exponent):
    lattice = Neighbours.of_lattice(np.ones((30, 28, 26), bool))
    for values in large_maps()[[0, 5]]:
        areas = np.where(np.abs(values) > np.quantile(np.abs(values), 0.3), least, 1)
        sweeper = Sweeper(Neighbours.of_matrix(lattice.adjacency(), areas))
        arguments = values[None], TfceIntegral(exponent), "two-sided"
        expected = sweeper.tfce(*arguments).max()
        np.testing.assert_allclose(sweeper.largest_tfce(*arguments), expected, LUMP_TOLERANCE)


def test_a_lumped_maximum_still_ties_with_its_own_map():
    observed = Maps(np.array([[10.0]]), Scale("t", (200.0,), "greater", False), None)
    assert Tfce(h=0).tie_floor("tfce", np.ones(1), observed) < 1 - LUMP_TOLERANCE - 2 * ROUNDING


@pytest.mark.parametrize("connectivity", [6, 18, 26])
def test_a_large_map_with_holes_and_ties_has_its_integral(connectivity):
    values, other = naive.smooth_noise(2, (30, 28, 26), sigma=1).transpose(3, 0, 1, 2)
    mask = other > -1
    values = np.round(3 * values * mask).astype(np.float32)
    expected = naive.tfce(values.astype(float), connectivity)[mask]
    check_tfce(Neighbours.of_lattice(mask, connectivity), values[mask], TfceIntegral(), expected)


@pytest.mark.parametrize("spike", [3e4, 5e6, 2e8, np.inf])
def test_a_huge_height_leaves_the_other_scores_exact(spike):
    """A nearly constant voxel has such a t."""
    values = np.abs(naive.smooth_noise(1, (7, 6, 5))[..., 0]).astype(np.float32) + 0.1
    values.flat[values.argmax()] = spike
    sweeper = Sweeper(Neighbours.of_lattice(np.ones(values.shape, bool)))
    scores = sweeper.tfce(values.reshape(1, -1), TfceIntegral(), "greater")[0]
    expected = naive.tfce(np.minimum(values, 1e12).astype(float))
    np.testing.assert_allclose(scores, expected.ravel(), rtol=1e-5)


@pytest.mark.parametrize("exponents", [(0.5, 2.0), (2.0, 2.0), (4.0, 8.0)])
def test_scores_far_below_their_peak_keep_their_digits(exponents):
    values = naive.smooth_noise(1, (7, 6, 5))[..., 0].astype(np.float32) ** 5
    neighbours = Neighbours.of_lattice(np.ones(values.shape, bool))
    expected = naive.tfce(values.astype(float), 6, *exponents).ravel()
    check_tfce(neighbours, values.ravel(), TfceIntegral(*exponents), expected)


def test_infinite_edges_of_a_network():
    sweeper = sweeper_of(SharedNodes.of_ends(np.array([[0, 1], [1, 2], [2, 3], [3, 4]]), 5))
    scores = sweeper.tfce(np.array([[np.inf, np.inf, 3, np.nan]]), TfceIntegral(1), "greater")
    np.testing.assert_allclose(scores, [[2e36 / 3, 2e36 / 3, 27, 0]], rtol=1e-5)


def test_maps_in_float64():
    sweeper, maps = Sweeper(Neighbours.of_lattice(np.ones((30, 28, 26), bool))), large_maps()[:2]
    found, expected = (
        sweeper.largest_tfce(each, TfceIntegral(), "less") for each in (maps.astype(float), maps)
    )
    np.testing.assert_array_equal(found, expected)


def test_smooth_maps_are_not_sorted_whole(monkeypatch):
    sweeper = Sweeper(Neighbours.of_lattice(np.ones((30, 28, 26), bool)))
    monkeypatch.delattr(tfce, "sweep_all")
    assert sweeper.largest_tfce(large_maps()[:1], TfceIntegral(), "two-sided") > 0


@given(volumes())
def test_clusters_are_connected_components_of_one_sign(case):
    values, mask, connectivity = case
    neighbours = Neighbours.of_lattice(mask, connectivity)
    sweeper, (extent, mass) = Sweeper(neighbours), naive.cluster_maps(values, 1, connectivity)
    found = sweeper.largest_clusters(sweeper.excursions(values[mask][None], 1, "two-sided"))
    assert found[0][0] == extent.max()
    assert found[1][0] == pytest.approx(mass.max())
    labels = label_clusters(np.sign(values[mask]) * (np.abs(values[mask]) >= 1), neighbours)
    np.testing.assert_array_equal(np.bincount(labels)[labels] * (labels > 0), extent[mask])


def test_every_voxel_a_peak():
    values = (np.indices((60, 50, 50)).sum(axis=0) % 2 * 2 - 1.0).astype(np.float32)
    values[-1, -1, -1] = 3
    sweeper = Sweeper(Neighbours.of_lattice(np.ones(values.shape, bool)))
    maps = np.stack([values.ravel(), -values.ravel()])
    np.testing.assert_allclose(sweeper.largest_tfce(maps, TfceIntegral(), "two-sided"), 9)
    found = sweeper.largest_clusters(sweeper.excursions(maps, 1, "two-sided"))
    np.testing.assert_array_equal(found, [[1, 1], [3, 3]])


@pytest.mark.parametrize("sort", [sorted_row_by_row, Gpu().sorted_by_upper_half])
def test_sorting_by_the_upper_half_is_stable(sort):
    words = np.random.default_rng(0).integers(0, 2**64, (4, 3000), np.uint64)
    words[:, ::2] &= np.uint64(0xF000000FFFFFFFFF)
    counts = np.array([3000, 0, 700, 1], np.int32)
    for row, count, found in zip(words, counts, sort(words.copy(), counts), strict=True):
        assert found[:count].tolist() == sorted(row[:count].tolist(), key=lambda word: word >> 32)


@pytest.mark.parametrize("connectivity", [6, 18, 26])
def test_tfce_equals_the_tfce_package(connectivity):
    peer = pytest.importorskip("tfce")
    values = 2 * naive.smooth_noise(1, (24, 22, 20))[..., 0].astype(np.float32)
    sweeper = Sweeper(Neighbours.of_lattice(np.ones(values.shape, bool), connectivity))
    scores = sweeper.tfce(values.reshape(1, -1), TfceIntegral(), "two-sided")[0]
    expected = np.abs(peer.tfce(values, connectivity=connectivity, E=0.5, H=2.0)).ravel()
    np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(
        sweeper.tfce(2 * values.reshape(1, -1), TfceIntegral(), "two-sided")[0], 8 * scores
    )
