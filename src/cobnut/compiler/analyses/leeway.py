"""How far a function's value depends on the errors of the solvers in it.

A solver's tolerance says little about that by itself: a sharp likelihood magnifies an error, and so do
unstable equations. So the function is compiled again with looser solvers whose results are shaken.
"""

import math
from collections.abc import Callable

import numpy as np

# The phase of each shake, and how much that differs from value to value: all up, all down, and at random.
_SHAKES = ((0.0, 0.0), (math.pi, 0.0), (1.0, 3.1e5), (2.0, 7.3e5), (3.0, 1.7e6))
_SAFETY = 3.0


class Leeway:
    def __init__(self, compiled: Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray | float]]) -> None:
        self._shake = np.zeros(2)
        self._shaken = compiled(self._shake)

    def at(self, x: np.ndarray, value: np.ndarray | float) -> np.ndarray:
        """Infinite where those errors decide whether there is a value at all."""
        changes = []
        for shake in _SHAKES:
            self._shake[:] = shake
            try:
                with np.errstate(invalid="ignore"):
                    changes.append(np.abs(self._shaken(x) - value))
            except Exception:  # the user's own, as for an event that no longer happens
                return np.asarray(math.inf)
        return np.asarray(_SAFETY * np.nan_to_num(np.max(changes, axis=0), nan=math.inf, posinf=math.inf))
