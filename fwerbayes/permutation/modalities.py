"""`permute_jointly` and `combine`: several models of the same subjects."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fwerbayes.errors import InputError, check_choice, listing
from fwerbayes.io.adjacency import unlinked
from fwerbayes.models import Model
from fwerbayes.models.joint.combined import Combined
from fwerbayes.models.joint.members import Members
from fwerbayes.models.joint.null import JointNull
from fwerbayes.permutation.inference import default_statistics, permute, searched
from fwerbayes.permutation.joint_family import corrected_together
from fwerbayes.provenance import JointFamily
from fwerbayes.resampling import ALTERNATIVES, RunKeywords, RunOptions, run_each
from fwerbayes.resampling.checkpoint import fingerprint
from fwerbayes.results import Result
from fwerbayes.results.assembly import revised
from fwerbayes.results.folders import safe_names


def _regions(roi: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if roi is not None and not (isinstance(roi, Mapping) and roi.keys() <= set(names)):
        raise InputError(f"Give roi as a dict with a region for any of {listing(names)}.")
    return roi or {}


def _as_graph(model: Model) -> Model:
    linked = copy.copy(model)
    linked.study = replace(model.study, space=unlinked(model.study.space))
    return linked


def permute_jointly(
    models: Mapping[str, Model],
    *,
    statistics: Any = None,
    alternative: str = "two-sided",
    roi: Mapping[str, Any] | None = None,
    shuffle: Any = "auto",
    nuisance: str = "auto",
    **options: Any,
) -> dict[str, Result]:
    """Correct over several models of the same subjects, as one family with the same shuffles.

    Single elements are compared by their statistic, as z if the degrees of freedom differ. Cluster
    sizes and TFCE are compared by their rank among their own model's shuffles, so that voxels, mm²
    and edges compete fairly. An element without neighbours is a cluster of its own.

    Parameters
    ----------
    models : dict of Model
        By name, on any spaces and with any designs. Observations are paired by their ids, or by
        position if a model has none.
    statistics : optional
        As for `permute`, and the same for all models. By default "voxel", with "tfce" if any
        model has neighbours, or with "cluster" if only connectomes have.
    alternative, nuisance
        As for `permute`.
    roi : dict, optional
        A region for any of the models, by its name.
    shuffle : {"auto", "flip", "permute"} or array
        "auto" chooses a null that holds for every model, or gives each its own where skew leaves
        only a bootstrap to share. An array follows the first model's rows.
    **options
        Any other keyword of `permute`, except `family`.

    Returns
    -------
    dict of Result
        Each one's p-values and thresholds are corrected over all models and all their contrasts.
        Its `null_` variables hold its own maxima.

    Examples
    --------
    >>> import numpy as np, fwerbayes as fb
    >>> rng = np.random.default_rng(0)
    >>> area, volume = rng.normal([0, 3], size=(12, 2)), rng.normal(size=(12, 3))
    >>> found = fb.permute_jointly({"area": fb.fit(area), "volume": fb.fit(volume)})
    >>> {name: int(result.survivors().sum()) for name, result in found.items()}
    {'area': 1, 'volume': 0}

    References
    ----------
    Winkler AM, Webster MA, Brooks JC, Tracey I, Smith SM, Nichols TE (2016). Non-parametric
    combination and related permutation tests for neuroimaging. Human Brain Mapping 37:1486-1511.

    Westfall PH, Young SS (1993). Resampling-Based Multiple Testing. New York: Wiley.
    """
    check_choice("alternative", alternative, ALTERNATIVES)
    if options.pop("family", "all") != "all":
        raise InputError("permute_jointly corrects over all contrasts. Leave family out.")
    run = RunOptions.of(**{k: options[k] for k in RunKeywords.__annotations__ if k in options})
    members, facts, fitted = Members.of(models), {}, {}
    regions, names = _regions(roi, [*members.models]), tuple(members.models)
    for name, model in members.models.items():
        fitted[name], facts[name] = searched(model.looking_for(alternative), regions.get(name))
    if statistics is None:
        spaces = [model.study.space for model in fitted.values()]
        spaces = [space for space in spaces if space.neighbours(6) is not None]
        forms_clusters = any(options.get(f"cluster_{k}") is not None for k in ("p", "threshold"))
        statistics = default_statistics(spaces, forms_clusters)
    listed = list(statistics) if isinstance(statistics, list | tuple | set) else [statistics]
    if any(each in ("cluster", "tfce") or hasattr(each, "connectivity") for each in listed):
        fitted = {name: _as_graph(model) for name, model in fitted.items()}
    families = {name: range(len(model.contrast_names)) for name, model in fitted.items()}
    null = JointNull(replace(members, models=fitted), families, shuffle, nuisance, alternative)
    shufflings = null.for_family()
    options |= {"statistics": listed, "alternative": alternative, "nuisance": nuisance}

    def alone(name: str, folder: str) -> Result:
        running: dict[str, Any] = {
            "rng": run.seed,
            "checkpoint": run.checkpoint and run.checkpoint / folder,
        }
        own = permute(fitted[name], shuffle=shufflings[name], **options | running)
        asked = {
            "shuffle": shuffle if isinstance(shuffle, str) else "given",
            "roi": name in regions,
        }
        return revised(own, facts=facts[name], options=asked)

    results = run_each(partial(alone, *each) for each in zip(names, safe_names(names), strict=True))
    digest = fingerprint([each.dataset["stat"].values for each in results])
    family = JointFamily("", names, members.by_id, digest, null.is_parted)
    return {
        name: revised(result, facts=[replace(family, model=name)])
        for name, result in zip(names, corrected_together(results, [*fitted.values()]), strict=True)
    }


def combine(models: Mapping[str, Model] | Sequence[Model], method: str = "fisher") -> Model:
    """A model for `permute` that asks, at each element, whether any of the models has an effect.

    Parameters
    ----------
    models : dict or list of Model
        Of the same subjects, on one grid, mesh or table, with the same contrasts or with one each.
        Only the elements that all of them have are analysed.
    method : {"fisher", "stouffer"}
        Fisher's sum of -2 log p finds effects of any signs, unless `permute` is one-sided.
        Stouffer's sum of z finds effects of one sign, and takes only t contrasts.

    Returns
    -------
    Model
        Its shuffles move each subject alike in all models, so their noise may be correlated.

    Examples
    --------
    >>> import numpy as np, fwerbayes as fb
    >>> rng = np.random.default_rng(0)
    >>> area, volume = rng.normal([0, 1.5], size=(12, 2)), rng.normal([0, -1.5], size=(12, 2))
    >>> fb.permute(fb.combine([fb.fit(area), fb.fit(volume)], "fisher")).survivors().tolist()
    [False, True]

    References
    ----------
    Winkler AM, Webster MA, Brooks JC, Tracey I, Smith SM, Nichols TE (2016). Non-parametric
    combination and related permutation tests for neuroimaging. Human Brain Mapping 37:1486-1511.
    """
    return Combined(Members.of(models), method)
