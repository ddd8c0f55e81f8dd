"""Each fact of `provenance` as a sentence, for the summaries of models and results."""

from collections.abc import Iterable, Sequence
from functools import singledispatch

from fwerbayes import provenance as facts
from fwerbayes.errors import listing


@singledispatch
def sentence(fact: facts.Fact) -> str:
    """Empty for a fact that is recorded but not worth a line."""
    return ""


def sentences(recorded: Iterable[facts.Fact]) -> list[str]:
    return [text for text in dict.fromkeys(map(sentence, recorded)) if text]


def _whose(contrasts: Sequence[str]) -> str:
    return f" for {', '.join(contrasts)}" if contrasts else ""


@sentence.register
def _(fact: facts.Remark) -> str:
    return fact.text


# The data and the design


@sentence.register
def _(fact: facts.RowsMatched) -> str:
    plural = "s" * (len(fact.columns) > 1)
    key = f"the column{plural} {listing(fact.columns)}" if fact.columns else "position"
    spare = f"; rows without data, which were not used: {fact.unused}" if fact.unused else ""
    return f"The rows of {fact.table} were matched to the data by {key}{spare}."


@sentence.register
def _(fact: facts.ObservationsDropped) -> str:
    names = listing(fact.names, len(fact.names))
    values = [f"a value of {' or '.join(fact.columns)}"] * bool(fact.columns)
    lack = " or ".join(["a row"] * bool(fact.without_row) + values) or "a value"
    return f"Left out, for lack of {lack} ({len(fact.names)}): {names}."


@sentence.register
def _(fact: facts.RepeatedSubjects) -> str:
    if fact.from_design:
        return (
            f"The design gives each of {fact.count} sets of observations its own mean, and the "
            "effect differs between them, so they are taken as subjects. If all observations are "
            "independent, give subjects='none'."
        )
    given = "by their names" if fact.from_names else "as given"
    by = f"by the column {fact.column!r}" if fact.column else given
    return f"The observations are of {fact.count} subjects, {by}."


@sentence.register
def _(fact: facts.MostExtreme) -> str:
    return (
        f"The most extreme observation is {fact.name}: its residuals are {fact.ratio:.1f} times "
        "the median size."
    )


@sentence.register
def _(fact: facts.StartTimes) -> str:
    times = ", ".join(f"{seconds:g}" for seconds in fact.seconds)
    return f"Each scan stands for {times} s after its start, as the sidecars' StartTime says."


@sentence.register
def _(fact: facts.FormulaUsed) -> str:
    centring = f" ({', '.join(fact.centred)} centred)" if fact.centred else ""
    return f"Design: {fact.formula}{centring}."


@sentence.register
def _(fact: facts.EachScore) -> str:
    count, pairs = len(fact.names), zip(fact.names, fact.lacking, strict=True)
    scores = f"Each of {count} scores" if count > 1 else f"The score {fact.names[0]}"
    lost = ", ".join(f"{len(rows)} for {name}" for name, rows in pairs if rows)
    return f"{scores} joined the design on its own, and was tested." + (
        f" Observations that were left out for lack of a value: {lost}." if lost else ""
    )


@sentence.register
def _(fact: facts.DataStored) -> str:
    if fact.temporary:
        return "The data would not fit in memory, and were streamed from a temporary folder."
    return f"The data were streamed from the store {fact.folder}."


@sentence.register
def _(fact: facts.VarianceGroups) -> str:
    return f"{fact.count} variance groups: t is Welch's v, and F is Welch's G."


@sentence.register
def _(fact: facts.CoverageToGain) -> str:
    costliest = ", ".join(f"{name} ({count:,})" for name, count in fact.costliest)
    return (
        f"min_coverage={fact.min_coverage:g} would win back {fact.count:,} of the {fact.nouns} "
        f"that were left out. The observations that lack the most: {costliest}."
    )


@sentence.register
def _(fact: facts.PartialCoverage) -> str:
    return (
        f"{fact.count:,} of the {fact.nouns} lack some observations, and use the {fact.least} or "
        f"more of {fact.total} that they have, with their own degrees of freedom."
    )


def _paired(fact: facts.MixedEffects | facts.VoxelwiseCovariate) -> str:
    return f"paired with the data by {'id' if fact.by_id else 'position'}"


@sentence.register
def _(fact: facts.MixedEffects) -> str:
    return (
        f"Mixed effects: each observation is weighted by its first-level variance ({_paired(fact)})"
        " plus the variance between subjects, by REML."
    )


@sentence.register
def _(fact: facts.VoxelwiseCovariate) -> str:
    return f"{fact.name} is a voxelwise covariate, {_paired(fact)}."


# Time series


@sentence.register
def _(fact: facts.Runs) -> str:
    timing = f", TR {fact.t_r:g} s" if fact.t_r else ""
    timing += " (as the files state)" * fact.t_r_from_files
    noise = f"AR({fact.order})" if fact.order else "white"
    units = "percent of each run's mean" if fact.percent else "the data's units"
    runs = f"{fact.count} run{'s' * (fact.count > 1)}"
    return f"{runs}{timing}, {noise} noise. Effects are in {units}."


@sentence.register
def _(fact: facts.EventsOutsideRun) -> str:
    return f"Events of {fact.table} outside its run were not used: {fact.count}."


@sentence.register
def _(fact: facts.UnlabelledEvents) -> str:
    return f"Events without a trial_type form the condition {fact.condition!r}."


@sentence.register
def _(fact: facts.RunsLeftOut) -> str:
    runs = ", ".join(map(str, fact.runs))
    return f"{fact.contrast}: these runs cannot estimate it, and are left out: {runs}."


# Models and shuffles


@sentence.register
def _(fact: facts.Averaged) -> str:
    if fact.by_contrast:
        return f"{fact.contrast}: each of {fact.count} {fact.units} gave one estimate."
    return f"{fact.contrast}: the observations were averaged within {fact.count} {fact.units}."


@sentence.register
def _(fact: facts.SubjectLevelEffects) -> str:
    return (
        f"{fact.contrast}: z scores, standard errors and Cohen's d come from one estimate for each "
        f"of the {fact.count} subjects that inform it, with {fact.df:g} degrees of freedom."
    )


@sentence.register
def _(fact: facts.BlocksFitted) -> str:
    return f"{fact.contrast}: each of the {fact.count} blocks was given its own mean."


_SHUFFLES = {"flips": "sign flips", "bootstrap": "bootstrap resamples", "given": "given shuffles"}
REASONS = {
    "mean": "a mean is tested",
    "variance groups": "the variance groups cannot be exchanged",
    "within and between": "the test compares both within and between them",
    "unequal sizes": "they differ in size",
    "repeated": "the effect may differ between subjects",
    "fixed": "no allowed permutation changes the contrast",
    "equal variances": "the residuals show no difference in variance that would matter",
    "unequal variances": "the noise's variance follows the tested effect",
    "skew": "the residuals are skewed",
    "shared": "these hold for all the models",
    "first-level variances": "each observation has its own variance",
    "gaps": "gaps in coverage would upset permutations",
    "units differ": "they differ in their gaps or covariates",
}


def shuffles_phrase(null: facts.Null) -> str:
    """Such as "sign flips of whole subjects"."""
    words = [_SHUFFLES.get(null.kind, null.kind)]
    if null.block_length:
        blocks = f"blocks of about {null.block_length} " * (null.block_length > 1)
        words.append(f"of {blocks}whitened scans")
    if null.whole:
        words.append(f"of whole {null.whole}")
    if null.within:
        words.append("by the tree of blocks" if null.within == "tree" else f"within {null.within}")
    return " ".join(words)


@sentence.register
def _(fact: facts.Null) -> str:
    lead, shuffles = f"Null{_whose(fact.contrasts)}:", shuffles_phrase(fact)
    if fact.kind == "given":
        return f"{lead} {fact.count:,} {shuffles}."
    why = f", because {REASONS[fact.reason]}" if fact.reason else ""
    if fact.exhaustive:
        return f"{lead} all {fact.count:,} distinct {shuffles}{why}."
    return f"{lead} {fact.count:,} random {shuffles} (seed {fact.seed}){why}."


@sentence.register
def _(fact: facts.TooFewShuffles) -> str:
    return (
        f"Nothing can be significant{_whose(fact.contrasts)}: with so few "
        f"{'distinct ' * fact.exhaustive}shuffles, the smallest possible p is {fact.least_p:.3g}."
    )


@sentence.register
def _(fact: facts.Family) -> str:
    if fact.n_contrasts == 1:
        return ""
    if fact.together and fact.only:
        return (
            f"{fact.only} is corrected over all {fact.n_contrasts} contrasts, all else within each."
        )
    if fact.together:
        return f"Corrected over all {fact.n_contrasts} contrasts{', compared as z' * fact.as_z}."
    return "Each contrast is corrected on its own."


@sentence.register
def _(fact: facts.CommonDf) -> str:
    return (
        "The degrees of freedom differ by element, so statistics were compared, and thresholds "
        f"are stated, as the values that are equally rare with {fact.df:g} df."
    )


def _pairing(by_id: bool) -> str:
    return f"with the observations paired by {'their ids' if by_id else 'position'}"


@sentence.register
def _(fact: facts.JointFamily) -> str:
    how = f"by the same shuffles, {_pairing(fact.by_id)}"
    how = "by independent shuffles, each of the kind that holds for it" if fact.parted else how
    return (
        f"The model {fact.model!r} is corrected in one family of {len(fact.models)} models "
        f"({listing(fact.models, len(fact.models))}) {how}; "
        "any cluster or TFCE scores are compared by their rank within each model."
    )


@sentence.register
def _(fact: facts.Combination) -> str:
    return (
        f"At each element, {listing(fact.models, len(fact.models))} are combined by "
        f"{fact.method.title()}'s method, {_pairing(fact.by_id)}; a survivor has an effect in at "
        "least one of them."
    )


@sentence.register
def _(fact: facts.Conjunction) -> str:
    apart = f", times {fact.factor} for their separate families" * (fact.factor > 1)
    return (
        "The conjunction's p is the largest of those of "
        f"{listing(fact.contrasts, len(fact.contrasts))}{apart}; it tests the null that any one "
        "effect is absent."
    )


@sentence.register
def _(fact: facts.PseudoT) -> str:
    return (
        "The statistic is pseudo-t: the variance was smoothed with a sigma of "
        f"{fact.sigma_mm:g} mm."
    )


@sentence.register
def _(fact: facts.DeviceUsed) -> str:
    return f"Device: {fact.name}{f' ({fact.fallback})' if fact.fallback else ''}."


@sentence.register
def _(fact: facts.RegionSearched) -> str:
    return f"Only the region of interest is searched: {fact.size:,} of {fact.total:,} {fact.nouns}."


# Classical inference


@sentence.register
def _(fact: facts.ParametricClusters) -> str:
    return "Parametric cluster p-values can be too small; permute gives exact ones."


@sentence.register
def _(fact: facts.NoRandomField) -> str:
    if fact.lacking == "df":
        return "There are too few degrees of freedom for random field theory."
    return (
        "Peak FWE is Bonferroni's: random field theory needs the smoothness, from fwhm or a "
        "fitted model."
    )


@sentence.register
def _(fact: facts.UnequalNoise) -> str:
    return (
        f"{fact.contrast}: the p-values and thresholds allow for each observation's noise level, "
        "pooled over all elements."
    )


@sentence.register
def _(fact: facts.SandwichTest) -> str:
    why = (
        "the variances differ in some places"
        if fact.units == "observations"
        else "the repeated observations are not spherical"
    )
    return (
        f"{fact.contrast}: {why}, so the statistic takes its variance from the scatter of the "
        f"{fact.count} {fact.units} (a bias-reduced sandwich, with {fact.df:g} df)."
    )


@sentence.register
def _(fact: facts.NotNormal) -> str:
    return (
        f"{fact.contrast}: the residuals are not normal (skewness {fact.skewness:.1f}), which "
        f"would give {fact.factor:.1f} times the stated errors, so p-values and thresholds are "
        "raised."
    )


@sentence.register
def _(fact: facts.RaisedByShuffles) -> str:
    return (
        f"{fact.contrast}: the textbook threshold erred in {fact.rate:.0%} of {fact.count:,} "
        f"shuffles, so the statistic was divided by {fact.factor:.2f} for p-values and thresholds."
    )


@sentence.register
def _(fact: facts.MedianDf) -> str:
    return "The degrees of freedom differ by element; thresholds are for their median."


# Empirical Bayes


@sentence.register
def _(fact: facts.PriorUsed) -> str:
    named = {"threshold": "the uncorrected test threshold", "map": "the given map"}
    return f"Prior: {fact.prior}. h: {named[fact.h] if isinstance(fact.h, str) else f'{fact.h:g}'}."


@sentence.register
def _(fact: facts.NoPosterior) -> str:
    return f"F contrasts have no posterior and are left out: {listing(fact.contrasts)}."


@sentence.register
def _(fact: facts.ShrunkBelowH) -> str:
    return (
        f"{fact.contrast}: the shuffles find an effect, but this prior shrinks it below h. "
        "Normal priors do that to sparse effects; prior='mixture' does not."
    )


@sentence.register
def _(fact: facts.Moderated) -> str:
    source = f"the {fact.window:,} or so nearest" if fact.window else "all the others"
    variances = "shrank no variance"
    if fact.share:
        variances = f"took {fact.share:.0%} of each variance from {source}"
    weights = "gave all subjects the same weight"
    if fact.weights:
        weights = f"weighted subjects from {min(fact.weights):.2g} to {max(fact.weights):.2g}"
    return f"{fact.contrast}: the moderated t {variances}, and {weights}."


@sentence.register
def _(fact: facts.Guarantee) -> str:
    if fact.control == "strong":
        return "The moderated t has strong control: each survivor has an effect of its own."
    # Only format 1 recorded weak control, and its notes keep their own words.
    return (
        "The result is uncalibrated, because nothing was shuffled. Noise that is shared across "
        "the image passes for signal in these probabilities, so no claim is made."
    )
