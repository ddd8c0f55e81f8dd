from collections import Counter

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import expm

import phylo
from tests.likelihood import naive


def test_statistics_by_definition(small, small_posterior):
    rows = list(small[0].sequences().values())
    columns = list(zip(*rows, strict=True))
    expected = {
        "multinomial": sum(n * np.log(n / 300) for n in Counter(columns).values()),
        "composition": stats.chi2_contingency(
            [[r.count(b) for b in "ACGT"] for r in rows]
        ).statistic,
        "invariant_sites": sum(len(set(column)) == 1 for column in columns),
        "site_diversity": np.mean([len(set(column)) for column in columns]),
    }
    result = phylo.posterior_predictive(small[0], small_posterior, n_resamples=200, workers=1)
    assert result.statistic.to_dict() == pytest.approx(expected)
    assert (result.pvalue > 0.05).all()
    assert (result.effect_size.abs() < 2).all()
    assert len(result.plot()) == 4


def test_jukes_cantor_is_rejected_on_primates(primates):
    result = phylo.posterior_predictive(primates, "JC", n_resamples=200)
    assert (result.pvalue == 0.01).all()
    assert result.effect_size["multinomial"] > 5


def test_one_draw_per_site_predicts_a_narrower_range(small, small_posterior):
    def adenines(alignment):
        return np.count_nonzero(alignment.states == 1)

    options = {"statistics": adenines, "n_resamples": 150, "workers": 1}
    whole, each = (
        phylo.posterior_predictive(small[0], small_posterior, parameters=how, **options)
        for how in ("per dataset", "per site")
    )
    assert whole.statistic["adenines"] == adenines(small[0])
    assert each.null_distribution.mean() == pytest.approx(whole.null_distribution.mean(), rel=0.03)
    assert each.null_distribution.std() < 0.9 * whole.null_distribution.std()


@pytest.mark.parametrize("model", ["K80{3}", "Mkv3"])
def test_ambiguous_cells_do_not_make_the_true_model_fail(small, model):
    data = naive.with_ambiguities(
        phylo.simulate(small[1], model, 500), np.random.default_rng(0), 0.2
    )
    found = phylo.Likelihood(model).fit(data, small[1])
    assert (phylo.posterior_predictive(data, found, n_resamples=100).pvalue > 0.02).all()


@pytest.mark.parametrize("statistics", ["entropy", [], lambda alignment: np.nan, [sum, sum]])
def test_bad_statistics_are_refused(small, small_posterior, statistics):
    with pytest.raises(phylo.InputError, match="statistic"):
        phylo.posterior_predictive(small[0], small_posterior, statistics=statistics)


def expected_changes(tree, model, column):
    """The derivative of the likelihood as every change is made more likely counts the changes."""
    pi, q, rates, weights = naive.process(model)
    states = naive.joint(tree, model)[0]
    states = states[naive.agrees(states, column)]

    def likelihood(factor):
        tilted = q * np.where(np.eye(pi.size), 1, factor)
        chances = np.outer(weights, pi[states[:, -1]])
        for row, rate in zip(chances, rates, strict=True):
            for node, parent in enumerate(tree.parents[:-1]):
                row *= expm(tilted * rate * tree.lengths[node])[states[:, parent], states[:, node]]
        return chances.sum()

    return (np.log(likelihood(1 + 1e-6)) - np.log(likelihood(1))) / 1e-6


@pytest.mark.parametrize("model", ["GTR{1,5,0.3,2,9}+F{0.3,0.2,0.1,0.4}+I{0.2}+G{0.6}", "Mkv3+ORD"])
def test_histories_agree_with_exact_probabilities(model):
    tree = phylo.read_tree("((a:0.3,b:0.5):0.4,c:0.2,d:0.9);")
    data = naive.with_ambiguities(phylo.simulate(tree, model, 10), np.random.default_rng(1))
    found = phylo.Likelihood(model, lengths="given").fit(data, tree)
    histories = phylo.map_characters(data, found, n_resamples=1000, workers=1)
    states, chances = naive.joint(tree, model)
    for clade, node in (["a", "b"], 4), (["c", "d"], 5), (["a", "b", "c"], 5), (["b"], 1):
        drawn = histories.ancestral_states(clade).to_numpy()
        for site, column in enumerate(data.states.T):
            exact = np.bincount(states[:, node], chances.sum(axis=0) * naive.agrees(states, column))
            exact /= exact.sum()
            assert (
                np.abs(drawn[site] - exact) <= 4 * np.sqrt(exact * (1 - exact) / 1000 + 1e-6)
            ).all()
    exact = [expected_changes(tree, model, column) for column in data.states.T]
    counts = histories.n_changes
    assert (np.abs(counts.mean(axis=0) - exact) < 4 * counts.std(axis=0) / np.sqrt(1000)).all()


def test_changes_lead_from_each_parent_to_its_child(small, small_posterior):
    histories = phylo.map_characters(
        small[0], small_posterior, sites=range(5, 45), outgroup="E", n_resamples=10
    )
    assert (1 << histories.states[:, :6] == small[0].states[:, 5:45]).all()
    assert (histories.parents[:, 4] == 9).all()
    reached = np.take_along_axis(histories.states, histories.parents[:, :-1, None], axis=1)
    for draw, site, node, _, before, after in np.sort(histories.events, order="position").tolist():
        assert reached[draw, node, site - 5] == before != after
        reached[draw, node, site - 5] = after
    assert (reached == histories.states[:, :-1]).all()
    assert histories.transitions().to_numpy().sum() * 10 == pytest.approx(len(histories.changes))
    assert "outgroup 'E'" in repr(histories)
    assert histories.plot(7).get_legend() is not None
    with pytest.raises(phylo.InputError, match="No sampled tree"):
        histories.ancestral_states(["A", "F"])


def test_histories_on_a_large_tree_with_polytomies():
    tree = naive.random_tree(400, np.random.default_rng(0), 0.3)
    tree = tree.collapsed(tree.lengths < 0.03)
    data = phylo.simulate(tree, "JC+G{0.5}", 12)
    found = phylo.Likelihood("JC+G{0.5}", lengths="given").fit(data, tree)
    per_length = phylo.map_characters(data, found, n_resamples=10).n_changes / np.nansum(
        tree.lengths
    )
    # So many taxa show each site's rate category for certain.
    assert (
        np.isclose(per_length.mean(axis=0)[:, None], naive.process("JC+G{0.5}")[2][:4], 0.3, 0.02)
        .any(axis=1)
        .all()
    )
