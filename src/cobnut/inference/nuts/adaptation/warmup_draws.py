"""What a chain remembers of its warm-up draws and their gradients."""

import math
from typing import NamedTuple

import numpy as np

from cobnut.inference.nuts.integrator import GRADIENT, POSITION

_MEAN, _VARIANCE, _GRADIENT_MEAN, _GRADIENT_VARIANCE = range(4)
SMALLEST_SCALE, LARGEST_SCALE = 1e-20, 1e20


class WarmupDraws(NamedTuple):
    """Running moments of the current window, and its latest draws if correlations may be wanted."""

    seen: np.ndarray  # one integer
    moments: np.ndarray
    recent: np.ndarray  # a ring of points, without their forces

    def add(self, point: np.ndarray, least_weight: float) -> None:
        """Welford's update. With a least weight for the new draw, old ones are forgotten gradually."""
        moments, capacity = self.moments, len(self.recent)
        if capacity:
            self.recent[self.seen[0] % capacity] = point[:2, : self.recent.shape[2]]
        self.seen[0] += 1
        weight = max(1 / self.seen[0], least_weight)
        for i in range(moments.shape[1]):
            _update(moments, _MEAN, i, point[POSITION, 1 + i], weight)
            _update(moments, _GRADIENT_MEAN, i, point[GRADIENT, 1 + i], weight)

    def fit_scale(self, scale: np.ndarray) -> None:
        """The diagonal metric of least Fisher divergence, where the draws have varied enough to tell."""
        for i in range(len(scale)):
            spread, gradient_spread = self.moments[_VARIANCE, i], self.moments[_GRADIENT_VARIANCE, i]
            if 0 < spread < math.inf and 0 < gradient_spread < math.inf:
                fitted = math.sqrt(math.sqrt(spread) / math.sqrt(gradient_spread))
                scale[i] = min(max(fitted, SMALLEST_SCALE), LARGEST_SCALE)

    def variance(self) -> np.ndarray:
        return np.asarray(self.moments[_VARIANCE] * self.seen[0] / (self.seen[0] - 1))

    def latest(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `n` of the last log densities, oldest first; and (2, n, dim) positions and gradients."""
        count, capacity = int(self.seen[0]), len(self.recent)
        rows = self.recent.take(np.arange(count - min(n, count, capacity), count), axis=0, mode="wrap")
        return rows[:, GRADIENT, 0], rows[:, :, 1:].swapaxes(0, 1)

    def forget(self) -> None:
        self.seen[0] = 0
        self.moments[:] = 0


def no_draws(dim: int, capacity: int) -> WarmupDraws:
    return WarmupDraws(np.zeros(1, dtype=np.int64), np.zeros((4, dim)), np.zeros((capacity, 2, 1 + dim)))


def _update(moments: np.ndarray, row: int, i: int, value: float, weight: float) -> None:
    change = value - moments[row, i]
    moments[row, i] += weight * change
    moments[row + 1, i] = (1 - weight) * (moments[row + 1, i] + weight * change * change)
