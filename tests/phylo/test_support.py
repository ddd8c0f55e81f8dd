import math
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import permutations
from multiprocessing import get_context

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist
from scipy.stats import multinomial

import phylo
from fwerbayes.errors import ShardFinished
from phylo.clades import members
from validation.phylogenies import random_tree

CLASHING = ["((A,B),(C,D),E);", "((A,C),(B,D),E);", "((A,D),(B,C),E);"]
# Three sites favour AB, and two favour AC.
QUARTET = {"A": "AAAAA", "B": "AAACC", "C": "CCCAA", "D": "CCCCC"}


class Recorder:
    """A tree builder that keeps the weights that it is given."""

    def __init__(self):
        self.seen = []

    def __call__(self, alignment, weights):
        self.seen.append(weights)
        return f"({','.join(alignment.taxa)});"


@pytest.mark.parametrize("rule", ["strict", "majority", "extended"])
def test_consensus_of_clashing_trees_is_a_star(rule):
    for trees in permutations(CLASHING):
        assert phylo.consensus(trees, rule).newick() == "(A,B,C,D,E);"


def test_consensus_rules():
    trees = ["(((A,B),C),(D,E),F);"] * 2 + ["(((A,B),C),(D,F),E);", "(((A,C),B),(E,F),D);"]
    assert phylo.consensus(trees, "strict").newick() == "(A,B,C,(D,E,F)1);"
    assert phylo.consensus(trees).newick() == "(A,B,(C,(D,E,F)1)0.75);"
    assert phylo.consensus(trees, 0.8).newick() == "(A,B,C,(D,E,F)1);"
    assert phylo.consensus(trees, "extended").newick() == "(A,B,(C,(F,(D,E)0.5)1)0.75);"
    with pytest.raises(phylo.InputError, match=r"rule=0\.3"):
        phylo.consensus(trees, 0.3)
    with pytest.raises(phylo.InputError, match=r"Tree 2.*'X' in addition"):
        phylo.consensus(["(A,B,C,D);", "(A,B,C,X);"])


def test_support_belongs_to_the_unrooted_split():
    support = phylo.Support.from_trees("(A,B,(C,(D,E)));")
    assert support.of(["A", "B"]) == support.of(["C", "D", "E"]) == 1
    assert support.of(["A", "C"]) == 0
    mapped = support.map_onto("((A:1,B:2):3,D:4,(C:5,E:6):7);")
    assert mapped.newick() == "(D:4.0,(A:1.0,B:2.0)1:3.0,(C:5.0,E:6.0)0:7.0);"
    assert mapped.rooted("A").newick().count(")1:3.0") == 1
    with pytest.raises(phylo.InputError, match="Unknown taxa: 'Z'"):
        support.of(["A", "Z"])


@given(st.integers(0, 2**32), st.integers(4, 16))
def test_transfer_support_by_definition(seed, n):
    rng = np.random.default_rng(seed)
    target, *trees = (random_tree(n, rng) for _ in range(4))
    support = phylo.Support.from_trees(trees)
    for split in target.splits():
        moved = [[(split ^ clade).bit_count() for clade in tree.clades()] for tree in trees]
        distance = np.minimum(moved, n - np.array(moved)).min(axis=1).mean()
        expected = 1 - distance / (min(split.bit_count(), n - split.bit_count()) - 1)
        names = [target.taxa[i] for i in members(split)]
        assert support.of(names, measure="transfer") == pytest.approx(expected)


@pytest.mark.parametrize(("ties", "share"), [("strict", 0), ("fractional", 0.5)])
def test_bootstrap_against_exact_probabilities(ties, share):
    rows = {name: row[1:] for name, row in QUARTET.items()}
    expected = multinomial.pmf([[4, 0], [3, 1], [2, 2]], 4, [0.5, 0.5]) @ [1, 1, share]
    support = phylo.bootstrap(rows, n_resamples=2000, ties=ties)
    assert support.n_resamples == 2000
    assert support.of(["A", "B"]) == pytest.approx(expected, abs=3 * support.error(["A", "B"]))


def test_delete_one_is_exhaustive():
    support = phylo.jackknife(QUARTET, delete="one")
    assert (support.n_resamples, support.of(["A", "B"]), support.error(["A", "B"])) == (5, 0.4, 0)
    assert phylo.jackknife(QUARTET, delete=1, ties="fractional").of(["A", "B"]) == 0.7


@pytest.mark.parametrize(
    ("delete", "count"), [("1/e", round(900 / math.e)), ("half", 450), (0.1, 90), (7, 7)]
)
def test_the_share_deleted(species, delete, count):
    phylo.jackknife(species, record := Recorder(), delete=delete, n_resamples=3)
    assert [np.count_nonzero(weights == 0) for weights in record.seen] == [count] * 3


@pytest.mark.parametrize("delete", [0, 900, 1.5, "most", None])
def test_impossible_deletions(species, delete):
    with pytest.raises(phylo.InputError, match="delete="):
        phylo.jackknife(species, delete=delete)


def test_partitions_weights_and_exclusions_are_honoured(genes):
    own = np.repeat([0, 1, 1, 2, 1, 1, 1, 1], 150).astype(float)
    phylo.bootstrap(replace(genes, weights=own), record := Recorder(), n_resamples=5)
    for weights in record.seen:
        assert not weights[:150].any()
        assert (weights / np.maximum(own, 1)).reshape(4, -1).sum(1).tolist() == [150, *[300] * 3]


def test_resampling_genes(genes, species):
    phylo.bootstrap(genes, record := Recorder(), by="genes", n_resamples=5)
    by_gene = np.reshape(record.seen, (5, 4, 300))
    assert not np.ptp(by_gene, axis=2).any()
    assert (by_gene[..., 0].sum(axis=1) == 4).all()
    assert phylo.jackknife(genes, delete="one", by="genes").n_resamples == 4
    with pytest.raises(phylo.InputError, match="by genes"):
        phylo.bootstrap(species, by="genes")


def test_a_builder_of_one_argument_gets_resampled_columns():
    support = phylo.bootstrap(QUARTET, lambda data: phylo.search(data, workers=1), n_resamples=50)
    assert support.frequencies == phylo.bootstrap(QUARTET, n_resamples=50).frequencies


@pytest.mark.parametrize("ties", ["strict", "fractional"])
@pytest.mark.parametrize("criterion", [phylo.Parsimony(), phylo.Distance()])
def test_identical_sequences_form_no_clades(criterion, ties):
    kinds = ["ACC" * 9 + "T" * 60, "CAC" * 9 + "T" * 60, "CCA" * 9 + "T" * 60]
    rows = {f"{'abc'[i % 3]}{i}": kinds[i % 3] for i in range(12)}
    table = phylo.bootstrap(rows, criterion, n_resamples=100, ties=ties).table(least=0)
    assert sorted("".join(name[0] for name in c) for c in table.clade) == ["aaaa", "bbbb", "cccc"]


@pytest.mark.parametrize("criterion", [phylo.Parsimony(), phylo.Distance()])
def test_rows_workers_and_shards_change_nothing(species, criterion, tmp_path):
    def run(data, **options):
        return phylo.bootstrap(data, criterion, n_resamples=60, **options).frequencies

    expected = run(species, workers=1)
    assert run(species.select_taxa(species.taxa[::-1]), workers=3) == expected
    assert run(species, rng=1) != expected
    with pytest.raises(ShardFinished):
        run(species, checkpoint=tmp_path, shard="2/2")
    assert run(species, checkpoint=tmp_path) == expected


def test_other_processes_give_the_same(genes):
    def results(**options):
        return (
            phylo.search(genes, **options).tree.newick(),
            phylo.jackknife(genes, n_resamples=20, **options).frequencies,
            phylo.ptp_test(genes, n_resamples=20, **options).null_distribution.tolist(),
            phylo.ild_test(genes, n_resamples=20, **options).null_distribution.tolist(),
        )

    expected = results()
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert results(executor=pool) == expected


def test_stopping_at_a_tolerance():
    support = phylo.bootstrap(QUARTET, tolerance=0.03)
    assert (support.n_resamples, support.converged) == (300, True)
    assert support.frequencies == phylo.bootstrap(QUARTET, n_resamples=300).frequencies
    assert "not converged" in repr(phylo.bootstrap(QUARTET, n_resamples=100, tolerance=0.01))


def test_printing_and_plotting():
    support = phylo.Support.from_trees(["(('$a$',B),C,D);"] * 3 + ["(('$a$',C),B,D);"])
    assert "0.750  0.217  'C', 'D'" in repr(support)
    texts = [text.get_text().strip() for text in support.plot(outgroup="D").texts]
    assert sorted(texts) == ["$a$", "75", "B", "C", "D"]


def test_raxml_support_is_reproduced(outside):
    theirs = phylo.read_tree(outside / "formats/woodmouse.raxml_bipartitions.nwk")
    support = phylo.Support.from_trees(outside / "formats/woodmouse.raxml_bootstrap.nwk")
    mine = support.map_onto(theirs).support
    assert mine == pytest.approx(theirs.support, abs=0.0051, nan_ok=True)


@pytest.mark.parametrize("criterion", [phylo.Parsimony(), phylo.Distance()])
def test_reference_pitfalls(outside, criterion):
    ident = phylo.bootstrap(outside / "pitfalls/ident.phy", criterion, n_resamples=200)
    assert ident.table(least=0).clade.tolist() == [("E", "F")]
    star = phylo.bootstrap(outside / "pitfalls/star.phy", criterion, n_resamples=200)
    assert not star.consensus().splits()


def complete_linkage(alignment, weights):
    codes = np.array([0, 1, 5, 0, 2, 0, 0, 0, 6])[alignment.states]
    pairs = linkage(pdist(codes * np.sqrt(weights)), "complete")[:, :2].astype(int)
    parents = np.full(2 * alignment.n_taxa - 1, -1)
    parents[pairs] = alignment.n_taxa + np.arange(len(pairs))[:, None]
    return phylo.Tree(alignment.taxa, parents)


def test_plasmodium_correction(outside):
    clade, path = ["Pcy9", "Pvi10"], outside / "plasmodium_221.fasta"
    result = phylo.corrected_support(path, clade, complete_linkage, n_boundary=20, workers=1)
    assert result.proportion == pytest.approx(0.962, abs=0.012)
    assert result.corrected == pytest.approx(0.944, abs=0.02)
    assert result.corrected < result.proportion


@pytest.mark.parametrize("clade", [["A", "B"], ["A", "C"]])
def test_a_flat_boundary_needs_no_correction(clade):
    rows = {name: row[0] * 56 + row[-1] * 44 for name, row in QUARTET.items()}
    result = phylo.corrected_support(rows, clade, n_resamples=500, n_boundary=6, workers=1)
    assert result.z0 == pytest.approx(0, abs=0.07)
    assert float(result) == pytest.approx(result.proportion, abs=0.03)


def test_certain_clades_have_no_correction(species):
    result = phylo.corrected_support(species, ["Elm", "Fir", "Hazel"], n_resamples=50)
    assert (result.proportion, result.corrected) == (1, 1)
    assert "no correction" in repr(result)
