"""The limits of this machine: cores, memory and disk."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_MEMBERSHIPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Read here and not by loky, which takes longer to import than a small fit and misses nested groups."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, _cpu_quota()))


@cache
def _cpu_quota() -> float:
    files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    settings = ([word for name in files for word in _words(group / name)] for group in _control_groups("cpu"))
    return min((int(s[0]) / int(s[1]) for s in settings if len(s) == 2 and s[0].isdigit()), default=math.inf)


def memory_limit() -> float:
    """The bytes of physical memory, or a lower limit of a container or job. Infinite if none is known."""
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
    files = ("memory.max", "memory.limit_in_bytes")
    words = (word for group in _control_groups("memory") for name in files for word in _words(group / name))
    return min([limit, *(int(word) for word in words if word.isdigit())])


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's groups and of all above them, in both versions of Linux's cgroups."""
    for line in _words(_MEMBERSHIPS, "\n"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_GROUPS / controllers / folder for folder in (own, *own.parents))


def _words(file: Path, separator: str | None = None) -> list[str]:
    try:
        return [word for word in file.read_text().split(separator) if word]
    except OSError:
        return []


def free_disk(folder: str | Path) -> int:
    import shutil

    return shutil.disk_usage(folder).free
