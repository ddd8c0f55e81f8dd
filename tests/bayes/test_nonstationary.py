"""The non-stationary prior, on truths that neither of its parts can fit alone."""

import numpy as np
import pytest

import fwerbayes as fb
from fwerbayes.bayes.contrasts import read_contrasts
from fwerbayes.bayes.fields.noise import without_patterns
from validation.posteriors.estimation import fitted
from validation.posteriors.studies import fit_volume, simulated


@pytest.fixture(scope="module")
def study():
    """A broad bump on one side, and spikes on the other."""
    rng = np.random.default_rng(0)
    group = simulated(20, 0.2, 0, rng, side=18)
    places = np.argwhere(group.space.mask)
    spikes = (rng.random(len(places)) < 0.04) & (places[:, 0] >= 12)
    broad = 0.7 * np.exp(-((places - [3, 9, 9]) ** 2).sum(axis=1) / 32)
    truth = broad + spikes * rng.normal(0, 1.5, spikes.size)
    return fit_volume(group.space, group.data + truth), truth, spikes


def test_it_beats_both_of_its_parts_and_keeps_the_spikes(study):
    model, truth, spikes = study
    means = {
        prior: fitted(prior, model, 2)[0].marginals.moments()[0]
        for prior in ("nonstationary", "mixture", "spatial")
    }
    errors = {prior: np.mean((mean - truth) ** 2) for prior, mean in means.items()}
    assert errors["nonstationary"] < 0.85 * min(errors["mixture"], errors["spatial"])
    tall = spikes & (abs(truth) > 1.5)
    assert np.mean(means["nonstationary"][tall] / truth[tall]) == pytest.approx(1, abs=0.1)


def test_the_prior_expects_spikes_where_there_are_others(study):
    model = study[0]
    odds = fitted("nonstationary", model, 2)[0].marginals.components.odds
    side = np.argwhere(model.study.space.mask)[:, 0]
    assert odds[side >= 14].mean() > 3 * odds[side < 4].mean()


def test_its_intervals_cover_and_agree_with_its_draws(study):
    model, truth, _ = study
    result = fb.posterior(model, prior="nonstationary", calibrate=False)
    lower, upper = result.values("posterior_lower"), result.values("posterior_upper")
    assert 0.9 < np.mean((lower <= truth) & (truth <= upper)) < 0.995
    draws = fitted("nonstationary", model, 2)[0].marginals.sample(np.random.default_rng(0))
    assert np.mean((lower <= draws) & (draws <= upper)) == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize(("effect", "most_lost"), [(0, None), (2, 0.15)])
def test_a_shared_pattern_is_taken_out_unless_it_is_too_large_for_noise(effect, most_lost):
    rng = np.random.default_rng(1)
    pattern, loadings = rng.normal(size=3000), rng.normal(size=(20, 1))
    loadings += 0.25 - loadings.mean()
    model = fb.fit((loadings + effect) * pattern + rng.normal(size=(20, 3000)))
    evidence = read_contrasts(model)[1][0].evidence(model.study.space)
    left = without_patterns(evidence, 0.0).effect @ pattern / (evidence.effect @ pattern)
    assert left > 1 - most_lost if effect else left < 0.5


def test_the_spatial_priors_intervals_allow_for_what_one_field_leaves_out(study):
    model, truth, _ = study
    lower, upper = fitted("spatial", model, 64)[0].marginals.interval(0.95)
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.88
