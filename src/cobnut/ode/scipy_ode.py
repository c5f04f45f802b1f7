"""`scipy.integrate.ode` in compiled code. Each call of `integrate` is a solve of its own."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.frontend.registry import Overload, register
from cobnut.library.signatures import Function, Numeric, Vector
from cobnut.ode.scipy_solvers import as_problem
from cobnut.ode.solutions import at_times

_METHODS = {"vode": "LSODA", "lsoda": "LSODA", "dopri5": "RK45", "dop853": "DOP853"}
# These steer SciPy's own steps, or limit its work.
_HINTS = {
    "nsteps", "with_jacobian", "order", "min_step", "safety", "ifactor", "dfactor", "beta", "verbosity",
    "ixpr", "max_hnil", "max_order_ns", "max_order_s",
}  # fmt: skip


class Integrator(StandIn):
    def __init__(self, f: Function, jac: object = None) -> None:
        self.f, self.t, self.y = f, 0.0, np.zeros(1)
        self.f_params: tuple[object, ...] = ()
        self.set_integrator("vode")

    def set_integrator(
        self,
        name: str,
        *,
        method: str | None = None,
        rtol: float = 1e-6,
        atol: Numeric = 1e-12,
        max_step: float = 0.0,
        first_step: float = 0.0,
        lband: int | None = None,
        uband: int | None = None,
        **hints: object,
    ) -> Self:
        if name.lower() not in _METHODS or not set(hints) <= _HINTS:
            raise CompileError(
                f"The integrator {name!r} cannot be compiled with these options.",
                f"Use one of {', '.join(_METHODS)}, on real numbers.",
            )
        is_stiff = name.lower() == "vode" and (method or "").lower() == "bdf"
        self._method = "BDF" if is_stiff else _METHODS[name.lower()]
        self._options = rtol, atol, max_step or np.inf, abs(first_step), (lband, uband)
        return self

    def set_initial_value(self, y: ArrayLike, t: float = 0.0) -> Self:
        self.y, self.t = np.array(y, dtype=float, ndmin=1), t * 1.0
        return self

    def set_f_params(self, *args: object) -> Self:
        self.f_params = args
        return self

    def set_jac_params(self, *args: object) -> Self:
        return self

    def integrate(self, t: float) -> Vector:
        def field(time: float, y: Vector) -> Vector:
            return self.f(time, y, *self.f_params)

        problem, _ = as_problem(field, self.y, self.t, t, *self._options)
        self.y, self.t = at_times(problem, self._method, np.array([problem.end]))[0].copy(), t * 1.0
        return self.y

    def successful(self) -> bool:
        """A solve that fails has rejected the point."""
        return True


# Parameters reach it only later, through its methods.
register("scipy.integrate.ode", Overload(Integrator, interpreted=True, always=True))
