import gzip

import nibabel as nib
import numpy as np
import pytest

import fwerbayes as fb
from tests import naive

BRICKS = naive.smooth_noise(12).astype(np.float32).reshape(9, 8, 7, 4, 3)
LABELS = "Full_Fstat~face#0_Coef~face#0_Tstat"
STATISTICS = [0, 4, 2, 1, 40, 2, 3, 1, 40]


def attribute(name, value):
    if isinstance(value, str):
        return f"type = string-attribute\nname = {name}\ncount = {len(value) + 1}\n'{value}~\n"
    kind = "float" if isinstance(value[0], float) else "integer"
    numbers = " ".join(map(str, value))
    return f"type = {kind}-attribute\nname = {name}\ncount = {len(value)}\n{numbers}\n"


def write_brik(stem, values, labels=LABELS, statistics=STATISTICS):
    fields = {
        "DATASET_RANK": [3, 3],
        "DATASET_DIMENSIONS": values.shape[:3],
        "DELTA": [2.0] * 3,
        "IJK_TO_DICOM_REAL": (2 * np.eye(3, 4)).ravel().tolist(),
        "BRICK_TYPES": [3] * 3,
        "BRICK_FLOAT_FACS": [0.0, 2.0, 0.0],
        "BYTEORDER_STRING": "LSB_FIRST",
        "BRICK_LABS": labels,
    } | ({"BRICK_STATAUX": [*map(float, statistics)]} if statistics else {})
    with open(f"{stem}+tlrc.HEAD", "w") as file:  # noqa: PTH123
        file.write("\n" + "\n".join(attribute(*field) for field in fields.items()))
    with gzip.open(f"{stem}+tlrc.BRIK.gz", "wb") as file:
        file.write((values / np.float32([1, 2, 1])).tobytes(order="F"))


def write_nifti(stem, values):
    image = naive.image(values[:, :, :, None])
    texts = {"BRICK_LABS": f'"{LABELS}"', "BRICK_STATAUX": " ".join(map(str, STATISTICS))}
    xml = "".join(f'<AFNI_atr atr_name="{name}">{text}</AFNI_atr>' for name, text in texts.items())
    image.header.extensions.append(nib.nifti1.Nifti1Extension(4, f"<a>{xml}</a>".encode()))
    image.to_filename(f"{stem}.nii.gz")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("afni")
    for subject in range(4):
        write_brik(folder / f"stats.s{subject}", BRICKS[..., subject, :])
        write_nifti(folder / f"stats.s{subject}", BRICKS[..., subject, :])
    return folder


@pytest.mark.parametrize(
    "ending", ["+tlrc[1]", "+tlrc.HEAD[1]", "+tlrc'[1]'", "+tlrc[face#0_Coef]", ".nii.gz[1]"]
)
def test_a_selector_takes_one_sub_brick(folder, ending):
    table = {"subject": ["s3", "s2", "s1", "s0"], "x": [3, 2, 1, 0]}
    expected = np.polyfit(range(4), BRICKS[..., 1].reshape(-1, 4).T, 1)[0]
    for data in f"{folder}/stats.s*{ending}", [f"{folder}/stats.s{i}{ending}" for i in range(4)]:
        found = fb.fit(data, "x", table=table).estimate(0).effect
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["stats.s0+tlrc", "stats.s0.nii.gz"])
def test_a_selected_statistic_keeps_its_df(folder, name):
    assert "t(40)" in str(fb.correct(f"{folder}/{name}[$]"))
    with pytest.raises(fb.InputError, match="estimates"):
        fb.correct(f"{folder}/{name}[1]")


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("stats.s*+tlrc.HEAD", "different things: 'Full_Fstat', 'face#0_Coef'"),
        ("stats.s0.nii.gz", "different things"),
        ("stats.s*+tlrc[1..2]", "different things"),
        ("stats.s*+tlrc[3]", "'3' selects no sub-brick"),
        ("stats.s*+tlrc[house]", "'house' selects no sub-brick.*face#0_Coef"),
    ],
)
def test_mixed_and_absent_sub_bricks_are_refused(folder, pattern, message):
    with pytest.raises(fb.InputError, match=message):
        fb.fit(f"{folder}/{pattern}")


def test_a_bucket_of_subjects_is_read_but_not_buckets_of_conditions(tmp_path):
    for subject in range(2):
        write_brik(tmp_path / f"b{subject}", BRICKS[..., subject, :], "ann~bob~cy", None)
    for selector, bricks in ("", [0, 1, 2]), ("[0..$(2)]", [0, 2]), ("[1,2]", [1, 2]):
        found = fb.fit(f"{tmp_path}/b0+tlrc{selector}").estimate(0).effect
        np.testing.assert_allclose(found, BRICKS[..., 0, bricks].mean(axis=3).ravel(), atol=1e-6)
    with pytest.raises(fb.InputError, match="different things"):
        fb.fit(tmp_path / "b*.HEAD")
