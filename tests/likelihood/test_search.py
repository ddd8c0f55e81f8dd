from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import phylo
from phylo.criterion import Effort
from phylo.likelihood.edges import tree_from_edges
from phylo.likelihood.fitting import fit
from phylo.likelihood.fusing import fuse
from phylo.likelihood.hill_climbing import hill_climb
from phylo.likelihood.kernels.climbing import climb
from tests.likelihood import naive

JC = phylo.Likelihood("JC")


@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_the_best_of_all_trees(seed):
    data = phylo.simulate(naive.random_tree(5, np.random.default_rng(seed)), "K80{4}", 40, rng=seed)
    trees, criterion = naive.all_topologies(data.taxa), phylo.Likelihood("K80")
    scores = np.array([phylo.score(data, tree, criterion) for tree in trees])
    assert phylo.search(data, criterion, workers=1).score == pytest.approx(scores.max(), abs=0.01)
    clade = data.taxa[1:3]
    found = phylo.search(data, criterion, constraint=clade, workers=1)
    allowed = [tree.has_clade(clade) for tree in trees]
    assert found.score == pytest.approx(scores[allowed].max(), abs=0.01)
    assert found.tree.has_clade(clade)


def test_climbing_from_a_random_tree_reaches_the_true_one():
    rng = np.random.default_rng(0)
    truth = naive.random_tree(25, rng, 0.08)
    data = phylo.simulate(truth, "JC", 400)
    space = JC.prepare(data).workspace(data.weights)
    space.set_tree(naive.random_tree(25, rng))
    score = hill_climb(space, 0.001)
    assert score > phylo.score(data, truth, JC) - 0.01
    assert score == pytest.approx(naive.pruned_score(data, space.tree(data.taxa), "JC"), abs=1e-3)


def test_row_order_workers_and_executors_change_nothing(small):
    data, criterion = small[0], phylo.Likelihood("HKY+G")
    first = phylo.search(data, criterion, workers=1)
    again = phylo.search(data.select_taxa(data.taxa[::-1]), criterion, workers=2)
    assert (first.score, first.tree.newick()) == (again.score, again.tree.newick())
    with ThreadPoolExecutor(2) as pool:
        spread = phylo.bootstrap(data, criterion, n_resamples=20, executor=pool)
    alone = phylo.bootstrap(data, criterion, n_resamples=20, workers=1)
    assert spread.frequencies == alone.frequencies


def test_identical_sequences_form_no_clade(reference):
    data = phylo.read_alignment(reference / "phylo/pitfalls/ident.phy")
    support = phylo.bootstrap(data, JC, n_resamples=30, workers=1)
    assert support.consensus().splits() == phylo.Tree.from_splits(support.taxa, [0b110000]).splits()


@pytest.mark.parametrize("row", ["AAAA", "????", "A"])
def test_data_without_information_give_a_star(row):
    found = phylo.search(dict.fromkeys("abcde", row), phylo.Likelihood("GTR+G"), workers=1)
    assert np.isfinite(found.score)
    assert not found.tree.splits()


def test_likelihood_serves_every_resampling_method(small):
    data, options = small[0], {"n_resamples": 20, "workers": 1}
    assert phylo.bootstrap(data, JC, **options).of(["A", "B"]) > 0.8
    assert phylo.jackknife(data, JC, **options).of(["A", "B"]) > 0.8
    assert phylo.ptp_test(data, JC, **options).pvalue == 0.05
    other = phylo.simulate("((A:.1,C:.1):.2,(B:.1,E:.1):.2,(D:.1,F:.1):.2);", "JC", 300)
    joined = {name: data.sequences()[name] + other.sequences()[name] for name in data.taxa}
    conflict = phylo.ild_test(joined, [range(300), range(300, 600)], JC, **options)
    assert conflict.statistic > 10
    assert conflict.pvalue == 0.05


@pytest.mark.parametrize(
    ("truth", "best"), [("JC", "JC"), ("HKY{5}+F{0.4,0.1,0.2,0.3}+G{0.4}", "HKY+G"), ("WAG", "WAG")]
)
def test_bic_chooses_the_true_model(small, truth, best):
    data = phylo.simulate(small[1], truth, 300 if best == "WAG" else 3000)
    selection = phylo.select_model(data, workers=1)
    assert selection.best == best
    top = selection.table.iloc[0]
    score = phylo.score(data, selection.tree, phylo.Likelihood(selection))
    assert top.bic == pytest.approx(top.n_parameters * np.log(data.n_sites) - 2 * score, abs=0.05)
    assert top.n_parameters == 9 + 5 * (best == "HKY+G")


def test_fusing_takes_the_better_region_of_each_tree():
    truth = "(((a:.1,b:.1):.1,c:.1):.2,((d:.1,e:.1):.1,f:.1):.2,g:.1);"
    data = phylo.simulate(truth, "JC", 500)
    problem = JC.prepare(data)
    one, other = (
        problem.fitted(phylo.read_tree(text).with_taxa(data.taxa), data.weights)
        for text in ("(((a,c),b),((d,e),f),g);", "(((a,b),c),((d,f),e),g);")
    )
    score = fuse(one, other.state())
    assert one.tree(data.taxa).robinson_foulds(phylo.read_tree(truth)) == 0
    assert score == pytest.approx(naive.pruned_score(data, one.tree(data.taxa), "JC"), abs=1e-3)


@pytest.mark.parametrize("start", [[0, -3.9, -1], [0, 6.9, -13]])
def test_a_fit_leaves_the_plateaus_of_its_parameters(small, start):
    space = phylo.Likelihood("K80+G").prepare(small[0]).fitted(small[1], small[0].weights)
    best = space.score()
    space.restore(space.state()._replace(coordinates=np.array([start])))
    assert fit(space, 1e-4) == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("seed", [2, 4])
def test_the_higher_maximum_of_invariable_and_gamma_rates_is_found(small, seed):
    data = phylo.simulate(small[1], "K80{3}+I{0.3}+G{1}", 3000, rng=seed)
    free, *profile = (
        phylo.score(data, small[1], phylo.Likelihood(f"K80{invariant}+G"))
        for invariant in ("+I", "", "+I{0.1}", "+I{0.2}", "+I{0.3}", "+I{0.4}")
    )
    assert free > max(profile) - 0.01


@pytest.mark.parametrize("seed", range(4))
def test_backbone_and_without_give_the_best_allowed_tree(seed):
    data = phylo.simulate(naive.random_tree(5, np.random.default_rng(seed)), "JC", 200, rng=seed)
    trees = naive.all_topologies(data.taxa)
    scores = np.array([phylo.score(data, tree, JC) for tree in trees])
    clade = phylo.Support.from_trees(trees[scores.argmax()]).table().clade[0]
    found = phylo.search(data, JC, without=clade, workers=1)
    assert not found.tree.has_clade(clade)
    # On a very wrong tree one fit of the lengths can end at a lower maximum than the search's.
    assert found.score > scores[[not t.has_clade(clade) for t in trees]].max() - 0.01
    assert found.score == pytest.approx(naive.pruned_score(data, found.tree, "JC"), abs=1e-3)
    backbone = trees[scores.argmin()].pruned(data.taxa[1:])
    found = phylo.search(data, JC, constraint=backbone, workers=1)
    assert found.tree.robinson_foulds(backbone) == 0
    assert found.score == pytest.approx(
        scores[[not t.robinson_foulds(backbone) for t in trees]].max(), abs=0.01
    )


def test_the_whole_datas_tree_does_not_break_ties_for_the_replicates():
    """A and B share no gene and stand in for each other, so neither belongs nearer to C."""
    gene = phylo.simulate("((A:.1,C:.1):.1,(D:.1,E:.1):.1,F:.1);", "JC", 400).sequences()
    data = phylo.concatenate([gene, {name.replace("A", "B"): row for name, row in gene.items()}])
    support = phylo.bootstrap(data, JC, n_resamples=200, workers=1)
    assert support.of(["A", "C"]) == pytest.approx(support.of(["B", "C"]), abs=0.15)


def test_a_hasty_replicate_has_the_tree_of_a_full_climb():
    rng = np.random.default_rng(0)
    data = phylo.simulate(naive.random_tree(15, rng, 0.05), "K80{4}+G{0.5}", 400)
    problem, gaps = phylo.Likelihood("K80+G").prepare(data).for_replicates(Effort(rng)), []
    for weights in rng.poisson(1, (10, 400)).astype(float):
        rapid, full = (problem.best(weights, Effort(rng, scored=s)) for s in (False, True))
        gaps.append(fit(full, 0.01) - fit(rapid, 0.01))
    assert np.mean(gaps) < 0.25


@pytest.mark.parametrize("n_taxa", [6, 200])
def test_a_regraft_is_scored_as_the_tree_that_it_makes(n_taxa):
    rng, model = np.random.default_rng(0), "K80{3}+I{0.2}+R2{0.75,0.5,0.25,2.5}"
    tree = naive.random_tree(n_taxa, rng, 0.4)
    data = phylo.simulate(tree, model, 30)
    space = phylo.Likelihood(model, lengths="given").prepare(data).fitted(tree, data.weights)
    m, n_checked = space.memory, 0
    for stem in range(m.n_edges - 1, m.n_edges - 10, -1):
        m.order[0], m.untried[:], m.candidate_scores[:] = stem, False, -np.inf
        m.untried[stem, 1], hub = True, m.ends[stem, 1]
        climb(m, 0, 1, 0.0, 0.0, 2)  # Nothing beats a score of 0, so this only lists places.
        if np.isfinite(m.candidate_scores[0]):
            moved, target, node = m.candidates[0]
            (kept,) = set(m.edges[hub]) - {stem, moved}
            ends, lengths = m.ends.copy(), m.lengths.copy()
            ends[kept] = m.ends[kept].sum() - hub, m.ends[moved].sum() - hub
            ends[moved], ends[target] = (hub, node), (hub, m.ends[target].sum() - node)
            lengths[kept] += lengths[moved]
            lengths[[moved, target]] = m.lengths[target] / 2
            expected = naive.pruned_score(data, tree_from_edges(data.taxa, ends, lengths), model)
            assert m.candidate_scores[0] == pytest.approx(expected, abs=1e-4)
            n_checked += 1
        if n_checked == 2:
            break
    assert n_checked
