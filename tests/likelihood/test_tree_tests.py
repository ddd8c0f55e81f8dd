from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from scipy import stats

import phylo
from validation.likelihood import differences, hard_cases

WRONG = "((A,C),(B,D),(E,F));"


def test_sowh_matches_sowhat(reference):
    folder = reference / "phylo/sowh"
    result = phylo.sowh_test(
        folder / "Sullivan12S.phy", folder / "Sullivan12S.H0.tre", "GTR+G", n_resamples=100
    )
    found = result.best_score, result.null_score, result.statistic
    assert found == pytest.approx((-1612.836, -1617.701, 4.865), abs=0.02)
    assert result.null_distribution[0] == pytest.approx(result.statistic, abs=0.02)
    assert result.interval[0] <= result.pvalue <= result.interval[1]


def test_sowh_rejects_a_wrong_tree_and_keeps_the_best(small):
    data, tree = small
    options = {"n_resamples": 20, "workers": 1}
    for alternative in None, tree:
        result = phylo.sowh_test(data, WRONG, "HKY", alternative_tree=alternative, **options)
        assert result.pvalue == 0.05
        assert result.statistic == pytest.approx(result.best_score - result.null_score)
        assert len(result.generating_tree.splits()) == 1
    kept = phylo.sowh_test(data, ["A", "B"], "HKY", **options)
    assert (kept.statistic, kept.pvalue) == (0, 1)


def test_the_searched_null_of_a_star_is_the_best_of_three_trees():
    data = phylo.simulate("((a:0.2,b:0.2):0.1,c:0.2,d:0.2);", "JC", 200)
    result = phylo.sowh_test(data, "((a,c),b,d);", "JC", n_resamples=150, workers=1)
    trees, direct = ["((a,c),b,d);", "((a,b),c,d);", "((a,d),b,c);"], []
    for seed in range(150):
        made = phylo.simulate(result.generating_tree, "JC", 200, rng=seed + 1)
        scores = [phylo.score(made, tree, phylo.Likelihood("JC")) for tree in trees]
        direct.append(max(scores) - scores[0])
    assert stats.ks_2samp(np.round(direct, 1), result.null_distribution[1:].round(1)).pvalue > 0.05


def test_sowh_is_the_same_in_another_process_and_from_a_checkpoint(small, tmp_path):
    def null(**options):
        return phylo.sowh_test(small[0], WRONG, "JC", n_resamples=12, **options).null_distribution

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        elsewhere = null(executor=pool, checkpoint=tmp_path)
    assert (elsewhere == null(workers=1)).all()
    assert (elsewhere == null(checkpoint=tmp_path)).all()


def test_sowh_needs_a_model(small):
    with pytest.raises(phylo.InputError, match="needs a substitution model"):
        phylo.sowh_test(small[0], WRONG, phylo.Parsimony())


def test_kh_sh_and_au_match_consel(reference):
    folder = reference / "phylo/consel_mam15"
    lines = (folder / "mam15-pv.txt").read_text().splitlines()
    rows = np.array([x.replace("|", "").split()[2:] for x in lines if x.startswith("#  ")], float)
    _, delta, au, _, bp, _, kh, sh, *_ = rows[np.argsort(rows[:, 0])].T
    result = phylo.topology_test(folder / "mam15.lnf")
    np.testing.assert_allclose(result.statistic, delta, atol=0.051)
    for found, expected in (result.kh, kh), (result.sh, sh), (result.bp, bp):
        assert (
            np.abs(found - expected) < 4 * np.sqrt(2 * found * (1 - found) / 10_000) + 6e-4
        ).all()
    # CONSEL extrapolates from few wins where p is small; its own errors there are near 0.008.
    np.testing.assert_allclose(result.au, au, atol=0.025)


def test_for_two_trees_every_test_is_a_normal_test():
    differences = np.random.default_rng(0).normal(size=400)
    differences += 1.5 / 20 - differences.mean()
    result = phylo.topology_test([differences, np.zeros(400)], workers=1)
    expected = stats.norm.sf(1.5 / differences.std())
    for p in result.kh, result.sh, result.au:
        assert p == pytest.approx([1 - expected, expected], abs=0.01)


def test_trees_are_fitted_and_duplicates_are_not_rejected(small):
    data, tree = small
    result = phylo.topology_test(data, [tree, WRONG, tree.rooted("A")], "HKY+G", n_resamples=1000)
    expected = phylo.score(data, WRONG, phylo.Likelihood("HKY+G"))
    assert result.log_likelihood[1] == pytest.approx(expected, abs=0.01)
    for p in result.kh, result.sh, result.au:
        assert p[1] < 0.05 < 0.9 < p[0] == p[2]


def test_site_likelihoods_are_read_as_iqtree_writes_them(tmp_path):
    (tmp_path / "a.sitelh").write_text("2 3\nTree1 -1 -2 -3\nTree2 -1.5\n-2 -3\n")
    assert phylo.topology_test(tmp_path / "a.sitelh", n_resamples=50).delta.tolist() == [0, 0.5]
    (tmp_path / "b.sitelh").write_text("2 3\nTree1 -1 -2 -3\n")
    with pytest.raises(phylo.InputError, match=r"b\.sitelh is not a whole file"):
        phylo.topology_test(tmp_path / "b.sitelh")
    with pytest.raises(phylo.InputError, match="at least 2 trees"):
        phylo.topology_test([[-1.0, -2.0]])


def test_sowh_tests_against_a_clade_of_the_best_tree(small):
    result = phylo.sowh_test(small[0], criterion="HKY", without=["A", "B"], n_resamples=20)
    assert result.pvalue == 0.05
    assert result.best_tree.has_clade(["A", "B"])
    assert not result.generating_tree.has_clade(["A", "B"])


def test_sowh_replicates_cost_what_thorough_searches_say():
    ours, thorough = differences(*hard_cases()["ladder"], count=12)
    assert ours.mean() == pytest.approx(thorough.mean(), rel=0.15)
