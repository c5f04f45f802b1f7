"""A Python function of one vector, compiled."""

import ctypes
import math
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from cobnut.compiler import derivatives
from cobnut.compiler.autodiff.activity import NotDifferentiable
from cobnut.compiler.backend import native
from cobnut.compiler.backend.codegen import generate
from cobnut.compiler.errors import CompileError, Location
from cobnut.compiler.frontend import arrays, calls
from cobnut.compiler.frontend.heap import Heap
from cobnut.compiler.frontend.trace import trace
from cobnut.compiler.intrinsics import Rejected, call_native
from cobnut.compiler.ir.analysis import work
from cobnut.compiler.ir.nodes import FLOAT, Block
from cobnut.compiler.ir.serial import Portable
from cobnut.compiler.kernel import kernel
from cobnut.compiler.locking import compiling
from cobnut.compiler.passes.pipeline import optimise
from cobnut.compiler.rewrites.log import Fired
from cobnut.compiler.rewrites.pipeline import after_derivatives, before_derivatives

_AGREEMENT = 1e-8  # with plain Python, relative to the size of the terms


@kernel
def _each_row(address: int, workspace: int, inputs: np.ndarray, outputs: np.ndarray) -> int:
    for row in range(len(inputs)):
        status = call_native(address, inputs[row], outputs[row], workspace)
        if status < 0:
            return status
        if status > 0:
            outputs[row] = math.nan
    return 0


def _load(function: Block) -> tuple[native.Entry, Any]:
    entry = native.Entry(generate(function).compiled())
    return entry, entry.as_function(ctypes.c_void_p, ctypes.c_void_p)


class Program:
    """Tracing happens at once; each of value, gradient and so on is compiled when first used."""

    def __init__(self, function: Callable[[np.ndarray], Any], dim: int, rewrite: bool = True) -> None:
        self.function, self.dim = function, dim
        self.shape: tuple[int, ...] = ()
        self.rewrites: Fired = []
        self._rewrite = rewrite
        self._entries: dict[str, tuple[native.Entry, Any]] = {}
        self._lowered: dict[str, Block] = {}
        with compiling():
            traced = trace(self._call)
            self.tolerance = max(traced.tolerance, _AGREEMENT)
            self._plain = optimise(traced.root)
            self._function = before_derivatives(self._plain, self.rewrites) if rewrite else self._plain
        for location in dict.fromkeys(traced.square_broadcasts):
            advice = "An (n, 1) column and an (n,) vector give an n × n array. Is a .ravel() missing?"
            warnings.warn(f"{advice}\n{location.render() if location else ''}", stacklevel=2)

    def __getstate__(self) -> dict[str, Any]:
        """The IR and its data travel. Machine code and the Python function stay behind."""
        kept = {name: getattr(self, name) for name in ("dim", "shape", "rewrites", "tolerance", "_rewrite")}
        return kept | {"_function": Portable(self._function)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        function = state["_function"].function
        vars(self).update(state, _function=function, _plain=function, _entries={}, _lowered={})

    def _call(self, builder: Heap) -> None:
        x = arrays.copy(arrays.wrap(derivatives.vector_param(self.dim)))
        returned = calls.call(self.function, x)
        try:
            result = arrays.as_array(returned)
        except (TypeError, ValueError):
            raise CompileError(
                f"The function must return a number, not {arrays.describe(returned)}."
            ) from None
        if not all(isinstance(size, int) for size in result.shape):
            raise CompileError("The shape of the result must not depend on parameters.")
        self.shape = result.shape
        builder.root.yields = [
            arrays.copy(result, FLOAT).buffer if self.shape else builder.convert(result.at(()), FLOAT)
        ]

    def lowered(self, kind: str) -> Block:
        """The IR that the back end is given."""
        with compiling():
            if kind not in self._lowered:
                derived = derivatives.DERIVED[kind](self._function)
                self._lowered[kind] = (
                    after_derivatives(derived, self.rewrites) if self._rewrite else optimise(derived)
                )
            return self._lowered[kind]

    def _compiled(self, kind: str) -> tuple[native.Entry, Any]:
        if kind not in self._entries:
            with compiling():
                self._entries[kind] = _load(self.lowered(kind))
        return self._entries[kind]

    def entry(self, kind: str) -> native.Entry:
        """The C function `status f(double* x, double* out, void* workspace)`."""
        return self._compiled(kind)[0]

    def _vector(self, x: Any) -> np.ndarray:
        vector = np.ascontiguousarray(x, np.float64)
        if vector.shape != (self.dim,):
            raise ValueError(f"The point must have shape ({self.dim},), not {np.shape(x)}.")
        return vector

    def _run(self, kind: str, inputs: np.ndarray, size: int) -> np.ndarray:
        entry, function = self._compiled(kind)
        out = np.empty(size)
        with entry.borrowed_workspace() as workspace:
            status = function(inputs.ctypes.data, out.ctypes.data, workspace.address)
            if status < 0:
                raise entry.error(status, workspace)
        if status:
            out[:] = math.nan
            if not self.shape:
                out[0] = -math.inf
        return out

    def _shaped(self, flat: np.ndarray) -> Any:
        return flat.reshape(self.shape) if self.shape else float(flat[0])

    def value(self, x: Any) -> Any:
        if "value" not in self._entries and "gradient" in self._entries:
            return self.value_and_grad(x)[0]
        return self._shaped(self._run("value", self._vector(x), math.prod(self.shape)))

    def values(self, points: Any) -> np.ndarray:
        """The result for each row."""
        inputs, entry = np.ascontiguousarray(points, np.float64), self.entry("value")
        if inputs.ndim != 2 or inputs.shape[1] != self.dim:
            raise ValueError(f"The points must have shape (n, {self.dim}), not {inputs.shape}.")
        outputs = np.empty((len(inputs), math.prod(self.shape)))
        with entry.borrowed_workspace() as workspace:
            if outputs.size and (status := _each_row(entry.address, workspace.address, inputs, outputs)):
                raise entry.error(status, workspace)
        for row in np.flatnonzero(np.isnan(outputs)) if not self.shape else ():
            outputs[row] = self.value(inputs[row])  # tells a rejection from a NaN
        return outputs.reshape(len(inputs), *self.shape)

    def value_and_grad(self, x: Any) -> tuple[float, np.ndarray]:
        if self.shape:
            raise ValueError(
                f"Only a function that returns one number has a gradient, not one of shape {self.shape}."
            )
        out = self._run("gradient", self._vector(x), 1 + self.dim)
        return float(out[0]), out[1:]

    def jvp(self, x: Any, direction: Any) -> tuple[Any, Any]:
        """The value and its derivative along a direction, by forward mode."""
        size = math.prod(self.shape)
        out = self._run("jvp", np.concatenate([self._vector(x), self._vector(direction)]), 2 * size)
        return self._shaped(out[:size]), self._shaped(out[size:])

    def hessian_vector(self, x: Any, direction: Any) -> np.ndarray:
        x, direction = self._vector(x), self._vector(direction)
        try:
            return self._run("hessian_vector", np.concatenate([x, direction]), 1 + 2 * self.dim)[
                1 : 1 + self.dim
            ]
        except NotDifferentiable:
            step = 1e-4 * max(np.abs(x[direction != 0]).max(initial=0), 1e-2) / (np.abs(direction).max() or 1)
            ahead, behind = (self.value_and_grad(x + sign * step * direction)[1] for sign in (1, -1))
            return np.asarray((ahead - behind) / (2 * step))

    def hessian(self, x: Any) -> np.ndarray:
        columns = np.array([self.hessian_vector(x, unit) for unit in np.eye(self.dim)]).reshape(
            self.dim, self.dim
        )
        return np.asarray((columns + columns.T) / 2)

    @property
    def cost(self) -> int:
        """A count of the operations in one gradient."""
        return work(self.lowered("gradient"))

    @property
    def uses_blas(self) -> bool:
        """Whether it calls BLAS or LAPACK, which should then be kept to one thread."""
        return any(op.name == "symbol" and ".linalg." in op.attribute for op in self._function.walk())

    def verify(self, points: Iterable[Any]) -> None:
        """Compare with plain Python. A point at which Python itself overflows says nothing."""
        for point in map(self._vector, points):
            try:
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    expected = np.asarray(self.function(point.copy()), np.float64)
            except (ArithmeticError, ValueError, IndexError, AssertionError, Rejected):
                continue
            actual = self.value(point)
            if np.isfinite(expected).all() and not self._agree(actual, expected.reshape(self.shape), point):
                raise CompileError(
                    f"The compiled function gives {actual} where plain Python gives {expected}, at {point}.",
                    "Does it draw random numbers, or keep state? If not, this is a fault in cobnut.",
                )

    def _agree(self, actual: Any, expected: np.ndarray, point: np.ndarray) -> bool:
        error = np.abs(actual - expected)
        if (error <= self.tolerance * (1 + np.abs(expected))).all():
            return True
        # Large terms may have cancelled. Then Python's own value is as unsteady when the point barely moves.
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            nearby = [self.function(point * (1 + k * 1e-13) + k * 1e-13) for k in (-3, -2, -1, 1, 2, 3)]
        return bool(
            (
                error
                <= 30 * np.ptp(np.reshape(nearby, (6, *self.shape)), axis=0)
                + self.tolerance * (1 + np.abs(expected))
            ).all()
        ) and np.array_equal(self.function(point.copy()), expected)

    def first_non_finite(self, x: Any) -> Location | None:
        """The line at which an infinity or NaN in the value, or else in the gradient, starts."""
        from cobnut.compiler.provenance import with_labels

        x = self._vector(x)
        kind, size = ("gradient", 1 + self.dim) if np.isfinite(self.value(x)) else ("value", 1)
        with compiling():
            labelled, locations = with_labels(optimise(derivatives.DERIVED[kind](self._plain)))
            entry, function = _load(optimise(labelled))
        labels, workspace = np.zeros(size), entry.workspace()
        status = function(x.ctypes.data, labels.ctypes.data, workspace.address)
        return entry.failure(status).location if status else locations[int(labels.max())]

    def why_rejected(self, x: Any) -> str | None:
        """The cause and the line, if the point is rejected, as when a solver fails."""
        x, out = self._vector(x), np.empty(1 + self.dim)
        entry, function = self._compiled("gradient" if "gradient" in self._entries else "value")
        with entry.borrowed_workspace() as workspace:
            status = function(x.ctypes.data, out.ctypes.data, workspace.address)
            return str(entry.error(status, workspace)) if status > 0 else None

    def explain(self) -> str:
        """Which loops were vectorised, which rewrites fired, and which lines cost most."""
        from cobnut.compiler.inspection import explain

        with compiling():
            return explain(self.lowered("value" if self.shape else "gradient"), self.rewrites)
