"""How much memory there is, and giving it back."""

import ctypes
import math
import os
import sys
from contextlib import suppress
from pathlib import Path

# With fewer bytes at stake, taking the pages anew costs more than keeping them.
_WORTH_RETURNING = 2**23


def available_memory() -> float:
    """In bytes, within the limits of a container or a cluster's job; infinite if unknown."""
    found = [math.inf]
    with suppress(AttributeError, OSError, ValueError):
        found.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, IndexError, ValueError):
        found.append(
            1024 * int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0])
        )
    groups: list[Path] = []
    with suppress(OSError):
        lines = Path("/proc/self/cgroup").read_text().splitlines()
        groups = [Path(line.split(":", 2)[-1].lstrip("/")) for line in lines]
    for group in {place for own in groups for place in (own, *own.parents)}:
        for limit in group / "memory.max", "memory" / group / "memory.limit_in_bytes":
            with suppress(OSError, ValueError):  # Without a limit, the file says "max".
                found.append(int(Path("/sys/fs/cgroup", limit).read_text()))
    return min(found)


def return_freed_memory(n_bytes: int) -> None:
    """After so much was freed in pieces the size of a map, which glibc keeps for the process."""
    if sys.platform == "linux" and n_bytes >= _WORTH_RETURNING:
        with suppress(AttributeError):  # Other C libraries return it by themselves.
            ctypes.CDLL(None).malloc_trim(0)
