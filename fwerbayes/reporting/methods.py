"""A methods paragraph that says what was done, from what each result recorded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fwerbayes.bayes.priors import load_prior, prior_names
from fwerbayes.provenance import Averaged, Null, Runs, VarianceGroups, facts_of
from fwerbayes.reporting.references import REFERENCES
from fwerbayes.results import Result
from fwerbayes.results.summary import statistic_name
from fwerbayes.sentences import sentence, shuffles_phrase

_MOST_NAMED = 8


@dataclass(frozen=True)
class Methods:
    text: str
    references: list[str]


def _joined(items: Sequence[str]) -> str:
    if len(items) > _MOST_NAMED:
        items = [*items[: _MOST_NAMED - 1], f"{len(items) - _MOST_NAMED + 1} others"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _model(result: Result) -> Iterator[str]:
    space, data = result.space, result.dataset
    places = f"{space.n_elements:,} {space.nouns}"
    if "design" in data.coords:
        regressors = [str(name) for name in data["regressor"].values]
        yield (
            f"A general linear model with the regressor{'s' * (len(regressors) > 1)} "
            f"{_joined(regressors)} was fitted to {data.sizes['observation']:,} observations at "
            f"each of {places}."
        )
    else:
        yield f"The map was analysed at {places}."
    if scans := facts_of(result.facts, Runs):
        yield f"The observations were scans: {sentence(scans[0])}"
    if lost := sum(result.record("left_out").values()):
        yield f"Another {lost:,} were left out because their data were missing or constant."
    named = [
        f"\N{LEFT DOUBLE QUOTATION MARK}{name}\N{RIGHT DOUBLE QUOTATION MARK} "
        f"({description}; {statistic_name(result, position)})"
        for position, (name, description) in enumerate(
            zip(result.contrasts, data["description"].values, strict=True)
        )
    ]
    yield f"We tested the contrast{'s' * (len(named) > 1)} {_joined(named)}."
    if facts_of(result.facts, VarianceGroups):
        yield "Variances could differ between groups (Welch's v and G; Winkler et al., 2014)."


def _level(result: Result) -> str:
    options = result.options
    sides = {"greater": "one-sided, for positive", "less": "one-sided, for negative"}
    side = (
        f"{sides[options['alternative']]} effects"
        if options["alternative"] in sides
        else "two-sided"
    )
    if set(result.dataset["kind"].values) <= {"F", "chi2"}:
        side = "in any direction"
    return f"{options['alpha']:g} ({side})"


def _neighbourhood(result: Result) -> str:
    if result.space.kind == "volume":
        return f"{result.options['connectivity']}-neighbour connectivity"
    return "neighbours on the mesh, weighted by vertex area"


def _permuted_statistics(result: Result) -> Iterator[str]:
    options = result.options
    if "voxel" in options["statistics"]:
        yield f"{result.space.noun}-wise statistic (Nichols and Holmes, 2002)"
    if "cluster" in options["statistics"]:
        height, p = options["cluster_threshold"], options["cluster_p"]
        forming = f"a statistic of {height:g}" if height else f"an uncorrected p of {p:g} per tail"
        yield f"cluster extent and mass (formed at {forming}; Bullmore et al., 1999)"
    if "tfce" in options["statistics"]:
        how = "integrated exactly"
        if options["tfce_steps"] or options["tfce_step_size"]:
            count, size = options["tfce_steps"], options["tfce_step_size"]
            how = f"in {count} steps" if count else f"in steps of {size:g}"
        yield (
            f"threshold-free cluster enhancement score (E = {options['tfce_e']:g}, "
            f"H = {options['tfce_h']:g}, {how}; Smith and Nichols, 2009)"
        )


def _shuffles(result: Result) -> str:
    options = result.options
    used = facts_of(result.facts, Null)
    schemes = _joined(list(dict.fromkeys(map(shuffles_phrase, used))) or ["shuffles"])
    schemes += " (Winkler et al., 2015)" * any(null.within == "tree" for null in used)
    nulls = [name for name in result.variables if name.startswith("null_")]
    counts = {int(np.isfinite(row).sum()) for name in nulls for row in result.dataset[name].values}
    count = "up to " * (len(counts) != 1) + f"{max(counts, default=options['n_resamples']):,}"
    if options["shuffle"] == "given":
        return f"{count} prespecified shuffles"
    if options["exhaustive"]:
        return f"all {f'{count} ' * (len(counts) == 1)}distinct {schemes}"
    return f"{count} random {schemes}, the unshuffled data included"


def _permutation(result: Result) -> Iterator[str]:
    options, count = result.options, len(result.contrasts)
    yield f"Permutation inference used {_shuffles(result)} (Winkler et al., 2014)."
    if result.dataset.sizes.get("regressor", 0) > 1:
        yield "Nuisance effects were removed before shuffling (Freedman and Lane, 1983)."
    if options["variance_smoothing"]:
        yield (
            f"The variance was smoothed with a Gaussian kernel (sigma = "
            f"{options['variance_smoothing']:g} mm) to form pseudo-t (Nichols and Holmes, 2002)."
        )
    if statistics := list(_permuted_statistics(result)):
        scope = (
            f" and all {count} contrasts"
            if options["family"] == "all"
            else ", within each contrast,"
        )
        yield (
            f"The family-wise error rate over {result.space.nouns}{scope * (count > 1)} was held "
            f"at {_level(result)} by the null distribution of the largest "
            f"{_joined(statistics)}{', each on its own' * (len(statistics) > 1)}."
        )
    if {"cluster", "tfce"} & set(options["statistics"]):
        yield f"Clusters were defined by {_neighbourhood(result)}."
    if "uncorrected" in options["statistics"]:
        yield (
            "Uncorrected permutation p-values were adjusted for the false discovery rate "
            "(Benjamini and Hochberg, 1995)."
        )


def _classical(result: Result) -> Iterator[str]:
    options, how = result.options, "Bonferroni's correction"
    if "p_fwe_rft" in result.variables and not np.isnan(result.values("p_fwe_rft")).all():
        widths = result.values("fwhm")
        sizes = " \N{MULTIPLICATION SIGN} ".join(f"{w:.1f}" for w in widths[np.isfinite(widths)])
        source = "estimated" if options["fwhm"] is None else "assumed"
        how = (
            f"the less strict of {how} and random field theory (Worsley et al., 1996), with an "
            f"{source} smoothness of {sizes} mm FWHM"
        )
    scope = f" within a region of {result.space.n_elements:,} {result.space.nouns}" * options["roi"]
    scope += " for each contrast" * (len(result.contrasts) > 1)
    yield (
        f"Parametric inference held the family-wise error rate{scope} at {_level(result)} by {how}."
    )
    if facts_of(result.facts, Averaged):
        yield "For contrasts between subjects, repeated observations were first averaged."
    if options["cluster_p"]:
        yield (
            f"Cluster-level p-values came from random field theory (Friston et al., 1994), at a "
            f"forming p of {options['cluster_p']:g} with {_neighbourhood(result)}."
        )
    yield "False discovery rates are also reported (Benjamini and Hochberg, 1995)."


def _bayes(result: Result) -> Iterator[str]:
    options, h = result.options, result.options["h"]
    h = {None: "the uncorrected test threshold", "a map": "a given map"}.get(h) or f"{h:g}"
    centre, prior = options["prior_mean"], options["prior"]
    prior = load_prior(prior).description if prior in prior_names() else prior
    centre = "their estimated mean" if centre == "estimate" else f"{centre:g}"
    where = "the region of interest" if options["roi"] else f"any {result.space.noun}"
    yield (
        f"Empirical-Bayes inference shrank the effects towards {centre} under "
        f"{prior}, and gave the posterior "
        "probability that an effect in "
        f"{where} exceeds {h} (Chumbley and Stephan)."
    )
    if not options["calibrate"]:
        yield "These probabilities were not calibrated, so they carry no frequentist guarantee."
        return
    shuffled = result.dataset.sizes.get("resample", options["n_resamples"])
    yield (
        f"The hypothesis of no effect anywhere was tested with {shuffled:,} shuffles, refitting "
        "the prior to each. Strong control of the family-wise error rate came from each shuffle's "
        "largest moderated t, with step-down."
    )


def describe(results: Sequence[Result]) -> Methods:
    """The model is described once, from the result that covers most of it."""
    fullest = max(results, key=lambda result: (len(result.contrasts), result.space.n_elements))
    writers = {"permutation": _permutation, "classical": _classical, "bayes": _bayes}
    sentences = list(_model(fullest))
    for result in results:
        sentences += writers[result.method](result)
    versions = sorted({result.record("versions")["fwerbayes"] for result in results})
    text = " ".join([*sentences, f"Analyses were run with fwerbayes {_joined(versions)}."])
    return Methods(text, [full for cited, full in REFERENCES.items() if cited in text])
