"""Files, tables and surfaces; the three methods; the command line; and bad input."""

import shlex

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import fwerbayes as fb
from fwerbayes.cli import main
from fwerbayes.provenance import CoverageToGain, RaisedByShuffles, facts_of
from tests import naive
from tests.elementwise.studies import study, wls
from tests.surfaces.conftest import Brain

N, SHAPE = 12, (9, 8, 7)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Subjects 2 and 5 lack slabs, which hold zeros. Ids have no padding, and so two orders."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    variances = rng.uniform(0.5, 1, (*SHAPE, N)) * np.geomspace(0.3, 3, N)
    effects, gm = (
        naive.smooth_noise(N, SHAPE) * np.sqrt(variances),
        rng.uniform(0.2, 1, (*SHAPE, N)),
    )
    effects[2:5, 2:5, :4] += 3
    effects[:, :, :2, 1] = variances[:, :, :2, 1] = effects[:, :, :1, 4] = 0
    maps = {"cope": effects, "varcope": variances, "gm": gm}
    maps = {name: values.astype(np.float32) for name, values in maps.items()}
    for name, values in maps.items():
        nib.save(nib.Nifti1Image(values, np.eye(4)), f"all_{name}.nii")
        for i in range(N):
            nib.save(nib.Nifti1Image(values[..., i], np.eye(4)), f"sub-{i + 1}_{name}.nii")
    maps["cope"][maps["cope"] == 0] = np.nan
    return {name: values.reshape(-1, N).T.astype(float) for name, values in maps.items()}


def named(kind, subjects=range(1, N + 1)):
    return [f"sub-{i}_{kind}.nii" for i in subjects]


def everything(**changes):
    keywords = {"variances": named("varcope")[::-1], "voxelwise": {"gm": "sub-*_gm.nii"}}
    return fb.fit("sub-*_cope.nii", "gm", "mean", min_coverage=0.8, **keywords | changes)


def run(arguments):
    with pytest.raises(SystemExit) as stopped:
        main(shlex.split(arguments))
    return stopped.value.code


def test_the_default_says_what_a_lower_coverage_would_win_back(files):
    model = fb.fit("sub-*_cope.nii")
    (fact,) = facts_of(model.study.facts, CoverageToGain)
    assert (fact.count, fact.costliest) == (144, (("sub-2_cope.nii", 144), ("sub-5_cope.nii", 72)))
    assert "min_coverage=0.8 would win back 144 of the voxels" in str(model)
    assert fb.fit("sub-*_cope.nii", min_coverage=0.9).study.space.n_elements == 504 - 72


def test_missing_data_are_never_zeros(files):
    result = fb.correct(fb.fit("sub-*_cope.nii", min_coverage=0.8))
    theirs = stats.ttest_1samp(files["cope"], 0, nan_policy="omit")
    assert np.allclose(result.values("stat"), theirs.statistic)
    assert np.allclose(result.values("p_uncorrected"), theirs.pvalue)
    assert np.array_equal(result.values("df"), theirs.df)
    assert np.array_equal(result.img("n").get_fdata()[0, 0, :3], [10, 11, 12])


def test_maps_are_paired_by_id_in_any_order(files):
    arrays = {"variances": files["varcope"], "voxelwise": {"gm": files["gm"]}}
    expected = fb.fit(files["cope"], "gm", "mean", min_coverage=0.8, **arrays).estimate(0)
    stacked = {"variances": "all_varcope.nii", "voxelwise": {"gm": "all_gm.nii"}}
    for model in everything(), fb.fit("all_cope.nii", "gm", "mean", min_coverage=0.8, **stacked):
        assert np.allclose(model.estimate(0).stat, expected.stat)
    assert "variance (paired with the data by id)" in str(everything())


def test_names_without_a_subject_label_are_paired_by_what_differs(files, tmp_path):
    for i in range(1, N + 1):
        (tmp_path / f"P{i}.feat").mkdir()
        for kind in ("cope", "varcope"):
            (tmp_path / f"P{i}.feat/{kind}1.nii").symlink_to(tmp_path / f"sub-{i}_{kind}.nii")
    variances = [f"P{i}.feat/varcope1.nii" for i in range(N, 0, -1)]
    found = fb.fit("P*.feat/cope1.nii", variances=variances).estimate(0)
    for path in tmp_path.glob("P*.feat/varcope1.nii"):
        path.rename(path.with_name("varcope2.nii"))
    with pytest.raises(fb.InputError, match="different contrasts"):
        fb.fit("P*.feat/cope1.nii", variances="P*.feat/varcope2.nii")
    assert np.array_equal(
        found.stat, fb.fit(named("cope"), variances=named("varcope")).estimate(0).stat
    )


def test_a_mask_holds_for_all_the_maps(files):
    inside = np.zeros(SHAPE, bool)
    inside[2:, 3:, :4] = True
    found = everything(mask=nib.Nifti1Image(inside.astype(np.uint8), np.eye(4))).estimate(0)
    assert np.allclose(found.effect, everything().estimate(0).effect[inside.ravel()])


def test_a_dropped_subject_needs_no_variance(files):
    table = {"participant_id": [f"sub-{i}" for i in range(2, N + 1)]}
    model = fb.fit(named("cope"), table=table, missing="drop", variances=named("varcope")[1:])
    expected = fb.fit(named("cope")[1:], variances=named("varcope"))
    assert np.array_equal(model.estimate(0).stat, expected.estimate(0).stat)


def test_all_three_methods_find_the_effect_and_are_saved_and_reported(files, tmp_path):
    model, planted = everything(), np.zeros(SHAPE, bool)
    planted[2:5, 2:5, :4] = True
    results = (
        fb.permute(model, n_resamples=200),
        fb.correct(model),
        fb.posterior(model, n_resamples=100),
    )
    for number, result in enumerate(results):
        assert result.survivors()[planted.ravel()].mean() > 0.5
        for name in ("stat", "effect", "standard_error", "n", "df", "between_variance"):
            assert np.array_equal(result.values(name), results[0].values(name))
        loaded = fb.load(result.save(tmp_path / str(number)))
        assert str(loaded) == str(result)
        assert "Mixed effects" in str(loaded)
    assert "equally rare with 10" in str(results[0])
    fb.report(results, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("by REML", "at least 80% of", "values of gm"))
    within = fb.permute(model, n_resamples=50, roi=planted, variance_smoothing=2)
    assert within.space.n_elements == 36


def test_the_command_line(files):
    options = "--variances 'sub-*_varcope.nii' --voxelwise 'gm=sub-*_gm.nii' --min-coverage 0.8"
    assert not run(f"correct 'sub-*_cope.nii' --formula gm --contrast mean {options} -o out")
    assert np.allclose(fb.load("out").values("stat"), everything().estimate(0).stat)


def test_randomise_takes_voxelwise_columns(files):
    design = np.column_stack([np.repeat(np.eye(2), N // 2, axis=0), np.zeros(N)])
    np.savetxt("d.csv", design, delimiter=",")
    np.savetxt("t.csv", [[1, -1, 0], [0, 0, 1]], delimiter=",")
    flags = "-d d.csv -t t.csv --vxl=3 --vxf=all_gm -n 50 -x -T --glm_output"
    assert not run(f"randomise -i all_cope -o out {flags}")
    for number, contrast in enumerate(([1, -1, 0], [0, 0, 1]), 1):
        found = nib.load(f"out_tstat{number}.nii.gz").get_fdata().ravel()
        for j in range(0, 504, 50):
            design[:, 2] = files["gm"][:, j]
            expected = wls(np.nan_to_num(files["cope"][:, j]), design, np.ones(N), contrast)[0]
            assert found[j] == pytest.approx(expected, rel=1e-5)


def test_tables_are_aligned_by_their_ids_and_columns():
    s, ids = study(count=4), pd.Index([f"sub-{i:02}" for i in range(18)], name="participant_id")
    data, variances = (pd.DataFrame(v, ids, list("abcd")) for v in (s.data, s.variances))
    found = fb.fit(data, variances=variances.iloc[::-1, ::-1], min_coverage=0.5).estimate(0)
    assert np.allclose(
        found.stat, fb.fit(s.data, variances=s.variances, min_coverage=0.5).estimate(0).stat
    )
    with pytest.raises(fb.InputError, match="lacks the data's columns 'b'"):
        fb.fit(data, variances=variances.drop(columns="b"))


def test_surfaces(tmp_path):
    brain = Brain(tmp_path)
    data, variances = brain.smooth(N), np.exp(brain.smooth(N, seed=1))
    gap = brain.meshes["CortexLeft"][0][:, 2] > 20
    data[3, gap] = 0
    keywords = {"variances": brain.gifti(variances), "mesh": brain.left, "min_coverage": 0.9}
    result = fb.permute(fb.fit(brain.gifti(data), **keywords), n_resamples=20)
    data[3, gap] = np.nan
    assert np.array_equal(result.values("n"), N - gap)
    assert np.allclose(
        result.values("stat"), fb.fit(data, variances=variances, min_coverage=0.9).estimate(0).stat
    )
    with pytest.raises(fb.InputError, match="another grid"):
        fb.fit(brain.gifti(data), variances=brain.gifti(variances, "CortexRight"))
    parcels = nib.cifti2.ParcelsAxis.from_brain_models(
        [(f"p{i}", brain.axis[i : i + 1]) for i in range(3)]
    )
    with pytest.raises(fb.InputError, match="another grid"):
        fb.fit(
            brain.cifti(variances[:, :3], parcels),
            variances=brain.cifti(variances[:, 3:6], parcels[::-1]),
        )


def test_correct_raises_a_threshold_that_the_shuffles_contradict():
    rng, table = np.random.default_rng(0), {"group": np.repeat(["a", "b"], (8, 24))}
    data = rng.normal(size=(32, 300)) * np.repeat([2, 1], (8, 24))[:, None]
    data[3, :100] = np.nan
    result = fb.correct(fb.fit(data, "group", table=table, min_coverage=0.9))
    (fact,) = facts_of(result.facts, RaisedByShuffles)
    assert fact.rate > 0.5
    scaled = np.abs(result.values("stat")) / fact.factor
    assert np.allclose(result.values("p_uncorrected"), 2 * stats.t.sf(scaled, result.values("df")))


def test_bad_maps_are_refused_by_name(files):
    def refused(message, **changes):
        with pytest.raises(fb.InputError, match=message):
            everything(**changes)

    others = named("varcope", range(1, N))
    refused("has the id of 'sub-12_cope.nii'", variances=others)
    image = nib.load("sub-12_varcope.nii")
    values = image.get_fdata()
    nib.save(nib.Nifti1Image(values, np.eye(4)), "sub-13_varcope.nii")
    refused(
        "'sub-12_cope.nii'. Left over there: 'sub-13_", variances=[*others, "sub-13_varcope.nii"]
    )
    refused("12 observations in the data, but 11", variances=files["varcope"][1:], match="position")
    values[1, 1, 1] = -2
    nib.save(nib.Nifti1Image(values, np.eye(4)), "sub-12_b_varcope.nii")
    refused(
        "sub-12_b_varcope.nii are negative at 1 of", variances=[*others, "sub-12_b_varcope.nii"]
    )
    nib.save(nib.Nifti1Image(values, np.eye(4)), "sub-12_c_varcope.nii")
    refused("unclear which", variances=[*others, "sub-12_b_varcope.nii", "sub-12_c_varcope.nii"])
    shifted = nib.Nifti1Image(nib.load("all_gm.nii").get_fdata(), np.diag([2, 2, 2, 1]))
    refused("'gm'.* another grid", voxelwise={"gm": shifted}, variances=None, match="position")
    with pytest.raises(fb.InputError, match="the data's own values"):
        fb.fit(named("varcope"), variances=named("varcope"))
    refused("could be sub-.*match='position'", variances="all_varcope.nii")


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("group", {}, "lacks the voxelwise covariate 'gm'"),
        ("np.log(gm)", {}, "transforms the voxelwise covariate 'gm'"),
        ("gm + I(gm**2)", {}, "transforms"),
        ("age", {"voxelwise": {"age": np.ones((18, 12))}}, "both a column"),
        ("gm", {"voxelwise": "gm.nii"}, "a dict"),
        ("gm", {"contrasts": "mean", "center": False}, "mean over the values of gm"),
        ("gm", {"min_coverage": 80}, "min_coverage=80"),
        ("gm", {"variance_groups": "group"}, "variance_groups does not go with voxelwise"),
        ("gm", {"subjects": "pair", "variances": np.ones((18, 12))}, "independent observations"),
        ("gm + site + C(pair)", {"subjects": "pair", "contrasts": "site"}, "only test within"),
        (np.ones((18, 1)), {}, "no column 'gm'"),
    ],
)
def test_bad_models_are_refused_by_name(formula, changes, message):
    s = study()
    keywords = {"table": s.table.assign(pair=np.arange(18) // 2), "voxelwise": {"gm": s.gm}}
    with pytest.raises(fb.InputError, match=message):
        fb.fit(s.whole, formula, **keywords | changes)


def test_repeated_subjects_are_flipped_whole_and_pairs_have_a_parametric_test():
    s = study(gaps=0.1)
    table = s.table.assign(pair=np.arange(18) // 2, trio=np.arange(18) // 3)
    keywords = {"table": table, "min_coverage": 0.7}
    pairs = fb.fit(s.data, "group + C(pair)", "group", subjects="pair", **keywords)
    theirs = stats.ttest_rel(s.data[1::2], s.data[::2], nan_policy="omit")
    assert np.allclose(fb.correct(pairs).values("stat"), theirs.statistic[pairs.study.space.mask])
    trios = fb.fit(s.data, "age", subjects="trio", **keywords)
    assert pairs.shuffles([0]).description == trios.shuffles([0]).description
    assert "sign flips of whole subjects" in str(fb.permute(trios))
    with pytest.raises(fb.NoParametricTest, match="share their subjects"):
        fb.correct(trios)


def test_compare_goes_on_without_the_methods_that_refuse(files, tmp_path):
    (tmp_path / "t.csv").write_text(
        "id,trio\n" + "".join(f"sub-{i + 1},t{i // 2 % 5}\n" for i in range(N))
    )
    options = "--table t.csv --subjects trio --min-coverage 0.8 --n-resamples 20"
    assert not run(f"compare 'sub-*_cope.nii' {options} -o out")
    assert [path.name for path in (tmp_path / "out").iterdir() if path.is_dir()] == ["permutation"]


def test_shuffles_that_would_not_hold_are_refused():
    s = study()
    keywords = {"table": s.table, "variances": s.variances, "blocks": "site"}
    with pytest.raises(fb.InputError, match="Add the blocks to the design"):
        fb.permute(fb.fit(s.whole, "group", **keywords))
    with pytest.raises(fb.InputError, match="cannot trade places"):
        fb.permute(fb.fit(s.whole, "group + site", "group", **keywords), shuffle="permute")


@pytest.mark.parametrize("form", ["connectomes", "sensors"])
def test_graphs(form):
    rng = np.random.default_rng(0)
    data, variances = rng.normal(size=(N, 5, 5)), rng.uniform(0.5, 2, (N, 5, 5))
    data[2, 0, 1] = np.nan
    keywords = {"min_coverage": 0.8}
    if form == "connectomes":
        data, variances = (each + each.swapaxes(1, 2) for each in (data, variances))
        flat = [each[:, *np.triu_indices(5, 1)] for each in (data, variances)]
    else:
        keywords["adjacency"] = sparse.eye_array(25, k=1) + sparse.eye_array(25, k=-1)
        flat = [each.reshape(N, -1) for each in (data, variances)]
    result = fb.permute(fb.fit(data, variances=variances, **keywords), n_resamples=20)
    expected = fb.fit(flat[0], variances=flat[1], min_coverage=0.8).estimate(0)
    assert np.allclose(result.values("stat"), expected.stat)


def test_the_summary_states_the_threshold_at_the_common_df():
    data = np.random.default_rng(0).normal(size=(20, 30))
    data[:, 0] += 1.5
    data[:, 1] = [np.nan] * 16 + [9, 10, 11, 13]  # A larger t than the survivor's, with 3 df.
    result = fb.permute(fb.fit(data, min_coverage=0.2), n_resamples=200)
    assert f"threshold |t| > {result.values('threshold_voxel'):.5g} at 19 df" in str(result)
