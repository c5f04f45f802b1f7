"""Adaptive explicit Runge-Kutta steps, inlined with the right-hand side.

Derivatives pass through the steps as taken, but not through the choice of their sizes. That choice
follows Hairer, Nørsett and Wanner, as SciPy's does, so the two take the same steps.

A system that starts at rest is the exception. It has no error to limit its steps, but its derivatives
do move, and steps that grew freely would make them explode. So its rate of response sets the limit.
"""

from collections.abc import Callable

import numpy as np

from cobnut.compiler.runtime.intrinsics import stop_gradient, writable_copy
from cobnut.library.signatures import Matrix, Numeric, Vector
from cobnut.ode.tableaus import Tableau

Field = Callable[[float, Vector], Vector]
_UNROLLED_STATES = 8  # up to here each stage gets its own code, and the stages stay in registers


def _size(vector: Vector, scale: Numeric) -> float:
    return np.sqrt(np.mean(np.square(stop_gradient(vector) / scale)))


class Stepper:
    """After `attempt` gives True, `at` interpolates the step, and `accept` moves to its end."""

    def __init__(
        self,
        method: Tableau,
        field: Field,
        t: float,
        y: Vector,
        rtol: float,
        atol: Numeric,
        unrolled: bool = True,
    ) -> None:
        self.method, self.field, self.rtol, self.atol = method, field, rtol, atol
        self.unrolled = unrolled and len(y) <= _UNROLLED_STATES
        self.t, self.y, self.slope = 1.0 * t, writable_copy(y), writable_copy(field(t, y))
        self.h = 0.0
        self.may_grow = True
        self.resting_step = np.inf  # the longest stable one, until the system starts to move

    def choose_first_step(self, span: float) -> None:
        scale = self.atol + self.rtol * np.abs(stop_gradient(self.y))
        size, speed = _size(self.y, scale), _size(self.slope, scale)
        probe = min(1e-6 if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, stop_gradient(span))
        ahead = self.field(stop_gradient(self.t) + probe, stop_gradient(self.y + probe * self.slope))
        pace = max(speed, _size(ahead - self.slope, scale) / probe)
        power = 1 / (self.method.error_order + 1)
        self.h = min(100 * probe, (0.01 / pace) ** power if pace > 1e-15 else max(1e-6, probe / 1000))
        if speed * stop_gradient(span) < 1:
            self.resting_step = 1 / max(self._rate_of_response(), 1e-300)

    def _rate_of_response(self) -> float:
        """The Jacobian's size along one uneven direction, which no symmetry of the system can hide."""
        y = stop_gradient(self.y)
        nudge = 1e-7 * max(np.max(np.abs(y)), 1e-3) * (0.1 + 0.618 * np.arange(1, len(y) + 1) % 1)
        rate = _size(self.field(stop_gradient(self.t), y + nudge) - self.slope, 1.0) / _size(nudge, 1.0)
        return rate if np.isfinite(rate) else 0.0

    def attempt(self, end: float, longest: float = np.inf) -> "Step":
        """Try one step towards `end`, and set the size of the next."""
        method, remaining = self.method, stop_gradient(end - self.t)
        h = min(self.h, longest, remaining)
        slopes = np.zeros((len(method.nodes), len(self.y)))
        slopes[0] = self.slope
        stages = range(1, len(slopes))
        for stage in tuple(stages) if self.unrolled else stages:
            slopes[stage] = self.field(
                self.t + method.nodes[stage] * h, self.y + h * (method.matrix[stage, :stage] @ slopes[:stage])
            )
        step = Step(method, self.t, self.y.copy(), h, slopes, h >= remaining)
        scale = self.atol + self.rtol * stop_gradient(np.maximum(np.abs(self.y), np.abs(step.y)))
        squares = [
            np.mean(np.square(h * stop_gradient(weights @ slopes) / scale)) for weights in method.errors
        ]
        square = squares[0]
        if len(squares) > 1 and square != 0:
            square = square**2 / (square + 0.01 * squares[1])
        factor = 0.9 * square ** (-0.5 / (method.error_order + 1))
        step.is_good = square < 1
        self.h = h * (min(10.0 if self.may_grow else 1.0, factor) if step.is_good else max(0.2, factor))
        self.may_grow = step.is_good
        if self.resting_step < np.inf:
            self._limit_at_rest(step, scale)
        return step

    def _limit_at_rest(self, step: "Step", scale: Numeric) -> None:
        if _size(step.y - self.y, scale) > 1:
            self.resting_step = np.inf
        else:
            # Accurate while a disturbance at the start dies away, and merely stable after that.
            accurate = self.resting_step * self.rtol ** (1 / (self.method.error_order + 1))
            self.h = min(self.h, max(accurate, 1.03 * step.h), self.resting_step)

    def is_held_at_rest(self) -> bool:
        return self.h >= self.resting_step

    def accept(self, step: "Step") -> None:
        self.t, self.y[:], self.slope[:] = self.t + step.h, step.y, step.slopes[self.method.result_stage]

    def is_stuck(self) -> bool:
        return not self.h > 1e-15 * abs(self.t)


class Step:
    def __init__(self, method: Tableau, t: float, y: Vector, h: float, slopes: Matrix, is_last: bool) -> None:
        self.method, self.start, self.y_start = method, t, y
        self.h, self.slopes, self.is_last = h, slopes, is_last
        self.y = y + h * (method.matrix[method.result_stage] @ slopes)
        self.is_good = False

    def at(self, t: float) -> Vector:
        fraction, change = (t - self.start) / self.h, 0.0
        for weights in tuple(self.method.dense.T[::-1]):
            change = fraction * (change + weights @ self.slopes)
        return self.y_start + self.h * change

    def is_held_by_stability(self) -> bool:
        """The last two stages are at one time, so they measure the fastest rate of the system."""
        matrix, slopes = self.method.matrix, stop_gradient(self.slopes)
        change = np.sum(np.square(slopes[-1] - slopes[-2]))
        return change > 2.5**2 * np.sum(np.square((matrix[-1] - matrix[-2]) @ slopes))
