from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import phylo
from fwerbayes.multiplicity import adjust
from phylo.significance.ptp import _Permuted
from tests.phylo.naive import every_tree, random_alignment, site_lengths


@pytest.mark.parametrize("seed", range(3))
def test_ild_against_every_division(seed):
    rng = np.random.default_rng(seed)
    columns = [rng.permutation([1, 1, 2, 2, 2]) for _ in range(8)]
    data = phylo.Alignment(tuple("ABCDE"), np.array(columns, np.uint32).T)
    data = replace(data, weights=rng.integers(1, 4, 8) / 10)
    table = np.array([site_lengths(data, tree) for tree in every_tree(data.taxa)]) * data.weights
    whole, null = table.sum(axis=1), []
    for first in combinations(range(8), 3):
        part = table[:, first].sum(axis=1)
        null.append(whole.min() - part.min() - (whole - part).min())
    result = phylo.ild_test(data, [range(3), range(3, 8)])
    assert result.statistic == pytest.approx(null[0])
    assert np.sort(result.null_distribution) == pytest.approx(np.sort(null))
    assert result.pvalue == np.mean(np.array(null) > null[0] - 1e-9)
    assert result.interval == (result.pvalue, result.pvalue)


@pytest.mark.parametrize(
    ("criterion", "statistic"), [(None, "length"), (None, "rf"), (phylo.Distance(), "rf")]
)
def test_ild_finds_the_rogue(genes, criterion, statistic):
    def test(*parts):
        return phylo.ild_test(genes, parts, criterion, statistic=statistic, n_resamples=100)

    assert test(["gene1", "gene2", "gene3"], "rogue").pvalue < 0.05 < test("gene1", "gene2").pvalue


def test_ild_with_likelihood_reverses_the_sign(genes):
    data = genes.select_taxa(["Ash", "Birch", "Larch", "Maple"])
    result = phylo.ild_test(data, ["gene1", "rogue"], phylo.Likelihood("JC"), n_resamples=20)
    assert result.statistic == pytest.approx(result.partitions.score.sum() - result.combined_score)
    assert (result.statistic > 0, result.pvalue) == (True, 0.05)


def test_constant_sites_change_nothing(genes):
    rows = {name: row[:600] + "A" * 500 for name, row in genes.sequences().items()}
    plain = phylo.ild_test(rows, [range(300), range(300, 600)], n_resamples=100)
    padded = phylo.ild_test(rows, [range(300), range(300, 1100)], n_resamples=100)
    assert plain.null_distribution.tolist() == padded.null_distribution.tolist()


def test_ild_refusals(genes, species):
    with pytest.raises(phylo.InputError, match="at least two partitions"):
        phylo.ild_test(species)
    with pytest.raises(phylo.InputError, match="'gene1' and 'part2' overlap"):
        phylo.ild_test(genes, ["gene1", range(200, 400)])
    with pytest.raises(phylo.InputError, match="no charset 'gene9'"):
        phylo.ild_test(genes, ["gene1", "gene9"])
    with pytest.raises(phylo.InputError, match="statistic='rf'"):
        phylo.ild_test(genes, None, phylo.Distance())
    with pytest.raises(phylo.InputError, match="n_resamples"):
        phylo.ild_test(genes, n_resamples=10**9)
    with pytest.raises(phylo.InputError, match="its score"):
        phylo.ptp_test(genes, lambda data, weights: f"({','.join(data.taxa)});")


def test_conflicts_name_the_rogue(genes):
    result = phylo.partition_conflicts(genes, n_resamples=200)
    assert result.pvalue == result.against_rest.p_fwe.min() == 0.005
    assert result.against_rest.z.idxmax() == "rogue"
    flagged = result.pairs.index[result.pairs.p_fwe <= 0.05].tolist()
    assert flagged == [("gene1", "rogue"), ("gene2", "rogue"), ("gene3", "rogue")]
    assert result.pairs.p_fwe.tolist() == adjust(result.pairs.p, "holm").tolist()
    alone = phylo.ild_test(genes, ["gene2", "rogue"], n_resamples=2)
    assert result.pairs.statistic["gene2", "rogue"] == alone.statistic
    assert "at least 120" in repr(phylo.partition_conflicts(genes, n_resamples=10))


def test_ptp(species):
    result = phylo.ptp_test(species, n_resamples=50)
    assert (result.statistic, result.pvalue) == (phylo.search(species).score, 0.02)
    assert result.null_distribution[0] == result.statistic < result.null_distribution[1:].min()
    assert "p-value      0.02" in repr(result)
    assert result.plot().lines[0].get_xdata()[0] == result.statistic


def test_ptp_against_the_exact_answer():
    """Two sites of a quartet favour the same tree in a third of all permutations."""
    result = phylo.ptp_test({"A": "AA", "B": "AA", "C": "CC", "D": "CC"})
    assert result.interval[0] < 1 / 3 < result.interval[1]


def test_ptp_keeps_each_sites_states_and_missing_cells():
    data = random_alignment(np.random.default_rng(0), 9, 50)
    states = _Permuted(data, phylo.Parsimony(), ~data.missing.T).states(np.random.default_rng(1))
    assert (np.sort(states, axis=0) == np.sort(data.states, axis=0)).all()
    assert (data.with_states(states).missing == data.missing).all()
    assert (states != data.states).mean() > 0.5


def test_ptp_outgroup_removes_its_structure():
    rows = dict.fromkeys("AB", "C" * 20) | dict.fromkeys("CDEF", "A" * 20)
    assert phylo.ptp_test(rows, n_resamples=20).pvalue == 0.05
    assert phylo.ptp_test(rows, n_resamples=20, outgroup=["A", "B"]).pvalue == 1


@pytest.mark.parametrize(
    ("name", "parts", "ild", "lengths"),
    [
        ("primates.nex", ["coding", "noncoding"], 2, [998, 153]),
        ("cynmix.nex", None, 229, [656, 2798, 297, 505, 835]),
        ("finch.nex", None, 22, None),
    ],
)
def test_reference_statistics(outside, name, parts, ild, lengths):
    result = phylo.ild_test(outside / name, parts, n_resamples=40)
    assert result.statistic == ild
    assert (result.pvalue == 1 / 40) == (ild > 2)
    assert lengths in (None, result.partitions.score.tolist())


def test_reference_padding(outside):
    path = outside / "pitfalls/ild_invariant.nex"
    two, padded = (phylo.ild_test(path, ["one", name]) for name in ("two", "two_padded"))
    assert two.pvalue == padded.pvalue == pytest.approx(0.343, abs=0.04)
