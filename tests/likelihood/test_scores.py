from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import phylo
from phylo.likelihood.fitting import fit, fit_lengths
from phylo.likelihood.kernels.evaluation import score_at
from tests.likelihood import naive
from validation.phylogenies import random_tree


def as_given(model):
    return phylo.Likelihood(model, lengths="given")


@given(st.sampled_from(naive.MODELS), st.integers(3, 4), st.integers(0, 10**6))
def test_pruning_equals_the_sum_over_all_ancestral_states(model, n_taxa, seed):
    rng = np.random.default_rng(seed)
    tree = naive.random_tree(n_taxa, rng)
    data = naive.with_ambiguities(phylo.simulate(tree, model, 21, rng=rng), rng)
    found = as_given(model).fit(data, tree)
    expected = naive.summed_site_scores(data, tree, model)
    np.testing.assert_allclose(found.model.site_log_likelihoods, expected, atol=1e-6)
    assert found.score == pytest.approx(expected.sum(), abs=1e-5)


@pytest.mark.parametrize("model", ["LG+G{0.6}", "WAG+I{0.2}", "Mk9"])
def test_many_states(model):
    rng = np.random.default_rng(1)
    tree = naive.random_tree(7, rng)
    data = naive.with_ambiguities(phylo.simulate(tree, model, 50), rng)
    expected = naive.pruned_score(data, tree, model)
    assert phylo.score(data, tree, as_given(model)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("model", ["K80{3}+I{0.2}+G{0.2}", "Mkv3+G{0.5}"])
def test_a_thousand_taxa_do_not_underflow(model):
    rng = np.random.default_rng(2)
    tree = naive.random_tree(1000, rng, 0.3)
    data = naive.with_ambiguities(phylo.simulate(tree, model, 30), rng, 0.02)
    space = as_given(model).prepare(data).fitted(tree, data.weights)
    assert space.site_scores().min() < np.log(1e-308)
    scores = [score_at(space.memory, edge) for edge in (0, 700, 1900)]
    np.testing.assert_allclose(scores, naive.pruned_score(data, tree, model), atol=1e-3)


@pytest.mark.parametrize("model", ["K80{3}+I{0.2}+G{0.2}", "Mkv3+G{0.1}"])
def test_newton_steps_report_the_true_score_when_partials_are_rescaled(model):
    tree = naive.random_tree(150, np.random.default_rng(3), 0.1)
    data = phylo.simulate(tree, model, 40)
    space = phylo.Likelihood(model).prepare(data).workspace(data.weights)
    space.set_tree(tree)
    before, reported = space.score(), fit_lengths(space, 1e-6, 2)
    assert space.memory.scaled.any()
    assert before < reported == pytest.approx(space.score(), abs=1e-4)


def test_no_general_optimiser_improves_on_the_fit():
    tree = naive.random_tree(4, np.random.default_rng(4))
    data = phylo.simulate(tree, "K80{3}+G{0.5}", 400)
    found = phylo.Likelihood("K80+G").fit(data, tree)

    def loss(x):
        kappa, shape, *lengths = np.exp(x)
        shaped = replace(found.tree, lengths=np.array([*lengths, np.nan]))
        return -naive.pruned_score(data, shaped, f"K80{{{kappa}}}+G{{{shape}}}")

    start = np.log([*found.model.parameters.values(), *found.tree.lengths[:-1]])
    assert -loss(start) == pytest.approx(found.score, abs=1e-4)
    assert -minimize(loss, start, options={"maxiter": 5}).fun < found.score + 2e-3


def test_roots_polytomies_and_weights(small):
    data, tree = small
    criterion = phylo.Likelihood("HKY+G")
    score = phylo.score(data, tree, criterion)
    assert phylo.score(data, tree.rooted("D"), criterion) == pytest.approx(score, abs=1e-3)
    star = phylo.read_tree("(A:0.1,B:0.2,C:0.1,D:0.3,E:0.2,F:0.1);")
    assert phylo.score(data, star, as_given("JC")) == pytest.approx(
        naive.pruned_score(data, star, "JC")
    )
    assert not criterion.fit(data, star).tree.splits()
    weights = np.random.default_rng(0).integers(3, size=300)
    repeated = data.select_sites(np.repeat(np.arange(300), weights))
    assert phylo.score(data, tree, criterion, weights=weights) == pytest.approx(
        phylo.score(repeated, tree, criterion), abs=1e-3
    )


def test_parts_have_their_own_models_and_rates(small):
    _, tree = small
    fast = replace(tree, lengths=3 * tree.lengths)
    rows = phylo.simulate(tree, "JC", 2000), phylo.simulate(fast, "K80{8}", 2000, rng=1)
    joined = {name: "".join(part.sequences()[name] for part in rows) for name in tree.taxa}
    data = phylo.read_alignment(joined, {"slow": range(2000), "fast": range(2000, 4000)})
    found = phylo.Likelihood({"slow": "JC", "fast": "K80"}).fit(data, tree)
    values = found.model.parameters
    assert values == pytest.approx({"m{slow}": 0.5, "kappa{fast}": 8, "m{fast}": 1.5}, rel=0.15)
    expected = sum(
        naive.pruned_score(part, replace(found.tree, lengths=found.tree.lengths * rate), model)
        for part, rate, model in [
            (rows[0], values["m{slow}"], "JC"),
            (rows[1], values["m{fast}"], f"K80{{{values['kappa{fast}']}}}"),
        ]
    )
    assert found.score == pytest.approx(expected, abs=1e-4)
    assert phylo.score(data, found.tree, as_given(found.model)) == pytest.approx(found.score)


def test_ordered_characters_get_their_own_part(small):
    data = phylo.simulate(small[1], "Mkv4+ORD", 60)
    mixed = replace(data, ordered=np.arange(60) < 40)
    parts = phylo.Likelihood("Mkv").fit(mixed, small[1]).model.parts
    assert [(str(part.model), part.sites.size) for part in parts] == [("Mkv", 20), ("Mkv+ORD", 40)]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("JC", -6424.2024),
        ("HKY+G", -5728.067),
        # IQ-TREE stops at these values, short of the maximum.
        ("GTR{6.5443,40.7448,4.1952,2.2646,43.9246}+G{0.4331}", -5719.410),
        # It gives this at the values that are found here.
        ("GTR+G", -5719.356),
    ],
)
def test_primates_match_iqtree(primates, model, expected):
    found = phylo.search(primates, phylo.Likelihood(model), workers=1)
    assert found.score == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    "model",
    ["", "GTR+X", "HKY{1,2,3}", "JC+G{0}", "JC+I{1}", "Mkv+I", "JC+F{1,1,1,1}", "JC+G+G8", 4],
)
def test_bad_models_are_refused(model):
    with pytest.raises(phylo.InputError, match="is not allowed"):
        phylo.Likelihood(model)


def test_models_must_suit_the_data(small):
    with pytest.raises(phylo.InputError, match="for protein data"):
        phylo.score(*small, phylo.Likelihood("LG"))
    with pytest.raises(phylo.InputError, match="lacks branch lengths"):
        phylo.score(small[0], "((A,B),(C,D),(E,F));", as_given("JC"))


@pytest.mark.parametrize("model", naive.MODELS)
def test_a_model_prints_as_it_is_written(model):
    assert str(phylo.Likelihood(model.lower().replace("+", " + ")).model) == model


def test_a_wrong_tree_gets_its_highest_maximum_however_it_is_written():
    truth = "((A:.02,B:.02):.4,(C:.02,D:.02):.4,(E:.02,F:.02):.4);"
    data, criterion = phylo.simulate(truth, "JC", 200), phylo.Likelihood("JC")
    rng = np.random.default_rng(0)
    for text in "((A,C),(B,E),(D,F));", "(((A,C),E),B,(D,F));", "((A,C),(B,D),(E,F));":
        tree = phylo.read_tree(text)
        starts = (phylo.Tree(tree.taxa, tree.parents, rng.exponential(0.3, 10)) for _ in range(12))
        scores = [phylo.score(data, each, criterion) for each in (tree, tree.rooted("D"), *starts)]
        assert min(scores[:2]) > max(scores) - 0.1


@pytest.mark.parametrize(
    ("seed", "n_taxa", "model", "usual_length"),
    [(48, 5, "K80+G", 0.4), (111, 5, "K80+G", 0.05), (153, 5, "JC", 0.4), (221, 12, "K80+G", 0.05)],
)
def test_a_wrong_tree_with_saturated_branches_gets_its_best_fit(seed, n_taxa, model, usual_length):
    """These have several maxima, or lengths at their bound. The last never ended."""
    rng = np.random.default_rng(seed)
    tree = random_tree(n_taxa, rng, usual_length)
    tree.lengths[rng.integers(tree.n_nodes - 1, size=1 + seed % 2)] = rng.uniform(1.5, 6)
    data = phylo.simulate(tree, "K80{4}+G{1}" if seed % 2 else "K80{4}", 200, rng=seed)
    wrong, criterion = replace(random_tree(n_taxa, rng), lengths=None), phylo.Likelihood(model)
    space = criterion.prepare(data).workspace(data.weights)
    space.set_tree(wrong)
    start, scores = space.state(), []
    for lengths in np.exp(rng.uniform(-5, 1, (40, start.lengths.size))):
        space.set_values(start._replace(lengths=lengths))
        scores.append(fit(space, 0.01))
    assert phylo.score(data, wrong, criterion) > max(scores) - 0.05
