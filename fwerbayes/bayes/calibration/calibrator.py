"""Run each contrast's shuffles through the engine, and turn them into p-values and bounds."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fwerbayes.bayes.calibration.bounds import Bounds
from fwerbayes.bayes.calibration.energy import Energy
from fwerbayes.bayes.calibration.errors import StudentisedErrors
from fwerbayes.bayes.calibration.family_null import FamilyNull, p_values
from fwerbayes.bayes.calibration.learning import Weighting, shrinkage_for, weighting_for
from fwerbayes.bayes.calibration.means import PatchMeans, patch_means
from fwerbayes.bayes.calibration.step_down import StepDown
from fwerbayes.bayes.calibration.task import CalibrationTask, DataAndNoise
from fwerbayes.bayes.calibration.windows import Windows, windows_of
from fwerbayes.bayes.contrasts import TContrast
from fwerbayes.bayes.protocol import Hypothesis, NullNoise, Prior
from fwerbayes.design.exchangeability import Shuffling
from fwerbayes.devices import CPU, Device
from fwerbayes.devices.gpu import Gpu
from fwerbayes.distributions import upper_tail
from fwerbayes.multiplicity import adjust
from fwerbayes.provenance import Fact, Moderated, TooFewShuffles
from fwerbayes.resampling import (
    Arrays,
    Block,
    Draws,
    Job,
    NullDistribution,
    RunOptions,
    oriented,
    run,
)
from fwerbayes.resampling.placement import Placement

# Small, so that 1,000 shuffles of an image keep every worker busy to the end. A small study
# takes larger blocks, since each costs a fixed time too.
_CPU_BLOCK_SIZE, _BLOCK_VALUES = 32, 2**19
_REFIT_MARGIN, _COUNT_MARGIN = 0.05, 3


@dataclass(frozen=True)
class Calibration:
    """What the shuffles say of one contrast. Outside the region, p is 1."""

    bounds: Bounds
    p_calibrated: np.ndarray
    p_fwe_moderated: np.ndarray
    p_fdr_moderated: np.ndarray
    moderated_t: np.ndarray
    p_beyond_h: float
    statistics: Arrays
    scheme: str = ""
    facts: tuple[Fact, ...] = ()

    @classmethod
    def without_shuffles(cls, contrast: TContrast, hypothesis: Hypothesis) -> "Calibration":
        """Without shuffles there are no p-values."""
        unknown = np.full(hypothesis.region.size, np.nan)
        bounds = Bounds.bonferroni(contrast, hypothesis)
        return cls(bounds, unknown, unknown, unknown, unknown, p_beyond_h=np.nan, statistics={})


def _with_rounding_margin(task: CalibrationTask, side: int, block: Block) -> Arrays:
    """Rounding can move an element to the next bin, and the refitted prior with it."""
    found = task(block)
    for name in ("ranking", "prior"):
        found[name] = found[name] + side * _REFIT_MARGIN * (1 + np.abs(found[name]))
    found["errors beyond"] = found["errors beyond"] + side * _COUNT_MARGIN
    return found


def _p_fdr(errors: StudentisedErrors, statistics: Arrays) -> np.ndarray:
    """Benjamini-Hochberg, with each p-value from the shuffled errors of all elements."""
    (sizes, chances), region = errors.tail(statistics), errors.hypothesis.region
    t, p = (errors.height / errors.error)[region], np.ones(region.size)
    p[region] = adjust(np.exp(np.interp(t, sizes, np.log(chances), left=0)), "bh")
    return p


def _by_students_t(contrast: TContrast, hypothesis: Hypothesis) -> tuple[np.ndarray, float]:
    """Benjamini-Hochberg's p-values, and Bonferroni's for an effect beyond h."""
    region, p = hypothesis.region, np.ones(hypothesis.region.size)
    own = contrast.parametric.within(region)
    height = oriented(np.asarray(own.effect), hypothesis.alternative)
    df = contrast.df if own.element_df is None else own.element_df
    beyond_0, beyond_h = (
        len(hypothesis.sides) * upper_tail((height - level) / own.standard_error, "t", [df])
        for level in (0, np.asarray(hypothesis.h)[region])
    )
    p[region] = adjust(np.minimum(beyond_0, 1), "bh")
    return p, min(float(beyond_h.min()) * height.size, 1)


@dataclass(frozen=True)
class Calibrator:
    """For one contrast. `hypothesis` is as the user gave it, so that a checkpoint knows it."""

    contrast: TContrast
    prior: Prior
    hypothesis: Hypothesis
    shuffling: Shuffling
    weighting: Weighting
    windows: list[Windows]
    options: RunOptions

    @classmethod
    def of(
        cls, contrast: TContrast, prior: Prior, hypothesis: Hypothesis, options: RunOptions
    ) -> "Calibrator":
        model, alternative = contrast.fitted, hypothesis.alternative
        shuffling = model.shuffles([contrast.position], alternative=alternative)
        weighting, windows = weighting_for(contrast, shuffling), [*windows_of(model.study.space)]
        return cls(
            contrast,
            prior,
            hypothesis,
            shuffling,
            weighting=weighting,
            windows=windows,
            options=options,
        )

    def _fits(self, means: PatchMeans | None, device: Device) -> dict[str, Any]:
        of = partial(DataAndNoise.of, shuffling=self.shuffling, device=device)
        return {
            "plain": of(self.contrast),
            "weighted": of(self.weighting.contrast) if self.weighting.power else None,
            "means": None if means is None else of(means.contrast).noise,
        }

    def _family(self, fits: DataAndNoise, energy: Energy | None) -> FamilyNull:
        hypothesis, device = self.hypothesis, fits.data.fit.device

        def reference(count: int) -> np.ndarray:
            draws = self.shuffling.scheme.sample(self.options.seed + 1, 0, count)
            return device.fetch(fits.data(draws).signal)[:, hypothesis.region]

        space = self.contrast.fitted.study.space.subset(hypothesis.region)
        tail = hypothesis.alpha / len(hypothesis.sides)
        refit = self.prior.refitter(NullNoise(device, space, tail, reference))
        return FamilyNull(device, self.contrast.df, hypothesis, refit=refit, energy=energy)

    def tasks(self, h: np.ndarray, device: Device) -> tuple[CalibrationTask, CalibrationTask]:
        """The task on the CPU, and on the device. Whatever is learned is learned on the CPU."""
        contrast, hypothesis = self.contrast, replace(self.hypothesis, h=h)
        # Every second width is enough for patches: the cells of one are the windows of another.
        means = patch_means(contrast, self.windows[::-2], hypothesis)
        fits, shrinkage = self._fits(means, CPU), shrinkage_for(contrast, self.windows)
        errors = StudentisedErrors.of(contrast.estimate, shrinkage, hypothesis, means)
        errors = replace(errors, holds_effect=fits["plain"].noise is None)
        if self.weighting.power:
            shrinkage = shrinkage_for(self.weighting.contrast, self.windows)
        unchanged = Draws(self.shuffling.scheme, 1, 0).between(0, 1)
        data, noise = (fits["weighted"] or fits["plain"])(unchanged)
        energy = Energy.of(fits["plain"].data.fit, hypothesis.region)
        task = CalibrationTask(
            **fits,
            family=self._family(fits["plain"], energy),
            errors=errors,
            step_down=StepDown.of(shrinkage, data, noise, hypothesis),
        )
        if not isinstance(device, Gpu):
            return task, task
        with device.at_work():
            fits = self._fits(means, device)
            return task, replace(task, **fits, family=self._family(fits["plain"], energy))

    def bounds(self, task: CalibrationTask, statistics: Arrays) -> Bounds:
        if not self.contrast.shuffles_its_errors:
            return Bounds.bonferroni(self.contrast, task.errors.hypothesis)
        is_skewed = self.shuffling.null.kind == "bootstrap"
        return Bounds.shuffled(self.contrast, task.errors, statistics, is_skewed=is_skewed)

    def _facts(self, draws: Draws, step_down: StepDown, maxima: np.ndarray) -> tuple[Fact, ...]:
        name, shrinkage = self.contrast.estimate.name, step_down.shrinkage
        windows, weights = shrinkage.windows, self.weighting.weights
        moderated = Moderated(
            name,
            share=shrinkage.share,
            window=0 if windows is None else int(np.median(windows.sizes[windows.cell])),
            locality=shrinkage.locality,
            weight_power=self.weighting.power,
            weights=() if weights is None else tuple(weights.tolist()),
        )
        facts = self.shuffling.drawn(draws, (name,)), moderated
        least_p = NullDistribution(maxima, tolerance=1e-4).least_pvalue
        if least_p <= self.hypothesis.alpha:
            return facts
        return *facts, TooFewShuffles(least_p, draws.exhaustive, (name,))

    def calibrate(
        self, h: np.ndarray, *, n_resamples: int, placement: Placement, number: int
    ) -> Calibration:
        model, hypothesis, name = self.contrast.fitted, self.hypothesis, self.contrast.estimate.name
        draws = Draws(self.shuffling.scheme, n_resamples, self.options.seed)
        task, on_device = self.tasks(h, placement.device)
        block_size = int(np.clip(_BLOCK_VALUES // hypothesis.region.size, _CPU_BLOCK_SIZE, 128))
        identity = model.identity and (model.identity, name, self.prior.description, hypothesis)

        def job_on(device: Device) -> Job:
            # A quarter of a GPU's usual block leaves a default run several.
            own, size = (on_device, device.block_size // 4) if device.is_gpu else (task, block_size)
            return Job(f"calibration {number}", own, draws, size, identity=identity)

        job = placement.job(
            job_on, lambda: [partial(_with_rounding_margin, task, s) for s in (-1, 1)]
        )
        statistics, p_calibrated = run(job, self.options), np.ones(hypothesis.region.size)
        scores = task.family.scores(task.plain.data(draws.between(0, 1)), statistics)
        p_calibrated[hypothesis.region] = p_values(statistics, scores)
        if self.contrast.shuffles_its_errors:
            p_fdr, p_beyond_h = _p_fdr(task.errors, statistics), task.errors.p_beyond_h(statistics)
        else:
            p_fdr, p_beyond_h = _by_students_t(self.contrast, task.errors.hypothesis)
        return Calibration(
            self.bounds(task, statistics),
            p_calibrated=p_calibrated,
            p_fwe_moderated=task.step_down.p_values(statistics["step-down"]),
            p_fdr_moderated=p_fdr,
            moderated_t=task.step_down.observed,
            p_beyond_h=p_beyond_h,
            statistics=statistics,
            scheme=self.shuffling.description,
            facts=self._facts(draws, task.step_down, statistics["step-down"][:, 0]),
        )
