"""`permute`: max-statistic inference by Freedman-Lane shuffles."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Unpack

from fwerbayes.devices import CPU, Device, select_device
from fwerbayes.glm import Model, Shuffling, check_model
from fwerbayes.permutation.observed import Observed, family_measures, observe
from fwerbayes.permutation.pvalues import family_variables
from fwerbayes.permutation.settings import DEFAULT_CLUSTER_P, Settings, chosen_statistics
from fwerbayes.permutation.smoothing import SmoothedVariance, Smoother
from fwerbayes.permutation.task import Maxima
from fwerbayes.resampling import Arrays, Draws, Job, RunKeywords, RunOptions, run_all
from fwerbayes.resampling.guarded import guarded
from fwerbayes.results import Result, build_result
from fwerbayes.topology import Neighbours


def _job(
    model: Model,
    members: Mapping[int, Observed],
    shuffling: Shuffling,
    neighbours: Neighbours | None,
    smoother: Smoother | None,
    settings: Settings,
    device: Device,
    seed: int,
) -> Job:
    def task(place: Device, *shares: float) -> list[Maxima]:
        fits = {i: model.shuffled(i, shuffling.scheme, place) for i in members}
        if smoother:
            fits = {i: SmoothedVariance(fit, smoother) for i, fit in fits.items()}
        measures = [{i: members[i].measures.loosened(share) for i in members} for share in shares]
        return [Maxima(fits, each, neighbours, place) for each in measures]

    (maxima,) = task(device, 0)
    draws = Draws(shuffling.scheme, settings.n_resamples, seed)
    identity = model.identity and (model.identity, list(members), settings, device.is_gpu)
    job = Job(
        shuffling.description, maxima, draws, maxima.block_size, maxima.summed, identity=identity
    )
    has_steps = "tfce" in settings.statistics and (settings.tfce_steps or settings.tfce_step_size)
    has_thresholds = has_steps or {"cluster", "uncorrected"} & set(settings.statistics)
    shares = (1e-4, -1e-4) if has_thresholds else (0,)
    return guarded(job, device, lambda: task(CPU, *shares), 1e-3 if has_steps else 1e-4)


def _shuffle_notes(draws: Draws, what: str, names: str, null_is_short: bool) -> list[str]:
    how = f"all {draws.count:,} distinct" if draws.exhaustive else f"{draws.count:,} random"
    how = f"{draws.count:,}" if what == "given shuffles" else how
    notes = [
        f"Null{names}: {how} {what}" + "."
        if draws.exhaustive
        else f"Null{names}: {how} {what} (seed {draws.seed})."
    ]
    if null_is_short:
        notes.append(
            f"Nothing can be significant{names}: there are too few "
            f"{'distinct ' * draws.exhaustive}shuffles for a p-value to reach alpha."
        )
    return notes


def _can_reach(
    alpha: float, draws: Draws, shuffling: Shuffling, found: list[Arrays], mirrored: bool
) -> bool:
    """A test that ignores the sign meets the data's mirror image among all sign flips."""
    least = 2 if mirrored and draws.exhaustive and shuffling.scheme.flips else 1
    reached = any((v <= alpha).any() for f in found for k, v in f.items() if k.startswith("p_"))
    return reached or least / draws.count <= alpha


def _method_notes(settings: Settings, model: Model, as_z: bool) -> list[str]:
    notes, count = [], len(model.contrast_names)
    if count > 1:
        scope = (
            f"over all {count} contrasts" if settings.family == "all" else "within each contrast"
        )
        notes.append(f"Corrected {scope}{', compared as z' * as_z}.")
    if settings.variance_smoothing:
        notes.append(
            f"The statistic is pseudo-t: the variance was smoothed with a sigma of "
            f"{settings.variance_smoothing:g} mm."
        )
    return notes


def permute(
    model: Model,
    *,
    statistics: Sequence[str] | str | None = None,
    n_resamples: int = 10_000,
    alternative: str = "two-sided",
    alpha: float = 0.05,
    cluster_p: float | None = None,
    cluster_threshold: float | None = None,
    connectivity: int = 6,
    family: str = "all",
    shuffle: Any = "auto",
    tfce_e: float = 0.5,
    tfce_h: float = 2.0,
    tfce_steps: int | None = None,
    tfce_step_size: float | None = None,
    variance_smoothing: float | None = None,
    **options: Unpack[RunKeywords],
) -> Result:
    """Family-wise p-values from the largest statistic of each shuffle.

    statistics: any of "voxel", "cluster" (extent and mass), "tfce" and "uncorrected" (with FDR).
        The default is ("voxel", "tfce"), without TFCE where elements have no neighbours.
    n_resamples: shuffles, the unshuffled data included; all distinct ones if there are no more.
    alternative: "two-sided", "greater" or "less". F contrasts ignore it.
    cluster_p, cluster_threshold: where clusters form, as a p for each tail (by default 0.001) or
        as a value of the statistic.
    connectivity: 6, 18 or 26 neighbours, for clusters and TFCE in volumes.
    family: correct over "all" contrasts, or within each "contrast".
    shuffle: "auto", "flip", "permute", or an array with a row for each shuffle, which holds signs
        or the design's row numbers from 0.
    tfce_e, tfce_h: the exponents of extent and height.
    tfce_steps, tfce_step_size: in place of the exact integral, sum over this many steps up to the
        observed maximum, or over steps of this height.
    variance_smoothing: a Gaussian's sigma in mm, for pseudo-t.
    options: rng, device, workers, executor, checkpoint, shard and progress.
    """
    check_model(model)
    run, space = RunOptions.of(**options), model.study.space
    neighbours = space.neighbours(connectivity)
    forms_clusters = cluster_p is not None or cluster_threshold is not None
    chosen = chosen_statistics(statistics, forms_clusters, neighbours is not None)
    neighbours = neighbours if {"cluster", "tfce"} & set(chosen) else None
    if "cluster" in chosen and not forms_clusters:
        cluster_p = DEFAULT_CLUSTER_P
    settings = Settings(
        chosen, n_resamples, alternative, alpha, cluster_p, cluster_threshold, connectivity,
        family, tfce_e, tfce_h, tfce_steps, tfce_step_size, variance_smoothing,
    )  # fmt: skip
    smoother = Smoother(space, variance_smoothing) if variance_smoothing else None
    return _analyse(model, settings, shuffle, neighbours, smoother, run)


def _analyse(
    model: Model,
    settings: Settings,
    shuffle: Any,
    neighbours: Neighbours | None,
    smoother: Smoother | None,
    run: RunOptions,
) -> Result:
    everyone = list(range(len(model.contrast_names)))
    families = [everyone] if settings.family == "all" else [[i] for i in everyone]
    shufflings = [model.shuffles(members, shuffle) for members in families]
    device, device_note = select_device(
        run.device, model.device_bytes, remote=run.executor is not None
    )
    estimates = [model.estimate(i) for i in everyone]
    if smoother:
        estimates = [smoother.pseudo_t(estimate) for estimate in estimates]
    observed: dict[int, Observed] = {}
    # Families that are shuffled in the same way share one job, so the data travel once.
    shared: dict[str, tuple[Shuffling, dict[int, Observed]]] = {}
    for members, shuffling in zip(families, shufflings, strict=True):
        measures = family_measures([estimates[i] for i in members], settings)
        for i, own in zip(members, measures, strict=True):
            observed[i] = observe(
                estimates[i], own, neighbours, "uncorrected" in settings.statistics
            )
            shared.setdefault(shuffling.description, (shuffling, {}))[1][i] = observed[i]
    jobs = {
        what: _job(model, members, shuffling, neighbours, smoother, settings, device, run.seed)
        for what, (shuffling, members) in shared.items()
    }
    draws = {what: job.draws for what, job in jobs.items()}
    arrays = dict(zip(jobs, run_all(list(jobs.values()), run), strict=True))
    del jobs

    variables: dict[int, Arrays] = {}
    for members, shuffling in zip(families, shufflings, strict=True):
        what = shuffling.description
        family = {i: observed[i] for i in members}
        variables |= family_variables(family, arrays[what], draws[what].count, settings)
    notes = _method_notes(settings, model, observed[0].measures.as_z)
    for what, (shuffling, members) in shared.items():
        names = "" if len(shared) == 1 else " for " + ", ".join(estimates[i].name for i in members)
        mirrored = all(
            o.measures.alternative == "two-sided" or o.estimate.kind == "F"
            for o in members.values()
        )
        reachable = _can_reach(
            settings.alpha, draws[what], shuffling, [variables[i] for i in members], mirrored
        )
        notes += _shuffle_notes(draws[what], what, names, not reachable)
    recorded = asdict(settings) | {
        "shuffle": shuffle if isinstance(shuffle, str) else "given",
        "schemes": {
            estimates[i].name: what for what, (_, members) in shared.items() for i in members
        },
        "exhaustive": all(each.exhaustive for each in draws.values()),
        "rng": run.seed,
        "device": device.name,
    }
    rows = [variables[i] for i in everyone]
    return build_result(
        "permutation", model.study, estimates, rows, recorded, [*notes, device_note]
    )
