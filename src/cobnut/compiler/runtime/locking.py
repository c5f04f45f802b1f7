"""One thread compiles at a time."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from cobnut.support.garbage import seldom_collected

_PYTHON_FRAMES = 20_000  # the front end recurses several times for each level of the user's code
_lock = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def compiling() -> Iterator[None]:
    with _lock, np.errstate(all="ignore"), seldom_collected():
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _PYTHON_FRAMES))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
