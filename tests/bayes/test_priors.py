"""Each prior against its definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import fwerbayes as fb
from fwerbayes.bayes.priors.mixture import NULL_BONUS, fit_prior, fit_weights
from fwerbayes.bayes.student import Student
from fwerbayes.bayes.variances import moderate
from tests.bayes.studies import sparse_data

close = np.testing.assert_allclose


def normal_data(size, n, sd, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(0, sd, size) + rng.normal(size=(n, size)) * rng.uniform(0.8, 1.2, size)


@pytest.mark.parametrize("prior_mean", [0, 0.3, "estimate"])
@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_gaussian_equals_the_closed_form(alternative, prior_mean):
    data, h = normal_data(100, 10, 0.4) + 0.1, 0.9
    options = {"alternative": alternative, "prior_mean": prior_mean, "calibrate": False}
    result = fb.posterior(fb.fit(data), prior="gaussian", h=h, **options)
    centre = data.mean() if prior_mean == "estimate" else prior_mean
    noise = data.var(axis=0, ddof=1).mean() / 10
    signal = np.mean((data.mean(axis=0) - centre) ** 2) - noise
    variance = 1 / (1 / signal + 1 / noise)
    exact = stats.norm(centre + variance / noise * (data.mean(axis=0) - centre), variance**0.5)

    def ppm(x):
        return exact.sf(x) * (alternative != "less") + exact.cdf(-x) * (alternative != "greater")

    close(result.values("posterior_mean"), exact.mean())
    close(result.values("posterior_sd"), exact.std())
    close(result.values("posterior_upper"), exact.ppf(0.975))
    close(result.values("ppm"), ppm(h))
    close(result.values("prob_any_model"), 1 - np.prod(1 - ppm(h)))
    wrong = {"greater": exact.cdf(0), "less": exact.sf(0)}
    close(result.values("lfsr"), wrong.get(alternative, np.minimum(*wrong.values())), atol=1e-12)
    below = np.vectorize(lambda x: np.prod(1 - ppm(x)))
    assert stats.kstest(result.values("max_samples"), below).pvalue > 1e-3


def test_the_gaussian_prior_can_collapse():
    data = normal_data(50, 10, 0)
    result = fb.posterior(fb.fit(data - 0.9 * data.mean(axis=0)), prior="gaussian", n_resamples=50)
    for name in ("posterior_mean", "posterior_sd", "ppm", "max_samples", "prob_any", "prior_sd"):
        assert not result.values(name).any()
    assert (result.values("lfsr") == 1).all() and (result.values("h") > 0).all()


@pytest.mark.parametrize(("size", "sd"), [(3, 1.0), (12, 0.0), (60, 0.7), (6000, 0.15)])
def test_hierarchical_equals_brute_force_integration(size, sd):
    data, n, h = normal_data(size, 6, sd), 6, 0.6
    result = fb.posterior(fb.fit(data), prior="hierarchical", h=h, calibrate=False)
    means, within = data.mean(axis=0), data.var(axis=0).sum() * n
    reach = min(8 / size**0.5, 4)
    noise = within / (size * (n - 1)) / n * np.exp(np.linspace(-reach, reach, 41))[:, None]
    span = (-14, 12) if size < 1000 else (-6, -2.8)
    signal = np.exp(np.linspace(*span, 101))
    total = noise + signal
    log = -size * (n - 1) / 2 * np.log(noise) - within / (2 * n * noise)
    log = log - size / 2 * np.log(total) - (means**2).sum() / (2 * total)
    weights = special.softmax(log + np.log(noise * signal / total**2))
    matter = weights > 1e-11
    kept, spread = (signal / total)[matter, None], np.sqrt(signal * noise / total)[matter, None]
    weights = weights[matter]
    ppm = special.ndtr((kept * means - h) / spread) + special.ndtr((-kept * means - h) / spread)
    mean = weights @ (kept * means)
    close(result.values("posterior_mean"), mean, atol=1e-4)
    second = weights @ ((kept * means) ** 2 + spread**2)
    close(result.values("posterior_sd"), np.sqrt(second - mean**2), atol=1e-4)
    close(result.values("ppm"), weights @ ppm, atol=1e-4)
    prob_any = 1 - weights @ np.prod(1 - ppm, axis=1)
    close(result.values("prob_any_model"), prob_any, atol=1e-4)
    close(np.mean(result.values("max_samples") > h), prob_any, atol=0.03)


def test_mixture_equals_integration_over_the_effect_and_the_variance():
    data = sparse_data(n=8, size=300, active=30) * np.random.default_rng(1).lognormal(0, 0.5, 300)
    result = fb.posterior(fb.fit(data), h=0.8, calibrate=False)
    effects, errors = result.values("effect"), result.values("noise_sd")
    df = moderate(data.var(axis=0, ddof=1)[None] / 8, 7)[1][0]
    noise = 2 * np.log(errors / np.median(errors))
    weights, variances, exponent = fit_prior(effects / errors, noise, df)
    assert exponent == 1 and variances[0] == 0
    for i in (0, 5, 100):
        sigma = errors[i] * np.sqrt(df / stats.chi2.ppf((np.arange(400) + 0.5) / 400, df))[:, None]
        step = 0.8 / 200
        u = (np.arange(-3000, 3000) + 0.5) * step
        slab = sum(
            w * stats.norm.pdf(u, 0, sigma * v**0.5)
            for w, v in zip(weights[1:], variances[1:], strict=True)
        )
        mass = step * (slab * stats.norm.pdf(effects[i], u, sigma)).mean(axis=0)
        mass /= mass.sum() + weights[0] * stats.norm.pdf(effects[i], 0, sigma).mean()
        close(result.values("posterior_mean")[i], mass @ u, rtol=0.01)
        close(result.values("posterior_sd")[i] ** 2, mass @ u**2 - (mass @ u) ** 2, rtol=0.03)
        close(result.values("ppm")[i], mass[abs(u) > 0.8].sum(), atol=0.005)
        close(result.values("lfsr")[i], 1 - max(mass[u > 0].sum(), mass[u < 0].sum()), atol=0.005)


@pytest.mark.parametrize("exponent", [0, 1])
def test_mixture_learns_whether_effects_grow_with_the_noise(exponent):
    rng = np.random.default_rng(0)
    sd = rng.lognormal(0, 0.5, 20_000)
    truth = rng.normal(0, 0.3, sd.size) * sd**exponent
    result = fb.posterior(fb.fit(truth + sd * rng.normal(size=(20, sd.size))), calibrate=False)
    raw, mean = result.values("effect"), result.values("posterior_mean")
    top = np.argsort(-abs(raw))[:300]
    biases = [np.mean((np.sign(raw) * (x - truth))[top]) for x in (mean, raw)]
    assert abs(biases[0]) < 0.25 * biases[1]
    inside = (result.values("posterior_lower") < truth) & (truth < result.values("posterior_upper"))
    assert 0.93 < inside.mean() < 0.97


@given(st.integers(0, 2**16), st.sampled_from([3, 100, 10**6]))
def test_weights_satisfy_the_conditions_for_a_maximum(seed, total):
    rng = np.random.default_rng(seed)
    logs = stats.norm.logpdf(rng.lognormal(0, 1.5, (40, 1)), 0, 1.3 ** np.arange(15))
    counts = rng.multinomial(total, rng.dirichlet(np.full(40, 0.3)))
    weights = fit_weights(logs[None], counts[None])[0]
    likelihoods = special.softmax(logs, axis=1)
    slopes = counts @ (likelihoods / (likelihoods @ weights)[:, None])
    slopes[0] += NULL_BONUS / weights[0]
    assert slopes.max() / (total + NULL_BONUS) < 1 + 1e-6


def test_moderation_follows_smyth():
    rng = np.random.default_rng(0)
    variances = 2 * 8 / rng.chisquare(8, 5000) * rng.chisquare(5, 5000) / 5
    logs = np.log(variances) - special.digamma(2.5) + np.log(2.5)
    excess = logs.var(ddof=1) - special.polygamma(1, 2.5)
    df = 2 * optimize.brentq(lambda x: special.polygamma(1, x) - excess, 0.1, 100)
    typical = np.exp(logs.mean() + special.digamma(df / 2) - np.log(df / 2))
    moderated, total = moderate(variances[None], 5)
    close(total, 5 + df)
    close(moderated[0], (5 * variances + df * typical) / (5 + df))
    close([df, typical], [8, 2], rtol=0.15)


@pytest.mark.parametrize("df", [2, 7.5, 300, 1e7, np.inf])
def test_the_table_of_tails_matches_scipy(df):
    x, student = np.linspace(-5, 12, 999), Student(df)
    close(student.above(x), stats.t.sf(x, df), rtol=1e-4)
    close(student.exceeded_with(stats.t.sf(x, df)), x, atol=1e-4)
