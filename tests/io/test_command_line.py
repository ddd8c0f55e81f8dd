import inspect

import click
import nibabel as nib
import numpy as np
import pytest

import fwerbayes as fb
from fwerbayes.cli import cli, main
from fwerbayes.resampling import RunOptions

OTHER_NAMES = {"contrasts": "contrast", "executor": "scheduler"}


def run(*words):
    with pytest.raises(SystemExit) as stopped:
        main([*map(str, words)])
    return stopped.value.code


@pytest.fixture
def table(tmp_path):
    np.save(tmp_path / "data.npy", np.random.default_rng(0).normal(2, 1, (8, 4)))
    (tmp_path / "t.csv").write_text("group\n" + "a\nb\n" * 4)
    return tmp_path / "data.npy", "--table", tmp_path / "t.csv", "-o", tmp_path / "out"


@pytest.mark.parametrize("name", ["permute", "correct", "posterior", "report"])
def test_every_keyword_is_an_option(name):
    command = cli.get_command(click.Context(cli), name)
    flags = {flag for option in command.params for flag in option.opts}
    functions = [getattr(fb, name)] + [fb.fit, fb.fit_timeseries] * (name != "report")
    keywords = {
        parameter.name
        for function in functions
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind == parameter.KEYWORD_ONLY
    }
    if name in ("permute", "posterior"):
        keywords |= {*inspect.signature(RunOptions).parameters}
    assert {f"--{OTHER_NAMES.get(k, k).replace('_', '-')}" for k in keywords} - flags == set()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--formula", "group", "+", "age"], "in quotes"),
        (["--formula", "group", "--formula", "age"], "--formula is given 2 times"),
        (["--formula", "group", "--contrast", "a=b"], "write 'a - b'"),
    ],
)
def test_slips_of_the_shell(table, capsys, words, message):
    assert run("correct", *table, *words) == 2
    assert message in capsys.readouterr().err


def test_shuffles_areas_and_a_report(table, tmp_path):
    np.savetxt(tmp_path / "signs.txt", 1 - 2 * np.eye(8, k=1)[:5])
    points, triangles = np.eye(4, 3), np.array([(0, 1, 2), (1, 2, 3)])
    nib.freesurfer.write_geometry(tmp_path / "lh.white", points, triangles)
    nib.MGHImage(np.full((4, 1, 1), 7, "f4"), np.eye(4)).to_filename(tmp_path / "areas.mgh")
    options = "--mesh", tmp_path / "lh.white", "--areas", tmp_path / "areas.mgh"
    options += "--shuffle", tmp_path / "signs.txt", "--statistics", "voxel", "--alpha", 0.4
    assert run("permute", *table, *options) == 0
    result = fb.load(tmp_path / "out")
    assert result.values("null_voxel").size == 6
    assert result.clusters()["area_mm2"].tolist() == [28]

    assert run("correct", *table[:-1], tmp_path / "plain") == 0
    words = "report", tmp_path / "plain", "-o", tmp_path / "r.html", "--figure", tmp_path / "f.svg"
    assert run(*words, "--remark", "A pilot.", "--contrast", "c1") == 0
    assert "A pilot." in (tmp_path / "r.html").read_text("utf-8")
    assert "<svg" in (tmp_path / "f.svg").read_text("utf-8")
    assert run(*words) == 2


def test_compare_goes_on_where_only_permute_can_be_told_to_flip_skewed_data(table, capsys):
    np.save(table[0], np.random.default_rng(0).lognormal(size=(40, 300)))
    table[2].write_text("group\n" + "a\nb\nb\nb\n" * 10)
    words = "compare", *table, "--design", "group", "--variance-groups", "group", "-n", 40
    assert run(*words)
    assert "Leave variance_groups out" in capsys.readouterr().err
    assert not run(*words, "--shuffle", "flip")
    assert "Empirical Bayes is left out. The residuals are skewed" in capsys.readouterr().out
