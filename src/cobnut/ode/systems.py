"""An ODE or an index-1 DAE, and its linearisation about a point of the solution.

Linearised, a DAE is an ODE in its differential states, from which the algebraic ones follow. So the
sensitivities see just one kind of system.
"""

import numpy as np

from cobnut.library.signatures import LinearMap, Matrix, Vector
from cobnut.ode.functions import DaeFunctions, OdeFunctions
from cobnut.ode.problem import inside
from cobnut.ode.sundials import Settings, Solver, fail

_NEWTON_STEPS = 40
_NOT_INDEX_1 = "the equations do not fix the rates and the algebraic states, as they must for index 1"


def equations_of(functions: OdeFunctions, y0: Vector, yp0: Vector, times: Vector) -> "Equations":
    kind = _Residuals if isinstance(functions, DaeFunctions) else Equations
    return kind(functions, y0, yp0, times[0], times[-1])


class Equations:
    is_ida = False

    def __init__(self, functions: OdeFunctions, y0: Vector, yp0: Vector, start: float, end: float) -> None:
        self.functions, self.y0, self.yp0, self.start, self.end = functions, y0, yp0, start, end
        self.no_dp = np.zeros(functions.n_parameters)

    def inside(self, t: float) -> float:
        return inside(t, self.start, self.end)

    def __call__(self, t: float, y: Vector, yp: Vector) -> Vector:
        return self.functions(self.inside(t), y, yp)

    def jacobian(self, t: float, y: Vector, yp: Vector, weight: float) -> LinearMap:
        return lambda v: self.functions.along(self.inside(t), y, yp, 0.0, v, weight * v, self.no_dp)

    def solver(self, memory: Vector, settings: Settings) -> Solver:
        return Solver(memory, self.is_ida, len(self.y0), self, self.jacobian, settings)

    def begin(self, settings: Settings) -> tuple[Vector, Vector]:
        """The state and rate from which the solution really starts."""
        return self.y0.copy(), self(self.start, self.y0, self.yp0)

    def linearised(self, t: float, y: Vector, yp: Vector) -> "Linearised":
        return Linearised(self, t, y, yp)


class Linearised:
    def __init__(self, equations: Equations, t: float, y: Vector, yp: Vector) -> None:
        self.functions, self.no_dp = equations.functions, equations.no_dp
        self.point = equations.inside(t), y, yp

    def rate(self, dy: Vector, dp: Vector) -> Vector:
        return self.functions.along(*self.point, 0.0, dy, dy, dp)

    def pull_rate(self, cotangent: Vector) -> Vector:
        """The cotangent of the states, followed by that of the parameters."""
        return self.functions.pull(*self.point, cotangent)

    def state(self, dy: Vector, dp: Vector) -> Vector:
        """The change of all the states, given that of the differential ones."""
        return dy

    def pull_state(self, cotangent: Vector) -> Vector:
        return np.concatenate([cotangent, self.no_dp])

    def exact_rate(self) -> Vector:
        return self.functions(*self.point)


class _Residuals(Equations):
    is_ida = True

    def __init__(self, functions: OdeFunctions, y0: Vector, yp0: Vector, start: float, end: float) -> None:
        super().__init__(functions, y0, yp0, start, end)
        # A state is differential if its rate shows in the residual, at the start or at a point nearby.
        positions = np.arange(len(y0))
        self.differential = np.zeros(len(y0), dtype=bool)
        for trial in range(2):
            y = y0 + trial * 0.01 * (1 + np.abs(y0)) * (1.5 + np.cos(positions))
            before = self(start, y, yp0)
            for k in range(len(y0)):
                moved = yp0 + (1 + np.abs(yp0) + np.abs(before)) * (positions == k)
                self.differential[k] |= np.any(np.abs(self(start, y, moved) - before) > 0)

    def by_unknowns(self, t: float, y: Vector, yp: Vector) -> Matrix:
        """The Jacobian by the unknowns: the differential states' rates, and the algebraic states."""
        matrix = np.eye(len(y))
        for column in matrix.T:
            column[:] = self.functions.along(
                t, y, yp, 0.0, column * ~self.differential, column * self.differential, self.no_dp
            )
        return matrix

    def begin(self, settings: Settings) -> tuple[Vector, Vector]:
        """Damped Newton steps on the unknowns."""
        y, yp, t = self.y0.copy(), self.yp0 * self.differential, self.inside(self.start)
        for _ in range(_NEWTON_STEPS):
            matrix = self.by_unknowns(t, y, yp)
            if not np.isfinite(np.linalg.slogdet(matrix)[1]):
                fail(_NOT_INDEX_1, t)
            inverse, scale = np.linalg.inv(matrix), settings.atol + settings.rtol * (np.abs(y) + np.abs(yp))
            step = inverse @ self(t, y, yp)
            size, share = np.max(np.abs(step) / scale), 1.0
            for _ in range(_NEWTON_STEPS):
                moved = y - share * step * ~self.differential, yp - share * step * self.differential
                if size < 1 or np.max(np.abs(inverse @ self(t, *moved)) / scale) < size:
                    break
                share /= 2
            y[:], yp[:] = moved
            if size < 1:
                return y, yp
        return fail("it found no consistent initial values", t)

    def linearised(self, t: float, y: Vector, yp: Vector) -> Linearised:
        return _Reduced(self, t, y, yp)


class _Reduced(Linearised):
    """The linearised residual is solved for the unknowns."""

    def __init__(self, equations: _Residuals, t: float, y: Vector, yp: Vector) -> None:
        super().__init__(equations, t, y, yp)
        self.differential, self.algebraic = equations.differential, ~equations.differential
        self.inverse = -np.linalg.inv(equations.by_unknowns(*self.point))

    def _unknowns(self, dy: Vector, dp: Vector, dt: float = 0.0) -> Vector:
        change = self.functions.along(*self.point, dt, dy * self.differential, np.zeros(len(dy)), dp)
        return self.inverse @ change

    def _pull_unknowns(self, cotangent: Vector) -> Vector:
        both = self.functions.pull(*self.point, cotangent @ self.inverse)
        both[: len(cotangent)] *= self.differential
        return both

    def rate(self, dy: Vector, dp: Vector) -> Vector:
        return self._unknowns(dy, dp) * self.differential

    def pull_rate(self, cotangent: Vector) -> Vector:
        return self._pull_unknowns(cotangent * self.differential)

    def state(self, dy: Vector, dp: Vector) -> Vector:
        return np.where(self.differential, dy, self._unknowns(dy, dp))

    def pull_state(self, cotangent: Vector) -> Vector:
        through_unknowns = self._pull_unknowns(cotangent * self.algebraic)
        return through_unknowns + super().pull_state(cotangent * self.differential)

    def exact_rate(self) -> Vector:
        """A Newton step mends the interpolated rates; the residual's slope gives the algebraic ones."""
        rates = self.point[2] + self.inverse @ self.functions(*self.point)
        return np.where(self.differential, rates, self._unknowns(rates, self.no_dp, 1.0))
