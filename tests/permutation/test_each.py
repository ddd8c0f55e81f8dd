import itertools
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb
from fwerbayes.cli import main
from fwerbayes.errors import InputError
from fwerbayes.resampling import Permutations, SomeObservations
from fwerbayes.results import assembly
from tests import naive

N, FORMULA = 24, "age + site"
SCORES = ["memory", "word list", "smokes", "hand", "gappy", "sparse"]


def study(seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(N, 5)), columns=["age", *SCORES[:2], *SCORES[4:]])
    table = table.assign(
        site=[*"abc" * 8], smokes=rng.permutation([*"nny" * 8]), hand=[*"llrrmm" * 4]
    )
    table.loc[[2, 7], "gappy"] = table.loc[[0, 7, 11, 12, 20], "sparse"] = np.nan
    volumes = naive.smooth_noise(N, (7, 6, 5), seed) + 100
    volumes[:3, :3, :3] += 2 * table["memory"].to_numpy()
    return naive.image(volumes), table


def both(scores=SCORES, **fitting):
    images, table = study()
    fitting |= {"table": table, "missing": "drop"}
    alone = [fb.fit(images, f"{FORMULA} + `{name}`", name, **fitting) for name in scores]
    return fb.fit(images, FORMULA, each=scores, **fitting), alone


def assert_same(together, position, alone, rtol=2e-4):
    for name in alone.variables:
        found, expected = together.values(name, position), alone.values(name)
        if name.startswith("p_") and found.size > 1:
            assert np.mean(~np.isclose(found, expected, rtol=1e-3)) < 0.02, name
        else:
            np.testing.assert_allclose(found, expected, rtol=rtol, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("fitting", "options"),
    [
        ({}, {}),
        ({}, {"shuffle": "flip", "statistics": ("voxel", "cluster"), "cluster_p": 0.02}),
        ({}, {"nuisance": "freedman-lane", "statistics": "voxel"}),
        ({"variance_groups": "site"}, {"statistics": "voxel"}),
    ],
)
def test_each_score_gives_the_permutation_test_of_its_fit_alone(fitting, options):
    model, alone = both(**fitting)
    assert model.contrast_names == tuple(SCORES)
    together = fb.permute(model, family="contrast", n_resamples=40, **options)
    for position, own in enumerate(alone):
        assert_same(together, position, fb.permute(own, n_resamples=40, **options))


def test_each_score_gives_the_corrections_and_the_posterior_of_its_fit_alone():
    model, alone = both(["memory", "gappy"])
    for method in (fb.correct, partial(fb.posterior, n_resamples=30)):
        together = method(model, family="contrast")
        for position, own in enumerate(alone):
            assert_same(together, position, method(own), rtol=5e-3)


@pytest.mark.parametrize("shuffle", ["permute", "flip"])
def test_a_family_takes_the_maximum_over_scores_under_the_same_draws(shuffle):
    scores = ["memory", "word list", "gappy"]
    model, alone = both(scores)
    shuffling = model.shuffles([0, 1, 2], shuffle)
    assert model.apart([0, 1, 2], shuffling) == [[0, 1], [2]]
    (shared,) = model.shuffled([0, 1], shuffling)
    assert shared.contrasts == (0, 1) and shared.products.data.residuals is model.residuals
    options = {"statistics": "voxel", "n_resamples": 50, "shuffle": shuffle}
    result = fb.permute(model, **options)
    nulls = np.array([result.values("null_voxel", name) for name in scores])
    expected = fb.permute(alone[1], **options)
    z = fb.distributions.to_z(expected.values("null_voxel"), "t", expected.df(0))
    np.testing.assert_allclose(nulls[1], z, rtol=1e-4)
    reached = nulls.max(axis=0) >= np.abs(result.values("z", "gappy"))[:, None] - 1e-5
    np.testing.assert_allclose(result.values("p_fwe_voxel", "gappy"), reached.mean(axis=1))
    assert result.survivors(contrast="memory").any() and "2 for gappy" in str(result)


def test_a_score_with_gaps_is_shuffled_by_the_draws_that_fall_on_its_rows():
    (images, table), (model, _) = study(), both(["memory", "sparse"])
    shuffling = model.shuffles([0, 1], "permute", "freedman-lane")
    draws, rows = shuffling.scheme.sample(0, 0, 5), np.flatnonzero(table["sparse"].notna())
    design = np.column_stack([table["sparse"], table["age"], pd.get_dummies(table["site"])])
    data = images.get_fdata().reshape(-1, N).T
    own = SomeObservations(shuffling.scheme, rows).own(draws)
    expected = naive.freedman_lane(data[rows], design[rows], [1, 0, 0, 0, 0], own)
    (fit,) = model.shuffled([1], shuffling)
    np.testing.assert_allclose(fit.maps(draws)[0], expected, atol=1e-4)


def test_permutations_fall_evenly_on_some_rows_and_keep_their_other_pairings():
    draws, rows = np.array([*itertools.permutations(range(5))]), np.array([0, 2, 3])
    own = SomeObservations(Permutations(5), rows).own(draws)
    assert Counter(map(tuple, own)) == dict.fromkeys(itertools.permutations(range(3)), 20)
    stays = np.isin(draws[:, rows], rows)
    assert (rows[own][stays] == draws[:, rows][stays]).all()


def test_subjects_with_a_gap_in_one_row_are_flipped_whole():
    images, table = study()
    table = table.assign(subject=np.arange(N) // 2, iq=np.repeat(table["memory"][:12], 2).values)
    table["eq"] = table["iq"].where(table.index != 5) ** 2
    fitting = {"table": table, "subjects": "subject", "match": "position", "missing": "drop"}
    model = fb.fit(images, each=["iq", "eq"], whole_blocks=True, **fitting)
    null = model.shuffles([0, 1]).null
    assert null.kind != "permutations" and null.whole == "subjects"
    with pytest.raises(InputError, match="'eq' lacks some rows"):
        model.shuffles([0, 1], "permute")
    with pytest.raises(InputError, match=r"score 'iq'.*no effect of its own"):
        fb.fit(images, "C(subject)", each=["iq"], **fitting)


def test_a_voxel_that_is_constant_without_a_subject_has_no_effect_for_its_score():
    _, table = study()
    data = np.random.default_rng(1).normal(size=(N, 3))
    data[:, 1] = np.arange(N) == 2
    model = fb.fit(data, "age", table=table, each=["memory", "gappy"], missing="drop")
    result = fb.permute(model, n_resamples=20)
    assert result.values("stat", "gappy")[1] == 0 != result.values("stat", "memory")[1]


def test_many_scores_keep_float32_maps_and_the_same_p_values(monkeypatch, tmp_path):
    model, _ = both(SCORES[:3])
    wide = fb.permute(model, n_resamples=20)
    monkeypatch.setattr(assembly, "_MANY_VALUES", 500)
    narrow = fb.load(fb.permute(model, n_resamples=20).save(tmp_path / "out"))
    assert narrow.dataset["stat"].dtype == narrow.dataset["effect"].dtype == np.float32
    assert narrow.dataset["p_fwe_tfce"].equals(wide.dataset["p_fwe_tfce"])
    np.testing.assert_allclose(narrow.dataset["cohens_d"], wide.dataset["cohens_d"], rtol=1e-6)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"each": ["memory", "gappy"]}, "'gappy' has no value for .*missing='drop'"),
        ({"each": ["memry"]}, "each='memry' is not a column"),
        ({"each": ["age"]}, "'age' is in the formula and in each="),
        ({"each": ["memory", "mem*"]}, "'memory' more than once"),
        ({"each": ["memory"], "contrasts": "age"}, "Leave the contrasts out"),
        ({"each": ["memory"], "design": np.ones((N, 1))}, "not as a matrix"),
        ({"each": ["months"]}, "score 'months'. It is constant, or a combination"),
        ({"each": []}, "number of scores"),
    ],
)
def test_bad_scores_are_refused_by_name(keywords, message):
    images, table = study()
    with pytest.raises(InputError, match=message):
        fb.fit(images, **{"design": FORMULA} | keywords, table=table.assign(months=12 * table.age))


def test_the_command_line_takes_lists_and_patterns_and_writes_a_report(tmp_path):
    images, table = study()
    images.to_filename(tmp_path / "all.nii")
    table.to_csv(tmp_path / "table.tsv", sep="\t", index=False, na_rep="n/a")
    arguments = f"permute {tmp_path}/all.nii --table {tmp_path}/table.tsv -o {tmp_path}/out -n 20"
    each = ["--formula", FORMULA, "--each", "memory,gappy", "--each", "word*", "--missing", "drop"]
    with pytest.raises(SystemExit, match="0"):
        main([*arguments.split(), *each])
    result = fb.load(tmp_path / "out")
    assert result.contrasts == ["memory", "gappy", "word list"]
    assert [result.df(i) for i in range(3)] == [(19,), (17,), (19,)]
    fb.report([result], tmp_path / "report.html")
    assert "Each of 3 scores joined" in (tmp_path / "report.html").read_text("utf-8")


def test_sets_of_rows_that_may_be_subjects_must_be_named():
    images, table = study()
    table["series"] = [f"s{row // 3}" for row in range(N)]
    with pytest.raises(InputError, match="each of 8 sets of rows its own mean"):
        fb.fit(images, "series", each=["memory"], table=table)
    assert fb.fit(images, "series", each=["memory"], table=table, subjects="none").df == N - 9
