"""The general linear model, with one design for all elements."""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fwerbayes.design.exchangeability import Exchangeability, Shuffling
from fwerbayes.design.partition import Contrast, DesignSpace, Partition
from fwerbayes.devices import CPU, Device, DeviceCache
from fwerbayes.errors import InputError
from fwerbayes.models.base import Estimate, Model, Study
from fwerbayes.models.linear.bootstrap import BootstrapShuffles
from fwerbayes.models.linear.choice import NullChooser, check_blocks
from fwerbayes.models.linear.diagnostics import ResidualSample
from fwerbayes.models.linear.estimates import ordinary_estimate
from fwerbayes.models.linear.group_weights import group_weights, weighted_residue
from fwerbayes.models.linear.least_squares import copy_rows, least_squares
from fwerbayes.models.linear.nuisance_free import NuisanceFree
from fwerbayes.models.linear.sharing import in_batches, shared_fit, shuffled_design, span_key
from fwerbayes.models.linear.units import reduction
from fwerbayes.models.linear.welch import WelchShuffles, group_df
from fwerbayes.models.linear.welch_estimate import welch_estimate
from fwerbayes.models.shuffled import ShuffledFit
from fwerbayes.resampling import SIDES, single_threaded_blas
from fwerbayes.spaces import Columns

# Residuals are kept as float32, so a refit that leaves less than this of them leaves nothing.
_ROUNDING = 2e-7


class LinearModel(Model):
    """Keeps the residuals and each contrast's coordinates, which is all that inference needs.

    `columns(start, stop)` gives some elements' data as float64 (observations x elements).
    Elements whose residuals are below `precision` times their data are left out; with a
    `precision` of None, all are kept.
    """

    def __init__(
        self,
        study: Study,
        columns: Callable[[int, int], np.ndarray],
        precision: float | None,
        contrasts: Sequence[Contrast],
        exchangeability: Exchangeability,
    ) -> None:
        self.contrasts, self.exchangeability = tuple(contrasts), exchangeability
        self.contrast_names = tuple(contrast.name for contrast in contrasts)
        self._shared = DeviceCache()
        # One thread, so that every machine of a cluster rounds in the same way.
        with single_threaded_blas():
            span = DesignSpace(exchangeability.design)
            self.df, self._basis = span.df, span.basis
            if span.df < 1:
                raise InputError(
                    f"The design has as many independent columns as there are observations "
                    f"({len(span.basis)}), so no degrees of freedom are left to estimate the "
                    "noise. Use more observations or fewer covariates."
                )
            if exchangeability.variance_groups is not None:
                group_df(span.basis, exchangeability.variance_groups)
            self._partitions = [span.partition(contrast) for contrast in contrasts]
            tested = [each.tested for each in self._partitions]
            directions = np.hstack([span.basis[:, :0], *tested])
            fit = least_squares(study, columns, precision, span.basis, directions)
        self.study, self.kept, self._digest = fit.study, fit.kept, fit.digest
        self.residuals, self._lengths = fit.residuals, fit.lengths
        edges = np.cumsum([each.shape[1] for each in tested], dtype=int)
        self._coordinates = np.split(fit.coordinates, edges[:-1], axis=1)

    @property
    def identity(self) -> object:
        rules = self.exchangeability
        asked = [
            (contrast.kind, contrast.weights.astype(np.float32)) for contrast in self.contrasts
        ]
        return (
            self._digest,
            rules.design.astype(np.float32),
            rules.variance_groups,
            asked,
            self.study.space.geometry(),
        )

    def subset(self, keep: np.ndarray) -> "LinearModel":
        part = copy.copy(self)
        part.study = replace(self.study, space=self.study.space.subset(keep))
        rows, n = np.flatnonzero(keep), self.residuals.shape[1]
        part.residuals = copy_rows(self.residuals, rows, self.study.empty((rows.size, n)))
        part._lengths = self._lengths[keep]
        part._coordinates, part._shared = [each[keep] for each in self._coordinates], DeviceCache()
        return part

    def without_effect(self, contrast: int) -> "LinearModel":
        noise = copy.copy(self)
        noise._coordinates = [*self._coordinates]
        noise._coordinates[contrast] = np.zeros_like(self._coordinates[contrast])
        return noise

    def weighted(self, contrast: int, weights: np.ndarray, *, whiten: bool) -> "LinearModel":
        """One contrast with a weight on each observation, for testing it.

        With `whiten` this is weighted least squares. Without, the data are multiplied by the
        weights, and the design stays as it is, so that it can be permuted. Either way the weighted
        nuisance is taken out: what is left of it would follow the weights, and pass for an effect.
        """
        data, rules = self.nuisance_free(contrast), self.exchangeability
        factors = (np.sqrt(weights) if whiten else weights)[:, None]
        nuisance = np.linalg.qr(self._partitions[contrast].nuisance * factors)[0]

        def columns(start: int, stop: int) -> np.ndarray:
            values = np.multiply(data.in_units(slice(start, stop)).T, factors, order="C")
            return values - nuisance @ (nuisance.T @ values)

        rules = replace(rules, design=rules.design * factors) if whiten else rules
        return LinearModel(self.study, columns, None, [self.contrasts[contrast]], rules)

    def combined(
        self, contrast: int, outer: sparse.sparray, inner: sparse.sparray
    ) -> "LinearModel":
        """One contrast for the sums of elements that the rows of `outer` @ `inner` give."""
        data, unit = self.nuisance_free(contrast), np.median(self._lengths)
        of_residuals = (inner * (self._lengths / unit)).astype(np.float32) @ self.residuals
        values = unit * of_residuals + inner @ self._coordinates[contrast] @ data.tested.T
        values, count = outer @ values, outer.shape[0]
        study = replace(self.study, space=Columns(np.ones(count, bool), np.arange(count)))
        asked = [self.contrasts[contrast]]
        return LinearModel(
            study, lambda a, b: values[a:b].T.copy(), None, asked, self.exchangeability
        )

    def nuisance_free(self, contrast: int) -> NuisanceFree:
        tested, coordinates = self._partitions[contrast].tested, self._coordinates[contrast]
        count = len(self.contrasts)
        return NuisanceFree(self.residuals, self._lengths, tested, coordinates, count, self._shared)

    def only(self, contrast: int) -> "LinearModel":
        """The model of one contrast, which shares its residuals with this one."""
        part, chosen = copy.copy(self), slice(contrast, contrast + 1)
        part.contrasts, part.contrast_names = self.contrasts[chosen], self.contrast_names[chosen]
        part._partitions, part._coordinates = self._partitions[chosen], self._coordinates[chosen]
        return part

    def tested_part(self, contrast: int) -> tuple[Partition, np.ndarray]:
        """The partition, and the data in its tested directions, on the scale of `residuals`."""
        return self._partitions[contrast], self._coordinates[contrast] / self._lengths[:, None]

    def unexplained(self) -> NuisanceFree:
        """The data free of the whole design, for regressors that are not in it."""
        count, n = self.residuals.shape
        nothing = np.empty((n, 0)), np.empty((count, 0))
        return NuisanceFree(self.residuals, self._lengths, *nothing, 1, self._shared)

    def refitted(
        self, rows: np.ndarray, contrasts: Sequence[Contrast], rules: Exchangeability
    ) -> "LinearModel":
        """Another design, for some rows of the data without the first contrast's nuisance."""
        data, chosen = (
            self.nuisance_free(0),
            slice(None) if rows.size == self._basis.shape[0] else rows,
        )

        def columns(start: int, stop: int) -> np.ndarray:
            return data.in_units(slice(start, stop))[:, chosen].T

        return self.derived(self.study, columns, contrasts, rules)

    def derived(
        self,
        study: Study,
        columns: Callable[[int, int], np.ndarray],
        contrasts: Sequence[Contrast],
        rules: Exchangeability,
    ) -> "LinearModel":
        """A model of data that are made from this one's, such as the subjects' means.

        The elements stay the same. One that has no noise left has no effect either: its t would
        be one rounding error over another.
        """
        model = LinearModel(study, columns, None, contrasts, rules)
        flat = model._lengths < _ROUNDING * self._lengths
        model.residuals[flat], model._lengths[flat] = 0, self._lengths[flat]
        for coordinates in model._coordinates:
            coordinates[flat] = 0
        return model

    def estimate(self, contrast: int) -> Estimate:
        asked, partition = self.contrasts[contrast], self._partitions[contrast]
        found = ordinary_estimate(asked, partition, self._coordinates[contrast], self._lengths)
        if (groups := self.exchangeability.variance_groups) is None:
            return found
        with single_threaded_blas():
            return welch_estimate(found, self.nuisance_free(contrast), partition, groups)

    def shuffles(
        self,
        family: Sequence[int],
        shuffle: Any = "auto",
        nuisance: str = "auto",
        alternative: str = "two-sided",
    ) -> Shuffling:
        with single_threaded_blas():
            return self._chooser(alternative).shuffling(self.named(family), shuffle, nuisance)

    def named(self, family: Sequence[int]) -> dict[str, Partition]:
        return {self.contrast_names[i]: self._partitions[i] for i in family}

    def check_flips(self, family: Sequence[int], alternative: str) -> None:
        """Refuses where Freedman-Lane's flips of single observations would not hold."""
        partitions, flips = self.named(family), self.exchangeability.flips(False)
        check_blocks(partitions, flips)
        with single_threaded_blas():
            self._chooser(alternative).check_symmetry(partitions.values(), flips)

    def is_skewed(self, family: Sequence[int], alternative: str) -> bool:
        """Whether the bootstrap should replace flips of single observations."""
        partitions, flips = [self._partitions[i] for i in family], self.exchangeability.flips(False)
        with single_threaded_blas():
            return self._chooser(alternative).is_skewed(partitions, flips)

    def _chooser(self, alternative: str) -> NullChooser:
        return NullChooser(self.exchangeability, self._sample, SIDES[alternative])

    @property
    def _sample(self) -> ResidualSample:
        return self._shared.get(
            "sample", lambda: ResidualSample.of(self.residuals, self._basis, self.df)
        )

    def _by_nuisance(self, contrasts: Sequence[int]) -> list[list[int]]:
        """Contrasts of one kind that test the same directions, and so leave the same nuisance."""
        groups = defaultdict(list)
        for contrast in contrasts:
            tested = self._partitions[contrast].tested
            groups[self.contrasts[contrast].kind, span_key(tested)].append(contrast)
        return [batch for group in groups.values() for batch in in_batches(group)]

    def _together(self, group: list[int], shuffling: Shuffling, device: Device) -> ShuffledFit:
        partitions = [self._partitions[contrast] for contrast in group]
        designs = [shuffled_design(each, shuffling, lambda: self._sample) for each in partitions]
        members = list(zip(group, partitions, designs, strict=True))
        data, kind = self.nuisance_free(group[0]), self.contrasts[group[0]].kind
        return shared_fit(kind, data, members, device)

    def _alone(self, contrast: int, shuffling: Shuffling, device: Device) -> ShuffledFit:
        data, partition = self.nuisance_free(contrast), self._partitions[contrast]
        kind, groups = self.contrasts[contrast].kind, self.exchangeability.variance_groups
        if groups is None:
            return BootstrapShuffles(contrast, kind, data, partition, shuffling, device)
        if shuffling.null.nuisance == "weighted":
            noise, weights = (self.residuals, self._lengths), group_weights(self._sample, groups)
            left = weighted_residue(partition, weights, self._coordinates[contrast], *noise)
            data = NuisanceFree(*noise, *left, len(self.contrasts), self._shared)
        return WelchShuffles(contrast, data, partition, kind, groups, shuffling.scheme, device)

    def shuffled(
        self, contrasts: Sequence[int], shuffling: Shuffling, device: Device = CPU
    ) -> list[ShuffledFit]:
        has_groups = self.exchangeability.variance_groups is not None
        with single_threaded_blas():
            if has_groups or shuffling.null.kind == "bootstrap":
                return [self._alone(contrast, shuffling, device) for contrast in contrasts]
            groups = self._by_nuisance(contrasts)
            return [self._together(group, shuffling, device) for group in groups]

    def independent(self, contrast: int) -> tuple[Model, int]:
        with single_threaded_blas():
            found = reduction(
                self.exchangeability, self.contrasts[contrast], self._partitions[contrast]
            )
        if found is None:
            return self, contrast
        data = self.nuisance_free(contrast)

        def reduced(start: int, stop: int) -> np.ndarray:
            return found.apply(np.ascontiguousarray(data.in_units(slice(start, stop)).T))

        study = replace(self.study, facts=(*self.study.facts, found.fact))
        return self.derived(study, reduced, [found.contrast], found.rules).independent(0)
