"""Contrasts that leave the same nuisance share their pass over the data."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from fwerbayes.design.exchangeability import Shuffling
from fwerbayes.design.partition import Partition
from fwerbayes.devices import Device
from fwerbayes.models.linear.diagnostics import ResidualSample
from fwerbayes.models.linear.directions import FreedmanLane, ShuffledDesign, moving_nuisance
from fwerbayes.models.linear.estimates import residual_df
from fwerbayes.models.linear.nuisance_free import NuisanceFree
from fwerbayes.models.linear.ordinary import OrdinaryShuffles
from fwerbayes.models.linear.products import Products
from fwerbayes.models.linear.regressor import ShuffledRegressor

Item = TypeVar("Item")

# Contrasts in one product. More would add memory and no speed.
_MOST_TOGETHER = 32


def span_key(basis: np.ndarray) -> bytes:
    """The same for orthonormal bases of one span."""
    probe = np.cos(np.arange(len(basis)) ** 2.0)
    return (np.round(basis @ (probe @ basis), 9) + 0.0).tobytes()


def in_batches(items: list[Item]) -> list[list[Item]]:
    return [items[start : start + _MOST_TOGETHER] for start in range(0, len(items), _MOST_TOGETHER)]


def shuffled_design(
    partition: Partition, shuffling: Shuffling, sample: Callable[[], ResidualSample]
) -> ShuffledDesign:
    if shuffling.null.nuisance == "regressor" and moving_nuisance(partition, shuffling.scheme).size:
        noise = None if shuffling.flip_units is None else sample()
        return ShuffledRegressor(partition, shuffling, residual_df(partition), noise)
    return FreedmanLane(partition, shuffling.scheme)


def shared_fit(
    kind: str,
    data: NuisanceFree,
    members: Sequence[tuple[int, Partition, ShuffledDesign]],
    device: Device,
) -> OrdinaryShuffles:
    """`members` has each contrast's position, partition and design."""
    contrasts, partitions, designs = zip(*members, strict=True)
    products = Products(data, designs, partitions[0].tested.shape[1], device)
    scales = [each.effect_scale for each in partitions]
    return OrdinaryShuffles(contrasts, kind, residual_df(partitions[0]), scales, products)
