"""`permute`: family-wise p-values from the maxima of shuffled maps."""

from collections.abc import Sequence
from typing import Any, Unpack

from fwerbayes.errors import check_choice
from fwerbayes.io import read_region
from fwerbayes.models import Model, check_model
from fwerbayes.models.subset import Subset
from fwerbayes.permutation.analysis import Analysis
from fwerbayes.permutation.maps import Neighbourhoods
from fwerbayes.permutation.settings import Settings, chosen_statistics
from fwerbayes.permutation.statistics import Clusters, MapStatistic, Tfce, Voxel
from fwerbayes.provenance import Fact, RegionSearched
from fwerbayes.resampling import RunKeywords, RunOptions
from fwerbayes.results import Result


def permute(
    model: Model,
    *,
    statistics: Sequence[str | MapStatistic] | str | MapStatistic | None = None,
    n_resamples: int = 10_000,
    alternative: str = "two-sided",
    alpha: float = 0.05,
    cluster_p: float | None = None,
    cluster_threshold: float | None = None,
    connectivity: int = 6,
    family: str = "all",
    roi: Any = None,
    shuffle: Any = "auto",
    nuisance: str = "auto",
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
    check_choice("connectivity", connectivity, (6, 18, 26))
    check_choice("nuisance", nuisance, ("auto", "freedman-lane"))
    facts: list[Fact] = []
    if roi is not None:
        space = model.study.space
        region = read_region(space, roi)
        model = model.subset(region) or Subset(model, region)
        facts.append(RegionSearched(int(region.sum()), space.n_elements, space.nouns))
    run, neighbourhoods = RunOptions.of(**options), Neighbourhoods(model.study.space)
    has_neighbours = neighbourhoods.neighbours(connectivity) is not None
    clusters = Clusters(p=cluster_p, threshold=cluster_threshold, connectivity=connectivity)
    tfce = Tfce(
        e=tfce_e, h=tfce_h, steps=tfce_steps, step_size=tfce_step_size, connectivity=connectivity
    )
    if statistics is None:
        forms_clusters = cluster_p is not None or cluster_threshold is not None
        statistics = ["voxel", *["cluster"] * forms_clusters, *["tfce"] * has_neighbours]
    built_in = {statistic.name: statistic for statistic in (Voxel(), clusters, tfce)}
    chosen, uncorrected = chosen_statistics(statistics, built_in, has_neighbours)
    settings = Settings(
        statistics=chosen,
        uncorrected=uncorrected,
        n_resamples=n_resamples,
        alternative=alternative,
        alpha=alpha,
        family=family,
        variance_smoothing=variance_smoothing,
    )
    analysis = Analysis(
        model,
        settings,
        {"shuffle": shuffle, "nuisance": nuisance, "alternative": alternative},
        neighbourhoods,
        run,
    )
    recorded = {
        "cluster_p": cluster_p,
        "cluster_threshold": cluster_threshold,
        "connectivity": connectivity,
        "shuffle": shuffle if isinstance(shuffle, str) else "given",
        "nuisance": nuisance,
        "roi": roi is not None,
    }
    return analysis.result(recorded | tfce.options, facts)
