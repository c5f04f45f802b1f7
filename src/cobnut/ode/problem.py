"""Checking an initial value problem, and cutting it at the times where it jumps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cobnut.compiler.runtime.intrinsics import is_known, reject, stop_gradient
from cobnut.library.signatures import Matrix, Vector
from cobnut.ode.explicit import Field
from cobnut.ode.sundials import Settings, fail

_NUDGE = 1e-14  # relative to the times; well above their rounding
_MAX_SWITCHES = 50_000


class Problem(NamedTuple):
    """On a clock that runs forwards."""

    field: Field
    y0: Vector
    start: float
    end: float
    settings: Settings
    first_step: float | None


class Tally:
    """Counts switches, and gives up on equations that do little else."""

    def __init__(self, at_once: int, span: float) -> None:
        self.most_at_once, self.instant = 2 * at_once + 100, 1e-7 * stop_gradient(span)
        self.count, self.at_once, self.since = 0, 0, -np.inf
        self.shortest = np.inf  # time between two switches

    def add(self, t: float) -> None:
        is_new = t > self.since + self.instant
        self.count, self.at_once = self.count + 1, 0 if is_new else self.at_once + 1
        self.shortest = min(self.shortest, t - self.since) if is_new else self.shortest
        self.since = t if is_new else self.since
        if self.at_once > self.most_at_once:
            fail("its equations switch back and forth without end", t)
        if self.count > _MAX_SWITCHES:
            fail(f"its equations switched more than {_MAX_SWITCHES} times", t)


def solver_error(states: Matrix, settings: Settings, shortest: float = np.inf) -> Vector:
    """A bound for each state. SciPy may step over all that happens between two switches `shortest` apart."""
    sizes = np.max(np.abs(states), axis=0)
    return sizes * (shortest < settings.max_step) + settings.rtol * sizes + settings.atol


def as_state(y0: ArrayLike) -> Vector:
    if np.iscomplexobj(y0):
        raise ValueError("y0 must be real. Solve for the real and imaginary parts as two states.")
    state = np.array(y0, dtype=float, ndmin=1)
    if state.ndim != 1 or len(state) == 0:
        raise ValueError(f"y0 must be a vector of at least one state, not of shape {state.shape}")
    return state


def same_length(values: ArrayLike | None, y0: Vector, what: str = "The right-hand side") -> Vector:
    if values is None:
        raise ValueError(f"{what} is None. Is a `return` missing?")
    vector = np.ravel(np.array(values, dtype=float))
    if len(vector) != len(y0):
        raise ValueError(f"{what} has {len(vector)} values, but y0 has {len(y0)} states")
    return vector


def require_numbers(are_fine: bool | np.bool_, times: ArrayLike, demand: str) -> None:
    """A bad time is an error if it is data, and rejects the point if it comes from the parameters."""
    if not are_fine and not is_known(times):
        reject("a time given to a solver is not finite")
    if not are_fine:
        raise ValueError(demand)


def checked_times(t0: float | None, times: ArrayLike) -> tuple[float, Vector]:
    """The start, by default the first time, and the times as a vector."""
    times = np.array(times, dtype=float, ndmin=1)
    if times.ndim != 1 or len(times) == 0:
        raise ValueError(f"The times must be a vector of at least one time, not of shape {times.shape}")
    start = times[0] if t0 is None else 1.0 * t0
    grid = np.concatenate([[start], times])
    require_numbers(np.all(np.isfinite(grid)), grid, "The times must be finite")
    if np.any(np.diff(grid) < 0):
        k = np.argmax(np.diff(grid) < 0)
        raise ValueError(
            f"The times must be sorted, and not before the start, but {grid[k + 1]} comes after {grid[k]}"
        )
    return start, times


def inside(t: float, start: float, end: float) -> float:
    """A time just within the span, so that a jump at either end belongs to the neighbouring solve."""
    nudge = _NUDGE * max(abs(start), abs(end))
    return max(min(t, end - nudge), min(start + nudge, end))


def in_pieces(
    between: Callable[[Vector, Vector], Matrix], y0: Vector, t0: float, times: Vector, breakpoints: Vector
) -> Matrix:
    """One solve from each breakpoint to the next, so that the derivative by a breakpoint follows too.

    `between(y, grid)` starts at the grid's first time, and gives the states at the others.
    """
    if len(breakpoints) == 0:
        return between(y0, np.concatenate([[t0], times]))
    stops = np.append(np.clip(np.sort(breakpoints), t0, times[-1]), times[-1])
    solution, y, start = np.zeros((len(times), len(y0))), y0, 1.0 * t0
    k = 0
    while k < len(stops):  # a `for` this short would be unrolled, with a copy of the solver for each
        path = between(y, np.concatenate([[start], np.clip(times, start, stops[k]), [stops[k]]]))
        solution[:] = np.where(((times > start) | (k == 0))[:, None], path[:-1], solution)
        y, start, k = path[-1], stops[k], k + 1
    return solution
