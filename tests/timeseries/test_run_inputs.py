import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb
from fwerbayes.cli import main


def image(series, t_r=None, affine=None):
    made = nib.Nifti1Image(series.T.reshape(5, 4, 2, -1), np.eye(4) if affine is None else affine)
    if t_r:
        made.header.set_xyzt_units("mm", "msec")
        made.header["pixdim"][4] = 1000 * t_r
    return made


def stat(bold, events, **options):
    return fb.fit_timeseries(bold, events, **{"contrasts": "a - b", **options}).estimate(0).stat


def test_every_form_of_a_run_gives_the_same_map(make_series, make_events, tmp_path):
    series, events = make_series(), make_events()
    expected = stat(series, events, t_r=2)
    image(series).to_filename(tmp_path / "run_bold.nii.gz")
    (tmp_path / "run_bold.json").write_text('{"RepetitionTime": 2}')
    np.testing.assert_allclose(stat(tmp_path / "run_bold.nii.gz", events), expected, atol=1e-5)
    np.testing.assert_allclose(stat(image(series, t_r=2), events), expected, atol=1e-5)
    gifti = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(r.astype("f4")) for r in series])
    for bold in (nib.four_to_three(image(series)), pd.DataFrame(series), series.tolist(), gifti):
        np.testing.assert_allclose(stat(bold, events, t_r=2), expected, atol=1e-3)
    assert stat(series[:, 0], events, t_r=2) == stat(series[:, :1], events, t_r=2)


def test_events_as_people_save_them(make_series, make_events, tmp_path):
    series, events, path = make_series(), make_events(), tmp_path / "events.csv"
    typed = events.iloc[::-1].rename(columns=str.title).assign(response_time="n/a")
    typed.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig")
    np.testing.assert_allclose(stat(series, path, t_r=2), stat(series, events, t_r=2), atol=1e-5)
    coded = events.assign(trial_type=events["trial_type"].map({"a": 1, "b": 2}))
    model = fb.fit_timeseries(series, coded, t_r=2)
    assert model.contrast_names == ("1", "2", "unlabelled")
    np.testing.assert_allclose(model.estimate(1).stat, stat(series, events, t_r=2, contrasts="b"))
    assert fb.fit_timeseries(series, events[["onset", "duration"]], t_r=2).contrast_names == (
        "task",
    )


def test_patterns_give_runs_and_mismatched_names_are_refused(make_series, make_events, tmp_path):
    series, events = [make_series(seed=s) for s in (1, 2)], [make_events(seed=s) for s in (1, 2)]
    for run, values, table in zip((2, 10), series, events, strict=True):
        image(values, t_r=2).to_filename(tmp_path / f"run-{run}_bold.nii")
        table.to_csv(tmp_path / f"run-{run}_events.tsv", sep="\t", index=False)
    found = stat(tmp_path / "*_bold.nii", tmp_path / "*_events.tsv")
    np.testing.assert_allclose(found, stat(series, events, t_r=2), atol=1e-5)
    with pytest.raises(fb.InputError, match="different runs"):
        stat(tmp_path / "*_bold.nii", sorted(tmp_path.glob("*_events.tsv")))
    with pytest.raises(fb.InputError, match="twice"):
        stat([tmp_path / "run-2_bold.nii"] * 2, events)


def test_confounds_may_be_redundant_and_lack_a_first_difference(make_series, make_events):
    motion = pd.DataFrame({"x": make_series(count=1, seed=5)[:, 0]})
    confounds = motion.assign(dx=motion["x"].diff(), again=1e9 * motion["x"], spike=np.eye(160)[9])
    series, events = make_series(), make_events()
    spoiled = series + 50 * confounds[["x"]].to_numpy() + 1e3 * confounds[["spike"]].to_numpy()
    clean = stat(series, events, t_r=2, confounds=confounds.drop(columns="again"))
    np.testing.assert_allclose(stat(spoiled, events, t_r=2, confounds=confounds), clean, atol=1e-4)


def test_elements_without_data_in_any_run_are_left_out(make_series, make_events):
    first, second = make_series(seed=1), make_series(seed=2)
    expected = stat([first[:, 3:], second[:, 3:]], make_events(), t_r=2)
    first[7, 0], second[:, 1], second[3, 2] = np.nan, 5, np.inf
    model = fb.fit_timeseries([first, second], make_events(), t_r=2, contrasts="a - b")
    np.testing.assert_allclose(model.estimate(0).stat, expected, atol=1e-5)
    assert sum(model.study.left_out.values()) == 3


def test_a_run_without_a_condition_is_left_out_of_its_contrasts(make_series, make_events):
    series, events = [make_series(seed=s) for s in (1, 2)], make_events()
    lacking = events.query("trial_type != 'a'")
    too_late = pd.concat([lacking, events.iloc[:1].assign(onset=317.5, trial_type="a")])
    alone = stat(series[1], events, t_r=2, noise_model="ols")
    for first in (lacking, too_late):
        model = fb.fit_timeseries(
            series, [first, events], t_r=2, contrasts=[1, -1, 0], noise_model="ols"
        )
        np.testing.assert_allclose(model.estimate(0).stat, alone, atol=1e-5)
        assert "are left out: 1" in repr(model)


def test_real_bids_events_are_read(reference, make_series):
    for path in (reference / "neuro" / "formats" / "bids").rglob("*_events.tsv"):
        model = fb.fit_timeseries(make_series(300), path, t_r=2)
        assert set(model.contrast_names) == set(pd.read_csv(path, sep="\t")["trial_type"])


def test_bad_input_is_refused(make_series, make_events):
    series, events = make_series(), make_events()
    shifted = image(series, affine=np.diag([2, 1, 1, 1]))
    cases = {
        "Give t_r": {"t_r": None, "bold": image(series)},
        "in seconds": {"t_r": 2000},
        "repetition times": {"t_r": None, "bold": [image(series, 2), image(series, 3)]},
        "check t_r": {"events": events.assign(onset=events["onset"] * 1000)},
        "no duration": {"events": events.drop(columns="duration")},
        "the duration -1": {"events": events.assign(duration=-1)},
        "row 1 has no value for 'onset'": {"events": events.assign(onset=events["onset"].shift())},
        "no event": {"events": events.iloc[:0]},
        "columns onset and duration": {"events": events.rename(columns={"onset": "start"})},
        "1 runs, but 2 tables": {"events": [events, events]},
        "150 rows in the confounds": {"confounds": series[:150, :2]},
        "row 2 has no value": {"confounds": pd.DataFrame({"x": series[:, 0]}).shift(2)},
        "several columns named 'a'": {"confounds": pd.DataFrame({"a": series[:, 0]})},
        "fewer confounds": {"confounds": make_series(count=150, seed=1)},
        "1 scan": {"bold": image(series).slicer[..., 0]},
        "not on the grid": {"bold": [image(series), shifted]},
        "other columns": {"bold": [series, series[:, 1:]]},
        "varies in every run": {"bold": np.ones((160, 3))},
        "Cannot understand": {"contrasts": "a - d"},
        "all zeros": {"contrasts": "a - a"},
        "No run can estimate": {
            "events": pd.concat([events, events.replace("a", "d").query("trial_type == 'd'")])
        },
        "in Hz": {"high_pass": 128},
        "'ar1'": {"noise_model": "arma"},
        "'glover'": {"hrf_model": "gamma"},
        "0 to 1": {"slice_time_ref": 2},
    }
    for message, changes in cases.items():
        with pytest.raises(fb.InputError, match=message):
            fb.fit_timeseries(**{"bold": series, "events": events, "t_r": 2, **changes})


def test_the_command_line_takes_runs_and_events(make_series, make_events, tmp_path):
    series, motion = [make_series(seed=s) for s in (1, 2)], make_series(count=2, seed=3)
    for run, values in enumerate(series):
        image(values).to_filename(tmp_path / f"{run}.nii")
    make_events().to_csv(tmp_path / "events.tsv", sep="\t", index=False)
    np.savetxt(tmp_path / "rp.txt", motion)
    words = [
        tmp_path / "?.nii",
        "--events",
        tmp_path / "events.tsv",
        "--t-r",
        2,
        "--contrast",
        "a - b",
    ]
    words += ["--confounds", tmp_path / "rp.txt"] * 2 + [
        "--slice-time-ref",
        0.5,
        "-o",
        tmp_path / "out",
    ]
    with pytest.raises(SystemExit, match="0"):
        main(["correct", *map(str, words)])
    expected = stat(series, make_events(), t_r=2, confounds=[motion] * 2, slice_time_ref=0.5)
    np.testing.assert_allclose(fb.load(tmp_path / "out").values("stat"), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("run", "events"),
    [
        ("run1_bold.nii", "run2_events.tsv"),
        ("sub01_Run_01.nii", "sub02_run-1_events.tsv"),
        ("session1/bold.nii", "session2/events.tsv"),
    ],
)
def test_names_of_other_runs_are_refused(make_series, make_events, tmp_path, run, events):
    for name in run, events:
        (tmp_path / name).parent.mkdir(exist_ok=True)
    image(make_series(), t_r=2).to_filename(tmp_path / run)
    make_events().to_csv(tmp_path / events, sep="\t", index=False)
    with pytest.raises(fb.InputError, match="different runs"):
        stat([tmp_path / run, image(make_series(seed=1), 2)], [tmp_path / events, make_events()])


def test_slips_in_events_are_refused(make_series, make_events):
    series, events = make_series(), make_events().dropna()
    first = events.index == events.index[events.trial_type == "a"][0]
    for slip in "A", "a.", "#REF!":
        with pytest.raises(fb.InputError, match=f"trial_type holds '{slip}'"):
            stat(series, events.assign(trial_type=events.trial_type.mask(first, slip)), t_r=2)
    with pytest.raises(fb.InputError, match="differ only in case"):
        stat([series, series[::-1]], [events, events.replace("a", "A")], t_r=2)
    for onset, duration in (60, 60), (60, 1), (1000, 1000):
        scaled = events.assign(onset=events.onset / onset, duration=events.duration / duration)
        with pytest.raises(fb.InputError, match="minutes"):
            stat(series, scaled, t_r=2)


def test_a_sidecars_start_time_is_the_time_of_a_scan(make_series, make_events, tmp_path):
    series, events, path = make_series(), make_events(), tmp_path / "desc-preproc_bold.nii"
    image(series).to_filename(path)
    path.with_suffix(".json").write_text('{"RepetitionTime": 2, "StartTime": 0.9}')
    for given, meant in (None, 0.45), (0, 0):
        expected = stat(series, events, t_r=2, slice_time_ref=meant)
        np.testing.assert_allclose(stat(path, events, slice_time_ref=given), expected, atol=1e-5)
    assert "0.9 s after its start" in repr(fb.fit_timeseries(path, events))
    path.with_suffix(".json").write_text('{"RepetitionTime": 2, "StartTime": 900}')
    with pytest.raises(fb.InputError, match="StartTime=900"):
        stat(path, events)
