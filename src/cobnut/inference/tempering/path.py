"""The densities between the reference and the posterior.

The path runs through two or three stations: the reference, the prior if that is known apart, and the
posterior. Along a leg the log density is a weighted mean of those at its two ends.
"""

import math
from typing import NamedTuple

import numpy as np

from cobnut.compiler.runtime.intrinsics import call_native
from cobnut.compiler.runtime.kernel import unchecked_kernel
from cobnut.inference.tempering.reference import Reference


class Path(NamedTuple):
    """Each row of `natives` is the address and the workspace of a station after the reference.

    The bounds are empty unless there are whole numbers. `weights` are those of the rung in hand.
    `failure` is the station that was called last.
    """

    reference: Reference
    natives: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    weights: np.ndarray
    failure: np.ndarray

    def evaluate(self, x: np.ndarray, parts: np.ndarray, wants_all: bool) -> int:
        """Fill a row of `parts` for each station, or for those with a weight. Returns the first status."""
        if wants_all or self.weights[0] > 0:
            self.reference.evaluate(x, parts[0])
        status, is_open = 0, True
        for i in range(len(self.lower)):
            is_open = is_open and self.lower[i] <= x[i] <= self.upper[i]
        for station in range(1, len(parts)):
            if wants_all or self.weights[station] > 0:
                # What the prior rules out is never shown to the likelihood.
                if is_open:
                    status = call_native(
                        self.natives[station - 1, 0], x, parts[station], self.natives[station - 1, 1]
                    )
                    is_open = status == 0 and math.isfinite(np.sum(parts[station]))
                    self.failure[0] = station
                if not is_open:
                    parts[station] = 0.0
                    parts[station, 0] = -math.inf
        return status

    def mix(self, parts: np.ndarray, out: np.ndarray) -> None:
        for i in range(len(out)):
            out[i] = 0.0
        for station in range(len(parts)):
            if self.weights[station] > 0:
                for i in range(len(out)):
                    out[i] += self.weights[station] * parts[station, i]


@unchecked_kernel
def tempered(x: np.ndarray, out: np.ndarray, path: Path, parts: np.ndarray) -> int:
    """A rejection is given as a density of zero, since each station numbers its causes by itself."""
    status = path.evaluate(x, parts, False)
    path.mix(parts, out)
    return min(status, 0)
