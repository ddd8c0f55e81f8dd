import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fwerbayes.devices.sorting import sort_by_upper_half
from fwerbayes.topology import Neighbours, Sweeper, Tfce, label_clusters
from tests import naive


@st.composite
def volumes(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    shape = draw(st.tuples(*[st.integers(1, 6)] * 3))
    mask = rng.random(shape) < draw(st.sampled_from([0.5, 0.8, 1.0]))
    mask.flat[0] = True
    # Few decimals give ties and exact zeros.
    values = np.round(rng.normal(0, 2, shape), draw(st.integers(0, 2))).astype(np.float32)
    return values * mask, mask, draw(st.sampled_from([6, 18, 26]))


@given(volumes(), st.sampled_from([(0.5, 2.0), (1.0, 2.0), (0.7, 1.0), (0.0, 0.0)]))
def test_tfce_is_its_integral(case, exponents):
    values, mask, connectivity = case
    sweeper, maps = Sweeper(Neighbours.of_lattice(mask, connectivity)), values[mask][None]
    expected = naive.tfce(values.astype(float), connectivity, *exponents)[mask]
    for alternative, side in (("two-sided", 1), ("greater", maps[0] > 0), ("less", maps[0] < 0)):
        scores = sweeper.tfce(maps, Tfce(*exponents), alternative)[0]
        np.testing.assert_allclose(scores, expected * side, rtol=1e-5, atol=1e-9)
        largest = sweeper.largest_tfce(maps, Tfce(*exponents), alternative)
        assert largest[0] == pytest.approx((expected * side).max(), rel=1e-5)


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


def test_more_components_than_narrow_labels_can_number():
    values = (np.indices((60, 50, 50)).sum(axis=0) % 2 * 2 - 1.0).astype(np.float32)
    values[-1, -1, -1] = 3
    sweeper = Sweeper(Neighbours.of_lattice(np.ones(values.shape, bool)))
    maps = np.stack([values.ravel(), -values.ravel()])
    np.testing.assert_allclose(sweeper.largest_tfce(maps, Tfce(), "two-sided"), 9)
    found = sweeper.largest_clusters(sweeper.excursions(maps, 1, "two-sided"))
    np.testing.assert_array_equal(found, [[1, 1], [3, 3]])


@given(st.lists(st.integers(0, 2**64 - 1)))
def test_the_radix_sort(numbers):
    keys = np.array(numbers, np.uint64)
    sort_by_upper_half(keys)
    assert keys.tolist() == sorted(numbers, key=lambda number: number >> 32)


@pytest.mark.parametrize("connectivity", [6, 18, 26])
def test_tfce_equals_the_tfce_package(connectivity):
    peer = pytest.importorskip("tfce")
    values = 2 * naive.smooth_noise(1, (24, 22, 20))[..., 0].astype(np.float32)
    sweeper = Sweeper(Neighbours.of_lattice(np.ones(values.shape, bool), connectivity))
    scores = sweeper.tfce(values.reshape(1, -1), Tfce(), "two-sided")[0]
    expected = np.abs(peer.tfce(values, connectivity=connectivity, E=0.5, H=2.0)).ravel()
    np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(
        sweeper.tfce(2 * values.reshape(1, -1), Tfce(), "two-sided")[0], 8 * scores
    )
