"""A Python function of one vector, compiled."""

import ctypes
import math
import warnings
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from cobnut.compiler import cautions, derivatives, external, special_points
from cobnut.compiler.agreement import require_agreement, require_numerical_trouble
from cobnut.compiler.backend import native
from cobnut.compiler.backend.codegen import generate
from cobnut.compiler.backend.workspace import REPORTED, Workspace
from cobnut.compiler.errors import AS_GOOD_AS_INFINITE, CAUGHT, WALL, CompileError, Location
from cobnut.compiler.frontend import arrays, calls
from cobnut.compiler.frontend.heap import Heap, Lessons
from cobnut.compiler.frontend.trace import trace
from cobnut.compiler.intrinsics import call_native
from cobnut.compiler.ir.analysis import work
from cobnut.compiler.ir.nodes import FLOAT, Block
from cobnut.compiler.ir.serial import Portable
from cobnut.compiler.kernel import kernel
from cobnut.compiler.leeway import Leeway
from cobnut.compiler.locking import compiling
from cobnut.compiler.passes.pipeline import optimise
from cobnut.compiler.rewrites.log import Fired
from cobnut.compiler.rewrites.pipeline import after_derivatives, before_derivatives
from cobnut.compiler.walls.handlers import WithoutTrials, fatal_handlers
from cobnut.compiler.walls.rejections import with_rejections

_STABLE_FORMS = ("softplus", "expit", "decay", "logaddexp", "log1p")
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


class _Entry(native.Entry):
    def error(self, status: int, workspace: Workspace) -> BaseException:
        """What an external function raised is passed on as it is, with the line of the call."""
        failure = self.failure(status)
        if failure.exception is not external.ExternalFailure:
            return super().error(status, workspace)
        error = external.raised_by(int(workspace.words[REPORTED]))
        if failure.location:
            error.add_note(failure.location.render())
        return error


def _load(function: Block) -> tuple[native.Entry, Any]:
    entry = _Entry(generate(function).compiled())
    return entry, entry.as_function(ctypes.c_void_p, ctypes.c_void_p)


class Program:
    """Tracing happens at once; each of value, gradient and so on is compiled when first used.

    With `walls`, the function is a log density, and the conditions that make it -inf become
    rejections. `example` is a point at which plain Python can show what external calls return.
    `shake` is for `leeway.py`.
    """

    def __init__(
        self,
        function: Callable[[np.ndarray], Any],
        dim: int,
        rewrite: bool = True,
        *,
        walls: bool = False,
        example: np.ndarray | None = None,
        shake: np.ndarray | None = None,
    ) -> None:
        self.function, self.dim, self._example = function, dim, example
        self.shape: tuple[int, ...] = ()
        self._fired: Fired = []
        self._rewrite = rewrite
        self._entries: dict[str, tuple[native.Entry, Any]] = {}
        self._lowered: dict[str, Block] = {}
        run = None if example is None else lambda: function(example.copy())
        with compiling(), external.rehearsing(run) as rehearsal:
            try:
                traced = self._trace(Lessons(run, shake), example)
            except CompileError as error:  # the compiler's own frames and subclasses mean nothing to the user
                raise CompileError(error.reason, error.instead, error.location) from None
            self.tolerance, self._has_solvers = max(traced.tolerance, _AGREEMENT), traced.tolerance > 0
            self._sites, self._roundings = rehearsal.sites, traced.roundings
            self._plain = optimise(traced.root)
            if walls and not self.shape:
                self._plain = with_rejections(self._plain)
        cautions.warn_at(traced.square_broadcasts, cautions.SQUARE_BROADCAST)

    @cached_property
    def _function(self) -> Block:
        with compiling():
            return before_derivatives(self._plain, self._fired) if self._rewrite else self._plain

    @property
    def rewrites(self) -> Fired:
        """Those that have fired so far."""
        _ = self._function
        return self._fired

    def __getstate__(self) -> dict[str, Any]:
        """The IR and its data travel. Machine code and the Python function stay behind."""
        kept = ("dim", "shape", "_fired", "tolerance", "_has_solvers", "_rewrite", "_sites")
        return {"_function": Portable(self._function)} | {name: getattr(self, name) for name in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        function = state["_function"].function
        vars(self).update(state, _function=function, _plain=function, _entries={}, _lowered={})

    def _trace(self, lessons: Lessons, example: np.ndarray | None) -> Heap:
        """Trace again with what each attempt shows: which handlers make the density zero, and which
        loops have integers that outgrow 64 bits. Those are unrolled, which leaves the integers to Python.
        """
        lessons.fatal_handlers = {}
        while True:
            traced = trace(self._call, lessons)
            if traced.trials:
                tried = optimise(traced.root)
                verdicts = fatal_handlers(tried, traced.trials)
                lessons.fatal_handlers |= verdicts
                if not all(verdicts.values()) or not traced.failure_trials.issuperset(verdicts):
                    continue
                traced.root = WithoutTrials().run(tried)  # the usual case, which is spared a second trace
            checks = (op.attribute.exception for op in traced.root.walk() if op.name == "check")
            if example is None or OverflowError not in checks:
                return traced
            entry, function = _load(optimise(derivatives.value(traced.root)))
            x, out, workspace = self._vector(example), np.empty(math.prod(self.shape)), entry.workspace()
            status = function(x.ctypes.data, out.ctypes.data, workspace.address)
            failure = entry.failure_unless_interrupted(status, workspace) if status < 0 else None
            if (
                not failure
                or failure.exception is not OverflowError
                or failure.location in lessons.wide_integers
            ):
                return traced
            lessons.wide_integers.add(failure.location)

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
                    after_derivatives(derived, self._fired) if self._rewrite else optimise(derived)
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
            return float(self._run("gradient", self._vector(x), 1 + self.dim)[0])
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
        if self._has_blind_spots:
            out[1:] = special_points.mended_gradient(self.value, self.jvp, self._vector(x), out[1:])
        return float(out[0]), out[1:]

    @cached_property
    def _has_blind_spots(self) -> bool:
        return special_points.can_mend(self._function, lambda: self.lowered("jvp"))

    @cached_property
    def hessians(self) -> special_points.Hessians:
        return special_points.Hessians()

    def jvp(self, x: Any, direction: Any) -> tuple[Any, Any]:
        """The value and its derivative along a direction, by forward mode."""
        size = math.prod(self.shape)
        out = self._run("jvp", np.concatenate([self._vector(x), self._vector(direction)]), 2 * size)
        return self._shaped(out[:size]), self._shaped(out[size:])

    def hessian_vector(self, x: Any, direction: Any) -> np.ndarray:
        return self.hessians.times(self._second, self._gradient, self._vector(x), self._vector(direction))

    def _second(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        return self._run("hessian_vector", np.concatenate([x, direction]), 1 + 2 * self.dim)[1 : 1 + self.dim]

    def _gradient(self, x: np.ndarray) -> np.ndarray:
        return self.value_and_grad(x)[1]

    def hessian(self, x: Any) -> np.ndarray:
        columns = np.array([self.hessian_vector(x, unit) for unit in np.eye(self.dim)]).reshape(
            self.dim, self.dim
        )
        return np.asarray((columns + columns.T) / 2)

    @cached_property
    def cost(self) -> int:
        """A count of the operations in one gradient."""
        return work(self.lowered("gradient"))

    @property
    def uses_blas(self) -> bool:
        """Whether it calls BLAS or LAPACK, which should then be kept to one thread."""
        return any(op.name == "symbol" and ".linalg." in op.attribute for op in self._function.walk())

    @property
    def calls_python(self) -> bool:
        return bool(self._sites)

    @cached_property
    def plain_cost(self) -> int:
        """A count of the operations in one value, as it was written."""
        return work(self._plain)

    @cached_property
    def _has_stable_forms(self) -> bool:
        return any(op.name in _STABLE_FORMS for op in self._plain.walk())

    def verify(
        self, points: Iterable[Any], function: Callable[[Any], Any] | None = None, has_mass: bool = False
    ) -> list[np.ndarray]:
        """Compare with plain Python, and give its values. `has_mass` says that a fit has been there."""
        plain, values = function or self.function, []
        for point in map(self._vector, points):
            values.append(
                require_agreement(
                    plain, self.value, point, self.tolerance, self._has_stable_forms, self.leeway
                )
            )
            if has_mass and not np.isfinite(values[-1]) and np.isfinite(self.leeway(point)).all():
                require_numerical_trouble(plain, self.value, point)
        return values

    def leeway(self, x: np.ndarray) -> np.ndarray:
        """How far the errors of solvers, cobnut's or SciPy's, may move the value. The first call compiles."""
        if not self._has_solvers or not hasattr(self, "function"):
            return np.asarray(math.inf if self._has_solvers else 0.0)
        return self._leeway.at(x, self.value(x))

    @cached_property
    def _leeway(self) -> Leeway:
        with warnings.catch_warnings(action="ignore"):  # they have been given once
            return Leeway(
                lambda shake: (
                    Program(self.function, self.dim, False, example=self._example, shake=shake).value
                )
            )

    def warn_of_jumps(self) -> None:
        """For a method that follows gradients."""
        cautions.warn_at(cautions.rounded_parameters(self._plain, self._roundings), cautions.JUMP)

    @cached_property
    def _walled(self) -> Block | None:
        with compiling():
            function = with_rejections(self._plain, AS_GOOD_AS_INFINITE)
        causes = (op.attribute.message for op in function.walk() if op.name == "check")
        return function if any(cause == WALL or cause.endswith(CAUGHT) for cause in causes) else None

    @property
    def has_walls(self) -> bool:
        return self._walled is not None

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds on each coordinate, outside which the density is proved to be zero."""
        if self._walled is None:
            return np.full(self.dim, -math.inf), np.full(self.dim, math.inf)
        from cobnut.compiler.walls.bounds import proved_bounds

        return proved_bounds(self._walled)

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
        if status:
            return entry.failure_unless_interrupted(status, workspace).location
        return locations[int(labels.max())]

    def why_rejected(self, x: Any) -> str | None:
        """The cause and the line, if the point is rejected, as when a solver fails."""
        x, out = self._vector(x), np.empty(1 + self.dim)
        entry, function = self._compiled("gradient" if "gradient" in self._entries else "value")
        with entry.borrowed_workspace() as workspace:
            status = function(x.ctypes.data, out.ctypes.data, workspace.address)
            if status < 0:
                entry.failure_unless_interrupted(status, workspace)
            return str(entry.error(status, workspace)) if status > 0 else None

    def explain(self) -> str:
        """Which loops were vectorised, which rewrites fired, and which lines cost most."""
        from cobnut.compiler.inspection import explain

        with compiling():
            return explain(self.lowered("value" if self.shape else "gradient"), self.rewrites)
