import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fwerbayes import InputError
from fwerbayes.resampling import (
    BlockTree,
    Bootstrap,
    Draws,
    GivenShuffles,
    Jackknife,
    Permutations,
    SignFlips,
)

FAMILIES = BlockTree(
    (BlockTree((0, 1)), BlockTree((2, 3)), BlockTree((BlockTree((4, 5)), 6), exchangeable=False))
)
SCHEMES = [
    SignFlips(40),
    SignFlips(40, np.arange(40) // 2),
    Permutations(12),
    Permutations(12, BlockTree.from_labels(np.arange(12) % 2)),
    Permutations(24, BlockTree.from_labels(np.arange(24) // 2, whole=True)),
    Bootstrap(30, np.arange(30) % 4),
    Jackknife(30, 11, np.arange(30) % 4),
]


def arrangements(part):
    """Every permutation that a tree allows, by definition, as {position: source}."""
    if not isinstance(part, BlockTree):
        return [{part: part}]
    rows = [p.observations if isinstance(p, BlockTree) else [p] for p in part.parts]
    shapes = [getattr(p, "shape", None) for p in part.parts]
    places = range(len(rows))
    orders = itertools.permutations(places) if part.exchangeable else [places]
    return [
        {
            to: inner[j][source]
            for i, j in enumerate(order)
            for to, source in zip(rows[i], rows[j], strict=True)
        }
        for order in orders
        if all(shapes[i] == shapes[j] for i, j in enumerate(order))
        for inner in itertools.product(*map(arrangements, part.parts))
    ]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_draw_depends_only_on_the_seed_and_its_number(scheme):
    draws = Draws(scheme, 50, seed=3)
    pieces = np.concatenate([draws.between(0, 7), draws.between(7, 8), draws.between(8, 50)])
    np.testing.assert_array_equal(pieces, draws.between(0, 50))
    assert (Draws(scheme, 50, seed=4).between(0, 50) != pieces).any()


@given(
    st.lists(st.integers(0, 2), min_size=7, max_size=7),
    st.sampled_from(
        [
            FAMILIES,
            BlockTree.from_labels([0, 1, 0, 1, 0, 1, 1]),
            BlockTree.from_labels([0, 1, 2, 0, 1, 2, 3], whole=True),
        ]
    ),
)
def test_enumeration_lists_each_distinct_relabelling_once(labels, tree):
    labels = np.array(labels)
    allowed = {tuple(a[i] for i in range(7)) for a in arrangements(tree)}
    scheme = Permutations(7, tree, labels)
    listed = scheme.listed(0, scheme.n_distinct)
    assert listed[0].tolist() == list(range(7))
    assert set(map(tuple, listed)) <= allowed
    assert sorted(map(tuple, labels[listed])) == sorted({tuple(labels[[*a]]) for a in allowed})


def test_sampling_is_uniform_over_what_the_tree_allows():
    counts = Counter(map(tuple, Permutations(7, FAMILIES).sample(0, 0, 8000)))
    assert set(counts) == {tuple(a[i] for i in range(7)) for a in arrangements(FAMILIES)}
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


def test_orbits_and_flip_units():
    assert Permutations(7, FAMILIES).orbits().tolist() == [0, 0, 0, 0, 1, 1, 2]
    assert FAMILIES.flip_units() == [[0, 1], [2, 3], [4, 5, 6]]
    assert BlockTree.from_labels([0, 0, 1]).flip_units() == [[0], [1], [2]]


def test_counts_are_exact_integers():
    assert Permutations(6, labels=[0, 0, 0, 1, 1, 1]).n_distinct == 20
    assert Permutations(1100).n_distinct == math.factorial(1100)
    assert SignFlips(1100).n_distinct == 2**1100
    assert (Draws(SignFlips(1100), 5, 0).between(0, 1) == 1).all()


def test_a_request_that_covers_all_draws_enumerates_them():
    draws = Draws(SignFlips(5), 10**9, 0)
    assert draws.exhaustive
    assert len(set(map(tuple, draws.between(0, draws.count)))) == draws.count == 32
    np.testing.assert_array_equal(Draws(Jackknife(5, 1), 99, 0).between(0, 5), 1 - np.eye(5))


@pytest.mark.parametrize("n_resamples", [0, -1, 2.5, "many", True, 10**9])
def test_bad_counts_are_refused(n_resamples):
    with pytest.raises(InputError, match="n_resamples"):
        Draws(SignFlips(60), n_resamples, 0)


def test_weights_keep_strata_and_favour_no_item():
    strata = np.array([1, 0, 1, 1, 0, 2, 1])
    counts = Bootstrap(7, strata).sample(0, 0, 5000)
    kept = Jackknife(7, 3, strata).sample(0, 0, 5000)
    for stratum, size in enumerate(np.bincount(strata)):
        assert (counts[:, strata == stratum].sum(axis=1) == size).all()
        assert (abs(kept[:, strata == stratum].sum(axis=1) - size * 4 / 7) < 1).all()
    assert (kept.sum(axis=1) == 4).all()
    np.testing.assert_allclose(counts.mean(axis=0), 1, atol=0.05)
    np.testing.assert_allclose(kept.mean(axis=0), 4 / 7, atol=0.03)


def test_given_shuffles_start_with_the_identity_and_are_checked():
    assert GivenShuffles(3, [[2, 1, 0]]).listed(0, 2).tolist() == [[0, 1, 2], [2, 1, 0]]
    assert GivenShuffles(2, [[1, 1], [1, -1]]).n_distinct == 2
    with pytest.raises(InputError, match="Row 1"):
        GivenShuffles(3, [[0, 1, 2], [1, 2, 3]])
