"""`fit_timeseries`: from BOLD runs and their events to a fitted model."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fwerbayes.design.events import HRF_MODELS, check_conditions, is_design_matrix, run_design
from fwerbayes.design.partition import DesignSpace
from fwerbayes.design.run_contrasts import RunContrasts, stacked_design
from fwerbayes.errors import InputError, check_choice, check_positive, check_range
from fwerbayes.io import Observations, read_observations
from fwerbayes.io import runs as sources
from fwerbayes.io.rows import Table, read_contrast_files
from fwerbayes.io.zeros import BACKGROUND
from fwerbayes.models.base import Study
from fwerbayes.models.timeseries.effects import Average
from fwerbayes.models.timeseries.model import TimeSeriesModel
from fwerbayes.models.timeseries.noise import air_of, group_noise
from fwerbayes.models.timeseries.runs import OrdinaryFit, RunEffects, refit
from fwerbayes.provenance import Runs, StartTimes, facts_of
from fwerbayes.resampling import single_threaded_blas

MAX_ORDER = 12
LEAST_DF = 10
# By default the noise model looks back this far.
_MEMORY_SECONDS = 5.0
# With a ready design matrix, the repetition time only sets the noise order and the block length.
_USUAL_T_R = 2.0


def _order(noise_model: Any, t_r: float) -> int:
    if noise_model == "auto":
        return int(np.clip(np.ceil(_MEMORY_SECONDS / t_r), 2, 8))
    match = re.fullmatch(r"ols|ar(\d\d?)", str(noise_model).lower())
    if not match or int(match[1] or 0) > MAX_ORDER:
        raise InputError(
            f"noise_model={noise_model!r} is not allowed. Use 'auto', 'ols', or 'ar1' to "
            f"'ar{MAX_ORDER}'."
        )
    return int(match[1] or 0)


def _known_t_r(runs: Sequence[Any], t_r: Any, events: Sequence[Table]) -> tuple[float, bool]:
    """The repetition time, and whether it was stated rather than assumed."""
    seconds = sources.repetition_time(runs, t_r)
    if seconds is not None:
        return seconds, True
    if not all(map(is_design_matrix, events)):
        raise InputError("The files do not state the repetition time. Give t_r, in seconds.")
    index = events[0].frame.index
    step = float(np.diff(index).mean()) if index.dtype.kind == "f" and len(index) > 1 else 0
    return step if 0 < step <= sources.MAX_T_R else _USUAL_T_R, False


def _check_df(name: str, n_scans: int, n_columns: int, order: int) -> None:
    if n_scans - n_columns < LEAST_DF + order:
        raise InputError(
            f"{name} has {n_scans} scan(s) for {n_columns} design column(s), which leaves too few "
            f"to model the noise: {LEAST_DF + order} more are needed than columns. Give a whole "
            "run, or use fewer confounds."
        )


def _common_elements(read: Sequence[Observations], fits: list[OrdinaryFit]) -> Study:
    """Reduce the fits to the elements that have noise in every run."""
    masks = [data.space.mask for data in read]
    present, noisy = np.logical_and.reduce(masks), np.ones(masks[0].shape, bool)
    for own, fit in zip(masks, fits, strict=True):
        noisy[own] &= fit.lengths > 0
    kept, space = present & noisy, read[0].space
    if not kept.any():
        raise InputError(f"No {space.noun} varies in every run. Check the runs and the mask.")
    for number, own in enumerate(masks):
        fits[number] = fits[number].subset(kept[own])
    left_out = dict(read[0].left_out)
    left_out["without data in a later run"] = int((masks[0] & ~present).sum())
    left_out["constant"] = left_out.get("constant", 0) + int((present & ~noisy).sum())
    names = tuple(name for data in read for name in data.sources)
    return Study(space.subset(kept[masks[0]]), names, left_out)


def _spread(fit: OrdinaryFit) -> np.ndarray:
    return fit.lengths / np.sqrt(fit.residuals.shape[1])


def _has_baseline(fits: Sequence[OrdinaryFit]) -> bool:
    """Data that were centred or denoised have lost it."""
    return all(np.mean(fit.means > _spread(fit)) > 0.5 for fit in fits)


def _whitened_model(
    study: Study, fits: list[OrdinaryFit], spans: list[DesignSpace], asked: RunContrasts, t_r: float
) -> TimeSeriesModel:
    dfs, is_air = [span.df for span in spans], np.zeros(study.space.n_elements, bool)
    if facts_of(study.facts, Runs)[0].percent:
        is_air = air_of(np.mean([fit.means for fit in fits], axis=0))
        for fit in fits:
            fit.lengths[:] *= 100 / np.maximum(fit.means, _spread(fit))
    groups = group_noise([fit.angles for fit in fits], dfs, is_air)
    edges = np.cumsum([0, *(len(span.basis) for span in spans)]).tolist()
    shape = study.space.n_elements, edges[-1]
    residuals = np.empty(shape, np.float32) if fits[1:] else fits[0].residuals
    runs, parts = [], [list[RunEffects]() for _ in asked.contrasts]
    for number, span in enumerate(spans):
        scans, weights = slice(*edges[number : number + 2]), asked.weights[number]
        out, tested = residuals[:, scans], [*weights.values()]
        run, found = refit(
            fits.pop(0), span.basis, tested, groups, number=number, scans=scans, out=out
        )
        if dfs[1:]:
            out *= np.float32(np.sqrt(span.df / sum(dfs)))
        runs.append(run)
        for contrast, part in zip(weights, found, strict=True):
            parts[contrast].append(part)
    averages = [Average(own, groups) for own in parts]
    return TimeSeriesModel(study, asked.contrasts, runs, averages, residuals=residuals, t_r=t_r)


def fit_timeseries(
    bold: Any,
    events: Any,
    *,
    t_r: float | None = None,
    contrasts: Any = None,
    confounds: Any = None,
    mask: Any = None,
    mesh: Any = None,
    hrf_model: str = "glover",
    high_pass: float | None = 0.01,
    slice_time_ref: float | None = None,
    noise_model: str = "auto",
) -> TimeSeriesModel:
    """Fit a first-level model to one run, or to several runs of one subject.

    Parameters
    ----------
    bold : a run, or a list or pattern of runs
        A run is a 4D image, a list of 3D images, a surface time series, or a (scans x elements)
        array or table.
    events : path or DataFrame, or one for each run
        BIDS events. A table without an onset column is a ready design matrix, to which only
        confounds and a constant are added.
    t_r : float, optional
        The repetition time in seconds. By default, what the sidecar or the header states.
    contrasts : optional
        As for `fit`, over the conditions or all columns. By default, each condition.
    confounds : path, DataFrame or array for each run, optional
        All their columns are used.
    mask, mesh : optional
        As for `fit`.
    hrf_model : str
        "glover" or "spm", each also with " + derivative" and then " + dispersion".
    high_pass : float or None
        Drifts below this frequency in Hz are modelled; 0 or None for none.
    slice_time_ref : float, optional
        The time that a scan stands for, as a share of the repetition time. By default, the
        sidecar's StartTime, or else 0.
    noise_model : str
        "auto" (autoregressive over about 5 s), "ar1", "ar2", ... or "ols".

    Returns
    -------
    Model
        For `permute`, `correct` and `posterior`.

    Examples
    --------
    >>> import numpy as np
    >>> import fwerbayes as fb
    >>> bold = np.random.default_rng(0).normal(size=(100, 5))
    >>> events = {"onset": [10, 70, 130], "duration": 20, "trial_type": "faces"}
    >>> fb.fit_timeseries(bold, events, t_r=2).contrast_names
    ('faces',)

    References
    ----------
    Worsley KJ, Liao CH, Aston J, Petre V, Duncan GH, Morales F, Evans AC (2002). A general
    statistical analysis for fMRI data. NeuroImage 15:1-15.
    """
    check_choice("hrf_model", hrf_model, HRF_MODELS)
    high_pass = check_positive("high_pass", high_pass) if high_pass else 0.0
    if slice_time_ref is not None:
        check_range("slice_time_ref", slice_time_ref, 0, 1)
    runs = sources.split_runs(bold)
    tables = sources.tables_for(runs, events, "events")
    extras = (
        [None] * len(runs)
        if confounds is None
        else sources.tables_for(runs, confounds, "confounds")
    )
    seconds, stated = _known_t_r(runs, t_r, tables)
    order = _order(noise_model, seconds)
    starts = [sources.start_time(run, seconds) if slice_time_ref is None else 0 for run in runs]
    check_conditions(tables)
    read, designs, spans, fits = list[Observations](), [], [], []
    with single_threaded_blas():
        for number, (run, table, extra) in enumerate(zip(runs, tables, extras, strict=True), 1):
            data, name = (
                read_observations(run, mask=mask, mesh=mesh, zeros=BACKGROUND),
                f"Run {number}",
            )
            sources.check_same_space(data, (read or [data])[0].space, number)
            _check_df(name, data.count, 2, order)
            times = (
                np.arange(data.count) + (slice_time_ref or starts[number - 1] / seconds)
            ) * seconds
            designs.append(run_design(table, extra, times, hrf_model, high_pass))
            spans.append(DesignSpace(designs[-1].matrix.to_numpy()))
            _check_df(name, data.count, spans[-1].basis.shape[1], order)
            fits.append(OrdinaryFit.of(data, spans[-1].basis, order))
            # Lets go of the run's data.
            read.append(data := replace(data, values=lambda start, stop: np.empty(0)))
        contrasts = read_contrast_files(contrasts, {c for d in designs for c in d.matrix})
        asked, study = RunContrasts.read(contrasts, designs, spans), _common_elements(read, fits)
        from_files, percent = stated and t_r is None, _has_baseline(fits)
        facts = (
            Runs(len(runs), seconds if stated else None, from_files, order, percent),
            *(fact for design in designs for fact in design.facts),
            *asked.facts,
            *[StartTimes(tuple(dict.fromkeys(starts)))] * any(starts),
        )
        study = replace(study, design=stacked_design(designs), facts=facts)
        return _whitened_model(study, fits, spans, asked, seconds)
