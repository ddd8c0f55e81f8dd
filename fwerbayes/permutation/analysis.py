"""One permutation analysis: observe, shuffle, count."""

from dataclasses import asdict
from typing import Any

from fwerbayes.devices import CPU, Device, select_device
from fwerbayes.models import Model, ShuffledFit, Shuffling
from fwerbayes.permutation.observed import Observed, family_measures, observe
from fwerbayes.permutation.pvalues import family_variables, least_p
from fwerbayes.permutation.settings import Settings
from fwerbayes.permutation.smoothing import SmoothedVariance, Smoother
from fwerbayes.permutation.task import Maxima
from fwerbayes.provenance import Fact, Family, PseudoT, TooFewShuffles
from fwerbayes.resampling import Arrays, Draws, Job, RunOptions, run_all
from fwerbayes.resampling.gpu_checks import checked_on_gpu
from fwerbayes.results import Result, build_result
from fwerbayes.topology import Neighbours


class Analysis:
    """Families that are shuffled in the same way share one job, so the data travel once."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        shuffle: Any,
        neighbours: Neighbours | None,
        options: RunOptions,
    ) -> None:
        self.model, self.settings, self.options = model, settings, options
        self.shuffle = shuffle if isinstance(shuffle, str) else "given"
        self.neighbours = neighbours if {"cluster", "tfce"} & set(settings.statistics) else None
        sigma = settings.variance_smoothing
        self.smoother = Smoother(model.study.space, sigma) if sigma else None
        everyone = list(range(len(model.contrast_names)))
        self.families = [everyone] if settings.family == "all" else [[i] for i in everyone]
        # These two are keyed by the scheme's description.
        self.draws: dict[str, Draws] = {}
        self.members: dict[str, list[int]] = {}
        self.shuffling: dict[int, Shuffling] = {}
        for family in self.families:
            shuffling = model.shuffles(family, shuffle)
            how = shuffling.description
            self.draws[how] = Draws(shuffling.scheme, settings.n_resamples, options.seed)
            self.members.setdefault(how, []).extend(family)
            self.shuffling |= dict.fromkeys(family, shuffling)
        remote = options.executor is not None
        self.device, self.device_used = select_device(
            options.device, model.device_bytes, remote=remote
        )
        self.observed = [each for family in self.families for each in self._observe(family)]

    def _observe(self, family: list[int]) -> list[Observed]:
        estimates = [self.model.estimate(i) for i in family]
        if self.smoother:
            estimates = [self.smoother.pseudo_t(estimate) for estimate in estimates]
        uncorrected = "uncorrected" in self.settings.statistics
        pairs = zip(estimates, family_measures(estimates, self.settings), strict=True)
        return [observe(*pair, self.neighbours, uncorrected) for pair in pairs]

    def _fit(self, contrast: int, device: Device) -> ShuffledFit:
        fit = self.model.shuffled(contrast, self.shuffling[contrast].scheme, device)
        return SmoothedVariance(fit, self.smoother) if self.smoother else fit

    def _tasks(self, members: list[int], device: Device, *shares: float) -> list[Maxima]:
        """A task for each share by which the thresholds are loosened."""
        fits = {i: self._fit(i, device) for i in members}
        sets = [{i: self.observed[i].measures.loosened(share) for i in members} for share in shares]
        return [Maxima(fits, measures, self.neighbours, device) for measures in sets]

    def _job(self, how: str) -> Job:
        members, identity = self.members[how], self.model.identity
        (task,) = self._tasks(members, self.device, 0)
        identity = identity and (identity, members, self.settings)
        number = list(self.draws).index(how) + 1
        name = "shuffles" if number == 1 else f"shuffles {number}"
        job = Job(name, task, self.draws[how], task.block_size, task.summed, identity=identity)
        measures = task.measures[members[0]]
        has_steps = measures.tfce and measures.tfce.step
        shares = (1e-4, -1e-4) if has_steps or measures.threshold or measures.floors else (0,)
        tolerance = 1e-3 if has_steps else 1e-4
        return checked_on_gpu(
            job, self.device, lambda: self._tasks(members, CPU, *shares), tolerance
        )

    def _names(self, contrasts: list[int]) -> tuple[str, ...]:
        """None are needed where they would be all of them."""
        names = self.model.contrast_names
        return tuple(names[i] for i in contrasts) if len(contrasts) < len(names) else ()

    def _recorded(self) -> dict[str, Any]:
        names = self.model.contrast_names
        return asdict(self.settings) | {
            "shuffle": self.shuffle,
            "schemes": {names[i]: each.description for i, each in self.shuffling.items()},
            "exhaustive": all(draws.exhaustive for draws in self.draws.values()),
            "rng": self.options.seed,
            "device": self.device.name,
        }

    def run(self) -> Result:
        found = run_all([self._job(how) for how in self.draws], self.options)
        arrays, settings = dict(zip(self.draws, found, strict=True)), self.settings
        facts: list[Fact] = [
            self.shuffling[members[0]].drawn(self.draws[how], self._names(members))
            for how, members in self.members.items()
        ]
        as_z = self.observed[0].measures.as_z
        facts.append(Family(len(self.observed), settings.family == "all", as_z))
        if settings.variance_smoothing:
            facts.append(PseudoT(settings.variance_smoothing))
        rows: list[Arrays] = []
        for members in self.families:
            how, family = (
                self.shuffling[members[0]].description,
                {i: self.observed[i] for i in members},
            )
            draws = self.draws[how]
            rows += family_variables(family, arrays[how], draws.count, settings).values()
            least = least_p(family, arrays[how], rows[-len(members) :])
            if least > settings.alpha:
                facts.append(TooFewShuffles(least, draws.exhaustive, self._names(members)))
        estimates = [observed.estimate for observed in self.observed]
        facts.append(self.device_used)
        del self.observed, family  # So that each map is freed as the result takes it over.
        study = self.model.study
        return build_result("permutation", study, estimates, rows, self._recorded(), facts)
