"""Sparing Python searches for garbage that would find next to none."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 100_000  # between two searches


@contextmanager
def seldom_collected() -> Iterator[None]:
    """For work whose objects mostly stay alive, as those of an import or of the IR do."""
    threshold = gc.get_threshold()[0]
    if not 0 < threshold < _NEW_OBJECTS:
        yield
        return
    gc.set_threshold(_NEW_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(threshold)
