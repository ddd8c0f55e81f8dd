"""What any GPU needs beyond the CPU: a budget, turns for the host's threads, and giving back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fwerbayes.devices.base import Device, DeviceArray
from fwerbayes.devices.cache import BEFORE_MAKING, DeviceCache
from fwerbayes.devices.sorting import sorted_at_once

# A tile's values, with what is made from them, take at most this many bytes each.
_TILE_BYTES = 32
# A larger tile would save no more time.
_LARGEST_TILE = 2**27


class Gpu(Device):
    """Its `name` tells it from every other card of the machine."""

    is_gpu = True
    # Fixed, so that a checkpoint does not depend on the card. It fills the largest ones.
    block_size = 1024
    tile_rows = 4096
    parallel_maps = 512
    free_bytes = 0

    def __init__(self) -> None:
        self._turn, self._thread = threading.Lock(), threading.local()
        self._gained: WeakKeyDictionary[DeviceCache, list[object]] = WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Gpu.__init__(self)
        vars(self).update(state)

    def size_batches(self, spare_bytes: int) -> None:
        """Share out the memory that is left once the data are on the card.

        Half is for a batch, a quarter for the maps that it comes from, and the rest for a tile.
        """
        self.batch_bytes = spare_bytes // 2
        tile = min(spare_bytes // 4 // _TILE_BYTES, _LARGEST_TILE)
        self.tile_width = max(tile // self.tile_rows, 16)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """One block's work, on one of several threads.

        A thread waits for its turn only when it first needs the card. So it draws its shuffles
        and prepares their designs while the card works on an earlier block.
        """
        self._thread.waiting, noting = True, BEFORE_MAKING.set(self._note)
        try:
            yield
        finally:
            BEFORE_MAKING.reset(noting)
            if not self._thread.waiting:
                self._turn.release()
            self._thread.waiting = False

    def _take_turn(self) -> None:
        if getattr(self._thread, "waiting", False):
            self._turn.acquire()
            self._thread.waiting = False

    def _note(self, cache: DeviceCache, key: object) -> None:
        self._take_turn()  # Now, since to wait while holding the cache's lock could deadlock.
        self._gained.setdefault(cache, []).append(key)

    def release(self) -> None:
        """Forget what was sent to the card at work."""
        with self._turn:
            while self._gained:
                cache, keys = self._gained.popitem()
                for key in keys:
                    cache.forget(key)

    def put(self, array: np.ndarray) -> DeviceArray:
        self._take_turn()
        return self.xp.asarray(np.array(array, order="C", copy=None))

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> DeviceArray:
        self._take_turn()
        return super().zeros(shape, dtype)

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> DeviceArray:
        self._take_turn()
        return super().empty(shape, dtype)

    def sorted(self, values: DeviceArray) -> DeviceArray:
        """A 1D array in rising order. It is sorted in place, to spare memory."""
        values.sort()
        return values

    def sorted_by_upper_half(self, words: DeviceArray, counts: DeviceArray) -> DeviceArray:
        return sorted_at_once(words, counts, self)
