import numpy as np
import pytest

import fwerbayes as fb
from fwerbayes.cli import main
from tests import naive


def model(effects, n=14):
    return fb.fit(np.random.default_rng(n).normal(effects, size=(n, len(effects))))


@pytest.mark.parametrize("method", [fb.permute, fb.correct, fb.posterior])
def test_only_where_every_effect_is_present(method):
    options = {} if method is fb.correct else {"n_resamples": 200}
    effects = [9, 3, 3, 0, 0, *[0] * 20], [0, 3, -3, 9, 0, *[0] * 20]
    parts = [method(model(each, n), **options) for each, n in zip(effects, (14, 17), strict=True)]
    both = fb.conjunction(parts)
    assert np.flatnonzero(both.survivors()).tolist() == [1, 2]
    assert both.values("same_sign")[1:3].tolist() == [1, 0]
    expected = np.maximum(*(part.values(part.deciding) for part in parts))
    np.testing.assert_array_equal(both.values(parts[0].deciding), expected)
    factor = 1 if method is fb.correct else 2
    np.testing.assert_array_equal(both.values(both.deciding), np.minimum(factor * expected, 1))
    weakest = np.minimum(*(np.abs(part.values("z")) for part in parts))
    np.testing.assert_allclose(np.abs(both.values("stat")), weakest)


def test_chosen_contrasts_of_a_saved_result(tmp_path):
    volumes = naive.smooth_noise(24, (6, 5, 4))
    volumes[:3, ..., :8] += 4
    volumes[2:, ..., 8:16] += 4
    design, contrasts = np.repeat(np.eye(3), 8, axis=0), dict(zip("abc", np.eye(3), strict=True))
    result = fb.permute(fb.fit(naive.image(volumes), design, contrasts), n_resamples=200)
    folder = result.save(tmp_path / "all")
    with pytest.raises(SystemExit, match="0"):
        main(["conjunction", str(folder), "--contrast=a", "--contrast=b", "-o", f"{tmp_path}/both"])
    both = fb.load(tmp_path / "both")
    np.testing.assert_array_equal(both.values(both.deciding), both.values("p_fwe_voxel"))
    assert set(np.nonzero(both.thresholded().get_fdata())[0]) == {2}
    assert both.clusters()["size"].sum() == 20 and not fb.conjunction(result).survivors().any()
    assert "Nichols et al., 2005" in fb.report(both).methods


def test_one_joint_family_is_not_corrected_twice():
    first, second = (
        fb.permute_jointly({"a": model([size, 0]), "b": model([2, 1])}, n_resamples=99)
        for size in (2, 3)
    )
    assert fb.conjunction(first).values("p_fwe_conjunction")[0] == pytest.approx(1 / 99)
    mixed = fb.conjunction([first["a"], second["b"]])
    assert mixed.values("p_fwe_conjunction")[0] == pytest.approx(2 / 99)


def test_bad_conjunctions():
    first = fb.correct(model([1, 2]))
    for other, message in [
        (fb.correct(model([1, 2, 3])), "'result 2' lies on another grid"),
        (fb.correct(model([1, 2]), alpha=0.01), "differ in alpha"),
        (fb.permute(model([1, 2]), n_resamples=20), "results of one method"),
        (model([1, 2]), "not a result"),
    ]:
        with pytest.raises(fb.InputError, match=message):
            fb.conjunction([first, other])
    with pytest.raises(fb.InputError, match="two or more contrasts"):
        fb.conjunction(first)


def test_a_conjunction_does_not_pass_for_one_family():
    a, b, c = (fb.permute(model([3, 0], n), n_resamples=100) for n in (12, 13, 14))
    with pytest.raises(fb.InputError, match="a conjunction already"):
        fb.conjunction([fb.conjunction([a, b]), c])


@pytest.mark.parametrize("sign", [1, -1])
def test_an_effect_in_the_other_direction_is_the_weakest(sign):
    alternative = "greater" if sign > 0 else "less"
    parts = [fb.correct(model([3 * sign, e * sign]), alternative=alternative) for e in (2, -9)]
    stats = [part.values("stat")[1] for part in parts]
    assert fb.conjunction(parts).values("stat")[1] == stats[1]


def test_elements_with_gaps_are_compared_at_their_own_df():
    data = np.random.default_rng(0).normal(2, size=(2, 12, 3))
    data[:, :5, 0] = np.nan
    parts = [fb.correct(fb.fit(each, min_coverage=0.5)) for each in data]
    weakest = np.minimum(*(part.values("z") for part in parts))
    np.testing.assert_allclose(fb.conjunction(parts).values("stat"), weakest)
