"""Solving a problem by one of SciPy's methods, and the result of `solve_ivp`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.runtime.intrinsics import find_switches, fingerprint, writable_copy
from cobnut.library.scipy.outcomes import Attempt, shaken
from cobnut.library.signatures import Matrix, Numeric, Vector
from cobnut.ode import implicit
from cobnut.ode.events import Events
from cobnut.ode.explicit import Step
from cobnut.ode.marching import March, Recorder
from cobnut.ode.problem import Problem, checked_times, solver_error
from cobnut.ode.sundials import fail
from cobnut.ode.tableaus import METHODS


def _march(problem: Problem, method: str, record: Recorder, events: Events | None) -> March:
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


def at_times(problem: Problem, method: str, times: Vector, events: Events | None = None) -> Matrix:
    """After an event that ends the solve, the rows are zero."""
    field, y0, start, end, settings, _ = problem
    solution, done = writable_copy(np.zeros((len(times), len(y0)))), 0

    def implicitly(sensitivity: str) -> Matrix:
        if events is not None:
            events.restart()
        grid = np.append(times, max(end, times[-1]))  # SciPy goes on to the end, where it may yet fail
        return implicit.solve(field, y0, None, start, grid, settings, sensitivity, events)[:-1]

    def record(step: Step, until: float, is_last: bool) -> None:
        nonlocal done
        while done < len(times) and (is_last or times[done] <= until):
            solution[done] = step.at(times[done])
            done += 1

    if method in ("BDF", "Radau"):
        return implicitly("auto")
    if not end > start:
        solution[:] = y0 + np.outer(times - start, field(start, y0))
    march = _march(problem, method, record, events)
    if method == "LSODA" and march.has_given_up:
        solution[:] = implicitly("adjoint")
    return shaken(solution, lambda: solver_error(solution, settings, march.shortest))


def _at_steps(problem: Problem, method: str, events: Events | None) -> tuple[Vector, Matrix]:
    times, states = [problem.start], [problem.y0]

    def record(step: Step, until: float, is_last: bool) -> None:
        times.append(until)
        states.append(step.at(until))

    march, path = _march(problem, method, record, events), np.array(states)
    return np.array(times), shaken(path, lambda: solver_error(path, problem.settings, march.shortest))


class _LastOnly(StandIn):
    """Stands for values at an implicit solver's own steps, of which only the last is the same here."""

    def __init__(self, last: Vector) -> None:
        self.last = last

    def __getitem__(self, key: int | slice | tuple[Any, ...]) -> "Numeric | _LastOnly":
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) <= np.ndim(self.last) and parts[0] is not Ellipsis:
            return _LastOnly(self.last[parts])
        if not isinstance(parts[-1], int) or parts[-1] != -1:
            raise CompileError(
                "Without `t_eval`, only the last time of this solver's result can be used.", "Pass `t_eval=`."
            )
        return self.last[parts[:-1]]


def _path(
    problem: Problem, method: str, times: Vector | None, events: Events | None
) -> tuple[Vector, Matrix]:
    """The times and the states. With an implicit method and no `times`, those are only the last."""
    can_end = events is not None and events.can_end
    if times is not None:
        states = at_times(problem, method, times, events)
        reached = np.sum(times <= events.end) if events is not None and can_end else len(times)
        return times[:reached], states[:reached]
    if method in METHODS:
        return _at_steps(problem, method, events)
    t, y = problem.end, at_times(problem, method, np.array([problem.end]), events)[0]
    if events is not None and can_end:
        t, y = min(t, events.end), np.where(events.has_ended, events.last_state, y)
    return np.asarray(t), y


class Solution(StandIn):
    """`sign` turns the problem's clock into the user's time."""

    def __init__(
        self,
        problem: Problem,
        method: str,
        sign: float,
        times: Vector | None,
        new_events: Callable[[], Events | None],
    ) -> None:
        self._attempt = attempt = Attempt(lambda: np.sum(_path(problem, method, times, new_events())[1]))
        if attempt.is_tried:  # a solve that would fail is cut down to nothing
            problem = problem._replace(end=problem.end if attempt.can_run else problem.start)
            times = None if times is None else np.where(attempt.can_run, times, problem.start)
        self._problem, self._method, self._sign, events = problem, method, sign, new_events()
        self._solved = fingerprint(problem.field)
        t, y = _path(problem, method, times, events)
        t, y = attempt.unless_failed(sign * t), attempt.unless_failed(y.T)
        self.t: Any = t if np.ndim(t) else _LastOnly(np.asarray(t))
        self.y: Any = y if np.ndim(t) else _LastOnly(y)
        self._has_ended = events is not None and events.can_end and events.has_ended
        self.t_events = None if events is None else events.times()
        self.y_events = None if events is None else events.states()

    @property
    def success(self) -> bool:
        return not self._attempt.has_failed()

    @property
    def status(self) -> int:
        return -1 if self._attempt.has_failed() else 1 if self._has_ended else 0

    @property
    def message(self) -> str:
        if self._attempt.is_tried and self._attempt.has_failed():
            return "Required step size is less than spacing between numbers."
        if self._has_ended:
            return "A termination event occurred."
        return "The solver successfully reached the end of the integration interval."

    def __getitem__(self, name: str) -> object:
        return getattr(self, name)

    def sol(self, t: ArrayLike) -> np.ndarray:
        """The dense output. Solving again takes the same steps."""
        if fingerprint(self._problem.field) != self._solved:
            raise CompileError(
                "`.sol` cannot be compiled once a variable that the right-hand side uses has changed.",
                "Call it straight after the solve, or pass that variable in `args=`.",
            )
        clock = self._sign * np.ravel(t)
        order = np.argsort(clock)
        problem, times = self._problem, checked_times(self._problem.start, clock[order])[1]
        if self.t_events is not None:  # the equations may have no solution past an event
            problem = problem._replace(end=times[-1])
        states = self._attempt.unless_failed(at_times(problem, self._method, times)[np.argsort(order)])
        return states.T if np.ndim(t) else states[0]
