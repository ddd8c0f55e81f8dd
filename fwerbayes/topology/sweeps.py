"""Clusters and TFCE for batches of maps on a device."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fwerbayes.devices import CPU, Device, DeviceArray
from fwerbayes.topology import kernels, lists
from fwerbayes.topology.neighbours import Neighbours

_SMALLEST = float(np.finfo(np.float32).tiny)
_MOST_STEPS = 2.0**22
_NARROW_ROOM = 2**16
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Excursions:
    """For each map, the first `counts` pairs list a site (int32) and its value (float32 bits)."""

    pairs: DeviceArray
    counts: DeviceArray


@dataclass(frozen=True)
class Tfce:
    """The integral of extent ** `e` x height ** `h`.

    With a `step` it is the sum over the multiples of the step that lie strictly below the height,
    times the step, as older tools compute it.
    """

    e: float = 0.5
    h: float = 2.0
    step: float | None = None

    def height_integral(self, maps: DeviceArray, device: Device) -> DeviceArray:
        """The integral of the height's weight from 0 to each value, with the value's sign."""
        xp = device.xp
        if self.step is not None:
            return self._height_sum(maps, self.step, device)
        if self.h == 2:
            maps = xp.clip(maps, -1e12, 1e12)  # Keeps the cube finite in float32.
            return maps * maps * maps * (1 / 3)
        heights = xp.clip(xp.abs(maps), None, _LARGEST ** (1 / (self.h + 1)) / 2)
        return xp.sign(maps) * heights ** (self.h + 1) / (self.h + 1)

    def _height_sum(self, maps: DeviceArray, step: float, device: Device) -> DeviceArray:
        xp = device.xp
        # A height within rounding of a multiple of the step is not above it.
        steps = xp.clip(maps * ((1 - 3e-7) / step), -_MOST_STEPS, _MOST_STEPS)
        top = int(max(xp.max(steps), -xp.min(steps)))
        totals = np.minimum(np.cumsum((np.arange(1, top + 1) * step) ** self.h) * step, _LARGEST)
        table = device.put(np.concatenate([-totals[::-1], [0], totals]).astype(np.float32))
        index = xp.reshape(xp.astype(steps, xp.int32) + top, (-1,))
        return xp.reshape(xp.take(table, index), maps.shape)


class Sweeper:
    """Holds a neighbour structure on a device. Any number of threads may share it."""

    def __init__(self, neighbours: Neighbours, device: Device = CPU) -> None:
        self.device = device
        self.n_sites = neighbours.n_sites
        self.sites = device.put(neighbours.sites)
        self._offsets = device.put(neighbours.offsets)
        self._sizes = device.put(neighbours.sizes)
        elements = np.zeros(neighbours.n_sites, np.int32)
        elements[neighbours.sites] = np.arange(neighbours.sites.size)
        self._elements = device.put(elements)

    def excursions(self, maps: DeviceArray, threshold: float, alternative: str) -> Excursions:
        """The elements of float32 maps that are at or beyond the threshold in a tested tail."""
        device, xp = self.device, self.device.xp
        pairs = device.empty((*maps.shape, 2), xp.int32)
        counts = device.zeros(maps.shape[0], xp.int64)
        low = np.float32(-np.inf if alternative == "greater" else -threshold)
        high = np.float32(np.inf if alternative == "less" else threshold)
        outputs = pairs, device.as_float32(pairs), counts
        device.launch(lists.gather, maps.shape[0], maps, self.sites, low, high, *outputs)
        return Excursions(pairs, counts)

    def _sweep(
        self, found: Excursions, exponent: float | None, recording: bool, narrow: bool = False
    ) -> tuple[Any, Any, Any]:
        """Without an `exponent`, find masses. `narrow` labels have 16 bits, and spare the cache."""
        device, xp = self.device, self.device.xp
        n_maps, longest = found.pairs.shape[0], int(xp.max(found.counts)) + 1
        room, recorded = min(longest, _NARROW_ROOM) if narrow else longest, longest * recording
        affordable = max(device.batch_bytes // (8 * self.n_sites + 88 * room), 1)
        slots = min(n_maps, device.parallel_maps, affordable)
        largest = device.zeros((n_maps, 4), xp.float64)
        scores = device.empty((n_maps, recorded), xp.float64)
        joined = device.empty((slots, recorded), xp.uint32)
        n_rows, width = self._offsets.shape
        constants = {"N_OFFSETS": width, "OWN_ROW": int(n_rows > 1), "RECORDING": recording}
        device.launch(
            kernels.sweep.given(SCORING=exponent is not None, **constants),
            slots,
            found.pairs,
            device.as_float32(found.pairs),
            found.counts,
            self._offsets,
            self._sizes,
            float(exponent or 0),
            device.zeros((slots, self.n_sites), xp.uint16 if narrow else xp.uint32),
            device.empty((slots, room), xp.uint32),
            device.empty((slots, room, 4), xp.float64),
            device.empty((slots, recorded), xp.uint32),
            joined,
            largest,
            scores,
        )
        return largest, scores, joined

    def _largest(self, found: Excursions, exponent: float | None) -> DeviceArray:
        largest = self._sweep(found, exponent, False, narrow=True)[0]
        has_room = bool(self.device.xp.min(largest[:, kernels.EXTENT]) >= 0)
        return largest if has_room else self._sweep(found, exponent, False)[0]

    def largest_clusters(self, found: Excursions) -> tuple[DeviceArray, DeviceArray]:
        """Each map's largest extent and largest mass."""
        largest = self._largest(found, None)
        return largest[:, kernels.EXTENT], largest[:, kernels.MASS]

    def _by_height(self, maps: DeviceArray, tfce: Tfce, alternative: str) -> Excursions:
        found = self.excursions(tfce.height_integral(maps, self.device), _SMALLEST, alternative)
        self.device.sort_pairs(found.pairs, found.counts)
        return found

    def largest_tfce(self, maps: DeviceArray, tfce: Tfce, alternative: str) -> DeviceArray:
        found = self._by_height(maps, tfce, alternative)
        return self._largest(found, tfce.e)[:, kernels.SCORE]

    def tfce(self, maps: DeviceArray, tfce: Tfce, alternative: str) -> DeviceArray:
        """The size of every element's TFCE, in float64; 0 outside the tested tails."""
        found = self._by_height(maps, tfce, alternative)
        scores = self._sweep(found, tfce.e, True)[1]
        enhanced = self.device.zeros(maps.shape, self.device.xp.float64)
        arguments = found.pairs, found.counts, scores, self._elements, enhanced
        self.device.launch(lists.scatter, maps.shape[0], *arguments)
        return enhanced

    def labels(self, signs: np.ndarray) -> np.ndarray:
        """On the CPU, number the connected sets of one sign from 1; 0 where the sign is 0."""
        found = self.excursions(np.sign(signs).astype(np.float32)[None], 0.5, "two-sided")
        count = found.counts[0]
        components = self._sweep(found, None, True)[2][0, :count]
        labels = np.zeros(signs.size, np.int32)
        members = self._elements[found.pairs[0, :count, 0]]
        labels[members] = np.unique(components, return_inverse=True)[1] + 1
        return labels


def label_clusters(signs: np.ndarray, neighbours: Neighbours | None) -> np.ndarray:
    """Number the connected sets of one sign from 1. Without neighbours, each element is a set."""
    if neighbours is None:
        return (np.cumsum(signs != 0) * (signs != 0)).astype(np.int32)
    return Sweeper(neighbours).labels(signs)
