from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from scipy.special import logsumexp

import phylo
from phylo.bayesian.diagnostics import effective_size, r_hat, split_diagnostics
from phylo.bayesian.sampling import ConvergenceWarning
from tests.likelihood import naive


def assert_follows(values, distribution):
    """A Kolmogorov-Smirnov test at the 0.1% level, at the effective sample size."""
    distance = stats.ks_1samp(values.ravel(), distribution.cdf).statistic
    assert distance < 1.95 / np.sqrt(effective_size(values))


def test_without_data_the_sample_is_the_prior(small):
    prior = phylo.sample_posterior(small[0], "GTR+I+G", prior_only=True, min_ess=3000, workers=1)
    assert_follows(prior.traces["TL"], stats.gamma(9, scale=0.1))
    assert_follows(prior.lengths[..., 0], stats.expon(scale=0.1))
    assert_follows(prior.traces["alpha"], stats.expon())
    assert_follows(prior.traces["pinvar"], stats.uniform())
    for name in "r(A<->G)", "r(G<->T)":
        assert_follows(prior.traces[name], stats.beta(1, 5))
    for name in "pi(A)", "pi(T)":
        assert_follows(prior.traces[name], stats.beta(1, 3))
    topologies = Counter(frozenset(tree.splits()) for tree in prior.trees[::2])
    assert len(topologies) == 105
    assert stats.chisquare(list(topologies.values())).pvalue > 0.001


def test_the_priors_of_partitions_and_of_the_tree_length():
    rows = dict.fromkeys("abcde", "?" * 10)
    data = phylo.read_alignment(
        rows, {"x": [0, 1], "y": [2, 3, 4], "z": range(5, 10)}, datatype="dna"
    )
    priors = phylo.Priors(tree_length=2, shape=3)
    prior = phylo.sample_posterior(data, "K80+G", priors=priors, min_ess=1500, workers=1)
    assert_follows(prior.traces["TL"], stats.expon(scale=2))
    assert_follows(prior.lengths[..., 1] / prior.traces["TL"], stats.beta(1, 6))
    assert_follows(prior.traces["m{x}"] * 0.2, stats.beta(1, 2))
    assert_follows(prior.traces["m{z}"] * 0.5, stats.beta(1, 2))
    assert_follows(prior.traces["kappa{y}"], stats.betaprime(1, 1))
    assert_follows(prior.traces["alpha{z}"], stats.expon(scale=3))


def test_topologies_and_lengths_match_integration_over_the_prior():
    data = phylo.simulate("((a:0.1,b:0.2):0.03,c:0.1,(d:0.1,e:0.05):0.03);", "Mk2", 25, rng=3)
    trees = naive.all_topologies(data.taxa)
    lengths = np.random.default_rng(0).exponential(0.1, (7, 20_000))
    stay, bits, logs = (
        np.exp(-2 * lengths)[..., None, None],
        data.states[..., None] >> [0, 1] & 1,
        [],
    )
    for tree in trees:
        partials = [*bits[:, None], 1, 1, 1]
        for node, parent in enumerate(tree.parents[:-1]):
            mean = (partials[node][..., :1] + partials[node][..., 1:]) / 2
            partials[parent] = partials[parent] * (mean + stay[node] * (partials[node] - mean))
        logs.append(np.log(partials[-1].mean(axis=2)).sum(axis=1))
    weights = np.exp(logs - logsumexp(logs))
    posterior = phylo.sample_posterior(data, "Mk2", min_ess=8000, workers=1)
    counts = Counter(frozenset(tree.splits()) for tree in posterior.trees)
    shares = [counts[frozenset(tree.splits())] / posterior.n_samples for tree in trees]
    assert weights.sum(axis=1).max() < 0.8
    np.testing.assert_allclose(shares, weights.sum(axis=1), atol=0.025)
    expected = weights.sum(axis=0) @ lengths.sum(axis=0)
    assert posterior.traces["TL"].mean() == pytest.approx(expected, rel=0.02)


def test_primates_agree_with_mrbayes(primates, reference):
    posterior = phylo.sample_posterior(primates, "GTR+G")
    theirs = pd.read_csv(reference / "phylo/primates_mrbayes_posterior.tsv", sep="\t", index_col=0)
    ours = posterior.summary().loc[theirs.index]
    error = np.sqrt(theirs.Variance / (2 * theirs.avgESS) + ours.sd**2 / ours.ess)
    assert posterior.converged
    assert ((ours["mean"] - theirs.Mean).abs() < 4 * error).all()
    np.testing.assert_allclose(ours.sd, np.sqrt(theirs.Variance), rtol=0.2)
    assert np.count_nonzero(posterior.consensus().support > 0.98) == 9


def test_each_sample_has_its_own_log_likelihood(small, small_posterior):
    row = small_posterior.parameters.iloc[77]
    frequencies = ",".join(str(row[f"pi({base})"]) for base in "ACGT")
    model = f"HKY{{{row.kappa}}}+F{{{frequencies}}}+G{{{row.alpha}}}"
    tree = small_posterior.tree(77)
    assert row.LnL == pytest.approx(naive.pruned_score(small[0], tree, model), abs=1e-3)
    assert np.nansum(tree.lengths) == pytest.approx(row.TL)


def test_summaries(small_posterior):
    assert small_posterior.summary().ess.min() >= 400
    assert "converged by every" in repr(small_posterior)
    assert small_posterior.of(["A", "B"]) > 0.95
    mean = small_posterior.lengths[..., 3].mean()
    assert small_posterior.consensus().lengths[3] == pytest.approx(mean, rel=1e-4)
    assert len(small_posterior.plot().axes) == 8


def test_a_short_run_warns_and_repeats_exactly(small, tmp_path):
    def run(**options):
        with pytest.warns(ConvergenceWarning, match="ESS of"):
            return phylo.sample_posterior(small[0], "K80", max_sweeps=40, n_chains=3, **options)

    first = run(workers=1)
    assert not first.converged
    assert "NOT CONVERGED" in repr(first)
    for again in run(workers=2, checkpoint=tmp_path), run(checkpoint=tmp_path):
        assert again.parameters.equals(first.parameters)


def test_diagnostics_on_chains_with_known_behaviour():
    rng = np.random.default_rng(0)
    traces = signal.lfilter([1], [1, -0.8], rng.normal(size=(4, 20_000)))
    assert effective_size(traces) == pytest.approx(80_000 * 0.2 / 1.8, rel=0.1)
    assert r_hat(traces) < 1.005
    assert r_hat(traces + np.c_[[0, 0, 0, 1]]) > 1.02
    assert r_hat(traces * [[1], [1], [1], [2]]) > 1.02
    one, other = (tree.parents for tree in naive.all_topologies("abcd")[:2])
    spread = np.std([0.5, 0.75], ddof=1)
    chains = np.array([[one, one, other, other], [one, one, one, other]])
    assert split_diagnostics(chains, 4)[:2] == pytest.approx((spread, spread))
    sticky = np.array([one, other])[(rng.random((2, 20_000)) < 0.05).cumsum(axis=1) % 2]
    assert split_diagnostics(sticky, 4).ess == pytest.approx(40_000 * 0.1 / 1.9, rel=0.15)


def test_chains_on_different_trees_have_not_converged(small_posterior):
    parents = small_posterior.parents.copy()
    parents[1, :, :6] = parents[1][:, [2, 1, 0, 3, 4, 5]]
    assert "split frequencies" in str(replace(small_posterior, parents=parents).shortfalls[-1])


@pytest.mark.parametrize(
    "options", [{"n_chains": 1}, {"priors": 3}, {"min_ess": 0}, {"max_sweeps": 1}]
)
def test_bad_options_are_refused(small, options):
    with pytest.raises(phylo.InputError, match=next(iter(options))):
        phylo.sample_posterior(small[0], "JC", **options)
