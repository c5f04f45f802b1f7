"""Many short climbs by L-BFGS in one native call. A climb stops as soon as it nears a peak that is known."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from cobnut.compiler.runtime.intrinsics import call_native
from cobnut.compiler.runtime.kernel import unchecked_kernel
from cobnut.support.circles import offset
from cobnut.target.evaluator import Gradients

FAILED, NOT_TRIED = -1, -2
_MEMORY = 8
_NEAR = 0.3  # widths, in every coordinate
_LEAST_GAIN = 1e-4
_CLEAR_GAIN = 1e-2
_MOST_RETREATS = 12
_WORK_IN_A_TURN = 100_000_000
_EVALUATIONS, _EVALUATIONS_PER_COORDINATE = 60, 12  # for one climb


class Shape(Protocol):
    """A guess at the covariance around a peak, as a tuple of arrays."""

    def times_covariance(self, vector: np.ndarray, out: np.ndarray) -> None: ...


class Widths(NamedTuple):
    """The `Shape` that has no correlations."""

    widths: np.ndarray

    def times_covariance(self, vector: np.ndarray, out: np.ndarray) -> None:
        out[:] = self.widths * self.widths * vector


class Terrain(NamedTuple):
    """For each coordinate: a peak's rough sd, the longest step, and the period or zero."""

    widths: np.ndarray
    strides: np.ndarray
    periods: np.ndarray


class Climbs(NamedTuple):
    """Each row of `points` is a start, and then where its climb ended.

    `ends` has the row of the first climb to reach the same peak, or FAILED, or NOT_TRIED.
    """

    points: np.ndarray
    heights: np.ndarray
    ends: np.ndarray

    @classmethod
    def starting_at(cls, starts: np.ndarray) -> "Climbs":
        return cls(
            np.array(starts, order="C"), np.full(len(starts), -np.inf), np.full(len(starts), NOT_TRIED)
        )

    @property
    def peaks(self) -> np.ndarray:
        """The rows that found something new."""
        return np.flatnonzero(self.ends == np.arange(len(self.ends)))

    def followed_by(self, starts: np.ndarray) -> "Climbs":
        return Climbs(*map(np.concatenate, zip(self, Climbs.starting_at(starts), strict=True)))

    def run(self, program: Gradients, shape: Shape, terrain: Terrain, budget: int) -> int:
        """Climb from the starts not yet tried, within `budget` gradients. Returns how many were used."""
        entry, status = program.entry("gradient"), np.zeros(1, np.int64)
        used, workspace, turn = 0, entry.workspace(), 1 + _WORK_IN_A_TURN // (program.cost + 1)
        while used < budget and (self.ends == NOT_TRIED).any():
            used += _climb_all(
                self, (entry.address, workspace.address), shape, terrain, (budget - used, turn), status
            )
            # An error only ends its climb: the user's own checks may object to points that they never chose.
            if status[0] < 0 and not isinstance(error := entry.error(status[0], workspace), Exception):
                raise error
        return used


def lowest_that_matters(highest: float, dim: int) -> float:
    """A peak below this would need a volume far beyond belief to hold any mass."""
    return highest - 15 - 2.3 * dim


@unchecked_kernel
def _climb_all(
    climbs: Climbs,
    density: tuple[int, int],
    shape: Shape,
    terrain: Terrain,
    limits: tuple[int, int],
    status: np.ndarray,
) -> int:
    """Returns after an error, which is left in `status`, or after a turn's gradients, to hear Ctrl-C."""
    dim, (budget, turn) = climbs.points.shape[1], limits
    climber = _Climber(density[0], density[1], shape, terrain, dim)
    used = status[0] = 0
    for row in range(len(climbs.ends)):
        if climbs.ends[row] == NOT_TRIED and used < min(budget, turn) and status[0] >= 0:
            most = min(budget - used, _EVALUATIONS + _EVALUATIONS_PER_COORDINATE * dim)
            count, status[0] = climber.climb(climbs, row, most)
            used += count
    return used


class _Climber:
    def __init__(self, address: int, workspace: int, shape: Shape, terrain: Terrain, dim: int) -> None:
        self.address, self.workspace, self.shape, self.terrain = address, workspace, shape, terrain
        self.dim = dim
        self.steps, self.changes = np.empty((_MEMORY, dim)), np.empty((_MEMORY, dim))
        # The gradient and its changes times the shape, which is then applied only once for each step.
        self.shaped, self.shaped_changes = np.empty(dim), np.empty((_MEMORY, dim))
        self.weights, self.curvatures = np.empty(_MEMORY), np.empty(_MEMORY)
        self.weights[0] = self.curvatures[0] = dim  # arrays of constants would make the loops be traced again
        self.out, self.trial, self.gradient = np.empty(1 + dim), np.empty(dim), np.empty(dim)
        self.step, self.spare = np.zeros(dim), np.empty(dim)

    def climb(self, climbs: Climbs, row: int, most: int) -> tuple[int, int]:
        """Returns the gradients used, and the last status."""
        x, out, step, gradient = climbs.points[row], self.out, self.step, self.gradient
        step[:] = 0.0
        height, restarted_at, slope, length, stretch = -math.inf, -math.inf, 0.0, 1.0, 1.0
        used = status = remembered = retreats = calm = 0
        end = NOT_TRIED
        while end == NOT_TRIED:
            for i in range(self.dim):
                self.trial[i] = x[i] + length * step[i]
            status = call_native(self.address, self.trial, out, self.workspace)
            value = out[0] if status == 0 and math.isfinite(np.sum(out)) else -math.inf
            if value > height + 1e-3 * length * slope:
                self.shape.times_covariance(out[1:], self.spare)
                if used > 0:
                    remembered, stretch = self._learn(remembered, stretch, length)
                height, retreats, promise = value, 0, 0.0
                for i in range(self.dim):
                    x[i], gradient[i], self.shaped[i] = self.trial[i], out[1 + i], self.spare[i]
                    promise += gradient[i] * self.spare[i]
                # Curvature learnt on a far cliff can freeze a direction, so a calm slope starts afresh.
                if calm > 0 and height > restarted_at + _CLEAR_GAIN and promise > _CLEAR_GAIN:
                    remembered, stretch, restarted_at = 0, 1.0, height
                slope, length = self._aim(remembered, stretch)
                # One small step may only mean that the guess at the curvature is far too high.
                calm = calm + 1 if slope < _LEAST_GAIN and remembered > 0 else 0
                end = self._known_peak(climbs, row)
            else:
                # To the top of the parabola through what is known, but neither too little nor too far.
                share = 0.5 * length * slope / (length * slope + height - value) if height > value else 0.5
                length, retreats = length * min(max(share, 0.1), 0.5), retreats + 1
            if status < 0 or height == -math.inf:
                end = FAILED
            elif end == NOT_TRIED and (
                calm > 1 or slope == 0 or retreats > _MOST_RETREATS or used + 1 >= most
            ):
                end = row
            used += int(end == NOT_TRIED)  # a plain counter would make the compiler trace the loop twice
        climbs.heights[row], climbs.ends[row] = height, end
        return used + 1, status

    def _learn(self, remembered: int, stretch: float, length: float) -> tuple[int, float]:
        """Remember the step just made. Where the density curves upwards, start afresh with longer ones."""
        slot, curvature, size = remembered % _MEMORY, 0.0, 0.0
        for i in range(self.dim):
            self.steps[slot, i] = step = length * self.step[i]
            self.changes[slot, i] = change = self.gradient[i] - self.out[1 + i]
            self.shaped_changes[slot, i] = shaped = self.shaped[i] - self.spare[i]
            curvature, size = curvature + step * change, size + shaped * change
        self.curvatures[slot] = curvature
        is_concave = curvature > 0 and size > 0
        return remembered + 1 if is_concave else 0, curvature / size if is_concave else 4 * length * stretch

    def _aim(self, remembered: int, stretch: float) -> tuple[float, float]:
        """Set the step. Returns the slope along it, and the share of it to try."""
        step, spare, count = self.step, self.spare, min(remembered, _MEMORY)
        for i in range(self.dim):
            spare[i], step[i] = self.gradient[i], stretch * self.shaped[i]
        for age in range(count):
            slot = (remembered - 1 - age) % _MEMORY
            self.weights[slot] = weight = self._along(self.steps, slot, spare)
            for i in range(self.dim):
                spare[i] -= weight * self.changes[slot, i]
                step[i] -= weight * stretch * self.shaped_changes[slot, i]
        for k in range(count):
            slot = (remembered - count + k) % _MEMORY
            weight = self.weights[slot] - self._along(self.changes, slot, step)
            for i in range(self.dim):
                step[i] += weight * self.steps[slot, i]
        slope, strides = 0.0, 1.0
        for i in range(self.dim):
            slope, strides = (
                slope + step[i] * self.gradient[i],
                max(strides, abs(step[i]) / self.terrain.strides[i]),
            )
        return slope, 1 / strides

    def _along(self, rows: np.ndarray, slot: int, vector: np.ndarray) -> float:
        total = 0.0
        for i in range(self.dim):
            total += rows[slot, i] * vector[i]
        return float(total / self.curvatures[slot])

    def _known_peak(self, climbs: Climbs, row: int) -> int:
        found = NOT_TRIED
        for other in range(row):
            if climbs.ends[other] == other:
                i = 0
                while i < self.dim and self._is_near(climbs.points[row, i] - climbs.points[other, i], i):
                    i += 1
                found = other if i == self.dim else found
        return found

    def _is_near(self, difference: float, i: int) -> bool:
        return bool(abs(offset(difference, self.terrain.periods[i])) < _NEAR * self.terrain.widths[i])
