import itertools
import math

import numpy as np
import pytest

from fwerbayes import InputError
from fwerbayes.design.block_trees import tree_of_levels
from fwerbayes.resampling import Permutations


def all_orders(levels):
    scheme = Permutations(len(levels), tree_of_levels(np.array(levels), "EB.csv"))
    return set(map(tuple, scheme.listed(0, scheme.n_distinct).tolist()))


def allowed(levels, order):
    """By definition: blocks stay whole, and the parts of a negative block keep their numbers."""
    moved = levels[list(order)]
    for depth in range(1, levels.shape[1] + 1):
        together = [
            (rows[:, None, :depth] == rows[:, :depth]).all(axis=2) for rows in (levels, moved)
        ]
        if (together[0] != together[1]).any():
            return False
    fixed = levels[:, :-1] < 0
    return (levels[:, 1:][fixed] == moved[:, 1:][fixed]).all()


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
@pytest.mark.parametrize("seed", [0, 1])
def test_permutations_are_those_that_the_signs_allow(signs, seed):
    levels = np.array([(signs[0], signs[1] * a, b) for a in (1, 2, 3) for b in (1, 2)])
    levels = np.random.default_rng(seed).permutation(levels)
    expected = {order for order in itertools.permutations(range(6)) if allowed(levels, order)}
    assert all_orders(levels) == expected


def test_twins_swap_and_their_families_swap_but_siblings_stay_siblings():
    levels = [(1, -family, kind) for family in (1, 2) for kind in (1, 1, 2)]
    orders = all_orders(levels)
    assert len(orders) == 2 * 2 * 2
    assert {order[2] for order in orders} == {2, 5}
    assert sorted(tree_of_levels(np.array(levels), "").flip_units()) == [[0, 1, 2], [3, 4, 5]]


def test_the_top_and_bottom_columns_may_be_left_out():
    assert all_orders([(1,), (2,), (1,), (2,)]) == all_orders(
        [(-1, 1, 0), (-1, 2, 1), (-1, 1, 2), (-1, 2, 3)]
    )


def test_observations_that_are_nowhere_exchangeable_flip_together():
    tree = tree_of_levels(np.array([(-1, -1), (-1, -1), (-1, 2), (-1, 2)]), "")
    assert sorted(tree.flip_units()) == [[0, 1], [2], [3]]


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        ([[1, 0], [1, 0]], "EB.csv has 0 in row 1, column 2"),
        ([[1, 1], [1, 1.5]], "1.5 in row 2"),
        ([[1, 1], [np.nan, 2]], "nan in row 2, column 1"),
        ([[7, 1], [8, 1]], "differs in every row"),
        (np.ones((2, 33)), "limit is 32"),
        ([["a", "b"]], "not a matrix of numbers"),
    ],
)
def test_bad_blocks_are_named(levels, message):
    with pytest.raises(InputError, match=message):
        tree_of_levels(np.array(levels), "EB.csv")


def test_a_real_block_file(reference):
    path = reference / "neuro" / "formats" / "palm_eb" / "EB.csv"
    levels = np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:]
    scheme = Permutations(len(levels), tree_of_levels(levels, path.name))
    sizes = np.unique(levels[levels[:, 1] == 2, 2], return_counts=True)[1].tolist()
    expected = math.factorial(np.sum(levels[:, 1] == 1)) * math.prod(map(math.factorial, sizes))
    assert scheme.n_distinct == expected * math.prod(
        math.factorial(sizes.count(s)) for s in {*sizes}
    )
    for order in scheme.sample(0, 0, 20):
        assert allowed(levels, order)
