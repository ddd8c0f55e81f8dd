import io

import numpy as np
import pytest
from Bio import Phylo
from hypothesis import given
from hypothesis import strategies as st

import phylo
from validation.phylogenies import random_tree

NAMES = ("taxon D [DQ1]", "Taxon-A", "O'Brien", "a_b", "x;y:(z),", "\u4e2d", "7", '"q"')


@pytest.mark.parametrize("file", ["trees.nwk", "trees.nex"])
def test_names_survive_a_round_trip(tmp_path, file):
    plain = random_tree(len(NAMES), np.random.default_rng(0))
    tree = phylo.Tree(NAMES, plain.parents, plain.lengths)
    phylo.write_trees([tree, tree], tmp_path / file)
    first, second = phylo.read_trees(tmp_path / file)
    assert set(first.taxa) == set(NAMES)
    assert first.robinson_foulds(tree) == second.robinson_foulds(tree) == 0
    assert sorted(first.lengths) == sorted(tree.lengths)


def test_comments_quotes_and_support():
    tree = phylo.read_tree("[&R] ((A[&p=1]:0.1[&l=2],'O''Brien':1e-2)95:1,\r\n Taxon-A, D);")
    assert tree.taxa == ("A", "O'Brien", "Taxon-A", "D")
    assert tree.lengths[:2].tolist() == [0.1, 0.01]
    assert tree.support[4] == 0.95


def test_nexus_translation_and_biopython():
    text = "#NEXUS begin trees; translate 1 A, 2 'B b', 3 C, 4 D; tree t = [&U] ((1,2),3,4); end;"
    assert phylo.read_tree(text).has_clade(["A", "B_b"])
    assert phylo.read_tree(Phylo.read(io.StringIO("((A,B),C,D);"), "newick")).has_clade(["C", "D"])


@given(st.integers(0, 2**32), st.integers(3, 20))
def test_rerooting_keeps_splits_and_lengths(seed, n):
    rng = np.random.default_rng(seed)
    tree = random_tree(n, rng).unrooted()
    rerooted = tree.rooted(tree.taxa[rng.integers(n)]).unrooted()

    def by_split(t):
        return dict(zip(t.node_splits()[:-1], t.lengths[:-1], strict=True))

    assert by_split(rerooted) == pytest.approx(by_split(tree))
    assert phylo.Tree.from_splits(tree.taxa, tree.splits()).splits() == tree.splits()


def test_a_ladder_of_5000_taxa():
    text = "(" * 4999 + "t0" + "".join(f",t{i})" for i in range(1, 5000)) + ";"
    tree = phylo.read_tree(text)
    assert len(phylo.read_tree(tree.rooted("t0").newick()).splits()) == 4997
    assert phylo.consensus([tree, tree]).robinson_foulds(tree) == 0
    assert phylo.score({f"t{i}": "AC"[i < 2500] for i in range(5000)}, tree) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("((A,B),C;", "never closes"),
        ("(A,B,A);", "Duplicate taxon names: 'A'"),
        ("(A,,B);", "no name"),
        ("(A:x,B,C);", "not a branch length"),
        ("(A,B,C)(D,E);", "unexpected"),
        ("(A,'B,C);", "quotation never ends"),
        pytest.param("(" * 10**6, "limit of 50,000", id="brackets"),
        pytest.param("[" * 10**6, "limit of 1,000", id="comments"),
    ],
)
def test_bad_trees(text, message):
    with pytest.raises(phylo.InputError, match=message):
        phylo.read_tree(text)
