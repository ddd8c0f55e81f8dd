import errno
import subprocess
import sys

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fwerbayes as fb
from fwerbayes.cli import main
from tests import naive

VOLUMES = naive.smooth_noise(12)
VOLUMES[2:5, 2:5, 2:5] += 3
VOLUMES[0] = np.nan


@pytest.fixture(scope="module")
def result():
    names = ["../up", "A", "a", "=1+1", "<script>"]
    model = fb.fit(naive.image(VOLUMES), contrasts={name: [1] for name in names})
    return fb.permute(model, statistics=("voxel", "cluster"), n_resamples=200)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_saved_result_comes_back_whole(result, tmp_path):
    loaded = fb.load(result.save(tmp_path / "out"))
    assert loaded.dataset.identical(result.dataset)
    assert str(loaded) == str(result)
    pd.testing.assert_frame_equal(loaded.clusters(), result.clusters())
    written = nib.load(tmp_path / "out/a-2_p_fwe_voxel.nii.gz").get_fdata()
    np.testing.assert_array_equal(written, loaded.img("p_fwe_voxel", "a").get_fdata())
    assert np.all(written[0] == 1)
    assert loaded.record("versions")["numpy"] == np.__version__
    assert loaded.options["rng"] == 0


def test_users_text_stays_text(result, tmp_path):
    result.save(tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert len(list(tmp_path.glob("out/*_stat.nii.gz"))) == 5
    assert "\n'=1+1\t" in (tmp_path / "out/clusters.tsv").read_text()
    assert "<script>" not in result._repr_html_()


def test_a_table_of_measures_is_saved(tmp_path):
    frame = pd.DataFrame(VOLUMES[3, 3, :3].T, columns=["left é", "b", "c"])
    result = fb.permute(fb.fit(frame))
    loaded = fb.load(result.save(tmp_path))
    pd.testing.assert_series_equal(loaded.img("stat"), result.img("stat"))
    assert loaded.clusters().column[0] == "c"


def test_the_cluster_table(result):
    row, stat = result.clusters().iloc[0], result.img("stat").get_fdata()
    assert (row.x, row.y, row.z) == tuple(
        2 * i for i in np.unravel_index(stat.argmax(), stat.shape)
    )
    extent, mass = naive.cluster_maps(stat, result.values("cluster_threshold"))
    assert (row["size"], row.volume_mm3) == (extent.max(), 8 * extent.max())
    assert row.mass == pytest.approx(mass.max())


def test_the_summary_ends_with_three_files_and_every_saved_map_is_an_img(result, tmp_path):
    lines = (result.save(tmp_path) / "summary.txt").read_text().splitlines()
    names = [line.split(":")[0].strip() for line in lines[-3:]]
    assert names == ["clusters.tsv", "up_thresholded_p_fwe_mass.nii.gz", "up_stat.nii.gz"]
    for path in tmp_path.glob("up_*"):
        made = result.img(path.name.removeprefix("up_").removesuffix(".nii.gz"))
        np.testing.assert_array_equal(nib.load(path).get_fdata(), made.get_fdata())
    logs, p = (result.img(f"{lead}p_fwe_voxel").get_fdata() for lead in ("neglog10_", ""))
    np.testing.assert_allclose(logs, -np.log10(p), rtol=1e-6)


def test_earlier_results_are_never_half_overwritten(result, tmp_path, monkeypatch):
    result.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    before, other = contents(tmp_path), fb.permute(fb.fit(naive.image(VOLUMES)), n_resamples=20)
    with pytest.raises(fb.InputError, match="already holds"):
        other.save(tmp_path)

    def full_disk(*arguments):
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch, pytest.raises(fb.InputError, match="No space left"):
        patch.setattr("fwerbayes.results.saving.write_map", full_disk)
        other.save(tmp_path, overwrite=True)
    assert contents(tmp_path) == before
    other.save(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.glob("*_stat.nii.gz")] == ["c1_stat.nii.gz"]
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_bad_saved_results(result, tmp_path):
    with pytest.raises(fb.InputError, match="no file"):
        fb.load(tmp_path)
    path = result.save(tmp_path) / "result.nc"
    xr.load_dataset(path).assign_attrs(format_version=99).to_netcdf(tmp_path / "new.nc")
    with pytest.raises(fb.InputError, match="Upgrade"):
        fb.load(tmp_path / "new.nc")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(fb.InputError, match="damaged"):
        fb.load(tmp_path)


def status(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([*map(str, arguments)])
    return stop.value.code


def test_the_command_gives_what_python_gives(tmp_path, capsys):
    naive.image(VOLUMES).to_filename(tmp_path / "all.nii")
    pd.DataFrame({"age": np.arange(12) ** 2}).to_csv(tmp_path / "t.csv", index=False)
    command = [
        "permute",
        tmp_path / "all.nii",
        "--table",
        tmp_path / "t.csv",
        "--formula",
        "age",
        "-n",
        50,
    ]
    command += ["--contrast", "older=age", "--contrast", "mean", "--statistics", "voxel,cluster"]
    assert status(*command, "-o", tmp_path / "out") == 0
    model = fb.fit(
        tmp_path / "all.nii", "age", [{"older": "age"}, "mean"], table=tmp_path / "t.csv"
    )
    expected = fb.permute(model, statistics=("voxel", "cluster"), n_resamples=50)
    assert fb.load(tmp_path / "out").dataset.identical(expected.dataset)
    assert str(expected) in capsys.readouterr().out
    for output, message in (
        ("out", "already holds"),
        ("t.csv/x", "Cannot write"),
        ("t.csv", "Cannot write"),
    ):
        assert status("permute", "absent.nii", "-o", tmp_path / output) == 2
        assert message in capsys.readouterr().err
    assert status("permute", "absent.nii", "-o", tmp_path / "new") == 2
    assert not (tmp_path / "new").exists()


def test_imports_are_light():
    code = """
import sys, fwerbayes.cli
try:
    fwerbayes.cli.main(["--help"])
finally:
    assert not {"numpy", "numba", "pandas"} & set(sys.modules)
    import phylo
    phylo.bootstrap, phylo.Likelihood
    assert not {"nibabel", "nilearn", "xarray"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
