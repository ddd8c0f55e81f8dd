import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import fwerbayes as fb
from tests import naive

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "participant_id": [f"sub-{i:02d}" for i in range(1, 25)],
        "group": ["control"] * 7 + ["mild"] * 8 + ["severe"] * 9,
        "sex": rng.permutation(["F"] * 15 + ["M"] * 9),
        "age": rng.uniform(20, 70, 24).round(1),
        "smoker": rng.integers(0, 2, 24),
    }
)
DATA = rng.normal(1, 1, (24, 6))


def fit(formula, contrasts=None, table=TABLE, **options):
    return fb.fit(DATA, formula, contrasts, table=table, **options)


def oracle(formula):
    return smf.ols(
        f"y ~ {formula}", TABLE.assign(y=DATA[:, 0], centred=TABLE.age - TABLE.age.mean())
    ).fit()


def scheme(model, shuffle="auto"):
    return model.shuffles(range(len(model.contrast_names)), shuffle).description


@pytest.mark.parametrize(
    ("formula", "contrast", "theirs", "hypothesis"),
    [
        ("group + age", "group[T.mild]", "group + age", "group[T.mild]"),
        ("group + age", "severe - mild", "group + age", "group[T.severe] - group[T.mild]"),
        ("group + age", "mild < severe", "group + age", "group[T.severe] - group[T.mild]"),
        (
            "group + age",
            "(mild + severe) / 2 > control",
            "group + age",
            "group[T.severe] + group[T.mild]",
        ),
        ("group + age", "control", "group + centred", "Intercept"),
        ("0 + group + age", "group[mild]", "0 + group + centred", "group[mild]"),
        ("sex * age", "sex", "sex * centred", "sex[T.M]"),
        ("sex * age", "age:sex", "sex * age", "sex[T.M]:age"),
        ("0 + sex + sex:age", "sex[M]:age - sex[F]:age", "sex * age", "sex[T.M]:age"),
        ("smoker * age", "age", "smoker * age", "age + 0.5 * smoker:age"),
        ("~ log(age) + sex", "log(age)", "np.log(age) + sex", "np.log(age)"),
        ("sex + age", "0 0 -2", "sex + age", "-age"),
    ],
)
def test_t_equals_statsmodels(formula, contrast, theirs, hypothesis):
    estimate, expected = fit(formula, contrast).estimate(0), oracle(theirs)
    assert estimate.stat[0] == pytest.approx(expected.t_test(hypothesis).tvalue.item())
    assert estimate.df == (expected.df_resid,)
    np.testing.assert_allclose(estimate.effect / estimate.standard_error, estimate.stat)


@pytest.mark.parametrize(
    "contrast",
    ["group", "mild = control, severe = control", [[0, 1, 0, 0], [0, 0, 1, 0], [0, 1, -1, 0]]],
)
def test_f_equals_statsmodels(contrast):
    estimate = fit("group + age", contrast).estimate(0)
    expected = oracle("group + age").f_test("group[T.mild], group[T.severe]")
    assert (estimate.kind, estimate.df) == ("F", (2, 20))
    assert estimate.stat[0] == pytest.approx(expected.fvalue)


@pytest.mark.parametrize("formula", ["age", "log(age)", "sex", "sex * age + group", "smoker"])
def test_the_mean_is_the_groups_mean_and_is_flipped(formula):
    model = fit(formula, "Intercept")
    np.testing.assert_allclose(model.estimate(0).effect, DATA.mean(axis=0))
    assert scheme(model) == "sign flips"
    assert scheme(fit(formula)) == "permutations"


def test_a_roughly_centred_matrix_is_used_as_it_is():
    design = np.column_stack([(TABLE.age - TABLE.age.mean()).round(2), np.ones(24)])
    model = fb.fit(DATA, design, [0, 1])
    np.testing.assert_allclose(model.estimate(0).stat, naive.ols(DATA, design, [0, 1]))
    assert scheme(model) == "sign flips"


@pytest.mark.parametrize(
    ("column", "term"),
    [
        ("age.years", "age.years"),
        ("Age (y)", "`Age (y)`"),
        ("my age", "log(`my age`)"),
        ("âge", "âge"),
        ("class", "class"),
    ],
)
def test_awkward_column_names(column, term):
    model = fit(f"sex + {term}", table=TABLE.rename(columns={"age": column}))
    expected = fit("sex + log(age)" if "log" in term else "sex + age")
    np.testing.assert_allclose(model.estimate(1).stat, expected.estimate(1).stat)


@pytest.mark.parametrize(
    "term", ["poly(age, 1)", "center(age)", "scale(age)", "I(age / 10)", "{age - age.mean()}"]
)
def test_transforms(term):
    np.testing.assert_allclose(fit(term).estimate(0).stat, fit("age").estimate(0).stat)


def test_splines():
    assert fit("bs(age, df=4) + sex").estimate(0).df == (4, 18)


def test_center_false():
    assert fit("sex * age", "sex", center=False).estimate(0).stat[0] == pytest.approx(
        oracle("sex * age").tvalues["sex[T.M]"]
    )


def test_names_and_descriptions():
    assert fit("group + age").contrast_names == ("group", "age")
    assert fit("group", "pairwise(group)").contrast_names == (
        "mild - control",
        "severe - control",
        "severe - mild",
    )
    assert fit("age", [[0, 1], "age", {"down": [0, -1]}, [1, 0]]).contrast_names == (
        "c1",
        "age",
        "down",
        "c4",
    )
    assert fit("sex * age", "sex").estimate(0).description == "sex M minus F, at the mean of age"
    assert (
        fit("sex * age", "age").estimate(0).description
        == "the change per unit of age, averaged over sex"
    )


def test_pairwise_equals_differences_of_means():
    model, means = fit("group", "pairwise(group)"), pd.DataFrame(DATA).groupby(TABLE.group).mean()
    np.testing.assert_allclose(model.estimate(2).effect, means.loc["severe"] - means.loc["mild"])


def test_rank_deficient_designs():
    design = np.column_stack([np.ones(24), pd.get_dummies(TABLE.sex), np.zeros(24)]).astype(float)
    expected = stats.ttest_ind(DATA[TABLE.sex == "F"], DATA[TABLE.sex == "M"]).statistic
    np.testing.assert_allclose(fb.fit(DATA, design, [0, 1, -1, 0]).estimate(0).stat, expected)
    for contrast in ([0, 1, 0, 0], [0, 0, 0, 1]):
        with pytest.raises(fb.InputError, match="cannot be estimated"):
            fb.fit(DATA, design, contrast)
    with pytest.raises(fb.InputError, match="no degrees of freedom"):
        fb.fit(DATA, np.eye(24), np.eye(24)[0])


def test_covariates_of_any_scale():
    design = np.column_stack([np.ones(24), TABLE.age * 1e9, TABLE.smoker * 1e-9])
    assert fb.fit(DATA, design, [0, 0, 1]).estimate(0).stat[0] == pytest.approx(
        oracle("age + smoker").tvalues["smoker"]
    )


def changed(column, value):
    table = TABLE.astype({column: object})
    table.loc[4, column] = value
    return table


@pytest.mark.parametrize(
    ("formula", "contrast", "table", "message"),
    [
        ("age", None, changed("age", np.nan), "'age' has no value for 'sub-05'"),
        ("age", None, changed("age", "n/a"), "'age' has no value for 'sub-05'"),
        ("Q('age')", None, changed("age", np.nan), "'age' has no value for 'sub-05'"),
        ("age", None, changed("age", "89+"), "'89\\+' for sub-05"),
        ("age", None, TABLE.assign(age=[f"{age} y" for age in TABLE.age]), "looks like numbers"),
        ("log(age)", None, changed("age", 0), "not a finite number for 'sub-05'"),
        ("sex", None, changed("sex", "m"), "differ only in case"),
        ("C(group, levels=['mild', 'severe'])", None, TABLE, "control|sub-01"),
        ("age", None, TABLE[:-1], "23 rows, but the data have 24"),
        ("agee", None, TABLE, "agee.*'age'"),
        ("age +", None, TABLE, "Cannot use the formula"),
        ("age ~ sex", None, TABLE, "right-hand side"),
        ("age", "agee", TABLE, "Cannot understand the contrast 'agee'.*'age'"),
        ("age", "age * age", TABLE, "Cannot understand"),
        ("age", "age + 1", TABLE, "Cannot understand"),
        ("age", "(" * 5000 + "age" + ")" * 5000, TABLE, "Cannot understand"),
        ("age", [1], TABLE, "each of the design's 2 columns"),
        ("age", [0, 0], TABLE, "all zeros"),
        ("age", "pairwise(age)", TABLE, "needs a factor"),
        ("sex", None, TABLE.assign(sex="F"), "only one value"),
        ("age", None, None, "give its table"),
    ],
    ids=range(21),
)
def test_refusals(formula, contrast, table, message):
    with pytest.raises(fb.InputError, match=message):
        fit(formula, contrast, table)


def test_a_missing_value_in_an_unused_column_is_no_fault():
    assert fit("sex", table=changed("age", np.nan)).df == 22


SESSIONS = pd.DataFrame(
    {
        "subject": np.repeat(range(12), 2),
        "session": ["pre", "post"] * 12,
        "group": np.repeat(["a", "b"], 12),
    }
)


def test_repeated_subjects_are_never_shuffled_freely():
    paired = fit("session + subject", table=SESSIONS)
    assert paired.contrast_names == ("session",)
    np.testing.assert_allclose(
        paired.estimate(0).stat, stats.ttest_rel(DATA[::2], DATA[1::2]).statistic
    )
    assert scheme(paired) == "permutations within subjects"
    assert paired.shuffles([0]).scheme.n_distinct == 2**12
    assert paired.shuffled([0], paired.shuffles([0]))[0].products.n_directions == 1
    assert scheme(fit("session + group", "group", SESSIONS)) == "permutations of whole subjects"
    assert scheme(fit("session + group", table=SESSIONS)) == "sign flips of whole subjects"
    assert scheme(fit(None, table=SESSIONS)) == "sign flips of whole subjects"
    unequal = fb.fit(DATA[1:], "group", table=SESSIONS[1:])
    assert scheme(unequal) == "sign flips of whole subjects"
    mean = fit("session + subject", "mean", SESSIONS)
    assert scheme(mean) == "sign flips of whole subjects"
    expected = stats.ttest_1samp(DATA[::2] + DATA[1::2], 0).statistic
    np.testing.assert_allclose(mean.estimate(0).stat, expected)


def test_blocks_never_split_a_subject():
    table = SESSIONS.assign(site=SESSIONS.subject % 2)
    shuffling = fit("session + group", "group", table, blocks="site").shuffles([0])
    assert shuffling.description == "permutations of whole subjects within blocks"
    assert shuffling.scheme.n_distinct == 20 * 20
    assert (
        scheme(fit("session + subject", table=table, blocks="site"))
        == "permutations within subjects"
    )


def test_whole_subjects_are_aligned_whatever_the_order_of_rows():
    order = np.random.default_rng(1).permutation(24)
    results = [
        fb.permute(fb.fit(DATA[rows], "session + group", "group", table=SESSIONS.iloc[rows]))
        for rows in (np.arange(24), order)
    ]
    assert results[0].dataset.sizes["resample"] == 924
    np.testing.assert_array_equal(*(result.values("p_fwe_voxel") for result in results))


def test_between_subject_contrasts_are_averaged_for_parametric_inference():
    model, position = fit("session + group", "group", SESSIONS).independent(0)
    means = (DATA[::2] + DATA[1::2]) / 2
    np.testing.assert_allclose(
        model.estimate(position).stat, stats.ttest_ind(means[6:], means[:6]).statistic, atol=1e-6
    )


def test_blocks():
    sites = np.tile([1, 2, 3], 8)
    assert scheme(fit("age", blocks=sites)) == "permutations within blocks"
    assert scheme(fit("age", blocks="sex")) == "permutations within blocks"
    assert scheme(fit("age", blocks=sites, whole_blocks=True)) == "permutations of whole blocks"
    assert scheme(fit(None, blocks=sites, whole_blocks=False)) == "sign flips"
    with pytest.raises(fb.InputError, match="whole_blocks=True"):
        scheme(fit("sex", blocks="sex", whole_blocks=False))
    with pytest.raises(fb.InputError, match="shuffle='flip'"):
        scheme(fit(None), "permute")
    with pytest.raises(fb.InputError, match="23 rows"):
        fit("age", blocks=sites[1:])


def test_vest_files(reference):
    folder = reference / "neuro/formats"
    data = np.random.default_rng(0).normal(size=(135, 3))
    model = fb.fit(
        data, folder / "handwritten_vest/design.mat", folder / "handwritten_vest/design.con"
    )
    assert model.contrast_names == ("group1 > group2", "group1 < group2")
    np.testing.assert_allclose(
        model.estimate(0).stat, naive.ols(data, model.study.design.to_numpy(), [1, -1, 0])
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("/NumWaves 2\n/NumPoints 3\n/Matrix\n1 0\n0 1\n", "4 numbers after /Matrix"),
        ("/NumWaves 1\n/Matrix\n1,5\n", "'1,5'"),
        ("/NumWaves two\n/Matrix\n1\n", "whole number"),
        ("/NumWaves 1\n1\n", "no /Matrix"),
    ],
)
def test_bad_vest_files(tmp_path, text, message):
    (tmp_path / "design.mat").write_text(text)
    with pytest.raises(fb.InputError, match=f"design.mat.*{message}"):
        fb.fit(DATA, tmp_path / "design.mat")


@pytest.mark.parametrize(
    "save",
    [
        lambda t: t.to_csv(sep="\t", index=False),
        lambda t: t.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n"),
        lambda t: t.to_csv(sep="\t", decimal=",", index=False),
        lambda t: "\ufeff" + t.to_csv(index=False).replace("\n", "\n\n") + ",,,,\n",
        lambda t: "My study\n" + t.to_csv(index=False).replace(",", ", "),
        lambda t: t.to_csv(quoting=1),
        lambda t: t.to_string(index=False),
    ],
)
def test_tables_as_people_save_them(tmp_path, save):
    (tmp_path / "t.csv").write_bytes(save(TABLE).encode())
    found, clean = fit("group + age", table=tmp_path / "t.csv"), fit("group + age")
    pd.testing.assert_frame_equal(found.study.design, clean.study.design)


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE.to_csv(), encoding="utf-16")
    with pytest.raises(fb.InputError, match=r"t\.csv is not UTF-8"):
        fit("age", table=tmp_path / "t.csv")
