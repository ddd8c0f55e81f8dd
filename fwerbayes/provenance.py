"""What an analysis did, as typed facts. `sentences` puts each of them into words.

A fact holds only numbers, text and tuples of these, so that it can be saved. Give a new field a
default that is true of the results that were saved without it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar, Literal, TypeVar, dataclass_transform

_KINDS: dict[str, type["Fact"]] = {}
AnyFact = TypeVar("AnyFact", bound="Fact")


@dataclass_transform(frozen_default=True)
class Fact:
    """Every subclass is a frozen dataclass, and is saved under its class name.

    The sentence of a fact that a method records joins the methods paragraph. A class variable
    `references` says what it cites there.
    """

    def __init_subclass__(cls) -> None:
        _KINDS[cls.__name__] = dataclass(frozen=True)(cls)


class Remark(Fact):
    """The words of a saved fact whose kind this release does not know."""

    text: str


# The data and the design


class RowsMatched(Fact):
    """`columns` paired the table's rows with the data; with none, they were paired by position."""

    table: str
    columns: tuple[str, ...] = ()
    unused: int = 0


class ObservationsDropped(Fact):
    """So many of them are `without_row`; the others lack a value in one of the `columns`."""

    names: tuple[str, ...]
    without_row: int = 0
    columns: tuple[str, ...] = ()


class RepeatedSubjects(Fact):
    """The observations are of `count` subjects, by a `column`, names or design, or as given."""

    count: int
    column: str = ""
    from_names: bool = False
    from_design: bool = False


class MostExtreme(Fact):
    """The observation with the largest residuals, which are `ratio` times the median's."""

    name: str
    ratio: float


class FormulaUsed(Fact):
    formula: str
    centred: tuple[str, ...] = ()


class GroupSizes(Fact):
    """How many subjects, or else observations, have each level of a factor of the formula."""

    factor: str
    sizes: tuple[tuple[str, int], ...]
    units: str


class ContrastWeights(Fact):
    """A row for each tested direction, over the columns of the design."""

    contrast: str
    weights: tuple[tuple[float, ...], ...]


class EachScore(Fact):
    """Each of the columns `names` joined the design in turn.

    `lacking` has, for each, the positions of the observations that had no value and were left out.
    """

    names: tuple[str, ...]
    lacking: tuple[tuple[int, ...], ...]


class DataStored(Fact):
    """The data were kept in a folder. A `temporary` one was taken because they would not fit."""

    folder: str
    temporary: bool


class VarianceGroups(Fact):
    count: int


class CoverageCosts(Fact):
    """For each observation, at how many of the elements that were left out it has no data."""

    missing: tuple[int, ...]


class CoverageToGain(Fact):
    """This `min_coverage` would bring back `count` elements. `costliest` names the observations
    that lack the most of those left out, and says how many."""

    min_coverage: float
    count: int
    nouns: str
    costliest: tuple[tuple[str, int], ...]


class PartialCoverage(Fact):
    """`count` elements lack some of the `total` observations; each has `least` or more."""

    min_coverage: float
    least: int
    total: int
    count: int
    nouns: str


class MixedEffects(Fact):
    """First-level variances, from `source` on, were paired with the data by id or by position."""

    source: str
    by_id: bool


class VoxelwiseCovariate(Fact):
    name: str
    source: str
    by_id: bool


class NoiseLevels(Fact):
    """For each observation, the size of its residuals, where 1 is the average."""

    levels: tuple[float, ...]


# Time series


class Runs(Fact):
    """`t_r` is None where a ready design matrix made it needless. `order` 0 is white noise."""

    count: int
    t_r: float | None
    t_r_from_files: bool
    order: int
    percent: bool


class StartTimes(Fact):
    """The sidecars gave the time within a scan that it stands for, in seconds."""

    seconds: tuple[float, ...]


class EventsOutsideRun(Fact):
    table: str
    count: int


class UnlabelledEvents(Fact):
    condition: str


class RunsLeftOut(Fact):
    """`runs`, numbered from 1, cannot estimate the contrast."""

    contrast: str
    runs: tuple[int, ...]


# Models and shuffles


class Averaged(Fact):
    """For this contrast, the observations were averaged within `count` subjects or blocks.

    With `by_contrast`, each of these gave its own estimate of the contrast in place of its mean.
    """

    contrast: str
    count: int
    units: str
    by_contrast: bool = False


class SubjectLevelEffects(Fact):
    """The statistic is the formula's, which counts rows. The effect sizes count subjects."""

    contrast: str
    count: int
    df: float


class BlocksFitted(Fact):
    """For this contrast, each of `count` exchangeability blocks was given its own mean."""

    contrast: str
    count: int


# Why a null was chosen; `sentences` has the words for each.
Reason = Literal[
    "", "mean", "variance groups", "within and between", "unequal sizes", "repeated", "fixed",
    "equal variances", "unequal variances", "skew", "first-level variances", "units differ",
    "gaps", "shared",
]  # fmt: skip


Nuisance = Literal["freedman-lane", "weighted", "regressor", "residuals", "none"]


class Null(Fact):
    """The shuffles that gave the null distribution of `contrasts`; with none named, of all.

    whole: the "subjects" or "blocks" that moved as one piece.
    within: the "subjects", "blocks" or "tree" of blocks that nothing moved out of.
    block_length: for a time series, the mean number of whitened scans that flipped together.
    nuisance: what was shuffled: the data without their nuisance, which may have been fitted
        "weighted"; the tested "regressor"; or the full model's "residuals". It is "none" where no
        shuffle changes the nuisance, so all is exact.
    """

    kind: Literal["flips", "permutations", "bootstrap", "given"]
    whole: str = ""
    within: str = ""
    block_length: int = 0
    contrasts: tuple[str, ...] = ()
    count: int = 0
    exhaustive: bool = False
    seed: int | None = None
    reason: Reason = ""
    nuisance: Nuisance = "freedman-lane"


class TooFewShuffles(Fact):
    """No p-value of `contrasts` (with none named, of any) can reach alpha."""

    least_p: float
    exhaustive: bool
    contrasts: tuple[str, ...] = ()


class Family(Fact):
    """How several contrasts were corrected: `together`, or each on its own.

    only: the one correction that `together` concerns, if it is not all of them.
    """

    n_contrasts: int
    together: bool
    as_z: bool = False
    only: str = ""


class CommonDf(Fact):
    """Elements with fewer degrees of freedom were compared as if they had `df`."""

    df: float


class JointFamily(Fact):
    """This `model` was corrected with all the `models`, paired `by_id` or else by position.

    The results of one family have the same `run`. If `parted`, each had shuffles of its own.
    """

    model: str
    models: tuple[str, ...]
    by_id: bool
    run: str
    parted: bool = False
    references: ClassVar = ("Winkler et al., 2016", "Westfall and Young, 1993")


class Combination(Fact):
    """The `models` were combined at each element, paired `by_id` or else by position."""

    method: str
    models: tuple[str, ...]
    by_id: bool


class Conjunction(Fact):
    """`method` gave the `contrasts` their p-values, and the largest was multiplied by `factor`."""

    contrasts: tuple[str, ...]
    method: str
    factor: int
    references: ClassVar = ("Nichols et al., 2005",)


class PseudoT(Fact):
    sigma_mm: float


class DeviceUsed(Fact):
    """`fallback` says why a GPU was passed over."""

    name: str
    fallback: str = ""


class RegionSearched(Fact):
    """A region of interest of `size` out of `total` voxels, vertices or whatever `nouns` says."""

    size: int
    total: int
    nouns: str


# Classical inference


class ParametricClusters(Fact):
    """Cluster p-values came from random field theory."""


class NoRandomField(Fact):
    lacking: Literal["smoothness", "df"]


class UnequalNoise(Fact):
    """The statistic was read against its distribution under each observation's pooled noise level.

    The ordinary p-values would have erred `factor` times as often as they say.
    """

    contrast: str
    factor: float


class SandwichTest(Fact):
    """Each element's variance came from the scatter of `count` subjects, blocks or observations."""

    contrast: str
    count: int
    units: str
    df: float
    references: ClassVar = ("Bell and McCaffrey, 2002",)


class NotNormal(Fact):
    """Thresholds were raised for skew or tails that would have multiplied errors by `factor`."""

    contrast: str
    skewness: float
    factor: float


class RaisedByShuffles(Fact):
    """In `count` shuffles the textbook threshold erred at this `rate`, so the statistic was divided
    by `factor` before its p-values were taken."""

    contrast: str
    count: int
    rate: float
    factor: float


class MedianDf(Fact):
    """The degrees of freedom vary by element, and thresholds are stated for their median."""


# Empirical Bayes


class PriorUsed(Fact):
    """`h` is a number, "threshold" for the uncorrected test threshold, or "map".

    `words` describe the prior in a methods paragraph, and cite `references` as a Variable does.
    """

    prior: str
    h: float | str
    words: str = ""
    references: tuple[str, ...] = ()


class NoPosterior(Fact):
    """F contrasts, which have no signed effect."""

    contrasts: tuple[str, ...]


class ShrunkBelowH(Fact):
    """The shuffles found an effect that the prior then shrank away."""

    contrast: str


class Moderated(Fact):
    """What was learned for the moderated t of one contrast.

    share: the part of each variance that came from the prior.
    window: the typical number of elements over which the prior was local; 0 for the whole image.
    locality: the part of the prior's logarithm that came from that window.
    weight_power: the power of 1 / noise level that the subjects' `weights` are; 0 for none.
    """

    contrast: str
    share: float
    window: int
    locality: float
    weight_power: float
    weights: tuple[float, ...] = ()


class Guarantee(Fact):
    control: Literal["none", "weak", "strong"]


def facts_of(facts: Iterable[Fact], kind: type[AnyFact]) -> list[AnyFact]:
    return [fact for fact in facts if isinstance(fact, kind)]


def has_known_distribution(facts: Iterable[Fact]) -> bool:
    """Whether the statistic may be read as the t, F, z or chi-square that it is named after."""
    return not any(isinstance(fact, PseudoT | Combination | Conjunction) for fact in facts)


def is_uncalibrated(facts: Iterable[Fact]) -> bool:
    """Whether they are those of a posterior that makes no claim."""
    return any(each.control == "none" for each in facts_of(facts, Guarantee))


def to_record(fact: Any, text: str) -> dict[str, Any]:
    """For JSON. `text` stands in for the fact where its kind is unknown."""
    return {"fact": type(fact).__name__, "fields": asdict(fact), "text": text}


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def from_record(record: Mapping[str, Any]) -> Fact:
    try:
        kind: Any = _KINDS[record["fact"]]
        known = {field.name for field in fields(kind)}
        return kind(**{name: _tuples(v) for name, v in record["fields"].items() if name in known})
    except (KeyError, TypeError):
        return Remark(record["text"])
