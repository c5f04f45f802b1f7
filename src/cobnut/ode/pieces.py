"""A solve by SUNDIALS of equations that switch: one smooth solve from each switch to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cobnut.compiler.runtime.intrinsics import (
    as_callback,
    call_kernel,
    close_over,
    floats_at,
    stop_gradient,
    with_rules,
)
from cobnut.library.scipy import crossings
from cobnut.library.scipy.crossings import Bracket, CrossingSearch, free_mode, newton_step, next_mode
from cobnut.library.scipy.outcomes import shaken
from cobnut.library.signatures import Arrays, Matrix, Switches, Vector
from cobnut.ode import drivers
from cobnut.ode.events import Events
from cobnut.ode.functions import expose
from cobnut.ode.problem import Tally, solver_error
from cobnut.ode.regimes import Regime
from cobnut.ode.rules import smooth_solve
from cobnut.ode.sundials import Settings


def _scout(
    function: Callable[..., Vector],
    margins: Callable[..., Vector],
    states: Arrays,
    span: Vector,
    settings: Settings,
) -> tuple[Bracket, np.ndarray]:
    """A solve without derivatives, up to the next switch. Also gives y and yp at each end of the bracket."""
    n = len(states[0])
    closed, captured = close_over(function, 0.0, *states)
    count = len(margins(span[0], *states))

    def fill(inputs: Arrays, outputs: Arrays) -> None:
        def watch(t: float, y: int, yp: int, out: int) -> None:
            point = [floats_at(state, n).copy() for state in (y, yp)[: len(states)]]
            floats_at(out, count)[:] = margins(t, *point)

        functions = expose(closed, len(states) == 2, n, inputs[3], inputs[4], with_vjp=False)
        address = as_callback(watch, float, int, int, int)[0]
        call_kernel(drivers.scout, functions, settings.copy(), *inputs[:3], address, *outputs)

    inputs = [stop_gradient(value) for value in (states[0], states[-1], span, *captured)]
    ends, crossed = with_rules(fill, inputs, [(2, 1 + 2 * n), (count,)], None)
    return Bracket(bool(np.any(crossed > 0)), ends[0, 0], ends[1, 0], crossed > 0), ends[:, 1:].reshape(
        2, 2, n
    )


class _Ode:
    def __init__(self, switches: Switches, t: float, span: float, y: Vector, events: Events | None) -> None:
        self.t, self.states, self.events = t, (y.copy(),), events
        self.regime = Regime(switches, t, y, span)
        self.tally = self.regime.tally

    def locked(self) -> tuple[Callable[..., Vector], ...]:
        """The equations and their margins, for the piece that starts now."""
        return self.regime.locked.rate, self.regime.locked.margins

    def cross(self, bracket: Bracket, y: Vector, ends: np.ndarray) -> None:
        crossing = self.regime.cross(bracket, bracket.after, y, ends[0, 0])
        self.t, self.states[0][:] = crossing.t, crossing.y
        if self.events is not None:
            self.events.note(crossing)


class _Dae:
    """Its rates past a switch are not known yet, so the next piece starts at a time that has a derivative."""

    def __init__(self, switches: Switches, t: float, span: float, y: Vector, yp: Vector) -> None:
        self.switches, self.t, self.states = switches, t, (y.copy(), yp.copy())
        self.mode, self.tally = switches.outcomes(free_mode(switches), t, y, yp), Tally(switches.size, span)

    def locked(self) -> tuple[Callable[..., Vector], ...]:
        switches, mode = self.switches, self.mode.copy()
        return (
            lambda *point: crossings.value_near(switches, mode, *point),
            lambda *point: stop_gradient(switches.margins(mode, *point)),
        )

    def delay(self, bracket: Bracket, y: Vector, yp: Vector) -> tuple[float, Vector]:
        point, first = (bracket.after, y, yp), np.argmax(bracket.crossed)
        speeds = stop_gradient(self.switches.slopes(self.mode, point, (1.0, yp, np.zeros(len(y)))))
        margin = self.switches.margins(self.mode, *point)[first]
        # A margin that was negative from the start has jumped, with the algebraic states.
        has_jumped = (bracket.before <= self.t) & (abs(margin) > 1e-9 * abs(speeds[first] * bracket.after))
        return self.t - stop_gradient(self.t) if has_jumped else newton_step(margin, speeds[first]), speeds

    def cross(
        self, bracket: Bracket, y: Vector, ends: np.ndarray, solve: Callable[[Vector, Vector], Matrix]
    ) -> None:
        self.tally.add(bracket.after)
        delay, speeds = self.delay(bracket, y, ends[1, 1])
        self.t = bracket.after + delay
        self.states[0][:] = solve(y, np.array([bracket.after, self.t]))[0]
        point = bracket.after, stop_gradient(y), ends[1, 1]
        self.mode = next_mode(self.switches, self.mode, point, speeds, bracket.crossed)[0]


def across_switches(
    switches: Switches,
    states: Arrays,
    grid: Vector,
    settings: Settings,
    sensitivity: str,
    events: Events | None,
) -> Matrix:
    """As `smooth_solve`. After an event that ends the solve, the rows are zero."""
    n, times, end, is_dae = len(states[0]), grid[1:], grid[-1], len(states) == 2
    start, span = grid[0], end - grid[0]
    system: Any = (
        _Dae(switches, start, span, *states) if is_dae else _Ode(switches, start, span, states[0], events)
    )
    solution, search, done, goes_on = np.zeros((len(times), n)), CrossingSearch(span), 0, True
    while goes_on:
        function, margins = system.locked()
        start, first = system.t, tuple([state.copy() for state in system.states])

        def solve(
            y: Vector, points: Vector, function: Callable[..., Vector] = function, guesses: Arrays = first[1:]
        ) -> Matrix:
            return smooth_solve(function, (y, *guesses), points, settings, sensitivity)

        if switches.follows_state.any():
            bracket, ends = _scout(function, margins, first, np.array([start, end]), settings)
        else:
            bracket = search.first_crossing(lambda t: margins(t, *first), start, end)  # noqa: B023
        stop = bracket.after if bracket.is_found else end
        upto: Any = np.searchsorted(times, stop, side="right")
        path = solve(first[0], np.concatenate([[start], times[done:upto], [stop]]))
        solution[done:upto], y = path[:-1], path[-1]
        if switches.follows_state.any():
            y = ends[1, 0] + (y - stop_gradient(y))  # the state that is known to be past the switch
        else:
            ends = stop_gradient(np.broadcast_to(y, (2, 2, n)))
        done, goes_on = upto, bracket.is_found
        if goes_on and is_dae:
            system.cross(bracket, y, ends, solve)
        elif goes_on:
            system.cross(bracket, y, ends)
            goes_on = events is None or not events.has_ended
    if events is not None:
        events.note_end(system.regime.locked.sides(end, solution[-1]), end, solution[-1])
    return shaken(solution, lambda: solver_error(solution, settings, system.tally.shortest))
