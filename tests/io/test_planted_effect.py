"""Studies as labs might hold them give the planted effect or a refusal, and nothing else."""

import itertools
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fwerbayes as fb

STYLES = ["sub-{}", "sub-{:02d}", "{}", "{:03d}", "P{:02d}", "s{}", "subj_{}", "AB{}x"]
HEADERS = ["participant_id", "Subject ID", "PTID", "ID", "code", "Proband", None]
SESSIONS = [
    ("ses-1", "ses-2"),
    ("ses-02", "ses-01"),
    ("ses-pre", "ses-post"),
    ("pre", "post"),
    ("t1", "t2"),
    ("run1", "run2"),
]
LAYOUTS = [
    "{s}{v}_con.nii",
    "{s}/{s}{v}.nii",
    "{s}/x{v}/con_0001.nii",
    "{g}s/{s}{v}.nii",
    "{g}/{s}{v}.nii",
]
# The fixture holds no state.
THOROUGH = settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])


def build(write_maps, folder, seed, name_of, sessions):
    """The files, and the true table in some order. Conditions are crossed over the sessions."""
    rng = np.random.default_rng(seed)
    numbers = rng.permutation(12) + 1 if rng.random() < 0.7 else rng.choice(300, 12, False) + 1
    rows = [
        {"number": number, "group": ["control", "patient"][i // 6], "visit": visit}
        for (i, number), visit in itertools.product(enumerate(numbers), range(len(sessions) or 1))
    ]
    table = pd.DataFrame(rows)
    table["condition"] = (table.visit + table.number) % 2 + 1
    levels = 5 * (table.condition - 1 if sessions else table.group == "patient")
    names = [name_of(row) for row in table.itertuples()]
    files = write_maps(dict(zip(names, levels, strict=True)), Path(folder))
    files = [sorted(files), [files[i] for i in rng.permutation(len(files))]][rng.integers(2)]
    if rng.random() < 0.5:
        table = table.sample(frac=1, random_state=seed).reset_index(drop=True)
    return files, table


def effect(files, table, sessions):
    formula = "C(condition)" if sessions else "group"
    return fb.fit(files, formula, table=table).estimate(0).effect.mean()


@THOROUGH
@given(
    seed=st.integers(0, 1000),
    styles=st.tuples(st.sampled_from(STYLES), st.sampled_from(STYLES)),
    header=st.sampled_from(HEADERS),
    layout=st.sampled_from(LAYOUTS),
    sessions=st.sampled_from([(), (), (), *SESSIONS]),
    session_column=st.sampled_from(["session", "time", "when", None]),
    coding=st.sampled_from(["label", "value", "other"]),
    decoy=st.sampled_from([None, "Subject No", "No", "rank"]),
)
def test_the_effect_or_a_refusal(
    write_maps, seed, styles, header, layout, sessions, session_column, coding, decoy
):
    def name_of(row):
        visit = f"_{sessions[row.visit]}" if sessions else ""
        return layout.format(s=styles[0].format(row.number), v=visit, g=row.group)

    with tempfile.TemporaryDirectory() as folder:
        files, truth = build(write_maps, folder, seed, name_of, sessions)
        table = truth[["group", "condition"]].copy()
        # Ids that are written in another style still have the same number.
        ids = truth.number.map(styles[seed % 2].format)
        ids = ids.astype(int) if ids.str.isdigit().all() and seed % 3 else ids
        if decoy and (header or decoy != "Subject No"):
            table[decoy] = np.arange(len(table))[:: -1 if decoy == "rank" else 1] + 1
        table = table.set_axis(list(ids)) if header is None else table.assign(**{header: ids})
        if sessions and session_column:
            values = [label.removeprefix("ses-").lstrip("runt") for label in sessions]
            labels = {"label": sessions, "value": values, "other": ("a", "b")}[coding]
            table[session_column] = [labels[visit] for visit in truth.visit]
        with suppress(fb.InputError):
            assert abs(effect(files, table, sessions) - 5) < 0.3


@settings(THOROUGH, max_examples=25)
@given(
    seed=st.integers(0, 1000),
    label=st.sampled_from(["{}", "{:02d}", "{:04d}", "P{:02d}", "NDAR{}AB"]),
    sessions=st.sampled_from([(), ("1", "2"), ("02", "01"), ("pre", "post"), ("M00", "M12")]),
    session_column=st.sampled_from(["session_id", "session", "ses"]),
    prefixed=st.booleans(),
    nested=st.booleans(),
    ending=st.sampled_from(
        ["con", "task-n2back_run-1_space-MNI152NLin2009cAsym_res-2_stat-effect"]
    ),
)
def test_bids_is_never_refused(
    write_maps, seed, label, sessions, session_column, prefixed, nested, ending
):
    def name_of(row):
        parts = [
            f"sub-{label.format(row.number)}",
            *[f"ses-{s}" for s in sessions[row.visit :][:1]],
        ]
        return "/".join([*parts, "func"] * nested + ["_".join([*parts, ending]) + ".nii"])

    with tempfile.TemporaryDirectory() as folder:
        files, truth = build(write_maps, folder, seed, name_of, sessions)
        table = truth[["group", "condition"]].assign(
            participant_id=[f"sub-{label.format(number)}" for number in truth.number],
            age=truth.number % 7 + 1,
            order=np.arange(len(truth)) + 1,
        )
        if sessions:
            table[session_column] = ["ses-" * prefixed + sessions[visit] for visit in truth.visit]
        table.to_csv(path := Path(folder, "participants.tsv"), sep="\t", index=False)
        assert abs(effect(files, path, sessions) - 5) < 0.3
