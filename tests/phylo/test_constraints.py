import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phylo
from phylo.criterion import Effort
from phylo.inputs import as_constraint
from tests.phylo.naive import every_tree, random_alignment, site_lengths
from validation.phylogenies import random_tree

seeds = st.integers(0, 2**32)


def some(rng, taxa, count):
    return rng.permutation(taxa)[:count].tolist()


@given(seeds, st.integers(4, 6), st.booleans(), st.booleans())
def test_backbone_and_without_against_every_tree(seed, n_taxa, has_backbone, lacks):
    rng = np.random.default_rng(seed)
    data = random_alignment(rng, n_taxa, 30)
    trees = every_tree(data.taxa)
    backbone = trees[rng.integers(len(trees))].pruned(some(rng, data.taxa, max(4, n_taxa - 1)))
    clade = some(rng, data.taxa, rng.integers(2, n_taxa - 1))

    def allowed(tree):
        kept = not has_backbone or tree.robinson_foulds(backbone) == 0
        return kept and not (lacks and tree.has_clade(clade))

    options = {
        "constraint": backbone if has_backbone else None,
        "without": clade if lacks else None,
    }
    lengths = [site_lengths(data, tree).sum() for tree in filter(allowed, trees)]
    if not lengths:
        with pytest.raises(phylo.InputError, match="forbids it"):
            phylo.search(data, **options)
        return
    found = phylo.search(data, workers=1, **options)
    assert found.score == min(lengths)
    assert all(map(allowed, found.trees))


@pytest.mark.parametrize("seed", range(3))
def test_the_heuristic_finds_the_bremer_support_that_branch_and_bound_proves(seed):
    data = phylo.simulate(random_tree(15, np.random.default_rng(seed), 0.05), "JC", 300)
    for clade in phylo.Support.from_trees(phylo.search(data).tree).table().clade[::3]:
        exact = phylo.search(data, phylo.Parsimony("exact", max_trees=1), without=clade)
        found = phylo.search(data, without=clade)
        assert found.score == exact.score == phylo.score(data, found.tree)
        assert not any(tree.has_clade(clade) for tree in found.trees)


@given(seeds)
def test_a_constraint_is_imposed_on_any_tree(seed):
    rng = np.random.default_rng(seed)
    tree, other = random_tree(12, rng).unrooted(), random_tree(12, rng)
    backbone = other.collapsed(rng.random(other.n_nodes) < 0.5).pruned(some(rng, tree.taxa, 9))
    clade = phylo.Support.from_trees(tree).table().clade[rng.integers(9)]
    for constraint in as_constraint(backbone, tree.taxa), as_constraint(None, tree.taxa, clade):
        imposed = constraint.imposed(tree, rng)
        assert constraint.allows(imposed.splits())
        assert len(imposed.splits()) == 9
        assert np.isfinite(imposed.lengths[:-1]).all()
    assert imposed.robinson_foulds(tree) == 2


def test_replicates_keep_to_a_backbone(species):
    backbone = phylo.read_tree("((Ash,Oak),(Birch,Pine),Elm);")
    constraint = as_constraint(backbone, species.taxa)
    found = (
        phylo.Parsimony()
        .prepare(species)
        .search(species.weights, Effort(np.random.default_rng(0), constraint=constraint))
    )
    assert found.tree.robinson_foulds(backbone) == 0
    assert (
        phylo.bootstrap(species, constraint=backbone, n_resamples=20).of(["Larch", "Maple"]) > 0.9
    )


def test_refusals(species):
    with pytest.raises(phylo.InputError, match="Unknown taxa: 'Yew'"):
        phylo.search(species, constraint="((Ash,Yew),Oak,Elm);")
    with pytest.raises(phylo.InputError, match="Every tree has"):
        phylo.search(species, without=["Ash"])


ROWS = {"A": "AA", "B": "AA", "C": "CC", "D": "CC", "E": "CA"}


@pytest.mark.parametrize("backbone", ["(A,C);", "((A,C),B);", "((A,C,E),B);"])
def test_a_backbone_that_asks_for_nothing_is_refused(backbone):
    with pytest.raises(phylo.InputError, match="asks for nothing"):
        phylo.search(ROWS, constraint=backbone)


def test_a_clade_is_any_collection_of_names():
    for clade in np.array(["A", "C"]), dict.fromkeys("AC").keys():
        assert phylo.search(ROWS, constraint=clade).tree.has_clade(["A", "C"])
