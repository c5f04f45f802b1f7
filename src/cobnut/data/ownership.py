"""Arrays that nobody will change, which compiled code can therefore use without a copy of its own."""

from weakref import WeakValueDictionary

import numpy as np

_unchanging: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()


def promise_unchanging(array: np.ndarray) -> np.ndarray:
    _unchanging[id(array)] = array
    return array


def may_change(array: np.ndarray) -> bool:
    return id(array) not in _unchanging


def root_of(array: np.ndarray) -> np.ndarray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
