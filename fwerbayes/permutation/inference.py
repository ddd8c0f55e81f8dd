"""`permute`: max-statistic inference by Freedman-Lane shuffles."""

from collections.abc import Sequence
from typing import Any, Unpack

from fwerbayes.models import Model, check_model
from fwerbayes.permutation.analysis import Analysis
from fwerbayes.permutation.settings import DEFAULT_CLUSTER_P, Settings, chosen_statistics
from fwerbayes.resampling import RunKeywords, RunOptions
from fwerbayes.results import Result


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
    if "cluster" in chosen and not forms_clusters:
        cluster_p = DEFAULT_CLUSTER_P
    settings = Settings(
        chosen, n_resamples, alternative, alpha, cluster_p, cluster_threshold, connectivity,
        family, tfce_e, tfce_h, tfce_steps, tfce_step_size, variance_smoothing,
    )  # fmt: skip
    return Analysis(model, settings, shuffle, neighbours, run).run()
