"""Whether a fit keeps its data in memory or in a store."""

from typing import Any

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.io.memory import available_memory
from fwerbayes.io.observations import Inventory, Observations
from fwerbayes.io.store import Store
from fwerbayes.provenance import DataStored, Fact

# What an analysis in memory takes: so many bytes for each value, and so many besides.
_BYTES_EACH, _BYTES_BESIDES = 2.2 * 4, 1.5e9
# Below this, the data are never the reason that memory runs out.
_LEAST_VALUES = 2**27


def _would_not_fit(data: Inventory, keep: np.ndarray) -> bool:
    count, streaming = int(keep.sum()), data.streaming
    if streaming is None or count * streaming.most_elements < _LEAST_VALUES:
        return False
    most = max((available_memory() - _BYTES_BESIDES) / _BYTES_EACH, _LEAST_VALUES) / count
    return streaming.most_elements > most and streaming.n_elements(keep) > most


def open_store(folder: Any, by_element: bool) -> Store | None:
    if folder is not None and by_element:
        raise InputError(
            "store does not go with min_coverage, variances or voxelwise, whose model holds the "
            "data in memory. Leave one of them out."
        )
    return None if folder is None else Store(folder)


def read_data(
    data: Inventory, keep: np.ndarray, store: Store | None, *, may_store: bool
) -> tuple[Observations, Store | None, list[Fact]]:
    """Data that would not fit in memory get a temporary store."""
    if store is None and may_store and _would_not_fit(data, keep):
        store = Store()
    if store is None:
        return data.read(keep), None, []
    observations = data.streaming.read(keep, store) if data.streaming else data.read(keep)
    return observations, store, [DataStored(str(store.folder), store.is_temporary)]
