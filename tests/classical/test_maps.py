import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fwerbayes as fb
from fwerbayes.cli import main

VALUES = np.random.default_rng(0).normal(size=(6, 7, 5))


def image(values=VALUES**2, descrip="", intent=None):
    made = nib.Nifti1Image(values, np.eye(4))
    made.header["descrip"] = descrip
    if intent:
        made.header.set_intent(*intent)
    return made


def run(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["correct", *map(str, arguments)])
    return stopped.value.code


@pytest.mark.parametrize(
    ("header", "options", "expected"),
    [
        ({}, {"kind": "z"}, stats.norm()),
        ({"intent": ("z score", ())}, {}, stats.norm()),
        ({"descrip": "z_score of contrast a - b"}, {}, stats.norm()),
        ({}, {"df": 12}, stats.t(12)),
        ({}, {"df": (2, 30)}, stats.f(2, 30)),
        ({}, {"kind": "chi2", "df": [4]}, stats.chi2(4)),
        ({"descrip": "SPM{T_[84.0]} - contrast 1: a > b"}, {}, stats.t(84)),
        ({"descrip": "SPM{F_[3.0,40.5]} - contrast 2"}, {}, stats.f(3, 40.5)),
        ({"descrip": "SPM{T_[84.0]}"}, {"df": 20}, stats.t(20)),
        ({"descrip": "SPM{T_[84.0]}"}, {"kind": "Z"}, stats.norm()),
        ({"intent": ("t test", (9,))}, {"kind": "t"}, stats.t(9)),
        ({"intent": ("f test", (2, 9))}, {}, stats.f(2, 9)),
        ({"intent": ("chi2", (0,))}, {"df": 3}, stats.chi2(3)),
    ],
)
def test_the_statistic_comes_from_the_user_or_the_header(header, options, expected):
    result = fb.correct(image(**header), alternative="greater", **options)
    np.testing.assert_allclose(result.values("p_uncorrected"), expected.sf(VALUES.ravel() ** 2))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (image(), {"kind": "t"}, "Give df as one number"),
        (image(), {"kind": "F", "df": 3}, "two numbers"),
        (image(), {"kind": "z", "df": 3}, "Leave df out"),
        (image(), {"df": 0}, "above 0"),
        (image(), {"df": (1, 2, 3)}, "two for an F"),
        (image(), {"kind": "r"}, "'chi2'"),
        (image(), {"df": 9, "cluster_p": 0.001}, "Give fwhm"),
        (image(intent=("t test", (0,))), {}, "no df"),
        (image(intent=("p value", ())), {}, "p-values"),
        (image(descrip="Contrast 1: faces > houses"), {}, "estimates"),
        (image(VALUES), {"df": (2, 9)}, "never negative"),
        (image(0 * VALUES), {}, "no values"),
        (image(np.where(VALUES > 1, VALUES + 2, 0)), {"kind": "z"}, "thresholded"),
        (image(np.stack([VALUES] * 2, axis=3)), {}, "2 volumes"),
        ([image(), image()], {}, "one map"),
        (VALUES[0], {}, "6 rows|7 rows"),
        (VALUES[0, 0], {"df": 9, "fwhm": 3}, "volume or a mesh"),
        (3.1, {}, "float"),
        (image(abs(VALUES) % 1, intent=("z score", ())), {}, "fb.adjust"),
    ],
)
def test_what_cannot_be_corrected_is_refused(source, options, message):
    with pytest.raises(fb.InputError, match=message):
        fb.correct(source, **options)


@pytest.mark.parametrize("name", ["tstat1.nii", "sub-01_stat-t_statmap.nii.gz", "spmF_0001.nii"])
def test_a_file_named_as_t_or_f_is_not_taken_for_z(tmp_path, name):
    image().to_filename(tmp_path / name)
    with pytest.raises(fb.InputError, match="Give df"):
        fb.correct(tmp_path / name)
    assert fb.correct(tmp_path / name, kind="z").dataset["kind"].item() == "z"


def test_zeros_are_tests_only_within_a_mask():
    values = VALUES.copy()
    values[0], values[1, 0, :2] = 0, (np.nan, np.inf)
    assert fb.correct(image(values), df=9).space.n_elements == 210 - 35 - 2
    masked = fb.correct(image(values), df=9, mask=image(np.ones_like(values)))
    assert masked.space.n_elements == 210 - 2
    assert masked.record("left_out") == {"NaN or infinite": 2}
    assert "needs the smoothness" in repr(masked) and "p_fwe_rft" not in masked.dataset


def test_flat_values_and_surface_maps(tmp_path):
    values = np.array([0.5, np.nan, -4500, 40], np.float32)
    series = pd.Series(values, [*"abcd"])
    series.to_frame().T.to_csv(tmp_path / "t.csv", index=False, na_rep="n/a")
    gifti = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(values)])
    expected = np.minimum(3 * 2 * stats.t.sf([0.5, 4500, 40], 20), 1)
    for source in (values, list(values), series, tmp_path / "t.csv", gifti):
        np.testing.assert_allclose(fb.correct(source, df=20).values("p_fwe_peak"), expected)
    assert fb.correct(series, df=20).clusters()["column"].tolist() == ["c", "d"]


def test_the_command_corrects_a_map(tmp_path):
    image().to_filename(tmp_path / "map.nii")
    options = "--df", "2,30", "--fwhm", "3,3,4", "--cluster-p", 0.001
    assert run(tmp_path / "map.nii", *options, "-o", tmp_path / "out") == 0
    expected = fb.correct(image(), df=(2, 30), fwhm=(3, 3, 4), cluster_p=0.001)
    assert fb.load(tmp_path / "out").dataset.equals(expected.dataset)
    assert run(tmp_path / "map.nii", "-o", tmp_path / "z") == 2
    image().to_filename(tmp_path / "zstat1.nii")
    assert run(tmp_path / "zstat1.nii", "-o", tmp_path / "z") == 0
    assert fb.load(tmp_path / "z").dataset["kind"].item() == "z"


def test_the_command_fits_a_series(tmp_path, capsys):
    image(np.random.default_rng(0).normal(size=(5, 5, 5, 9))).to_filename(tmp_path / "all.nii")
    assert run(tmp_path / "all.nii", "--alpha", 0.1, "-o", tmp_path / "out") == 0
    assert "t(8)" in capsys.readouterr().out
    assert run(tmp_path / "all.nii", "--df", 8, "--formula", "1", "-o", tmp_path / "bad") == 2
    assert run(tmp_path / "all.nii", "--fwhm", "wide", "-o", tmp_path / "bad") == 2
    assert not (tmp_path / "bad").exists()
