import itertools

import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb
from fwerbayes.cli import main
from fwerbayes.io.matching import Matcher
from fwerbayes.io.observations import Inventory
from tests import naive

NUMBERS = range(1, 13)
# Sorted by group, so that position gives no effect. Patients have odd numbers and are 5 higher.
SORTED = np.array([*NUMBERS[1::2], *NUMBERS[::2]])
GROUPS = pd.DataFrame({"group": ["control"] * 6 + ["patient"] * 6})
IDS = [f"sub-{i:02d}" for i in SORTED]


def rows(files, **columns):
    data = Inventory(tuple(files), (1,) * len(files), None, on_disk=True)
    return Matcher(pd.DataFrame(columns), "the table", data, list(columns)).rows()[0].tolist()


def effect(model):
    return model.estimate(0).effect.mean()


def planted(*arguments, **options):
    model = fb.fit(*arguments, **options)
    assert effect(model) == pytest.approx(5, abs=0.2)
    return model


@pytest.fixture
def files(write_maps):
    return write_maps({f"sub-{i:02d}.nii": 5 * (i % 2) for i in NUMBERS})


@pytest.mark.parametrize(
    ("pattern", "ids"),
    [
        ("sub-{}_con.nii.gz", ["sub-1", "sub-2", "sub-10"]),
        ("sub-{:03d}_ses-1_con_0002.nii", [1, 2, 10]),
        ("/study1/{}/run2/cope1.nii.gz", ["01", "02", "10"]),
        ("con_0001_P{:02d}.img", ["p1", "p2", "p10"]),
        ("s{}con.nii", [1.0, 2.0, 10.0]),
        ("sub-NDARINV{}_stat-effect.nii", ["NDAR_INV1", "NDAR_INV2", "NDAR_INV10"]),
        ("sub-ADNI002S{:04d}.nii", ["002_S_0001", "002_S_0002", "002_S_0010"]),
        ("{0}_2024010{0}.nii", [1, 2, 10]),
        ("stats.s{}+tlrc.HEAD[1]", ["s1", "s2", "s10"]),
    ],
)
def test_rows_are_matched_by_id(pattern, ids):
    assert rows([pattern.format(i) for i in (1, 10, 2)], participant_id=ids) == [0, 2, 1]


def test_rows_without_images_are_allowed():
    assert rows(["sub-3.nii", "sub-1.nii"], id=[1, 2, 3]) == [2, 0]


def test_rows_are_matched_by_file():
    files = ["/data/b/cope.nii.gz", "/data/a/cope.nii.gz"]
    paths = {"t1": ["a/t1.nii", "b/t1.nii"], "con": ["a\\cope.nii", "b/cope.nii.gz"]}
    assert rows(files, subject=["x", "y"], **paths) == [1, 0]


@pytest.mark.parametrize(
    "table",
    [
        GROUPS.assign(patient_id=IDS, scans=[[1, 2]] * 12),
        GROUPS.assign(PTID=SORTED),
        GROUPS.assign(Proband=IDS),
        GROUPS.assign(code=SORTED),
        GROUPS.set_axis(IDS),
        GROUPS.set_axis(SORTED),
        GROUPS.assign(**{"Subject No": NUMBERS, "Subject ID": IDS}),
        GROUPS.assign(No=NUMBERS, ID=SORTED),
        GROUPS.assign(participant_id=IDS, rank=NUMBERS[::-1], twin=IDS[::-1]),
        GROUPS.assign(participant_id=SORTED).sample(frac=1, random_state=0),
    ],
    ids=range(10),
)
def test_ids_are_found_by_their_values(files, table, tmp_path):
    assert "by the column" in repr(planted(files, "group", table=table))
    table.to_csv(tmp_path / "table.csv")
    planted(files, "group", table=tmp_path / "table.csv")


def test_a_design_matrix_is_matched_by_its_ids(files):
    design = pd.DataFrame({"patient": SORTED % 2, "intercept": 1.0}, IDS)
    planted(files, design, "patient")
    assert planted(files, design.reset_index(names="subject_label"), [1, 0]).df == 10
    assert planted(files, design.assign(PTID=SORTED).reset_index(drop=True), [1, 0]).df == 10


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (GROUPS.assign(**{"Subject No": NUMBERS, "Subject ID": SORTED}), "Subject No.*Subject ID"),
        (GROUPS.assign(ID=NUMBERS, code=SORTED), "'ID'.*'code'"),
        (GROUPS.assign(ID=NUMBERS, code=[*IDS[:-1], "sub-l1"]), "sub-11.nii.*'sub-l1'"),
        (GROUPS.assign(code=[*SORTED[:-1], 111]), "sub-11.nii.*'111'"),
        (GROUPS.set_axis([*IDS[:-1], "sub-31"]), "sub-11.nii.*'sub-31'"),
        (GROUPS.assign(code=[f"K{i + 40}" for i in SORTED]), "'K42'.*match='position'"),
    ],
    ids=range(6),
)
def test_partial_or_conflicting_ids_are_refused(files, table, message):
    with pytest.raises(fb.InputError, match=message):
        fb.fit(files, "group", table=table)


def test_match_settles_it(files):
    table = GROUPS.assign(**{"Subject No": NUMBERS, "Subject ID": SORTED})
    planted(files, "group", table=table, match="Subject ID")
    assert "by position" in repr(model := fb.fit(files, "group", table=table, match="position"))
    assert abs(effect(model)) < 0.2
    with pytest.raises(fb.InputError, match="match='id' is neither a column"):
        fb.fit(files, "group", table=table, match="id")
    with pytest.raises(fb.InputError, match="needs files or ids"):
        fb.fit(np.eye(12), "group", table=table, match="Subject ID")


def test_a_covariate_is_never_taken_for_the_ids(files):
    table = pd.DataFrame({"odd": np.array(NUMBERS) % 2, "rank": SORTED})
    assert "by position" in repr(planted(files, "odd + rank", table=table))


@pytest.mark.parametrize(
    ("column", "sessions", "names"),
    [
        ("session", [1, 2], ["ses-02", "ses-01"]),
        ("visit", [1, 2], ["ses-2", "ses-1"]),
        ("when", ["pre", "post"], ["post", "pre"]),
        ("session_id", ["ses-1", "ses-2"], ["ses-2", "ses-1"]),
        ("time", [1, 2], ["t2", "t1"]),
        ("run", [1, 2], ["run2", "run1"]),
    ],
)
def test_sessions_are_matched(column, sessions, names):
    files = [f"sub-{i}_{name}.nii" for i in (2, 1) for name in names]
    crossed = {"condition": [2, 1, 1, 2], column: sessions * 2}
    assert rows(files, subject=[1, 1, 2, 2], **crossed) == [3, 2, 1, 0]


@pytest.mark.parametrize(
    ("names", "columns", "message"),
    [
        (["ses-post", "ses-pre"], {"session": [1, 2]}, "ses-post.*ses-pre.*session: '1', '2'"),
        (["ses-1", "ses-2"], {"session": [0, 1]}, "ses-1.*ses-2.*session: '0', '1'"),
        (["ses-1", "ses-2"], {"condition": [1, 2]}, "condition: '1', '2'"),
        (["ses-1", "ses-2"], {"time": [1, 2], "visit": [2, 1]}, "time.*visit"),
        (["t1", "t2"], {"treatment": [1, 2]}, "treatment: '1', '2'"),
        (["con_0001", "con_0002"], {"condition": [1, 2]}, "condition: '1', '2'"),
        (["BL", "FU"], {"when": ["baseline", "followup"]}, "BL.*'baseline'"),
    ],
)
def test_sessions_with_other_labels_are_refused(names, columns, message):
    files = [f"sub-{i}_{name}.nii" for i in (1, 2) for name in names]
    with pytest.raises(fb.InputError, match=message):
        rows(files, subject=[1, 1, 2, 2], **{name: values * 2 for name, values in columns.items()})


def test_groups_that_number_their_own_subjects():
    table = {"subject": [1, 2, 3] * 2, "group": ["patient"] * 3 + ["control"] * 3}
    for pattern in "{}/sub-{}.nii", "{}{:02d}.nii", "{}_{}/con_0001.nii", "{}s/sub-{}.nii":
        files = [pattern.format(g, i) for g in ("control", "patient") for i in (1, 2, 3)]
        assert rows(files, **table) == [3, 4, 5, 0, 1, 2]
    with pytest.raises(fb.InputError, match=r"HC/sub-1.*'patient', 'control'"):
        rows([f"{g}/sub-{i}.nii" for g in ("HC", "PD") for i in (1, 2, 3)], **table)


def test_groups_in_the_names_hold_over_position():
    files = [f"{group}_{i}.nii" for group in ("control", "patient") for i in "ab"]
    assert rows(files, group=["patient", "patient", "control", "control"]) == [2, 3, 0, 1]
    with pytest.raises(fb.InputError, match="unclear"):
        rows(files, group=["patient", "patient", "control", "control"], age=[30, 40, 50, 60])


@pytest.mark.parametrize(
    ("files", "columns", "message"),
    [
        (["sub-1.nii", "sub-3.nii"], {"id": [1, 2]}, "no row of its own for 'sub-3.nii'"),
        (["sub-1_a.nii", "sub-1_b.nii"], {"id": [1, 2]}, "no row of its own"),
        (["sub-1a.nii", "sub-2.nii", "sub-3.nii"], {"id": [1, 2, 3]}, "own for 'sub-1a.nii'"),
        (["a.nii", "b.nii"], {"id": [1, 2]}, "match='position'"),
        (["1_2.nii", "2_1.nii"], {"id": [1, 2]}, "no row of its own"),
        (["a1_b2.nii", "a2_b1.nii"], {"id": [1, 2]}, "more than one way"),
        (["a.nii", "b.nii"], {"file": ["a.nii", "c.nii"]}, "'b.nii'.*'c.nii'"),
        (["old/s1.nii", "new/s2.nii"], {"id": [1, 2], "age": ["new", "old"]}, "name says 'old'"),
        (["a.nii", "b.nii"], {"age": [1]}, "b.nii has none"),
        (["sub-1.nii", "sub-2.nii"], {"id": [1, 2, 2]}, "Several rows"),
        (
            ["sub-1.nii", "sub-2.nii"],
            {"subject": ["sub-1", "sub-2"], "file": ["sub-2.nii", "sub-1.nii"]},
            "more than one way",
        ),
        (["sub-1_ses-1.nii", "sub-1_ses-2.nii"], {"id": [1], "session": [1]}, "row of its own"),
    ],
)
def test_refusals(files, columns, message):
    with pytest.raises(fb.InputError, match=message):
        rows(files, **columns)


@pytest.mark.parametrize("pattern", ["sub-{}.nii", "s{}/con.nii", "con_{}_smooth.nii"])
def test_a_bare_matrix_is_refused_where_the_files_sort_in_two_ways(write_maps, tmp_path, pattern):
    files = write_maps({pattern.format(i): 5 * (i > 6) for i in NUMBERS})
    design = np.repeat(np.eye(2), 6, axis=0), [-1, 1]
    assert "by position" in repr(planted(files, *design))
    planted(tmp_path / pattern.format("*"), *design, match="position")
    for given in tmp_path / pattern.format("*"), sorted(map(str, files)):
        with pytest.raises(fb.InputError, match="by number or as text"):
            fb.fit(given, *design)
        assert fb.fit(given, np.ones(12)).df == 11


def scheme(model):
    return model.shuffles([0]).description


@pytest.mark.parametrize(
    "pattern",
    [
        "sub-{}_ses-{}.nii",
        "sub-{}_task-a_run-{}.nii",
        "P{}/run{}/cope1.nii",
        "s{}_visit{}.nii",
        "P{}_t{}.nii",
        "day{1}/m{0}.nii",
    ],
)
def test_file_names_make_subjects_the_units(write_maps, pattern):
    files = write_maps({pattern.format(*key): 0 for key in itertools.product(range(6), (1, 2))})
    model = fb.fit(files)
    assert model.exchangeability.subjects
    assert model.exchangeability.blocks.tolist() == np.repeat(range(6), 2).tolist()
    assert "of 6 subjects, by their names" in repr(model)
    assert not fb.fit(files, subjects="none").exchangeability.subjects
    assert not fb.fit(files[:2]).exchangeability.subjects


def test_scans_that_number_the_subjects_are_no_repeats(write_maps):
    files = write_maps({f"{g}/scan{i}.nii": 0 for g in "abc" for i in range(4)})
    assert not fb.fit(files).exchangeability.subjects


@pytest.mark.parametrize("pattern", ["sub-{}_ses-{}", "P{}_tp{}", "{}.v{}"])
def test_ids_of_scans_make_subjects_the_units(write_maps, pattern):
    scans = [pattern.format(*key) for key in itertools.product(range(6), (1, 2))]
    files, table = write_maps({f"{scan}.nii": 0 for scan in scans}), {"subject": scans}
    for model in (
        fb.fit(files, table=table),
        fb.fit(MEASURES, table=table),
        fb.fit(MEASURES.set_axis(scans)),
    ):
        assert model.exchangeability.blocks.tolist() == np.repeat(range(6), 2).tolist()


@pytest.mark.parametrize("header", ["COVID", "AMYLOID", "diagnosis_id"])
def test_a_group_is_not_taken_for_the_subjects(header):
    model = fb.fit(MEASURES, f"C({header})", table={header: [1, 2, 3] * 4})
    assert (model.df, model.exchangeability.subjects) == (9, False)


@pytest.mark.parametrize("pattern", ["{}s/sub-{}.nii", "{:.3}{}.nii", "{}s/{:c}.nii"])
def test_position_yields_to_groups_in_the_names(write_maps, pattern):
    groups = {"control": 0, "patient": 5}
    files = write_maps({pattern.format(g, i): groups[g] for g in groups for i in range(103, 109)})
    planted(files, "group", table=GROUPS)
    planted(files, "group", table=(table := GROUPS[::-1].reset_index(drop=True)))
    with pytest.raises(fb.InputError, match="unclear which rows"):
        fb.fit(files, "group + age", table=table.assign(age=SORTED))


def test_a_4d_image_for_each_group(tmp_path):
    for group, level in ("controls", 0), ("patients", 5):
        naive.image(0.1 * naive.smooth_noise(6) * (1 - level) + level).to_filename(
            tmp_path / f"{group}.nii"
        )
    planted(tmp_path / "*.nii", "group", table=GROUPS)
    with pytest.raises(fb.InputError, match="its name says 'control'"):
        fb.fit(tmp_path / "*.nii", "group", table=GROUPS[::-1])


def test_match_holds_over_a_group_in_the_names(write_maps):
    files = write_maps(
        {f"{'patients' if i < 7 else 'controls'}/sub-{i}.nii": 5 * (i % 2) for i in NUMBERS}
    )
    with pytest.raises(fb.InputError, match="give match='id'"):
        fb.fit(files, "group", table=GROUPS.assign(id=IDS))
    planted(files, "group", table=GROUPS.assign(id=IDS), match="id")


def test_named_weights_go_by_their_names(files, tmp_path):
    design = pd.DataFrame({"control": 1 - SORTED % 2, "patient": SORTED % 2}, IDS)
    (tmp_path / "c.csv").write_text("Patient,Control\n1,-1\n")
    planted(files, design, pd.Series({"patient": 1, "control": -1}))
    planted(files, design, tmp_path / "c.csv")
    with pytest.raises(fb.InputError, match="but the design's columns are"):
        fb.fit(files, "group", tmp_path / "c.csv", table=GROUPS.assign(id=IDS))


@pytest.mark.parametrize("header", ["patient_id", "PTID", "Subject Code", "mouse", "child_id"])
def test_any_id_column_makes_subjects_the_units(header):
    table = pd.DataFrame(
        {"id": range(12), header: np.repeat([*"abcdef"], 2), "site_id": [1, 2, 3] * 4}
    )
    data = np.random.default_rng(0).normal(size=(12, 3))
    expected = np.repeat(range(6), 2).tolist()
    for options in (
        {"table": table},
        {"table": table.set_index(header)},
        {"table": table.rename(columns={header: "who"}), "subjects": "who"},
        {"subjects": list(table[header])},
    ):
        assert fb.fit(data, **options).exchangeability.blocks.tolist() == expected


def test_a_column_given_as_subjects_is_their_term():
    table = pd.DataFrame({"who": np.repeat(range(6), 2), "time": ["a", "b"] * 6})
    model = fb.fit(np.eye(12) + np.eye(12, k=1), "time + who", table=table, subjects="who")
    assert (model.contrast_names, model.df) == (("time",), 5)


@pytest.mark.parametrize(
    ("formula", "contrast"), [("time * id", "time"), ("time * id", "b - a"), ("g + g:id", "g")]
)
def test_an_effect_that_is_fitted_for_each_subject_is_refused(formula, contrast):
    table = {"id": np.repeat(range(3), 4), "time": [*"ab"] * 6, "g": np.repeat([*"xxy"], 4)}
    with pytest.raises(fb.InputError, match="no variation between subjects"):
        fb.fit(MEASURES, formula, contrast, table=table)
    assert fb.fit(MEASURES, "age + time * id", "age", table=table | {"age": SORTED}).df == 5


def test_a_subjects_sessions_and_runs_share_a_row(write_maps):
    names = itertools.product(NUMBERS, ("a", "b"), (1, 2))
    files = write_maps({f"sub-{i:02d}/ses-{s}/run-{r}.nii": 5 * (i % 2) for i, s, r in names})
    model = planted(files, "group", table=GROUPS.assign(participant_id=IDS, ses=[1, 2, 3] * 4))
    assert model.exchangeability.blocks.max() == 11


def test_dropping_equals_leaving_out(files, tmp_path):
    table = GROUPS.assign(participant_id=IDS, age=[np.nan, *range(31, 42)], note=None)[:-1]
    values = np.full((4, 4, 3), np.nan, np.float32)
    naive.image(values, np.eye(4)).to_filename(files[1])
    model = fb.fit(files, "group + age", table=table, missing="drop")
    expected = fb.fit([files[0], *files[2:10], files[11]], "group + age", table=table)
    np.testing.assert_array_equal(model.estimate(0).stat, expected.estimate(0).stat)
    assert f"'{files[1]}', '{files[10]}'" in repr(model)
    table.to_csv(tmp_path / "t.csv", index=False)
    words = [
        *files,
        "--table",
        tmp_path / "t.csv",
        "--formula",
        "group + age",
        "-o",
        tmp_path / "o",
    ]
    words += ["--missing", "drop", "--match", "participant_id", "--subjects", "participant_id"]
    with pytest.raises(SystemExit, match="0"):
        main(["permute", "-n", "20", *map(str, words)])
    assert "Left out, for lack of a row or a value of age (2)" in str(fb.load(tmp_path / "o"))


def test_dropping_from_arrays_and_4d_images():
    volumes, design = naive.smooth_noise(8), np.column_stack([np.ones(8), np.arange(8.0) ** 2])
    keep = np.arange(8) != 3
    design[3, 1] = np.nan
    expected = naive.ols(volumes.reshape(-1, 8).T[keep], design[keep], [0, 1])
    for data in naive.image(volumes), volumes.reshape(-1, 8).T:
        found = fb.fit(data, design, [0, 1], missing="drop").estimate(0).stat
        np.testing.assert_allclose(found, expected)


def test_the_pairing_reaches_the_fit_and_is_saved(tmp_path):
    ids, volumes = [1, 2, 10, 11, 20], naive.smooth_noise(5)
    for position, number in enumerate(ids):
        naive.image(volumes[..., position]).to_filename(tmp_path / f"sub-{number}.nii")
    table = pd.DataFrame({"participant_id": ids, "age": [3, 1, 4, 1, 5], "site": [*"aabbb"]})
    files = sorted(tmp_path.glob("*.nii"))
    model = fb.fit(files, "age", table=table, blocks=table.site)
    expected = fb.fit(naive.image(volumes), "age", table=table)
    np.testing.assert_allclose(model.estimate(0).stat, expected.estimate(0).stat)
    assert model.exchangeability.blocks.tolist() == [0, 1, 1, 0, 1]
    saved = fb.load(fb.permute(model).save(tmp_path / "out"))
    assert saved.dataset["observation"].values[1] == f"10 ({files[1]})"
    with pytest.raises(fb.InputError, match="different orders"):
        fb.fit(files, "age", table=table, blocks=[*"aabbb"])


def test_rows_without_data_do_not_turn_numbers_into_groups(tmp_path):
    (tmp_path / "t.csv").write_text("id,dose\nunit,mg\na,1\nb,2\nc,3\nd,1\n")
    data = pd.DataFrame({"id": [*"abcd"], "volume": [3.1, 1.0, 2.2, 3.9]})
    assert fb.fit(data, "dose", table=tmp_path / "t.csv").estimate(0).kind == "t"


MEASURES = pd.DataFrame(np.random.default_rng(0).normal(0, 0.2, (12, 3)), columns=[*"xyz"]).add(
    5 * (np.array(NUMBERS) % 2), axis=0
)


@pytest.mark.parametrize(
    ("data", "table"),
    [
        (MEASURES.assign(subject=sorted(IDS)), GROUPS.assign(PTID=IDS)),
        (MEASURES.set_axis(sorted(IDS)), GROUPS.set_axis(IDS)),
        (MEASURES.assign(RID=NUMBERS), GROUPS.assign(code=SORTED)),
        (
            MEASURES.set_axis(pd.Index(np.array(NUMBERS) ** 3, name="code")).reset_index(),
            GROUPS.assign(id=SORTED**3),
        ),
        (MEASURES.set_axis(np.array(NUMBERS) + 100), GROUPS.assign(participant_id=SORTED + 100)),
        (MEASURES.assign(code=np.array(NUMBERS) ** 3), GROUPS.assign(code=SORTED**3)),
        (MEASURES.assign(Nr=NUMBERS), GROUPS.assign(Nr=SORTED)),
        (MEASURES.assign(Proband=NUMBERS), GROUPS.assign(Proband=SORTED)),
    ],
    ids=range(8),
)
def test_a_data_table_is_matched_by_id(data, table):
    assert planted(data, "group", table=table).study.space.element_labels().tolist() == [*"xyz"]


def test_repeated_rows_of_a_data_table():
    keys = pd.DataFrame({"subject": np.repeat(range(6), 2), "session": ["post", "pre"] * 6})
    table = keys.iloc[::-1].reset_index(drop=True)
    planted(MEASURES.join(keys), "session + subject", "post - pre", table=table)
    planted(MEASURES.join(keys.subject), "session + subject", "post - pre", table=keys)
    with pytest.raises(fb.InputError, match="unclear which rows"):
        fb.fit(MEASURES.join(keys.subject), "session + subject", table=table)
    with pytest.raises(fb.InputError, match="index"):
        fb.fit(MEASURES, "group", table=GROUPS.set_axis(SORTED - 1))
