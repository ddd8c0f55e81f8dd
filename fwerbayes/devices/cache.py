"""Arrays that go to a device once, when they are first needed."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

# A GPU at work is told of each cache and key before a value is made for it.
BEFORE_MAKING: ContextVar[Callable[["DeviceCache", object], None] | None] = ContextVar(
    "before_making", default=None
)


class DeviceCache:
    """Remembers what a function made. Threads share the values; a pickle leaves them behind.

    Where several devices may use one cache, the key includes the device's `name`.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._values: dict[object, Any] = {}

    def get(self, key: object, make: Callable[[], Any]) -> Any:
        if key not in self._values and (tell := BEFORE_MAKING.get()):
            tell(self, key)
        with self._lock:
            if key not in self._values:
                self._values[key] = make()
            return self._values[key]

    def forget(self, key: object) -> None:
        with self._lock:
            self._values.pop(key, None)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return DeviceCache, ()
