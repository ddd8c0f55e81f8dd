"""Studies whose summary, figure, saved maps or page could mislead."""

import re

import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb
from fwerbayes.reporting import methods
from fwerbayes.results.maps import _as_float32
from fwerbayes.results.summary import shortened


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def texts(figure):
    return [text.get_text() for text in figure.texts]


def test_a_finding_in_the_last_of_many_contrasts_leads(monkeypatch):
    monkeypatch.setattr("fwerbayes.reporting.page.MAX_PICTURED", 1)
    table = pd.DataFrame(noise(20, 13, seed=1)).add_prefix("s")
    data = noise(20, 5) + 4 * table[["s12"]].to_numpy()
    result = fb.correct(fb.fit(data, "1", table=table, each=list(table)))
    page = fb.report(result)
    assert "s12_maps.png" in page.figures and "s0_maps.png" not in page.figures
    top = re.search("<header>(.*?)<nav>", page.html, re.DOTALL)[1]
    for text in top, repr(result), result._repr_html_():
        assert "Nothing survives in 12 of the 13 contrasts" in text
        assert "per unit of s12" in text and "per unit of s0" not in text
    assert "multiplied by the number of contrasts" in page.methods


@pytest.mark.parametrize("pattern", ["{}" + "x" * 30, "x" * 30 + "{}", "x" * 30 + "{}" + "x" * 30])
def test_shortened_names_stay_distinct(pattern):
    names = shortened([pattern.format(side) for side in "LR"], 14)
    assert len(set(names)) == 2 and max(map(len, names)) <= 14


def test_the_figure_and_the_methods_say_which_way_a_test_points(image):
    model = fb.fit(image, "group", table={"group": [*"a" * 5, *"b" * 7]})
    result = fb.correct(model, alternative="less")
    title, rule = texts(result.plot(background=None))[-2:]
    assert "b minus a" in title and "negative effects" in rule
    assert texts(result.plot("effect", background=None))[-1] == "Not thresholded"
    written = methods.describe([result]).text
    assert "threshold was t = -4.14" in written and "5 (a) and 7 (b)" in written


def test_a_bare_map_has_a_readable_methods_paragraph():
    assert "We tested the given map with" in methods.describe([fb.correct([1.0], kind="z")]).text


def test_a_statistic_that_does_not_follow_its_df_is_not_read_back_as_if_it_did(image):
    group = np.arange(12) < 3
    noisy = type(image)(noise(7, 9, 8, 12) * (1 + group), image.affine)
    result = fb.correct(fb.fit(noisy, np.c_[group, np.ones(12)], [1, 0]))
    with pytest.raises(fb.InputError, match="header has no df"):
        fb.correct(result.img("stat"))
    again = fb.correct(result.img("z")).values("p_uncorrected")
    np.testing.assert_allclose(again, result.values("p_uncorrected"), rtol=1e-6)


def test_z_within_subjects_counts_subjects():
    subject, time = np.divmod(np.arange(40), 4)
    data = noise(40, 3) + noise(10, 3, seed=1)[subject] * time[:, None]
    model = fb.fit(data, "time + participant_id", table={"participant_id": subject, "time": time})
    result = fb.permute(model, n_resamples=20)
    np.testing.assert_allclose(result.values("z"), fb.correct(model).values("z"), rtol=1e-5)
    assert "10 subjects that inform it, with 9 degrees" in repr(result)


def test_a_p_of_exactly_alpha_survives_in_float32():
    assert (_as_float32(np.array([0.05, 0.0501]), 0.05).astype(float) <= 0.05).tolist() == [1, 0]
