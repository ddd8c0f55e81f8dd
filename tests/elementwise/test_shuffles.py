"""Shuffled statistics against a refit of every element under every shuffle."""

import itertools

import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.linalg import null_space

import fwerbayes as fb
from fwerbayes.design.exchangeability import Shuffling
from fwerbayes.distributions import to_z
from fwerbayes.resampling import Draws
from tests.elementwise.studies import study, wls

CASES = {
    "mean": ("1", None),
    "group": ("group + age", "group"),
    "nuisance": ("group + gm", "group"),
    "tested": ("group * gm", "group:gm"),
    "F": ("site + gm", "site"),
}


def fitted(s, case, **keywords):
    formula, contrast = CASES[case]
    voxelwise = {"gm": s.gm} if "gm" in formula else None
    return fb.fit(
        s.data, formula, contrast, table=s.table, min_coverage=0.5, voxelwise=voxelwise, **keywords
    )


def design_at(model, s, j):
    frame, gm = model.study.design.copy(), s.gm[:, j] - s.gm[np.isfinite(s.data[:, j]), j].mean()
    for name in frame:
        if "gm" in name:
            frame[name] = gm * (frame["group[T.b]"] if ":" in name else 1)
    return frame.to_numpy()


def at_common_df(stat, df, common, rank):
    share = (stat**2 if rank == 1 else stat * rank) / df
    share = (1 + share) ** ((df + rank / 2 - 1) / (common + rank / 2 - 1)) - 1
    return np.sign(stat) * np.sqrt(share * common) if rank == 1 else share * common / rank


def residuals(y, design, weights):
    at = np.isfinite(y)
    roots = np.sqrt(weights[at])
    return y - design @ np.linalg.lstsq(design[at] * roots[:, None], y[at] * roots)[0]


def among_present(order, present):
    order = order.copy()
    for i in np.flatnonzero(present):
        while not present[order[i]]:
            order[i] = order[order[i]]
    return order


def by_definition(model, s, shuffling, draw, j):
    contrast, y, design = model.contrasts[0].weights, s.data[:, j], design_at(model, s, j)
    weights = np.ones(len(y))
    if model.estimate(0).between_variance is not None:
        weights = 1 / (s.variances[:, j] + model._fits.null_between[0, j])
    df = wls(y, design, weights, contrast)[1]
    if shuffling.null.kind == "bootstrap":
        rows = np.repeat(np.arange(len(y)), draw)
        stat = wls(residuals(y, design, weights)[rows], design[rows], weights[rows], contrast)[0]
    else:
        free = residuals(y, design @ null_space(contrast), weights)
        if shuffling.scheme.flips:
            stat = wls(free * draw, design, weights, contrast)[0]
        else:
            stat = wls(free, design[among_present(draw, np.isfinite(y))], weights, contrast)[0]
    return at_common_df(stat, df, model.df, len(contrast))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("how", ["flip", "permute", "weighted", "bootstrap"])
def test_each_shuffle_is_a_refit(case, how):
    if (case, how) == ("mean", "permute"):
        return
    s = study(n=42, count=6)
    model = fitted(s, case, variances=s.variances if how in ("weighted", "bootstrap") else None)
    shuffling: Shuffling = model.shuffles([0], "permute" if how == "permute" else "flip")
    shuffling = shuffling.resampled() if how == "bootstrap" else shuffling
    draws = Draws(shuffling.scheme, 5, 1).between(0, 5)
    (fit,) = model.shuffled([0], shuffling)
    maps, observed = fit.maps(draws)[0], model.estimate(0).as_shuffled
    expected = [[by_definition(model, s, shuffling, d, j) for j in range(6)] for d in draws[1:]]
    np.testing.assert_allclose(maps, [observed.stat, *expected], rtol=1e-4, atol=1e-4)
    if observed.kind == "t":
        signal, noise = (part[0, 0] for part in fit.moments(draws))
        assert np.allclose(signal * fit.scale[0], observed.effect, atol=1e-5)
        assert np.allclose(np.sqrt(noise) * fit.scale[0], observed.standard_error, rtol=1e-4)


def test_permutations_are_uniform_over_those_present():
    present, found = np.array([1, 0, 1, 0, 1], bool), []
    for order in itertools.permutations(range(5)):
        found.append(tuple(among_present(np.array(order), present)[present]))
    assert np.unique(found, axis=0, return_counts=True)[1].tolist() == [20] * 6


def test_elements_are_compared_at_the_same_tail():
    s = study(n=16, count=200, gaps=0.3)
    estimate = fb.fit(s.data + 1, min_coverage=0.5).estimate(0)
    own, common = to_z(estimate.stat, "t", [estimate.element_df]), estimate.as_shuffled
    assert estimate.element_df.min() == 7
    assert np.abs(to_z(common.stat, "t", common.df) - own).max() < 0.03


@pytest.mark.parametrize("count", [5, 60], ids=["own weights", "pooled weights"])
def test_exhaustive_flips_with_variances_are_exact(count):
    """Every pattern of signs is as likely, so the p-values over all of them are uniform."""
    s = study(n=6, count=count, gaps=0.1)
    keywords = {"variances": s.variances, "min_coverage": 0.5}
    signs = np.array([(1, *rest) for rest in itertools.product((1, -1), repeat=5)])
    maxima = [
        np.abs(fb.fit(s.data * row[:, None], **keywords).estimate(0).as_shuffled.stat).max()
        for row in signs
    ]
    result = fb.permute(fb.fit(s.data, **keywords))
    assert np.allclose(np.sort(result.values("null_voxel"))[::2], np.sort(maxima), rtol=1e-4)
    assert result.values("p_fwe_voxel").min() == np.mean(np.array(maxima) >= maxima[0])


def test_equal_rows_with_different_gaps_are_told_apart():
    s = study(n=6, count=8, gaps=0.1)
    assert fitted(s, "nuisance").shuffles([0], "permute").scheme.n_distinct == 720
    model = fb.fit(s.data, "group", table=s.table, min_coverage=0.5)
    assert model.shuffles([0], "permute").scheme.n_distinct == 720


def test_the_default_null_where_there_are_gaps():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(40, 400))
    absent = (rng.random(noise.shape) < 0.3) & (np.arange(40) < 20)[:, None]

    def null(values, n_first):
        table = {"group": np.where(np.arange(40) < n_first, "a", "b")}
        data = np.where(absent, np.nan, values)
        found = fb.fit(data, "group" if n_first else "1", table=table, min_coverage=0.6).shuffles(
            [0]
        )
        return found.null.kind, found.null.reason

    assert null(noise, 20) == ("flips", "gaps")
    assert null(noise * np.repeat([1.2, 1], 20)[:, None], 20) == ("flips", "unequal variances")
    assert null(noise, 6) == ("permutations", "equal variances")
    assert null(np.exp(noise), 0) == ("bootstrap", "skew")


def test_ragged_gaps_are_not_permuted_where_there_are_clusters():
    rng = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter1d(rng.normal(size=(24, 500)), 1.5)
    ragged = np.where(rng.random(smooth.shape) < 0.15, np.nan, smooth)
    smooth[:4, :100] = np.nan
    keywords = {"table": {"x": np.arange(24.0)}, "min_coverage": 0.5}
    chain = {"adjacency": sparse.eye_array(500, k=1)}
    kinds = [
        fb.fit(data, "x", **keywords, **links).shuffles([0]).null.kind
        for data, links in [(ragged, chain), (ragged, {}), (smooth, chain)]
    ]
    assert kinds == ["flips", "permutations", "permutations"]
