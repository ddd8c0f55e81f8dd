"""What the three kinds of inference need from a fitted model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.design.exchangeability import Shuffling
from fwerbayes.devices import CPU, Device
from fwerbayes.errors import InputError, listing
from fwerbayes.io.store import Store
from fwerbayes.models.linear.nuisance_free import COPIES_BYTES
from fwerbayes.models.shuffled import ShuffledFit
from fwerbayes.provenance import Fact, VarianceGroups, facts_of
from fwerbayes.sentences import sentences
from fwerbayes.spaces import Space


@dataclass(frozen=True, eq=False)
class Study:
    """What was analysed. The index of `design` names each observation.

    With a `store`, whatever is as large as the data is kept there.
    `subject_ids` says whose each observation is, in the form in which ids are compared.
    `dropped` has the positions, among those given, of the observations that were left out.
    `row_numbers` is the index of a DataFrame of data, if it is of integers and has no name.
    """

    space: Space
    sources: tuple[str, ...]
    left_out: dict[str, int] = field(default_factory=dict)
    design: pd.DataFrame | None = None
    facts: tuple[Fact, ...] = ()
    store: Store | None = None
    subject_ids: tuple[str, ...] | None = None
    dropped: tuple[int, ...] = ()
    row_numbers: tuple[int, ...] | None = None

    def empty(self, shape: tuple[int, int]) -> np.ndarray:
        """Room for float32 (elements x observations)."""
        return np.empty(shape, np.float32) if self.store is None else self.store.empty(shape)


@dataclass(frozen=True, eq=False)
class Estimate:
    """One contrast at every element, in float64.

    `kind` is "t", "F", "z" or "chi2". An F contrast has no standard error, and its `effect` is
    the root mean square of what it adds to the fit. With variance groups, t and F are Welch's v
    and G. There, and where elements lack observations, `element_df` gives each element's own value
    for the last of `df`; with such gaps, `counts` says how many observations each has.

    `residual_sd` is given where Cohen's d has a meaning; if `paired`, it is that around the pairs'
    own means. `as_shuffled` is what the shuffles give for the unshuffled data, if that differs.
    `parametric` is the test that follows t or F, if `stat` is one that only shuffles can judge.
    """

    name: str
    description: str
    kind: str
    df: tuple[float, ...]
    stat: np.ndarray
    effect: np.ndarray | None = None
    standard_error: np.ndarray | None = None
    element_df: np.ndarray | None = None
    residual_sd: np.ndarray | None = None
    counts: np.ndarray | None = None
    between_variance: np.ndarray | None = None
    as_shuffled: "Estimate | None" = None
    paired: bool = False
    parametric: "Estimate | None" = None

    @property
    def cohens_d(self) -> np.ndarray | None:
        if self.effect is None or self.residual_sd is None:
            return None
        # The difference of a pair has twice the variance of its residuals.
        return self.effect / (self.residual_sd * (2**0.5 if self.paired else 1))

    def within(self, inside: np.ndarray | slice) -> "Estimate":
        """At some of the elements."""
        parts: dict[str, Any] = {
            name: value[inside] if isinstance(value, np.ndarray) else value.within(inside)
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray | Estimate)
        }
        return replace(self, **parts)


class Model(ABC):
    """A fit to every element, from `fit`, `fit_timeseries` or `combine`.

    Give it to `permute`, `correct` or `posterior`. Print it to see what each contrast estimates.

    Attributes
    ----------
    study : Study
        What was analysed: the `space` of the elements, the `design`, and the facts of the fit.
    contrast_names : tuple of str
        The methods address a contrast by its position here.
    df : float
        The residuals' degrees of freedom; the largest, where they differ by element.
    residuals : ndarray
        float32 (elements x observations), with each row scaled to length 1.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> model = fb.fit([[1.0], [2.0], [6.0]])
    >>> model.contrast_names, model.estimate(0).effect.round(1)
    (('c1',), array([3.]))
    """

    study: Study
    contrast_names: tuple[str, ...]
    df: float
    residuals: np.ndarray

    @property
    def identity(self) -> object:
        """What stands for the data and design in a checkpoint, free of any rounding by BLAS.

        With None, a checkpoint knows the model by its shuffled fits.
        """
        return None

    @property
    def device_bytes(self) -> int:
        """The most that the shuffled fits of all contrasts keep on a device."""
        return (
            2 * self.residuals.nbytes
            + COPIES_BYTES
            + 32 * len(self.residuals) * len(self.contrast_names)
        )

    @property
    def has_variance_groups(self) -> bool:
        return bool(facts_of(self.study.facts, VarianceGroups))

    @abstractmethod
    def estimate(self, contrast: int) -> Estimate: ...

    @abstractmethod
    def shuffles(
        self,
        family: Sequence[int],
        shuffle: Any = "auto",
        nuisance: str = "auto",
        alternative: str = "two-sided",
    ) -> Shuffling:
        """One way to shuffle that is valid for all these contrasts."""

    @abstractmethod
    def shuffled(
        self, contrasts: Sequence[int], shuffling: Shuffling, device: Device = CPU
    ) -> Sequence[ShuffledFit]:
        """Fits that between them hold each contrast once; those that can share a pass do."""

    def is_skewed(self, family: Sequence[int], alternative: str) -> bool:
        """Whether the noise may be too skewed for sign flips. True where that cannot be told."""
        return True

    def present(self, contrast: int) -> np.ndarray:
        """Which observations it uses, as (elements x observations) or as one row for all."""
        return np.ones((1, self.residuals.shape[1]), bool)

    def looking_for(self, alternative: str) -> "Model":
        """Itself, unless its statistic depends on which tails are tested."""
        return self

    def apart(self, contrasts: Sequence[int], shuffling: Shuffling) -> list[list[int]]:
        """Groups to be shuffled one after another, since each needs its own copy of the data."""
        return [list(contrasts)]

    def independent(self, contrast: int) -> tuple["Model", int]:
        """A model whose observations are independent for this contrast, and its position there.

        Parametric inference needs this. The elements stay the same.
        """
        return self, contrast

    def without_effect(self, contrast: int) -> "Model | None":
        """The model of the data less this contrast's estimate; None if that cannot be had."""
        return None

    def subset(self, keep: np.ndarray) -> "Model | None":
        """The model of some elements alone; None if it cannot be had without the others."""
        return None

    def describe(self, contrast: int) -> str:
        estimate = self.estimate(contrast)
        return f"{estimate.name} ({estimate.kind}): {estimate.description}"

    def __repr__(self) -> str:
        space, count = self.study.space, self.residuals.shape[1]
        lines = [f"Model of {count} observations at {space.n_elements:,} {space.nouns}"]
        lines += [f"  {self.describe(position)}" for position in range(len(self.contrast_names))]
        return "\n".join([*lines, *sentences(self.study.facts)])


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise InputError(f"A {type(model).__name__} is not a model. Give the result of fb.fit.")


def contrast_position(names: Sequence[str], contrast: int | str) -> int:
    """Find a contrast by its name, by its position from 0, or as c1, c2, ..."""
    if isinstance(contrast, int | np.integer) and -len(names) <= contrast < len(names):
        return int(contrast) % len(names)
    for known in (list(names), [f"c{i + 1}" for i in range(len(names))]):
        if contrast in known:
            return known.index(str(contrast))
    raise InputError(f"There is no contrast {contrast!r}. Use a position or {listing(names)}.")
