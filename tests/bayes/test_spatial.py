"""The spatial prior against dense algebra."""

import nibabel as nib
import numpy as np
import pytest
from scipy import spatial, stats

import fwerbayes as fb
from fwerbayes.bayes.contrasts import read_contrasts
from fwerbayes.bayes.fields.graph import Graph, bands
from fwerbayes.bayes.priors.spatial import Spatial
from fwerbayes.bayes.protocol import JointQuery
from fwerbayes.resampling import RunOptions
from fwerbayes.topology import Neighbours
from tests.bayes.studies import volume_model
from validation.posteriors.estimation import fitted

close = np.testing.assert_allclose
MASK = np.random.default_rng(0).random((9, 8, 7)) < 0.9


def laplacian(adjacent):
    return np.diag(adjacent.sum(axis=1)) - adjacent


def dense_model(model):
    """The covariances of the effects and of the noise."""
    evidence = read_contrasts(model)[1][0].evidence(model.study.space)
    field = Spatial().field(evidence, 0.0, 1.0)
    places = np.argwhere(MASK)
    values, vectors = np.linalg.eigh(laplacian(spatial.distance.cdist(places, places) == 1))
    order, reach, smoothed = field.shapes[0]
    root = np.eye(len(places)) + reach**2 * (vectors * values) @ vectors.T / (2 * order)
    prior = field.heights[0] * np.linalg.matrix_power(root, -int(order))
    spectrum = field.spectra.noise_at(np.arccos(np.clip(1 - values / 6, -1, 1)))
    noise = (vectors * spectrum) @ vectors.T
    return prior @ noise if smoothed else prior, noise


def rescaled(model, errors):
    """The same effects and noise pattern, with these standard errors."""
    noise = model.residuals.T * errors * np.sqrt(14 * 13)
    image = model.study.space.image((model.estimate(0).effect + noise).T)
    return fb.fit(image, mask=nib.Nifti1Image(MASK.astype(np.uint8), np.eye(4)))


def test_equal_variances_give_the_gaussian_process_posterior():
    model = rescaled(volume_model(mask=MASK)[0], 0.25)
    result = fb.posterior(model, prior="spatial", h=1.3, n_resamples=40)
    prior, noise = dense_model(model)
    gain = prior @ np.linalg.inv(prior + noise)
    mean, covariance = gain @ result.values("effect"), prior - gain @ prior
    close(result.values("posterior_mean"), mean, atol=1e-4)
    close(result.values("posterior_sd"), np.sqrt(np.diag(covariance)), rtol=5e-3)
    draws = np.random.default_rng(0).multivariate_normal(mean, covariance, 4000, method="eigh")
    maxima = abs(draws).max(axis=1)
    assert stats.ks_2samp(result.values("max_samples"), maxima).pvalue > 1e-3
    close(result.values("prob_any_model"), np.mean(maxima > 1.3), atol=0.05)
    h, everywhere = np.full(mean.size, 0.5), np.ones(mean.size, bool)
    order = np.argsort(-abs(mean))[:100]
    query = JointQuery(h, "two-sided", everywhere, 0.05, units=(), candidates=order)
    count = fitted("spatial", model, 1000)[0].joint.summarise(query, RunOptions.of()).n_credible
    assert count > 10 and 0.92 < (abs(draws[:, order[:count]]) > 0.5).all(axis=1).mean() < 0.98


def test_unequal_variances_give_the_filters_own_error():
    errors = 0.25 * np.where(np.argwhere(MASK)[:, 0] < 4, 1.6, 0.6)
    model = rescaled(volume_model(mask=MASK)[0], errors)
    result = fb.posterior(model, prior="spatial", calibrate=False)
    prior, noise = dense_model(model)
    gain = prior @ np.linalg.inv(prior + noise)
    passed, missed = gain * errors / np.sqrt(np.mean(errors**2)), np.eye(len(gain)) - gain
    sd = np.sqrt(np.diag(missed @ prior @ missed.T + passed @ noise @ passed.T))
    close(result.values("posterior_mean"), gain @ result.values("effect"), atol=1e-4)
    close(np.quantile(result.values("posterior_sd") / sd, [0.1, 0.5, 0.9]), 1, atol=0.15)


def test_series_and_moments_on_an_irregular_graph():
    rng = np.random.default_rng(0)
    adjacent = np.triu(rng.random((70, 70)) < 0.1, 1)
    graph = Graph.of(Neighbours.of_edges(70, np.argwhere(adjacent)))
    assert graph.around.shape[1] > 6
    values, vectors = np.linalg.eigh(laplacian((adjacent | adjacent.T).astype(float)))
    x, maps = 1 - values / graph.around.shape[1], rng.normal(size=(70, 3)).astype(np.float32)
    coefficients, spectra = rng.normal(size=(3, 9)), vectors.T @ maps
    expected = vectors @ (np.polynomial.chebyshev.chebval(x, coefficients.T).T * spectra)
    close(graph.apply(coefficients, maps), expected, atol=1e-4)
    moments = graph.moments(maps, 12)
    close(moments, spectra.T**2 @ np.polynomial.chebyshev.chebvander(x, 12), atol=1e-3)
    assert (bands(moments) > 0).all()
    close(bands(moments).sum(axis=1), (maps**2).sum(axis=0), rtol=1e-5)


def test_smooth_noise_is_not_taken_for_a_smooth_effect():
    model = volume_model((16, 16, 16), height=0)[0]
    result = fb.posterior(model, prior="spatial", calibrate=False)
    assert result.values("posterior_mean").std() < 0.25 * result.values("effect").std()
    assert result.values("prob_any_model") < 0.05


def test_it_beats_the_mixture_on_a_smooth_effect():
    model, truth = volume_model((12, 12, 12), height=1)
    mixture, field = (
        np.mean(
            (fb.posterior(model, prior=p, calibrate=False).values("posterior_mean") - truth) ** 2
        )
        for p in ("mixture", "spatial")
    )
    assert field < mixture


def test_surfaces(tmp_path):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(500, 3))
    points = (30 * points / np.linalg.norm(points, axis=1)[:, None]).astype(np.float32)
    arrays = points, spatial.ConvexHull(points).simplices.astype(np.int32)
    parts = map(nib.gifti.GiftiDataArray, arrays, ("pointset", "triangle"))
    nib.GiftiImage(darrays=list(parts)).to_filename(tmp_path / "sphere.surf.gii")
    truth = points[:, 0] / 30
    data = (truth + rng.normal(size=(12, 500))).astype(np.float32)
    image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row) for row in data])
    model = fb.fit(image, mesh=tmp_path / "sphere.surf.gii")
    result = fb.posterior(model, prior="spatial", n_resamples=64)
    assert result.values("prob_any") > 0.95
    assert np.mean((result.values("posterior_mean") - truth) ** 2) < 0.2 / 12
    with pytest.raises(fb.InputError, match="neighbours"):
        fb.posterior(fb.fit(image), prior="spatial")
