from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phylo
from phylo.clades import members
from validation.phylogenies import random_tree


def paths(tree):
    """The length of the path between each pair of taxa, by name."""
    branches = [
        (set(members(c)), x) for c, x in zip(tree.clades()[:-1], tree.lengths, strict=False)
    ]
    return {
        (tree.taxa[a], tree.taxa[b]): sum(
            x for below, x in branches if (a in below) != (b in below)
        )
        for a, b in combinations(range(tree.n_taxa), 2)
    }


@given(st.integers(0, 2**32), st.integers(2, 9))
def test_pruning_keeps_every_path(seed, count):
    rng = np.random.default_rng(seed)
    tree = random_tree(9, rng)
    pruned = tree.pruned(rng.permutation(tree.taxa)[:count])
    assert pruned.n_nodes == 2 * count - 1
    assert paths(pruned) == pytest.approx({pair: paths(tree)[pair] for pair in paths(pruned)})


def test_distances_are_on_the_shared_taxa():
    tree = phylo.read_tree("((A,B)90,(C,X)80,(D,E)70);")
    assert tree.pruned(list("ABCDE")).newick() == "(C,(A,B)90,(D,E)70);"
    assert tree.robinson_foulds(phylo.read_tree("((a,B),(Y,C),(D,E));")) == 0
    assert tree.robinson_foulds(phylo.read_tree("((A,C),(B,Y),(D,E));")) == 2
    with pytest.raises(phylo.InputError, match="share 2 taxa"):
        tree.robinson_foulds(phylo.read_tree("(A,B,(P,Q));"))


def test_names_are_quoted_only_where_the_format_needs_it(tmp_path):
    text = "(A-1,B/2+x,('C c','O''Brien')89.6/90);"
    tree = phylo.read_tree(text)
    assert (tree.newick(), tree.support[4]) == (text, 0.9)
    phylo.write_trees(tree, tmp_path / "a.nex")
    assert "'A-1'" in (tmp_path / "a.nex").read_text()
    assert phylo.read_tree(tmp_path / "a.nex").newick() == text


@pytest.mark.parametrize(
    ("style", "text"), [("label", "0.75"), ("percent", "75"), ("annotation", "[&support=0.75]")]
)
def test_a_consensus_has_mean_lengths_and_support_in_any_style(style, text):
    trees = "((C:1,D:1):1,A:1,B:1); ((C:1,D:1):1,(A:1,B:1):2);"
    trees += "((C:1,D:1):5,A:1,B:1); ((A:5,C:1):9,B:1,D:1);"
    written = phylo.consensus(trees).newick(support=style)
    assert written == f"(A:2.0,B:1.0,(C:1.0,D:1.0){text}:3.0);"
    assert np.nanmax(phylo.read_tree(written).support) == 0.75


@pytest.mark.parametrize(("n_taxa", "height"), [(6, None), (40, None), (25, 3)])
def test_labels_never_collide(n_taxa, height):
    tree = random_tree(n_taxa, np.random.default_rng(0))
    tree.lengths[1:] *= 1e-3
    ax = plt.subplots(figsize=(4, height))[1] if height else None
    ax = tree.with_support({}, 1.0).plot(ax)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    plt.close(ax.figure)
    assert len(boxes) >= 2 * n_taxa - 3
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize("text", ["((A,B):1,(C,D)95:2);", "((A,B)95:1,(C,D):2);"])
def test_support_on_either_side_of_the_root_survives_rerooting(text):
    assert phylo.read_tree(text).rooted("A").newick() == "(A,(B,(C,D)95:3.0));"
