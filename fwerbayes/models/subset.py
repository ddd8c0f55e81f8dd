"""Some of a model's elements, for a model that cannot refit them alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fwerbayes.design.exchangeability import Shuffling
from fwerbayes.devices import CPU, Device
from fwerbayes.models.base import Estimate, Model
from fwerbayes.models.shuffled import ShuffledFit, Tile


class _SubsetFit(ShuffledFit):
    def __init__(self, whole: ShuffledFit, kept: np.ndarray) -> None:
        self.whole, self.kept, self.n_elements = whole, kept, kept.size
        self.contrasts, self.kind, self.device = whole.contrasts, whole.kind, whole.device

    @property
    def scale(self) -> np.ndarray:
        return self.whole.scale[:, self.kept]

    def tiles(self, draws: np.ndarray) -> Iterator[Tile]:
        device, xp = self.device, self.device.xp
        # The caller sized its batch for the subset, not for whole maps.
        step = max(device.batch_bytes // (16 * self.whole.n_elements), 1)
        kept = device.put(self.kept)
        for start in range(0, len(draws), step):
            moments = self.whole.moments(draws[start : start + step])
            for row in range(len(self.contrasts)):
                signal, noise = (xp.take(part[row, ...], kept, axis=1) for part in moments)
                first = row * len(draws) + start
                yield (slice(first, first + signal.shape[0]), slice(None)), signal, noise


class Subset(Model):
    def __init__(self, whole: Model, keep: np.ndarray) -> None:
        self._whole, self._kept = whole, np.flatnonzero(keep)
        self.study = replace(whole.study, space=whole.study.space.subset(keep))
        self.contrast_names, self.df = whole.contrast_names, whole.df
        self.residuals = whole.residuals[keep]

    @property
    def device_bytes(self) -> int:
        return self._whole.device_bytes

    def estimate(self, contrast: int) -> Estimate:
        return self._whole.estimate(contrast).within(self._kept)

    def shuffles(
        self,
        family: Sequence[int],
        shuffle: Any = "auto",
        nuisance: str = "auto",
        alternative: str = "two-sided",
    ) -> Shuffling:
        return self._whole.shuffles(family, shuffle, nuisance, alternative)

    def shuffled(
        self, contrasts: Sequence[int], shuffling: Shuffling, device: Device = CPU
    ) -> list[ShuffledFit]:
        fits = self._whole.shuffled(contrasts, shuffling, device)
        return [_SubsetFit(fit, self._kept) for fit in fits]
