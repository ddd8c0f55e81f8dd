from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import phylo
from phylo.criterion import Effort
from tests.phylo.naive import every_tree, random_alignment, site_lengths, tbr_neighbours
from validation.phylogenies import random_tree

seeds = st.integers(0, 2**32)
state_counts = st.sampled_from([2, 4, 5, 20, 32])


def random_weights(rng, size):
    kinds = [np.ones(size), rng.poisson(2, size), rng.integers(9, size=size) / 6, rng.random(size)]
    return kinds[rng.integers(4)].astype(float)


@given(seeds, st.integers(3, 12), st.sampled_from([1, 30, 600]), state_counts)
def test_score_of_any_tree(seed, n_taxa, n_sites, n_states):
    rng = np.random.default_rng(seed)
    data, weights = random_alignment(rng, n_taxa, n_sites, n_states), random_weights(rng, n_sites)
    tree = replace(random_tree(n_taxa, rng), taxa=data.taxa)
    tree = tree.collapsed(rng.random(tree.n_nodes) < 0.4)
    expected = site_lengths(data, tree) @ weights
    assert phylo.score(data, tree, weights=weights) == pytest.approx(expected)


@given(seeds, st.integers(3, 6), st.sampled_from([3, 12, 300]), st.sampled_from([2, 4, 7]))
def test_search_against_every_tree(seed, n_taxa, n_sites, n_states):
    rng = np.random.default_rng(seed)
    data, weights = random_alignment(rng, n_taxa, n_sites, n_states), random_weights(rng, n_sites)
    trees = every_tree(data.taxa)
    lengths = np.array([site_lengths(data, tree) @ weights for tree in trees])
    best = [trees[i].splits() for i in np.flatnonzero(lengths < lengths.min() + 1e-9)]
    assume(not data.missing.all(axis=1).any())
    found = phylo.search(data, weights=weights, workers=1)
    assert found.exact
    assert found.score == pytest.approx(lengths.min())
    assert found.consensus().splits() == set.intersection(*best)
    for tree in found.trees:
        assert site_lengths(data, tree) @ weights == pytest.approx(found.score)
        assert np.nansum(tree.lengths) == pytest.approx(found.score)


@given(seeds)
def test_ordered_characters(seed):
    rng = np.random.default_rng(seed)
    data = random_alignment(rng, 5, 25, 6, ambiguous=0)
    data.states[rng.random(data.states.shape) < 0.1] = 63
    data = replace(data, ordered=rng.random(25) < 0.6)
    least = min(site_lengths(data, tree).sum() for tree in every_tree(data.taxa))
    found = phylo.search(data, workers=1)
    assert found.score == least == phylo.score(data, found.tree)


@pytest.mark.parametrize("n_states", [4, 20])
@pytest.mark.parametrize("seed", range(3))
def test_no_tbr_move_shortens_a_replicate(seed, n_states):
    rng = np.random.default_rng(seed)
    data, weights = random_alignment(rng, 11, 80, n_states), rng.poisson(1, 80).astype(float)
    found = phylo.Parsimony("tbr").prepare(data).search(weights, Effort(rng, ties=False))
    lengths = [phylo.score(data, tree, weights=weights) for tree in tbr_neighbours(found.tree)]
    assert found.score == min(lengths) == site_lengths(data, found.tree) @ weights


@pytest.mark.parametrize("seed", range(5))
def test_the_ratchet_finds_what_branch_and_bound_proves(seed):
    data = phylo.simulate(random_tree(15, np.random.default_rng(seed), 0.05), "JC", 150)
    exact = phylo.search(data, phylo.Parsimony("exact", effort=0.01, max_trees=1))
    found = phylo.search(data)
    assert (found.score, found.exact, exact.exact) == (exact.score, False, True)


@given(seeds)
def test_constraints(seed):
    rng = np.random.default_rng(seed)
    data = random_alignment(rng, 6, 40)
    trees = every_tree(data.taxa)
    needed = sorted(trees[rng.integers(105)].splits())[: rng.integers(1, 4)]
    least = min(site_lengths(data, t).sum() for t in trees if t.splits() >= set(needed))
    found = phylo.search(data, constraint=phylo.Tree.from_splits(data.taxa, needed), workers=1)
    assert found.score == least
    assert all(tree.splits() >= set(needed) for tree in (*found.trees, found.consensus()))


def test_constraints_hold_in_large_searches():
    rng = np.random.default_rng(0)
    data = random_alignment(rng, 60, 100)
    clades = [data.taxa[:20], data.taxa[:5], data.taxa[40:43]]
    support = phylo.bootstrap(data, n_resamples=10, constraint=clades)
    assert [support.of(clade) for clade in clades] == [1, 1, 1]


def test_huge_and_tiny_weights(species):
    plain = phylo.search(species)
    for factor in 1e-12, 1e12:
        scaled = phylo.search(species, weights=np.full(species.n_sites, factor))
        assert scaled.score == pytest.approx(plain.score * factor)
        assert scaled.tree.robinson_foulds(plain.tree) == 0


@pytest.mark.parametrize(
    "rows",
    [
        dict.fromkeys("ABCDE", "ACGT"),
        dict.fromkeys("ABCDE", "--??"),
        {"A": "CAAA", "B": "ACAA", "C": "AACA", "D": "AAAC"},
        {"A": "AC", "B": "AG", "C": "TT"},
    ],
)
def test_no_information_claims_nothing(rows):
    found = phylo.search(rows)
    assert set(found.tree.taxa) == set(rows)
    assert not found.tree.splits()
    assert not phylo.bootstrap(rows, n_resamples=20).frequencies
    assert phylo.ptp_test(rows, n_resamples=20).pvalue == 1
    assert phylo.ild_test(rows, [[0], [1]], n_resamples=20).pvalue == 1


@pytest.mark.parametrize(
    "options", [{"search": "nni"}, {"effort": 0}, {"effort": 1e9}, {"max_trees": 0}]
)
def test_bad_settings(options):
    with pytest.raises(phylo.InputError, match=next(iter(options))):
        phylo.Parsimony(**options)


def test_refusals(species):
    with pytest.raises(phylo.InputError, match="limit is 30"):
        phylo.search(random_alignment(np.random.default_rng(0), 31, 5), phylo.Parsimony("exact"))
    with pytest.raises(phylo.InputError, match="clash"):
        phylo.search(species, constraint=[["Ash", "Birch"], ["Ash", "Elm"]])
    with pytest.raises(phylo.InputError, match="lacks 'Cedar'"):
        phylo.score(species, "(Ash,Birch,Elm);")
    with pytest.raises(phylo.InputError, match="900 finite numbers"):
        phylo.search(species, weights=[1, 2])


@pytest.mark.parametrize(
    ("name", "length"),
    [
        ("primates.nex", 1153),
        ("finch.nex", 544),
        ("cynmix.nex", 5320),
        ("yeast_rokas.fasta", 137403),
        ("laurasiatherian.fasta", 9713),
        ("chloroplast_protein.fasta", 11064),
        ("grasses59.phy", 8791),
        ("dna150.phy", 8470),
        ("zilla500.phy", 16531),
        ("morph_apternodus.nex", 370),
    ],
)
def test_reference_lengths(outside, name, length):
    data = phylo.read_alignment(outside / name)
    found = phylo.search(data)
    assert found.score == phylo.score(data, found.tree) == length
    if name == "primates.nex":
        assert (len(found.trees), found.exact) == (2, True)
