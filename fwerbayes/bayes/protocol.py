"""What a prior receives, and what it must give."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from fwerbayes.bayes.marginals import Marginals
from fwerbayes.bayes.variances import low_outliers, moderate
from fwerbayes.devices import Device, DeviceArray
from fwerbayes.resampling import SIDES, RunOptions
from fwerbayes.spaces import Columns, Space


@dataclass(frozen=True)
class Evidence:
    """One contrast's estimates. `df` is infinite if the standard errors are taken as known.

    `residuals` has a row of length 1 for each element; maps have none.
    """

    effect: np.ndarray
    standard_error: np.ndarray
    df: float
    space: Space
    residuals: np.ndarray | None = None

    @cached_property
    def moderated(self) -> tuple[np.ndarray, float]:
        """The moderated standard errors and their degrees of freedom."""
        typical = np.median(self.standard_error)
        own = (self.standard_error / typical) ** 2
        (variances,), (df,) = moderate(own[None], self.df)
        if isinstance(self.space, Columns):
            variances = np.where(low_outliers(np.log(own), self.df), own, variances)
        return typical * np.sqrt(variances), float(df)


@dataclass(frozen=True)
class Hypothesis:
    """That an effect in `region` exceeds `h`, which is None for the uncorrected threshold."""

    h: np.ndarray | None
    alternative: str
    region: np.ndarray
    alpha: float

    @property
    def sides(self) -> tuple[int, ...]:
        return SIDES[self.alternative]


@dataclass(frozen=True)
class JointQuery(Hypothesis):
    """What is asked of the joint posterior.

    The maximum is taken over `region`, once for each of the `units` that effects are divided by.
    The credible set is the longest run from the start of `candidates` that is credible.
    """

    h: np.ndarray
    units: tuple[np.ndarray, ...]
    candidates: np.ndarray


@dataclass(frozen=True)
class JointSummary:
    prob_any: float
    maxima: np.ndarray
    n_credible: int


class Joint(Protocol):
    def summarise(self, query: JointQuery, run: RunOptions) -> JointSummary: ...


@dataclass(frozen=True)
class Posterior:
    """`standard_error` and `df` are the noise as this prior sees it, and set the default h."""

    marginals: Marginals
    joint: Joint
    standard_error: np.ndarray
    df: float
    prior_mean: float
    prior_sd: float


@dataclass(frozen=True)
class ShuffledEstimates:
    """Shuffled fits as float32 (draws x elements) on a device, in units near 1.

    `signal` is each effect over a scale of the element's own, which no shuffle changes.
    """

    signal: DeviceArray
    effect: DeviceArray
    variance: DeviceArray
    moderated_t: DeviceArray
    moderated_df: np.ndarray
    df: float


# A map for each draw, on the device, and a rising function that turns the values of each row
# of a host array into -log(1 - posterior probability), under that draw's own fit of the prior.
Refit = tuple[DeviceArray, Callable[[np.ndarray], np.ndarray]]


@dataclass(frozen=True)
class NullNoise:
    """What all shuffles share. `reference()` gives the `signal` of some other shuffles."""

    device: Device
    space: Space
    tail: float
    reference: Callable[[int], np.ndarray]


class Refitter(Protocol):
    def __call__(self, batch: ShuffledEstimates) -> Refit: ...


class Prior(Protocol):
    """`description` follows "shrank the effects under" in the methods paragraph.

    `references` are what it cites: keys of `fwerbayes.reporting.references`, or whole citations.
    """

    @property
    def description(self) -> str: ...

    @property
    def references(self) -> tuple[str, ...]: ...

    def posterior(self, evidence: Evidence, mean: float | None, run: RunOptions) -> Posterior:
        """Fit the prior, and its mean too if that is None."""

    def refitter(self, null: NullNoise) -> Refitter:
        """What fits the prior, centred on 0, to each shuffle. It must be picklable."""
