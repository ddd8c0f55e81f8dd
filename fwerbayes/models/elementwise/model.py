"""The general linear model where observations, weights or covariates differ by element."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fwerbayes.design.exchangeability import Exchangeability, Shuffling, is_within
from fwerbayes.design.partition import Contrast, DesignSpace, is_paired
from fwerbayes.devices import CPU, Device
from fwerbayes.errors import InputError, NoParametricTest
from fwerbayes.models.base import Estimate, Model, Study
from fwerbayes.models.elementwise.bootstrap import ElementBootstrap
from fwerbayes.models.elementwise.choice import ElementChooser, fits_means
from fwerbayes.models.elementwise.common_df import common_residual, exponents
from fwerbayes.models.elementwise.estimates import Fits
from fwerbayes.models.elementwise.problem import Problem
from fwerbayes.models.elementwise.projections import Projections
from fwerbayes.models.elementwise.shuffles import ElementShuffles
from fwerbayes.models.shuffled import ShuffledFit
from fwerbayes.resampling import SIDES, single_threaded_blas

# Shuffles keep a square matrix of the columns for each element: 4 GB of them at most.
MAX_MATRIX_VALUES = 2**30


def _check_supported(
    problem: Problem, contrasts: Sequence[Contrast], rules: Exchangeability, nouns: str
) -> None:
    feature = "voxelwise" if problem.voxelwise else "min_coverage"
    feature = feature if problem.variances is None else "variances"
    if rules.variance_groups is not None:
        raise InputError(
            f"variance_groups does not go with {feature}. Leave the groups out: the default "
            "shuffles allow for unequal variances."
        )
    if rules.tree is not None:
        raise InputError(f"Blocks of several levels do not go with {feature}. Give one level.")
    if problem.variances is not None and (rules.subjects or rules.whole):
        raise InputError(
            f"variances needs independent observations, and these come in {rules.noun}. Give "
            "each subject's one effect and its variance, as from a fixed-effects model of the runs."
        )
    if rules.subjects and rules.blocks is not None and fits_means(problem.design, rules.blocks):
        span = DesignSpace(problem.design)
        for each in contrasts:
            if not (
                span.is_estimable(each.weights)
                and is_within(span.partition(each).tested, rules.blocks)
            ):
                raise InputError(
                    f"With {feature}, a design that fits each subject's own mean can only test "
                    f"within subjects, and {each.name!r} does not. Test it in a model without the "
                    "subjects' term."
                )
    count, size = len(problem.values), problem.n_columns
    if count * size**2 > MAX_MATRIX_VALUES:
        raise InputError(
            f"With {feature}, a design for {count:,} {nouns} can have "
            f"{int((MAX_MATRIX_VALUES / count) ** 0.5)} columns, and this one has {size}. Use "
            "fewer, as by giving each subject's difference in place of a term for subjects."
        )


class ElementModel(Model):
    """Elements that cannot estimate every contrast, or have no noise, are left out.

    `df` is the largest of the elements' degrees of freedom, at which all are compared.
    """

    def __init__(
        self,
        study: Study,
        problem: Problem,
        precision: float,
        contrasts: Sequence[Contrast],
        exchangeability: Exchangeability,
    ) -> None:
        _check_supported(problem, contrasts, exchangeability, study.space.nouns)
        self.study, self.exchangeability = study, replace(exchangeability, rows_differ=True)
        self.contrasts = tuple(contrasts)
        self.contrast_names = tuple(contrast.name for contrast in contrasts)
        with single_threaded_blas():
            span = DesignSpace(problem.design)
            self._partitions = [span.partition(contrast) for contrast in contrasts]
            self._rows = [problem.rows(contrast) for contrast in contrasts]
        self._without_effect: frozenset[int] = frozenset()
        self._problem, self._fits = problem, Fits.of(problem, contrasts, precision)
        self._leave_out()
        self.df = float(self._fits.df.max())

    def _leave_out(self) -> None:
        fits, space = self._fits, self.study.space
        causes = {
            "where a contrast cannot be estimated": ~fits.is_estimable,
            "without residual variance": fits.is_estimable & ~fits.has_noise,
        }
        kept = fits.is_estimable & fits.has_noise
        if not kept.any():
            raise InputError(
                f"At no {space.noun} of {self.study.sources[0]} can the contrasts be estimated "
                "with noise left over. Check that there are more observations than columns, and "
                "that no voxelwise covariate is constant or a copy of the data."
            )
        left_out = self.study.left_out | {cause: int(at.sum()) for cause, at in causes.items()}
        self.study = replace(self.study, left_out=left_out)
        self._keep(kept)

    def _keep(self, keep: np.ndarray) -> None:
        if not keep.all():
            self.study = replace(self.study, space=self.study.space.subset(keep))
            self._problem, self._fits = self._problem.subset(keep), self._fits.subset(keep)
        self.residuals = self._fits.residuals

    @property
    def identity(self) -> object:
        problem, digest = self._problem, hashlib.sha256()
        for array in (problem.values, problem.variances, *problem.covariates.values()):
            if array is not None:
                bits = array.view(f"u{array.itemsize}")
                digest.update(bits.sum(axis=0).tobytes() + bits.sum(axis=1).tobytes())
        asked = [(each.kind, each.weights.astype(np.float32)) for each in self.contrasts]
        centred = [column.covariates for column in problem.voxelwise]
        design, geometry = problem.design.astype(np.float32), self.study.space.geometry()
        return digest.hexdigest(), design, centred, asked, sorted(self._without_effect), geometry

    @property
    def device_bytes(self) -> int:
        (count, n), problem = self.residuals.shape, self._problem
        each = (2 + len(problem.voxelwise)) * n + problem.n_columns**2 + 8
        return 4 * count * each

    def subset(self, keep: np.ndarray) -> "ElementModel":
        part = copy.copy(self)
        part._keep(keep)
        return part

    def only(self, contrast: int) -> "ElementModel":
        part, chosen = copy.copy(self), slice(contrast, contrast + 1)
        part.contrasts, part.contrast_names = self.contrasts[chosen], self.contrast_names[chosen]
        part._partitions, part._rows = self._partitions[chosen], self._rows[chosen]
        part._fits = self._fits.only(contrast)
        return part

    def without_effect(self, contrast: int) -> "ElementModel":
        noise = copy.copy(self)
        noise._without_effect = self._without_effect | {contrast}
        return noise

    def _estimate(self, contrast: int, parts: np.ndarray, df: np.ndarray | float) -> Estimate:
        asked, rank = self.contrasts[contrast], len(self._rows[contrast])
        (along, residual, scale), is_t = parts, asked.kind == "t"
        spread = residual * np.sqrt(rank / df)
        return Estimate(
            asked.name,
            asked.description,
            asked.kind,
            (self.df,) if is_t else (rank, self.df),
            stat=along / spread if is_t else (along / spread) ** 2,
            effect=along * scale,
            standard_error=spread * scale if is_t else None,
            # With weights, the residuals have no one standard deviation.
            residual_sd=spread if is_t and self._problem.variances is None else None,
            paired=self.exchangeability.subjects or is_paired(self._partitions[contrast]),
        )

    def estimate(self, contrast: int) -> Estimate:
        fits, is_mixed = self._fits, self._problem.variances is not None
        (along, residual, scale), varies = fits.tested[contrast], fits.df.min() < self.df
        exponent = exponents(fits.df, self.df, len(self._rows[contrast]))
        shared = residual * np.sqrt(common_residual((along / residual) ** 2, 1, exponent, np))
        return replace(
            self._estimate(contrast, fits.estimated[contrast], fits.df),
            stat=self._estimate(contrast, fits.tested[contrast], fits.df).stat,
            element_df=fits.df if varies else None,
            counts=fits.counts if fits.counts.min() < self.residuals.shape[1] else None,
            between_variance=fits.between if is_mixed else None,
            as_shuffled=self._estimate(contrast, np.array([along, shared, scale]), self.df),
        )

    def shuffles(
        self,
        family: Sequence[int],
        shuffle: Any = "auto",
        nuisance: str = "auto",
        alternative: str = "two-sided",
    ) -> Shuffling:
        partitions = {self.contrast_names[i]: self._partitions[i] for i in family}
        with single_threaded_blas():
            rows = [self._rows[i] for i in family]
            return self._chooser(alternative).shuffling(partitions, rows, shuffle)

    def is_skewed(self, family: Sequence[int], alternative: str) -> bool:
        partitions, flips = [self._partitions[i] for i in family], self.exchangeability.flips(False)
        with single_threaded_blas():
            return self._chooser(alternative).linear.is_skewed(partitions, flips)

    def _chooser(self, alternative: str) -> ElementChooser:
        rules, space = self.exchangeability, self.study.space
        return ElementChooser(self._problem, self._fits, rules, space, SIDES[alternative])

    def present(self, contrast: int) -> np.ndarray:
        return ~np.isnan(self._problem.values)

    def squares(self, contrast: int) -> np.ndarray:
        """What each observation adds to each element's squared standard error under the null, as
        (elements x observations), up to a factor that all share."""
        made = self._projections(contrast, keep_effect=True)
        errors = self._fits.tested[contrast, 2] * made.lengths / np.sqrt(self._fits.df)
        relative = np.clip(errors / np.median(errors), 1e-8, 1e8).astype(np.float32)
        squares = np.square(made.data, out=made.data)
        np.divide(squares, made.weights, out=squares, where=made.weights > 0)
        return np.multiply(squares, relative[:, None] ** 2, out=squares)

    def _projections(self, contrast: int, *, keep_effect: bool) -> Projections:
        between = self._fits.null_between[contrast]
        return Projections.of(self._problem, self._rows[contrast], between, keep_effect=keep_effect)

    def _shuffled(self, contrast: int, shuffling: Shuffling, device: Device) -> ShuffledFit:
        along, residual, effects = self._fits.tested[contrast]
        has_effect = contrast not in self._without_effect
        resamples = shuffling.null.kind == "bootstrap"
        fields: dict[str, Any] = {
            "contrasts": (contrast,),
            "kind": self.contrasts[contrast].kind,
            "device": device,
            "projections": self._projections(contrast, keep_effect=has_effect and not resamples),
            "scheme": shuffling.scheme,
            "rank": len(self._rows[contrast]),
            "df": self._fits.df,
            "common_df": self.df,
            "effects": effects,
        }
        if resamples:
            return ElementBootstrap(**fields, observed=along / residual * has_effect)
        return ElementShuffles(**fields)

    def shuffled(
        self, contrasts: Sequence[int], shuffling: Shuffling, device: Device = CPU
    ) -> list[ShuffledFit]:
        return [self._shuffled(contrast, shuffling, device) for contrast in contrasts]

    def apart(self, contrasts: Sequence[int], shuffling: Shuffling) -> list[list[int]]:
        return [[contrast] for contrast in contrasts]

    def independent(self, contrast: int) -> tuple[Model, int]:
        rules, name = self.exchangeability, self.contrast_names[contrast]
        units, shared = rules.units(name, self._partitions[contrast].tested), self._problem.shared
        codes = rules.blocks if units is None else units
        is_fitted = codes is None or fits_means(shared, codes)
        # Two observations around their own mean make one difference.
        if is_fitted and (units is None or np.bincount(units).max() <= 2):
            return self, contrast
        remedy = "give each subject's one effect"
        raise NoParametricTest(
            f"The observations of {name!r} share their {rules.noun}, which no parametric model "
            "here allows for along with min_coverage, variances or voxelwise. Use permute, or "
            f"{'add the blocks to the design as a factor' if units is None else remedy}."
        )
