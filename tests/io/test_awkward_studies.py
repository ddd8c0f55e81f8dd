"""Studies as labs keep them. Each has a planted effect of 5, so that a misreading shows."""

import itertools

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb

NUMBERS = np.arange(1, 13)
ORDER = np.array([7, 2, 9, 0, 4, 11, 1, 5, 10, 3, 8, 6])
IS_PATIENT = np.isin(NUMBERS, (2, 3, 5, 9, 10, 12))
TABLE = pd.DataFrame(
    {
        "group": np.where(IS_PATIENT, "patient", "control"),
        "age": [23, 45, 31, 52, 38, 29, 61, 44, 35, 57, 26, 49],
    }
)
DATA = 10 + 5 * IS_PATIENT[:, None] + np.random.default_rng(0).normal(0, 0.3, (12, 40))
SUBJECT, VISIT = np.divmod(np.arange(16), 2)


def planted(*arguments, **options):
    model = fb.fit(*arguments, **options)
    assert model.estimate(0).effect.mean() == pytest.approx(5, abs=0.2)
    return model


def study(write_maps, name, cell):
    files = write_maps({name.format(i): 5 * IS_PATIENT[i - 1] for i in NUMBERS})
    cells = [cell(i) if callable(cell) else cell.format(i) for i in NUMBERS]
    return files, TABLE.assign(Nr=cells).iloc[ORDER].reset_index(drop=True)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("smwc110{:02d}.nii", lambda i: 1000 + i),
        ("P{:02d}.nii", "P{:02d}.nii,1"),
        ("Mu\N{COMBINING DIAERESIS}ller{}.nii", "M\N{LATIN SMALL LETTER U WITH DIAERESIS}ller{}"),
    ],
    ids=range(3),
)
def test_ids_as_tools_write_them(write_maps, name, cell):
    files, table = study(write_maps, name, cell)
    planted(files, "group", table=table)


def test_ids_with_a_dot_are_no_fractions(write_maps, tmp_path):
    files, table = study(write_maps, "1.{}.nii", "1.{}")
    table.rename(columns={"Nr": "id"}).to_csv(tmp_path / "t.csv", index=False)
    planted(files, "group", table=tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("header", "cell"),
    [("x", lambda i: 100 + i + 100 * (i > 4)), ("Nr", lambda i: 200 + i), ("x", "XY2{:02d}")],
)
def test_ids_that_match_too_little_never_yield_to_position(write_maps, header, cell):
    files, table = study(write_maps, "scan_1{:02d}.nii", cell)
    table = table.rename(columns={"Nr": header})
    with pytest.raises(fb.InputError, match=f"'{header}'.*match='position'"):
        fb.fit(files, "group", table=table)
    planted(files, "group", table=table.iloc[np.argsort(ORDER)].reset_index(drop=True))


def test_ways_to_name_the_files(write_maps, tmp_path):
    files, table = study(write_maps, "study [old]/a/s{:02d}/con.nii", int)
    (tmp_path / "list.txt").write_text("\n".join(map(str, files)))
    for data in (
        tmp_path / "study [old]/a/*/con.nii",
        tmp_path / "**/con.nii",
        tmp_path / "list.txt",
        [f"{file},1" for file in files],
    ):
        planted(data, "group", table=table)
    (tmp_path / "link.nii").symlink_to(tmp_path / "annex")
    for data, message in (tmp_path, "is a folder"), ([tmp_path / "link.nii"], "is a link"):
        with pytest.raises(fb.InputError, match=message):
            fb.fit(data)


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        (("ses-baseline", "ses-followup"), ("baseline", "follow-up")),
        (("ses-baselineYear1", "ses-FollowUp2"), ("baseline_year_1", "follow_up_2")),
        (("20190301", "20200301"), ("2019-03-01", "2020-03-01")),
        (("con", "inc"), ("congruent", "incongruent")),
    ],
)
def test_sessions_without_their_separators_or_endings(write_maps, names, cells):
    files = write_maps(
        {f"sub-{s}_{names[v]}.nii": 5 * v for s, v in zip(SUBJECT, VISIT, strict=True)}
    )
    table = pd.DataFrame({"subject": SUBJECT, "when": np.array(cells)[VISIT]})[::-1]
    planted(files, "when + subject", table=table)


@pytest.mark.parametrize(
    ("pattern", "endings", "repeated"),
    [
        ("P{}_{}.nii", ("faces", "houses"), True),
        ("P{0}/P{0}_{1}.nii", ("faces", "houses"), True),
        ("P{}/con_000{}.nii", (1, 2), True),
        ("{}_{}.nii", ("patient", "control"), False),
        ("{1}{0}.nii", ("HC", "PD"), False),
        ("site{1}_{0}.nii", (1, 2), False),
    ],
)
def test_conditions_after_an_id_are_one_subjects(write_maps, pattern, endings, repeated):
    files = write_maps({pattern.format(*key): 0 for key in itertools.product(range(6), endings)})
    rules = fb.fit(files).exchangeability
    assert rules.subjects == repeated
    assert not repeated or rules.blocks.tolist() == np.repeat(range(6), 2).tolist()


@pytest.mark.parametrize("term", ["subject", "C(subject)", "C(number)"])
def test_a_second_id_column_is_the_subjects_term(term):
    ids = {"participant_id": [f"sub-{s}" for s in SUBJECT], "subject": SUBJECT, "number": SUBJECT}
    table = ids | {"time": np.array(["a", "b"])[VISIT], "group": SUBJECT < 4}
    data = np.random.default_rng(0).normal(size=(16, 3))
    found, expected = (
        fb.fit(data, f"group * time + {t}", table=table) for t in (term, "participant_id")
    )
    assert found.contrast_names == expected.contrast_names
    for i in range(3):
        np.testing.assert_allclose(found.estimate(i).stat, expected.estimate(i).stat)


def test_a_mixed_anova_takes_signs_of_whole_subjects():
    table = {"id": SUBJECT, "time": np.array(["a", "b"])[VISIT], "group": SUBJECT < 4}
    model = fb.fit(np.random.default_rng(0).normal(size=(16, 5)), "group * time + id", table=table)
    signs = np.array([*itertools.product((1, -1), repeat=8)])[:, SUBJECT]
    given, own = (fb.permute(model, shuffle=s, nuisance="freedman-lane") for s in (signs, "flip"))
    np.testing.assert_allclose(given.dataset["p_fwe_voxel"], own.dataset["p_fwe_voxel"])
    with pytest.raises(fb.InputError, match="same for all of a subject's rows"):
        fb.permute(model, shuffle=np.roll(signs, 1, axis=1))


@pytest.mark.parametrize("name", ["PANSS-P", "Age (years)", "age at scan", "GM/TIV"])
def test_a_name_with_signs_needs_no_backticks(name):
    table = TABLE.assign(**{name: 2 + IS_PATIENT, "PANSS": TABLE.age, "GM": TABLE.age})
    assert planted(DATA, f"{name} + age", name, table=table).df == 9
    with pytest.raises(fb.InputError, match="could be the column of that name"):
        fb.fit(DATA, "GM/age", table=table.assign(**{"GM/age": NUMBERS}))


def test_formulas_as_r_has_them():
    model = fb.fit(DATA, "factor(group) + sqrt(age) + I(age^2)", "I(age^2)", table=TABLE)
    table = TABLE.assign(root=TABLE.age**0.5, square=TABLE.age**2)
    expected = fb.fit(DATA, "group + root + square", "square", table=table)
    np.testing.assert_allclose(model.estimate(0).stat, expected.estimate(0).stat)
    assert planted(DATA, "(group + age)^2 + I(age * age)", "group", table=TABLE).df == 7
    for term in "age^2", "age ** 2", "age:age", "age * age", "log(age)^2":
        with pytest.raises(fb.InputError, match=r"write I\(.*age.?\*\*2\)"):
            fb.fit(DATA, f"group + {term}", table=TABLE)
    with pytest.raises(fb.InputError, match="subjects='age'"):
        fb.fit(DATA, "group + (1 | age)", table=TABLE)


@pytest.mark.parametrize(
    "contrast",
    [
        "patient vs control",
        "patient \N{EN DASH} control",
        "'patient' >= 'control'",
        {"patient": 1, "control": -1},
    ],
    ids=range(4),
)
@pytest.mark.parametrize("header", ["group", "patient"])
def test_ways_to_compare_two_levels(contrast, header):
    planted(DATA, header, contrast, table=TABLE.rename(columns={"group": header}))


@pytest.mark.parametrize("contrast", [[-1, 1], "1 -1", {"patient": "control"}])
def test_contrasts_that_only_look_like_a_difference(contrast):
    with pytest.raises(fb.InputError, match=r"'\w+ - \w+'"):
        fb.fit(DATA, "group", contrast, table=TABLE)
    planted(DATA, "0 + group", [-1, 1], table=TABLE)


def test_covariates_without_an_intercept():
    design = TABLE.assign(group=1 * IS_PATIENT)
    with pytest.raises(fb.InputError, match="no intercept"):
        fb.fit(DATA, design, "group")
    planted(DATA, design.assign(mean=1), "group")
    planted(DATA - 10, design, "group")
    assert fb.fit(DATA, design, "group", screen=False).df == 10


@pytest.mark.parametrize("dtype", ["i2", "u1"])
def test_a_copy_in_another_type(write_maps, dtype):
    files = write_maps({f"s{i}.nii": 1 for i in range(6)})
    nib.Nifti1Image(nib.load(files[1]).get_fdata(), np.eye(4), dtype=dtype).to_filename(files[4])
    with pytest.raises(fb.InputError, match=r"s4.nii is a copy of .*s1.nii"):
        fb.fit(files)


@pytest.mark.parametrize(
    ("pattern", "side"),
    [("{}_MOTOR_RH.L.func.gii", ""), ("sub-{}_task-RH_hemi-L.func.gii", "CortexLeft")],
)
def test_the_right_hand_is_no_hemisphere(tmp_path, pattern, side):
    files = [tmp_path / pattern.format(number) for number in NUMBERS]
    for file, row in zip(files, DATA, strict=True):
        nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row.astype("f4"))]).to_filename(file)
    assert fb.fit(files).study.space.grayordinates.names[0] == side


def test_a_mesh_is_no_hand(tmp_path):
    for name in "LH", "RH":
        points = nib.gifti.GiftiDataArray(np.eye(3, dtype="f4"), "pointset")
        triangles = nib.gifti.GiftiDataArray(np.int32([[0, 1, 2]]), "triangle")
        nib.GiftiImage(darrays=[points, triangles]).to_filename(tmp_path / f"{name}.surf.gii")
    left, right = sorted(tmp_path.iterdir())
    assert fb.spaces.read_mesh(left).structure == "CortexLeft"
    with pytest.raises(fb.InputError, match="same hemisphere"):
        fb.fit(DATA[:, :6], mesh={"left": right, "right": left})


@pytest.mark.parametrize(
    ("pattern", "sides"),
    [
        ("s{}/{}h.thickness.mgh", "lr"),
        ("sub-{}_hemi-{}_area.mgh", "lr"),
        ("sub-{}_hemi-{}.func.gii", "lr"),
        ("sub-{}_hemi-{}H.func.gii", "LR"),
    ],
)
def test_a_pattern_that_catches_both_hemispheres(tmp_path, pattern, sides):
    files = [tmp_path / pattern.format(*key) for key in itertools.product(range(6), sides)]
    for file, row in zip(files, DATA, strict=True):
        file.parent.mkdir(exist_ok=True)
        if file.suffix == ".gii":
            nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row.astype("f4"))]).to_filename(file)
        else:
            nib.MGHImage(row.astype("f4")[:, None, None], np.eye(4)).to_filename(file)
    with pytest.raises(fb.InputError, match="same hemisphere"):
        fb.fit(files)
    assert fb.fit(files[::2]).df == 5
    (tmp_path / "rh.cortex.label").write_text("#\n2\n1 0 0 0 0\n2 0 0 0 0\n")
    with pytest.raises(fb.InputError, match="same hemisphere"):
        fb.fit(files[::2], mask=tmp_path / "rh.cortex.label")
    with pytest.raises(fb.InputError, match="another grid"):
        fb.combine([fb.fit(files[::2]), fb.fit(files[1::2])])


def test_tables_joined_with_their_headers(tmp_path):
    (tmp_path / "t.csv").write_text("".join(t.to_csv(index=False) for t in (TABLE[:5], TABLE[5:])))
    planted(DATA, "group + age", table=tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*1 * IS_PATIENT[1:], 9], "holds '9'"),
        ([*1 + IS_PATIENT[1:], -1], "holds '-1'"),
        (["M", "F", "Male", "Female"] * 3, "If it means '(Male|Female)'"),
        (["1", "2", "1.0"] * 4, "differ only in case or form"),
    ],
)
def test_stray_codes(cells, message):
    with pytest.raises(fb.InputError, match=message):
        fb.fit(DATA, "x", table={"x": cells})
    assert fb.fit(DATA, "x", table={"x": [-1, 0, 1] * 4}).df == 10


def test_a_level_that_is_also_a_difference():
    table = {"group": np.where(IS_PATIENT, "AD", np.where(TABLE.age > 40, "MCI", "AD-MCI"))}
    with pytest.raises(fb.InputError, match="a name or a difference"):
        fb.fit(DATA, "group", "AD-MCI", table=table)
    for contrast in "AD - MCI", "AD - `AD-MCI`":
        planted(DATA, "group", contrast, table=table)


def test_cells_give_simple_effects():
    table = {"id": SUBJECT, "time": np.array(["pre", "post"])[VISIT]}
    table["group"] = np.where(SUBJECT < 3, "drug", "sham")
    data = np.random.default_rng(0).normal(size=(16, 3))
    for formula in "group * time", "group * time + id":
        asked = ["drug:post - drug:pre", "post:drug - post:sham"][: 1 if "id" in formula else 2]
        model = fb.fit(data, formula, asked, table=table)
        np.testing.assert_allclose(model.estimate(0).effect, (data[1:6:2] - data[:6:2]).mean(0))
        if asked[1:]:
            between = data[1:6:2].mean(0) - data[7::2].mean(0)
            np.testing.assert_allclose(model.estimate(1).effect, between)


def test_a_measurement_is_no_variance_group():
    with pytest.raises(fb.InputError, match="12 groups for 12 observations"):
        fb.fit(DATA, "group", table=TABLE, variance_groups="age")


def test_a_pattern_passes_over_headers_and_sidecars(write_maps, tmp_path):
    for i, file in enumerate(write_maps({f"s{i}.nii": 5 for i in range(4)})):
        nib.save(nib.load(file), tmp_path / f"pair{i}.img")
        file.with_suffix(".json").write_text("{}")
    for pattern in "s*", "pair*", "pair*.hdr":
        assert planted(tmp_path / pattern).df == 3
