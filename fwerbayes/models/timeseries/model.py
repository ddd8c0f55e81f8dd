"""The first-level model: each run is fitted on its own, and their effects are averaged."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fwerbayes.design.exchangeability import Shuffling
from fwerbayes.design.partition import Contrast
from fwerbayes.devices import CPU, Device
from fwerbayes.errors import InputError
from fwerbayes.models.base import Estimate, Model, Study
from fwerbayes.models.shuffled import ShuffledFit
from fwerbayes.models.timeseries import flips
from fwerbayes.models.timeseries.blocks import choose_blocks
from fwerbayes.models.timeseries.effects import Average
from fwerbayes.models.timeseries.runs import Run
from fwerbayes.provenance import Null
from fwerbayes.resampling import GivenShuffles, SignFlips, single_threaded_blas


class TimeSeriesModel(Model):
    """`residuals` are whitened, and each run's have the same variance. `t_r` is in seconds."""

    def __init__(
        self,
        study: Study,
        contrasts: Sequence[Contrast],
        runs: Sequence[Run],
        averages: Sequence[Average],
        *,
        residuals: np.ndarray,
        t_r: float,
    ) -> None:
        self.study, self.residuals, self.t_r = study, residuals, t_r
        self.contrasts, self.runs, self._averages = tuple(contrasts), tuple(runs), averages
        self.contrast_names = tuple(contrast.name for contrast in contrasts)
        self.df = sum(run.df for run in runs)

    @property
    def device_bytes(self) -> int:
        """At worst, every effect has a score for each scan."""
        return self.residuals.nbytes * sum(
            each.parts[0].effects.shape[1] for each in self._averages
        )

    def estimate(self, contrast: int) -> Estimate:
        asked, average = self.contrasts[contrast], self._averages[contrast]
        with single_threaded_blas():
            scores, df = average.standardised, average.df
        if asked.kind == "t":
            maps = scores[:, 0], average.effects[:, 0], average.standard_error
            return Estimate(asked.name, asked.description, "t", (df,), *maps)
        stat, size = np.mean(scores**2, axis=1), average.root_mean_square
        return Estimate(asked.name, asked.description, "F", (scores.shape[1], df), stat, size)

    def shuffles(
        self,
        family: Sequence[int],
        shuffle: Any = "auto",
        nuisance: str = "auto",
        alternative: str = "two-sided",
    ) -> Shuffling:
        n = self.residuals.shape[1]
        if isinstance(shuffle, str) and shuffle in ("auto", "flip"):
            averages = [self._averages[contrast] for contrast in family]
            units, length = choose_blocks(averages, self.runs, self.t_r)
            null = Null("flips", block_length=int(length))
            return Shuffling(SignFlips(n, units), null, flip_units=units)
        given = None if isinstance(shuffle, str) else GivenShuffles(n, shuffle)
        if given is None or not given.flips:
            raise InputError(
                "The scans of a time series cannot be permuted. Use shuffle='auto' or 'flip', or "
                "give an array of signs."
            )
        return Shuffling(given, Null("given", block_length=1), flip_units=np.arange(n))

    def shuffled(
        self, contrasts: Sequence[int], shuffling: Shuffling, device: Device = CPU
    ) -> list[ShuffledFit]:
        units, whitened = shuffling.flip_units, (self.residuals, self.df)
        assert units is not None
        with single_threaded_blas():
            return [
                flips.BlockFlips(
                    i,
                    self.contrasts[i].kind,
                    self._averages[i],
                    whitened=whitened,
                    units=units,
                    device=device,
                )
                for i in contrasts
            ]
