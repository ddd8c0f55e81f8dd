"""What is measured in one contrast's maps, observed and shuffled alike."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from fwerbayes.devices import Device, DeviceArray
from fwerbayes.permutation.z_scale import z_maps
from fwerbayes.resampling import oriented
from fwerbayes.topology import Sweeper, Tfce


@dataclass(frozen=True, eq=False)
class Measures:
    """`threshold` forms clusters and `tfce` enhances, where they are not None.

    With `as_z`, the contrast is compared as z with the others of its family. `floors` holds, for
    "voxel" and "tfce", the values from which a shuffle counts towards each uncorrected p.
    """

    kind: str
    df: tuple[float, ...]
    alternative: str
    as_z: bool
    threshold: float | None
    tfce: Tfce | None
    floors: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def needs_maps(self) -> bool:
        return bool(self.tfce or self.floors or (self.as_z and self.threshold))

    def loosened(self, share: float) -> "Measures":
        """With every threshold lower by this share."""
        tfce = self.tfce
        if tfce and tfce.step:
            tfce = replace(tfce, step=tfce.step * (1 - share))
        floors = {
            name: floor - share * (np.abs(floor) + 0.1) for name, floor in self.floors.items()
        }
        threshold = self.threshold and self.threshold * (1 - share)
        return replace(self, threshold=threshold, tfce=tfce, floors=floors)

    def heights(self, maps: DeviceArray, device: Device) -> DeviceArray:
        """What TFCE enhances."""
        return z_maps(maps, self.kind, self.df, device) if self.as_z or self.kind == "F" else maps

    def of_maps(
        self, maps: DeviceArray, sweeper: Sweeper | None, device: Device, count: Callable[..., None]
    ) -> dict[str, DeviceArray]:
        """Each map's maxima. `count` gets the name and the maps of each uncorrected statistic."""
        xp = device.xp
        turned = oriented(maps, self.alternative)
        largest = {"voxel": xp.max(turned, axis=1)}
        if self.floors:
            count("voxel", turned)
        if sweeper is None:
            return largest
        heights = self.heights(maps, device) if self.tfce or self.as_z else maps
        if self.threshold:
            if self.as_z:
                beyond = xp.where(turned >= self.threshold, heights, xp.zeros_like(maps))
                found = sweeper.excursions(beyond, 1e-30, self.alternative)
            else:
                found = sweeper.excursions(maps, self.threshold, self.alternative)
            largest["extent"], largest["mass"] = sweeper.largest_clusters(found)
        if self.tfce and self.floors:
            scores = sweeper.tfce(heights, self.tfce, self.alternative)
            largest["tfce"] = xp.max(scores, axis=1)
            count("tfce", scores)
        elif self.tfce:
            largest["tfce"] = sweeper.largest_tfce(heights, self.tfce, self.alternative)
        return largest
