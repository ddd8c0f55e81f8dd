"""Each element's estimates equal those of statsmodels and metafor for that element alone."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import fwerbayes as fb
from tests.elementwise.studies import reml, study, wls


def frames(s, data):
    for j in range(data.shape[1]):
        frame = s.table.assign(y=data[:, j], gm=s.gm[:, j], age=s.table.age - s.table.age.mean())
        frame = frame.dropna()
        yield j, frame.assign(gm=frame.gm - frame.gm.mean())


@pytest.mark.parametrize(
    ("formula", "contrast", "theirs"),
    [
        ("1", None, "Intercept"),
        ("group + age", "group", "group[T.b]"),
        ("group + gm", "group", "group[T.b]"),
        ("age + gm", "gm", "gm"),
        ("gm", "mean", "Intercept"),
        ("0 + gm:age", None, "gm:age"),
        ("group * gm", "b - a", "group[T.b]"),
        ("group * gm", "group:gm", "group[T.b]:gm"),
        ("group * gm", "gm", "gm + 0.5 * group[T.b]:gm"),
        ("site + gm", "site", "site[T.y], site[T.z]"),
    ],
)
def test_gaps_and_voxelwise_covariates_equal_statsmodels(formula, contrast, theirs):
    s = study()
    voxelwise = {"gm": s.gm} if "gm" in formula else None
    model = fb.fit(s.data, formula, contrast, table=s.table, min_coverage=0.5, voxelwise=voxelwise)
    ours = model.estimate(0)
    for j, frame in frames(s, s.data):
        if formula.startswith("0"):  # Without a mean, nothing is centred.
            frame.update({"gm": pd.Series(s.gm[:, j]), "age": s.table.age})
        fit = smf.ols(f"y ~ {formula}", frame).fit()
        assert (ours.counts[j], ours.element_df[j]) == (fit.nobs, fit.df_resid)
        if ours.kind == "F":
            assert ours.stat[j] == pytest.approx(fit.f_test(theirs).fvalue)
            continue
        test = fit.t_test(theirs)
        found = ours.effect[j], ours.standard_error[j], ours.stat[j]
        assert found == pytest.approx((test.effect.item(), test.sd.item(), test.tvalue.item()))


@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_the_units_of_data_and_covariates_do_not_matter(unit):
    s = study()

    def stat(data, gm, variances):
        keywords = {"table": s.table, "min_coverage": 0.5, "variances": variances}
        model = fb.fit(data, "group + gm", ["group", "gm"], voxelwise={"gm": gm}, **keywords)
        return [model.estimate(i).stat for i in (0, 1)]

    plain = stat(s.data, s.gm, s.variances)
    assert np.allclose(stat(s.data * unit, s.gm / unit, s.variances * unit**2), plain)


def test_an_element_that_lacks_a_site_keeps_its_own_rank_or_is_left_out():
    s = study(gaps=0)
    s.data[s.table.site == "y", 3] = np.nan
    model = fb.fit(s.data, "group + site", "group", table=s.table, min_coverage=0.5)
    fit = smf.ols("y ~ group + site", s.table.assign(y=s.data[:, 3]).dropna()).fit()
    assert model.estimate(0).element_df[3] == fit.df_resid == 9
    assert model.estimate(0).stat[3] == pytest.approx(fit.tvalues["group[T.b]"])
    of_sites = fb.fit(s.data, "group + site", "site", table=s.table, min_coverage=0.5)
    assert of_sites.study.left_out["where a contrast cannot be estimated"] == 1
    assert not of_sites.study.space.mask[3]


def test_a_constant_covariate_is_no_nuisance_and_cannot_be_tested():
    s = study(gaps=0)
    s.gm[:, 4] = 0.3
    keywords = {"table": s.table, "voxelwise": {"gm": s.gm}}
    plain = fb.fit(s.whole, "group", table=s.table).estimate(0).stat
    assert fb.fit(s.whole, "group + gm", "group", **keywords).estimate(0).stat[4] == pytest.approx(
        plain[4]
    )
    for contrast in ("mean", "b - a"):
        assert fb.fit(s.whole, "group * gm", contrast, **keywords).study.space.mask.all()
    assert not fb.fit(s.whole, "group + gm", "gm", **keywords).study.space.mask[4]


def test_reml_and_the_test_by_definition():
    s = study(count=30)
    model = fb.fit(
        s.data, "group + age", "group", table=s.table, variances=s.variances, min_coverage=0.5
    )
    ours, design = model.estimate(0), model.study.design.to_numpy()
    assert 0 < np.mean(ours.between_variance == 0) < 1
    for j, (y, variances) in enumerate(zip(s.data.T, s.variances.T, strict=True)):
        between = reml(y, design, variances)
        assert ours.between_variance[j] == pytest.approx(between, abs=1e-5)
        wald = wls(y, design, 1 / (variances + between), [0, 1, 0])[0]
        assert ours.effect[j] / ours.standard_error[j] == pytest.approx(wald, abs=1e-5)
        under_null = 1 / (variances + reml(y, design[:, [0, 2]], variances))
        assert ours.stat[j] == pytest.approx(wls(y, design, under_null, [0, 1, 0])[0], abs=2e-3)


METAFOR = """
suppressMessages(library(metafor))
for (d in split(all <- read.csv(commandArgs(TRUE)[1]), all$element)) {
  f <- rma(y, v, mods = ~ group + gm, data = d, test = "knha",
           control = list(threshold = 1e-10, stepadj = 0.5, maxiter = 1000))
  cat(sprintf("%.12g", c(f$tau2, f$beta[2], f$se[2])), "\\n")
}
"""


def test_reml_equals_metafor(tmp_path):
    has_r = shutil.which("Rscript")
    if (
        not has_r
        or subprocess.run([has_r, "-e", "find.package('metafor')"], capture_output=True).returncode
    ):
        pytest.skip("R's metafor is not installed")
    s = study(count=25)
    rows = [f.assign(element=j, v=s.variances[f.index, j]) for j, f in frames(s, s.data)]
    pd.concat(rows).to_csv(tmp_path / "data.csv")
    (tmp_path / "fit.R").write_text(METAFOR)
    command = [has_r, tmp_path / "fit.R", tmp_path / "data.csv"]
    theirs = np.loadtxt(
        subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    )
    keywords = {"variances": s.variances, "voxelwise": {"gm": s.gm}, "min_coverage": 0.5}
    ours = fb.fit(s.data, "group + gm", "group", table=s.table, **keywords).estimate(0)
    found = np.column_stack([ours.between_variance, ours.effect, ours.standard_error])
    np.testing.assert_allclose(found, theirs, atol=1e-5)


def test_equal_variances_give_the_ordinary_t():
    s = study()
    model = fb.fit(s.whole, "group", table=s.table, variances=np.full_like(s.whole, 0.7))
    assert np.allclose(
        model.estimate(0).stat, fb.fit(s.whole, "group", table=s.table).estimate(0).stat
    )


@pytest.mark.parametrize("has_variances", [False, True])
def test_f_contrasts_do_not_depend_on_the_units_of_covariates(has_variances):
    rng = np.random.default_rng(0)
    data, (variances, gm, cbf) = rng.normal(size=(24, 6)), rng.uniform(0.1, 2, (3, 24, 6))
    options = {"table": {"group": [*"ab"] * 12, "site": [*"xyz"] * 8}}
    options["variances"] = variances if has_variances else None
    contrasts = ["group[T.b], gm", "gm, cbf", "site[T.y] - site[T.z], site[T.y], cbf, gm"]
    found = []
    for unit in 1, 1e-9, 1e9:
        voxelwise = {"gm": gm * unit, "cbf": cbf}
        model = fb.fit(data, "group * gm + site + cbf", contrasts, voxelwise=voxelwise, **options)
        found.append([model.estimate(i).stat for i in range(3)])
    np.testing.assert_allclose(found[1:], found[:1] * 2, rtol=1e-6)


def test_a_variance_next_to_zero_costs_no_element():
    s = study(count=30, gaps=0)
    s.variances[0] *= 1e-14
    model = fb.fit(s.whole, "age", table=s.table, variances=s.variances)
    assert model.study.space.mask.all()


def test_pooled_weights_come_near_the_true_ones():
    rng, levels = np.random.default_rng(0), np.repeat([0.2, 2], 15)[:, None]
    between = np.where(np.arange(2000) < 100, 10, 0.1)
    data = rng.normal(size=(30, 2000)) * np.sqrt(levels + between)
    data[:, -60:] += 0.6
    stat = fb.fit(data, variances=levels * np.ones(2000)).estimate(0).stat
    oracle = np.array(
        [
            wls(y, np.ones((30, 1)), 1 / (levels[:, 0] + b), [1])[0]
            for y, b in zip(data.T, between, strict=True)
        ]
    )
    assert stat[-60:].mean() > 0.97 * oracle[-60:].mean()
    assert stat[:100].std() < 1.05 * oracle[:100].std()
