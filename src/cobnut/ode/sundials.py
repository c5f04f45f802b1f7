"""CVODE and IDA, called through their C functions. Both are driven one step at a time."""

import importlib.util
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from cobnut.compiler.runtime.intrinsics import as_callback, call_native, floats_at, reject, symbol_address
from cobnut.library.signatures import LinearMap, Numeric, Vector

# The words of a solver's memory.
_CONTEXT, _SOLVER, _MATRIX, _LINEAR_SOLVER, _Y, _YP, _SCRATCH, _IS_IDA = range(8)
MEMORY_WORDS = 8
WINDOW_STATES = 1 << 17  # times the steps of a window, which bounds the adjoint's memory
ADAMS, BDF = 1, 2
_ONE_STEP = 2
_REASONS = {
    -2: "the tolerances are too tight",
    -3: "the error test failed repeatedly",
    -4: "its Newton iteration did not converge",
    -6: "its Jacobian is singular",
}


class Settings(NamedTuple):
    rtol: float
    atol: np.ndarray
    max_steps: int
    max_step: float
    method: int
    below: int  # diagonals of the Jacobian
    above: int
    window: int  # steps between the adjoint's checkpoints

    def copy(self) -> "Settings":
        """For a kernel, which counts as writing to every array that it is given."""
        return self._replace(atol=self.atol.copy())


def settings_for(
    n: int,
    rtol: float,
    atol: Numeric,
    max_steps: int,
    method: str,
    band: Sequence[int] | None,
    max_step: float = np.inf,
) -> Settings:
    below, above = (n, n) if band is None else band
    code, window = ADAMS if method == "adams" else BDF, max(WINDOW_STATES // n, 16)
    return Settings(
        float(rtol), np.zeros(n) + atol, int(max_steps), float(max_step), code, int(below), int(above), window
    )


def require_sundials() -> None:
    if importlib.util.find_spec("sksundae") is None:
        raise ImportError(
            "Stiff solvers need SUNDIALS from scikit-sundae, which has no wheel for this platform. "
            "Install it from conda-forge, or use scipy.integrate.solve_ivp with an explicit method."
        )


def _c(name: str, *arguments: Numeric) -> int:
    module = "ida" if name.startswith("IDA") else "cvode"
    return call_native(symbol_address(f"sksundae._cy_{module}:{name}"), *arguments)


def _as_int(word: int) -> int:
    """A C int fills only the low half of the register that it comes back in."""
    return ((word & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000


def release(memory: np.ndarray) -> None:
    if memory[_CONTEXT]:
        _c("IDAFree" if memory[_IS_IDA] else "CVodeFree", memory[_SOLVER:])
        _c("SUNLinSolFree", memory[_LINEAR_SOLVER])
        _c("SUNMatDestroy", memory[_MATRIX])
        for vector in (_Y, _YP, _SCRATCH):
            _c("N_VDestroy", memory[vector])
        _c("SUNContext_Free", memory[_CONTEXT:])


def fail(reason: str, t: float) -> NoReturn:
    reject(f"the solver failed: {reason}", ", at t = {:.6g}", t)


def is_at(t: float, end: float) -> bool:
    """Closer than SUNDIALS will step."""
    return end - t <= 1e-14 * max(abs(t), abs(end))


def require_steps_left(steps: int, settings: Settings, t: float) -> None:
    if steps > settings.max_steps:
        cause = "the solver failed: it needed more than max_steps"
        reject(cause, " = {} steps, at t = {:.6g}", settings.max_steps, t)


class Solver:
    """`function(t, y, yp)` is the residual for IDA; for CVODE it is the rate, and yp means nothing.

    `jacobian(t, y, yp, weight)` gives the linear map dF/dy + weight * dF/dyp. It acts on `block` states;
    the matrix repeats it `copies` times along its diagonal, and is zero elsewhere.
    """

    def __init__(
        self,
        memory: Vector,
        is_ida: bool,
        n: int,
        function: Callable[..., Vector],
        jacobian: Callable[..., LinearMap],
        settings: Settings,
        block: int | None = None,
        copies: int = 1,
    ) -> None:
        self.memory, self.is_ida, self.n, self.settings = memory, is_ida, n, settings
        self.prefix = "IDA" if is_ida else "CVode"
        self.block, self.copies = n if block is None else block, copies
        self.below, self.above = min(settings.below, self.block - 1), min(settings.above, self.block - 1)
        self.t = 0.0

        def evaluate(t: float, y: int, *others: int) -> None:
            result = function(t, self._vector(y).copy(), self._vector(others[0]).copy())
            if not np.all(np.isfinite(result)):
                reject("the equations gave NaN or infinity")
            self._vector(others[-1])[:] = result

        def differentiate(t: float, *others: Any) -> None:
            weight, y, yp = others[:3] if is_ida else (0.0, others[0], others[0])
            self._fill(others[-1], jacobian(t, self._vector(y), self._vector(yp), weight))

        self.callback, user_data = as_callback(evaluate, float, *[int] * (2 + is_ida))
        if memory[_CONTEXT] == 0:
            self._create(self.callback)
        self._call("SetUserData", user_data)
        self.jacobian_callback, _ = as_callback(differentiate, *[float] * (1 + is_ida), *[int] * (3 + is_ida))
        self._call("SetJacFn", self.jacobian_callback)
        self._vector(memory[_SCRATCH])[:] = settings.atol
        self._call("SVtolerances", settings.rtol, memory[_SCRATCH])
        if settings.max_step < np.inf:
            self._call("SetMaxStep", settings.max_step)

    def _vector(self, handle: int) -> Vector:
        return floats_at(_c("N_VGetArrayPointer", handle), self.n)

    def _call(self, name: str, *arguments: Numeric) -> int:
        return _as_int(_c(self.prefix + name, self.memory[_SOLVER], *arguments))

    def _create(self, function_address: int) -> None:
        memory = self.memory
        _c("SUNContext_Create", 0, memory[_CONTEXT:])
        context, memory[_IS_IDA] = memory[_CONTEXT], self.is_ida
        _c("SUNContext_ClearErrHandlers", context)  # it would print
        for vector in (_Y, _YP, _SCRATCH):
            memory[vector] = _c("N_VNew_Serial", self.n, context)
        memory[_MATRIX] = _c("SUNBandMatrix", self.n, self.above, self.below, context)
        memory[_SOLVER] = (
            _c("IDACreate", context) if self.is_ida else _c("CVodeCreate", self.settings.method, context)
        )
        if not np.all(np.array([memory[k] for k in (_SOLVER, _MATRIX, _Y, _YP, _SCRATCH)]) != 0):
            raise MemoryError("SUNDIALS could not allocate its solver.")
        memory[_LINEAR_SOLVER] = _c("SUNLinSol_Band", memory[_Y], memory[_MATRIX], context)
        self._call("Init", function_address, 0.0, *self._state())
        self._call("SetLinearSolver", memory[_LINEAR_SOLVER], memory[_MATRIX])
        if not self.is_ida:
            self._call("SetMaxHnilWarns", -1)

    def _state(self) -> list[int]:
        return [self.memory[_Y], self.memory[_YP]] if self.is_ida else [self.memory[_Y]]

    def _fill(self, matrix: int, apply: LinearMap) -> None:
        """Columns whose bands do not overlap come out of one product."""
        block, stored_above = self.block, self.above + self.below  # with room for pivoting
        height, colours = stored_above + self.below + 1, min(block, self.above + self.below + 1)
        entries = floats_at(_c("SUNBandMatrix_Data", matrix), self.n * height).reshape(self.n, height)
        for colour in range(colours):
            product = apply(1.0 * (np.arange(block) % colours == colour))
            # The matrix only guides Newton's method, so it can do without an infinite slope: sqrt(y) at 0.
            product = np.where(np.isfinite(product), product, 0.0)
            for column in range(colour, block, colours):
                for row in range(max(column - self.above, 0), min(column + self.below + 1, block)):
                    for copy in range(self.copies):
                        entries[copy * block + column, stored_above + row - column] = product[row]

    def restart(self, t: float, y: Vector, yp: Vector) -> None:
        self._vector(self.memory[_Y])[:] = y
        self._vector(self.memory[_YP])[:] = yp
        self._call("ReInit", 1.0 * t, *self._state())
        self.t = 1.0 * t

    def step(self, end: float) -> None:
        """One step, which does not pass `end`."""
        reached = np.array([self.t])
        self._call("SetStopTime", 1.0 * end)
        if self.is_ida:
            flag = self._call("Solve", 1.0 * end, reached, *self._state(), _ONE_STEP)
        else:
            flag = self._call("", 1.0 * end, self.memory[_Y], reached, _ONE_STEP)
        for code, reason in _REASONS.items():
            if flag == code:
                fail(reason, self.t)
        if flag < 0:
            fail("the equations gave NaN or infinity", self.t)
        self.t = reached[0]

    def derivative(self, t: float, order: int) -> Vector:
        """Of the last step's polynomial. The vector is overwritten by the next call."""
        self._call("GetDky", 1.0 * t, order, self.memory[_SCRATCH])
        return self._vector(self.memory[_SCRATCH])

    def last_order(self) -> int:
        order = np.zeros(1, dtype=int)
        self._call("GetLastOrder", order)
        return order[0]
