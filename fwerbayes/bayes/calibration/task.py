"""Everything that one pass of shuffles finds for one contrast."""

from dataclasses import dataclass

import numpy as np

from fwerbayes.bayes.calibration.errors import StudentisedErrors
from fwerbayes.bayes.calibration.family_null import FamilyNull
from fwerbayes.bayes.calibration.maps import ScaledFit, ShuffledMaps
from fwerbayes.bayes.calibration.step_down import StepDown
from fwerbayes.bayes.contrasts import TContrast
from fwerbayes.design.exchangeability import Shuffling
from fwerbayes.devices import Device
from fwerbayes.resampling import Arrays, Block

# What a draw holds at once for each element, in its maps and their temporaries.
_BYTES_ON_GPU = 48
# The CPU's budget is a soft one, and a larger batch reads the data less often.
_BYTES_ON_CPU = 16


@dataclass(frozen=True)
class DataAndNoise:
    """The shuffles of a contrast's data, and of the same without their estimated effect."""

    data: ScaledFit
    noise: ScaledFit | None

    @classmethod
    def of(cls, contrast: TContrast, shuffling: Shuffling, device: Device) -> "DataAndNoise":
        model, chosen = contrast.fitted, [contrast.position]
        unit = float(np.median(np.asarray(contrast.estimate.standard_error)))
        (data,) = model.shuffled(chosen, shuffling, device)
        residual = model.without_effect(contrast.position)
        if residual is None:
            return cls(ScaledFit(data, unit), None)
        (noise,) = residual.shuffled(chosen, shuffling, device)
        # The estimate took one of the noise's degrees of freedom with it.
        return cls(ScaledFit(data, unit), ScaledFit(noise, unit / np.sqrt(1 + 1 / contrast.df)))

    def __call__(self, draws: np.ndarray) -> tuple[ShuffledMaps, ShuffledMaps]:
        """Where the effect cannot be taken out, the data stand in, and overstate the noise."""
        data = self.data(draws)
        return data, data if self.noise is None else self.noise(draws)


@dataclass(frozen=True)
class CalibrationTask:
    """Effects are estimated with equal weights, so that they are the population's mean. Only the
    test of each element, which asks whether there is any effect, uses the `weighted` fit.
    `means` shuffles the noise of the means of patches."""

    plain: DataAndNoise
    weighted: DataAndNoise | None
    family: FamilyNull
    means: ScaledFit | None
    errors: StudentisedErrors
    step_down: StepDown

    def statistics(self, draws: np.ndarray) -> Arrays:
        device = self.family.device
        data, noise = self.plain(draws)
        means = None if self.means is None else self.means(draws)
        found = self.family.statistics(data, draws) | self.errors.statistics(noise, means, device)
        if self.weighted is not None:
            del data, noise
            data, noise = self.weighted(draws)
        return found | {"step-down": self.step_down.maxima(data, noise, device)}

    def __call__(self, block: Block) -> Arrays:
        device = self.family.device
        each = (_BYTES_ON_GPU if device.is_gpu else _BYTES_ON_CPU) * self.errors.height.size
        # Many observations make larger batches worth their memory: each batch reads all the data.
        step = max(device.batch_bytes // each, block.draws.shape[1] // 24, 4)
        parts = []
        for start in range(0, len(block.draws), step):
            block.stop_if_cancelled()
            parts.append(self.statistics(block.draws[start : start + step]))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
