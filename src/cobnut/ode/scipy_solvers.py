"""`solve_ivp` and `odeint` in compiled code.

A failed solve rejects the point there and then, so `success` is always true. Options that only help
an implicit solver, such as its Jacobian, are not needed.
"""

from typing import Any, NamedTuple

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import differs_from_python, is_known, stop_gradient, switching_times
from cobnut.ode import implicit
from cobnut.ode.explicit import Field, Stepper
from cobnut.ode.problem import as_state, checked_times, in_pieces, inside, same_length, stops_between
from cobnut.ode.sundials import Settings, fail, settings_for
from cobnut.ode.tableaus import METHODS, tableau

MAX_STEPS = 100_000
_ODEINT_TOLERANCE = 1.49012e-8
_STIFF_STEPS = 15  # held back by stability, before the steps still to go are counted
_WORTH_SWITCHING = 1000  # explicit steps cost so much less than CVODE's


class _Problem(NamedTuple):
    field: Field
    y0: Any
    start: Any
    end: Any
    settings: Settings
    first_step: Any

    def _piece(self, y0: Any, start: Any, end: Any) -> "_Problem":
        return self._replace(
            field=lambda t, y: self.field(inside(t, start, end), y), y0=y0, start=start, end=end
        )

    def explicitly(self, method: str, record: Any, watch_stiffness: bool = False) -> Any:
        """Calls `record` with each step. Gives False if it gave up on a stiff problem."""
        stepper = Stepper(
            tableau(method), self.field, self.start, self.y0, self.settings.rtol, self.settings.atol
        )
        if self.first_step:
            stepper.h = 1.0 * self.first_step
        else:
            stepper.choose_first_step(self.end - self.start)
        held, steps, stiff, finished = 0, 0, False, not self.end > self.start
        while not finished and not stiff:
            step, steps = stepper.attempt(self.end, self.settings.max_step), steps + 1
            if step.is_good:
                record(step)
                stepper.accept(step)
                finished = step.is_last
            if watch_stiffness:
                held = held + 1 if step.is_held_by_stability() | stepper.is_held_at_rest() else held
                slow = (held > _STIFF_STEPS) & (self.end - stepper.t > _WORTH_SWITCHING * stepper.h)
                stiff = (slow | stepper.is_stuck() | (steps > MAX_STEPS // 5)) & np.logical_not(finished)
            elif (steps > MAX_STEPS) | stepper.is_stuck() and not finished:
                if steps > MAX_STEPS:
                    fail(f"it needed more than {MAX_STEPS} steps", stepper.t)
                fail("its step became too small", stepper.t)
        return not stiff

    def at_times(self, method: str, times: Any) -> Any:
        if method in ("BDF", "Radau"):
            return implicit.solve(self.field, self.y0, None, self.start, times, self.settings)
        if not (switches := switching_times(self.field, self.y0)):
            return self._smoothly(method, times)

        def between(y: Any, grid: Any) -> Any:
            return self._piece(y, grid[0], grid[-1])._smoothly(method, grid[1:])

        return in_pieces(between, self.y0, self.start, times, np.array(switches))

    def _smoothly(self, method: str, times: Any) -> Any:
        solution, done = np.zeros((len(times), len(self.y0))), 0

        def record(step: Any) -> None:
            nonlocal done
            while done < len(times) and (step.is_last or times[done] <= step.start + step.h):
                solution[done] = step.at(times[done])
                done += 1

        if not self.end > self.start:
            solution[:] = self.y0 + np.outer(times - self.start, self.field(self.start, self.y0))
        if method != "LSODA":
            self.explicitly(method, record)
        elif not self.explicitly("RK45", record, watch_stiffness=True):
            solution[:] = implicit.solve(
                self.field, self.y0, None, self.start, times, self.settings, "adjoint"
            )
        return solution

    def at_steps(self, method: str) -> tuple[Any, Any]:
        times, states = [self.start], [self.y0]

        def solve(piece: _Problem) -> None:
            def record(step: Any) -> None:
                times.append(piece.end if step.is_last else step.start + step.h)
                states.append(step.at(times[-1]))

            piece.explicitly(method, record)

        if switches := switching_times(self.field, self.y0):
            for stop in stops_between(self.start, self.end, np.array(switches)):
                solve(self._piece(states[-1].copy(), times[-1], stop))
        else:
            solve(self)
        return np.array(times), np.array(states)


def _direction(start: Any, end: Any) -> Any:
    return 1.0 if stop_gradient(end) >= stop_gradient(start) else -1.0


def _problem(
    field: Field,
    y0: Any,
    start: Any,
    end: Any,
    rtol: Any,
    atol: Any,
    max_step: Any,
    first_step: Any,
    band: Any,
) -> tuple[_Problem, Any]:
    """The problem on a clock that runs forwards, and the sign that turns times into that clock's."""
    if not is_known((rtol, atol, max_step, first_step)):
        raise CompileError("A solver's tolerances and step limits must not depend on parameters.")
    differs_from_python(10 * (np.max(rtol) + np.max(atol)) ** 0.5)
    y0, sign = as_state(y0), _direction(start, end)
    band = None if band == (None, None) else (band[0] or 0, band[1] or 0)
    settings = settings_for(
        len(y0), max(np.min(rtol), 2.3e-14), np.maximum(atol, 1e-300), MAX_STEPS // 5, "bdf", band, max_step
    )
    start, (end,) = checked_times(sign * start, [sign * end])
    return _Problem(
        lambda t, y: sign * same_length(field(sign * t, y.copy()), y0), y0, start, end, settings, first_step
    ), sign


class _LastOnly:
    """Stands for values at an implicit solver's own steps, of which only the last is the same here."""

    def __init__(self, last: Any) -> None:
        self.last = last

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) <= np.ndim(self.last) and parts[0] is not Ellipsis:
            return _LastOnly(self.last[parts])
        if not isinstance(parts[-1], int) or parts[-1] != -1:
            raise CompileError(
                "Without `t_eval`, only the last time of this solver's result can be used.", "Pass `t_eval=`."
            )
        return self.last[parts[:-1]]


class Solution:
    success, status, message = True, 0, "The solver successfully reached the end of the integration interval."

    def __init__(self, problem: _Problem, method: str, sign: Any, t_eval: Any) -> None:
        self._problem, self._method, self._sign = problem, method, sign
        if t_eval is not None:
            times = checked_times(problem.start, sign * np.asarray(t_eval))[1]
            if times[-1] > problem.end:
                raise ValueError("Values in `t_eval` are not within `t_span`.")
            self.t, self.y = sign * times, problem.at_times(method, times).T
        elif method in METHODS:
            times, states = problem.at_steps(method)
            self.t, self.y = sign * times, states.T
        else:
            self.t, self.y = (
                _LastOnly(np.asarray(sign * problem.end)),
                _LastOnly(problem.at_times(method, np.array([problem.end]))[0]),
            )

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def sol(self, t: Any) -> Any:
        """The dense output. Solving again takes the same steps."""
        clock = self._sign * np.ravel(t)
        order = np.argsort(clock)
        states = self._problem.at_times(self._method, checked_times(self._problem.start, clock[order])[1])[
            np.argsort(order)
        ]
        return states.T if np.ndim(t) else states[0]


@substitute("scipy.integrate.solve_ivp")
def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: None = None,
    vectorized: bool = False,
    args: Any = None,
    *,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: float = np.inf,
    first_step: Any = None,
    jac: Any = None,
    jac_sparsity: Any = None,
    lband: Any = None,
    uband: Any = None,
) -> Solution:
    name, extra = getattr(method, "__name__", method), () if args is None else tuple(args)
    if events is not None:
        raise CompileError(
            "`solve_ivp` cannot be compiled with `events`.", "Split the solve at the times of the events."
        )
    if name not in (*METHODS, "BDF", "Radau", "LSODA"):
        raise ValueError(f"`method` must be one of RK23, RK45, DOP853, BDF, Radau and LSODA, not {name!r}")
    problem, sign = _problem(
        lambda t, y: fun(t, y[:, None] if vectorized else y, *extra),
        y0,
        t_span[0],
        t_span[1],
        rtol,
        atol,
        max_step,
        first_step,
        (lband, uband),
    )
    return Solution(problem, name, sign, t_eval)


@substitute("scipy.integrate.odeint")
def _odeint(
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    *,
    col_deriv: Any = 0,
    ml: Any = None,
    mu: Any = None,
    rtol: Any = None,
    atol: Any = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    mxstep: int = 0,
    printmessg: Any = 0,
    tfirst: bool = False,
) -> Any:
    times = np.array(t, dtype=float, ndmin=1)
    rtol, atol = [_ODEINT_TOLERANCE if given is None else given for given in (rtol, atol)]

    def field(t: Any, y: Any) -> Any:
        return func(t, y, *args) if tfirst else func(y, t, *args)

    problem, sign = _problem(field, y0, times[0], times[-1], rtol, atol, hmax or np.inf, abs(h0), (ml, mu))
    return problem.at_times("LSODA", checked_times(None, sign * times)[1])
