"""Results that release 0.1.0 saved open whole."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import fwerbayes as fb
from fwerbayes import provenance
from fwerbayes.results.outcomes import outcomes
from fwerbayes.spaces import SPACES

RELEASED = "volume columns gifti overlay nifti_overlay hemispheres cifti parcels".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format1")
    with zipfile.ZipFile(Path(__file__).parent / "format1/results.zip") as archive:
        archive.extractall(folder)
    return folder


def check_whole(folder):
    result, raw = fb.load(folder), xr.load_dataset(folder / "result.nc", engine="h5netcdf")
    assert raw.attrs["format_version"] == 1
    assert type(result.space) is SPACES[raw.attrs["space"]]
    geometry = {f"geometry_{name}": array for name, (_, array) in result.space.geometry().items()}
    for name, array in raw.variables.items():
        kept = geometry[name] if name in geometry else result.dataset[name].values
        np.testing.assert_array_equal(kept, array.values)
    assert set(result.variables) == set(raw.data_vars) - set(geometry)
    for name in "options", "sources", "left_out", "notes", "versions":
        assert result.record(name) == json.loads(raw.attrs[name])

    then = (folder / "summary.txt").read_text("utf-8")
    assert all(note in str(result) for note in result.record("notes"))
    counts = sorted(re.findall(r"^  (\S.*?)  +(\d+) \w+ survive", then, re.MULTILINE))
    now = [each for i in range(len(result.contrasts)) for each in outcomes(result, i)]
    assert counts == sorted((each.label, str(each.count)) for each in now)
    return result


@pytest.mark.parametrize("study", [*RELEASED, "welch", "timeseries"])
def test_each_method_and_space_gives_its_summary_and_report(saved, study):
    results = [check_whole(folder) for folder in sorted((saved / study).iterdir())]
    assert len(results) == (3 if study in RELEASED else 2)
    assert all(len(result.clusters()) for result in results if study in RELEASED)
    # Drawing takes the time, and the other surfaces are drawn as the first is.
    page = fb.report(results[-1:] if study in RELEASED[3:] else results)
    assert "40 random sign flips" in page.methods
    own = {"welch": "Welch", "timeseries": "AR", "volume": "Stephens"}
    assert own.get(study, "12 obs") in page.methods


def test_a_migrated_result_is_saved_as_the_current_format(saved, tmp_path):
    old = fb.load(saved / "welch/classical")
    again = fb.load(old.save(tmp_path))
    assert again.dataset.identical(old.dataset) and str(again) == str(old)
    assert provenance.RegionSearched(36, 59, "voxels") in again.facts
    assert again.img("stat").header.get_intent()[:2] == ("t test", (0,))


def test_both_hemispheres_of_an_earlier_release_are_replaced(saved, tmp_path):
    folder = shutil.copytree(saved / "hemispheres/permutation", tmp_path / "out")
    for side in "LR":
        (folder / f"c1_tfce_hemi-{side}.func.gii").write_text("a map")
    fb.load(saved / "columns/classical").save(folder, overwrite=True)
    assert not list(folder.glob("*.gii"))


def test_a_saved_fact_loads_with_fewer_fields_more_fields_or_of_an_unknown_kind():
    def loaded(kind, **fields):
        return provenance.from_record({"fact": kind, "fields": fields, "text": "Words."})

    assert loaded("RowsMatched", table="t", columns=["id"]) == provenance.RowsMatched("t", ("id",))
    assert loaded("VarianceGroups", count=2, later=1) == provenance.VarianceGroups(2)
    assert loaded("Later", count=2) == loaded("VarianceGroups") == provenance.Remark("Words.")
