"""The validation's quick route gives the numbers of the public one."""

import numpy as np
import pytest

import fwerbayes as fb
from fwerbayes.provenance import Null, facts_of
from validation.posteriors.bounds import SHUFFLES, Shuffled, default_h
from validation.posteriors.studies import fit_volume, simulated

close = np.testing.assert_allclose


@pytest.mark.parametrize("null", ["flips", "bootstrap"])
def test_the_quick_route_gives_the_public_bounds(null):
    rng = np.random.default_rng(0)
    group = simulated(30, 0.2, 0.3 * (null == "flips"), rng, side=9)
    noise = group.data if null == "flips" else np.exp(0.7 * group.data) - np.exp(0.25)
    model = fit_volume(group.space, noise + 1.5 * group.ball(0.05, rng))
    result = fb.posterior(model, n_resamples=SHUFFLES, rng=1)
    values, peak = result.values, abs(result.values("stat")).argmax()
    assert facts_of(result.facts, Null)[0].kind == null and result.survivors().any()

    quick = Shuffled(model, default_h(model), result.options["rng"])
    close(default_h(model), values("h"))
    close(quick.survivors(), result.survivors())
    close(max(quick.p_beyond_h(), values("p_family_null")), values("p_beyond_h"))
    bounds = quick.bounds()
    close(bounds.band(), [values("band_lower"), values("band_upper")], atol=1e-4)
    close(bounds.maximum()[:2], values("max_quantiles")[::2], atol=1e-4)
    at_peak = values("posterior_lower")[peak], values("posterior_upper")[peak]
    close(bounds.selected([peak])[:, 0], at_peak, atol=1e-4)
