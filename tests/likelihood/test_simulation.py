import numpy as np
import pytest
from scipy import stats

import phylo
from phylo.likelihood.model_strings import as_model
from tests.likelihood import naive


@pytest.mark.parametrize("model", naive.MODELS)
def test_pattern_frequencies_fit_the_model(model):
    tree, n_sites = naive.random_tree(4, np.random.default_rng(5)), 60_000
    states, chances = naive.joint(tree, model)
    n, tips = states.max() + 1, states[:, :4]
    if as_model(model).variable_only:
        chances = chances * (tips != tips[:, :1]).any(axis=1)
    expected = np.bincount(tips @ n ** np.arange(4), chances.sum(axis=0) / chances.sum()) * n_sites
    drawn = np.log2(phylo.simulate(tree, model, n_sites).states).astype(int)
    counts = np.bincount(n ** np.arange(4) @ drawn, minlength=n**4)
    assert not counts[expected == 0].any()
    cells = np.where(expected < 5, expected.argmax(), np.arange(n**4))
    counts, expected = (np.bincount(cells, x)[np.unique(cells)] for x in (counts, expected))
    assert stats.chisquare(counts, expected).pvalue > 0.001


def test_gaps_are_copied_and_variable_characters_stay_variable(small):
    data = phylo.simulate(small[1], "Mkv2", 200)
    hidden = np.random.default_rng(0).random(data.states.shape) < 0.4
    like = data.with_states(np.where(hidden, np.uint32(3), data.states))
    made = phylo.simulate(small[1], "Mkv2", like=like, rng=1)
    assert (made.missing == hidden).all()
    assert (made.states != like.states).any()
    assert not np.bitwise_and.reduce(made.states)[np.bitwise_and.reduce(like.states) == 0].any()


def test_the_seed_decides_and_a_fit_can_be_simulated(small):
    found = phylo.Likelihood("HKY+G").fit(*small)
    first, again, other = (phylo.simulate(found, rng=seed).states for seed in (1, 1, 2))
    assert first.shape == (6, 300)
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("(a:1,b:1,c:1);", "HKY", 10), "without values"),
        (("(a,b,c);", "JC", 10), "lacks branch lengths"),
        (("(a:1,b:1,c:1);", "JC", 0), "n_sites"),
        (("(a:0,b:0,c:0);", "Mkv", 5), "length 0"),
    ],
)
def test_bad_requests_are_refused(arguments, message):
    with pytest.raises(phylo.InputError, match=message):
        phylo.simulate(*arguments)


def test_the_parametric_bootstrap_gives_the_known_standard_error():
    """With c identical to b, the tree's length is a Jukes-Cantor distance."""
    data = phylo.simulate("(a:0.3,b:0,c:0);", "JC", 1000)
    result = phylo.parametric_bootstrap(data, "JC", n_resamples=300, workers=1)
    p, row = np.mean(data.states[0] != data.states[1]), result.intervals().loc["TL"]
    assert row.estimate == pytest.approx(-0.75 * np.log(1 - 4 * p / 3), abs=1e-3)
    assert row.se == pytest.approx(np.sqrt(p * (1 - p) / 1000) / (1 - 4 * p / 3), rel=0.12)
    assert row.lower < 0.3 < row.upper


def test_the_parametric_bootstrap_supports_the_tree_that_it_simulates(small):
    result = phylo.parametric_bootstrap(small[0], "HKY+G", n_resamples=40, workers=1)
    assert result.of(["A", "B"]) > 0.9
    assert result.parameters.shape == (40, 7)
    assert "kappa" in repr(result)
    star = phylo.parametric_bootstrap(small[0], "JC", tree="(A,B,C,D,E,F);", n_resamples=40)
    assert not star.consensus().splits()
