import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm

import fwerbayes as fb
from fwerbayes.design.contrasts import read_contrasts
from fwerbayes.design.formulas import formula_design
from fwerbayes.io.data import open_observations
from fwerbayes.io.rows import Rows, Table

rng = np.random.default_rng(0)
N = 90
TABLE = pd.DataFrame(
    {
        "a": rng.choice([*"pqr"], N, p=(0.5, 0.3, 0.2)),
        "b": rng.choice([*"uv"], N, p=(0.6, 0.4)),
        "c": rng.choice([*"xyz"], N),
        "age": rng.uniform(20, 70, N),
    }
)
DATA = rng.normal(size=(N, 2))
VISITS = pd.DataFrame(
    {
        "participant_id": np.repeat([f"sub-{i}" for i in range(30)], 3),
        "time": ["t1", "t2", "t3"] * 30,
        "group": np.repeat(["a", "b"], (36, 54)),
        "age": np.repeat(rng.uniform(20, 70, 30), 3),
    }
)


@pytest.mark.parametrize(
    "formula", ["a * b", "b * a * age", "c * a + b * c", "a + c + b + a:c + c:b + b:a + b:c:a"]
)
@pytest.mark.parametrize("coding", ["a", "C(a, Helmert)"])
def test_terms_equal_type_iii_sums_of_squares(formula, coding):
    summed = "".join(f"C({c}, Sum)" if c in "abc" else c for c in formula.replace("age", "w"))
    table = TABLE.assign(y=DATA[:, 0], w=TABLE.age - TABLE.age.mean())
    expected = anova_lm(smf.ols(f"y ~ {summed}", table).fit(), typ=3)["F"].iloc[1:-1]
    model = fb.fit(DATA, formula.replace("a", coding).replace(f"{coding}ge", "age"), table=TABLE)
    found = map(model.estimate, range(len(model.contrast_names)))
    found = [e.stat[0] ** 2 if e.kind == "t" else e.stat[0] for e in found]
    np.testing.assert_allclose(sorted(found), sorted(expected))


def test_a_term_is_averaged_and_a_column_is_not():
    means = pd.Series(DATA[:, 0]).groupby([TABLE.b, TABLE.a]).mean()
    steps = means["v"] - means["u"]
    model = fb.fit(DATA, "a * b", ["b", "-b", "b[T.v]"], table=TABLE)
    found = [model.estimate(i) for i in range(3)]
    np.testing.assert_allclose(
        [e.effect[0] for e in found], [*steps.mean() * np.r_[1, -1], steps.p]
    )
    assert [e.description for e in found] == [
        "b v minus u, averaged over a",
        "the opposite of: b v minus u, averaged over a",
        "b v minus u, at a = p",
    ]


def test_a_slope_beside_its_interaction_is_a_column():
    slopes = [np.polyfit(TABLE.age[TABLE.b == b], DATA[TABLE.b == b, 0], 1)[0] for b in "uv"]
    model = fb.fit(DATA, "b * age", ["age < 0", "age + b[T.v]:age"], table=TABLE)
    assert model.estimate(0).effect[0] == pytest.approx(-np.mean(slopes))
    assert model.estimate(1).effect[0] == pytest.approx(slopes[1])


def design(formula):
    rows = Rows.matched_to(Table.read(VISITS, "the table"), open_observations(DATA), used={})
    return formula_design(formula, rows, True)


@pytest.mark.parametrize("rest", ["group * time", "time + group:time", "age + time", "0 + time"])
@pytest.mark.parametrize("pattern", ["{} + participant_id", "C(participant_id) + {}"])
def test_the_subjects_columns_leave_the_rest_as_it_is(rest, pattern):
    full, plain = design(pattern.format(rest)), design(rest)
    assert len(full.subject_columns) == 29
    assert full.tested == plain.tested
    np.testing.assert_array_equal(np.delete(full.matrix, full.subject_columns, 1), plain.matrix)
    for contrast in read_contrasts([*full.tested, "mean", "pairwise(time)"], full):
        assert not contrast.weights[:, full.subject_columns].any()


@pytest.mark.parametrize("term", ["time", "group:time"])
def test_the_subjects_stand_in_for_a_margin_between_them(term):
    short, whole = (
        fb.fit(DATA, f"{formula} + participant_id", term, table=VISITS).estimate(0)
        for formula in ("time + group:time", "group * time")
    )
    np.testing.assert_allclose(short.stat, whole.stat)
    assert short.df[0] == 2
