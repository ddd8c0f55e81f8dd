"""One permutation analysis: observe, shuffle, count."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from fwerbayes.devices import CPU, Device
from fwerbayes.errors import InputError
from fwerbayes.io.memory import return_freed_memory
from fwerbayes.models import Estimate, Model, Shuffling
from fwerbayes.permutation.family import ObservedFamily
from fwerbayes.permutation.maps import Neighbourhoods
from fwerbayes.permutation.settings import Settings
from fwerbayes.permutation.smoothing import SmoothedVariance, Smoother
from fwerbayes.permutation.task import Maxima, Measurement
from fwerbayes.provenance import (
    CommonDf,
    Fact,
    Family,
    Null,
    PseudoT,
    RepeatedSubjects,
    SubjectLevelEffects,
    TooFewShuffles,
    facts_of,
    has_known_distribution,
)
from fwerbayes.resampling import Arrays, Draws, Job, RunOptions, run_all, run_each
from fwerbayes.resampling.checkpoint import fingerprint
from fwerbayes.resampling.placement import Placement
from fwerbayes.results import Result, build_result
from fwerbayes.results.assembly import compact, z_scores

# A GPU's answers must lie between the CPU's for thresholds that are this much lower and higher.
_ROUNDING_SHARE = 1e-4


@dataclass(frozen=True)
class _SharedDraws:
    """Families that are shuffled in the very same way share one job, so the data travel once.

    With `only`, the job has just those of their contrasts.
    """

    shuffling: Shuffling
    draws: Draws
    families: list[ObservedFamily] = field(default_factory=list)
    only: frozenset[int] | None = None

    @property
    def measurements(self) -> dict[int, Measurement]:
        every = (pair for family in self.families for pair in family.measurements.items())
        return {i: each for i, each in every if self.only is None or i in self.only}


class Analysis:
    """`shuffling` holds the keywords of `Model.shuffles`."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        shuffling: dict[str, Any],
        neighbourhoods: Neighbourhoods,
        run: RunOptions,
    ) -> None:
        self.model, self.settings, self.run = model, settings, run
        self.neighbourhoods = neighbourhoods
        sigma = settings.variance_smoothing
        self.smoother = Smoother(model.study.space, sigma) if sigma else None
        everyone = list(range(len(model.contrast_names)))
        self.estimates = [self._estimate(contrast) for contrast in everyone]
        shared: dict[str, _SharedDraws] = {}
        for members in [everyone] if settings.family == "all" else [[i] for i in everyone]:
            how = shuffling["shuffle"]  # It is settled already if other models share it.
            how = how if isinstance(how, Shuffling) else model.shuffles(members, **shuffling)
            draws = Draws(how.scheme, settings.n_resamples, run.seed)
            observed = {i: self.estimates[i].as_shuffled or self.estimates[i] for i in members}
            family = ObservedFamily(observed, settings, neighbourhoods)
            shared.setdefault(fingerprint(how), _SharedDraws(how, draws)).families.append(family)
        self.shared = list(shared.values())
        self.placement = Placement(run, model.device_bytes)

    def _estimate(self, contrast: int) -> Estimate:
        estimate = self.model.estimate(contrast)
        if self.smoother:
            estimate = self.smoother.pseudo_t(estimate.as_shuffled or estimate)
        # The p-values are counted from the statistic, so it keeps its digits.
        others = {name: maps for name, maps in vars(estimate).items() if name != "stat"}
        return replace(estimate, **compact(others, len(self.model.contrast_names)))

    def _effect_sizes(self, contrast: int, facts: list[Fact]) -> dict[str, Any]:
        """Those of the subjects' own values, since the formula may take their rows for subjects."""
        try:
            model, position = self.model.independent(contrast)
        except InputError:
            return {"standard_error": None, "cohens_d": None}
        found = model.estimate(position)
        found = found.parametric or found
        sizes = {"standard_error": found.standard_error, "cohens_d": found.cohens_d}
        if found.df != self.estimates[contrast].df and has_known_distribution(facts):
            sizes["z"] = z_scores(found)
            facts.append(SubjectLevelEffects(found.name, model.residuals.shape[1], found.df[0]))
        return compact(sizes, len(self.estimates))

    def _task(self, shared: _SharedDraws, device: Device) -> Maxima:
        measurements = shared.measurements
        fits = self.model.shuffled(list(measurements), shared.shuffling, device)
        if self.smoother:
            fits = [SmoothedVariance(fit, self.smoother) for fit in fits]
        return Maxima(fits, measurements, self.neighbourhoods, device)

    def _references(self, shared: _SharedDraws) -> list[Maxima]:
        task = self._task(shared, CPU)
        return [
            replace(task, measurements={i: m.loosened(share) for i, m in task.measurements.items()})
            for share in (_ROUNDING_SHARE, -_ROUNDING_SHARE)
        ]

    def _job_on(self, number: int, shared: _SharedDraws, device: Device) -> Job:
        task, identity = self._task(shared, device), self.model.identity
        identity = identity and (identity, [*task.measurements], self.settings, shared.shuffling)
        name = "shuffles" if number == 1 else f"shuffles {number}"
        return Job(name, task, shared.draws, task.block_size, task.summed, identity=identity)

    def _job(self, number: int, shared: _SharedDraws) -> Job:
        tolerance = max(s.tolerance for m in shared.measurements.values() for s in m.statistics)
        make = partial(self._job_on, number, shared)
        return self.placement.job(make, partial(self._references, shared), tolerance)

    def _shuffled(self) -> Arrays:
        """Each job is made when its turn comes, since it may hold a copy of the data."""
        parts = [
            replace(shared, only=frozenset(group))
            for shared in self.shared
            for group in self.model.apart(list(shared.measurements), shared.shuffling)
        ]

        def shuffle(number: int, part: _SharedDraws) -> Arrays:
            return_freed_memory(self.estimates[0].stat.nbytes * len(self.estimates))
            return run_all([self._job(number, part)], self.run)[0]

        found = run_each(partial(shuffle, *each) for each in enumerate(parts, 1))
        return {name: values for arrays in found for name, values in arrays.items()}

    def _names(self, contrasts: Any) -> tuple[str, ...]:
        """None are needed where they would be all of them."""
        names = self.model.contrast_names
        return tuple(names[i] for i in contrasts) if len(contrasts) < len(names) else ()

    def _options(self) -> dict[str, Any]:
        names = self.model.contrast_names
        schemes = {i: each.shuffling.description for each in self.shared for i in each.measurements}
        return self.settings.options | {
            "schemes": {names[i]: schemes[i] for i in sorted(schemes)},
            "exhaustive": all(each.draws.exhaustive for each in self.shared),
            "rng": self.run.seed,
            "device": self.placement.device.name,
        }

    def _counted(self, facts: list[Fact]) -> list[Arrays]:
        """Run the shuffles and give each contrast's variables. What was done joins `facts`."""
        arrays, settings, rows = self._shuffled(), self.settings, dict[int, Arrays]()
        facts += [
            each.shuffling.drawn(each.draws, self._names(each.measurements)) for each in self.shared
        ]
        as_z = self.shared[0].families[0].as_z
        facts.append(Family(len(self.estimates), settings.family == "all", as_z))
        if any(each.as_shuffled and each.element_df is not None for each in self.estimates):
            facts.append(CommonDf(self.model.df))
        if settings.variance_smoothing:
            facts.append(PseudoT(settings.variance_smoothing))
        for shared in self.shared:
            for family in shared.families:
                least = family.add_p_values(arrays, shared.draws.count)
                if least > settings.alpha:
                    names = self._names(family.variables)
                    facts.append(TooFewShuffles(least, shared.draws.exhaustive, names))
                rows |= family.variables
        return [rows[contrast] for contrast in sorted(rows)]

    def result(self, options: dict[str, Any], facts: list[Fact]) -> Result:
        """Run the shuffles, once. The result also records these `options` and `facts`."""
        facts, study, statistics = list(facts), self.model.study, self.settings.statistics
        variables = self._counted(facts)
        options = options | self._options()
        self.shared.clear()  # So that each map is freed as the result takes it.
        if facts_of(study.facts, RepeatedSubjects) or any(n.whole for n in facts_of(facts, Null)):
            for contrast, row in enumerate(variables):
                if self.estimates[contrast].kind == "t":
                    row |= self._effect_sizes(contrast, facts)
        facts.append(self.placement.used)
        declared = {name: v for each in statistics for name, v in each.variables.items()}
        return build_result(
            "permutation", study, self.estimates, variables, options, facts, declared=declared
        )
