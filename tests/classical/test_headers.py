"""A file is what it says it is."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.cifti2 import BrainModelAxis, Cifti2Image, ScalarAxis

import fwerbayes as fb

VALUES = np.random.default_rng(0).normal(size=(6, 7, 5)).astype(np.float32) ** 2
SERIES = np.random.default_rng(1).normal(0.5, 1, (9, 210)).astype(np.float32)
AFNI_HEAD = {
    "DATASET_RANK": [3, 1],
    "DATASET_DIMENSIONS": [6, 7, 5],
    "ORIENT_SPECIFIC": [0, 3, 4],
    "SCENE_DATA": [0, 11, 1],
    "BRICK_TYPES": [3],
    "DELTA": [2.0, 2.0, 2.0],
    "ORIGIN": [0.0, 0.0, 0.0],
    "IJK_TO_DICOM_REAL": (2 * np.eye(3, 4)).ravel().tolist(),
}


def written(path, descrip="", intent=None, stataux=None, values=VALUES):
    image = nib.Nifti1Image(values, np.eye(4))
    image.header["descrip"] = descrip
    image.header["intent_code"] = intent or 0
    if stataux:
        xml = (
            "<?xml version='1.0' ?>\n<AFNI_attributes ni_form=\"ni_group\" >\n"
            f'<AFNI_atr ni_type="float" atr_name="BRICK_STATAUX" >\n {stataux}\n</AFNI_atr>\n'
            "</AFNI_attributes>\n"
        )
        image.header.extensions.append(nib.nifti1.Nifti1Extension("afni", xml.encode()))
    image.to_filename(path)
    return path


def brik(folder, stataux):
    blocks = ["type = string-attribute\nname = BYTEORDER_STRING\ncount = 10\n'LSB_FIRST~"]
    for name, numbers in (AFNI_HEAD | {"BRICK_STATAUX": [*map(float, stataux.split())]}).items():
        kind = "float" if isinstance(numbers[0], float) else "integer"
        listed = " ".join(map(str, numbers))
        blocks.append(f"type = {kind}-attribute\nname = {name}\ncount = {len(numbers)}\n{listed}")
    (folder / "stats+orig.HEAD").write_text("\n" + "\n\n".join(blocks) + "\n")
    (folder / "stats+orig.BRIK").write_bytes(VALUES.astype("<f4").tobytes(order="F"))
    return folder / "stats+orig.HEAD"


def statistic(result):
    found = result.dataset
    return found["kind"].item(), *(
        df for df in (found["df1"].item(), found["df2"].item()) if df > 0
    )


def series(space):
    if space == "volume":
        return nib.Nifti1Image(SERIES.T.reshape(6, 7, 5, 9), np.eye(4))
    if space == "gifti":
        return nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row) for row in SERIES])
    brain = BrainModelAxis.from_mask(np.ones(210, bool), "CortexLeft")
    return Cifti2Image(SERIES, (ScalarAxis([*"abcdefghi"]), brain))


@pytest.mark.parametrize("space", ["volume", "gifti", "cifti"])
def test_our_own_maps_are_read_back(tmp_path, space):
    design = np.c_[np.ones(9), np.arange(9) - 4]
    fitted = fb.correct(fb.fit(series(space), design, {"t": [1, 0], "F": np.eye(2)}))
    folder = fitted.save(tmp_path / "out")
    for name, expected in {"t": ("t", 7), "F": ("F", 2, 7)}.items():
        again = fb.correct(next(folder.glob(f"{name}_stat.*")))
        assert statistic(again) == expected
        np.testing.assert_allclose(
            again.values("p_uncorrected"), fitted.values("p_uncorrected", name), rtol=1e-4
        )
    for path in [*folder.glob("t_effect.*"), *folder.glob("t_p_fwe_peak.*")]:
        with pytest.raises(fb.InputError, match="Give a z, t, F"):
            fb.correct(path, df=7)


@pytest.mark.parametrize(
    ("name", "header", "message"),
    [
        ("cope1.nii", {"intent": 1001}, "estimates by its header"),
        ("first.nii", {"intent": 1001}, "estimates"),
        ("varcope1.nii", {}, "variances by its name"),
        ("spmP_0001.nii", {}, "p-values"),
        ("a.nii", {"descrip": "SPM{P} - contrast 1"}, "p-values"),
        ("Cbeta_0001.nii", {}, "estimates"),
        ("sub-01_stat-effect_statmap.nii", {}, "estimates"),
        ("out_tfce_corrp_tstat1.nii", {}, "p-values"),
        ("out_tfce_tstat1.nii", {}, "cluster scores"),
        ("a.nii", {"descrip": "effect_variance of contrast a"}, "variances"),
        ("a.nii", {"intent": 2}, "correlations"),
        ("a.nii", {"intent": 7}, "'beta'"),
        ("a.nii", {"stataux": "0 2 3 90 1 1"}, "correlations"),
        ("a.nii", {"stataux": "0 three"}, "cannot be read"),
        ("tstat1.nii", {"intent": 5}, "z values by its header and t values by its name"),
    ],
)
def test_a_file_that_holds_no_statistic_needs_its_kind(tmp_path, name, header, message):
    path = written(tmp_path / name, **header)
    for options in {}, {"df": 20}:
        with pytest.raises(fb.InputError, match=message):
            fb.correct(path, **options)
    assert statistic(fb.correct(path, kind="z")) == ("z",)


@pytest.mark.parametrize(
    "name",
    ["map.nii", "c1_stat.nii.gz", "age_z_stat.nii", "iq_zscore_stat.nii", "telescope_fuzz.nii"],
)
def test_a_file_that_says_nothing_needs_kind_or_df(tmp_path, name):
    (tmp_path / "zstat").mkdir()
    path = written(tmp_path / "zstat" / name)
    with pytest.raises(fb.InputError, match="does not say"):
        fb.correct(path)
    assert statistic(fb.correct(path, df=12)) == ("t", 12)


@pytest.mark.parametrize(
    "name", ["zstat1.nii", "zfstat2.nii", "sub-01_stat-z_statmap.nii", "faces_z_map.nii"]
)
def test_a_name_can_say_z(tmp_path, name):
    assert statistic(fb.correct(written(tmp_path / name))) == ("z",)
    with pytest.raises(fb.InputError, match="Leave df out"):
        fb.correct(tmp_path / name, df=12)


@pytest.mark.parametrize(
    ("stataux", "expected"),
    [("0 3 1 17", ("t", 17)), ("0 4 2 3 41.5", ("F", 3, 41.5)), ("0 5 0", ("z",))],
)
def test_afni_states_its_degrees_of_freedom(tmp_path, stataux, expected):
    for path in brik(tmp_path, stataux), written(tmp_path / "stats.nii.gz", stataux=stataux):
        result = fb.correct(path)
        assert statistic(result) == expected
        np.testing.assert_array_equal(result.values("stat"), VALUES.ravel())


def test_a_sub_brick_has_its_own_statistic(tmp_path):
    bricks = np.stack([VALUES, 2 * VALUES, 3 * VALUES], axis=3)
    path = written(tmp_path / "stats.nii", stataux="1 3 1 17 2 4 2 3 40", values=bricks)
    assert statistic(fb.correct(f"{path}[1]")) == ("t", 17)
    result = fb.correct(f"{path}[2]")
    assert statistic(result) == ("F", 3, 40)
    np.testing.assert_array_equal(result.values("stat"), 3 * VALUES.ravel())
    for source, message in (f"{path}[0]", "estimates"), (path, "3 volumes|bucket"):
        with pytest.raises(fb.InputError, match=message):
            fb.correct(source)


def test_a_variance_is_not_taken_for_a_standard_error(tmp_path):
    cope = written(tmp_path / "cope1.nii", intent=1001)
    with pytest.raises(fb.InputError, match="square root"):
        fb.posterior(cope, standard_error=written(tmp_path / "varcope1.nii", intent=1001))
    with pytest.raises(fb.InputError, match="cannot be the effect map"):
        fb.posterior(written(tmp_path / "tstat1.nii"), standard_error=written(tmp_path / "se.nii"))
    assert fb.posterior(cope, standard_error=tmp_path / "se.nii").space.n_elements == 210
