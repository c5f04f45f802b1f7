"""`cvode` and `ida`: solves by SUNDIALS."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cobnut.compiler.errors import CompileError
from cobnut.compiler.runtime.intrinsics import differs_from_python, find_switches, is_known
from cobnut.library.scipy.outcomes import loosened, shaken
from cobnut.library.signatures import Matrix, Numeric, Vector
from cobnut.ode.events import Events
from cobnut.ode.pieces import across_switches
from cobnut.ode.problem import as_state, checked_times, in_pieces, require_numbers, same_length, solver_error
from cobnut.ode.rules import smooth_solve
from cobnut.ode.sundials import Settings, require_sundials, settings_for

_MODES = ("auto", "forward", "adjoint")


def solve(
    function: Callable[..., Vector],
    y0: Vector,
    yp0: Vector | None,
    t0: float,
    times: Vector,
    settings: Settings,
    sensitivity: str = "auto",
    events: Events | None = None,
    breakpoints: ArrayLike = (),
) -> Matrix:
    """Of `function(t, y)`, or with `yp0` of the residual `function(t, y, yp)`."""
    require_sundials()
    guesses = () if yp0 is None else (yp0,)
    # The sensitivities have an error control of their own, which sees a kink in the state.
    switches = find_switches(function, t0, y0, *guesses, kinks_in_state=False)
    if events is not None:
        switches = events.added_to(switches, function, t0, y0, kinks_in_state=False)
    if switches and guesses and switches.jump_with[2]:
        raise CompileError(
            "A residual cannot be compiled if it jumps at a test on the rates `yp`.",
            "Add that rate as an algebraic state, and test the state.",
        )

    def between(y: Vector, grid: Vector) -> Matrix:
        if switches:
            return across_switches(switches, (y, *guesses), grid, settings, sensitivity, events)
        path = smooth_solve(function, (y, *guesses), grid, settings, sensitivity)
        return shaken(path, lambda: solver_error(path, settings))

    require_numbers(not np.any(np.isnan(breakpoints)), breakpoints, "The breakpoints must not be NaN")
    return in_pieces(between, y0, t0, times, np.ravel(breakpoints))


def _settings(
    n: int,
    rtol: float,
    atol: Numeric | Sequence[float],
    max_steps: int,
    method: str,
    band: Sequence[int] | None,
    sensitivity: str,
) -> Settings:
    if not is_known((rtol, atol, max_steps, method, band, sensitivity)):
        raise ValueError("A solver's options must not depend on parameters.")
    problems = {
        "rtol must be a number between 0 and 1": np.ndim(rtol) == 0 and 0 < rtol < 1,
        f"atol must be a positive number, or one for each of the {n} states": np.shape(atol) in ((), (n,))
        and np.all(np.greater(atol, 0)),
        "max_steps must be a positive integer": isinstance(max_steps, (int, np.integer)) and max_steps > 0,
        f"method must be 'bdf' or 'adams', not {method!r}": str(method).lower() in ("bdf", "adams"),
        "band must be (diagonals below, diagonals above)": band is None
        or (np.shape(band) == (2,) and min(band) >= 0),
        f"sensitivity must be one of {_MODES}, not {sensitivity!r}": sensitivity in _MODES,
    }
    for problem, is_fine in problems.items():
        if not is_fine:
            raise ValueError(problem)
    differs_from_python(10 * (rtol + np.max(atol)) ** 0.5)
    return settings_for(n, loosened(rtol), loosened(np.asarray(atol)), max_steps, method.lower(), band)


def cvode(
    rhs: Callable[[float, Vector, Any], ArrayLike],
    y0: ArrayLike,
    times: ArrayLike,
    params: object = None,
    *,
    t0: float | None = None,
    rtol: float = 1e-6,
    atol: Numeric | Sequence[float] = 1e-9,
    max_steps: int = 10_000,
    method: str = "bdf",
    band: Sequence[int] | None = None,
    breakpoints: ArrayLike = (),
    sensitivity: str = "auto",
) -> np.ndarray:
    """Solve y' = rhs(t, y, params) with CVODE, and give y at the times, as (len(times), len(y0)).

    It starts from y0 at `t0`, by default the first time. `breakpoints` are times at which the right-hand
    side jumps. `band` is (below, above), the numbers of diagonals of a banded Jacobian. `sensitivity` is
    "forward", "adjoint" or "auto". In a density, a failed solve rejects the point.
    """
    y0, (t0, times) = as_state(y0), checked_times(t0, times)
    settings = _settings(len(y0), rtol, atol, max_steps, method, band, sensitivity)

    def rate(t: float, y: Vector) -> Vector:
        return same_length(rhs(t, y, params), y0)

    return solve(rate, y0, None, t0, times, settings, sensitivity, breakpoints=breakpoints)


def ida(
    residual: Callable[[float, Vector, Vector, Any], ArrayLike],
    y0: ArrayLike,
    yp0: ArrayLike | None,
    times: ArrayLike,
    params: object = None,
    *,
    t0: float | None = None,
    rtol: float = 1e-6,
    atol: Numeric | Sequence[float] = 1e-9,
    max_steps: int = 10_000,
    band: Sequence[int] | None = None,
    breakpoints: ArrayLike = (),
    sensitivity: str = "auto",
) -> np.ndarray:
    """Solve the index-1 system residual(t, y, yp, params) = 0 with IDA; otherwise like `cvode`.

    A state whose rate is not in the residual is algebraic. Those entries of y0, and all of yp0, which may
    be None, are only guesses: consistent values are computed from them.
    """
    y0, (t0, times) = as_state(y0), checked_times(t0, times)
    yp0 = np.zeros(len(y0)) if yp0 is None else same_length(yp0, y0, "yp0")
    settings = _settings(len(y0), rtol, atol, max_steps, "bdf", band, sensitivity)

    def checked(t: float, y: Vector, yp: Vector) -> Vector:
        return same_length(residual(t, y, yp, params), y0, "The residual")

    return solve(checked, y0, yp0, t0, times, settings, sensitivity, breakpoints=breakpoints)
