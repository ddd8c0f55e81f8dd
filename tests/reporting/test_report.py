import io
import re

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from markupsafe import escape
from scipy.spatial import ConvexHull

import fwerbayes as fb
from fwerbayes.cli import main
from fwerbayes.io import read_observations
from fwerbayes.reporting import views
from fwerbayes.reporting.methods import describe
from fwerbayes.reporting.references import REFERENCES
from fwerbayes.reporting.scenes import Scene
from fwerbayes.results.notebook import as_html
from fwerbayes.results.outcomes import outcomes
from fwerbayes.sentences import sentence
from fwerbayes.simulation import Score, simulate_study


def test_the_table_has_each_corrections_threshold_and_count(page, results):
    table = page[0].html.split('<table class="outcomes">')[1].split("</table>")[0]
    cells = r'<td class="text">(.*?)</td><td>(\d+)</td>.*?<td class="rule">(.*?)</td>'
    found = {label: (rule, int(count)) for label, count, rule in re.findall(cells, table, re.S)}
    permuted, classical, bayes = results
    assert found["Voxel FWE"] == (
        f"|t| &gt; {float(permuted.values('threshold_voxel')):.5g}",
        np.sum(permuted.values("p_fwe_voxel") <= 0.05),
    )
    assert found["Bonferroni FWE"][1] == np.sum(classical.values("p_fwe_bonferroni") <= 0.05) > 0
    assert found["Joint credible set"][1] == bayes.values("credible_set").sum() > 0


def test_the_page_stands_alone(page):
    report, path = page
    assert path.read_text("utf-8") == report.html
    assert not re.findall(r'(?:src|href)="(?!data:|#)', report.html)
    assert "<script>window.ran" not in report.html
    assert matplotlib.image.imread(io.BytesIO(report.figures["script_maps.png"])).shape[1] > 1500


def test_the_methods_say_what_was_done_and_cite_only_that(image, page):
    for words in "12 observations", "504 voxels", "100 random", "Stephens M", "step-down":
        assert words in page[0].methods
    model = fb.fit(image.slicer[..., :6])
    result = fb.permute(model, statistics="cluster", cluster_threshold=3, alternative="less")
    methods = describe([result])
    for words in (
        "all 64 distinct sign flips",
        "threshold was t = -3",
        "negative effects",
        "6-neighbour",
    ):
        assert words in methods.text
    assert [reference.split()[0] for reference in methods.references] == ["Bullmore", "Winkler"]


def test_each_method_in_a_result_has_its_sentence_and_reference(image, results):
    expected = {
        "p_fwe_voxel": ("largest statistic", "Nichols TE"),
        "p_fwe_extent": ("Cluster extent", "Bullmore ET"),
        "p_fwe_mass": ("cluster-forming threshold was |t| = ", "Bullmore ET"),
        "p_fwe_tfce": ("E = 0.5 and H = 2", "Smith SM, Nichols TE (2009)"),
        "p_fdr_bh": ("false discovery rate", "Benjamini Y, Hochberg Y"),
        "p_fdr_by": ("any dependence", "Benjamini Y, Yekutieli D"),
        "p_fwe_peak": ("less strict of", "Worsley KJ, Marrett S"),
        "p_fwe_rft": ("Random field", "Worsley KJ, Marrett S"),
        "p_fwe_bonferroni": ("Bonferroni", "Dunn OJ"),
        "p_fwe_holm": ("step-down", "Holm S"),
        "p_fwe_cluster": ("Cluster-level", "Friston KJ, Worsley KJ"),
        "p_fdr_cluster": ("topological", "Chumbley J, Worsley K"),
        "true_discovery_share": ("bounded from below", "Rosenblatt JD"),
        "h": ("smallest effect of interest, h, was", "Chumbley J, Stephan K"),
    }
    uncorrected = fb.permute(fb.fit(image), statistics="uncorrected", n_resamples=20)
    for result in [*results, uncorrected]:
        methods = describe([result])
        assert set(methods.references) <= set(REFERENCES.values())
        for name in result.variables:
            variable = result.declared[name]
            if name in expected:
                assert expected[name][0] in methods.text
                assert any(each.startswith(expected[name][1]) for each in methods.references)
            elif name in result.decisions:
                assert variable.method[:20].split("{")[0] in methods.text and variable.references
                assert {REFERENCES[key] for key in variable.references} <= set(methods.references)
        assert "{" not in methods.text.replace(results[0].contrasts[1], "")


@pytest.mark.parametrize(
    ("design", "contrast", "words"),
    [
        (None, None, "a one-sample t-test"),
        ("group", "b - a", "a two-sample t-test"),
        ("group", "mean", "with a t-test"),
        ("group + age", "b - a", "with a t-test"),
        ("group + participant_id", "b - a", "a paired t-test"),
        ("site", "site", "an F-test"),
    ],
)
def test_a_test_is_called_by_its_name(design, contrast, words):
    rng = np.random.default_rng(0)
    table = {"group": [*"ab"] * 6, "site": [*"xyz"] * 4, "age": rng.normal(size=12)}
    if "participant_id" in (design or ""):
        table["participant_id"] = [f"s{i // 2}" for i in range(12)]
    model = fb.fit(rng.normal(size=(12, 3)), design, contrast, table=table)
    assert words in describe([fb.permute(model, n_resamples=20)]).text


def test_results_of_different_models_are_each_described():
    rng = np.random.default_rng(0)
    table = {"time": [*"ab"] * 6, "age": rng.normal(size=12), "id": np.arange(12) // 2}
    data = rng.normal(size=(12, 5))
    paired = fb.fit(data, "time", {"it": "b - a"}, table=table, subjects="id")
    other = fb.fit(data, "age", {"it": "age"}, table=table, subjects="none")
    page = fb.report([fb.permute(paired, n_resamples=20), fb.correct(other), fb.correct(paired)])
    first, _, parametric, second, _ = page.methods.split("\n\n")[:5]
    assert "formula time" in first and "with a t-test, t(10)" in first
    assert parametric.endswith("the statistic for it was t(5).") and "formula age" in second
    assert page.html.count("another model or contrast") == 1 and "several models" in page.html


def test_the_methods_say_what_was_shuffled():
    rng = np.random.default_rng(0)
    table = {"group": [*"ab"] * 10, "age": rng.normal(size=20)}
    model = fb.fit(rng.normal(size=(20, 30)), "group + age", "b - a", table=table)
    fsl = describe([fb.permute(model, n_resamples=20, nuisance="freedman-lane")]).text
    default = describe([fb.permute(model, n_resamples=20)]).text
    assert "Freedman and Lane" in fsl and "Freedman" not in default
    assert "The tested regressor" in default and "because" in default


def test_the_top_says_what_was_found_and_notes_stay_with_their_method(page, results):
    top, first = page[0].html.split("<section")[:2]
    count, clusters = (
        results[0].survivors().sum(),
        results[0].clusters().query("contrast == '<script>'"),
    )
    assert f"{count} voxels in {len(clusters)} clusters survive TFCE FWE" in top
    assert "at (-9, 6, 3) mm" in top
    parts = first.split('<div class="method"')[1:]
    for result, part in zip(results, parts, strict=True):
        own = {str(escape(sentence(fact))) for fact in result.method_facts}
        assert all(note in part for note in own)
    assert ["Prior: " in part for part in parts] == [False, False, True]
    assert "Prior: " not in page[0].html.split('<section id="data">')[1]


def test_a_notebook_shows_a_results_tables(results):
    shown = as_html(results[0])
    assert "<script>" not in shown
    assert f"<td>{outcomes(results[0], 0)[0].count}</td>" in shown
    assert "p_fwe_tfce" in shown


def test_only_an_earlier_report_is_replaced(page, tmp_path):
    page[0].save(tmp_path / "again.html")
    page[0].save(tmp_path / "again.html")
    (tmp_path / "thesis.html").write_text("mine")
    with pytest.raises(fb.InputError, match="not a report"):
        page[0].save(tmp_path / "thesis.html")
    assert (tmp_path / "thesis.html").read_text() == "mine"


def test_bad_input_is_named(results, image, tmp_path):
    other = fb.correct(fb.fit(image.slicer[1:]))
    for arguments, message in [
        (([],), "0 results"),
        ((fb.fit(image),), "not a result"),
        (([results[0], other],), "Result 2 lies on another grid"),
        ((results, tmp_path), "file's name"),
    ]:
        with pytest.raises(fb.InputError, match=message):
            fb.report(*arguments)


def test_tables_bare_maps_and_regions_are_reported(results):
    frame = pd.DataFrame(
        np.random.default_rng(0).normal([5, 0], 1, (9, 2)), columns=["<b>", "$\\a$"]
    )
    assert '<td class="text">&lt;b&gt;</td>' in fb.report(fb.correct(fb.fit(frame))).html
    t = results[0].img("stat")
    in_region = fb.correct(t, df=10, roi=np.asarray(t.dataobj) > 0)
    assert "504 voxels" in fb.report([in_region, fb.correct(t, df=10)], background=t).methods


def test_a_surface_is_seen_from_the_side_that_its_title_names():
    points = np.random.default_rng(0).normal(size=(400, 3))
    points *= 30 / np.linalg.norm(points, axis=1)[:, None]
    mesh = {"left": (points, ConvexHull(points).simplices)}
    space = read_observations(points.T, mesh=mesh).space
    lateral, medial = views.surface_views(space)
    assert (lateral.title, medial.title) == ("left lateral", "left medial")
    x, y, z = (lateral.draw(values) for values in points.T)
    middle = len(x) // 2
    assert x[middle, middle] < -25 < 25 < medial.draw(points[:, 0])[middle, middle]
    assert min(y[middle, 30], z[30, middle]) > 15
    assert np.mean(x != 0) == pytest.approx(np.pi / 4, abs=0.03)


def test_the_template_lies_only_behind_data_in_its_space(results):
    space = simulate_study(1, resolution=4).space
    assert "MNI152" in Scene(space, "auto", None).grid.background
    assert not Scene(results[0].space, "auto", None).grid.background


def test_a_score_counts_the_wrong_sign_as_false():
    data = np.random.default_rng(0).normal([9, 9, -9, 0, 0], 1, (12, 5))
    score = Score.of(fb.correct(fb.fit(data)), "p_fwe_holm", np.array([1, 0, 1, 1, 1]))
    assert score == Score(found=0.25, false_elements=2, false_clusters=2)


def run(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main([*map(str, arguments)])
    return stopped.value.code


def test_compare_saves_three_results_and_their_report(image, tmp_path, capsys):
    image.to_filename(tmp_path / "all.nii")
    arguments = "compare", tmp_path / "all.nii", "-o", tmp_path / "out", "-n", 50, "--alpha", 0.1
    assert run(*arguments, "--checkpoint", tmp_path / "saved", "--shard", "1/1") == 0
    assert len(list((tmp_path / "saved").iterdir())) == 2
    assert run(*arguments, "--checkpoint", tmp_path / "saved") == 0
    assert capsys.readouterr().out.strip().endswith("report.html")
    for method in "classical", "permutation", "bayes":
        assert fb.load(tmp_path / "out" / method).options["alpha"] == 0.1
    assert run(*arguments) == 2


def test_the_demo_scores_each_method_and_names_its_page(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("fwerbayes.cli.demo._RESOLUTION", 4)
    assert run("demo", "-o", tmp_path, "-n", 40) == 0
    printed = capsys.readouterr().out
    assert printed.strip().endswith(str(tmp_path / "report.html"))
    found = dict(re.findall(r"^\w+ +(.*?) +[\d,]+ +(\d+)% ", printed, re.MULTILINE))
    assert int(found["TFCE FWE"]) > int(found["Peak FWE"])
    assert int(found["Moderated t FWE"]) > 0
    assert "Truth found" in (tmp_path / "report.html").read_text("utf-8")
