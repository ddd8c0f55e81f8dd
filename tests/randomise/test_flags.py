import os
import shutil
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import fwerbayes as fb

GROUPS = np.repeat([[1, 0], [0, 1]], 4, axis=0)
AGE = np.array([3, -1, 4, 1, -5, 9, 2, -6])


def vest(name, rows):
    rows = np.array(rows).reshape(len(rows), -1)
    header = f"/NumWaves {rows.shape[1]}\n/NumPoints {len(rows)}\n/Matrix"
    np.savetxt(name, rows, "%g", header=header, comments="")


def image(name):
    return nib.load(name).get_fdata()


@pytest.fixture(autouse=True)
def data(randomise):
    values = np.random.default_rng(0).normal(0.7, 1, (5, 6, 4, 8)).astype(np.float32)
    nib.Nifti1Image(values, np.diag([-2, 2, 2, 1])).to_filename("all.nii.gz")
    vest("d.mat", np.c_[GROUPS, AGE])
    vest("d.con", [[1, -1, 0], [0, 0, 1]])
    vest("d.fts", [[1, 1]])
    vest("pairs.grp", np.arange(8) // 2 + 1)
    vest("groups.grp", GROUPS[:, 1] + 1)
    return values.astype(float)


@pytest.mark.parametrize(
    ("flags", "lines"),
    [
        ("-1", ["256 sign-flips"]),
        ("-1 -e pairs.grp", ["256 sign-flips"]),
        ("-1 -e pairs.grp --permuteBlocks", ["16 sign-flips"]),
        ("-d d.mat -t d.con", ["70 permutations", "40320 permutations"]),
        ("-d d.mat -t d.con -e pairs.grp --permuteBlocks", ["6 permutations", "24 permutations"]),
        ("-d d.mat -t d.con -f d.fts --fonly -e groups.grp", ["576 permutations"]),
    ],
)
def test_q_counts_the_distinct_shuffles_and_writes_nothing(randomise, capsys, flags, lines):
    assert randomise(f"-i all -o out -q {flags}") == 0
    assert [line.split(" required")[0] for line in capsys.readouterr().out.splitlines()] == lines
    assert not list(Path().glob("out*"))


def test_listed_shuffles_are_those_behind_the_null(randomise, data, capsys):
    assert randomise("-i all -o new/out -d d.mat -t d.con -x -N -P -n 9 -n 100 --quiet") == 0
    assert capsys.readouterr() == ("", "")
    design, values = np.c_[GROUPS, AGE], data.reshape(-1, 8).T
    rows = np.loadtxt("new/out_perm_tstat1.txt").astype(int) - 1
    assert len({tuple(GROUPS[row, 0]) for row in rows}) == len(rows) == 70
    assert len(np.loadtxt("new/out_perm_tstat2.txt")) == 100
    nuisance = np.c_[np.ones(8), AGE]
    values = values - nuisance @ np.linalg.pinv(nuisance) @ values
    maxima = []
    for row in rows:
        fitted, squares = np.linalg.lstsq(design[row], values)[:2]
        spread = np.sum((np.array([1, -1, 0]) @ np.linalg.pinv(design)) ** 2)
        maxima.append(np.max((fitted[0] - fitted[1]) / np.sqrt(squares / 5 * spread)))
    np.testing.assert_allclose(np.loadtxt("new/out_vox_corrp_tstat1.txt"), maxima, rtol=1e-4)


def test_glm_output_is_least_squares(randomise, data):
    assert randomise("-i all -o out -d d.mat -t d.con --glm_output") == 0
    fitted, squares = np.linalg.lstsq(np.c_[GROUPS, AGE], data.reshape(-1, 8).T)[:2]
    np.testing.assert_allclose(image("out_glm_pe.nii.gz").reshape(-1, 3), fitted.T, atol=1e-5)
    np.testing.assert_allclose(image("out_glm_sigmasqr.nii.gz").ravel(), squares / 5, rtol=1e-5)
    t = image("out_glm_cope.nii.gz") / np.sqrt(image("out_glm_varcope.nii.gz"))
    np.testing.assert_allclose(t[..., 1], image("out_tstat2.nii.gz"), rtol=1e-5)


def test_tfce_flags_reach_permute(randomise):
    flags = "-T -R -n 20 --tfce_H=1.50 --tfce_E=1.00 --tfce_C=26.00 --tfce_D=0.25 --seed=3 -v 4"
    assert randomise(f"-i all -o out -1 {flags}") == 0
    expected = fb.permute(
        fb.fit("all.nii.gz"), n_resamples=20, rng=3, alternative="greater", variance_smoothing=4,
        tfce_h=1.5, tfce_e=1, connectivity=26, tfce_step_size=0.25,
    )  # fmt: skip
    scores, p = (expected.img(name).get_fdata() for name in ("tfce", "p_fwe_tfce"))
    np.testing.assert_allclose(image("out_tfce_tstat1.nii.gz"), scores / 0.25, rtol=1e-6)
    np.testing.assert_allclose(image("out_tfce_corrp_tstat1.nii.gz"), 1 - p, atol=1e-7)


def test_t2_overrides_the_tfce_flags(randomise):
    assert randomise("-i all -o given -1 -R -n 5 --T2 --tfce_H=1 --tfce_E=3 --tfce_C=6") == 0
    assert randomise("-i all -o spelt -1 -R -n 5 -T --tfce_H=2 --tfce_E=1 --tfce_C=26") == 0
    given, spelt = (image(f"{root}_tfce_tstat1.nii.gz") for root in ("given", "spelt"))
    np.testing.assert_array_equal(given, spelt)


def test_one_pass_gives_every_statistic_and_its_critical_value(randomise, capsys):
    assert randomise("-i all -o out -1 -x -T -c 2 -C 3 -N -R -n 100") == 0
    lines = [line for line in capsys.readouterr().out.splitlines() if "Critical" in line]
    for line, kind in zip(lines, ("vox", "clustere", "clusterm", "tfce"), strict=True):
        words, value = line.split(" is: ")
        assert words == f"Critical Value for: out_{kind}_tstat1"
        null = np.sort(np.loadtxt(f"out_{kind}_corrp_tstat1.txt"))
        assert float(value) == pytest.approx(null[94], rel=1e-5)
    for kind, threshold in ("clustere", 2), ("clusterm", 3):
        formed = image(f"out_{kind}_tstat1.nii.gz") > 0
        np.testing.assert_array_equal(formed, image("out_tstat1.nii.gz") >= threshold)


def test_one_line_says_where_permute_would_shuffle_otherwise(randomise, capsys):
    group = np.repeat([1, 0], [10, 30])
    vest("two.mat", np.c_[group, 1 - group])
    vest("two.con", [[1, -1], [-1, 1]])
    noise = np.random.default_rng(0).normal(size=(10, 10, 10, 40))
    for sd, count in (1, 0), (2, 1):
        nib.Nifti1Image(noise * np.where(group, sd, 1), np.eye(4)).to_filename("two.nii")
        assert randomise("-i two -o out -d two.mat -t two.con -x -P -n 20") == 0
        assert capsys.readouterr().out.count("permute would use sign flips") == count
        assert np.loadtxt("out_perm_tstat1.txt").max() == 40


def test_the_mask_starts_above_a_half_and_constant_voxels_get_zero(randomise, data):
    data[1, 1, 1], data[2, 2, 2, :3] = 3, 0
    mask = np.ones(data.shape[:3])
    mask[0] = 0.5
    for name, values in ("all", data), ("mask", mask):
        nib.Nifti1Image(values, np.eye(4)).to_filename(f"{name}.nii.gz")
    assert randomise("-i all -o out -m mask -1 -x") == 0
    t = image("out_tstat1.nii.gz")
    assert np.count_nonzero(t) == t[1:].size - 1
    assert t[1, 1, 1] == image("out_vox_corrp_tstat1.nii.gz")[1, 1, 1] == 0


@pytest.mark.parametrize(
    ("kind", "suffix"), [("NIFTI", ".nii"), ("NIFTI_PAIR_GZ", ".hdr.gz"), ("NIFTI2_GZ", ".nii.gz")]
)
def test_the_environment_picks_the_file_type(randomise, monkeypatch, kind, suffix):
    monkeypatch.setenv("FSLOUTPUTTYPE", kind)
    assert randomise("-i all -o out -1") == 0
    written = nib.load(f"out_tstat1{suffix}")
    assert written.get_data_dtype() == np.float32
    np.testing.assert_array_equal(written.affine, nib.load("all.nii.gz").affine)


def test_shards_cover_every_pass(randomise):
    flags = "-i all -d d.mat -t d.con -T -c 2 -n 1100"
    assert randomise(f"{flags} -o plain") == 0
    for shard in "1/2", "2/2":
        assert randomise(f"{flags} -o out --checkpoint saved --shard {shard}") == 0
    blocks = set(Path("saved").rglob("*.npz"))
    assert not list(Path().glob("out*"))
    assert randomise(f"{flags} -o out --checkpoint saved") == 0
    assert set(Path("saved").rglob("*.npz")) == blocks
    for plain in Path().glob("plain_*"):
        np.testing.assert_array_equal(image(plain.name.replace("plain", "out")), image(plain))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-1 --vxl=3 --vxf=all", "from 1 to 1"),
        ("-1 --vxl=1", "--vxl lists 1 columns, and --vxf 0"),
        ("-1 --twopass", "--twopass is not supported"),
        ("--film -1", "--film is not supported"),
        ("-1 --unheard", "--unheard"),
        ("-d d.mat", "-d and -t"),
        ("-1 -D", "-D removes the mean"),
        ("-1 --fonly", "-f"),
        ("-1 -c 0", "-c=0"),
        ("-1 -T --tfce_C=8", "--tfce_C"),
        ("-1 --permuteBlocks", "-e"),
        ("-1 -m nothing", "no file nothing"),
        ("-d d.con -t d.con", "d.con has 2 rows, but there are 8 volumes"),
        ("-d d.mat -t d.fts", "d.fts has 2 columns"),
        ("-d d.mat -t d.con -e groups.grp", "changes t-test 1"),
        ("-d d.mat -t d.con -e d.mat", "several columns"),
        ("-1 -o all.nii.gz/out", "Cannot write"),
    ],
)
def test_bad_input_exits_with_two_and_writes_nothing(randomise, capsys, flags, message):
    assert randomise(f"-i all -o out {flags}") == 2
    assert message in capsys.readouterr().err
    assert not list(Path().glob("out*"))


def test_nipype_runs_the_executable_and_finds_its_outputs(monkeypatch):
    for name, value in {"NO_ET": "1", "NIPYPE_NO_ET": "1", "FSLOUTPUTTYPE": "NIFTI_GZ"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    fsl = pytest.importorskip("nipype.interfaces.fsl")
    if not shutil.which("fwerbayes-randomise"):
        pytest.skip("the package is not installed")
    outputs = fsl.Randomise(
        command="fwerbayes-randomise", in_file="all.nii.gz", design_mat="d.mat", tcon="d.con",
        fcon="d.fts", tfce=True, tfce_C=26, vox_p_values=True, num_perm=50, seed=1,
    ).run().outputs  # fmt: skip
    assert (len(outputs.tstat_files), len(outputs.t_corrected_p_files)) == (2, 2)
    assert Path(outputs.f_corrected_p_files[0]).name == "randomise_tfce_corrp_fstat1.nii.gz"
