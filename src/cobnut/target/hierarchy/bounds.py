"""Bounded effects that move on the user's scale, in the compiled subset.

The transform of a bounded effect bends what is linear on that scale, as a random walk is. A straightened
effect moves by its offset times the transform's slope at ū, and meets its bounds as walls.

Where such effects reach a bound all together, as a series does when its level is uncertain, the direction in
which they do so is squeezed: its standard normal is mapped onto the range that keeps them all inside.
"""

import math
from typing import NamedTuple

import numpy as np

from cobnut.target.hierarchy.cholesky import Pattern

_LOGISTIC = 1.7  # expit(1.7 t) is near the normal's distribution function
_RIGHT, _SHIFT, _SCRATCH = range(3)  # the rows of a squeeze's vectors
_LOW, _HIGH, _AT, _MOVED = range(4)  # its numbers


class Straightened(NamedTuple):
    effects: np.ndarray  # numbers in the factor's order
    nearness: np.ndarray  # for each, one over the offset that takes it to its lower bound, and to its upper
    is_squeezed: int

    def _margins(self, k: int, offsets: np.ndarray) -> tuple[float, float]:
        """The distance from each bound, as a share of that at ū."""
        offset = offsets[self.effects[k]]
        return 1.0 + self.nearness[k, 0] * offset, 1.0 - self.nearness[k, 1] * offset

    def bend(self, offsets: np.ndarray, bent: np.ndarray) -> float:
        """To offsets in the transform's coordinates. Gives the log Jacobian, or -inf beyond a bound."""
        total = 0.0
        for k in range(len(self.effects)):
            below, above = self._margins(k, offsets)
            if not min(below, above) > 0:
                return -math.inf
            bent[self.effects[k]] = math.log(below / above)
            total -= math.log(below * above)
        return total

    def unbend(self, offsets: np.ndarray) -> None:
        for k in range(len(self.effects)):
            growth = math.expm1(offsets[self.effects[k]])
            offsets[self.effects[k]] = growth / (1.0 + self.nearness[k, 1] * growth)

    def pull_back(self, offsets: np.ndarray, adjoints: np.ndarray) -> None:
        for k in range(len(self.effects)):
            below, above = self._margins(k, offsets)
            by_jacobian = self.nearness[k, 1] * below - self.nearness[k, 0] * above
            adjoints[self.effects[k]] = (adjoints[self.effects[k]] + by_jacobian) / (below * above)


def _share(t: float) -> float:
    return float(1.0 / (1.0 + np.exp(-_LOGISTIC * t)))


class Squeeze(NamedTuple):
    """One thread's memory. The direction is a unit vector in z, and L⁻ᵀ times that in the offsets."""

    vectors: np.ndarray
    numbers: np.ndarray
    nearest: np.ndarray  # the effect that ends the range, at each end

    @staticmethod
    def new(n: int) -> "Squeeze":
        return Squeeze(np.zeros((3, n)), np.zeros(4), np.zeros(2, np.int64))

    def _aim(self, bounded: Straightened, pattern: Pattern, factor: np.ndarray) -> None:
        right, shift = self.vectors[_RIGHT], self.vectors[_SHIFT]
        right[:] = 0.0
        for k in range(len(bounded.effects)):
            right[bounded.effects[k]] = 1.0
        pattern.solve(factor, right)
        length = math.sqrt(right @ right)
        for i in range(len(right)):
            right[i] = shift[i] = right[i] / length
        pattern.solve_transposed(factor, shift)

    def _find_range(self, bounded: Straightened, offsets: np.ndarray, at: float) -> None:
        """Of the coordinate along the direction, which is `at` for these offsets."""
        low, high = -math.inf, math.inf
        for k in range(len(bounded.effects)):
            i = bounded.effects[k]
            one = (-1.0 / bounded.nearness[k, 0] - offsets[i]) / self.vectors[_SHIFT, i]
            other = (1.0 / bounded.nearness[k, 1] - offsets[i]) / self.vectors[_SHIFT, i]
            if min(one, other) > low:
                low, self.nearest[0] = min(one, other), i
            if max(one, other) < high:
                high, self.nearest[1] = max(one, other), i
        self.numbers[_LOW], self.numbers[_HIGH] = at + low, at + high

    def _shares(self) -> tuple[float, float, float]:
        """Of the whole line: the range, what lies below the moved point, and what lies above it."""
        low, high, at = self.numbers[_LOW], self.numbers[_HIGH], self.numbers[_AT]
        width = _share(high) * _share(-low) - _share(low) * _share(-high)
        return width, _share(low) + _share(at) * width, _share(-high) + _share(-at) * width

    def apply(
        self, bounded: Straightened, pattern: Pattern, factor: np.ndarray, z: np.ndarray, offsets: np.ndarray
    ) -> float:
        """Move the offsets that z gave. Gives the log Jacobian, or -inf if no move brings them all inside."""
        self._aim(bounded, pattern, factor)
        self.numbers[_AT] = at = self.vectors[_RIGHT] @ z
        self._find_range(bounded, offsets, at)
        width, below, above = self._shares()
        self.numbers[_MOVED] = moved = math.log(below / above) / _LOGISTIC - at if width > 0 else 0.0
        for i in range(len(offsets)):
            offsets[i] += moved * self.vectors[_SHIFT, i]
        return math.log(width * _share(at) * _share(-at) / (below * above)) if width > 0 else -math.inf

    def undo(
        self, bounded: Straightened, pattern: Pattern, factor: np.ndarray, z: np.ndarray, offsets: np.ndarray
    ) -> None:
        """z would give these offsets if there were no squeeze, and becomes what does."""
        self._aim(bounded, pattern, factor)
        at = self.vectors[_RIGHT] @ z
        self._find_range(bounded, offsets, at)
        below, above = _share(at) - _share(self.numbers[_LOW]), _share(-at) - _share(-self.numbers[_HIGH])
        moved = math.log(below / above) / _LOGISTIC - at
        for i in range(len(z)):
            z[i] += moved * self.vectors[_RIGHT, i]

    def pull_back(
        self,
        pattern: Pattern,
        factor: np.ndarray,
        factor_adjoints: np.ndarray,
        z: np.ndarray,
        offsets: np.ndarray,
        adjoints: np.ndarray,
    ) -> None:
        """Take the offsets and their adjoints back to before the move. z becomes its own further adjoint."""
        right, shift, pull = self.vectors[_RIGHT], self.vectors[_SHIFT], self.vectors[_SCRATCH]
        at, moved, (width, below, above) = self.numbers[_AT], self.numbers[_MOVED], self._shares()
        by_move = adjoints[: len(shift)] @ shift
        by_below = (by_move / _LOGISTIC - above + below) / (below * above)
        by_at = _LOGISTIC * (by_below * width * _share(at) * _share(-at) + 1.0 - 2.0 * _share(at)) - by_move
        for i in range(len(shift)):
            offsets[i] -= moved * shift[i]
            pull[i] = moved * adjoints[i]
        for side in range(2):
            end, sign, i = self.numbers[_LOW + side], 2.0 * side - 1.0, self.nearest[side]
            if abs(end) < math.inf:
                by_end = (
                    _LOGISTIC * _share(end) * _share(-end) * (by_below * _share(sign * at) + sign / width)
                )
                by_at += by_end
                adjoints[i] -= by_end / shift[i]
                pull[i] -= by_end * (end - at) / shift[i]
        pattern.solve(factor, pull)
        pattern.subtract_outer(factor_adjoints, shift, pull)
        for i in range(len(shift)):
            pull[i], z[i] = pull[i] + by_at * z[i], by_at * right[i]
        along = pull @ right
        for i in range(len(shift)):
            pull[i] -= along * right[i]
        pattern.solve_transposed(factor, pull)
        pattern.subtract_outer(factor_adjoints, pull, right)
