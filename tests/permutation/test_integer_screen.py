"""The rounding of 16-bit integers must lose nothing, also where values crowd at its bound."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fwerbayes as fb
from fwerbayes.models.linear import integer_screen, vectors
from fwerbayes.resampling import SIDES, Draws, oriented
from tests import naive

DESIGNS = {"mean": ([0], [1]), "slope": ([0, 1], [0, 1]), "F": ([0, 1, 2], np.eye(3)[1:])}
DESIGNS["covariate"] = [0, 1, 2], [0, 1, 0]


def screened(data, kind, alternative, threshold):
    """What the screen finds in 13 shuffles, and their maps by definition."""
    n, (columns, contrast) = len(data), DESIGNS[kind]
    design = np.column_stack([np.ones(n), np.cos(np.outer(np.arange(n) ** 2, [1, 2]))])[:, columns]
    model = fb.fit(data, design, contrast, screen=False, subjects="none")
    shuffling = model.shuffles([0], "flip" if kind == "mean" else "permute", "freedman-lane")
    draws = Draws(shuffling.scheme, 13, 0).between(0, 13)
    maps = naive.freedman_lane(data, design, contrast, draws)
    maps = maps if kind == "F" else oriented(maps, alternative)
    threshold = threshold(maps)
    screen, sites = model.shuffled([0], shuffling)[0].screen, np.arange(data.shape[1], dtype="i4")
    return screen(draws, SIDES[alternative], threshold, sites, lambda: None), maps, threshold


def crowded(n, width):
    """Elements that differ by less than the integers' rounding, but more than float32's."""
    rng = np.random.default_rng(n)
    return rng.normal(size=(n, 1)) + 3e-4 * rng.normal(size=(n, width))


@given(
    st.sampled_from([9, 16, 33, 201, 701]),
    st.sampled_from([1, 63, 65, 300]),
    st.sampled_from(list(DESIGNS)),
    st.sampled_from(list(SIDES)),
)
def test_no_maximum_and_no_excursion_is_lost(n, width, kind, alternative):
    def among_the_highest(maps):
        return max(float(np.median(maps, axis=1).max()), 0.1)

    found, maps, threshold = screened(crowded(n, width), kind, alternative, among_the_highest)
    np.testing.assert_allclose(found.maxima, maps.max(axis=1), rtol=2e-6, atol=2e-6)
    for own, pairs, count in zip(maps, *vars(found.excursions).values(), strict=True):
        listed = np.isin(np.arange(width), pairs[:count, 0])
        clear = np.abs(own - threshold) > 2e-6 * (1 + threshold)
        np.testing.assert_array_equal(listed[clear], (own >= threshold)[clear])


@pytest.mark.parametrize("kind", ["slope", "covariate", "F"])
def test_other_processors_find_the_same_in_floats(kind, monkeypatch):
    monkeypatch.setattr(integer_screen, "_MULTIPLIES", False)
    data = np.random.default_rng(0).normal(size=(20, 300))
    found, maps, _ = screened(data, kind, "greater", lambda maps: 2.0)
    np.testing.assert_allclose(found.maxima, maps.max(axis=1), rtol=1e-5)
    np.testing.assert_array_equal(found.excursions.counts, (maps >= 2).sum(axis=1))


def test_products_of_pairs():
    rng = np.random.default_rng(0)
    rows = rng.integers(-5000, 5000, (vectors.ROWS, 14), np.int16)
    elements = rng.integers(-5000, 5000, (vectors.LANES, 14), np.int16)
    sums = np.empty((vectors.ROWS, vectors.LANES), np.int16)
    multiply = numba.njit(lambda rows, tile, sums: vectors.multiply(rows, tile, sums))
    multiply(rows.view(np.int32), elements.view(np.int32).T.copy(), sums)
    np.testing.assert_array_equal(sums, rows.astype(int) @ elements.T >> vectors.SHIFT)


@pytest.mark.parametrize("statistics", ["voxel", ("voxel", "uncorrected")])
def test_data_that_a_shuffle_turns_into_nuisance_have_a_t_of_0(statistics):
    """Flipping one of each pair leaves only the pairs' means."""
    pairs = np.arange(6) // 2
    design = np.column_stack([np.arange(6) % 2, np.eye(3)[pairs]])
    data = np.random.default_rng(0).normal(size=(6, 500))
    model = fb.fit(data, design, [1, 0, 0, 0], blocks=pairs)
    draws = Draws(model.shuffles([0], "flip", "freedman-lane").scheme, 64, 0)
    draws = draws.between(0, draws.count)
    options = {"shuffle": "flip", "nuisance": "freedman-lane", "n_resamples": 64, "rng": 0}
    null = fb.permute(model, statistics=statistics, **options).values("null_voxel")
    is_void = (draws[:, ::2] != draws[:, 1::2]).all(axis=1)
    assert is_void.any()
    assert null[is_void].max() < 1e-5 < null[~is_void].min()
