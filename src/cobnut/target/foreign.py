"""Python callables behind the `Evaluator` protocol.

The samplers call a C function pointer. Here that pointer leads back into Python, so the same native
kernels serve a density from another library, and a function that the compiler could not translate.
"""

import copy
import ctypes
import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from weakref import WeakValueDictionary

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.runtime.external import is_numerical_trouble
from cobnut.compiler.runtime.intrinsics import Rejected
from cobnut.compiler.runtime.workspace import Workspace
from cobnut.support.differences import Jacobian
from cobnut.target.density import Density, OfCoordinates

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
_FAILED = -1


class _ExceptionSlot(Workspace):
    """One caller's slot for an exception, which cannot cross the native frames."""

    def __init__(self, address: int) -> None:
        self.address = address
        self.exception: BaseException | None = None

    def cancel(self) -> None:
        self.exception = self.exception or InterruptedError("the evaluation was cancelled")


class Callback:
    """`function(x, out)` as the C function `status = f(x, out, workspace)`."""

    n_causes = 16

    def __init__(self, function: Callable[[np.ndarray, np.ndarray], None], n_in: int, n_out: int) -> None:
        self._function = function
        self._input, self._output = ctypes.c_double * n_in, ctypes.c_double * n_out
        self._causes: list[str] = []
        self._workspaces: WeakValueDictionary[int, _ExceptionSlot] = WeakValueDictionary()
        self._addresses = count(1)
        self._pointer = _SIGNATURE(self._call)
        self.address = ctypes.cast(self._pointer, ctypes.c_void_p).value or 0

    def workspace(self) -> _ExceptionSlot:
        workspace = _ExceptionSlot(next(self._addresses))
        self._workspaces[workspace.address] = workspace
        return workspace

    def cause(self, status: int) -> str:
        # Causes are numbered as they are met, so those met by another process have no name here.
        return self._causes[status - 1] if status <= len(self._causes) else "other causes"

    def error(self, status: int, workspace: Workspace) -> BaseException:
        slot = self._workspaces[workspace.address]
        exception, slot.exception = slot.exception, None
        assert exception is not None
        return exception

    def _call(self, x_address: int, out_address: int, workspace_address: int) -> int:
        workspace = self._workspaces[workspace_address]
        if workspace.exception is not None:
            return _FAILED
        out = np.asarray(self._output.from_address(out_address))
        try:
            self._function(np.array(self._input.from_address(x_address)), out)
        except Rejected as rejection:
            out[0], out[1:] = -math.inf, math.nan
            return self._status_of(str(rejection))
        except BaseException as exception:
            workspace.exception = exception
            return _FAILED
        return 0

    def _status_of(self, cause: str) -> int:
        if cause not in self._causes and len(self._causes) >= self.n_causes - 1:
            cause = "other causes"
        if cause not in self._causes:
            self._causes.append(cause)
        return self._causes.index(cause) + 1


def _like_compiled(function: OfCoordinates) -> OfCoordinates:
    """`function`, rejecting the points at which its compiled form would give NaN or be rejected."""

    def lenient(x: np.ndarray) -> float:
        try:
            with np.errstate(all="ignore"):
                return function(x)
        except Exception as error:
            if is_numerical_trouble(error):
                raise Rejected(str(error)) from error
            raise

    return lenient


class ForeignProgram:
    """A density given as `value_and_grad(x)`, as `value(x)`, or both.

    Derivatives that are not given come from central differences. A function given by `value` alone
    stands in for code that did not compile, so its arithmetic errors reject the point.
    """

    uses_blas = False
    # In the units of `Program.cost`, about what one trip through the interpreter takes.
    cost = 100_000
    calls_python = True

    def __init__(
        self,
        dim: int,
        value: OfCoordinates | None = None,
        value_and_grad: Callable[[np.ndarray], tuple[float, np.ndarray]] | None = None,
    ) -> None:
        self.dim = dim
        self._arguments = dim, value, value_and_grad
        self._given_gradient = value_and_grad
        if value_and_grad is not None:
            self._given_value = value or (lambda x: value_and_grad(x)[0])
        elif value is not None:
            self._given_value = _like_compiled(value)
        else:
            raise TypeError("a foreign density needs value or value_and_grad")
        self._gradient, self._hessian = Jacobian(), Jacobian()
        self._entries = {
            "value": Callback(self._write_value, dim, 1),
            "gradient": Callback(self._write_gradient, dim, 1 + dim),
        }

    def __reduce__(self) -> tuple[object, ...]:
        return ForeignProgram, self._arguments, {"_gradient": self._gradient}

    def entry(self, kind: str) -> Callback:
        return self._entries[kind]

    def value(self, x: np.ndarray) -> float:
        return float(self._evaluate(self._write_value, x)[0])

    def values(self, xs: np.ndarray) -> np.ndarray:
        return np.array([self.value(x) for x in xs])

    def value_and_grad(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        out = self._evaluate(self._write_gradient, x)
        return float(out[0]), out[1:]

    def hessian(self, x: np.ndarray) -> np.ndarray:
        rows = self._hessian(lambda point: self.value_and_grad(point)[1], np.asarray(x, float))
        return np.asarray((rows + rows.T) / 2)

    def hessian_vector(self, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        return np.asarray(self.hessian(x) @ v)

    def explain(self) -> str:
        gradient = "its own gradient" if self._given_gradient else "gradients by central differences"
        return f"A Python callable of {self.dim} parameters with {gradient}. Nothing is compiled."

    def _evaluate(self, write: Callable[[np.ndarray, np.ndarray], None], x: np.ndarray) -> np.ndarray:
        point = np.array(x, dtype=np.float64)
        if point.shape != (self.dim,):
            raise ValueError(f"x must have shape ({self.dim},), not {point.shape}")
        out = np.full(1 + self.dim, math.nan)
        try:
            write(point, out)
        except Rejected:
            out[0], out[1:] = -math.inf, math.nan
        return out

    def _write_value(self, x: np.ndarray, out: np.ndarray) -> None:
        out[0] = one_number(self._given_value(x))

    def _write_gradient(self, x: np.ndarray, out: np.ndarray) -> None:
        if self._given_gradient is None:
            self._write_value(x.copy(), out)
            out[1:] = self._gradient(self.value, x, out[0]) if math.isfinite(out[0]) else math.nan
        else:
            out[0], out[1:] = self._given_gradient(x)


def compiled_or_plain(
    density: Density, gradient: bool = True, warn: bool = True, must_repeat: bool = False
) -> Density:
    """`density` if it compiles. If not, a copy that runs as plain Python, after a one-line warning."""
    try:
        if not density.foreign:
            density.compile(gradient)
    except CompileError as error:
        if must_repeat and not _repeats(density):
            raise
        where = f" at {error.location.filename}, line {error.location.line}" if error.location else ""
        reason = error.reason.splitlines()[0].rstrip(".")
        message = f"Compilation stopped{where}: {reason}. The function runs as plain Python, far more slowly."
        if warn:
            warnings.warn_explicit(message, RuntimeWarning, "cobnut", 0)
        density = copy.copy(density)
        density.foreign = ForeignProgram(density.dim, value=density.function)
    return density


def _repeats(density: Density) -> bool:
    """Differences mean nothing for a function that draws random numbers, or changes its data."""
    plain, start = _like_compiled(density.function), density.example
    try:
        first = plain(start.copy())
    except Rejected:
        return True  # the start is refused next
    with suppress(Exception):
        plain(density.jittered(start))
    return bool(np.isclose(plain(start.copy()), first, rtol=1e-11, atol=0, equal_nan=True).all())


def one_number(value: object) -> float:
    array = np.asarray(value)
    if value is None or array.size != 1:
        found = "None" if value is None else f"an array of shape {array.shape}"
        raise TypeError(f"the log density must be one number, not {found}")
    return float(array.astype(np.float64).item())
