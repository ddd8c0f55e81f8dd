"""The options of `fit` that make the model differ by element: read, pair and align their maps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.design.covariates import formula_columns
from fwerbayes.design.exchangeability import Exchangeability
from fwerbayes.design.partition import Contrast
from fwerbayes.design.voxelwise import VoxelwiseColumn
from fwerbayes.errors import InputError
from fwerbayes.fitting.tables import Tables, is_formula
from fwerbayes.io.channels import by_element, check_variances, of_elements, read_channel
from fwerbayes.io.images import is_path
from fwerbayes.io.observations import SUGGESTED_COVERAGE, Inventory, Observations, least_count
from fwerbayes.io.pairing import check_same_contrast, check_same_subjects, pair
from fwerbayes.io.strays import check_same_content
from fwerbayes.models.base import Model, Study
from fwerbayes.models.elementwise.model import ElementModel
from fwerbayes.models.elementwise.problem import Problem
from fwerbayes.provenance import (
    CoverageCosts,
    CoverageToGain,
    Fact,
    MixedEffects,
    PartialCoverage,
    VoxelwiseCovariate,
)

_COSTLIEST = 3
_SOME_ELEMENTS = 1024
# Beside a weight of more times the median's, the other observations would be lost in rounding.
_MOST_WEIGHT = 1e6


def check_options(min_coverage: Any, voxelwise: Any, design: Any) -> None:
    if isinstance(min_coverage, bool) or not (
        isinstance(min_coverage, Real) and 0 < float(min_coverage) <= 1
    ):
        raise InputError(
            f"min_coverage={min_coverage!r} is not a share of the observations. Give a number "
            "above 0 and at most 1, such as 0.8."
        )
    if voxelwise is None:
        return
    if not isinstance(voxelwise, Mapping) or not all(isinstance(key, str) for key in voxelwise):
        raise InputError("Give voxelwise as a dict of names and maps, such as {'gm': 'gm/*.nii'}.")
    if design is None or is_formula(design):
        for name in sorted(voxelwise.keys() - formula_columns(design or "", voxelwise).keys()):
            raise InputError(
                f"The formula {design or '1'!r} lacks the voxelwise covariate {name!r}. Add it, as "
                f"in '{design or 1} + {name}', or leave it out of voxelwise."
            )


def coverage_facts(observations: Observations, names: Sequence[str]) -> list[Fact]:
    """Who cost coverage, and what a lower `min_coverage` would win back."""
    gaps, facts = observations.gaps, list[Fact]()
    if any(gaps):
        facts.append(CoverageCosts(gaps))
    if observations.to_gain:
        worst = [i for i in np.argsort(np.negative(gaps), kind="stable")[:_COSTLIEST] if gaps[i]]
        costliest = tuple((names[i], gaps[i]) for i in worst)
        nouns = observations.space.nouns
        facts.append(CoverageToGain(SUGGESTED_COVERAGE, observations.to_gain, nouns, costliest))
    return facts


def _limit_weights(variances: np.ndarray) -> None:
    """Interpolation can leave a variance next to 0 at the edge of a subject's mask."""
    wide = np.fmin.reduce(variances, axis=1) < np.fmax.reduce(variances, axis=1) / _MOST_WEIGHT
    if wide.any():
        least = np.nanmedian(variances[wide], axis=1, keepdims=True) / _MOST_WEIGHT
        variances[wide] = np.maximum(variances[wide], least)


@contextmanager
def _blaming(role: str) -> Iterator[None]:
    """The readers' messages speak of the data."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {role}: {error}") from None


@dataclass(frozen=True, eq=False)
class _Paired:
    """`order` gives each observation's position in the `inventory`."""

    inventory: Inventory
    order: np.ndarray
    by_id: bool
    role: str

    def read(self, data: Observations) -> np.ndarray:
        with _blaming(self.role):
            return read_channel(self.inventory, self.order, data.space)


@dataclass(frozen=True, eq=False)
class Channels:
    """The maps are paired first, so that a mix-up shows before anything is read."""

    variances: _Paired | None
    covariates: dict[str, _Paired]
    min_coverage: float

    @classmethod
    def paired_with(
        cls, tables: Tables, given: Mapping[str, Any], opener: Callable[..., Inventory]
    ) -> "Channels":
        """`given` has those options of `fit`; `opener` opens maps as the data were opened."""
        # An image of a mask spares memory. Flags could fall on other columns of another table.
        mask = given["mask"] if is_path(given["mask"]) or hasattr(given["mask"], "affine") else None
        mask = None if tables.data.ids is not None else mask

        def paired(source: Any, role: str, zeros: str, may_share: bool) -> _Paired:
            with _blaming(role):
                # Any coverage will do here: the data and all their channels are judged together.
                found = opener(source, mask=mask, zeros=zeros, min_coverage=1e-9)
                if given["screen"]:
                    check_same_content(found.files or ())
            if not may_share:
                check_same_contrast(tables.data, found)
            ways = {"match": given["match"], "may_share": may_share}
            order, by_id = pair(tables.data, tables.keep, found, role, **ways)
            if not by_id:
                check_same_subjects(tables.subject_ids(), found, order, role)
            return _Paired(found, order, by_id, role)

        variances = given["variances"]
        return cls(
            None if variances is None else paired(variances, "the variances", "data", False),
            {
                name: paired(source, f"the voxelwise covariate {name!r}", given["zeros"], True)
                for name, source in (given["voxelwise"] or {}).items()
            },
            given["min_coverage"],
        )

    @property
    def facts(self) -> list[Fact]:
        facts: list[Fact] = [
            VoxelwiseCovariate(name, each.inventory.sources[0], each.by_id)
            for name, each in self.covariates.items()
        ]
        if self.variances:
            facts.append(MixedEffects(self.variances.inventory.sources[0], self.variances.by_id))
        return facts

    def read(self, data: Observations, names: Sequence[str]) -> "Aligned | None":
        """None if every element has the same model."""
        if not (self.variances or self.covariates or data.has_gaps):
            return None
        values, variances = by_element(data), None
        if self.variances:
            variances, own = self.variances.read(data), self.variances.inventory.names
            if np.array_equal(variances[:_SOME_ELEMENTS], values[:_SOME_ELEMENTS], equal_nan=True):
                raise InputError(
                    f"The variances in {own[0]} are the data's own values. Give the effects as "
                    "the data, such as FSL's copes, and their variances as variances."
                )
            check_variances(variances, [own[i] for i in self.variances.order], data.space)
            _limit_weights(variances)
        covariates = {name: each.read(data) for name, each in self.covariates.items()}
        lacking = {f"without a value of {name}": each for name, each in covariates.items()}
        lacking |= {} if variances is None else {"without a variance": variances}
        present, keep = np.isfinite(values), np.ones(len(values), bool)
        left_out = dict(data.left_out)
        for cause, channel in lacking.items():
            present &= np.isfinite(channel)
            enough = present.sum(axis=1) >= least_count(self.min_coverage, data.count)
            left_out[cause], keep = int((keep & ~enough).sum()), enough
            if not keep.any():
                emptiest = names[int(np.isfinite(channel).sum(axis=0).argmin())]
                raise InputError(
                    f"Every {data.space.noun} has too many observations {cause}, above all "
                    f"{emptiest}. Check those maps, or lower min_coverage."
                )
        lost = ~present[~keep]
        gaps = np.add(data.gaps or 0, lost.sum(axis=0))
        could_stay = (~lost).sum(axis=1) >= least_count(SUGGESTED_COVERAGE, data.count)
        to_gain = data.to_gain + int(could_stay.sum())
        data = replace(data, left_out=left_out, gaps=(*gaps.tolist(),), to_gain=to_gain)
        values[~present] = np.nan
        counts = present.sum(axis=1)
        whole = of_elements(data, values, keep & (counts == data.count))
        facts = self.facts
        if partial := int((keep & (counts < data.count)).sum()):
            least, nouns = int(counts[keep].min()), data.space.nouns
            facts.append(PartialCoverage(self.min_coverage, least, data.count, partial, nouns))
        problem = Problem(values, variances, covariates, np.empty(0), ())
        problem = problem if keep.all() else problem.subset(keep)
        return Aligned(replace(data, space=data.space.subset(keep)), whole, problem, facts)


@dataclass(frozen=True, eq=False)
class Aligned:
    """`data` describes what is analysed, and `complete` holds the elements that have no gap."""

    data: Observations
    complete: Observations
    problem: Problem
    facts: list[Fact]


def _shown_design(problem: Problem, frame: pd.DataFrame) -> pd.DataFrame:
    """The design with each voxelwise column's mean over some elements in place of its stand-in."""
    chunk = problem.chunk(slice(None, None, -(-len(problem.values) // _SOME_ELEMENTS)))
    frame, present = frame.copy(), np.isfinite(chunk.variances)
    counts = present.sum(axis=0).clip(1)
    for column, values in zip(problem.voxelwise, chunk.designs.own, strict=True):
        frame.iloc[:, column.position] = (values * present).sum(axis=0) / counts
    return frame


def element_model(
    study: Study,
    aligned: Aligned,
    voxelwise: tuple[VoxelwiseColumn, ...],
    contrasts: Sequence[Contrast],
    rules: Exchangeability,
) -> Model:
    assert study.design is not None
    problem = replace(aligned.problem, design=rules.design, voxelwise=voxelwise)
    design, facts = _shown_design(problem, study.design), (*study.facts, *aligned.facts)
    study = replace(study, design=design, facts=facts)
    return ElementModel(study, problem, aligned.data.precision, contrasts, rules)
