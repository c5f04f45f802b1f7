"""One thread compiles at a time."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_PYTHON_FRAMES = 20_000  # the front end recurses several times for each level of the user's code
_NEW_OBJECTS = 100_000  # between two searches for garbage, which find little while the IR is alive
_lock = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def compiling() -> Iterator[None]:
    with _lock, np.errstate(all="ignore"):
        limit, (threshold, *_) = sys.getrecursionlimit(), gc.get_threshold()
        gc.set_threshold(threshold and max(threshold, _NEW_OBJECTS))
        sys.setrecursionlimit(max(limit, _PYTHON_FRAMES))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            gc.set_threshold(threshold)
