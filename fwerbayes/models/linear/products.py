"""Shuffled designs times the data, one tile at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fwerbayes.devices import Device
from fwerbayes.models.linear import kernels
from fwerbayes.models.linear.directions import Directions, ShuffledDesign
from fwerbayes.models.linear.nuisance_free import NuisanceFree

_MANY_OBSERVATIONS = 1000
# Just below the size at which the allocator gives each tile fresh pages.
_MOST_TILE_VALUES = 7 * 2**20


@dataclass(frozen=True, eq=False)
class Products:
    """The `designs` of contrasts that share a nuisance are more rows of one product."""

    data: NuisanceFree
    designs: Sequence[ShuffledDesign]
    n_tested: int
    device: Device

    @property
    def n_directions(self) -> int:
        return self.designs[0].n_directions

    def directions(self, draws: np.ndarray) -> Directions:
        return Directions.joined([design(draws) for design in self.designs])

    def tested(self, draws: np.ndarray) -> np.ndarray:
        return self.directions(draws).rows[0]

    def exact(self, directions: Directions) -> tuple[Any, ...]:
        """What the kernels need to work in float64."""
        return self.device.put(directions.rows), *self.data.on(self.device)

    def tiles(self, directions: Directions, pause: Callable[[], None]) -> Iterator[tuple[Any, ...]]:
        """For each tile of folded products, the arguments that the kernels start with."""
        device, exact = self.device, self.exact(directions)
        n_directions, n_maps, n = directions.rows.shape
        group = min(max(device.tile_rows // n_directions, 16), n_maps)
        firsts = range(0, n_maps, group)
        groups = [
            device.put(directions.rows[:, first : first + group].astype(np.float32).reshape(-1, n))
            for first in firsts
        ]
        # A tile with fewer rows is wider, so that it has the same size.
        widening = device.tile_rows // max(group * n_directions, 32)
        if n > _MANY_OBSERVATIONS and not device.is_gpu:
            # BLAS packs the rows anew for each tile, so tiles are as wide as memory allows.
            widening = _MOST_TILE_VALUES // (n * device.tile_width)
        width = device.tile_width * max(widening, 1)
        for start in range(0, self.data.lengths.size, width):
            pause()
            multiply = self.data.multiplier(start, start + width, device)
            for first, rows in zip(firsts, groups, strict=True):
                products, count = multiply(rows), rows.shape[0] // n_directions
                if n_directions > 1:
                    device.launch(
                        kernels.fold, (count, products.shape[1]), products, count, self.n_tested
                    )
                yield products, count, self.n_tested, first, start, *exact
