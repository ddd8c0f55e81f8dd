"""Each run's design, from BIDS events and confounds or as a ready matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, check_count, listing
from fwerbayes.io.cells import check_spellings
from fwerbayes.io.rows import Table
from fwerbayes.io.tables import numeric_matrix
from fwerbayes.provenance import EventsOutsideRun, Fact, UnlabelledEvents

HRF_MODELS = tuple(
    shape + extra
    for shape in ("glover", "spm")
    for extra in ("", " + derivative", " + derivative + dispersion")
)
MAX_COLUMNS = 2000
_UNLABELLED, _ONLY_CONDITION = "unlabelled", "task"
# nilearn's regressors start this many seconds before the first scan.
_EARLIEST = -24
# Onsets in minutes all lie in the first sixtieth of a run.
_EARLY_SHARE = 1 / 45


@dataclass(frozen=True, eq=False)
class RunDesign:
    """`conditions` are the columns to test when no contrast is given."""

    matrix: pd.DataFrame
    conditions: list[str]
    facts: list[Fact]


def _condition_names(events: Table) -> np.ndarray:
    label = events.column("trial_type")
    if label is None:
        return np.full(len(events.frame), _ONLY_CONDITION)

    def text(value: Any) -> str:
        if pd.isna(value) or str(value).strip() in ("", "n/a"):
            return _UNLABELLED
        return f"{value:.15g}" if isinstance(value, float) else str(value).strip()

    return np.array([text(value) for value in events.frame[label]], str)


def check_conditions(tables: Sequence[Table]) -> None:
    """Refuse a condition that is spelled in two ways, within a run or between runs."""
    events = [table for table in tables if not is_design_matrix(table)]
    cells = [(table.name, str(name)) for table in events for name in _condition_names(table)]

    def where(row: int) -> str:
        return "In {}, trial_type holds {!r}".format(*cells[row])

    # A fixation cross is often written +.
    check_spellings(
        pd.Series(["fixation +" if name == "+" else name for _, name in cells], dtype=object), where
    )


def _timings(events: Table) -> np.ndarray:
    """Each event's onset, duration and height."""
    labels = [events.column(name) for name in ("onset", "duration", "modulation")]
    if labels[1] is None:
        raise InputError(f"There is no duration in {events.name}. Add it, as 0 for brief events.")
    given = [label for label in labels if label is not None]
    timings = np.ones((len(events.frame), 3))
    timings[:, : len(given)] = events.numbers(given, "Fill it in, or remove the event")
    if not len(timings) or timings[:, 1].min() < 0:
        fault = f"the duration {timings[:, 1].min():g}" if len(timings) else "no event"
        raise InputError(f"There is {fault} in {events.name}. Give events that last 0 s or more.")
    return timings


def _from_events(events: Table, times: np.ndarray, hrf_model: str) -> RunDesign:
    from nilearn.glm.first_level import compute_regressor

    timings, names, facts = _timings(events), _condition_names(events), list[Fact]()
    seen = (timings[:, 0] < times[-1]) & (timings[:, 0] + timings[:, 1] >= times[0] + _EARLIEST)
    if seen.mean() <= 0.5 or timings[:, 1].max() > 1.2 * times[-1]:
        raise InputError(
            f"The events in {events.name} last until {timings[:, :2].sum(axis=1).max():g}, but "
            f"the last scan is at {times[-1]:g} s. Give onsets and durations in seconds from the "
            "first scan, and check t_r."
        )
    if np.ptp(timings[:, 0]) and timings[:, 0].max() < times[-1] * _EARLY_SHARE:
        raise InputError(
            f"The last event in {events.name} starts at {timings[:, 0].max():g}, but the run lasts "
            f"{times[-1]:g} s. If the onsets are in minutes, give them in seconds."
        )
    if not seen.all():
        facts.append(EventsOutsideRun(events.name, int((~seen).sum())))
    if _UNLABELLED in names:
        facts.append(UnlabelledEvents(_UNLABELLED))
    early = np.maximum(times[0] + _EARLIEST - timings[:, 0], 0)
    timings[:, :2] += early[:, None] * (1, -1)
    conditions, columns = np.unique(names[seen]).tolist(), []
    check_count(f"The number of conditions in {events.name}", len(conditions), most=MAX_COLUMNS)
    for condition in conditions:
        own = timings[seen & (names == condition)].T
        values, labels = compute_regressor(own, hrf_model, times, condition, min_onset=_EARLIEST)
        columns.append(pd.DataFrame(values, columns=labels))
    return RunDesign(pd.concat(columns, axis=1), conditions, facts)


def _drift(times: np.ndarray, high_pass: float) -> pd.DataFrame:
    """Cosines below `high_pass`, and the constant."""
    from nilearn.glm.first_level import make_first_level_design_matrix

    if high_pass * (times[1] - times[0]) >= 0.25:
        raise InputError(
            f"high_pass={high_pass:g} would remove most of the data. Give it in Hz, such as 0.01."
        )
    return make_first_level_design_matrix(times, high_pass=high_pass).reset_index(drop=True)


def _confounds(table: Table, n_scans: int) -> pd.DataFrame:
    """A difference from the scan before has no first value, so it gets the column's mean."""
    frame = pd.DataFrame(numeric_matrix(table.frame, table.name), columns=table.frame.columns)
    frame.iloc[:1] = frame.iloc[:1].fillna(frame.mean())
    return Table(frame, table.name).per_scan(n_scans, "confound_", "Give a row for each scan")


def is_design_matrix(events: Table) -> bool:
    return events.column("onset") is None


def run_design(
    events: Table, confounds: Table | None, times: np.ndarray, hrf_model: str, high_pass: float
) -> RunDesign:
    """The columns are in nilearn's order: conditions, confounds, drifts, constant."""
    if is_design_matrix(events):
        remedy = "Give events with the columns onset and duration, or a design with a row a scan"
        given = events.per_scan(times.size, "x", remedy)
        constant = (given.nunique() == 1) & (given.iloc[0] != 0)
        tested = [name for name in given if not constant[name] and not name.startswith("drift_")]
        task = RunDesign(given, tested, [])
        slow = pd.DataFrame({} if constant.any() else {"constant": np.ones(times.size)})
    else:
        task, slow = _from_events(events, times, hrf_model), _drift(times, high_pass)
    extra = (
        []
        if confounds is None or confounds.frame.shape[1] == 0
        else [_confounds(confounds, times.size)]
    )
    matrix = pd.concat([task.matrix, *extra, slow], axis=1)
    if matrix.columns.has_duplicates:
        repeated = listing(matrix.columns[matrix.columns.duplicated()])
        raise InputError(
            f"The design of {events.name} has several columns named {repeated}. Rename the "
            "condition or confound."
        )
    check_count(f"The number of columns for {events.name}", matrix.shape[1], most=MAX_COLUMNS)
    return RunDesign(matrix, task.conditions, task.facts)
