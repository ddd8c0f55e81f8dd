"""A save replaces one whole analysis with another, and every map says what it is."""

import errno
import io
import os
import stat
import sys
from pathlib import Path

import click
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.surface import InMemoryMesh, SurfaceImage

import fwerbayes as fb
from fwerbayes.cli import main, run_command
from fwerbayes.results.folders import staged
from fwerbayes.results.saving import replacing, write_result
from tests import naive
from tests.surfaces.conftest import Brain

VOLUMES = naive.smooth_noise(12)
VOLUMES[2:5, 2:5, 2:5] += 3


def status(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([*map(str, arguments)])
    return stop.value.code


def contents(folder):
    return {
        p.relative_to(folder).as_posix(): p.is_file() and p.read_bytes() for p in folder.rglob("*")
    }


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """The data and the mesh of each space."""
    brain = Brain(tmp_path_factory.mktemp("brain"))
    maps, sides = brain.smooth(10), dict(zip(("left", "right"), brain.meshes.values(), strict=True))
    meshes = {side: InMemoryMesh(*mesh) for side, mesh in sides.items()}
    dense = np.random.default_rng(0).normal(size=(10, len(brain.axis)))
    return {
        "volume": (naive.image(VOLUMES[..., :10]), None),
        "gifti": (brain.gifti(maps), brain.left),
        "cifti": (brain.cifti(dense), (brain.left, brain.right)),
        "hemispheres": (SurfaceImage(meshes, {"left": maps.T, "right": -maps.T}), None),
        "overlay": (nib.MGHImage(maps.T[:, None, None], np.eye(4)), brain.left),
        "columns": (maps[:, :5], None),
    }


def test_each_space_is_replaced_whole_by_the_next(studies, tmp_path):
    (tmp_path / "mine.func.gii").write_text("mine")
    for name, (data, mesh) in studies.items():
        model = fb.fit(data, contrasts={name: [1]}, mesh=mesh)
        fb.permute(model, statistics="voxel", n_resamples=20).save(tmp_path, overwrite=True)
        kept = {first_word(path) for path in tmp_path.iterdir()} - {"coverage", "mine"}
        assert kept == {name, "result", "clusters", "peaks", "summary"}
    assert not list(tmp_path.glob("coverage*")) and (tmp_path / "mine.func.gii").exists()


def first_word(path):
    return path.name.split(".")[0].split("_")[0]


@pytest.mark.parametrize("space", ["volume", "gifti", "cifti", "hemispheres"])
def test_a_saved_map_is_read_back_as_what_it_is(studies, space, tmp_path):
    data, mesh = studies[space]
    model = fb.fit(data, contrasts={"t": [1], "f": [[1]]}, mesh=mesh)
    folder = fb.permute(model, statistics="voxel", n_resamples=20).save(tmp_path)

    def read(stem):
        # Under another name, so that only the header can tell.
        path = sorted(folder.glob(f"{stem}[._]*i*"), key=lambda each: len(each.name))[0]
        result = fb.correct(path.rename(path.with_name("a." + path.name.split(".", 1)[1])))
        return result.kind(), result.df()

    assert [read(stem) for stem in ("t_stat", "f_stat", "t_z")] == [
        ("t", (9,)),
        ("F", (1, 9)),
        ("z", ()),
    ]
    for stem in "t_effect", "t_cohens_d", "t_p_fwe_voxel", "t_thresholded_p_fwe_voxel":
        with pytest.raises(fb.InputError):
            read(stem)


def test_units_and_statistics_without_one_distribution():
    rng, image = np.random.default_rng(0), naive.image(VOLUMES)
    events = pd.DataFrame({"onset": np.arange(10, 190, 30.0), "duration": 10.0})
    run = fb.fit_timeseries(naive.image(100 + rng.normal(size=(3, 3, 3, 100))), events, t_r=2)
    header = fb.correct(run).img("effect").header
    assert (
        b"in percent signal change" in header["descrip"].item()
        and header.get_xyzt_units()[0] == "mm"
    )
    pseudo = fb.permute(fb.fit(image), variance_smoothing=4, n_resamples=20)
    assert pseudo.img("stat").header.get_intent()[0] == "estimate" and "z" not in pseudo.variables
    welch = fb.permute(fb.fit(image, variance_groups=[0, 1] * 6), n_resamples=20)
    with pytest.raises(fb.InputError, match="df"):
        fb.correct(welch.img("stat"))


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(VOLUMES[3, 3].T, columns=[*"abcdefg"]).to_csv("data.csv", index=False)
    pd.DataFrame({"site": [*"xyz"] * 4}).to_csv("table.csv", index=False)
    return lambda name, *more: status(name, "data.csv", "-o", "out", "-n", 20, *more)


def test_a_comparison_is_replaced_whole_or_not_at_all(command, monkeypatch, capsys):
    out, f_test = Path("out"), ("--table", "table.csv", "--formula", "site", "--contrast", "site")
    assert command("compare") == 0
    (out / "permutation/mine.txt").write_text("mine")
    before, replace, moves = contents(out), Path.replace, []

    def full_disk(*arguments, **keywords):
        raise OSError(errno.ENOSPC, "full")

    def failing_move(source, target):
        moves.append(source)
        return full_disk() if len(moves) == len(before) + 5 else replace(source, target)

    for name, failure in (
        ("write_text", full_disk),
        ("write_bytes", full_disk),
        ("replace", failing_move),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(Path, name, failure)
            assert command("compare", *f_test, "--overwrite") == 2
        assert "No space left" in capsys.readouterr().err and contents(out) == before

    assert command("compare", *f_test, "--overwrite") == 0
    assert not (out / "bayes").exists() and not list(out.rglob("c1_*"))
    assert "Empirical Bayes is left out" in (out / "report.html").read_text("utf-8")
    assert command("permute", "--overwrite") == 0
    assert {name for name in contents(out) if "/" in name} == {"permutation/mine.txt"}
    assert not (out / "report.html").exists()
    assert command("compare", "--overwrite") == 0
    assert not (out / "result.nc").exists() and not list(out.glob("c1_*"))


def test_a_report_that_fails_does_not_cost_the_results(command, monkeypatch):
    def fail(*arguments, **keywords):
        raise MemoryError

    monkeypatch.setattr("fwerbayes.reporting.report", fail)
    assert command("compare") == 1
    assert fb.load("out/permutation").method == "permutation"


def test_a_users_own_subfolders_stay_and_a_damaged_result_is_not_mixed_with(command):
    result = fb.correct(fb.fit("data.csv"))
    result.save("out/classical")
    result.save("out", overwrite=True)
    result.save("out", overwrite=True)
    assert fb.load("out/classical").method == "classical"
    Path("out/result.nc").write_text("damaged")
    with pytest.raises(fb.InputError, match="damaged"):
        result.save("out", overwrite=True)


def test_compare_goes_on_where_no_parametric_test_is_valid(command, capsys):
    rng = np.random.default_rng(0)
    lesions = pd.DataFrame(1.0 * (rng.random((40, 300)) < 0.08)).add_prefix("v")
    lesions.to_csv("data.csv", index=False)
    pd.DataFrame({"score": rng.lognormal(0, 1.5, 40)}).to_csv("table.csv", index=False)
    assert command("compare", "--table", "table.csv", "--formula", "score") == 0
    assert "Classical inference is left out" in capsys.readouterr().out
    assert Path("out/permutation/result.nc").exists() and not Path("out/classical").exists()


@pytest.mark.parametrize(
    ("name", "checkpoint"), [("permute", "out/ck"), ("posterior", "out"), ("compare", "out/a/b")]
)
def test_a_checkpoint_may_lie_in_the_output_folder(command, name, checkpoint):
    assert command(name, "--checkpoint", checkpoint, "--shard", "1/2") == 0
    assert command(name, "--checkpoint", checkpoint) == 0
    assert list(Path("out").rglob("result.nc")) and list(Path(checkpoint).rglob("*.npz"))
    assert command(name, "--checkpoint", checkpoint) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such file name")
@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "utf-8"])
def test_names_that_a_file_or_the_console_cannot_take(tmp_path, monkeypatch, encoding):
    latin = tmp_path / os.fsdecode("données".encode("latin-1"))
    latin.mkdir()
    for number in range(6):
        naive.image(VOLUMES[..., number]).to_filename(latin / f"{latin.name}-{number}.nii")
    table, name = latin / f"{latin.name}.csv", "\N{GREEK CAPITAL LETTER DELTA}\N{BRAIN}"
    table.write_text("age\n1\n5\n2\n7\n3\n9\n")
    console = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", console)
    design = "--table", table, "--formula", "age", "--contrast", f"{name}=mean", "-n", 20
    kind = "compare" if encoding == "cp1252" else "permute"
    assert status(kind, *sorted(latin.glob("*.nii")), *design, "-o", latin / "out") == 0
    console.flush()
    assert name.encode(encoding, "backslashreplace") in console.buffer.getvalue()
    assert fb.load(next((latin / "out").rglob("result.nc"))).contrasts == [name]


def test_patterns_reach_the_command_unexpanded_on_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.nii").touch()
    seen = []
    command = click.Command(
        "c", params=[click.Argument(["x"], nargs=-1)], callback=lambda x: seen.extend(x)
    )
    monkeypatch.setattr(sys, "argv", ["c", "*.nii"])
    monkeypatch.setattr(
        "click.core.os", type("Windows", (), {"name": "nt", "environ": {}, "path": os.path})
    )
    with pytest.raises(SystemExit):
        run_command(command)
    assert seen == ["*.nii"]


def test_files_are_staged_in_a_folder_with_ordinary_permissions(tmp_path):
    (tmp_path / "plain").mkdir()
    with staged(tmp_path) as scratch:
        modes = {
            stat.S_IMODE(p.stat().st_mode) for p in (scratch, scratch.parent, tmp_path / "plain")
        }
    assert len(modes) == 1


def test_an_atlas_and_a_sphere_on_the_command_line(tmp_path, capsys):
    naive.image(VOLUMES).to_filename(tmp_path / "all.nii")
    naive.image(np.full((9, 8, 7), 3.0)).to_filename(tmp_path / "atlas.nii")
    (tmp_path / "atlas.tsv").write_text("index\tname\n3\tInsula\n")
    command = "correct", tmp_path / "all.nii", "-o", tmp_path / "out", "--overwrite", "--atlas"
    assert status(*command, tmp_path / "atlas.nii", "--roi", "6,6,6,2") == 0
    assert "\tInsula (100%)" in (tmp_path / "out/clusters.tsv").read_text()
    assert fb.load(tmp_path / "out").space.n_elements == 7
    far = nib.affines.from_matvec(np.eye(3), (500, 0, 0))
    nib.Nifti1Image(np.ones((2, 2, 2)), far).to_filename(tmp_path / "far.nii")
    assert status(*command, tmp_path / "far.nii") == 2
    assert "without labels" in capsys.readouterr().err
    assert fb.load(tmp_path / "out").space.n_elements == 504


def test_a_conjunction_saved_in_a_comparison_is_the_users_own(tmp_path):
    result = fb.correct([0.3, 4.1], kind="z")
    own = fb.conjunction([result, result]).save(tmp_path / "conjunction")
    with replacing(tmp_path, overwrite=True, comparison=True) as scratch:
        write_result(result, scratch / result.method)
    assert fb.load(own).method == "conjunction"
