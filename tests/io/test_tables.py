import contextlib

import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "participant_id": [f"sub-{i:02d}" for i in range(1, 25)],
        "group": ["control", "patient"] * 12,
        "sex": rng.integers(1, 3, 24),
        "age": rng.integers(20, 70, 24),
    }
)
DATA = rng.normal(size=(24, 3)).round(3)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def labels(data, **options):
    model = fb.fit(data, **options)
    np.testing.assert_allclose(model.estimate(0).effect, DATA.mean(axis=0))
    return model.study.space.element_labels().tolist()


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ([1001, 1002, 1003], DATA),
        ([17, 53, 10], DATA),
        ([0.5, 1.0, 1.5], DATA),
        ([17, 53, 10], (4000 + 100 * DATA).astype(int)),
    ],
)
def test_numbers_in_a_header_are_no_subject(saved, header, values):
    with pytest.raises(fb.InputError, match=rf"first row of .*t\.csv, '{header[0]}'"):
        fb.fit(saved(pd.DataFrame(values, columns=header).to_csv(index=False)))


def test_bare_matrices_and_numbered_regions_are_read(saved):
    assert labels(saved(pd.DataFrame(DATA).to_csv(index=False, header=False))) == [0, 1, 2]
    named = pd.DataFrame(DATA, TABLE.participant_id, [1001, 1002, 1003])
    assert labels(saved(named.to_csv())) == ["1001", "1002", "1003"]
    with pytest.raises(fb.InputError, match="names the columns"):
        fb.fit(saved(named.to_csv(header=False)))


@pytest.mark.parametrize(
    ("header", "values"),
    [
        *[(header, range(1, 25)) for header in ("", "Unnamed: 0", "X", "...1", "No")],
        ("Unnamed: 0", rng.permutation(90)[:24]),
        ("eid", rng.permutation(90)[:24] * 1009),
        ("scan_code", TABLE.participant_id),
    ],
)
def test_row_numbers_and_ids_are_no_measures(saved, header, values):
    frame = pd.DataFrame(DATA, columns=[*"abc"])
    frame.insert(0, header, list(values))
    assert labels(saved(frame.to_csv(index=False))) == [*"abc"]
    assert labels(frame) == [*"abc"]


def test_whole_numbers_may_be_measures():
    frame = pd.DataFrame(
        {"X": DATA[:, 0], "SUB": DATA[:, 1], "icv": rng.integers(1_200_000, 1_800_000, 24)}
    )
    assert fb.fit(frame).study.space.n_elements == 3
    assert fb.fit(frame[["icv", "X"]], "age", table=TABLE).study.space.n_elements == 2


def test_row_numbers_are_no_regressor(saved):
    design = pd.DataFrame({"one": 1, "age": TABLE.age}).to_csv()
    assert fb.fit(DATA, saved(design), [0, 1]).df == 22


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("age", -999, "'-999' for sub-05.*I\\(age\\)"),
        ("age", 999, "'999' for sub-05"),
        ("age", -1, "'-1' for sub-05"),
        ("sex", 99, "'99' for sub-05"),
        ("age", "#VALUE!", "'#VALUE!' for sub-05"),
        ("group", "#DIV/0!", "'#DIV/0!' for sub-05"),
        ("group", "?", "'\\?' for sub-05"),
        ("group", "--", "'--' for sub-05"),
        ("group", "control.", "'control.' for sub-05"),
        ("group", "controls", "'controls' for sub-05.*means 'control'"),
        ("group", "contorl", "'contorl' for sub-05"),
        ("group", "unknown", "'unknown' for sub-05"),
    ],
)
def test_cells_that_are_no_values(saved, column, value, message):
    table = TABLE.astype({column: object})
    table.loc[4, column] = value
    for given in table, saved(table.to_csv(index=False)):
        with pytest.raises(fb.InputError, match=f"'{column}' holds {message}"):
            fb.fit(DATA, "group + age + sex", table=given)


def test_such_cells_are_refused_wherever_they_are_used():
    with pytest.raises(fb.InputError, match=r"'a\.'"):
        fb.fit(DATA, variance_groups=["a"] * 11 + ["a."] + ["b"] * 12)
    with pytest.raises(fb.InputError, match="'-9999' for row 3"):
        fb.fit(DATA, np.c_[np.ones(24), TABLE.age.mask(TABLE.index == 2, -9999)], [0, 1])
    with pytest.raises(fb.InputError, match=r"'b' holds -999\.0 in row 3"):
        fb.fit(pd.DataFrame({"a": DATA[:, 0], "b": np.where(TABLE.index == 2, -999, DATA[:, 1])}))


@pytest.mark.parametrize(
    ("formula", "values"),
    [
        ("x", [99, *range(60, 83)]),
        ("x", [-1, 1] * 12),
        ("x", [-1, 0, 1, 2] * 6),
        ("x", [999, *range(400, 1550, 50)]),
        ("I(x)", [999, *range(23)]),
        ("x", ["APOE4+", "APOE4-"] * 12),
        ("x", ["+", "-"] * 12),
        ("x", ["female", *["male"] * 23]),
        ("x", ["None", "Mild"] * 12),
        ("C(x)", ["unknown", "left", "right"] * 8),
    ],
)
def test_values_that_only_look_odd(formula, values):
    assert fb.fit(DATA, formula, table={"x": values}).df >= 21


def sites(codes, offsets, n_elements, seed=0):
    site = np.resize(np.arange(len(codes)), 36)
    table = pd.DataFrame({"site": np.array(codes)[site], "group": np.repeat(["a", "b"], 18)})
    noise = np.random.default_rng(seed).normal(size=(36, n_elements))
    return noise + np.array(offsets)[site, None], table


@pytest.mark.parametrize(
    ("codes", "offsets", "n_elements"),
    [
        ([1, 2, 3], [0, 0.7, 0], 500),
        ([101, 205, 310, 400], [0, 1, -1, 0], 20),
        ([0, 1, 2], [0, 3, 1], 1),
    ],
)
def test_codes_that_act_as_a_factor(codes, offsets, n_elements):
    data, table = sites(codes, offsets, n_elements)
    for contrast in "group", None:
        with pytest.raises(fb.InputError, match=r"C\(site\).*I\(site\)"):
            fb.fit(data, "group + site", contrast, table=table)
    assert fb.fit(data, "group + I(site)", table=table).df == 33
    assert fb.fit(data, "group + site", "site", table=table).df == 33
    assert fb.fit(data, "group + C(site)", table=table).df == 35 - len(codes)


def test_codes_that_act_as_a_factor_in_one_region():
    data, table = sites([1, 2, 3], [0, 0, 0], 400)
    data[table.site == 2, :10] += 6
    with pytest.raises(fb.InputError, match=r"C\(site\)"):
        fb.fit(data, "group + site", "group", table=table)


@pytest.mark.parametrize("formula", ["time + scanner", "time + scanner + subject"])
def test_codes_that_change_within_subjects(formula):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"subject": np.repeat(range(20), 2), "time": ["a", "b"] * 20})
    table["scanner"] = rng.integers(1, 4, 40)
    data, scanner = rng.normal(size=(40, 30)), table[["scanner"]].to_numpy()
    data += 5 * rng.normal(size=(20, 30))[table.subject]
    assert fb.fit(data + 4 * scanner, formula, "time", table=table).contrast_names == ("time",)
    with pytest.raises(fb.InputError, match=r"C\(scanner\)"):
        fb.fit(data + 4 * (scanner == 2), formula, "time", table=table)


@pytest.mark.parametrize(
    ("cells", "refused"),
    [
        (["control"] * 5 + ["contrel"] + ["patient"] * 6, True),
        (["male"] * 5 + ["M"] + ["female"] * 6, True),
        (["centreA"] * 5 + ["centreB"] + ["centreC"] * 6, False),
        (["WT", "+/-", "-/-"] * 4, False),
        ([*range(0, 66, 6), -99], True),
        ([*range(20, 64, 4), -77], True),
        ([*range(0, 66, 6), -1], False),
    ],
    ids=range(7),
)
def test_slips_are_told_from_values(cells, refused):
    data = np.random.default_rng(0).normal(size=(12, 3))
    with pytest.raises(fb.InputError, match="holds") if refused else contextlib.nullcontext():
        assert fb.fit(data, "x", table={"x": cells}).contrast_names == ("x",)


@pytest.mark.parametrize(
    ("header", "start"), [('"a"\t"b"', '"{}"\t'), (",Unnamed: 0,a,b", "{0},{0},")]
)
def test_row_numbers_as_r_and_pandas_leave_them(tmp_path, header, start):
    rows = [start.format(i) + f"{i**0.5}{start[-1]}{i**1.5}" for i in range(1, 9)]
    (tmp_path / "t.txt").write_text("\n".join([header, *rows]))
    assert fb.fit(tmp_path / "t.txt").study.space.element_labels().tolist() == ["a", "b"]


def test_one_numbered_region_is_no_subject(tmp_path):
    (tmp_path / "t.csv").write_text("1001\n2.5\n2.1\n2.8\n2.4\n")
    with pytest.raises(fb.InputError, match="could name the columns"):
        fb.fit(tmp_path / "t.csv")


@pytest.mark.parametrize("n_elements", [1, 300])
def test_codes_that_act_as_a_slope(n_elements):
    for seed in range(5):
        data, table = sites([1, 2, 3], [0, 2, 4], n_elements, seed)
        shared = 3 * np.random.default_rng(seed + 9).normal(size=(36, 1))
        assert fb.fit(data + shared, "group + site", table=table).df == 33


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\t", "\t\t"),
        lambda text: text.replace("control\t", "control\t\t").replace("id\t", "id\t\t\t"),
        lambda text: text.replace("\t", " \t\t ").replace("\n", "\t\n"),
    ],
)
def test_columns_aligned_with_tabs(saved, save):
    path = saved(save(TABLE.to_csv(sep="\t", index=False)), "t.txt")
    found, clean = (fb.fit(DATA, "group + age", table=table) for table in (path, TABLE))
    pd.testing.assert_frame_equal(found.study.design, clean.study.design)


def test_an_empty_cell_is_not_taken_for_alignment(saved):
    text = TABLE.assign(sex=TABLE.sex.mask(TABLE.index == 3)).to_csv(sep="\t", index=False)
    assert fb.fit(DATA, "age", table=saved(text)).df == 22
    with pytest.raises(fb.InputError, match="'sex' has no value for 'sub-04'"):
        fb.fit(DATA, "sex", table=saved(text))


@pytest.mark.parametrize("name", ["g.fsgd", "g.txt"])
def test_an_fsgd_file_is_named(saved, name):
    path = saved("GroupDescriptorFile 1\nClass a\nVariables age iq\nInput s1 a 30 90\n", name)
    for options in {"design": path}, {"design": "age", "table": path}:
        with pytest.raises(fb.InputError, match=r"FSGD.*'group \* \(age \+ iq\)'"):
            fb.fit(DATA, **options)


def test_palms_f_tests(saved):
    design, t = np.resize(np.eye(3), (24, 3)), saved("1,-1,0\n0,1,-1\n", "con.csv")
    expected = fb.fit(DATA, design, [[1, -1, 0], [0, 1, -1]]).estimate(0).stat
    for text in "1,1\n", "1 1\n1 0\n":
        model = fb.fit(DATA, design, [t, saved(text, "f.csv")])
        np.testing.assert_allclose(model.estimate(2).stat, expected)
    with pytest.raises(fb.InputError, match=r"f\.csv could hold t contrasts"):
        fb.fit(DATA, design, [t, "1 0 -1", saved("1,1,0\n", "f.csv")])


@pytest.mark.parametrize("formula", ["{crossed}", "({summed}) ** 22", "({summed}) ** 5"])
def test_too_many_crossed_factors_are_refused_at_once(formula):
    table = pd.DataFrame(rng.choice(["a", "b"], (24, 22))).add_prefix("f")
    with pytest.raises(fb.InputError, match="limit is 1,024"):
        fb.fit(DATA, formula.format(crossed="*".join(table), summed="+".join(table)), table=table)


def test_too_many_observations_are_refused_at_once():
    for data in np.zeros((200_001, 2)), pd.DataFrame(np.zeros(200_001)), ["a.nii"] * 200_001:
        with pytest.raises(fb.InputError, match="200,001 observations, and the limit is 200,000"):
            fb.fit(data)
