"""`cvode` and `ida`: one solve by SUNDIALS, with the rules that differentiate it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cobnut.compiler.runtime.intrinsics import (
    call_kernel,
    close_over,
    differs_from_python,
    is_known,
    switching_times,
    with_rules,
)
from cobnut.ode import drivers
from cobnut.ode.functions import expose
from cobnut.ode.problem import as_state, checked_times, in_pieces, require_numbers, same_length
from cobnut.ode.sensitivities import Adjoint, Forward
from cobnut.ode.sundials import Settings, require_sundials, settings_for

Arrays = tuple[Any, ...]
_MODES = ("auto", "forward", "adjoint")
_FORWARD_UP_TO = 2  # states and parameters together; past that, the adjoint is quicker


class _Solve:
    """The inputs are y0, yp0, the times with the start first, and the two vectors that were captured."""

    def __init__(self, closed: Any, is_dae: bool, settings: Settings, sensitivity: str) -> None:
        self.closed, self.is_dae, self.settings, self.sensitivity = closed, is_dae, settings, sensitivity

    def _drive(self, driver: Any, inputs: Arrays, work: Any) -> None:
        functions = expose(
            self.closed, self.is_dae, len(inputs[0]), inputs[3], inputs[4], with_vjp=driver is drivers.adjoint
        )
        call_kernel(driver, functions, self.settings, *inputs[:3], work)

    def fill(self, inputs: Arrays, outputs: Arrays) -> None:
        self._drive(drivers.solve, inputs, outputs[0])

    def _scales(self, inputs: Arrays, solution: Any) -> tuple[Any, Any]:
        """Typical sizes of the states and the parameters, which set the tolerances of the derivatives."""
        states = (
            np.maximum(np.max(np.abs(solution), axis=0), np.abs(inputs[0]))
            + self.settings.atol / self.settings.rtol
        )
        return states, np.where(inputs[3] == 0, 1.0, np.abs(inputs[3]))

    def _sensitivities(self, inputs: Arrays, directions: Any, sizes: Any) -> Forward:
        """Each row of `directions` changes y0, the parameters and the start."""
        n, n_times = len(inputs[0]), len(inputs[2]) - 1
        atol = np.outer(sizes, self.settings.atol).ravel()
        results = np.zeros((n_times, len(directions), n)), np.zeros((n_times, n))
        sweep = Forward(
            directions[:, :n].flatten(), atol, directions[:, n:-1].copy(), directions[:, -1].copy(), *results
        )
        self._drive(drivers.forward, inputs, sweep)
        return sweep

    def forward(self, inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
        """Through `with_rules` again, which marks the result as having no further derivative."""
        return with_rules(self._fill_tangent, (*inputs, outputs[0], *tangents), [outputs[0].shape], None)

    def _fill_tangent(self, given: Arrays, results: Arrays) -> None:
        inputs, (dy0, _, dtimes, dp, _) = given[:5], given[6:]
        direction = np.concatenate([dy0, dp, dtimes[:1]])
        size = np.max(np.abs(direction) / np.concatenate([*self._scales(inputs, given[5]), [1.0]]))
        sweep = self._sensitivities(inputs, direction[None], max(size, 1e-200))
        results[0][:] = sweep.changes[:, 0] + sweep.rates * dtimes[1:, None]

    def reverse(self, inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
        n, m, weights = len(inputs[0]), len(inputs[3]), cotangents[0]
        states, parameters = self._scales(inputs, outputs[0])
        if self.sensitivity == "adjoint" or (self.sensitivity == "auto" and n + m > _FORWARD_UP_TO):
            effect = max(np.max(np.abs(weights) * states), 1e-200)
            atol = 0.01 * self.settings.rtol * effect / np.concatenate([states, parameters])
            adjoint = Adjoint(np.zeros(n + m), atol, weights, np.zeros(len(weights) + 1))
            self._drive(drivers.adjoint, inputs, adjoint)
            return adjoint.z[:n], None, adjoint.by_times, adjoint.z[n:], None
        sweep = self._sensitivities(
            inputs, np.eye(n + m + 1), 1 / np.concatenate([states, parameters, [1.0]])
        )
        totals = np.einsum("tdi,ti->d", sweep.changes, weights)
        return (
            totals[:n],
            None,
            np.concatenate([totals[-1:], np.sum(sweep.rates * weights, axis=1)]),
            totals[n:-1],
            None,
        )


def solve(
    function: Callable[..., Any],
    y0: Any,
    yp0: Any,
    t0: Any,
    times: Any,
    settings: Settings,
    sensitivity: str = "auto",
    breakpoints: Any = (),
) -> Any:
    """Of `function(t, y)`, or with `yp0` of the residual `function(t, y, yp)`."""
    require_sundials()
    states = (y0,) if yp0 is None else (y0, yp0)
    closed, captured = close_over(function, 0.0, *states)
    rules = _Solve(closed, yp0 is not None, settings, sensitivity)

    def between(y: Any, grid: Any) -> Any:
        inputs = y, states[-1], grid, *captured
        return with_rules(rules.fill, inputs, [(len(grid) - 1, len(y0))], rules.reverse, rules.forward)[0]

    require_numbers(not np.any(np.isnan(breakpoints)), breakpoints, "The breakpoints must not be NaN")
    return in_pieces(between, y0, t0, times, np.append(breakpoints, switching_times(function, *states)))


def _settings(
    n: int, rtol: Any, atol: Any, max_steps: Any, method: Any, band: Any, sensitivity: Any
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
    return settings_for(n, rtol, atol, max_steps, method.lower(), band)


def cvode(
    rhs: Callable[[Any, Any, Any], Any],
    y0: Any,
    times: Any,
    params: Any = None,
    *,
    t0: Any = None,
    rtol: float = 1e-6,
    atol: Any = 1e-9,
    max_steps: int = 10_000,
    method: str = "bdf",
    band: Sequence[int] | None = None,
    breakpoints: Any = (),
    sensitivity: str = "auto",
) -> Any:
    """Solve y' = rhs(t, y, params) with CVODE, and give y at the times, as (len(times), len(y0)).

    It starts from y0 at `t0`, by default the first time. `breakpoints` are times at which the right-hand
    side jumps. `band` is (below, above), the numbers of diagonals of a banded Jacobian. `sensitivity` is
    "forward", "adjoint" or "auto". In a density, a failed solve rejects the point.
    """
    y0, (t0, times) = as_state(y0), checked_times(t0, times)
    settings = _settings(len(y0), rtol, atol, max_steps, method, band, sensitivity)
    return solve(
        lambda t, y: same_length(rhs(t, y, params), y0),
        y0,
        None,
        t0,
        times,
        settings,
        sensitivity,
        breakpoints,
    )


def ida(
    residual: Callable[[Any, Any, Any, Any], Any],
    y0: Any,
    yp0: Any,
    times: Any,
    params: Any = None,
    *,
    t0: Any = None,
    rtol: float = 1e-6,
    atol: Any = 1e-9,
    max_steps: int = 10_000,
    band: Sequence[int] | None = None,
    breakpoints: Any = (),
    sensitivity: str = "auto",
) -> Any:
    """Solve the index-1 system residual(t, y, yp, params) = 0 with IDA; otherwise like `cvode`.

    A state whose rate is not in the residual is algebraic. Those entries of y0, and all of yp0, which may
    be None, are only guesses: consistent values are computed from them.
    """
    y0, (t0, times) = as_state(y0), checked_times(t0, times)
    yp0 = np.zeros(len(y0)) if yp0 is None else same_length(yp0, y0, "yp0")
    settings = _settings(len(y0), rtol, atol, max_steps, "bdf", band, sensitivity)
    return solve(
        lambda t, y, yp: same_length(residual(t, y, yp, params), y0, "The residual"),
        y0,
        yp0,
        t0,
        times,
        settings,
        sensitivity,
        breakpoints,
    )
