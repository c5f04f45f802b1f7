"""`solve_ivp` and `odeint` in compiled code.

A failed solve rejects the point there and then, so `success` is always true. Options that only help
an implicit solver, such as its Jacobian, are not needed.
"""

from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import differs_from_python, find_switches, is_known, stop_gradient
from cobnut.ode import implicit
from cobnut.ode.events import Events
from cobnut.ode.explicit import Field, Step
from cobnut.ode.marching import MAX_STEPS, March
from cobnut.ode.problem import Problem, as_state, checked_times, same_length
from cobnut.ode.sundials import fail, settings_for
from cobnut.ode.tableaus import METHODS

_ODEINT_TOLERANCE = 1.49012e-8


def _march(problem: Problem, method: str, record: Any, events: Events | None) -> March:
    march = March(problem, "RK45" if method == "LSODA" else method, record, method == "LSODA")
    switches = find_switches(problem.field, problem.start, problem.y0)
    if events is not None:
        switches = events.added_to(switches, problem.field, problem.start, problem.y0)
    if switches:
        march.across(switches, events)
    else:
        march.smoothly()
    if method != "LSODA" and march.has_given_up:
        fail("its step became too small", march.t)
    return march


def _at_times(problem: Problem, method: str, times: Any, events: Events | None = None) -> Any:
    """After an event that ends the solve, the rows are zero."""
    field, y0, start, end, settings, _ = problem
    solution, done = np.zeros((len(times), len(y0))), 0

    def implicitly(sensitivity: str) -> Any:
        if events is None:
            return implicit.solve(field, y0, None, start, times, settings, sensitivity)
        events.restart()
        return implicit.solve(field, y0, None, start, np.append(times, end), settings, sensitivity, events)[
            :-1
        ]

    def record(step: Step, until: Any, is_last: Any) -> None:
        nonlocal done
        while done < len(times) and (is_last or times[done] <= until):
            solution[done] = step.at(times[done])
            done += 1

    if method in ("BDF", "Radau"):
        return implicitly("auto")
    if not end > start:
        solution[:] = y0 + np.outer(times - start, field(start, y0))
    if _march(problem, method, record, events).has_given_up and method == "LSODA":
        solution[:] = implicitly("adjoint")
    return solution


def _at_steps(problem: Problem, method: str, events: Events | None) -> tuple[Any, Any]:
    times, states = [problem.start], [problem.y0]

    def record(step: Step, until: Any, is_last: Any) -> None:
        times.append(until)
        states.append(step.at(until))

    _march(problem, method, record, events)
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
) -> tuple[Problem, Any]:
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
    return Problem(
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
    success = True

    def __init__(self, problem: Problem, method: str, sign: Any, t_eval: Any, events: Events | None) -> None:
        self._problem, self._method, self._sign = problem, method, sign
        can_end = events is not None and events.can_end
        if t_eval is not None:
            times = checked_times(problem.start, sign * np.asarray(t_eval))[1]
            if times[-1] > problem.end:
                raise ValueError("Values in `t_eval` are not within `t_span`.")
            states = _at_times(problem, method, times, events)
            if events is not None and can_end:
                reached = np.sum(times <= events.end)
                times, states = times[:reached], states[:reached]
            self.t, self.y = sign * times, states.T
        elif method in METHODS:
            times, states = _at_steps(problem, method, events)
            self.t, self.y = sign * times, states.T
        else:
            t, y = problem.end, _at_times(problem, method, np.array([problem.end]), events)[0]
            if events is not None and can_end:
                t, y = min(t, events.end), np.where(events.has_ended, events.last_state, y)
            self.t, self.y = _LastOnly(np.asarray(sign * t)), _LastOnly(y)
        self.status = 1 * events.has_ended if events is not None and can_end else 0
        self.t_events = None if events is None else events.times()
        self.y_events = None if events is None else events.states()

    @property
    def message(self) -> str:
        if self.status:
            return "A termination event occurred."
        return "The solver successfully reached the end of the integration interval."

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def sol(self, t: Any) -> Any:
        """The dense output. Solving again takes the same steps."""
        clock = self._sign * np.ravel(t)
        order = np.argsort(clock)
        problem, times = self._problem, checked_times(self._problem.start, clock[order])[1]
        if self.t_events is not None:  # the equations may have no solution past an event
            problem = problem._replace(end=times[-1])
        states = _at_times(problem, self._method, times)[np.argsort(order)]
        return states.T if np.ndim(t) else states[0]


@substitute("scipy.integrate.solve_ivp")
def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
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
    watched = None if events is None else Events(events, extra, sign, len(problem.y0))
    return Solution(problem, name, sign, t_eval, watched)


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
    return _at_times(problem, "LSODA", checked_times(None, sign * times)[1])
