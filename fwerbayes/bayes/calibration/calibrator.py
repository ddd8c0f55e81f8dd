"""Run each contrast's calibration through the engine."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fwerbayes.bayes.calibration.energy import Energy
from fwerbayes.bayes.calibration.family_null import FamilyNull, p_values
from fwerbayes.bayes.contrasts import TContrast
from fwerbayes.bayes.protocol import Hypothesis, NullNoise, Prior
from fwerbayes.devices import CPU, Device
from fwerbayes.errors import ShardFinished
from fwerbayes.provenance import Fact, Null, TooFewShuffles
from fwerbayes.resampling import Arrays, Block, Draws, Job, RunOptions, run, single_threaded_blas
from fwerbayes.resampling.gpu_checks import checked_on_gpu

# Small, so that 1,000 shuffles keep every worker busy to the end.
_CPU_BLOCK_SIZE = 32
_REFIT_MARGIN = 0.05


@dataclass(frozen=True)
class FamilyTest:
    """Each element's calibrated p, the statistics of the shuffles, and what the shuffles were."""

    p: np.ndarray
    statistics: Arrays = field(default_factory=dict)
    scheme: str = ""
    facts: tuple[Fact, ...] = ()


def _nudged(task: FamilyNull, side: int, block: Block) -> Arrays:
    """Rounding can move an element to the next bin, and the refitted prior with it."""
    found = task(block)
    for name in ("ranking", "prior"):
        found[name] = found[name] + side * _REFIT_MARGIN * (1 + np.abs(found[name]))
    return found


def _facts(null: Null, flips: bool, hypothesis: Hypothesis) -> tuple[Fact, ...]:
    mirrored = null.exhaustive and flips and len(hypothesis.sides) == 2
    least_p = (1 + mirrored) / null.count
    if least_p <= hypothesis.alpha:
        return (null,)
    return null, TooFewShuffles(least_p, null.exhaustive, null.contrasts)


@dataclass(frozen=True)
class Calibrator:
    prior: Prior
    hypothesis: Hypothesis
    n_resamples: int
    device: Device
    options: RunOptions

    def task(
        self, contrast: TContrast, device: Device, like: FamilyNull | None = None
    ) -> FamilyNull:
        """The task on a GPU takes what is made on the host from its `like` on the CPU."""
        model, hypothesis = contrast.fitted, self.hypothesis
        shuffling, space = model.shuffles([contrast.position]), model.study.space
        (fit,) = model.shuffled([contrast.position], shuffling, device)

        def reference(count: int) -> np.ndarray:
            signal = fit.moments(shuffling.scheme.sample(self.options.seed + 1, 0, count))[0][
                0, ...
            ]
            return device.fetch(signal)[:, hypothesis.region]

        tail = hypothesis.alpha / len(hypothesis.sides)
        with single_threaded_blas():
            refit = self.prior.refitter(
                NullNoise(device, space.subset(hypothesis.region), tail, reference)
            )
            energy = like.energy if like else Energy.of(fit, hypothesis.region)
        return FamilyNull(fit, contrast.df, hypothesis, refit=refit, energy=energy)

    def test(self, contrast: TContrast, number: int) -> FamilyTest:
        model, hypothesis, device = contrast.fitted, self.hypothesis, self.device
        shuffling, name = model.shuffles([contrast.position]), contrast.estimate.name
        draws = Draws(shuffling.scheme, self.n_resamples, self.options.seed)
        on_cpu = self.task(contrast, CPU)
        job = Job(
            f"calibration {number}",
            self.task(contrast, device, on_cpu) if device.is_gpu else on_cpu,
            draws,
            device.block_size if device.is_gpu else _CPU_BLOCK_SIZE,
            identity=model.identity and (model.identity, name, self.prior.description, hypothesis),
        )
        job = checked_on_gpu(
            job, device, lambda: [partial(_nudged, on_cpu, side) for side in (-1, 1)]
        )
        statistics, p = run(job, self.options), np.ones(hypothesis.region.size)
        p[hypothesis.region] = p_values(statistics, on_cpu.scores(draws.between(0, 1), statistics))
        facts = _facts(shuffling.drawn(draws, (name,)), shuffling.scheme.flips, hypothesis)
        return FamilyTest(p, statistics, shuffling.description, facts)

    def test_all(self, contrasts: list[TContrast]) -> list[FamilyTest]:
        """One at a time, because each holds its own copy of the data."""
        tests, unfinished = [], None
        for number, contrast in enumerate(contrasts, 1):
            try:
                tests.append(self.test(contrast, number))
            except ShardFinished as finished:
                unfinished = finished
        if unfinished:
            raise unfinished
        return tests
