"""`solve_ivp` and `odeint` in compiled code. Options that only help an implicit solver are not needed."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import differs_from_python, is_known, stop_gradient
from cobnut.library.scipy.outcomes import loosened
from cobnut.library.signatures import Args, Function, Matrix, Numeric, Vector
from cobnut.ode.events import Events
from cobnut.ode.explicit import Field
from cobnut.ode.marching import MAX_STEPS
from cobnut.ode.problem import Problem, as_state, checked_times, same_length
from cobnut.ode.solutions import Solution, at_times
from cobnut.ode.sundials import settings_for
from cobnut.ode.tableaus import METHODS

_ODEINT_TOLERANCE = 1.49012e-8


def as_problem(
    field: Field,
    y0: ArrayLike,
    start: float,
    end: float,
    rtol: float,
    atol: Numeric,
    max_step: float,
    first_step: float | None,
    band: tuple[int | None, int | None],
) -> tuple[Problem, float]:
    """The problem on a clock that runs forwards, and the sign that turns times into that clock's."""
    if not is_known((rtol, atol, max_step, first_step)):
        raise CompileError("A solver's tolerances and step limits must not depend on parameters.")
    differs_from_python(10 * (np.max(rtol) + np.max(atol)) ** 0.5)
    y0, sign = as_state(y0), 1.0 if stop_gradient(end) >= stop_gradient(start) else -1.0
    diagonals = None if band == (None, None) else (band[0] or 0, band[1] or 0)
    rtol, atol = loosened(max(np.min(rtol), 2.3e-14)), loosened(np.maximum(atol, 1e-300))
    settings = settings_for(len(y0), rtol, atol, MAX_STEPS // 5, "bdf", diagonals, max_step)
    start, (end,) = checked_times(sign * start, [sign * end])

    def on_clock(t: float, y: Vector) -> Vector:
        return sign * same_length(field(sign * t, y.copy()), y0)

    return Problem(on_clock, y0, start, end, settings, first_step), sign


@substitute("scipy.integrate.solve_ivp")
def _solve_ivp(
    fun: Function,
    t_span: Sequence[float],
    y0: ArrayLike,
    method: str | type = "RK45",
    t_eval: ArrayLike | None = None,
    dense_output: bool = False,
    events: Function | Sequence[Function] | None = None,
    vectorized: bool = False,
    args: Args | None = None,
    *,
    rtol: float = 1e-3,
    atol: Numeric = 1e-6,
    max_step: float = np.inf,
    first_step: float | None = None,
    jac: object = None,
    jac_sparsity: object = None,
    lband: int | None = None,
    uband: int | None = None,
) -> Solution:
    name, extra = getattr(method, "__name__", method), () if args is None else tuple(args)
    if name not in (*METHODS, "BDF", "Radau", "LSODA"):
        raise ValueError(f"`method` must be one of RK23, RK45, DOP853, BDF, Radau and LSODA, not {name!r}")

    def field(t: float, y: Vector) -> Vector:
        return fun(t, y[:, None] if vectorized else y, *extra)

    problem, sign = as_problem(
        field, y0, t_span[0], t_span[1], rtol, atol, max_step, first_step, (lband, uband)
    )
    times = None if t_eval is None else checked_times(problem.start, sign * np.asarray(t_eval))[1]
    if times is not None and times[-1] > problem.end:
        raise ValueError("Values in `t_eval` are not within `t_span`.")
    return Solution(
        problem, name, sign, times, lambda: None if events is None else Events(events, extra, sign, problem)
    )


@substitute("scipy.integrate.odeint")
def _odeint(
    func: Function,
    y0: ArrayLike,
    t: ArrayLike,
    args: Args = (),
    Dfun: object = None,
    *,
    col_deriv: int = 0,
    ml: int | None = None,
    mu: int | None = None,
    rtol: float | None = None,
    atol: Numeric | None = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    mxstep: int = 0,
    printmessg: int = 0,
    tfirst: bool = False,
) -> Matrix:
    times = np.array(t, dtype=float, ndmin=1)
    rtol, atol = _ODEINT_TOLERANCE if rtol is None else rtol, _ODEINT_TOLERANCE if atol is None else atol

    def field(t: float, y: Vector) -> Vector:
        return func(t, y, *args) if tfirst else func(y, t, *args)

    problem, sign = as_problem(field, y0, times[0], times[-1], rtol, atol, hmax or np.inf, abs(h0), (ml, mu))
    return at_times(problem, "LSODA", checked_times(None, sign * times)[1])
