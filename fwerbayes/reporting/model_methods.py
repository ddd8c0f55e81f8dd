"""The methods paragraph on the data, the model and its contrasts."""

from collections.abc import Iterator

from fwerbayes import provenance as facts
from fwerbayes.provenance import facts_of
from fwerbayes.reporting.references import Sentence
from fwerbayes.reporting.wording import contrast_title, joined, test_name
from fwerbayes.results import Result
from fwerbayes.results.outcomes import effect_units
from fwerbayes.results.summary import analysable, counted, statistic_name
from fwerbayes.sentences import sentence


def _fitted(result: Result) -> Iterator[Sentence]:
    data, places = result.dataset, counted(result.space, analysable(result))
    if "design" not in data.coords:
        yield Sentence(f"The map was analysed at {places}")
        return
    regressors = [str(name) for name in data["regressor"].values]
    design = f"the regressor{'s' * (len(regressors) > 1)} {joined(regressors)}"
    for formula in facts_of(result.facts, facts.FormulaUsed):
        design = f"the formula {formula.formula}"
        design += f" ({joined(formula.centred)} centred)" if formula.centred else ""
    runs = facts_of(result.facts, facts.Runs)
    observations = f"{data.sizes['observation']:,} {'scans' if runs else 'observations'}"
    yield Sentence(
        f"A general linear model with {design} was fitted to {observations} at each of {places}"
    )
    for each in runs:
        timing = f" with a repetition time of {each.t_r:g} s" if each.t_r else ""
        noise = f"autoregressive, AR({each.order})" if each.order else "white"
        yield Sentence(
            f"The scans came from {each.count} run{'s' * (each.count > 1)}{timing}; the noise was "
            f"modelled as {noise}, and effects are in {effect_units(result)}"
        )


def _by_element(result: Result) -> Iterator[Sentence]:
    noun = result.space.noun
    if names := [each.name for each in facts_of(result.facts, facts.VoxelwiseCovariate)]:
        yield Sentence(f"The values of {joined(names)} were those at the same {noun}")
    for each in facts_of(result.facts, facts.PartialCoverage):
        yield Sentence(
            f"A {noun} was analysed if at least {100 * each.min_coverage:g}% of the observations "
            "had data there, with those observations and their degrees of freedom"
        )
    if facts_of(result.facts, facts.MixedEffects):
        yield Sentence(
            "Each observation was weighted by the inverse of its first-level variance plus the "
            f"variance between subjects, which was estimated at each {noun} by REML",
            ("Viechtbauer, 2005",),
        )
        yield Sentence(
            "Standard errors were scaled by the weighted residuals, and each test took its weights "
            "from the model without the tested effect, whose variance between subjects was shrunk "
            "towards that of the whole image",
            ("Knapp and Hartung, 2003",),
        )


def describe_model(result: Result) -> Iterator[Sentence]:
    yield from _fitted(result)
    yield from _by_element(result)
    for scores in facts_of(result.facts, facts.EachScore):
        yield Sentence(sentence(scores).removesuffix("."))
    for subjects in facts_of(result.facts, facts.RepeatedSubjects):
        yield Sentence(f"The observations came from {subjects.count:,} subjects")
    for groups in facts_of(result.facts, facts.GroupSizes):
        sizes = joined([f"{size:,} ({level})" for level, size in groups.sizes])
        yield Sentence(f"By {groups.factor}, the {groups.units} numbered {sizes}")
    for dropped in facts_of(result.facts, facts.ObservationsDropped):
        count = len(dropped.names)
        yield Sentence(
            f"We excluded {count:,} further observation{'s' * (count > 1)} whose values of the "
            "design's variables were incomplete"
        )
    if causes := result.record("left_out"):
        reasons = "; ".join(f"{count:,} {cause}" for cause, count in causes.items())
        yield Sentence(
            f"We left out another {counted(result.space, sum(causes.values()))} ({reasons})"
        )
    tested = [
        f"{contrast_title(result, i, described=True)} with {test_name(result, i)}, "
        f"{statistic_name(result, i)}"
        for i in range(len(result.contrasts))
    ]
    yield Sentence(f"We tested {joined(tested, '; ')}")
    for combined in facts_of(result.facts, facts.Combination):
        yield Sentence(sentence(combined).removesuffix("."), ("Winkler et al., 2016",))
    if facts_of(result.facts, facts.VarianceGroups):
        text = "Variances could differ between groups, by Welch's v and G statistics"
        yield Sentence(text, ("Winkler et al., 2014",))
