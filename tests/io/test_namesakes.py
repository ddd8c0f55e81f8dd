"""Files that share an id, and may or may not be one subject's."""

import itertools

import nibabel as nib
import numpy as np
import pytest

import fwerbayes as fb

CONDITIONS = "faces", "scrambled_2_faces"
IDS = [f"{number:02}" for number in range(1, 13)]
INITIALS = [first + last for first, last in itertools.product("ABCD", "KLM")]


def write(folder, pattern, correlation, ids=IDS, runs=1, conditions=CONDITIONS):
    """The files, by condition, id and run. Those of one id have this correlation."""
    rng, paths = np.random.default_rng(0), []
    shared = dict(zip(ids, rng.normal(size=(len(ids), 8, 8, 8)), strict=True))
    for condition, who, run in itertools.product(conditions, ids, range(runs)):
        own = rng.normal(size=(8, 8, 8))
        values = correlation**0.5 * shared[who] + (1 - correlation) ** 0.5 * own
        paths.append(folder / pattern.format(condition=condition, who=who, run=run))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        nib.Nifti1Image(values.astype(np.float32), np.eye(4)).to_filename(paths[-1])
    return paths


LAYOUTS = [
    ("{condition}/P{who}.nii", IDS, 1),
    ("{condition}_{who}.nii", IDS, 1),
    ("{condition}/P{who}/con_0001.nii", IDS, 1),
    ("{who}_{condition}.nii", INITIALS, 1),
    ("{condition}/P{who}_{condition}.nii", IDS, 1),
    ("{condition}/P{who}/{condition}.nii", IDS, 1),
    ("{condition}/{who}.nii", [f"{group}_{n}" for group in ("HC", "PD") for n in range(6)], 1),
    ("{condition}/{who}.nii", [f"{site}{n}" for site in "ABCD" for n in range(3)], 1),
    ("{condition}/NDAR{who}.nii", [f"{'A1' * (n % 3)}X{n}Z" for n in range(12)], 1),
    ("{condition}/P{who}_run{run}.nii", IDS, 2),
]


@pytest.mark.parametrize(("pattern", "ids", "runs"), LAYOUTS)
def test_namesakes_that_are_alike_are_refused_with_both_readings(tmp_path, pattern, ids, runs):
    files = write(tmp_path, pattern, 0.2, ids, runs)
    with pytest.raises(fb.InputError, match=r"participant_id.*subjects='none'") as refusal:
        fb.fit(files)
    assert all(str(files[i]) in str(refusal.value) for i in (0, 12 * runs))
    assert fb.fit(files, subjects="none").df == len(files) - 1
    whose = np.tile(np.repeat(ids, runs), 2)
    assert fb.fit(files, subjects=whose).exchangeability.blocks.max() == 11
    table = {"file": [*map(str, files)], "participant_id": whose}
    assert fb.fit(files, table=table).exchangeability.blocks.max() == 11


@pytest.mark.parametrize(("pattern", "ids", "runs"), LAYOUTS)
def test_groups_that_each_count_from_one_are_independent(tmp_path, pattern, ids, runs):
    rules = fb.fit(write(tmp_path, pattern, 0, ids, runs)).exchangeability
    assert rules.blocks.max() == 23 if runs > 1 else rules.blocks is None


def test_a_design_or_blocks_that_pair_the_files_settle_it(tmp_path):
    files, whose = write(tmp_path, "{condition}/P{who}.nii", 0.5), np.tile(range(12), 2)
    design = np.column_stack([np.repeat([1, -1], 12), np.eye(12)[whose]])
    assert fb.fit(files, design, np.eye(13)[0]).df == 11
    assert fb.fit(files, blocks=whose).exchangeability.blocks.tolist() == whose.tolist()


def test_files_that_are_left_out_do_not_shift_the_names(tmp_path):
    files = write(tmp_path, "{condition}/P{who}.nii", 0.5)
    table = {"file": [*map(str, files)], "condition": np.repeat(CONDITIONS, 12)}
    table["age"] = [np.nan, *np.random.default_rng(0).normal(40, 5, 23)]
    with pytest.raises(fb.InputError, match=r"faces/P02\.nii and .*/P02\.nii do"):
        fb.fit(files, "condition + age", table=table, missing="drop")


@pytest.mark.parametrize("n_conditions", [4, 13])
def test_subjects_may_have_many_files_and_lack_some(tmp_path, n_conditions):
    conditions = [letter * 3 for letter in "abcdefghijklm"[:n_conditions]]
    files = write(tmp_path, "{condition}/P{who}.nii", 0.3, conditions=conditions)
    with pytest.raises(fb.InputError, match="share an id"):
        fb.fit([file for i, file in enumerate(files) if i // 12 < n_conditions - i % 3])


def test_numbered_rows_and_blocks_of_sites_do_not_settle_it(tmp_path):
    files = write(tmp_path, "{condition}/P{who}.nii", 0.5)
    table = {"file": [*map(str, files)], "site": np.tile(np.repeat(["a", "b"], 6), 2)}
    with pytest.raises(fb.InputError, match="share an id"):
        fb.fit(files, table=table | {"ID": range(101, 125)})
    with pytest.raises(fb.InputError, match="share an id"):
        fb.fit(files, table=table, blocks="site", whole_blocks=False)


def test_a_site_or_date_beside_an_id_of_its_own_is_no_subject(tmp_path):
    files = write(tmp_path, "{condition}/{who}.nii", 0.5)
    dated = [f.rename(tmp_path / f"P{100 + i}_202403{f.name}") for i, f in enumerate(files)]
    assert fb.fit(dated).df == 23
