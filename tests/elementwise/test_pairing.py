"""Variances whose rows or columns come in another order than the data's."""

import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb

RNG = np.random.default_rng(0)
EFFECTS, VARIANCES = RNG.normal(size=(10, 4)), RNG.uniform(0.1, 2, (10, 4))
IDS = pd.DataFrame({"participant_id": [f"sub-{i:02}" for i in range(1, 11)]})


def assert_paired(data, variances, arrays=(EFFECTS, VARIANCES), **options):
    expected = fb.fit(arrays[0], variances=arrays[1]).estimate(0).stat
    assert fb.fit(data, variances=variances, **options).estimate(0).stat == pytest.approx(expected)


@pytest.mark.parametrize("has_ids", [False, True])
def test_position_does_not_overrule_ids(has_ids):
    data, variances = (IDS.join(pd.DataFrame(each)) for each in (EFFECTS, VARIANCES))
    data, options = (data, {"match": "position"}) if has_ids else (EFFECTS, {"table": IDS})
    assert_paired(data, variances, **options)
    with pytest.raises(fb.InputError, match="subject '1', but number 1 in the variances is sub-10"):
        fb.fit(data, variances=variances[::-1].reset_index(drop=True), **options)


def test_an_index_in_another_order_is_refused():
    data, variances = (pd.DataFrame(each, range(101, 111)) for each in (EFFECTS, VARIANCES))
    assert_paired(data, variances)
    assert_paired(data, variances.set_axis(data.index[::-1]), match="position")
    with pytest.raises(fb.InputError, match="same index in different orders"):
        fb.fit(data, variances=variances[::-1])


def test_columns_that_are_named_by_numbers():
    data, variances = (pd.DataFrame(each, columns=[1, 2, 3, 4]) for each in (EFFECTS, VARIANCES))
    assert_paired(data, VARIANCES)
    assert_paired(EFFECTS, variances)
    assert_paired(data, variances.rename(columns=str).iloc[:, ::-1])


def test_regions_of_a_connectome_in_another_order():
    arrays = [each[:, None] + each[..., None] for each in (EFFECTS, VARIANCES)]
    data, variances = ([pd.DataFrame(m, [*"abcd"], [*"abcd"]) for m in each] for each in arrays)
    assert_paired(data, [each.loc[[*"cadb"], [*"cadb"]] for each in variances], arrays)
