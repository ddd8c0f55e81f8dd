"""A contrast refitted under batches of shuffles."""

from abc import ABC, abstractmethod

import numpy as np

from fwerbayes.devices import Device, DeviceArray


class ShuffledFit(ABC):
    """One contrast under the draws of one scheme, on one device.

    Threads share it, and it is pickled for executors and checkpoints. `scale` (float64, on the
    host) turns `moments` into data units.
    """

    device: Device
    kind: str
    scale: np.ndarray

    @abstractmethod
    def moments(self, draws: np.ndarray) -> tuple[DeviceArray, DeviceArray]:
        """`signal` and `noise`, both float32 (draws x elements) and near 1 whatever the units.

        t is signal / sqrt(noise) and F is its square. For t, the effect is signal x scale, and
        its squared standard error is noise x scale ** 2.
        """

    def maps(self, draws: np.ndarray) -> DeviceArray:
        """The statistic, as float32 (draws x elements)."""
        return self._ratio(*self.moments(draws))

    def _ratio(self, signal: DeviceArray, noise: DeviceArray) -> DeviceArray:
        """In place, since these can be the largest arrays that a worker holds."""
        if self.kind == "F":
            signal *= signal
        else:
            noise **= 0.5
        signal /= noise
        return signal
