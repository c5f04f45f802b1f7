"""Arrays that nobody will change, which compiled code can therefore use without a copy of its own."""

from weakref import WeakValueDictionary

import numpy as np

WIDEST = {"f": np.float64, "i": np.int64, "u": np.int64, "b": np.bool_}
_unchanging: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()


def promise_unchanging(array: np.ndarray) -> np.ndarray:
    _unchanging[id(array)] = array
    return array


def withdraw_promise(array: np.ndarray) -> None:
    _unchanging.pop(id(array), None)


def may_change(array: np.ndarray) -> bool:
    return id(array) not in _unchanging


def root_of(array: np.ndarray) -> np.ndarray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def widened(array: np.ndarray) -> np.ndarray:
    """A private copy of numbers, as float64, int64 or bool. Any other array as it is."""
    if array.dtype.kind not in WIDEST:
        return array
    too_big = array.dtype == np.uint64 and array.size and array.max() > np.iinfo(np.int64).max
    # A file mapped for reading cannot be changed through this array, and may not fit in memory.
    share = isinstance(array, np.memmap) and not array.flags.writeable
    kind = np.float64 if too_big else WIDEST[array.dtype.kind]
    return promise_unchanging(np.array(array, dtype=kind, order="C", copy=None if share else True))
