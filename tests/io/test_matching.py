import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb
from fwerbayes.io import Observations
from fwerbayes.io.matching import match_rows
from tests import naive


def pair(files, **columns):
    data = Observations(None, len(files), None, 0, tuple(files), tuple(files))
    return match_rows(pd.DataFrame(columns), data, "the table")[0].tolist()


@pytest.mark.parametrize(
    ("pattern", "ids"),
    [
        ("sub-{}_con.nii.gz", ["sub-1", "sub-2", "sub-10"]),
        ("sub-{:03d}_ses-1_con_0002.nii", [1, 2, 10]),
        ("/study1/{}/run2/cope1.nii.gz", ["01", "02", "10"]),
        ("con_0001_P{:02d}.img", ["p1", "p2", "p10"]),
        ("s{}con.nii", [1.0, 2.0, 10.0]),
    ],
)
def test_rows_are_matched_by_id(pattern, ids):
    assert pair([pattern.format(i) for i in (1, 10, 2)], participant_id=ids) == [0, 2, 1]


def test_rows_without_images_are_allowed():
    assert pair(["sub-3.nii", "sub-1.nii"], id=[1, 2, 3]) == [2, 0]


def test_rows_are_matched_by_file():
    files = ["/data/b/cope.nii.gz", "/data/a/cope.nii.gz"]
    assert pair(
        files, subject=["x", "y"], t1=["a/t1.nii", "b/t1.nii"], con=["a\\cope.nii", "b/cope.nii.gz"]
    ) == [1, 0]


@pytest.mark.parametrize(
    ("sessions", "names"), [([1, 2], ["ses-02", "ses-01"]), (["pre", "post"], ["post", "pre"])]
)
def test_sessions_are_matched(sessions, names):
    files = [f"sub-{i}_{name}.nii" for i in (2, 1) for name in names]
    assert pair(files, subject=[1, 1, 2, 2], session=sessions * 2, score=[2, 1, 2, 1]) == [
        3,
        2,
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("files", "columns", "message"),
    [
        (["sub-1.nii", "sub-3.nii"], {"id": [1, 2]}, "no row of its own for 'sub-3.nii'"),
        (["sub-1_a.nii", "sub-1_b.nii"], {"id": [1, 2]}, "no row of its own"),
        (
            ["sub-1a.nii", "sub-2.nii", "sub-3.nii"],
            {"id": [1, 2, 3]},
            "no row of its own for 'sub-1a.nii'",
        ),
        (["a.nii", "b.nii"], {"id": [1, 2]}, "remove the column"),
        (["1_2.nii", "2_1.nii"], {"id": [1, 2]}, "more than one way"),
        (["a.nii", "b.nii"], {"file": ["a.nii", "c.nii"]}, "'b.nii'"),
        (["a.nii", "b.nii"], {"age": [1]}, "b.nii has none"),
        (["sub-1.nii", "sub-2.nii"], {"id": [1, 2, 2]}, "Several rows"),
    ],
)
def test_refusals(files, columns, message):
    with pytest.raises(fb.InputError, match=message):
        pair(files, **columns)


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


def test_a_data_table_is_matched_by_id():
    data = pd.DataFrame({"subject": [*"cabd"], "volume": [3.1, 1.0, 2.2, 3.9]})
    model = fb.fit(data, "age", table=pd.DataFrame({"subject": [*"abcd"], "age": [1, 2, 3, 4]}))
    assert model.estimate(0).effect[0] == pytest.approx(0.96)
