"""Derivatives of an implicit solve, forward and adjoint, for ODEs and DAEs alike.

The solution is recorded a window of steps at a time, as the solver's own polynomials. Along each
window a linear ODE in `z` is solved: forwards for the sensitivities, or backwards for the adjoint,
which keeps one checkpoint for each window and records it again on the way back.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cobnut.compiler.runtime.intrinsics import with_memory
from cobnut.library.signatures import LinearMap, Matrix, Vector
from cobnut.ode.explicit import Stepper
from cobnut.ode.sundials import ADAMS, BDF, MEMORY_WORDS, Settings, Solver, is_at, release, require_steps_left
from cobnut.ode.systems import Equations, Linearised
from cobnut.ode.tableaus import tableau

_FACTORIALS = np.cumprod(np.arange(13.0).clip(1))


class ForwardSweep(NamedTuple):
    """Along several directions, each a change of y0, of the parameters and of the start."""

    z: np.ndarray  # the changes of y0, one direction after another
    atol: np.ndarray
    dp: np.ndarray
    dstart: np.ndarray
    changes: np.ndarray  # out: time x direction x state
    rates: np.ndarray  # out: time x state

    @property
    def sign(self) -> int:
        return 1

    @property
    def copies(self) -> int:
        return len(self.dp)

    def _rows(self, z: Vector) -> Matrix:
        return z.reshape(self.copies, self.rates.shape[1])

    def rate(self, system: Linearised, z: Vector) -> Vector:
        result = np.empty(len(z))
        for k in range(self.copies):
            self._rows(result)[k] = system.rate(self._rows(z)[k], self.dp[k])
        return result

    def jacobian(self, system: Linearised) -> LinearMap:
        return lambda v: system.rate(v, system.no_dp)

    def observe(self, row: int, system: Linearised) -> None:
        """Meet a row of the times. The row before the first is the start."""
        rows, rate = self._rows(self.z), system.exact_rate()
        if row < 0:
            rows -= np.outer(self.dstart, rate)
        else:
            self.rates[row] = rate
            for k in range(self.copies):
                self.changes[row, k] = system.state(rows[k], self.dp[k])


class AdjointSweep(NamedTuple):
    z: np.ndarray  # the cotangent of the state, then the total so far for the parameters
    atol: np.ndarray
    cotangents: np.ndarray  # time x state
    by_times: np.ndarray  # out

    @property
    def sign(self) -> int:
        return -1

    @property
    def copies(self) -> int:
        return 1

    def rate(self, system: Linearised, z: Vector) -> Vector:
        return system.pull_rate(z[: self.cotangents.shape[1]])

    def jacobian(self, system: Linearised) -> LinearMap:
        return system.pull_rate

    def observe(self, row: int, system: Linearised) -> None:
        rate = system.exact_rate()
        if row < 0:
            self.by_times[0] = -self.z[: len(rate)] @ rate
        else:
            self.z[:] += system.pull_state(self.cotangents[row])
            self.by_times[row + 1] = self.cotangents[row] @ rate


Sweep = ForwardSweep | AdjointSweep


class _Window:
    """From a checkpoint, which is t, y and yp in one vector."""

    def __init__(
        self, equations: Equations, solver: Solver, checkpoint: Vector, end: float, most_steps: int
    ) -> None:
        n, powers = solver.n, 13 if solver.settings.method == ADAMS else 6
        self.equations, self.start = equations, checkpoint[0]
        self.noise = 10 * np.max(solver.settings.atol)
        first = np.zeros((powers, n))
        first[0], first[1] = checkpoint[1 : n + 1], checkpoint[n + 1 :]
        solver.restart(self.start, first[0], first[1])
        self.knots, self.series = [self.start], [first]
        while not is_at(solver.t, end) and len(self.knots) <= most_steps:
            solver.step(end)
            series = np.zeros((powers, n))
            for k in range(solver.last_order() + 1):
                series[k] = solver.derivative(solver.t, k) / _FACTORIALS[k]
            self.knots.append(solver.t)
            self.series.append(series)
        self.end = end if is_at(solver.t, end) else solver.t

    def linearised(self, t: float) -> Linearised:
        step, last = 0, len(self.knots) - 1
        while step < last:
            middle = (step + last) // 2
            step, last = (step, middle) if t <= self.knots[middle] else (middle + 1, last)
        series, offset = self.series[step], t - self.knots[step]
        y, yp = np.empty(series.shape[1]), np.empty(series.shape[1])
        for i in range(len(y)):
            value = slope = 0.0
            for power in range(len(series) - 1, -1, -1):
                value, slope = value * offset + series[power, i], slope * offset + value
            # Rounding must not make a state negative between two steps where it is not: sqrt(y) would fail.
            if -self.noise < value < 0 and min(series[0, i], self.series[max(step - 1, 0)][0, i]) >= 0:
                value = -value
            y[i], yp[i] = value, slope
        return self.equations.linearised(t, y, yp)


def _cross(
    sweep: Sweep, window: _Window, times: Vector, rows: tuple[Any, Any], memory: Vector, settings: Settings
) -> None:
    """Explicit steps cost less and restart for free, so they go first, until they prove to be many."""
    n, sign, z = len(window.equations.y0), sweep.sign, sweep.z

    def field(clock: float, state: Vector, unused: object = None) -> Vector:
        return sweep.rate(window.linearised(sign * clock), state)

    def jacobian(clock: float, *unused: object) -> LinearMap:
        return sweep.jacobian(window.linearised(sign * clock))

    below, above = (n, n) if window.equations.is_ida else (settings.below, settings.above)[::sign]
    linear = settings._replace(atol=sweep.atol, method=BDF, below=below, above=above)
    solver = Solver(memory, False, len(z), field, jacobian, linear, n, sweep.copies)
    clock, last = (window.start, window.end) if sign > 0 else (-window.end, -window.start)
    count, steps = rows[1] - rows[0], 0
    allowance, h = 2 * len(window.knots) + 4 * count + 40, (last - clock) / len(window.knots)
    for k in range(count + 1):
        row = rows[0] + k if sign > 0 else rows[1] - 1 - k
        stop = sign * times[row] if k < count else last
        if allowance > 0 and not is_at(clock, stop):
            stepper = Stepper(tableau("RK45"), field, clock, z, settings.rtol, sweep.atol, unrolled=False)
            stepper.h = h
            while allowance > 0 and not is_at(stepper.t, stop):
                step, allowance = stepper.attempt(stop, settings.max_step), allowance - 1
                h = max(h, stepper.h) if step.is_last and step.is_good else stepper.h
                if step.is_good:
                    stepper.accept(step)
            clock, z[:] = stepper.t, stepper.y
        if not is_at(clock, stop):
            solver.restart(clock, z, z)
            while not is_at(solver.t, stop):
                solver.step(stop)
                steps += 1
                require_steps_left(steps // 10 - 10 * k, settings, sign * solver.t)
            z[:] = solver.derivative(solver.t, 0)
        clock = stop
        if k < count:
            sweep.observe(row - 1, window.linearised(times[row]))


def run(sweep: Sweep, equations: Equations, times: Vector, settings: Settings) -> None:
    def with_both(memory: Vector, linear_memory: Vector) -> None:
        solver = equations.solver(memory, settings)
        checkpoints = [np.concatenate([times[:1], *equations.begin(settings)])]
        current, first_visit = 0, True
        while current >= 0:
            end = times[-1] if first_visit else checkpoints[current + 1][0]
            most_steps = settings.window if first_visit else 2 * settings.max_steps
            window = _Window(equations, solver, checkpoints[current], end, most_steps)
            require_steps_left(current * settings.window // 4, settings, window.end)
            if first_visit and window.end < times[-1]:
                checkpoints.append(np.concatenate([[window.end], window.series[-1][0], window.series[-1][1]]))
            else:
                first_visit = False
            if sweep.sign > 0 or not first_visit:
                rows = np.sum(times <= window.start) if current else 0, np.sum(times <= window.end)
                _cross(sweep, window, times, rows, linear_memory, settings)
            current = current + 1 if first_visit else current - 1 if sweep.sign < 0 else -1

    with_memory(
        MEMORY_WORDS, release, lambda first: with_memory(MEMORY_WORDS, release, partial(with_both, first))
    )
