import shutil

import nibabel as nib
import numpy as np
import pytest

import fwerbayes as fb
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


def test_a_few_measures_in_other_units():
    thickness = rng.normal(2.5, 0.1, (12, 4))
    with pytest.raises(fb.InputError, match=r"'row 3' are about \d+ times larger"):
        fb.fit(thickness * np.where(np.arange(12) == 2, 1000, 1)[:, None])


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
    "kinds", [("stat-effect", "stat-variance"), ("cope1", "varcope1"), ("con_0001", "spmT_0001")]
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
    with pytest.raises(fb.InputError, match=r"mask\.img holds only 1"):
        fb.fit([folder / "con_*.img", folder / "mask.img"])
