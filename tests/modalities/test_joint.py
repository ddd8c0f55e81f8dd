import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fwerbayes as fb
from fwerbayes.cli import main
from fwerbayes.provenance import Null, facts_of
from fwerbayes.resampling import Draws
from tests import naive

SIGNS = np.array(list(itertools.product((1, -1), repeat=8)))
ONES = np.ones((8, 1))


def measures(seed, n=8, count=5, effect=2.5):
    data = np.random.default_rng(seed).normal(size=(n, count))
    data[:, 0] += effect
    return data


def with_ids(data):
    frame = pd.DataFrame(data).add_prefix("m")
    return frame.assign(participant_id=[f"sub-{i + 1:02}" for i in range(len(data))])


def participants(n):
    age = np.random.default_rng(9).normal(size=n)
    return with_ids(np.empty((n, 0))).assign(
        group=np.where(np.arange(n) < n // 2, "a", "b"), age=age
    )


def share_at_or_above(null, values):
    return (null[:, None] >= values - 1e-9 * np.abs(values)).mean(axis=0)


def test_single_elements_are_corrected_as_in_one_table():
    a, b = measures(0), measures(1)
    options = {"statistics": ("voxel", "uncorrected"), "shuffle": "flip"}
    found = fb.permute_jointly({"a": fb.fit(a), "b": fb.fit(b)}, **options)
    whole = fb.permute(fb.fit(np.hstack([a, b])), **options)
    for name in "p_fwe_voxel", "p_fdr_bh":
        joined = np.concatenate([result.values(name) for result in found.values()])
        np.testing.assert_allclose(joined, whole.values(name))
    assert found["b"].values("threshold_voxel") == pytest.approx(whole.values("threshold_voxel"))


def test_other_designs_are_compared_as_z_under_all_permutations():
    a, b, x = measures(0, 6), measures(1, 6), np.repeat([0.0, 1], 3)
    designs = np.c_[np.ones(6), x], np.c_[np.ones(6), np.arange(6) ** 2, np.arange(6) % 2]
    weights = [0, 1], [0, 1, 0]
    models = {n: fb.fit(*each) for n, *each in zip("ab", (a, b), designs, weights, strict=True)}
    found = fb.permute_jointly(models, n_resamples=300, shuffle="permute", nuisance="freedman-lane")
    assert not found["a"].options["exhaustive"]  # a's 20 distinct ones would not serve b.
    draws = [[*range(6)], *fb.resampling.Permutations(6).sample(0, 1, 300)]
    z = [
        stats.norm.isf(
            stats.t.sf(np.abs(naive.freedman_lane(y, d, w, np.array(draws))), 6 - len(w))
        )
        for y, d, w in zip((a, b), designs, weights, strict=True)
    ]
    for result, own in zip(found.values(), z, strict=True):
        expected = share_at_or_above(np.hstack(z).max(axis=1), own[0])
        np.testing.assert_allclose(result.values("p_fwe_voxel"), expected)


def test_tfce_of_unlike_spaces_is_compared_by_rank():
    volumes, table = naive.smooth_noise(8, (3, 3, 2)), measures(1)
    volumes[:2] += 1.5
    models = {"volume": fb.fit(naive.image(volumes)), "table": fb.fit(table)}
    found = fb.permute_jointly(models, shuffle="flip")
    maps = naive.freedman_lane(volumes.reshape(-1, 8).T, ONES, [1], SIGNS[:128])
    scores = [
        np.array([naive.tfce(t.reshape(3, 3, 2)).ravel() for t in maps]),
        np.abs(naive.freedman_lane(table, ONES, [1], SIGNS[:128])),
    ]
    nulls = [each.max(axis=1) for each in scores]
    smallest = np.min([share_at_or_above(null, null) for null in nulls], axis=0)
    for result, own, null in zip(found.values(), scores, nulls, strict=True):
        expected = share_at_or_above(-smallest, -share_at_or_above(null, own[0]))
        np.testing.assert_allclose(result.values("p_fwe_tfce"), expected)
        above = np.abs(result.values("tfce")) > result.values("threshold_tfce") * (1 + 1e-5)
        assert above.any() and (above == result.survivors()).all()


@pytest.mark.parametrize("formula", ["1", "group + age"])
def test_subjects_in_another_order_are_matched(formula):
    a, b, table = with_ids(measures(0, 14)), with_ids(measures(1, 14)), participants(14)
    contrast = None if formula == "1" else "group"
    first, second, mixed = (
        fb.fit(each, formula, contrast, table=table)
        for each in (a, b, b.sample(frac=1, random_state=0))
    )
    for test in (
        lambda other: fb.permute_jointly({"a": first, "b": other}, n_resamples=99)["b"],
        lambda other: fb.permute(fb.combine([first, other]), n_resamples=99),
    ):
        expected, found = test(second), test(mixed)
        np.testing.assert_allclose(found.values("null_voxel"), expected.values("null_voxel"), 1e-4)
        assert "by their ids" in str(found)


def test_a_null_that_holds_for_all():
    rng, design = np.random.default_rng(0), np.c_[np.ones(40), np.arange(40) < 10]
    noise = {
        "plain": rng.normal(size=(40, 300)),
        "unequal": rng.normal(size=(40, 300)) * (1 + 2 * design[:, 1:]),
        "skewed": rng.exponential(size=(40, 300)) ** 1.5,
    }
    models = {name: fb.fit(each, design, [0, 1]) for name, each in noise.items()}
    for names, in_family, combined in [
        (("plain", "skewed"), ["permutations"] * 2, "permutations"),
        (("plain", "unequal"), ["flips"] * 2, "flips"),
        (("skewed", "unequal"), ["permutations", "flips"], "bootstrap"),
    ]:
        chosen = {name: models[name] for name in names}
        found = fb.permute_jointly(chosen, n_resamples=20)
        assert [facts_of(each.facts, Null)[0].kind for each in found.values()] == in_family
        assert ("independent shuffles" in str(found[names[0]])) == (combined == "bootstrap")
        assert fb.combine(chosen).shuffles([0]).null.kind == combined


def test_models_that_keep_their_own_shuffles_draw_independently():
    data = measures(0, 24, 1)
    skewed = np.random.default_rng(0).exponential(size=(24, 300)) ** 2 - 2
    found = fb.permute_jointly([*map(fb.fit, (data, data, skewed))], n_resamples=400)
    first, second, _ = (each.values("null_voxel")[1:] for each in found.values())
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.2


def scores_with_gaps(data, absent):
    table = participants(len(data)).assign(iq=np.cos(np.arange(len(data))))
    table.loc[absent, "age"] = np.nan
    return fb.fit(with_ids(data), table=table, each=["age", "iq"], missing="drop")


def test_scores_that_lack_other_subjects_are_flipped_subject_by_subject():
    data = measures(1, 30)
    models = [scores_with_gaps(data, absent) for absent in ([0], [29])]
    stouffer = fb.combine(models, "stouffer")
    result = fb.permute(stouffer, family="contrast", n_resamples=20)
    assert [null.kind for null in facts_of(result.facts, Null)] == ["flips", "permutations"]
    shuffling = stouffer.shuffles([0])
    draws = shuffling.scheme.sample(0, 0, 5)
    t = [m.shuffled([0], m.shuffles([0, 1], "flip"))[0].maps(draws) for m in models]
    expected = stats.norm.ppf(stats.t.cdf(t, 27)).sum(axis=0) / 2**0.5
    np.testing.assert_allclose(
        stouffer.shuffled([0], shuffling)[0].maps(draws), expected, atol=1e-3
    )
    with pytest.raises(fb.InputError, match="lack different observations"):
        fb.permute(stouffer, shuffle="permute")
    assert fb.combine(models[:1] * 2).shuffles([0]).null.kind == "permutations"


def test_gaps_that_differ_by_modality_are_not_permuted():
    first, second, table = measures(0, 14), measures(1, 14), participants(14)[["age"]]
    first[0, 1] = second[5, 1] = np.nan
    a, b = (fb.fit(each, "age", table=table, min_coverage=0.8) for each in (first, second))
    kinds = [fb.combine(pair).shuffles([0]).null.kind for pair in ([a, a], [a, b])]
    assert kinds == ["permutations", "flips"]


def test_a_score_with_gaps_can_be_resampled_with_another_model():
    rng, table = np.random.default_rng(0), participants(40)
    table["patient"] = np.arange(40) < 10
    skewed = with_ids(rng.exponential(size=(40, 300)) ** 1.5)
    noisy = rng.normal(size=(40, 300)) * (1 + 2 * table[["patient"]].to_numpy())
    table["score"] = table["patient"].astype(float).mask(table.index == 20)
    options = {"table": table, "each": ["score", "age"], "missing": "drop"}
    both = fb.combine([fb.fit(each, **options) for each in (skewed, with_ids(noisy))])
    shuffling = both.shuffles([0])
    assert shuffling.null.kind == "bootstrap"
    maps = both.shuffled([0], shuffling)[0].maps(Draws(shuffling.scheme, 3, 0).between(0, 3))
    np.testing.assert_allclose(maps[0, 0], both.estimate(0).stat, rtol=1e-3, atol=1e-3)


def test_files_without_numbers_are_paired_by_their_names(tmp_path):
    names = ["ann", "bob", "cy", "dan", "eve", "fay"]

    def model(kind, people):
        for name in people:
            volume = naive.smooth_noise(1, (3, 3, 3), names.index(name))[..., 0]
            naive.image(volume).to_filename(tmp_path / f"{name}_{kind}.nii")
        return fb.fit([tmp_path / f"{name}_{kind}.nii" for name in people])

    first = model("fa", names[:5])
    found = fb.permute_jointly([first, model("md", names[4::-1])], statistics="voxel")
    np.testing.assert_allclose(*(each.values("null_voxel") for each in found.values()), rtol=1e-5)
    with pytest.raises(fb.InputError, match="lacks, of the subjects 'fay'"):
        fb.combine([first, model("md", names[1:])])


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize("method", ["fisher", "stouffer"])
def test_combination_by_definition(method, alternative):
    data = measures(0, effect=1), measures(1, effect=-1), measures(2, effect=1.5)
    model = fb.combine([*map(fb.fit, data)], method)
    result = fb.permute(model, alternative=alternative, shuffle="flip")
    t = np.array([naive.freedman_lane(each, ONES, [1], SIGNS) for each in data])
    turned = {"two-sided": np.abs, "greater": np.positive, "less": np.negative}[alternative]
    if method == "fisher":
        p = stats.t.sf(turned(t), 7) * (1 + (alternative == "two-sided"))
        combined = scores = stats.combine_pvalues(p, axis=0).statistic
    else:
        combined = stats.combine_pvalues(stats.t.sf(t, 7), "stouffer", axis=0).statistic
        scores = turned(combined)
    np.testing.assert_allclose(result.values("stat"), combined[0], rtol=1e-5, atol=1e-6)
    expected = share_at_or_above(scores.max(axis=1), scores[0])
    np.testing.assert_allclose(result.values("p_fwe_voxel"), expected)
    assert "z" not in result.variables


def test_combination_of_f_tests_on_the_voxels_that_all_have():
    volumes = [naive.smooth_noise(9, (4, 4, 3), seed) for seed in (0, 1)]
    volumes[1][0, 0, 0, 2] = np.nan
    design, weights = np.repeat(np.eye(3), 3, axis=0), [[1, -1, 0], [0, 1, -1]]
    models = [fb.fit(naive.image(each), design, weights) for each in volumes]
    draws = np.array([np.random.default_rng(i).permutation(9) for i in range(20)])
    draws[0] = range(9)
    result = fb.permute(fb.combine(models), statistics=("voxel", "cluster", "tfce"), shuffle=draws)
    f = [naive.freedman_lane(v.reshape(-1, 9).T[:, 1:], design, weights, draws) for v in volumes]
    expected = -2 * stats.f.logsf(f, 2, 6).sum(axis=0)
    np.testing.assert_allclose(result.values("null_voxel"), expected.max(axis=1), rtol=1e-5)
    assert "1 not in every model" in str(result)
    with pytest.raises(fb.InputError, match="F contrast"):
        fb.combine(models, "stouffer")
    for method in fb.correct, fb.posterior:
        with pytest.raises(fb.NoParametricTest, match="Use permute"):
            method(fb.combine(models))


def test_shards_serve_every_model(tmp_path):
    models = {"a": fb.fit(measures(0, 14)), "b": fb.fit(measures(1, 14))}
    options = {"n_resamples": 600, "checkpoint": tmp_path}
    with pytest.raises(fb.ShardFinished):
        fb.permute_jointly(models, shard="1/2", **options)
    assert all([*(tmp_path / name).rglob("*.npz")] for name in models)
    found, expected = (
        fb.permute_jointly(models, **o)["b"] for o in (options, {"n_resamples": 600})
    )
    np.testing.assert_array_equal(found.values("p_fwe_voxel"), expected.values("p_fwe_voxel"))


def test_bad_families():
    a, b = with_ids(measures(0)), with_ids(measures(1))
    first, other = fb.fit(a), b.replace({"participant_id": {"sub-03": "sub-77"}})
    pairs = np.arange(8) // 2
    for second, message in [
        (fb.fit(other), "'b' has observations that 'a' lacks, of the subjects '77'"),
        (fb.fit(b[1:]), "'a' has observations that 'b' lacks, of the subjects '1'"),
        (fb.fit(measures(1, 9)), "'a' has 8 observations, but 'b' has 9"),
        (fb.fit(measures(1), blocks=pairs), "different sets of observations"),
        (b, "A DataFrame is not a model"),
    ]:
        for function in fb.permute_jointly, lambda models: fb.permute(fb.combine(models)):
            with pytest.raises(fb.InputError, match=f"{message}|another grid"):
                function({"a": first, "b": second})
    with pytest.raises(fb.InputError, match="two or more"):
        fb.permute_jointly({"a": first})


def run(*arguments):
    with pytest.raises(SystemExit, match="0"):
        main([*map(str, arguments)])


def test_command_line(tmp_path):
    for seed, name in enumerate(("fa", "md")):
        volumes = naive.smooth_noise(12, (5, 4, 4), seed)
        volumes[:2, :2, :2] += 3
        for i in range(12):
            naive.image(volumes[..., i]).to_filename(tmp_path / f"s{i + 1}_{name}.nii")
    with_ids(measures(0, 12))[::-1].to_csv(tmp_path / "area.csv", index=False)
    naive.image((np.indices((5, 4, 4))[0] < 3).astype(np.uint8)).to_filename(tmp_path / "mask.nii")
    fa, md = (f"{name}={tmp_path}/s*_{name}.nii" for name in ("fa", "md"))
    mask = "--mask", f"fa={tmp_path}/mask.nii"
    run("jointly", fa, f"area={tmp_path}/area.csv", *mask, "-n", 200, "-o", tmp_path / "joint")
    results = [fb.load(tmp_path / "joint" / name) for name in ("fa", "area")]
    assert [each.space.n_elements for each in results] == [48, 5]
    assert all(each.survivors()[0] and "by their ids" in str(each) for each in results)
    assert "Winkler et al., 2016" in fb.report(results[1]).methods

    run("combine", fa, md, "--method", "stouffer", "-n", 200, "-o", tmp_path / "both")
    both = fb.load(tmp_path / "both")
    assert both.survivors()[0] and both.img("stat").header.get_intent()[0] == "estimate"
    assert "by Stouffer's method" in fb.report(both).methods


def test_models_without_ids_that_dropped_other_rows_are_refused():
    table = pd.DataFrame(measures(3, 12, 2), columns=["age", "iq"])
    table.loc[2, "age"] = table.loc[7, "iq"] = np.nan
    a, b = (fb.fit(measures(0, 12), score, table=table, missing="drop") for score in table)
    with pytest.raises(fb.InputError, match="dropped the observations '3', '8'"):
        fb.combine([a, b])


def test_sessions_in_another_order_get_the_same_shuffles():
    table = pd.DataFrame(
        itertools.product([f"sub-{i}" for i in range(8)], "abc"), columns=["participant_id", "task"]
    )
    data, order = measures(0, 24), np.random.default_rng(1).permutation(24)
    a, b = (
        fb.fit(data[rows], "task + participant_id", table=table.iloc[rows].reset_index(drop=True))
        for rows in (np.arange(24), order)
    )
    results = fb.permute_jointly([a, b], shuffle="permute", n_resamples=100)
    first, second = (each.dataset["null_voxel"].values for each in results.values())
    assert second == pytest.approx(first, rel=1e-3)


def test_a_combination_is_flipped_beside_a_model_that_needs_it():
    data, table = with_ids(measures(0, 24)), participants(24)
    nulls = []
    for rows in np.arange(24), np.random.default_rng(0).permutation(24):
        both = fb.combine([fb.fit(each, "age", table=table) for each in (data, data.iloc[rows])])
        result = fb.permute_jointly([both, fb.fit(data)], n_resamples=100)["model 1"]
        assert facts_of(result.facts, Null)[0].kind == "flips"
        nulls.append(result.dataset["null_voxel"].values)
    assert nulls[1] == pytest.approx(nulls[0], rel=1e-3)


def test_frames_with_other_indexes_are_not_paired_by_position():
    a, b = (pd.DataFrame(measures(seed), range(101, 109)) for seed in (0, 1))
    for ours, theirs in (a, b[::-1]), (a.drop(103), b.drop(107)), (a, b.set_axis(b.index + 50)):
        for function in fb.combine, fb.permute_jointly:
            with pytest.raises(fb.InputError, match="unclear which rows go together"):
                function([fb.fit(ours), fb.fit(theirs)])

    def null(*frames):
        return fb.permute(fb.combine([*map(fb.fit, frames)])).values("null_voxel")

    named = (each.rename_axis("participant_id") for each in (a, b[::-1]))
    np.testing.assert_allclose(null(*named), null(a, b), rtol=1e-5)
    np.testing.assert_allclose(null(a, b.to_numpy()), null(a, b), rtol=1e-5)
