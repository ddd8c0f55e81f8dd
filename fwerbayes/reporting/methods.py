"""A methods paragraph that says what was done, from the facts that each result recorded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fwerbayes import provenance as facts
from fwerbayes.distributions import SIGNED_KINDS
from fwerbayes.provenance import facts_of
from fwerbayes.reporting.comparison import same_model
from fwerbayes.reporting.model_methods import describe_model
from fwerbayes.reporting.references import REFERENCES, Sentence
from fwerbayes.reporting.wording import contrast_title, joined
from fwerbayes.results import Result
from fwerbayes.results.outcomes import effect_units, number
from fwerbayes.results.summary import METHODS, counted, sidedness, statistic_name
from fwerbayes.sentences import REASONS, sentence, shuffles_phrase
from fwerbayes.spaces import Connectome

# Facts of a method that are worded below, or that a paper has no use for.
_NOT_QUOTED = (
    facts.DeviceUsed, facts.Family, facts.Guarantee, facts.Null, facts.ParametricClusters,
    facts.PriorUsed, facts.PseudoT, facts.RegionSearched, facts.Remark, facts.ShrunkBelowH,
    facts.NoRandomField,
)  # fmt: skip


@dataclass(frozen=True)
class Methods:
    """A paragraph for each model, followed by one for each of its results."""

    paragraphs: list[str]
    references: list[str]

    @property
    def text(self) -> str:
        return "\n\n".join(self.paragraphs)


def _control(result: Result) -> str:
    """Such as "over all voxels and all 3 contrasts at 0.05 (two-sided)"."""
    scope = f"over all {result.space.nouns}"
    for region in facts_of(result.facts, facts.RegionSearched):
        scope = f"over a region of interest of {counted(result.space, region.size)}"
    if (count := len(result.contrasts)) > 1:
        together = any(family.together for family in facts_of(result.facts, facts.Family))
        every = "both" if count == 2 else f"all {count}"
        scope += f" and {every} contrasts" if together else ", within each contrast,"
    return f"{scope} at {result.options['alpha']:g} ({sidedness(result)})"


def _nuisance(null: facts.Null, n_regressors: int) -> Iterator[Sentence]:
    """What was shuffled, where that is more than the data themselves."""
    if null.nuisance == "residuals":
        text = "The full model's residuals were resampled, and each resample studentised"
        yield Sentence(text, ("Efron and Tibshirani, 1993",))
    elif null.nuisance == "regressor" and null.kind == "flips":
        text = "The tested regressor, freed of the nuisance, was flipped: a standardised score test"
        yield Sentence(text, ("Hemerik et al., 2020", "De Santis et al., 2025"))
    elif null.nuisance == "regressor":
        text = "The tested regressor, freed of the nuisance, was shuffled, by Smith's method"
        yield Sentence(text, ("Winkler et al., 2014",))
    elif null.nuisance == "weighted":
        text = "Nuisance effects, fitted with a weight for each variance group, were removed first"
        yield Sentence(text, ("Freedman and Lane, 1983",))
    elif null.nuisance == "freedman-lane" and n_regressors > 1:
        text = "Nuisance effects were removed before shuffling"
        yield Sentence(text, ("Freedman and Lane, 1983",))


def _null(null: facts.Null, whose: str) -> Sentence:
    count, words = f"{null.count:,}", shuffles_phrase(null)
    drawn = "prespecified shuffles" if null.kind == "given" else f"random {words}"
    used = f"all {count} distinct {words}" if null.exhaustive else f"{count} {drawn}"
    why = f", because {REASONS[null.reason]}" if null.reason else ""
    cited = ("Winkler et al., 2014", *["Winkler et al., 2015"] * (null.within == "tree"))
    return Sentence(
        f"The null distribution{whose} came from {used}, counting the unshuffled data{why}",
        () if null.kind == "bootstrap" else cited,
    )


def _shuffles(result: Result) -> Iterator[Sentence]:
    """Contrasts that were shuffled in the same way share their sentences."""
    served: dict[facts.Null, list[str]] = {}
    for null in facts_of(result.facts, facts.Null):
        served.setdefault(replace(null, contrasts=()), []).extend(null.contrasts)
    for null, names in served.items():
        yield _null(null, f" for {joined(names)}" if names and len(served) > 1 else "")
        n_scores = len(facts_of(result.facts, facts.EachScore))  # One joins the design at a time.
        yield from _nuisance(null, result.dataset.sizes.get("regressor", 0) + n_scores)


def _forming(result: Result, contrast: int) -> str:
    """Such as "|t| = 3.1". A result keeps the threshold's size, whichever tail is tested."""
    kind, height = result.kind(contrast), float(result.values("cluster_threshold", contrast))
    side = result.options["alternative"] if kind in SIGNED_KINDS else "greater"
    name = f"|{kind}|" if side == "two-sided" else kind
    return f"{name} = {-height if side == 'less' else height:.3g}"


def _clusters(result: Result) -> Iterator[Sentence]:
    options, space = result.options, result.space
    if result.neighbours is None:
        return
    touching = "along the mesh, weighted by vertex area"
    if space.kind == "volume":
        touching = f"by {options.get('connectivity', 6)}-neighbour connectivity"
    is_network = isinstance(space, Connectome)
    if space.is_graph:
        touching = "that shared a region" if is_network else "along the given adjacency"
    text = f"Clusters joined {space.nouns} of one sign {touching}"
    is_nbs = is_network and "p_fwe_mass" in result.declared
    text += ", as in the network-based statistic" * is_nbs
    if "cluster_threshold" in result.declared:
        heights = dict.fromkeys(_forming(result, i) for i in range(len(result.contrasts)))
        text += f"; the cluster-forming threshold was {joined(list(heights))}"
        if not options.get("cluster_threshold"):
            tails = " in each tail" * (sidedness(result) == "two-sided")
            text += f", an uncorrected p of {options['cluster_p'] or 0.001:g}{tails}"
    yield Sentence(text, ("Zalesky et al., 2010",) * is_nbs)


def _permutation(result: Result) -> Iterator[Sentence]:
    rate = "family-wise error" if result.declared[result.deciding].familywise else "false discovery"
    yield Sentence(f"Permutation inference controlled the {rate} rate {_control(result)}")
    yield from _shuffles(result)
    for smoothed in facts_of(result.facts, facts.PseudoT):
        yield Sentence(
            f"The variance was smoothed with a Gaussian kernel (sigma = {smoothed.sigma_mm:g} mm) "
            "to form pseudo-t",
            ("Nichols and Holmes, 2002",),
        )


def _conjunction(result: Result) -> Iterator[Sentence]:
    method = METHODS[facts_of(result.facts, facts.Conjunction)[0].method]
    yield Sentence(f"{method} inference controlled the family-wise error rate {_control(result)}")
    yield from _shuffles(result)


def _tfce(result: Result) -> Iterator[Sentence]:
    options = result.options
    if "tfce" in result.declared:
        count, size = options["tfce_steps"], options["tfce_step_size"]
        how = f"summed in {count} steps" if count else "integrated exactly"
        yield Sentence(
            f"TFCE had E = {options['tfce_e']:g} and H = {options['tfce_h']:g}, and was "
            f"{f'summed in steps of {size:g}' if size else how}"
        )


def _classical(result: Result) -> Iterator[Sentence]:
    how = "Bonferroni's correction"
    if smooth := [i for i in range(len(result.contrasts)) if result.has("p_fwe_rft", i)]:
        widths = result.dataset["fwhm"].values[smooth].round(1)
        sizes = " \N{MULTIPLICATION SIGN} ".join(
            " to ".join(dict.fromkeys(f"{end:.1f}" for end in (axis.min(), axis.max())))
            for axis in widths.T
            if np.isfinite(axis).all()
        )
        source = "estimated" if result.options["fwhm"] is None else "assumed"
        how = (
            f"the less strict of {how} and random field theory, with an {source} smoothness of "
            f"{sizes} mm FWHM"
        )
    yield Sentence(
        f"Parametric inference controlled the family-wise error rate {_control(result)} by {how}"
    )
    if any(each.together and each.n_contrasts > 1 for each in facts_of(result.facts, facts.Family)):
        yield Sentence("Every corrected p-value was also multiplied by the number of contrasts")


def describe_h(result: Result, units: str) -> str:
    """The value of the smallest effect of interest, and where it came from."""
    h = facts_of(result.facts, facts.PriorUsed)[0].h
    if not isinstance(h, str):
        return f"{h:g}, in {units}"
    medians = [number(float(f"{np.median(row):.3g}")) for row in result.dataset["h"].values]
    origin = f"the effect that would just reach an uncorrected p of {result.options['alpha']:g}"
    return (
        f"{'a given map' if h == 'map' else origin} (median over {result.space.nouns} "
        f"{joined(medians)}, in {units})"
    )


def _bayes(result: Result, units: str) -> Iterator[Sentence]:
    prior, centre = facts_of(result.facts, facts.PriorUsed)[0], result.options["prior_mean"]
    centre = "their estimated mean" if centre == "estimate" else f"{centre:g}"
    yield Sentence(
        f"Empirical-Bayes inference shrank the effects towards {centre} under "
        f"{prior.words or f'the prior {prior.prior!r}'}",
        prior.references,
    )
    yield Sentence(f"The smallest effect of interest, h, was {describe_h(result, units)}")
    text = "We computed the posterior of the largest effect, and the probability that it exceeds h"
    yield Sentence(text, ("Chumbley and Stephan",))
    control = facts_of(result.facts, facts.Guarantee)[0].control
    if control == "none":
        yield Sentence("These probabilities were not calibrated, so no claim rests on them")
        return
    yield Sentence(
        f"Shuffles calibrated the posterior, and gave the findings {control} control of the "
        f"family-wise error rate {_control(result)}"
    )
    yield from _shuffles(result)


def _declared(result: Result) -> Iterator[Sentence]:
    """What the variables say of themselves, starting with the one that decides."""
    alpha, space = result.options["alpha"], result.space
    words = {
        "alpha": f"{alpha:g}",
        "level": f"{1 - alpha:g}",
        "noun": space.noun,
        "nouns": space.nouns,
    }
    for name in sorted(result.declared, key=lambda name: name != result.deciding):
        variable = result.declared[name]
        if variable.method and result.dataset[name].notnull().any():
            text = variable.method
            for key, word in words.items():
                text = text.replace(f"{{{key}}}", word)
            yield Sentence(text[0].upper() + text[1:], variable.references)


def _quoted(result: Result) -> Iterator[Sentence]:
    """The sentences of the method's facts. Contrasts that were treated alike share one."""
    averaged = [f for f in result.facts if isinstance(f, facts.Averaged | facts.BlocksFitted)]
    found: dict[Sentence, list[str]] = {}
    for fact in dict.fromkeys([*averaged, *result.method_facts]):
        if not isinstance(fact, _NOT_QUOTED) and (text := sentence(fact)):
            # In a summary, such a sentence starts with its contrast's name as a label.
            name = getattr(fact, "contrast", "")
            text = text.removeprefix(f"{name}: ").removesuffix(".")
            titles = found.setdefault(Sentence(text, getattr(fact, "references", ())), [])
            titles += [contrast_title(result, result.position(name))] if name else []
    for each, titles in found.items():
        yield replace(each, text=f"For {joined(titles)}, {each.text}") if titles else each


def _inference(result: Result, units: str) -> Iterator[Sentence]:
    writers: dict[str, Callable[[Result], Iterator[Sentence]]] = {
        "permutation": _permutation,
        "classical": _classical,
        "conjunction": _conjunction,
        "bayes": partial(_bayes, units=units),
    }
    yield from writers[result.method](result)
    yield from _quoted(result)
    if facts.is_uncalibrated(result.facts):
        return
    yield from _declared(result)
    yield from _tfce(result)
    yield from _clusters(result)
    if len(result.decisions) > 1:
        label = result.declared[result.deciding].label
        yield Sentence(
            f"Findings are those of one correction, {label}; the others are for comparison"
        )


def _is_part(result: Result, fuller: Result) -> bool:
    """Whether `fuller` has the same data and model, and all of its contrasts."""
    ours, theirs = (
        {*zip(each.contrasts, each.dataset["description"].values, strict=True)}
        for each in (result, fuller)
    )
    return ours <= theirs and same_model(result, fuller)


def _other_statistics(result: Result, described: Result) -> Iterator[Sentence]:
    """A parametric test may count subjects where the formula counts rows."""
    for position, name in enumerate(result.contrasts):
        own = statistic_name(result, position)
        if own != statistic_name(described, described.position(name)):
            yield Sentence(f"Here the statistic for {contrast_title(result, position)} was {own}")


def describe(results: Sequence[Result], units: str | None = None) -> Methods:
    """Each model is described once, from the result that covers most of it."""
    by_size = sorted(results, key=lambda each: (-len(each.contrasts), -each.space.n_elements))
    models: dict[Result, list[Result]] = {}
    for result in results:
        models.setdefault(next(r for r in by_size if _is_part(result, r)), []).append(result)
    paragraphs = []
    for fullest, own in models.items():
        versions = joined(sorted({result.record("versions")["fwerbayes"] for result in own}))
        paragraphs += [
            [*describe_model(fullest), Sentence(f"Analyses were run with fwerbayes {versions}")],
            *(
                [*_inference(each, units or effect_units(each)), *_other_statistics(each, fullest)]
                for each in own
            ),
        ]
    cited = {key for paragraph in paragraphs for each in paragraph for key in each.references}
    references = sorted(REFERENCES.get(key, key) for key in cited)
    return Methods([" ".join(map(str, paragraph)) for paragraph in paragraphs], references)
