"""Arrays that go to a device once, when they are first needed."""

import threading
from collections.abc import Callable
from typing import Any


class DeviceCache:
    """Remembers what a function made. Threads share the values; a pickle leaves them behind."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._values: dict[object, Any] = {}

    def get(self, key: object, make: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self._values:
                self._values[key] = make()
            return self._values[key]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return DeviceCache, ()
