import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phylo
from phylo.criterion import Effort
from tests.phylo.naive import neighbour_joining
from validation.phylogenies import random_tree

# A and B are compared at ten sites, with two transitions and one transversion.
ROWS = {"A": "AAAAACCCCC-R", "B": "GGTAACCCCCAA", "C": "AAAAACCCCCAA"}


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("p", 0.3),
        ("JC", -0.75 * math.log(1 - 0.4)),
        ("k80", -0.5 * math.log(1 - 0.4 - 0.1) - 0.25 * math.log(1 - 0.2)),
    ],
)
def test_formulas(model, expected):
    matrix = phylo.Distance(model).matrix(ROWS)
    assert matrix.loc["A", "B"] == matrix.loc["B", "A"] == pytest.approx(expected)
    assert matrix.loc["A", "C"] == 0


def test_a_saturated_pair_is_far_but_finite():
    matrix = phylo.Distance().matrix({"A": "AAAA", "B": "AAAC", "C": "CCCA"})
    assert matrix.loc["A", "C"] == 2 * matrix.loc["A", "B"] > 0


def test_a_pair_with_no_site_in_common_gets_no_invented_distance():
    rows = {"A": "ACAA--", "B": "----AC", "C": "ACCAAC", "D": "ACCCAA"}
    with pytest.raises(phylo.InputError, match=r"no site in common.*'A and B'"):
        phylo.bootstrap(rows, phylo.Distance())
    problem = phylo.Distance("p").prepare(phylo.read_alignment(rows | {"B": "---AAC"}))
    assert problem.distances(np.array([1, 1, 1, 0, 1, 1.0]))[0, 1] == 0


@given(st.integers(0, 2**32), st.integers(4, 14))
def test_against_the_definition(seed, n_taxa):
    rng = np.random.default_rng(seed)
    tree = random_tree(n_taxa, rng)
    data = phylo.simulate(replace(tree, lengths=tree.lengths / 2 + 0.03), "JC", 500, rng=seed)
    weights = rng.random(500)
    p = np.array([[weights @ (a != b) for a in data.states] for b in data.states]) / weights.sum()
    problem = phylo.Distance("p").prepare(data)
    found = problem.search(weights, Effort(rng))
    assert problem.distances(weights) == pytest.approx(p)
    assert found.tree.splits() == neighbour_joining(p)
    assert problem.score(found.tree, weights) == pytest.approx(found.score)


def test_additive_distances_give_their_branch_lengths():
    rows = {"A": "CAAAAAAC", "B": "ACCAAAAC", "C": "AAACCCAA", "D": "AAAAAACA"}
    tree = phylo.search(rows, phylo.Distance("p")).tree
    assert tree.has_clade("AB"[i] for i in range(2))
    assert 8 * tree.lengths[:5] == pytest.approx([1, 2, 3, 1, 1])


def test_refusals(species):
    with pytest.raises(phylo.InputError, match="protein data"):
        phylo.search(dict.fromkeys("ABC", "MKLE"), phylo.Distance("K2P"))
    with pytest.raises(phylo.InputError, match="ordered"):
        phylo.search(replace(species, ordered=np.ones(900, bool)), phylo.Distance())
    with pytest.raises(phylo.InputError, match="constraint"):
        phylo.search(species, phylo.Distance(), constraint=["Ash", "Elm"])
    with pytest.raises(phylo.InputError, match="'F84'"):
        phylo.Distance("F84")
