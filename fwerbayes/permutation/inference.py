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
from fwerbayes.spaces import Connectome, Space


def searched(model: Model, roi: Any) -> tuple[Model, list[Fact]]:
    """The model within a region of interest, if there is one."""
    if roi is None:
        return model, []
    space = model.study.space
    region = read_region(space, roi)
    fact = RegionSearched(int(region.sum()), space.n_elements, space.nouns)
    return model.subset(region) or Subset(model, region), [fact]


def default_statistics(with_neighbours: Sequence[Space], forms_clusters: bool) -> list[str]:
    if with_neighbours and all(isinstance(space, Connectome) for space in with_neighbours):
        return ["voxel", "cluster"]
    return ["voxel", *["cluster"] * forms_clusters, *["tfce"] * bool(with_neighbours)]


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

    Parameters
    ----------
    model : Model
        From `fit`, `fit_timeseries` or `combine`.
    statistics : str or sequence, optional
        Any of "voxel", "cluster" (extent and mass), "tfce", "uncorrected" (with FDR), and
        `MapStatistic` objects. By default "voxel" and "tfce"; without TFCE where elements have no
        neighbours, and with "cluster" if a forming threshold is given. For connectomes, "voxel"
        and "cluster", which is the network-based statistic.
    n_resamples : int
        Shuffles, the unshuffled data included; all distinct ones if there are no more.
    alternative : {"two-sided", "greater", "less"}
        F contrasts ignore it.
    alpha : float
        The error rate that decides thresholds and what survives.
    cluster_p : float, optional
        Where clusters form, as a p for each tail; by default 0.001.
    cluster_threshold : float, optional
        The same, as a value of the statistic.
    connectivity : {6, 18, 26}
        The neighbours of a voxel, for clusters and TFCE.
    family : {"all", "contrast"}
        Correct over all contrasts, or within each.
    roi : image, path, array or sphere, optional
        Search only this region.
    shuffle : {"auto", "flip", "permute"} or array
        "auto" chooses permutations, sign flips or a bootstrap from the design and the residuals.
        An array has a row for each shuffle, which holds signs or the design's row numbers from 0.
    nuisance : {"auto", "freedman-lane"}
        "auto" shuffles the tested regressor. Freedman-Lane is FSL's and PALM's method.
    tfce_e, tfce_h : float
        TFCE's exponents of extent and height.
    tfce_steps : int, optional
        In place of the exact integral, sum over this many steps up to the observed maximum.
    tfce_step_size : float, optional
        Or sum over steps of this height.
    variance_smoothing : float, optional
        A Gaussian's sigma in mm, for pseudo-t.
    **options
        `rng`, `device`, `workers`, `executor`, `checkpoint`, `shard` and `progress`, as
        `fwerbayes.resampling.RunOptions.of` describes them.

    Returns
    -------
    Result
        With `p_fwe_`, `null_` and `threshold_` variables for each statistic.

    Examples
    --------
    >>> import numpy as np, fwerbayes as fb
    >>> data = np.random.default_rng(0).normal([0, 0, 3], size=(12, 3))
    >>> fb.permute(fb.fit(data)).survivors().tolist()
    [False, False, True]

    References
    ----------
    Nichols TE, Holmes AP (2002). Nonparametric permutation tests for functional neuroimaging: a
    primer with examples. Human Brain Mapping 15:1-25.

    Winkler AM, Ridgway GR, Webster MA, Smith SM, Nichols TE (2014). Permutation inference for the
    general linear model. NeuroImage 92:381-397.
    """
    check_model(model)
    check_choice("connectivity", connectivity, (6, 18, 26))
    check_choice("nuisance", nuisance, ("auto", "freedman-lane"))
    model, facts = searched(model.looking_for(alternative), roi)
    run, neighbourhoods = RunOptions.of(**options), Neighbourhoods(model.study.space)
    has_neighbours = neighbourhoods.neighbours(connectivity) is not None
    clusters = Clusters(p=cluster_p, threshold=cluster_threshold, connectivity=connectivity)
    tfce = Tfce(
        e=tfce_e, h=tfce_h, steps=tfce_steps, step_size=tfce_step_size, connectivity=connectivity
    )
    if statistics is None:
        forms_clusters = cluster_p is not None or cluster_threshold is not None
        statistics = default_statistics([model.study.space] * has_neighbours, forms_clusters)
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
