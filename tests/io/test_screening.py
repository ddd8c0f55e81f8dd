import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb
from fwerbayes.cli import main
from tests import naive

VOLUMES = naive.smooth_noise(12).astype(np.float32)
rng = np.random.default_rng(0)


def forms(volumes):
    rows = volumes.reshape(-1, volumes.shape[3]).T
    gifti = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row.astype("f4")) for row in rows])
    return naive.image(volumes), rows, gifti


def with_fifth(values, volumes=VOLUMES):
    changed = volumes.copy()
    changed[..., 4] = values
    return changed


@pytest.mark.parametrize(
    ("volumes", "message"),
    [
        (with_fifth(VOLUMES[..., 1]), "row 5 is a copy of row 2"),
        (with_fifth(1), "row 5 holds only 1"),
        (with_fifth(255 * (VOLUMES[..., 0] > -0.5)), "row 5 holds only"),
        (with_fifth(VOLUMES.var(axis=3) ** 2), "row 5 is positive throughout"),
        (with_fifth(rng.chisquare(3, VOLUMES.shape[:3])), "row 5 is positive throughout"),
        (with_fifth(100 * VOLUMES[..., 4]), r"'row 5' are about \d+ times larger"),
        (with_fifth(VOLUMES[..., 4] / 1000), r"'row 5' are about \d+ times smaller"),
        ((VOLUMES + 9) * np.repeat([1, 1000], 6), "times (larger|smaller)"),
    ],
    ids=range(8),
)
def test_what_is_no_subjects_map_is_refused(volumes, message):
    for data in forms(volumes):
        with pytest.raises(fb.InputError, match=message):
            fb.fit(data)
        assert fb.fit(data, screen=False).df == 11


@pytest.mark.parametrize(("mean", "n_columns"), [(25, 4), (25, 2), (25, 1), (0, 4)])
def test_a_few_measures_in_other_units(mean, n_columns):
    measures = rng.normal(mean, 1, (12, n_columns))
    with pytest.raises(fb.InputError, match=r"'row 3' are about \d+ times larger"):
        fb.fit(measures * np.where(np.arange(12) == 2, 1000, 1)[:, None])


@pytest.mark.parametrize("n_columns", [1, 2, 3, 5])
def test_a_few_skewed_or_signed_measures_pass(n_columns):
    draws = np.random.default_rng(1).normal(size=(20, 8, n_columns))
    for measures in *draws, *np.exp(draws), *draws**2:
        assert fb.fit(measures).df == 7


@pytest.mark.parametrize("name", ["mean.nii", "tpl_mask.nii", "MNI152_template.nii"])
def test_a_map_that_is_named_as_nobodys(write_maps, tmp_path, name):
    write_maps({f"sub-{i}_cond-mask{i % 2}.nii": 0 for i in range(6)} | {name: 0})
    assert fb.fit(tmp_path / "sub-*.nii").df == 5
    write_maps({f"sub-{i}.nii": 0 for i in range(6)} | {name: 0}, tmp_path / "all")
    with pytest.raises(fb.InputError, match=f"{name} is among the observations"):
        fb.fit(tmp_path / "all" / "*.nii")


def test_a_row_of_means_is_no_subject():
    frame = pd.DataFrame(rng.normal(size=(6, 2)), [f"s{i}" for i in range(6)])
    frame.loc["Mean"] = frame.mean()
    with pytest.raises(fb.InputError, match="Mean is among"):
        fb.fit(frame)


@pytest.mark.parametrize("command", [["correct"], ["randomise", "-1", "-n", "9", "-i"]])
def test_the_command_line_can_insist(tmp_path, command):
    naive.image(with_fifth(100 * VOLUMES[..., 4])).to_filename(tmp_path / "all.nii")
    words = [*command, str(tmp_path / "all.nii"), "-o", str(tmp_path / "out")]
    for more, status in ([], "2"), (["--no-screen"], "0"):
        with pytest.raises(SystemExit, match=status):
            main([*words, *more])


@pytest.mark.parametrize(
    "volumes",
    [
        with_fifth(6 * VOLUMES[..., 4]),
        with_fifth(VOLUMES[..., 4] + 8),
        VOLUMES / 100 + 5 * np.repeat([0, 1], 6) * np.linspace(0, 1, 7)[:, None],
        with_fifth(0, VOLUMES > 1).astype(np.float32),
        with_fifth(VOLUMES[..., 1] > 1, VOLUMES > 1).astype(np.float32),
        np.exp(VOLUMES),
        VOLUMES * np.geomspace(1, 300, 12),
    ],
    ids=range(7),
)
def test_odd_but_real_subjects_pass(volumes):
    for data in forms(volumes):
        assert fb.fit(data).df == 11


def test_files_are_named(write_maps, tmp_path):
    files = write_maps({f"sub-{i}_stat-effect.nii": 0 for i in range(6)})
    shutil.copy(files[0], tmp_path / "sub-7_stat-effect.nii")
    with pytest.raises(fb.InputError, match=r"sub-7_stat-effect\.nii is a copy of .*sub-0"):
        fb.fit(tmp_path / "*.nii")
    naive.image(np.ones((4, 4, 3)), np.eye(4)).to_filename(tmp_path / "mask.nii")
    with pytest.raises(fb.InputError, match=r"mask\.nii"):
        fb.fit([*files, tmp_path / "mask.nii"])


@pytest.mark.parametrize(
    "kinds",
    [
        ("stat-effect", "stat-variance"),
        ("cope1", "varcope1"),
        ("con_0001", "spmT_0001"),
        ("effect", "variance"),
        ("beta", "pvalue"),
    ],
)
def test_a_pattern_that_catches_two_kinds_of_map(write_maps, tmp_path, kinds):
    write_maps({f"sub-{i}_{kind}.nii": 0 for i in range(4) for kind in kinds})
    with pytest.raises(fb.InputError, match=f"sub-0_{kinds[1]}.*different kinds"):
        fb.fit(tmp_path / "*.nii")


def test_the_most_extreme_is_named():
    assert "most extreme observation is row 5" in repr(
        fb.fit(forms(with_fifth(3 * VOLUMES[..., 4]))[1])
    )


def test_real_outliers_pass(reference):
    folder = reference / "neuro" / "wager30"
    model = fb.fit(folder / "con_*.img", mask=folder / "mask.img")
    assert model.study.space.n_elements == 31_079
    assert f"most extreme observation is {folder / 'con_00810016.img'}" in repr(model)
    with pytest.raises(fb.InputError, match=r"mask\.img is among the observations"):
        fb.fit([folder / "con_*.img", folder / "mask.img"])
