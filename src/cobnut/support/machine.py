"""The limits of this machine: cores, memory and disk."""

import math
import os
from pathlib import Path


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_limit() -> float:
    """The bytes of physical memory, or a container's lower limit. Infinite where neither is known."""
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
    container = Path("/sys/fs/cgroup/memory.max")
    text = container.read_text().strip() if container.exists() else ""
    return min(limit, int(text)) if text.isdigit() else limit


def free_disk(folder: str | Path) -> int:
    import shutil

    return shutil.disk_usage(folder).free
