"""What `permute` asks of a statistic."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from fwerbayes.devices import DeviceArray
from fwerbayes.permutation.maps import Maps, Scale
from fwerbayes.results.variable import Variable


class MapStatistic(ABC):
    """Gives every element of a map one or more scores, which are larger where more extreme.

    Each named score becomes the variables `p_fwe_`, `null_` and `threshold_` of that name. A new
    statistic needs only a `name`, `scores` and `variables`; the other members make it faster
    or say more. It must be picklable.

    Attributes
    ----------
    name : str
        What a result calls the statistic.
    uncorrected : dict
        For each score that also gets a p of its own at every element, the name of that variable.
    variables : dict
        The result's variables, from `max_statistic_variables`. The built-in ones need none.

    Examples
    --------
    >>> import numpy as np, fwerbayes as fb
    >>> from fwerbayes.permutation import MapStatistic
    >>> from fwerbayes.results.variable import max_statistic_variables
    >>> class Excess(MapStatistic):
    ...     name = "excess"
    ...     variables = max_statistic_variables("excess", "excess over the mean", "Excess FWE")
    ...
    ...     def scores(self, maps):
    ...         mean = maps.device.xp.mean(maps.oriented, axis=1, keepdims=True)
    ...         return {"excess": maps.oriented - mean}
    >>> data = np.random.default_rng(0).normal([0, 0, 3], size=(12, 3))
    >>> fb.permute(fb.fit(data), statistics=Excess()).survivors().tolist()
    [False, False, True]
    """

    name: ClassVar[str]
    uncorrected: ClassVar[Mapping[str, str]] = {}
    variables: ClassVar[Mapping[str, Variable]] = {}

    @abstractmethod
    def scores(self, maps: Maps) -> dict[str, DeviceArray]:
        """Each score as (draws x elements)."""

    def largest(self, maps: Maps) -> dict[str, DeviceArray]:
        """Each map's largest scores."""
        xp = maps.device.xp
        return {name: xp.max(values, axis=1) for name, values in self.scores(maps).items()}

    @property
    def needs(self) -> tuple[float, int] | None:
        """A threshold and a connectivity, if `largest` reads only maxima and those excursions.

        The threshold is infinite for maxima alone. With None, whole maps are formed.
        """
        return None

    @property
    def tolerance(self) -> float:
        """The share by which a GPU's scores may differ from the CPU's."""
        return 1e-4

    @property
    def options(self) -> dict[str, Any]:
        """What a result records of it."""
        return {}

    def prepared(self, family: Sequence[Maps]) -> Sequence[Self]:
        """The statistic for each contrast, given the observed maps of the family."""
        return [self] * len(family)

    def described(self, observed: Maps, scores: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The result's variables that come from the observed map alone."""
        return dict(scores)

    def tie_floor(self, name: str, scores: np.ndarray, observed: Maps) -> np.ndarray:
        """A shuffle's value ties with an element's score if it reaches this.

        A shuffle that reproduces the data must count, though it is computed in float32.
        """
        return scores - np.abs(scores) * observed.scale.rounding(observed.maxima())

    def to_family(self, scores: np.ndarray, scale: Scale) -> np.ndarray:
        """Scores on the scale that all contrasts share."""
        return scores

    def from_family(self, threshold: float, scale: Scale) -> float:
        return threshold

    def loosened(self, share: float) -> Self:
        """With any threshold lower by this share. A GPU's rounding is checked between two such."""
        return self
