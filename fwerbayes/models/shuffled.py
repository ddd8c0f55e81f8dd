"""Contrasts refitted together under batches of shuffles."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fwerbayes.devices import Device, DeviceArray
from fwerbayes.devices.kernels import first_row, first_thread, row_step, separate, thread_step
from fwerbayes.topology import Excursions

# Where a tile lies among (maps x elements), its signal and its noise. The maps are all the draws
# of the first contrast, then all those of the next.
Tile = tuple[tuple[slice, slice], DeviceArray, DeviceArray]
# Fixed when the kernel is compiled.
_IS_F = 0


@separate
def _divide(
    signal: np.ndarray, noise: np.ndarray, first_map: int, first_element: int, maps: np.ndarray
) -> None:
    """Write a tile's statistic into its place, in one pass."""
    for row in range(first_row(), signal.shape[0], row_step()):
        own = maps[first_map + row]
        for column in range(first_thread(), signal.shape[1], thread_step()):
            top, bottom = signal[row, column], noise[row, column]
            if _IS_F:
                top *= top
            else:
                bottom = np.sqrt(bottom)
            own[np.uint64(first_element + column)] = top / bottom


@dataclass(frozen=True)
class Extremes:
    """Each map's largest statistic, and its elements beyond a threshold.

    `overflowed` marks the maps with too many such elements; their lists are left empty.
    """

    maxima: np.ndarray
    excursions: Excursions
    overflowed: np.ndarray


class Screen(Protocol):
    """Finds the extremes of shuffled maps without forming the maps."""

    def batch_size(self, threshold: float | None) -> int:
        """How many draws it should get at once."""

    def __call__(
        self,
        draws: np.ndarray,
        sides: tuple[int, ...],
        threshold: float | None,
        sites: DeviceArray | None,
        pause: Callable[[], None],
    ) -> Extremes: ...


@dataclass(frozen=True)
class PureFlips:
    """A fit whose shuffles only change the signs of observations, or of paired differences.

    `data(start, stop)` gives some elements as float64 rows of length 1, and `tested(draws)` the
    unit vector that each draw multiplies them by.
    """

    data: Callable[[int, int], np.ndarray]
    tested: Callable[[np.ndarray], np.ndarray]
    n_units: int


class ShuffledFit(ABC):
    """Contrasts of one kind that share their pass over the data, for one scheme and one device.

    Threads share it, and it is pickled for executors and checkpoints. `contrasts` are positions
    in the model. A fit that has a `screen` offers it as a faster way to maxima and clusters.
    """

    contrasts: tuple[int, ...]
    kind: str
    device: Device
    n_elements: int
    # What a pass over the data reads.
    data_bytes: int = 0
    pure_flips: PureFlips | None = None

    @property
    def screen(self) -> Screen | None:
        return None

    @property
    @abstractmethod
    def scale(self) -> np.ndarray:
        """Turns `moments` into data units: float64 (contrasts x elements), on the host."""

    @abstractmethod
    def tiles(self, draws: np.ndarray) -> Iterator[Tile]:
        """The `moments` piece by piece. The caller may overwrite each piece."""

    def moments(self, draws: np.ndarray) -> tuple[DeviceArray, DeviceArray]:
        """`signal` and `noise`: float32 (contrasts x draws x elements), near 1 whatever the units.

        t is signal / sqrt(noise) and F is its square. For t, the effect is signal x scale, and
        its squared standard error is noise x scale ** 2.
        """
        signal, noise = self._empty(draws), self._empty(draws)
        for place, *tile in self.tiles(draws):
            signal[place], noise[place] = tile
        return self._by_contrast(signal), self._by_contrast(noise)

    def maps(self, draws: np.ndarray) -> DeviceArray:
        """The statistic, as float32 (contrasts x draws x elements)."""
        maps, divide = self._empty(draws), _divide.given(_IS_F=self.kind == "F")
        for (rows, columns), signal, noise in self.tiles(draws):
            corner = rows.start or 0, columns.start or 0
            self.device.launch(divide, signal.shape, signal, noise, *corner, maps)
        return self._by_contrast(maps)

    def _empty(self, draws: np.ndarray) -> DeviceArray:
        shape = len(self.contrasts) * len(draws), self.n_elements
        return self.device.empty(shape, self.device.xp.float32)

    def _by_contrast(self, maps: DeviceArray) -> DeviceArray:
        return self.device.xp.reshape(maps, (len(self.contrasts), -1, self.n_elements))
